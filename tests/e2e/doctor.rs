//! `doctor`, and the questions that people lose days on.

use crate::support::*;
use crate::toolkits::{bare, partial};

#[test]
fn a_working_machine_has_no_problem() {
    let sandbox = Sandbox::new("doctor");
    // There is no GPU here to answer.
    sandbox.script("bin/nvidia-smi", "echo '9.0, 580.65.06, NVIDIA H100 80GB HBM3'");
    let ran = sandbox.path_first("bin").cli(&["doctor"]).ok();
    ran.says(&[
        "builds use this one",
        "takes up to gcc 15",
        "trial kernel compiles",
        "driver R580",
        "H100",
        "--target-processes all",
    ]);
    sandbox.script("bin/nvidia-smi", "echo '9.0, 550.54.14, NVIDIA H100 80GB HBM3'");
    sandbox
        .cli(&["doctor", "--gpu", "Jetson Xavier NX"])
        .exits(1)
        .says(&["R550 cannot run code from CUDA 13.0", "toolkit install 12.4"])
        .says(&["fix: JetPack 5 runs nothing newer than CUDA 12.2"])
        .never_says("toolkit install 12.9");
}

#[test]
fn a_mixed_toolkit_is_refused_with_both_versions() {
    let sandbox = Sandbox::new("doctor-mixed");
    let nvcc = partial(&sandbox, &[]);
    sandbox
        .write("site/nvidia_cuda_nvcc-13.0.88.dist-info/METADATA", "")
        .write("site/nvidia_nvvm-13.5.37.dist-info/METADATA", "")
        .write("k.cu", K);
    sandbox.set("NVCC", nvcc).cli(&["doctor"]).exits(1).says(&[
        "13.0.88",
        "nvidia-nvvm is 13.5.37",
        "fix: pin every part",
    ]);
    sandbox.compile("80", &["k.cu"]).exits(2).says(&["13.0.88", "13.5.37"]);
}

#[test]
fn questions_about_gpus_are_answered_with_nothing_installed() {
    let sandbox = Sandbox::new("doctor-questions");
    // These profilers can no longer be installed.
    for (folder, name, version) in [
        ("old", "nv-nsight-cu-cli", "2019.4.0"),
        ("new", "nv-nsight-cu-cli", "2020.2.0"),
        ("only", "ncu", "2020.1.0"),
    ] {
        sandbox.script(&format!("{folder}/{name}"), &format!("echo 'Copyright (c) 2012-2019 NVIDIA Corporation'; echo 'Version {version} (Build 1)'"));
    }
    bare(&sandbox);
    sandbox.set("GPU_BUILD_TOOLKIT", "=13.0.9999");
    let ask = |sandbox: &Sandbox, gpus: &[&str]| {
        sandbox.cli(&[&["doctor", "--gpu"], gpus].concat()).exits(1).says(&["toolkit install"])
    };
    ask(&sandbox, &["GTX 970", "Quadro K4200"]).says(&[
        "6.5 up to 10.2 build for all",
        "8.0",
        "none after 10.2",
    ]);
    ask(&sandbox, &["Quadro K2200"]).says(&[
        "compute capability 5.0",
        "not a CUDA version",
        "up to 12.9",
    ]);
    ask(&sandbox, &["Quadro K4200", "H100"]).says(&["no toolkit makes cubins for all"]);
    ask(sandbox.path_first("only"), &["GTX 1050 Ti"]).says(&[
        "refuses",
        "Pascal",
        "ended with 2019.5.1",
        "nvprof or Visual Profiler",
    ]);
    std::fs::remove_dir_all(sandbox.path("only")).unwrap();
    ask(sandbox.path_first("new").path_first("old"), &["A100"]).says(&[
        "nv-nsight-cu-cli first on PATH is Nsight Compute 2019.4",
        "2020.1 or later",
        "run Nsight Compute 2020.2",
    ]);
    let json = sandbox.cli(&["doctor", "--json"]).exits(1).json();
    assert!(
        json["findings"]
            .as_array()
            .unwrap()
            .iter()
            .all(|finding| finding["status"] != "problem" || finding["fix"].is_string())
    );
}
