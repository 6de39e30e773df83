//! File operations.

use std::fs;
use std::path::Path;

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
