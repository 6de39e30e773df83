//! Kernel families, and the keys that shape typed bindings.

use crate::support::*;
use crate::typed::with_cudarc;

const METADATA: &str = include_str!("../data/families/metadata.toml");
const MAIN: &str = include_str!("../data/families/main.rs.in");

#[test]
fn families_are_built_and_bound_and_a_mismatch_does_not_compile() {
    let sandbox = with_cudarc("families-bound", METADATA, MAIN);
    sandbox
        .write("kernels/kernels.cu", include_str!("../data/families/kernels.cu"))
        .write("kernels/pool.cuh", include_str!("../data/families/pool.cuh"))
        .write("kernels/defaults.cu", include_str!("../data/families/defaults.cu"))
        .write("kernels/plain.cu", include_str!("../data/families/plain.cu"));
    let built = sandbox.build().ok().json();
    let report = &built["builds"][0];
    let warnings = report["warnings"].to_string();
    assert!(warnings.contains("outside the family `relu`"), "{warnings}");
    assert!(warnings.contains("`relu_i32(*const i32, *mut i32)`"), "{warnings}");

    // The source's own `attention<float, 32, true>` is not in the family.
    let sizes = report["shared_memory"].as_array().unwrap();
    assert_eq!(sizes.iter().filter(|entry| entry["group"] == "math").count(), 6);
    // Two blocks with 64 kB each fit in the 164 kB of an A100's multiprocessor.
    let largest = sizes.iter().find(|entry| entry["bytes"] == 65536).unwrap();
    assert_eq!(largest["occupancy"][0]["blocks"], 2);

    sandbox.run(sandbox.exe(), &[]).ok().says(&[
        "65536 65536 128",
        "cudaMemcpyKind(2) Hidden { _opaque: [0, 0, 0, 0] }",
        "_Z4fillILin1E4HalfEvPT0_ true",
        "`fill::<f32>(3)` has no instance; there are: fill<-1, Half>; fill<-1, float>; fill<2, Half>",
        "dropped 7",
        "needs a driver for CUDA 13.0 (R580) or later; this one is for CUDA 12.2",
        "(compute capability 7.5): it has sm_80, compute_80. Add 75 to `archs`",
    ]);
    sandbox.cargo(&["clippy", "--", "-Dwarnings"]).ok();

    let wrong = MAIN
        .replace("q: &CudaSlice<T>", "q: &CudaSlice<f32>")
        .replace("fill::<f32>", "fill::<u8>")
        .replace("0.125", "0.125, 1")
        .replace("kernels.other(", "kernels.unbound(")
        .replace("Half(u16)", "Half(u32)");
    sandbox.write("src/main.rs", format!("{INCLUDE}{wrong}")).cargo(&["clippy"]).exits(101).says(
        &[
            "the kernel takes `const T *`",
            "no family of this group has an instance for `u8`",
            "takes 6 arguments",
            "no method named `unbound`",
            "`types` gives `Half` a Rust type whose size is not 2",
        ],
    );
}

#[test]
fn instances_come_from_both_engines_in_parts_prebuilt_and_skipped() {
    let sandbox = Sandbox::new("families-ways");
    let metadata = "archs = \"80\"\nprebuilt = \"prebuilt\"\ntyped = true\n\
        families.k = { with = { N = [1, 2] }, shared-memory = \"N\" }";
    let main = r#"fn main() {
        let kernel = kernels::K::k(2).unwrap();
        println!("{} {} {}", kernel.name(), kernel.supports(8, 0), kernels::K.kernels().len());
    }"#;
    let source = "#include <assert.h>\n#define BOTH 1, 2\n\
        template <int N> __global__ void k(int *x) {\n\
        static_assert(N < 3, \"too many\"); assert(x); *x = N; }";
    let built = ["_Z1kILi2EEvPi true 2"];
    sandbox.package(metadata, main).write("kernels/k.cu", source);

    // A skipped build asks the front end, and with no toolkit it needs the folder.
    sandbox.set("DOCS_RS", "1").cargo(&["build"]).ok();
    sandbox.set("NVCC", "/absent").cargo(&["build"]).exits(101).says(&["prebuild --types-only"]);
    sandbox.cuda("13.0").cli(&["prebuild", "--types-only"]).ok();
    assert!(!sandbox.path("prebuilt/kernels/k.fatbin").exists());
    sandbox.set("NVCC", "/absent").cargo(&["build"]).ok();
    sandbox.cli(&["prebuild", "--check"]).ok().says(&["only its types"]);

    sandbox.cuda("13.0").unset("DOCS_RS").cli(&["prebuild"]).ok();
    sandbox.cli(&["prebuild", "--types-only"]).exits(2).says(&["holds kernels"]);
    let stored = sandbox.unpacked("prebuilt/kernels/k.fatbin");
    assert!(stored.contains("\0kernels/k.cu\0") && !stored.contains("families-ways/kernels"));
    sandbox.set("NVCC", "/absent").cargo(&["run"]).ok().says(&built);
    sandbox.set("DOCS_RS", "1").cargo(&["run"]).ok().says(&["_Z1kILi2EEvPi false 0"]);

    sandbox.cuda("13.0").unset("DOCS_RS").replace("Cargo.toml", "[1, 2]", "[1, 3]");
    sandbox.cli(&["prebuild", "--check"]).exits(1).says(&["families"]);
    sandbox.cargo(&["build"]).exits(101).says(&["too many", "N=3"]);
    sandbox.replace("Cargo.toml", "[1, 3]", "[1, \"BOTH\"]");
    sandbox.cargo(&["build"]).exits(101).says(&["one_value_expected"]);
    sandbox.replace(
        "Cargo.toml",
        "[1, \"BOTH\"] }, shared-memory = \"N",
        "1 }, shared-memory = \"BOTH",
    );
    sandbox.cargo(&["build"]).exits(101).says(&["shared_memory_of_k", "(1, 2)"]);

    let main = r#"fn main() { println!("{:?}", kernels::K.kernels()[1].name()); }"#;
    sandbox.package("archs = \"80\"\nincremental = true\nfamilies.k.with.N = [0, 2]", main);
    // Enough kernels for the file to be compiled in parts.
    let more = (0..130).map(|n| format!("__global__ void p{n}(int *x) {{ x[0] = x[{n}]; }}\n"));
    sandbox.write("kernels/k.cu", format!("{source}\n{}", String::from_iter(more)));
    let built = sandbox.build().ok().json();
    assert!(built["builds"][0]["steps"].as_array().unwrap().iter().any(|step| step["part"] == 2));
    sandbox.cargo(&["run"]).ok().says(&["_Z1kILi2EEvPi"]);
    sandbox.set("GPU_BUILD_ENGINE", "nvcc").cargo(&["run"]).ok().says(&["_Z1kILi2EEvPi"]);
}

#[test]
fn a_default_that_differs_between_targets_is_refused() {
    let sandbox = Sandbox::new("families-targets");
    let source = "template <int A, int B = __CUDA_ARCH__, int C = 0> __global__ void k() {}";
    sandbox.package("archs = \"80 90\"\nfamilies.k.with = { A = 1, C = 0 }", "fn main() {}");
    let failed = sandbox.write("kernels/k.cu", source).cargo(&["build"]).exits(101);
    failed.says(&["`k` has another head for compute_80", "list in `with`"]);
}
