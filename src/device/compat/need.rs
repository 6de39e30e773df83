//! Why a driver must be at least so new.

use std::fmt;

use super::driver::{Driver, toolkit_for};
use crate::arch::{CudaVersion, PtxVersion};

/// CUDA's error for a driver that is older than the runtime.
pub(super) const DRIVER_TOO_OLD: u32 = 35;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DriverNeed {
    pub driver: Driver,
    pub cause: Cause,
}

/// Of two that need one driver, the later is what a program meets first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    /// The GPU itself, by its generation.
    Gpu(&'static str),
    LargeParameters,
    Concat,
    Zstd,
    TileIr(CudaVersion),
    Ptx(PtxVersion),
    /// Device code from this major release.
    Toolkit(u32),
    /// One of NVIDIA's libraries for this major release.
    Library {
        name: String,
        major: u32,
    },
    /// The CUDA runtime, and the file that holds it.
    Runtime {
        release: String,
        file: String,
    },
    /// A function of the driver, and the file that imports it.
    Function {
        name: String,
        file: String,
    },
}

impl DriverNeed {
    /// Why the older `driver` will not do.
    pub fn unmet_by(&self, driver: Driver) -> String {
        format!("{} needs driver {}, and this is {driver}", self.cause, self.driver)
    }

    /// What helps, other than a newer driver than `driver`.
    pub fn remedy(&self, driver: Driver) -> String {
        match &self.cause {
            Cause::Function { name, .. } => {
                format!("do without {name}, or look it up with cuGetProcAddress when it runs")
            }
            Cause::Runtime { .. } | Cause::Library { .. } => {
                format!("link the libraries of {}", toolkit_for(driver))
            }
            Cause::LargeParameters => "pass the large parameters through a pointer".into(),
            Cause::Zstd => "build with `compress = \"speed\"`".into(),
            Cause::Concat => "build without --concat".into(),
            Cause::Gpu(_) => "use an older GPU".into(),
            Cause::Toolkit(_) | Cause::Ptx(_) | Cause::TileIr(_) => {
                format!("build with {}", toolkit_for(driver))
            }
        }
    }

    /// The CUDA error that an older driver gives, if that is known.
    pub(super) fn error(&self) -> Option<u32> {
        matches!(self.cause, Cause::Toolkit(_) | Cause::Runtime { .. }).then_some(DRIVER_TOO_OLD)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpu(generation) => write!(f, "a GPU of the {generation} generation"),
            Self::LargeParameters => f.write_str("a kernel with over 4 kB of parameters"),
            Self::Concat => f.write_str("an image that --concat joined"),
            Self::Zstd => f.write_str("zstd compression"),
            Self::TileIr(version) => write!(f, "Tile IR {version}"),
            Self::Ptx(version) => write!(f, "PTX {version}"),
            Self::Toolkit(major) => write!(f, "code from CUDA {major}"),
            Self::Library { name, major } => write!(f, "CUDA {major}'s {name}"),
            Self::Runtime { release, file } => write!(f, "the CUDA {release} runtime in {file}"),
            Self::Function { name, file } => write!(f, "the call of {name} in {file}"),
        }
    }
}
