//! Random projects, through random sequences of edits. A cached build equals a clean one, and a
//! build in parts means what a whole one does.
//!
//! A case is a project after one more edit. `TEST_SECONDS` ends a long run early.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use super::everyday::{EDITS, Edit, Everyday};
use super::project::Project;
use super::results::Results;
use crate::support::*;

/// In a long run, each project goes through this many edits.
const MOST_EDITS: usize = 4;
/// Fatbins and static libraries, with and without `rdc`.
const KINDS: usize = 4;

/// What `--explain` says if the device code or the host code takes nvcc's own steps.
const SLOW_WAYS: [&str; 2] = ["compiled whole, since", "compiled with its device code"];

/// What the cases came to.
#[derive(Debug, Default)]
struct Tally {
    /// Those whose builds were right.
    passed: usize,
    /// How many of those were in parts, and how many had `rdc`.
    split: usize,
    with_rdc: usize,
    /// Why some were right, but took a slow way that ordinary code should not.
    slow: Vec<String>,
    /// The projects with a wrong build, or with an error.
    failed: Vec<usize>,
}

/// What all projects of a test share.
struct Run {
    results: Results,
    tally: Mutex<Tally>,
    start: Instant,
}

impl Run {
    /// Takes a project through `count` edits. Each is a case.
    fn edit(&self, project: &Project, count: usize, random: &mut fastrand::Rng) {
        let mut code = Everyday::default();
        project.write(&code);
        project.build("cached", &["--incremental"]);
        for step in (0..count).take_while(|_| self.has_time()) {
            let possible = |edit: &Edit| !matches!(edit, Edit::Undo) || code.before.is_some();
            let edit = random.choice(Vec::from_iter(EDITS.into_iter().filter(possible))).unwrap();
            code = code.edited(edit, random);
            project.write(&code);

            let explained = project.compare_with_clean();
            let is_split = !explained.contains(SLOW_WAYS[0]);
            project.compare_with_whole(is_split);
            let stem = project.sandbox.path(step.to_string());
            for way in ["parts", "whole"] {
                project.keep(way, &stem.with_extension(way));
            }
            assert!(self.results.agree(&stem), "the results differ after {edit:?}");

            let mut tally = self.tally.lock().unwrap();
            tally.passed += 1;
            tally.split += usize::from(is_split);
            tally.with_rdc += usize::from(project.has_rdc);
            let why = explained.lines().find(|line| SLOW_WAYS.iter().any(|way| line.contains(way)));
            let why = why.filter(|_| !project.has_trap);
            tally.slow.extend(why.map(|why| format!("{}: {}", project.sandbox.name, why.trim())));
        }
    }

    fn has_time(&self) -> bool {
        let limit = std::env::var("TEST_SECONDS").ok().map(|text| text.parse::<u64>().unwrap());
        limit.is_none_or(|limit| self.start.elapsed().as_secs() < limit)
    }
}

/// Runs the cases on every core.
fn compare_random_projects(name: &str, quick: usize, has_gpu: bool) {
    let (mut random, cases, seed) = property_test(quick);
    let edits = (cases / KINDS).clamp(1, MOST_EDITS);
    let seeds = Vec::from_iter((0..cases.div_ceil(edits)).map(|_| random.u64(..)));
    let run =
        Run { results: Results::new(has_gpu), tally: Mutex::default(), start: Instant::now() };
    let test = |number: usize| {
        let random = &mut fastrand::Rng::with_seed(seeds[number]);
        let sandbox = Sandbox::new(&format!("{name}-{seed}-{number}"));
        run.edit(&Project::draw(sandbox, number, random), edits, random);
    };
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let work = || {
            let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for number in taken.take_while(|&number| number < seeds.len() && run.has_time()) {
                // One that fails is named and keeps its folder, and the others still run.
                let thread =
                    std::thread::Builder::new().name(format!("seed {seed}, project {number}"));
                if thread.spawn_scoped(scope, move || test(number)).unwrap().join().is_err() {
                    run.tally.lock().unwrap().failed.push(number);
                }
            }
        };
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });

    let Tally { passed, split, with_rdc, slow, failed } = run.tally.into_inner().unwrap();
    println!(
        "{passed} cases passed: {split} in parts, {with_rdc} with rdc, {} slow. {} projects failed",
        slow.len(),
        failed.len()
    );
    assert!(failed.is_empty(), "with seed {seed}, these projects failed: {failed:?}");
    assert!(slow.is_empty() && split > 0, "ordinary code took a slow way: {slow:#?}");
}

#[test]
fn random_projects_have_the_same_code_in_parts_and_from_the_cache() {
    compare_random_projects("parts-composed", 8, false);
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn random_projects_give_the_same_results_in_parts() {
    compare_random_projects("parts-results", 64, true);
}
