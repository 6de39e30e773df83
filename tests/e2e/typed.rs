//! Bindings that are made from the CUDA source.

use std::path::Path;

use crate::support::*;

const ALL: &str = r#"archs = "80 90"
    typed = "cudarc"
    [kernels.all]
    sources = "kernel.cu"
    constants = ["TILE*", "THIRD", "LOW", "ns::H*"]
    [kernels.kernels]
    sources = "launch.cu"
    families.late_value.with.T = "float""#;

fn bindings(sandbox: &Sandbox) -> String {
    let built = sandbox.build().ok().json();
    let artifact = Path::new(built["builds"][0]["artifacts"][0]["path"].as_str().unwrap());
    sandbox.text(
        artifact.ancestors().find(|folder| folder.ends_with("out")).unwrap().join("gpu_build.rs"),
    )
}

/// A crate that depends on cudarc as the examples do.
pub fn with_cudarc(name: &str, metadata: &str, main: &str) -> Sandbox {
    let sandbox = Sandbox::new(name);
    let extra = format!(
        "[workspace]\n[dependencies]\n{}",
        include_str!("../../templates/init/fatbin/dependencies.toml")
    );
    sandbox.member("", name, &extra, metadata).write("src/main.rs", format!("{INCLUDE}{main}"));
    sandbox
        .write("Cargo.lock", include_str!("../../examples/Cargo.lock"))
        .unset("CARGO_NET_OFFLINE");
    sandbox
}

/// Its own program checks types and names, and its example launches kernels of every kind.
fn of_every_kind(name: &str) -> Sandbox {
    let sandbox = with_cudarc(name, ALL, "");
    sandbox
        .write("src/main.rs", include_str!("../data/typed/main.rs.in"))
        .write("examples/launch.rs", [INCLUDE, include_str!("../data/typed/launch.rs.in")].concat())
        .write("kernel.cu", include_str!("../data/typed/kernel.cu"))
        .write("launch.cu", include_str!("../data/typed/launch.cu"));
    sandbox
}

#[test]
fn every_kind_of_type_and_name_arrives_whatever_is_built() {
    let sandbox = of_every_kind("typed-all");
    let text = bindings(sandbox.set("GPU_BUILD_ARCHS", "90"));
    sandbox.run(sandbox.exe(), &[]).ok().says(&["[true, true, true, true, true]"]);
    for reason in [
        "`TILE_TYPE` is left out",
        "`TILE_LOOP` is left out",
        "opaque: it has virtual functions",
        "bit-fields `low: 3`",
    ] {
        assert!(text.contains(reason), "{reason}");
    }
    sandbox.cargo(&["clippy", "--bins", "--examples", "--", "-Dwarnings"]).ok();
    sandbox.set("RUSTDOCFLAGS", "-Dwarnings").cargo(&["doc", "--no-deps"]).ok();
    sandbox.set("GPU_BUILD_ARCHS", "compute_80");
    sandbox.cargo(&["run"]).ok().says(&["[true, true, true, true, false]"]);
}

#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 8.0 or later"]
fn launch_methods_give_right_results_on_any_stream_and_in_unified_memory() {
    let sandbox = of_every_kind("typed-launch");
    sandbox.set("GPU_BUILD_ARCHS", "80");
    sandbox.cargo(&["run", "--example=launch"]).ok().says(&["all is right"]);
}

#[test]
fn a_change_on_the_cuda_side_alone_stops_the_rust() {
    const CHANGES: [(&str, &str, &str); 8] = [
        ("int k", "unsigned k", "expected `u32`"),
        ("float *y", "double *y", "takes `f64 *`"),
        (", int k", "", "takes 5 arguments"),
        ("const float *x", "float *x", "needs `&mut`"),
        (", float *y", ", const float *y", "takes `const f32 *`"),
        ("int n;", "int count;", "no field named `n`"),
        ("float a;", "double a;", "expected `f64`"),
        ("saxpy", "axpy", "no method named `saxpy7`"),
    ];
    // Each change has a kernel of its own.
    let kernel = "struct Params# { float a; int n; };\n\
        extern \"C\" __global__ void saxpy#(Params# p, const float *x, float *y, int k) {}\n";
    let launch = "#[allow(unused)]
        fn launch@(kernels: &kernels::K, stream: &CudaStream, config: LaunchConfig, x: CudaSlice<f32>, mut y: CudaSlice<f32>) {
            let p = kernels::types::Params@ { a: 2.0f32, n: 1024 };
            unsafe { kernels.saxpy@(stream, config, p, &x, &mut y, 1i32) };
        }";
    let mut before = String::from("#define TILE 256\n");
    let mut after = String::from("#define TILE 128\n");
    let mut main = String::from(
        "use cudarc::driver::*;
        fn main() { let _: [u8; kernels::constants::TILE as usize] = [0; 256]; }",
    );
    for (index, (old, new, _)) in CHANGES.into_iter().enumerate() {
        let index = index.to_string();
        before += &kernel.replace('#', &index);
        after += &kernel.replace(old, new).replace('#', &index);
        main += &launch.replace('@', &index);
    }
    let metadata = "archs = \"compute_80\"\ntyped = \"cudarc\"\nconstants = \"TILE\"";
    let sandbox = with_cudarc("typed-changes", metadata, &main);
    sandbox.write("kernels/k.cu", before).cargo(&["build"]).ok();
    let failed = sandbox.write("kernels/k.cu", after).cargo(&["build"]).exits(101);
    failed.says(&CHANGES.map(|(.., says)| says)).says(&["size of 128"]);
}

#[test]
fn a_type_that_differs_between_targets_is_an_error() {
    let sandbox = Sandbox::new("typed-wrong");
    let source = "struct S {\n#if __CUDA_ARCH__ < 800\nchar old;\n#endif\nint a; };\n\
        __global__ void k(S s) {}\n#ifdef HAS_L\n__global__ void l(L) {}\n#endif";
    sandbox
        .write("kernels/k.cu", source)
        .write("library/l.h", "#define HAS_L\nstruct L { char a[__CUDA_ARCH__]; };");
    let of_s = ["type `S` differs", "compute_75: size 8", "compute_80: size 4", "a: i32 at 4"];
    // One target is only the build's, or only the manifest's.
    for (metadata, built, says) in [
        ("archs = \"80\"", "75", &of_s[..]),
        (
            "archs = \"80 90\"\nflags = \"-isystem=library -include=l.h\"",
            "80",
            &["type `L` differs"],
        ),
    ] {
        sandbox.package(&format!("typed = true\n{metadata}"), "fn main() {}");
        sandbox.set("GPU_BUILD_ARCHS", built).cargo(&["check"]).exits(101).says(says);
    }
}

#[test]
fn a_static_library_declares_its_host_functions_and_shares_its_types() {
    let sandbox = Sandbox::new("typed-ffi");
    let metadata = r#"archs = "compute_80"
        typed = true
        output = "static-lib"
        [kernels.kernels]
        sources = ["a.cu", "b.cu", "c.cpp"]
        [kernels.unusual]
        sources = "host.cpp"
        host-flags = ["-fshort-enums", "-funsigned-char"]"#;
    sandbox
        .package(metadata, include_str!("../data/typed/ffi/main.rs.in"))
        .write("pair.h", include_str!("../data/typed/ffi/pair.h"))
        .write("a.cu", include_str!("../data/typed/ffi/a.cu"))
        .write("b.cu", include_str!("../data/typed/ffi/b.cu"))
        .write("c.cpp", "extern \"C\" auto plain(void) -> long { return -7; }")
        .write("host.cpp", include_str!("../data/typed/unusual/host.cpp"));
    let ran = sandbox.cargo(&["run"]).ok().says(&[
        "2.5 5 3 5 -7",
        "`kernels::ffi` lacks dots:",
        "8 2 false cudaError(2)",
        "`kernels::ffi` lacks bits:",
        "Pair { a: 3, b: 0.5 } -1 200",
        "lacks height: the host compiler lays",
        "lacks level: the host compiler lays",
        "lacks pinned: it takes or returns `Pinned` by value",
        "lacks counter: it takes or returns `Counter` by value",
    ]);
    if cfg!(target_arch = "x86_64") {
        ran.says(&["lacks windows:", "calling convention"]);
    }
    let unfinished = sandbox.write("host.cpp", "int f() {}\nextern \"C\" int f(");
    unfinished.cargo(&["build"]).exits(101).says(&["host.cpp", "error"]).never_says("panicked");
}

#[test]
fn a_crate_builds_without_its_optional_cudarc() {
    let sandbox = Sandbox::new("typed-optional");
    let cudarc = include_str!("../../templates/init/fatbin/dependencies.toml")
        .replace("default-features", "optional = true, default-features");
    let extra =
        format!("[workspace]\n[features]\ncuda = [\"dep:cudarc\"]\n[dependencies]\n{cudarc}");
    let metadata = "archs = \"80\"\n[kernels.gpu]\nsources = \"k.cu\"\nfeatures = \"cuda\"\ntyped = \"cudarc\"";
    sandbox.member("", &sandbox.name, &extra, metadata).write("k.cu", K);
    sandbox
        .write("Cargo.lock", include_str!("../../examples/Cargo.lock"))
        .unset("CARGO_NET_OFFLINE");
    let main = "fn main() { println!(\"built: {}\", gpu::K.is_built()); }";
    sandbox.write("src/main.rs", [INCLUDE, main].concat());
    sandbox.set("NVCC", "/absent").cargo(&["run"]).ok().says(&["built: false"]);
}

#[test]
fn the_crate_that_init_writes_combines_with_candles_features() {
    let sandbox = with_cudarc("typed-candle", "archs = \"compute_80\"\ntyped = \"cudarc\"", "");
    sandbox.write("src/main.rs", include_str!("../../templates/init/fatbin/main.rs.in"));
    sandbox.write("kernels/saxpy.cu", include_str!("../../templates/init/fatbin/saxpy.cu"));
    let features = "--features=cudarc/dynamic-linking,cudarc/cuda-version-from-build-system";
    sandbox.set("CUDA_HOME", toolkit("13.0").root()).cargo(&["check", features]).ok();
}
