//! Keeps a store under its size limit, least recently used out first.
//!
//! Each write appends its size to a ledger, so that the folder is scanned only when it may be full.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use super::Store;
use crate::sys::files::{children, file_name, replace};

/// A longer ledger is replaced by a fresh count.
const MAX_LEDGER: usize = 64 << 10;
/// A temporary file this old belongs to a build that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);

/// How much a store holds.
#[derive(Debug)]
pub struct Usage {
    /// The number of files.
    pub files: usize,
    /// Their total size.
    pub bytes: u64,
}

impl Store {
    /// Counts what the store holds.
    pub fn usage(&self) -> Usage {
        let entries = self.entries();
        Usage { files: entries.len(), bytes: entries.iter().map(|(_, size, _)| size).sum() }
    }

    pub(super) fn note_growth(&self, bytes: u64) {
        self.grew.store(true, Ordering::Relaxed);
        // Only `trim` makes the ledger, since a new one must start with all that is there.
        if let Ok(mut ledger) = File::options().append(true).open(self.folder.join("ledger")) {
            let _ = ledger.write_all(format!("{bytes}\n").as_bytes());
        }
    }

    /// Evicts if this build added something and the store may now be over its limit.
    pub(crate) fn trim(&self) {
        if !self.grew.load(Ordering::Relaxed) {
            return;
        }
        let path = self.folder.join("ledger");
        let ledger = fs::read_to_string(&path).ok().filter(|text| text.len() < MAX_LEDGER);
        let sum = |text: String| {
            text.lines().try_fold(0u64, |sum, line| sum.checked_add(line.parse().ok()?))
        };
        if ledger.and_then(sum).is_some_and(|estimate| estimate <= self.limit) {
            return;
        }
        let mut entries = self.entries();
        entries.sort();
        let mut total: u64 = entries.iter().map(|(_, size, _)| size).sum();
        // Leaves some room, so that the next build need not scan again.
        let goal = if total > self.limit { self.limit / 10 * 9 } else { total };
        for (used, size, path) in entries {
            let is_temporary = file_name(&path).starts_with('.');
            let evict = if is_temporary {
                used.elapsed().is_ok_and(|age| age > ABANDONED)
            } else {
                total > goal
            };
            if evict && fs::remove_file(&path).is_ok() {
                total -= size;
            }
        }
        let _ = replace(&path, |file| writeln!(file, "{total}"));
    }

    fn entries(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let shards =
            ["records", "files"].into_iter().flat_map(|kind| children(&self.folder.join(kind)));
        let describe = |path: PathBuf| {
            let metadata = fs::metadata(&path).ok()?;
            Some((metadata.modified().ok()?, metadata.len(), path))
        };
        shards.flat_map(|shard| children(&shard)).filter_map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::digest::Digest;

    #[test]
    fn the_least_recently_used_records_go_first() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path(), 4000);
        let key = |n: u8| Digest::of([n]);
        for n in 0..6 {
            store.put_record(key(n), &"x".repeat(1000));
        }
        for n in [1, 2, 3, 0, 4, 5] {
            assert!(store.record(key(n)).is_some());
        }
        store.trim();
        let kept: Vec<u8> = (0..6).filter(|&n| store.record(key(n)).is_some()).collect();
        assert_eq!(kept, [0, 4, 5]);
    }

    #[test]
    fn a_lost_ledger_does_not_hide_what_is_there() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path(), 4000);
        for n in 0..6 {
            let _ = fs::remove_file(store.folder.join("ledger"));
            store.put_record(Digest::of([n]), &"x".repeat(1000));
        }
        store.trim();
        assert!(store.usage().bytes <= 4000);
    }
}
