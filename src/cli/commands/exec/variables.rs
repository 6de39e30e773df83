//! The variables by which other tools find a toolkit.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::targets;
use crate::cli::commands::{nearest_manifest, toolkit as installer, toolkit_requirement};
use crate::cli::facade::{self, Facade};
use crate::cli::{args, nvcc, render};
use crate::error::{Error, Result};
use crate::plan::components;
use crate::settings::manifest;
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::toolkit::components::Component;
use crate::toolkit::{Toolkit, discover};

/// What `exec` sets and `env` prints.
pub struct Variables {
    pub values: BTreeMap<&'static str, OsString>,
    /// What was assumed about the targets.
    pub note: Option<String>,
}

/// The toolkit as other tools are to see it.
struct Places {
    root: PathBuf,
    nvcc: PathBuf,
    /// Each search path, and the folders that go first in it.
    searched: Vec<(&'static str, Vec<PathBuf>)>,
}

impl Variables {
    pub fn new(setup: &args::Setup, env: &Env) -> Result<Self> {
        let toolkit = discover::find(env, toolkit_requirement(env)?.as_ref())?;
        toolkit.note.iter().for_each(render::warning);
        if let Some(path) = nearest_manifest() {
            // The driver's stub is made if the toolkit has none.
            let mut wanted = manifest::read(&path)?.shared.toolkit_components.to_vec();
            wanted.retain(|component| *component != Component::DriverStub);
            components::require(&wanted, &toolkit, &[], &Platform::host(), env)?;
        }
        let (targets, note) = targets::variables(&setup.arch, &toolkit, env)?;
        let mut values =
            BTreeMap::from_iter(targets.into_iter().map(|(name, text)| (name, text.into())));

        let Places { root, nvcc, searched } = if cfg!(windows) {
            Places::on_windows(&toolkit, env)
        } else {
            Places::in_facade(&toolkit, env)?
        };
        // These four chose the toolkit, if any was set.
        values.insert("NVCC", nvcc.clone().into());
        values.extend(
            ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"].map(|name| (name, root.clone().into())),
        );
        for (name, ours) in
            [("CUDACXX", &nvcc), ("CUDAToolkit_ROOT", &root), ("CUDA_TOOLKIT_ROOT_DIR", &root)]
        {
            match env.path(name).filter(|theirs| is_another_choice(theirs, &toolkit, env)) {
                Some(theirs) => render::warning(format!(
                    "{name} stays {}, so tools that read it will not use our CUDA {}; unset it if they should",
                    theirs.display(),
                    toolkit.release()
                )),
                None => _ = values.insert(name, ours.into()),
            }
        }
        for (name, folders) in searched {
            values.insert(name, with_first(folders, name, env)?);
        }

        if setup.incremental {
            values.insert(nvcc::INCREMENTAL, "1".into());
        }
        values.extend(setup.jobs.map(|jobs| (nvcc::JOBS, jobs.to_string().into())));
        Ok(Self { values, note })
    }
}

impl Places {
    fn in_facade(toolkit: &Toolkit, env: &Env) -> Result<Self> {
        // The facade has these links too, so a toolkit that we may not write to works without.
        let _ = installer::add_usual_links(toolkit, env);
        let facade = Facade::prepare(toolkit, env)?;
        let searched = vec![
            ("PATH", vec![facade.root.join("bin")]),
            ("LD_LIBRARY_PATH", vec![facade.lib_dir()]),
            ("LIBRARY_PATH", facade.link_dirs().into()),
            // find_cuda_helper reads only this one, and takes it for a list of roots.
            ("CUDA_LIBRARY_PATH", vec![facade.root.clone()]),
        ];
        Ok(Self { nvcc: facade.nvcc(), root: facade.root, searched })
    }

    /// Links need a privilege there, and our engine does not drive MSVC. So nvcc is NVIDIA's.
    fn on_windows(toolkit: &Toolkit, env: &Env) -> Self {
        // From CUDA 13, the DLLs are one folder down.
        let below = ["x64", std::env::consts::ARCH, "arm64"].map(|name| toolkit.bin.join(name));
        let programs = [toolkit.bin.clone()].into_iter().chain(below).filter(|bin| bin.is_dir());
        let searched =
            vec![("PATH", programs.collect()), ("LIB", toolkit.lib_dirs(&Platform::host(), env))];
        Self { root: toolkit.root().to_owned(), nvcc: toolkit.nvcc.clone(), searched }
    }
}

/// Whether the user has named a compiler or a toolkit that is not this one.
fn is_another_choice(value: &Path, toolkit: &Toolkit, env: &Env) -> bool {
    let path = env.program(value).unwrap_or(value.to_owned());
    !facade::is_in_facade(&path) && !facade::names_toolkit(&path, toolkit)
}

/// The search path `name` with `folders` first. What an earlier `exec` or `env` put there is gone.
fn with_first(mut folders: Vec<PathBuf>, name: &str, env: &Env) -> Result<OsString> {
    for folder in env.untracked(name).into_iter().flat_map(std::env::split_paths) {
        if !folders.contains(&folder) && !facade::is_in_facade(&folder) {
            folders.push(folder);
        }
    }
    std::env::join_paths(&folders).map_err(|cause| {
        Error::config(format!("{} cannot go in {name}: {cause}", folders[0].display()))
            .help("set GPU_BUILD_HOME to another folder")
    })
}
