//! What the compilers looked at, in the form that a record needs.

use std::path::{Path, PathBuf};

use super::fingerprint::Observed;
use super::ownership::Ownership;
use super::platform;
use crate::engine::headers::{Doubt, HeaderTracker, Reads};
use crate::error::{Error, Result};
use crate::nvcc::group_inputs::Inputs;
use crate::plan::{Context, GroupPlan};
use crate::settings::sources::local;
use crate::sys::text::join;

pub(crate) fn observed(
    inputs: Inputs,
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
    let (paths, tracker) = (Reads::all_paths(&inputs.reads), HeaderTracker::new(context.root));
    let beside = paths.iter().filter_map(|path| Path::new(path).parent());
    // Where a header lies is this machine's business, so its name starts at the folder searched.
    let name = |path: &&str| {
        let inside =
            inputs.searched.iter().filter_map(|folder| Path::new(path).strip_prefix(folder).ok());
        let name = inside
            .max_by_key(|rest| rest.as_os_str().len())
            .filter(|_| Path::new(path).is_absolute());
        let last_parts = || {
            Path::new(path)
                .ancestors()
                .nth(4)
                .and_then(|top| Path::new(path).strip_prefix(top).ok())
                .filter(|_| Path::new(path).is_absolute())
        };
        join(
            name.or_else(last_parts)
                .unwrap_or(path.as_ref())
                .iter()
                .map(|part| part.to_string_lossy()),
            "/",
        )
    };
    Ok(Observed {
        names: paths
            .iter()
            .map(name)
            .chain(paths.iter().flat_map(|path| tracker.probes(path)))
            .collect(),
        any_name: inputs.doubts.iter().any(|(_, doubt)| *doubt == Doubt::UnknownHeaders),
        folders: inputs.searched.iter().map(Path::new).chain(beside).map(Path::to_owned).collect(),
        files: paths.iter().map(PathBuf::from).chain(inputs.named.clone()).collect(),
        ownership: Ownership::new(plan, context, inputs.searched.iter(), generated),
    })
}

/// Names the first lines of the group's own files that depend on the platform.
pub(crate) fn platform_warning(group: &str, seen: &Observed, root: &Path) -> Option<String> {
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
