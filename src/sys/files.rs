//! File operations that must be all-or-nothing, and temporary folders that outlive no build.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, IoContext, Result};

/// Creates or replaces `path` in one step, so that no reader sees half of it.
pub(crate) fn replace<T>(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<T>,
) -> io::Result<T> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    // `File::create_new` gives the usual permissions, where a temporary file would be private.
    let mut partial = tempfile::Builder::new()
        .prefix(".partial-")
        .make_in(folder, |path| File::create_new(path))?;
    let value = fill(partial.as_file_mut())?;
    // On Windows, std's rename can replace a file that another build has open. `persist` cannot.
    let mut partial = partial.into_temp_path();
    fs::rename(&partial, path)?;
    partial.disable_cleanup(true);
    Ok(value)
}

/// Writes `path` unless it already holds `content`, so that its time stamp triggers no rebuild.
pub fn write_if_changed(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let content = content.as_ref();
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    replace(path, |file| io::Write::write_all(file, content)).cannot("write", path)
}

/// Replaces the content of a file that is the user's: in one step, through any link, and with the
/// file's own permissions.
pub fn rewrite(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        // This also creates the file that a dead link names, and fails on a read-only one.
        let old = File::options().append(true).create(true).open(path)?.metadata()?;
        replace(&fs::canonicalize(path)?, |file| {
            file.set_permissions(old.permissions())?;
            io::Write::write_all(file, content.as_ref())
        })
    };
    write().cannot("write", path)
}

/// The entries of a folder, sorted; none if it cannot be read.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The last part of `path`, or nothing.
pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// `path` with links resolved, in a form that Windows tools accept too.
pub fn resolve(path: &Path) -> PathBuf {
    let real = if cfg!(windows) { std::path::absolute(path) } else { fs::canonicalize(path) };
    real.unwrap_or_else(|_| path.to_owned())
}

/// `path` as text that fits on one line of Cargo's protocol and of a depfile.
pub(crate) fn one_line(path: &Path) -> Result<&str> {
    let problem = match path.to_str().map(|text| (text, text.chars().find(|c| c.is_control()))) {
        Some((text, None)) => return Ok(text),
        Some((_, Some(control))) => format!("contains the control character {control:?}"),
        None => "is not valid UTF-8".to_owned(),
    };
    Err(Error::config(format!("the path {path:?} {problem}, which nvcc and Cargo cannot carry"))
        .help("rename the file or folder"))
}

/// Makes `link` point at `target`.
pub(crate) fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_dir(target, link);
}

/// A temporary folder, removed on drop. A locked file beside it shows that its process lives, so
/// that a later build can remove the folders of killed ones.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    const PREFIX: &str = "gpu-build-tmp-";

    /// Makes a new folder inside `parent`.
    pub fn new(parent: &Path) -> Result<Self> {
        fs::create_dir_all(parent).cannot("create", parent)?;
        Self::sweep(parent);
        let lock = tempfile::Builder::new()
            .prefix(Self::PREFIX)
            .suffix(".lock")
            .tempfile_in(resolve(parent));
        let (lock, path) = lock.and_then(|lock| Ok(lock.keep()?)).cannot("write to", parent)?;
        // Where locks are unsupported, sweeping fails the same way and leaves the folder alone.
        let _ = lock.lock();
        let scratch = Self { path: path.with_extension(""), _lock: lock };
        fs::create_dir(&scratch.path).cannot("create", &scratch.path)?;
        Ok(scratch)
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn sweep(parent: &Path) {
        for path in children(parent) {
            let name = file_name(&path);
            if name.starts_with(Self::PREFIX)
                && name.ends_with(".lock")
                && let Ok(lock) = File::open(&path)
                && lock.try_lock().is_ok()
            {
                Self::remove(&path.with_extension(""));
            }
        }
    }

    fn remove(path: &Path) {
        let _ = fs::remove_dir_all(path);
        // An orphaned compiler may still be writing; the lock file then marks the folder for later.
        if !path.exists() {
            let _ = fs::remove_file(path.with_extension("lock"));
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        Self::remove(&self.path);
    }
}
