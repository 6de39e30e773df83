//! The kernels that a required GPU would get from its own target, where the list gives it a lower one.

use std::collections::BTreeSet;

use super::{Rdc, Trials, Unit};
use crate::arch::{Arch, Gpu, ImageKind, Targets};
use crate::device::ptx;
use crate::error::{Error, Result};
use crate::pipeline::verified::Verified;
use crate::sys::text::join;

/// The target of the image that a driver picks for `gpu`.
pub(in crate::pipeline) fn image_for(targets: &Targets, gpu: &Gpu) -> Option<Arch> {
    let fitting = targets.images().filter(|&(kind, arch)| arch.runs_on(kind, gpu.capability()));
    fitting.max_by_key(|&(kind, arch)| (kind == ImageKind::Cubin, arch)).map(|(_, arch)| arch)
}

/// The highest plain target among `archs` that is for `gpu` or an older one.
pub(in crate::pipeline) fn own_target<'a>(
    archs: impl Iterator<Item = &'a Arch>,
    gpu: &Gpu,
) -> Option<Arch> {
    archs.copied().filter(|arch| arch.is_plain() && arch.capability() <= gpu.capability()).max()
}

/// Fills in `unlisted_kernels` for the `files` of `sources`.
pub(super) fn add_kernels(
    trials: &mut Trials<'_, '_>,
    sources: &[Unit<'_>],
    required: &[Gpu],
    files: &mut [Verified<'_>],
) -> Result<()> {
    let offered = trials.nvcc.context.toolkit.catalog().archs;
    // Each source for a target that is built, and then for the GPU's own.
    let mut pairs = Vec::new();
    for &source in sources {
        let targets = targets_to_compare(&source, required, &offered);
        pairs.extend(targets.into_iter().map(|pair| pair.map(|arch| Unit { arch, ..source })));
    }
    let explain = |error: Error| {
        let archs = BTreeSet::from_iter(pairs.iter().map(|[_, own]| own.arch));
        error.within(format!("`require` is checked with a compile for {}", join(archs, ", ")))
    };
    let texts = trials.own_texts(pairs.as_flattened()).map_err(explain)?;
    let differing = pairs.iter().zip(texts.chunks(2)).filter(|(_, texts)| texts[0] != texts[1]);
    let units = Vec::from_iter(differing.map(|([_, own], _)| *own));
    for (unit, ptx) in units.iter().zip(trials.ptx(&units, Rdc::AsConfigured).map_err(explain)?) {
        for file in
            files.iter_mut().filter(|file| file.is_in(unit.group) && file.is_from(unit.module))
        {
            file.unlisted_kernels.insert(unit.arch, ptx::kernels(&ptx));
        }
    }
    Ok(())
}

/// For each GPU whose own target is not built, the target that it gets and its own.
fn targets_to_compare(
    source: &Unit<'_>,
    required: &[Gpu],
    offered: &BTreeSet<Arch>,
) -> BTreeSet<[Arch; 2]> {
    let targets = &source.module.targets;
    let mut pairs = BTreeSet::new();
    for gpu in required.iter().filter(|gpu| source.module.scope.includes(gpu.capability())) {
        // An `a` or `f` target was chosen for that very GPU.
        let given = image_for(targets, gpu).filter(|arch| arch.is_plain());
        let own = own_target(offered.iter(), gpu).filter(|own| !targets.archs().contains(own));
        pairs.extend(given.zip(own).map(<[Arch; 2]>::from));
    }
    pairs
}
