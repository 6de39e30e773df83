//! New versions of glibc declare maths functions that the headers of older toolkits contradict.

use std::fmt;
use std::process::Command;

use crate::arch::CudaVersion;
use crate::sys::env::Env;
use crate::sys::process::ask;
use crate::sys::text::number_after;

/// A version of glibc whose headers older toolkits do not compile with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GlibcConflict {
    /// The number after `2.`.
    minor: u32,
    /// The functions that it added.
    functions: &'static [&'static str],
    /// The first release that is known to compile with it.
    pub fixed_in: CudaVersion,
}

/// The newest first.
const CONFLICTS: [GlibcConflict; 2] = [
    GlibcConflict { minor: 42, functions: &["rsqrt"], fixed_in: CudaVersion::new(13, 2) },
    GlibcConflict { minor: 41, functions: &["cospi", "sinpi"], fixed_in: CudaVersion::new(13, 0) },
];

impl GlibcConflict {
    /// That of the headers which the host compiler reads. They need not be the system's: conda's
    /// compilers bring their own.
    pub fn of_host_compiler(env: &Env) -> Option<Self> {
        if !cfg!(target_os = "linux") {
            return None;
        }
        let named = ["NVCC_CCBIN", "CUDAHOSTCXX", "CXX"].into_iter().find_map(|name| env.get(name));
        let named = named.unwrap_or_else(|| "c++".to_owned());
        // `CXX` may have a wrapper before the compiler, and flags after it.
        let mut words = named.split_whitespace();
        let mut command = Command::new(env.program(words.next()?)?);
        command.args(words).args(["-xc++", "-E", "-dM", "-include", "features.h", "/dev/null"]);
        let macros = ask(&mut command).ok()?;
        let minor: u32 = number_after(&macros, "#define __GLIBC_MINOR__")?.parse().ok()?;
        CONFLICTS.into_iter().find(|conflict| minor >= conflict.minor)
    }

    /// The one that a failed compile ran into.
    pub fn in_diagnostics(text: &str) -> Option<Self> {
        let is_named = |conflict: &Self| conflict.functions.iter().any(|name| text.contains(name));
        let is_clash = text.contains("exception specification is incompatible");
        CONFLICTS.into_iter().find(is_named).filter(|_| is_clash)
    }

    /// The cause and the ways out, for a user of `release`.
    pub fn advice(self, release: CudaVersion) -> String {
        let cause = format!(
            "{self} and later declare maths functions that the headers of CUDA {release} declare \
             differently"
        );
        let older =
            "build against an older glibc, as in a container or with conda-forge's compilers";
        let fixed = self.fixed_in;
        if release >= fixed {
            return format!("{cause}: {older}");
        }
        format!(
            "{cause}. Run `cargo gpu-build toolkit install {fixed}` and select it with `toolkit = \
             \"~{fixed}\"` or GPU_BUILD_TOOLKIT=~{fixed}; or {older}"
        )
    }
}

impl fmt::Display for GlibcConflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "glibc 2.{}", self.minor)
    }
}
