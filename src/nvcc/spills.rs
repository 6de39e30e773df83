//! Which functions spill registers, in ptxas's own figures.
//!
//! From CUDA 13 on, and from target 100 on, a cubin records ptxas's options, so `--verbose` would
//! change its bytes. There the figures are read from the cubin instead.

use std::fs;

use super::dryrun::value;
use super::steps::{StepTemplate, Tool};
use crate::arch::{Arch, CudaVersion};
use crate::device::fatbin::spills::{self, Spill};
use crate::engine::graph::{Folder, Program, Step};
use crate::error::{IoContext, Result};
use crate::sys::text::join;

/// As a step's first argument, it says that the figures in its log were not asked for by the user.
const VERBOSE: &str = "--verbose";

/// `args`, such that ptxas reports its figures.
pub(super) fn verbose(mut args: Vec<String>) -> Vec<String> {
    if !args.iter().any(|arg| arg == "-v" || arg == VERBOSE) {
        args.insert(0, VERBOSE.into());
    }
    args
}

/// `steps`, such that the figures of every cubin that they make are reported.
pub(super) fn measure_all(
    steps: Vec<(Tool, Step)>,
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
pub(super) fn measured(ptxas: Step, template: &StepTemplate, release: CudaVersion) -> Vec<Step> {
    let arch = value(&ptxas.args, "-arch").and_then(|name| name.parse::<Arch>().ok());
    if release.major < 13 && arch.is_some_and(|arch| arch.number() < 100) {
        return vec![Step { args: verbose(ptxas.args.clone()), ..ptxas }];
    }
    let count =
        template.step(Tool::CountSpills, Program::Report(count), ptxas.label.target.clone());
    let (args, inputs) = (vec![VERBOSE.into()], ptxas.outputs.clone());
    vec![ptxas, Step { args, inputs, quiet: true, ..count }]
}

/// The figures of a cubin, as ptxas would have printed them.
fn count(step: &Step, folder: &Folder) -> Result<String> {
    let cubin = fs::read(folder.join(&step.inputs[0])).cannot("read", step.inputs[0].as_ref())?;
    let lines = |Spill { function, stack, stores, loads }| {
        format!(
            "ptxas info    : Function properties for {function}\n    {stack} bytes stack frame, \
             {stores} bytes spill stores, {loads} bytes spill loads\n"
        )
    };
    Ok(spills::of_cubin(&cubin).into_iter().flatten().map(lines).collect())
}

/// The functions that a log of ptxas says spill.
pub(crate) fn read(log: &str) -> Vec<Spill> {
    let spill = |rest: &str| {
        let (function, figures) = rest.split_once('\n')?;
        let [stack, stores, loads] =
            Vec::from_iter(figures.lines().next()?.split(' ').flat_map(str::parse::<u64>))[..]
        else {
            return None;
        };
        // What follows a `$` says which part of a file a function is from.
        (stores + loads > 0).then(|| Spill {
            function: function.trim().split('$').next().unwrap_or_default().to_owned(),
            stack,
            stores,
            loads,
        })
    };
    log.split("Function properties for ").skip(1).filter_map(spill).collect()
}

/// A step's log without the figures that only we asked for.
pub(crate) fn shown(step: &Step, log: &str) -> String {
    match step.args.first() {
        Some(first) if first == VERBOSE => join(
            log.lines().filter(|line| {
                !line.starts_with("ptxas info") && !line.contains("bytes stack frame")
            }),
            "\n",
        ),
        _ => log.to_owned(),
    }
}
