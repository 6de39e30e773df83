//! Whole crates, built by Windows' cargo.

use std::path::Path;

use crate::support::*;

/// `families` is not among them: its cooperative groups need more of the C++ library than is stood in.
const EXAMPLES: [(&str, &str); 4] = [
    ("fatbin", "sm_80 sm_86 sm_90 compute_90"),
    ("static-lib", "sm_80 sm_90 compute_90"),
    ("dynamic-parallelism", "sm_80 sm_90 compute_90"),
    ("hopper-fallback", "tensor_core holds sm_90a"),
];

#[test]
fn the_examples_build_and_start() {
    let sandbox = Sandbox::new("examples");
    let manifest = Path::new(REPO).join("examples/Cargo.toml");
    sandbox.unset("CARGO_NET_OFFLINE").set("CUDA_VISIBLE_DEVICES", "-1");
    let mut args = vec!["--locked", "--manifest-path", manifest.to_str().unwrap(), "--gpu=A100"];
    for (name, _) in EXAMPLES {
        args.extend(["-p", name]);
    }
    sandbox.cli(&args).ok().never_says("warning");
    for (name, holds) in EXAMPLES {
        let program = Path::new(&sandbox.exe()).with_file_name(format!("{name}.exe"));
        sandbox.run(program, &[]).ok().says(&[holds, "nothing was launched"]);
    }
}

#[test]
fn a_typed_call_is_right_and_a_second_build_compiles_nothing() {
    let source = r#"#define SCALE (2 + 1)
        struct Mixed { char tag; long wide; double value; };
        __global__ void k(Mixed *p, long n) { p->wide = n; }
        template <class T, int N> __global__ void fill(T *p) { *p = N; }
        extern "C" Mixed scaled(Mixed m, long by) { return {m.tag, m.wide * by, m.value * SCALE}; }
        #ifndef __CUDA_ARCH__
        inline int shared_by_all() { return 1; }
        extern "C" int first() { return shared_by_all(); }
        #endif"#;
    let other = r#"inline int shared_by_all() { return 1; }
        extern "C" int second() { return shared_by_all(); }"#;
    // A `long` has 32 bits here.
    let main = r#"fn main() {
        let mixed = host::types::Mixed { tag: 1, wide: -7i32, value: 0.5 };
        let scaled = unsafe { host::ffi::scaled(mixed, 6i32) };
        println!("{} {} {}", scaled.wide, scaled.value, host::constants::SCALE);
        println!("{}", host::K::fill::<f64>(2).unwrap().name());
    }"#;
    let metadata = "archs = \"80-real\"\noutput = \"static-lib\"\n\
        [kernels.host]\nsources = \"kernels/k.cu\"\ntyped = true\nconstants = [\"SCALE\"]\n\
        families.fill.with = { T = [\"float\", \"double\"], N = [2] }\n\
        [kernels.other]\nsources = \"kernels/other.cu\"";
    let sandbox = Sandbox::new("typed");
    sandbox.package(metadata, main).write("kernels/k.cu", source).write("kernels/other.cu", other);
    sandbox.cargo(&["run"]).ok().says(&["-42 1.5 3", "_Z4fillIdLi2EEvPT_"]);

    sandbox.cargo(&["clean", "-p", "typed"]).ok();
    let second = sandbox.build();
    assert!(!second.is_fresh());
    assert_eq!(second.steps("ran"), NONE);

    sandbox.write("kernels/other.cu", other.replace("second", "first"));
    sandbox.cargo(&["build"]).exits(101).says(&["both define `first`"]);
}

#[test]
fn two_crates_run_their_own_templates_and_constructors() {
    let sandbox = Sandbox::new("namespaces");
    let settings = "archs = \"80\"\n[kernels.k]\nsources = \"*.cpp\"\noutput = \"static-lib\"";
    for (side, value) in [("left", 100), ("right", 200)] {
        let plan = format!(
            "template <class T> struct Plan {{ __declspec(noinline) static int tile() {{ return {value}; }} }};\n\
             int {side}_enrolled;\nextern \"C\" int {side}() {{ return Plan<int>::tile() + {side}_enrolled; }}"
        );
        let op = format!("extern int {side}_enrolled;\nstatic int enrolled = ++{side}_enrolled;");
        sandbox.member(side, side, "", settings).write(format!("{side}/src/lib.rs"), "");
        sandbox.write(format!("{side}/plan.cpp"), plan).write(format!("{side}/op.cpp"), op);
    }
    let manifest = "[package]\nname = \"namespaces\"\nedition = \"2021\"\n[workspace]\n\
        [dependencies]\nleft.path = \"left\"\nright.path = \"right\"";
    let main = r#"use {left as _, right as _};
        extern "C" { fn left() -> i32; fn right() -> i32; }
        fn main() { unsafe { println!("{} {}", left(), right()) } }"#;
    sandbox.write("Cargo.toml", manifest).write("src/main.rs", main);
    sandbox.cargo(&["run"]).ok().says(&["101 201"]);
}

#[test]
fn a_prebuilt_folder_from_linux_serves_a_crlf_checkout_with_no_toolkit() {
    let sandbox = Sandbox::new("prebuilt");
    for (name, mut content) in snapshot(&Path::new(REPO).join("tests/released/prebuilt-1")) {
        // git converts every file that has no zero byte.
        if !content.contains(&0) {
            let text = String::from_utf8(content).unwrap();
            content = text.replace("\r\n", "\n").replace('\n', "\r\n").into_bytes();
        }
        sandbox.write(name, content);
    }
    let main = r#"fn main() {
        println!("{:?} {}", math::SAXPY.targets(), math::constants::TILE);
        assert!(text::SAXPY.ptx().contains(".entry saxpy") && math::SAXPY.bytes().len() > 999);
    }"#;
    sandbox.package(&sandbox.text("metadata.toml"), main);
    sandbox.set("NVCC", r"C:\absent").set("GPU_BUILD_PREBUILT", "require");
    sandbox.cargo(&["run"]).ok().says(&[r#"["sm_80", "compute_80"] 256"#]);
}

#[test]
fn advice_is_for_windows() {
    let sandbox = Sandbox::new("advice");
    sandbox.cli(&["doctor"]).says(&["$env:GPU_BUILD_LINEINFO", "MSVC"]).never_says("apt ");
    sandbox.set("PATH", "").set("GPU_BUILD_HOME", sandbox.path("empty"));
    sandbox.cli(&["toolkit", "install"]).exits(2).says(&["winget install"]).never_says("apt ");
}
