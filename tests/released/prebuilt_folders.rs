//! Prebuilt folders of format 1, as `prebuild` wrote them. Never make them again.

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

/// Its record spells a number as the manifest did, and says nothing of what the source asks about.
#[test]
fn a_family_of_format_1_serves_once_packaged_but_not_where_its_code_would_differ() {
    let sandbox = Sandbox::new("released-family");
    for (name, content) in snapshot(&Path::new(REPO).join("tests/released/prebuilt-family")) {
        sandbox.write(name, content);
    }
    let metadata = sandbox.text("metadata.toml").replace("0xff", "255").replace("0x100", "256");
    let main = r#"fn main() { println!("{:?}", kernels::MASK.kernels()); }"#;
    sandbox.package(&metadata, main).set("NVCC", "/absent").set("CUDA_COMPUTE_CAP", "86");
    sandbox.cargo(&["run"]).ok().says(&["_Z4maskILi255EEvPi", "_Z4maskILi1024EEvPi"]);
    sandbox.set("CUDA_COMPUTE_CAP", "89").cargo(&["run"]).exits(101).says(&["tell the two apart"]);
}

/// A library of d7d4324, whose symbols have no suffix, beside a program with a template of the same name.
#[test]
fn a_stored_library_keeps_its_own_templates_and_its_constructors() {
    let sandbox = Sandbox::new("released-templates");
    for (name, content) in snapshot(&Path::new(REPO).join("tests/released/prebuilt-templates")) {
        sandbox.write(Path::new("old").join(name), content);
    }
    sandbox.member("old", "old-templates", "", &sandbox.text("old/metadata.toml"));
    let own = sandbox.text("old/plan.cpp").replace("100", "200").replace("stored_tile", "own_tile");
    sandbox.write("plan.cpp", own.replace("enrolled", "zero")).write("old/src/lib.rs", "");
    let main = r#"use old_templates as _;
        extern "C" { fn stored_tile() -> i32; fn own_tile() -> i32; }
        fn main() { unsafe { println!("{} {}", stored_tile(), own_tile()) } }"#;
    let dependency = "[workspace]\n[dependencies]\nold-templates.path = \"old\"";
    let metadata = "archs = \"80\"\n[kernels.own]\nsources = \"plan.cpp\"\noutput = \"static-lib\"";
    sandbox.member("", &sandbox.name, dependency, metadata).write("src/main.rs", main);
    assert_eq!(sandbox.build().ran("host-compile"), ["plan.cpp"]);
    sandbox.run(sandbox.exe(), &[]).ok().says(&["101 200"]);
}

#[test]
fn an_index_of_format_1_serves_through_the_light_package() {
    let sandbox = Sandbox::new("released-light");
    let light = format!("path = '{REPO}/gpu-build-prebuilt'");
    sandbox.released_light_package(&light, &format!("path = '{REPO}'")).set("NVCC", "/absent");
    sandbox.set("CUDA_COMPUTE_CAP", "86").cargo(&["run"]).ok().says(&[r#""compute_80"] true"#]);
}
