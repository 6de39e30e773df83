//! Files that are compiled in parts.

mod across;
mod everyday;
mod features;
mod host;
mod meaning;
mod ordinary;
mod project;
mod random;
mod rdc;
mod reach;
mod results;
mod traps;

use std::collections::BTreeSet;

use crate::support::*;

const SOURCE: &str = include_str!("../data/parts.cu");
/// It is split too, and costs far less. Its empty loop weighs enough for a part.
const LIGHT: &str = "__global__ void heavy(int *p) {
    _Pragma(\"unroll 1000000\") for (int i = 0; i < 1000000; i++) {}
    *p = 1;
}
__global__ void light(int *p) { *p = 2; }
";

fn compile(sandbox: &Sandbox, archs: &str, more: &[&str]) -> Ran {
    sandbox.compile(archs, &[&["k.cu", "--incremental"], more].concat())
}

#[test]
fn an_edit_compiles_only_the_parts_that_it_reaches() {
    let sandbox = Sandbox::new("parts-edits");
    let cold = compile(sandbox.write("k.cu", SOURCE), "80 86", &["--explain"])
        .never_says("compiled whole");
    let count = cold.ran("cicc").len();
    assert!(count >= 3 && cold.ran("ptxas").len() == 2 * count, "{}", cold.stderr);
    assert_eq!(compile(&sandbox, "80 86", &[]).steps("ran"), NONE);
    for (old, new, parts) in [
        ("x += 1004", "x += 2004", 1),
        ("return x + 1001;", "\n\n\n\n\n\n\n\n\n\n\n\nreturn x + 2001;", 1),
        ("#include <cstdio>", "// A comment.\n#include <cstdio>", 0),
        ("KERNEL(31,", "KERNEL(32, ) KERNEL(31,", 2),
        ("return x + 1002;", "return x + 2002;", count + 1),
    ] {
        sandbox.replace("k.cu", old, new);
        let ran = compile(&sandbox, "80 86", &[]).ran("cicc").len();
        assert!((parts.min(1)..=parts).contains(&ran), "{new}: {ran}");
    }
}

#[test]
fn a_build_without_parts_takes_nothing_of_theirs_from_the_cache() {
    let sandbox = Sandbox::new("parts-cache");
    assert_eq!(compile(sandbox.write("k.cu", LIGHT), "80 86", &[]).ran("cicc").len(), 2);
    sandbox.compile("80 86", &["k.cu"]).ok();
    let whole = sandbox.read("out/k.fatbin");
    sandbox.set("GPU_BUILD_ENGINE", "nvcc").compile("80 86", &["k.cu"]).ok();
    assert!(sandbox.read("out/k.fatbin") == whole);
}

#[test]
fn what_cannot_be_split_is_compiled_whole_and_says_why() {
    let sandbox = Sandbox::new("parts-whole");
    sandbox.write(
        "library/line.h",
        "inline __device__ int line(int at = __builtin_LINE()) { return at; }",
    );
    let lines =
        format!("#include <line.h>\n{LIGHT}__global__ void where(int *p) {{ *p = line(); }}");
    let used = format!("{LIGHT}__device__ __attribute__((used)) int kept() {{ return 1; }}");
    for (source, more, why) in [
        (LIGHT, &["--lineinfo"][..], "`lineinfo`"),
        (&lines, &["--", "-isystem=library"], "source lines"),
        (&used, &[], "marked `used`"),
    ] {
        compile(sandbox.write("k.cu", source), "80", &[&["--explain"], more].concat())
            .ok()
            .says(&["compiled whole, since", why]);
        let parts = sandbox.read("out/k.fatbin");
        sandbox.compile("80", &[&["k.cu"], more].concat()).ok();
        assert!(sandbox.read("out/k.fatbin") == parts, "{why}");
    }
}

#[test]
fn an_assert_of_a_new_glibc_keeps_its_place_in_parts() {
    let sandbox = Sandbox::new("parts-assert");
    // The same call as glibc 2.39 makes, whichever this machine has.
    let header = "#include <assert.h>\n#define check(ok) ((ok) ? void() : __assert_fail(#ok, \
        __builtin_FILE (), __builtin_LINE (), __extension__ __PRETTY_FUNCTION__))\n";
    let kernel = "#include <check.h>\n#include \"é b.cuh\"\n__global__ void last(int x) {\n\n\
        check(x != 1); check(x != 2);\n#pragma unroll\nfor (int i = 3; i < 5; i++)\n\
        check(x !=\ni);\ninner(x);\n}\n";
    sandbox.write("library/check.h", header).write("k.cu", format!("{LIGHT}{kernel}"));
    sandbox.write("é b.cuh", "\n\n__device__ void inner(int x) { check(x != 5); }\n");
    // Each failure's line, and the bytes of every string.
    let places = || {
        let ptx = sandbox.text("out/k.ptx");
        let lines =
            ptx.lines().filter(|line| line.contains("st.param.b32") && line.contains("[param2"));
        let strings = ptx.lines().filter(|line| line.contains(".b8") && line.contains("= {"));
        let values = lines
            .filter_map(|line| line.split_once(','))
            .chain(strings.filter_map(|line| line.split_once('=')));
        BTreeSet::from_iter(values.map(|(_, value)| value.to_owned()))
    };
    for include in ["-isystem=library", "-Ilibrary"] {
        let args = ["k.cu", "--output=ptx", "--explain", "--", include];
        sandbox.compile("80", &args).ok();
        let whole = places();
        compile(&sandbox, "80", &args[1..]).ok().never_says("compiled whole");
        assert!(whole.contains(&format!(" {};", LIGHT.lines().count() + 5)), "{whole:?}");
        assert_eq!(places(), whole);
    }
}

#[test]
fn errors_and_warnings_have_their_true_lines() {
    let sandbox = Sandbox::new("parts-lines");
    let place = format!("k.cu({})", LIGHT.lines().count() + 2);
    for (body, code, says) in [
        ("int unused;", 0, "never referenced"),
        ("absent();", 1, "\"absent\" is undefined"),
        ("asm(\"nonsense;\");", 1, "nonsense"),
    ] {
        sandbox.write("k.cu", format!("{LIGHT}__global__ void last() {{\n{body}\n}}"));
        let ran = compile(&sandbox, "80", &["--output=cubin"]).exits(code).says(&[says]);
        assert!(
            body.starts_with("asm") || ran.stderr.matches(&place).count() == 1,
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_part_keeps_what_it_needs_of_a_library_without_naming_it() {
    let sandbox = Sandbox::new("parts-libraries");
    let library = r#"struct Two { float a, b; __device__ operator float() const { return a; } };
        inline __device__ float operator+(Two t, float x) { return t.b * x; }
        template <class T> __device__ float operator*(float x, T t) { return x - t.b; }
        namespace std { template <class> struct tuple_size; template <size_t, class> struct tuple_element; }
        template <> struct std::tuple_size<Two> { static const int value = 2; };
        template <size_t I> struct std::tuple_element<I, Two> { typedef float type; };
        template <int I> __device__ float get(Two t) { return I ? t.a : t.b; }
        #pragma pack(push, 1)
        struct Unused { char c; };
        struct Packed { char c; float f; };
        #pragma pack(pop)
        __device__ int unnamed_variable;
        __global__ void unnamed_kernel() {}"#;
    let kernels = String::from_iter((0..4).map(|n| format!(
        "__global__ void late{n}(float *p, Two t, Packed q) {{ auto [x, y] = t; *p = (t + x) + y * t + q.f;\n#include <inside.h>\n}}\n"
    )));
    sandbox.write("library/l.h", library).write("library/inside.h", "int local = ++p[1];");
    sandbox.write("k.cu", format!("#include <l.h>\n{LIGHT}{kernels}"));
    let flags = ["--", "-isystem=library", "-std=c++17"];
    compile(&sandbox, "80-real", &[&["--explain"], &flags[..]].concat())
        .ok()
        .never_says("compiled whole");
    sandbox.write("parts.fatbin", sandbox.read("out/k.fatbin"));
    sandbox.compile("80-real", &[&["k.cu"], &flags[..]].concat()).ok();
    sandbox.cli(&["diff", "parts.fatbin", "out/k.fatbin"]).ok().says(&["No kernel changed"]);
}

#[test]
fn warnings_from_after_the_front_end_are_kept() {
    let sandbox = Sandbox::new("parts-late-warnings");
    let host_call = "int host(); template <class T> __host__ __device__ T both() { return host(); }\n__global__ void last(int *p) { *p = both<int>(); }";
    let local_atomic =
        "__global__ void last(int *p) { int a[4]; a[*p] = 1; atomicAdd(a + 1, 1); *p = a[2]; }";
    for (more, says) in [(local_atomic, "atomic on local memory"), (host_call, "#20011")] {
        compile(sandbox.write("k.cu", format!("{LIGHT}{more}")), "80", &[]).ok().says(&[says]);
    }
    let strict = ["--explain", "--", "-Werror=all-warnings"];
    compile(&sandbox, "80", &strict).exits(1).says(&["calling a __host__ function"]);
    compile(sandbox.write("k.cu", LIGHT), "80", &strict).ok().never_says("compiled whole");
}

#[test]
fn a_template_kernel_that_a_member_launches_is_in_its_part() {
    let sandbox = Sandbox::new("parts-members");
    let more = String::from_iter((0..4).map(|n| {
        format!(
            "template <class T> __global__ void late{n}(T *p) {{ *p = {n}; }}
        template <class T> struct Op{n} {{ static void run(T *p) {{ late{n}<<<1, 1>>>(p); }} }};
        void go{n}(int *p) {{ Op{n}<int>::run(p); }}\n"
        )
    }));
    compile(sandbox.write("k.cu", format!("{LIGHT}{more}")), "80", &["--explain"])
        .ok()
        .never_says("compiled whole");
}

/// A program with the file as its static library.
fn program(name: &str, metadata: &str) -> Sandbox {
    let sandbox = Sandbox::new(name);
    let main =
        "extern \"C\" { fn run() -> i32; } fn main() { std::process::exit(unsafe { run() }) }";
    sandbox
        .package(&format!("archs = \"80 90\"\noutput = \"static-lib\"\n{metadata}"), main)
        .write("kernels/k.cu", SOURCE);
    sandbox
}

#[test]
fn a_static_library_in_parts_links_and_dev_leaves_a_release_whole() {
    let sandbox = program("parts-library", "incremental = \"dev\"\ndefines = \"SHARING\"");
    let built = sandbox
        .cli(&["--json", "--explain", "--arch=80", "--gpu=A100", "--deny-missing"])
        .never_says("compiled whole");
    assert!(built.ran("cicc").len() >= 3);
    sandbox.write("kernels/k.cu", format!("{LIGHT}extern \"C\" int run() {{ return 0; }}"));
    assert_eq!(sandbox.cli(&["--json", "--release", "--arch=80"]).ran("cicc").len(), 1);
}

#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 8.0 or later"]
fn parts_give_the_results_of_the_whole_file() {
    for (defines, says) in
        [("[]", "out 7 0 0"), ("\"SHARING\"", "first 0\nsecond 0 1 4 27\nout 7 19 93")]
    {
        let run = |on: bool| {
            program("parts-gpu", &format!("incremental = {on}\ndefines = {defines}"))
                .cargo(&["run", "-q"])
                .ok()
                .says(&[says])
                .stdout
        };
        assert_eq!(run(true), run(false));
    }
}
