//! Cargo's target folders. Compiling the library takes half a minute, so tests share the result.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::{K, Sandbox};

pub fn shared() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("crates")
}

impl Sandbox {
    /// Builds in the project's own `target`, which starts with a copy of the compiled library.
    pub fn own_target_folder(&self) -> &Self {
        let first = Sandbox::new(&format!("before-{}", self.name));
        first.package("archs = \"80\"", "fn main() {}").write("src/k.cu", K).build().ok();
        let dependencies = first.text("Cargo.lock").replace('-', "_");
        // Cargo names its files `NAME-HASH` or `libNAME-HASH`.
        let is_dependency = |file: &str| {
            let name = file.rsplit_once('-').map_or(file, |(name, _)| name).replace('-', "_");
            [Some(&*name), name.strip_prefix("lib")]
                .iter()
                .flatten()
                .any(|name| dependencies.contains(&format!("name = \"{name}\"")))
        };
        let cargo_lock = File::open(shared().join("debug/.cargo-lock")).unwrap();
        cargo_lock.lock().unwrap();
        for folder in ["debug/.fingerprint", "debug/build", "debug/deps"] {
            let to = self.path("target").join(folder);
            fs::create_dir_all(&to).unwrap();
            let entries = fs::read_dir(shared().join(folder)).unwrap().flatten();
            let wanted =
                entries.filter(|entry| is_dependency(&entry.file_name().to_string_lossy()));
            let mut copy = self.command("cp", &["-a"]);
            assert!(
                copy.args(wanted.map(|entry| entry.path())).arg(to).status().unwrap().success()
            );
        }
        self.unset("CARGO_TARGET_DIR")
    }
}
