//! Recognises a facade: the folder that `cargo gpu-build exec` presents to other tools as a toolkit.
//! Its `bin/nvcc` is a copy of our command, and the rest is links to a real toolkit.

use std::path::{Path, PathBuf};

use crate::sys::files::resolve;

/// The link, at the top of a facade, to the nvcc that it stands for.
pub const REAL_NVCC: &str = "gpu-build-real-nvcc";

/// The nvcc that the facade in `folder` stands for.
pub fn real_nvcc_of(folder: &Path) -> Option<PathBuf> {
    std::fs::read_link(folder.join(REAL_NVCC)).ok()
}

/// The nvcc that `nvcc` stands for, if it is a facade's or a link to that.
pub fn real_nvcc(nvcc: &Path) -> Option<PathBuf> {
    real_nvcc_of(resolve(nvcc).ancestors().nth(2)?)
}
