//! Targets and defines for single groups and files.

use crate::support::*;

#[test]
fn a_file_that_needs_a_newer_gpu_gets_its_own_targets() {
    let sandbox = Sandbox::without_cuda_headers("newer");
    let main = r#"fn main() { println!("{} {:?} {:?}", cfg!(gpu_group = "hopper"), hopper::H.targets(), base::K.targets()); }"#;
    sandbox
        .package("archs = \"80 90a\"", "fn main() {}")
        .write("kernels/k.cu", K)
        .write("kernels/h.cu", HOPPER);
    sandbox.build().exits(1).says(&["kernels/h.cu for sm_80", "its own `archs`"]);

    let groups = "archs = \"80 90\"\nrequire = [\"A100\", \"H100\"]\n[kernels.base]\nsources = \"kernels/k.cu\"\n[kernels.hopper]\nsources = \"kernels/h.cu\"\narchs = \"90a\"";
    sandbox
        .settings(groups)
        .write("src/main.rs", format!("{INCLUDE}{main}"))
        .cargo(&["run"])
        .ok()
        .says(&[r#"true ["sm_90a"] ["sm_80", "sm_90", "compute_90"]"#])
        .never_says("warning");
    let narrowed = sandbox.set("CUDA_COMPUTE_CAP", "80").cargo(&["run"]).ok();
    narrowed
        .says(&[r#"false [] ["sm_80", "compute_80"]"#, "`hopper` is left out"])
        .never_says("unexpected `cfg`");

    sandbox.unset("CUDA_COMPUTE_CAP").write("src/main.rs", format!("{INCLUDE}fn main() {{}}")).settings("archs = \"80 90\"\n[kernels.all]\nsources = \"kernels\"\nfiles.\"h.cu\".archs = \"90a\"").build().ok();
    assert_eq!(sandbox.images(&sandbox.exe()), ["compute_90", "sm_80", "sm_90", "sm_90a"]);
}

#[test]
fn defines_follow_the_target_and_the_host_counts_as_the_highest() {
    let sandbox = Sandbox::new("arch-defines");
    let source = "#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800\nstatic_assert(WIDTH == 2);\n#ifdef OLD\n#error\n#endif\n\
                  #else\nstatic_assert(WIDTH == 1 && OLD);\n#endif\n";
    let metadata = "archs = \"75 80\"\noutput = \"static-lib\"\narch-defines = { \"<80\" = [\"OLD\", \"WIDTH=1\"], \">=8.0\" = \"WIDTH=2\" }";
    sandbox
        .package(metadata, "fn main() {}")
        .write("kernels/k.cu", format!("{source}{K}"))
        .cargo(&["build"])
        .ok();
    assert!(sandbox.build().is_fresh());
}

#[test]
fn a_dependant_gets_exported_headers_and_facts() {
    let sandbox = Sandbox::without_cuda_headers("dependant");
    sandbox.member(
        "base",
        "base-sys",
        "links = \"base\"",
        "archs = \"80\"\nexport-include = [\"include\", \"more\"]",
    );
    sandbox
        .write("base/src/lib.rs", "")
        .write("base/src/k.cu", K)
        .write("base/include/one.h", "#define ONE 1")
        .write("base/more/two.h", "#define TWO 2");
    let dependency = "[dependencies]\nbase-sys = { path = \"base\" }\n[workspace]";
    sandbox.member(
        "",
        "dependant",
        dependency,
        "archs = \"80\"\ninclude = [\"${DEP_BASE_INCLUDE}\", \"${ELSEWHERE}/include\"]",
    );
    sandbox.write("build.rs", r#"fn main() { assert_eq!(std::env::var("DEP_BASE_TOOLKIT_VERSION").unwrap(), "13.0"); gpu_build::run(); }"#);
    sandbox
        .write("src/main.rs", format!("{INCLUDE}fn main() {{}}"))
        .write("../other/include/three.h", "#define THREE 3");
    sandbox.write("src/k.cu", "#include <one.h>\n#include <two.h>\n#include <three.h>\nextern \"C\" __global__ void k(int *p) { *p = ONE + TWO + THREE + 1000; }");
    sandbox.build().exits(2).says(&["ELSEWHERE", "not set"]);
    let elsewhere = sandbox.top.join("other");
    sandbox.set("ELSEWHERE", elsewhere).build().ok();
    assert!(sandbox.unpacked(&sandbox.exe()).contains(", 1006;"));
}
