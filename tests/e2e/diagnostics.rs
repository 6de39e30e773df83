//! What a failure looks like.

use crate::support::*;

#[test]
fn the_compilers_message_comes_first_and_once() {
    let sandbox = Sandbox::without_cuda_headers("buried");
    sandbox
        .package("archs = \"75 80 86 89 90 120\"", "fn main() {}")
        .write("kernels/k.cu", K.replace("= 1", "= missing"));
    for engine in ["graph", "nvcc"] {
        let said = sandbox
            .set("GPU_BUILD_ENGINE", engine)
            .cargo(&["build"])
            .exits(101)
            .never_says("panicked")
            .never_says("cargo:")
            .stderr;
        assert_eq!(said.matches("\"missing\" is undefined").count(), 1, "{said}");
        assert!(
            said.split_once("--- stderr")
                .unwrap()
                .1
                .trim_start()
                .starts_with("kernels/k.cu(1): error"),
            "{said}"
        );
    }
    let said = sandbox
        .unset("GPU_BUILD_ENGINE")
        .write("kernels/k.cu", K.replace("*p =", "int unused; *p ="))
        .cargo(&["build"])
        .ok()
        .stderr;
    assert_eq!(said.matches("never referenced").count(), 1, "{said}");
}

#[test]
fn ptx_that_no_driver_could_compile_is_an_error() {
    let sandbox = Sandbox::without_cuda_headers("bad-ptx");
    sandbox.write("h.cu", HOPPER).write("k.cu", K);
    for engine in ["graph", "nvcc"] {
        sandbox.set("GPU_BUILD_ENGINE", engine);
        for (archs, output) in
            [("compute_80", "fatbin"), ("sm_90a compute_80", "fatbin"), ("80", "ptx")]
        {
            sandbox
                .compile(archs, &["h.cu", "--output", output])
                .exits(1)
                .says(&["h.cu for compute_80", "wgmma"]);
        }
        sandbox.compile("compute_80", &["k.cu"]).ok();
    }
}

#[test]
fn verification_fails_on_an_artifact_that_lacks_an_image() {
    let sandbox = Sandbox::new("lacks");
    let real = toolkit("13.0").nvcc;
    let drops_one = format!(
        "for a; do shift; case $a in *code=sm_86) ;; *) set -- \"$@\" \"$a\";; esac; done; exec '{}' \"$@\"",
        real.display()
    );
    let nvcc = sandbox.script("nvcc", &drops_one);
    sandbox.set("NVCC", nvcc).write("k.cu", K);
    for output in ["fatbin", "static-lib"] {
        sandbox
            .compile("80 86 90", &["k.cu", "--output", output])
            .exits(1)
            .says(&["k.cu failed verification", "cuobjdump finds that it is missing sm_86"]);
    }
    assert!(!sandbox.path("out").exists());
}

#[test]
fn known_causes_are_named() {
    let sandbox = Sandbox::new("causes");
    // What glibc 2.41 declares, against a declaration in the form that CUDA 12 has.
    let glibc =
        "extern \"C\" double cospi_(double);\nextern \"C\" double cospi_(double) noexcept(true);\n";
    for (source, says) in [
        (
            b"extern __device__ int f();\n__global__ void k(int *p) { *p = f(); }".as_slice(),
            "rdc = true",
        ),
        (glibc.as_bytes(), "glibc 2.41"),
        (HOPPER.as_bytes(), "needs the target 90a"),
        (b"#include <absent.h>", "`include`"),
        (b"#include <curand_kernel.h>", "toolkit install --with curand"),
        (b"#include <thrust/optional.h>", "CUDA 13 removed thrust/optional.h"),
        (b"namespace cub {}\nauto most = cub::Max();", "removed cub::Max (use cuda::maximum<>)"),
        (b"\xff\xfei\0n\0t\0 \0x\0;\0\n\0", "UTF-16"),
    ] {
        let args = ["k.cu", "--", NO_CUDA_HEADERS];
        sandbox.write("k.cu", source).compile("80", &args).exits(1).says(&[says]);
    }
    for (source, says) in [
        ("__global__ void a() {}\n__global__ void k() { a<<<1, 1>>>(); }", "rdc = true"),
        (
            "int f(cudaDeviceProp p) { return p.clockRate + cudaThreadSynchronize(); }",
            "CUDA 13 removed cudaDeviceProp::clockRate (use cudaDeviceGetAttribute with \
             cudaDevAttrClockRate), cudaThreadSynchronize (use cudaDeviceSynchronize).",
        ),
    ] {
        sandbox.write("k.cu", source).compile("80", &["k.cu"]).exits(1).says(&[says]);
    }
    sandbox
        .write(
            "host.cpp",
            "#include <cuda_runtime.h>\nint f(cudaDeviceProp p) { return p.memoryClockRate; }",
        )
        .compile("80", &["host.cpp", "--output", "static-lib"])
        .exits(1)
        .says(&["CUDA 13 removed cudaDeviceProp::memoryClockRate"]);
    sandbox
        .compile("80", &["k.cu", "--", "--no-such-flag"])
        .exits(1)
        .says(&["Unknown option", "check `flags`"]);
    sandbox.compile("80", &["absent.cu"]).exits(2).says(&["absent.cu"]);
    sandbox.compile("80", &["k.cu", "-Iabsent"]).exits(2).says(&["`absent` does not exist"]);
    sandbox.cli(&[]).exits(2).says(&["Cargo.toml", "init"]);
    sandbox.cli(&["inspcet", "x"]).exits(2).says(&["inspect"]);
}

#[test]
fn a_users_own_words_are_not_taken_for_a_lack_of_memory() {
    let sandbox = Sandbox::without_cuda_headers("not-oom");
    for source in [
        "#error \"Memory allocation failure\"",
        "#error LLVM ERROR: out of memory",
        "static_assert(false, \"virtual memory exhausted\");",
        "Killed",
    ] {
        let ran = sandbox.write("k.cu", source).compile("80", &["k.cu"]);
        ran.exits(1).says(&["k.cu for compute_80 failed"]).never_says("ran out of memory");
    }
}

#[test]
fn a_request_that_cannot_be_met_names_the_true_cause() {
    let sandbox = Sandbox::without_cuda_headers("true-cause");
    sandbox.write("a.cu", K);
    sandbox.compile("80", &["a.cu", "--", "--optix-ir"]).exits(2).says(&["OptiX IR", "check-ptx"]);
    sandbox.set("GPU_BUILD_HOME", sandbox.top.join("home"));
    for alone in [&[][..], &["--runtime-only"]] {
        let install = ["toolkit", "install", "13.0", "--target", "aarch64-pc-windows-msvc"];
        sandbox.cli(&[&install, alone].concat()).exits(2).says(&["Arm needs CUDA 13.4 or later"]);
    }
}

#[test]
fn every_build_that_asks_nvcc_for_its_times_gets_them() {
    let sandbox = Sandbox::without_cuda_headers("time-trace");
    sandbox.write("k.cu", K);
    for _ in 0..2 {
        sandbox.compile("80", &["k.cu", "--", "--fdevice-time-trace=trace"]).ok();
        assert!(sandbox.text("trace.json").contains("ptxas"));
        std::fs::remove_file(sandbox.path("trace.json")).unwrap();
    }
    sandbox.set("NVCC_APPEND_FLAGS", "-time times.csv").compile("80", &["k.cu"]).ok();
    assert!(sandbox.text("times.csv").contains("cicc"));
}
