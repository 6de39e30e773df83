//! The settings of one package: read from the manifest, added to by the builder, then resolved.

pub mod conditions;
pub mod includes;
pub mod keys;
pub mod layer;
pub mod manifest;
mod names;
pub mod pinned;
pub mod sources;
pub mod values;
pub mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use keys::{GroupKeys, PackageKeys};
pub use values::{ArchRange, Compress, Cudart, FastCompile, Output, Typed};

use self::conditions::Features;
use self::layer::Layer;
use self::sources::{Selector, SourceSpec};
use crate::error::{Error, Result};
use crate::sys::env::Env;

/// Everything that a package asks for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub package: PackageKeys,
    /// What every group starts from.
    pub shared: GroupKeys,
    pub features: Features,
}

/// A group with its sources found. It needs no toolkit, and decides the API of the bindings.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    /// The Rust module.
    pub name: String,
    pub output: Output,
    /// Its own keys over the package's.
    pub keys: GroupKeys,
    pub sources: Vec<Source>,
    /// The folders in which a new file could join it. They need not exist.
    pub folders: Vec<PathBuf>,
    pub warnings: Vec<String>,
    /// Why some of a fallback's sources cannot be found. It is an error once the group is needed.
    pub missing: Option<Error>,
}

/// One file of a group. Both of its names are unique in the group.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// Relative to the package, if it lies inside.
    pub path: PathBuf,
    /// The Rust constant.
    pub constant: String,
    /// The stem of its output files.
    pub stem: String,
    /// Whether it lacks a Cargo feature.
    pub is_off: bool,
}

impl Settings {
    pub fn with(&self, top: &Self) -> Self {
        Self {
            package: self.package.with(&top.package),
            shared: self.shared.with(&top.shared),
            features: self.features.clone(),
        }
    }

    pub fn groups(&self, root: &Path, env: &Env) -> Result<Vec<Group>> {
        let default = BTreeMap::from([("kernels".to_owned(), GroupKeys::default())]);
        let declared =
            if self.package.kernels.is_empty() { &default } else { &self.package.kernels };
        let mut groups: Vec<Group> = Vec::new();
        for (key, own) in declared {
            let (name, keys) = (names::module(key)?, self.shared.with(own));
            if groups.iter().any(|other| other.name == name) {
                let message = format!("two groups would both be the module `{name}`");
                return Err(Error::config(message).help("rename one"));
            }
            if keys.sources.is_empty() && declared.len() > 1 {
                return Err(Error::config(format!("the group `{key}` has no `sources`"))
                    .help("list its files, folders or globs"));
            }
            let found = self.find_sources(&keys, root, env);
            let (sources::Found { files, folders, mut warnings }, missing) =
                found.map_err(|e| e.within(format!("group `{key}`")))?;

            if !keys.constants.is_empty() && keys.typed.is_none_or(|mode| mode == Typed::Off) {
                warnings
                    .push(format!("the group `{key}` has `constants`, which need `typed = true`"));
            }
            let (output, sources) = (keys.output.unwrap_or(Output::Fatbin), names::sources(&files));
            groups.push(Group { name, output, keys, sources, folders, warnings, missing });
        }
        // The builder's rules for files reach every group, and need a match in only one.
        for (index, (pattern, _)) in self.shared.files.0.iter().enumerate().rev() {
            let has_match = |group: &Group| {
                let selector = Selector::new(pattern, &group.folders, root, env);
                selector
                    .is_ok_and(|selector| group.sources.iter().any(|s| selector.matches(&s.path)))
            };
            if groups.iter().any(has_match) {
                let others = groups.iter_mut().filter(|group| !has_match(group));
                others.for_each(|group| drop(group.keys.files.0.remove(index)));
            }
        }
        for group in &mut groups {
            group.apply(&self.features, root, env).map_err(|error| group.fault(error))?;
        }
        Ok(groups)
    }

    /// A group that is not built may have its sources in a dependency or a submodule that is absent.
    /// Returns those that are there, and `Group::missing`.
    fn find_sources(
        &self,
        keys: &GroupKeys,
        root: &Path,
        env: &Env,
    ) -> Result<(sources::Found, Option<Error>)> {
        let is_on = self.features.has_all(&keys.features)?;
        let missing = match sources::find(keys, root, env) {
            Ok(found) => return Ok((found, None)),
            Err(_) if !is_on => None,
            // A typed group's sources are always read, so that its API is the same in every build.
            Err(error)
                if keys.fallback_for.is_some()
                    && keys.typed.is_none_or(|mode| mode == Typed::Off) =>
            {
                Some(error)
            }
            Err(error) => return Err(error),
        };
        let only = |specs: &[&SourceSpec]| {
            let mut some = GroupKeys { exclude: keys.exclude.clone(), ..GroupKeys::default() };
            specs.iter().for_each(|&spec| some.sources.layer(&spec.clone().into()));
            sources::find(&some, root, env)
        };
        let present = Vec::from_iter(keys.sources.iter().filter(|spec| only(&[spec]).is_ok()));
        Ok((if present.is_empty() { sources::Found::default() } else { only(&present)? }, missing))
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

    /// Says that `error` is about this group.
    pub fn fault(&self, error: Error) -> Error {
        error.within(format!("group `{}`", self.name))
    }

    fn apply(&mut self, features: &Features, root: &Path, env: &Env) -> Result<()> {
        let is_on = features.has_all(&self.keys.features)?;
        self.sources.iter_mut().for_each(|source| source.is_off = !is_on);
        for (pattern, keys) in &self.keys.files.0 {
            if !features.has_all(&keys.features)? && is_on {
                let selector = Selector::new(pattern, &self.folders, root, env)?;
                self.sources
                    .iter_mut()
                    .for_each(|source| source.is_off |= selector.matches(&source.path));
            }
        }
        Ok(())
    }

    /// For each source, the group's keys with its `files` entries on top; `None` if it has none.
    pub fn keys_by_source(&self, root: &Path, env: &Env) -> Result<Vec<Option<GroupKeys>>> {
        let mut all = vec![None; self.sources.len()];
        for (pattern, top) in &self.keys.files.0 {
            let selector = Selector::new(pattern, &self.folders, root, env)?;
            let matching =
                self.sources.iter().zip(&mut all).filter(|(s, _)| selector.matches(&s.path));
            let layered =
                matching.map(|(_, own)| own.get_or_insert_with(|| self.keys.clone()).layer(top));
            if layered.count() == 0 {
                return Err(Error::config(format!(
                    "`files` has `{pattern}`, which matches no source"
                )));
            }
        }
        Ok(all)
    }
}
