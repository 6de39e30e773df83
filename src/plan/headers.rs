//! Fetches pinned headers with the user's own git, once for each machine.
//!
//! They lie in `<home>/headers/<commit>-<hash of the folders>`, which gets its name only once it
//! is complete.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::error::{Error, IoContext, Result};
use crate::settings::pinned::Pinned;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::files::{Scratch, children, resolve, write_if_changed};
use crate::sys::process;
use crate::sys::signal::DeferSignals;

/// Settings under which git never asks a question. ssh is sent to a prompt that always declines.
const NO_PROMPTS: [(&str, &str); 5] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("SSH_ASKPASS", "false"),
];

/// A build in a git hook inherits these, which would point git at the user's own repository.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

/// The files must be the same on every machine. None of them may run, nor a program of the user's.
const CONFIG: [&str; 9] = [
    if cfg!(unix) { "core.symlinks=true" } else { "core.symlinks=false" },
    // This path starts at the checkout, and git lets no commit put a file under `.git`.
    "core.hooksPath=.git/no-hooks",
    "core.fsmonitor=",
    "fetch.recurseSubmodules=false",
    "submodule.recurse=false",
    "core.sparseCheckout=true",
    "core.sparseCheckoutCone=false",
    "credential.interactive=false",
    "maintenance.auto=false",
];

const NO_CONVERSIONS: &str = "* -text -eol -filter -ident -working-tree-encoding\n";

/// The folder that holds them all.
pub fn folder(env: &Env) -> Option<PathBuf> {
    Some(env.home()?.join("headers"))
}

/// The top folder of the entry `name`, fetched if need be. `root` is its package's folder.
pub(crate) fn locate(name: &str, pinned: &Pinned, root: &Path, env: &Env) -> Result<PathBuf> {
    let variable = Pinned::variable(name);
    let found = match env.path(&variable).map(|own| root.join(own)) {
        Some(own) => check_folders(pinned, &own, &format!("{variable} ({})", own.display()))
            .map(|()| own)
            .map_err(|error| error.help("name the folder that stands for the repository's top")),
        None => fetched(pinned, &variable, root, env),
    };
    found.map_err(|error| error.within(format!("`headers.{name}`")))
}

fn check_folders(pinned: &Pinned, top: &Path, place: &str) -> Result<()> {
    match pinned.include.iter().find(|folder| !top.join(folder).is_dir()) {
        Some(missing) => Err(Error::config(format!("{place} has no folder `{missing}`"))),
        None => Ok(()),
    }
}

fn fetched(pinned: &Pinned, variable: &str, root: &Path, env: &Env) -> Result<PathBuf> {
    let all = folder(env).ok_or_else(|| {
        Error::config("there is no home folder for headers").help("set GPU_BUILD_HOME")
    })?;
    let home =
        all.join(format!("{}-{}", pinned.rev, &Digest::of_all(&pinned.include).short()[..8]));
    if home.is_dir() {
        return Ok(home);
    }
    let help = format!(
        "run `cargo gpu-build fetch` where {} can be reached, or set {variable} to a checkout of \
         that commit",
        pinned.git
    );
    if is_offline(env) {
        return Err(Error::config(format!(
            "the commit {} has not been fetched, and Cargo is offline",
            pinned.rev
        ))
        .help(help));
    }
    let _signals = DeferSignals::start();
    let scratch = Scratch::new(&all)?;
    // The lock only saves a second download: the rename is safe without it.
    let lock = File::create(home.with_extension("lock")).cannot("write to", &all)?;
    let _ = lock.lock();
    if home.is_dir() {
        return Ok(home);
    }
    let staged = scratch.path().join("checkout");
    check_out(pinned, root, &staged).map_err(|error| error.help(help))?;
    check_folders(pinned, &staged, &format!("the commit {}", pinned.rev))
        .map_err(|error| error.help("correct `include`; a submodule needs an entry of its own"))?;
    // git stores no empty folder, but makes one for a submodule.
    if let Some(folder) =
        pinned.include.iter().find(|folder| children(&staged.join(folder)).is_empty())
    {
        return Err(Error::config(format!("`{folder}` is a submodule, which is not fetched"))
            .help("give its repository an entry of its own"));
    }
    fs::rename(staged.join(".git"), scratch.path().join("git")).cannot("move", &staged)?;
    // Cargo would take files that are newer than the script's start for a change, and run it again.
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    for entry in walkdir::WalkDir::new(&staged)
        .into_iter()
        .flatten()
        .filter(|entry| !entry.path_is_symlink())
    {
        let _ = File::open(entry.path()).and_then(|file| file.set_modified(long_ago));
    }
    fs::rename(&staged, &home)
        .or_else(|cause| if home.is_dir() { Ok(()) } else { Err(cause) })
        .cannot("create", &home)?;
    Ok(home)
}

fn check_out(pinned: &Pinned, root: &Path, into: &Path) -> Result<()> {
    let git = |args: &[&str]| {
        let mut command = Command::new("git");
        command
            .args(CONFIG.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .current_dir(into)
            .envs(NO_PROMPTS);
        REPOSITORY_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        let exit = process::run(command)?;
        let fault =
            || Error::io(format!("git cannot fetch the commit {} from {}", pinned.rev, pinned.git));
        if exit.status.success() { Ok(exit.log) } else { Err(fault().with_diagnostics(exit.log)) }
    };
    let local =
        Some(root.join(&pinned.git)).filter(|path| path.exists()).map(|path| resolve(&path));
    let url = local.map_or(pinned.git.clone(), |path| path.display().to_string());
    let pattern = |folder: &String| {
        if folder.is_empty() { "/*\n".to_owned() } else { format!("/{folder}\n") }
    };
    let wanted = into.join(".git/info/sparse-checkout");
    write_if_changed(&wanted, String::from_iter(pinned.include.iter().map(pattern)))?;
    write_if_changed(&into.join(".git/info/attributes"), NO_CONVERSIONS)?;
    git(&["init", "--quiet", "--template="])?;
    git(&["remote", "add", "--", "origin", &url])?;
    git(&[
        "fetch",
        "--quiet",
        "--depth=1",
        "--no-tags",
        "--filter=blob:none",
        "origin",
        &pinned.rev,
    ])?;
    git(&["checkout", "--quiet", "--detach", &pinned.rev])?;
    // The compiler would pass over a link into a folder that was left out, and take another header.
    let is_dead = |entry: walkdir::DirEntry| entry.path_is_symlink() && !entry.path().exists();
    if walkdir::WalkDir::new(into).into_iter().flatten().any(is_dead) {
        write_if_changed(&wanted, "/*\n")?;
        git(&["read-tree", "-mu", "HEAD"])?;
    }
    Ok(())
}

/// Cargo tells a build script nothing of `--offline`, but on Linux its command line can be read.
fn is_offline(env: &Env) -> bool {
    #[cfg(unix)]
    let parent = fs::read(format!("/proc/{}/cmdline", std::os::unix::process::parent_id()))
        .unwrap_or_default();
    #[cfg(not(unix))]
    let parent = Vec::<u8>::new();
    let has_flag =
        parent.split(|&byte| byte == 0).any(|word| word == b"--offline" || word == b"--frozen");
    env.untracked("CARGO_NET_OFFLINE").is_some_and(|value| value == "true")
        || (has_flag && env.untracked("OUT_DIR").is_some())
}
