//! Kernels that were compiled before the package was published: whether they fit this build.

pub mod fingerprint;
mod flags;
#[cfg(feature = "cli")]
pub mod folder;
pub mod observe;
pub mod order;
pub mod ownership;
pub mod paths;
pub mod platform;
pub mod record;
pub mod review;
mod serve;
mod settings;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use self::paths::{Portable, Spelling};
use self::record::Record;
pub(crate) use self::serve::{Served, StoredImage};
use crate::error::{Error, Result};
use crate::interface::Interfaces;
use crate::plan::Plan;
use crate::settings::{Group, Output, PackageKeys};
use crate::sys::env::Env;
use crate::sys::text::choice;
use crate::toolkit::discover;

/// What `GPU_BUILD_PREBUILT` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    /// Use the folder where it fits.
    Auto,
    Off,
    /// Never compile.
    Require,
}

impl Policy {
    pub fn from_env(env: &Env) -> Result<Self> {
        let words = [("auto", Self::Auto), ("off", Self::Off), ("require", Self::Require)];
        let chosen =
            env.get("GPU_BUILD_PREBUILT").map_or(Ok(Self::Auto), |word| choice(&word, &words));
        chosen.map_err(|error| error.within("GPU_BUILD_PREBUILT"))
    }
}

/// What a record is held against.
#[derive(Clone, Copy)]
pub(crate) struct Package<'a> {
    pub keys: &'a PackageKeys,
    pub root: &'a Path,
    /// The folder of generated sources.
    pub generated: Option<&'a Path>,
    pub env: &'a Env,
}

impl Package<'_> {
    /// The prebuilt folder, if the package has one.
    pub fn folder(&self) -> Result<Option<PathBuf>> {
        let Some(text) = &self.keys.prebuilt else { return Ok(None) };
        let path = PathBuf::from(text.replace('\\', "/"));
        let mut parts = path.components().filter(|part| *part != Component::CurDir).peekable();
        if parts.peek().is_none() || !parts.all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::config(format!(
                "`prebuilt` is {text:?}, which is not a folder inside the package"
            ))
            .help("write `prebuilt = \"prebuilt\"`"));
        }
        Ok(Some(self.root.join(path)))
    }

    /// The group's record, if it was made from what the package holds now. `Err` says why not.
    pub fn current_record(&self, folder: &Path, group: &Group) -> Result<Record, String> {
        let record = Record::read(folder, &group.name)?;
        record.fingerprint.check(self, group, folder)?;
        if group.is_typed() {
            record.load(folder, &group.name, record::TYPES_FILE)?;
        }
        Ok(record)
    }
}

/// The records of one build's groups.
#[derive(Default)]
pub(crate) struct Records {
    folder: PathBuf,
    /// For each group that could be prebuilt, its current record or why there is none.
    pub groups: BTreeMap<String, Result<Record, String>>,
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
            let record = package.current_record(&folder, group)?;
            match wanted.as_ref().filter(|wanted| !wanted.matches(&record.toolkit.version())) {
                Some(wanted) => Err(format!(
                    "it was made by CUDA {}, and {wanted} is required",
                    record.toolkit.version()
                )),
                None => Ok(record),
            }
        };
        let groups = groups.iter().filter(|group| {
            group.is_typed() || (!group.is_off() && group.output != Output::StaticLib)
        });
        Ok(Self { groups: groups.map(|group| (group.name.clone(), open(group))).collect(), folder })
    }

    /// Any current record: one run of `prebuild` made them all.
    pub fn first(&self) -> Option<&Record> {
        self.groups.values().flatten().find(|record| record.kernels.is_some())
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
        let miss = |(group, record): (&String, &Result<Record, String>)| {
            Some(Miss {
                group: group.clone(),
                reason: record.as_ref().err()?.clone(),
                is_expected: false,
            })
        };
        self.groups.iter().filter_map(miss).collect()
    }

    /// Sorts the groups that `plan` builds into those that the folder serves, and the rest.
    /// The former's plans are changed to name the images that they get.
    pub fn serve(&self, plan: &mut Plan) -> (BTreeMap<String, Served>, Vec<Miss>) {
        let (mut served, mut misses) = (BTreeMap::new(), Vec::new());
        for group in plan.groups.iter_mut().filter(|group| group.is_built()) {
            let (reason, is_expected) = match self.groups.get(&group.name) {
                _ if group.output == Output::StaticLib => {
                    ("a static library has host code, which depends on the platform".into(), true)
                }
                None => ("the package has no `prebuilt` folder".into(), true),
                Some(Err(reason)) => (reason.clone(), false),
                Some(Ok(record)) if record.kernels.is_none() => {
                    ("the folder has only its types".into(), true)
                }
                Some(Ok(record)) => {
                    match serve::group(record, &self.folder, group, &plan.selection) {
                        Ok(files) => {
                            served.insert(group.name.clone(), files);
                            continue;
                        }
                        Err(reason) => (reason, false),
                    }
                }
            };
            misses.push(Miss { group: group.name.clone(), reason, is_expected });
        }
        (served, misses)
    }

    /// The files and folders that decide whether the current records stay so.
    pub fn watched(&self, package: &Package<'_>, group: &Group) -> Option<fingerprint::Watched> {
        let record = self.groups.get(&group.name)?.as_ref().ok()?;
        Some(
            record
                .fingerprint
                .watched(&Portable::new(package, group, Spelling::Current), package.env),
        )
    }
}

impl std::fmt::Display for Miss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the prebuilt kernels do not serve the group `{}`: {}", self.group, self.reason)
    }
}
