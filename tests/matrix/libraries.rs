//! NVIDIA's libraries: `toolkit install --with`, and the example that opens cuBLAS lazily.

use crate::support::*;

/// A home of its own, with a copy of an installed toolkit, so that other tests' stay as they are.
fn with_copy_of(name: &str, release: &str) -> Sandbox {
    let sandbox = Sandbox::new(name);
    let (from, to) = (home().join("toolkits").join(release), sandbox.top.join("home/toolkits"));
    std::fs::create_dir_all(&to).unwrap();
    sandbox.run("cp", &["-a", from.to_str().unwrap(), to.to_str().unwrap()]).ok();
    sandbox
        .set("GPU_BUILD_HOME", sandbox.top.join("home"))
        .unset("NVCC")
        .set("GPU_BUILD_TOOLKIT", format!("~{release}"));
    sandbox
}

#[test]
fn a_missing_library_names_the_command_that_adds_it() {
    for release in ["13.0", "12.2"] {
        let sandbox = with_copy_of("with-libraries", release);
        let source = "#include <nvrtc.h>\n#include <cstdio>\nextern \"C\" void show() { int a, b; nvrtcVersion(&a, &b); printf(\"NVRTC %d.%d\", a, b); }";
        let main = "extern \"C\" { fn show(); } fn main() { unsafe { show() } }";
        sandbox
            .package("archs = \"80\"\noutput = \"static-lib\"\nlibs = [\"nvrtc\", \"cuda\"]\n[kernels.k]\nsources = \"k.cpp\"", main)
            .write("k.cpp", source);
        sandbox.cli(&[]).exits(2).says(&[&format!("toolkit install {release} --with nvrtc")]);
        let install = ["toolkit", "install", release, "--with", "NVRTC,driver-stub"];
        sandbox.cli(&install).ok().says(&["Installing nvrtc"]);
        sandbox.cli(&install).ok().never_says("Installing");
        sandbox.cargo(&["run"]).ok().says(&[&format!("NVRTC {release}")]);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 8.0 or later"]
fn cublas_gives_the_right_product() {
    let sandbox = with_copy_of("with-cublas", "13.0");
    sandbox.cli(&["toolkit", "install", "13.0", "--with", "cublas"]).ok();
    let main = "extern \"C\" { fn show(); } fn main() { unsafe { show() } }";
    sandbox.package("archs = \"80\"\noutput = \"static-lib\"\nlibs = \"cublas\"", main);
    sandbox.write("src/product.cu", include_str!("../data/product.cu"));
    sandbox.cargo(&["run"]).ok().says(&["23 34 31 46"]);
}

#[test]
fn the_components_that_manifests_name_are_installed_and_reach_a_facade() {
    for release in ["13.0", "12.9"] {
        let sandbox = with_copy_of("with-components", release);
        let table = "[package.metadata.gpu-build";
        let app = format!(
            "[dependencies]\ndep = {{ path = 'dep', optional = true }}\n{table}]\ntoolkit-components = 'nvtx'"
        );
        let dep = format!("{table}.kernels.k]\ntoolkit-components = ['profiler-api', 'culibos']");
        let before = sandbox.cli(&["env", "--json"]).ok().json();
        for (folder, name, rest) in [(".", "app", app), ("dep", "dep", dep)] {
            sandbox.write(
                format!("{folder}/Cargo.toml"),
                format!("[package]\nname = '{name}'\nedition = '2021'\n{rest}"),
            );
            sandbox.write(format!("{folder}/src/lib.rs"), "");
        }
        sandbox.cli(&["env"]).exits(2).says(&[&format!("install --with nvtx {release}")]);
        sandbox.cli(&["toolkit", "install"]).ok().says(&["nvtx, profiler-api for"]);
        sandbox.cli(&["toolkit", "install"]).ok().never_says("Installing");
        let root = std::path::Path::new(before["CUDA_HOME"].as_str().unwrap());
        for file in
            ["include/nvtx3/nvToolsExt.h", "include/cuda_profiler_api.h", "lib64/libculibos.a"]
        {
            assert!(root.join(file).is_file(), "{release}: {file}");
        }
    }
}

/// Runs Cargo on the example, with the toolkit that has cuBLAS.
fn example(sandbox: &Sandbox, command: &str) -> Ran {
    let manifest = std::path::Path::new(REPO).join("examples/cublas-fallback/Cargo.toml");
    sandbox
        .unset("CARGO_NET_OFFLINE")
        .unset("NVCC")
        .set("GPU_BUILD_HOME", crate::tool("with-cublas"));
    sandbox.cargo(&[command, "--locked", "--manifest-path", manifest.to_str().unwrap()]).ok()
}

#[test]
fn the_lazy_example_starts_and_passes_its_test_with_no_gpu() {
    let sandbox = Sandbox::new("cublas-fallback");
    sandbox.set("CUDA_VISIBLE_DEVICES", "-1");
    example(&sandbox, "test").says(&["1 passed"]);
    example(&sandbox, "run").says(&["Multiplied on the CPU."]);
    let dynamic = sandbox.run("readelf", &["-d", &sandbox.exe()]).ok();
    dynamic.never_says("libcuda.so").never_says("libcublas.so");

    // A driver with no GPU lets it go on to the toolkit's cuBLAS, which loads cuBLASLt.
    let functions = ["cuInit", "cuDeviceGet", "cuDeviceGetName", "cuDeviceGetAttribute"];
    sandbox.write(
        "driver.c",
        functions.map(|name| format!("int {name}() {{ return 100; }}")).concat(),
    );
    sandbox.run("gcc", &["-shared", "driver.c", "-o", "libcuda.so.1"]).ok();
    sandbox.set("LD_LIBRARY_PATH", &sandbox.dir);
    example(&sandbox, "run").says(&["the driver has no GPU"]);
    sandbox.run(sandbox.exe(), &[]).ok().says(&["the driver has no GPU"]);
}

#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 8.0 or later"]
fn the_lazy_example_gives_the_right_product_on_a_gpu() {
    example(&Sandbox::new("cublas-fallback-gpu"), "run").says(&["matches the CPU's"]);
}
