//! What a build is asked for.

use std::path::Path;

use super::symbols::StrongSymbols;
use crate::device::fatbin::Image;
use crate::plan::targets::Lists;
use crate::prebuilt::{self, Policy};
use crate::settings::conditions::{Covered, Fallbacks};
use crate::settings::{Group, PackageKeys};
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::toolkit::catalog::Catalog;

/// What a build is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    /// The kernels of a program. The policy says whether they may come from the prebuilt folder.
    Build(Policy),
    /// Only the types of typed groups, which the compiler's front end reads.
    Types,
    /// The kernels that the prebuilt folder is to hold.
    Prebuild,
}

impl Goal {
    pub fn policy(self) -> Policy {
        match self {
            Self::Build(policy) => policy,
            Self::Types | Self::Prebuild => Policy::Off,
        }
    }

    pub fn makes_kernels(self) -> bool {
        self != Self::Types
    }
}

/// What to build.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub goal: Goal,
    pub package: &'a PackageKeys,
    pub groups: &'a [Group],
    pub env: &'a Env,
    /// The folder that paths start from.
    pub root: &'a Path,
    /// Where the program will run, and where it is built.
    pub target: &'a Platform,
    pub host: &'a Platform,
    pub debug: bool,
    /// Whether a list of targets in the environment wins over the package's.
    pub variables_win: bool,
    /// Stands in for the package's folder in symbol names.
    pub identity: &'a str,
    /// The folder of generated sources, whose path must not reach the output.
    pub generated: Option<&'a Path>,
    /// What the same build script has built before.
    pub earlier: &'a Totals,
}

/// What several builds for one program add up to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    /// These count against `max-size` together.
    pub images: Vec<Image>,
    pub symbols: StrongSymbols,
    pub covered: Covered,
}

impl<'a> Request<'a> {
    /// What the prebuilt folder's records are held against.
    pub fn for_prebuilt(&self) -> prebuilt::Package<'a> {
        prebuilt::Package {
            keys: self.package,
            root: self.root,
            generated: self.generated,
            env: self.env,
        }
    }

    pub fn lists(&self, catalog: &'a Catalog) -> Lists<'a> {
        let Self { env, debug, variables_win, .. } = *self;
        Lists { catalog, env, tegra: self.target.is_aarch64(), debug, variables_win }
    }

    pub(super) fn fallbacks(&self) -> Fallbacks<'a> {
        match self.goal {
            Goal::Build(_) => Fallbacks::IfNeeded(&self.earlier.covered),
            // Some other build may need either of a group and its fallback.
            Goal::Types | Goal::Prebuild => Fallbacks::Always,
        }
    }

    pub(super) fn nvcc_platform(&self) -> &'a Platform {
        self.target.for_nvcc(self.host)
    }
}
