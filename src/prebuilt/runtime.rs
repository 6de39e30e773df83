//! The CUDA runtime that a prebuilt library is linked with.
//!
//! A linker would take any release in silence, though types such as `cudaDeviceProp` differ. So the
//! release is read from the header beside each file that the link would use.

use std::path::{Path, PathBuf};

use super::machine::Machine;
use super::miss::{Reason, RuntimeFault};
use crate::arch::CudaVersion;
use crate::plan::link::{self, Library};
use crate::sys::files::resolve;
use crate::sys::text::number_after;
use crate::toolkit::Toolkit;
use crate::toolkit::installed::{self, RUNTIME_HEADER};

/// Where the CUDA libraries of a build with no compiler come from.
#[derive(Clone, Debug)]
pub(crate) struct Runtime {
    pub release: CudaVersion,
    /// Best first.
    pub folders: Vec<PathBuf>,
    /// Set if it is a whole toolkit's.
    pub toolkit_root: Option<PathBuf>,
    /// Files that change when it does.
    pub watched_files: Vec<PathBuf>,
}

/// A runtime for code that CUDA `made_by` compiled.
pub(crate) fn find(made_by: CudaVersion, machine: &Machine<'_>) -> Result<Runtime, Reason> {
    let Machine { target, host, env, .. } = *machine;
    let refusal = |found, install| Reason::Runtime { made_by, found, install };
    // Whatever else the program compiles links this toolkit's runtime, and there can be only one.
    if let Ok(toolkit) = &machine.toolkit {
        return of_toolkit(toolkit, made_by, machine).map_err(|found| refusal(found, None));
    }
    if let Some(toolkit) = machine.any_toolkit()
        && let Ok(runtime) = of_toolkit(toolkit, made_by, machine)
    {
        return Ok(runtime);
    }
    // The newest comes first, so that all crates of a program take the same one.
    let mut runtimes = installed::runtimes(env);
    runtimes.retain(|runtime| runtime.is_for(target));
    let chosen = runtimes.iter().find(|runtime| suits(runtime.release, made_by));
    let mut folders = env.paths("GPU_BUILD_LIB_DIRS");
    folders.extend(chosen.or(runtimes.first()).into_iter().flat_map(|one| one.lib_dirs()));
    in_folders(folders, made_by, machine).map_err(|found| {
        let mut command = format!("cargo gpu-build toolkit install {made_by} --runtime-only");
        if target.triple != host.triple {
            command += &format!(" --target {}", target.triple);
        }
        // If one that suits is installed, the fault lies with a variable's folder.
        refusal(found, chosen.is_none().then_some(command))
    })
}

fn suits(runtime: CudaVersion, made_by: CudaVersion) -> bool {
    runtime.major == made_by.major && runtime >= made_by
}

fn of_toolkit(
    toolkit: &Toolkit,
    made_by: CudaVersion,
    machine: &Machine<'_>,
) -> Result<Runtime, RuntimeFault> {
    let folders = toolkit.lib_dirs(machine.target, machine.env);
    let mut runtime = in_folders(folders, made_by, machine)?;
    runtime.toolkit_root = Some(toolkit.root().to_owned());
    runtime.watched_files.extend(toolkit.watched_files());
    Ok(runtime)
}

fn in_folders(
    folders: Vec<PathBuf>,
    made_by: CudaVersion,
    machine: &Machine<'_>,
) -> Result<Runtime, RuntimeFault> {
    let Machine { target, env, .. } = *machine;
    let mut release = None;
    let mut watched_files = Vec::new();
    for name in ["cudart_static", "cudart"] {
        let file = match link::search(name, &folders, target, env) {
            Some(Library::Shared(file)) => file,
            Some(Library::Named { folder, .. }) => folder.join(link::archive_name(name, target)),
            _ => continue,
        };
        let Some(found) = release_of(&resolve(&file)).or_else(|| release_of(&file)) else {
            return Err(RuntimeFault::UnknownRelease(file));
        };
        if !suits(found, made_by) {
            return Err(RuntimeFault::OtherRelease(file, found));
        }
        release = Some(found);
        watched_files.push(file);
    }
    let release = release.ok_or_else(|| RuntimeFault::NoneFor { triple: target.triple.clone() })?;
    Ok(Runtime { release, folders, toolkit_root: None, watched_files })
}

fn release_of(library: &Path) -> Option<CudaVersion> {
    let folder = library.parent()?;
    // The folder is `lib`, or one such as `lib/x64` or `cross/aarch64/lib`.
    let above = |levels: usize| folder.ancestors().nth(levels);
    let tops = [
        above(1),
        above(2).filter(|_| above(1).is_some_and(|path| path.ends_with("lib"))),
        above(3).filter(|_| above(2).is_some_and(|path| path.ends_with("cross"))),
    ];
    let read = |top: &Path| std::fs::read(top.join("include").join(RUNTIME_HEADER)).ok();
    let header = tops.into_iter().flatten().find_map(read)?;
    let header = String::from_utf8_lossy(&header);
    let number: u32 = number_after(&header, "#define CUDART_VERSION")?.parse().ok()?;
    Some(CudaVersion::new(number / 1000, number % 1000 / 10))
}
