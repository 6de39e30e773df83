//! Which jobs may start, and in which order: the longest chain first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::error::{Error, Result};

/// A job's position in its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobId(pub usize);

#[derive(Default)]
pub(super) struct Queue {
    entries: Vec<Entry>,
    /// Jobs that may start, but whose chains may still grow as more jobs are added.
    unblocked: Vec<JobId>,
    ready: BinaryHeap<Ready>,
}

#[derive(Default)]
struct Entry {
    cost: u64,
    /// The cost of the longest chain that starts here.
    chain: u64,
    /// The unfinished jobs that it waits for.
    needs: Vec<JobId>,
    dependants: Vec<JobId>,
    finished: bool,
}

/// A job that may start. The greatest goes first, so the order of the fields matters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ready {
    /// Whether nothing else may run beside it.
    pub alone: bool,
    chain: u64,
    id: Reverse<JobId>,
}

impl Ready {
    pub fn id(self) -> JobId {
        self.id.0
    }
}

impl Queue {
    pub fn add(&mut self, cost: u64, mut needs: Vec<JobId>) -> JobId {
        let id = JobId(self.entries.len());
        needs.retain(|need| !self.entries[need.0].finished);
        for need in &needs {
            self.entries[need.0].dependants.push(id);
        }
        if needs.is_empty() {
            self.unblocked.push(id);
        }
        self.entries.push(Entry { cost, needs, ..Entry::default() });
        self.lengthen(id, 0);
        id
    }

    /// The cost of the longest chain that waits for the job.
    pub fn waiting_for(&self, id: JobId) -> u64 {
        let entry = &self.entries[id.0];
        entry.chain - entry.cost
    }

    /// Notes that a chain of this cost waits for the job.
    pub fn lengthen(&mut self, id: JobId, waiting: u64) {
        let entry = &mut self.entries[id.0];
        let chain = entry.cost + waiting;
        if chain > entry.chain {
            entry.chain = chain;
            for need in entry.needs.clone() {
                self.lengthen(need, chain);
            }
        }
    }

    pub fn finish(&mut self, id: JobId) {
        self.entries[id.0].finished = true;
        for dependant in std::mem::take(&mut self.entries[id.0].dependants) {
            let needs = &mut self.entries[dependant.0].needs;
            if let Some(at) = needs.iter().position(|&need| need == id) {
                needs.swap_remove(at);
            }
            if needs.is_empty() {
                self.unblocked.push(dependant);
            }
        }
    }

    /// Runs the job again once `other` has finished.
    pub fn retry_after(&mut self, id: JobId, other: JobId) {
        if self.entries[other.0].finished {
            self.unblocked.push(id);
        } else {
            self.entries[id.0].needs.push(other);
            self.entries[other.0].dependants.push(id);
        }
    }

    /// Runs the job again while nothing else runs.
    pub fn retry_alone(&mut self, id: JobId) {
        self.ready.push(Ready { alone: true, chain: 0, id: Reverse(id) });
    }

    /// The job to start next.
    pub fn peek(&mut self) -> Option<Ready> {
        for id in self.unblocked.drain(..) {
            let chain = self.entries[id.0].chain;
            self.ready.push(Ready { alone: false, chain, id: Reverse(id) });
        }
        self.ready.peek().copied()
    }

    /// Takes out the job that `peek` gave.
    pub fn pop(&mut self) {
        self.ready.pop();
    }

    pub fn check_finished(&self) -> Result<()> {
        let count = self.entries.iter().filter(|entry| !entry.finished).count();
        if count == 0 {
            return Ok(());
        }
        Err(Error::io(format!("{count} steps wait for each other, and never ran")).help(
            "this is a fault in gpu-build: please report it, and set GPU_BUILD_ENGINE=nvcc meanwhile",
        ))
    }
}
