//! Holds each record against the package, as a user's build will, and tells its authors the result.

use std::collections::BTreeSet;
use std::path::Path;

use super::fingerprint::Fingerprint;
use super::order::{GroupStatus, Order};
use super::package::Package;
use super::record::Record;
use crate::settings::{Group, Output};
use crate::sys::text::join;

/// Reviews what was staged, or for a check what is in `folder`, the package's prebuilt folder.
/// `build_warnings` are taken by the first group that has a record.
pub(crate) fn group(
    order: &Order,
    package: &Package<'_>,
    group: &Group,
    folder: &Path,
    build_warnings: &mut Vec<String>,
) -> GroupStatus {
    let name = &group.name;
    let is_library = group.output == Output::StaticLib;
    let mut status = GroupStatus {
        group: name.clone(),
        folder: folder.to_owned(),
        has_record: order.content(group).is_some(),
        stale: None,
        warnings: Vec::new(),
        inputs: BTreeSet::new(),
    };
    if is_library && !order.check && !order.types_only {
        status.warnings.push(format!(
            "the group `{name}` is a static library, whose host code depends on the platform: it \
             is not prebuilt, and compiles as usual"
        ));
    }
    if !status.has_record {
        return status;
    }
    status.warnings.append(build_warnings);

    let place = if order.check { folder.to_owned() } else { order.staged() };
    match whole_record(package, group, &place, folder) {
        Err(reason) => status.stale = Some(reason),
        Ok(record) => {
            status.inputs = record.fingerprint.inputs();
            status.warnings.extend(limits(&record.fingerprint, package, group));
            if order.check && !is_library && record.kernels.is_none() {
                status.warnings.push(format!(
                    "the group `{name}` has only its types in the folder, so its users need a \
                     toolkit"
                ));
            }
        }
    }
    status
}

/// The record in `place`, if it is current and none of its files is damaged.
fn whole_record(
    package: &Package<'_>,
    group: &Group,
    place: &Path,
    folder: &Path,
) -> Result<Record, String> {
    let record = Record::read(place, &group.name)?;
    for file in record.file_names() {
        record.load(place, &group.name, file)?;
    }
    record.fingerprint.check(package, group, folder)?;
    Ok(record)
}

/// Warnings about a record that is current.
fn limits(fingerprint: &Fingerprint, package: &Package<'_>, group: &Group) -> Vec<String> {
    let name = &group.name;
    let mut warnings = Vec::new();
    for folder in fingerprint.uncovered(package, group) {
        warnings.push(format!(
            "the record of the group `{name}` does not cover the headers in {folder}, so an edit \
             there goes unnoticed; run `cargo gpu-build prebuild`"
        ));
    }
    let variables = join(fingerprint.variables(), " and ");
    if !variables.is_empty() {
        warnings.push(format!(
            "the group `{name}` was prebuilt with {variables} set, so only builds that set the \
             same can use it"
        ));
    }
    warnings
}
