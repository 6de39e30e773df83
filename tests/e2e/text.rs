//! Files as people save them, and text that must stay text.

use crate::support::*;

const AWKWARD: &str = "a b,'c\"d $HOME $(touch ran) `touch ran` é#:\\";

fn assert_nothing_ran(sandbox: &Sandbox) {
    assert!(!files(&sandbox.top).iter().any(|file| file.ends_with("ran")));
}

#[test]
fn any_folder_name_builds_on_both_engines() {
    let source = "#include \"near.h\"\n#include <far.h>\n#include <assert.h>\nextern \"C\" __global__ void k(int *p) { assert(p); *p = NEAR + FAR; }\n";
    let mut sandbox = Sandbox::new("awkward");
    let home = sandbox.top.join(format!("home {AWKWARD}"));
    sandbox.dir = sandbox.top.join(AWKWARD);
    sandbox
        .write("src/k.cu", source)
        .write(format!("{AWKWARD}/far.h"), "#define FAR 1")
        .write("tmp/.keep", "");
    // A copy of nvcc, so that its resolved path is awkward too.
    let toolkit = toolkit("13.0");
    for part in [
        "include",
        "lib",
        "nvvm",
        "bin/ptxas",
        "bin/fatbinary",
        "bin/cudafe++",
        "bin/nvlink",
        "bin/cuobjdump",
        "bin/crt",
        "bin/nvcc.profile",
    ] {
        sandbox.link(toolkit.root().join(part), format!("cuda/{part}"));
    }
    sandbox.run("cp", &[toolkit.nvcc.to_str().unwrap(), "cuda/bin"]).ok();
    let (nvcc, temp) = (sandbox.path("cuda/bin/nvcc"), sandbox.path("tmp"));
    sandbox.set("NVCC", nvcc).set("TMPDIR", temp).set("GPU_BUILD_HOME", home);

    let mut results = Vec::new();
    for engine in ["graph", "nvcc"] {
        sandbox.set("GPU_BUILD_ENGINE", engine).write("src/near.h", "#define NEAR 1100");
        let args = ["src/k.cu", "-I", AWKWARD];
        assert_eq!(
            sandbox.compile("80", &args).ok().json()["builds"][0]["fallbacks"],
            serde_json::json!([])
        );
        sandbox.compile("80", &[&args[..], &["--output", "static-lib", "--lto"]].concat()).ok();
        results.push(sandbox.read("out/k.fatbin"));
        sandbox.write("src/near.h", "#define NEAR 1200").compile("80", &args).ok();
        assert!(sandbox.unpacked("out/k.fatbin").contains(", 1201;"));
        sandbox
            .write("src/near.h", "#define NEAR oops")
            .compile("80", &args)
            .exits(1)
            .says(&["\nerror: ", "src/k.cu(4)"])
            .never_says("links");
    }
    assert!(results[0] == results[1]);
    assert_nothing_ran(&sandbox);
}

#[test]
fn a_crate_with_awkward_names_builds_once_and_stays_fresh() {
    let mut sandbox = Sandbox::without_cuda_headers("awkward-crate");
    sandbox.dir = sandbox.top.join("a b,'c\" $HOME `touch ran` é");
    sandbox.own_target_folder().package("archs = \"80\"", "fn main() { for m in kernels::modules() { println!(\"{} {}\", m.source(), m.kernels().len()); } }");
    let names =
        ["a,b $(touch ran).cu", "q\"; panic!(); `touch ran`.cu", "-dash.cu", "<b>|*x*{{name}}.cu"];
    for name in names {
        sandbox.write(format!("kernels/{name}"), format!("#include \"a $b#.h\"\n{K}"));
    }
    sandbox
        .write("kernels/a $b#.h", "")
        .cli(&["--markdown", "../summary.md", "--timings", "--target-dir", "target"])
        .ok();
    let printed = sandbox.run(sandbox.path("target/debug/awkward-crate"), &[]).ok();
    assert!(
        names.iter().all(|name| printed.stdout.contains(&format!("kernels/{name} 1"))),
        "{printed:?}"
    );
    assert!(
        sandbox.text("../summary.md").contains(r"\<b\>\|\*x\*")
            && !sandbox.text("target/gpu-build/timings.html").contains("<b>|")
    );
    let build = || sandbox.cli(&["--json", "--target-dir", "target"]);
    assert!(build().is_fresh());
    sandbox.write("kernels/a $b#.h", "// edited");
    assert_eq!(build().ran("preprocess").len(), names.len());

    sandbox.write("kernels/x\ncargo:rustc-cfg=injected.cu", K);
    build().exits(2).says(&["control character '\\n'"]);
    assert_nothing_ran(&sandbox);
}

#[test]
fn defines_and_host_flags_arrive_intact() {
    let values = [
        "a b",
        "a,b",
        "$HOME",
        "$(touch ran)",
        "`touch ran`",
        "it's",
        r#"say \"hi\""#,
        r"back\\slash",
        r"\\$x",
        "a;b|c&d>ran",
        "é ü",
        "#x ~ * !",
        "%PATH%",
    ];
    let sandbox = Sandbox::without_cuda_headers("defines");
    let mut source = "constexpr bool same(const char *a, const char *b) { return *a == *b && (!*a || same(a + 1, b + 1)); }\n".to_owned();
    let (mut args, mut flags) = (vec!["k.cu".to_owned()], vec!["--".to_owned()]);
    for (index, value) in values.iter().enumerate() {
        source +=
            &format!("static_assert(same(D{index}, \"{value}\") && same(F{index}, D{index}));\n");
        args.push(format!("-DD{index}=\"{value}\""));
        flags.push(format!("-DF{index}=\"{value}\""));
    }
    args.push("-DPAIR(a,b)=a+b".into());
    sandbox.write("k.cu", format!("{source}static_assert(PAIR(1, 2) == 3);\n{K}"));
    let all: Vec<&str> = args.iter().chain(&flags).map(String::as_str).collect();
    for engine in ["graph", "nvcc"] {
        let ran = sandbox.set("GPU_BUILD_ENGINE", engine).compile("80", &all).ok();
        assert_eq!(ran.json()["builds"][0]["fallbacks"], serde_json::json!([]));
        let flag = r#"'-DHOST="a, $b `touch ran` it\'s \\"'"#.replace(r"\'", "'\"'\"'").replace(',', r"\,");
        sandbox.write(
            "host.cu",
            format!(
                "{}\nstatic_assert(same(HOST, \"a, $b `touch ran` it's \\\\\"));",
                source.lines().next().unwrap()
            ),
        );
        sandbox.compile("80", &["host.cu", "--", "-Xcompiler", &flag]).ok();
    }
    sandbox.compile("80", &["k.cu", "-DA=1\n2"]).exits(2).says(&["'\\n'"]);
    sandbox.compile("80", &["k.cu", "--", "-Xptxas=`touch ran`"]).exits(2).says(&["'`'"]);
    assert_nothing_ran(&sandbox);
}

#[test]
fn sources_and_manifests_as_editors_save_them() {
    let sandbox = Sandbox::without_cuda_headers("saved");
    sandbox.package(
        "archs = \"80\"",
        "fn main() { for m in kernels::modules() { print!(\"{} \", m.name()); } }",
    );
    sandbox.write(
        "Cargo.toml",
        format!("\u{feff}{}", sandbox.text("Cargo.toml").trim_end().replace('\n', "\r\n")),
    );
    sandbox
        .write("kernels/bom.cu", format!("\u{feff}{}", K.replace('\n', "\r\n")))
        .write("kernels/UPPER.CU", K.trim_end());
    sandbox
        .write("kernels/latin.cu", [b"// caf\xe9\n", K.as_bytes()].concat())
        .write("../outside/linked.cu", K);
    for backup in
        ["bom.cu~", "#bom.cu#", ".bom.cu.swp", "._bom.cu", "bom.cu.bak", ".history/old.cu"]
    {
        sandbox.write(format!("kernels/{backup}"), "not CUDA");
    }
    sandbox.link("user@host.1234", "kernels/.#bom.cu");
    sandbox.link("../../outside", "kernels/more");
    sandbox.link(".", "kernels/loop");
    sandbox.link("bom.cu", "kernels/again.cu");
    assert_eq!(sandbox.cargo(&["run", "-q"]).ok().stdout, "UPPER bom latin linked ");
    assert!(sandbox.build().is_fresh());
}

#[test]
fn empty_variables_count_as_unset() {
    let sandbox = Sandbox::new("empty");
    for name in [
        "NVCC",
        "CUDA_HOME",
        "NVCC_CCBIN",
        "CUDAHOSTCXX",
        "CXX",
        "GPU_BUILD_ENGINE",
        "GPU_BUILD_TOOLKIT",
        "GPU_BUILD_LAUNCHER",
        "GPU_BUILD_CACHE_SIZE",
        "CPATH",
        "TMPDIR",
    ] {
        sandbox.set(name, "");
    }
    sandbox.write("k.cu", K).compile("80", &["k.cu"]).ok();
    assert_eq!(sandbox.images("out/k.fatbin"), ["compute_80", "sm_80"]);
}
