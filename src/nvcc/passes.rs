//! Two changes to nvcc's own order of work, neither of which changes a byte of its output.

use super::dryrun::value;
use super::lower::{ID_FILE, MAKE_ID};
use super::steps::Tool;
use crate::arch::{Arch, CudaVersion};
use crate::engine::graph::{Folder, Shortcut, Step};

/// Targets for which cicc turns equal text into equal PTX, and the releases in which it does.
///
/// Equal text alone is not enough: 13.0 optimises 103 differently from 100, and 13.5 does the same
/// to 120. So only what the differential test covers is listed, and a newer toolkit shares nothing.
const CLASSES: [(&[u32], CudaVersion, CudaVersion); 2] = [
    (&[80, 86, 89], CudaVersion::new(12, 2), CudaVersion::new(13, 5)),
    (&[100, 120], CudaVersion::new(12, 8), CudaVersion::new(13, 0)),
];

pub(super) fn apply(
    steps: Vec<(Tool, Step)>,
    folder: &Folder,
    release: CudaVersion,
) -> Vec<(Tool, Step)> {
    let mut steps = start_front_ends_together(steps, folder);
    share_front_ends(&mut steps, folder, release);
    steps
}

/// Whether this is a cicc whose outputs may be copied to other names.
fn is_copyable((tool, step): &(Tool, Step)) -> bool {
    *tool == Tool::Cicc && step.ignores_names
}

/// Without a host pass, the first cicc writes a module id that the others read, so they would wait
/// for all of it. Each of those gets a twin that works out the id itself. The id nearly always
/// comes out the same, and the twin's PTX is then copied. If not, nvcc's own command runs after all.
fn start_front_ends_together(steps: Vec<(Tool, Step)>, folder: &Folder) -> Vec<(Tool, Step)> {
    let mut cicc = steps.iter().filter(|step| is_copyable(step)).map(|(_, step)| step);
    let first = cicc.find(|step| step.outputs.len() > 1 && step.args.contains(&MAKE_ID.into()));
    let Some(id) = first.and_then(|step| step.outputs.last()).cloned() else { return steps };
    let mut all = Vec::new();
    for mut entry in steps {
        let waits = is_copyable(&entry) && entry.1.inputs.contains(&id);
        let step = &mut entry.1;
        if let Some(at) = step.args.iter().position(|arg| arg == ID_FILE).filter(|_| waits) {
            let own = |file: &String| format!("own~{file}");
            let (mut twin, own_id) = (step.clone(), own(&step.outputs[0]) + ".id");
            twin.inputs.retain(|file| *file != id);
            twin.outputs = step.outputs.iter().map(own).chain([own_id.clone()]).collect();
            for (old, new) in step.outputs.iter().chain([&id]).zip(&twin.outputs) {
                let uses = twin.args.iter_mut().filter(|arg| **arg == folder.arg(old));
                uses.for_each(|arg| *arg = folder.arg(new));
            }
            twin.args.insert(at, MAKE_ID.into());
            let (from, when_equal) = (own_id.clone(), vec![(own_id, id.clone())]);
            step.shortcuts.push(Shortcut { from, when_equal, unless: None, rewrite: None });
            (step.quiet, step.cost) = (true, 0);
            all.push((Tool::Cicc, twin));
        }
        all.push(entry);
    }
    all
}

/// Lets a cicc take its PTX from a lower target's, if their text turns out to be equal.
fn share_front_ends(steps: &mut [(Tool, Step)], folder: &Folder, release: CudaVersion) {
    let shareable = |(index, entry @ (_, step)): (usize, &(Tool, Step))| {
        let name = value(&step.args, "-arch").filter(|_| is_copyable(entry) && !step.quiet)?;
        let arch = name.parse::<Arch>().ok().filter(|arch| arch.is_plain())?;
        let class = CLASSES.iter().position(|(members, first, last)| {
            members.contains(&arch.number()) && (*first..=*last).contains(&release)
        })?;
        let rest = Vec::from_iter(step.stable_args(folder).into_iter().filter(|arg| arg != name));
        // LTO input names its target in a form that cannot be rewritten; the others are untested.
        let untested = ["-olto", "-lto", "-split-compile", "-Ofast-compile", "-Ofc"];
        let is_tested = !rest.iter().any(|arg| untested.iter().any(|flag| arg.starts_with(flag)));
        is_tested.then_some((arch, index, (class, rest)))
    };
    let mut candidates = Vec::from_iter(steps.iter().enumerate().filter_map(shareable));
    candidates.sort();
    for (position, (arch, index, command)) in candidates.iter().enumerate() {
        for (lower, donor, _) in candidates[..position].iter().filter(|other| other.2 == *command) {
            let (own, donor) = (&steps[*index].1, &steps[*donor].1);
            let shortcut = Shortcut {
                from: donor.outputs[0].clone(),
                when_equal: own.inputs.iter().cloned().zip(donor.inputs.clone()).collect(),
                // This asks the optimiser for the target, where no preprocessor sees it.
                unless: Some("__nvvm_reflect"),
                rewrite: Some((
                    format!("\n.target sm_{lower}\n"),
                    format!("\n.target sm_{arch}\n"),
                )),
            };
            steps[*index].1.shortcuts.push(shortcut);
        }
    }
}
