//! What `--optional` and `--prebuilt` make of a crate: its features, dependencies and build script.

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike};

use super::origin::PackageSource;
use crate::cli::args::{Init, Kind};
use crate::error::{Error, Result};
use crate::sys::template::fill;

const FROM_SOURCE: &str = "from-source";
const FULL: &str = "gpu-build";
const LIGHT: &str = "gpu-build-prebuilt";

#[derive(Clone, Copy)]
pub struct Shape<'a> {
    pub kind: Kind,
    /// The feature without which the crate has no CUDA.
    pub feature: Option<&'a str>,
    pub is_prebuilt: bool,
}

impl<'a> Shape<'a> {
    pub fn new(args: &'a Init) -> Result<Self> {
        let feature = args.optional.as_deref();
        let is_valid = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-+.".contains(c))
                && !["default", FROM_SOURCE].contains(&name)
        };
        if let Some(name) = feature.filter(|name| !is_valid(name)) {
            return Err(Error::config(format!(
                "{name:?} cannot be the feature that turns CUDA on"
            ))
            .help("write `--optional cuda`"));
        }
        Ok(Self { kind: args.kind, feature, is_prebuilt: args.prebuilt })
    }

    /// Only gpu-build itself serves a prebuilt static library.
    pub fn uses_light_package(self) -> bool {
        self.is_prebuilt && self.kind == Kind::Fatbin
    }

    pub fn script(self) -> String {
        let template = match (self.feature, self.uses_light_package()) {
            (None, false) => template!("scripts/plain.rs.in"),
            (Some(_), false) => template!("scripts/optional.rs.in"),
            (None, true) => template!("scripts/prebuilt.rs.in"),
            (Some(_), true) => template!("scripts/optional-prebuilt.rs.in"),
        };
        fill(template, &[("feature", self.feature.unwrap_or_default())])
    }

    /// Our script in place of `old`, if that is what `init` writes for a crate with fewer options, so
    /// that nothing is lost. Comments above it stay.
    pub fn upgraded_script(self, old: &str) -> Option<String> {
        let old = old.trim_start_matches('\u{feff}');
        let comments = old.split_inclusive('\n').take_while(|line| line.starts_with("//"));
        let (comments, code) = old.split_at(comments.map(str::len).sum());
        let bare = |text: &str| String::from_iter(text.split_whitespace());
        let plain = Self { feature: None, is_prebuilt: false, ..self };
        let fewer = [plain, Self { feature: None, ..self }, Self { is_prebuilt: false, ..self }];
        let is_ours = fewer.iter().any(|shape| bare(&shape.script()) == bare(code));
        (is_ours && bare(code) != bare(&self.script()))
            .then(|| comments.to_owned() + &self.script())
    }

    /// Adds our packages to the build dependencies, and the features that turn them on.
    pub fn add_dependencies(
        self,
        manifest: &mut DocumentMut,
        origins: &[PackageSource; 2],
    ) -> Result<()> {
        let [full, light] = origins;
        let is_light = self.uses_light_package();
        let dependencies = table(manifest, "build-dependencies")?;
        let mut dependency = full.dependency();
        dependency.insert("default-features", false.into());
        add(dependencies, FULL, dependency, is_light || self.feature.is_some());
        if is_light {
            add(dependencies, LIGHT, light.dependency(), self.feature.is_some());
        }
        if let Some(feature) = self.feature {
            let cudarc = optional_cudarc(manifest);
            let ours = format!("dep:{}", if is_light { LIGHT } else { FULL });
            extend_feature(manifest, feature, cudarc.into_iter().chain([ours.as_str()]))?;
        }
        if is_light {
            let full = format!("dep:{FULL}");
            // An earlier `init --optional` has put it there.
            if let Some(list) = self.feature.and_then(|it| manifest["features"][it].as_array_mut())
            {
                list.retain(|item| item.as_str() != Some(&full));
            }
            extend_feature(manifest, FROM_SOURCE, self.feature.into_iter().chain([full.as_str()]))?;
        }
        Ok(())
    }
}

fn table<'m>(manifest: &'m mut DocumentMut, key: &str) -> Result<&'m mut dyn TableLike> {
    let item = manifest.entry(key).or_insert(Item::Table(Table::new()));
    item.as_table_like_mut().ok_or_else(|| Error::input(format!("`{key}` is not a table")))
}

/// A dependency that is there already keeps its source.
fn add(dependencies: &mut dyn TableLike, name: &str, new: InlineTable, is_optional: bool) {
    let entry = dependencies.entry(name).or_insert(toml_edit::value(new));
    if !is_optional {
        return;
    }
    if let Some(version) = entry.as_str() {
        *entry = toml_edit::value(InlineTable::from_iter([("version", version)]));
    }
    if entry.get("optional").and_then(Item::as_bool) != Some(true) {
        entry["optional"] = toml_edit::value(true);
        entry.as_inline_table_mut().map(InlineTable::fmt);
    }
}

/// How a feature turns cudarc on, if it is optional. `dep:` would take away the feature `cudarc`,
/// which the crate's code may test.
fn optional_cudarc(manifest: &DocumentMut) -> Option<&'static str> {
    let is_optional = manifest.get("dependencies")?.get("cudarc")?.get("optional")?.as_bool()?;
    let features = manifest.get("features").map(Item::to_string).unwrap_or_default();
    is_optional.then_some(if features.contains("dep:cudarc") { "dep:cudarc" } else { "cudarc" })
}

fn extend_feature<'i>(
    manifest: &mut DocumentMut,
    name: &str,
    items: impl Iterator<Item = &'i str>,
) -> Result<()> {
    let entry = table(manifest, "features")?.entry(name).or_insert(toml_edit::value(Array::new()));
    let fault = || Error::input(format!("the feature `{name}` is not a list"));
    let list = entry.as_array_mut().ok_or_else(fault)?;
    for item in items {
        if !list.iter().any(|old| old.as_str() == Some(item)) {
            list.push(item);
        }
    }
    Ok(())
}
