//! What only the tests on Linux use.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Sandbox;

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
}
