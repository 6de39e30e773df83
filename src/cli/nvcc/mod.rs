//! Our `nvcc`, which other builds call under `cargo gpu-build exec`.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

/// Does what `real_nvcc` would do with `args`.
pub fn run(real_nvcc: &Path, args: Vec<OsString>) -> ExitCode {
    let code = Command::new(real_nvcc).args(args).status().ok().and_then(|status| status.code());
    ExitCode::from(code.unwrap_or(1) as u8)
}
