//! Checks one commit out with the user's own git, without running anything that is in it.

use std::fs;
use std::path::Path;
use std::process::Command;

use gpu_build_prebuilt::shared::Network;

use crate::error::{Error, IoContext, Result};
use crate::settings::pinned::Pinned;
use crate::sys::files::{resolve, write_if_changed};
use crate::sys::{process, url};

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

/// How much is asked of the server. Not every server or git can give the smaller amounts.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// The files of the wanted folders.
    Folders,
    Commit,
    /// Every branch and tag, for a server that gives no commit by its id.
    History,
}

/// Asks for as little as the server allows. A relative URL starts at `root`.
pub(super) fn check_out(
    pinned: &Pinned,
    root: &Path,
    into: &Path,
    network: &Network,
) -> Result<()> {
    let local = root.join(&pinned.git);
    let url =
        if local.exists() { resolve(&local).display().to_string() } else { pinned.git.clone() };
    let checkout = Checkout { pinned, url, folder: into, network };
    match checkout.make(Extent::Folders) {
        Ok(()) if checkout.is_self_contained() => return Ok(()),
        Ok(()) => {}
        Err(error) if !checkout.is_worth_retrying(&error) => return Err(error),
        Err(_) => {}
    }
    match checkout.make(Extent::Commit) {
        Err(error) if checkout.is_worth_retrying(&error) => checkout.make(Extent::History),
        result => result,
    }
}

struct Checkout<'a> {
    pinned: &'a Pinned,
    url: String,
    folder: &'a Path,
    network: &'a Network,
}

impl Checkout<'_> {
    /// Starts from an empty folder and writes the files last, so that git never starts a program
    /// among them: a `PATH` with `.` in it would find one of the repository's.
    fn make(&self, extent: Extent) -> Result<()> {
        let rev = self.pinned.rev.as_str();
        self.empty()?;
        let mut patterns = String::new();
        for folder in &self.pinned.include {
            if extent == Extent::Folders && !folder.is_empty() {
                patterns += &format!("/{folder}\n");
            } else {
                patterns += "/*\n";
            }
        }
        write_if_changed(&self.folder.join(".git/info/sparse-checkout"), patterns)?;
        write_if_changed(&self.folder.join(".git/info/attributes"), NO_CONVERSIONS)?;
        self.git(&["init", "--quiet", "--template="])?;
        self.git(&["remote", "add", "--", "origin", &self.url])?;
        let wanted: &[&str] = match extent {
            Extent::Folders => &["--no-tags", "--depth=1", "--filter=blob:none", "origin", rev],
            Extent::Commit => &["--no-tags", "--depth=1", "origin", rev],
            Extent::History => &["--tags", "origin"],
        };
        self.git(&[&["fetch", "--quiet"], wanted].concat())?;
        self.git(&["checkout", "--quiet", "--detach", rev])
    }

    fn empty(&self) -> Result<()> {
        if self.folder.exists() {
            fs::remove_dir_all(self.folder).cannot("remove", self.folder)?;
        }
        fs::create_dir_all(self.folder).cannot("create", self.folder)
    }

    /// Not if the server has said that it lacks the commit, or does not answer at all.
    fn is_worth_retrying(&self, error: &Error) -> bool {
        let lacks_commit = format!("not our ref {}", self.pinned.rev);
        !error.diagnostics().contains(&lacks_commit)
            && self.empty().is_ok()
            && self.git(&["ls-remote", "--", &self.url, "HEAD"]).is_ok()
    }

    /// Whether no link leads out of the wanted folders. The compiler would pass over a header that
    /// was left out, and take another of its name.
    fn is_self_contained(&self) -> bool {
        let top = resolve(self.folder);
        let wanted = Vec::from_iter(self.pinned.include.iter().map(|folder| top.join(folder)));
        let is_inside = |path: &Path| {
            let target = resolve(path);
            path.exists() && wanted.iter().any(|folder| target.starts_with(folder))
        };
        // A wanted folder may itself lie behind a link.
        wanted.iter().all(|folder| is_inside(folder))
            && walkdir::WalkDir::new(&top)
                .into_iter()
                .flatten()
                .all(|entry| !entry.path_is_symlink() || is_inside(entry.path()))
    }

    fn git(&self, args: &[&str]) -> Result<()> {
        let Pinned { git: url, rev, .. } = self.pinned;
        let mut command = Command::new("git");
        for setting in CONFIG {
            command.args(["-c", setting]);
        }
        command.args(args).current_dir(self.folder).envs(NO_PROMPTS);
        // Our repository must hash as the server's does, whatever the user's default is.
        command.env("GIT_DEFAULT_HASH", self.pinned.hash_function());
        if let Some(proxy) = &self.network.proxy {
            command.envs([("http_proxy", proxy), ("https_proxy", proxy)]);
        }
        if let Some(file) = &self.network.certificates {
            command.env("GIT_SSL_CAINFO", file);
        }
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        let exit = process::run(command)?;
        if exit.status.success() {
            return Ok(());
        }
        Err(Error::io(format!("git cannot fetch the commit {rev} from {}", url::public(url)))
            .with_diagnostics(url::hide_secrets_of(url, &exit.log)))
    }
}
