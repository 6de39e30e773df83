//! Which of Microsoft's compilers made an archive, or would link it.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::sys::files::file_name;

/// The version of Microsoft's build tools, such as 14.44.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Toolset {
    major: u32,
    minor: u32,
}

impl Toolset {
    /// `program` lies under `MSVC/14.44.35207`, if it is of an ordinary installation.
    pub fn of(program: &Path) -> Option<Self> {
        let is_toolset = |path: &&Path| path.parent().is_some_and(|top| top.ends_with("MSVC"));
        let mut numbers = file_name(program.ancestors().find(is_toolset)?).split('.');
        Some(Self { major: numbers.next()?.parse().ok()?, minor: numbers.next()?.parse().ok()? })
    }
}

impl fmt::Display for Toolset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
