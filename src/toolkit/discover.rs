//! The search for a toolkit.

use std::path::{Path, PathBuf};

use semver::VersionReq;

use super::layout::nvcc_under;
use super::{OLDEST, Toolkit, installed};
use crate::arch::CudaVersion;
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::files::{children, file_name};
use crate::sys::text::{join, number_after};

/// One place to look, and the nvcc files found there.
#[derive(Debug)]
pub struct Place {
    /// What to call it.
    pub name: String,
    /// What it holds, best first.
    pub found: Vec<PathBuf>,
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

/// The places that are searched when no variable is set, in order, each only when reached.
pub fn places<'a>(
    env: &'a Env,
    requirement: Option<&'a VersionReq>,
) -> impl Iterator<Item = Place> + 'a {
    let environment = move |variable: &str, kind: &str| {
        let prefix = env.path(variable);
        let sites = prefix.iter().flat_map(|prefix| {
            let versions = children(&prefix.join("lib"))
                .into_iter()
                .filter(|p| file_name(p).starts_with("python"));
            let sites =
                versions.chain([prefix.join("Lib")]).map(|python| python.join("site-packages"));
            std::iter::once(prefix.clone()).chain(sites)
        });
        Place {
            name: format!("the active {kind} environment ({variable})"),
            found: sites.filter_map(|s| nvcc_under(&s)).collect(),
        }
    };
    (0..5).map(move |index| match index {
        0 => Place { name: "PATH".into(), found: env.programs("nvcc") },
        1 => environment("CONDA_PREFIX", "conda"),
        2 => environment("VIRTUAL_ENV", "Python"),
        3 => Place {
            name: format!(
                "installed toolkits ({})",
                installed::folder(env).unwrap_or_default().display()
            ),
            found: installed::list(env, requirement)
                .into_iter()
                .map(|toolkit| toolkit.nvcc)
                .collect(),
        },
        _ => usual_folders(),
    })
}

fn usual_folders() -> Place {
    let (parent, fixed): (&str, &[&str]) = match cfg!(windows) {
        true => (r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA", &[]),
        false => ("/usr/local", &["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"]),
    };
    let release = |path: &PathBuf| {
        number_after(file_name(path), if cfg!(windows) { "v" } else { "cuda-" })?
            .parse::<CudaVersion>()
            .ok()
    };
    let mut versioned: Vec<PathBuf> =
        children(Path::new(parent)).into_iter().filter(|p| release(p).is_some()).collect();
    versioned.sort_by_cached_key(|path| std::cmp::Reverse(release(path)));
    let roots = fixed.iter().map(PathBuf::from).chain(versioned);
    Place {
        name: join(
            fixed.iter().map(|f| f.to_string()).chain([format!("versioned folders in {parent}")]),
            ", ",
        ),
        found: roots.filter_map(|root| nvcc_under(&root)).collect(),
    }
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
    let requirement = requirement.as_ref();
    let install = match (requirement, installed::choose(requirement)) {
        (Some(_), Some(release)) => format!("`cargo gpu-build toolkit install {release}`"),
        _ => "`cargo gpu-build toolkit install`".to_owned(),
    };
    if let Some((variable, nvcc)) = named(env) {
        let toolkit = Toolkit::open(&nvcc?).and_then(|toolkit| suitable(toolkit, requirement));
        let help = format!("point {variable} at another toolkit, or unset it and run {install}");
        let toolkit = toolkit.map_err(|error| error.within(variable).help(help))?;
        return toolkit.check_parts().map(|()| toolkit);
    }
    let mut looked = String::new();
    for place in places(env, requirement) {
        looked += &format!("\n  {}", place.name);
        for nvcc in place.found {
            match Toolkit::open(&nvcc).and_then(|toolkit| suitable(toolkit, requirement)) {
                Ok(toolkit) => return toolkit.check_parts().map(|()| toolkit),
                Err(why) => looked += &format!("\n    {why}"),
            }
        }
    }
    let wanted =
        requirement.map_or(String::new(), |requirement| format!(" that matches {requirement}"));
    let message = format!(
        "found no CUDA toolkit{wanted}. Looked in:\n  NVCC, CUDA_HOME, CUDA_PATH, CUDA_ROOT (none is set){looked}"
    );
    Err(Error::toolkit(message).help(format!(
        "run {install} (it needs no root and no GPU; the gpu-build package has the command), \
         or set CUDA_HOME. To type-check without a toolkit, set GPU_BUILD_SKIP=1"
    )))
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
