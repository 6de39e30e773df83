//! The tests that need more than CUDA 13.0, or many compiles. `.ci/install` gets what they use.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

// Tests start in the order of their names, and this one takes longest.
mod cargo_install;
mod cmake;
mod diff;
mod differential;
mod driver_functions;
mod driver_truth;
mod figures;
mod incremental;
mod joined;
mod layouts;
mod libraries;
mod nvcc;
mod parts;
mod platforms;
mod prebuilt;
mod programs;
mod reader;
mod sccache;
mod toolkits;
mod tutorial;
mod wheel;

const RELEASES: [&str; 4] = ["13.0", "13.5", "12.9", "12.2"];

/// Something that `.ci/install` put in place.
fn tool(path: &str) -> std::path::PathBuf {
    let path = support::home().join("test-tools").join(path);
    assert!(path.exists(), "{} is missing: run .ci/install", path.display());
    path
}
