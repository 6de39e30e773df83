//! Random projects, through random sequences of edits. A cached build equals a clean one, and a
//! build in parts means what a whole one does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::across::{ACROSS, SHARED_BEHIND_EXPORT};
use super::everyday::{EDITS, Edit, Everyday, USES};
use super::features::{Expect, Feature, File, compose, kernel_name, use_few_headers};
use super::ordinary::ORDINARY;
use super::traps::TRAPS;
use crate::support::segments::segments;
use crate::support::*;

/// It is in the test's program, so that this runs on a machine without the checkout.
const SAME_RESULTS: &str = include_str!("../../driver/same_results.py");

/// What a shared library shows. Two that are loaded together then share nothing.
const VERSION_SCRIPT: &str = "{ global: kernels; launch; host_value; local: *; };";

struct Project {
    sandbox: Sandbox,
    features: Vec<&'static Feature>,
    has_trap: bool,
    file: File,
    kernels: Vec<String>,
    is_library: bool,
    has_rdc: bool,
    archs: &'static str,
}

/// The files that a build made.
type Products = BTreeMap<PathBuf, Vec<u8>>;

impl Project {
    /// The first four cases have each kind of product, with and without `rdc`. The costly kinds
    /// then come less often.
    fn draw(sandbox: Sandbox, case: usize, random: &mut fastrand::Rng) -> Self {
        let has_rdc = matches!(case % 8, 1 | 3 | 5);
        let is_library = matches!(case % 8, 2 | 3);
        // Half of the files have only features whose machine code can be compared.
        let must_keep_code = random.bool();
        let fits = |feature: &&Feature| !must_keep_code || feature.expect != Expect::SameResults;
        let count = random.usize(2..5);
        let mut features = random.choose_multiple(ORDINARY.iter().filter(fits), count);
        let mut traps = Vec::from_iter(TRAPS.iter().filter(fits));
        if has_rdc {
            let count = random.usize(1..4);
            features.extend(random.choose_multiple(ACROSS.iter().filter(fits), count));
            traps.push(&SHARED_BEHIND_EXPORT);
        }
        let has_trap = random.u8(..5) == 0;
        features.extend(random.choice(traps).filter(|_| has_trap));
        features.push(&USES);
        random.shuffle(&mut features);
        if random.u8(..32) == 0 {
            sandbox.set("NVCC_PREPEND_FLAGS", "-include cassert -include cstdio");
        } else {
            use_few_headers(&sandbox);
        }
        let count = random.usize(6..10);
        Self {
            file: compose(&features, count, || random.u8(..3) > 0),
            kernels: (0..count).map(kernel_name).collect(),
            // Only cubins are compared. In PTX, a shared variable that one kernel uses moves into it.
            archs: if random.u8(..12) == 0 { "80-real 90-real" } else { "90-real" },
            sandbox,
            features,
            has_trap,
            is_library,
            has_rdc,
        }
    }

    fn write(&self, code: &Everyday) {
        self.sandbox.write("common.cuh", code.header());
        self.sandbox.write("k.cu", code.source(&self.file.source, &self.kernels));
    }

    /// Builds into `folder`, and returns what `--explain` says.
    fn build(&self, folder: &str, more: &[&str]) -> String {
        let mut args = vec!["compile", "k.cu", "--explain", "--out-dir", folder];
        args.extend(["--arch", self.archs].iter().chain(more));
        if self.has_rdc {
            args.extend(["--rdc", "other.cu"]);
        }
        if self.is_library {
            args.push("--output=static-lib");
        }
        args.extend(["--", "-isystem=library", "-std=c++20", "-w"]);
        self.sandbox.cli(&args).ok().stderr
    }

    fn products(&self, folder: &str) -> Products {
        snapshot(&self.sandbox.path(folder))
    }

    fn product(&self, folder: &str) -> String {
        let [file] = &files(&self.sandbox.path(folder))[..] else { panic!("{folder}") };
        file.display().to_string()
    }

    /// Builds after each of some edits, and once more without the cache. Returns whether the last
    /// build was in parts.
    fn edit(&self, random: &mut fastrand::Rng) -> bool {
        let Self { sandbox, file, .. } = self;
        file.write(sandbox);
        let build = |code: &Everyday| {
            self.write(code);
            self.build("cached", &["--incremental"]);
            self.products("cached")
        };
        let mut code = Everyday::default();
        let mut history = vec![build(&code)];
        let mut edits = Vec::new();
        for _ in 0..random.usize(1..4) {
            let possible = |edit: &Edit| !matches!(edit, Edit::Undo) || history.len() > 1;
            let edit = random.choice(Vec::from_iter(EDITS.into_iter().filter(possible))).unwrap();
            edits.push(edit);
            code = code.edited(edit, random);
            let products = build(&code);
            if matches!(edit, Edit::Undo) {
                history.pop();
                assert!(history.last() == Some(&products), "an undo differs: {edits:?}");
            } else {
                history.push(products);
            }
        }

        sandbox.set("GPU_BUILD_CACHE", "off");
        let explained = self.build("parts", &["--incremental"]);
        assert!(self.products("cached") == self.products("parts"), "stale after {edits:?}");
        let why = explained.lines().find(|line| line.contains(", since"));
        assert!(why.is_none() || self.has_trap, "ordinary code took the slow way: {why:?}");
        !explained.contains("compiled whole, since")
    }

    fn compare_with_whole(&self, is_split: bool) {
        self.sandbox.set("GPU_BUILD_CACHE", self.sandbox.top.join("cache"));
        self.build("whole", &[]);
        let products = ["whole", "parts"].map(|way| self.product(way));
        if self.features.iter().all(|feature| feature.expect == Expect::SameCode) {
            self.sandbox
                .cli(&["diff", &products[0], &products[1]])
                .ok()
                .says(&["No kernel changed"]);
        }
        // The device link and the host's stages have bytes of their own.
        if self.has_rdc || self.is_library {
            return;
        }
        assert!(is_split || self.products("whole") == self.products("parts"));
        let [whole, parts] = products.map(|product| {
            let folder = format!("{product}.images");
            self.sandbox.cli(&["inspect", &product, "--extract", &folder]).ok();
            let cubins = files(folder.as_ref());
            let all =
                Vec::from_iter(cubins.iter().map(|cubin| segments(&self.sandbox.read(cubin))));
            std::fs::remove_dir_all(folder).unwrap();
            all
        });
        assert_eq!(parts, whole);
    }

    /// Leaves what was built `way` at `to`, as a fatbin or a shared library.
    fn keep(&self, way: &str, to: &Path) {
        let product = self.product(way);
        if !self.is_library {
            std::fs::copy(product, to).unwrap();
            return;
        }
        let lib_dir = toolkit("13.0").lib_dir();
        let [folder, path] =
            ["-L", "-Wl,-rpath,"].map(|flag| format!("{flag}{}", lib_dir.display()));
        let mut args = vec!["-shared", "-o", to.to_str().unwrap(), "-Wl,--version-script=shown"];
        args.extend(["-Wl,--whole-archive", &product, "-Wl,--no-whole-archive", "-Wl,-z,defs"]);
        args.extend([&folder, &path, "-lcudadevrt", "-l:libcudart.so.13"]);
        self.sandbox.write("shown", VERSION_SCRIPT).run(program("g++"), &args).ok();
    }
}

/// Runs the cases on every core, and then has `same_results.py` compare their products.
fn compare_random_projects(name: &str, quick: usize, script_args: &[&str]) {
    let (mut random, cases, seed) = property_test(quick);
    let kept = Sandbox::new(name);
    let seeds = Vec::from_iter((0..cases).map(|_| random.u64(..)));
    let (next, split) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let run = |case: usize| {
        let random = &mut fastrand::Rng::with_seed(seeds[case]);
        let project = Project::draw(Sandbox::new(&format!("{name}-{seed}-{case}")), case, random);
        let is_split = project.edit(random);
        split.fetch_add(is_split.into(), Ordering::Relaxed);
        project.compare_with_whole(is_split);
        for way in ["parts", "whole"] {
            project.keep(way, &kept.path(format!("{case}.{way}")));
        }
    };
    // Each case has a thread, so one that fails is named and the others still run.
    let failed = std::thread::scope(|scope| {
        let work = || {
            let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let fails = |&case: &usize| {
                let thread = std::thread::Builder::new().name(format!("seed {seed}, case {case}"));
                thread.spawn_scoped(scope, move || run(case)).unwrap().join().is_err()
            };
            Vec::from_iter(taken.take_while(|&case| case < cases).filter(fails))
        };
        let cores = std::thread::available_parallelism().unwrap().get();
        let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        Vec::from_iter(workers.into_iter().flat_map(|worker| worker.join().unwrap()))
    });

    let args = [&["same_results.py", "."], script_args].concat();
    let ran = kept.write("same_results.py", SAME_RESULTS).run(program("python3"), &args);
    println!("{} of {cases} cases were split. {}", split.into_inner(), ran.all());
    assert!(failed.is_empty(), "with seed {seed}, these cases failed: {failed:?}");
    ran.ok().says(&[&format!("{cases} of {cases} pairs agree")]);
}

#[test]
fn random_projects_have_the_same_code_in_parts_and_from_the_cache() {
    compare_random_projects("parts-composed", 4, &["--host-only"]);
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn random_projects_give_the_same_results_in_parts() {
    compare_random_projects("parts-results", 50, &[]);
}
