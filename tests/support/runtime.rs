//! A machine with no compiler for CUDA.

use std::fs;

use super::{Sandbox, toolkit};

impl Sandbox {
    /// Any look for a toolkit now fails, and nothing is installed or downloaded yet.
    pub fn without_toolkit(&self) -> &Self {
        self.set("NVCC", "/absent").set("GPU_BUILD_HOME", self.top.join("home"))
    }

    /// Lays a toolkit's runtime out as `toolkit install --runtime-only` does.
    pub fn add_runtime(&self, release: &str) -> &Self {
        let (triple, libraries) = if cfg!(windows) {
            ("x86_64-pc-windows-msvc", "lib/x64")
        } else {
            ("x86_64-unknown-linux-gnu", "lib")
        };
        let from = toolkit(release).lib_dir().parent().unwrap().to_owned();
        let to = self.top.join("home/runtimes").join(release).join(triple);
        for folder in [libraries, "include"] {
            fs::create_dir_all(to.join(folder)).unwrap();
            for entry in fs::read_dir(from.join(folder)).unwrap().flatten() {
                let name = entry.file_name().into_string().unwrap();
                if ["cudart", "cudadevrt", "cuda_runtime_api.h"]
                    .iter()
                    .any(|part| name.contains(part))
                {
                    fs::copy(entry.path(), to.join(folder).join(name)).unwrap();
                }
            }
        }
        self
    }
}
