//! What a change did to the kernels.

mod pairing;

use std::collections::BTreeSet;

use crate::support::*;

const FIGURES: &str = include_str!("../data/figures.cu");
const HIDDEN: &str = "namespace { __global__ void hidden(int *p) { if (*p) printf(\"a\"); } }\nvoid go() { hidden<<<1, 1>>>(0); }\n";

fn build(sandbox: &Sandbox, name: &str, archs: &str, source: &str) -> String {
    sandbox.write(format!("{name}/k.cu"), format!("#include <cstdio>\n{source}"));
    sandbox
        .cli(&[
            "compile",
            &format!("{name}/k.cu"),
            "--arch",
            archs,
            "--out-dir",
            name,
            "--name",
            name,
        ])
        .ok();
    format!("{name}/k.fatbin")
}

fn changes(sandbox: &Sandbox, old: &str, new: &str) -> BTreeSet<String> {
    let json = sandbox.cli(&["diff", old, new, "--json"]).ok().json();
    let line = |kernel: &serde_json::Value| {
        ["demangled", "target", "change"].map(|key| kernel[key].as_str().unwrap()).join(" ")
    };
    json["kernels"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn only_the_kernels_that_changed_are_listed() {
    let sandbox = Sandbox::new("diff-kernels");
    let source = format!("{HIDDEN}{FIGURES}");
    let (old, same) =
        (build(&sandbox, "old", "80", &source), build(&sandbox, "same", "80", &source));
    assert!(sandbox.read(&old) != sandbox.read(&same));
    let all_rules = ["--deny=stack,occupancy,lost,params", "--deny", "SIZE=1%"];
    sandbox
        .set("NVCC", "/absent")
        .cli(&[&["diff", &old, &same], &all_rules[..]].concat())
        .ok()
        .says(&["No kernel changed"]);

    // A new kernel in front renumbers every label after it.
    let edited = format!(
        "extern \"C\" __global__ void first(int *p) {{ if (*p) *p = 2; }}\n{}",
        source.replace("*p = d[1]", "*p = d[2]").replace("void empty", "void renamed")
    );
    let new = build(sandbox.cuda("13.0"), "new", "80", &edited);
    let expected =
        ["first added", "dynamic changed", "empty removed", "renamed added"].map(|change| {
            ["sm_80", "compute_80"].map(|target| change.replace(' ', &format!(" {target} ")))
        });
    assert_eq!(changes(&sandbox, &old, &new), BTreeSet::from_iter(expected.concat()));

    // The same kernels, in two modules of an archive in place of one.
    sandbox
        .write("a.cu", format!("#include <cstdio>\n{HIDDEN}"))
        .write("b.cu", K)
        .write("both.cu", format!("#include <cstdio>\n{K}{HIDDEN}"));
    sandbox.compile("80", &["a.cu", "b.cu", "--output=static-lib"]).ok();
    sandbox.compile("80", &["both.cu"]).ok();
    assert_eq!(changes(&sandbox, "out/libkernels.a", "out/both.fatbin"), BTreeSet::new());
}

#[test]
fn a_change_is_found_behind_a_pointer_and_not_in_a_neighbour() {
    let sandbox = Sandbox::new("diff-reach");
    let source = r#"
        extern "C" __device__ __noinline__ int f(int x) { return x * (NEW ? 7 : 5); }
        __device__ __noinline__ int g(int x) { return x + 2; }
        extern "C" __global__ void pointer(int *o) { int (*volatile p)(int) = o[2] ? f : g; *o = p(o[1]); }
        struct S { virtual __device__ long m() const { return NEW; } };
        extern "C" __global__ void make(S *p) { new (p) S; }
        extern "C" __global__ void method(S *p, int *o) { *o = p->m(); }
        __shared__ int tile[32 + 32 * NEW];
        extern "C" __global__ void s1(int *o) { tile[*o] = 1; __syncthreads(); *o = tile[o[2]]; }
        extern "C" __global__ void s2(int *o) { tile[*o] = 2; __syncthreads(); *o = tile[o[2]]; }"#;
    let neighbours = r#"
        __device__ int a[4], b[4];
        extern "C" __global__ void edited(int *o) { *o = (NEW ? a : b)[o[1]]; if (NEW) printf("new"); }
        extern "C" __global__ void prints(int *o) { printf("%d", a[*o] + b[*o]); }
        extern "C" __global__ void sine(float *o) { *o = sinf(*o); }"#;
    for (source, expected) in [(source, "make method pointer s1 s2"), (neighbours, "edited")] {
        let [old, new] = [0, 1].map(|new| {
            build(
                &sandbox,
                &format!("v{new}"),
                "75 80 90 120",
                &format!("#define NEW {new}\n{source}"),
            )
        });
        let changes = changes(&sandbox, &old, &new);
        for target in ["sm_75", "sm_80", "sm_90", "sm_120", "compute_120"] {
            let names =
                changes.iter().filter_map(|line| line.strip_suffix(&format!(" {target} changed")));
            assert_eq!(Vec::from_iter(names).join(" "), expected, "{target}");
        }
    }
}

#[test]
fn each_rule_denies_its_own_change_and_no_other() {
    let sandbox = Sandbox::new("diff-rules");
    let source = FIGURES.replace("hold<100>", "hold<40>");
    let old = build(&sandbox, "old", "75 80 90", &source);
    for (name, archs, source, says) in [
        ("stack", "75 80 90", FIGURES.to_owned(), "spills uses more stack"),
        (
            "occupancy",
            "75 80 90",
            source.replace("s[N]", "s[N < 99 ? 12000 : N]"),
            "has lower occupancy",
        ),
        (
            "params",
            "75 80 90",
            source.replace("empty()", "empty(int)"),
            "empty has other parameters",
        ),
        ("lost", "80", source.clone(), "no longer runs on 7.5"),
        ("size=20%", "75 80 86 89 90", source.clone(), "grew by"),
    ] {
        let new = build(&sandbox, &name[..4], archs, &source);
        sandbox.cli(&["diff", &old, &new, "--deny", name]).exits(1).says(&[says]);
        let others =
            ["stack", "params", "lost", "size=20%"].into_iter().filter(|other| *other != name);
        sandbox.cli(&["diff", &old, &new, "--deny", &Vec::from_iter(others).join(",")]).ok();
    }
    let lost = sandbox.cli(&["diff", &old, "lost/k.fatbin", "--json"]).ok().json();
    assert_eq!(
        (&lost["lost"], &lost["jit"]),
        (&serde_json::json!(["7.5"]), &serde_json::json!(["9.0"]))
    );
    let spilt = &sandbox.cli(&["diff", &old, "stac/k.fatbin", "--json"]).ok().json()["kernels"][0];
    assert!(
        spilt["name"] == "spills"
            && spilt["old"]["stack"] == 0
            && spilt["new"]["stack"].as_u64() > Some(0),
        "{spilt}"
    );
    for bad in [
        ["--deny", "speed"],
        ["--deny", "size=5"],
        ["--deny", "size=-1%"],
        ["--markdown", "absent/summary.md"],
    ] {
        sandbox.cli(&["diff", &old, &old, bad[0], bad[1]]).exits(2);
    }
    sandbox.write("cut.fatbin", &sandbox.read(&old)[..999]);
    for file in ["absent", "old/k.cu", "cut.fatbin"] {
        sandbox.cli(&["diff", &old, file]).exits(2).says(&[file]);
    }
}

#[test]
fn the_markdown_stays_small_and_holds_names_as_text() {
    let sandbox = Sandbox::new("diff-markdown");
    let kernels = String::from_iter(
        (0..300)
            .map(|index| format!("template __global__ void k{}<{index}>();\n", "_x".repeat(300))),
    );
    let (old, new) = (
        build(&sandbox, "old", "80", K),
        build(
            &sandbox,
            "new",
            "80",
            &format!("template <int> __global__ void k{}() {{}}\n{kernels}", "_x".repeat(300)),
        ),
    );
    let shown = sandbox
        .write("summary.md", "Before.\n")
        .cli(&["diff", &old, &new, "--markdown", "summary.md"])
        .ok()
        .says(&["577 lesser changes", "Dynamic shared memory is not counted"])
        .stdout;
    let column = |word: &str| {
        let line = shown.lines().find(|line| line.contains(word)).unwrap();
        line.split(word).next().unwrap().chars().count()
    };
    assert_eq!(column("  target  "), column(">()  sm_80") + ">()".len());
    let text = sandbox.text("summary.md");
    assert!(
        text.starts_with("Before.\n") && text.len() < 65_536 && text.contains("| void k\\_x\\_x")
    );
}

#[test]
fn a_build_names_its_spills_from_the_cache_too_and_keeps_its_bytes() {
    let sandbox = Sandbox::new("spills");
    let args = ["compile", "k.cu", "--arch=80", "--out-dir=out"];
    sandbox.write("k.cu", FIGURES);
    for steps in ["0 cached", "0 ran"] {
        sandbox
            .cli(&args)
            .ok()
            .says(&["k.cu: spills spills on sm_80: ", steps])
            .never_says("stack spills")
            .never_says("ptxas info");
    }
    let ours = sandbox.read("out/k.fatbin");
    sandbox.set("GPU_BUILD_ENGINE", "nvcc").cli(&args).ok();
    assert!(sandbox.read("out/k.fatbin") == ours);
    sandbox.cli(&["inspect", "out/k.fatbin", "--kernels"]).ok().says(&[
        "(shared memory)",
        "(registers)",
        "100% at 1024",
    ]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn occupancy_is_the_drivers() {
    let sandbox = Sandbox::new("occupancy-gpu");
    let file = build(&sandbox, "out", "native", FIGURES);
    sandbox
        .run(format!("{REPO}/tests/driver/occupancy.py"), &[BIN, &file])
        .ok()
        .says(&["12 kernels agree"]);
}
