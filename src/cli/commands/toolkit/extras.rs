//! `toolkit install --with`: further libraries, added to a toolkit's own folders.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::{LICENCE, clients};
use crate::cli::args::Extra;
use crate::cli::render;
use crate::error::{Error, IoContext, Result};
use crate::plan::link;
use crate::sys::env::Env;
use crate::sys::files::{Scratch, children, file_name};
use crate::sys::platform::Platform;
use crate::sys::signal::DeferSignals;
use crate::sys::text::{join, number_after};
use crate::toolkit::Toolkit;
use crate::toolkit::installed::InstalledRuntime;

impl Extra {
    fn name(self) -> String {
        self.to_possible_value().map_or(String::new(), |value| value.get_name().to_owned())
    }

    /// The others that its shared library loads.
    fn needs(self) -> &'static [Self] {
        match self {
            Self::Cusolver => &[Self::Cublas, Self::Cusparse],
            Self::Cudnn => &[Self::Cublas, Self::Nvrtc],
            _ => &[],
        }
    }

    /// `pins` is the version of the `cuda-toolkit` wheel, whose extras pin a release's libraries.
    /// cuDNN and NCCL are released apart from CUDA, and are taken at their latest.
    fn wheel(self, pins: &str, major: u32) -> String {
        match self {
            Self::Cudnn | Self::Nccl => format!("nvidia-{}-cu{major}", self.name()),
            Self::Cufft | Self::Cusparse | Self::Cusolver => {
                format!("cuda-toolkit[{},nvjitlink]=={pins}", self.name())
            }
            _ => format!("cuda-toolkit[{}]=={pins}", self.name()),
        }
    }

    fn conda_package(self) -> String {
        match self {
            Self::Cudnn | Self::Nccl => self.name(),
            Self::Nvrtc => "cuda-nvrtc-dev".into(),
            Self::DriverStub => "cuda-driver-dev".into(),
            _ => format!("lib{}-dev", self.name()),
        }
    }

    fn is_in(self, folders: &[PathBuf], is_msvc: bool) -> bool {
        match self {
            Self::DriverStub if !is_msvc => {
                folders.iter().any(|folder| folder.join("stubs/libcuda.so").is_file())
            }
            Self::DriverStub => link::locate("cuda", folders, is_msvc).is_some(),
            _ => link::locate(&self.name(), folders, is_msvc).is_some(),
        }
    }
}

/// Adds those of `wanted` that `toolkit` lacks for `platform`. `folder` takes temporary files.
pub fn add(
    wanted: &[Extra],
    toolkit: &Toolkit,
    platform: &Platform,
    folder: &Path,
    env: &Env,
) -> Result<()> {
    let own_folders = toolkit.lib_dirs(platform, &Env::from_pairs([("", "")]));
    let all = BTreeSet::from_iter(
        wanted.iter().chain(wanted.iter().flat_map(|extra| extra.needs())).copied(),
    );
    let missing = Vec::from_iter(
        all.into_iter().filter(|extra| !extra.is_in(&own_folders, platform.is_msvc())),
    );
    if missing.is_empty() {
        return Ok(());
    }
    let (Some(lib), Some(include)) = (own_folders.first(), toolkit.include_dir()) else {
        return Err(Error::toolkit("the toolkit has no folders for libraries and headers")
            .help("remove it, and install it again"));
    };
    let release = toolkit.release();
    let scratch = Scratch::new(folder)?;
    render::status(
        "Installing",
        format!(
            "{} for CUDA {release}. {LICENCE}",
            join(missing.iter().map(|extra| extra.name()), ", ")
        ),
    );
    let wheels = scratch.path().join("wheels");
    let conda = scratch.path().join("conda");
    let pins = wheel_pins(toolkit);
    // The stub is in no wheel.
    let (from_wheels, from_conda): (Vec<Extra>, Vec<Extra>) =
        missing.iter().partition(|&&extra| pins.is_some() && extra != Extra::DriverStub);
    if !from_conda.is_empty() {
        let mut client = clients::conda_for(release, platform, &conda, env)?;
        client.args(from_conda.iter().map(|extra| extra.conda_package()));
        clients::run(client, scratch.path())?;
    }
    if let Some(pins) = &pins
        && !from_wheels.is_empty()
    {
        let mut client = clients::pip_for(release, platform, &wheels, env)?;
        client.args(from_wheels.iter().map(|extra| extra.wheel(pins, release.major)));
        clients::run(client, scratch.path())?;
    }
    // Headers go first: a library counts as installed once its file is there.
    for (part, to) in [("include", &include), ("lib", lib)] {
        for path in downloaded(part, &wheels, &conda) {
            merge(&path, to)?;
        }
    }
    match missing.iter().find(|extra| !extra.is_in(&own_folders, platform.is_msvc())) {
        Some(extra) => {
            Err(Error::io(format!("the packages for {} hold no library to link", extra.name())))
        }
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
    let has_stub = || Extra::DriverStub.is_in(&runtime.lib_dirs(), platform.is_msvc());
    if has_stub() {
        return Ok(());
    }
    let release = runtime.release;
    render::status("Installing", format!("driver-stub for CUDA {release}. {LICENCE}"));
    let _signals = DeferSignals::start();
    let scratch = Scratch::new(folder)?;
    let conda = scratch.path().join("conda");
    let mut client = clients::conda_for(release, platform, &conda, env)?;
    client.arg(Extra::DriverStub.conda_package());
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
