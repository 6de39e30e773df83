//! Holds a record against the package, for its authors.

use std::path::Path;

use super::Package;
use super::order::Outcome;
use super::record::Record;
use crate::settings::Group;
use crate::sys::text::join;

/// Holds the record in `folder` against the package, as a user's build will.
pub(crate) fn describe(outcome: &mut Outcome, package: &Package<'_>, group: &Group, folder: &Path) {
    let whole = |record: Record| {
        record
            .file_names()
            .try_for_each(|file| record.load(folder, &group.name, file).map(drop))?;
        record.fingerprint.check(package, group, &outcome.folder).map(|()| record)
    };
    match Record::read(folder, &group.name).and_then(whole) {
        Err(reason) => outcome.stale = Some(reason),
        Ok(Record { fingerprint, .. }) => {
            let read =
                fingerprint.files.iter().filter(|(_, hash)| hash.is_some()).map(|(name, _)| name);
            outcome.inputs = read.chain(&fingerprint.present).cloned().collect();
            for folder in fingerprint.uncovered(package, group) {
                outcome.warnings.push(format!(
                    "the record of the group `{}` does not cover the headers in {folder}, so an \
                     edit there goes unnoticed; run `cargo gpu-build prebuild`",
                    group.name
                ));
            }
            let variables = join(fingerprint.variables(), " and ");
            outcome.warnings.extend((!variables.is_empty()).then(|| {
                format!(
                    "the group `{}` was prebuilt with {variables} set, so only builds that set \
                     the same can use it",
                    group.name
                )
            }));
        }
    }
}
