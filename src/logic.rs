//! A hash of our own code, as far as it decides what steps produce and what is cached.

use std::sync::LazyLock;

use crate::sys::digest::Digest;

macro_rules! sources {
    ($($path:literal)*) => { &[$(include_str!(concat!("../", $path, ".rs"))),*] };
}

/// The files that make something that is cached, or that work out what a step read.
const SOURCES: &[&str] = sources!(
    "bindings/emit" "bindings/mod" "bindings/typed/mod" "bindings/typed/names"
    "bindings/typed/constants" "bindings/typed/members" "bindings/typed/source"
    "bindings/typed/types"
    "cpp/declared" "cpp/items" "cpp/lowered" "cpp/mod" "cpp/regions" "cpp/tokens"
    "device/fatbin/cubin" "device/fatbin/ptx" "device/fatbin/spills" "device/symbol"
    "engine/headers/audit" "engine/headers/mod" "engine/headers/scan" "engine/resolve"
    "interface/arrange" "interface/constants" "interface/merge" "interface/mod"
    "nvcc/depfile" "nvcc/diagnostics" "nvcc/kernels" "nvcc/lower" "nvcc/passes" "nvcc/spills"
    "nvcc/parts/assemble" "nvcc/parts/bare" "nvcc/parts/compile" "nvcc/parts/cubin"
    "nvcc/parts/cut" "nvcc/parts/deal" "nvcc/parts/judge" "nvcc/parts/merge" "nvcc/parts/mod"
    "nvcc/parts/original" "nvcc/parts/pieces" "nvcc/parts/prune" "nvcc/parts/statements"
    "nvcc/types/cuda" "nvcc/types/describe" "nvcc/types/lowered" "nvcc/types/mod" "nvcc/types/plain"
    "nvcc/types/probe" "nvcc/types/read" "nvcc/types/source"
    "nvcc/types/constants" "nvcc/types/entries" "nvcc/types/host" "nvcc/types/host_compiler"
    "nvcc/types/macros" "nvcc/types/values"
);

const DATA: [&str; 4] = [
    include_str!("../../templates/probes.h"),
    include_str!("../../templates/bindings/launch.rs.in"),
    include_str!("../arch/data/capabilities.tsv"),
    env!("CARGO_PKG_VERSION"),
];

/// Part of every key, so that a release never takes results from one whose logic differs.
pub(crate) static DIGEST: LazyLock<Digest> =
    LazyLock::new(|| Digest::of_all(SOURCES.iter().chain(&DATA)));
