//! An edit repeats only the steps whose code it reaches.

use std::collections::BTreeSet;

use super::features::use_few_headers;
use crate::support::*;

pub const LIBRARY: &str = "out/libkernels.a";
const HEADER: &str = "template <int N> __device__ float weigh(float x) { return x + 1001; }
    template <> __device__ inline float weigh<7>(float x) { return x + 1002; }
    struct Unit { __device__ float idle() const { return 1003; } };
    inline int on_the_host() { return 1004; }\n";

/// Empty statements make a kernel weigh enough for a part, and cost nothing to compile.
fn heavy_template() -> String {
    let ballast = ";".repeat(8000);
    format!(
        "#include \"shared.cuh\"
        __device__ void ballast() {{ {ballast} }}
        template <int N> __global__ void k(float *p) {{ {} *p = weigh<N>(*p); }}\n",
        "ballast();".repeat(200)
    )
}

/// The tools that ran on a source, apart from the preprocessor.
fn tools(built: &Ran, source: &str) -> BTreeSet<String> {
    let steps = built.steps("ran").into_iter().filter(|step| step.contains(source));
    let tools = steps.map(|step| step.split(' ').next().unwrap().to_owned());
    tools.filter(|tool| tool != "preprocess").collect()
}

pub fn library(sandbox: &Sandbox, more: &[&str]) -> Ran {
    let args = ["--output=static-lib", "--incremental", "--explain"];
    sandbox.compile("80-real", &[&args[..], more].concat())
}

/// Links the library into a program that prints `answer()`, and runs that.
pub fn answer(sandbox: &Sandbox) -> String {
    let main = "#include <cstdio>\nint answer(); int main() { printf(\"%d\", answer()); }";
    let runtime = toolkit("13.0").root().join("lib/libcudart_static.a");
    let args = ["main.cpp", LIBRARY, runtime.to_str().unwrap(), "-ldl", "-lrt"];
    sandbox.write("main.cpp", main).run("c++", &args).ok();
    sandbox.run(sandbox.path("a.out"), &[]).ok().stdout
}

#[test]
fn a_header_edit_reaches_only_the_instances_and_the_host_code_that_use_it() {
    let sandbox = Sandbox::new("parts-reach");
    let launches = String::from_iter((4..10).map(|n| format!("k<{n}><<<1, 1>>>(p);")));
    let small = "#include \"shared.cuh\"\n__global__ void small(float *p) { *p = weigh<1>(*p); }
        int answer() { return on_the_host(); }";
    sandbox.write("shared.cuh", HEADER).write("small.cu", small);
    sandbox.write("many.cu", format!("{}void go(float *p) {{ {launches} }}", heavy_template()));
    let build = || library(&sandbox, &["many.cu", "small.cu"]).never_says(", since");
    assert_eq!(build().ran("cicc many.cu").len(), 6);

    let front_end = BTreeSet::from(["front-end".to_owned()]);
    sandbox.replace("shared.cuh", "return 1003;", "\n\nreturn 2003;");
    let built = build();
    assert_eq!(
        [tools(&built, "many.cu"), tools(&built, "small.cu")],
        [(); 2].map(|_| front_end.clone())
    );

    sandbox.replace("shared.cuh", "1002", "2002");
    let built = build();
    assert_eq!(tools(&built, "small.cu"), front_end);
    assert_eq!([built.ran("cicc").len(), built.ran("ptxas").len()], [1, 1]);
    assert_eq!([built.ran("cudafe++"), built.ran("host-compile")], [NONE, NONE]);

    sandbox.replace("shared.cuh", "1004", "2004");
    assert_eq!(build().ran("cicc"), NONE);
    assert_eq!(answer(&sandbox), "2004");

    let edited = sandbox.read(LIBRARY);
    sandbox.set("GPU_BUILD_CACHE", "off");
    build();
    assert!(sandbox.read(LIBRARY) == edited);
}

const USED: &str = "/*first*/
    namespace { __device__ __noinline__ float twice(float x) { return 2 * x; } }
    struct Pair { float a, b; /*member*/ __device__ float sum() const { return a + b; } };
    __device__ inline void fail(const char *file, int line) { printf(file, line); }
    template <int N> __device__ float scale(float mean) {
        if (N < 0) fail(__FILE__, __LINE__);
        if constexpr (N < 0) fail(__FILE__, __LINE__);
        float total = 0;
        for (int round = 0; round < N; round++) total += twice(mean);
        return total;
    }
    __global__ void k(Pair *__restrict__ p) { p->a = scale<3>(p->sum()); }\n";

#[test]
fn what_a_light_file_does_not_use_costs_it_no_cicc() {
    let sandbox = Sandbox::new("parts-unused");
    let build = || {
        let args = ["k.cu", "--incremental", "--explain", "--", "-std=c++17"];
        sandbox.compile("80-real", &args).never_says(", since").never_says("wide text").ran("cicc")
    };
    sandbox.write("k.cu", format!("#include <cstdio>\n{USED}"));
    assert_eq!(build().len(), 1);

    // The first function changes the module id, which is in the name of `twice`.
    let unused = "\n#include <map>\n#include <functional>\n
        __device__ int exported() { return 1; }
        __device__ float mean(float x) { return x; }
        template <class T> __device__ T scale(T x, T by) { return x * by; }
        __device__ inline void fail(int) {}
        namespace other { struct Pair { int a; }; enum Kind { total }; constexpr int N = 2; }
        inline int on_the_host() { return __LINE__; }
        static_assert(sizeof(int) == 4);\n";
    sandbox.replace("k.cu", "/*first*/", unused);
    sandbox.replace("k.cu", "/*member*/", "__device__ float product() const { return a * b; }");
    let renamed = sandbox.text("k.cu").replace("round", "i").replace("mean)", "average)");
    sandbox.write("k.cu", renamed);
    assert_eq!(build(), NONE);

    // A variable is in the module even if nothing uses it, so it gets a part of its own.
    sandbox.replace("k.cu", "static_assert", "__device__ int counter; static_assert");
    assert_eq!(build().len(), 1);
    let edited = sandbox.read("out/k.fatbin");
    sandbox.set("GPU_BUILD_CACHE", "off");
    assert_eq!(build().len(), 2);
    assert!(sandbox.read("out/k.fatbin") == edited);
}

/// Compiles `k.cu` to PTX in parts, and then whole.
fn both_ways(sandbox: &Sandbox, source: &str) -> (Ran, [String; 2]) {
    use_few_headers(sandbox);
    let args = ["k.cu", "--output=ptx", "--explain", "--", "-std=c++17"];
    let built =
        sandbox.write("k.cu", source).compile("80", &[&["--incremental"], &args[..]].concat());
    let parts = sandbox.text("out/k.ptx");
    sandbox.compile("80", &args).ok();
    (built.never_says(", since"), [parts, sandbox.text("out/k.ptx")])
}

#[test]
fn a_part_whose_narrow_text_fails_gets_its_wide_one() {
    let sandbox = Sandbox::new("parts-wide");
    // No code calls the second overload, but its type counts.
    let source = "__device__ int pick(long x) { return x; }
        __device__ char pick(int) { return 1; }
        __global__ void k(int *p) { *p = pick(7L) + sizeof(pick(7)); }";
    let (built, [parts, whole]) = both_ways(&sandbox, source);
    built.says(&["wide text"]);
    assert_eq!(parts, whole);
}

#[test]
fn an_assertion_names_its_function_as_in_the_whole_file() {
    let sandbox = Sandbox::new("parts-pretty");
    // The host's function is the first to name the instance, and does so with another spelling.
    let source = "typedef signed long Wide;
        template <class T> __host__ __device__ T positive(T x) { assert(x > 0); return x; }
        Wide host(Wide x) { return positive(x); }
        __global__ void k(long *p) { *p = positive(*p); }";
    let (built, [parts, whole]) = both_ways(&sandbox, source);
    built.never_says("wide text");
    let signed = Vec::from_iter("signed long".bytes().map(|byte| byte.to_string())).join(", ");
    assert!(whole.contains(&signed), "{whole}");
    assert_eq!(parts, whole);
}

#[test]
fn a_changed_table_is_assembled_again_only_with_the_first_part_and_those_that_use_it() {
    let sandbox = Sandbox::without_cuda_headers("parts-table");
    let kernel = |name: &str| {
        format!(
            "__global__ void {name}() {{
                _Pragma(\"unroll 1000000\") for (int i = 0; i < 1000000; i++) {{}}
            }}\n"
        )
    };
    let values = "1234, ".repeat(500);
    let tables =
        format!("__device__ int a[] = {{{values} 5}}; __constant__ int b[] = {{{values} 6}};");
    sandbox.write("k.cu", tables + &["x", "y", "z"].map(kernel).concat());
    let build = || sandbox.compile("80-real", &["k.cu", "--incremental"]);
    assert_eq!(build().ran("ptxas").len(), 3);
    sandbox.replace("k.cu", " 5}", " 7}");
    sandbox.replace("k.cu", " 6}", " 8}");
    let built = build();
    assert_eq!([built.ran("cicc").len(), built.ran("ptxas").len()], [1, 1]);
    let fatbin = sandbox.read("out/k.fatbin");
    for last in [7, 8] {
        let end = [1234, 1234, last].map(i32::to_le_bytes).concat();
        assert!(fatbin.windows(end.len()).any(|bytes| bytes == end), "{last}");
    }
}

#[test]
fn a_new_value_in_a_family_compiles_only_its_instances() {
    let sandbox = Sandbox::new("parts-family");
    let metadata = "archs = \"80\"\nincremental = true\nfamilies.k.with.N = [1, 3, 5, 7]";
    sandbox.package(metadata, "fn main() {}");
    sandbox.write("kernels/shared.cuh", HEADER).write("kernels/k.cu", heavy_template());
    assert_eq!(sandbox.build().ran("cicc").len(), 4);
    sandbox.replace("Cargo.toml", "[1, 3,", "[1, 2, 3,");
    let built = sandbox.build();
    assert_eq!([built.ran("cicc").len(), built.ran("ptxas").len()], [1, 1]);
}

#[test]
fn instances_for_lambdas_and_of_variables_have_nvccs_code() {
    let sandbox = Sandbox::new("parts-lambdas");
    let source = format!(
        "{}template <class F> __global__ void each(float *p, F f) {{ *p = f(*p); }}
        template <class T> __constant__ T only_host_names_it = 3;
        void go(float *p, float by) {{
            k<1><<<1, 1>>>(p); k<2><<<1, 1>>>(p);
            each<<<1, 1>>>(p, [=] __device__ (float x) {{ return weigh<7>(x) * by; }});
            each<<<1, 1>>>(p, [] __host__ __device__ (float x) {{ return -x; }});
            cudaMemcpyToSymbol(only_host_names_it<int>, p, 4);
        }}
        int answer() {{ return on_the_host(); }}",
        heavy_template()
    );
    sandbox.write("shared.cuh", HEADER).write("k.cu", source);
    let args = ["k.cu", "--", "--extended-lambda"];
    assert_eq!(library(&sandbox, &args).never_says(", since").ran("cicc").len(), 4);
    assert_eq!(answer(&sandbox), "1004");
    sandbox.replace("k.cu", "return on_the_host();", "return on_the_host() + 1;");
    assert_eq!(library(&sandbox, &args).ran("cicc"), NONE);
    std::fs::rename(sandbox.path("out"), sandbox.path("parts")).unwrap();
    sandbox.compile("80-real", &[&["--output=static-lib"], &args[..]].concat()).ok();
    sandbox.cli(&["diff", LIBRARY, "parts/libkernels.a"]).ok().says(&["No kernel changed"]);
}

#[test]
fn the_host_compilers_warnings_and_errors_have_their_true_lines() {
    let sandbox = Sandbox::new("parts-host-lines");
    let source =
        |body: &str| format!("__global__ void k() {{\n\n}}\n\nint answer() {{\n{body}\n}}");
    let build = |body: &str| library(sandbox.write("k.cu", source(body)), &["k.cu"]);
    let says_why = "its host code is compiled with its device code, since";
    build("#ifndef __CUDA_ARCH__\nchar c = 263;\nreturn c;\n#else\nreturn 0;\n#endif")
        .ok()
        .says(&["k.cu(7)"])
        .never_says(says_why);
    assert_eq!(answer(&sandbox), "7");
    build("return __builtin_LINE();").ok().says(&[says_why]);
    assert_eq!(answer(&sandbox), "6");
    build("return absent;").exits(1).says(&["k.cu(6)", "\"absent\" is undefined"]);
    // Only the host compiler knows its registers.
    build("asm(\"\" ::: \"absent\"); return 0;").exits(1).says(&["k.cu:6", "unknown register"]);
}
