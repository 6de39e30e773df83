//! `cargo gpu-build`. This module is not part of the API: only the binary calls it.

#![allow(
    clippy::disallowed_methods,
    clippy::print_stdout,
    clippy::print_stderr,
    reason = "the command is no build script, and has a terminal"
)]

mod args;
mod commands;
mod input;
mod progress;
mod render;
mod unpack;

use std::process::ExitCode;

/// How a command that ran to its end went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Fine = 0,
    /// The build failed, or a GPU cannot run it.
    Failed = 1,
    /// Wrong usage, configuration or input.
    Usage = 2,
}

impl Status {
    fn of(fine: bool) -> Self {
        if fine { Self::Fine } else { Self::Failed }
    }
}

/// Runs the command on this process's arguments.
pub fn main() -> ExitCode {
    let status = commands::run(args::parse()).unwrap_or_else(|error| {
        render::error(&error);
        if error.is_usage() { Status::Usage } else { Status::Failed }
    });
    ExitCode::from(status as u8)
}
