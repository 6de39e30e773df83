//! Hands a build's result to Cargo and to the crate.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

use super::cargo::{Directives, Script};
use super::handover::{COMMANDS_FILE, FOLDER, REPORT_FILE, REPORT_VARIABLE, SNAPSHOTS_FILE};
use super::snapshot::Snapshot;
use crate::error::{Error, IoContext, Result};
use crate::pipeline::Totals;
use crate::pipeline::report::Report;
use crate::pipeline::symbols::StrongSymbols;
use crate::settings::Group;
use crate::settings::conditions::Covered;
use crate::sys::env::Env;
use crate::sys::files::{replace, write_if_changed};
use crate::sys::sync::Locked;
use crate::sys::text::join;

/// What this script has built so far. It may build several times, and has one set of files.
#[derive(Default)]
struct Accumulated {
    /// Each group's Rust module.
    modules: BTreeMap<String, String>,
    reports: Vec<String>,
    commands: Vec<serde_json::Value>,
    snapshots: Vec<Snapshot>,
    totals: Totals,
}

static SO_FAR: Mutex<Option<Accumulated>> = Mutex::new(None);

/// What one build hands to Cargo and to the crate.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Presentation {
    pub report: Report,
    pub directives: Directives,
    /// The module `gpu_info`, and each group's.
    pub info: String,
    pub modules: BTreeMap<String, String>,
    pub symbols: StrongSymbols,
    pub covered: Covered,
    pub commands: Vec<serde_json::Value>,
    /// `None` if Cargo is told to run the script in every build.
    pub snapshot: Option<Snapshot>,
}

/// What the script's earlier builds add up to. Fails if one of them had one of these groups.
pub(super) fn earlier_builds(groups: &[Group]) -> Result<Totals> {
    let mut so_far = SO_FAR.locked();
    let so_far = so_far.get_or_insert_default();
    if let Some(twice) = groups.iter().find(|group| so_far.modules.contains_key(&group.name)) {
        return Err(Error::config(format!("the group `{}` is built twice", twice.name))
            .help("give each call to `compile` its own name"));
    }
    Ok(so_far.totals.clone())
}

/// Writes the bindings and the files that the command reads, and prints Cargo's lines.
pub(super) fn present(presentation: Presentation, script: &Script, env: &Env) -> Result<Report> {
    let Presentation {
        mut report,
        mut directives,
        info,
        modules,
        symbols,
        covered,
        commands,
        snapshot,
    } = presentation;
    let folder = script.out_dir.join(FOLDER);
    let mut so_far = SO_FAR.locked();
    let so_far = so_far.get_or_insert_default();
    if so_far.reports.is_empty() {
        remove_leftovers(&folder, &report);
    }
    report.package = Some(script.name.clone());
    so_far.modules.extend(modules);
    so_far.totals.symbols.extend(symbols);
    so_far.totals.covered.extend(covered);
    for artifact in &report.artifacts {
        so_far.totals.images.extend(artifact.inventory.images().cloned());
    }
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
    so_far.snapshots.extend(snapshot);
    write_snapshots(&so_far.snapshots, &folder.join(SNAPSHOTS_FILE), &mut directives)?;
    for warning in &report.warnings {
        directives.warn(warning);
    }
    directives.add("rustc-env", format!("{REPORT_VARIABLE}=1"));
    directives.print(env);
    Ok(report)
}

/// The file gets the oldest time, so that only its absence counts as a change for Cargo.
fn write_snapshots(snapshots: &[Snapshot], path: &Path, directives: &mut Directives) -> Result<()> {
    let write = |file: &mut File| {
        file.write_all(&serde_json::to_vec(snapshots)?)?;
        file.set_modified(SystemTime::UNIX_EPOCH)
    };
    replace(path, write).cannot("write", path)?;
    directives.add("rerun-if-changed", path.display());
    Ok(())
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
