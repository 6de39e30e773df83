//! Where a graph's steps keep their files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{IoContext, Result};

/// A graph's temporary folder. Steps name their inputs and outputs relative to it.
#[derive(Clone, Debug)]
pub(crate) struct Folder {
    pub path: PathBuf,
    /// Whether the outputs record where the sources are and when they were saved, as line tables do.
    pub records_location: bool,
}

impl Folder {
    /// A file's path, as an argument.
    pub fn arg(&self, file: &str) -> String {
        format!("{}/{file}", self.path.display())
    }

    pub fn join(&self, file: impl AsRef<Path>) -> PathBuf {
        self.path.join(file)
    }

    /// Replaces one of its files with another, wherever that is an argument.
    pub(super) fn rename_in(&self, args: &mut [String], old: &str, new: &str) {
        let old = self.arg(old);
        for arg in args.iter_mut().filter(|arg| **arg == old) {
            *arg = self.arg(new);
        }
    }

    pub fn read(&self, file: &str) -> Result<Vec<u8>> {
        fs::read(self.join(file)).cannot("read", file.as_ref())
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.join(file), content).cannot("write", file.as_ref())
    }
}
