//! Chooses the paths for `rerun-if-changed`.
//!
//! Cargo reruns a script if a named file is newer or missing, or if anything under a named folder
//! is newer. So a path that does not exist, or a folder that holds the build's own output, would
//! rerun it for ever.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::digest::hash_text;
use crate::error::{Error, Result};
use crate::files::{is_output, write_if_changed};

/// In our folder of `OUT_DIR`: a hash and a path for each input. Cargo misses a file that was replaced
/// by an older one, so `cargo gpu-build` checks these, and removes the list to have the script rerun.
pub const HASHES_FILE: &str = "inputs.txt";

pub(crate) struct Watch {
    out_dir: PathBuf,
    present: Vec<PathBuf>,
    absent: Vec<PathBuf>,
    /// The lines of `HASHES_FILE`.
    hashes: String,
    /// Set if Cargo cannot watch all that matters, so that the script must run in every build.
    is_incomplete: bool,
}

impl Watch {
    pub fn new(out_dir: &Path) -> Self {
        let out_dir = out_dir.to_owned();
        Self {
            out_dir,
            present: Vec::new(),
            absent: Vec::new(),
            hashes: String::new(),
            is_incomplete: false,
        }
    }

    /// A file, or a folder with all that is in it. It need not exist.
    pub fn path(&mut self, path: PathBuf) {
        // The script itself writes what is under OUT_DIR, after Cargo has noted the time.
        if path.starts_with(&self.out_dir) || self.holds_output(&path) {
            return;
        }
        if path.exists() { self.present.push(path) } else { self.absent.push(path) }
    }

    /// A file whose text has this hash.
    pub fn input(&mut self, path: PathBuf, hash: &str) {
        self.hashes += &format!("{hash} {}\n", path.display());
        self.path(path);
    }

    /// A folder in which a new file would be a new source.
    pub fn source_folder(&mut self, folder: PathBuf) {
        self.is_incomplete |= self.holds_output(&folder);
        self.path(folder);
    }

    /// A folder in which a new file could shadow a header: one of these `names`, or any.
    pub fn header_folder(&mut self, folder: PathBuf, names: &[&str], is_any: bool) {
        let is_too_wide = self.holds_output(&folder);
        self.is_incomplete |= is_too_wide && is_any;
        for name in names {
            let leaves_folder = name.starts_with('/') || name.contains("../");
            if !name.is_empty() && (is_too_wide || leaves_folder) {
                self.path(folder.join(name));
            }
        }
        self.path(folder);
    }

    /// Has the script run in every build.
    pub fn give_up(&mut self) {
        self.is_incomplete = true;
    }

    /// The paths to name. `own` is our folder of `OUT_DIR`.
    pub fn finish(mut self, own: &Path) -> Result<Vec<PathBuf>> {
        let list = own.join(HASHES_FILE);
        write_if_changed(&list, self.hashes.as_bytes())?;
        // A file that is newer than the script's start would be a change.
        let backdated =
            File::options().write(true).open(&list).and_then(|it| it.set_modified(UNIX_EPOCH));
        backdated.map_err(|cause| Error::io("write", &list, &cause))?;
        self.present.push(list);

        let links = &own.join(".expected");
        if !self.absent.is_empty() && link_to(&self.absent, links).is_ok() {
            self.present.push(links.to_owned());
        } else {
            // The nearest folder that exists shows a new file too.
            for path in std::mem::take(&mut self.absent) {
                let folder = path.ancestors().find(|folder| folder.exists()).unwrap_or(&path);
                self.source_folder(folder.to_owned());
            }
        }
        if self.is_incomplete {
            // Cargo takes a missing file for a changed one.
            self.present.push(links.with_extension("never"));
        }
        self.present.dedup();
        Ok(self.present)
    }

    fn holds_output(&self, path: &Path) -> bool {
        if !path.is_dir() || path.starts_with(&self.out_dir) {
            return false;
        }
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        // With `build-dir` set, the target folder is not above OUT_DIR.
        real(&self.out_dir).starts_with(real(path))
            || is_output(path)
            || is_output(&path.join("target"))
    }
}

/// Whether each file in `list`, the text of a `HASHES_FILE`, still has its hash.
pub fn hashes_hold(list: &str) -> bool {
    let mut inputs = list.lines().filter_map(|line| line.split_once(' '));
    inputs.all(|(hash, path)| fs::read(path).is_ok_and(|bytes| hash_text(&bytes) == hash))
}

/// Cargo passes over a dead link in a watched folder, and sees it as new once its target exists.
#[cfg(unix)]
fn link_to(paths: &[PathBuf], folder: &Path) -> std::io::Result<()> {
    let _ = fs::remove_dir_all(folder);
    fs::create_dir_all(folder)?;
    for (index, path) in paths.iter().enumerate() {
        std::os::unix::fs::symlink(path, folder.join(index.to_string()))?;
    }
    File::open(folder)?.set_modified(UNIX_EPOCH)
}

/// A link on Windows needs a privilege, and must know if it will be to a file or a folder.
#[cfg(not(unix))]
fn link_to(_: &[PathBuf], _: &Path) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
