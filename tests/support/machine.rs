//! The toolkits and programs of this machine. A missing one fails the test.

use std::collections::BTreeMap;
use std::env::var_os;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use gpu_build::CudaVersion;

use super::{BIN, Ran};

#[derive(Clone, Debug)]
pub struct Toolkit {
    pub release: CudaVersion,
    pub nvcc: PathBuf,
}

impl Toolkit {
    pub fn root(&self) -> &Path {
        self.nvcc.ancestors().nth(2).unwrap()
    }

    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        Some(self.nvcc.with_file_name(name)).filter(|path| path.is_file())
    }

    /// The folder with the runtime's libraries, in the conda or the wheel layout.
    pub fn lib_dir(&self) -> PathBuf {
        let folders = ["targets/x86_64-linux/lib", "lib"].map(|folder| self.root().join(folder));
        folders.into_iter().find(|folder| folder.is_dir()).unwrap()
    }
}

/// The installed toolkits, by release.
pub static TOOLKITS: LazyLock<BTreeMap<String, Toolkit>> = LazyLock::new(|| {
    let mut list = Command::new(our_command());
    list.args(["toolkit", "list", "--json"]);
    let entry = |listed: &serde_json::Value| {
        let release = listed["release"].as_str().unwrap();
        let mut nvcc = PathBuf::from(listed["nvcc"].as_str().unwrap());
        if cfg!(unix) {
            nvcc = nvcc.canonicalize().unwrap();
        }
        (release.to_owned(), Toolkit { release: release.parse().unwrap(), nvcc })
    };
    Ran::of(list).ok().json()["toolkits"].as_array().unwrap().iter().map(entry).collect()
});

pub fn toolkit(release: &str) -> Toolkit {
    TOOLKITS.get(release).cloned().unwrap_or_else(|| {
        panic!("CUDA {release} is missing: run `cargo run -- toolkit install {release}`")
    })
}

pub fn program(name: &str) -> PathBuf {
    which::which(name)
        .unwrap_or_else(|_| panic!("{name} is not on PATH: .ci/install shows how to install it"))
}

/// `TEST_COMMAND` names it on a machine that has only copies of it and of the test's program.
pub fn our_command() -> PathBuf {
    var_os("TEST_COMMAND").map_or(BIN.into(), PathBuf::from)
}

/// Where the toolkits are installed.
pub fn home() -> PathBuf {
    let path = |name: &str| var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let variable = if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" };
    let cache = || path(variable).unwrap_or_else(|| path("HOME").unwrap().join(".cache"));
    path("GPU_BUILD_HOME").unwrap_or_else(|| cache().join("gpu-build"))
}
