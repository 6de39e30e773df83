//! Chooses, among a record's files, those that run on the targets that are asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::record::{Maker, Record, StoredKernels, StoredModule};
use crate::arch::{Arch, ImageKind, Targets};
use crate::device::fatbin::Inventory;
use crate::plan::targets::{ListSource, Selection};
use crate::plan::{GroupPlan, ModulePlan, Product};
use crate::settings::Output;
use crate::sys::text::join;

type Target = (ImageKind, Arch);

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

/// `stored` is the record's own. `Err` says what is missing, and leaves the plan as it was.
pub(super) fn group(
    record: &Record,
    stored: &StoredKernels,
    folder: &Path,
    plan: &mut GroupPlan,
    selection: &Selection,
) -> Result<Served, String> {
    let built = plan.modules.iter().filter(|module| !module.compiles.is_empty());
    let stems = BTreeSet::from_iter(built.map(|module| &module.stem));
    if plan.device_link().is_some() && !stems.into_iter().eq(stored.modules.keys()) {
        return Err("its device link was made from other files than this build has".into());
    }
    let mut modules = Vec::new();
    for module in &plan.modules {
        let files = match stored.modules.get(&module.stem) {
            Some(own) if !module.compiles.is_empty() => load(record, folder, &plan.name, own)?,
            _ => Vec::new(),
        };
        modules.push(choose(files, module, plan, selection)?);
    }
    for (module, files) in plan.modules.iter_mut().zip(&modules) {
        if !files.is_empty() {
            retarget(module, plan.output, &targets_of(files));
        }
    }
    Ok(Served {
        toolkit: record.toolkit.clone(),
        checked_with_cuobjdump: stored.checked_with_cuobjdump,
        modules,
    })
}

fn load(
    record: &Record,
    folder: &Path,
    group: &str,
    module: &StoredModule,
) -> Result<Vec<StoredImage>, String> {
    let mut files = Vec::new();
    for name in &module.files {
        let bytes = record.load(folder, group, name)?;
        let inventory = Inventory::from_bytes(&bytes)
            .map_err(|error| format!("{name}: {error}"))?
            .made_by(Some(record.toolkit.release));
        let kernels =
            inventory.targets().map(|(_, arch)| (arch, module.kernels_of(arch))).collect();
        files.push(StoredImage { bytes, inventory, kernels });
    }
    Ok(files)
}

/// Those of a module's `files` that have the best image for one of its targets, the lowest first.
fn choose(
    mut files: Vec<StoredImage>,
    module: &ModulePlan,
    group: &GroupPlan,
    selection: &Selection,
) -> Result<Vec<StoredImage>, String> {
    // PTX that a list only implies is no demand, and a device link never has any.
    let wants_ptx = module.targets.literal && group.device_link().is_none();
    // `dev-archs` only saves time, so there it is enough that the GPU runs it at all.
    let may_jit = selection.source == ListSource::Development && group.output == Output::Fatbin;

    let have = targets_of(&files);
    let mut chosen = BTreeSet::new();
    for (kind, arch) in module.targets.images() {
        if kind != ImageKind::Cubin && !wants_ptx {
            continue;
        }
        let usable = have.iter().filter(|&&image| serves(image, (kind, arch), may_jit));
        // The very target is best, and then the highest.
        let Some(best) = usable.max_by_key(|(_, own)| (*own == arch, *own)) else {
            return Err(format!(
                "the target {} is missing (from {}); for {} it has {}",
                arch.image(kind),
                selection.origin,
                module.source.display(),
                describe(&have)
            ));
        };
        chosen.insert(*best);
    }
    // `bytes()` is the lowest of a module's files, so it must not get one that was not asked for.
    files.retain(|file| file.inventory.targets().any(|image| chosen.contains(&image)));
    files.sort_by_key(|file| file.inventory.targets().next());
    Ok(files)
}

/// Makes the module's plan say what it gets, which may be more or other than what it asked for.
fn retarget(module: &mut ModulePlan, output: Output, images: &[Target]) {
    let of_kind =
        |wanted| images.iter().filter(|(kind, _)| *kind == wanted).map(|(_, arch)| *arch).collect();
    module.targets =
        Targets { cubin: of_kind(ImageKind::Cubin), ptx: of_kind(ImageKind::Ptx), literal: true };
    let archs = images.iter().map(|(_, arch)| *arch);
    match output {
        Output::Ptx => module.compiles = archs.map(Product::Ptx).collect(),
        Output::Cubin => module.compiles = archs.map(Product::Cubin).collect(),
        _ => {}
    }
}

fn targets_of(files: &[StoredImage]) -> Vec<Target> {
    files.iter().flat_map(|file| file.inventory.targets()).collect()
}

fn describe(images: &[Target]) -> String {
    if images.is_empty() {
        return "nothing".into();
    }
    join(images.iter().map(|(kind, arch)| arch.image(*kind)), " ")
}

/// An `a` or `f` target has instructions that no other has, so only the same will do for it.
fn serves((kind, arch): Target, asked: Target, may_jit: bool) -> bool {
    (kind == asked.0 || may_jit)
        && (arch == asked.1 || asked.1.is_plain())
        && arch.runs_on(kind, asked.1.capability())
}
