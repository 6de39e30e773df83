//! `cargo gpu-build`. This module is not part of the API: only the binary calls it.

#![allow(
    clippy::disallowed_methods,
    clippy::print_stdout,
    clippy::print_stderr,
    reason = "the command is no build script, and has a terminal"
)]

mod args;
mod commands;
mod facade;
mod input;
mod judge;
mod nvcc;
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

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}

/// Runs the command on this process's arguments.
pub fn main() -> ExitCode {
    // SAFETY: the binary calls this first, and has started no thread.
    let result = match unsafe { facade::dispatch::real_nvcc() } {
        Some(real) => real.map(|real| nvcc::run(&real, std::env::args_os().skip(1).collect())),
        None => commands::run(args::parse()).map(ExitCode::from),
    };
    result.unwrap_or_else(|error| {
        render::error(&error);
        if error.is_usage() { Status::Usage } else { Status::Failed }.into()
    })
}
