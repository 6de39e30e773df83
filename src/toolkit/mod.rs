//! Finds the CUDA toolkit and the host compiler, and asks them what they can do.

pub mod catalog;
pub mod components;
pub mod discover;
pub mod facade;
pub mod glibc;
pub mod gpus;
pub mod grammar;
pub mod host;
pub mod installed;
pub mod jetson;
pub mod layout;
mod msvc;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use self::catalog::Catalog;
use self::grammar::Grammar;
use crate::arch::{Arch, CudaVersion};
use crate::error::{Error, Result};

use crate::sys::process::ask;
use crate::sys::text::number_after;

/// The oldest release that gpu-build drives.
pub const OLDEST: CudaVersion = CudaVersion::new(12, 0);

/// One installation of CUDA.
#[derive(Clone, Debug)]
pub struct Toolkit {
    /// The program to run: nvcc itself, or a script that wraps it.
    pub nvcc: PathBuf,
    /// The folder that holds the real nvcc and its helpers.
    pub bin: PathBuf,
    /// nvcc's version, such as 13.0.88.
    pub version: semver::Version,
    /// The targets that nvcc lists.
    pub archs: BTreeSet<Arch>,
    /// The path by which it was found, with links unresolved.
    found_as: PathBuf,
    /// A tree of links that makes it whole, where nvcc's own folder is only a part.
    tree: Option<PathBuf>,
    pub grammar: Grammar,
    /// Set if it was taken in place of the one that a variable names.
    pub note: Option<String>,
}

impl Toolkit {
    /// Asks the nvcc at `path` about itself. A facade's is taken for the one that it stands for.
    pub fn open(path: &Path) -> Result<Self> {
        let real = facade::real_nvcc(path);
        let path = real.as_deref().unwrap_or(path);
        let (nvcc, tree) = layout::follow(path);
        let fault = |what: String| Error::toolkit(format!("{} {what}", path.display()));
        let banner = ask(Command::new(&nvcc).arg("--version"))
            .map_err(|cause| fault(format!("does not run: {cause}")))?;
        let version =
            number_after(&banner, ", V").and_then(|text| text.parse::<semver::Version>().ok());
        let version = version
            .ok_or_else(|| fault("is not nvcc: `--version` names no CUDA release".into()))?;
        let help = ask(Command::new(&nvcc).arg("--help")).unwrap_or_default();
        // `--list-gpu-code` leaves out the `a` and `f` targets; the quoted values here have them.
        let quoted = help.split("'sm_").skip(1).filter_map(|rest| rest.split('\'').next());
        let archs = quoted.filter_map(|name| name.parse().ok()).collect();
        Ok(Self {
            bin: layout::real_bin(&nvcc),
            nvcc,
            version,
            archs,
            found_as: path.to_owned(),
            tree,
            note: None,
            grammar: Grammar::from_help(&help),
        })
    }

    /// The release, such as 13.0.
    pub fn release(&self) -> CudaVersion {
        CudaVersion::new(self.version.major as u32, self.version.minor as u32)
    }

    pub fn catalog(&self) -> Catalog {
        let device_query = self.tool("__nvcc_device_query");
        Catalog { release: self.release(), archs: self.archs.clone(), device_query }
    }

    /// A toolkit that exists only as data, for testing plans.
    #[cfg(test)]
    pub(crate) fn described(version: &str, archs: &str, options: &str) -> Self {
        Self {
            nvcc: "/cuda/bin/nvcc".into(),
            bin: "/cuda/bin".into(),
            version: version.parse().unwrap(),
            archs: archs.split(' ').map(|arch| arch.parse().unwrap()).collect(),
            found_as: "/cuda/bin/nvcc".into(),
            tree: None,
            note: None,
            grammar: Grammar::from_help(&options.replace(' ', " ()\n")),
        }
    }
}
