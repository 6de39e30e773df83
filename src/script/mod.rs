//! A build inside a build script: the manifest going in; bindings and Cargo's lines coming out.

mod archives;
pub mod builder;
pub mod cargo;
mod editor;
pub mod handover;
mod index;
mod libraries;
mod perform;
mod prebuild;
mod presentation;
pub mod probe;
mod replay;
pub mod snapshot;
mod source;
mod types;
mod unnamed;
mod watch;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::SystemTime;

use self::cargo::{Script, is_skipped};
use self::handover::FOLDER;
use self::presentation::{Presentation, present};
use self::replay::Replay;
use self::snapshot::Snapshot;
use self::watch::Watch;
use crate::error::{IoContext, Result};
use crate::pipeline::install::Naming;
use crate::pipeline::report::Report;
use crate::pipeline::{Controls, Destination, Goal, Request, Totals};
use crate::prebuilt::Policy;
use crate::prebuilt::order::Order;
use crate::settings::{Group, Settings, workspace};
use crate::sys::env::Env;
use crate::sys::platform::Platform;

/// Builds without Cargo, into `folder`.
fn standalone(settings: &Settings, folder: &Path, controls: &Controls) -> Result<Report> {
    let env = &Env::current();
    let platform = &Platform::host();
    let root = &std::env::current_dir().cannot("read", Path::new("the current folder"))?;
    let request = Request {
        goal: Goal::Build(Policy::Off),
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
    };
    let destination =
        Destination { folder, naming: Naming::Flat, temp: &env.temp_dir(), private_cache: None };
    Ok(request.plan()?.build(&destination, controls)?.report)
}

/// Builds the manifest's groups with `overlay` on top; if `overlay` has a group, only that one.
fn run(overlay: &Settings, controls: &Controls) -> Result<Report> {
    let env = &Env::current();
    build(overlay, controls, env).inspect_err(|error| handover::note_fault(error, env))
}

fn build(overlay: &Settings, controls: &Controls, env: &Env) -> Result<Report> {
    let script = &Script::from_env(env)?;
    let workspace_manifest = workspace::check(&script.root)?;
    let mut settings = script.settings()?;
    let named = &overlay.package.kernels;
    settings.package.kernels.retain(|name, _| named.is_empty() || named.contains_key(name));
    let settings = settings.with(overlay);
    let groups = &settings.groups(&script.root, env)?;
    let earlier = presentation::earlier_builds(groups)?;
    let request = script.request(&settings, groups, env, &earlier)?;

    let mut presentation = if let Some(order) = Order::from_env(env)? {
        prebuild::carry_out(&order, &settings, request, script, controls)?;
        // The command stops Cargo before the crate's own code is compiled.
        let placeholders = perform::skip(&request, script, BTreeMap::new())?;
        Presentation { report: Report::default(), ..placeholders }
    } else {
        replay_or_perform(request, script, controls)?
    };
    if let Some(manifest) = workspace_manifest {
        presentation.directives.add("rerun-if-changed", manifest.display());
    }
    present(presentation, script, env)
}

fn replay_or_perform(
    request: Request<'_>,
    script: &Script,
    controls: &Controls,
) -> Result<Presentation> {
    let folder = script.out_dir.join(FOLDER);
    let began = SystemTime::now();
    let replay = Replay::new(&request, &folder);
    if let Some(presentation) = replay.load() {
        return Ok(presentation);
    }
    let mut watch = Watch::sources(request.groups);
    let mut presentation = if is_skipped(request.env)? || request.groups.iter().all(Group::is_off) {
        let (types, warnings) = types::without_compiling(request, script, controls, &mut watch)?;
        let mut skipped = perform::skip(&request, script, types)?;
        skipped.report.warnings.extend(warnings);
        skipped
    } else {
        perform::build(request, script, controls, &mut watch)?
    };
    let links = folder.join(format!(".expected-{}", request.groups[0].name));
    let (warnings, dependencies) = watch.tell(&mut presentation.directives, script, &links);
    presentation.report.warnings.extend(warnings);
    presentation.snapshot = dependencies.map(|all| Snapshot::take(all, began, request.env));
    Ok(replay.save(presentation))
}
