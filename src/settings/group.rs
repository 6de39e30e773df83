//! One group of kernels, with its sources found.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::family::Family;
use super::features::Features;
use super::keys::GroupKeys;
use super::layer::Layer;
use super::sources::{self, Selector};
use super::values::{Output, Typed};
use crate::error::{Error, Result};
use crate::sys::env::Env;

/// A group with its sources found. It needs no toolkit, and decides the API of the bindings.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    /// The Rust module.
    pub name: String,
    pub output: Output,
    /// Its own keys over the package's.
    pub keys: GroupKeys,
    pub sources: Vec<SourceFile>,
    /// The folders in which a new file could join it. They need not exist.
    pub folders: Vec<PathBuf>,
    pub warnings: Vec<String>,
    /// Why some of a fallback's sources cannot be found. It is an error once the group is needed.
    pub missing: Option<Error>,
    /// Whether it is off, and so is an optional dependency that its bindings would name. They are
    /// then those of `typed = true`, with no `types`.
    pub lacks_crates: bool,
}

/// One file of a group. Both of its names are unique in the group.
#[derive(Clone, Debug)]
pub(crate) struct SourceFile {
    /// Relative to the package, if it lies inside.
    pub path: PathBuf,
    /// The Rust constant.
    pub constant: String,
    /// The stem of its output files.
    pub stem: String,
    /// Whether it lacks a Cargo feature.
    pub is_off: bool,
}

impl GroupKeys {
    /// Whether the sources are compiled separately, which `lto` implies.
    pub fn has_rdc(&self) -> bool {
        self.rdc == Some(true) || self.lto == Some(true)
    }
}

impl Group {
    /// Whether Cargo's features leave it no source.
    pub fn is_off(&self) -> bool {
        self.missing.is_none() && self.sources.iter().all(|source| source.is_off)
    }

    pub fn is_typed(&self) -> bool {
        self.keys.typed.is_some_and(|mode| mode != Typed::Off)
    }

    /// Whether its bindings name cudarc.
    pub fn uses_cudarc(&self) -> bool {
        self.keys.typed == Some(Typed::Cudarc) && !self.lacks_crates
    }

    /// Whether its bindings load and launch kernels with cudarc.
    pub fn launches(&self) -> bool {
        self.uses_cudarc() && self.output != Output::StaticLib
    }

    /// Those of `libs` and of `lazy-libs`.
    pub fn libraries(&self) -> impl Iterator<Item = &String> {
        self.keys.libs.iter().chain(self.keys.lazy_libs.iter())
    }

    /// Says that `error` is about this group.
    pub fn fault(&self, error: Error) -> Error {
        error.within(format!("group `{}`", self.name))
    }

    /// Marks the sources that lack a Cargo feature.
    pub(super) fn apply_features(
        &mut self,
        features: &Features,
        root: &Path,
        env: &Env,
    ) -> Result<()> {
        let is_on = features.has_all(&self.keys.features)?;
        for source in &mut self.sources {
            source.is_off = !is_on;
        }
        for (pattern, keys) in &self.keys.files.0 {
            if !features.has_all(&keys.features)? && is_on {
                let selector = Selector::new(pattern, &self.folders, root, env)?;
                for source in &mut self.sources {
                    source.is_off |= selector.matches(&source.path);
                }
            }
        }
        self.lacks_crates = self.is_off() && self.named_crates().any(|it| features.leave_out(it));
        Ok(())
    }

    /// The words that may be the names of crates in its bindings.
    pub fn named_crates(&self) -> impl Iterator<Item = &str> {
        let paths = self.keys.types.values().map(|ty| ty.path.as_str());
        let words = paths.flat_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.chain((self.keys.typed == Some(Typed::Cudarc)).then_some("cudarc"))
    }

    /// Whether `pattern`, a key of `files`, names one of its sources.
    pub(super) fn has_match(&self, pattern: &str, root: &Path, env: &Env) -> bool {
        let selector = Selector::new(pattern, &self.folders, root, env);
        selector
            .is_ok_and(|selector| self.sources.iter().any(|source| selector.matches(&source.path)))
    }

    /// For each source, its families by name.
    pub fn families_by_source(
        &self,
        root: &Path,
        env: &Env,
    ) -> Result<Vec<BTreeMap<String, Family>>> {
        let mut all = vec![BTreeMap::new(); self.sources.len()];
        // Its sources may be absent.
        if self.missing.is_some() || self.is_off() {
            return Ok(all);
        }
        for (name, family) in &self.keys.families {
            let pattern = family.source.as_deref();
            let selector = Selector::new(pattern.unwrap_or("*"), &self.folders, root, env)?;
            let is_match = |&index: &usize| {
                let path = &self.sources[index].path;
                selector.matches(path) && !super::sources::is_host(path)
            };
            let fault = match (&Vec::from_iter((0..all.len()).filter(is_match))[..], pattern) {
                (&[index], _) => {
                    all[index].insert(name.clone(), family.clone());
                    continue;
                }
                (_, None) => "has no `source`".to_owned(),
                ([], Some(pattern)) => {
                    format!("is in `{pattern}`, which is no source of the group")
                }
                (_, Some(pattern)) => format!("is in `{pattern}`, which matches several sources"),
            };
            return Err(Error::config(format!("the family `{name}` {fault}"))
                .help("set `source` to the one `.cu` file that defines or includes its template"));
        }
        Ok(all)
    }

    /// For each source, the group's keys with its `files` entries on top; `None` if it has none.
    pub fn keys_by_source(&self, root: &Path, env: &Env) -> Result<Vec<Option<GroupKeys>>> {
        let mut all = vec![None; self.sources.len()];
        for (pattern, top) in &self.keys.files.0 {
            let selector = Selector::new(pattern, &self.folders, root, env)?;
            let mut has_match = false;
            for (source, own) in self.sources.iter().zip(&mut all) {
                if selector.matches(&source.path) {
                    own.get_or_insert_with(|| self.keys.clone()).layer(top);
                    has_match = true;
                }
            }
            if !has_match {
                sources::refuse_braces("files", pattern, env)?;
                let message = format!("`files` has `{pattern}`, which matches no source");
                return Err(Error::config(message));
            }
        }
        Ok(all)
    }
}
