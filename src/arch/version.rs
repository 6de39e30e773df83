//! `major.minor` numbers, one type for each meaning, because they are so often confused.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

macro_rules! dotted {
    ($(#[$doc:meta])* $name:ident, $what:literal, $example:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub struct $name {
            /// The number before the dot.
            pub major: u32,
            /// The number after the dot.
            pub minor: u32,
        }

        impl $name {
            /// The number `major.minor`.
            pub const fn new(major: u32, minor: u32) -> Self {
                Self { major, minor }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}.{}", self.major, self.minor)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                let number = |part: &str| part.parse::<u16>().ok().map(u32::from);
                let parts = text.trim().split_once('.');
                parts.and_then(|(a, b)| Some(Self::new(number(a)?, number(b)?))).ok_or_else(|| {
                    Error::config(format!("`{text}` is not {}", $what))
                        .help(concat!("write it like ", $example))
                })
            }
        }
    };
}

dotted! {
    /// A GPU's compute capability.
    ///
    /// ```
    /// use gpu_build::{Capability, Gpu};
    /// assert_eq!("RTX 3080".parse::<Gpu>()?.capability(), Capability::new(8, 6));
    /// # Ok::<(), gpu_build::Error>(())
    /// ```
    Capability, "a compute capability", "8.6"
}

dotted! {
    /// A release of the CUDA toolkit.
    ///
    /// ```
    /// use gpu_build::CudaVersion;
    /// assert!("12.9".parse::<CudaVersion>()? < CudaVersion::new(13, 0));
    /// # Ok::<(), gpu_build::Error>(())
    /// ```
    CudaVersion, "a CUDA release", "13.0"
}

dotted! {
    /// A version of the PTX language. A driver compiles PTX only up to the version it knows.
    ///
    /// ```
    /// assert_eq!(gpu_build::PtxVersion::new(9, 0).to_string(), "9.0");
    /// ```
    PtxVersion, "a PTX version", "9.0"
}
