//! All that decides a group's bytes and is not the toolkit's. It is checked with no compiler.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::changes::{Change, Changes};
use super::conditions::Conditions;
use super::ownership::{Owner, Ownership};
use super::package::Package;
use super::paths::{Portable, Spelling};
use super::private::{SEARCH_VARIABLES, stands_for};
use super::scan::Scan;
use super::settings::{self, SettingsText, Style};
use super::system_headers::SystemHeaders;
use super::text::hash_file;
use crate::error::Result;
use crate::settings::Group;
use crate::sys::files::{children, file_name};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    /// A value that the package does not publish anyway is there as a hash.
    settings: SettingsText,
    /// Each file that the compilers read, with its hash; `None` for one that was looked for in vain.
    pub files: BTreeMap<String, Option<String>>,
    /// Where a new file could be found by an `#include` or a `__has_include`.
    pub(super) folders: BTreeSet<String>,
    /// The files in those folders that could.
    pub present: BTreeSet<String>,
    /// Set if a macro gives a header's name, so that any file could.
    pub(super) any_name: bool,
    /// The names by which headers are asked for. Each one's endings count too.
    pub(super) names: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "SystemHeaders::is_empty")]
    pub(super) system_headers: SystemHeaders,
}

/// What the compilers looked at for one group. Relative paths start at the package.
pub(crate) struct Observed {
    pub files: BTreeSet<PathBuf>,
    pub folders: BTreeSet<PathBuf>,
    pub names: BTreeSet<String>,
    pub any_name: bool,
    pub ownership: Ownership,
}

/// The same, as a record tells it, for Cargo to watch.
pub(crate) struct Watched {
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
    /// The names by which headers may be asked for.
    pub names: BTreeSet<String>,
    pub any_name: bool,
}

impl Fingerprint {
    /// `prebuilt` is the folder in which the record will lie.
    pub fn new(
        package: &Package<'_>,
        group: &Group,
        seen: &Observed,
        prebuilt: &Path,
    ) -> Result<Self> {
        let portable = &Portable::new(package, group, Spelling::Current);
        let mut files = BTreeMap::new();
        let mut third_party = Vec::new();
        for path in &seen.files {
            match seen.ownership.owner(path) {
                Owner::Package => {
                    let name = portable.name_or_path(path);
                    let hash = hash_file(&portable.path(&name));
                    files.insert(name, hash);
                }
                Owner::ThirdParty(name) => third_party.push((name, path)),
                Owner::Pinned | Owner::Toolchain => {}
            }
        }
        let folders = seen.folders.iter().filter(|it| seen.ownership.owner(it) == Owner::Package);
        let folders = folders.map(|folder| portable.name_or_path(folder)).collect();
        let search =
            IncludeSearch { names: &seen.names, any_name: seen.any_name, portable, prebuilt };
        let settings = search.settings(package, group, Spelling::Current, &folders)?;
        Ok(Self {
            settings: settings::for_publication(settings, package, group),
            files,
            present: search.candidates(&folders),
            folders,
            any_name: seen.any_name,
            names: seen.names.clone(),
            system_headers: SystemHeaders::new(&third_party, package.env),
        })
    }

    /// The files that must be there for it to be current.
    pub fn inputs(&self) -> BTreeSet<String> {
        let read = self.files.iter().filter(|(_, hash)| hash.is_some()).map(|(name, _)| name);
        read.chain(&self.present).cloned().collect()
    }

    /// The variables that were set when it was made, and that its users would have to set too.
    pub fn variables(&self) -> impl Iterator<Item = &String> {
        self.settings.keys().filter(|key| key.starts_with(|c: char| c.is_ascii_uppercase()))
    }

    /// The `include` folders whose headers it leaves out, other than the toolkit's. The first
    /// records took every folder near the host compiler for the system's.
    pub fn uncovered(&self, package: &Package<'_>, group: &Group) -> Vec<&String> {
        let portable = Portable::new(package, group, Spelling::Current);
        let is_toolkits = |name: &str| {
            let folder = portable.path(name);
            folder.join("cuda_runtime.h").exists() || folder.join("../cuda_runtime.h").exists()
        };
        let named = self.settings.get("include").into_iter().flatten();
        named.filter(|name| !self.folders.contains(*name) && !is_toolkits(name)).collect()
    }

    /// `spelling` is how its record may have written the settings and paths.
    pub(super) fn check(
        &self,
        spelling: Spelling,
        package: &Package<'_>,
        group: &Group,
        prebuilt: &Path,
    ) -> Result<(), Changes> {
        let portable = &Portable::new(package, group, spelling);
        let search =
            IncludeSearch { names: &self.names, any_name: self.any_name, portable, prebuilt };
        let mut now = search
            .settings(package, group, spelling, &self.folders)
            .map_err(|error| Changes(vec![Change::Unusable(error)]))?;
        let mut changes = Vec::new();
        for key in BTreeSet::from_iter(now.keys().chain(self.settings.keys()).cloned()) {
            let stored = settings::respelled(&key, self.settings.get(&key));
            let now = now.remove(&key).unwrap_or_default();
            let is_same = |(stored, value): (&String, &String)| stands_for(stored, value);
            if stored.len() != now.len() || !stored.iter().zip(&now).all(is_same) {
                changes.push(Change::Setting { key, stored, now });
            }
        }
        for (name, recorded) in &self.files {
            match hash_file(&portable.path(name)) {
                current if current == *recorded => {}
                None => changes.push(Change::Missing(portable.shown(name))),
                Some(_) => changes.push(Change::Edited(portable.shown(name))),
            }
        }
        for file in self.system_headers.changed(package.env) {
            changes.push(Change::Edited(file.display().to_string()));
        }
        let present = search.candidates(&self.folders);
        for name in present.difference(&self.present) {
            changes.push(Change::New(portable.shown(name)));
        }
        for name in self.present.difference(&present) {
            if !self.files.contains_key(name) {
                changes.push(Change::Missing(portable.shown(name)));
            }
        }
        if changes.is_empty() { Ok(()) } else { Err(Changes(changes)) }
    }

    pub(super) fn watched(&self, package: &Package<'_>, group: &Group) -> Watched {
        let portable = Portable::new(package, group, Spelling::Current);
        let env = package.env;
        let files = self.files.keys().map(|name| portable.path(name));
        let searched = SEARCH_VARIABLES.iter().flat_map(|name| env.paths(name));
        Watched {
            files: files.chain(self.system_headers.present(env)).collect(),
            folders: self.folders.iter().map(|name| portable.path(name)).chain(searched).collect(),
            names: by_first_part(&self.names).into_values().flatten().map(String::from).collect(),
            any_name: self.any_name,
        }
    }

    /// The conditions of a record that does not state them, from the files that it covers.
    pub(super) fn conditions(&self, package: &Package<'_>, group: &Group) -> Conditions {
        let portable = Portable::new(package, group, Spelling::Current);
        let files = self.files.keys().map(|name| (name.clone(), portable.path(name)));
        conditions(files, package, group, self.made_on())
    }

    /// The Rust target that it was made on, which the system's own headers tell.
    pub(super) fn made_on(&self) -> &'static str {
        let has = |header: &str| self.names.iter().any(|name| name.ends_with(header));
        if has("vcruntime.h") {
            "x86_64-pc-windows-msvc"
        } else if has("gnu/stubs-lp64.h") {
            "aarch64-unknown-linux-gnu"
        } else {
            "x86_64-unknown-linux-gnu"
        }
    }
}

impl Observed {
    /// `made_on` is the Rust target that nvcc compiled for.
    pub(super) fn conditions(
        &self,
        package: &Package<'_>,
        group: &Group,
        made_on: &str,
    ) -> Conditions {
        let portable = Portable::new(package, group, Spelling::Current);
        let named = |path: &PathBuf| {
            let name = match self.ownership.owner(path) {
                Owner::Toolchain => return None,
                _ => portable.name(path).unwrap_or_else(|| file_name(path).to_owned()),
            };
            Some((name, package.root.join(path)))
        };
        conditions(self.files.iter().filter_map(named), package, group, made_on)
    }
}

/// Each of the `files` comes with its name for messages.
fn conditions(
    files: impl Iterator<Item = (String, PathBuf)>,
    package: &Package<'_>,
    group: &Group,
    made_on: &str,
) -> Conditions {
    let mut scan = Scan::default();
    for (name, path) in files {
        // A library that flags name is no text.
        let bytes = std::fs::read(path).unwrap_or_default();
        if !bytes.contains(&0) {
            scan.add(&String::from_utf8_lossy(&bytes), |line| format!("{name}:{line}"));
        }
    }
    scan.add(&settings::as_directives(package, group), |_| "a setting".into());
    scan.finish(made_on)
}

/// Looks for the files that an `#include` could find.
struct IncludeSearch<'a> {
    names: &'a BTreeSet<String>,
    any_name: bool,
    portable: &'a Portable,
    /// The prebuilt folder.
    prebuilt: &'a Path,
}

impl IncludeSearch<'_> {
    /// The settings as they are now. A search variable counts by the files that it would add.
    fn settings(
        &self,
        package: &Package<'_>,
        group: &Group,
        spelling: Spelling,
        searched: &BTreeSet<String>,
    ) -> Result<SettingsText> {
        let portable = self.portable;
        let mut all = settings::describe(package, group, Style { portable, spelling, searched })?;
        for variable in SEARCH_VARIABLES {
            let mut found = Vec::new();
            for folder in package.env.paths(variable) {
                found.extend(self.candidates(&BTreeSet::from([portable.name_or_path(&folder)])));
            }
            if !found.is_empty() {
                all.insert(variable.to_owned(), found);
            }
        }
        Ok(all)
    }

    /// The files in `folders` that have one of the names.
    fn candidates(&self, folders: &BTreeSet<String>) -> BTreeSet<String> {
        let Self { portable, prebuilt, .. } = *self;
        let names = by_first_part(self.names);
        let mut found = Vec::new();
        for folder in folders.iter().map(|name| portable.path(name)) {
            let entries = children(&folder);
            // A name may also start with `/`, `./` or `../`, which no listing has.
            let firsts = entries.iter().map(|entry| file_name(entry)).chain(["", ".", ".."]);
            found.extend(
                firsts.filter_map(|first| names.get(first)).flatten().map(|name| folder.join(name)),
            );
            if self.any_name {
                let walk = walkdir::WalkDir::new(&folder).follow_links(true).into_iter();
                let walk = walk.filter_entry(|entry| {
                    entry.depth() == 0 || may_be_header(entry.path(), prebuilt)
                });
                found.extend(walk.flatten().map(walkdir::DirEntry::into_path));
            }
        }
        found.iter().filter(|path| path.is_file()).map(|path| portable.name_or_path(path)).collect()
    }
}

/// Every ending of every name, under its first part: `a/b.h` gives `a/b.h` and `b.h`. One listing
/// of a folder then shows which names are worth trying there.
fn by_first_part(names: &BTreeSet<String>) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut all: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for name in names {
        for ending in name.match_indices('/').map(|(at, _)| &name[at + 1..]).chain([name.as_str()])
        {
            all.entry(ending.split('/').next().unwrap_or(ending)).or_default().insert(ending);
        }
    }
    all
}

/// Leaves out Rust code, and what building and packaging add.
fn may_be_header(path: &Path, prebuilt: &Path) -> bool {
    let name = file_name(path);
    let is_output =
        path == prebuilt || path.join("CACHEDIR.TAG").exists() || name.starts_with("gpu-build");
    !(is_output || name.starts_with('.') || name.starts_with("Cargo.") || name.ends_with(".rs"))
}
