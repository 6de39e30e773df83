//! What the file system says about a file without reading it.
//!
//! A stamp never stands in for content across edits that it could miss: it only says that a hash
//! taken earlier still holds, or that a file may have changed while a step read it.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    pub is_dir: bool,
    pub modified: SystemTime,
    size: u64,
    /// The inode's change time, which no program can set back.
    changed: SystemTime,
    inode: u64,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        let modified = metadata.modified().ok()?;
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            let since_epoch =
                Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
            (SystemTime::UNIX_EPOCH + since_epoch, metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (modified, 0);
        Some(Self { is_dir: metadata.is_dir(), modified, size: metadata.len(), changed, inode })
    }

    /// Whether the last change is certainly older than `time`, given how coarse file times are.
    pub fn predates(&self, time: SystemTime) -> bool {
        let since_epoch = self.changed.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let tick = Duration::from_millis(if since_epoch.subsec_nanos() == 0 { 2000 } else { 16 });
        self.changed + tick < time
    }
}
