//! The types of single settings.

use std::fmt;
use std::str::FromStr;

use super::layer::Layer;
use super::limits::MAX_NESTING;
use crate::arch::Arch;
use crate::arch::Capability;
use crate::error::{Error, Result};
use crate::sys::text::{choice, join, parse_size, serde_as_text};
use crate::toolkit::discover::parse_requirement;

/// One entry of `sources`.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(untagged, expecting = "expected a string")]
pub(crate) enum SourceSpec {
    /// A file, folder or glob, with `${VARIABLE}` expanded.
    Pattern(String),
    /// Exactly this file, whatever characters its name has.
    #[serde(skip)]
    File(String),
}

macro_rules! choices {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $text:literal $(| $alias:literal)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$each])* $variant,)*
        }

        serde_as_text!($name);

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                choice(text, &[$(($text, Self::$variant) $(, ($alias, Self::$variant))?),*])
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $text,)* })
            }
        }
    };
}

choices! {
    /// What a group's sources become; see [`crate::Build::output`].
    Output {
        /// One fat binary per source, for `cuModuleLoadData`. The default.
        Fatbin = "fatbin",
        /// One PTX text per source and target.
        Ptx = "ptx",
        /// One cubin per source and target.
        Cubin = "cubin",
        /// One static library with host code, linked into the program.
        StaticLib = "static-lib",
    }
}

choices! {
    /// How images are compressed; see [`crate::Build::compress`].
    Compress {
        /// Not at all.
        None = "none" | "false",
        /// Every image, with LZ4, which every driver reads.
        Speed = "speed",
        /// Every image, with zstd. It needs CUDA 12.8 and driver R550.
        Size = "size",
        /// `Size` where the toolkit and `min-driver` allow it, otherwise `Speed`.
        Auto = "auto" | "true",
    }
}

choices! {
    /// How the CUDA runtime is linked; see [`crate::Build::cudart`].
    Cudart {
        /// Into the program. The default for a static library.
        Static = "static",
        /// As a shared library.
        Shared = "shared",
        /// Not by gpu-build.
        None = "none",
    }
}

choices! {
    /// How much optimisation debug builds give up; see [`crate::Build::fast_compile`].
    FastCompile {
        /// A little.
        Min = "min",
        /// More.
        Mid = "mid",
        /// The most, for the shortest compile.
        Max = "max",
    }
}

choices! {
    /// Which bindings are made from the CUDA source; see [`crate::Build::typed`].
    Typed {
        /// Only the bytes and the kernels' names. The default.
        Off = "false",
        /// Types, constants and argument packs, with no dependency.
        Plain = "true",
        /// Those, and launch methods for cudarc.
        Cudarc = "cudarc",
    }
}

impl From<bool> for Typed {
    fn from(on: bool) -> Self {
        if on { Self::Plain } else { Self::Off }
    }
}

choices! {
    /// In which builds files are compiled in parts.
    Incremental {
        Never = "false",
        Always = "true",
        InDebugBuilds = "dev",
    }
}

impl Incremental {
    pub fn applies(self, is_debug_build: bool) -> bool {
        match self {
            Self::Never => false,
            Self::Always => true,
            Self::InDebugBuilds => is_debug_build,
        }
    }
}

impl From<bool> for Incremental {
    fn from(on: bool) -> Self {
        if on { Self::Always } else { Self::Never }
    }
}

/// Declares a wrapper that serde reads from text, with `$parse`.
macro_rules! parsed {
    ($name:ident($inner:ty) = $parse:ident) => {
        #[derive(Clone, Debug, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub(crate) struct $name(pub $inner);

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                $parse(&text).map(Self)
            }
        }
    };
}

parsed!(ByteSize(u64) = parse_size);
parsed!(Requirement(semver::VersionReq) = parse_requirement);
parsed!(Threads(u32) = parse_threads);

fn parse_threads(text: &str) -> Result<u32> {
    text.parse().map_err(|_| Error::config(format!("`{text}` is not a number of threads")))
}

/// A value of `types`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct RustType {
    pub path: String,
    /// Whether other groups have this entry too, so that this one need not use it.
    pub is_shared: bool,
}

impl TryFrom<String> for RustType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        // syn recurses for each of these, and has no limit of its own.
        if text.matches(['<', '(', '[', '{', '&', '*', '-', '!', '|', '=']).count() > MAX_NESTING {
            let message = format!("the Rust type {text:?} has more than {MAX_NESTING} parts");
            return Err(Error::config(message).help("name an alias of it"));
        }
        syn::parse_str::<syn::Type>(&text).map_err(|_| {
            Error::config(format!("{text:?} is not a Rust type"))
                .help("write its whole path, like \"half::f16\" or \"crate::Params\"")
        })?;
        Ok(Self { path: text.trim().to_owned(), is_shared: false })
    }
}

impl Layer for RustType {
    fn layer(&mut self, top: &Self) {
        self.clone_from(top);
    }
}

/// The targets that a define applies to, such as `<80` or `>=80, <100`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ArchRange(Vec<(&'static str, Capability)>);

impl ArchRange {
    /// A preprocessor condition on `value`, which is in the form of `__CUDA_ARCH__`.
    pub(crate) fn condition(&self, value: &str) -> String {
        let test = |(operator, at): &(&str, Capability)| {
            format!("{value} {operator} {}", at.major * 100 + at.minor * 10)
        };
        join(self.0.iter().map(test), " && ")
    }
}

serde_as_text!(ArchRange);

impl fmt::Display for ArchRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join(self.0.iter().map(|(operator, at)| format!("{operator}{at}")), ", "))
    }
}

impl FromStr for ArchRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bound = |part: &str| {
            let split =
                |operator: &'static str| Some((operator, part.trim().strip_prefix(operator)?));
            let (operator, rest) =
                [">=", "<=", "==", ">", "<"].into_iter().find_map(split).unwrap_or(("==", part));
            let arch =
                rest.trim_start_matches('=').parse::<Arch>().ok().filter(|arch| arch.is_plain())?;
            Some((operator, arch.capability()))
        };
        text.split(',').map(bound).collect::<Option<_>>().map(Self).ok_or_else(|| {
            Error::config(format!("`{text}` is not a range of targets"))
                .help("write it like \"<80\", \"90\" or \">=80, <100\", with no `a` or `f`")
        })
    }
}
