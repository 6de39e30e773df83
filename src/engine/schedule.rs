//! Runs tasks in dependency order, longest chain first, one per job slot.

use std::collections::BinaryHeap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::sync::Locked;
use crate::sys::{machine, process, signal};

/// How often signals and memory are looked at while nothing else happens.
const POLL: Duration = Duration::from_millis(40);

/// A task may need only tasks that come before it.
#[derive(Clone, Debug, Default)]
pub(super) struct Task {
    pub needs: Vec<usize>,
    pub cost: u64,
}

/// How one attempt at a task ended.
pub(super) enum Turn {
    Done,
    /// Try again once that task is done.
    After(usize),
    /// Try again while nothing else runs.
    Alone,
}

/// The job slots of a build. This process owns one; any more come from `jobserver`, if there is one.
pub(crate) struct Pool {
    jobserver: Option<jobserver::Client>,
    limit: usize,
    memory_is_short: fn() -> bool,
}

enum Event {
    Token(std::io::Result<jobserver::Acquired>),
    Ended(usize, Result<Turn>),
}

impl Pool {
    /// With no `jobs`: the jobserver of Cargo or make, then `NUM_JOBS`, then every core.
    pub fn new(jobs: Option<usize>, env: &Env) -> Self {
        static INHERITED: OnceLock<Option<jobserver::Client>> = OnceLock::new();
        // SAFETY: it runs once, and checks that the descriptors named in the environment are pipes.
        let inherited = || unsafe { jobserver::Client::from_env_ext(true) }.client.ok();
        let jobserver = INHERITED.get_or_init(inherited).clone();
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let asked = jobs.or_else(|| env.untracked_text("NUM_JOBS")?.parse().ok());
        let limit = asked.unwrap_or_else(|| if jobserver.is_some() { usize::MAX } else { cores() });
        Self { jobserver, limit: limit.max(1), memory_is_short: machine::memory_is_short }
    }

    /// Applies `work` to each item in parallel.
    pub fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(usize, &T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let results = Mutex::new(Vec::from_iter(items.iter().map(|_| None)));
        self.run(&vec![Task::default(); items.len()], &|index, _| {
            let result = work(index, &items[index])?;
            results.locked()[index] = Some(result);
            Ok(Turn::Done)
        })?;
        Ok(std::mem::take(&mut *results.locked()).into_iter().flatten().collect())
    }

    /// Calls `work(task, is_alone)` until every task is done. After an error it starts nothing
    /// new, but lets running tasks finish, so that their results reach the cache.
    pub(super) fn run(
        &self,
        tasks: &[Task],
        work: &(dyn Fn(usize, bool) -> Result<Turn> + Sync),
    ) -> Result<()> {
        let mut queue = Queue::new(tasks);
        let (sender, events) = mpsc::channel();
        let mut supplier = self.jobserver.clone().filter(|_| tasks.len() > 1).and_then(|client| {
            let sender = sender.clone();
            client.into_helper_thread(move |token| drop(sender.send(Event::Token(token)))).ok()
        });
        let (mut tokens, mut awaiting_token) = (Vec::new(), false);
        let (mut running, mut exclusive, mut failure) = (0, false, None);
        std::thread::scope(|scope| {
            loop {
                if let Err(interrupted) = signal::check() {
                    process::kill_all();
                    failure = Some(interrupted);
                }
                while let Some((task, alone)) = queue.peek().filter(|_| failure.is_none()) {
                    if running > 0
                        && (alone || exclusive || running >= self.limit || (self.memory_is_short)())
                    {
                        break;
                    }
                    if self.jobserver.is_some() && running > tokens.len() {
                        if let Some(supplier) = supplier.as_ref().filter(|_| !awaiting_token) {
                            supplier.request_token();
                            awaiting_token = true;
                        }
                        break;
                    }
                    queue.ready.pop();
                    (running, exclusive) = (running + 1, alone);
                    let sender = sender.clone();
                    scope.spawn(move || {
                        let bug =
                            |_| Err(Error::io("internal error in gpu-build; please report it"));
                        let turn = catch_unwind(AssertUnwindSafe(|| work(task, alone)))
                            .unwrap_or_else(bug);
                        drop(sender.send(Event::Ended(task, turn)));
                    });
                }
                // Dropping a token hands it back.
                tokens.truncate(running.saturating_sub(1));
                if running == 0 {
                    return failure.take().map_or(Ok(()), Err);
                }
                match events.recv_timeout(POLL) {
                    Ok(Event::Token(Ok(token))) => {
                        tokens.push(token);
                        awaiting_token = false;
                    }
                    // A broken jobserver leaves us our own slot.
                    Ok(Event::Token(Err(_))) => supplier = None,
                    Ok(Event::Ended(task, turn)) => {
                        (running, exclusive) = (running - 1, false);
                        match turn {
                            Ok(turn) => queue.ended(task, turn),
                            Err(error) => _ = failure.get_or_insert(error),
                        }
                    }
                    Err(_) => {}
                }
            }
        })
    }
}

/// Which tasks may start.
struct Queue {
    /// The cost of the longest chain that starts at each task.
    chain: Vec<u64>,
    waiting_for: Vec<usize>,
    dependants: Vec<Vec<usize>>,
    done: Vec<bool>,
    /// By `(alone, chain, earliest first)`.
    ready: BinaryHeap<(bool, u64, std::cmp::Reverse<usize>)>,
}

impl Queue {
    fn new(tasks: &[Task]) -> Self {
        let mut queue = Self {
            chain: tasks.iter().map(|task| task.cost).collect(),
            waiting_for: tasks.iter().map(|task| task.needs.len()).collect(),
            dependants: vec![Vec::new(); tasks.len()],
            done: vec![false; tasks.len()],
            ready: BinaryHeap::new(),
        };
        for (index, task) in tasks.iter().enumerate().rev() {
            for &need in &task.needs {
                queue.chain[need] = queue.chain[need].max(tasks[need].cost + queue.chain[index]);
                queue.dependants[need].push(index);
            }
            if task.needs.is_empty() {
                queue.push(index, false);
            }
        }
        queue
    }

    fn push(&mut self, task: usize, alone: bool) {
        self.ready.push((alone, self.chain[task], std::cmp::Reverse(task)));
    }

    fn peek(&self) -> Option<(usize, bool)> {
        self.ready.peek().map(|&(alone, _, task)| (task.0, alone))
    }

    fn ended(&mut self, task: usize, turn: Turn) {
        match turn {
            Turn::Alone => self.push(task, true),
            Turn::After(other) if self.done[other] => self.push(task, false),
            Turn::After(other) => {
                self.waiting_for[task] = 1;
                self.dependants[other].push(task);
            }
            Turn::Done => {
                self.done[task] = true;
                for dependant in std::mem::take(&mut self.dependants[task]) {
                    self.waiting_for[dependant] -= 1;
                    if self.waiting_for[dependant] == 0 {
                        self.push(dependant, false);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn pool(limit: usize) -> Pool {
        Pool { jobserver: None, limit, memory_is_short: || false }
    }

    fn most_at_once(pool: &Pool) -> usize {
        let (now, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        pool.map(&[(); 12], |_, ()| {
            most.fetch_max(now.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(10));
            Ok(now.fetch_sub(1, Ordering::SeqCst))
        })
        .unwrap();
        most.into_inner()
    }

    #[test]
    fn the_longest_chain_starts_first() {
        let task = |needs: &[usize], cost| Task { needs: needs.to_vec(), cost };
        let order = Mutex::new(Vec::new());
        let tasks = [task(&[], 5), task(&[], 1), task(&[1], 10), task(&[], 7)];
        let record = |index, _| {
            order.locked().push(index);
            Ok(Turn::Done)
        };
        pool(1).run(&tasks, &record).unwrap();
        assert_eq!(*order.locked(), [1, 2, 3, 0]);
    }

    #[test]
    fn short_memory_leaves_one_task_running() {
        assert_eq!(most_at_once(&Pool { memory_is_short: || true, ..pool(4) }), 1);
    }

    #[test]
    fn tokens_bound_the_tasks_and_all_come_back_even_after_an_error() {
        let client = jobserver::Client::new(2).unwrap();
        let pool = Pool { jobserver: Some(client.clone()), ..pool(usize::MAX) };
        assert!(most_at_once(&pool) <= 3);
        let failed = pool
            .map(&[(); 8], |index, ()| if index == 4 { Err(Error::config("no")) } else { Ok(()) });
        assert!(failed.is_err());
        assert_eq!(client.available().unwrap(), 2);
    }
}
