//! The settings of one package: read from the manifest, added to by the builder, then resolved.

pub mod conditions;
pub mod family;
mod features;
mod group;
pub mod includes;
pub mod keys;
pub mod layer;
mod lazy;
mod limits;
pub mod manifest;
mod names;
pub mod pinned;
pub mod sources;
pub mod typed;
pub mod values;
pub mod variables;

use std::collections::BTreeMap;
use std::path::Path;

pub use family::Family;
pub(crate) use gpu_build_prebuilt::shared::workspace;
pub(crate) use group::{Group, SourceFile};
pub(crate) use keys::{GroupKeys, PackageKeys};
pub use values::{ArchRange, Compress, Cudart, FastCompile, Output, Typed};

use self::features::Features;
use self::layer::Layer;
use self::values::SourceSpec;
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
            let name = names::module(key)?;
            let mut keys = self.shared.with(own);
            for (cpp, ty) in &mut keys.types {
                ty.is_shared = !own.types.contains_key(cpp) && declared.len() > 1;
            }
            typed::check(&keys).map_err(|error| error.within(format!("group `{key}`")))?;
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

            for idle in typed::idle_keys(&keys) {
                warnings.push(format!("the group `{key}` has `{idle}`, which need `typed = true`"));
            }
            let output = keys.output.unwrap_or(Output::Fatbin);
            let sources = names::sources(&files);
            groups.push(Group {
                name,
                output,
                keys,
                sources,
                folders,
                warnings,
                missing,
                lacks_crates: false,
            });
        }
        lazy::resolve(&mut groups, &self.shared)?;
        self.drop_rules_for_other_groups(&mut groups, root, env);
        self.drop_families_of_other_groups(&mut groups, root, env);
        for group in &mut groups {
            group.apply_features(&self.features, root, env).map_err(|error| group.fault(error))?;
            group.families_by_source(root, env).map_err(|error| group.fault(error))?;
        }
        Ok(groups)
    }

    /// The builder's rules for single files reach every group, and need a match in only one. A rule
    /// with no match at all stays, and is reported later.
    fn drop_rules_for_other_groups(&self, groups: &mut [Group], root: &Path, env: &Env) {
        // Each group's list starts with the shared rules, so they have the same index there.
        for (index, (pattern, _)) in self.shared.files.0.iter().enumerate().rev() {
            if !groups.iter().any(|group| group.has_match(pattern, root, env)) {
                continue;
            }
            for group in groups.iter_mut() {
                if !group.has_match(pattern, root, env) {
                    group.keys.files.0.remove(index);
                }
            }
        }
    }

    /// A family in the package's table belongs to the groups that have its source.
    fn drop_families_of_other_groups(&self, groups: &mut [Group], root: &Path, env: &Env) {
        for (name, family) in &self.shared.families {
            let Some(source) = &family.source else { continue };
            if !groups.iter().any(|group| group.has_match(source, root, env)) {
                continue;
            }
            for group in groups.iter_mut() {
                let is_inherited = group.keys.families[name].source == family.source;
                if is_inherited && !group.has_match(source, root, env) {
                    group.keys.families.remove(name);
                }
            }
        }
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
            for &spec in specs {
                some.sources.layer(&spec.clone().into());
            }
            sources::find(&some, root, env)
        };
        let present = Vec::from_iter(keys.sources.iter().filter(|spec| only(&[spec]).is_ok()));
        Ok((if present.is_empty() { sources::Found::default() } else { only(&present)? }, missing))
    }
}
