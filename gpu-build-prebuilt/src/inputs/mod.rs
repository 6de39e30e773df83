//! Holds the package against what went into its prebuilt folder.
//!
//! Whatever makes gpu-build's own fingerprint differ must be a change here too. A property test
//! compares the two.

pub mod listing;
pub mod places;
pub mod system;

use std::path::{Path, PathBuf};

use self::listing::{HeaderNames, possible_sources};
use self::places::Places;
use crate::digest::{hash, hash_text, hash_variable};
use crate::error::{Error, Result};
use crate::index::Node;
use crate::watch::Watch;

/// The compiler searches these too. They matter only if a file there has a name that is included.
const SEARCH_VARIABLES: [&str; 2] = ["CPATH", "CPLUS_INCLUDE_PATH"];
const CHANGES_SHOWN: usize = 5;

/// Collects what has changed, and tells `watch` of all that it looks at.
pub(crate) struct Comparison<'a> {
    places: Places<'a>,
    prebuilt: &'a Path,
    watch: &'a mut Watch,
    changes: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub fn new(places: Places<'a>, prebuilt: &'a Path, watch: &'a mut Watch) -> Self {
        Self { places, prebuilt, watch, changes: Vec::new() }
    }

    /// Fails with what has changed, if anything has.
    pub fn finish(mut self) -> Result<()> {
        if self.changes.len() > CHANGES_SHOWN + 1 {
            let more = self.changes.split_off(CHANGES_SHOWN).len();
            self.changes.push(format!("and {more} more"));
        }
        if self.changes.is_empty() { Ok(()) } else { Err(Error::new(self.changes.join("; "))) }
    }

    /// `now` has the hash of each key of the manifest.
    pub fn settings(&mut self, recorded: Node<'_>, now: &[(String, String)]) {
        for (key, hash) in now {
            if recorded.get(key).text() != hash {
                self.note(format!("`{key}` in Cargo.toml has changed"));
            }
        }
        for (key, _) in recorded.entries() {
            if !now.iter().any(|(own, _)| own == key) {
                self.note(format!("`{key}` is gone from Cargo.toml"));
            }
        }
    }

    /// What all groups of a variant depend on: the build script, and which sources there are.
    pub fn variant(&mut self, variant: Node<'_>) {
        self.files(variant.get("script"));
        self.variables(variant.get("variables"));
        for name in variant.get("sources").texts() {
            self.expect_present(name);
        }
        let extensions = variant.get("source-extensions").texts();
        for (name, known) in variant.get("source-folders").entries() {
            let Some(folder) = self.places.path(name) else { continue };
            let known = known.texts();
            for file in possible_sources(&folder, &extensions) {
                if !known.contains(&&*hash(file.as_bytes())) {
                    let shown = self.places.shown(&folder.join(file));
                    self.note(format!("{shown} is new, and may be a source"));
                }
            }
            self.watch.source_folder(folder);
        }
    }

    /// What the compilers read for one group.
    pub fn group(&mut self, group: Node<'_>) {
        self.variables(group.get("variables"));
        for (name, count) in group.get("folder-variables").entries() {
            let folders = self.places.env.paths(name);
            if folders.len() != count.number() || !folders.iter().all(|it| it.is_absolute()) {
                self.note(format!("{name} must be set, to {} absolute path(s)", count.number()));
            }
        }
        self.files(group.get("inputs"));
        for name in group.get("required").texts() {
            self.expect_present(name);
        }
        for name in group.get("absent").texts() {
            let Some(path) = self.places.path(name) else { continue };
            if path.exists() {
                self.note(format!("{name} is new"));
            }
            self.watch.path(path);
        }
        self.shadows(group);
        self.system_headers(group.get("system-headers"));
    }

    fn note(&mut self, change: String) {
        if !self.changes.contains(&change) {
            self.changes.push(change);
        }
    }

    fn files(&mut self, recorded: Node<'_>) {
        for (name, hash) in recorded.entries() {
            let path = self.places.path(name).unwrap_or_default();
            match std::fs::read(&path) {
                Ok(bytes) if hash_text(&bytes) == hash.text() => {
                    self.watch.input(path, hash.text())
                }
                Ok(_) => self.note(format!("{name} has changed")),
                Err(_) => self.note(format!("{name} is missing")),
            }
        }
    }

    fn expect_present(&mut self, name: &str) {
        match self.places.path(name) {
            Some(path) if path.exists() => self.watch.path(path),
            _ => self.note(format!("{name} is missing")),
        }
    }

    /// Each has the hashes of the values that will do.
    fn variables(&mut self, recorded: Node<'_>) {
        for (name, accepted) in recorded.entries() {
            let value = self.places.env.get(name);
            if !accepted.texts().contains(&&*hash_variable(name, value.as_deref())) {
                let state = if value.is_some() { "has a value" } else { "is unset, a state" };
                self.note(format!("{name} {state} that the kernels were not built for"));
            }
        }
    }

    /// Looks for new files that an `#include` or a `__has_include` could find.
    fn shadows(&mut self, group: Node<'_>) {
        let names = HeaderNames::new(&group.get("names").texts(), group.get("any-name").is_true());
        let mut known = Vec::new();
        for name in group.get("present").texts() {
            self.expect_present(name);
            known.extend(self.places.path(name));
        }
        let mut folders: Vec<(PathBuf, &[PathBuf])> = Vec::new();
        for name in group.get("folders").texts() {
            folders.extend(self.places.path(name).map(|folder| (folder, known.as_slice())));
        }
        for variable in SEARCH_VARIABLES {
            for folder in self.places.env.paths(variable) {
                folders.push((self.places.root.join(folder), &[]));
            }
        }
        for (folder, known) in folders {
            for file in names.candidates(&folder, self.prebuilt) {
                if !known.contains(&file) {
                    let shown = self.places.shown(&file);
                    self.note(format!("{shown} is new, and an #include could find it"));
                }
            }
            self.watch.header_folder(folder, &names.endings, names.is_any);
        }
    }

    /// A user need not have another library's header, but may have no other version of it.
    fn system_headers(&mut self, recorded: Node<'_>) {
        let headers = recorded.entries();
        if headers.is_empty() {
            return;
        }
        for folder in system::header_folders(self.places.env) {
            for (name, known) in &headers {
                let path = folder.join(name);
                let Ok(bytes) = std::fs::read(&path) else { continue };
                if !known.texts().contains(&&*hash_text(&bytes)) {
                    self.note(format!("{} is another version", path.display()));
                }
                self.watch.path(path);
            }
        }
    }
}
