//! Turns the steps of several graphs into the scheduler's tasks, and takes in their results.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::graph::{Program, Step, StepId};
use super::history::History;
use super::resolve::{Attempt, Attempted, Made, Origin, Resolved, Resolver};
use super::schedule::{Job, Queue, TaskId, Work};
use super::state::GraphState;
use super::{Finished, Outcome, Progress, StepRecord};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GraphId(usize);

/// When a step ran, since the engine was made.
type Span = Range<Duration>;

pub(super) struct Coordinator<'a> {
    pub resolver: &'a Resolver<'a>,
    pub history: &'a mut History,
    pub progress: Option<&'a Progress>,
    pub epoch: Instant,
    pub graphs: Graphs,
}

#[derive(Default)]
pub(super) struct Graphs {
    states: Vec<GraphState>,
    records: BTreeMap<(GraphId, StepId), StepRecord>,
    tasks: BTreeMap<(GraphId, StepId), TaskId>,
    steps: BTreeMap<TaskId, (GraphId, StepId)>,
    /// Tasks that only put a finished step in the cache.
    saves: BTreeMap<TaskId, (Made, Span)>,
    finished_tasks: usize,
}

/// How a worker left a step.
pub(super) enum Turn {
    Resolved {
        resolved: Resolved,
        span: Span,
        follow_ups: Vec<Step>,
        alone: bool,
    },
    /// Hashing a preprocessor's headers takes as long as it does, so later steps start first.
    SaveLater(Made, Span),
    WaitFor(StepId),
    OutOfMemory,
}

impl Coordinator<'_> {
    /// Adds a graph that the cache had whole.
    pub fn add_recalled(&mut self, state: GraphState, hits: Vec<(StepId, Resolved)>) {
        let (graph, now) = (GraphId(self.graphs.states.len()), self.epoch.elapsed());
        self.graphs.states.push(state);
        hits.into_iter().for_each(|(id, hit)| self.record(graph, id, hit, now..now, false));
    }

    pub fn add(&mut self, state: GraphState, queue: &mut Queue) {
        let (graph, ids) = (GraphId(self.graphs.states.len()), state.ids());
        self.graphs.states.push(state);
        self.enqueue(graph, ids, queue);
    }

    pub fn finish(self) -> Vec<Finished> {
        let mut finished = Vec::from_iter(self.graphs.states.iter().map(|state| Finished {
            product: state.folder.join(&state.products[0]),
            steps: Vec::new(),
        }));
        for ((graph, id), record) in self.graphs.records {
            let step = self.graphs.states[graph.0].step(id);
            let is_of_interest = match step.program {
                Program::External(_) => matches!(record.outcome, Outcome::Ran(_)),
                Program::Builtin(_) => false,
                Program::Report(_) | Program::Task(_) => !record.log.is_empty(),
            };
            finished[graph.0].steps.extend((is_of_interest || !step.quiet).then_some(record));
        }
        finished
    }

    fn enqueue(&mut self, graph: GraphId, ids: Vec<StepId>, queue: &mut Queue) {
        for id in ids {
            let task =
                queue.add(self.graphs.states[graph.0].step(id).cost, self.blockers(graph, id));
            self.graphs.tasks.insert((graph, id), task);
            self.graphs.steps.insert(task, (graph, id));
        }
    }

    fn blockers(&self, graph: GraphId, id: StepId) -> Vec<TaskId> {
        let steps = self.graphs.states[graph.0].blockers(id).into_iter();
        steps.filter_map(|step| self.graphs.tasks.get(&(graph, step)).copied()).collect()
    }

    fn record(&mut self, graph: GraphId, id: StepId, resolved: Resolved, span: Span, alone: bool) {
        let state = &self.graphs.states[graph.0];
        let Resolved { fingerprint, outputs, reads, doubt, origin } = resolved;
        let (step, log) = (state.step(id), outputs.log);
        let outcome = match origin {
            Origin::Cache => Outcome::Cached,
            Origin::Copied(donor) => Outcome::Shared(state.step(donor).label.clone()),
            Origin::Remade => Outcome::Ran("a later step needs its text".into()),
            Origin::Ran => Outcome::Ran(self.history.explain(&step.label, &fingerprint)),
        };
        if !step.quiet {
            self.history.note(&step.label, &fingerprint);
        }
        let record = StepRecord { step: Arc::clone(step), outcome, span, log, reads, doubt, alone };
        self.graphs.records.insert((graph, id), record);
    }
}

impl<'a> Work<'a> for Coordinator<'a> {
    type Output = Turn;

    fn start(&mut self, task: TaskId, alone: bool) -> Job<'a, Turn> {
        let (graph, id) = self.graphs.steps[&task];
        let state = &self.graphs.states[graph.0];
        let (step, folder) = (Arc::clone(state.step(id)), Arc::clone(&state.folder));
        let Self { resolver, progress, epoch, .. } = *self;
        if let Some((made, span)) = self.graphs.saves.remove(&task) {
            return Box::new(move || {
                let resolved = resolver.save(&step, &folder, made)?;
                Ok(Turn::Resolved { resolved, span, follow_ups: Vec::new(), alone })
            });
        }
        // A follow-up may have taken over the file that this step was waiting for.
        if let Some(&blocker) = state.blockers(id).first() {
            return Box::new(move || Ok(Turn::WaitFor(blocker)));
        }
        let log = |donor| self.graphs.records.get(&(graph, donor)).map(|record| record.log.clone());
        let (inputs, donors) = (state.inputs(id), state.donors(id, log));
        let (done, total) = (self.graphs.finished_tasks, self.graphs.tasks.len());
        Box::new(move || {
            let (start, step, folder) = (epoch.elapsed(), &*step, &*folder);
            let announce =
                || progress.into_iter().for_each(|f| f(done, total, &step.label.to_string()));
            let attempt = Attempt { step, folder, inputs, donors, alone };
            let (attempted, span) = (resolver.attempt(attempt, &announce)?, start..epoch.elapsed());
            let resolved = match attempted {
                Attempted::WaitFor(other) => return Ok(Turn::WaitFor(other)),
                Attempted::OutOfMemory => return Ok(Turn::OutOfMemory),
                Attempted::Made(made) if step.transient && !folder.records_location && !alone => {
                    return Ok(Turn::SaveLater(made, span));
                }
                Attempted::Made(made) => resolver.save(step, folder, made)?,
                Attempted::Cached(hit) => hit,
            };
            let planned = step.follow_up.as_ref().map(|follow_up| (follow_up.plan)(folder));
            let follow_ups = planned.transpose()?.unwrap_or_default();
            Ok(Turn::Resolved { resolved, span, follow_ups, alone })
        })
    }

    fn end(&mut self, task: TaskId, turn: Turn, queue: &mut Queue) {
        let (graph, id) = self.graphs.steps[&task];
        let state = &mut self.graphs.states[graph.0];
        match turn {
            Turn::WaitFor(other) => {
                return queue.retry_after(task, self.graphs.tasks[&(graph, other)]);
            }
            Turn::OutOfMemory => return queue.retry_alone(task),
            Turn::SaveLater(made, span) => {
                state.publish(id, &made.outputs, None);
                let save = queue.add(0, Vec::new());
                self.graphs.steps.insert(save, (graph, id));
                self.graphs.saves.insert(save, (made, span));
            }
            Turn::Resolved { resolved, span, follow_ups, alone } => {
                state.publish(id, &resolved.outputs, Some(resolved.fingerprint.key()));
                let added = state.add(follow_ups);
                self.enqueue(graph, added, queue);
                self.record(graph, id, resolved, span, alone);
            }
        }
        self.graphs.finished_tasks += usize::from(self.graphs.tasks[&(graph, id)] == task);
        queue.finish(task);
    }
}
