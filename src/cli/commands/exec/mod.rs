//! `exec`: runs any build with the chosen toolkit, and with our engine as its nvcc.

mod child;
mod targets;
pub mod variables;

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use self::variables::Variables;
use crate::cli::nvcc::journal::{self, Journal};
use crate::cli::{Status, args, render};
use crate::error::{IoContext, Result};
use crate::sys::env::Env;
use crate::sys::files::Scratch;
use crate::sys::text::join;

/// Returns only if the command could not be prepared. Otherwise this process ends as it did.
pub fn run(args: &args::Exec, env: &Env) -> Result<Status> {
    let variables = Variables::new(&args.setup, env)?;
    let scratch = Scratch::new(&env.temp_dir())?;
    let log = scratch.path().join("calls");
    File::create(&log).cannot("create", &log)?;

    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).envs(&variables.values).env(journal::VARIABLE, &log);
    let ending = child::run(command);

    if let Some(outer) = env.untracked(journal::VARIABLE) {
        // An `exec` around this one counts these calls too, if it still runs.
        let _ = append(&log, outer.as_ref());
    }
    let text = report(&Journal::read(&log), variables.note, args.explain);
    // The reader may be gone, as after `2>&1 | head`, and the command's status still counts.
    let _ = anstream::stderr().write_all(text.as_bytes());
    drop(scratch);
    ending.exit()
}

fn append(from: &Path, to: &Path) -> std::io::Result<()> {
    File::options().append(true).open(to)?.write_all(&std::fs::read(from)?)
}

/// The summary is the last line.
fn report(journal: &Journal, note: Option<String>, explain: bool) -> String {
    journal.warnings().iter().for_each(render::warning);
    let summary =
        if cfg!(windows) { "nvcc: not cached on Windows".to_owned() } else { journal.summary() };
    let explanation = if explain { journal.explanation() } else { String::new() };
    format!("{explanation}{}\n", join([summary].into_iter().chain(note), "; "))
}
