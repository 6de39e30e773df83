//! The toolkits that `cargo gpu-build toolkit install` keeps. Later releases must read this layout:
//!
//! ```text
//! <home>/toolkits/<release>/                 a conda prefix, or pip's --target folder
//! <home>/toolkits/changed                    rewritten by each install and removal
//! ```

use std::path::{Path, PathBuf};

use semver::{Op, VersionReq};

use super::layout::nvcc_under;
use crate::arch::CudaVersion;
use crate::arch::tables;
use crate::sys::env::Env;
use crate::sys::files::{children, file_name};

/// The release to use when nobody names one: every CUDA 13 driver takes its PTX.
pub const DEFAULT: CudaVersion = CudaVersion::new(13, 0);

/// One installed toolkit.
#[derive(Debug)]
pub struct Installed {
    /// Its release.
    pub release: CudaVersion,
    /// Its nvcc.
    pub nvcc: PathBuf,
}

/// The folder that holds them.
pub fn folder(env: &Env) -> Option<PathBuf> {
    Some(env.home()?.join("toolkits"))
}

/// The file that tells build scripts to choose their toolkit again.
pub fn stamp(folder: &Path) -> PathBuf {
    folder.join("changed")
}

/// The installed toolkits, the preferred one first.
pub fn list(env: &Env, requirement: Option<&VersionReq>) -> Vec<Installed> {
    let open = |folder: PathBuf| {
        Some(Installed { release: file_name(&folder).parse().ok()?, nvcc: nvcc_under(&folder)? })
    };
    let mut found: Vec<Installed> =
        folder(env).iter().flat_map(|f| children(f)).filter_map(open).collect();
    found.sort_by_cached_key(|toolkit| std::cmp::Reverse(preference(toolkit.release, requirement)));
    found
}

/// The release to install for `requirement`.
pub fn choose(requirement: Option<&VersionReq>) -> Option<CudaVersion> {
    let Some(requirement) = requirement else { return Some(DEFAULT) };
    let known = tables::releases().iter().map(|release| release.version);
    let admitted = |release: &CudaVersion| {
        let (major, minor) = (release.major.into(), release.minor.into());
        let exists = *release >= super::OLDEST && *release != CudaVersion::new(12, 7);
        let named = requirement.comparators.iter().filter_map(|comparator| comparator.patch);
        let mut patches = named.chain([0, 999]);
        exists
            && patches.any(|patch| requirement.matches(&semver::Version::new(major, minor, patch)))
    };
    known
        .chain(named(requirement))
        .filter(admitted)
        .max_by_key(|&release| preference(release, Some(requirement)))
}

/// The release that the requirement names, then the default, then the newest.
fn preference(release: CudaVersion, requirement: Option<&VersionReq>) -> (bool, bool, CudaVersion) {
    (requirement.and_then(named) == Some(release), release == DEFAULT, release)
}

fn named(requirement: &VersionReq) -> Option<CudaVersion> {
    let first = requirement.comparators.first()?;
    let version = CudaVersion::new(first.major.try_into().ok()?, first.minor?.try_into().ok()?);
    matches!(first.op, Op::Caret | Op::Tilde | Op::Exact | Op::Wildcard).then_some(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_picks_the_release_it_names_then_the_default_then_the_newest() {
        for (requirement, release) in [
            ("12.2", Some("12.2")),
            ("12", Some("12.9")),
            (">=12.4", Some("13.0")),
            (">=13.1", Some("13.5")),
            ("~13.9", Some("13.9")),
            ("=13.0.88", Some("13.0")),
            ("<12", None),
        ] {
            let chosen = choose(Some(&requirement.parse().unwrap())).map(|v| v.to_string());
            assert_eq!(chosen.as_deref(), release, "{requirement}");
        }
    }
}
