//! The search for a toolkit.

use std::path::{Path, PathBuf};

use semver::VersionReq;

use super::jetson::JetPack;
use super::layout::nvcc_under;
use super::{OLDEST, Toolkit, facade, installed};
use crate::arch::CudaVersion;
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::files::{children, file_name, resolve};
use crate::sys::text::number_after;

const WINDOWS_FOLDER: &str = r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA";

/// A place that is searched for a toolkit.
#[derive(Clone, Copy, Debug)]
pub enum SearchPlace {
    PathVariable,
    Conda,
    Python,
    Installed,
    System,
}

/// The nvcc that a variable names, with the variable.
pub fn named(env: &Env) -> Option<(&'static str, Result<PathBuf>)> {
    let set = |name: &'static str| Some((name, env.path(name)?));
    let (name, value) =
        ["NVCC", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"].into_iter().find_map(set)?;
    let (nvcc, problem) = match name {
        "NVCC" => (env.program(&value), "is not a program"),
        _ => (
            nvcc_under(&value).and_then(|nvcc| std::path::absolute(nvcc).ok()),
            "holds no bin/nvcc",
        ),
    };
    let fault = || {
        Error::toolkit(format!("{name} is {}, which {problem}", value.display()))
            .help(format!("correct {name}, or unset it to let gpu-build search"))
    };
    Some((name, nvcc.ok_or_else(fault)))
}

impl SearchPlace {
    /// In the order in which they are searched when no variable names a toolkit.
    pub const ALL: [Self; 5] =
        [Self::PathVariable, Self::Conda, Self::Python, Self::Installed, Self::System];

    /// The nvcc files here, best first.
    pub fn search(self, env: &Env, requirement: Option<&VersionReq>) -> Vec<PathBuf> {
        let roots = match self {
            Self::PathVariable => return env.programs("nvcc"),
            Self::Installed => {
                return installed::list(env, requirement).into_iter().map(|t| t.nvcc).collect();
            }
            Self::Conda => env.path("CONDA_PREFIX").map_or(Vec::new(), environment_roots),
            Self::Python => env.path("VIRTUAL_ENV").map_or(Vec::new(), environment_roots),
            Self::System => system_roots(),
        };
        roots.iter().filter_map(|root| nvcc_under(root)).collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PathVariable => "PATH",
            Self::Conda => "the active conda environment (CONDA_PREFIX)",
            Self::Python => "the active Python environment (VIRTUAL_ENV)",
            Self::Installed => "installed toolkits (GPU_BUILD_HOME)",
            Self::System if cfg!(windows) => WINDOWS_FOLDER,
            Self::System => "/usr/local/cuda, /opt/cuda, /usr/lib/cuda, /usr/local/cuda-*",
        }
    }
}

/// An environment may hold conda's packages or NVIDIA's wheels.
fn environment_roots(prefix: PathBuf) -> Vec<PathBuf> {
    let pythons =
        children(&prefix.join("lib")).into_iter().filter(|p| file_name(p).starts_with("python"));
    let sites = pythons.chain([prefix.join("Lib")]).map(|python| python.join("site-packages"));
    [prefix].into_iter().chain(sites).collect()
}

fn system_roots() -> Vec<PathBuf> {
    let (parent, prefix, fixed): (_, _, &[&str]) = if cfg!(windows) {
        (WINDOWS_FOLDER, "v", &[])
    } else {
        ("/usr/local", "cuda-", &["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"])
    };
    let release =
        |path: &PathBuf| number_after(file_name(path), prefix)?.parse::<CudaVersion>().ok();
    let mut versioned =
        Vec::from_iter(children(Path::new(parent)).into_iter().filter(|p| release(p).is_some()));
    versioned.sort_by_key(|path| std::cmp::Reverse(release(path)));
    fixed.iter().map(PathBuf::from).chain(versioned).collect()
}

/// The requirement in force: `GPU_BUILD_TOOLKIT`, or else the manifest's.
pub fn requirement(env: &Env, manifest: Option<&VersionReq>) -> Result<Option<VersionReq>> {
    match env.get("GPU_BUILD_TOOLKIT") {
        Some(text) => {
            parse_requirement(&text).map(Some).map_err(|error| error.within("GPU_BUILD_TOOLKIT"))
        }
        None => Ok(manifest.cloned()),
    }
}

pub(crate) fn parse_requirement(text: &str) -> Result<VersionReq> {
    text.parse().map_err(|cause| {
        Error::config(format!("`{text}` is not a version requirement: {cause}"))
            .help("write it as for a dependency, like \"~13.0\" or \">=12.8\"")
    })
}

/// The toolkit that a build uses.
pub fn find(env: &Env, manifest: Option<&VersionReq>) -> Result<Toolkit> {
    let requirement = requirement(env, manifest)?;
    find_matching(env, requirement.as_ref()).map_err(|error| {
        // The pin may be in a dependency's manifest, which whoever builds cannot edit.
        let Some(Ok(other)) = requirement.map(|_| find_matching(env, None)) else { return error };
        let help = error.help.clone().unwrap_or_default();
        let release = other.release();
        error.help(format!(
            "set GPU_BUILD_TOOLKIT=~{release} to build with the CUDA {release} that is here, \
             whatever a manifest pins; or {help}"
        ))
    })
}

fn find_matching(env: &Env, requirement: Option<&VersionReq>) -> Result<Toolkit> {
    // What `toolkit install` gets would not run on an older Jetson.
    let advise = |error: Error, help: &dyn Fn(&str) -> String| match JetPack::here() {
        Some(jetpack) => error.help(jetpack.advice()),
        None => error.help(help(&install_command(env, requirement))),
    };
    let mut looked = String::new();
    if let Some((variable, nvcc)) = named(env) {
        let help = |install: &str| {
            format!("point {variable} at another toolkit, or unset it and run {install}")
        };
        let fault = |error: Error| advise(error.within(variable), &help);
        let nvcc = nvcc?;
        // Only NVCC is surely the user's own choice, unless `exec` set it.
        let is_users = variable == "NVCC" && facade::real_nvcc(&nvcc).is_none();
        let toolkit = match suitable(Toolkit::open(&nvcc).map_err(fault)?, requirement) {
            Ok(toolkit) => toolkit,
            Err(error) if !is_users && requirement.is_some() => {
                let pinned =
                    search(env, requirement, &mut looked).ok_or_else(|| fault(error.clone()))?;
                let note = format!(
                    "{variable} is passed over, since {error}; using {}",
                    pinned.nvcc.display()
                );
                Toolkit { note: Some(note), ..pinned }
            }
            Err(error) => return Err(fault(error)),
        };
        return toolkit.check_parts().map(|()| toolkit);
    }
    if let Some(toolkit) = search(env, requirement, &mut looked) {
        return toolkit.check_parts().map(|()| toolkit);
    }
    let wanted =
        requirement.map_or(String::new(), |requirement| format!(" that matches {requirement}"));
    let message = format!(
        "found no CUDA toolkit{wanted}. Looked in:\n  NVCC, CUDA_HOME, CUDA_PATH, CUDA_ROOT (none \
         is set){looked}"
    );
    let help = |install: &str| {
        format!(
            "run {install} (it needs no root and no GPU; the gpu-build package has the command), \
             or set CUDA_HOME. To type-check without a toolkit, set GPU_BUILD_SKIP=1"
        )
    };
    Err(advise(Error::toolkit(message), &help))
}

fn install_command(env: &Env, requirement: Option<&VersionReq>) -> String {
    match requirement.and_then(|_| installed::choose(env, requirement)) {
        Some(release) => format!("`cargo gpu-build toolkit install {release}`"),
        None => "`cargo gpu-build toolkit install`".to_owned(),
    }
}

/// The first toolkit that suits. `looked` gets each place, and what was wrong there.
fn search(env: &Env, requirement: Option<&VersionReq>, looked: &mut String) -> Option<Toolkit> {
    for place in SearchPlace::ALL {
        *looked += &format!("\n  {}", place.name());
        for nvcc in place.search(env, requirement) {
            match Toolkit::open(&nvcc).and_then(|toolkit| suitable(toolkit, requirement)) {
                Ok(toolkit) => {
                    if matches!(place, SearchPlace::PathVariable) {
                        watch_path(&toolkit, env, requirement);
                    }
                    return Some(toolkit);
                }
                Err(why) => *looked += &format!("\n    {why}"),
            }
        }
    }
    None
}

/// An editor and a terminal often have different `PATH`s, and would rebuild in turns if Cargo
/// watched it. So it is watched only where another `PATH` could well give another toolkit.
fn watch_path(found: &Toolkit, env: &Env, requirement: Option<&VersionReq>) {
    env.track("LOADEDMODULES");
    let places = [SearchPlace::PathVariable, SearchPlace::Installed, SearchPlace::System];
    let others = places.into_iter().flat_map(|place| place.search(env, requirement));
    let mut others = others.filter(|nvcc| resolve(nvcc) != resolve(&found.nvcc));
    let is_alternative =
        |other: Toolkit| other.version != found.version && suitable(other, requirement).is_ok();
    if others.any(|nvcc| Toolkit::open(&nvcc).is_ok_and(is_alternative)) {
        env.track("PATH");
    }
}

fn suitable(toolkit: Toolkit, requirement: Option<&VersionReq>) -> Result<Toolkit> {
    let problem = match requirement {
        _ if toolkit.release() < OLDEST => format!("gpu-build needs {OLDEST} or later"),
        Some(wanted) if !wanted.matches(&toolkit.version) => format!("{wanted} is required"),
        _ => return Ok(toolkit),
    };
    let message = format!("{} is CUDA {}, and {problem}", toolkit.nvcc.display(), toolkit.version);
    Err(Error::toolkit(message))
}
