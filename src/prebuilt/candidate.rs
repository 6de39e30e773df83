//! A current record that suits the machine, with all that choosing needs to know of its files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::conditions::Conditions;
use super::file_fault::FileFault;
use super::images::Target;
use super::library;
use super::machine::Machine;
use super::miss::Reason;
use super::package::Package;
use super::record::{Record, StoredKernels};
use super::runtime::{self, Runtime};
use crate::device::fatbin::Inventory;
use crate::settings::Group;

pub(crate) struct Candidate {
    pub(super) record: Record,
    /// The prebuilt folder, and the record's name in it.
    pub(super) folder: PathBuf,
    pub(super) name: String,
    /// The record's own.
    pub(super) kernels: StoredKernels,
    pub(super) conditions: Conditions,
    /// The images in each of its files of device code.
    pub(super) images: BTreeMap<String, Vec<Target>>,
    /// Set for a static library: what it would be linked with.
    pub(super) runtime: Option<Runtime>,
}

impl Candidate {
    /// Reads files of the folder, and tries a link for a static library. It downloads nothing.
    pub(super) fn examine(
        record: &Record,
        folder: PathBuf,
        name: String,
        (package, group): (&Package<'_>, &Group),
        machine: &Machine<'_>,
    ) -> Result<Self, Reason> {
        let kernels = record.kernels.clone().ok_or(Reason::TypesOnly)?;
        let conditions = record.conditions_for(package, group);
        let mut images = BTreeMap::new();
        let mut runtime = None;
        if let Some(archive) = &record.library {
            library::check_fit(archive, machine)?;
            runtime = Some(runtime::find(record.toolkit.release, machine)?);
        } else {
            check_platform(&conditions, package, machine)?;
            for file in kernels.modules.values().flat_map(|module| &module.files) {
                let listed = match record.hosted.get(file) {
                    Some(hosted) => hosted.images.clone(),
                    None => inventory(record, file, &record.load(&folder, &name, file)?)?
                        .targets()
                        .collect(),
                };
                images.insert(file.clone(), listed);
            }
        }
        Ok(Self { record: record.clone(), folder, name, kernels, conditions, images, runtime })
    }

    /// The CUDA runtime that was found for a static library.
    pub fn runtime(&self) -> Option<&Runtime> {
        self.runtime.as_ref()
    }
}

fn check_platform(
    conditions: &Conditions,
    package: &Package<'_>,
    machine: &Machine<'_>,
) -> Result<(), Reason> {
    let platform = machine.target.for_nvcc(machine.host);
    match conditions.platform_conflict(&platform.triple) {
        Some((name, place)) if package.keys.prebuilt_any_platform != Some(true) => {
            let made_on = conditions.made_on.clone();
            Err(Reason::PlatformMacro { name: name.clone(), place: place.clone(), made_on })
        }
        _ => Ok(()),
    }
}

/// What is in `bytes`, which are the record's file or object `name`.
pub(super) fn inventory(record: &Record, name: &str, bytes: &[u8]) -> Result<Inventory, FileFault> {
    let read = Inventory::from_bytes(bytes).map_err(|error| FileFault::malformed(name, error))?;
    Ok(read.made_by(Some(record.toolkit.release)))
}
