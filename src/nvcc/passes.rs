//! Two changes to nvcc's own order of work, neither of which changes a byte of its output.

use super::lower::{Tool, value};
use crate::arch::Arch;
use crate::arch::CudaVersion;
use crate::engine::graph::{Graph, Shortcut, Step};

pub(super) const MAKE_ID: &str = "--gen_module_id_file";
pub(super) const ID_FILE: &str = "--module_id_file_name";
/// Starts the names of files that may turn out not to be used.
pub(super) const TENTATIVE: &str = "own~";

/// Targets for which cicc turns equal text into equal PTX, and the releases in which it does.
///
/// Equal text alone is not enough: 13.0 optimises 103 differently from 100, and 13.5 does the same
/// to 120. So only what the differential test covers is listed, and a newer toolkit shares nothing.
const CLASSES: [(&[u32], CudaVersion, CudaVersion); 2] = [
    (&[80, 86, 89], CudaVersion::new(12, 2), CudaVersion::new(13, 5)),
    (&[100, 120], CudaVersion::new(12, 8), CudaVersion::new(13, 0)),
];

pub(super) fn apply(graph: &mut Graph, release: CudaVersion) {
    unchain(graph);
    share_front_ends(graph, release);
}

fn is_cicc(step: &Step) -> bool {
    step.label.action == Tool::Cicc.name() && step.nameless
}

/// Lets every cicc start at once.
///
/// Without a host pass, the first cicc writes a module id that the others read, so they would wait
/// for all of it. Each works out the id itself instead. It nearly always comes out the same, and
/// where it does not, nvcc's own command runs after all.
fn unchain(graph: &mut Graph) {
    let prefix = graph.prefix();
    let first = graph.steps.iter().find(|step| {
        is_cicc(step) && step.outputs.len() > 1 && step.args.iter().any(|arg| arg == MAKE_ID)
    });
    let Some(id) = first.and_then(|step| step.outputs.last()).cloned() else { return };
    for mut step in std::mem::take(&mut graph.steps) {
        if let Some(at) = step
            .args
            .iter()
            .position(|arg| arg == ID_FILE)
            .filter(|_| is_cicc(&step) && step.inputs.contains(&id))
        {
            let mut own = step.clone();
            let own_id = format!("{TENTATIVE}{}.id", step.outputs[0]);
            own.inputs.retain(|file| *file != id);
            own.outputs.iter_mut().for_each(|file| file.insert_str(0, TENTATIVE));
            own.outputs.push(own_id.clone());
            for arg in &mut own.args {
                match arg.strip_prefix(&prefix) {
                    Some(file) if file == id => *arg = format!("{prefix}{own_id}"),
                    Some(file) if step.outputs.iter().any(|output| output == file) => {
                        *arg = format!("{prefix}{TENTATIVE}{file}")
                    }
                    _ => {}
                }
            }
            own.args.insert(at, MAKE_ID.into());
            step.shortcuts.push(Shortcut {
                from: graph.steps.len(),
                when_equal: vec![(own_id, id.clone())],
                unless: None,
                rewrite: None,
            });
            (step.quiet, step.cost) = (true, 0);
            graph.steps.push(own);
        }
        graph.steps.push(step);
    }
}

/// Lets a cicc take its PTX from a lower target's, if their text turns out to be equal.
fn share_front_ends(graph: &mut Graph, release: CudaVersion) {
    let prefix = graph.prefix();
    let shareable = |(index, step): (usize, &Step)| {
        let name = value(&step.args, "-arch").filter(|_| is_cicc(step) && !step.quiet)?;
        let arch = name.parse::<Arch>().ok().filter(|arch| arch.is_plain())?;
        let number = arch.capability().major * 10 + arch.capability().minor;
        let class = CLASSES.iter().position(|(members, first, last)| {
            members.contains(&number) && (*first..=*last).contains(&release)
        })?;
        let rest: Vec<String> =
            step.stable_args(&prefix).into_iter().filter(|arg| arg != name).collect();
        // LTO input names its target in a form that cannot be rewritten; the others are untested.
        let untested = ["-olto", "-lto", "-split-compile", "-Ofast-compile", "-Ofc"];
        let is_tested = !rest.iter().any(|arg| untested.iter().any(|flag| arg.starts_with(flag)));
        is_tested.then_some((arch, index, (class, rest)))
    };
    let mut candidates: Vec<_> = graph.steps.iter().enumerate().filter_map(shareable).collect();
    candidates.sort();
    for (position, (arch, index, command)) in candidates.iter().enumerate() {
        for (lower, from, _) in
            candidates[..position].iter().filter(|(_, _, other)| other == command)
        {
            let when_equal = graph.steps[*index]
                .inputs
                .iter()
                .cloned()
                .zip(graph.steps[*from].inputs.iter().cloned())
                .collect();
            let rewrite =
                Some((format!("\n.target sm_{lower}\n"), format!("\n.target sm_{arch}\n")));
            // This asks the optimiser for the target, where no preprocessor sees it.
            let unless = Some("__nvvm_reflect");
            graph.steps[*index].shortcuts.push(Shortcut {
                from: *from,
                when_equal,
                unless,
                rewrite,
            });
        }
    }
    // The scheduler wants what a step waits for to come before it.
    order(graph);
}

/// Moves the preprocessors to the front, keeping the shortcuts pointed at the same steps.
fn order(graph: &mut Graph) {
    let mut steps: Vec<(usize, Step)> =
        std::mem::take(&mut graph.steps).into_iter().enumerate().collect();
    steps.sort_by_cached_key(|(_, step)| !step.inputs.is_empty());
    let old: Vec<usize> = steps.iter().map(|(index, _)| *index).collect();
    for (_, mut step) in steps {
        for shortcut in &mut step.shortcuts {
            shortcut.from =
                old.iter().position(|&index| index == shortcut.from).unwrap_or(shortcut.from);
        }
        graph.steps.push(step);
    }
}
