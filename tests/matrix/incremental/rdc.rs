//! Parts with separate compilation.

use std::collections::BTreeSet;

use object::{Object, ObjectSymbol};

use super::across::{ACROSS, SHARED_BEHIND_EXPORT};
use super::features::{Expect, Feature, File, compose, use_few_headers};
use crate::support::*;

/// It weighs enough for a part, and costs nothing to compile.
const HEAVY: &str = "_Pragma(\"unroll 1000000\") for (int i = 0; i < 1000000; i++) {}";

fn project(name: &str, file: &File) -> Sandbox {
    let sandbox = Sandbox::new(name);
    file.write(&sandbox);
    use_few_headers(&sandbox);
    sandbox
}

fn compile(sandbox: &Sandbox, more: &[&str]) -> Ran {
    sandbox.compile("90-real", &[&["k.cu", "--rdc", "--explain"], more].concat()).ok()
}

#[test]
fn an_object_in_parts_offers_and_needs_the_symbols_of_the_whole_file() {
    // ptxas takes the whole module if it has a table of virtual functions.
    let (with_tables, others): (Vec<_>, Vec<_>) =
        ACROSS.iter().partition(|feature| feature.library.contains("virtual"));
    assert!(is_joined(&compare_symbols(&others)));
    assert!(!is_joined(&compare_symbols(&with_tables)));
}

/// Returns the build in parts.
fn compare_symbols(features: &[&Feature]) -> Ran {
    let sandbox = project("rdc-symbols", &compose(features, 8, || true));
    let symbols = || {
        let cubin = sandbox.read("out/k.cubin");
        let file = object::File::parse(&cubin[..]).unwrap();
        let describe = |symbol: object::Symbol<'_, '_>| {
            (symbol.name().unwrap().to_owned(), symbol.is_weak(), symbol.is_undefined())
        };
        let mut all = Vec::from_iter(file.symbols().filter(|one| !one.is_local()).map(describe));
        // An inline function's temporaries are weak in the whole file, and local in parts.
        all.retain(|(name, ..)| !name.contains('$'));
        all.sort();
        all
    };
    compile(&sandbox, &["--output=cubin"]);
    let whole = symbols();
    let built = compile(&sandbox, &["--output=cubin", "--incremental"]).never_says(", since");
    assert!(built.ran("cicc").len() > 1, "{}", built.stderr);
    assert_eq!(symbols(), whole);
    let kinds = BTreeSet::from_iter(whole.iter().map(|(_, weak, undefined)| (weak, undefined)));
    assert_eq!(kinds.len(), 4);
    built
}

/// Whether ptxas never had a whole module.
fn is_joined(built: &Ran) -> bool {
    let steps = built.json()["builds"][0]["steps"].as_array().unwrap().clone();
    let is_of_k = |step: &&serde_json::Value| step["tool"] == "ptxas" && step["source"] == "k.cu";
    steps.iter().filter(is_of_k).all(|step| !step["part"].is_null())
}

#[test]
fn an_edit_costs_the_parts_that_reach_it_and_the_device_link() {
    let source = format!(
        "__device__ int far(int); static __constant__ int table[2] = {{1, 2}};
        __device__ int exported(int x) {{ {HEAVY} return x / 1001.0; }}
        __global__ void first(int *p) {{ {HEAVY} assert(*p); *p = far(table[*p]) / 1002.0; }}
        __global__ void second(int *p) {{ {HEAVY} printf(\"%d\", table[*p] + 1003); }}
        int host() {{ return 1004; }}"
    );
    let other = "__device__ int exported(int); __device__ int far(int x) { return exported(x); }";
    let sandbox =
        project("rdc-edits", &File { source, other: other.into(), library: String::new() });
    let build = || compile(&sandbox, &["other.cu", "--incremental"]).never_says(", since");
    assert!(is_joined(&build()));
    for (number, expected) in
        [("1001", [1, 1, 0]), ("1002", [1, 1, 0]), ("1003", [1, 1, 0]), ("1004", [0, 0, 1])]
    {
        sandbox.replace("k.cu", number, &format!("2{number}"));
        let built = build();
        assert_eq!(["cicc", "ptxas", "host-compile"].map(|tool| built.ran(tool).len()), expected);
        assert_eq!(built.ran("device-link").len(), 1);
    }
}

#[test]
fn static_shared_memory_that_another_file_can_reach_is_compiled_whole() {
    let Expect::Whole(why) = SHARED_BEHIND_EXPORT.expect else { unreachable!() };
    let sandbox = project("rdc-shared", &compose(&[&SHARED_BEHIND_EXPORT], 8, || true));
    compile(&sandbox, &["--output=cubin", "--incremental"]).says(&["compiled whole, since", why]);
}

/// The example's files as a static library in parts, with a kernel for a second part.
fn dynamic_parallelism(name: &str) -> Sandbox {
    let sandbox = Sandbox::new(name);
    let example = include_str!("../../../examples/dynamic-parallelism/kernels/triangle.cu");
    sandbox.write("k.cu", format!("{example}__global__ void heavy() {{ {HEAVY} }}"));
    sandbox.write("cell.cu", include_str!("../../../examples/dynamic-parallelism/kernels/cell.cu"));
    let built = compile(&sandbox, &["cell.cu", "--output=static-lib", "--incremental"]);
    assert!(is_joined(&built.never_says(", since")));
    sandbox
}

#[test]
fn kernels_that_launch_kernels_are_compiled_in_parts() {
    let sandbox = dynamic_parallelism("rdc-launches");
    std::fs::rename(sandbox.path("out"), sandbox.path("parts")).unwrap();
    compile(&sandbox, &["cell.cu", "--output=static-lib"]);
    sandbox
        .cli(&["diff", "out/libkernels.a", "parts/libkernels.a"])
        .ok()
        .says(&["No kernel changed"]);
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn kernels_in_parts_launch_each_other() {
    let sandbox = dynamic_parallelism("rdc-launches-gpu");
    let main = "extern \"C\" int triangle(int *, int);
        int main() { int cells[6] = {}; return triangle(cells, 3) || cells[2] != 102 || cells[5] != 203; }";
    let folder = format!("-L{}", toolkit("13.0").lib_dir().display());
    let args =
        ["main.cpp", "out/libkernels.a", &folder, "-lcudadevrt", "-lcudart_static", "-o", "main"];
    sandbox.write("main.cpp", main).run(program("g++"), &args).ok();
    sandbox.run(sandbox.path("main"), &[]).ok();
}
