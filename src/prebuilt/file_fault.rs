//! What can be wrong with a file of the prebuilt folder.

use std::fmt;

use crate::error::Error;

/// The most that a record may take. Parsing is slow in a build script, which is not optimised.
pub(super) const MAX_JSON_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FileFault {
    pub(super) file: String,
    pub(super) fault: Fault,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Fault {
    /// With the system's reason.
    Unreadable(String),
    TooLarge,
    /// A checkout without Git LFS has a few lines of text in the file's place.
    LfsPointer,
    NewerFormat(u64),
    /// With the parser's reason.
    Malformed(String),
    /// A record that does not match its own checksum.
    Checksum,
    /// A file that does not match its record.
    Hash,
}

impl Fault {
    pub fn malformed(cause: impl fmt::Display) -> Self {
        // A parser may quote a value, however long.
        Self::Malformed(cause.to_string().chars().take(200).collect())
    }
}

impl FileFault {
    pub(super) fn malformed(file: &str, cause: impl fmt::Display) -> Self {
        Self { file: file.to_owned(), fault: Fault::malformed(cause) }
    }
}

impl From<FileFault> for Error {
    fn from(fault: FileFault) -> Self {
        Self::input(fault.to_string())
    }
}

impl fmt::Display for FileFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = &self.file;
        match &self.fault {
            Fault::Unreadable(cause) => write!(f, "{file} cannot be read: {cause}"),
            Fault::TooLarge => {
                write!(f, "{file} is damaged: a record takes at most {} MiB", MAX_JSON_BYTES >> 20)
            }
            Fault::LfsPointer => write!(
                f,
                "{file} is a Git LFS pointer, and not the file. Run `git lfs pull`; Cargo does not \
                 for a git dependency, so its authors must keep the folder out of LFS"
            ),
            Fault::NewerFormat(format) => {
                write!(f, "{file} has format {format}, which needs a newer gpu-build")
            }
            Fault::Malformed(cause) => write!(f, "{file} is damaged: {cause}"),
            Fault::Checksum => write!(f, "{file} is damaged, or was edited by hand"),
            Fault::Hash => write!(f, "{file} is damaged"),
        }
    }
}
