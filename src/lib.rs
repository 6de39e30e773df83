//! Builds CUDA fat binaries from a build script: cached, verified, and with no GPU.
//!
//! ```toml
//! [build-dependencies]
//! gpu-build = { version = "0.1", default-features = false }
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
//! and predicts which GPUs and drivers run it. The manual is in the package's `docs` folder.

mod arch;
mod bindings;
mod builder;
mod cache;
mod cargo;
mod compat;
mod config;
mod env;
mod error;
mod exec;
mod fatbin;
mod files;
mod json;
mod nvcc;
mod pipeline;
mod plan;
mod platform;
mod report;
mod sorted;
mod sync;
mod template;
#[cfg(test)]
mod testing;
mod text;
mod toolkit;
mod verify;
mod version;

pub use arch::{Arch, Gpu, ImageKind};
pub use builder::Build;
pub use compat::{Driver, Outcome, Verdict};
pub use config::{Compress, Cudart, FastCompile, Output};
pub use error::{Error, ErrorKind, Result};
pub use fatbin::{Compression, Image, Inventory, Module};
pub use report::{Artifact, Report};
pub use version::{Capability, CudaVersion, PtxVersion};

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

/// What `cargo-gpu-build` and this package's tests need beyond the API. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::arch::{ArchList, Offer, Targets, tables};
    pub use crate::cache::Store;
    pub use crate::config::manifest;
    pub use crate::env::Env;
    pub use crate::error::IoContext;
    pub use crate::exec::signal;
    pub use crate::fatbin::{KernelInfo, cubin_kernels, ptx};
    pub use crate::files::{Scratch, children, file_name, resolve, write_if_changed};
    pub use crate::nvcc::{depfile, dryrun};
    pub use crate::pipeline::script::{
        COMMANDS_FILE, FOLDER, PROGRESS_VARIABLE, REPORT_FILE, REPORT_VARIABLE, USAGE_FAULT,
    };
    pub use crate::plan::link::{STUB_HELP, driver_library};
    pub use crate::platform::Platform;
    pub use crate::report::SCHEMA;
    pub use crate::template::fill;
    pub use crate::text::{join, number_after, rows, size};
    pub use crate::toolkit::{OLDEST, Toolkit, ask, discover, gpus, host, installed};
    pub use crate::verify::{difference, images, list as cuobjdump_images};
}
