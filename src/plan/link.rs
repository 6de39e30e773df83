//! The libraries that a group needs, and where each is: in this toolkit's layout, or on the system.

use std::path::{Path, PathBuf};

use super::{Context, GroupPlan, system_libraries};
use crate::arch::CudaVersion;
use crate::error::{Error, Result};
use crate::settings::{Cudart, GroupKeys, Output};
use crate::sys::env::Env;
use crate::sys::files::{children, file_name, resolve};
use crate::sys::platform::Platform;
use crate::sys::text::join;
use crate::toolkit::components::{Component, is_part_of_cuda};
use crate::toolkit::host::HostCompiler;

/// One library for the final link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Library {
    /// An archive, an import library or the driver's stub: for the linker, never for the loader.
    Named { name: String, folder: PathBuf },
    /// A shared library, by its file, since wheels have only the versioned name.
    Shared(PathBuf),
    /// A library that the linker finds by itself.
    System(String),
}

/// What C++ code and the static runtime need on Linux.
pub(crate) const SYSTEM_LIBRARIES: [&str; 4] = ["stdc++", "dl", "rt", "pthread"];

/// Where CUDA's libraries are looked for.
pub(crate) struct Search<'a> {
    /// Those of a toolkit or of a lone runtime, best first.
    pub folders: Vec<PathBuf>,
    pub release: CudaVersion,
    pub platform: &'a Platform,
    pub env: &'a Env,
    /// `None` if nothing is compiled.
    pub compiler: Option<&'a HostCompiler>,
}

impl<'a> Search<'a> {
    pub fn of_toolkit(context: &Context<'a>) -> Self {
        let Context { toolkit, platform, env, host, .. } = *context;
        let folders = toolkit.lib_dirs(platform, env);
        Self { folders, release: toolkit.release(), platform, env, compiler: Some(host) }
    }
}

/// The libraries, in link order.
pub(crate) fn libraries(
    settings: &GroupKeys,
    group: &GroupPlan,
    places: &Search<'_>,
) -> Result<Vec<Library>> {
    let has_host_code = group.output == Output::StaticLib;
    let msvc = places.platform.is_msvc();
    let mut names: Vec<&str> = settings.libs.iter().map(String::as_str).collect();
    let cudart =
        settings.cudart.unwrap_or(if has_host_code { Cudart::Static } else { Cudart::None });
    if has_host_code && group.rdc {
        names.push("cudadevrt");
    }
    match cudart {
        Cudart::Static => names.push("cudart_static"),
        Cudart::Shared => names.push("cudart"),
        Cudart::None => {}
    }
    let mut libraries: Vec<Library> =
        names.iter().map(|name| require(name, places)).collect::<Result<_>>()?;
    if !msvc && (has_host_code || names.iter().any(|name| name.ends_with("_static"))) {
        libraries.extend(SYSTEM_LIBRARIES.map(|name| Library::System(name.into())));
    }
    Ok(libraries)
}

pub(crate) fn require(name: &str, places: &Search<'_>) -> Result<Library> {
    search(name, &places.folders, places.platform, places.env)
        .or_else(|| of_system(name, places))
        .ok_or_else(|| missing(name, places))
}

/// A library that the linker finds by itself, or else one that came with the host compiler.
pub(crate) fn of_system(name: &str, places: &Search<'_>) -> Option<Library> {
    // The system's copy of a CUDA library may be of another release than the toolkit.
    if places.platform.is_msvc() || is_part_of_cuda(name) {
        return None;
    }
    if known_to_linker(name, places).is_some() {
        return Some(Library::System(name.to_owned()));
    }
    let compiler = places.compiler?;
    let file = resolve(&system_libraries::known_to(&compiler.path, &compiler.flags, name)?);
    locate(name, &[file.parent()?.to_owned()], false)
}

/// The file that the linker finds for `-l<name>` with no help.
pub(crate) fn known_to_linker(name: &str, places: &Search<'_>) -> Option<PathBuf> {
    system_libraries::known_to(&system_libraries::linker(places.env), &[], name)
}

/// The library that a build takes for `name`.
pub(crate) fn search(
    name: &str,
    folders: &[PathBuf],
    platform: &Platform,
    env: &Env,
) -> Option<Library> {
    let msvc = platform.is_msvc();
    // On clusters, `module load` names its libraries in this variable.
    locate(name, folders, msvc).or_else(|| locate(name, &env.paths("LIBRARY_PATH"), msvc))
}

/// The file of the static library that `-l<name>` means.
pub(crate) fn archive_name(name: &str, platform: &Platform) -> String {
    if platform.is_msvc() { format!("{name}.lib") } else { format!("lib{name}.a") }
}

/// Finds the library that `-l<name>` means.
pub(crate) fn locate(name: &str, folders: &[PathBuf], msvc: bool) -> Option<Library> {
    let holding =
        |file: String| folders.iter().find(|folder| folder.join(&file).is_file()).cloned();
    let is_static = name.ends_with("_static") || ["cudadevrt", "culibos"].contains(&name);
    let named = |folder| Library::Named { name: name.to_owned(), folder };
    if msvc {
        return holding(format!("{name}.lib")).map(named);
    }
    if name == "cuda" {
        return driver_library(folders).map(named);
    }
    let versioned = |folder: &PathBuf| {
        let files = children(folder)
            .into_iter()
            .filter(|file| file_name(file).starts_with(&format!("lib{name}.so.")));
        // The shortest versioned name is the one that the loader asks for.
        let plain = Some(folder.join(format!("lib{name}.so"))).filter(|file| file.is_file());
        files.min_by_key(|file| file.as_os_str().len()).or(plain)
    };
    let shared = folders.iter().find_map(versioned).filter(|_| !is_static).map(Library::Shared);
    shared.or_else(|| holding(format!("lib{name}.a")).map(named))
}

/// The folder with a `libcuda.so` to link against: a stub, or else the installed driver's.
pub fn driver_library(folders: &[PathBuf]) -> Option<PathBuf> {
    let stubs = folders.iter().flat_map(|folder| [folder.join("stubs"), folder.clone()]);
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let system = [multiarch.as_str(), "/usr/lib64", "/usr/lib/wsl/lib", "/usr/local/nvidia/lib64"]
        .map(|f| Path::new(f).to_owned());
    stubs.chain(system).find(|folder| folder.join("libcuda.so").is_file())
}

/// How to get the driver's stub.
pub const STUB_HELP: &str = "NVIDIA's wheels have no stub. Run `cargo gpu-build toolkit install \
                             --with driver-stub`, which takes conda-forge's cuda-driver-dev (add \
                             `--runtime-only` if you need no compiler), or \
                             name a stub's folder in GPU_BUILD_LIB_DIRS, or load the driver at run \
                             time, as cudarc does";

fn missing(name: &str, places: &Search<'_>) -> Error {
    let Search { folders, release, platform, .. } = places;
    let triple = &platform.triple;
    let looked = match folders.as_slice() {
        [] => "the toolkit has no libraries for it".to_owned(),
        _ => format!("looked in {}", join(folders.iter().map(|folder| folder.display()), ", ")),
    };
    let help = match name {
        "cuda" => STUB_HELP.to_owned(),
        _ if name.starts_with("cudart") || name == "cudadevrt" => {
            format!(
                "run `cargo gpu-build toolkit install {release} --target {triple}`, or name its \
                 folder in GPU_BUILD_LIB_DIRS"
            )
        }
        _ => match Component::of_library(name) {
            Some(extra) => format!(
                "run `cargo gpu-build toolkit install {release} --with {extra}`, or name its \
                 folder in GPU_BUILD_LIB_DIRS"
            ),
            None if is_part_of_cuda(name) => {
                "install it (the wheel or conda-forge package of that \
                                              name) and name its folder in GPU_BUILD_LIB_DIRS"
                    .to_owned()
            }
            None => "install its development package, or name its folder in GPU_BUILD_LIB_DIRS"
                .to_owned(),
        },
    };
    Error::toolkit(format!("found no library `{name}` for {triple}: {looked}")).help(help)
}
