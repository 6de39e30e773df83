//! Toolkit folders of format 1, as `toolkit install` laid them out.

use crate::support::*;

#[test]
fn folders_of_format_1_are_listed_used_and_removed() {
    let (sandbox, real) = (Sandbox::new("released-toolkits"), toolkit("13.0"));
    sandbox.unset("NVCC").set("GPU_BUILD_HOME", sandbox.path("home")).write("k.cu", K);
    sandbox.set("GPU_BUILD_TOOLKIT", "=13.0.88").write("home/toolkits/changed", "");
    // pip's `--target` folder, then a conda prefix. NVIDIA's files are links to a real toolkit's.
    for (root, target, record) in [
        ("nvidia/cu13/", "", "nvidia_cuda_nvcc-13.0.88.dist-info/METADATA"),
        ("", "targets/x86_64-linux/", "conda-meta/cuda-nvcc-tools-13.0.88-h_0.json"),
    ] {
        let root = format!("home/toolkits/13.0/{root}");
        sandbox.write(format!("home/toolkits/13.0/{record}"), "");
        let tools =
            ["ptxas", "fatbinary", "cudafe++", "nvlink", "cuobjdump", "crt", "nvcc.profile"];
        let parts = tools.map(|tool| format!("bin/{tool}"));
        for part in parts.iter().map(String::as_str).chain(["nvvm"]) {
            sandbox.link(real.root().join(part), format!("{root}{part}"));
        }
        for part in ["include", "lib"] {
            sandbox.link(real.root().join(part), format!("{root}{target}{part}"));
        }
        sandbox.run("cp", &[real.nvcc.to_str().unwrap(), &format!("{root}bin")]).ok();
        let nvcc = sandbox.path(format!("{root}bin/nvcc"));

        let listed = sandbox.cli(&["toolkit", "list", "--json"]).ok().json();
        assert_eq!(listed["toolkits"][0]["nvcc"], nvcc.to_str().unwrap());
        let built = sandbox.compile("80", &["k.cu", "--output", "static-lib"]).ok().json();
        assert_eq!(built["builds"][0]["toolkit"]["nvcc"], nvcc.to_str().unwrap());

        // With the other processor's runtime in place, installing it has nothing left to fetch.
        sandbox.write(format!("{root}cross/aarch64/lib/libcudart_static.a"), "");
        let install = ["toolkit", "install", "13.0", "--target", "aarch64-unknown-linux-gnu"];
        sandbox.cli(&install).ok().never_says("Installing");
        sandbox.cli(&["toolkit", "remove", "13.0"]).ok();
        assert_eq!(files(&sandbox.path("home/toolkits")), [sandbox.path("home/toolkits/changed")]);
    }
}

#[test]
fn wheels_of_format_1_gain_the_usual_links_with_no_download() {
    for command in [&["toolkit", "install", "13.0"][..], &["env"]] {
        let sandbox = Sandbox::new("released-links");
        let root = sandbox.own_home().wheels_in("../home/toolkits/13.0");
        sandbox.set("NVCC", root.join("bin/nvcc")).cli(command).ok().never_says("Installing");
        assert_eq!(
            sandbox.read(root.join("lib64/libcudart.so")),
            sandbox.read(root.join("lib/libcudart.so.13"))
        );
        sandbox.cli(&["toolkit", "remove", "13.0"]).ok();
        assert_eq!(files(&sandbox.path("../home")), [sandbox.path("../home/toolkits/changed")]);
    }
}
