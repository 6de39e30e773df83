//! All that a build read for one group, by the names that the user knows.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::engine::headers::{Doubt, Reads};

#[derive(Debug, Default)]
pub(crate) struct Inputs {
    /// Sources and headers.
    pub reads: Vec<Reads>,
    /// The files that flags name. A library that a link could find may be absent.
    pub named: BTreeSet<PathBuf>,
    /// Where a new header could appear, apart from the system's own folders.
    pub folders: BTreeSet<PathBuf>,
    /// The sources for which these lists may not be enough.
    pub doubts: BTreeSet<(String, Doubt)>,
    /// The whole include path, the system's folders too.
    pub searched: BTreeSet<String>,
}
