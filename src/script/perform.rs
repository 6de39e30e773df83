//! Performs one build, or skips it, and works out what Cargo and the crate are to be told.

use std::collections::BTreeMap;
use std::path::Path;

use super::cargo::{Directives, Script};
use super::handover::{self, COMMANDS_FILE, COMMANDS_VARIABLE, FOLDER};
use super::presentation::Presentation;
use super::watch::Watch;
use super::{archives, editor, libraries, probe, unnamed};
use crate::bindings;
use crate::engine::store::Store;
use crate::error::{Error, ErrorKind, Result};
use crate::interface::Interfaces;
use crate::pipeline::install::{GroupOutput, Naming};
use crate::pipeline::report::Report;
use crate::pipeline::{Controls, Destination, Planned, Request, Supply};
use crate::plan::targets;
use crate::settings::{Group, conditions, includes};
use crate::toolkit::installed;

/// A build that compiles nothing: the user asked for that, or Cargo's features leave no source.
pub(super) fn skip(
    request: &Request<'_>,
    script: &Script,
    mut types: BTreeMap<String, Interfaces>,
) -> Result<Presentation> {
    let mut directives = export_includes(request, script)?;
    let (wanted, covered) = conditions::wanted(request.groups, &request.earlier.covered)?;
    for (group, &is_wanted) in request.groups.iter().zip(&wanted) {
        directives.group(&group.name, is_wanted);
    }
    let why = "CUDA kernels were not compiled, since GPU_BUILD_SKIP or DOCS_RS is set";
    let warning = wanted.contains(&true).then(|| format!("{why}: this build only type-checks"));
    let report = Report { warnings: Vec::from_iter(warning), ..Report::default() };
    let output = |group: &Group| GroupOutput {
        interfaces: types.remove(&group.name).unwrap_or_default(),
        ..GroupOutput::default()
    };
    let outputs = Vec::from_iter(request.groups.iter().map(output));
    let outputs = outputs.iter().zip(wanted);
    let info = bindings::info(None);
    let modules = rust_modules(request, script, outputs)?;
    Ok(Presentation { report, directives, info, modules, covered, ..Presentation::default() })
}

/// A build that has kernels, compiled or prebuilt.
pub(super) fn build(
    request: Request<'_>,
    script: &Script,
    controls: &Controls,
    watch: &mut Watch,
) -> Result<Presentation> {
    build_as_asked(request, script, controls, watch).or_else(|error| {
        // A toolkit that was only preferred to the prebuilt folder must not break the build.
        let may_retry = error.kind() != ErrorKind::Interrupted;
        match may_retry.then(|| request.without_older_toolkit()).flatten() {
            Some(request) => build_as_asked(request, script, controls, watch),
            None => Err(error),
        }
    })
}

fn build_as_asked(
    request: Request<'_>,
    script: &Script,
    controls: &Controls,
    watch: &mut Watch,
) -> Result<Presentation> {
    let mut directives = export_includes(&request, script)?;
    let planned = request.plan()?;
    let plan = &planned.plan;
    watch.uses_gpus =
        targets::uses_native(request.package, request.groups, request.debug, request.env);
    // A missing library is reported before the long part.
    let mut linked = libraries::named(&planned)?;
    planned.check_lazy_libraries()?;

    let folder = &script.out_dir.join(FOLDER);
    let naming = Naming::ByGroup { package: &script.name };
    let destination =
        Destination { folder, naming, temp: folder, private_cache: Some(folder.join(".cache")) };
    let controls = handover::with_progress(controls, request.env, &script.name);
    let output = planned.build(&destination, &controls)?;
    archives::link(&request, &output, folder, &mut directives)?;
    let mut report = output.report;
    report.warnings.extend(probe::correction(planned.release));

    linked.extend(libraries::openmp(&planned, &output.undefined));
    for library in &linked {
        libraries::link(library, script, request.env, &mut directives)?;
    }
    libraries::offer_lazy(&planned, script, watch, &mut directives)?;
    if let Some(places) = planned.library_search().filter(|_| !output.undefined.is_empty()) {
        let own = Vec::from_iter(request.groups.iter().flat_map(Group::libraries).cloned());
        report.warnings.extend(unnamed::warnings(script, &output.undefined, &own, &places, watch));
    }
    for group in &plan.groups {
        directives.group(&group.name, group.is_built());
    }
    directives.add("archs", &plan.selection.targets);
    directives.add("toolkit_version", planned.release);
    if let Some(context) = planned.context() {
        directives.add("toolkit_root", context.toolkit.root().display());
        watch.add_build(plan, &context, output.inputs.into_values())?;
    } else if let Some(runtime) = &planned.runtime {
        if let Some(root) = &runtime.toolkit_root {
            directives.add("toolkit_root", root.display());
        }
        watch.expect(runtime.watched_files.iter().cloned());
        watch.expect(installed::folder(request.env).map(|folder| installed::stamp(&folder)));
    }
    let commands = editor_commands(&planned, &folder.join(".editor"), &mut report.warnings)?;
    watch_records(&planned, watch)?;

    let outputs = output.groups.iter().map(|output| (output, false));
    Ok(Presentation {
        report,
        directives,
        info: bindings::info(Some((planned.release, &plan.selection.targets))),
        modules: rust_modules(&request, script, outputs)?,
        symbols: output.symbols,
        covered: plan.covered.clone(),
        commands,
        snapshot: None,
    })
}

/// The entries for `compile_commands.json`. Those of prebuilt sources take a toolkit, so they are
/// made only when the command asks for them.
fn editor_commands(
    planned: &Planned<'_>,
    support: &Path,
    warnings: &mut Vec<String>,
) -> Result<Vec<serde_json::Value>> {
    let is_stored = |supply: &Supply| matches!(supply, Supply::Stored(_));
    let mut commands = Vec::new();
    if let Some(context) = planned.context() {
        let groups = planned.groups().filter(|(_, supply)| !is_stored(supply));
        commands = editor::entries(groups.map(|(group, _)| group), &context, support)?;
    }
    if planned.supplies.iter().any(is_stored) && planned.request.env.switch(COMMANDS_VARIABLE)? {
        match editor::entries_as_if_compiled(planned.request, support) {
            Ok(entries) => commands = entries,
            Err(error) => {
                warnings.push(format!("{COMMANDS_FILE} lacks the prebuilt sources: {error}"))
            }
        }
    }
    Ok(commands)
}

/// Watches what decides whether the prebuilt folder serves, and folders that may yet appear.
fn watch_records(planned: &Planned<'_>, watch: &mut Watch) -> Result<()> {
    let request = &planned.request;
    let package = request.for_prebuilt();
    watch.expect(package.folder()?);
    for group in request.groups.iter().filter(|group| !group.is_off()) {
        watch.expect(includes::optional_dirs(&group.keys, request.root, request.env)?);
        if let Some(watched) = planned.records.watched(&package, group) {
            watch.add_record(&group.name, watched, request.root);
        }
    }
    Ok(())
}

/// Starts the directives with `export-include`, which dependants read as `DEP_NAME_INCLUDE`.
fn export_includes(request: &Request<'_>, script: &Script) -> Result<Directives> {
    let mut directives = Directives::default();
    let Request { package, env, root, .. } = *request;
    if package.export_include.is_empty() {
        return Ok(directives);
    }
    if !script.has_links_key {
        return Err(Error::config("`export-include` needs a `links` key")
            .help("add `links = \"NAME\"` to [package]; dependants then get DEP_NAME_INCLUDE"));
    }
    let folders = includes::include_dirs(package.export_include.iter(), root, env)?;
    let list = std::env::join_paths(folders.iter().map(|folder| root.join(folder)));
    let fault =
        |cause| Error::config(format!("`export-include`: {cause}")).help("rename the folder");
    directives.add("include", list.map_err(fault)?.display());
    Ok(directives)
}

/// Each output comes with whether its group was skipped, and gets placeholders.
fn rust_modules<'a>(
    request: &Request<'_>,
    script: &Script,
    outputs: impl Iterator<Item = (&'a GroupOutput, bool)>,
) -> Result<BTreeMap<String, String>> {
    let placement = match (request.package.keep_unused, request.package.link_section) {
        (Some(false), _) => bindings::Placement::IfUsed,
        (_, Some(false)) => bindings::Placement::Data,
        _ => bindings::Placement::Section,
    };
    let store = Store::shared(request.env).ok().flatten();
    let places =
        bindings::Places { root: &script.root, out_dir: &script.out_dir, placement, store };
    let module = |(group, (output, is_skipped)): (&Group, _)| {
        let text = bindings::group(group, output, is_skipped, &places)
            .map_err(|error| group.fault(error))?;
        Ok((group.name.clone(), text))
    };
    let modules: Result<BTreeMap<_, _>> = request.groups.iter().zip(outputs).map(module).collect();
    let mut modules = modules?;
    modules.extend(bindings::shared(request.groups));
    Ok(modules)
}
