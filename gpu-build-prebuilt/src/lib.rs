//! Serves a crate's prebuilt CUDA kernels from its build script, so that its users need not
//! compile gpu-build. It can compile no kernel.
//!
//! ```toml
//! [features]
//! from-source = ["dep:gpu-build"]
//!
//! [build-dependencies]
//! gpu-build-prebuilt = { path = "../gpu-build/gpu-build-prebuilt" }
//! gpu-build = { path = "../gpu-build", default-features = false, optional = true }
//!
//! [package.metadata.gpu-build]
//! archs = "80 86 90 120"
//! prebuilt = "prebuilt"
//! ```
//!
//! In the `main` of `build.rs`:
//!
//! ```no_run
//! # #![allow(unexpected_cfgs)]
//! #[cfg(feature = "from-source")]
//! gpu_build::run();
//! #[cfg(not(feature = "from-source"))]
//! gpu_build_prebuilt::run();
//! ```
//!
//! `cargo gpu-build prebuild` fills the folder with the kernels, the generated Rust and an index.
//! This package checks that the sources and settings are still those that went into them, and
//! hands Cargo what gpu-build would have.

mod cargo;
mod digest;
mod download;
mod env;
mod error;
mod files;
mod index;
mod inputs;
mod manifest;
mod network;
mod select;
mod serve;
mod targets;
mod url;
mod watch;
mod workspace;

pub use error::Error;

/// Serves the prebuilt folder. If it does not fit this build, prints why and ends the build script.
#[expect(clippy::disallowed_methods, reason = "it ends the script")]
pub fn run() {
    if let Err(error) = try_run() {
        eprintln!("\nerror: {error}\n");
        std::process::exit(1);
    }
}

/// [`run`], returning the error.
#[expect(clippy::disallowed_methods, reason = "this makes the `Env`")]
pub fn try_run() -> Result<(), Error> {
    let directives = serve::serve(&env::Env::new(&|name| std::env::var_os(name)))?;
    print!("{directives}");
    Ok(())
}

/// What gpu-build shares with this package. It is no public API: gpu-build depends on this very version.
#[doc(hidden)]
pub mod shared {
    pub use crate::digest::{hash, hash_text, hash_variable};
    pub use crate::download::{Pin, Server, fetch};
    pub use crate::env::Env;
    pub use crate::index::{FORMAT, INDEX_FILE, TARGETS_MARK, TEXTS_FILE, with_checksum};
    pub use crate::inputs::listing::possible_sources;
    pub use crate::inputs::system::header_folders;
    pub use crate::manifest::setting_hashes;
    pub use crate::network::{Network, is_offline};
    pub use crate::serve::{CHECK_VARIABLE, REPORT_VARIABLE, check, serve};
    pub use crate::targets::{
        ASSUMED_VARIABLE, LIST_VARIABLES, implied_ptx, list_variable, rust_array,
    };
    pub use crate::watch::{HASHES_FILE, hashes_hold};

    pub mod workspace {
        pub use crate::workspace::{TABLE_NAMES, check, refusal};
    }

    pub mod url {
        pub use crate::url::{hide_secrets, hide_secrets_of, public};
    }
}
