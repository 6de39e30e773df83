//! Turns the steps of several graphs into the scheduler's jobs, and takes in their results.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::graph::{Folder, Program, Step, StepId};
use super::history::History;
use super::queue::{JobId, Queue};
use super::refused::Refused;
use super::resolve::{Attempt, Attempted, Made, Obtained, Resolved, Resolver};
use super::schedule::{Job, Work};
use super::state::GraphState;
use super::store::Outputs;
use super::{Ended, Finished, Progress, Provenance, StepRecord};
use crate::error::{Error, Result};
use crate::sys::digest::Digest;
use crate::sys::sync::Locked;

/// A step of one of the graphs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    graph: usize,
    step: StepId,
}

/// When a step ran, since the engine was made.
type Span = Range<Duration>;

pub(super) struct Coordinator<'a> {
    resolver: &'a Resolver<'a>,
    history: &'a mut History,
    progress: Option<&'a Progress>,
    epoch: Instant,
    graphs: Vec<GraphState>,
    records: BTreeMap<Place, StepRecord>,
    /// The job that makes each step's outputs.
    jobs: BTreeMap<Place, JobId>,
    /// The step that each job works on.
    places: BTreeMap<JobId, Place>,
    /// Jobs that only put a finished step in the cache.
    saves: BTreeMap<JobId, (Made, Span)>,
    /// The first job to start each common step, by its arguments and inputs.
    common: BTreeMap<Digest, JobId>,
    finished_steps: usize,
}

/// How a worker left a step.
pub(super) enum Turn {
    Resolved {
        resolved: Resolved,
        span: Span,
        follow_ups: Vec<Step>,
        alone: bool,
    },
    /// Its outputs are there, but not yet cached. Hashing a preprocessor's headers takes as long
    /// as running it, so the steps that wait for it start first.
    SaveLater(Made, Span),
    /// It did not run, since a step that it needs was refused.
    Skipped {
        why: Refused,
        follow_ups: Vec<Step>,
    },
    WaitFor(StepId),
    /// That job runs the same step for another graph.
    WaitForEqual(JobId),
    OutOfMemory,
}

impl<'a> Coordinator<'a> {
    pub fn new(
        resolver: &'a Resolver<'a>,
        history: &'a mut History,
        progress: Option<&'a Progress>,
        epoch: Instant,
    ) -> Self {
        Self {
            resolver,
            history,
            progress,
            epoch,
            graphs: Vec::new(),
            records: BTreeMap::new(),
            jobs: BTreeMap::new(),
            places: BTreeMap::new(),
            saves: BTreeMap::new(),
            common: BTreeMap::new(),
            finished_steps: 0,
        }
    }

    /// Adds a graph that the cache had whole.
    pub fn add_recalled(&mut self, state: GraphState, hits: Vec<(StepId, Resolved)>) {
        let graph = self.graphs.len();
        let now = self.epoch.elapsed();
        self.graphs.push(state);
        for (step, hit) in hits {
            self.record(Place { graph, step }, hit, now..now, false);
        }
    }

    pub fn add(&mut self, state: GraphState, queue: &mut Queue) {
        let steps = state.ids();
        self.graphs.push(state);
        self.enqueue(self.graphs.len() - 1, steps, queue);
    }

    pub fn finish(self) -> Result<Vec<Finished>> {
        let mut finished = Vec::new();
        for state in &self.graphs {
            if let Some(Refused(why)) = state.refusal_among(&state.products) {
                let message = format!("a step was refused, and has no fallback: {why}");
                return Err(
                    Error::io(message).help("this is a fault in gpu-build: please report it")
                );
            }
            let product = state.folder.join(&state.products[0]);
            finished.push(Finished { product, steps: Vec::new() });
        }
        for (place, record) in self.records {
            if is_reported(&record) {
                finished[place.graph].steps.push(record);
            }
        }
        Ok(finished)
    }

    /// Adds the steps that come after the one that `job` has ended.
    fn follow_up(&mut self, job: JobId, steps: Vec<Step>, queue: &mut Queue) {
        if !steps.is_empty() {
            let graph = self.places[&job].graph;
            let added = self.graphs[graph].add(steps);
            self.enqueue(graph, added, queue);
            self.wait_for_inputs(queue.dependants(job), queue);
        }
    }

    fn enqueue(&mut self, graph: usize, steps: Vec<StepId>, queue: &mut Queue) {
        let mut jobs = Vec::new();
        for step in steps {
            let job = queue.add(self.graphs[graph].step(step).cost);
            self.jobs.insert(Place { graph, step }, job);
            self.places.insert(job, Place { graph, step });
            jobs.push(job);
        }
        self.wait_for_inputs(jobs, queue);
    }

    /// Has each job wait for the steps that now make its missing inputs.
    fn wait_for_inputs(&self, jobs: Vec<JobId>, queue: &mut Queue) {
        for job in jobs {
            let place = self.places[&job];
            for step in self.graphs[place.graph].blockers(place.step) {
                queue.wait(job, self.jobs[&Place { step, ..place }]);
            }
        }
    }

    fn record(&mut self, place: Place, resolved: Resolved, span: Span, alone: bool) {
        let state = &self.graphs[place.graph];
        let step = Arc::clone(state.step(place.step));
        let Resolved { fingerprint, outputs, reads, doubt, obtained } = resolved;
        let outcome = match obtained {
            Obtained::Cache => Provenance::Cached,
            Obtained::Copied(donor) => Provenance::Shared(state.step(donor).label.clone()),
            Obtained::Remade => Provenance::Ran("a later step needs its text".into()),
            Obtained::Ran => Provenance::Ran(self.history.explain(&step.label, &fingerprint)),
        };
        if !step.report.quiet {
            self.history.note(&step.label, &fingerprint);
        }
        let record = StepRecord { step, outcome, span, log: outputs.log, reads, doubt, alone };
        self.records.insert(place, record);
    }
}

fn is_reported(record: &StepRecord) -> bool {
    let is_of_interest = match record.step.program {
        Program::External(_) => matches!(record.outcome, Provenance::Ran(_)),
        Program::Task(_) => !record.log.is_empty(),
    };
    is_of_interest || !record.step.report.quiet
}

impl<'a> Work<'a> for Coordinator<'a> {
    type Output = Turn;

    fn start(&mut self, job: JobId, alone: bool) -> Job<'a, Turn> {
        let place = self.places[&job];
        let state = &self.graphs[place.graph];
        let step = Arc::clone(state.step(place.step));
        let folder = Arc::clone(&state.folder);
        let Self { resolver, progress, epoch, .. } = *self;
        if let Some((made, span)) = self.saves.remove(&job) {
            return Box::new(move || {
                let resolved = resolver.save(&step, &folder, made)?;
                Ok(Turn::Resolved { resolved, span, follow_ups: Vec::new(), alone })
            });
        }
        // A follow-up may have taken over the file that this step was waiting for.
        if let Some(&blocker) = state.blockers(place.step).first() {
            return Box::new(move || Ok(Turn::WaitFor(blocker)));
        }
        if let Some(why) = state.refusal_among(&step.inputs).cloned() {
            return Box::new(move || {
                let follow_ups = step.plan_follow_up(Some(&why))?;
                Ok(Turn::Skipped { why, follow_ups })
            });
        }
        let log_of = |step| Some(self.records.get(&Place { step, ..place })?.log.clone());
        let donors = state.donors(place.step, log_of);
        let inputs = state.inputs(place.step);
        if step.caching.common {
            let work = Digest::of_all([Digest::of_all(step.stable_args(&folder)), inputs]);
            let first = *self.common.entry(work).or_insert(job);
            if first != job && !self.records.contains_key(&self.places[&first]) {
                return Box::new(move || Ok(Turn::WaitForEqual(first)));
            }
        }
        let done = self.finished_steps;
        let total = self.jobs.len();
        Box::new(move || {
            let announce = || {
                if let Some(tell) = progress {
                    tell(done, total, &step.label.to_string());
                }
            };
            let attempt = Attempt { step: &step, folder: &folder, inputs, donors, alone };
            let turn = take_turn(resolver, attempt, &announce, epoch);
            resolver.ended.locked().extend(ended(step, &turn));
            turn
        })
    }

    fn end(&mut self, job: JobId, turn: Turn, queue: &mut Queue) {
        let place = self.places[&job];
        let state = &mut self.graphs[place.graph];
        match turn {
            Turn::WaitForEqual(first) => return queue.retry_after(job, first),
            Turn::WaitFor(step) => {
                return queue.retry_after(job, self.jobs[&Place { step, ..place }]);
            }
            Turn::OutOfMemory => return queue.retry_alone(job),
            Turn::SaveLater(made, span) => {
                state.publish(place.step, &made.outputs, None);
                let save = queue.add(0);
                self.places.insert(save, place);
                self.saves.insert(save, (made, span));
            }
            Turn::Resolved { resolved, span, follow_ups, alone } => {
                state.publish(place.step, &resolved.outputs, Some(resolved.fingerprint.key()));
                self.follow_up(job, follow_ups, queue);
                self.record(place, resolved, span, alone);
            }
            Turn::Skipped { why, follow_ups } => {
                state.publish(place.step, &Outputs::refused(why), None);
                self.follow_up(job, follow_ups, queue);
            }
        }
        let was_a_save = self.jobs[&place] != job;
        if !was_a_save {
            self.finished_steps += 1;
        }
        queue.finish(job);
    }
}

/// A worker's part: gets a step's outputs, and plans its follow-up.
fn take_turn(
    resolver: &Resolver<'_>,
    attempt: Attempt<'_>,
    announce: &dyn Fn(),
    epoch: Instant,
) -> Result<Turn> {
    let Attempt { step, folder, alone, .. } = attempt;
    let start = epoch.elapsed();
    let attempted = resolver.attempt(attempt, announce)?;
    let span = start..epoch.elapsed();
    let resolved = match attempted {
        Attempted::WaitFor(other) => return Ok(Turn::WaitFor(other)),
        Attempted::OutOfMemory => return Ok(Turn::OutOfMemory),
        Attempted::Made(made) if can_save_later(step, folder) && !alone => {
            return Ok(Turn::SaveLater(made, span));
        }
        Attempted::Made(made) => resolver.save(step, folder, made)?,
        Attempted::Cached(hit) => hit,
    };
    let follow_ups = step.plan_follow_up(resolved.outputs.refusal())?;
    Ok(Turn::Resolved { resolved, span, follow_ups, alone })
}

/// `None` if it has not ended, was refused, or failed without an exit code.
fn ended(step: Arc<Step>, turn: &Result<Turn>) -> Option<Ended> {
    let (exit_code, log) = match turn {
        Ok(
            Turn::Resolved { resolved: Resolved { outputs, .. }, .. }
            | Turn::SaveLater(Made { outputs, .. }, _),
        ) if outputs.refusal().is_none() => (0, outputs.log.as_str()),
        Ok(_) => return None,
        Err(error) => (error.exit_code?, error.diagnostics()),
    };
    Some(Ended { step, exit_code, log: log.to_owned() })
}

/// Whether it is a preprocessor that may hash its headers later. Where outputs record their sources'
/// places, later keys hold this step's, so it cannot wait.
fn can_save_later(step: &Step, folder: &Folder) -> bool {
    step.caching.transient && step.depends_on.headers.is_some() && !folder.records_location
}
