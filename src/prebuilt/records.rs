//! The folder as one build sees it: which records are current, and why the others are not.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::fingerprint::Watched;
use super::package::Package;
use super::paths::{Portable, Spelling};
use super::record::{Record, TYPES_FILE};
use super::serve::{self, Served};
use crate::error::Result;
use crate::interface::Interfaces;
use crate::plan::GroupPlan;
use crate::plan::targets::Selection;
use crate::settings::{Group, Output};
use crate::sys::text::join;
use crate::toolkit::catalog::Catalog;
use crate::toolkit::discover;

/// The records of one build's groups.
#[derive(Default)]
pub(crate) struct Records {
    folder: PathBuf,
    /// For each group that could be prebuilt, its current record or why there is none.
    groups: BTreeMap<String, Result<Record, String>>,
}

/// Why a group that is built cannot come from the folder.
pub(crate) struct Miss {
    pub group: String,
    pub reason: String,
    /// Whether the package never meant it to, so that compiling it is no news.
    pub is_expected: bool,
}

impl Records {
    pub fn open(package: &Package<'_>, groups: &[Group]) -> Result<Self> {
        let Some(folder) = package.folder()? else { return Ok(Self::default()) };
        let wanted =
            discover::requirement(package.env, package.keys.toolkit.as_ref().map(|r| &r.0))?;
        let open = |group: &Group| {
            let record = current_record(package, &folder, group)?;
            let version = record.toolkit.version();
            match &wanted {
                Some(wanted) if !wanted.matches(&version) => {
                    Err(format!("it was made by CUDA {version}, and {wanted} is required"))
                }
                _ => Ok(record),
            }
        };
        let mut records = BTreeMap::new();
        for group in groups {
            let may_have_kernels = !group.is_off() && group.output != Output::StaticLib;
            if may_have_kernels || group.is_typed() {
                records.insert(group.name.clone(), open(group));
            }
        }
        Ok(Self { folder, groups: records })
    }

    /// What the toolkit that made the kernels offered; `None` if no current record has any.
    /// One run of `prebuild` made them all, so any record will do.
    pub fn catalog(&self) -> Option<Catalog> {
        let record = self.groups.values().flatten().find(|record| record.kernels.is_some())?;
        Some(record.toolkit.catalog())
    }

    /// A typed group's types, if its record is current. One that is off takes them from any
    /// record: nothing of it runs, and its settings may not even resolve.
    pub fn types(&self, group: &Group) -> Option<Interfaces> {
        match self.groups.get(&group.name).filter(|_| group.is_typed())? {
            Ok(record) => record.types(&self.folder, &group.name).ok(),
            Err(_) if group.is_off() => self.stale_types(group),
            Err(_) => None,
        }
    }

    /// The same, whether or not the record is current.
    pub fn stale_types(&self, group: &Group) -> Option<Interfaces> {
        self.groups.get(&group.name)?;
        Record::read(&self.folder, &group.name).ok()?.types(&self.folder, &group.name).ok()
    }

    /// The groups that have no current record.
    pub fn misses(&self) -> Vec<Miss> {
        let mut misses = Vec::new();
        for (group, record) in &self.groups {
            if let Err(reason) = record {
                misses.push(Miss {
                    group: group.clone(),
                    reason: reason.clone(),
                    is_expected: false,
                });
            }
        }
        misses
    }

    /// One miss that names every group, for a reason that they share.
    pub fn miss_for_all(&self, reason: String) -> Miss {
        Miss { group: join(self.groups.keys(), "`, `"), reason, is_expected: false }
    }

    /// The stored files of a group that is built. Its plan is changed to name their images.
    pub fn serve(&self, group: &mut GroupPlan, selection: &Selection) -> Result<Served, Miss> {
        let name = group.name.clone();
        let expected =
            |reason: &str| Miss { group: name.clone(), reason: reason.into(), is_expected: true };
        let unexpected = |reason: String| Miss { group: name.clone(), reason, is_expected: false };
        if group.output == Output::StaticLib {
            return Err(expected("a static library has host code, which depends on the platform"));
        }
        let record = match self.groups.get(&name) {
            None => return Err(expected("the package has no `prebuilt` folder")),
            Some(Err(reason)) => return Err(unexpected(reason.clone())),
            Some(Ok(record)) => record,
        };
        let Some(kernels) = &record.kernels else {
            return Err(expected("the folder has only its types"));
        };
        serve::group(record, kernels, &self.folder, group, selection).map_err(unexpected)
    }

    /// The files and folders that decide whether the group's record stays current.
    pub fn watched(&self, package: &Package<'_>, group: &Group) -> Option<Watched> {
        let record = self.groups.get(&group.name)?.as_ref().ok()?;
        let portable = Portable::new(package, group, Spelling::Current);
        Some(record.fingerprint.watched(&portable, package.env))
    }
}

impl std::fmt::Display for Miss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the prebuilt kernels do not serve the group `{}`: {}", self.group, self.reason)
    }
}

/// The group's record, if it was made from what the package holds now. `Err` says why not.
fn current_record(package: &Package<'_>, folder: &Path, group: &Group) -> Result<Record, String> {
    let record = Record::read(folder, &group.name)?;
    record.fingerprint.check(package, group, folder)?;
    if group.is_typed() {
        record.load(folder, &group.name, TYPES_FILE)?;
    }
    Ok(record)
}
