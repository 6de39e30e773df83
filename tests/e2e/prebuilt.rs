//! Kernels that are published with the crate.

use std::fs;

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

/// Rewrites the record's text, and gives it the checksum that goes with that.
fn rewrite_record(sandbox: &Sandbox, old: &str, new: &str) {
    sandbox.replace(RECORD, old, new);
    let text = sandbox.text(RECORD);
    let record: serde_json::Value = serde_json::from_str(&text).unwrap();
    let checksum = record["checksum"].as_str().unwrap();
    let hash = blake3::hash(text.replace(checksum, "").trim().as_bytes());
    sandbox.replace(RECORD, checksum, &hash.to_hex());
}

#[test]
fn any_difference_is_named_and_then_compiled_or_refused() {
    let sandbox = prebuilt("differs", "");
    let (clean, manifest) = (snapshot(&sandbox.dir), sandbox.text("Cargo.toml"));
    let (record, mut fatbin) = (sandbox.text(RECORD), sandbox.read("prebuilt/kernels/k.fatbin"));
    *fatbin.last_mut().unwrap() ^= 1;
    let edits: [(&str, Vec<u8>, &str); 11] = [
        ("second/v.h", "#define V 2".into(), "second/v.h has changed"),
        ("first/v.h", "#define V 2".into(), "first/v.h is new"),
        ("first/opt.h", "".into(), "first/opt.h is new"),
        ("first/stdlib.h", "#include_next <stdlib.h>".into(), "first/stdlib.h is new"),
        ("kernels/new.cu", K.into(), "`sources` now has kernels/new.cu"),
        ("Cargo.toml", format!("{manifest}lineinfo = true").into(), "`lineinfo` now has true"),
        (
            "Cargo.toml",
            manifest.replace("\"first\", \"second\"", "\"second\", \"first\"").into(),
            "`include` has another order",
        ),
        ("prebuilt/kernels/k.fatbin", fatbin, "k.fatbin is damaged"),
        (RECORD, record[..record.len() / 2].into(), "is damaged"),
        (RECORD, record.replace("\"k\"", "\"j\"").into(), "edited by hand"),
        (
            RECORD,
            record.replace("\"format\": 1", "\"format\": 2").into(),
            "needs a newer gpu-build",
        ),
    ];
    for (file, content, says) in edits {
        without_tools(&sandbox).cargo(&["check"]).ok();
        sandbox.write(file, content).cargo(&["check"]).exits(101).says(&[
            says,
            "cargo gpu-build prebuild",
            "To compile",
        ]);
        sandbox.cli(&["prebuild", "--check"]).exits(1).says(&[says]);
        let _ = fs::remove_file(sandbox.path(file));
        clean
            .get(std::path::Path::new(file))
            .into_iter()
            .for_each(|old| _ = sandbox.write(file, old));
    }
    for (name, value, says) in [
        ("TILE", "2", "`defines` has EDGE=2 in place of EDGE=1"),
        ("GPU_BUILD_LINEINFO", "1", "GPU_BUILD_LINEINFO"),
        ("NVCC_APPEND_FLAGS", "-G", "`NVCC_APPEND_FLAGS` now has -G"),
        ("CUDA_COMPUTE_CAP", "75", "the target sm_75 is missing (from CUDA_COMPUTE_CAP)"),
        ("CUDA_COMPUTE_CAP", "90a", "sm_90a is missing"),
        ("GPU_BUILD_TOOLKIT", "~12.9", "made by CUDA 13.0.88"),
    ] {
        sandbox.set(name, value).cargo(&["check"]).exits(101).says(&[says]);
        sandbox.unset(name);
    }
    sandbox.set("NVCC_PREPEND_FLAGS", "-ccbin /conda/bin/g++").cargo(&["check"]).ok();

    sandbox
        .unset("NVCC_PREPEND_FLAGS")
        .unset("NVCC_CCBIN")
        .cuda("13.0")
        .write("second/v.h", "#define V 2");
    assert_eq!(
        sandbox.build().says(&["second/v.h has changed; compiling it"]).ran("ptxas").len(),
        2
    );
    sandbox
        .set("GPU_BUILD_PREBUILT", "require")
        .cli(&[])
        .exits(2)
        .says(&["`require`", "second/v.h has changed"]);
    sandbox.cli(&["prebuild"]).ok();
    assert_eq!(sandbox.build().steps("ran"), NONE);
}

#[test]
fn a_file_that_would_shadow_a_forced_header_is_noticed() {
    let flags = r#"flags = ["-include v.h", "-I", "${CARGO_MANIFEST_DIR}/first"]"#;
    let sandbox = prebuilt("forced", flags);
    // The first records hold such a path as it is, and must go on serving in that place.
    rewrite_record(&sandbox, "\"-I\"", "\"-I.\"");
    rewrite_record(&sandbox, "./first", sandbox.path("first").to_str().unwrap());
    // They may also lack a folder that lay near the host compiler.
    rewrite_record(&sandbox, "\"kernels\",\n      \"second\"", "\"kernels\"");
    sandbox.cli(&["prebuild", "--check"]).ok().says(&["does not cover the headers in second"]);
    sandbox.cargo(&["check"]).ok().never_says("compiling it");
    sandbox.write("v.h", "").cargo(&["check"]).ok().says(&["v.h has changed; compiling it"]);
    std::fs::remove_file(sandbox.path("v.h")).unwrap();
    sandbox.set("GPU_BUILD_PREBUILT", "off").cargo(&["check"]).ok();
    sandbox.write("v.h", "#error shadowed").cargo(&["check"]).exits(101).says(&["shadowed"]);
}

#[test]
fn a_probe_that_the_scripts_own_settings_overtake_is_corrected() {
    let sandbox = Sandbox::new("prebuilt-probe");
    let script =
        "fn main() { gpu_build::probe(); gpu_build::Build::new().define(\"V\", \"1\").run(); }";
    sandbox.package(PREBUILT, MAIN).write("kernels/k.cu", USE).write("build.rs", script);
    sandbox.cli(&["prebuild"]).ok();
    without_tools(&sandbox)
        .cargo(&["check"])
        .ok()
        .says(&["`probe()` gave no toolkit", "from CUDA 13.0"]);
}

#[test]
fn every_kind_of_group_gets_the_files_that_a_compile_would_give() {
    let sandbox = Sandbox::new("prebuilt-kinds");
    let metadata = format!(
        "{PREBUILT}\n[kernels.text]\nsources = \"k.cu\"\noutput = \"ptx\"\n[kernels.code]\nsources = \"k.cu\"\noutput = \"cubin\"\n\
         [kernels.linked]\nsources = [\"k.cu\", \"j.cu\"]\nrdc = true\n\
         [kernels.fast]\nsources = \"k.cu\"\nmin-arch = 90\nfeatures = \"fast\"\n[kernels.slow]\nsources = \"j.cu\"\nfallback-for = \"fast\"\n\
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
    for (archs, features) in [("", ""), ("90", "fast"), ("80", "fast")] {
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
    assert!(
        !sandbox.text(RECORD).contains(home().to_str().unwrap())
            && !sandbox.text(RECORD).contains(sandbox.top.to_str().unwrap())
    );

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
    sandbox.replace("Cargo.toml", "\"prebuilt\"", "\"..\"");
    sandbox.cli(&["prebuild"]).exits(2).says(&["not a folder inside the package"]);
}

#[test]
fn what_the_script_generates_and_sets_is_covered() {
    let sandbox = Sandbox::new("prebuilt-script");
    let script = |value: u32| {
        format!(
            "fn main() {{ let file = format!(\"{{}}/k.cu\", std::env::var(\"OUT_DIR\").unwrap());\n\
         std::fs::write(&file, {:?}).unwrap(); gpu_build::Build::new().file(file).define(\"X\", None).compile(\"kernels\"); }}",
            USE.replace('V', &value.to_string())
        )
    };
    sandbox.package(PREBUILT, MAIN).write("build.rs", script(1)).cli(&["prebuild"]).ok();
    // Another target gives it another OUT_DIR.
    without_tools(&sandbox).cargo(&["check", "--target=x86_64-unknown-linux-gnu"]).ok();
    sandbox
        .write("build.rs", script(2))
        .cargo(&["check"])
        .exits(101)
        .says(&["${OUT_DIR}/k.cu has changed"]);
}

#[test]
fn no_random_edit_that_changes_the_bytes_goes_unnoticed() {
    let (mut random, cases, seed) = property_test(12);
    let mut subject = Subject::new(&format!("random-prebuilt-{seed}"), "prebuilt = \"prebuilt\"");
    let built = subject.sandbox.build().ok().json();
    let (artifact, mut used) = (built["builds"][0]["artifacts"][0]["path"].as_str().unwrap(), 0);
    subject.sandbox.cli(&["prebuild"]).ok();
    for case in 0..cases {
        let place = format!("seed {seed}, case {case}: {}", subject.edit(&mut random));
        let build = subject.sandbox.build().ok().json();
        assert!(subject.sandbox.text(artifact) == subject.clean(), "{place}");
        match build["builds"][0]["artifacts"][0]["prebuilt"].is_null() {
            true => _ = subject.sandbox.cli(&["prebuild"]).ok(),
            false => used += 1,
        }
    }
    assert!(used > 0, "the folder was never used");
}
