//! What the file system says about a file without reading it.
//!
//! A stamp never stands in for content across edits that it could miss: it only says that a hash
//! taken earlier still holds, or that a file may have changed while a step read it.

use std::path::Path;
use std::time::{Duration, SystemTime};

#[cfg(windows)]
use super::windows::identity;

/// How coarse file times can be, where they have fractions of a second at all.
pub(crate) const TICK: Duration = Duration::from_millis(16);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    pub is_dir: bool,
    pub modified: SystemTime,
    size: u64,
    /// When the file system last saw any change to it. Setting `modified` back counts as one.
    changed: SystemTime,
    /// Its inode, or its file id on Windows.
    id: u64,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let (metadata, changed, id) = identity(path)?;
        let modified = metadata.modified().ok()?;
        Some(Self { is_dir: metadata.is_dir(), modified, size: metadata.len(), changed, id })
    }

    pub fn changed_after(&self, time: SystemTime) -> bool {
        self.changed > time
    }

    /// Whether the last change is certainly older than `time`, given how coarse file times are.
    pub fn predates(&self, time: SystemTime) -> bool {
        let since_epoch = self.changed.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let tick = if since_epoch.subsec_nanos() == 0 { Duration::from_secs(2) } else { TICK };
        self.changed + tick < time
    }
}

/// One word that equal stamps share.
impl std::fmt::Display for Stamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let age = |time: SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |age| age.as_nanos() as u64)
        };
        write!(f, "{:x}.{:x}.{:x}.{:x}", self.id, self.size, age(self.modified), age(self.changed))
    }
}

#[cfg(unix)]
fn identity(path: &Path) -> Option<(std::fs::Metadata, SystemTime, u64)> {
    use std::os::unix::fs::MetadataExt;

    let metadata = path.metadata().ok()?;
    let since_epoch = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
    let inode = metadata.ino();
    Some((metadata, SystemTime::UNIX_EPOCH + since_epoch, inode))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_that_keeps_the_size_and_the_time_changes_the_stamp() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("header.h");
        std::fs::write(&path, "1").unwrap();
        let before = Stamp::of(&path).unwrap();
        while !before.predates(SystemTime::now()) {
            std::thread::sleep(Duration::from_millis(5));
        }
        std::fs::write(&path, "2").unwrap();
        let file = std::fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(before.modified).unwrap();
        assert_ne!(Stamp::of(&path), Some(before));
        assert!(Stamp::of(folder.path()).unwrap().is_dir);
    }
}
