//! File operations.

use std::fs;
use std::path::{Path, PathBuf};

use crate::digest::normalised;
use crate::error::{Error, Result};

/// Writes `path` in one step, so that no reader sees half of it. A file that holds `content`
/// already is left alone, so that its time stamp triggers no rebuild.
pub(crate) fn write_if_changed(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    let partial = path.with_extension(format!("partial-{}", std::process::id()));
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        fs::write(&partial, content)?;
        fs::rename(&partial, path)
    };
    write().map_err(|cause| {
        let _ = fs::remove_file(&partial);
        Error::io("write", path, &cause)
    })
}

/// Without a byte-order mark, and with LF for line ends.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(|cause| Error::io("read", path, &cause))?;
    Ok(String::from_utf8_lossy(&normalised(&bytes)).into_owned())
}

/// The entries of a folder; none if it cannot be read.
pub(crate) fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Ok(entries) = fs::read_dir(folder) {
        for entry in entries.flatten() {
            paths.push(entry.path());
        }
    }
    paths
}

/// The last part of `path`, or nothing.
pub(crate) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Whether Cargo or another tool has marked `folder` as its output.
pub(crate) fn is_output(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists()
}
