//! The graph engine against plain nvcc, byte for byte.

use std::fs;
use std::path::Path;

use crate::support::*;

fn compare(release: &str) {
    let sandbox = Sandbox::new(&format!("differential-{release}"));
    let corpus = snapshot(&Path::new(REPO).join("tests/data/differential"));
    corpus.iter().for_each(|(name, text)| _ = sandbox.write(name, text));
    let all: Vec<&str> = corpus.keys().map(|name| name.to_str().unwrap()).collect();
    let toolkit = toolkit(release);
    let has_blackwell = toolkit.release >= gpu_build::CudaVersion::new(12, 8);
    let archs = if has_blackwell { "80 86 89 90a 100 120" } else { "80 86 89 90a" };
    let shares_blackwell = has_blackwell && toolkit.release <= gpu_build::CudaVersion::new(13, 0);
    sandbox.cuda(release);

    let runs: [(&str, &[&str]); 6] = [
        (archs, &all),
        ("80 86", &["maths.cu", "anonymous.cu", "--output", "cubin"]),
        ("80 89", &["maths.cu", "--output", "ptx"]),
        ("80 86", &["anonymous.cu", "maths.cu", "--output", "static-lib"]),
        ("80 86", &["maths.cu", "--lineinfo", "--", "--use_fast_math"]),
        ("80 86", &["maths.cu", "--rdc"]),
    ];
    for (index, (archs, args)) in runs.into_iter().enumerate() {
        sandbox.set("GPU_BUILD_CACHE", sandbox.top.join(format!("cache-{index}")));
        let [graph, nvcc] = ["graph", "nvcc"].map(|engine| {
            let _ = fs::remove_dir_all(sandbox.path("out"));
            (
                sandbox.set("GPU_BUILD_ENGINE", engine).compile(archs, args).ok(),
                snapshot(&sandbox.path("out")),
            )
        });
        assert_eq!(graph.0.ran("nvcc"), NONE);
        assert_eq!(nvcc.0.ran("cicc"), NONE);
        assert!(graph.1.keys().eq(nvcc.1.keys()));
        for (name, bytes) in &graph.1 {
            assert!(nvcc.1[name] == *bytes, "CUDA {release}: {name:?} differs, with {args:?}");
            if name.extension().unwrap() != "ptx" {
                crate::reader::assert_agrees(&toolkit, &sandbox.path("out").join(name));
            }
        }
        // The comparison means little unless the fast paths were taken.
        let shared = graph.0.steps("shared");
        assert!(!shared.is_empty(), "{args:?}");
        if index == 0 {
            let is_shared = |step: &str| shared.contains(&format!("cicc {step}"));
            assert!(
                is_shared("maths.cu compute_86")
                    && is_shared("maths.cu compute_89")
                    && !is_shared("branches.cu compute_86"),
                "{shared:?}"
            );
            assert_eq!(is_shared("maths.cu compute_120"), shares_blackwell);
            // None of this toolkit's headers keeps a preprocessor from being cached.
            let warm = sandbox.set("GPU_BUILD_ENGINE", "graph").compile(archs, args);
            assert_eq!(warm.steps("ran"), NONE);
        }
    }
}

#[test]
fn cuda_13_0() {
    compare("13.0");
}

#[test]
fn cuda_13_5() {
    compare("13.5");
}

#[test]
fn cuda_12_9() {
    compare("12.9");
}

#[test]
fn cuda_12_2() {
    compare("12.2");
}

#[test]
#[ignore = "for any further installed toolkits; run it before changing which releases share a front end"]
fn other_installed_toolkits() {
    let others = Vec::from_iter(TOOLKITS.keys().filter(|r| !crate::RELEASES.contains(&r.as_str())));
    assert!(!others.is_empty(), "no further toolkit is installed");
    others.iter().for_each(|release| compare(release));
}
