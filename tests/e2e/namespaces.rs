//! Several crates with static libraries in one program. The sources are in `tests/data/namespaces`.

use crate::support::*;

const SETTINGS: &str =
    "archs = \"80\"\noutput = \"static-lib\"\n[kernels.k]\nsources = [\"*.cu\", \"*.cpp\"]";

const BASE_SCRIPT: &str = r#"fn main() {
    cc::Build::new().cpp(true).include("include").file("other/by_cc.cpp").compile("by_cc");
    gpu_build::run();
}"#;

/// A program of two versions of one crate, which both use a third that exports a header.
fn program(name: &str, release: &str) -> Sandbox {
    let sandbox = Sandbox::new(name);
    let copy = |name: &str, folder: &str| {
        let source = format!("{REPO}/tests/data/namespaces/{name}");
        sandbox.write(format!("{folder}/{name}"), std::fs::read(source).unwrap());
    };
    let base = format!("{name}-base");
    let exports = "export-include = \"include\"\ninclude = \"include\"";
    sandbox.cuda(release).member(
        "base",
        &base,
        "links = \"base\"",
        &format!("{exports}\n{SETTINGS}"),
    );
    sandbox.replace("base/Cargo.toml", "[build-dependencies]", "[build-dependencies]\ncc = \"1\"");
    sandbox.write("base/build.rs", BASE_SCRIPT).write("base/src/lib.rs", "");
    copy("base.h", "base/include");
    copy("base.cpp", "base");
    sandbox.replace("base/Cargo.toml", "\"*.cu\", ", "");
    copy("by_cc.cpp", "base/other");

    let dependency = |alias: &str, path: &str, package: &str| {
        format!("{alias} = {{ path = \"{path}\", package = \"{package}\" }}\n")
    };
    let twin = format!("{name}-twin");
    let mut dependencies = dependency("base", "base", &base);
    for (side, version, value) in [("left", "0.1.0", 100), ("right", "0.2.0", 200)] {
        let settings = format!(
            "include = \"${{DEP_BASE_INCLUDE}}\"\ndefines = [\"VALUE={value}\", \
             \"TILE={side}_tile\", \"KERNEL={side}_kernel\", \"LAUNCH={side}_launch\"]\n{SETTINGS}"
        );
        let uses_base = format!("[dependencies]\n{}", dependency("base", "../base", &base));
        sandbox.member(side, &twin, &uses_base, &settings).write(format!("{side}/src/lib.rs"), "");
        sandbox.replace(&format!("{side}/Cargo.toml"), "0.1.0", version);
        copy("plan.cu", side);
        copy("op.cpp", side);
        dependencies += &dependency(side, side, &twin);
    }
    let manifest = format!(
        "[package]\nname = \"{name}\"\nedition = \"2021\"\n\
         [workspace]\nexclude = [\"left\", \"right\"]\n[dependencies]\n{dependencies}"
    );
    sandbox.write("Cargo.toml", manifest);
    copy("main.rs", "src");
    sandbox
}

#[test]
fn each_crate_runs_its_own_code_or_the_link_fails() {
    // Before CUDA 13, a template kernel's host function is a weak symbol too.
    let sandbox = program("namespaces", "12.9");
    let apart = ["tiles 100 200, visits 2", "counted 6", "two kernels: true"];
    sandbox.cargo(&["run", "-q"]).ok().says(&apart).says(&["enrolled 300."]);

    let table = "[package.metadata.gpu-build]";
    sandbox.replace("right/Cargo.toml", table, &format!("{table}\nkeep-unused = false"));
    // GNU ld is stricter than the default linker.
    sandbox.cargo(&["rustc", "-q", "--", "-Clink-arg=-fuse-ld=bfd"]).ok();
    sandbox.run(sandbox.exe(), &[]).ok().says(&apart).says(&["enrolled 100."]);

    // The linker has no need of the second one's object, and must fail all the same.
    for side in ["left", "right"] {
        sandbox.write(format!("{side}/scale.cpp"), "extern \"C\" int scale() { return VALUE; }");
    }
    sandbox.cargo(&["build"]).exits(101).says(&["scale.is_defined_by_two_crates"]);
}

#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 8.0 or later"]
fn each_crate_launches_its_own_template_kernel() {
    for release in ["12.9", "13.0"] {
        let sandbox = program("namespaces-gpu", release);
        sandbox.cargo(&["run", "-q"]).ok().says(&["tiles 100 200", "launched 100 200"]);
    }
}
