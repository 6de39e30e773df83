//! What a facade links to, under the names that other tools look for.

use std::collections::BTreeMap;
use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use super::dispatch::WRAPPED_NVCC;
use crate::sys::env::Env;
use crate::sys::files::{children, file_name, resolve};
use crate::sys::platform::Platform;
use crate::toolkit::components::is_part_of_cuda;
use crate::toolkit::{Toolkit, facade};

/// Each link's path within its folder, and its target.
pub type Links = BTreeMap<PathBuf, PathBuf>;

pub const LIB: &str = "lib64";
pub const STUBS: &str = "lib64/stubs";

/// A toolkit's `bin` may be a whole conda environment's, so only these are taken from it.
const TOOLS: [&str; 11] = [
    "__nvcc_device_query",
    "bin2c",
    "cu++filt",
    "cudafe++",
    "cuobjdump",
    "fatbinary",
    "nvdisasm",
    "nvlink",
    "nvprune",
    "ptxas",
    "tileiras",
];

/// Where cc looks for the runtime of a `processor`.
fn target_folder(processor: &str) -> String {
    format!("targets/{processor}-linux")
}

pub fn target_lib() -> String {
    format!("{}/lib", target_folder(ARCH))
}

pub fn of_facade(toolkit: &Toolkit) -> Links {
    let mut links = Links::new();
    let mut link = |name: &str, target: Option<PathBuf>| {
        links.extend(target.map(|target| (name.into(), target)));
    };
    let existing = |path: PathBuf| path.exists().then_some(path);

    link(facade::REAL_NVCC, Some(toolkit.nvcc.clone()));
    let inner = toolkit.tool("nvcc");
    link(WRAPPED_NVCC, inner.filter(|inner| resolve(inner) != resolve(&toolkit.nvcc)));
    for tool in TOOLS {
        link(&format!("bin/{tool}"), toolkit.tool(tool));
    }
    for part in ["bin/crt", "nvvm", "extras", "version.json"] {
        link(part, existing(toolkit.root().join(part)));
    }
    link("include", toolkit.include_dir());
    link("lib", Some(LIB.into()));

    // `GPU_BUILD_LIB_DIRS` is left out: every build on the machine shares this folder.
    let lib_dirs = |platform: &Platform| toolkit.lib_dirs(platform, &Env::from_pairs([("", "")]));
    for processor in ["x86_64", "aarch64"] {
        let target = target_folder(processor);
        let folder =
            lib_dirs(&Platform::new(format!("{processor}-unknown-linux-gnu"))).into_iter().next();
        link(&format!("{target}/include"), folder.as_ref().and(toolkit.include_dir()));
        link(&format!("{target}/lib"), folder.filter(|_| processor != ARCH));
    }
    link(&format!("{}/stubs", target_lib()), Some(Path::new("../../..").join(STUBS)));

    // The best folder comes last, and so has the last word.
    for folder in lib_dirs(&Platform::host()).iter().rev() {
        for (name, target) in libraries(folder) {
            links.insert(Path::new(LIB).join(&name), target.clone());
            links.insert(Path::new(&target_lib()).join(&name), target);
        }
        // Some images add `libcuda.so.1` here, which is the name that the loader would take.
        for stub in children(&folder.join("stubs")) {
            if file_name(&stub).ends_with(".so") {
                links.insert(Path::new(STUBS).join(file_name(&stub)), stub);
            }
        }
    }
    links
}

/// NVIDIA's libraries in `folder`, by every name that they usually have.
fn libraries(folder: &Path) -> Links {
    // conda and Debian put them beside the C++ library, which must not come first on any path.
    let files = children(folder);
    let is_shared = folder.with_file_name("conda-meta").is_dir()
        || files.iter().any(|file| file_name(file).starts_with("libstdc++"));
    let is_nvidias =
        |name: &str| !is_shared || name.strip_prefix("lib").is_some_and(is_part_of_cuda);
    // The driver is the system's to load.
    let is_wanted =
        |name: &str| is_nvidias(name) && name != "stubs" && !name.starts_with("libcuda.so");
    let mut links = shared_library_links(folder);
    for target in links.values_mut() {
        *target = folder.join(&target);
    }
    links.extend(files.into_iter().map(|file| (file_name(&file).into(), file)));
    links.retain(|name, target| is_wanted(file_name(name)) && target.exists());
    links
}

/// The links such as `libcudart.so` that `folder` lacks. The linker needs them, and a wheel cannot
/// hold links.
pub fn shared_library_links(folder: &Path) -> Links {
    let mut links = Links::new();
    // In this order, `libx.so.1` comes before `libx.so.1.2`.
    for file in children(folder) {
        let name = file_name(&file);
        let Some((stem, _)) = name.split_once(".so.") else { continue };
        let plain = format!("{stem}.so");
        if file.is_file() && folder.join(&plain).symlink_metadata().is_err() {
            links.entry(plain.into()).or_insert(name.into());
        }
    }
    links
}
