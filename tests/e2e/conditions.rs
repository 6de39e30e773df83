//! Groups that depend on the build: features, fallbacks, optional folders and `probe`.

use crate::support::*;

const FEATURES: &str = "[features]\nfast = []\nextra-op = []\n[workspace]";

fn host(value: u32) -> String {
    format!("extern \"C\" int which() {{ return {value}; }}\n")
}

#[test]
fn a_fallback_is_built_exactly_when_its_group_is_left_out() {
    let sandbox = Sandbox::new("fallbacks");
    let metadata = "archs = \"80\"\noutput = \"static-lib\"\n\
        [kernels.a-dummy]\nsources = \"dummy.cu\"\nfallback-for = \"fast-path\"\n\
        [kernels.fast-path]\nsources = \"fast.cu\"\nfeatures = \"fast\"\nmin-arch = 80";
    let main = r#"extern "C" { fn which() -> i32; } fn main() { println!("{} {} {} {}", unsafe { which() }, cfg!(gpu_group = "fast_path"), fast_path::FAST.is_built(), a_dummy::DUMMY.is_built()); }"#;
    sandbox
        .member("", "fallbacks", FEATURES, metadata)
        .write("src/main.rs", format!("{INCLUDE}{main}"));
    sandbox.write("fast.cu", host(1)).write("dummy.cu", host(2));
    sandbox.cargo(&["run"]).ok().says(&["2 false false true"]).never_says("warning");
    let with_feature = ["run", "--features=fast"];
    sandbox.cargo(&with_feature).ok().says(&["1 true true false"]).never_says("warning");
    sandbox.set("CUDA_COMPUTE_CAP", "75").cargo(&with_feature).ok().says(&["2 false false true"]);

    let cfgs = "#[cfg(any(gpu_group = \"a_dummy\", not(gpu_group = \"fast_path\")))] compile_error!(\"both\"); fn main() {}";
    sandbox
        .write("src/main.rs", cfgs)
        .set("GPU_BUILD_SKIP", "1")
        .cargo(&["check", "--features=fast"])
        .ok();
}

#[test]
fn what_is_off_keeps_its_items_and_needs_no_toolkit() {
    let sandbox = Sandbox::without_cuda_headers("features-off");
    let metadata = "archs = \"80\"\nrequire = \"A100\"\nfeatures = \"fast\"\n\
        [kernels.all]\nsources = \"kernels\"\nfiles.\"op.cu\".features = \"extra-op\"\n\
        [kernels.other]\nsources = \"${DEP_ABSENT_ROOT}/x.cu\"\ninclude = \"${ABSENT}\"\nfeatures = \"extra-op\"";
    let main = "fn main() { println!(\"{} {}\", all::K.is_built(), all::OP.is_built()); }";
    sandbox
        .member("", "features-off", FEATURES, metadata)
        .write("src/main.rs", format!("{INCLUDE}{main}"));
    sandbox.write("kernels/k.cu", K).write("kernels/op.cu", "not CUDA");
    sandbox
        .set("NVCC", "/absent")
        .cargo(&["run"])
        .ok()
        .says(&["false false"])
        .never_says("warning");
    sandbox
        .cuda("13.0")
        .cargo(&["run", "--features=fast"])
        .ok()
        .says(&["true false"])
        .never_says("warning");
    sandbox.cli(&["--all-features"]).exits(2).says(&["DEP_ABSENT_ROOT"]);
}

#[test]
fn only_a_group_that_is_built_needs_its_sources() {
    let sandbox = Sandbox::without_cuda_headers("conditions-absent");
    let groups = "include = \"${NO_FOLDER:-}\"\n[kernels.first]\nsources = \"k.cu\"\nmin-arch = \"80\"\n\
        [kernels.spare]\nsources = \"${SPARE}\"\nfallback-for = \"first\"\n\
        [kernels.off]\nsources = \"third-party/src\"\nfeatures = \"more\"";
    sandbox
        .member("", "conditions-absent", "[workspace]\n[features]\nmore = []", groups)
        .write("src/lib.rs", "");
    sandbox.write("k.cu", format!("#if __has_include(<Cargo.toml>)\n#error searched\n#endif\n{K}"));
    sandbox.set("GPU_BUILD_ARCHS", "80").cargo(&["check"]).ok();
    sandbox.cargo(&["check", "--features=more"]).exits(101).says(&["third-party/src"]);
    sandbox.set("GPU_BUILD_ARCHS", "75").cargo(&["check"]).exits(101).says(&["`spare`", "SPARE"]);
}

#[test]
fn an_optional_folder_counts_once_it_exists() {
    let sandbox = Sandbox::without_cuda_headers("optional-include");
    let metadata = "archs = \"80\"\noutput = \"ptx\"\noptional-include = [\"${SDK}/include\", \"vendor\"]\ndefines = \"${EXTRA:-}\"";
    let source = format!(
        "#if __has_include(<sdk.h>)\n#include <sdk.h>\n#elif !defined V\n#define V 1001\n#endif\n{USE}"
    );
    sandbox
        .package(metadata, "fn main() { println!(\"{}\", kernels::K.ptx()); }")
        .write("kernels/k.cu", source);
    let gives = |value: &str| _ = sandbox.cargo(&["run"]).ok().says(&[value]);
    gives("1001");
    sandbox.set("SDK", sandbox.top.join("sdk")).set("EXTRA", "V=1002");
    gives("1002");
    sandbox.unset("EXTRA").write("vendor/sdk.h", "#define V 1003");
    gives("1003");
    sandbox.write("../sdk/include/sdk.h", "#define V 1004");
    gives("1004");
}

#[test]
fn a_script_can_probe_before_it_compiles() {
    let sandbox = Sandbox::new("probe");
    let script = r#"fn main() {
        let probe = gpu_build::probe();
        let has_nvcc = probe.toolkit_root().map(|root| root.join("bin/nvcc").exists());
        println!("cargo:warning={:?} {has_nvcc:?} {:?}", probe.toolkit_version(), probe.targets());
    }"#;
    sandbox
        .package("archs = \"80 90a\"", "")
        .write("build.rs", script)
        .write("src/main.rs", "fn main() {}");
    sandbox.cargo(&["check"]).ok().says(&["Some((13, 0)) Some(true) [sm_80, sm_90a]"]);
    sandbox.set("CUDA_COMPUTE_CAP", "89").cargo(&["check"]).ok().says(&["Some(true) [sm_89]"]);
    sandbox.set("NVCC", "/absent").cargo(&["check"]).exits(101).says(&["NVCC is /absent"]);
    sandbox.set("GPU_BUILD_SKIP", "1").cargo(&["check"]).ok().says(&["None None [sm_89]"]);
}
