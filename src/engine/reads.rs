//! The list of files that a step read.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

/// The files that a step read, as the preprocessor named them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reads {
    /// Relative paths and the source: few, and different for each source.
    pub local: Vec<String>,
    /// The rest, one path a line: hundreds of system headers, mostly the same for every source.
    /// They are stored and checked once for all sources that share them.
    pub shared: Arc<str>,
}

impl Reads {
    pub fn new(paths: impl IntoIterator<Item = String>, source: &str) -> Self {
        let sorted: BTreeSet<String> = paths.into_iter().collect();
        let (local, shared): (Vec<String>, Vec<String>) =
            sorted.into_iter().partition(|path| path == source || Path::new(path).is_relative());
        Self { local, shared: shared.join("\n").into() }
    }

    /// The paths of all, each once.
    pub fn all_paths(all: &[Self]) -> BTreeSet<&str> {
        let shared = BTreeSet::from_iter(all.iter().map(|reads| &*reads.shared));
        let local = all.iter().flat_map(|reads| &reads.local).map(String::as_str);
        shared.into_iter().flat_map(str::lines).chain(local).collect()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.local.iter().map(String::as_str).chain(self.shared.lines())
    }
}
