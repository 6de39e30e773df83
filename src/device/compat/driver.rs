//! Driver versions.

use std::fmt;
use std::str::FromStr;

use crate::arch::CudaVersion;
use crate::arch::tables::{self, Release};
use crate::error::{Error, Result};

/// The first driver that reads zstd-compressed images.
pub(crate) const ZSTD_DRIVER: u32 = 550;
/// The newest driver seen to refuse images joined by `--concat`.
pub(crate) const NO_CONCAT_DRIVER: u32 = 580;
/// The driver of the toolkit that introduced `--concat`.
pub(super) const CONCAT_DRIVER: u32 = 620;
/// The first driver that launches a kernel with over 4 kB of parameters, by the Programming Guide.
pub(super) const LARGE_PARAMETERS_DRIVER: u32 = 530;

/// A version of NVIDIA's driver. Only its branch matters for what it can load.
///
/// ```
/// use gpu_build::Driver;
/// assert_eq!("R580".parse::<Driver>()?, "580.65.06".parse()?);
/// # Ok::<(), gpu_build::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Driver {
    pub(crate) branch: u32,
}

crate::sys::text::serde_as_text!(Driver);

impl Driver {
    /// The newest release whose PTX this driver compiles.
    pub(crate) fn release(self) -> Option<&'static Release> {
        tables::releases().iter().rfind(|release| release.driver <= self.branch)
    }

    /// The first driver that runs machine code from this major release of CUDA.
    pub(crate) fn for_major(major: u32) -> Option<Self> {
        Self::for_release(CudaVersion::new(major, 0))
    }

    /// The driver that came with this release of CUDA.
    pub(crate) fn for_release(version: CudaVersion) -> Option<Self> {
        let release = tables::releases().iter().find(|release| release.version == version)?;
        Some(Self { branch: release.driver })
    }
}

/// Names the toolkits whose code `driver` runs in full.
pub(super) fn toolkit_for(driver: Driver) -> String {
    driver.release().map_or("an older toolkit".into(), |r| format!("CUDA {} or older", r.version))
}

impl FromStr for Driver {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.trim().trim_start_matches(['R', 'r']).split('.').map(str::parse::<u32>);
        let fault = |what: &str| Error::config(format!("`{text}` is {what}"));
        let branch = match numbers.collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[branch @ 100..10_000, ..]) => branch,
            Ok(&[major @ 1..30, ref rest @ ..]) => {
                let version = CudaVersion::new(major, rest.first().copied().unwrap_or(0));
                let release = tables::releases().iter().find(|release| release.version == version);
                return Err(fault("a CUDA version, not a driver version").help(match release {
                    Some(release) => format!("CUDA {version} came with driver {}", release.driver),
                    None => "write it like 580, R580 or 580.65.06".to_owned(),
                }));
            }
            _ => {
                return Err(
                    fault("not a driver version").help("write it like 580, R580 or 580.65.06")
                );
            }
        };
        // Windows numbers run ahead of their branch: 581.15 is R580.
        let known = Self { branch }.release().map(|release| release.driver);
        Ok(Self { branch: known.filter(|known| branch - known < 5).unwrap_or(branch) })
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "R{}", self.branch)
    }
}
