//! Chooses, among a record's files, those that run on the targets that are asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::record::{Maker, Record};
use crate::arch::{Arch, ImageKind, Targets};
use crate::device::fatbin::Inventory;
use crate::plan::targets::{ListSource, Selection};
use crate::plan::{GroupPlan, Product};
use crate::settings::Output;
use crate::sys::text::join;

/// A group that needs no compiler.
pub(crate) struct Served {
    pub toolkit: Maker,
    pub checked_with_cuobjdump: bool,
    /// For each module of the plan, one for each of its `compiles`.
    pub modules: Vec<Vec<StoredImage>>,
}

/// A file of the prebuilt folder, and the kernels that one module has in it.
#[derive(Clone)]
pub(crate) struct StoredImage {
    pub bytes: Vec<u8>,
    pub inventory: Inventory,
    pub kernels: BTreeMap<Arch, Vec<String>>,
}

/// `Err` says what is missing, and leaves the plan as it was.
pub(super) fn group(
    record: &Record,
    folder: &Path,
    plan: &mut GroupPlan,
    selection: &Selection,
) -> Result<Served, String> {
    let stored = record.kernels.as_ref().ok_or("the folder has only its types")?;
    let built = BTreeSet::from_iter(
        plan.modules.iter().filter(|module| !module.compiles.is_empty()).map(|module| &module.stem),
    );
    let is_linked = plan.device_link().is_some();
    if is_linked && !built.iter().copied().eq(stored.modules.keys()) {
        return Err("its device link was made from other files than this build has".into());
    }
    let mut modules = Vec::new();
    for module in &plan.modules {
        let mut files = Vec::new();
        let own = stored.modules.get(&module.stem).filter(|_| !module.compiles.is_empty());
        for (own, name) in own.iter().flat_map(|own| own.files.iter().map(move |name| (own, name)))
        {
            let bytes = record.load(folder, &plan.name, name)?;
            let inventory = Inventory::from_bytes(&bytes)
                .map_err(|error| format!("{name}: {error}"))?
                .made_by(Some(record.toolkit.release));
            let kernels =
                inventory.targets().map(|(_, arch)| (arch, own.kernels_of(arch))).collect();
            files.push(StoredImage { bytes, inventory, kernels });
        }
        let have = Vec::from_iter(files.iter().flat_map(|file| file.inventory.targets()));
        // PTX that a list only implies is no demand, and a device link never has any.
        let wants_ptx = module.targets.literal && !is_linked;
        let mut chosen = BTreeSet::new();
        for asked in
            module.targets.images().filter(|(kind, _)| *kind == ImageKind::Cubin || wants_ptx)
        {
            // `dev-archs` only saves time, so there it is enough that the GPU runs it at all.
            let may_jit =
                selection.source == ListSource::Development && plan.output == Output::Fatbin;
            let best = have
                .iter()
                .filter(|image| serves(**image, asked, may_jit))
                .max_by_key(|(_, arch)| (*arch == asked.1, *arch));
            chosen.insert(*best.ok_or_else(|| {
                let have = if have.is_empty() {
                    "nothing".into()
                } else {
                    join(have.iter().map(|(kind, arch)| arch.image(*kind)), " ")
                };
                format!(
                    "the target {} is missing (from {}); for {} it has {have}",
                    asked.1.image(asked.0),
                    selection.origin,
                    module.source.display()
                )
            })?);
        }
        // `bytes()` is the lowest of a module's files, so it must not get one that was not asked for.
        files.retain(|file| file.inventory.targets().any(|image| chosen.contains(&image)));
        files.sort_by_key(|file| file.inventory.targets().next());
        modules.push(files);
    }
    for (module, files) in
        plan.modules.iter_mut().zip(&modules).filter(|(_, files)| !files.is_empty())
    {
        let images = Vec::from_iter(files.iter().flat_map(|file| file.inventory.targets()));
        let of_kind = |wanted| {
            images.iter().filter(|(kind, _)| *kind == wanted).map(|(_, arch)| *arch).collect()
        };
        module.targets = Targets {
            cubin: of_kind(ImageKind::Cubin),
            ptx: of_kind(ImageKind::Ptx),
            literal: true,
        };
        match plan.output {
            Output::Ptx => {
                module.compiles = images.iter().map(|(_, arch)| Product::Ptx(*arch)).collect()
            }
            Output::Cubin => {
                module.compiles = images.iter().map(|(_, arch)| Product::Cubin(*arch)).collect()
            }
            _ => {}
        }
    }
    Ok(Served {
        toolkit: record.toolkit.clone(),
        checked_with_cuobjdump: stored.checked_with_cuobjdump,
        modules,
    })
}

/// An `a` or `f` target has instructions that no other has, so only the same will do for it.
fn serves((kind, arch): (ImageKind, Arch), asked: (ImageKind, Arch), may_jit: bool) -> bool {
    (kind == asked.0 || may_jit)
        && (arch == asked.1 || asked.1.is_plain())
        && arch.runs_on(kind, asked.1.capability())
}
