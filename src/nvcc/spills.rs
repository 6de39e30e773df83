//! Which functions spill registers, in ptxas's own figures.
//!
//! From CUDA 13 on, and from target 100 on, a cubin records ptxas's options, so `--verbose` would
//! change its bytes. There the figures are read from the cubin instead.

use super::dryrun::value;
use crate::arch::{Arch, CudaVersion};
use crate::device::fatbin::spills::{self, Spill};
use crate::device::ptx::words::without_part_suffix;
use crate::engine::graph::Step;
use crate::engine::task::Task;
use crate::sys::text::join;

/// As a step's first argument, it says that the figures in its log were not asked for by the user.
pub(crate) const VERBOSE: &str = "--verbose";

/// `args`, such that ptxas reports its figures.
pub(crate) fn verbose(mut args: Vec<String>) -> Vec<String> {
    if !args.iter().any(|arg| arg == "-v" || arg == VERBOSE) {
        args.insert(0, VERBOSE.into());
    }
    args
}

/// `args` with a flag in front, behind `verbose`'s own.
pub(crate) fn verbose_with(flag: &str, args: Vec<String>) -> Vec<String> {
    let mut args = verbose(args);
    args.insert(usize::from(args[0] == VERBOSE), flag.to_owned());
    args
}

/// Has `ptxas` print its figures if its cubin stays the same. Otherwise returns a task that logs them.
pub(super) fn measure(ptxas: &mut Step, release: CudaVersion) -> Option<Task> {
    let arch = value(&ptxas.args, "-arch").and_then(|name| name.parse::<Arch>().ok());
    if release.major < 13 && arch.is_some_and(|arch| arch.number() < 100) {
        ptxas.args = verbose(std::mem::take(&mut ptxas.args));
        return None;
    }
    Some(Task::new("count-spills", ptxas.outputs.clone(), [], |files| {
        let cubin = files.read(0)?;
        if spills::were_printed(&cubin) {
            return Ok(());
        }
        for Spill { function, stack, stores, loads } in spills::of_cubin(&cubin).unwrap_or_default()
        {
            files.log += &format!(
                "ptxas info    : Function properties for {function}\n    {stack} bytes stack frame, \
                 {stores} bytes spill stores, {loads} bytes spill loads\n"
            );
        }
        Ok(())
    }))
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

/// A program's log without the figures that only we asked for.
pub(crate) fn shown(step: &Step, log: &str) -> String {
    if step.args.first().is_none_or(|arg| arg != VERBOSE) {
        return log.to_owned();
    }
    let is_figure =
        |line: &str| line.starts_with("ptxas info") || line.contains("bytes stack frame");
    join(log.lines().filter(|line| !is_figure(line)), "\n")
}
