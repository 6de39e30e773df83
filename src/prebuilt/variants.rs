//! A group has several records if Cargo's features change its settings. The first has the usual
//! name, and each other that name with `@` and a label after it. Their fingerprints tell them apart.

use std::fs;
use std::path::Path;

use super::miss::Reason;
use super::record::{Record, SUFFIX};
use crate::error::{IoContext, Result};
use crate::sys::files::{children, file_name};

/// The name of a record, without its label.
pub(crate) fn base(name: &str) -> &str {
    name.split('@').next().unwrap_or(name)
}

/// The names of all records in `folder`.
pub(crate) fn records(folder: &Path) -> Vec<String> {
    let paths = children(folder);
    paths.iter().filter_map(|path| Some(file_name(path).strip_suffix(SUFFIX)?.to_owned())).collect()
}

/// `name`, and the names of its further variants in `folder`.
pub(super) fn names(folder: &Path, name: &str) -> Vec<String> {
    let further = records(folder).into_iter().filter(|other| other != name && base(other) == name);
    [name.to_owned()].into_iter().chain(further).collect()
}

/// The first variant of `name` that `open` accepts. `Err` is the fault of the one that comes nearest.
pub(super) fn first_fit(
    folder: &Path,
    name: &str,
    open: impl Fn(&str) -> Result<Record, Reason>,
) -> Result<Record, Reason> {
    let mut faults = Vec::new();
    for variant in names(folder, name) {
        match open(&variant) {
            Ok(record) => return Ok(record),
            Err(fault) => faults.push(fault),
        }
    }
    Err(faults.into_iter().min_by_key(|fault| fault.to_string().len()).expect("`name` was tried"))
}

/// Moves the records that one run `staged` to `merged`, but for those that are there already. One
/// whose name is taken gets `label`.
pub(crate) fn merge(staged: &Path, merged: &Path, label: &str) -> Result<()> {
    fs::create_dir_all(merged).cannot("create", merged)?;
    for name in records(staged) {
        let record = Record::path(staged, &name);
        let text = fs::read(&record).cannot("read", &record)?;
        let is_same =
            |other: &String| fs::read(Record::path(merged, other)).is_ok_and(|it| it == text);
        if names(merged, base(&name)).iter().any(is_same) {
            continue;
        }
        let is_taken = Record::path(merged, &name).exists();
        let new = if is_taken { format!("{}@{label}", base(&name)) } else { name.clone() };
        fs::rename(&record, Record::path(merged, &new)).cannot("move", &record)?;
        let files = staged.join(&name);
        if files.exists() {
            fs::rename(&files, merged.join(&new)).cannot("move", &files)?;
        }
    }
    Ok(())
}
