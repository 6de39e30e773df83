//! What only the tests on Linux use.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Ran, Sandbox, toolkit};

impl Sandbox {
    pub fn link(&self, target: impl AsRef<Path>, name: impl AsRef<Path>) {
        fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    /// An executable shell script. A child writes it, since a file that any thread of this process
    /// holds open for writing cannot be run.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        self.write(format!("{name}.txt"), format!("#!/bin/sh\n{body}\n"));
        self.run("cp", &[&format!("{name}.txt"), name]).ok();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self.path(name)
    }

    /// CUDA 13.0 as pip leaves it in `site`, with no `lib64` and no `libcudart.so`. Returns its root.
    pub fn wheels_in(&self, site: impl AsRef<Path>) -> PathBuf {
        let (real, root) = (toolkit("13.0"), self.path(site).join("nvidia/cu13"));
        let tools =
            ["crt", "cudafe++", "cuobjdump", "fatbinary", "nvcc.profile", "nvlink", "ptxas"];
        let libraries = ["libcudadevrt.a", "libcudart.so.13", "libcudart_static.a"];
        let parts = tools.map(|tool| format!("bin/{tool}")).into_iter();
        let parts = parts.chain(libraries.map(|library| format!("lib/{library}")));
        for part in parts.chain(["include", "nvvm"].map(String::from)) {
            self.link(real.root().join(&part), root.join(&part));
        }
        self.run("cp", &[real.nvcc.to_str().unwrap(), root.join("bin").to_str().unwrap()]).ok();
        root
    }

    /// `exec` keeps a copy of the command in the home, so each test of it needs one of its own.
    pub fn own_home(&self) -> &Self {
        self.set("GPU_BUILD_HOME", self.top.join("home"))
    }

    /// Runs a shell script under `exec`.
    pub fn exec(&self, script: &str) -> Ran {
        self.cli(&["exec", "--", "sh", "-ec", script])
    }
}
