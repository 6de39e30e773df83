//! The operating system: variables, files, processes and signals. Nothing here knows CUDA.

pub mod digest;
pub mod env;
pub mod files;
#[cfg(feature = "cli")]
pub mod locks;
pub mod machine;
pub mod platform;
pub mod process;
pub mod signal;
pub mod stamp;
pub mod sync;
pub mod template;
pub mod text;
#[cfg(windows)]
pub mod windows;

pub(crate) use gpu_build_prebuilt::shared::url;
