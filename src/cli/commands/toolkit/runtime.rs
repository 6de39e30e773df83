//! `toolkit install --runtime-only`: the libraries that a prebuilt static library is linked with.

use std::fs;
use std::path::{Path, PathBuf};

use super::{LICENCE, clients, extras};
use crate::arch::CudaVersion;
use crate::cli::render;
use crate::error::{Error, IoContext, Result};
use crate::plan::link::archive_name;
use crate::sys::env::Env;
use crate::sys::files::{Scratch, children};
use crate::sys::platform::Platform;
use crate::sys::signal::DeferSignals;
use crate::toolkit::components::Component;
use crate::toolkit::installed::{self, InstalledRuntime, RUNTIME_HEADER};

/// `toolkits` is the folder that holds the toolkits.
pub fn install(
    release: CudaVersion,
    platform: &Platform,
    with: &[Component],
    toolkits: &Path,
    env: &Env,
) -> Result<()> {
    let triple = &platform.triple;
    let has_separator = triple.contains(['/', '\\']).then_some("that is no Rust target");
    if let Some(why) = platform.no_host_code().or(has_separator) {
        return Err(Error::config(format!(
            "there is no CUDA runtime to install for {triple}: {why}"
        )));
    }
    if with.iter().any(|extra| *extra != Component::DriverStub) {
        return Err(Error::config("with --runtime-only, --with takes only driver-stub")
            .help("leave out --runtime-only to get the other libraries"));
    }
    let folder = installed::runtimes_folder(toolkits);
    let top = folder.join(release.to_string());
    let home = top.join(triple);
    if !has_runtime(&home, release, platform) {
        render::status("Installing", format!("the CUDA {release} runtime. {LICENCE}"));
        let _signals = DeferSignals::start();
        let scratch = Scratch::new(&folder)?;
        let staged = download(release, platform, scratch.path(), env)?;
        fs::create_dir_all(&top).cannot("create", &top)?;
        if home.exists() && !has_runtime(&home, release, platform) {
            fs::rename(&home, scratch.path().join("broken")).cannot("replace", &home)?;
        }
        super::publish(&staged, &home)?;
        super::touch(toolkits)?;
    }
    super::links::name_libraries(&home.join("lib"))?;
    if !with.is_empty() {
        extras::add_driver_stub(
            &InstalledRuntime { release, root: home.clone() },
            platform,
            toolkits,
            env,
        )?;
    }
    render::status("Installed", format!("the CUDA {release} runtime in {}", home.display()));
    Ok(())
}

fn has_runtime(root: &Path, release: CudaVersion, platform: &Platform) -> bool {
    let archive = archive_name("cudart_static", platform);
    let folders = InstalledRuntime { release, root: root.to_owned() }.lib_dirs();
    folders.iter().any(|folder| folder.join(&archive).is_file())
        && root.join("include").join(RUNTIME_HEADER).is_file()
}

/// Returns a folder in `scratch` with just what is kept of the packages.
fn download(
    release: CudaVersion,
    platform: &Platform,
    scratch: &Path,
    env: &Env,
) -> Result<PathBuf> {
    let packages = scratch.join("packages");
    clients::run(clients::runtime(release, platform, &packages, env)?, scratch)?;
    let mut roots = children(&packages.join("nvidia"));
    roots.extend(children(&packages.join("targets")));
    roots.push(packages.join("Library"));
    let root = roots.iter().find(|root| has_runtime(root, release, platform));
    let root = root.ok_or_else(|| Error::io("the runtime's packages hold no cudart_static"))?;

    let staged = scratch.join("runtime");
    fs::create_dir_all(staged.join("include")).cannot("create", &staged)?;
    // Windows keeps the shared runtime in `bin`.
    for part in ["lib".into(), "bin".into(), Path::new("include").join(RUNTIME_HEADER)] {
        let from = root.join(&part);
        if from.exists() {
            fs::rename(&from, staged.join(&part)).cannot("move", &from)?;
        }
    }
    Ok(staged)
}
