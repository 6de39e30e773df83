//! `init`.

use crate::support::*;

#[test]
fn both_kinds_of_new_crate_build_and_run() {
    for kind in ["fatbin", "static-lib"] {
        let sandbox = Sandbox::new(&format!("new-{kind}"));
        sandbox.cli(&["init", "--kind", kind, "--name", &sandbox.name, "--path", REPO]).ok();
        sandbox.write("Cargo.lock", std::fs::read(format!("{REPO}/examples/Cargo.lock")).unwrap());
        sandbox
            .unset("CARGO_NET_OFFLINE")
            .set("CUDA_VISIBLE_DEVICES", "-1")
            .cli(&[])
            .ok()
            .says(&["verified by cuobjdump"])
            .never_says("warning");
        sandbox.run(sandbox.exe(), &[]).ok().says(&["saxpy holds sm_", "nothing was launched"]);
        sandbox.cargo(&["fmt", "--check"]).ok();
    }
}

#[test]
fn optional_cuda_compiles_nothing_while_it_is_off() {
    let sandbox = Sandbox::new("new-optional");
    let init = ["init", "--name", &sandbox.name, "--path", REPO, "--optional", "cuda"];
    sandbox.cli(&[&init[..], &["--ci", "github"]].concat()).ok();
    assert!(sandbox.text(".github/workflows/gpu-build.yml").contains("--release --features cuda"));
    sandbox.write("Cargo.lock", std::fs::read(format!("{REPO}/examples/Cargo.lock")).unwrap());
    sandbox.unset("CARGO_NET_OFFLINE").set("CUDA_VISIBLE_DEVICES", "-1");
    let crates = |features: &str| {
        sandbox.cargo(&["tree", "--prefix=none", "--features", features]).ok().stdout
    };
    assert_eq!(crates("").lines().count(), 1);
    assert!(crates("cuda").contains("gpu-build v"));

    sandbox.cli(&[&init[..], &["--prebuilt"]].concat()).ok().says(&["Updated build.rs"]);
    assert_eq!(crates("").lines().count(), 1);
    assert!(crates("cuda").contains("cudarc v") && !crates("cuda").contains("gpu-build v"));
    sandbox.cargo(&["run"]).ok().says(&["no CUDA"]).never_says("warning");
    sandbox.replace("Cargo.toml", "archs = \"80 86", "archs = \"80");
    sandbox.cli(&["prebuild"]).ok().never_says("warning");
    let ran = sandbox.set("NVCC", "/absent").cargo(&["run", "--features=cuda"]);
    ran.ok().says(&["saxpy holds sm_80", "nothing was launched"]).never_says("warning");
    sandbox.cargo(&["fmt", "--check"]).ok();
    sandbox.cli(&["init", "--optional", "a\"b"]).exits(2).says(&["--optional cuda"]);
}

#[test]
fn an_existing_crate_loses_nothing() {
    let sandbox = Sandbox::new("existing");
    let manifest = "\u{feff}# Ours.\r\n[package]\r\nname = 'old'   # odd spacing\r\n\r\n[build-dependencies]\r\n# Why.\r\ncc = \"1\"\r\n";
    sandbox
        .write("Cargo.toml", manifest)
        .write("build.rs", "fn main() {}")
        .write("src/lib.rs", "// mine")
        .write(".gitlab-ci.yml", "mine");
    let args = ["init", "--git", "https://example.org/gpu-build", "--ci", "gitlab", "--docker"];
    sandbox.cli(&args).ok().says(&[
        "Kept build.rs",
        "Kept .gitlab-ci.yml",
        "call `gpu_build::run();`",
        "include!",
    ]);
    let edited = sandbox.text("Cargo.toml");
    assert!(
        edited.starts_with(manifest)
            && edited.contains("git = \"https://example.org/gpu-build\"")
            && !edited.replace("\r\n", "").contains('\n'),
        "{edited}"
    );
    assert_eq!(
        ["build.rs", "src/lib.rs", ".gitlab-ci.yml"].map(|file| sandbox.text(file)),
        ["fn main() {}", "// mine", "mine"]
    );
    assert!(
        sandbox
            .text("Dockerfile")
            .contains("cargo install --locked --git https://example.org/gpu-build gpu-build")
    );
    let before = snapshot(&sandbox.dir);
    sandbox.cli(&args).ok();
    assert!(snapshot(&sandbox.dir) == before);

    sandbox
        .write("broken/Cargo.toml", "[package")
        .cli(&["init", "broken"])
        .exits(2)
        .says(&["line 1"]);
    sandbox
        .write("virtual/Cargo.toml", "[workspace]")
        .cli(&["init", "virtual"])
        .exits(2)
        .says(&["member"]);
    sandbox.cli(&["init", "1st"]).exits(2).says(&["--name"]);
    assert_eq!(files(&sandbox.dir).len(), before.len() + 2);
}

#[test]
fn a_token_in_gpu_builds_own_url_is_written_nowhere() {
    let sandbox = Sandbox::new("init-token");
    let url = "https://me:SECRET@example.org/gpu-build";
    // As `cargo install --git` leaves it.
    let record = format!("[v1]\n\"gpu-build 0.1.0 (git+{url}?branch=b#0123abc)\" = []\n");
    sandbox.write("../root/.crates.toml", record).write("../root/bin/other", "");
    let installed = sandbox.path("../root/bin/cargo-gpu-build");
    sandbox.run("cp", &[BIN, installed.to_str().unwrap()]).ok();
    let pipelines = ["--ci", "github", "--ci", "gitlab", "--docker"];
    for args in [&["init", "installed"][..], &["init", "named", "--git", url]] {
        let ran = sandbox.run(&installed, &[args, &pipelines].concat());
        ran.ok().says(&["credential helper"]).never_says("SECRET");
    }
    assert!(files(&sandbox.dir).iter().all(|file| !sandbox.text(file).contains("SECRET")));
    let dependency = "git = \"https://example.org/gpu-build\", rev = \"0123abc\"";
    assert!(sandbox.text("installed/Cargo.toml").contains(dependency));
}

#[test]
fn a_new_crate_joins_its_workspace_and_pipelines_go_to_the_top() {
    let sandbox = Sandbox::new("init-workspace");
    let root = "[workspace] # Ours.\r\nmembers = [\"globbed/*\"]\r\nexclude = [\"apart\"]\r\n";
    sandbox.write("Cargo.toml", root);
    for folder in ["globbed/one", "apart/two"] {
        sandbox.cli(&["init", folder, "--path", REPO]).ok();
        assert_eq!(sandbox.text("Cargo.toml"), root);
    }
    sandbox.cli(&["init", "crates/three", "--path", REPO, "--ci", "github"]).ok();
    assert_eq!(sandbox.text("Cargo.toml"), root.replace("/*\"", "/*\", \"crates/three\""));
    sandbox.cargo(&["metadata", "--no-deps"]).ok().says(&["\"name\":\"three\""]);
    assert!(sandbox.text(".github/workflows/gpu-build.yml").contains("--release -p three"));
}

#[test]
fn an_existing_crates_own_layout_is_followed() {
    let sandbox = Sandbox::new("init-layout");
    let manifest =
        "[package]\nname = 'old'\nbuild = 'build/main.rs'\n[[bin]]\nname = 'tool'\npath = 't.rs'\n";
    sandbox
        .write("Cargo.toml", manifest)
        .write("build/main.rs", "fn main() {}")
        .write("cuda/k.cu", K);
    let said = ["`gpu_build::run();` in build/main.rs", "name cuda/k.cu"];
    sandbox.cli(&["init", "--path", REPO, "--ci", "gitlab"]).ok().says(&said);
    assert!(!sandbox.path("build.rs").exists());
    let pipeline = sandbox.text(".gitlab-ci.yml");
    assert!(pipeline.contains("verify target/release/tool "));
    assert!(pipeline.split_once("artifacts:").unwrap().1.contains("when: always"));
}

#[test]
fn completions_are_valid_shell() {
    let sandbox = Sandbox::new("completions");
    sandbox
        .write("script", sandbox.cli(&["completions", "bash"]).ok().says(&["--deny-jit"]).stdout);
    let complete = ". ./script; COMP_WORDS=(cargo-gpu-build doc); COMP_CWORD=1; $(complete -p cargo-gpu-build | sed 's/.*-F //') doc cargo-gpu-build; echo $COMPREPLY";
    assert_eq!(sandbox.run("bash", &["-c", complete]).ok().stdout, "doctor\n");
}

#[test]
fn pipelines_name_the_real_artifact_and_a_path_stays_as_given() {
    let sandbox = Sandbox::new("init-cdylib");
    let manifest = "[package]\nname = 'py-ext'\n[lib]\nname = 'native'\ncrate-type = ['cdylib']\n";
    sandbox.write("Cargo.toml", manifest).write("src/lib.rs", "").link(REPO, "../gpu-build");
    sandbox.cli(&["init", "--path", "../gpu-build", "--ci", "github", "--docker"]).ok();
    let workflow = sandbox.text(".github/workflows/gpu-build.yml");
    assert!(
        workflow.contains("verify target/release/libnative.so ")
            && sandbox.text("Dockerfile").contains("libnative.so")
    );
    assert!(workflow.split("- if: always()").nth(1).unwrap().contains("actions/cache/save"));
    for action in workflow.lines().filter(|line| line.contains("uses: ")) {
        // Earlier versions run on Node 20, which GitHub has retired.
        assert!(action.split_once("@v").unwrap().1.parse::<u32>().unwrap() >= 5, "{action}");
    }
    assert!(sandbox.text("Cargo.toml").contains("path = \"../gpu-build\""));
    sandbox.cli(&["init", "deep/er", "--path", "../gpu-build"]).ok();
    assert!(sandbox.text("deep/er/Cargo.toml").contains("path = \"../../../gpu-build\""));
}
