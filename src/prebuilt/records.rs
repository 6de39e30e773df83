//! The folder as one build sees it: which records are current, and why the others are not.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::candidate::Candidate;
use super::fingerprint::Watched;
use super::library_platform::LibraryPlatform;
use super::machine::Machine;
use super::miss::{Miss, Reason};
use super::package::Package;
use super::record::{Record, TYPES_FILE};
use super::variants;
use crate::error::Result;
use crate::interface::Interfaces;
use crate::settings::{Group, Output};
use crate::sys::platform::Platform;
use crate::sys::text::join;
use crate::toolkit::catalog::Catalog;
use crate::toolkit::discover;

/// The records of one build's groups.
#[derive(Default)]
pub(crate) struct Records {
    folder: PathBuf,
    /// For each group that could be prebuilt, its current record or why there is none.
    groups: BTreeMap<String, Result<Record, Reason>>,
    /// The same for the archives of this build's platform. Empty without `prebuilt-platforms`.
    libraries: BTreeMap<String, Result<Record, Reason>>,
}

impl Records {
    /// `target` is the platform whose static libraries are wanted, if any are.
    pub fn open(
        package: &Package<'_>,
        groups: &[Group],
        target: Option<&Platform>,
    ) -> Result<Self> {
        let Some(folder) = package.folder()? else { return Ok(Self::default()) };
        let wanted =
            discover::requirement(package.env, package.keys.toolkit.as_ref().map(|r| &r.0))?;
        let open = |group: &Group, name: &str| {
            let current = |name: &str| current_record(package, &folder, group, name);
            let record = variants::first_fit(&folder, name, current)?;
            let version = record.toolkit.version();
            match &wanted {
                Some(wanted) if !wanted.matches(&version) => {
                    Err(Reason::ToolkitNotAdmitted { made_by: version, wanted: wanted.clone() })
                }
                _ => Ok(record),
            }
        };
        let mut records = BTreeMap::new();
        for group in groups {
            let may_have_kernels = !group.is_off() && group.output != Output::StaticLib;
            if may_have_kernels || group.is_typed() {
                records.insert(group.name.clone(), open(group, &group.name));
            }
        }

        let named = package.platforms()?;
        let platform = target.filter(|_| !named.is_empty()).map(LibraryPlatform::of);
        let mut libraries = BTreeMap::new();
        for group in groups.iter().filter(|group| group.output == Output::StaticLib) {
            let Some(platform) = platform.as_ref().filter(|_| !group.is_off()) else { continue };
            let record = if named.contains(platform) {
                open(group, &platform.record_name(&group.name))
            } else {
                Err(Reason::PlatformNotStored { stored: named.clone(), wanted: platform.clone() })
            };
            libraries.insert(group.name.clone(), record);
        }
        Ok(Self { folder, groups: records, libraries })
    }

    /// What the toolkit that made the kernels offered; `None` if no current record has any.
    /// A platform may have been added with another toolkit, and then the newest counts.
    pub fn catalog(&self) -> Option<Catalog> {
        let current = self.groups.values().chain(self.libraries.values()).flatten();
        let with_kernels = current.filter(|record| record.kernels.is_some());
        Some(with_kernels.max_by_key(|record| record.toolkit.release)?.toolkit.catalog())
    }

    /// The group's record, if it is current. For a static library, that has only its types.
    pub fn current(&self, group: &str) -> Option<&Record> {
        self.groups.get(group)?.as_ref().ok()
    }

    /// A typed group's types, if its record is current. One that is off takes them from any
    /// record: nothing of it runs, and its settings may not even resolve.
    pub fn types(&self, group: &Group) -> Option<Interfaces> {
        // The width of a `long`, for one, is that of the platform which the archive is for.
        if let Some(Ok(record)) = self.libraries.get(&group.name).filter(|_| group.is_typed()) {
            return record.types(&self.folder, &record.name).ok();
        }
        match self.groups.get(&group.name).filter(|_| group.is_typed())? {
            Ok(record) => record.types(&self.folder, &record.name).ok(),
            Err(_) if group.is_off() => self.stale_types(group),
            Err(_) => None,
        }
    }

    /// Whether the group has a current record with its types.
    pub fn has_types(&self, group: &Group) -> bool {
        self.types(group).is_some()
    }

    /// A typed group's types, whether or not the record is current.
    pub fn stale_types(&self, group: &Group) -> Option<Interfaces> {
        self.groups.get(&group.name)?;
        Record::read(&self.folder, &group.name).ok()?.types(&self.folder, &group.name).ok()
    }

    /// For each group, the record that its kernels would come from.
    fn by_group(&self) -> BTreeMap<&String, &Result<Record, Reason>> {
        self.groups.iter().chain(&self.libraries).collect()
    }

    /// The groups that have no current record, or one that lacks its archive.
    pub fn misses(&self) -> Vec<Miss> {
        let mut misses = Vec::new();
        for (group, record) in self.by_group() {
            let reason = match record {
                Err(reason) => reason.clone(),
                Ok(record) if record.library.is_none() && self.libraries.contains_key(group) => {
                    Reason::DeviceRuntime
                }
                Ok(_) => continue,
            };
            misses.push(Miss { group: group.clone(), reason });
        }
        misses
    }

    /// One miss that names every group, for a reason that they share.
    pub fn miss_for_all(&self, reason: Reason) -> Miss {
        Miss { group: join(self.by_group().keys(), "`, `"), reason }
    }

    /// The record that the group's kernels could come from on this machine.
    pub fn candidate(
        &self,
        package: &Package<'_>,
        group: &Group,
        machine: &Machine<'_>,
    ) -> Result<Candidate, Reason> {
        let is_library = group.output == Output::StaticLib;
        let record = if is_library {
            self.libraries.get(&group.name).ok_or(Reason::NoPlatforms)?
        } else {
            let record = self.groups.get(&group.name).filter(|_| !group.is_off());
            record.ok_or(Reason::NoFolder)?
        };
        let record = record.as_ref().map_err(Clone::clone)?;
        if is_library && record.kernels.is_none() {
            return Err(Reason::DeviceRuntime);
        }
        Candidate::examine(
            record,
            self.folder.clone(),
            record.name.clone(),
            (package, group),
            machine,
        )
    }

    /// The files and folders that decide whether the group's record stays current.
    pub fn watched(&self, package: &Package<'_>, group: &Group) -> Option<Watched> {
        let records = [&self.libraries, &self.groups].map(|records| records.get(&group.name));
        let record = records.into_iter().flatten().flatten().next()?;
        Some(record.fingerprint.watched(package, group))
    }
}

/// The group's record of this name, if it was made from what the package holds now. `Err` says why not.
fn current_record(
    package: &Package<'_>,
    folder: &Path,
    group: &Group,
    name: &str,
) -> Result<Record, Reason> {
    let record = Record::read(folder, name)?;
    record.check(package, group, folder).map_err(Reason::Stale)?;
    if group.is_typed() {
        record.load(folder, name, TYPES_FILE)?;
    }
    Ok(record)
}
