//! A library's settings must not break the programs that use it.

use crate::support::*;

/// An application whose kernels are in a dependency.
fn application(name: &str, library: &str, own: &str) -> Sandbox {
    let sandbox = Sandbox::without_cuda_headers(name);
    let dependency = format!("{name}-lib");
    sandbox
        .member("../lib", &dependency, "", library)
        .write("../lib/src/lib.rs", INCLUDE)
        .write("../lib/src/k.cu", K);
    let manifest = format!(
        "[package]\nname = \"{name}\"\nedition = \"2021\"\n[workspace]\n[dependencies]\n{dependency} = {{ path = \"../lib\" }}\n{own}"
    );
    sandbox.write("Cargo.toml", manifest).write(
        "src/main.rs",
        format!("fn main() {{ _ = {}::kernels::K.bytes(); }}", dependency.replace('-', "_")),
    );
    sandbox
}

#[test]
fn whoever_builds_decides_the_gpus_and_the_toolkit() {
    let sandbox = application(
        "decides",
        "archs = \"80\"\nrequire = \"A100\"\ntoolkit = \"~12.9\"\nmin-driver = \"535\"",
        "",
    );
    sandbox
        .set("CUDA_COMPUTE_CAP", "89")
        .cargo(&["build"])
        .exits(101)
        .says(&["set GPU_BUILD_TOOLKIT=~13.0"]);
    sandbox
        .set("GPU_BUILD_TOOLKIT", "~13.0")
        .cargo(&["build"])
        .ok()
        .says(&["warning", "`require` has A100"]);
    sandbox.cli(&["--gpu", "RTX 4090"]).ok();
    // With the same versions, the library is not compiled again.
    let own = sandbox
        .write("../lib/Cargo.lock", sandbox.read("Cargo.lock"))
        .cli(&["--json", "--manifest-path", "../lib/Cargo.toml"])
        .exits(1)
        .says(&["error: decides-lib: `require` has A100"]);
    assert_eq!(own.json()["success"], false);
    sandbox.unset("CUDA_COMPUTE_CAP").cargo(&["build"]).ok().says(&["`min-driver` is R535"]);
}

#[test]
fn the_command_shows_the_warnings_that_cargo_hides() {
    let sandbox = application("hidden", "archs = \"80\"\nexclude = \"absent.cu\"", "");
    // A folder of vendored crates stands in for a registry, and a patch for gpu-build's release.
    sandbox.replace("../lib/Cargo.toml", &format!("path = {REPO:?}"), "version = \"0.1\"");
    sandbox.replace("Cargo.toml", "{ path = \"../lib\" }", "{ git = \"file:///hidden\" }");
    sandbox.write(
        "Cargo.toml",
        format!(
            "{}\n[patch.crates-io]\ngpu-build = {{ path = {REPO:?} }}\n",
            sandbox.text("Cargo.toml")
        ),
    );
    sandbox.write("../lib/.cargo-checksum.json", r#"{"files": {}}"#);
    std::fs::create_dir(sandbox.path("vendor")).unwrap();
    std::fs::rename(sandbox.path("../lib"), sandbox.path("vendor/lib")).unwrap();
    sandbox.write(".cargo/config.toml", "[source.git]\ngit = \"file:///hidden\"\nreplace-with = \"v\"\n[source.v]\ndirectory = \"vendor\"\n");
    let locked = "\n[[package]]\nname = \"hidden-lib\"\nversion = \"0.1.0\"\nsource = \"git+file:///hidden#0000000000000000000000000000000000000000\"\n";
    sandbox.write("Cargo.lock", sandbox.text("Cargo.lock") + locked);
    sandbox.cargo(&["build"]).ok().never_says("absent.cu");
    sandbox.cli(&[]).ok().says(&["warning: hidden-lib: `exclude` has `absent.cu`"]);
}

#[test]
fn targets_where_no_script_reads_them_get_a_warning_with_lines_that_work() {
    let sandbox = application(
        "misplaced",
        "archs = \"80\"",
        "[package.metadata.gpu-build]\narchs = [86, \"RTX 4090\"]",
    );
    let said = sandbox
        .cli(&[])
        .ok()
        .says(&["of misplaced, which builds no kernels", ".cargo/config.toml"])
        .stderr;
    let lines = Vec::from_iter(said.lines().skip_while(|line| *line != "[env]").take(2));
    sandbox.write(".cargo/config.toml", lines.join("\n")).cli(&[]).ok();
    assert_eq!(sandbox.images(&sandbox.exe()), ["compute_89", "sm_86", "sm_89"]);

    let refusal = ["[workspace.metadata.gpu-build] cannot apply", "GPU_BUILD_ARCHS"];
    sandbox.replace("Cargo.toml", "[package.metadata", "[workspace.metadata");
    sandbox.cli(&[]).exits(2).says(&refusal);
}

#[test]
fn init_pins_no_toolkit_in_a_library() {
    let sandbox = Sandbox::new("init-library");
    for (kind, pins) in [("--lib", false), ("--bin", true)] {
        let folder = kind.trim_start_matches('-');
        sandbox.cargo(&["new", "--vcs=none", kind, folder]).ok();
        sandbox.cli(&["init", folder]).ok();
        assert_eq!(sandbox.text(format!("{folder}/Cargo.toml")).contains("toolkit ="), pins);
    }
}
