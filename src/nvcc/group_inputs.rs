//! All that a build read for one group, by the names that the user knows.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::alias::Aliases;
use crate::engine::StepRecord;
use crate::engine::headers::Doubt;
use crate::engine::reads::Reads;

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
    /// When the compilers started.
    pub began: Option<SystemTime>,
}

impl Inputs {
    /// `steps` are the group's own, and `named` the files that its flags name.
    pub fn new<'a>(
        steps: &[&StepRecord],
        named: impl Iterator<Item = &'a PathBuf>,
        aliases: &Aliases,
    ) -> Self {
        let mut inputs = Self::default();
        let restore = |path: &PathBuf| aliases.restore_path(path);
        inputs.named.extend(named.filter_map(restore));

        let mut distinct_reads = BTreeSet::new();
        let mut scopes = Vec::new();
        for record in steps {
            let step = &record.step;
            distinct_reads.extend(record.reads.as_ref());
            scopes.extend(step.depends_on.headers.as_ref().map(|headers| &headers.scope));
            inputs.named.extend(step.depends_on.files.iter().filter_map(restore));
            if let Some(doubt) = record.doubt {
                inputs.doubts.insert((step.label.subject.clone(), doubt));
            }
        }
        let reads = Vec::from_iter(distinct_reads.into_iter().cloned());

        let is_users = |path: &str| scopes.first().is_some_and(|scope| !scope.is_system(path));
        for folder in BTreeSet::from_iter(scopes.iter().flat_map(|scope| &scope.folders)) {
            inputs.searched.insert(aliases.restore(folder));
            if is_users(folder) {
                inputs.folders.extend(aliases.restore_path(Path::new(folder)));
            }
        }
        // An `#include "..."` looks beside the file that has it.
        for file in Reads::all_paths(&reads) {
            if is_users(file)
                && let Some(folder) = Path::new(file).parent()
            {
                inputs.folders.extend(aliases.restore_path(folder));
            }
        }
        inputs.reads = reads.into_iter().map(|reads| aliases.restore_reads(reads)).collect();
        inputs
    }
}
