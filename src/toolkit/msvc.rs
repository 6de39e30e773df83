//! Picks an older MSVC toolset where Visual Studio's default is too new for the toolkit.
//!
//! Toolsets lie side by side, in `VC/Tools/MSVC/14.NN.build`, and `_MSC_VER` is then 19NN.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::sys::files::{children, file_name};
use crate::sys::text::number_after;

/// A toolset to use in place of the default one.
pub(super) struct OlderToolset {
    /// Its cl.exe.
    pub compiler: PathBuf,
    /// The default one's variables, changed to name this one.
    pub env: Vec<(OsString, OsString)>,
    pub note: String,
}

/// The newest toolset whose `_MSC_VER` is at most `limit`, if that of `compiler` is above it.
pub(super) fn older(
    compiler: &Path,
    env: &[(OsString, OsString)],
    limit: u32,
) -> Option<OlderToolset> {
    let is_toolset =
        |folder: &&Path| folder.parent().is_some_and(|parent| parent.ends_with("MSVC"));
    let current = compiler.ancestors().find(is_toolset)?;
    if msc_ver(current)? <= limit {
        return None;
    }
    let program = compiler.strip_prefix(current).ok()?;
    let fits = |toolset: &PathBuf| {
        msc_ver(toolset).is_some_and(|version| version <= limit) && toolset.join(program).is_file()
    };
    let chosen = children(current.parent()?).into_iter().rfind(fits)?;
    let old = file_name(current);
    let new = file_name(&chosen);
    // PATH, INCLUDE and LIB name the toolset too.
    let mut changed = Vec::new();
    for (name, value) in env {
        changed.push((name.clone(), value.to_string_lossy().replace(old, new).into()));
    }
    Some(OlderToolset {
        compiler: chosen.join(program),
        env: changed,
        note: format!("MSVC {old} is too new for this toolkit; using {new} instead"),
    })
}

fn msc_ver(toolset: &Path) -> Option<u32> {
    let minor = number_after(file_name(toolset), "14.")?.split('.').next()?;
    Some(1900 + minor.parse::<u32>().ok()?)
}
