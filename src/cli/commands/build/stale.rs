//! Finds the build scripts that Cargo wrongly takes to be up to date.

use std::fs;

use crate::cli::commands::cargo::ScriptRun;
use crate::error::{IoContext, Result};
use crate::script::handover::SNAPSHOTS_FILE;
use crate::script::snapshot::Snapshot;
use crate::sys::env::Env;

/// Has the next `cargo build` rerun each of `scripts` that is stale. Returns whether one is.
pub fn mark(scripts: &[ScriptRun], env: &Env) -> Result<bool> {
    let mut found = false;
    for script in scripts.iter().filter(|script| script.is_fresh) {
        let path = script.folder.join(SNAPSHOTS_FILE);
        // A dependency may use a release of the library that writes none.
        let Ok(json) = fs::read(&path) else { continue };
        let snapshots = serde_json::from_slice::<Vec<Snapshot>>(&json);
        if !snapshots.is_ok_and(|all| all.iter().all(|snapshot| snapshot.holds(env))) {
            fs::remove_file(&path).cannot("remove", &path)?;
            found = true;
        }
    }
    Ok(found)
}
