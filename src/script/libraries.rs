//! Hands the libraries of the toolkit and of the system to the linker, and to the loader.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::cargo::{Directives, Script};
use super::handover::FOLDER;
use super::watch::Watch;
use crate::error::{IoContext, Result};
use crate::host_object::shared_library::SharedLibrary;
use crate::pipeline::Planned;
use crate::plan::lazy::{self, Found};
use crate::plan::link::{self, Library};
use crate::plan::system_libraries::{OPENMP_RUNTIMES, STANDARD_LIBRARIES, openmp_runtime};
use crate::settings::Group;
use crate::sys::env::Env;
use crate::sys::files::{children, file_name, resolve, symlink};

/// Those that the keys ask for.
pub(super) fn named(planned: &Planned<'_>) -> Result<Vec<Library>> {
    let mut libraries = Vec::new();
    let Some(places) = planned.library_search() else { return Ok(libraries) };
    for (group, plan) in planned.request.groups.iter().zip(&planned.plan.groups) {
        if plan.is_built() {
            libraries.extend(link::libraries(&group.keys, plan, &places)?);
        }
    }
    Ok(libraries)
}

/// Lets the program find each lazy library where it would find a linked one. The user of a prebuilt
/// group need not have them.
pub(super) fn offer_lazy(
    planned: &Planned<'_>,
    script: &Script,
    watch: &mut Watch,
    directives: &mut Directives,
) -> Result<()> {
    let Some(places) = planned.library_search() else { return Ok(()) };
    for (group, plan) in planned.request.groups.iter().zip(&planned.plan.groups) {
        for name in group.keys.lazy_libs.iter().filter(|_| plan.is_built()) {
            // The stubs have the library's soname and versions.
            match lazy::find(name, &places) {
                Ok(Found::InFolder(file)) => {
                    offer_to_loader(&file, script, places.env, directives)?;
                    watch.expect([file]);
                }
                Ok(Found::OfSystem(file)) => watch.expect([file]),
                Ok(Found::Driver) | Err(_) => {}
            }
        }
    }
    Ok(())
}

/// The OpenMP runtime, if the objects leave its symbols `undefined` and no key names one. If it is
/// not found, the program may well link its own.
pub(super) fn openmp(planned: &Planned<'_>, undefined: &BTreeSet<String>) -> Option<Library> {
    let mut named = planned.request.groups.iter().flat_map(Group::libraries);
    if named.any(|name| OPENMP_RUNTIMES.contains(&name.as_str())) {
        return None;
    }
    link::of_system(openmp_runtime(undefined)?, &planned.library_search()?)
}

/// None gets a kind or a modifier: `static` would copy it into every rlib, and rustc refuses a
/// modifier on a library that is named twice.
pub(super) fn link(
    library: &Library,
    script: &Script,
    env: &Env,
    directives: &mut Directives,
) -> Result<()> {
    match library {
        Library::System(name) => directives.add("rustc-link-lib", name),
        Library::Named { name, folder } => {
            directives.search(folder);
            directives.add("rustc-link-lib", name);
        }
        Library::Shared(file) => {
            let stem = stem(file);
            put_link(file, &links_folder(script).join(format!("{stem}.so")))?;
            offer_to_loader(file, script, env, directives)?;
            directives.add("rustc-link-lib", stem.strip_prefix("lib").unwrap_or(stem));
        }
    }
    Ok(())
}

/// `libcublas` for `libcublas.so.13`.
fn stem(file: &Path) -> &str {
    file_name(file).split(".so").next().unwrap_or_default()
}

fn links_folder(script: &Script) -> PathBuf {
    script.out_dir.join(FOLDER).join(".lib")
}

/// The package's own programs get the file's folder as their run path. Cargo passes that on to no
/// dependant, but `cargo run` and `cargo test` put our folder of links on the loader's path.
fn offer_to_loader(
    file: &Path,
    script: &Script,
    env: &Env,
    directives: &mut Directives,
) -> Result<()> {
    let links = links_folder(script);
    let deps = deps_of_separate_build_dir(script, env);
    for file in with_companions(file) {
        let link = links.join(file_name(&file));
        put_link(&file, &link)?;
        if let Some(deps) = &deps {
            put_link(&link, &deps.join(file_name(&file)))?;
        }
    }
    directives.search(&links);
    let folder = file.parent().unwrap_or(file).to_string_lossy();
    for word in ["-Xlinker", "-rpath", "-Xlinker", &folder] {
        directives.add("rustc-link-arg", word);
    }
    Ok(())
}

/// `file`, and the libraries beside it that it may load. It looks for those in the folder through
/// which it was opened, so a link to it alone would not do.
fn with_companions(file: &Path) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    let mut pending = vec![file.to_owned()];
    let neighbours = children(file.parent().unwrap_or(file));
    while let Some(file) = pending.pop() {
        if !found.insert(file.clone()) {
            continue;
        }
        // A linker script names none.
        let Ok(SharedLibrary { soname, needed, .. }) = SharedLibrary::read(&file) else { continue };
        // cuDNN and NVRTC open their parts, such as `libcudnn_ops` and `libnvrtc-builtins`, when they run.
        let parts = ['_', '-'].map(|separator| format!("{}{separator}", stem(&file)));
        let is_companion = |name: &str| {
            let is_part = name.contains(".so.") && parts.iter().any(|part| name.starts_with(part));
            let is_standard = STANDARD_LIBRARIES.contains(&name) || name.starts_with("ld-linux");
            !is_standard && (is_part || name == soname || needed.iter().any(|own| own == name))
        };
        pending.extend(neighbours.iter().filter(|other| is_companion(file_name(other))).cloned());
    }
    found
}

/// Cargo puts a search folder on the loader's path only if it lies under the target folder, which
/// `OUT_DIR` does not with `build.build-dir`. The `deps` folder is always on it.
fn deps_of_separate_build_dir(script: &Script, env: &Env) -> Option<PathBuf> {
    // Both paths are `PROFILE/build/PACKAGE/NAME`. A script's own loader path has the target's `PROFILE`.
    let program = std::env::current_exe().ok()?;
    let own_profile = program.ancestors().nth(3)?;
    let mut loader_path = std::env::split_paths(env.untracked("LD_LIBRARY_PATH")?);
    if loader_path.any(|folder| resolve(&folder) == own_profile) {
        return None;
    }
    Some(script.out_dir.ancestors().nth(3)?.join("deps")).filter(|deps| deps.is_dir())
}

/// Another package's script may be making the same link.
fn put_link(file: &Path, link: &Path) -> Result<()> {
    let folder = link.parent().unwrap_or(link);
    fs::create_dir_all(folder).cannot("create", folder)?;
    let _ = fs::remove_file(link);
    match symlink(file, link) {
        Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        result => result.cannot("create", link),
    }
}
