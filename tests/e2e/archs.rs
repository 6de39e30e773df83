//! Architecture lists.

use crate::support::*;

fn meaning(sandbox: &Sandbox, args: &[&str]) -> [String; 2] {
    let json = sandbox.cli(&[&["archs", "--json"], args].concat()).ok().json();
    ["cubin", "ptx"].map(|kind| match json[kind].as_array().unwrap().as_slice() {
        [] => "-".to_owned(),
        archs => archs.iter().map(|arch| arch.as_str().unwrap()).collect::<Vec<_>>().join(" "),
    })
}

/// Hides any real GPU.
pub fn without_gpu(sandbox: &Sandbox) {
    sandbox.script("bin/nvidia-smi", "exit 9");
    sandbox.path_first("bin");
}

#[test]
fn lists_as_people_type_them() {
    let sandbox = Sandbox::new("lists");
    without_gpu(&sandbox);
    for row in rows(include_str!("../data/arch-lists.tsv")) {
        let args = ["--target", "x86_64-unknown-linux-gnu", "--", row[0]];
        if row[1] == "error" {
            let parts: Vec<&str> = if row[0] == "native" {
                vec!["GPU", "name the targets"]
            } else {
                row[3].split("; ").collect()
            };
            let ran = sandbox.cli(&["archs", row[0]]).exits(2);
            let said = ran.all().replace(" (70)", "");
            assert!(
                parts.iter().all(|part| said.contains(
                    part.trim_start_matches("that is ").trim_end_matches(" in one binary")
                )),
                "{row:?}: {said}"
            );
        } else {
            assert_eq!(meaning(&sandbox, &args), [row[1], row[2]], "{}", row[0]);
        }
    }
    sandbox
        .cli(&["archs", "sm_80 sm_120 compute_120"])
        .ok()
        .says(&["9.0, 10.0, 10.3, 10.7 cannot run", "compute_80"]);
}

#[test]
fn gpu_names_and_platforms() {
    let sandbox = Sandbox::new("list-names");
    assert_eq!(
        meaning(&sandbox, &["T4 RTX 4090, NVIDIA H100 PCIe 120"]),
        ["75 89 90 120", "75 90 120"]
    );
    assert_eq!(
        meaning(&sandbox, &["all-major", "--target", "aarch64-unknown-linux-gnu"])[0],
        "75 80 87 88 90 100 110 120"
    );
    sandbox.cli(&["archs", "80 RTX 6000"]).exits(2).says(&["RTX 6000 Ada", "Quadro RTX 6000"]);
}

#[test]
fn the_default_needs_no_gpu_and_variables_win_in_order() {
    let sandbox = Sandbox::without_cuda_headers("list-sources");
    without_gpu(&sandbox);
    sandbox.package("", "fn main() {}").write("kernels/k.cu", K);
    let built = |sandbox: &Sandbox| {
        sandbox.build().ok();
        sandbox.images(&sandbox.exe()).join(" ")
    };
    assert_eq!(built(&sandbox), "compute_120 sm_100 sm_120 sm_75 sm_80 sm_90");
    sandbox.package("archs = [\"90\", \"80\"]\ndev-archs = \"native\"", "fn main() {}");
    assert_eq!(built(&sandbox), "compute_80 sm_80");
    assert_eq!(built(sandbox.set("CUDAARCHS", "75;80")), "compute_75 compute_80 sm_75 sm_80");
    assert_eq!(
        built(sandbox.set("CUDA_COMPUTE_CAP", "90").set("GPU_BUILD_ARCHS", "")),
        "compute_90 sm_90"
    );
    sandbox.set("GPU_BUILD_ARCHS", "70").build().exits(2).says(&[
        "GPU_BUILD_ARCHS",
        "12.9 is the last",
        "toolkit install 12.9",
    ]);
}
