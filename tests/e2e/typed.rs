//! Bindings that are made from the CUDA source.

use std::path::Path;

use crate::support::*;

const ALL: &str = "prebuilt = \"prebuilt\"\narchs = \"80 90\"\n[kernels.all]\nsources = \"kernels\"\ntyped = true\n\
    constants = [\"TILE*\", \"THIRD\", \"LOW\", \"ns::H*\"]";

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

#[test]
fn every_kind_of_type_and_name_arrives_whatever_is_built() {
    let sandbox = Sandbox::new("typed-all");
    sandbox.package(ALL, "").write("src/main.rs", include_str!("../data/typed/main.rs.in"));
    sandbox
        .write("kernels/kernel.cu", include_str!("../data/typed/kernel.cu"))
        .set("GPU_BUILD_PREBUILT", "off");
    sandbox.cargo(&["run"]).ok().says(&["[true, true, true, true, true]"]);
    let text = bindings(&sandbox);
    for reason in [
        "`TILE_TYPE` is left out",
        "`TILE_LOOP` is left out",
        "opaque: it has virtual functions",
        "bit-fields `low: 3`",
    ] {
        assert!(text.contains(reason), "{reason}");
    }
    sandbox
        .set("GPU_BUILD_ARCHS", "80")
        .cargo(&["run"])
        .ok()
        .says(&["[true, true, true, true, false]"]);
    sandbox.cargo(&["clippy"]).ok();
    sandbox.set("RUSTDOCFLAGS", "-Dwarnings").cargo(&["doc", "--no-deps"]).ok();

    // A skipped build asks the front end, and with no toolkit it needs the folder.
    sandbox
        .unset("GPU_BUILD_ARCHS")
        .unset("GPU_BUILD_PREBUILT")
        .set("DOCS_RS", "1")
        .cargo(&["check"])
        .ok();
    sandbox.set("NVCC", "/absent").cargo(&["check"]).exits(101).says(&["prebuild --types-only"]);
    sandbox.cuda("13.0").cli(&["prebuild", "--types-only"]).ok();
    assert!(!sandbox.path("prebuilt/all/kernel.fatbin").exists());
    sandbox.set("NVCC", "/absent").cargo(&["check"]).ok();
    sandbox.cli(&["prebuild", "--check"]).ok().says(&["only its types"]);
    sandbox.cuda("13.0").unset("DOCS_RS").cli(&["prebuild"]).ok();
    sandbox.cli(&["prebuild", "--types-only"]).exits(2).says(&["holds kernels"]);
    sandbox.set("NVCC", "/absent").cargo(&["run"]).ok().says(&["[true, true, true, true, true]"]);
}

#[test]
fn a_change_on_the_cuda_side_alone_stops_the_rust() {
    let source = "#define TILE 256\nstruct Params { float a; int n; };\n\
        extern \"C\" __global__ void saxpy(Params p, const float *x, float *y, int k) {}\n";
    let main = "use cudarc::driver::*;
        #[allow(unused)]
        fn launch(kernels: &math::Saxpy, stream: &CudaStream, config: LaunchConfig, x: CudaSlice<f32>, mut y: CudaSlice<f32>) {
            let p = math::types::Params { a: 2.0f32, n: 1024 };
            unsafe { kernels.saxpy(stream, config, p, &x, &mut y, 1i32) };
        }
        fn main() { println!(\"tile {}\", math::constants::TILE); }";
    let metadata = "archs = \"80\"\n[kernels.math]\nsources = \"kernels\"\ntyped = \"cudarc\"\nconstants = \"TILE\"";
    let sandbox = with_cudarc("typed-changes", metadata, main);
    sandbox.write("kernels/saxpy.cu", source).cargo(&["run"]).ok().says(&["tile 256"]);
    for (old, new, says) in [
        ("int k", "unsigned k", "expected `u32`"),
        ("float *y", "double *y", "takes `f64 *`"),
        (", int k", "", "takes 5 arguments"),
        ("const float *x", "float *x", "needs `&mut`"),
        (", float *y", ", const float *y", "takes `const f32 *`"),
        ("int n;", "int count;", "no field named `n`"),
        ("float a;", "double a;", "expected `f64`"),
        ("saxpy", "axpy", "no method named `saxpy`"),
    ] {
        sandbox
            .write("kernels/saxpy.cu", source.replace(old, new))
            .cargo(&["build"])
            .exits(101)
            .says(&[says]);
    }
    sandbox
        .write("kernels/saxpy.cu", source.replace("256", "128"))
        .cargo(&["run"])
        .ok()
        .says(&["tile 128"]);
}

#[test]
fn what_differs_between_targets_or_is_missing_is_an_error() {
    let sandbox = Sandbox::new("typed-wrong");
    let source = "struct S {\n#if __CUDA_ARCH__ < 800\nchar old;\n#endif\nint a; };\n#define ARCH __CUDA_ARCH__\n__global__ void k(S s) {}";
    let more = "#define PAIR 1, 2\n#define HERE (__LINE__ + 1)\n#define TAIL \"hello\" + 2\n#ifdef HAS_L\n__global__ void l(L) {}\n#endif";
    sandbox
        .write("kernels/k.cu", format!("{source}\n{more}"))
        .write("library/l.h", "#define HAS_L\nstruct L { char a[__CUDA_ARCH__]; };");
    for (metadata, archs, says) in [
        (
            "archs = \"75 80\"",
            "80",
            &["type `S` differs", "compute_75: size 8", "compute_80: size 4", "a: i32 at 4"][..],
        ),
        ("archs = \"80\"", "75", &["type `S` differs", "compute_75"]),
        ("archs = \"80 90\"\nconstants = \"ARCH\"", "", &["constant `ARCH` differs", "800", "900"]),
        ("archs = \"80\"\nconstants = \"TILE\"", "", &["`TILE`", "no source has such"]),
        ("archs = \"80\"\nconstants = \"PAIR\"", "", &["`PAIR`", "not one expression"]),
        ("archs = \"80\"\nconstants = \"HERE\"", "", &["`HERE`", "depends on where"]),
        (
            "archs = \"80\"\nconstants = \"TAIL\"",
            "",
            &["`TAIL`", "not a constant number or string"],
        ),
        ("archs = \"80 90\"\nflags = \"-isystem=library -include=l.h\"", "", &["type `L` differs"]),
    ] {
        let failed = sandbox
            .package(&format!("typed = true\n{metadata}"), "fn main() {}")
            .set("GPU_BUILD_ARCHS", archs)
            .cargo(&["check"]);
        failed.exits(101).says(says);
    }
}

#[test]
fn a_static_library_declares_its_host_functions_and_shares_its_types() {
    let sandbox = Sandbox::new("typed-ffi");
    let main = r#"use kernels::{ffi, types};
        fn main() { unsafe {
            let pair: types::Pair = ffi::swap(types::Pair { a: 1.5, b: 2.5 }, std::ptr::null_mut::<types::CUstream_st>());
            let (mut own, other) = (types::Own_a { x: 1i32 }, types::Own_b { x: 2f64 });
            ffi::r#move(&mut own, &pair);
            let size: usize = ffi::host_only(c"abc".as_ptr());
            println!("{} {} {size} {} {}", pair.a, own.x, ffi::other(other, &pair), ffi::plain());
        } }"#;
    sandbox.package("archs = \"80\"\ntyped = true\n[kernels.kernels]\noutput = \"static-lib\"\nsources = [\"kernels\", \"kernels/*.cpp\"]", main);
    sandbox.write(
        "kernels/pair.h",
        "struct Pair { float a, b; };\nextern \"C\" { void move(struct Own *, const Pair &); }",
    );
    sandbox.write("kernels/a.cu", "#include \"pair.h\"\n#include <cstring>\nstruct Own { int x; };\n\
        extern \"C\" Pair swap(Pair p, cudaStream_t) { return {p.b, p.a}; }\nvoid move(Own *own, const Pair &) { own->x += 4; }\n\
        #ifndef __CUDA_ARCH__\nextern \"C\" size_t host_only(const char *text) { return strlen(text); }\n#endif\n\
        extern \"C\" { static int local() { return 0; } int dots(int, ...) { return local(); } }");
    sandbox.write("kernels/b.cu", "#include \"pair.h\"\nstruct Own { double x; };\nextern \"C\" double other(Own own, const Pair *p) { return own.x * p->a; }");
    sandbox.write("kernels/c.cpp", "extern \"C\" auto plain(void) -> long { return -7; }");
    sandbox.cargo(&["run"]).ok().says(&["2.5 5 3 5 -7", "`kernels::ffi` lacks dots:"]);
}

#[test]
fn a_host_function_has_the_types_of_its_c_declaration() {
    let sandbox = Sandbox::new("typed-ffi-declared");
    let source = r#"extern "C" int twice(int x);
        int twice(int x) { return 2 * x; }
        double twice(double x) { return x; }
        namespace other { float twice(float x) { return x; } }
        namespace api { typedef short Id; extern "C" Id next(Id id); }
        api::Id api::next(Id id) { return id + 1; }
        extern "C" int (*pick(int))(int) { return twice; }
        extern "C" cudaError_t copy(cudaMemcpyKind kind) { return cudaError_t(kind); }
        struct Bits { int low : 3; };
        extern "C" int bits(Bits b) { return b.low; }
        __managed__ float managed[4];"#;
    let main = r#"use kernels::{ffi, types};
        fn main() { unsafe {
            let (twice, next): (i32, i16) = (ffi::twice(4i32), ffi::next(1i16));
            let _: gpu_info::Variable<[f32; 4]> = kernels::K::MANAGED;
            println!("{twice} {next} {} {:?}", ffi::pick(0).is_null(), ffi::copy(types::cudaMemcpyKind(2)));
        } }"#;
    sandbox
        .package("archs = \"80\"\ntyped = true\noutput = \"static-lib\"", main)
        .write("kernels/k.cu", source);
    sandbox.cargo(&["run"]).ok().says(&["8 2 false cudaError(2)", "`kernels::ffi` lacks bits:"]);
}

/// Its `main` launches kernels of every kind.
fn launcher() -> Sandbox {
    let metadata = "archs = \"80 90\"\ntyped = \"cudarc\"\n\
        families.late_value = { source = \"kernels/launch.cu\", with.T = \"float\" }";
    let sandbox = with_cudarc("typed-launch", metadata, include_str!("../data/typed/launch.rs.in"));
    sandbox.write("kernels/launch.cu", include_str!("../data/typed/launch.cu"));
    sandbox
        .write("kernels/kernel.cu", include_str!("../data/typed/kernel.cu"))
        .set("GPU_BUILD_ARCHS", "80");
    sandbox
}

#[test]
fn launch_methods_take_slices_views_and_raw_pointers() {
    launcher().cargo(&["clippy", "--", "-Dwarnings"]).ok();
}

#[test]
fn the_crate_that_init_writes_combines_with_candles_features() {
    let sandbox = with_cudarc("typed-candle", "archs = \"80\"\ntyped = \"cudarc\"", "");
    sandbox.write("src/main.rs", include_str!("../../templates/init/fatbin/main.rs.in"));
    sandbox.write("kernels/saxpy.cu", include_str!("../../templates/init/fatbin/saxpy.cu"));
    let features = "--features=cudarc/dynamic-linking,cudarc/cuda-version-from-build-system";
    sandbox.set("CUDA_HOME", toolkit("13.0").root()).cargo(&["check", features]).ok();
}

#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 8.0 or later"]
fn launch_methods_give_right_results() {
    launcher().cargo(&["run"]).ok().says(&["all is right"]);
}
