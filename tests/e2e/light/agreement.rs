//! Holds gpu-build-prebuilt against gpu-build on a machine with no toolkit. The two build scripts
//! run without Cargo, so that a case takes a fraction of a second.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use self::Change::{Delete, Edit, Set, Write};
use crate::support::*;

/// It is in the package's path, and in the values of the author's variables.
const MARKER: &str = "zqmarker";
const METADATA: &str = r#"archs = "80 90"
dev-archs = "90"
export-include = "second"
[kernels.math]
sources = "kernels/math"
typed = true
include = ["first", "second", "${THIRD}"]
optional-include = "later"
defines = ["TILE=${TILE:-1}", "WIDE=${CARGO_FEATURE_WIDE:-0}"]
families.mask = { source = "k.cu", with = { MASK = [0xff] } }
files."k*".defines = "A"
files."*.cu".defines = "B"
[kernels.hopper]
sources = "kernels/hopper.cu"
archs = "90a"
features = "fast"
[kernels.portable]
sources = "kernels/portable.cu"
output = "ptx"
fallback-for = "hopper""#;
const MATH: &str = r#"#include "v.h"
#include <w.h>
#if __has_include(<opt.h>)
#endif
template <int MASK> __global__ void mask(int *p) { *p = MASK + V + W + TILE + WIDE; }
#if __CUDA_ARCH__ >= 1200
extern "C" __global__ void late() {}
#endif
"#;

/// Paths start at a copy of the package, and `@` in a value stands for that folder.
#[derive(Clone, Copy, Debug)]
enum Change {
    Edit(&'static str, &'static str, &'static str),
    Write(&'static str, &'static str),
    Delete(&'static str),
    Set(&'static str, &'static str),
}

const HARMLESS: &[Change] = &[
    Edit("Cargo.toml", "0.1.0", "0.7.0"),
    Edit("Cargo.toml", "0xff", "2_55"),
    Edit(
        "Cargo.toml",
        "archs = \"80 90\"\ndev-archs = \"90\"",
        "dev-archs = '90'\narchs = '80 90'",
    ),
    Edit("Cargo.toml", "[package]", "\u{feff}[package]\nbuild = 'build.rs'"),
    Edit("kernels/math/k.cu", "\n", "\r\n"),
    Edit("build.rs", "\n", "\r\n"),
    Edit("prebuilt/gpu-build-index.toml", "\n", "\r\n"),
    Edit("prebuilt/gpu-build-texts.txt", "\n", "\r\n"),
    Edit("prebuilt/portable/portable.compute_80.ptx", "\n", "\r\n"),
    Write("first/notes.txt", ""),
    Write("kernels/math/.k.cu", ""),
    Write("src/more.rs", ""),
    Delete("first/README"),
    Set("CPATH", "@/src"),
    Set("NVCC_PREPEND_FLAGS", " -ccbin=/opt/g++"),
    Set("GPU_BUILD_TOOLKIT", "~13.0"),
    Set("GPU_BUILD_PREBUILT", "Require"),
];

/// Each with what the error must say.
const MISSES: &[(Change, &str)] = &[
    (Edit("kernels/math/k.cu", "+ V", "- V"), "kernels/math/k.cu has changed"),
    (Edit("second/v.h", "1", "2"), "second/v.h has changed"),
    (Edit("../third/w.h", "1", "2"), "${THIRD}/w.h has changed"),
    (Edit("build.rs", "fn main", "// An edit.\nfn main"), "build.rs has changed"),
    (Edit("Cargo.toml", "80 90", "80 86"), "`archs` in Cargo.toml has changed"),
    (Edit("Cargo.toml", "0xff", "0xfe"), "`kernels` in Cargo.toml has changed"),
    (Edit("Cargo.toml", "dev-archs", "lineinfo = true\ndev-archs"), "`lineinfo`"),
    (Edit("Cargo.toml", "dev-archs = \"90\"", ""), "`dev-archs` is gone"),
    (
        Edit(
            "Cargo.toml",
            "files.\"k*\".defines = \"A\"\nfiles.\"*.cu\".defines = \"B\"",
            "files.\"*.cu\".defines = \"B\"\nfiles.\"k*\".defines = \"A\"",
        ),
        "`kernels`",
    ),
    (Edit("Cargo.toml", "[workspace]", "[workspace.metadata.gpu-build]"), "[workspace.metadata"),
    (Edit("prebuilt/gpu-build-index.toml", "sm_86", "sm_75"), "edited by hand"),
    (
        Edit("prebuilt/gpu-build-index.toml", "format = 1", "format = 9"),
        "a newer gpu-build-prebuilt",
    ),
    (Edit("prebuilt/gpu-build-texts.txt", "pub", "pup"), "gpu-build-texts.txt is damaged"),
    (Write("prebuilt/math@no-wide/k.fatbin", "version https://git-lfs"), "Git LFS"),
    (
        Edit("prebuilt/portable.gpu-build.json", "13.0", "13.1"),
        "portable.gpu-build.json is damaged",
    ),
    (Delete("prebuilt/math@no-wide/types.json"), "types.json"),
    (Write("kernels/math/deep/new.CU", ""), "new.CU is new"),
    (Write("first/v.h", "#define V 1\n"), "first/v.h is new"),
    (Write("kernels/math/v.h", ""), "kernels/math/v.h is new"),
    (Write("second/opt.h", ""), "second/opt.h is new"),
    (Write("../third/cuda_runtime.h", ""), "cuda_runtime.h is new"),
    (Write("later/v.h", ""), "later is new"),
    (Delete("second/v.h"), "second/v.h is missing"),
    (Delete("kernels/hopper.cu"), "kernels/hopper.cu is missing"),
    (Set("TILE", "2"), "TILE has a value"),
    (Set("THIRD", ""), "THIRD must be set"),
    (Set("CPATH", "@/second"), "v.h is new"),
    (Set("NVCC_APPEND_FLAGS", "-O1"), "NVCC_APPEND_FLAGS"),
    (Set("GPU_BUILD_LINEINFO", "1"), "GPU_BUILD_LINEINFO"),
    (Set("GPU_BUILD_TOOLKIT", "~12.9"), "GPU_BUILD_TOOLKIT"),
    (Set("GPU_BUILD_PREBUILT", "off"), "GPU_BUILD_PREBUILT is `off`"),
    (Set("CUDA_COMPUTE_CAP", "75"), "sm_75 is missing"),
    (Set("CUDA_COMPUTE_CAP", "120"), "sm_120 is missing"),
    (Set("GPU_BUILD_ARCHS", "A100"), "not the number of a target"),
];

struct Subject {
    sandbox: Sandbox,
    files: BTreeMap<PathBuf, Vec<u8>>,
}

/// What a build script leaves in `OUT_DIR` for the crate, and what it tells Cargo.
type Outcome = (BTreeMap<PathBuf, Vec<u8>>, BTreeSet<String>);

impl Subject {
    fn prebuild() -> Self {
        let sandbox = Sandbox::new(MARKER);
        sandbox.light_package("wide = []\nfast = []", METADATA, "fn main() {}");
        sandbox.replace("Cargo.toml", &format!("\"{MARKER}\""), "\"subject\"\nlinks = \"subject\"");
        sandbox.write("kernels/math/k.cu", MATH).write("kernels/portable.cu", K);
        sandbox.write("kernels/hopper.cu", format!("#ifndef __aarch64__\n{HOPPER}#endif\n"));
        sandbox.write("first/README", "").write("second/v.h", "#define V 1\n");
        sandbox.write("../third/w.h", "#define W 1\n").set("THIRD", sandbox.top.join("third"));
        sandbox.set("CPATH", sandbox.top.join("tmp")).cli(&["prebuild"]).ok();
        for (features, name) in [("", "light"), ("from-source", "full")] {
            let built = sandbox.cargo(&["check", "--message-format=json", "--features", features]);
            let is_script = |message: &serde_json::Value| {
                let is_ours =
                    message["manifest_path"] == sandbox.path("Cargo.toml").to_str().unwrap();
                is_ours && message["target"]["kind"][0] == "custom-build"
            };
            let stdout = built.ok().stdout;
            let script = stdout.lines().map(|line| line.parse().unwrap()).find(is_script).unwrap();
            let program = script["filenames"][0].as_str().unwrap();
            sandbox.run("cp", &[program, &format!("../{name}")]).ok();
        }
        sandbox.unset("CPATH").set("NVCC", "/absent");
        Self { files: snapshot(&sandbox.dir), sandbox }
    }

    /// Makes the changes to a fresh copy, and returns what the light script makes of it. If that
    /// serves it, the full one must give the same.
    fn compare(&self, changes: &[Change]) -> Result<Outcome, String> {
        let case = self.sandbox.top.join("case");
        let root = case.join("package");
        let _ = fs::remove_dir_all(&case);
        for (name, content) in &self.files {
            self.sandbox.write(root.join(name), content);
        }
        self.sandbox.write(case.join("third/w.h"), "#define W 1\n");
        let mut variables = BTreeMap::from([("THIRD", case.join("third").display().to_string())]);
        for &change in changes {
            match change {
                Edit(file, old, new) => {
                    let text = fs::read_to_string(root.join(file)).unwrap_or_default();
                    self.sandbox.write(root.join(file), text.replace(old, new));
                }
                Write(file, text) => _ = self.sandbox.write(root.join(file), text),
                Delete(file) => _ = fs::remove_file(root.join(file)),
                Set(name, value) => {
                    variables.insert(name, value.replace('@', root.to_str().unwrap()));
                }
            }
        }
        let light = self.run("light", &root, &variables)?;
        let full =
            self.run("full", &root, &variables).unwrap_or_else(|it| panic!("{changes:?}\n{it}"));
        assert_eq!(light.1, full.1, "{changes:?}");
        assert!(light.0 == full.0, "{changes:?}: other files in {}", case.display());
        Ok(light)
    }

    fn run(
        &self,
        script: &str,
        root: &Path,
        variables: &BTreeMap<&str, String>,
    ) -> Result<Outcome, String> {
        let out_dir = root.with_file_name(format!("out-{script}"));
        fs::create_dir_all(&out_dir).unwrap();
        let platform = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        let features = variables.get("CARGO_CFG_FEATURE").map_or("", String::as_str);
        let mut command = self.sandbox.command(self.sandbox.top.join(script), &[]);
        command.current_dir(root).env("CARGO_MANIFEST_DIR", root).env("OUT_DIR", &out_dir);
        command.envs([("CARGO_PKG_NAME", "subject"), ("CARGO_MANIFEST_LINKS", "subject")]);
        command.envs([("TARGET", platform.as_str()), ("HOST", &platform), ("PROFILE", "release")]);
        command.envs(features.contains("wide").then_some(("CARGO_FEATURE_WIDE", "1")));
        command.envs(variables);
        let ran = Ran::of(command);
        if ran.code != Some(0) {
            assert_eq!(ran.code, Some(1), "{}", ran.stderr);
            return Err(ran.stderr);
        }
        let is_output = |file: &PathBuf| {
            ["rs", "fatbin", "ptx"].iter().any(|wanted| file.extension() == Some(wanted.as_ref()))
        };
        let read =
            |file: PathBuf| (file.strip_prefix(&out_dir).unwrap().into(), fs::read(&file).unwrap());
        let files = files(&out_dir).into_iter().filter(is_output).map(read).collect();
        let is_result = |line: &&str| !line.contains(":rerun-if") && !line.contains(":warning=");
        Ok((files, ran.stdout.lines().filter(is_result).map(String::from).collect()))
    }
}

/// Features, a profile, a platform and a list of targets, any of which the folder may not serve.
fn random_build(random: &mut Rng) -> Vec<Change> {
    // Most cases must be served, or there would be little to compare.
    let mut pick = |likely: &[&'static str], rare: &[&'static str]| {
        let items = if !rare.is_empty() && random.u8(..6) == 0 { rare } else { likely };
        items[random.usize(..items.len())]
    };
    let served = ["80", "8.6", "sm_89", "90", "SM90", "100", "10.3", "110", "compute_100"];
    let mut list = String::new();
    for _ in 0..pick(&["", "1", "11", "111"], &[]).len() {
        list += pick(&served, &["75", "87", "9.0a", "100f", "120", "1.00", "800"]);
        list += pick(&[""], &["+PTX", "-real", "-virtual"]);
        list += pick(&[" ", ";", ", "], &[]);
    }
    vec![
        Set(pick(&["GPU_BUILD_ARCHS", "CUDA_COMPUTE_CAP"], &["CUDAARCHS"]), list.leak()),
        Set("CARGO_CFG_FEATURE", pick(&["", "wide", "fast", "fast,wide"], &[])),
        Set("PROFILE", pick(&["release", "debug"], &[])),
        Set("TARGET", pick(&["x86_64-unknown-linux-gnu"], &["aarch64-unknown-linux-gnu"])),
    ]
}

#[test]
fn after_random_changes_the_light_package_serves_only_what_gpu_build_would() {
    let subject = Subject::prebuild();
    for (name, content) in subject.files.iter().filter(|(name, _)| name.starts_with("prebuilt")) {
        assert!(!String::from_utf8_lossy(content).contains(MARKER), "{name:?} is private");
    }
    for changes in [&[][..], HARMLESS, &[Set("DOCS_RS", "1"), Set("CARGO_CFG_FEATURE", "fast")]] {
        subject.compare(changes).unwrap();
    }
    for &(change, says) in MISSES {
        let error = subject.compare(&[change]).err().unwrap_or_else(|| panic!("{change:?}"));
        assert!(error.contains(says) && error.contains("`from-source`"), "{change:?}: {error}");
    }

    let (mut random, cases, seed) = property_test(25);
    let mut served = 0;
    for _ in 0..cases {
        let mut changes = random_build(&mut random);
        changes.extend(random.choose_multiple(HARMLESS.iter().copied(), 3));
        if random.u8(..4) == 0 {
            changes.push(MISSES[random.usize(..MISSES.len())].0);
        }
        served += usize::from(subject.compare(&changes).is_ok());
    }
    println!("seed {seed}: {served} of {cases} cases were served");
    assert!(served > 0 || cases < 25);
}
