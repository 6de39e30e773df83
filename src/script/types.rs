//! The types of typed groups in a build that compiles nothing.

use std::collections::BTreeMap;

use super::cargo::Script;
use super::handover::FOLDER;
use super::watch::Watch;
use crate::error::{ErrorKind, Result};
use crate::interface::Interfaces;
use crate::pipeline::install::Naming;
use crate::pipeline::symbols::unbound_items;
use crate::pipeline::{Controls, Destination, Goal, Request};
use crate::prebuilt::Records;
use crate::settings::Group;

/// Takes them from the prebuilt folder, or else from a toolkit's front end, or else from a folder
/// that is out of date. Returns them by group, and warnings.
pub(super) fn without_compiling(
    request: Request<'_>,
    script: &Script,
    controls: &Controls,
    watch: &mut Watch,
) -> Result<(BTreeMap<String, Interfaces>, Vec<String>)> {
    let mut types = BTreeMap::new();
    let mut warnings = Vec::new();
    let typed = Vec::from_iter(request.groups.iter().filter(|group| group.is_typed()).cloned());
    if typed.is_empty() {
        return Ok((types, warnings));
    }
    let package = request.for_prebuilt();
    let records = Records::open(&package, &typed, None)?;
    watch.expect(package.folder()?);
    let mut missing = Vec::new();
    for group in typed {
        if let Some(watched) = records.watched(&package, &group) {
            watch.add_record(&group.name, watched, request.root);
        }
        match records.types(&group) {
            Some(recorded) => {
                warnings.extend(unbound_items(&group, &recorded));
                types.insert(group.name, recorded);
            }
            None if group.is_off() => {}
            None => missing.push(group),
        }
    }
    if missing.is_empty() {
        return Ok((types, warnings));
    }
    match (Request { groups: &missing, goal: Goal::Types, ..request }).plan() {
        Ok(planned) => {
            let folder = &script.out_dir.join(FOLDER);
            let destination = Destination {
                folder,
                naming: Naming::Flat,
                temp: folder,
                private_cache: Some(folder.join(".cache")),
            };
            let output = planned.build(&destination, controls)?;
            if let Some(context) = planned.context() {
                watch.add_build(&planned.plan, &context, output.inputs.into_values())?;
            }
            for (group, output) in missing.iter().zip(output.groups) {
                warnings.extend(unbound_items(group, &output.interfaces));
                types.insert(group.name.clone(), output.interfaces);
            }
        }
        Err(error) if error.kind() == ErrorKind::Toolkit => {
            for group @ Group { name, .. } in &missing {
                let stale = records.stale_types(group);
                warnings.push(without_toolkit(name, stale.is_some()));
                types.extend(stale.map(|stale| (name.clone(), stale)));
            }
        }
        Err(error) => return Err(error),
    }
    Ok((types, warnings))
}

fn without_toolkit(group: &str, has_stale_types: bool) -> String {
    let state = if has_stale_types { "are out of date" } else { "are missing" };
    format!(
        "the typed bindings of `{group}` {state}, since there is no toolkit to read them with. \
         Set `prebuilt`, and run `cargo gpu-build prebuild --types-only` where there is one"
    )
}
