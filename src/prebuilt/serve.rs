//! Loads the files that were chosen, from the folder or from `prebuilt-url`.

use std::collections::BTreeMap;

use super::candidate::{Candidate, inventory};
use super::choose::Choice;
use super::download;
use super::file_fault::FileFault;
use super::images::Target;
use super::library::{self, DEVICE_LINK};
use super::miss::Reason;
use super::package::Package;
use super::record::{StoredLibrary, StoredToolkit};
use crate::arch::Arch;
use crate::device::fatbin::Inventory;
use crate::host_object::stubs::LazyLibrary;
use crate::plan::GroupOutline;

/// A group that needs no compiler.
pub(crate) struct Served {
    pub toolkit: StoredToolkit,
    pub checked_with_cuobjdump: bool,
    /// For each module of the plan, one for each of its `compiles`.
    pub modules: Vec<Vec<StoredImage>>,
    /// Set for a static library.
    pub library: Option<ServedLibrary>,
}

/// What a static library has besides the objects of its sources.
pub(crate) struct ServedLibrary {
    pub device_link: Option<StoredImage>,
    pub lazy: Vec<LazyLibrary>,
}

/// A file or an object of the prebuilt folder, and the kernels that one module has in it.
#[derive(Clone)]
pub(crate) struct StoredImage {
    pub bytes: Vec<u8>,
    pub inventory: Inventory,
    pub kernels: BTreeMap<Arch, Vec<String>>,
}

impl Candidate {
    /// `choice` was made from this candidate for `group`.
    pub fn serve(
        &self,
        choice: &Choice,
        group: &GroupOutline,
        package: &Package<'_>,
    ) -> Result<Served, Reason> {
        if let Some(library) = &self.record.library {
            return self.serve_library(library, group, package);
        }
        let mut modules = Vec::new();
        for (module, chosen) in group.modules.iter().zip(&choice.modules) {
            let mut images = Vec::new();
            for (name, targets) in &chosen.files {
                let bytes = self.load(name, package)?;
                images.push(self.image(name, bytes, &module.stem, targets)?);
            }
            modules.push(images);
        }
        Ok(self.served(modules, None))
    }

    fn serve_library(
        &self,
        library: &StoredLibrary,
        group: &GroupOutline,
        package: &Package<'_>,
    ) -> Result<Served, Reason> {
        let name = &library.archive;
        let archive = self.load(name, package)?;
        let mut objects =
            library::members(&archive).map_err(|cause| FileFault::malformed(name, cause))?;
        let mut take = |stem: &str| {
            let bytes = objects.remove(stem).ok_or_else(|| Reason::NoObject(stem.into()))?;
            let targets = library.members.get(stem).map_or(&[][..], Vec::as_slice);
            self.image(stem, bytes.to_vec(), stem, targets)
        };
        let mut modules = Vec::new();
        for module in &group.modules {
            let is_built = module.is_built();
            modules.push(if is_built { vec![take(&module.stem)?] } else { Vec::new() });
        }
        let device_link = group.device_link().map(|_| take(DEVICE_LINK)).transpose()?;
        Ok(self.served(modules, Some(ServedLibrary { device_link, lazy: library.lazy.clone() })))
    }

    fn served(&self, modules: Vec<Vec<StoredImage>>, library: Option<ServedLibrary>) -> Served {
        let checked_with_cuobjdump = self.kernels.checked_with_cuobjdump;
        Served { toolkit: self.record.toolkit.clone(), checked_with_cuobjdump, modules, library }
    }

    /// The content of one of the record's files, wherever it is kept.
    fn load(&self, file: &str, package: &Package<'_>) -> Result<Vec<u8>, Reason> {
        let Some(pin) = self.record.pin(file) else {
            return Ok(self.record.load(&self.folder, &self.name, file)?);
        };
        download::fetch(pin, package.keys.prebuilt_url.as_deref(), package.env)
            .map(|(_, bytes)| bytes)
            .map_err(|error| Reason::Download { file: file.to_owned(), error })
    }

    /// The file or object `name`, with the kernels that the source `stem` has for `targets`.
    fn image(
        &self,
        name: &str,
        bytes: Vec<u8>,
        stem: &str,
        targets: &[Target],
    ) -> Result<StoredImage, Reason> {
        let mut kernels = BTreeMap::new();
        if let Some(module) = self.kernels.modules.get(stem) {
            kernels.extend(targets.iter().map(|&(_, arch)| (arch, module.kernels_of(arch))));
        }
        Ok(StoredImage { inventory: inventory(&self.record, name, &bytes)?, bytes, kernels })
    }
}
