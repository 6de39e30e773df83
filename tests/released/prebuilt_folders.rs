//! A prebuilt folder of format 1, as `prebuild` wrote it. Never make it again.

use std::path::Path;

use crate::support::*;

#[test]
fn a_folder_of_format_1_serves_with_no_toolkit() {
    let (sandbox, stored) =
        (Sandbox::new("released-prebuilt"), Path::new(REPO).join("tests/released/prebuilt-1"));
    snapshot(&stored).into_iter().for_each(|(name, content)| _ = sandbox.write(name, content));
    let main = r#"fn main() {
        let pack = math::args::saxpy::Saxpy { p: math::types::Params { a: 2.0, n: 3 }, y: std::ptr::null_mut() };
        println!("{:?} {} {} {}", math::SAXPY.targets(), math::Saxpy::SAXPY.supports(9, 0), math::constants::TILE, pack.p.n);
        assert!(text::SAXPY.ptx().contains(".entry saxpy") && math::SAXPY.bytes().len() > 999);
    }"#;
    sandbox
        .package(&sandbox.text("metadata.toml"), main)
        .set("NVCC", "/absent")
        .set("GPU_BUILD_PREBUILT", "require");
    sandbox.cargo(&["run"]).ok().says(&[r#"["sm_80", "compute_80"] true 256 3"#]);
    sandbox.cli(&["prebuild", "--check"]).ok();
}

/// The record of a static library, whose archive lies beside the folder as a server would have it.
#[test]
fn a_hosted_library_serves_with_only_an_installed_runtime() {
    let sandbox = Sandbox::new("released-library");
    for (name, content) in snapshot(&Path::new(REPO).join("tests/released/prebuilt-library")) {
        sandbox.write(name, content);
    }
    let main = r#"fn main() {
        println!("{:?} {}", host::SCALE.targets(), unsafe { host::ffi::scaled(14) });
    }"#;
    sandbox
        .package(&sandbox.text("metadata.toml"), main)
        .without_toolkit()
        .add_runtime("13.0")
        .set("GPU_BUILD_PREBUILT_URL", format!("file://{}", sandbox.path("uploads").display()))
        .set("GPU_BUILD_PREBUILT", "require");
    sandbox.cargo(&["run"]).ok().says(&[r#"["sm_80"] 42"#]);
    sandbox.cli(&["prebuild", "--check"]).ok();
}
