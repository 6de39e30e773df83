//! A kernel is paired with its earlier self, and a rule that could not be checked says so.

use serde_json::Value;

use super::build;
use crate::support::*;

/// The body of a kernel with `N` words of stack.
const BODY: &str = "#define BODY(N) { volatile int a[N]; a[*p] = 1; *p = a[p[1]]; }\n";

fn diff(sandbox: &Sandbox, old: &str, new: &str, rules: &str) -> Ran {
    sandbox.cli(&["diff", old, new, "--json", "--deny", rules])
}

/// Each row for a cubin, with its targets and its stacks.
fn rows(ran: &Ran) -> Vec<String> {
    let row = |kernel: &Value| {
        let parts = [
            &kernel["demangled"],
            &kernel["change"],
            &kernel["old_target"],
            &kernel["new_target"],
            &kernel["old"]["stack"],
            &kernel["new"]["stack"],
        ];
        parts.map(Value::to_string).join(" ").replace('"', "")
    };
    let json = ran.json();
    let kernels = json["kernels"].as_array().unwrap().iter();
    let cubins = kernels.filter(|kernel| kernel["target"].as_str().unwrap().starts_with("sm_"));
    let mut rows = Vec::from_iter(cubins.map(row));
    rows.sort();
    rows
}

#[test]
fn a_kernel_is_known_again_when_its_parameters_change() {
    let sandbox = Sandbox::new("diff-parameters");
    let source = |gained: &str, int: &str| {
        format!(
            "{BODY}__global__ void k(int *p, {int}) BODY(8)\n\
             __global__ void k(int *p, float, float{gained}) BODY(16)\n\
             __global__ void k(int *p) BODY(24)\n\
             template <int N> __global__ void t(int *p, {int}) BODY(N)\n\
             template __global__ void t<32>(int *, {int});"
        )
    };
    let old = build(&sandbox, "old", "80", &source("", "int"));
    let retyped = build(&sandbox, "retyped", "80", &source("", "unsigned"));
    let both = build(&sandbox, "both", "80", &source(", char", "unsigned"));
    diff(&sandbox, &old, &retyped, "stack,params,occupancy").ok().never_says("warning");
    let ran = diff(&sandbox, &old, &both, "stack,params").exits(1).never_says("uses more stack");
    assert_eq!(
        rows(&ran.says(&["k(int*, float, float, char) has other parameters"])),
        [
            "k(int*, float, float, char) changed sm_80 sm_80 64 64",
            "k(int*, unsigned int) changed sm_80 sm_80 32 32",
            "void t<32>(int*, unsigned int) changed sm_80 sm_80 128 128",
        ]
    );
}

#[test]
fn the_images_that_one_gpu_runs_are_compared() {
    let sandbox = Sandbox::new("diff-targets");
    let source = |body: &str| format!("{BODY}extern \"C\" __global__ void k(int *p) {body}");
    let old = build(&sandbox, "old", "sm_80 sm_90", &source("BODY(8)"));
    let grown = source("BODY(__CUDA_ARCH__ > 800 ? 16 : 8)").replace("__CUDA_ARCH__", "ARCH");
    let arch = "#ifdef __CUDA_ARCH__\n#define ARCH __CUDA_ARCH__\n#else\n#define ARCH 0\n#endif\n";
    let new = build(&sandbox, "new", "sm_80 sm_86 sm_90a", &format!("{arch}{grown}"));
    assert_eq!(
        rows(&diff(&sandbox, &old, &new, "stack").exits(1)),
        ["k added sm_80 sm_86 32 64", "k changed sm_90 sm_90a 32 64"]
    );
    assert_eq!(
        rows(&diff(&sandbox, &new, &old, "stack").ok()),
        ["k changed sm_90a sm_90 64 32", "k removed sm_86 sm_80 64 32"]
    );
}

#[test]
fn kernels_of_one_name_are_paired_by_their_modules() {
    let sandbox = Sandbox::new("diff-modules");
    // In a library, a module is known by its member's name; in a program, by its other kernels.
    let archive = |name: &str, modules: &[(&str, u32)]| {
        let mut args = vec!["compile", "--arch=sm_80", "--output=static-lib", "--out-dir", name];
        let files = Vec::from_iter(modules.iter().map(|(module, _)| format!("{module}.cu")));
        for ((module, words), file) in modules.iter().zip(&files) {
            let source = format!(
                "{BODY}static __global__ void k(int *p) BODY({words})\n\
                 __global__ void {module}() {{}}\nvoid go_{module}() {{ k<<<1, 1>>>(0); }}"
            );
            sandbox.write(file, source);
            args.push(file);
        }
        sandbox.cli(&args).ok();
        let objects = Vec::from_iter(modules.iter().map(|(module, _)| format!("{module}.o")));
        let link = format!("cd {name} && ar x libkernels.a && ld -r {} -o all", objects.join(" "));
        sandbox.run("sh", &["-c", &link]).ok();
    };
    archive("one", &[("a", 64)]);
    archive("two", &[("a", 64), ("b", 8)]);
    archive("swapped", &[("b", 60), ("a", 16)]);
    for file in ["libkernels.a", "all"] {
        let [one, two, swapped] = ["one", "two", "swapped"].map(|name| format!("{name}/{file}"));
        assert_eq!(
            rows(&diff(&sandbox, &one, &two, "stack").exits(1)),
            ["b() added null sm_80 null 0", "k(int*) added null sm_80 null 32"]
        );
        assert_eq!(
            rows(&diff(&sandbox, &two, &swapped, "stack").exits(1).never_says("warning")),
            ["k(int*) changed sm_80 sm_80 256 64", "k(int*) changed sm_80 sm_80 32 240"]
        );
    }
}

#[test]
fn recursion_and_alloca_leave_a_stack_unbounded() {
    let sandbox = Sandbox::new("diff-unbounded");
    let source = include_str!("stacks.cu");
    let old = build(&sandbox, "old", "sm_80", &format!("#define FLAT\n{source}"));
    let new = build(&sandbox, "new", "sm_80", source);
    let ran = diff(&sandbox, &old, &new, "stack").exits(1).says(&["and 3 more"]);
    let open = rows(&ran).into_iter().filter(|row| row.ends_with(" null"));
    assert_eq!(Vec::from_iter(open.map(|row| row[..4].to_owned())), ["open"; 4]);
    sandbox.cli(&["diff", &old, &new]).ok().says(&["0 B → unbounded"]);
}

#[test]
fn a_rule_is_checked_on_ptx_or_says_that_it_was_not() {
    let sandbox = Sandbox::new("diff-ptx");
    let source = |fields: u32| {
        format!(
            "{BODY}struct S {{ short s[{fields}]; }};\n__global__ void k(int *p, S, char) BODY(8)"
        )
    };
    let old = build(&sandbox, "old", "compute_80", &source(3));
    let new = build(&sandbox, "new", "compute_80", &source(4));
    let cubin = build(&sandbox, "cubin", "sm_80", &source(3));
    diff(&sandbox, &old, &new, "params").exits(1).never_says("warning");
    diff(&sandbox, &old, &old, "stack,occupancy").ok().never_says("warning");
    for (before, after) in [(&old, &cubin), (&cubin, &old)] {
        let ran = diff(&sandbox, before, after, "stack,occupancy,params").ok();
        assert_eq!(ran.json()["unchecked"].as_array().unwrap().len(), 2, "{}", ran.all());
    }
    sandbox.cli(&["diff", &old, &new, "--deny=stack,occupancy", "--markdown=out.md"]).ok().says(&[
        "warning: --deny stack could not be checked for k(int*, S, char) on compute_80: PTX",
        "warning: --deny occupancy could not be checked",
    ]);
    assert!(sandbox.text("out.md").contains("could not be checked"));
}
