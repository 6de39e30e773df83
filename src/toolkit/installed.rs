//! The toolkits that `cargo gpu-build toolkit install` keeps. Later releases must read this layout:
//!
//! ```text
//! <home>/toolkits/<release>/                 a conda prefix, or pip's --target folder
//! <home>/toolkits/changed                    rewritten by each install and removal
//! <home>/runtimes/<release>/<triple>/        `lib`, and `include` with the header that names the release
//! ```

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use semver::{Op, VersionReq};

use super::Toolkit;
use super::glibc::GlibcConflict;
use super::layout::nvcc_under;
use crate::arch::CudaVersion;
use crate::arch::tables;
use crate::sys::env::Env;
use crate::sys::files::{children, file_name, resolve};
use crate::sys::platform::Platform;

/// The release to use when nobody names one: every CUDA 13 driver takes its PTX.
pub const DEFAULT: CudaVersion = CudaVersion::new(13, 0);

/// `DEFAULT`, or else the first release that compiles with this machine's glibc.
pub fn default_here(env: &Env) -> CudaVersion {
    oldest_working(env).max(DEFAULT)
}

fn oldest_working(env: &Env) -> CudaVersion {
    GlibcConflict::of_host_compiler(env).map_or(super::OLDEST, |conflict| conflict.fixed_in)
}

/// One installed toolkit.
#[derive(Debug)]
pub struct InstalledToolkit {
    /// Its release.
    pub release: CudaVersion,
    /// Its nvcc.
    pub nvcc: PathBuf,
}

/// The folder that holds them.
pub fn folder(env: &Env) -> Option<PathBuf> {
    Some(env.home()?.join("toolkits"))
}

/// Whether `toolkit` is one of them.
pub fn holds(toolkit: &Toolkit, env: &Env) -> bool {
    folder(env).is_some_and(|ours| toolkit.root().starts_with(resolve(&ours)))
}

/// The file that tells build scripts to choose their toolkit again.
pub fn stamp(folder: &Path) -> PathBuf {
    folder.join("changed")
}

/// The installed toolkits, the preferred one first.
pub fn list(env: &Env, requirement: Option<&VersionReq>) -> Vec<InstalledToolkit> {
    let open = |folder: PathBuf| {
        Some(InstalledToolkit {
            release: file_name(&folder).parse().ok()?,
            nvcc: nvcc_under(&folder)?,
        })
    };
    let mut found: Vec<InstalledToolkit> =
        folder(env).iter().flat_map(|f| children(f)).filter_map(open).collect();
    if found.len() > 1 {
        let oldest = oldest_working(env);
        found.sort_by_key(|toolkit| Reverse(preference(toolkit.release, requirement, oldest)));
    }
    found
}

/// The header that tells a runtime's release.
pub const RUNTIME_HEADER: &str = "cuda_runtime_api.h";

/// A CUDA runtime that was installed without a compiler.
#[derive(Debug)]
pub struct InstalledRuntime {
    /// Its release.
    pub release: CudaVersion,
    /// Its own folder, which has the name of the Rust target.
    pub root: PathBuf,
}

impl InstalledRuntime {
    /// Whether a program for `platform` can link it.
    pub fn is_for(&self, platform: &Platform) -> bool {
        self.root.ends_with(&platform.triple)
    }

    /// The folders with its libraries.
    pub fn lib_dirs(&self) -> Vec<PathBuf> {
        let folders = ["lib/x64", "lib/arm64", "lib"].map(|folder| self.root.join(folder));
        folders.into_iter().filter(|folder| folder.is_dir()).collect()
    }
}

/// The folder that holds the runtimes. `toolkits` is the one that holds the toolkits.
pub fn runtimes_folder(toolkits: &Path) -> PathBuf {
    toolkits.with_file_name("runtimes")
}

/// The installed runtimes, the newest first.
pub fn runtimes(env: &Env) -> Vec<InstalledRuntime> {
    let mut found = Vec::new();
    for top in folder(env).iter().flat_map(|toolkits| children(&runtimes_folder(toolkits))) {
        let Ok(release) = file_name(&top).parse() else { continue };
        found.extend(children(&top).into_iter().map(|root| InstalledRuntime { release, root }));
    }
    found.sort_by_key(|runtime| Reverse(runtime.release));
    found
}

/// The release to install for `requirement`.
pub fn choose(env: &Env, requirement: Option<&VersionReq>) -> Option<CudaVersion> {
    match requirement {
        Some(requirement) => best_match(requirement, oldest_working(env)),
        None => Some(default_here(env)),
    }
}

fn best_match(requirement: &VersionReq, oldest_working: CudaVersion) -> Option<CudaVersion> {
    let known = tables::releases().iter().map(|release| release.version);
    let admitted = |release: &CudaVersion| {
        let major = release.major.into();
        let minor = release.minor.into();
        let exists = *release >= super::OLDEST && *release != CudaVersion::new(12, 7);
        let named = requirement.comparators.iter().filter_map(|comparator| comparator.patch);
        let mut patches = named.chain([0, 999]);
        exists
            && patches.any(|patch| requirement.matches(&semver::Version::new(major, minor, patch)))
    };
    known
        .chain(named(requirement))
        .filter(admitted)
        .max_by_key(|&release| preference(release, Some(requirement), oldest_working))
}

/// One that works here comes first: the release that the requirement names, then the default, then
/// the newest.
fn preference(
    release: CudaVersion,
    requirement: Option<&VersionReq>,
    oldest_working: CudaVersion,
) -> impl Ord + use<> {
    let works = release >= oldest_working;
    let is_named = requirement.and_then(named) == Some(release);
    let is_default = release == oldest_working.max(DEFAULT);
    (works, is_named, is_default, release)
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
            let chosen = best_match(&requirement.parse().unwrap(), crate::toolkit::OLDEST);
            assert_eq!(chosen.map(|v| v.to_string()).as_deref(), release, "{requirement}");
        }
    }

    #[test]
    fn a_release_that_compiles_with_this_glibc_wins_if_the_requirement_admits_one() {
        for (requirement, release) in
            [(">=12.4", "13.2"), ("13.0", "13.2"), ("13.4", "13.4"), ("~13.0", "13.0")]
        {
            let chosen = best_match(&requirement.parse().unwrap(), CudaVersion::new(13, 2));
            assert_eq!(chosen.unwrap().to_string(), release, "{requirement}");
        }
    }
}
