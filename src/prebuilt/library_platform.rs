//! The platforms for which static libraries are stored.

use std::fmt;

use crate::error::Result;
use crate::sys::platform::Platform;
use crate::sys::text::choice;

/// Ends the name of a platform whose objects are compiled with `/MT`, and not `/MD`.
const STATIC_CRT: &str = "+crt-static";

const PLATFORMS: [&str; 6] = [
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "x86_64-pc-windows-msvc",
    "x86_64-pc-windows-msvc+crt-static",
    "aarch64-pc-windows-msvc",
    "aarch64-pc-windows-msvc+crt-static",
];

/// A platform, as far as it decides an archive's bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LibraryPlatform(Platform);

impl LibraryPlatform {
    pub fn of(platform: &Platform) -> Self {
        // Only Microsoft's objects say which C runtime they are for.
        let crt_static = platform.crt_static && platform.is_msvc();
        Self(Platform { crt_static, ..platform.clone() })
    }

    pub fn parse(text: &str) -> Result<Self> {
        let name = choice(text, &PLATFORMS.map(|name| (name, name)))?;
        let triple = name.trim_end_matches(STATIC_CRT).to_owned();
        Ok(Self(Platform { triple, crt_static: name.ends_with(STATIC_CRT) }))
    }

    pub fn platform(&self) -> &Platform {
        &self.0
    }

    /// The name of a group's record for this platform. No group's own name has a dot.
    pub fn record_name(&self, group: &str) -> String {
        format!("{group}.{self}")
    }
}

impl fmt::Display for LibraryPlatform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0.triple, if self.0.crt_static { STATIC_CRT } else { "" })
    }
}
