//! The components that the manifests here ask for.

use std::collections::BTreeSet;

use crate::cli::commands::{cargo, nearest_manifest};
use crate::cli::render;
use crate::error::Result;
use crate::settings::{Settings, manifest};
use crate::toolkit::components::Component;

/// The `toolkit-components` of the nearest package, its workspace and all that they depend on, with
/// any features.
pub fn components() -> Result<BTreeSet<Component>> {
    let Some(nearest) = nearest_manifest() else { return Ok(BTreeSet::new()) };
    let mut all = BTreeSet::from_iter(named_in(&manifest::read(&nearest)?));
    // A toolkit is often installed before Cargo could work, as in a container that has no sources yet.
    let packages = cargo::dependency_graph(Some(&nearest)).map(|graph| graph.packages);
    let packages = packages.unwrap_or_else(|error| {
        render::warning(format!("the `toolkit-components` of dependencies are left out: {error}"));
        Vec::new()
    });
    for package in packages.iter().filter(|package| package.metadata.get("gpu-build").is_some()) {
        match manifest::read(package.manifest_path.as_std_path()) {
            Ok(settings) => all.extend(named_in(&settings)),
            Err(error) => render::warning(format!(
                "the `toolkit-components` of {} {} are left out: {error}",
                package.name, package.version
            )),
        }
    }
    Ok(all)
}

fn named_in(settings: &Settings) -> impl Iterator<Item = Component> {
    let groups = settings.package.kernels.values().chain([&settings.shared]);
    groups.flat_map(|group| group.toolkit_components.iter().copied())
}
