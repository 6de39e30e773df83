//! Which jobs may start, and in which order: the longest chain first.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::error::{Error, Result};

/// A job's position in its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobId(pub usize);

#[derive(Default)]
pub(super) struct Queue {
    nodes: Vec<Node>,
    ready: BTreeSet<Ready>,
}

/// A job, with its edges.
#[derive(Default)]
struct Node {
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
    /// Adds a job that waits for nothing yet.
    pub fn add(&mut self, cost: u64) -> JobId {
        let id = JobId(self.nodes.len());
        self.nodes.push(Node { cost, chain: cost, ..Node::default() });
        self.ready.insert(self.place_in_line(id));
        id
    }

    /// Holds back a job that is not running until `other` has finished.
    pub fn wait(&mut self, id: JobId, other: JobId) {
        if self.nodes[other.0].finished || self.nodes[id.0].needs.contains(&other) {
            return;
        }
        self.ready.remove(&self.place_in_line(id));
        self.nodes[id.0].needs.push(other);
        self.nodes[other.0].dependants.push(id);
        self.lengthen(other, self.nodes[id.0].chain);
    }

    /// The jobs that wait for this one.
    pub fn dependants(&self, id: JobId) -> Vec<JobId> {
        self.nodes[id.0].dependants.clone()
    }

    /// Notes that a chain of this cost waits for the job.
    fn lengthen(&mut self, id: JobId, waiting: u64) {
        let chain = self.nodes[id.0].cost + waiting;
        if chain <= self.nodes[id.0].chain {
            return;
        }
        let is_ready = self.ready.remove(&self.place_in_line(id));
        self.nodes[id.0].chain = chain;
        if is_ready {
            self.ready.insert(self.place_in_line(id));
        }
        // With its needs taken out, this ends even if jobs wait for each other.
        let needs = std::mem::take(&mut self.nodes[id.0].needs);
        for &need in &needs {
            self.lengthen(need, chain);
        }
        self.nodes[id.0].needs = needs;
    }

    fn place_in_line(&self, id: JobId) -> Ready {
        Ready { alone: false, chain: self.nodes[id.0].chain, id: Reverse(id) }
    }

    pub fn finish(&mut self, id: JobId) {
        self.nodes[id.0].finished = true;
        for dependant in std::mem::take(&mut self.nodes[id.0].dependants) {
            let needs = &mut self.nodes[dependant.0].needs;
            needs.retain(|&need| need != id);
            if needs.is_empty() {
                self.ready.insert(self.place_in_line(dependant));
            }
        }
    }

    /// Runs the job again once `other` has finished.
    pub fn retry_after(&mut self, id: JobId, other: JobId) {
        self.ready.insert(self.place_in_line(id));
        self.wait(id, other);
    }

    /// Runs the job again while nothing else runs.
    pub fn retry_alone(&mut self, id: JobId) {
        self.ready.insert(Ready { alone: true, chain: 0, id: Reverse(id) });
    }

    /// The job to start next.
    pub fn peek(&self) -> Option<Ready> {
        self.ready.last().copied()
    }

    /// Takes out the job that `peek` gave.
    pub fn pop(&mut self) {
        self.ready.pop_last();
    }

    pub fn check_finished(&self) -> Result<()> {
        let count = self.nodes.iter().filter(|node| !node.finished).count();
        if count == 0 {
            return Ok(());
        }
        Err(Error::io(format!("{count} steps wait for each other, and never ran")).help(
            "this is a fault in gpu-build: please report it, and set GPU_BUILD_ENGINE=nvcc meanwhile",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(mut queue: Queue) -> Vec<JobId> {
        let mut order = Vec::new();
        while let Some(next) = queue.peek() {
            queue.pop();
            queue.finish(next.id());
            order.push(next.id());
        }
        order
    }

    #[test]
    fn a_ready_job_moves_up_when_a_long_one_comes_to_wait_for_it() {
        let mut queue = Queue::default();
        let [quick, middling] = [1, 50].map(|cost| queue.add(cost));
        assert_eq!(queue.peek().map(Ready::id), Some(middling));
        let long = queue.add(100);
        queue.wait(long, quick);
        assert_eq!(order(queue), [quick, long, middling]);
    }

    #[test]
    fn a_job_that_is_retried_lends_its_chain_to_the_one_in_its_way() {
        let mut queue = Queue::default();
        let [quick, middling, long] = [1, 50, 100].map(|cost| queue.add(cost));
        queue.pop();
        queue.retry_after(long, quick);
        assert_eq!(order(queue), [quick, long, middling]);
    }
}
