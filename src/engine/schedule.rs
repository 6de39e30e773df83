//! Runs tasks in dependency order, longest chain first, one per job slot.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::{machine, process, signal};

/// How often signals and memory are looked at while nothing else happens.
const POLL: Duration = Duration::from_millis(40);

/// The part of a task that runs on a worker thread.
pub(super) type Job<'a, T> = Box<dyn FnOnce() -> Result<T> + Send + 'a>;

/// What tasks do. Both methods run on the scheduling thread, so their state needs no lock.
pub(super) trait Work<'a> {
    type Output: Send;

    fn start(&mut self, task: TaskId, alone: bool) -> Job<'a, Self::Output>;

    /// Must tell `queue` to finish or to retry the task, and may add more tasks.
    fn end(&mut self, task: TaskId, output: Self::Output, queue: &mut Queue);
}

/// The job slots of a build. This process owns one; any more come from `jobserver`, if there is one.
pub(crate) struct Pool {
    jobserver: Option<Jobserver>,
    limit: usize,
    memory_is_short: fn() -> bool,
}

enum Event {
    Token(std::io::Result<jobserver::Acquired>),
    Ended(TaskId),
}

impl Pool {
    /// With no `jobs`: the jobserver of Cargo or make, then `NUM_JOBS`, then every core.
    pub fn new(jobs: Option<usize>, env: &Env) -> Self {
        static INHERITED: OnceLock<Option<Jobserver>> = OnceLock::new();
        // SAFETY: it runs once, and checks that the descriptors named in the environment are pipes.
        let inherited = || unsafe { jobserver::Client::from_env_ext(true) }.client.ok();
        let jobserver = INHERITED
            .get_or_init(|| {
                Some(Jobserver { client: inherited()?, implicit_in_use: Arc::default() })
            })
            .clone();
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
        let mut queue = Queue::default();
        items.iter().for_each(|_| _ = queue.add(0, Vec::new()));
        let mut map = Map { work: &|index| work(index, &items[index]), results: BTreeMap::new() };
        self.run(&mut queue, &mut map)?;
        Ok(map.results.into_values().collect())
    }

    /// Runs until every task is finished. After an error it starts nothing new, but lets running
    /// tasks end, so that their results reach the cache.
    pub(super) fn run<'a, W: Work<'a>>(&self, queue: &mut Queue, work: &mut W) -> Result<()> {
        let (sender, events) = mpsc::channel();
        let supplier = self.jobserver.clone().and_then(|Jobserver { client, .. }| {
            let sender = sender.clone();
            client.into_helper_thread(move |token| drop(sender.send(Event::Token(token)))).ok()
        });
        let (mut tokens, mut awaiting_token) = (Vec::new(), false);
        let (mut exclusive, mut failure) = (false, None);
        std::thread::scope(|scope| {
            let mut workers = BTreeMap::new();
            loop {
                if let Err(interrupted) = signal::check() {
                    process::kill_all();
                    failure = Some(interrupted);
                }
                while let Some((task, alone)) = queue.peek().filter(|_| failure.is_none()) {
                    let running = workers.len();
                    let is_full = || running >= self.limit || (self.memory_is_short)();
                    if running > 0 && (alone || exclusive || is_full()) {
                        break;
                    }
                    let lacking = self.jobserver.as_ref().filter(|_| running >= tokens.len());
                    tokens.extend(lacking.and_then(Jobserver::implicit_token));
                    if lacking.is_some() && running >= tokens.len() {
                        if !std::mem::replace(&mut awaiting_token, true) {
                            supplier.iter().for_each(jobserver::HelperThread::request_token);
                        }
                        break;
                    }
                    queue.ready.pop();
                    exclusive = alone;
                    let (job, sender) = (work.start(task, alone), sender.clone());
                    let worker = scope.spawn(move || {
                        let output = catch_unwind(AssertUnwindSafe(job));
                        drop(sender.send(Event::Ended(task)));
                        output
                    });
                    workers.insert(task, worker);
                }
                // Dropping a token hands it back.
                tokens.sort_by_key(|token| !matches!(token, Token::Implicit(_)));
                tokens.truncate(workers.len());
                if workers.is_empty() && (failure.is_some() || queue.peek().is_none()) {
                    return failure.take().map_or_else(|| queue.check_finished(), Err);
                }
                match events.recv_timeout(POLL) {
                    Ok(Event::Token(Ok(token))) => {
                        tokens.push(Token::Acquired { _token: token });
                        awaiting_token = false;
                    }
                    Ok(Event::Ended(task)) => {
                        exclusive = false;
                        let output = workers.remove(&task).and_then(|w| w.join().ok()?.ok());
                        let bug =
                            || Err(Error::io("internal error in gpu-build; please report it"));
                        match output.unwrap_or_else(bug) {
                            Ok(output) => work.end(task, output, queue),
                            Err(error) => _ = failure.get_or_insert(error),
                        }
                    }
                    // A broken jobserver leaves us our own slot.
                    Ok(Event::Token(Err(_))) | Err(_) => {}
                }
            }
        })
    }
}

/// Tasks that each apply one function to their own number.
struct Map<'a, R> {
    work: &'a (dyn Fn(usize) -> Result<R> + Sync),
    results: BTreeMap<TaskId, R>,
}

impl<'a, R: Send> Work<'a> for Map<'a, R> {
    type Output = R;

    fn start(&mut self, task: TaskId, _: bool) -> Job<'a, R> {
        let work = self.work;
        Box::new(move || work(task.0))
    }

    fn end(&mut self, task: TaskId, result: R, queue: &mut Queue) {
        self.results.insert(task, result);
        queue.finish(task);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    fn pool(limit: usize) -> Pool {
        Pool { jobserver: None, limit, memory_is_short: || false }
    }

    fn with_tokens(client: &jobserver::Client) -> Pool {
        let jobserver = Jobserver { client: client.clone(), implicit_in_use: Arc::default() };
        Pool { jobserver: Some(jobserver), ..pool(usize::MAX) }
    }

    #[test]
    fn builds_on_several_threads_share_the_one_implicit_token() {
        let (pool, now) = (with_tokens(&jobserver::Client::new(0).unwrap()), AtomicUsize::new(0));
        let work = |_, _: &()| {
            now.fetch_add(1, SeqCst);
            std::thread::sleep(Duration::from_millis(10));
            Ok(now.fetch_sub(1, SeqCst))
        };
        std::thread::scope(|scope| {
            (0..3).for_each(|_| {
                _ = scope.spawn(|| assert_eq!(pool.map(&[(); 4], work).unwrap(), [1; 4]))
            });
        });
    }

    #[test]
    fn a_task_that_can_never_start_is_an_error() {
        let mut queue = Queue::default();
        let task = queue.add(1, Vec::new());
        queue.unblocked.clear();
        queue.retry_after(task, task);
        let result =
            pool(1).run(&mut queue, &mut Map { work: &|_| Ok(()), results: BTreeMap::new() });
        assert!(result.unwrap_err().to_string().contains("never ran"));
    }

    /// Each task waits until `expected` have been seen to run at once, or gives up.
    fn most_at_once(pool: &Pool, expected: usize) -> usize {
        let (now, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let work = |_, _: &()| {
            most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
            let waits = (0..500).map(|_| std::thread::sleep(Duration::from_millis(10)));
            waits.take_while(|()| most.load(SeqCst) < expected).for_each(drop);
            Ok(now.fetch_sub(1, SeqCst))
        };
        pool.map(&[(); 12], work).unwrap();
        most.into_inner()
    }

    #[test]
    fn the_longest_chain_starts_first() {
        let (mut queue, started) = (Queue::default(), AtomicUsize::new(0));
        for (cost, needs) in [(5, vec![]), (1, vec![]), (10, vec![TaskId(1)]), (7, vec![])] {
            queue.add(cost, needs);
        }
        let mut map = Map { work: &|_| Ok(started.fetch_add(1, SeqCst)), results: BTreeMap::new() };
        pool(1).run(&mut queue, &mut map).unwrap();
        assert_eq!(Vec::from_iter(map.results.into_values()), [3, 0, 1, 2]);
    }

    #[test]
    fn short_memory_leaves_one_task_running() {
        assert_eq!(most_at_once(&Pool { memory_is_short: || true, ..pool(4) }, 1), 1);
    }

    #[test]
    fn tokens_bound_the_tasks_and_all_come_back_even_after_an_error() {
        let client = jobserver::Client::new(2).unwrap();
        let pool = with_tokens(&client);
        assert_eq!((most_at_once(&pool, 3), client.available().unwrap()), (3, 2));
        // The error comes while both tokens are out.
        let all_running = std::sync::Barrier::new(3);
        let fail = |_, _: &()| Err::<(), _>(Error::config(format!("{:?}", all_running.wait())));
        assert!(pool.map(&[(); 8], fail).is_err());
        assert_eq!(client.available().unwrap(), 2);
    }
}
