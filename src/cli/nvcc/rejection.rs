//! Ends a call whose source has an error as nvcc would, without compiling it a second time.
//!
//! nvcc runs its commands in order, and stops at the first that fails. If that is a front end, it has
//! written nothing but the depfile, adds no message of its own, and exits with that command's code.

use super::plan::Planned;
use crate::engine::graph::{Graph, Step};
use crate::engine::{Ended, Engine};
use crate::nvcc::steps::Tool;

/// How a front end's last line goes on after the number of errors. A crash has no such line.
const FOUND_ERRORS: &str = " detected in the compilation of ";

pub(super) struct Rejection {
    /// What nvcc's commands printed, up to the one that failed.
    pub messages: String,
    pub exit_code: u8,
}

/// After `engine` has failed on `source`. The depfile is then in the source's folder. `None` if only
/// nvcc can tell how the call ends.
pub(super) fn find(source: &Planned<'_>, engine: &mut Engine<'_>) -> Option<Rejection> {
    let mut ended = engine.ended();
    let (place, Ended { exit_code, log, .. }) = first_failure(source, &ended)?;
    let is_front_end = matches!(source.steps[place].0, Tool::Cudafe | Tool::Cicc);
    if !is_front_end || !log.contains(FOUND_ERRORS) {
        return None;
    }

    // The engine has an order of its own, so it may not have run all that nvcc runs first.
    let depfile = source.steps.iter().filter(|(tool, _)| *tool == Tool::Task);
    let earlier = source.steps[..place].iter().chain(depfile).map(|(_, step)| step.clone());
    let (done, missing): (Vec<Step>, _) = earlier.partition(|step| ending(step, &ended).is_some());
    if let Some(last) = missing.iter().rfind(|step| !step.outputs.is_empty()) {
        let graph = |_, _: &()| {
            let graph = Graph {
                folder: source.unit.folder.clone(),
                given: done.iter().flat_map(|step| step.outputs.clone()).collect(),
                steps: missing.clone(),
                products: last.outputs.clone(),
            };
            Ok((graph, ()))
        };
        let Ok(finished) = engine.run(&[()], &[], graph) else {
            let stops_sooner = first_failure(source, &engine.ended())?.0 < place;
            return if stops_sooner { find(source, engine) } else { None };
        };
        let records = finished.into_iter().flat_map(|(finished, ())| finished.steps);
        ended.extend(records.map(|it| Ended { step: it.step, exit_code: 0, log: it.log }));
    }

    let mut messages = String::new();
    for (_, step) in &source.steps[..place] {
        messages += &ending(step, &ended)?.log;
    }
    Some(Rejection { messages: messages + &log, exit_code: exit_code.try_into().ok()? })
}

/// The first of nvcc's steps that has failed, with its place among them.
fn first_failure(source: &Planned<'_>, ended: &[Ended]) -> Option<(usize, Ended)> {
    source.steps.iter().enumerate().find_map(|(place, (_, step))| {
        Some((place, ending(step, ended).filter(|it| it.exit_code != 0)?.clone()))
    })
}

/// A step that stands in for nvcc's, as in parts, does not count.
fn ending<'a>(step: &Step, ended: &'a [Ended]) -> Option<&'a Ended> {
    ended.iter().find(|it| it.step.args == step.args && it.step.outputs == step.outputs)
}
