//! Which functions spill registers, in ptxas's own figures.
//!
//! From CUDA 13 on, and from target 100 on, a cubin records ptxas's options, so `--verbose` would
//! change its bytes. There the figures are read from the cubin instead.

use super::dryrun::value;
use super::steps::{StepTemplate, Tool, ToolSteps};
use crate::arch::{Arch, CudaVersion};
use crate::device::fatbin::spills::{self, Spill};
use crate::device::ptx::words::without_part_suffix;
use crate::engine::graph::{Folder, Step, Task};
use crate::error::Result;
use crate::sys::text::join;

/// As a step's first argument, it says that the figures in its log were not asked for by the user.
const VERBOSE: &str = "--verbose";

/// `args`, such that ptxas reports its figures.
pub(crate) fn verbose(mut args: Vec<String>) -> Vec<String> {
    if !args.iter().any(|arg| arg == "-v" || arg == VERBOSE) {
        args.insert(0, VERBOSE.into());
    }
    args
}

/// `steps`, such that the figures of every cubin that they make are reported.
pub(crate) fn measure_all(
    steps: ToolSteps,
    template: &StepTemplate,
    release: CudaVersion,
) -> Vec<Step> {
    let mut all = Vec::new();
    for (tool, step) in steps {
        if tool == Tool::Ptxas && step.outputs.len() == 1 {
            all.extend(measured(step, template, release));
        } else {
            all.push(step);
        }
    }
    all
}

/// `ptxas`, and whatever else it takes to get its figures with the same cubin.
pub(crate) fn measured(ptxas: Step, template: &StepTemplate, release: CudaVersion) -> Vec<Step> {
    let arch = value(&ptxas.args, "-arch").and_then(|name| name.parse::<Arch>().ok());
    if release.major < 13 && arch.is_some_and(|arch| arch.number() < 100) {
        return vec![Step { args: verbose(ptxas.args.clone()), ..ptxas }];
    }
    let count = CountSpills { cubin: ptxas.outputs[0].clone() };
    let count = Step { quiet: true, ..template.task(count, ptxas.label.target.clone()) };
    vec![ptxas, count]
}

/// Logs the figures of a cubin, as ptxas would have printed them.
#[derive(Debug)]
struct CountSpills {
    cubin: String,
}

impl CountSpills {
    const NAME: &str = "count-spills";
}

impl Task for CountSpills {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn inputs(&self) -> Vec<String> {
        vec![self.cubin.clone()]
    }

    fn outputs(&self) -> Vec<String> {
        Vec::new()
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let mut log = String::new();
        for spill in spills::of_cubin(&folder.read(&self.cubin)?).unwrap_or_default() {
            let Spill { function, stack, stores, loads } = spill;
            log += &format!(
                "ptxas info    : Function properties for {function}\n    {stack} bytes stack frame, \
                 {stores} bytes spill stores, {loads} bytes spill loads\n"
            );
        }
        Ok(log)
    }
}

/// The functions that a log of ptxas says spill.
pub(crate) fn read(log: &str) -> Vec<Spill> {
    let all = log.split("Function properties for ").skip(1).filter_map(read_properties);
    all.filter(|spill| spill.stores + spill.loads > 0).collect()
}

/// `text` starts with a function's name, and its next line has the three figures.
fn read_properties(text: &str) -> Option<Spill> {
    let mut lines = text.lines();
    let function = without_part_suffix(lines.next()?.trim()).to_owned();
    let figures = Vec::from_iter(lines.next()?.split(' ').flat_map(str::parse::<u64>));
    let [stack, stores, loads] = figures[..] else { return None };
    Some(Spill { function, stack, stores, loads })
}

/// A step's log without the figures that only we asked for.
pub(crate) fn shown(step: &Step, log: &str) -> String {
    let only_we_asked = step.label.action == CountSpills::NAME
        || step.args.first().is_some_and(|arg| arg == VERBOSE);
    if !only_we_asked {
        return log.to_owned();
    }
    let is_figure =
        |line: &str| line.starts_with("ptxas info") || line.contains("bytes stack frame");
    join(log.lines().filter(|line| !is_figure(line)), "\n")
}
