//! The platform that the Rust program is built for. It is data, so every plan is testable anywhere.

use std::env::consts;

/// A Rust target, as far as CUDA cares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Platform {
    /// The Rust target triple.
    pub triple: String,
    /// Whether the C runtime is linked statically.
    pub crt_static: bool,
}

impl Platform {
    /// The platform with this triple.
    pub fn new(triple: impl Into<String>) -> Self {
        Self { triple: triple.into(), crt_static: false }
    }

    /// The platform that this process runs on.
    pub fn host() -> Self {
        Self::new(match consts::OS {
            "windows" => format!("{}-pc-windows-msvc", consts::ARCH),
            "macos" => format!("{}-apple-darwin", consts::ARCH),
            os => format!("{}-unknown-{os}-gnu", consts::ARCH),
        })
    }

    /// Whether the host compiler is Microsoft's.
    pub fn is_msvc(&self) -> bool {
        self.triple.ends_with("-windows-msvc")
    }

    /// Whether the processor is 64-bit Arm, the only kind beside a Tegra GPU.
    pub fn is_aarch64(&self) -> bool {
        self.triple.starts_with("aarch64-")
    }

    /// Device code alone can go into a program for any platform. If CUDA has no host code for
    /// this one, nvcc compiles for the `host`.
    pub(crate) fn for_nvcc<'a>(&'a self, host: &'a Self) -> &'a Self {
        if self.no_host_code().is_some() { host } else { self }
    }

    /// Why CUDA host code cannot be built for this platform, if it cannot.
    pub fn no_host_code(&self) -> Option<&'static str> {
        let processor = self.triple.split('-').next().unwrap_or_default();
        let is_32_bit =
            ["i386", "i586", "i686", "arm", "thumb"].iter().any(|p| processor.starts_with(p));
        if self.triple.contains("-apple-") {
            Some("NVIDIA ships no CUDA runtime or driver for macOS")
        } else if is_32_bit || processor.contains("32") {
            Some("CUDA 12.0 removed 32-bit host code")
        } else if self.triple.contains("-windows-gnu") {
            Some("nvcc on Windows works only with Microsoft's compiler")
        } else if !(self.is_msvc() || self.triple.contains("-linux-"))
            || !matches!(processor, "x86_64" | "aarch64")
        {
            Some("the CUDA runtime exists only for Linux and Windows on x86-64 and aarch64")
        } else {
            None
        }
    }
}
