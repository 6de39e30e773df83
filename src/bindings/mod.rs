//! Writes the Rust source that a crate includes. Users' text enters it only as string literals.

mod emit;
mod model;
#[cfg(test)]
mod tests;
mod typed;

use std::path::Path;

use quote::quote;

use self::model::GroupModel;
use crate::arch::{CudaVersion, Targets, tables};
use crate::engine::store::Store;
use crate::error::{Error, Result};
use crate::interface::Interfaces;
use crate::pipeline::install::GroupOutput;
use crate::settings::Group;
use crate::sys::digest::{Digest, SOURCE_HASH};
use crate::sys::template::fill;

/// Where the crate's files are, and where its device code goes.
pub(crate) struct Places<'a> {
    pub root: &'a Path,
    pub out_dir: &'a Path,
    pub placement: Placement,
    /// Where typed bindings are kept: thousands of items take seconds to lay out.
    pub store: Option<Store>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Placement {
    /// In NVIDIA's section for fatbins, which the linker keeps or drops only as a whole.
    Section,
    /// Among the program's ordinary data.
    Data,
    /// The same, but only if the program uses it.
    IfUsed,
}

/// The module that all groups share. It is fixed text but for its constants.
pub(crate) fn info(build: Option<(CudaVersion, &Targets)>) -> String {
    let toolkit = emit::option(build.map(|(version, _)| emit::pair(version.major, version.minor)));
    let images = build.iter().flat_map(|(_, targets)| targets.images());
    let targets = images.map(|(kind, arch)| arch.image(kind));
    let tegra = tables::chips().iter().filter(|chip| chip.tegra);
    let tegra = tegra.map(|chip| emit::pair(chip.capability.major, chip.capability.minor));
    let version = build.map(|(version, _)| version);
    let first_of_major = version.map(|version| CudaVersion { minor: 0, ..version });
    let [machine_code, ptx] = [first_of_major, version].map(|wanted| {
        let release = tables::releases().iter().find(|release| Some(release.version) == wanted);
        emit::option(release.map(|release| release.driver).map(|branch| quote!(#branch)))
    });
    let drivers = quote!([#machine_code, #ptx]).to_string();
    let toolkit = toolkit.to_string();
    let targets = gpu_build_prebuilt::shared::rust_array(&Vec::from_iter(targets));
    let tegra = quote!([#(#tegra),*]).to_string();
    let template = include_str!("../../templates/bindings/info.rs.in");
    fill(
        template,
        &[("toolkit", &toolkit), ("targets", &targets), ("drivers", &drivers), ("tegra", &tegra)],
    )
}

/// The module with what the launch methods of all groups have in common, if any has them. It comes
/// with a name that no group can have.
pub(crate) fn shared(groups: &[Group]) -> Option<(String, String)> {
    let text = include_str!("../../templates/bindings/shared.rs.in");
    groups.iter().any(Group::launches).then(|| ("shared by groups".into(), format!("\n{text}")))
}

/// One group's module. If it `is_skipped`, its constants are placeholders.
pub(crate) fn group(
    group: &Group,
    output: &GroupOutput,
    is_skipped: bool,
    places: &Places<'_>,
) -> Result<String> {
    let model = GroupModel::new(group, output, is_skipped, places);
    let Some(store) = places.store.as_ref().filter(|_| group.is_typed()) else {
        return generate(group, &model, &output.interfaces, places.placement);
    };
    let keys = &group.keys;
    let settings =
        (&model, &keys.typed, &keys.constants, &keys.types, group.lacks_crates, places.placement);
    let key = Digest::of(format!("{SOURCE_HASH} {settings:?} {:?}", output.interfaces));
    if let Some(text) = store.record(key) {
        return Ok(text);
    }
    let text = generate(group, &model, &output.interfaces, places.placement)?;
    store.put_record(key, &text);
    Ok(text)
}

fn generate(
    group: &Group,
    model: &GroupModel<'_>,
    interfaces: &Interfaces,
    placement: Placement,
) -> Result<String> {
    let typed = group.is_typed().then(|| typed::items(group, model, interfaces)).transpose()?;
    let tokens = emit::group(model, placement, typed);
    let file = syn::parse2(tokens).map_err(|cause| {
        Error::io(format!(
            "the bindings of `{}` are not Rust ({cause}); please report it",
            group.name
        ))
    })?;
    Ok(format!("\n{}", prettyplease::unparse(&file)))
}
