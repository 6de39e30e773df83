//! Runs graphs of steps through the cache. It knows nothing of CUDA.

pub(crate) mod graph;
pub mod headers;
mod history;
mod key;
mod launch;
mod resolve;
mod schedule;
pub mod store;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub(crate) use schedule::Pool;

use self::graph::{Graph, Label};
use self::history::History;
use self::resolve::Run;
use self::schedule::{Task, Turn};
use crate::engine::headers::{Observer, Reads};
use crate::engine::store::Store;
use crate::error::Result;
use crate::sys::sync::Locked;

/// Told how many steps are done, how many there are, and which one just started.
pub type Progress = dyn Fn(usize, usize, &str) + Send + Sync;

pub(crate) struct Executor<'a> {
    pool: &'a Pool,
    store: &'a Store,
    /// The folder that programs run in.
    root: &'a Path,
    observer: Observer,
    history: History,
    started: Instant,
    /// A command that portable steps are prefixed with; dropped if it proves broken.
    pub launcher: Mutex<Option<Vec<PathBuf>>>,
    /// Variables that programs must not see.
    pub hidden_env: Vec<String>,
    pub progress: Option<&'a Progress>,
    /// Things that the user should know, though the build went through.
    pub notes: Mutex<Vec<String>>,
}

/// A graph whose products are in its folder.
#[derive(Debug)]
pub(crate) struct Finished {
    pub graph: Graph,
    pub steps: Vec<StepRecord>,
}

#[derive(Clone, Debug)]
pub(crate) struct StepRecord {
    pub label: Label,
    pub outcome: Outcome,
    /// Since the executor was made.
    pub start: Duration,
    pub duration: Duration,
    pub log: String,
    pub reads: Option<Reads>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Outcome {
    Cached,
    /// Taken from this other step.
    Shared(Label),
    /// With the reason.
    Ran(String),
}

impl<'a> Executor<'a> {
    /// `name` identifies the build, so that it can be compared with its last run.
    pub fn new(pool: &'a Pool, store: &'a Store, root: &'a Path, name: &str) -> Self {
        Self {
            pool,
            store,
            root,
            observer: Observer::new(root),
            history: History::load(store, name),
            started: Instant::now(),
            launcher: Mutex::default(),
            hidden_env: Vec::new(),
            progress: None,
            notes: Mutex::default(),
        }
    }

    /// Makes a graph for each job, and runs them all as one.
    pub fn run<T: Sync>(
        &self,
        jobs: &[T],
        graph: impl Fn(usize, &T) -> Result<Graph> + Sync,
    ) -> Result<Vec<Finished>> {
        let runs = self.pool.map(jobs, |index, job| Run::start(self, graph(index, job)?))?;
        let (mut tasks, mut owners) = (Vec::new(), Vec::new());
        for run in runs.iter().filter(|run| !run.is_complete()) {
            let first = tasks.len();
            for (index, step) in run.graph.steps.iter().enumerate() {
                let needs = run.graph.needs(step).into_iter().map(|need| first + need).collect();
                tasks.push(Task { needs, cost: step.cost });
                owners.push((run, first, index));
            }
        }
        let (done, steps) = (AtomicUsize::new(0), tasks.len());
        for task in 0..steps {
            let (run, _, index) = owners[task];
            if run.is_remembered_later(&run.graph.steps[index]) {
                tasks.push(Task { needs: vec![task], cost: 0 });
                owners.push(owners[task]);
            }
        }
        self.pool.run(&tasks, &|task, alone| {
            let (run, first, index) = owners[task];
            if task >= steps {
                return run.remember(self, index).map(|()| Turn::Done);
            }
            let announce = |label: &Label| {
                self.progress
                    .iter()
                    .for_each(|tell| tell(done.load(Ordering::Relaxed), steps, &label.to_string()));
            };
            Ok(match run.advance(self, index, alone, &announce)? {
                Turn::After(other) => Turn::After(first + other),
                Turn::Alone => Turn::Alone,
                Turn::Done => {
                    done.fetch_add(1, Ordering::Relaxed);
                    Turn::Done
                }
            })
        })?;
        Ok(runs.into_iter().map(Run::finish).collect())
    }

    /// Hashes a large tool ahead of its first use.
    pub fn prefetch(&self, tool: &Path) {
        self.observer.tool(tool, self.store);
    }

    fn note(&self, note: String) {
        self.notes.locked().push(note);
    }
}

impl Drop for Executor<'_> {
    fn drop(&mut self) {
        self.history.save(self.store);
        self.store.trim();
    }
}
