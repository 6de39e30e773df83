//! Holds each record against the package, as a user's build will, and tells its authors the result.

use std::collections::BTreeSet;
use std::path::Path;

use super::fingerprint::Fingerprint;
use super::library_platform::LibraryPlatform;
use super::miss::Reason;
use super::order::{GroupStatus, Order};
use super::package::Package;
use super::paths::{Portable, Spelling, is_private};
use super::record::Record;
use super::variants;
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
    let has_platforms = !package.keys.prebuilt_platforms.is_empty();
    if is_library && !has_platforms && !order.check && !order.types_only {
        status.warnings.push(format!(
            "the group `{name}` is a static library, whose host code depends on the platform: it \
             is not prebuilt, and compiles as usual. To store it, set `prebuilt-platforms`"
        ));
    }
    if !status.has_record {
        return status;
    }
    status.warnings.append(build_warnings);

    let place = if order.check { folder.to_owned() } else { order.staged() };
    match whole_record(package, group, name, &place, folder) {
        Err(reason) => status.stale = Some(reason.to_string()),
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

/// The same for one platform of a static library. `passed_over` says why this run did not build it.
pub(crate) fn library(
    order: &Order,
    package: &Package<'_>,
    group: &Group,
    platform: &LibraryPlatform,
    folder: &Path,
    passed_over: Option<&str>,
) -> GroupStatus {
    let name = platform.record_name(&group.name);
    let mut status = GroupStatus {
        group: name.clone(),
        folder: folder.to_owned(),
        has_record: true,
        stale: None,
        warnings: Vec::new(),
        inputs: BTreeSet::new(),
    };
    let place = if order.check { folder.to_owned() } else { order.staged() };
    match (whole_record(package, group, &name, &place, folder), passed_over) {
        (Err(reason), None) => status.stale = Some(reason.to_string()),
        (Err(reason), Some(why)) => {
            let state = if Record::path(folder, &name).exists() {
                format!("out of date ({reason})")
            } else {
                "missing".to_owned()
            };
            status.warnings.push(format!(
                "the library `{name}` is {state}, and cannot be built here: {why}. Run `cargo \
                 gpu-build prebuild` where it can; the other platforms stay"
            ));
        }
        (Ok(record), _) => {
            status.inputs = record.fingerprint.inputs();
            status.warnings.extend(limits(&record.fingerprint, package, group));
            status.warnings.extend(library_limit(&record, &name));
        }
    }
    status
}

fn library_limit(record: &Record, name: &str) -> Option<String> {
    let Some(library) = &record.library else {
        return Some(format!("the library `{name}` compiles as usual: {}", Reason::DeviceRuntime));
    };
    (!library.host_flags.is_empty()).then(|| {
        format!(
            "the library `{name}` was prebuilt with CPPFLAGS or CXXFLAGS that could change its code, so \
             only builds that set the same can use it"
        )
    })
}

/// The variant of the record `name` in `place` that is current, and none of whose files is damaged.
fn whole_record(
    package: &Package<'_>,
    group: &Group,
    name: &str,
    place: &Path,
    folder: &Path,
) -> Result<Record, Reason> {
    variants::first_fit(place, name, |name| whole_variant(package, group, name, place, folder))
}

fn whole_variant(
    package: &Package<'_>,
    group: &Group,
    name: &str,
    place: &Path,
    folder: &Path,
) -> Result<Record, Reason> {
    let record = Record::read(place, name)?;
    if !record.hosted.is_empty() && package.keys.prebuilt_url.is_none() {
        return Err(Reason::NoUrl);
    }
    for file in record.file_names() {
        record.load(place, name, file)?;
    }
    record.check(package, group, folder).map_err(Reason::Stale)?;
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
    let portable = Portable::new(package, group, Spelling::Current);
    if let Some(file) = fingerprint.inputs().iter().find(|name| is_private(name)) {
        warnings.push(format!(
            "the group `{name}` reads {}, which is outside the package, so only machines that have \
             it there can use it",
            portable.shown(file)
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
