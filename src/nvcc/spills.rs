//! Which functions spill registers, in ptxas's own figures.
//!
//! From CUDA 13 on a cubin records ptxas's options, so `--verbose` would change its bytes. ptxas
//! runs a second time instead, and only on the kernels that the cubin marks as spilling.

use std::fs;
use std::sync::Arc;

use super::lower::{StepTemplate, Tool};
use crate::arch::CudaVersion;
use crate::device::fatbin::cubin_kernels;
use crate::engine::graph::{Folder, FollowUp, Program, Step};
use crate::error::{IoContext, Result};
use crate::sys::text::join;

/// As a step's first argument, it says that the figures in its log were not asked for by the user.
const VERBOSE: &str = "--verbose";
/// A longer list of kernels might not fit on a command line, so then all are assembled.
const MAX_LIST: usize = 30_000;

pub(crate) struct Spill {
    pub function: String,
    pub stack: u64,
    pub stores: u64,
    pub loads: u64,
}

/// `args`, such that ptxas reports its figures.
pub(super) fn verbose(mut args: Vec<String>) -> Vec<String> {
    if !args.iter().any(|arg| arg == "-v" || arg == VERBOSE) {
        args.insert(0, VERBOSE.into());
    }
    args
}

/// `ptxas`, and whatever else it takes to get its figures with the same cubin.
pub(super) fn measured(ptxas: Step, template: &StepTemplate, release: CudaVersion) -> Vec<Step> {
    match release.major {
        ..13 => vec![Step { args: verbose(ptxas.args.clone()), ..ptxas }],
        _ => {
            let second = after(&ptxas, template);
            vec![ptxas, second]
        }
    }
}

/// A step that looks at the cubin of `ptxas`, and runs it again if a kernel spills.
fn after(ptxas: &Step, template: &StepTemplate) -> Step {
    let (target, list) = (ptxas.label.target.clone(), format!("{}.spills", ptxas.outputs[0]));
    let label = template.step(Tool::Spills, ptxas.program.clone(), target.clone()).label;
    let (again, cubin, read) = (
        Step { label, outputs: Vec::new(), portable: false, may_fail: true, ..ptxas.clone() },
        ptxas.outputs[0].clone(),
        list.clone(),
    );
    let plan = move |folder: &Folder| {
        let kernels = fs::read_to_string(folder.join(&read)).cannot("read", read.as_ref())?;
        let unused = |arg: &String| {
            if *arg == folder.arg(&cubin) {
                folder.arg(&format!("{cubin}.unused"))
            } else {
                arg.clone()
            }
        };
        let only = (kernels.len() < MAX_LIST).then(|| format!("--entry={kernels}"));
        let args = [VERBOSE.to_owned()]
            .into_iter()
            .chain(only)
            .chain(again.args.iter().map(unused))
            .collect();
        Ok(Vec::from_iter((!kernels.is_empty()).then(|| Step { args, ..again.clone() })))
    };
    let follow_up = Some(FollowUp { promises: Vec::new(), plan: Arc::new(plan) });
    let step = template.step(Tool::FindSpills, Program::Builtin(suspects), target);
    Step { inputs: ptxas.outputs.clone(), outputs: vec![list], quiet: true, follow_up, ..step }
}

fn suspects(step: &Step, folder: &Folder) -> Result<()> {
    let bytes = fs::read(folder.join(&step.inputs[0])).cannot("read", step.inputs[0].as_ref())?;
    let kernels = cubin_kernels(&bytes).unwrap_or_default();
    fs::write(
        folder.join(&step.outputs[0]),
        join(
            kernels
                .iter()
                .filter(|kernel| kernel.has_spill_marks && kernel.stack != Some(0))
                .map(|kernel| &kernel.name),
            ",",
        ),
    )
    .cannot("write", step.outputs[0].as_ref())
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
        // A second run only repeats the warnings of the first.
        Some(first) if first == VERBOSE && step.outputs.is_empty() => String::new(),
        Some(first) if first == VERBOSE => join(
            log.lines().filter(|line| {
                !line.starts_with("ptxas info") && !line.contains("bytes stack frame")
            }),
            "\n",
        ),
        _ => log.to_owned(),
    }
}
