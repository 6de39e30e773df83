//! Other processors, editors and file systems.

use crate::support::*;

/// Lets Cargo build for aarch64, and returns its target folder.
fn for_aarch64(sandbox: &Sandbox) -> std::path::PathBuf {
    // This toolchain has the standard library for aarch64, and is the oldest that we support.
    let target = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("arm");
    sandbox.set("RUSTC", crate::tool("rust/bin/rustc")).set("CARGO_TARGET_DIR", &target);
    sandbox.set("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", program("aarch64-linux-gnu-gcc"));
    target
}

#[test]
fn the_lazy_stubs_for_aarch64_keep_every_argument() {
    let sandbox = Sandbox::new("lazy-arm");
    let target = for_aarch64(&sandbox);
    sandbox.lazy_package("aarch64-linux-gnu-gcc", "");
    sandbox.cargo(&["build", "--target", "aarch64-unknown-linux-gnu"]).ok();
    let exe = target.join("aarch64-unknown-linux-gnu/debug/lazy-arm");
    let qemu = ["-L", "/usr/aarch64-linux-gnu", exe.to_str().unwrap()];
    sandbox.check_lazy_calls(|args| sandbox.run(program("qemu-aarch64"), &[&qemu, args].concat()));
}

#[test]
fn an_aarch64_program_with_a_static_library_starts() {
    let sandbox = Sandbox::new("arm");
    let main = "extern \"C\" { fn launch() -> i32; }\nfn main() { println!(\"{} {:?} {}\", std::env::consts::ARCH, kernels::K.targets(), unsafe { launch() }); }";
    // The template's symbols are renamed, and the constructor is in an object that nothing names.
    let source = "static_assert(char(-1) > 0);\ntemplate <int> __global__ void g() {}\nint enrolled;\n\
        extern \"C\" int launch() { g<1><<<1, 1>>>(); return cudaGetLastError() + enrolled; }";
    sandbox.write("src/op.cpp", "extern int enrolled;\nstatic int once = enrolled = 100;");
    sandbox
        .package("archs = \"Orin\"\noutput = \"static-lib\"\nrdc = true\n[kernels.kernels]\nsources = [\"src\", \"src/op.cpp\"]", main)
        .write("src/k.cu", source);
    let target = for_aarch64(&sandbox);
    let args = ["--target", "aarch64-unknown-linux-gnu", "--gpu", "Jetson AGX Orin"];
    sandbox
        .cuda("13.5")
        .cli(&args)
        .exits(2)
        .says(&["toolkit install 13.5 --target aarch64-unknown-linux-gnu"]);
    sandbox.cuda("13.0").cli(&args).ok().says(&["sm_87"]);
    let clang = sandbox.set("CXX", program("clang++-19")).cli(&args);
    clang.exits(2).says(&["does not compile for aarch64", "g++-aarch64-linux-gnu"]);
    let exe = target.join("aarch64-unknown-linux-gnu/debug/arm");
    // The runtime starts, and finds no driver.
    sandbox
        .run(program("qemu-aarch64"), &["-L", "/usr/aarch64-linux-gnu", exe.to_str().unwrap()])
        .ok()
        .says(&[r#"aarch64 ["sm_87", "compute_87"] 135"#]);
}

#[test]
fn clangd_accepts_the_compile_commands() {
    let sandbox = Sandbox::new("editor");
    let source = "#include <cuda_fp16.h>\n#include \"tile.h\"\n__global__ void k(__half *p) { p[threadIdx.x] = __float2half(TILE * SCALE); __syncthreads(); }\n\
        void launch(__half *p) { k<<<1, TILE>>>(p); }\n\
        #include <cooperative_groups.h>\n\
        __global__ void __cluster_dims__(2, 1, 1) pair(int *p) { cooperative_groups::this_cluster().sync(); __stcs(p, __ldcg(p)); }\n";
    sandbox
        .package("archs = \"90\"\ninclude = \"common\"\ndefines = \"SCALE=2\"", "fn main() {}")
        .write("common/tile.h", "#define TILE 32");
    sandbox.write(
        "compile_commands.json",
        r#"[{"directory": "/", "file": "/other.c", "arguments": ["cc", "other.c"]}]"#,
    );
    for release in ["13.0", "12.9"] {
        sandbox.cuda(release).write("src/k.cu", source).cli(&["--compile-commands"]).ok();
        let check = ["--check=src/k.cu", "--check-locations=false"];
        sandbox.run(program("clangd-19"), &check).ok().says(&["0 errors"]);
        sandbox
            .write("src/k.cu", source.replace("SCALE", "TYPO"))
            .run(program("clangd-19"), &check)
            .says(&["undeclared identifier 'TYPO'"]);
    }
    assert!(sandbox.text("compile_commands.json").contains("/other.c"));
}

#[test]
fn after_a_full_disk_the_next_build_equals_a_clean_one() {
    let sandbox = Sandbox::new("full-disk");
    sandbox.write("k.cu", K).write("small/.keep", "").compile("80", &["k.cu"]).ok();
    // A private mount. First the temporary folder is on it, then the cache, at sizes that end at different steps.
    let script = r#"mount -t tmpfs -o size=1m tmpfs small || exit
        build() { "$0" compile k.cu --arch 80 --out-dir "$1"; }
        for case in TMPDIR=4 TMPDIR=600 TMPDIR=1400 TMPDIR=2600 GPU_BUILD_CACHE=4 GPU_BUILD_CACHE=20 GPU_BUILD_CACHE=44; do (
            rm -rf small/* "$GPU_BUILD_CACHE" again
            mount -o "remount,size=${case#*=}k" small && export "${case%=*}=$PWD/small"
            build full
            mount -o remount,size=100m small && build again && cmp again/k.fatbin out/k.fatbin
        ) || exit; done"#;
    sandbox
        .run("unshare", &["--map-root-user", "--mount", "sh", "-c", script, BIN])
        .ok()
        .says(&["is full", "is its disk full?"])
        .never_says("panicked");
}

#[test]
fn the_packaged_example_checks_for_other_platforms_with_no_toolkit() {
    let mut sandbox = Sandbox::new("packaged");
    let examples = format!("tar -cC '{REPO}/examples' --exclude=target . | tar -x");
    sandbox.run("sh", &["-c", &examples]).ok();
    sandbox.replace("Cargo.toml", "path = \"..\"", &format!("version = \"0.1\", path = {REPO:?}"));
    sandbox.replace("Cargo.toml", "../gpu-build-prebuilt", &format!("{REPO}/gpu-build-prebuilt"));
    sandbox
        .write(".cargo/config.toml", format!("patch.crates-io.gpu-build.path = {REPO:?}"))
        .unset("CARGO_NET_OFFLINE");
    sandbox.write(
        "fatbin/Cargo.toml",
        sandbox.text("fatbin/Cargo.toml").replace("archs =", "prebuilt = \"prebuilt\"\narchs ="),
    );
    sandbox.cli(&["prebuild"]).ok().never_says("warning:");
    sandbox
        .cargo(&[
            "package",
            "-p",
            "fatbin",
            "--no-verify",
            "--exclude-lockfile",
            "--target-dir=../packed",
        ])
        .ok();
    sandbox.run("tar", &["-xf", "../packed/package/fatbin-0.1.0.crate", "-C", ".."]).ok();
    sandbox.dir = sandbox.top.join("fatbin-0.1.0");
    sandbox
        .write("Cargo.lock", sandbox.read("../project/Cargo.lock"))
        .write(".cargo/config.toml", sandbox.read("../project/.cargo/config.toml"));

    sandbox.unset("NVCC").set("GPU_BUILD_HOME", "/absent").set("GPU_BUILD_PREBUILT", "require");
    sandbox.cargo(&["run"]).ok().says(&["sm_80 sm_86 sm_90 compute_90"]);
    sandbox
        .set("RUSTC", crate::tool("rust/bin/rustc"))
        .set("CARGO_TARGET_DIR", std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("arm"));
    for target in ["x86_64-pc-windows-msvc", "aarch64-unknown-linux-gnu"] {
        sandbox.cargo(&["check", "--target", target]).ok();
    }
}
