//! Two changes to nvcc's own order of work, neither of which changes a byte of its output.

use super::dryrun::value;
use super::lower::{ID_FILE, MAKE_ID};
use super::steps::{Tool, ToolSteps};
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

/// cicc's options with which PTX is not shared. LTO input names its target in a form that cannot
/// be rewritten, and the others are untested.
const NOT_SHARED: [&str; 5] = ["-olto", "-lto", "-split-compile", "-Ofast-compile", "-Ofc"];

pub(crate) fn apply(steps: ToolSteps, folder: &Folder, release: CudaVersion) -> ToolSteps {
    let mut steps = start_front_ends_together(steps, folder);
    share_front_ends(&mut steps, folder, release);
    steps
}

/// Whether this is a cicc whose outputs may be copied to other names.
fn is_copyable(tool: Tool, step: &Step) -> bool {
    tool == Tool::Cicc && step.caching.ignores_names
}

/// Without a host pass, the first cicc writes a module id that the others read, so they would wait
/// for all of it. Each of those gets a twin that works out the id itself. The id nearly always
/// comes out the same, and the twin's PTX is then copied. If not, nvcc's own command runs after all.
fn start_front_ends_together(steps: ToolSteps, folder: &Folder) -> ToolSteps {
    let writes_id = |(tool, step): &&(Tool, Step)| {
        is_copyable(*tool, step) && step.outputs.len() > 1 && step.args.contains(&MAKE_ID.into())
    };
    let Some(id) = steps.iter().find(writes_id).and_then(|(_, step)| step.outputs.last()).cloned()
    else {
        return steps;
    };
    let mut all = Vec::new();
    for (tool, mut step) in steps {
        let waits = is_copyable(tool, &step) && step.inputs.contains(&id);
        if waits && let Some((twin, own_id)) = twin(&step, &id, folder) {
            let when_equal = vec![(own_id.clone(), id.clone())];
            step.shortcuts.push(Shortcut { from: own_id, when_equal, unless: None, rewrite: None });
            all.push((Tool::Cicc, twin));
            all.push((Tool::CiccAfterTwin, Step { cost: 0, ..step.quiet() }));
        } else {
            all.push((tool, step));
        }
    }
    all
}

/// The same cicc, writing a module id in place of reading `id`; and the file that gets it.
fn twin(cicc: &Step, id: &str, folder: &Folder) -> Option<(Step, String)> {
    let id_option = cicc.args.iter().position(|arg| arg == ID_FILE)?;
    let mut twin = cicc.clone();
    for file in &cicc.outputs {
        twin.rename(folder, file, &format!("own~{file}"));
    }
    let own_id = format!("{}.id", twin.outputs[0]);
    twin.rename(folder, id, &own_id);
    twin.inputs.retain(|file| *file != own_id);
    twin.outputs.push(own_id.clone());
    twin.args.insert(id_option, MAKE_ID.into());
    Some((twin, own_id))
}

/// A cicc that may give or take PTX.
struct Sharer {
    arch: Arch,
    /// Its place among the steps.
    index: usize,
    /// Its place in `CLASSES`.
    class: usize,
    /// Its arguments, apart from the target.
    command: Vec<String>,
}

impl Sharer {
    fn new(index: usize, step: &Step, folder: &Folder, release: CudaVersion) -> Option<Self> {
        let name = value(&step.args, "-arch")?;
        let arch = name.parse::<Arch>().ok().filter(|arch| arch.is_plain())?;
        let class = CLASSES.iter().position(|(members, first, last)| {
            members.contains(&arch.number()) && (*first..=*last).contains(&release)
        })?;
        let mut command = step.stable_args(folder);
        command.retain(|arg| arg != name);
        if command.iter().any(|arg| NOT_SHARED.iter().any(|option| arg.starts_with(option))) {
            return None;
        }
        Some(Self { arch, index, class, command })
    }
}

/// Lets a cicc take its PTX from a lower target's, if their text turns out to be equal.
fn share_front_ends(steps: &mut [(Tool, Step)], folder: &Folder, release: CudaVersion) {
    let mut sharers = Vec::new();
    for (index, (tool, step)) in steps.iter().enumerate() {
        if is_copyable(*tool, step) {
            sharers.extend(Sharer::new(index, step, folder, release));
        }
    }
    sharers.sort_by_key(|sharer| sharer.arch);
    for (position, own) in sharers.iter().enumerate() {
        for lower in &sharers[..position] {
            if lower.class != own.class || lower.command != own.command {
                continue;
            }
            let donor = &steps[lower.index].1;
            let own_inputs = steps[own.index].1.inputs.iter().cloned();
            let target_line = |arch: Arch| format!("\n.target sm_{arch}\n");
            let shortcut = Shortcut {
                from: donor.outputs[0].clone(),
                when_equal: own_inputs.zip(donor.inputs.clone()).collect(),
                // This asks the optimiser for the target, where no preprocessor sees it.
                unless: Some("__nvvm_reflect"),
                rewrite: Some((target_line(lower.arch), target_line(own.arch))),
            };
            steps[own.index].1.shortcuts.push(shortcut);
        }
    }
}
