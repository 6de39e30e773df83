//! All that decides a group's bytes and is not the toolkit's. It is checked with no compiler.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ownership::{Ownership, SEARCH_VARIABLES};
use super::package::Package;
use super::paths::{Portable, Spelling};
use super::settings::{self, SettingsText, Style};
use crate::error::Result;
use crate::settings::Group;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::files::{children, file_name};
use crate::sys::text::{find, join};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    settings: SettingsText,
    /// Each file that the compilers read, with its hash; `None` for one that was looked for in vain.
    pub files: BTreeMap<String, Option<String>>,
    /// Where a new file could be found by an `#include` or a `__has_include`.
    folders: BTreeSet<String>,
    /// The files in those folders that could.
    pub present: BTreeSet<String>,
    /// Set if a macro gives a header's name, so that any file could.
    any_name: bool,
    /// The names by which headers are asked for. Each one's endings count too.
    names: BTreeSet<String>,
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
        seen: Observed,
        prebuilt: &Path,
    ) -> Result<Self> {
        let portable = &Portable::new(package, group, Spelling::Current);
        let name =
            |path: &PathBuf| (!seen.ownership.is_fixed(path)).then(|| portable.name_or_path(path));
        let mut files = BTreeMap::new();
        for name in seen.files.iter().filter_map(name) {
            let hash = hash(&portable.path(&name));
            files.insert(name, hash);
        }
        let mut made = Self {
            files,
            folders: seen.folders.iter().filter_map(name).collect(),
            any_name: seen.any_name,
            names: seen.names,
            ..Self::default()
        };
        made.settings = made.current_settings(package, group, Spelling::Current, prebuilt)?;
        made.present = made.candidates(&made.folders, portable, prebuilt);
        Ok(made)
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

    /// `Err` says what has changed.
    pub fn check(
        &self,
        package: &Package<'_>,
        group: &Group,
        prebuilt: &Path,
    ) -> Result<(), String> {
        self.check_as(Spelling::Current, package, group, prebuilt).or_else(|changes| {
            self.check_as(Spelling::First, package, group, prebuilt).map_err(|_| changes)
        })
    }

    fn check_as(
        &self,
        spelling: Spelling,
        package: &Package<'_>,
        group: &Group,
        prebuilt: &Path,
    ) -> Result<(), String> {
        let portable = &Portable::new(package, group, spelling);
        let now = self
            .current_settings(package, group, spelling, prebuilt)
            .map_err(|error| error.message)?;
        let mut changes = Vec::new();
        for key in BTreeSet::from_iter(now.keys().chain(self.settings.keys())) {
            if now.get(key) != self.settings.get(key) {
                changes.push(setting_change(key, self.settings.get(key), now.get(key)));
            }
        }
        for (name, recorded) in &self.files {
            match hash(&portable.path(name)) {
                current if current == *recorded => {}
                None => changes.push(format!("{name} is missing")),
                Some(_) => changes.push(format!("{name} has changed")),
            }
        }
        let present = self.candidates(&self.folders, portable, prebuilt);
        for name in present.difference(&self.present) {
            changes.push(format!("{name} is new, and an #include could find it"));
        }
        for name in self.present.difference(&present) {
            if !self.files.contains_key(name) {
                changes.push(format!("{name} is missing"));
            }
        }
        match changes.len() {
            0 => Ok(()),
            1..=6 => Err(changes.join("; ")),
            count => Err(format!("{}; and {} more", changes[..5].join("; "), count - 5)),
        }
    }

    pub(super) fn watched(&self, portable: &Portable, env: &Env) -> Watched {
        let searched = SEARCH_VARIABLES.iter().flat_map(|name| env.paths(name));
        Watched {
            files: self.files.keys().map(|name| portable.path(name)).collect(),
            folders: self.folders.iter().map(|name| portable.path(name)).chain(searched).collect(),
            names: self.names_by_first_part().into_values().flatten().map(String::from).collect(),
            any_name: self.any_name,
        }
    }

    fn current_settings(
        &self,
        package: &Package<'_>,
        group: &Group,
        spelling: Spelling,
        prebuilt: &Path,
    ) -> Result<SettingsText> {
        let portable = &Portable::new(package, group, spelling);
        let style = Style { portable, spelling, searched: &self.folders };
        let mut all = settings::describe(package, group, style)?;
        for variable in SEARCH_VARIABLES {
            let mut found = Vec::new();
            for folder in package.env.paths(variable) {
                let folder = BTreeSet::from([portable.name_or_path(&folder)]);
                found.extend(self.candidates(&folder, portable, prebuilt));
            }
            if !found.is_empty() {
                all.insert(variable.to_owned(), found);
            }
        }
        Ok(all)
    }

    /// Every ending of every name, under its first part: `a/b.h` gives `a/b.h` and `b.h`. One listing
    /// of a folder then shows which names are worth trying there.
    fn names_by_first_part(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut all: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for name in &self.names {
            for ending in
                name.match_indices('/').map(|(at, _)| &name[at + 1..]).chain([name.as_str()])
            {
                all.entry(ending.split('/').next().unwrap_or(ending)).or_default().insert(ending);
            }
        }
        all
    }

    /// The files in `folders` that have one of the names.
    fn candidates(
        &self,
        folders: &BTreeSet<String>,
        portable: &Portable,
        prebuilt: &Path,
    ) -> BTreeSet<String> {
        let names = self.names_by_first_part();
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

/// Leaves out Rust code, and what building and packaging add.
fn may_be_header(path: &Path, prebuilt: &Path) -> bool {
    let name = file_name(path);
    let is_output =
        path == prebuilt || path.join("CACHEDIR.TAG").exists() || name.starts_with("gpu-build");
    !(is_output || name.starts_with('.') || name.starts_with("Cargo.") || name.ends_with(".rs"))
}

fn setting_change(key: &str, old: Option<&Vec<String>>, new: Option<&Vec<String>>) -> String {
    let old = old.cloned().unwrap_or_default();
    let new = new.cloned().unwrap_or_default();
    let only = |all: &[String], others: &[String]| {
        join(all.iter().filter(|item| !others.contains(item)), " ")
    };
    match (only(&new, &old), only(&old, &new)) {
        (added, lost) if added.is_empty() && lost.is_empty() => {
            format!("`{key}` has another order")
        }
        (added, lost) if lost.is_empty() => format!("`{key}` now has {added}"),
        (added, lost) if added.is_empty() => format!("`{key}` no longer has {lost}"),
        (added, lost) => format!("`{key}` has {added} in place of {lost}"),
    }
}

/// Text as every checkout has it: the compilers see no byte-order mark, and no CR before an LF.
pub(super) fn normalised(bytes: &[u8]) -> Vec<u8> {
    let mut rest = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut text = Vec::new();
    while let Some(at) = find(rest, b"\r\n") {
        text.extend_from_slice(&rest[..at]);
        rest = &rest[at + 1..];
    }
    [&text, rest].concat()
}

fn hash(path: &Path) -> Option<String> {
    Some(Digest::of(normalised(&std::fs::read(path).ok()?)).to_string())
}
