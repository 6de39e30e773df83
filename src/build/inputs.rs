//! All that a build read, by the names that the user knows.

use std::collections::BTreeSet;
use std::path::Path;

use super::compile::Compiled;
use crate::engine::headers::Reads;
use crate::nvcc::alias::Aliases;
pub(crate) use crate::nvcc::group_inputs::Inputs;

impl Inputs {
    pub(super) fn of(compiled: &Compiled<'_>, group: &str, aliases: &Aliases) -> Self {
        let records = || compiled.steps.iter().filter(|record| record.step.label.group == group);
        let remarks = compiled.remarks.iter().filter(|(own, ..)| own.name == group);
        let steps = || records().map(|record| &record.step);
        let reads = BTreeSet::from_iter(records().filter_map(|record| record.reads.as_ref()));
        let reads = Vec::from_iter(reads.into_iter().cloned());
        let scopes = Vec::from_iter(steps().filter_map(|step| Some(&step.headers.as_ref()?.scope)));
        let is_users = |path: &&str| scopes.first().is_some_and(|scope| !scope.is_system(path));
        let searched =
            BTreeSet::from_iter(scopes.iter().flat_map(|scope| &scope.folders).map(String::as_str));
        let beside = Reads::all_paths(&reads)
            .into_iter()
            .filter(is_users)
            .filter_map(|path| Path::new(path).parent());
        let folders = searched.iter().copied().filter(is_users).map(Path::new).chain(beside);
        let named =
            steps().flat_map(|step| &step.files).chain(remarks.flat_map(|(.., r)| &r.files));
        let doubts = records().filter_map(|r| Some((r.step.label.subject.clone(), r.doubt?)));
        Self {
            named: named.filter_map(|path| aliases.restore_path(path)).collect(),
            folders: folders.filter_map(|path| aliases.restore_path(path)).collect(),
            doubts: doubts.collect(),
            searched: searched.iter().map(|folder| aliases.restore(folder)).collect(),
            reads: reads.into_iter().map(|reads| aliases.restore_reads(reads)).collect(),
        }
    }
}
