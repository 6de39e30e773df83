//! Programs with each toolkit's runtime, and for other platforms.

use std::path::Path;

use serde_json::Value;

use crate::support::*;

/// It exits with CUDA's error number, or with 1 if the kernel's result is wrong.
const PROGRAM: &str = "__managed__ int result;
    __global__ void k() { result = 42; }
    extern \"C\" int run() {
        k<<<1, 1>>>();
        if (int error = cudaGetLastError()) return error;
        if (int error = cudaDeviceSynchronize()) return error;
        return result != 42;
    }";

fn words(sandbox: &Sandbox, program: impl AsRef<std::ffi::OsStr>, line: &str) -> Ran {
    sandbox.run(program, &Vec::from_iter(line.split_whitespace()))
}

fn verify(sandbox: &Sandbox, line: &str) -> Ran {
    words(sandbox, BIN, &format!("verify {line}"))
}

/// Each runtime as `release linkage`.
fn runtimes(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let json = verify(sandbox, &format!("{file} --json")).json();
    let describe = |one: &Value| format!("{} {}", one["release"], one["linkage"]).replace('"', "");
    json["needs"]["runtimes"].as_array().unwrap().iter().map(describe).collect()
}

/// Makes `RELEASE.o`, whose `run` launches a kernel.
fn compile(sandbox: &Sandbox, release: &str) {
    sandbox
        .write("k.cu", PROGRAM)
        .write("main.c", "int run(void); int main(void) { return run(); }");
    let line =
        format!("-c k.cu -gencode arch=compute_90,code=sm_90 -Xcompiler -fPIC -o {release}.o");
    words(sandbox, toolkit(release).nvcc, &line).ok();
}

/// The linker's words for a release's runtime. A shared one is copied to ship with the program.
fn runtime(sandbox: &Sandbox, release: &str, linkage: &str) -> String {
    let folder = toolkit(release).lib_dir();
    if linkage == "static" {
        return format!("{}/libcudart_static.a -lstdc++", folder.display());
    }
    let name = format!("libcudart.so.{}", &release[..2]);
    sandbox.write(format!("{release}/{name}"), std::fs::read(folder.join(&name)).unwrap());
    format!("{release}/{name} -Wl,-rpath,$ORIGIN/{release} -lstdc++")
}

/// Calls `check` with the release and linkage of each `app` that it links.
fn for_each_program(sandbox: &Sandbox, check: impl Fn(&str, &str)) {
    for release in crate::RELEASES {
        compile(sandbox, release);
        for linkage in ["static", "shared"] {
            for strip in ["", "-s -Wl,--gc-sections"] {
                let runtime = runtime(sandbox, release, linkage);
                words(sandbox, "cc", &format!("main.c {release}.o {runtime} {strip} -o app")).ok();
                check(release, linkage);
            }
        }
    }
}

#[test]
fn every_runtime_is_read_and_decides_the_driver() {
    let sandbox = Sandbox::new("runtimes");
    for_each_program(&sandbox, |release, linkage| {
        assert_eq!(runtimes(&sandbox, "app"), [format!("{release} {linkage}")]);
        let is_13 = release.starts_with("13");
        let json =
            verify(&sandbox, "app --gpu H100 --driver 535 --json").exits(is_13.into()).json();
        assert_eq!(json["needs"]["min_driver"], if is_13 { "R580" } else { "R525" });
        assert_eq!(json["needs"]["doubts"], serde_json::json!([]), "{release} {linkage}");
    });

    for linkage in ["static", "shared"] {
        let newer = runtime(&sandbox, "13.0", linkage);
        words(&sandbox, "cc", &format!("main.c 12.9.o {newer} -s -o app")).ok();
        let says = ["error 35", "the CUDA 13.0 runtime in", "needs driver R580, and this is R535"];
        verify(&sandbox, "app --gpu H100 --driver 535").exits(1).says(&says);
        verify(&sandbox, "app --driver 535").exits(1);
        verify(&sandbox, "app --gpu H100 --driver 580").ok();
    }

    // A library brings a second runtime. One of NVIDIA's own keeps it to itself.
    let older = runtime(&sandbox, "12.9", "static");
    let newer = runtime(&sandbox, "13.0", "static");
    for (library, linkage, code) in [("libown.so", "static", 1), ("libcurand.so.10", "private", 0)]
    {
        words(
            &sandbox,
            "cc",
            &format!("-shared 12.9.o {older} -Wl,-soname,{library} -o {library}"),
        )
        .ok();
        let flags = format!("-Wl,--no-as-needed,-rpath,$ORIGIN {library}");
        words(&sandbox, "cc", &format!("main.c 13.0.o {newer} {flags} -o app")).ok();
        assert_eq!(runtimes(&sandbox, "app"), [format!("12.9 {linkage}"), "13.0 static".into()]);
        let ran = verify(&sandbox, "app --gpu H100").exits(code);
        assert_eq!(ran.stdout.contains("two major releases"), code == 1);
    }

    // A shipped runtime that is older than the program lacks its symbols.
    words(&sandbox, "cc", &format!("main.c 13.0.o {} -o app", runtime(&sandbox, "13.0", "shared")))
        .ok();
    sandbox.write("13.0/libcudart.so.13", sandbox.read("12.9/libcudart.so.12"));
    sandbox.run(sandbox.path("app"), &[]).says(&["version"]);
    verify(&sandbox, "app").exits(1).says(&["which 13.0/libcudart.so.13 lacks"]);

    // If its code is not as we know it, the verdict says so.
    let mut changed = sandbox.read("libown.so");
    let known = b"\xc7\x07\x3a\x2f\0\0";
    while let Some(at) = memchr::memmem::find(&changed, known) {
        changed[at + 1] = 0x06;
    }
    sandbox.write("libown.so", changed);
    verify(&sandbox, "libown.so").ok().says(&["runtime whose release could not be read"]);
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn each_verdict_is_what_happens() {
    let sandbox = Sandbox::new("runtimes-on-a-gpu");
    let listed = words(&sandbox, "nvidia-smi", "--query-gpu=driver_version --format=csv,noheader");
    let driver = listed.ok().stdout.lines().next().unwrap().to_owned();
    for_each_program(&sandbox, |release, linkage| {
        let json = verify(&sandbox, &format!("app --gpu H100 --driver {driver} --json")).json();
        let predicted = json["verdicts"][0]["driver_error"].as_i64().unwrap_or(0) as i32;
        assert_eq!(
            sandbox.run(sandbox.path("app"), &[]).code,
            Some(predicted),
            "{release} {linkage}"
        );
    });
}

#[test]
fn a_stripped_runtime_for_aarch64_is_read() {
    let sandbox = Sandbox::new("runtime-aarch64");
    sandbox.write("main.c", "int cudaFree(void *); int main(void) { return cudaFree(0); }");
    let runtime = toolkit("13.0").root().join("cross/aarch64/lib/libcudart_static.a");
    let line = format!("main.c {} -lstdc++ -s -Wl,--gc-sections -o app", runtime.display());
    words(&sandbox, program("aarch64-linux-gnu-gcc"), &line).ok();
    assert_eq!(runtimes(&sandbox, "app"), ["13.0 static"]);
}

/// Links C for Windows. Its C library is missing, so the result can only be read.
fn link_for_windows(sandbox: &Sandbox, source: &str, flags: &str) {
    sandbox.write("w.c", source);
    words(sandbox, program("clang-19"), "--target=x86_64-pc-windows-msvc -c w.c -o w.obj").ok();
    let libraries = words(sandbox, "rustc", "--print target-libdir").ok().stdout;
    let linker = Path::new(libraries.trim()).with_file_name("bin/rust-lld");
    let line = format!("-flavor link w.obj /nodefaultlib /force:unresolved /opt:ref {flags}");
    words(sandbox, linker, &line).ok();
}

#[test]
fn windows_programs_are_read() {
    let sandbox = Sandbox::new("runtime-windows");
    let calls = |names: &[&str]| {
        let declared = String::from_iter(names.iter().map(|name| format!("void {name}(void);")));
        format!("{declared} void start(void) {{ {}(); }}", names.join("(); "))
    };
    let program = "/entry:start /subsystem:console /out:app.exe";
    for (release, folder) in [("12.9", "cuda_runtime"), ("13.0", "cu13"), ("13.5", "cu13")] {
        let folder = crate::tool(&format!("windows-runtime-{release}/nvidia/{folder}"));
        let runtime = folder.join("lib/x64/cudart_static.lib");
        link_for_windows(
            &sandbox,
            &calls(&["cudaFree"]),
            &format!("{program} {}", runtime.display()),
        );
        assert_eq!(runtimes(&sandbox, "app.exe"), [format!("{release} static")]);
        let dll = files(&folder).into_iter().find(|path| path.extension().unwrap() == "dll");
        assert_eq!(
            runtimes(&sandbox, dll.unwrap().to_str().unwrap()),
            [format!("{release} shared")]
        );
    }

    let library = |file: &str, name: &str| {
        let source = format!("__declspec(dllexport) void {name}(void) {{}}");
        link_for_windows(&sandbox, &source, &format!("/dll /noentry /out:{file}.dll"));
    };
    library("nvcuda", "cuCtxCreate_v4");
    library("cublas64_12", "cublasCreate_v2");
    library("cufft64_11", "cufftPlan1d");
    let flags =
        format!("{program} nvcuda.lib cublas64_12.lib cufft64_11.lib /delayload:cufft64_11.dll");
    link_for_windows(
        &sandbox,
        &calls(&["cuCtxCreate_v4", "cublasCreate_v2", "cufftPlan1d"]),
        &flags,
    );
    sandbox.write("ship/app.exe", sandbox.read("app.exe"));
    sandbox.write("ship/CUBLAS64_12.DLL", sandbox.read("cublas64_12.dll"));
    verify(&sandbox, "ship/app.exe").ok().says(&[
        "R555 or later",
        "cublas64_12.dll: needed to load app.exe; it ships, as CUBLAS64_12.DLL",
        "opened at the first call from app.exe; it does not ship",
        "it comes with the driver",
    ]);
    library("cublas64_12", "cublasOther");
    sandbox.write("ship/CUBLAS64_12.DLL", sandbox.read("cublas64_12.dll"));
    verify(&sandbox, "ship/app.exe")
        .exits(1)
        .says(&["cublasCreate_v2, which CUBLAS64_12.DLL lacks"]);

    let whole = sandbox.read("app.exe");
    sandbox.write("bad", &whole[..whole.len() - 1]);
    verify(&sandbox, "bad").exits(2).says(&["the PE file is damaged or cut short"]);
    let (mut random, cases, seed) = property_test(40);
    for _ in 0..cases {
        let mut bytes = whole.clone();
        for _ in 0..40 {
            bytes[random.usize(2..whole.len())] = [0xff, random.u8(..)][random.usize(..2)];
        }
        let ran = verify(sandbox.write("bad", bytes), "bad --gpu A100");
        assert!(matches!(ran.code, Some(0..=2)), "seed {seed}: {}", ran.all());
    }
}

#[test]
fn parameters_over_4_kb_need_r530() {
    let sandbox = Sandbox::without_cuda_headers("large-parameters");
    // The padding after `first` counts.
    for (doubles, code) in [(511, 0), (512, 1)] {
        let source =
            format!("struct S {{ double d[{doubles}]; }}; __global__ void k(char first, S s) {{}}");
        sandbox.cuda("12.2").write("k.cu", source).compile("80-real", &["k.cu"]).ok();
        let ran = verify(&sandbox, "out/k.fatbin --gpu A100 --driver 525").exits(code);
        assert_eq!(ran.stdout.contains("over 4 kB of parameters needs driver R530"), code == 1);
        verify(&sandbox, "out/k.fatbin --gpu A100 --driver 530").ok();
    }
}

#[test]
fn tile_code_is_listed_and_judged() {
    let sandbox = Sandbox::new("tile-ir");
    sandbox.write("k.cu", "__tile_global__ void k(float *p) { *p = 1; }");
    words(&sandbox, toolkit("13.5").nvcc, "-std=c++20 --enable-tile -arch=compute_90 -c k.cu").ok();
    let json = sandbox.cli(&["inspect", "k.o", "--kernels", "--json"]).ok().json();
    let image = &json["modules"][1]["images"][0];
    assert_eq!(
        [&image["kind"], &image["arch"], &image["tile_ir_version"]],
        ["tile-ir", "90", "13.5"]
    );
    verify(&sandbox, "k.o --gpu H100").ok().says(&["jit", "tile_90", "R620", "doubt:"]);
    verify(&sandbox, "k.o --gpu H100 --driver 570").exits(1);
    verify(&sandbox, "k.o --gpu A100").exits(1);
}
