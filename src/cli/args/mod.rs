//! The command line.

mod building;
mod managing;
mod reading;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

pub use self::building::*;
pub use self::managing::*;
pub use self::reading::*;

/// Builds CUDA fat binaries, and says which GPUs and drivers will run them.
///
/// With no command it runs `cargo build`, taking that command's flags too, and then verifies the
/// executables and libraries.
#[derive(Debug, Parser)]
#[command(
    name = "cargo-gpu-build",
    bin_name = "cargo gpu-build",
    version,
    args_conflicts_with_subcommands = true
)]
#[command(after_help = "Exit status: 0 fine; 1 the build failed, or a GPU cannot run it; 2 wrong \
                        usage, configuration or input.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub build: Build,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Compile files without Cargo
    Compile(Compile),
    /// Run any CUDA build with our toolkit and cache
    Exec(Exec),
    /// Print the variables of `exec`, for a shell to evaluate
    Env(Environment),
    /// Show what an architecture list means
    Archs(Archs),
    /// List the device code in a file
    Inspect(Inspect),
    /// Predict whether GPUs and a driver will run a file
    Verify(Verify),
    /// Show what changed in the kernels between two builds
    Diff(Diff),
    /// Check this machine, and say what suits a GPU
    Doctor(Doctor),
    /// Install, list and remove CUDA toolkits, without root
    #[command(subcommand)]
    Toolkit(Toolkit),
    /// Compile the kernels into a folder that is published with the crate
    Prebuild(Prebuild),
    /// Fetch the pinned headers and prebuilt files of every dependency, for builds with no network
    Fetch(Fetch),
    /// Make a CUDA crate, or add gpu-build to one
    Init(Init),
    /// Show or clear the cache
    Cache(Cache),
    /// Print shell completions for cargo-gpu-build
    Completions { shell: clap_complete::Shell },
}

pub fn parse() -> Cli {
    let mut words: Vec<OsString> = std::env::args_os().skip(1).collect();
    // Cargo passes the subcommand's own name first.
    if words.first().is_some_and(|word| word == "gpu-build") {
        words.remove(0);
    }
    let (ours, cargo) = match words.first().map(|word| word.to_string_lossy()).as_deref() {
        // The build verb has no name, but people who know `cargo build` give it one.
        Some("build") => split(words.split_off(1)),
        Some(verb) if !verb.starts_with('-') => (words, Vec::new()),
        _ => split(words),
    };
    let mut cli = Cli::parse_from(std::iter::once("cargo-gpu-build".into()).chain(ours));
    cli.build.cargo = cargo;
    cli
}

/// Separates our flags from Cargo's, which clap cannot know.
fn split(words: Vec<OsString>) -> (Vec<OsString>, Vec<OsString>) {
    let mut command = Cli::command();
    command.build();
    let is_named = |arg: &clap::Arg, long: &str| {
        arg.get_long() == Some(long) || arg.get_all_aliases().is_some_and(|all| all.contains(&long))
    };
    let mut ours = Vec::new();
    let mut cargo = Vec::new();
    let mut in_ours = false;
    for word in words {
        let text = word.to_string_lossy();
        // A value goes where its flag went.
        if text.starts_with('-') {
            let long = text.strip_prefix("--").and_then(|rest| rest.split('=').next());
            in_ours = text == "-h"
                || text == "-V"
                || long.is_some_and(|long| command.get_arguments().any(|arg| is_named(arg, long)));
        }
        (if in_ours { &mut ours } else { &mut cargo }).push(word);
    }
    (ours, cargo)
}
