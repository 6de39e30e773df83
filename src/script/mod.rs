//! A build inside a build script: the manifest going in; bindings and Cargo's lines coming out.

pub mod builder;
pub mod cargo;
mod editor;
pub mod handover;
pub mod prebuild;
pub mod probe;
mod replay;
mod types;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Mutex;

use self::cargo::{Directives, Script};
use self::handover::{COMMANDS_FILE, COMMANDS_VARIABLE, FOLDER, REPORT_FILE, REPORT_VARIABLE};
use self::replay::Replay;
use self::watch::Watch;
use crate::bindings;
use crate::build::install::{GroupOutput, Layout};
use crate::build::report::Report;
use crate::build::symbols::Symbols;
use crate::build::{Controls, Destination, Request, Totals};
use crate::engine::store::Store;
use crate::error::{Error, IoContext, Result};
use crate::interface::Interfaces;
use crate::plan::link;
use crate::prebuilt::Policy;
use crate::settings::conditions::{self, Covered};
use crate::settings::{Group, Settings, includes};
use crate::sys::env::Env;
use crate::sys::files::write_if_changed;
use crate::sys::platform::Platform;
use crate::sys::sync::Locked;
use crate::sys::text::join;

/// What this script has built so far. It may build several times, and has one set of files.
#[derive(Default)]
struct Accumulated {
    /// Each group's Rust module.
    modules: BTreeMap<String, String>,
    reports: Vec<String>,
    commands: Vec<serde_json::Value>,
    totals: Totals,
}

static SO_FAR: Mutex<Option<Accumulated>> = Mutex::new(None);

/// What one build hands to Cargo and to the crate.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Presentation {
    report: Report,
    directives: Directives,
    /// The module `gpu_info`, and each group's.
    info: String,
    modules: BTreeMap<String, String>,
    symbols: Symbols,
    covered: Covered,
    commands: Vec<serde_json::Value>,
}

/// Builds without Cargo, into `folder`.
fn standalone(settings: &Settings, folder: &Path, controls: &Controls) -> Result<Report> {
    let (env, platform) = (&Env::current(), &Platform::host());
    let root = &std::env::current_dir().cannot("read", Path::new("the current folder"))?;
    let request = Request {
        package: &settings.package,
        groups: &settings.groups(root, env)?,
        env,
        root,
        target: platform,
        host: platform,
        debug: false,
        variables_win: settings.package.archs.is_none(),
        identity: "standalone",
        generated: None,
        earlier: &Totals::default(),
        prebuilt: Policy::Off,
        types_only: false,
    };
    let destination =
        Destination { folder, layout: Layout::Flat, temp: &env.temp_dir(), private_cache: None };
    Ok(request.plan()?.build(&destination, controls)?.report)
}

/// Builds the manifest's groups with `overlay` on top; if `overlay` has a group, only that one.
fn run(overlay: &Settings, controls: &Controls) -> Result<Report> {
    let env = &Env::current();
    build(overlay, controls, env).inspect_err(|error| handover::note_fault(error, env))
}

fn build(overlay: &Settings, controls: &Controls, env: &Env) -> Result<Report> {
    let script = &Script::from_env(env)?;
    let (mut settings, named) = (script.settings()?, &overlay.package.kernels);
    settings.package.kernels.retain(|name, _| named.is_empty() || named.contains_key(name));
    let settings = settings.with(overlay);
    let groups = &settings.groups(&script.root, env)?;
    let earlier = {
        let mut so_far = SO_FAR.locked();
        let so_far = so_far.get_or_insert_default();
        if let Some(twice) = groups.iter().find(|group| so_far.modules.contains_key(&group.name)) {
            return Err(Error::config(format!("the group `{}` is built twice", twice.name))
                .help("give each call to `compile` its own name"));
        }
        so_far.totals.clone()
    };
    let request = script.request(&settings, groups, env, &earlier)?;
    if let Some(order) = crate::prebuilt::order::Order::from_env(env)? {
        order.carry_out(&settings, request, script, controls)?;
        // The command stops Cargo before the crate's own code is compiled.
        return present(
            Presentation { report: Report::default(), ..skip(&request, script, BTreeMap::new())? },
            script,
            env,
        );
    }
    let replay = Replay::new(&request, &script.out_dir.join(FOLDER));
    let presentation = match replay.load() {
        Some(presentation) => presentation,
        None => {
            let mut watch = Watch::sources(groups);
            let mut shown = match is_skipped(env)? || groups.iter().all(Group::is_off) {
                true => {
                    let (types, warnings) =
                        types::without_compiling(request, script, controls, &mut watch)?;
                    let mut shown = skip(&request, script, types)?;
                    shown.report.warnings.extend(warnings);
                    shown
                }
                false => compile(request, script, controls, &mut watch)?,
            };
            let links = script.out_dir.join(FOLDER).join(format!(".expected-{}", groups[0].name));
            let (warnings, witnesses) = watch.tell(&mut shown.directives, script, &links);
            shown.report.warnings.extend(warnings);
            replay.save(shown, witnesses)
        }
    };
    present(presentation, script, env)
}

/// The first of the directives.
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

fn is_skipped(env: &Env) -> Result<bool> {
    Ok(env.switch("GPU_BUILD_SKIP")? | env.get("DOCS_RS").is_some())
}

/// A build that compiles nothing: the user asked for that, or Cargo's features leave no source.
fn skip(
    request: &Request<'_>,
    script: &Script,
    mut types: BTreeMap<String, Interfaces>,
) -> Result<Presentation> {
    let mut directives = export_includes(request, script)?;
    let (wanted, covered) = conditions::wanted(request.groups, &request.earlier.covered)?;
    request.groups.iter().zip(&wanted).for_each(|(group, &on)| directives.group(&group.name, on));
    let why = "CUDA kernels were not compiled, since GPU_BUILD_SKIP or DOCS_RS is set";
    let warning = wanted.contains(&true).then(|| format!("{why}: this build only type-checks"));
    let report = Report { warnings: Vec::from_iter(warning), ..Report::default() };
    let output = |group: &Group| GroupOutput {
        interfaces: types.remove(&group.name).unwrap_or_default(),
        ..GroupOutput::default()
    };
    let outputs = Vec::from_iter(request.groups.iter().map(output));
    let outputs = outputs.iter().zip(wanted);
    let (info, modules) = (bindings::info(None), rust_modules(request, script, outputs)?);
    Ok(Presentation { report, directives, info, modules, covered, ..Presentation::default() })
}

fn compile(
    request: Request<'_>,
    script: &Script,
    controls: &Controls,
    watch: &mut Watch,
) -> Result<Presentation> {
    let mut directives = export_includes(&request, script)?;
    let (planned, folder) = (request.plan()?, &script.out_dir.join(FOLDER));
    let (context, plan) = (planned.context(), &planned.plan);

    // A missing library is reported before the long part.
    let mut libraries = Vec::new();
    for (group, planned) in request.groups.iter().zip(&plan.groups).filter(|(_, g)| g.is_built()) {
        if let Some(context) = &context {
            libraries.extend(link::libraries(&group.keys, planned, context)?);
        }
    }
    let layout = Layout::ByGroup { package: &script.name };
    let destination =
        Destination { folder, layout, temp: folder, private_cache: Some(folder.join(".cache")) };
    let mut output = planned
        .build(&destination, &handover::with_progress(controls, request.env, &script.name))?;

    output.report.warnings.extend(probe::correction(planned.release));
    output
        .groups
        .iter()
        .flat_map(|group| &group.library)
        .for_each(|name| directives.archive(folder, name));
    libraries.iter().try_for_each(|library| directives.library(library, &folder.join(".lib")))?;
    plan.groups.iter().for_each(|group| directives.group(&group.name, group.is_built()));
    directives.add("archs", &plan.selection.targets);
    directives.add("toolkit_version", planned.release);
    let mut commands = Vec::new();
    if let Some(context) = &context {
        directives.add("toolkit_root", context.toolkit.root().display());
        watch.add_build(plan, context, output.inputs.into_values())?;
        let groups = plan.groups.iter().filter(|group| !planned.served.contains_key(&group.name));
        commands = editor::entries(groups, context, &folder.join(".editor"))?;
    }
    if !planned.served.is_empty() && request.env.switch(COMMANDS_VARIABLE)? {
        match editor::entries_as_if_compiled(request, &folder.join(".editor")) {
            Ok(entries) => commands = entries,
            Err(error) => output
                .report
                .warnings
                .push(format!("{COMMANDS_FILE} lacks the prebuilt sources: {error}")),
        }
    }
    let package = request.for_prebuilt();
    watch.expect(package.folder()?);
    for group in request.groups.iter().filter(|group| !group.is_off()) {
        watch.expect(includes::optional_dirs(&group.keys, request.root, request.env)?);
        if let Some(watched) = planned.records.watched(&package, group) {
            watch.add_record(&group.name, watched, request.root);
        }
    }
    Ok(Presentation {
        report: output.report,
        info: bindings::info(Some((planned.release, &plan.selection.targets))),
        directives,
        modules: rust_modules(
            &request,
            script,
            output.groups.iter().map(|output| (output, false)),
        )?,
        symbols: output.symbols,
        covered: plan.covered.clone(),
        commands,
    })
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
    request.groups.iter().zip(outputs).map(module).collect()
}

/// Writes the bindings and the files that the command reads, and prints Cargo's lines.
fn present(presentation: Presentation, script: &Script, env: &Env) -> Result<Report> {
    let Presentation { mut report, mut directives, info, modules, symbols, covered, commands } =
        presentation;
    let (mut so_far, folder) = (SO_FAR.locked(), script.out_dir.join(FOLDER));
    let so_far = so_far.get_or_insert_default();
    if so_far.reports.is_empty() {
        remove_leftovers(&folder, &report);
    }
    report.package = Some(script.name.clone());
    so_far.modules.extend(modules);
    so_far.totals.symbols.extend(symbols);
    so_far.totals.covered.extend(covered);
    so_far
        .totals
        .images
        .extend(report.artifacts.iter().flat_map(|a| a.inventory.images()).cloned());
    so_far.reports.push(report.to_json());
    so_far.commands.extend(commands);
    write_if_changed(
        &script.out_dir.join("gpu_build.rs"),
        info + &join(so_far.modules.values(), ""),
    )?;
    write_if_changed(&folder.join(COMMANDS_FILE), format!("[{}]", join(&so_far.commands, ",")))?;
    // The file's time tells the command that the script ran, so it is written even if it is the same.
    let _ = std::fs::remove_file(folder.join(REPORT_FILE));
    write_if_changed(&folder.join(REPORT_FILE), format!("[{}]", so_far.reports.join(",")))?;
    report.warnings.iter().for_each(|warning| directives.warn(warning));
    directives.add("rustc-env", format!("{REPORT_VARIABLE}=1"));
    directives.print(env);
    Ok(report)
}

/// Removes the artifacts of the script's last run that are not in its first `report` of this one.
/// A later build of this run puts its own back.
fn remove_leftovers(folder: &Path, report: &Report) {
    let json = std::fs::read(folder.join(REPORT_FILE)).unwrap_or_default();
    let last: Vec<Report> = serde_json::from_slice(&json).unwrap_or_default();
    let kept = BTreeSet::from_iter(report.artifacts.iter().map(|artifact| &artifact.path));
    for path in last.iter().flat_map(|report| &report.artifacts).map(|artifact| &artifact.path) {
        if path.starts_with(folder) && !kept.contains(path) {
            let _ = std::fs::remove_file(path);
        }
    }
}
