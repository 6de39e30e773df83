//! The settings of one package: read from the manifest, added to by the builder, then resolved.

pub mod keys;
pub mod layer;
pub mod manifest;
mod names;
pub mod sources;
pub mod values;
pub mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use keys::{GroupKeys, PackageKeys};
pub use values::{ArchRange, Compress, Cudart, FastCompile, Output};

use self::layer::Layer;
use self::sources::Selector;
use crate::error::{Error, Result};
use crate::sys::env::Env;

/// Everything that a package asks for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub package: PackageKeys,
    /// What every group starts from.
    pub shared: GroupKeys,
}

/// A group with its sources found. It needs no toolkit, and decides the API of the bindings.
#[derive(Debug)]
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
}

/// One file of a group. Both of its names are unique in the group.
#[derive(Debug)]
pub(crate) struct Source {
    /// Relative to the package, if it lies inside.
    pub path: PathBuf,
    /// The Rust constant.
    pub constant: String,
    /// The stem of its output files.
    pub stem: String,
}

impl Settings {
    pub fn with(&self, top: &Self) -> Self {
        Self { package: self.package.with(&top.package), shared: self.shared.with(&top.shared) }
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
            let sources::Found { files, folders, warnings } =
                sources::find(&keys, root, env).map_err(|e| e.within(format!("group `{key}`")))?;
            let (output, sources) = (keys.output.unwrap_or(Output::Fatbin), names::sources(&files));
            groups.push(Group { name, output, keys, sources, folders, warnings });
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
        Ok(groups)
    }
}

impl Group {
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
