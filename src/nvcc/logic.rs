//! A hash of our own code, as far as it decides what steps produce and what is cached.

use std::sync::LazyLock;

use crate::sys::digest::Digest;

macro_rules! sources {
    ($($path:literal)*) => { &[$(include_str!(concat!("../", $path, ".rs"))),*] };
}

/// The files that rewrite a step's output, or that work out what it read.
const SOURCES: &[&str] = sources!(
    "cpp/declared" "cpp/items" "cpp/mod" "cpp/regions" "cpp/tokens"
    "device/fatbin/cubin" "device/fatbin/ptx" "device/fatbin/spills" "device/symbol"
    "engine/headers/audit" "engine/headers/mod" "engine/headers/scan" "engine/resolve"
    "interface/arrange" "interface/merge" "interface/mod"
    "nvcc/depfile" "nvcc/diagnostics" "nvcc/kernels" "nvcc/lower" "nvcc/passes" "nvcc/spills"
    "nvcc/parts/builtins" "nvcc/parts/cubin" "nvcc/parts/deal" "nvcc/parts/mod" "nvcc/parts/prune"
    "nvcc/parts/ptx"
    "nvcc/types/cuda" "nvcc/types/describe" "nvcc/types/lowered" "nvcc/types/mod" "nvcc/types/probe"
    "nvcc/types/read" "nvcc/types/source"
);

/// Part of every key, so that a release never takes results from one whose logic differs.
pub(super) static DIGEST: LazyLock<Digest> = LazyLock::new(|| {
    Digest::of_all(
        SOURCES
            .iter()
            .chain(&[include_str!("../../templates/probes.h"), env!("CARGO_PKG_VERSION")]),
    )
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_that_makes_a_step_of_our_own_is_covered() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src/nvcc");
        let files = walkdir::WalkDir::new(folder).into_iter().flatten();
        let mut checked = 0;
        for file in files.filter(|file| file.path().is_file() && file.file_name() != "logic.rs") {
            let text = std::fs::read_to_string(file.path()).unwrap();
            if text.contains("Program::Builtin(") || text.contains("rewrite: Some(") {
                assert!(SOURCES.contains(&&*text), "{}", file.path().display());
                checked += 1;
            }
        }
        assert!(checked >= 2);
    }
}
