//! Where a compiler finds other libraries' headers by itself. None is run, as there may be none.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use crate::env::Env;

/// The variables that may name the host compiler.
const COMPILER_VARIABLES: [&str; 5] =
    ["CXX", "NVCC_CCBIN", "CUDAHOSTCXX", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

/// The `include` of the system, of conda's environment, and beside each host compiler's `bin`.
pub fn header_folders(env: &Env<'_>) -> Vec<PathBuf> {
    let mut prefixes = vec![PathBuf::from("/usr"), PathBuf::from("/usr/local")];
    prefixes.extend(env.path("CONDA_PREFIX"));
    let mut programs = "g++ c++".to_owned();
    for name in COMPILER_VARIABLES {
        programs += &format!(" {}", env.get(name).unwrap_or_default());
    }
    // A path between quotes may have spaces.
    for program in programs.split([' ', '=', '"', '\'']).chain(programs.split(['"', '\''])) {
        if let Some(path) = find_program(program, env) {
            prefixes.extend(path.ancestors().nth(2).map(Path::to_owned));
        }
    }
    let mut folders = Vec::new();
    for prefix in prefixes {
        if !folders.contains(&prefix.join("include")) {
            folders.push(prefix.join("include"));
        }
    }
    for folder in env.paths("INCLUDE") {
        if !folder.iter().any(|part| part == "MSVC" || part == "Windows Kits") {
            folders.push(folder);
        }
    }
    folders
}

fn find_program(name: &str, env: &Env<'_>) -> Option<PathBuf> {
    let file = format!("{}{EXE_SUFFIX}", name.trim_end_matches(EXE_SUFFIX));
    let search = env.untracked("PATH").unwrap_or_default();
    // Joining an absolute path gives that path.
    std::env::split_paths(&search).map(|folder| folder.join(&file)).find(|path| path.is_file())
}
