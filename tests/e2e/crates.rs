//! Whole crates, built by Cargo.

use std::path::Path;

use crate::support::*;

#[test]
fn cuobjdump_lists_the_images_in_a_stripped_lto_executable() {
    let sandbox = Sandbox::without_cuda_headers("one-line");
    sandbox
        .package("archs = \"80 90a\"", "fn main() {}")
        .write("src/k.cu", K)
        .write("kernels/other.cu", K);
    let before = files(&sandbox.dir);
    let build = |args: &[&str]| sandbox.cli(args);
    build(&["--gpu", "A100", "H100", "--markdown", "../summary.md"]).ok().says(&[
        "kernels/k.fatbin",
        "2 of 2 verified by cuobjdump",
        "sm_90a",
    ]);
    // In a profile of its own, Cargo would compile the library once more.
    let flags = ["-Copt-level=3", "-Clto=fat", "-Cembed-bitcode=yes", "-Cstrip=symbols"];
    sandbox.cargo(&[&["rustc", "--"], &flags[..]].concat()).ok();
    let exe = sandbox.exe();
    let listed = sandbox
        .run(toolkit("13.0").tool("cuobjdump").unwrap(), &["-lelf", "-lptx", &exe])
        .ok()
        .stdout;
    assert_eq!(
        ["sm_80.cubin", "sm_90a.cubin", "sm_80.ptx"].map(|image| listed.matches(image).count()),
        [2; 3],
        "{listed}"
    );
    assert_eq!(listed.lines().count(), 6);
    assert!(sandbox.text("../summary.md").contains("| A100 (8.0) | cubin | sm\\_80 |"));
    assert_eq!(files(&sandbox.dir), before, "something was written beside the sources");

    let second = build(&["--json", "--gpu", "T4"]).exits(1).json();
    assert_eq!(
        (&second["schema"], &second["success"], &second["builds"][0]["fresh"]),
        (&1.into(), &false.into(), &true.into())
    );
    assert_eq!(second["files"][0]["verdicts"][0]["driver_error"], 209);
    sandbox.cli(&["--no-such-flag"]).exits(2);
    build(&[]).ok().never_says("\x1b[");
    sandbox.set("CLICOLOR_FORCE", "1").unset("NO_COLOR");
    build(&[]).ok().says(&["\x1b["]);
    sandbox.set("NO_COLOR", "1");
    build(&[]).ok().never_says("\x1b[");
}

#[test]
fn the_examples_build_and_say_what_they_did() {
    let sandbox = Sandbox::new("examples");
    let manifest = Path::new(REPO).join("examples/Cargo.toml");
    sandbox.unset("CARGO_NET_OFFLINE").set("CUDA_VISIBLE_DEVICES", "-1");
    let built = sandbox.cli(&[
        "--locked",
        "--manifest-path",
        manifest.to_str().unwrap(),
        "--gpu",
        "A100",
        "--gpu",
        "H100",
        "--deny-jit",
    ]);
    built.ok().says(&["not required of the GPUs", "kernels/tensor_core.cu"]).never_says("warning");
    for (name, holds) in EXAMPLES {
        sandbox
            .run(Path::new(&sandbox.exe()).with_file_name(name), &[])
            .ok()
            .says(&[holds, "nothing was launched"]);
    }

    sandbox.set("NVCC", "/absent").set("GPU_BUILD_PREBUILT", "require");
    let manifest = manifest.to_str().unwrap();
    sandbox.cargo(&["run", "--locked", "--manifest-path", manifest, "-p", "prebuilt"]).ok();
}

const EXAMPLES: [(&str, &str); 6] = [
    ("families", "sm_80 sm_90 compute_90"),
    ("fatbin", "sm_80 sm_86 sm_90 compute_90"),
    ("static-lib", "sm_80 sm_90 compute_90"),
    ("dynamic-parallelism", "sm_80 sm_90 compute_90"),
    ("hopper-fallback", "tensor_core holds sm_90a"),
    ("prebuilt", "sm_80 sm_86 sm_90 sm_120 compute_90 compute_120"),
];

#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 8.0 or later"]
fn the_examples_give_right_answers() {
    let sandbox = Sandbox::new("examples-gpu");
    let manifest = Path::new(REPO).join("examples/Cargo.toml");
    // gpu-build-prebuilt takes only numbers.
    for (archs, features) in [("native", "--features=prebuilt/from-source"), ("80", "--features=")]
    {
        sandbox
            .unset("CARGO_NET_OFFLINE")
            .cli(&["--arch", archs, features, "--manifest-path", manifest.to_str().unwrap()])
            .ok();
        for (name, _) in EXAMPLES {
            sandbox
                .run(Path::new(&sandbox.exe()).with_file_name(name), &[])
                .ok()
                .says(&["matches the CPU's"]);
        }
    }
}

#[test]
fn the_builder_takes_generated_sources_and_builds_several_groups() {
    let sandbox = Sandbox::without_cuda_headers("builder");
    let main = r#"fn main() { println!("{:?} {:?} {}", made::GEN.kernels()[0].name(), text::K.targets(), text::K.ptx().contains("1109917696")); }"#;
    sandbox
        .package("archs = \"80\"\n[kernels.text]\nsources = \"k.cu\"\noutput = \"ptx\"", main)
        .write("k.cu", K.replace("= 1", "= VALUE"));
    sandbox.write("build.rs", r#"fn main() {
        let file = format!("{}/gen.cu", std::env::var("OUT_DIR").unwrap());
        std::fs::write(&file, "extern \"C\" __global__ void generated() {}").unwrap();
        let report = gpu_build::Build::new().file(&file).compile("made");
        assert_eq!(report.artifacts()[0].inventory().modules[0].images.len(), 2);
        gpu_build::Build::new().archs("90").define("VALUE", "42").compile("text");
        let error = gpu_build::Build::new().min_arch("8").file("k.cu").try_compile("bad").unwrap_err();
        assert!(error.to_string().contains("8.0"));
    }"#);
    sandbox.cargo(&["run", "-q"]).ok().says(&[r#""generated" ["compute_90"] true"#]);
    assert!(sandbox.build().is_fresh());
}

#[test]
fn two_crates_never_run_more_compilers_than_cargo_has_jobs() {
    let sandbox = Sandbox::without_cuda_headers("jobs");
    // Each cicc and ptxas goes through this, and notes how many are running beside it.
    let counter = format!(
        "cd '{}'; touch running/$$; ls running | wc -l >> counts; cd - >/dev/null; \"$@\"; s=$?; rm '{0}'/running/$$; exit $s",
        sandbox.dir.display()
    );
    let launcher = sandbox.script("count", &counter);
    sandbox
        .write("Cargo.toml", "[workspace]\nmembers = [\"a\", \"b\"]\nresolver = \"2\"")
        .write("running/.keep", "")
        .set("GPU_BUILD_LAUNCHER", launcher);
    for jobs in [1, 2] {
        for name in ["a", "b"] {
            sandbox
                .member(name, &format!("jobs-{name}"), "", "archs = \"75 80 90\"")
                .write(format!("{name}/src/lib.rs"), INCLUDE);
            sandbox.write(format!("{name}/src/k.cu"), K.replace("= 1", &format!("= {jobs}")));
        }
        sandbox
            .write("counts", "")
            .cli(&["-j", &jobs.to_string()])
            .ok()
            .says(&["libjobs_a.rlib", "libjobs_b.rlib"]);
        let counts: Vec<u32> =
            sandbox.text("counts").lines().map(|line| line.trim().parse().unwrap()).collect();
        assert!(
            counts.len() >= 6 && counts.iter().all(|&count| count <= jobs),
            "-j{jobs}: {counts:?}"
        );
    }
}

#[test]
fn a_build_with_no_toolkit_type_checks_and_cannot_pass_for_code() {
    let sandbox = Sandbox::without_cuda_headers("skipped");
    let main = r#"const TEXT: &str = text::K.ptx();
        fn main() { println!("{} {} {}", TEXT.len(), math::K.kernel("k").is_some(), math::K.supports(8, 0)); math::K.bytes(); }"#;
    sandbox.package("archs = \"80\"\n[kernels.math]\nsources = \"src\"\n[kernels.text]\nsources = \"src\"\noutput = \"ptx\"", main).write("src/k.cu", K);
    sandbox
        .set("NVCC", "/nonexistent")
        .set("DOCS_RS", "1")
        .set("RUSTDOCFLAGS", "-D warnings")
        .cargo(&["doc", "--no-deps"])
        .ok();
    sandbox
        .unset("DOCS_RS")
        .set("GPU_BUILD_SKIP", "1")
        .cargo(&["clippy", "--", "-D", "warnings"])
        .ok();
    sandbox.cargo(&["run", "-q"]).exits(101).says(&[
        "false false",
        "math::K is a placeholder",
        "GPU_BUILD_SKIP",
    ]);
    sandbox.cli(&["verify", &sandbox.exe()]).exits(1).says(&["placeholders"]);
    sandbox.cli(&[]).exits(1).says(&["placeholders"]);
    sandbox.unset("GPU_BUILD_SKIP").cuda("13.0").cargo(&["run", "-q"]).ok().says(&["true true"]);
    sandbox.cli(&["verify", &sandbox.exe(), "--gpu", "A100"]).ok();
}

#[test]
fn promises_in_the_manifest_fail_the_build() {
    let sandbox = Sandbox::without_cuda_headers("promises");
    sandbox.package("", "fn main() {}").write("kernels/k.cu", K);
    for (metadata, code, says) in [
        ("archs = \"90\"\nrequire = [\"A100\"]", 1, ["A100", "kernels/k.cu", "add 80"]),
        ("archs = \"90\"\nmax-size = \"1 kB\"", 1, ["`max-size` is 1.0 kB", "sm_90", "compress"]),
        ("min-driver = \"535\"", 2, ["R535", "R580", "CUDA 12.2"]),
        ("toolkit = \"~12.9\"", 2, ["13.0.88", "~12.9", "toolkit install 12.9"]),
        ("acrhs = \"80\"", 2, ["Cargo.toml:9", "unknown key `acrhs`", "`archs`"]),
        ("[kernels.a]\nsources = \"kernel/*.cu\"", 2, ["`kernel/*.cu`", "matches no", "group `a`"]),
    ] {
        sandbox.settings(metadata).cli(&[]).exits(code).says(&says).never_says("panicked");
    }
}

#[test]
fn the_size_budget_covers_every_call_in_a_script() {
    let sandbox = Sandbox::without_cuda_headers("budget-calls");
    let script =
        "fn main() { gpu_build::run(); gpu_build::Build::new().file(\"b.cu\").compile(\"b\"); }";
    let build =
        |limit: u64| sandbox.settings(&format!("archs = \"80\"\nmax-size = {limit}")).build();
    sandbox.package("", "fn main() {}").write("build.rs", script);
    sandbox.write("kernels/a.cu", K).write("b.cu", K);
    let size = build(1_000_000).ok().json()["builds"][0]["artifacts"][0]["size"].as_u64().unwrap();
    build(size * 3 / 2).exits(1).says(&["`max-size`"]);
    build(size * 2).ok();
}

#[test]
fn dev_archs_frees_debug_builds_from_require_and_the_command_says_so() {
    let sandbox = Sandbox::without_cuda_headers("dev-require");
    let metadata = "archs = \"80 90\"\ndev-archs = \"80\"\nrequire = \"A100\"";
    sandbox.package(metadata, "fn main() {}").write("kernels/k.cu", K);
    sandbox.cli(&["--gpu", "H100"]).ok().says(&["jit", "add --release"]);
    sandbox.cli(&["--archs", "90", "--gpu", "H100"]).ok().never_says("--release");
    sandbox
        .write("build.rs", AS_RELEASE)
        .cli(&["--archs", "90"])
        .exits(1)
        .says(&["`require` has A100"]);
}

#[test]
fn the_command_judges_the_code_that_this_build_has() {
    let sandbox = Sandbox::without_cuda_headers("judged");
    let gated = format!("{K}#if __CUDA_ARCH__ >= 900\n__global__ void late() {{}}\n#endif\n");
    sandbox.package("archs = \"80 90\"", "").write("kernels/k.cu", gated);
    // The program leaves its package's library unused.
    sandbox.write("src/lib.rs", INCLUDE).write("src/main.rs", "fn main() {}");
    sandbox.cli(&["--gpu", "A100"]).ok().says(&["libjudged.rlib"]);

    sandbox.replace("Cargo.toml", "archs =", "output = \"ptx\"\narchs =");
    assert_eq!(sandbox.build().ran("nvcc"), NONE);
    sandbox.cli(&["--gpu", "A100", "--deny-missing"]).exits(1).says(&["lacks late()"]);

    sandbox.write("build.rs", "fn main() {}").write("src/lib.rs", "");
    sandbox.cli(&["--gpu", "A100"]).exits(1).says(&["does build.rs call"]).never_says("verified");
}

#[test]
fn the_library_alone_needs_at_most_45_crates() {
    let manifest = format!("{REPO}/Cargo.toml");
    let tree = Sandbox::new("budget")
        .cargo(&[
            "tree",
            "--manifest-path",
            &manifest,
            "--package=gpu-build",
            "--no-default-features",
            "-e",
            "normal,build",
            "--prefix",
            "none",
        ])
        .ok();
    let crates: std::collections::BTreeSet<&str> =
        tree.stdout.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    assert!((10..=45).contains(&crates.len()), "{crates:#?}");
}
