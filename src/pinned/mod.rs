//! Fetches pinned headers with the user's own git, once for each machine.
//!
//! They lie in `<home>/headers/<commit>-<hash of the folders>`, which gets its name only once it
//! is complete.

mod git;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gpu_build_prebuilt::shared::{Network, is_offline};

use crate::error::{Error, IoContext, Result};
use crate::settings::GroupKeys;
use crate::settings::pinned::Pinned;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::files::{Scratch, children};
use crate::sys::signal::DeferSignals;
use crate::sys::url;

/// The folder that holds them all.
pub(crate) fn folder(env: &Env) -> Option<PathBuf> {
    Some(env.home()?.join("headers"))
}

/// The top folder of each of a group's `headers`, by name. Those that are absent are fetched.
pub(crate) fn fetch_all(
    keys: &GroupKeys,
    root: &Path,
    env: &Env,
) -> Result<BTreeMap<String, PathBuf>> {
    let mut tops = BTreeMap::new();
    for (name, pinned) in &keys.headers {
        tops.insert(name.clone(), locate(name, pinned, root, env)?);
    }
    Ok(tops)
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
        url::public(&pinned.git)
    );
    if env.share(is_offline) {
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
    let network = env.share(Network::from_env);
    git::check_out(pinned, root, &staged, &network).map_err(|error| error.help(help))?;
    check_content(pinned, &staged)?;
    fs::rename(staged.join(".git"), scratch.path().join("git")).cannot("move", &staged)?;
    backdate(&staged);
    fs::rename(&staged, &home)
        .or_else(|cause| if home.is_dir() { Ok(()) } else { Err(cause) })
        .cannot("create", &home)?;
    Ok(home)
}

fn check_content(pinned: &Pinned, staged: &Path) -> Result<()> {
    check_folders(pinned, staged, &format!("the commit {}", pinned.rev))
        .map_err(|error| error.help("correct `include`; a submodule needs an entry of its own"))?;
    // git stores no empty folder, but makes one for a submodule.
    if let Some(folder) =
        pinned.include.iter().find(|folder| children(&staged.join(folder)).is_empty())
    {
        return Err(Error::config(format!("`{folder}` is a submodule, which is not fetched"))
            .help("give its repository an entry of its own"));
    }
    Ok(())
}

/// Cargo would take files that are newer than the script's start for a change, and run it again.
fn backdate(folder: &Path) {
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    for entry in walkdir::WalkDir::new(folder).into_iter().flatten() {
        if !entry.path_is_symlink() {
            let _ = File::open(entry.path()).and_then(|file| file.set_modified(long_ago));
        }
    }
}
