//! Folders and wheels.

use super::*;

/// C that embeds a fatbin with a cubin for each target.
fn with_modules(sandbox: &Sandbox, targets: &[u32]) -> String {
    let cubin = |target| made_fatbin(&[(2, target, (1, 7), 0, b"")], 0);
    sandbox.write("modules", targets.iter().copied().flat_map(cubin).collect::<Vec<u8>>());
    r#"asm(".section .nv_fatbin, \"a\"\n.incbin \"modules\"\n.text");"#.to_owned()
}

#[test]
fn a_wheel_gets_a_verdict_for_each_library_and_one_build_for_a_release_is_enough() {
    let sandbox = Sandbox::new("program-wheel");
    let calls = "int cudaFree(); int g() { return cudaFree(); }";
    for (release, major) in [(124, 12), (130, 13)] {
        let runtime = format!("nvidia/libcudart.so.{major}");
        link(&sandbox, &runtime, "int cudaFree() { return 0; }", "");
        let source = with_modules(&sandbox, &[80]) + calls;
        let flags = format!("{runtime} -Wl,-rpath,$ORIGIN/../nvidia/cuda_runtime/lib");
        link(&sandbox, &format!("k/libk_cuda{release}.so"), &source, &flags);
    }
    link(&sandbox, "k.libs/libcublas-0a1b2c3d.so.12", CUBLAS, "");
    let flags = "k.libs/libcublas-0a1b2c3d.so.12 -Wl,-rpath,$ORIGIN/../k.libs";
    link(&sandbox, "k/blas.so", CALLS_CUBLAS, flags);
    let metadata = "Name: k\r\nRequires-Dist: NVIDIA_cuda_runtime_cu12 (>=12.4)\r\n\
        Requires-Dist: cuda-toolkit[cudart]==13.*; extra == 'new'\r\n\r\nRequires-Dist: nvidia-cuda-runtime";
    sandbox.write("k-1.dist-info/METADATA", metadata);
    let pack = || {
        sandbox.run("python3", &["-m", "zipfile", "-c", "k.whl", "k", "k.libs", "k-1.dist-info"])
    };
    pack().ok();

    let json = verify(&sandbox, "k.whl --gpu A100 --driver 570 --json").ok().json();
    let describe = |file: &Value| {
        let outcome = file["verdicts"][0]["outcome"].as_str().unwrap();
        let mut all = libraries(&file["needs"]);
        all.retain(|library| !library.contains("libcuda.so"));
        format!("{}: {outcome}, {}", file["path"].as_str().unwrap(), all.join(", "))
    };
    assert_eq!(
        Vec::from_iter(json["files"].as_array().unwrap().iter().map(describe)),
        [
            "k/blas.so: unknown, libcublas-0a1b2c3d.so.12 start shipped",
            "k/libk_cuda124.so: cubin, libcudart.so.12 start package",
            "k/libk_cuda130.so: fails, libcudart.so.13 start machine",
        ]
    );
    assert_eq!([&json["verdicts"][0]["outcome"], &json["needs"]["min_driver"]], ["cubin", "R525"]);
    verify(&sandbox, "k.whl --gpu A100 --driver 570")
        .ok()
        .says(&["k/libk_cuda130.so: the CUDA 13 runtime", "k/libk_cuda*.so", "extra `new`"])
        .never_says("no run path");
    let whole = libraries(&json["needs"]);
    assert_eq!(whole[1..3], ["libcuda.so.1 first_call driver", "libcudart.so.12 maybe package"]);
    verify(&sandbox, "k.whl --gpu H100").exits(1);

    // Under a name that gives no release, it must run too.
    std::fs::rename(sandbox.path("k/libk_cuda130.so"), sandbox.path("k/libother.so")).unwrap();
    pack().ok();
    verify(&sandbox, "k.whl --gpu A100 --driver 570").exits(1).says(&["k/libother.so"]);
}

#[test]
fn modules_are_counted_and_those_of_a_shipped_library_count() {
    let sandbox = Sandbox::new("program-modules");
    let source = with_modules(&sandbox, &[80, 75, 80, 80, 120]) + CUBLAS + "int f() { return 0; }";
    let counted = "3 of 5 modules run; the others are 1 for sm_120, 1 for sm_75";
    link(&sandbox, "libown.so", &source, "");
    verify(&sandbox, "libown.so --gpu A100").exits(1).says(&[counted]);
    link(&sandbox, "app", CALLS_F, "libown.so -Wl,-rpath,$ORIGIN");
    verify(&sandbox, "app --gpu A100").exits(1).says(&["libown.so", counted]);

    // NVIDIA's own have modules for single generations.
    link(&sandbox, "libcublas.so.13", &source, "");
    let json = verify(&sandbox, "libcublas.so.13 --gpu A100 --json").ok().json();
    assert_eq!(json["verdicts"][0]["modules"]["running"], 3);
    assert_eq!(json["verdicts"][0]["modules"]["others"][1], json!({"count": 1, "images": "sm_75"}));
    verify(&sandbox, "libcublas.so.13 --gpu A100").ok().says(&[counted, "doubt: NVIDIA's library"]);
    verify(&sandbox, "libcublas.so.13 --gpu H100").exits(1);
}
