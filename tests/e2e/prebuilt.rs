//! Kernels that are published with the crate.

use std::fs;
use std::path::Path;

use crate::random_edits::Subject;
use crate::support::*;

const PREBUILT: &str = "prebuilt = \"prebuilt\"\narchs = \"80 90\"";
const RECORD: &str = "prebuilt/kernels.gpu-build.json";
const MAIN: &str =
    "fn main() { println!(\"{:?} {:?}\", kernels::K.targets(), kernels::K.kernels()); }";

fn prebuilt(name: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::new(name);
    sandbox.package(
        &format!(
            "{PREBUILT}\ninclude = [\"first\", \"second\"]\ndefines = \"EDGE=${{TILE:-1}}\"\n{more}"
        ),
        MAIN,
    );
    sandbox.write(
        "kernels/k.cu",
        format!("#include \"v.h\"\n#if __has_include(<opt.h>)\n#endif\n{USE}"),
    );
    sandbox
        .write("first/README", "")
        .write("second/v.h", "#define V 1\n")
        .cli(&["prebuild"])
        .ok()
        .never_says("warning");
    sandbox
}

/// Any look for a toolkit or a compiler now fails.
fn without_tools(sandbox: &Sandbox) -> &Sandbox {
    sandbox.set("NVCC", "/absent").set("NVCC_CCBIN", "/absent")
}

#[test]
fn a_package_builds_from_its_folder_anywhere_with_no_toolkit() {
    let mut sandbox = prebuilt("travels", "require = \"A100\"");
    let compiled = sandbox.set("GPU_BUILD_PREBUILT", "off").cargo(&["run", "-q"]).ok().stdout;
    sandbox.unset("GPU_BUILD_PREBUILT").write("first/notes.txt", "no header");
    sandbox.replace("Cargo.toml", "gpu-build = { ", "gpu-build = { version = \"0.1\", ");
    sandbox.write(".cargo/config.toml", format!("patch.crates-io.gpu-build.path = {REPO:?}"));
    sandbox.cargo(&["package", "--no-verify", "--exclude-lockfile", "--target-dir=../packed"]).ok();
    sandbox.run("tar", &["-xf", "../packed/package/travels-0.1.0.crate"]).ok();
    sandbox.dir = sandbox.path("travels-0.1.0");
    sandbox
        .write("Cargo.toml", sandbox.text("Cargo.toml") + "\n[workspace]\n")
        .write("Cargo.lock", sandbox.read("../Cargo.lock"));
    for file in ["kernels/k.cu", "second/v.h", RECORD] {
        sandbox.replace(file, "\n", "\r\n");
    }

    let built = without_tools(&sandbox).build().ok().never_says("warning:");
    let build = &built.json()["builds"][0];
    assert_eq!(
        (&build["artifacts"][0]["prebuilt"]["toolkit"], build["steps"].as_array().unwrap().len()),
        (&"13.0.88".into(), 0)
    );
    assert_eq!(sandbox.run(sandbox.exe(), &[]).ok().stdout, compiled);
    assert!(sandbox.build().is_fresh());
    sandbox.cli(&["prebuild", "--check"]).ok();
    sandbox
        .cli(&["--arch", "86", "--gpu", "RTX 3080", "--deny-jit"])
        .ok()
        .says(&["prebuilt with CUDA 13.0.88"]);
    sandbox.replace("Cargo.toml", "\"A100\"", "\"T4\"");
    sandbox.cli(&[]).exits(1).says(&["`require` has T4"]);
}

#[test]
fn a_folder_covers_all_that_the_release_settings_name_and_travels() {
    let mut sandbox = Sandbox::new("prebuilt-settings");
    let metadata = r#"prebuilt = "prebuilt"
        archs = "80"
        include = ["empty", "me/include/keyed"]
        optional-include = "spare"
        flags = ["-I", "${CARGO_MANIFEST_DIR}/inc", "-isystem", "${OUT_DIR}", "-isystem=me/flagged"]
        host-flags = "-I${CARGO_MANIFEST_DIR}/me/hosted""#;
    let script = r##"fn main() {
        std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.h", "#define V 1").unwrap();
        let is_release = std::env::var("PROFILE").unwrap() == "release";
        gpu_build::Build::new().define(if is_release { "NDEBUG" } else { "CHECKED" }, None).run();
    }"##;
    // `cargo package` would choose the default member.
    let workspace = "[workspace]\ndefault-members = [\"other\"]\nmembers = [\"other\"]";
    sandbox.member("other", "other", "", "").write("other/src/lib.rs", "");
    sandbox.member("", "prebuilt-settings", workspace, metadata).write("build.rs", script);
    let headers = ["me/include/keyed/a.h", "me/flagged/b.h", "me/hosted/c.h"];
    for header in headers {
        sandbox.write(header, "");
    }
    let includes = ["a", "b", "c", "made", "host"].map(|name| format!("#include <{name}.h>\n"));
    sandbox.write("src/main.rs", "fn main() {}").write("kernels/k.cu", includes.concat() + USE);
    sandbox.write("inc/host.h", "\n#ifdef __aarch64__\n#endif");
    for folder in ["empty", "spare"] {
        fs::create_dir(sandbox.path(folder)).unwrap();
    }
    sandbox.set("CXX", sandbox.script("me/bin/g++", "exec g++ \"$@\""));
    let prebuild = ["prebuild", "-p", "prebuilt-settings"];
    sandbox
        .cli(&prebuild)
        .ok()
        .says(&["but inc/host.h:2 uses __aarch64__;"])
        .never_says("cargo package");
    assert!(!sandbox.text(RECORD).contains(sandbox.top.to_str().unwrap()));

    let build = ["--release", "-p", "prebuilt-settings", "--compile-commands"];
    sandbox.cli(&build).ok().says(&["prebuilt with CUDA"]);
    let commands = sandbox.text("compile_commands.json");
    assert!(["k.cu", "include/keyed", "-DNDEBUG"].iter().all(|word| commands.contains(word)));

    fs::rename(&sandbox.dir, sandbox.top.join("moved")).unwrap();
    sandbox.dir = sandbox.top.join("moved");
    for folder in ["empty", "spare"] {
        fs::remove_dir(sandbox.path(folder)).unwrap();
    }
    // Another target gives it another OUT_DIR.
    let target = "--target=x86_64-unknown-linux-gnu";
    without_tools(&sandbox).cargo(&["check", "--release", "-p", "prebuilt-settings", target]).ok();
    for header in headers {
        sandbox.write(header, "// edited");
    }
    sandbox.write("empty/made.h", "");
    sandbox
        .cli(&[&prebuild[..], &["--check"]].concat())
        .exits(1)
        .says(&headers)
        .says(&["empty/made.h is new"]);
}

/// The marker is in the package's path and in variables. The other library's header lies in a prefix
/// like conda's, whose compiler finds it by itself.
#[test]
fn a_folder_holds_nothing_private_and_still_notices_what_changes_outside() {
    const MARKER: &str = "zqxmarker";
    let mut sandbox = Sandbox::new("prebuilt-private");
    let private = sandbox.top.join(MARKER);
    let at = |name: &str| private.join(name).display().to_string();
    sandbox.dir = private.join("package");
    let metadata = r#"prebuilt = "prebuilt"
        prebuilt-platforms = ["x86_64-unknown-linux-gnu"]
        archs = "80"
        defines = "KEY=${MY_TOKEN}"
        include = "${VENDOR}"
        typed = true
        families.fill.with = { N = [0xff] }
        [kernels.device]
        sources = "k.cu"
        [kernels.host]
        sources = "k.cu"
        output = "static-lib"
        rdc = true"#;
    let source = "#include <assert.h>\n#include <a.h>\n#include <b.h>\n#include <c.h>\n#include \"d.h\"\n\
        template <int N> __global__ void fill(int *p) { assert(p); *p = N + a(p) + b(p) + c(p) + d(p); }\n\
        extern \"C\" int on_host(int *p) { assert(p); return a(p) + b(p) + c(p) + d(p); }";
    sandbox.package(metadata, "fn main() {}").write("k.cu", source);
    for (name, folder) in
        [("a", "../cpath"), ("b", "../vendor"), ("c", "../conda/include"), ("d", ".")]
    {
        let text =
            format!("inline __host__ __device__ int {name}(int *p) {{ assert(*p); return 1; }}");
        sandbox.write(format!("{folder}/{name}.h"), text);
    }
    let compiler = format!("exec g++ -isystem {} \"$@\"", at("conda/include"));
    sandbox.set("CXX", sandbox.script("../conda/bin/g++", &compiler));
    sandbox.set("CPATH", format!("{}:{}", at("unused"), at("cpath"))).set("VENDOR", at("vendor"));
    sandbox.set("CXXFLAGS", format!("-g -march=nocona -isystem {}", at("flagged")));
    sandbox.set("NVCC_APPEND_FLAGS", format!("-DUNUSED={MARKER}")).set("MY_TOKEN", MARKER);
    sandbox.write("../tmp/README", "").set("TMPDIR", at("tmp")).set("GPU_BUILD_HOME", at("home"));
    sandbox.cli(&["prebuild"]).ok().says(&["cpath/a.h, which is outside the package"]);

    let mut texts = Vec::new();
    for (name, content) in snapshot(&sandbox.path("prebuilt")) {
        let file = format!("prebuilt/{}", name.display());
        if !file.ends_with(".json") {
            texts.push((format!("the images of {file}"), sandbox.unpacked(&file)));
        }
        texts.push((file, String::from_utf8_lossy(&content).into_owned()));
    }
    assert!(texts.iter().any(|(name, text)| name.ends_with(".a") && text.contains("on_host")));
    for (name, text) in texts {
        for word in [MARKER, home().to_str().unwrap()] {
            let around = |at: usize| text[at..].chars().take(80).collect::<String>();
            assert_eq!(text.find(word).map(around), None, "in {name}");
        }
    }

    let check = ["prebuild", "--check"];
    sandbox.replace("Cargo.toml", "0xff", "255");
    fs::remove_file(at("conda/include/c.h")).unwrap();
    sandbox.cli(&check).ok();
    sandbox.write("../conda/include/c.h", "").write("../cpath/a.h", "");
    sandbox.cli(&check).exits(1).says(&["conda/include/c.h has changed", "cpath/a.h has changed"]);
}

/// Each reason has its unit test. These show that Cargo reruns the script for each kind of change.
#[test]
fn a_difference_is_named_and_then_compiled_or_refused() {
    let sandbox = prebuilt("differs", "");
    let clean = snapshot(&sandbox.dir);
    for (file, content, says) in [
        ("second/v.h", "#define V 2", "second/v.h has changed"),
        ("first/opt.h", "", "first/opt.h is new"),
        ("kernels/new.cu", K, "`sources` now has kernels/new.cu"),
        ("prebuilt/kernels/k.fatbin", "", "k.fatbin is damaged"),
    ] {
        without_tools(&sandbox).cargo(&["check"]).ok();
        let refused = sandbox.write(file, content).cargo(&["check"]).exits(101);
        refused.says(&[says, "cargo gpu-build prebuild", "To compile"]);
        match clean.get(Path::new(file)) {
            Some(old) => _ = sandbox.write(file, old),
            None => fs::remove_file(sandbox.path(file)).unwrap(),
        }
    }

    sandbox.unset("NVCC_CCBIN").cuda("13.0").write("second/v.h", "#define V 2");
    let compiled = sandbox.build().says(&["second/v.h has changed; compiling it"]);
    assert_eq!(compiled.ran("ptxas").len(), 2);
    sandbox.set("GPU_BUILD_PREBUILT", "require");
    sandbox.cli(&[]).exits(2).says(&["`require`", "second/v.h has changed"]);
    sandbox.cli(&["prebuild"]).ok();
    assert_eq!(sandbox.build().steps("ran"), NONE);
}

#[test]
fn what_the_script_generates_sets_and_forces_in_is_covered() {
    let sandbox = Sandbox::without_cuda_headers("prebuilt-script");
    let script = r#"fn main() {
        gpu_build::probe();
        let file = format!("{}/k.cu", std::env::var("OUT_DIR").unwrap());
        std::fs::copy("k.txt", &file).unwrap();
        gpu_build::Build::new().file(file).include("inc").flag("-include v.h").compile("kernels");
    }"#;
    sandbox.package("prebuilt = \"prebuilt\"\narchs = \"80\"", MAIN).write("build.rs", script);
    sandbox.write("k.txt", USE).write("inc/v.h", "#define V 1").cli(&["prebuild"]).ok();
    // This profile gives it another OUT_DIR.
    let served = without_tools(&sandbox).cargo(&["check"]).ok();
    served.says(&["`probe()` gave no toolkit", "from CUDA 13.0"]);
    sandbox.write("k.txt", K).write("v.h", "");
    sandbox.cargo(&["check"]).exits(101).says(&["${OUT_DIR}/k.cu has changed", " v.h has changed"]);

    fs::remove_file(sandbox.path("v.h")).unwrap();
    sandbox
        .unset("NVCC_CCBIN")
        .cuda("13.0")
        .set("GPU_BUILD_PREBUILT", "off")
        .cargo(&["check"])
        .ok();
    sandbox.write("v.h", "#error shadowed").cargo(&["check"]).exits(101).says(&["shadowed"]);
}

#[test]
fn every_kind_of_group_gets_the_files_that_a_compile_would_give() {
    let sandbox = Sandbox::new("prebuilt-kinds");
    let metadata = format!(
        "{PREBUILT}\n[kernels.text]\nsources = \"k.cu\"\noutput = \"ptx\"\n[kernels.code]\nsources = \"k.cu\"\noutput = \"cubin\"\n\
         [kernels.linked]\nsources = [\"k.cu\", \"j.cu\"]\nrdc = true\n\
         [kernels.fast]\nsources = \"k.cu\"\nmin-arch = 90\nfeatures = \"fast\"\n[kernels.slow]\nsources = \"j.cu\"\nfallback-for = \"fast\"\n\
         [kernels.never]\nsources = \"j.cu\"\nmin-arch = 120\n\
         [kernels.host]\nsources = \"j.cu\"\noutput = \"static-lib\"\nfeatures = \"host\""
    );
    let main = "fn main() { println!(\"{:?} {} {} {:?}\", [text::K, code::K, fast::K, slow::J].map(|m| m.is_built()), text::K.ptx(), code::K.bytes().len(), linked::J.kernels()[0].name()); }";
    sandbox.member(
        "",
        "prebuilt-kinds",
        "[features]\nfast = []\nhost = []\n[workspace]",
        &metadata,
    );
    sandbox
        .write("src/main.rs", format!("{INCLUDE}{main}"))
        .write("k.cu", K)
        .write("j.cu", K.replace(" k(", " j("));
    sandbox.cli(&["prebuild"]).ok().says(&["`host` is a static library"]);
    sandbox.replace("prebuilt/text/k.compute_90.ptx", "\n", "\r\n");
    for (archs, features) in [("", "fast"), ("80", "fast")] {
        let run = ["run", "-q", "--features", features];
        let compiled = sandbox
            .cuda("13.0")
            .set("GPU_BUILD_ARCHS", archs)
            .set("GPU_BUILD_PREBUILT", "off")
            .cargo(&run)
            .ok();
        assert_eq!(
            sandbox.set("NVCC", "/absent").unset("GPU_BUILD_PREBUILT").cargo(&run).ok().stdout,
            compiled.stdout
        );
    }
    let mixed = sandbox.cuda("13.0").cli(&["--json", "--features=host"]).never_says("compiling it");
    assert!(
        mixed.ok().json()["builds"][0]["steps"]
            .as_array()
            .unwrap()
            .iter()
            .all(|step| step["group"] == "host")
    );
}

#[test]
fn prebuild_loses_nothing_and_says_what_would_not_be_published() {
    let sandbox = prebuilt("replaces", "");
    sandbox.write("prebuilt/README.md", "mine").write("prebuilt/kernels/notes.txt", "mine");
    let before = snapshot(&sandbox.path("prebuilt"));
    sandbox.write("kernels/new.cu", "broken").cli(&["prebuild"]).exits(1);
    sandbox
        .write("kernels/new.cu", K)
        .write("prebuilt/kernels/new.fatbin", "mine")
        .cli(&["prebuild"])
        .exits(2)
        .says(&["in the way"]);
    fs::remove_file(sandbox.path("prebuilt/kernels/new.fatbin")).unwrap();
    assert!(snapshot(&sandbox.path("prebuilt")) == before);

    sandbox.write(
        "Cargo.toml",
        sandbox.text("Cargo.toml")
            + "[package.metadata.gpu-build.kernels.other]\nsources = \"kernels/k.cu\"",
    );
    sandbox.cli(&["prebuild", "--check"]).exits(1).says(&["`kernels` is gone"]);
    sandbox.replace("Cargo.toml", "edition =", "exclude = [\"second\", \"*.fatbin\"]\nedition =");
    sandbox.cli(&["prebuild"]).ok().says(&["would leave out prebuilt/other/k.fatbin, second/v.h"]);
    let left = Vec::from_iter(
        snapshot(&sandbox.path("prebuilt")).into_keys().map(|path| path.display().to_string()),
    );
    assert_eq!(left, ["README.md", "kernels/notes.txt", "other/k.fatbin", "other.gpu-build.json"]);
}

#[test]
fn no_random_edit_that_changes_the_bytes_goes_unnoticed() {
    let (mut random, cases, seed) = property_test(4);
    let mut subject = Subject::new(&format!("random-prebuilt-{seed}"), "prebuilt = \"prebuilt\"");
    let artifact =
        |sandbox: &Sandbox| sandbox.build().ok().json()["builds"][0]["artifacts"][0].clone();
    subject.sandbox.cli(&["prebuild"]).ok();
    for case in 0..cases {
        let place = format!("seed {seed}, case {case}: {}", subject.edit(&mut random));
        let built = artifact(&subject.sandbox);
        assert!(
            subject.sandbox.text(built["path"].as_str().unwrap()) == subject.clean(),
            "{place}"
        );
        if built["prebuilt"].is_null() {
            subject.sandbox.cli(&["prebuild"]).ok();
        }
    }
    assert!(!artifact(&subject.sandbox)["prebuilt"].is_null(), "the folder is never used");
}
