//! Finding and installing toolkits.

use std::fs;

use crate::support::*;

/// Leaves a compiler on PATH, and no toolkit anywhere that we control.
pub fn bare(sandbox: &Sandbox) {
    for tool in ["c++", "g++", "gcc", "as", "ar", "sh"] {
        sandbox.link(program(tool), format!("bare/{tool}"));
    }
    let (path, home) = (sandbox.path("bare"), sandbox.top.join("home"));
    sandbox.set("PATH", path).set("GPU_BUILD_HOME", home).unset("NVCC");
}

/// A toolkit made of links to 13.0's parts, less some.
pub fn partial(sandbox: &Sandbox, without: &[&str]) -> std::path::PathBuf {
    let toolkit = toolkit("13.0");
    let parts = [
        "include",
        "lib",
        "nvvm",
        "bin/ptxas",
        "bin/fatbinary",
        "bin/cuobjdump",
        "bin/nvcc.profile",
    ];
    for part in parts.iter().filter(|part| !without.contains(part)) {
        sandbox.link(toolkit.root().join(part), format!("site/nvidia/cu13/{part}"));
    }
    sandbox.run("cp", &[toolkit.nvcc.to_str().unwrap(), "site/nvidia/cu13/bin"]).ok();
    sandbox.path("site/nvidia/cu13/bin/nvcc")
}

#[test]
fn every_way_to_point_at_a_toolkit() {
    let sandbox = Sandbox::new("discovery");
    let toolkit = toolkit("13.0");
    let site = toolkit.root().ancestors().nth(2).unwrap();
    sandbox.write("k.cu", K).link(&toolkit.nvcc, "linked/nvcc");
    sandbox.link(site, "venv/lib/python3.12/site-packages");
    sandbox.link(toolkit.root(), "conda");
    let wrapper = sandbox.script("wrapper", &format!("exec '{}' \"$@\"", toolkit.nvcc.display()));
    bare(&sandbox);
    // No system toolkit matches, whatever this machine has.
    let missing = sandbox.set("GPU_BUILD_TOOLKIT", "=13.0.9999").compile("80", &["k.cu"]).exits(2);
    missing.says(&[
        "CUDA_HOME",
        "PATH",
        "VIRTUAL_ENV",
        "/usr/local/cuda",
        "cargo gpu-build toolkit install",
    ]);
    sandbox.unset("GPU_BUILD_TOOLKIT");

    let on_path =
        std::env::join_paths([sandbox.path("linked"), sandbox.path("bare")]).unwrap().into();
    let ways = [
        ("NVCC", wrapper),
        ("NVCC", sandbox.path("linked/nvcc")),
        ("CUDA_HOME", toolkit.root().into()),
        ("CUDA_PATH", site.into()),
        ("CUDA_ROOT", sandbox.path("conda")),
        ("CONDA_PREFIX", sandbox.path("conda")),
        ("VIRTUAL_ENV", sandbox.path("venv")),
        ("PATH", on_path),
    ];
    for (name, value) in ways {
        let built =
            sandbox.set(name, value).compile("80", &["k.cu", "--output", "static-lib"]).ok().json();
        assert_eq!(built["builds"][0]["artifacts"][0]["checked_by"], "cuobjdump", "{name}");
        if name != "PATH" {
            sandbox.unset(name);
        }
    }
    sandbox
        .set("CUDA_HOME", "/nonexistent")
        .compile("80", &["k.cu"])
        .exits(2)
        .says(&["CUDA_HOME is /nonexistent", "unset it"]);
    sandbox.set("NVCC", "g++").compile("80", &["k.cu"]).exits(2).says(&["is not nvcc"]);
}

#[test]
fn with_no_cuobjdump_it_says_that_nothing_was_checked() {
    let sandbox = Sandbox::new("no-cuobjdump");
    let nvcc = partial(&sandbox, &["bin/cuobjdump"]);
    bare(&sandbox);
    let ran = sandbox.set("NVCC", nvcc).write("k.cu", K).cli(&[
        "compile",
        "k.cu",
        "--arch",
        "80",
        "--out-dir",
        "out",
    ]);
    ran.ok().says(&["not checked with cuobjdump"]).never_says("verified");
}

#[test]
fn a_host_compiler_that_is_too_new_is_replaced_or_named() {
    let sandbox = Sandbox::new("new-gcc");
    // No such gcc exists yet.
    let too_new =
        sandbox.script("first/c++", "[ \"$1\" = -dumpversion ] && echo 99 || exec g++ \"$@\"");
    sandbox.path_first("first").write("k.cu", K).compile("80", &["k.cu"]).ok().says(&[
        "gcc 99",
        "takes up to gcc 15",
        "instead",
    ]);
    sandbox.set("CXX", too_new).compile("80", &["k.cu"]).exits(2).says(&[
        "gcc 99",
        "takes up to gcc 15",
        "install g++-15 and set CXX",
    ]);
    sandbox
        .set("CUDAHOSTCXX", "/nonexistent")
        .compile("80", &["k.cu"])
        .exits(2)
        .says(&["CUDAHOSTCXX names /nonexistent"]);
    sandbox.set("NVCC_CCBIN", program("g++")).compile("80", &["k.cu"]).ok().never_says("too new");
}

#[test]
fn two_installs_at_once_give_one_whole_toolkit() {
    let sandbox = Sandbox::new("install");
    let home = sandbox.top.join("home");
    sandbox
        .set("GPU_BUILD_HOME", &home)
        .unset("NVCC")
        .write("Cargo.toml", "[package.metadata.gpu-build]\ntoolkit = \"~13.0\"");
    sandbox.cli(&["toolkit", "install", "13.99"]).exits(1).says(&["nothing was changed"]);
    assert_eq!(
        sandbox.cli(&["toolkit", "list", "--json"]).ok().json()["toolkits"],
        serde_json::json!([])
    );
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                sandbox.cli(&["toolkit", "install"]).ok().says(&["NVIDIA", "eula", "CUDA 13.0.88"])
            });
        }
    });
    let mut left: Vec<_> = fs::read_dir(home.join("toolkits"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    left.sort();
    assert_eq!(left, ["13.0", "changed"]);
    // Later releases must find a toolkit at this path.
    sandbox
        .set("NVCC", home.join("toolkits/13.0/nvidia/cu13/bin/nvcc"))
        .write("k.cu", K)
        .compile("80", &["k.cu"])
        .ok();
    sandbox.cli(&["toolkit", "install", "13.0.48"]).exits(2).says(&["13.0.88", "toolkit remove"]);
    sandbox.cli(&["toolkit", "remove", "13.0"]).ok();
    sandbox.write("Cargo.toml", "[package.metadata.gpu-build]\ntoolkit = \"=13.0.48\"");
    sandbox.cli(&["toolkit", "install"]).ok().says(&["Installed CUDA 13.0.48"]);
    sandbox.cli(&["toolkit", "remove", "13.0"]).ok();
    sandbox.cli(&["toolkit", "remove", "13.0"]).exits(2).says(&["not installed"]);
    bare(&sandbox);
    sandbox.cli(&["toolkit", "install", "12.9"]).exits(2).says(&["micromamba"]);
}

#[test]
fn with_a_new_glibc_every_choice_is_a_release_that_compiles() {
    let sandbox = Sandbox::new("new-glibc");
    // This machine's glibc, with the version and the function of 2.42.
    let features =
        "#include_next <features.h>\n#undef __GLIBC_MINOR__\n#define __GLIBC_MINOR__ 42\n";
    let math = "#include_next <bits/mathcalls.h>\nextern double rsqrt(double) noexcept(true);\n";
    sandbox.write("glibc/features.h", features).write("glibc/bits/mathcalls.h", math);
    sandbox.set("CPLUS_INCLUDE_PATH", sandbox.path("glibc")).write("k.cu", K);
    sandbox.compile("80", &["k.cu"]).exits(1).says(&["glibc 2.42", "toolkit install 13.2"]);
    sandbox.cli(&["init", "new", "--path", REPO]).ok();
    assert!(sandbox.text("new/Cargo.toml").contains("toolkit = \"~13.2\""));

    // With no client on PATH, an install stops once it has made its choice.
    bare(&sandbox);
    sandbox.unset("MAMBA_EXE");
    sandbox.cli(&["toolkit", "install"]).exits(2).says(&["Installing CUDA 13.2", "glibc 2.42"]);
    sandbox.cli(&["toolkit", "install", "13.0"]).exits(2).says(&["warning: glibc 2.42"]);

    for release in ["13.0", "13.2", "13.5"] {
        sandbox.link(toolkit("13.0").root(), format!("../home/toolkits/{release}"));
    }
    let preferred = || {
        sandbox.cli(&["toolkit", "list", "--json"]).ok().json()["toolkits"][0]["release"].clone()
    };
    assert_eq!(preferred(), "13.2");
    sandbox.unset("CPLUS_INCLUDE_PATH");
    assert_eq!(preferred(), "13.0");
}
