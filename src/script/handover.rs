//! The files through which a build script talks to `cargo gpu-build`, since Cargo hides its output.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use crate::engine::Progress;
use crate::error::Error;
use crate::pipeline::Controls;
use crate::sys::env::Env;

/// Our folder inside `OUT_DIR`.
pub const FOLDER: &str = "gpu-build";
/// A list of reports, one for each build in the script.
pub const REPORT_FILE: &str = "reports.json";
/// A list of snapshots, one for each build. Cargo watches it, so removing it reruns the script.
pub const SNAPSHOTS_FILE: &str = "snapshots.json";
/// The entries for the script's sources.
pub const COMMANDS_FILE: &str = "compile_commands.json";
/// Set by the command if it wants those of prebuilt sources too, which takes a toolkit.
pub const COMMANDS_VARIABLE: &str = "GPU_BUILD_COMPILE_COMMANDS";
/// Names a file to which a script appends its progress.
pub const PROGRESS_VARIABLE: &str = "GPU_BUILD_PROGRESS_FILE";
/// Set for rustc by a script that wrote a report. Without it, one in `OUT_DIR` is a leftover.
pub const REPORT_VARIABLE: &str = gpu_build_prebuilt::shared::REPORT_VARIABLE;
/// The line in the progress file which says that the settings, not the sources, are at fault.
pub const USAGE_FAULT: &str = "usage";

fn progress_file(env: &Env) -> Option<File> {
    File::options().append(true).open(env.untracked(PROGRESS_VARIABLE)?).ok()
}

/// `controls`, telling the command of each step unless they have a listener of their own.
pub(super) fn with_progress(controls: &Controls, env: &Env, package: &str) -> Controls {
    Controls { progress: controls.progress.clone().or_else(|| progress(env, package)), ..*controls }
}

fn progress(env: &Env, package: &str) -> Option<Arc<Progress>> {
    let file = progress_file(env)?;
    let package = package.to_owned();
    Some(Arc::new(move |done, total, step: &str| {
        _ = (&file).write_all(format!("{done}\t{total}\t{package}: {step}\n").as_bytes())
    }))
}

pub(super) fn note_fault(error: &Error, env: &Env) {
    if let Some(mut file) = progress_file(env).filter(|_| error.is_usage()) {
        let _ = writeln!(file, "{USAGE_FAULT}");
    }
}
