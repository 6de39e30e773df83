//! One verdict for all the modules of a file.

use std::collections::{BTreeMap, BTreeSet};

use super::{Driver, Outcome, Verdict, module};
use crate::arch::{Gpu, ImageKind};
use crate::device::fatbin::Module;

/// How many of a file's modules a GPU runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub running: usize,
    /// How many of those that it does not run have each list of images.
    pub others: BTreeMap<String, usize>,
}

impl Tally {
    pub fn total(&self) -> usize {
        self.running + self.others.values().sum::<usize>()
    }

    pub fn add(&mut self, other: &Self) {
        self.running += other.running;
        for (images, count) in &other.others {
            *self.others.entry(images.clone()).or_default() += count;
        }
    }
}

/// The verdict for the module that fares worst.
pub(super) fn worst(modules: &[&Module], gpu: &Gpu, driver: Option<Driver>) -> Verdict {
    let (inputs, linked): (Vec<&Module>, Vec<&Module>) =
        modules.iter().partition(|m| m.relocatable);
    let mut loaded = if linked.is_empty() { inputs.clone() } else { linked };
    // nvcc adds an empty module to the programs that it links; nothing ever loads it.
    if loaded.iter().any(|module| !module.is_empty()) {
        loaded.retain(|module| !module.is_empty());
    }
    let judge = |module: &Module| module::judge(module, gpu, driver);
    let relinked = (!inputs.is_empty()).then(|| combine(inputs.iter().map(|m| (*m, judge(m)))));
    combine(loaded.iter().map(|&module| {
        let direct = judge(module);
        match &relinked {
            Some(relinked)
                if direct.driver_error == Some(module::NO_IMAGE)
                    && relinked.outcome != Outcome::Fails
                    && is_linked_from(module, &inputs) =>
            {
                (module, relink(module, relinked, direct))
            }
            _ => (module, direct),
        }
    }))
}

/// The verdict where the CUDA runtime links a module again from its relocatable inputs.
fn relink(module: &Module, inputs: &Verdict, direct: Verdict) -> Verdict {
    let reason = "no linked cubin fits, so the driver compiles and links the relocatable code";
    let mut verdict =
        Verdict { outcome: Outcome::Jit, reason: reason.into(), fix: direct.fix, ..inputs.clone() };
    if module.kernel_names().is_none() {
        verdict.doubts.push("which relocatable code belongs to which module was not read".into());
    }
    verdict
}

/// The worst of the modules' verdicts, with the doubts and needs of all.
fn combine<'a>(verdicts: impl Iterator<Item = (&'a Module, Verdict)>) -> Verdict {
    let all: Vec<(&Module, Verdict)> = verdicts.collect();
    let Some((at, mut verdict)) = Verdict::worst_of(all.iter().map(|(_, verdict)| verdict)) else {
        return Verdict::fails(
            None,
            "it holds no device code",
            "check that this is the right file",
        );
    };
    let (module, _) = all[at];
    verdict.member.clone_from(&module.member);
    let alike = all.iter().filter(|(_, other)| other.outcome == verdict.outcome).count();
    if alike < all.len() {
        let kernel = || Some(format!("the one with {}", module.kernel_names()?.first()?));
        let place = module.member.clone().or_else(kernel);
        let place = place.unwrap_or_else(|| format!("offset {:#x}", module.offset));
        verdict.reason =
            format!("{alike} of {} modules (first: {place}): {}", all.len(), verdict.reason);
    }
    let failing = Vec::from_iter(all.iter().filter(|(_, other)| other.outcome == Outcome::Fails));
    verdict.modules = Tally { running: all.len() - failing.len(), others: BTreeMap::new() };
    for (module, _) in &failing {
        *verdict.modules.others.entry(module.image_names()).or_default() += 1;
    }
    if !failing.is_empty() && failing.iter().all(|(module, _)| module.in_data) {
        verdict.doubts.push(
            "only modules among the program's data fail, and it may never load those on this GPU"
                .into(),
        );
    }
    verdict
}

/// Whether a device link made `module` out of `inputs`.
fn is_linked_from(module: &Module, inputs: &[&Module]) -> bool {
    let shares_kernels = |own: BTreeSet<&String>| {
        inputs
            .iter()
            .filter_map(|input| input.kernel_names())
            .any(|theirs| theirs.iter().any(|name| own.contains(name)))
    };
    !module.relocatable
        && module.images.iter().all(|image| image.kind == ImageKind::Cubin)
        && module.kernel_names().is_none_or(shares_kernels)
}
