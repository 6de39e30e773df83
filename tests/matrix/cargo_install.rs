//! From `cargo install` to a checked artifact.

use std::path::Path;

use crate::support::*;

/// The `run:` blocks of a workflow.
fn shell_steps(workflow: &str) -> Vec<String> {
    let block = |rest: &str| {
        rest.lines()
            .take_while(|line| line.starts_with("          "))
            .map(str::trim)
            .collect::<Vec<_>>()
            .join("\n")
    };
    workflow.split("run: |\n").skip(1).map(block).collect()
}

#[test]
fn installed_from_the_package_and_from_git_it_makes_crates_that_build() {
    let mut sandbox = Sandbox::new("release");
    let (top, target) =
        (sandbox.top.clone(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("release"));
    // Unoptimised, so that the two installs take a minute and not five.
    sandbox
        .unset("CARGO_NET_OFFLINE")
        .unset("NVCC")
        .set("CARGO_TARGET_DIR", &target)
        .set("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
    sandbox
        .cargo(&[
            "package",
            "--no-verify",
            "--allow-dirty",
            "--manifest-path",
            &format!("{REPO}/Cargo.toml"),
        ])
        .ok();
    let [name, light] = ["gpu-build", "gpu-build-prebuilt"].map(|package| {
        let name = format!("{package}-{}", env!("CARGO_PKG_VERSION"));
        let archive = target.join(format!("package/{name}.crate"));
        sandbox.run("tar", &["-xmf", archive.to_str().unwrap()]).ok();
        sandbox.path(name)
    });
    // No registry has the one, which the other depends on.
    let patch = format!("patch.crates-io.gpu-build-prebuilt.path = {light:?}");
    sandbox.write(name.join(".cargo/config.toml"), &patch);
    let source = name.display().to_string();
    let commit = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false commit -qm test";
    let copy = format!("git -C '{REPO}' ls-files -z | tar -cC '{REPO}' --null -T - | tar -x");
    sandbox.run("sh", &["-c", &format!("mkdir clone && cd clone && {copy} && {commit}")]).ok();
    sandbox.set("CARGO_INSTALL_ROOT", top.join("installed")).path_first(top.join("installed/bin"));

    let url = format!("file://{}", sandbox.path("clone").display());
    let git = format!("git = {url:?}");
    sandbox.write("../packaged/.cargo/config.toml", &patch);
    for (folder, light, full) in [
        ("packaged", &format!("path = {light:?}"), &format!("path = {source:?}")),
        ("cloned", &git, &git),
    ] {
        sandbox.dir = top.join(folder);
        sandbox.released_light_package(light, full).cargo(&["run"]).ok().says(&["true"]);
    }
    for (from, folder) in [(["--path", &source], "from-package"), (["--git", &url], "from-git")] {
        sandbox.cargo(&[&["install", "--locked", "--force", "gpu-build"], &from[..]].concat()).ok();
        sandbox.dir = top.join(folder);
        std::fs::create_dir(&sandbox.dir).unwrap();
        let installed = top.join("installed/bin/cargo-gpu-build");
        sandbox.run(&installed, &["gpu-build", "init", "--ci", "github", "--ci", "gitlab"]).ok();
        assert!(sandbox.text("Cargo.toml").contains(from[1]));
    }
    // Both crates depend on the same files, so building one is enough.
    sandbox
        .run("cargo", &["gpu-build", "--release"])
        .ok()
        .says(&["from-git: verified by cuobjdump"]);

    let workflow = ".github/workflows/gpu-build.yml";
    sandbox.run(crate::tool("conda/bin/actionlint"), &[workflow]).ok();
    sandbox.link(&target, "target");
    let steps = shell_steps(&sandbox.text(workflow));
    assert_eq!(steps.len(), 6);
    sandbox.set("GITHUB_STEP_SUMMARY", "summary.md").set("RUNNER_TEMP", top.join("tmp"));
    sandbox.run("sh", &["-c", &format!("{commit} && git remote add origin .")]).ok();
    sandbox.set("BASE", sandbox.run("git", &["rev-parse", "HEAD"]).ok().stdout.trim());
    sandbox.replace("kernels/saxpy.cu", "+ y[i]", "- y[i]");
    // The base's build finds its Rust compiled already.
    let _ = std::fs::remove_dir_all(target.join("base"));
    sandbox.run("sh", &["-c", "mkdir target/base && cp -a target/release target/base/"]).ok();
    let said: Vec<Ran> =
        steps.iter().map(|step| sandbox.run("bash", &["-ec", step]).ok()).collect();
    assert!(
        said[4].stdout.contains("H100 (9.0)")
            && sandbox.text("summary.md").contains("| kernels/saxpy.fatbin |")
    );
    assert!(sandbox.text("summary.md").contains("| saxpy | sm\\_90 | changed |"));
}
