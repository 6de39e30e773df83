//! Our program as `nvcc`, without the rest of the folder that `exec` makes.

use std::fs;
use std::path::{Path, PathBuf};

use super::{BIN, Ran, Sandbox};

impl Sandbox {
    /// Puts our nvcc in front of `real`, and starts an empty journal.
    pub fn our_nvcc(&self, real: &Path) -> PathBuf {
        let folder = self.top.join("ours");
        let _ = fs::remove_dir_all(&folder);
        self.link(real, folder.join("gpu-build-real-nvcc"));
        let nvcc = folder.join("bin/nvcc");
        fs::create_dir(folder.join("bin")).unwrap();
        if fs::hard_link(BIN, &nvcc).is_err() {
            self.run("cp", &[BIN, nvcc.to_str().unwrap()]).ok();
        }
        self.write(self.top.join("journal"), "")
            .set("GPU_BUILD_EXEC_LOG", self.top.join("journal"));
        // Cargo's own limits are for the tests, and not for the calls that they make.
        for name in ["CARGO_MAKEFLAGS", "MAKEFLAGS", "NUM_JOBS"] {
            self.unset(name);
        }
        nvcc
    }

    /// Calls it with the words of `line`.
    pub fn nvcc(&self, line: &str) -> Ran {
        let words = shlex::split(line).unwrap();
        self.run(self.top.join("ours/bin/nvcc"), &Vec::from_iter(words.iter().map(String::as_str)))
    }

    /// What became of the last call, as JSON that starts with `Hit`, `Compiled`, `PassedOn` or `Failed`.
    pub fn last_outcome(&self) -> String {
        let journal = self.text(self.top.join("journal"));
        let entry: serde_json::Value =
            serde_json::from_str(journal.lines().last().unwrap()).unwrap();
        entry["outcome"].to_string().trim_start_matches(['{', '"']).to_owned()
    }
}
