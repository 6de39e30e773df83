//! The cache of steps.

use std::fs;

use crate::support::*;

const WARNS: &str = "extern \"C\" __global__ void k(float *p) { int unused; *p = 1; }\n";

#[test]
fn a_second_checkout_runs_nothing_and_hears_the_warnings_again() {
    let (first, second) = (Sandbox::new("checkout-a"), Sandbox::new("checkout-b"));
    second.set("GPU_BUILD_CACHE", first.top.join("cache"));
    for sandbox in [&first, &second] {
        for output in ["fatbin", "static-lib"] {
            let ran =
                sandbox.write("k.cu", WARNS).compile("80 90", &["k.cu", "--output", output]).ok();
            assert_eq!(ran.stderr.matches("never referenced").count(), 1, "{}", ran.stderr);
            assert_eq!(ran.steps("ran").is_empty(), sandbox.name == "checkout-b");
        }
    }
    assert!(snapshot(&first.path("out")) == snapshot(&second.path("out")));
}

#[test]
fn a_failed_build_keeps_its_finished_steps_and_the_old_output() {
    let sandbox = Sandbox::without_cuda_headers("failed");
    sandbox
        .write("h.cu", HOPPER)
        .write("out/h.fatbin", "old")
        .compile("80 90a", &["h.cu", "-j1"])
        .exits(1);
    assert_eq!(sandbox.text("out/h.fatbin"), "old");
    assert_eq!(sandbox.compile("80 90a", &["h.cu", "-j1"]).exits(1).stdout, "");
    assert_eq!(sandbox.compile("90a", &["h.cu"]).ran("cicc"), NONE);
}

#[test]
fn any_damaged_entry_is_a_miss() {
    let sandbox = Sandbox::without_cuda_headers("damaged");
    sandbox.write("k.cu", K).compile("80", &["k.cu"]).ok();
    let (clean, cache) = (sandbox.read("out/k.fatbin"), sandbox.top.join("cache"));
    let pristine = snapshot(&cache);
    assert!(pristine.len() > 10);
    for (index, victim) in pristine.keys().enumerate() {
        for (name, bytes) in &pristine {
            let mut bytes = bytes.clone();
            let middle = bytes.len() / 2;
            match index % 2 {
                _ if name != victim => {}
                0 => bytes.truncate(middle),
                _ => bytes[middle] ^= 1,
            }
            fs::write(cache.join(name), bytes).unwrap();
        }
        fs::remove_dir_all(sandbox.path("out")).unwrap();
        sandbox.compile("80", &["k.cu"]).ok();
        assert!(sandbox.read("out/k.fatbin") == clean, "{victim:?}");
    }
}

#[test]
fn eight_builds_share_a_cache_that_is_being_evicted() {
    let sandbox = Sandbox::without_cuda_headers("evicted");
    sandbox.write("k.cu", K.replace("= 1", "= VALUE"));
    let build = |sandbox: &Sandbox, n: usize, out: &str| {
        sandbox
            .cli(&[
                "compile",
                "k.cu",
                "--arch",
                "80",
                &format!("-DVALUE={}", n % 2),
                "--out-dir",
                out,
            ])
            .ok();
        sandbox.read(format!("{out}/k.fatbin"))
    };
    let clean = [0, 1].map(|n| build(&sandbox, n, "clean"));
    sandbox.set("GPU_BUILD_CACHE_SIZE", "20 kB");
    std::thread::scope(|scope| {
        let (sandbox, clean, build) = (&sandbox, &clean, &build);
        let builds = (0..8).map(|n| {
            scope.spawn(move || {
                (n..n + 2)
                    .for_each(|m| assert!(build(sandbox, m, &format!("out{n}")) == clean[m % 2]))
            })
        });
        let builds: Vec<_> = builds.collect();
        while !builds.iter().all(|build| build.is_finished()) {
            files(&sandbox.top.join("cache"))
                .iter()
                .step_by(3)
                .for_each(|file| _ = fs::remove_file(file));
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
    });
    sandbox.write("k.cu", K.replace("= 1", "= 7")).compile("80", &["k.cu"]).ok();
    assert!(sandbox.cli(&["cache", "--json"]).ok().json()["size"].as_u64().unwrap() <= 20_000);
}

#[test]
fn the_cache_verb_shows_and_clears_only_its_own_files() {
    let sandbox = Sandbox::without_cuda_headers("cache-verb");
    sandbox
        .write("../cache/mine.txt", "keep")
        .write("../cache/steps-visualised/mine.txt", "keep")
        .write("../cache/steps-v2.bak/mine.txt", "keep")
        .write("../cache/steps-v0/old", "")
        .write("k.cu", K)
        .compile("80", &["k.cu"])
        .ok();
    assert!(sandbox.cli(&["cache", "--json"]).ok().json()["size"].as_u64().unwrap() > 1000);
    sandbox.cli(&["cache", "clear"]).ok().says(&["0 B", "5.00 GB"]);
    let cache = sandbox.top.join("cache");
    let kept = ["", "steps-v2.bak", "steps-visualised"].map(|it| cache.join(it).join("mine.txt"));
    assert_eq!(files(&cache), kept);
}

#[test]
fn without_a_shared_cache_only_changed_files_recompile_on_either_engine() {
    let sandbox = Sandbox::without_cuda_headers("private-cache");
    sandbox
        .package("archs = \"80\"", "fn main() {}")
        .write("src/a.cu", K)
        .write("src/b.cu", format!("#include \"b.h\"\n{K}"))
        .write("a-file", "");
    let unwritable = sandbox.path("a-file/cache").display().to_string();
    let unique = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos();
    for (round, (cache, engine, tool)) in
        [(unwritable.as_str(), "graph", "preprocess"), ("off", "nvcc", "nvcc")]
            .into_iter()
            .enumerate()
    {
        sandbox
            .set("GPU_BUILD_CACHE", cache)
            .set("GPU_BUILD_ENGINE", engine)
            .write("src/b.h", "")
            .build()
            .ok();
        let rebuilt = sandbox.write("src/b.h", format!("// {unique} {round}")).build().ran(tool);
        assert!(rebuilt.len() == 1 && rebuilt[0].starts_with("src/b.cu"), "{rebuilt:?}");
    }
}
