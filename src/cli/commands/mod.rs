//! One module for each command.

mod archs;
mod build;
mod cache;
mod cargo;
mod compile;
mod diff;
mod doctor;
mod env;
mod exec;
mod fetch;
mod ignored;
mod init;
mod inspect;
mod prebuild;
mod toolkit;
mod verify;

use crate::error::Result;
use crate::settings::manifest;
use crate::sys::env::Env;
use crate::toolkit::discover;
use clap::CommandFactory;

use crate::cli::Status;
use crate::cli::args::{Cli, Command};

pub fn run(cli: Cli) -> Result<Status> {
    let env = &Env::current();
    match cli.command {
        None => build::run(&cli.build, env),
        Some(Command::Compile(args)) => compile::run(&args),
        Some(Command::Exec(args)) => exec::run(&args, env),
        Some(Command::Env(args)) => env::run(&args, env),
        Some(Command::Archs(args)) => archs::run(&args, env),
        Some(Command::Inspect(args)) => inspect::run(&args, env),
        Some(Command::Verify(args)) => verify::run(args, env),
        Some(Command::Diff(args)) => diff::run(&args, env),
        Some(Command::Doctor(args)) => doctor::run(&args, env),
        Some(Command::Toolkit(args)) => toolkit::run(&args, env),
        Some(Command::Prebuild(args)) => prebuild::run(&args, env),
        Some(Command::Fetch(args)) => fetch::run(&args, env),
        Some(Command::Init(args)) => init::run(&args, env),
        Some(Command::Cache(args)) => cache::run(&args, env),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            // Shells complete one word, so this is for the program's own name.
            clap_complete::generate(
                shell,
                &mut Cli::command().bin_name("cargo-gpu-build"),
                "cargo-gpu-build",
                &mut script,
            );
            anstream::print!("{}", String::from_utf8_lossy(&script));
            Ok(Status::Fine)
        }
    }
}

fn nearest_manifest() -> Option<std::path::PathBuf> {
    let cwd = std::env::current_dir().unwrap_or_default();
    cwd.ancestors().map(|folder| folder.join("Cargo.toml")).find(|path| path.is_file())
}

/// The `toolkit` requirement in force here: the variable's, or that of the nearest manifest.
/// In a workspace's folder, all members' requirements count.
fn toolkit_requirement(env: &Env) -> Result<Option<semver::VersionReq>> {
    let Some(nearest) = nearest_manifest() else { return discover::requirement(env, None) };
    let mut wanted = manifest::read(&nearest)?.package.toolkit.map(|versions| versions.0);
    if wanted.is_none()
        && std::fs::read_to_string(&nearest).is_ok_and(|text| text.contains("[workspace"))
    {
        for member in cargo::metadata(&[]).iter().flat_map(|workspace| &workspace.packages) {
            if let Some(more) = manifest::read(member.manifest_path.as_std_path())?.package.toolkit
            {
                wanted.get_or_insert_default().comparators.extend(more.0.comparators);
            }
        }
    }
    discover::requirement(env, wanted.as_ref())
}
