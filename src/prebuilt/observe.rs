//! What the compilers looked at, in the form that a record needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::conditions::Conditions;
use super::fingerprint::Observed;
use super::ownership::{Owner, Ownership};
use crate::engine::headers::{Doubt, HeaderTracker};
use crate::engine::reads::Reads;
use crate::error::{Error, Result};
use crate::nvcc::group_inputs::Inputs;
use crate::plan::{Context, GroupPlan};
use crate::sys::stamp::Stamp;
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
    let mut searched = Vec::from_iter(inputs.searched.iter().map(PathBuf::from));
    // MSVC does not list its include path.
    searched.extend_from_slice(seen.ownership.toolkit_headers());
    searched.extend(context.toolkit.include_dir());
    for file in Reads::all_paths(&inputs.reads) {
        let path = Path::new(file);
        seen.files.insert(path.to_owned());
        // An `#include "..."` looks beside the file that has it.
        seen.folders.extend(path.parent().map(Path::to_owned));
        seen.names.insert(header_name(path, &searched));
        seen.names.extend(tracker.probes(file));
    }
    Ok(seen)
}

/// The longest name by which an `#include` could have asked for `path`. It starts below the
/// `searched` folders, since those lie elsewhere on other machines. A file under none of them was
/// named in full or lay beside its includer, where nothing can shadow it.
pub(super) fn header_name(path: &Path, searched: &[PathBuf]) -> String {
    let mut name = path;
    if path.is_absolute() {
        let inside = searched.iter().filter_map(|folder| path.strip_prefix(folder).ok());
        let longest = inside.max_by_key(|rest| rest.as_os_str().len());
        name = longest.or(path.file_name().map(Path::new)).unwrap_or(path);
    }
    join(name.iter().map(|part| part.to_string_lossy()), "/")
}

/// Fails if a file was saved after the build `began`: the record would have the new text's hash, and
/// perhaps the old text's code.
pub(super) fn check_unchanged(seen: &Observed, root: &Path, began: SystemTime) -> Result<()> {
    for file in &seen.files {
        let is_recent = Stamp::of(&root.join(file)).is_some_and(|stamp| stamp.changed_after(began));
        if is_recent && seen.ownership.owner(file) != Owner::Toolchain {
            let message = format!("{} changed while it was being compiled", file.display());
            return Err(Error::input(message).help("run `cargo gpu-build prebuild` again"));
        }
    }
    Ok(())
}

/// Names the first lines of the group's sources that depend on the platform.
pub(super) fn platform_warning(group: &str, conditions: &Conditions) -> Option<String> {
    const SHOWN: usize = 5;
    let uses = conditions.platform_macros.iter();
    let mut lines = Vec::from_iter(uses.map(|(name, place)| format!("{place} uses {name}")));
    if lines.len() > SHOWN {
        let more = lines.split_off(SHOWN).len();
        lines.push(format!("and {more} more"));
    }
    (!lines.is_empty()).then(|| {
        format!(
            "the group `{group}` could serve every platform, but {}; so it serves only those where \
             that is as on {}. If its device code and types are the same on all, set \
             `prebuilt-any-platform = true`",
            lines.join(", "),
            conditions.made_on
        )
    })
}
