//! Kernels' figures equal those of NVIDIA's tools. `TEST_SOURCES` names other files to try, with
//! spaces between, and `TEST_ARCHS` other targets.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::support::*;

/// The number before `unit`, or 0.
fn figure(text: &str, unit: &str) -> u64 {
    text.split_once(unit)
        .map_or(0, |(before, _)| before.split_whitespace().last().unwrap().parse().unwrap())
}

/// Checks one source for one target, and returns the questions on occupancy with our answers.
fn check(sandbox: &Sandbox, release: &str, source: &str, arch: &str) -> Vec<(String, String)> {
    let flags =
        [source, "--output=cubin", "--name=k", "--", "--expt-relaxed-constexpr", "-std=c++17"];
    let built = sandbox.compile(arch, &flags).ok().json();
    let cubin = built["builds"][0]["artifacts"][0]["path"].as_str().unwrap();
    let inspected = sandbox.cli(&["inspect", cubin, "--kernels", "--json"]).ok().json();
    let listed = sandbox
        .run(toolkit(release).tool("cuobjdump").unwrap(), &["-res-usage", cubin])
        .ok()
        .stdout;
    let said = sandbox.compile(arch, &[&flags[..], &["-Xptxas=-v"]].concat()).ok().stderr;
    let units = BTreeMap::from_iter(
        rows(include_str!("../../src/arch/data/multiprocessors.tsv"))
            .map(|row| (row[0].replace('.', ""), row)),
    );
    let (mut questions, unit) = (Vec::new(), &units[arch]);
    for kernel in inspected["modules"][0]["images"][0]["kernels"].as_array().unwrap() {
        let (name, number) =
            (kernel["name"].as_str().unwrap(), |key: &str| kernel[key].as_u64().unwrap_or(0));
        let place = format!("{name} in {source} for {arch} on {release}");
        let usage = format!(
            "Function {name}:\n  REG:{} STACK:{} SHARED:{} ",
            number("registers"),
            number("stack"),
            number("shared")
        );
        assert!(listed.contains(&usage), "{place}");
        let verbose = said
            .split("Compiling entry function")
            .find(|text| text.starts_with(&format!(" '{name}'")))
            .unwrap();
        assert_eq!(figure(verbose, " registers"), number("registers"), "{place}");
        let spill = built["builds"][0]["spills"]
            .as_array()
            .unwrap()
            .iter()
            .find(|spill| spill["name"] == name)
            .unwrap_or(&Value::Null);
        let ours = ["stores", "loads"].map(|key| spill[key].as_u64().unwrap_or(0));
        assert_eq!(
            ours,
            ["bytes spill stores", "bytes spill loads"].map(|unit| figure(verbose, unit)),
            "{place}"
        );
        if verbose.contains(" barriers") {
            assert_eq!(figure(verbose, " barriers"), number("barriers"), "{place}");
        }
        let device = format!("{} {} {} {}", unit[0].replace('.', " "), unit[1], unit[3], unit[4]);
        let asked = format!(
            "{device} {} {} {} {}\n",
            number("registers"),
            figure(verbose, "bytes smem"),
            number("barriers"),
            number("max_threads")
        );
        questions.push((
            asked,
            format!("{} {}", kernel["occupancy"]["block_size"], kernel["occupancy"]["blocks"]),
        ));
    }
    questions
}

#[test]
fn figures_spills_and_occupancy_are_nvidias() {
    let sandbox = Sandbox::new("figures");
    let data = Path::new(REPO).join("tests/data");
    let sources =
        std::env::var("TEST_SOURCES").unwrap_or(data.join("figures.cu").display().to_string());
    let header = format!("-I{}/include", toolkit("13.5").root().display());
    sandbox
        .run("g++", &[&header, data.join("occupancy.cpp").to_str().unwrap(), "-o", "occupancy"])
        .ok();
    let targets = [
        ("12.2", "50 52 53 60 61 62 70 72 90"),
        ("12.9", "75 80 90 101"),
        ("13.0", "80 86 87 88 89 90 100 120"),
        ("13.5", "90 103 107 110 121"),
    ];
    let mut questions = Vec::new();
    for (release, archs) in targets {
        for arch in std::env::var("TEST_ARCHS").unwrap_or(archs.into()).split(' ') {
            sources.split_whitespace().for_each(|source| {
                questions.extend(check(sandbox.cuda(release), release, source, arch))
            });
        }
    }
    sandbox
        .write("questions", String::from_iter(questions.iter().map(|(asked, _)| asked.as_str())));
    let answers = sandbox.run("sh", &["-c", "./occupancy < questions"]).ok().stdout;
    assert_eq!(answers.lines().count(), questions.len());
    questions
        .iter()
        .zip(answers.lines())
        .for_each(|((asked, ours), theirs)| assert_eq!(ours, theirs, "{asked}"));
    println!("{} kernels", questions.len());
}

#[test]
fn a_stack_is_unbounded_for_recursion_and_alloca_alone() {
    let sandbox = Sandbox::new("figures-stacks");
    sandbox.write("k.cu", include_str!("diff/stacks.cu"));
    let targets =
        [("12.2", "70 90"), ("12.9", "80 120"), ("13.0", "75 86 90 100 120"), ("13.5", "80 121")];
    for (release, archs) in targets {
        for flags in [&[][..], &["--rdc"], &["--", "-Xptxas=-O0"], &["--", "-G"]] {
            let built = sandbox.cuda(release).compile(archs, &[&["k.cu"], flags].concat()).ok();
            let built = built.json();
            let file = built["builds"][0]["artifacts"][0]["path"].as_str().unwrap();
            let inspected = sandbox.cli(&["inspect", file, "--kernels", "--json"]).ok().json();
            let images = inspected["modules"][0]["images"].as_array().unwrap();
            let cubins = Vec::from_iter(images.iter().filter(|image| image["kind"] == "cubin"));
            assert_eq!(cubins.len(), archs.split(' ').count());
            for cubin in cubins {
                for kernel in cubin["kernels"].as_array().unwrap() {
                    let name = kernel["name"].as_str().unwrap();
                    let place = format!("{name} on {release} with {flags:?} for {}", cubin["arch"]);
                    assert_eq!(kernel["stack"].is_null(), name.starts_with("open"), "{place}");
                }
            }
        }
    }
}

#[test]
fn diff_says_that_an_early_target_may_hide_recursion() {
    let sandbox = Sandbox::new("figures-early");
    sandbox.cuda("12.9").write("k.cu", include_str!("diff/stacks.cu"));
    for (folder, define) in [("old", "-DFLAT"), ("new", "-DDEEP")] {
        sandbox.cli(&["compile", "k.cu", "--arch=sm_60", "--out-dir", folder, "--", define]).ok();
    }
    sandbox
        .cli(&["diff", "old/k.fatbin", "new/k.fatbin", "--deny=stack,occupancy"])
        .says(&["--deny stack could not be checked", "before target 70"])
        .never_says("--deny occupancy could not");
}
