//! `toolkit install --with`: further components, added to a toolkit's own folders.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{LICENCE, clients};
use crate::cli::render;
use crate::error::{Error, IoContext, Result};
use crate::plan::link;
use crate::sys::env::Env;
use crate::sys::files::{Scratch, children, file_name};
use crate::sys::platform::Platform;
use crate::sys::signal::DeferSignals;
use crate::sys::text::{join, number_after};
use crate::toolkit::Toolkit;
use crate::toolkit::components::{Component, Evidence};
use crate::toolkit::installed::InstalledRuntime;

impl Component {
    /// `pins` is the version of the `cuda-toolkit` wheel, whose extras pin a release's libraries.
    /// cuDNN and NCCL are released apart from CUDA, and are taken at their latest.
    fn wheel(self, pins: &str, major: u32) -> Option<String> {
        Some(match self {
            Self::DriverStub | Self::CublasStatic => return None,
            Self::Cudnn | Self::Nccl => format!("nvidia-{self}-cu{major}"),
            Self::Cufft | Self::Cusparse | Self::Cusolver => {
                format!("cuda-toolkit[{self},nvjitlink]=={pins}")
            }
            Self::ProfilerApi => format!("cuda-toolkit[profiler]=={pins}"),
            _ => format!("cuda-toolkit[{self}]=={pins}"),
        })
    }

    fn conda_package(self) -> String {
        match self {
            Self::Cudnn | Self::Nccl => self.to_string(),
            Self::Nvrtc | Self::Nvtx => format!("cuda-{self}-dev"),
            Self::CublasStatic => "libcublas-static".into(),
            Self::Culibos => "cuda-culibos-static".into(),
            Self::ProfilerApi => "cuda-profiler-api".into(),
            Self::DriverStub => "cuda-driver-dev".into(),
            _ => format!("lib{self}-dev"),
        }
    }

    fn is_in(self, folders: &[PathBuf], include: &Path, is_msvc: bool) -> bool {
        match self.evidence() {
            // The system's driver does not count.
            _ if self == Self::DriverStub && !is_msvc => {
                folders.iter().any(|folder| folder.join("stubs/libcuda.so").is_file())
            }
            Evidence::Library(name) => link::locate(name, folders, is_msvc).is_some(),
            Evidence::Header(name) => include.join(name).is_file(),
        }
    }
}

/// Adds those of `wanted` that `toolkit` lacks for `platform`. `folder` takes temporary files.
pub fn add(
    wanted: &[Component],
    toolkit: &Toolkit,
    platform: &Platform,
    folder: &Path,
    env: &Env,
) -> Result<()> {
    let own_folders = toolkit.lib_dirs(platform, &Env::from_pairs([("", "")]));
    let all = wanted.iter().chain(wanted.iter().flat_map(|one| one.needs())).copied();
    let mut missing = Vec::from_iter(BTreeSet::from_iter(all));
    if missing.is_empty() {
        return Ok(());
    }
    let (Some(lib), Some(include)) = (own_folders.first(), toolkit.include_dir()) else {
        return Err(Error::toolkit("the toolkit has no folders for libraries and headers")
            .help("remove it, and install it again"));
    };
    let is_missing = |one: &Component| !one.is_in(&own_folders, &include, platform.is_msvc());
    missing.retain(is_missing);
    if missing.is_empty() {
        return Ok(());
    }
    let release = toolkit.release();
    let scratch = Scratch::new(folder)?;
    render::status("Installing", format!("{} for CUDA {release}. {LICENCE}", join(&missing, ", ")));
    let wheels = scratch.path().join("wheels");
    let conda = scratch.path().join("conda");
    let pins = wheel_pins(toolkit);
    let wheel = |one: &Component| one.wheel(pins.as_deref()?, release.major);
    let from_wheels = Vec::from_iter(missing.iter().filter_map(wheel));
    let from_conda = Vec::from_iter(missing.iter().filter(|one| wheel(one).is_none()));
    if !from_conda.is_empty() {
        let client = clients::conda_for(release, platform, &conda, env);
        let mut client = client.map_err(|error| error.within(join(&from_conda, ", ")))?;
        client.args(from_conda.iter().map(|one| one.conda_package()));
        clients::run(client, scratch.path())?;
    }
    if !from_wheels.is_empty() {
        let mut client = clients::pip_for(release, platform, &wheels, env)?;
        client.args(from_wheels);
        clients::run(client, scratch.path())?;
    }
    // Headers go first: a library counts as installed once its file is there.
    for (part, to) in [("include", &include), ("lib", lib)] {
        for path in downloaded(part, &wheels, &conda) {
            merge(&path, to)?;
        }
    }
    match missing.into_iter().find(is_missing) {
        Some(one) => Err(Error::io(format!("the packages for {one} do not hold it"))),
        None => super::touch(folder),
    }
}

/// Adds the driver's stub to a lone runtime, unless it has one. `folder` takes temporary files.
pub fn add_driver_stub(
    runtime: &InstalledRuntime,
    platform: &Platform,
    folder: &Path,
    env: &Env,
) -> Result<()> {
    let has_stub =
        || Component::DriverStub.is_in(&runtime.lib_dirs(), &runtime.root, platform.is_msvc());
    if has_stub() {
        return Ok(());
    }
    let release = runtime.release;
    render::status("Installing", format!("driver-stub for CUDA {release}. {LICENCE}"));
    let _signals = DeferSignals::start();
    let scratch = Scratch::new(folder)?;
    let conda = scratch.path().join("conda");
    let mut client = clients::conda_for(release, platform, &conda, env)?;
    client.arg(Component::DriverStub.conda_package());
    clients::run(client, scratch.path())?;
    for path in downloaded("lib", &conda, &conda) {
        merge(&path, &runtime.root.join("lib"))?;
    }
    if has_stub() {
        super::touch(folder)
    } else {
        Err(Error::io("the packages for driver-stub hold no library to link"))
    }
}

/// The version of the `cuda-toolkit` wheel, if the toolkit was installed from it.
fn wheel_pins(toolkit: &Toolkit) -> Option<String> {
    let records = children(&toolkit.root().join("../.."));
    let version =
        records.iter().find_map(|record| number_after(file_name(record), "cuda_toolkit-"));
    version.map(str::to_owned)
}

/// What pip and conda have put in their folders called `part`.
fn downloaded(part: &str, wheels: &Path, conda: &Path) -> Vec<PathBuf> {
    let mut tops = children(&wheels.join("nvidia"));
    tops.extend(children(&conda.join("targets")));
    tops.push(conda.join("Library"));
    let mut paths = Vec::from_iter(tops.iter().flat_map(|top| children(&top.join(part))));
    // conda keeps these two at the top, among other packages' files.
    for path in children(&conda.join(part)) {
        let name = file_name(&path).trim_start_matches("lib");
        if name.starts_with("cudnn") || name.starts_with("nccl") {
            paths.push(path);
        }
    }
    paths
}

/// Moves `path` into `folder`, and replaces nothing.
fn merge(path: &Path, folder: &Path) -> Result<()> {
    let to = folder.join(file_name(path));
    // Another install may get there first, which is as good.
    if to.symlink_metadata().is_err() {
        fs::rename(path, &to)
            .or_else(|cause| if to.exists() { Ok(()) } else { Err(cause) })
            .cannot("create", &to)?;
    }
    for child in children(path) {
        merge(&child, &to)?;
    }
    Ok(())
}
