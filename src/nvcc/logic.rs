//! A hash of our own code, as far as it decides what steps produce and what is cached.

use std::sync::LazyLock;

use crate::sys::digest::Digest;

macro_rules! sources {
    ($($path:literal)*) => { &[$(include_str!(concat!("../", $path, ".rs"))),*] };
}

/// The files that rewrite a step's output, or that work out what it read.
const SOURCES: &[&str] = sources!(
    "device/fatbin/ptx" "engine/headers/audit" "engine/headers/mod" "engine/headers/scan"
    "engine/resolve" "nvcc/depfile" "nvcc/kernels" "nvcc/lower" "nvcc/passes"
);

/// Part of every key, so that a release never takes results from one whose logic differs.
pub(super) static DIGEST: LazyLock<Digest> =
    LazyLock::new(|| Digest::of_all(SOURCES.iter().chain(&[env!("CARGO_PKG_VERSION")])));
