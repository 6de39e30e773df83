//! A file in parts means what it means whole.

use super::features::{Expect, Feature, File, compose};
use super::ordinary::ORDINARY;
use super::traps::TRAPS;
use crate::support::*;

/// Compiles `file` to `whole.fatbin` and to `parts.fatbin`. Returns why the second was compiled
/// whole too, if it was; then it must have the same bytes.
fn compile_both_ways(sandbox: &Sandbox, file: &File, archs: &str) -> Option<String> {
    file.write(sandbox);
    let flags = ["--", "-isystem=library", "-std=c++20", "-w"];
    let parts = [&["k.cu", "--incremental", "--explain"], &flags[..]].concat();
    let explained = sandbox.compile(archs, &parts).ok().stderr;
    sandbox.write("parts.fatbin", sandbox.read("out/k.fatbin"));
    sandbox.compile(archs, &[&["k.cu"], &flags[..]].concat()).ok();
    sandbox.write("whole.fatbin", sandbox.read("out/k.fatbin"));
    let why = explained.lines().find(|line| line.contains("compiled whole, since"))?;
    assert!(sandbox.read("parts.fatbin") == sandbox.read("whole.fatbin"), "{why}");
    Some(why.to_owned())
}

#[test]
fn what_parts_would_get_wrong_is_compiled_whole() {
    let sandbox = Sandbox::new("parts-traps");
    let mut harmless = Vec::new();
    for trap in TRAPS {
        let Expect::Whole(reason) = trap.expect else {
            harmless.push(trap);
            continue;
        };
        let why = compile_both_ways(&sandbox, &compose(&[trap], 6, || true), "80-real");
        assert!(why.as_ref().is_some_and(|why| why.contains(reason)), "{}: {why:?}", trap.name);
    }
    assert_eq!(compile_both_ways(&sandbox, &compose(&harmless, 6, || true), "80-real"), None);
}

#[test]
fn an_edit_to_an_attribute_alone_reaches_the_cubin_and_diff_sees_it() {
    let sandbox = Sandbox::new("parts-attributes");
    let source = "template <class T> __global__ void k(T *p) { *p = 1; }
        template __global__ void __cluster_dims__(2, 1, 1) k<float>(float *);
        __global__ void __cluster_dims__(2, 1, 1) plain() {}";
    for (folder, size) in [("two", "(2,"), ("four", "(4,")] {
        sandbox.write("k.cu", source.replace("(2,", size));
        sandbox.compile("90-real", &["k.cu", "--incremental"]).ok();
        std::fs::rename(sandbox.path("out"), sandbox.path(folder)).unwrap();
    }
    sandbox.cli(&["diff", "two/k.fatbin", "four/k.fatbin"]).ok().says(&["2 changed"]);
}

#[test]
fn the_check_refuses_parts_that_were_cut_wrongly_on_purpose() {
    let sandbox = Sandbox::new("parts-sabotage");
    let feature = Feature {
        name: "all that is damaged below",
        library: "inline __device__ float near(double x) { return x + 1; }
            inline __device__ float near(float x) { return x + 2; }",
        source: "__device__ float needed(float x) { return x * 3; }
            template <class T> struct Width { static constexpr int n = 1; };
            template <> struct Width<float> { static constexpr int n = 4; };
            __device__ float start = 5;
            #pragma pack(1)\nstruct Packed { char c; float f; };\n#pragma pack()",
        other: "",
        uses: &["x = needed(near(x)) * Width<float>::n + start + ((Packed *)p)->f;"],
        expect: Expect::SameCode,
    };
    let file = compose(&[&feature], 6, || true);
    assert_eq!(compile_both_ways(&sandbox, &file, "80-real"), None);
    for (damage, name) in [
        ("s/return [a-z_0-9]* *\\* *3;//", "_Z6neededf"),
        ("/float near(float x)/d", "_Z4neard"),
        ("s/Width<float> *{/Width<char> {/", "run0"),
        ("s/start *= *5/start/", "start"),
        ("/#pragma pack(1)/d", "Packed"),
    ] {
        // As a launcher, this gets each part's text after it is cut and before cicc.
        let script = format!(
            "for file; do case $file in *.ptx.*.ii) sed -i '{damage}' $file;; esac; done; exec \"$@\""
        );
        sandbox.set("GPU_BUILD_LAUNCHER", sandbox.script("damage", &script));
        sandbox.set("GPU_BUILD_CACHE", "off");
        let flags =
            ["k.cu", "--incremental", "--explain", "--", "-isystem=library", "-std=c++20", "-w"];
        sandbox
            .compile("80-real", &flags)
            .ok()
            .says(&["compiled whole, since the compiler reads", name]);
        assert!(sandbox.read("out/k.fatbin") == sandbox.read("whole.fatbin"), "{damage}");
    }
}

#[test]
fn merged_ptx_that_ptxas_refuses_is_compiled_whole() {
    let sandbox = Sandbox::new("parts-refused");
    let file = compose(&[&ORDINARY[0]], 6, || true);
    assert_eq!(compile_both_ways(&sandbox, &file, "80-real"), None);
    // No source is known to cause this, so a launcher has cicc's parts use an unknown instruction.
    let script = "\"$@\" || exit; for file; do case $file in \
        *.ptx.*.ptx) sed -i 's/ret;/nonsense;/' $file;; esac; done";
    sandbox.set("GPU_BUILD_LAUNCHER", sandbox.script("damage", script));
    sandbox.set("GPU_BUILD_CACHE", "off");
    let why = compile_both_ways(&sandbox, &file, "80-real");
    assert!(why.as_ref().is_some_and(|why| why.contains("ptxas refused")), "{why:?}");
}
