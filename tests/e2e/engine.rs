//! The graph of steps.

use std::fs;

use crate::support::*;

#[test]
fn the_front_end_is_shared_and_only_new_work_is_done() {
    let sandbox = Sandbox::new("early-cutoff");
    sandbox
        .write("k.cu", format!("#include \"shared.h\"\n{K}"))
        .write("shared.h", "struct Unused {};\n");
    let cold = sandbox.compile("80 86 89", &["k.cu"]);
    assert_eq!(cold.ran("cicc"), ["k.cu compute_80"]);
    assert_eq!(cold.steps("shared"), ["cicc k.cu compute_86", "cicc k.cu compute_89"]);
    assert_eq!(sandbox.compile("80 86 89", &["k.cu"]).steps("ran"), NONE);

    for output in ["cubin", "ptx"] {
        let lone =
            sandbox.write("lone.cu", K).compile("80 86 89", &["lone.cu", "--output", output]);
        assert_eq!((lone.ran("cicc").len(), lone.steps("shared").len()), (1, 2), "{output}");
    }
    assert!(sandbox.text("out/lone.compute_89.ptx").contains(".target sm_89"));

    let added = sandbox.compile("80 86 89 90", &["k.cu"]);
    assert_eq!(
        (added.ran("cicc"), added.ran("ptxas")),
        (vec!["k.cu compute_90".to_owned()], vec!["k.cu sm_90".to_owned()])
    );

    let same_lines = sandbox
        .write("shared.h", "struct Unused {}; // a comment\n")
        .compile("80 86 89 90", &["k.cu", "--explain"]);
    assert_eq!(same_lines.steps("ran").len(), same_lines.ran("preprocess").len());
    same_lines.says(&["preprocess k.cu for compute_80: shared.h changed"]);
    let moved = sandbox
        .write("shared.h", "// a comment\nstruct Unused {};\n")
        .compile("80 86 89 90", &["k.cu", "--timings"]);
    assert_eq!((moved.ran("cicc").len(), moved.ran("ptxas").len()), (2, 0));
    let page = sandbox.text("out/timings.html");
    assert!(
        page.contains("cicc k.cu for compute_90") && !page.contains("http") && !page.contains("{{")
    );
}

#[test]
fn the_output_is_the_same_from_another_folder_time_and_job_count() {
    let source = "#include <assert.h>\nnamespace { __global__ void hidden(int *p) { assert(p); } }\nvoid launch(int *p) { hidden<<<1, 1>>>(p); }\n";
    let no_external_symbol =
        "namespace { __global__ void alone() {} auto keep __attribute__((used)) = alone; }";
    let results = [("same-a", "1"), ("same-elsewhere", "4")].map(|(name, jobs)| {
        let sandbox = Sandbox::new(name);
        sandbox.write("src/k.cu", source).write("src/alone.cu", no_external_symbol);
        let absolute = sandbox.path("src/k.cu").display().to_string();
        sandbox
            .compile(
                "80 86",
                &[if jobs == "1" { "src/k.cu" } else { &absolute }, "src/alone.cu", "-j", jobs],
            )
            .ok();
        sandbox.compile("80", &["src/k.cu", "-j", jobs, "--output", "static-lib", "--rdc"]).ok();
        snapshot(&sandbox.path("out"))
    });
    assert_eq!(results[0].len(), 3);
    for (name, bytes) in &results[0] {
        assert!(results[1][name] == *bytes, "{name:?}");
    }
}

#[test]
fn a_dry_run_that_is_not_understood_falls_back_visibly() {
    let sandbox = Sandbox::without_cuda_headers("fallback");
    sandbox.write("k.cu", K).compile("80", &["k.cu"]).ok();
    let expected = sandbox.read("out/k.fatbin");
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    // No released nvcc prints such a line.
    let real = toolkit("13.0").nvcc;
    let nvcc = sandbox.script(
        "nvcc",
        &format!(
            "'{}' \"$@\" || exit; [ \"$1\" != --dryrun ] || echo '#$ newtool a | b' >&2",
            real.display()
        ),
    );
    assert_eq!(sandbox.set("NVCC", nvcc).compile("80", &["k.cu"]).steps("ran"), ["nvcc k.cu"]);
    assert!(sandbox.read("out/k.fatbin") == expected);
    sandbox.cli(&["compile", "k.cu", "--arch", "80", "--out-dir", "out"]).ok().says(&[
        "k.cu fell back to plain nvcc",
        "newtool",
        "0 ran",
    ]);
}

#[test]
fn a_step_killed_for_memory_is_retried_alone() {
    let sandbox = Sandbox::without_cuda_headers("oom");
    // The kernel's out-of-memory killer cannot be aimed, so this stands in for it.
    let compiler = sandbox.script("g++", "case \"$*\" in *k.cu*) { [ -e always ] || rm armed 2>/dev/null; } && kill -9 $$;; esac; exec g++ \"$@\"");
    sandbox.write("k.cu", K).write("armed", "").set("CXX", compiler);
    sandbox.compile("80 90", &["k.cu"]).ok().says(&["killed for lack of memory", "retried alone"]);
    sandbox.write("always", "").compile("75", &["k.cu"]).exits(1).says(&["even when run alone"]);
}

#[test]
fn a_step_killed_at_the_limit_on_processor_time_says_so() {
    let sandbox = Sandbox::new("ulimit");
    let endless = "template <int N> __device__ __forceinline__ float f(float x) {
            if constexpr (N == 0) return sinf(x); else return f<N - 1>(f<N - 1>(x));
        }
        __global__ void k(float *p) { *p = f<14>(*p); }";
    // The first build hashes the tools, which takes time of its own.
    sandbox.write("k.cu", K).write("endless.cu", endless).compile("80", &["k.cu"]).ok();
    let script = "ulimit -t 1; exec \"$0\" compile endless.cu --arch 80 --out-dir out";
    let ran = sandbox.run("sh", &["-c", script, BIN]).exits(1).never_says("memory");
    ran.says(&["cicc endless.cu", "limit of 1 s of processor time", "ulimit -t"]);
}

#[test]
fn a_broken_launcher_does_not_stop_the_build() {
    let sandbox = Sandbox::without_cuda_headers("launcher");
    let launcher = sandbox.script("sccache", "echo 'cannot reach the server' >&2; exit 2");
    let ran = sandbox.set("RUSTC_WRAPPER", launcher).write("k.cu", K).compile("80", &["k.cu"]).ok();
    ran.says(&["went on without it", "cannot reach the server"]);
    sandbox.write("k.cu", "nonsense").compile("80", &["k.cu"]).exits(1).never_says("launcher");
}

#[test]
fn line_tables_name_this_checkout() {
    let cache = Sandbox::new("lineinfo-cache");
    for name in ["lineinfo-a", "lineinfo-b"] {
        let sandbox = Sandbox::new(name);
        sandbox.set("GPU_BUILD_CACHE", &cache.dir).write("src/k.cu", K);
        sandbox.compile("80", &["src/k.cu", "--lineinfo"]).ok();
        let text = sandbox.unpacked("out/k.fatbin");
        assert!(
            text.contains(&format!("{name}/project/src/k.cu")) && !text.contains("sm_80, debug")
        );
    }
}

#[test]
fn debug_code_and_quicker_compiles_come_only_on_request() {
    let sandbox = Sandbox::new("on-request");
    // ptxas records its own options in the cubin.
    let signs = [".debug_line", "sm_80, debug", "-Ofc max", "-split-compile 2"];
    let found = || {
        let text = sandbox.unpacked(&sandbox.exe());
        signs.map(|sign| text.contains(sign))
    };
    sandbox.package("archs = \"80\"", "fn main() {}").write("src/k.cu", K).build().ok();
    assert_eq!(found(), [false; 4]);
    sandbox.cli(&["--lineinfo"]).ok();
    assert_eq!(found(), [true, false, false, false]);
    let settings = ["device-debug = true", "fast-compile = \"max\"", "split-compile = 2"];
    let group =
        |(index, setting)| format!("[kernels.g{index}]\nsources = \"src/k.cu\"\n{setting}\n");
    let groups = String::from_iter(settings.into_iter().enumerate().map(group));
    sandbox.package(&format!("archs = \"80\"\n{groups}"), "fn main() {}").build().ok();
    assert_eq!(found(), [true; 4]);
}

#[test]
fn code_that_asks_the_optimiser_for_its_target_is_not_shared() {
    let sandbox = Sandbox::new("reflect");
    sandbox.write("k.cu", "extern \"C\" __device__ int __nvvm_reflect(const char *);\n__global__ void k(int *p) { *p = __nvvm_reflect(\"__CUDA_ARCH\"); }");
    assert_eq!(sandbox.compile("80 86", &["k.cu"]).steps("shared"), NONE);
    assert!(sandbox.unpacked("out/k.fatbin").contains(", 860;"));
}
