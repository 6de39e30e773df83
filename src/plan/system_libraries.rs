//! Libraries that are no part of CUDA: those of C and C++, OpenMP's, and any that the linker knows.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::sys::env::Env;
use crate::sys::process::ask;

/// The C and C++ libraries of Linux, by their sonames.
pub(crate) const STANDARD_LIBRARIES: [&str; 7] = [
    "libc.so.6",
    "libm.so.6",
    "libpthread.so.0",
    "libdl.so.2",
    "librt.so.1",
    "libstdc++.so.6",
    "libgcc_s.so.1",
];

/// The runtimes of gcc, of clang and of Intel's compiler.
pub(crate) const OPENMP_RUNTIMES: [&str; 3] = ["gomp", "omp", "iomp5"];

/// The OpenMP runtime that objects with these `undefined` symbols were compiled for.
pub(crate) fn openmp_runtime(undefined: &BTreeSet<String>) -> Option<&'static str> {
    let uses = |prefix: &&str| undefined.iter().any(|name| name.starts_with(prefix));
    // clang's runtime has gcc's functions too.
    if uses(&"__kmpc_") {
        Some("omp")
    } else {
        ["GOMP_", "GOACC_", "omp_get_", "omp_set_", "omp_in_", "omp_init_"]
            .iter()
            .any(uses)
            .then_some("gomp")
    }
}

/// The compiler through which rustc links for Linux.
pub(super) fn linker(env: &Env) -> PathBuf {
    env.path("RUSTC_LINKER").unwrap_or("cc".into())
}

/// The file that `compiler` would take by itself for `-l<name>`.
pub(super) fn known_to(compiler: &Path, flags: &[String], name: &str) -> Option<PathBuf> {
    let mut files = ["so", "a"].into_iter().map(|ending| format!("lib{name}.{ending}"));
    files.find_map(|file| path_of(&file, compiler, flags))
}

/// Where `compiler` finds the library with this file name.
pub(crate) fn path_of(file: &str, compiler: &Path, flags: &[String]) -> Option<PathBuf> {
    let said = ask(Command::new(compiler).args(flags).arg(format!("-print-file-name={file}")));
    // A compiler that does not find it repeats the name.
    Some(PathBuf::from(said.ok()?.lines().next()?)).filter(|path| path.is_absolute())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_symbols_tell_which_openmp_runtime_is_needed() {
        for (symbols, runtime) in [
            ("GOMP_parallel omp_get_thread_num", Some("gomp")),
            ("omp_get_max_threads", Some("gomp")),
            ("GOMP_parallel __kmpc_fork_call", Some("omp")),
            ("omp_helper malloc", None),
        ] {
            assert_eq!(openmp_runtime(&symbols.split(' ').map(String::from).collect()), runtime);
        }
    }
}
