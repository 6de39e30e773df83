//! What the compilers looked at, in the form that a record needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::fingerprint::Observed;
use super::ownership::Ownership;
use super::platform;
use crate::engine::headers::{Doubt, HeaderTracker};
use crate::engine::reads::Reads;
use crate::error::{Error, Result};
use crate::nvcc::group_inputs::Inputs;
use crate::plan::{Context, GroupPlan};
use crate::settings::sources::local;
use crate::sys::text::join;

pub(super) fn observed(
    inputs: &Inputs,
    plan: &GroupPlan,
    context: &Context<'_>,
    generated: Option<&Path>,
) -> Result<Observed> {
    if let Some((source, _)) = inputs.doubts.iter().find(|(_, doubt)| *doubt == Doubt::Volatile) {
        return Err(Error::config(format!(
            "{source} uses the clock, or has the assembler read a file, so no record could tell \
             when it is out of date"
        ))
        .help("remove that, or set SOURCE_DATE_EPOCH for the clock"));
    }
    let tracker = HeaderTracker::new(context.root);
    let mut seen = Observed {
        files: inputs.named.clone(),
        folders: inputs.searched.iter().map(PathBuf::from).collect(),
        names: BTreeSet::new(),
        any_name: inputs.doubts.iter().any(|(_, doubt)| *doubt == Doubt::UnknownHeaders),
        ownership: Ownership::new(plan, context, inputs.searched.iter(), generated),
    };
    for file in Reads::all_paths(&inputs.reads) {
        let path = Path::new(file);
        seen.files.insert(path.to_owned());
        // An `#include "..."` looks beside the file that has it.
        seen.folders.extend(path.parent().map(Path::to_owned));
        seen.names.insert(header_name(path, &inputs.searched));
        seen.names.extend(tracker.probes(file));
    }
    Ok(seen)
}

/// The longest name by which an `#include` could have asked for `path`. It starts below the
/// `searched` folders, since those lie elsewhere on other machines.
pub(super) fn header_name(path: &Path, searched: &BTreeSet<String>) -> String {
    /// How many parts are kept of a path that is under none of them.
    const LAST_PARTS: usize = 4;
    let mut name = path;
    if path.is_absolute() {
        let inside = searched.iter().filter_map(|folder| path.strip_prefix(folder).ok());
        if let Some(longest) = inside.max_by_key(|rest| rest.as_os_str().len()) {
            name = longest;
        } else if let Some(top) = path.ancestors().nth(LAST_PARTS) {
            name = path.strip_prefix(top).unwrap_or(path);
        }
    }
    join(name.iter().map(|part| part.to_string_lossy()), "/")
}

/// Names the first lines of the group's own files that depend on the platform.
pub(super) fn platform_warning(group: &str, seen: &Observed, root: &Path) -> Option<String> {
    const SHOWN: usize = 5;
    let mut lines = Vec::new();
    for file in seen.files.iter().filter(|file| !seen.ownership.is_fixed(file)) {
        // A library that flags name is no text.
        let bytes = std::fs::read(root.join(file)).unwrap_or_default();
        if !bytes.contains(&0) {
            for (line, name) in platform::uses(&String::from_utf8_lossy(&bytes)) {
                lines.push(format!("{}:{line} uses {name}", local(root, file).display()));
            }
        }
    }
    if lines.len() > SHOWN {
        let more = lines.split_off(SHOWN).len();
        lines.push(format!("and {more} more"));
    }
    (!lines.is_empty()).then(|| {
        format!(
            "the group `{group}` was prebuilt for this platform and will serve every other, but \
             {}; make sure that its device code and types are the same on all",
            lines.join(", ")
        )
    })
}
