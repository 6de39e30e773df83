//! Runs graphs of steps through the cache. It knows nothing of CUDA.

pub mod cause;
mod coordinate;
mod folder;
pub mod graph;
pub mod headers;
mod history;
mod key;
pub mod launch;
mod queue;
pub mod reads;
pub mod refused;
mod resolve;
pub mod schedule;
mod state;
pub mod store;
pub mod task;
#[cfg(test)]
mod tests;
mod tokens;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use self::coordinate::Coordinator;
use self::graph::{Graph, Label, Step};
use self::headers::{Doubt, HeaderTracker};
use self::history::History;
use self::launch::Runner;
use self::queue::Queue;
use self::reads::Reads;
use self::resolve::Resolver;
use self::schedule::Pool;
use self::state::GraphState;
use self::store::Store;
use crate::error::{IoContext, Result};

/// Told how many steps are done, how many there are, and which one just started.
pub type Progress = dyn Fn(usize, usize, &str) + Send + Sync;

pub(crate) struct Engine<'a> {
    pub progress: Option<&'a Progress>,
    pool: &'a Pool,
    resolver: Resolver<'a>,
    history: History,
    epoch: Instant,
}

/// A graph whose products are in its folder.
#[derive(Debug)]
pub(crate) struct Finished {
    /// The first of them.
    pub product: PathBuf,
    pub steps: Vec<StepRecord>,
}

#[derive(Debug)]
pub(crate) struct StepRecord {
    pub step: Arc<Step>,
    pub outcome: Provenance,
    /// When it ran, since the engine was made.
    pub span: Range<Duration>,
    pub log: String,
    pub reads: Option<Reads>,
    /// Why it cannot be cached.
    pub doubt: Option<Doubt>,
    /// Whether it ran out of memory, and was run again with nothing beside it.
    pub alone: bool,
}

/// A step that has left its outputs in its folder, or whose program has failed.
#[derive(Clone)]
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) struct Ended {
    pub step: Arc<Step>,
    pub exit_code: i32,
    pub log: String,
}

/// Where a step's outputs came from.
#[derive(Debug, PartialEq)]
pub(crate) enum Provenance {
    Cached,
    /// Taken from this other step.
    Shared(Label),
    /// With the reason.
    Ran(String),
}

impl<'a> Engine<'a> {
    /// `name` identifies the build, so that it can be compared with its last run.
    pub fn new(pool: &'a Pool, store: &'a Store, runner: Runner<'a>, name: &str) -> Self {
        let headers = HeaderTracker::new(runner.root);
        let resolver = Resolver { store, headers, runner, ended: Mutex::default() };
        let history = History::load(store, name);
        Self { progress: None, pool, resolver, history, epoch: Instant::now() }
    }

    /// What it has learnt about headers so far.
    pub fn headers(&self) -> &HeaderTracker {
        &self.resolver.headers
    }

    /// How far it came, for after an error.
    #[cfg(feature = "cli")]
    pub fn ended(&self) -> Vec<Ended> {
        crate::sys::sync::Locked::locked(&self.resolver.ended).clone()
    }

    /// Makes a graph for each item, and runs them all as one. Each graph comes with a value for the
    /// caller. The `large_tools` are hashed meanwhile, since the first steps will need that.
    pub fn run<I: Sync, T: Send>(
        &mut self,
        items: &[I],
        large_tools: &[PathBuf],
        make_graph: impl Fn(usize, &I) -> Result<(Graph, T)> + Sync,
    ) -> Result<Vec<(Finished, T)>> {
        let resolver = &self.resolver;
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for tool in large_tools {
                    resolver.headers.tool(tool, resolver.store);
                }
            });
            let prepared = self.pool.map(items, |index, item| {
                let (graph, value) = make_graph(index, item)?;
                let state = GraphState::new(graph)?;
                Ok((state.recall(resolver), state, value))
            })?;

            let mut coordinator =
                Coordinator::new(resolver, &mut self.history, self.progress, self.epoch);
            let mut queue = Queue::default();
            let mut values = Vec::new();
            for (recalled, state, value) in prepared {
                values.push(value);
                if let Some((state, hits)) = recalled {
                    coordinator.add_recalled(state, hits);
                } else {
                    let folder = &state.folder.path;
                    std::fs::create_dir_all(folder).cannot("create", folder)?;
                    coordinator.add(state, &mut queue);
                }
            }
            self.pool.run(&mut queue, &mut coordinator)?;
            Ok(coordinator.finish()?.into_iter().zip(values).collect())
        })
    }
}

impl Drop for Engine<'_> {
    fn drop(&mut self) {
        self.history.save(self.resolver.store);
        self.resolver.store.trim();
    }
}
