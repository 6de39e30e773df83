//! gpu-build-prebuilt, and the variants of a prebuilt folder.

mod agreement;

use std::fs;

use crate::support::*;

const PRINT_PTX: &str = "fn main() { println!(\"{}\", kernels::K.ptx()); }";

#[test]
fn a_hosted_crate_is_packaged_and_built_with_no_compiler_and_cargo_sees_each_change() {
    let mut sandbox = Sandbox::new("light-travels");
    let metadata = format!(
        "archs = \"80\"\ntyped = true\ninclude = [\"first\", \".\"]\nprebuilt-url = \"file://{}\"\n\
         families.mask.with = {{ MASK = [0xff] }}",
        sandbox.top.join("dist").display()
    );
    let main = "fn main() { println!(\"{:?} {:?}\", kernels::K.kernels(), kernels::K.bytes()); }";
    sandbox
        .light_package("", &metadata, main)
        .write("first/README", "")
        .write("v.h", "#define V 1\n");
    let family = "template <int MASK> __global__ void mask(int *p) { *p = MASK; }";
    sandbox.write("kernels/k.cu", format!("#include <v.h>\n{USE}{family}"));
    sandbox.cargo(&["build"]).exits(101).says(&["gpu-build-index.toml", "`from-source`"]);
    sandbox.cli(&["prebuild", "--upload-dir", "../dist"]).ok().never_says("warning");
    sandbox.set("GPU_BUILD_HOME", sandbox.top.join("home")).set("NVCC", "/absent");
    let expected = sandbox.cargo(&["run", "-q", "--features=from-source"]).ok().stdout;

    sandbox.replace("Cargo.toml", "0.1.0", "0.2.0");
    let patches = format!(
        "[patch.crates-io]\ngpu-build.path = {REPO:?}\n\
         gpu-build-prebuilt.path = \"{REPO}/gpu-build-prebuilt\""
    );
    sandbox.write("../.cargo/config.toml", patches);
    sandbox.cargo(&["package", "--no-verify", "--exclude-lockfile", "--target-dir=../packed"]).ok();
    sandbox.run("tar", &["-C..", "-xf", "../packed/package/light-travels-0.2.0.crate"]).ok();
    let lock = sandbox.read("Cargo.lock");
    sandbox.dir = sandbox.top.join("light-travels-0.2.0");
    sandbox.write("Cargo.lock", lock).set("GPU_BUILD_HOME", sandbox.top.join("other-home"));
    sandbox.cli(&["prebuild", "--check"]).ok();
    assert!(!sandbox.top.join("other-home/prebuilt").exists());

    // The target folder lies in `.`, which Cargo therefore cannot watch as a whole.
    sandbox.unset("CARGO_TARGET_DIR").set("CXX", "/absent");
    let built =
        sandbox.cargo(&["run"]).ok().never_says("Compiling gpu-build v").never_says("warning:");
    assert_eq!(built.stdout, expected);
    let report = sandbox.build().ok().json();
    assert_eq!(report["builds"][0]["artifacts"][0]["prebuilt"]["toolkit"], "13.0.88");
    assert!(report["builds"][0]["fresh"] == true && report["files"][0]["verdicts"].is_array());
    for (file, says) in [
        ("first/v.h", "first/v.h is new"),
        ("cuda_runtime.h", "cuda_runtime.h is new"),
        ("src/more.cu", "src/more.cu is new"),
    ] {
        sandbox.write(file, "").cargo(&["check"]).exits(101).says(&[says, "`from-source`"]);
        fs::remove_file(sandbox.path(file)).unwrap();
        sandbox.cargo(&["check"]).ok();
    }
    sandbox.build().ok();
    sandbox.write("v.h", "#define V 2\n").run("touch", &["-d", "2001-01-01", "v.h"]).ok();
    sandbox.cli(&[]).exits(1).says(&["v.h has changed"]);
    sandbox.write("v.h", "#define V 1\n");
    sandbox.set("CUDA_COMPUTE_CAP", "75").cargo(&["check"]).exits(101).says(&["sm_75 is missing"]);
    sandbox.set("DOCS_RS", "1").set("GPU_BUILD_HOME", "/absent").cargo(&["doc", "--no-deps"]).ok();
}

#[test]
fn each_set_of_features_that_changes_the_settings_gets_a_variant() {
    let sandbox = Sandbox::without_cuda_headers("variants");
    let metadata = "prebuilt = \"prebuilt\"\narchs = \"80\"\noutput = \"ptx\"\n\
        [kernels.kernels]\nsources = \"k.cu\"\ndefines = \"V=700${CARGO_FEATURE_WIDE:-0}\"\n\
        [kernels.same]\nsources = \"same.cu\"";
    let features = "[features]\nwide = []\nother = []\n[workspace]";
    sandbox.member("", "variants", features, metadata).write("k.cu", USE).write("same.cu", K);
    sandbox.write("src/main.rs", format!("{INCLUDE}{PRINT_PTX}"));
    sandbox.cli(&["prebuild"]).ok();
    let stored = Vec::from_iter(snapshot(&sandbox.path("prebuilt")).into_keys());
    let ptx = stored.iter().filter_map(|file| file.to_str()?.strip_suffix(".ptx"));
    assert_eq!(Vec::from_iter(ptx), ["kernels/k", "kernels@no-wide/k", "same/same"]);

    sandbox.set("NVCC", "/absent");
    sandbox.cargo(&["run"]).ok().says(&["7000"]);
    sandbox.cargo(&["run", "--features=wide"]).ok().says(&["7001"]);
    fs::remove_file(sandbox.path("prebuilt/kernels@no-wide.gpu-build.json")).unwrap();
    sandbox.cli(&["prebuild", "--check"]).exits(1).says(&["`kernels`, with the features no-wide"]);
}

#[test]
fn a_script_with_settings_of_its_own_is_served_only_for_what_it_read() {
    let sandbox = Sandbox::new("light-builder");
    sandbox.light_package("wide = []", "archs = \"80\"\noutput = \"ptx\"", PRINT_PTX);
    sandbox.replace("build.rs", "gpu_build::run();", "own::run();");
    let script = sandbox.text("build.rs") + "#[cfg(feature = \"from-source\")]\nmod own;\n";
    let own = r#"pub fn run() {
        let default = std::fs::read_to_string("start.txt").unwrap() + if cfg!(feature = "wide") { "1" } else { "0" };
        let value = std::env::var("MY_VALUE").unwrap_or(default);
        gpu_build::Build::new().flag(format!("-DV={value}")).run();
    }"#;
    sandbox.write("build.rs", script).write("own.rs", own).write("kernels/k.cu", USE);
    sandbox.write("start.txt", "700").cli(&["prebuild"]).ok().never_says("warning");
    sandbox.cargo(&["run"]).ok().says(&["7000"]);
    sandbox.cargo(&["run", "--features=wide"]).ok().says(&["7001"]);
    sandbox.set("MY_VALUE", "5").write("start.txt", "8");
    sandbox.cargo(&["check"]).exits(101).says(&["MY_VALUE has a value", "start.txt has changed"]);

    // The records are still current, so only the index is at fault.
    sandbox
        .unset("MY_VALUE")
        .write("start.txt", "700")
        .write("own.rs", format!("{own}// An edit."));
    sandbox.cargo(&["check"]).exits(101).says(&["own.rs has changed"]);
    sandbox.cli(&["prebuild", "--check"]).exits(1).says(&["the index", "own.rs has changed"]);

    sandbox.replace("Cargo.toml", "output = \"ptx\"", "output = \"static-lib\"");
    let says = ["is a static library, which only gpu-build can serve", "the default features"];
    sandbox.cli(&["prebuild", "--features=wide"]).exits(1).says(&says);
}
