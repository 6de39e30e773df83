//! Builds CUDA fat binaries from a build script: cached, verified, and with no GPU.
//!
//! ```toml
//! [build-dependencies]
//! gpu-build = { path = "../gpu-build", default-features = false } # or `git`
//!
//! [package.metadata.gpu-build]
//! archs = "80 86 90 120"
//! ```
//!
//! In `build.rs`:
//!
//! ```no_run
//! gpu_build::run();
//! ```
//!
//! Every `.cu` file under `kernels/` or `src/` is now a fatbin. After
//! `include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"))`, `kernels/saxpy.cu` is `kernels::SAXPY`,
//! and `kernels::SAXPY.bytes()` is what `cuModuleLoadData` takes.
//!
//! [`Build`] takes the same settings in code. [`Inventory`] lists the device code in any file,
//! and predicts which GPUs and drivers run it.
//!
//! The [tutorial](manual::tutorial) goes from an empty crate to a published one, and the
//! [manual] has the rest.

// Some of the library serves only the command.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]
// The house rules in clippy.toml.
#![cfg_attr(
    not(test),
    warn(
        clippy::disallowed_methods,
        clippy::print_stdout,
        clippy::print_stderr,
        clippy::dbg_macro
    )
)]
// The fuzzers reach private items.
#![cfg_attr(fuzzing, allow(missing_docs))]

mod arch;
mod bindings;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod cpp;
mod device;
mod engine;
mod error;
mod host_object;
mod interface;
mod pipeline;
// Its listings are parts of users' crates, so they cannot run as doctests.
mod introspect;
#[cfg(all(doc, not(doctest)))]
pub mod manual;
mod nvcc;
mod parts;
mod pinned;
mod plan;
mod prebuilt;
#[cfg(feature = "cli")]
mod program;
mod script;
mod settings;
mod sys;
#[cfg(test)]
mod testing;
mod toolkit;

pub use arch::{Arch, Capability, CudaVersion, Gpu, ImageKind, PtxVersion};
pub use device::compat::{Driver, Outcome, Verdict};
pub use device::fatbin::{Compression, Image, Inventory, Module};
pub use error::{Error, ErrorKind, Result};
pub use pipeline::report::{Artifact, Report};
pub use script::builder::Build;
pub use script::probe::Probe;
pub use settings::{Compress, Cudart, Family, FastCompile, Output, Typed};

/// Builds what `[package.metadata.gpu-build]` describes. On failure it prints the error and ends
/// the build script.
///
/// ```no_run
/// // The whole of `main` in build.rs:
/// gpu_build::run();
/// ```
pub fn run() {
    Build::new().run();
}

/// [`run`], returning the result.
///
/// ```no_run
/// let report = gpu_build::try_run()?;
/// println!("built {} files", report.artifacts().len());
/// # Ok::<(), gpu_build::Error>(())
/// ```
pub fn try_run() -> Result<Report> {
    Build::new().try_run()
}

/// Finds the toolkit and the targets, and compiles nothing. On failure it prints the error and
/// ends the build script.
///
/// ```no_run
/// let probe = gpu_build::probe();
/// if probe.toolkit_version() >= Some((12, 8)) {
///     println!("cargo:rustc-cfg=has_fp4");
/// }
/// let has_ampere = probe.targets().iter().any(|target| target.capability().major >= 8);
/// ```
pub fn probe() -> Probe {
    try_probe().unwrap_or_else(|error| script::cargo::fail(&error))
}

/// [`probe`], returning the error.
///
/// ```no_run
/// if gpu_build::try_probe().is_ok() {
///     gpu_build::run();
/// }
/// ```
pub fn try_probe() -> Result<Probe> {
    script::probe::run()
}

/// The private parsers, for `tests/fuzz`. This exists only under `cargo fuzz`.
#[cfg(fuzzing)]
pub mod fuzzing {
    pub use crate::arch::{ArchList, Supported};
    pub use crate::cpp::{items, lowered, regions, stub, tokens};
    pub use crate::device::fatbin::cubin_kernels;
    pub use crate::device::ptx;
    pub use crate::device::symbol;
    pub use crate::nvcc::{depfile, dryrun};

    /// Where an image's stored bytes end, in its file.
    pub fn end_of(image: &crate::Image) -> u64 {
        image.payload.stored.end
    }

    /// Works out the types of lowered code, and drops them.
    pub fn read_lowered_types(text: &str) {
        crate::introspect::lowered::Lowered::default().read(text, &Default::default());
    }
}
