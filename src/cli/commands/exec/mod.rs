//! `exec`: runs any build with the chosen toolkit, and with our engine as its nvcc.

mod child;
mod targets;
pub mod variables;

use std::process::Command;

use self::variables::Variables;
use crate::cli::{Status, args, render};
use crate::error::Result;
use crate::sys::env::Env;

/// Returns only if the command could not be prepared. Otherwise this process ends as it did.
pub fn run(args: &args::Exec, env: &Env) -> Result<Status> {
    let variables = Variables::new(&args.setup, env)?;
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).envs(&variables.values);
    let ending = child::run(command);
    if let Some(note) = &variables.note {
        render::status("Note", note);
    }
    ending.exit()
}
