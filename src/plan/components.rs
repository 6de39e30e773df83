//! Whether a build has the toolkit's components that its manifest names.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::link;
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::sys::text::join;
use crate::toolkit::components::{Component, Evidence, install_command};
use crate::toolkit::{Toolkit, installed};

/// Fails unless each of `wanted` is in `toolkit`, or in another place that the build searches.
/// `include` is the build's own include folders.
pub(crate) fn require(
    wanted: &[Component],
    toolkit: &Toolkit,
    include: &[PathBuf],
    platform: &Platform,
    env: &Env,
) -> Result<()> {
    let is_missing = |component: &Component| match component.evidence() {
        Evidence::Library(name) => {
            let mut folders = toolkit.lib_dirs(platform, env);
            // NVIDIA's own packages of cuDNN and NCCL are installed here.
            let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
            folders.extend([multiarch.into(), "/usr/lib64".into()]);
            link::search(name, &folders, platform, env).is_none()
        }
        Evidence::Header(name) => {
            let mut folders = Vec::from_iter(toolkit.include_dir());
            folders.extend(toolkit.extra_include_dirs());
            folders.extend(["CPATH", "CPLUS_INCLUDE_PATH"].iter().flat_map(|name| env.paths(name)));
            !folders.iter().chain(include).any(|folder| folder.join(name).is_file())
        }
    };
    let missing = Vec::from_iter(BTreeSet::from_iter(wanted.iter().copied().filter(is_missing)));
    if missing.is_empty() {
        return Ok(());
    }
    let release = toolkit.release();
    let command = install_command(&missing, release);
    let help = if installed::holds(toolkit, env) {
        format!("run {command}")
    } else {
        format!(
            "add them to that toolkit, or name their folders in GPU_BUILD_LIB_DIRS and CPATH; or \
             run {command}, and build with the toolkit that it installs"
        )
    };
    let message = format!(
        "`toolkit-components` names {}, which CUDA {release} in {} lacks",
        join(&missing, ", "),
        toolkit.root().display()
    );
    Err(Error::toolkit(message).help(help))
}
