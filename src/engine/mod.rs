//! Runs graphs of steps through the cache. It knows nothing of CUDA.

pub mod cause;
mod coordinate;
pub mod graph;
pub mod headers;
mod history;
mod key;
pub mod launch;
mod queue;
mod resolve;
pub mod schedule;
mod state;
pub mod store;
#[cfg(test)]
mod tests;
mod tokens;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::coordinate::Coordinator;
use self::graph::{Graph, Label, Step};
use self::headers::{Doubt, HeaderTracker, Reads};
use self::history::History;
use self::launch::Runner;
use self::resolve::Resolver;
use self::schedule::{Pool, Queue};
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
    pub outcome: Outcome,
    /// When it ran, since the engine was made.
    pub span: Range<Duration>,
    pub log: String,
    pub reads: Option<Reads>,
    /// Why it cannot be cached.
    pub doubt: Option<Doubt>,
    /// Whether it ran out of memory, and was run again with nothing beside it.
    pub alone: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Cached,
    /// Taken from this other step.
    Shared(Label),
    /// With the reason.
    Ran(String),
}

impl<'a> Engine<'a> {
    /// `name` identifies the build, so that it can be compared with its last run.
    pub fn new(pool: &'a Pool, store: &'a Store, runner: Runner<'a>, name: &str) -> Self {
        let resolver = Resolver { store, headers: HeaderTracker::new(runner.root), runner };
        let history = History::load(store, name);
        Self { progress: None, pool, resolver, history, epoch: Instant::now() }
    }

    /// Makes a graph for each job, and runs them all as one. Each graph comes with a value for the
    /// caller. The `large_tools` are hashed meanwhile, since the first steps will need that.
    pub fn run<J: Sync, T: Send>(
        &mut self,
        jobs: &[J],
        large_tools: &[PathBuf],
        graph: impl Fn(usize, &J) -> Result<(Graph, T)> + Sync,
    ) -> Result<Vec<(Finished, T)>> {
        let Self { resolver: ref resolver @ Resolver { store, .. }, pool, progress, epoch, .. } =
            *self;
        let hash = |tool: &Path| resolver.headers.tool(tool, store);
        std::thread::scope(|scope| {
            scope.spawn(move || large_tools.iter().for_each(|tool| _ = hash(tool)));
            let prepared = pool.map(jobs, |index, job| {
                let (graph, value) = graph(index, job)?;
                let state = GraphState::new(graph)?;
                Ok((state.recall(resolver), state, value))
            })?;
            let (history, graphs) = (&mut self.history, Default::default());
            let mut coordinator = Coordinator { resolver, history, progress, epoch, graphs };
            let (mut queue, mut values) = (Queue::default(), Vec::new());
            for (recalled, state, value) in prepared {
                values.push(value);
                if let Some((state, hits)) = recalled {
                    coordinator.add_recalled(state, hits);
                } else {
                    std::fs::create_dir_all(&state.folder.path)
                        .cannot("create", &state.folder.path)?;
                    coordinator.add(state, &mut queue);
                }
            }
            pool.run(&mut queue, &mut coordinator)?;
            Ok(coordinator.finish().into_iter().zip(values).collect())
        })
    }
}

impl Drop for Engine<'_> {
    fn drop(&mut self) {
        self.history.save(self.resolver.store);
        self.resolver.store.trim();
    }
}
