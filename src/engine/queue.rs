//! Which jobs may start, and in which order: the longest chain first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TaskId(usize);

/// Which tasks may start.
#[derive(Default)]
pub(super) struct Queue {
    tasks: Vec<Task>,
    /// Tasks that may start, but whose chains may still grow as more tasks are added.
    unblocked: Vec<TaskId>,
    /// By `(alone, chain, earliest first)`.
    ready: BinaryHeap<(bool, u64, Reverse<TaskId>)>,
}

#[derive(Default)]
struct Task {
    cost: u64,
    /// The cost of the longest chain that starts here.
    chain: u64,
    needs: Vec<TaskId>,
    dependants: Vec<TaskId>,
    finished: bool,
}

impl Queue {
    pub fn add(&mut self, cost: u64, mut needs: Vec<TaskId>) -> TaskId {
        let id = TaskId(self.tasks.len());
        needs.retain(|need| !self.tasks[need.0].finished);
        needs.iter().for_each(|need| self.tasks[need.0].dependants.push(id));
        self.unblocked.extend(needs.is_empty().then_some(id));
        self.tasks.push(Task { cost, needs, ..Task::default() });
        self.lengthen(id, 0);
        id
    }

    /// Notes that a chain of this cost waits for the task.
    fn lengthen(&mut self, id: TaskId, waiting: u64) {
        let task = &mut self.tasks[id.0];
        let chain = task.cost + waiting;
        if chain > task.chain {
            task.chain = chain;
            task.needs.clone().into_iter().for_each(|need| self.lengthen(need, chain));
        }
    }

    pub fn finish(&mut self, id: TaskId) {
        self.tasks[id.0].finished = true;
        for dependant in std::mem::take(&mut self.tasks[id.0].dependants) {
            let needs = &mut self.tasks[dependant.0].needs;
            if let Some(at) = needs.iter().position(|&need| need == id) {
                needs.swap_remove(at);
            }
            self.unblocked.extend(needs.is_empty().then_some(dependant));
        }
    }

    pub fn retry_after(&mut self, id: TaskId, other: TaskId) {
        if self.tasks[other.0].finished {
            return self.unblocked.push(id);
        }
        self.tasks[id.0].needs.push(other);
        self.tasks[other.0].dependants.push(id);
    }

    /// Runs the task again while nothing else runs.
    pub fn retry_alone(&mut self, id: TaskId) {
        self.ready.push((true, 0, Reverse(id)));
    }

    fn check_finished(&self) -> Result<()> {
        match self.tasks.iter().filter(|task| !task.finished).count() {
            0 => Ok(()),
            count => Err(Error::io(format!("{count} steps wait for each other, and never ran"))
                .help(
                    "this is a fault in gpu-build: please report it, and set \
                     GPU_BUILD_ENGINE=nvcc meanwhile",
                )),
        }
    }

    fn peek(&mut self) -> Option<(TaskId, bool)> {
        let ranked =
            self.unblocked.drain(..).map(|id| (false, self.tasks[id.0].chain, Reverse(id)));
        self.ready.extend(ranked);
        self.ready.peek().map(|&(alone, _, Reverse(id))| (id, alone))
    }
}
