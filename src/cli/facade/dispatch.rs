//! Our command when it runs as a facade's `bin/nvcc`.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::sys::files::file_name;
use crate::toolkit::facade;

/// The link to NVIDIA's own nvcc, in the facade of a toolkit whose `nvcc` is a wrapper.
pub const WRAPPED_NVCC: &str = "gpu-build-wrapped-nvcc";
/// Set for a wrapper. One that looks for nvcc on `PATH`, as ccache does, finds ours again.
const IN_WRAPPER: &str = "GPU_BUILD_IN_NVCC_WRAPPER";

/// The nvcc that this process stands for, unless it runs as `cargo gpu-build`.
///
/// # Safety
///
/// It may set a variable, so no other thread may be running.
pub unsafe fn real_nvcc() -> Option<Result<PathBuf>> {
    let program = std::env::current_exe().ok()?;
    // Linux adds to the name of a program that has been replaced since it started.
    if file_name(&program).trim_end_matches(" (deleted)") != "nvcc" {
        return None;
    }
    let root = program.ancestors().nth(2)?;
    if let Ok(wrapped) = std::fs::read_link(root.join(WRAPPED_NVCC)) {
        if std::env::var_os(IN_WRAPPER).is_some() {
            return Some(Ok(wrapped));
        }
        // SAFETY: the caller has no other thread.
        unsafe { std::env::set_var(IN_WRAPPER, "1") };
    }
    Some(existing_nvcc(root))
}

fn existing_nvcc(root: &Path) -> Result<PathBuf> {
    let problem = match facade::real_nvcc_of(root) {
        Some(nvcc) if nvcc.is_file() => return Ok(nvcc),
        Some(nvcc) => format!("stands for {}, which is gone", nvcc.display()),
        None => "is gpu-build's, and works only in the folder that `exec` made for it".to_owned(),
    };
    Err(Error::toolkit(format!("the nvcc in {} {problem}", root.display()))
        .help("configure the build again, under `cargo gpu-build exec`"))
}
