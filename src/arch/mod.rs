//! Targets, the GPUs behind them, and the lists that people write.

mod gpu;
mod list;
mod lspci;
mod product_name;
mod resolve;
pub mod tables;
#[cfg(test)]
mod tests;
mod version;

use std::fmt;
use std::str::FromStr;

pub use gpu::Gpu;
pub use list::ArchList;
pub use resolve::{Supported, Targets};
pub use version::{Capability, CudaVersion, PtxVersion};

use crate::error::{Error, Result};

/// A compilation target: a compute capability with an optional `a` or `f`.
///
/// ```
/// let arch: gpu_build::Arch = "sm_90a".parse()?;
/// assert_eq!(arch.to_string(), "90a");
/// assert_eq!(arch.capability().major, 9);
/// # Ok::<(), gpu_build::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    pub(crate) capability: Capability,
    pub(crate) variant: Variant,
}

/// In the order in which the driver prefers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Variant {
    Plain,
    /// `f`: later members of the same family.
    Family,
    /// `a`: this capability alone.
    Specific,
}

/// The form that device code takes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ImageKind {
    /// Machine code.
    Cubin,
    /// Assembly text that the driver compiles when it loads the module.
    Ptx,
    /// Input for link-time optimisation, which no driver loads.
    Lto,
}

crate::sys::text::serde_as_text!(Arch, Gpu, Capability, CudaVersion);

impl Arch {
    pub(crate) const fn plain(capability: Capability) -> Self {
        Self { capability, variant: Variant::Plain }
    }

    /// From the number in `sm_86`.
    pub(crate) const fn numbered(number: u32, variant: Variant) -> Self {
        Self { capability: Capability::new(number / 10, number % 10), variant }
    }

    /// The compute capability, without the suffix.
    pub fn capability(self) -> Capability {
        self.capability
    }

    /// The number in `sm_86`.
    pub(crate) fn number(self) -> u32 {
        self.capability.major * 10 + self.capability.minor
    }

    pub(crate) fn is_plain(self) -> bool {
        self.variant == Variant::Plain
    }

    /// nvcc's name for the image of this kind, such as `compute_80`.
    pub(crate) fn image(self, kind: ImageKind) -> String {
        match kind {
            ImageKind::Cubin => format!("sm_{self}"),
            ImageKind::Ptx => format!("compute_{self}"),
            ImageKind::Lto => format!("lto_{self}"),
        }
    }

    /// Whether a GPU can run an image of this kind and target, given a new enough driver.
    pub(crate) fn runs_on(self, kind: ImageKind, gpu: Capability) -> bool {
        let own = self.capability;
        // Tegra parts share machine code with nothing else.
        let in_family = own.major == gpu.major
            && own.minor <= gpu.minor
            && !tables::is_tegra(own)
            && !tables::is_tegra(gpu);
        match (kind, self.variant) {
            (ImageKind::Lto, _) => false,
            (ImageKind::Ptx, Variant::Plain) => own <= gpu,
            (_, Variant::Specific) => own == gpu,
            _ => own == gpu || in_family,
        }
    }
}

/// Refuses the ways to write a target that would otherwise be read as something else.
fn check_spelling(text: &str) -> Result<()> {
    let text = text.trim();
    let bare = text
        .trim_start_matches(['>', '<', '=', '≥', '≤', '^', '~', ' '])
        .trim_end_matches(['+', '*']);
    if bare != text && !bare.is_empty() {
        return Err(Error::config(format!("`{text}` is a range, not a target or a GPU")).help(
            format!(
                "write {bare}: the PTX that a list implies serves later GPUs, and `min-arch` \
                 drops earlier ones"
            ),
        ));
    }
    if let Some(arch) = from_cuda_arch_macro(text) {
        return Err(Error::config(format!("`{text}` is a value of __CUDA_ARCH__, not a target"))
            .help(format!("write {arch}; for a GPU of that number, give its whole name")));
    }
    Ok(())
}

/// The known target for which `__CUDA_ARCH__` is `text`: 86 for `860`.
fn from_cuda_arch_macro(text: &str) -> Option<Arch> {
    let value: u32 = text.trim_end_matches(['a', 'f']).parse().ok()?;
    let arch = Arch::numbered(value / 10, Variant::Plain);
    let is_known = tables::chip(arch.capability).is_some();
    (value >= 500 && value.is_multiple_of(10) && is_known).then_some(arch)
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.variant {
            Variant::Plain => "",
            Variant::Family => "f",
            Variant::Specific => "a",
        };
        write!(f, "{}{}{suffix}", self.capability.major, self.capability.minor)
    }
}

impl fmt::Debug for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{self}")
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let prefixes = ["sm_", "sm-", "sm", "compute_"];
        let rest = prefixes.iter().find_map(|prefix| lower.strip_prefix(prefix)).unwrap_or(&lower);
        let (number, variant) = match (rest.strip_suffix('a'), rest.strip_suffix('f')) {
            (Some(number), _) => (number, Variant::Specific),
            (_, Some(number)) => (number, Variant::Family),
            _ => (rest, Variant::Plain),
        };
        check_spelling(rest)?;
        let fault = Error::config(format!("`{text}` is not a target"));
        let digits_only = number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        match (number.parse::<u32>(), number.parse::<Capability>()) {
            (Ok(n @ 10..1000), _) if digits_only => Ok(Self::numbered(n, variant)),
            (Ok(n @ 1..10), _) => Err(fault.help(format!("did you mean {n}.0?"))),
            (_, Ok(capability)) if digits_only && capability.major > 0 && capability.minor < 10 => {
                Ok(Self { capability, variant })
            }
            _ => Err(fault.help("write it like 86, 8.6, sm_86 or 90a")),
        }
    }
}

impl fmt::Display for ImageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cubin => "cubin",
            Self::Ptx => "ptx",
            Self::Lto => "lto",
        })
    }
}
