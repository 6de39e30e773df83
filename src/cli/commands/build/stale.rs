//! Finds the build scripts that Cargo wrongly takes to be up to date.

use std::fs;
use std::path::{Path, PathBuf};

use gpu_build_prebuilt::shared::{HASHES_FILE, hashes_hold};

use crate::cli::commands::cargo::ScriptRun;
use crate::error::{IoContext, Result};
use crate::script::handover::SNAPSHOTS_FILE;
use crate::script::snapshot::Snapshot;
use crate::sys::env::Env;

/// Has the next `cargo build` rerun each of `scripts` that is stale. Returns whether one is.
pub fn mark(scripts: &[ScriptRun], env: &Env) -> Result<bool> {
    let mut found = false;
    for script in scripts.iter().filter(|script| script.is_fresh) {
        if let Some(path) = outdated_list(&script.folder, env) {
            fs::remove_file(&path).cannot("remove", &path)?;
            found = true;
        }
    }
    Ok(found)
}

/// The script's list of its inputs, which Cargo watches, if they have changed. A dependency may use a
/// release that writes none.
fn outdated_list(folder: &Path, env: &Env) -> Option<PathBuf> {
    let (snapshots, hashes) = (folder.join(SNAPSHOTS_FILE), folder.join(HASHES_FILE));
    if fs::read_to_string(&hashes).is_ok_and(|list| !hashes_hold(&list)) {
        return Some(hashes);
    }
    let all = serde_json::from_slice::<Vec<Snapshot>>(&fs::read(&snapshots).ok()?);
    (!all.is_ok_and(|all| all.iter().all(|snapshot| snapshot.holds(env)))).then_some(snapshots)
}
