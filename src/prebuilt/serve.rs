//! Chooses, among a record's files, those that run on the targets that are asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::download;
use super::miss::Refusal;
use super::recipient::Recipient;
use super::record::{Maker, Record, StoredKernels, Target};
use super::runtime::Runtime;
use crate::arch::{Arch, ImageKind, Targets};
use crate::device::fatbin::Inventory;
use crate::plan::targets::{ListSource, Selection};
use crate::plan::{GroupPlan, ModulePlan, Product};
use crate::settings::Output;
use crate::sys::text::join;

/// A group that needs no compiler.
pub(crate) struct Served {
    pub toolkit: Maker,
    pub checked_with_cuobjdump: bool,
    /// For each module of the plan, one for each of its `compiles`.
    pub modules: Vec<Vec<StoredImage>>,
    /// Set for a static library.
    pub library: Option<ServedLibrary>,
    pub warnings: Vec<String>,
}

/// What a static library has besides the objects of its sources.
pub(crate) struct ServedLibrary {
    pub device_link: Option<StoredImage>,
    pub runtime: Runtime,
}

/// A file or an object of the prebuilt folder, and the kernels that one module has in it.
#[derive(Clone)]
pub(crate) struct StoredImage {
    pub bytes: Vec<u8>,
    pub inventory: Inventory,
    pub kernels: BTreeMap<Arch, Vec<String>>,
}

/// A current record with kernels, and the build that might take them.
pub(crate) struct Offer<'a> {
    pub record: &'a Record,
    /// The record's own.
    pub kernels: &'a StoredKernels,
    /// The record's name in `folder`.
    pub name: &'a str,
    pub folder: &'a Path,
    /// The package's `prebuilt-url`.
    pub url: Option<&'a str>,
    pub selection: &'a Selection,
    pub recipient: &'a Recipient<'a>,
}

/// A file's name, and its images.
type Listed<'a> = (&'a str, Vec<Target>);

impl Offer<'_> {
    /// Serves device code. `Err` says what is missing, and leaves the plan as it was.
    pub(super) fn serve(&self, plan: &mut GroupPlan) -> Result<Served, Refusal> {
        self.check_device_link(plan)?;
        // Every module has its choice before anything is downloaded.
        let mut warnings = Vec::new();
        let mut choices = Vec::new();
        for module in &plan.modules {
            choices.push(self.choose(module, plan, &mut warnings)?);
        }
        let mut modules = Vec::new();
        for (module, files) in plan.modules.iter().zip(&choices) {
            let mut images = Vec::new();
            for (name, targets) in files {
                let mut image = self.image(name, self.load(name)?.1)?;
                for &(_, arch) in targets {
                    image.kernels.insert(arch, self.kernels.modules[&module.stem].kernels_of(arch));
                }
                images.push(image);
            }
            modules.push(images);
        }
        for (module, files) in plan.modules.iter_mut().zip(&choices) {
            if !files.is_empty() {
                retarget(module, plan.output, &targets_of(files));
            }
        }
        Ok(self.served(modules, warnings))
    }

    pub(super) fn served(&self, modules: Vec<Vec<StoredImage>>, warnings: Vec<String>) -> Served {
        Served {
            toolkit: self.record.toolkit.clone(),
            checked_with_cuobjdump: self.kernels.checked_with_cuobjdump,
            modules,
            library: None,
            warnings,
        }
    }

    pub(super) fn check_device_link(&self, plan: &GroupPlan) -> Result<(), String> {
        let is_linked = |module: &&ModulePlan| module.compiles == [Product::Object];
        let linked = plan.modules.iter().filter(is_linked);
        let stems = BTreeSet::from_iter(linked.map(|module| &module.stem));
        if plan.device_link().is_some() && !stems.into_iter().eq(self.kernels.modules.keys()) {
            return Err("its device link was made from other files than this build has".into());
        }
        Ok(())
    }

    /// The place and the content of one of the record's files, wherever it is kept.
    pub(super) fn load(&self, file: &str) -> Result<(PathBuf, Vec<u8>), Refusal> {
        let Some(pin) = self.record.pin(file) else {
            let bytes = self.record.load(self.folder, self.name, file)?;
            return Ok((self.folder.join(self.name).join(file), bytes));
        };
        download::fetch(pin, self.url, self.recipient.env).map_err(|error| Refusal {
            reason: format!("{file}: {}", error.message),
            fix: error.help.map(|help| format!("{help}; or install a toolkit, to compile instead")),
        })
    }

    /// It has no kernels yet.
    pub(super) fn image(&self, name: &str, bytes: Vec<u8>) -> Result<StoredImage, String> {
        let inventory = Inventory::from_bytes(&bytes)
            .map_err(|error| format!("{name}: {error}"))?
            .made_by(Some(self.record.toolkit.release));
        Ok(StoredImage { bytes, inventory, kernels: BTreeMap::new() })
    }

    fn images_in(&self, file: &str) -> Result<Vec<Target>, Refusal> {
        match self.record.hosted.get(file) {
            Some(hosted) => Ok(hosted.images.clone()),
            None => Ok(self.image(file, self.load(file)?.1)?.inventory.targets().collect()),
        }
    }

    /// Those of a module's files that have the best image for one of its targets, the lowest first.
    fn choose(
        &self,
        module: &ModulePlan,
        group: &GroupPlan,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Listed<'_>>, Refusal> {
        let stored = self.kernels.modules.get(&module.stem).filter(|_| !module.compiles.is_empty());
        let mut files = Vec::new();
        for name in stored.iter().flat_map(|stored| &stored.files) {
            files.push((name.as_str(), self.images_in(name)?));
        }
        let chosen = self.best_images(&targets_of(&files), module, group, warnings)?;
        // `bytes()` is the lowest of a module's files, so it must not get one that was not asked for.
        files.retain(|(_, images)| images.iter().any(|image| chosen.contains(image)));
        files.sort_by_key(|(_, images)| images.first().copied());
        Ok(files)
    }

    /// For each of a module's targets, the best of the images that it could `have`.
    pub(super) fn best_images(
        &self,
        have: &[Target],
        module: &ModulePlan,
        group: &GroupPlan,
        warnings: &mut Vec<String>,
    ) -> Result<BTreeSet<Target>, String> {
        let is_linked = group.device_link().is_some();
        // PTX that a list only implies is no demand, and a device link never has any.
        let wants_ptx = module.targets.literal && !is_linked;
        // `dev-archs` only saves time, so there it is enough that the GPU runs it at all.
        let is_development = self.selection.source == ListSource::Development;
        let can_jit = matches!(group.output, Output::Fatbin | Output::StaticLib) && !is_linked;
        let may_jit = can_jit && (is_development || self.recipient.cannot_compile);

        let mut chosen = BTreeSet::new();
        for (kind, arch) in module.targets.images() {
            if kind != ImageKind::Cubin && !wants_ptx {
                continue;
            }
            // A list that names PTX wants it, except where the list is only `dev-archs`.
            let may_jit = may_jit && (kind == ImageKind::Cubin || is_development);
            let usable = have.iter().filter(|&&image| serves(image, (kind, arch), may_jit));
            // The kind that was asked for is best, then the very target, and then the highest.
            let rank = |&&(own_kind, own): &&Target| (own_kind == kind, own == arch, own);
            let Some(&best) = usable.max_by_key(rank) else {
                return Err(format!(
                    "the target {} is missing (from {}); for {} it has {}",
                    arch.image(kind),
                    self.selection.origin,
                    module.source.display(),
                    describe(have)
                ));
            };
            if best.0 != kind && !is_development {
                warnings.push(format!(
                    "the prebuilt group `{}` has no {}, and there is no toolkit to compile it: the \
                     driver will compile the PTX for {} when the program first runs",
                    group.name,
                    arch.image(kind),
                    best.1.image(best.0)
                ));
            }
            chosen.insert(best);
        }
        Ok(chosen)
    }
}

/// Makes the module's plan say what it gets, which may be more or other than what it asked for.
pub(super) fn retarget(module: &mut ModulePlan, output: Output, images: &[Target]) {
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

fn targets_of(files: &[Listed<'_>]) -> Vec<Target> {
    files.iter().flat_map(|(_, images)| images).copied().collect()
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
