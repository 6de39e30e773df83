//! Runs a queue's jobs on worker threads, one for each job slot.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use super::queue::{JobId, Queue, Ready};
use super::tokens::{Jobserver, Tokens};
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::{machine, process, signal};

/// How often signals and memory are looked at while nothing else happens.
const POLL: Duration = Duration::from_millis(40);

/// What runs on a worker thread.
pub(super) type Job<'a, T> = Box<dyn FnOnce() -> Result<T> + Send + 'a>;

/// What jobs do. Both methods run on the scheduling thread, so their state needs no lock.
pub(super) trait Work<'a> {
    type Output: Send;

    fn start(&mut self, id: JobId, alone: bool) -> Job<'a, Self::Output>;

    /// Must tell `queue` to finish or to retry the job, and may add more jobs.
    fn end(&mut self, id: JobId, output: Self::Output, queue: &mut Queue);
}

/// A limit on the jobs of several processes together.
pub(crate) trait SharedLimit: Send + Sync {
    /// Whether one more job may start beside the `running` ones of this process. It is asked again
    /// until it agrees. For a job that must run `alone`, it may wait for the other processes.
    fn admits(&self, running: usize, alone: bool) -> bool;

    /// Gives the others all that `running` jobs do not need.
    fn keep_only(&self, running: usize);
}

/// The job slots of a build.
pub(crate) struct Pool {
    shared: Option<Arc<dyn SharedLimit>>,
    jobserver: Option<Jobserver>,
    limit: usize,
    memory_is_short: fn() -> bool,
}

enum Event {
    Token(std::io::Result<jobserver::Acquired>),
    Ended(JobId),
}

impl Pool {
    /// With no `jobs`: the jobserver of Cargo or make, then `NUM_JOBS`, then every core.
    pub fn new(jobs: Option<usize>, env: &Env) -> Self {
        let jobserver = Jobserver::inherited();
        let asked = jobs.or_else(|| env.untracked_text("NUM_JOBS")?.parse().ok());
        let limit = match (asked, &jobserver) {
            (Some(asked), _) => asked.max(1),
            (None, Some(_)) => usize::MAX,
            (None, None) => thread::available_parallelism().map_or(1, usize::from),
        };
        Self { shared: None, jobserver, limit, memory_is_short: machine::memory_is_short }
    }

    /// The same pool, which also keeps to `shared`.
    pub fn within(self, shared: Arc<dyn SharedLimit>) -> Self {
        Self { shared: Some(shared), ..self }
    }

    /// Applies `work` to each item in parallel.
    pub fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(usize, &T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut queue = Queue::default();
        for _ in items {
            queue.add(0);
        }
        let mut map = Map { work: &|index| work(index, &items[index]), results: BTreeMap::new() };
        self.run(&mut queue, &mut map)?;
        Ok(map.results.into_values().collect())
    }

    /// Runs until every job is finished. After an error it starts nothing new, but lets running
    /// jobs end, so that their results reach the cache.
    pub(super) fn run<'a, W: Work<'a>>(&self, queue: &mut Queue, work: &mut W) -> Result<()> {
        let (sender, events) = mpsc::channel();
        thread::scope(|scope| {
            let mut workers = Workers::new(self, sender);
            let mut failure = None;
            loop {
                if let Err(interrupted) = signal::check() {
                    process::kill_all();
                    failure = Some(interrupted);
                }
                while failure.is_none()
                    && let Some(next) = queue.peek()
                    && workers.have_room_for(next)
                {
                    queue.pop();
                    workers.spawn(scope, next, work.start(next.id(), next.alone));
                }
                workers.return_spare_tokens();
                if workers.running.is_empty() {
                    if let Some(error) = failure {
                        return Err(error);
                    }
                    if queue.peek().is_none() {
                        return queue.check_finished();
                    }
                }
                match events.recv_timeout(POLL) {
                    Ok(Event::Token(Ok(token))) => workers.receive(token),
                    Ok(Event::Ended(id)) => match workers.join(id) {
                        Ok(output) => work.end(id, output, queue),
                        Err(error) => failure = failure.or(Some(error)),
                    },
                    // A broken jobserver leaves us our own slot.
                    Ok(Event::Token(Err(_))) | Err(_) => {}
                }
            }
        })
    }
}

/// The jobs that are running, and the tokens that they hold.
struct Workers<'scope, T> {
    pool: &'scope Pool,
    events: Sender<Event>,
    running: BTreeMap<JobId, ScopedJoinHandle<'scope, Result<T>>>,
    one_runs_alone: bool,
    tokens: Option<Tokens>,
}

impl<'scope, T: Send + 'scope> Workers<'scope, T> {
    fn new(pool: &'scope Pool, events: Sender<Event>) -> Self {
        let tokens = pool.jobserver.as_ref().map(|jobserver| {
            let events = events.clone();
            Tokens::new(jobserver, move |token| drop(events.send(Event::Token(token))))
        });
        Self { pool, events, running: BTreeMap::new(), one_runs_alone: false, tokens }
    }

    fn have_room_for(&mut self, next: Ready) -> bool {
        let count = self.running.len();
        // One job may always run, or the build would never end.
        if count > 0 && (next.alone || self.one_runs_alone || count >= self.pool.limit) {
            return false;
        }
        self.pool.shared.as_ref().is_none_or(|shared| shared.admits(count, next.alone))
            && (count == 0 || !(self.pool.memory_is_short)())
            && self.tokens.as_mut().is_none_or(|tokens| tokens.try_to_exceed(count))
    }

    fn spawn(&mut self, scope: &'scope Scope<'scope, '_>, next: Ready, job: Job<'scope, T>) {
        let events = self.events.clone();
        let worker = scope.spawn(move || {
            let output = catch_unwind(AssertUnwindSafe(job));
            drop(events.send(Event::Ended(next.id())));
            output.unwrap_or_else(|_| Err(internal_error()))
        });
        self.running.insert(next.id(), worker);
        self.one_runs_alone = next.alone;
    }

    fn join(&mut self, id: JobId) -> Result<T> {
        self.one_runs_alone = false;
        let worker = self.running.remove(&id).ok_or_else(internal_error)?;
        worker.join().map_err(|_| internal_error())?
    }

    fn receive(&mut self, token: jobserver::Acquired) {
        if let Some(tokens) = &mut self.tokens {
            tokens.receive(token);
        }
    }

    fn return_spare_tokens(&mut self) {
        if let Some(tokens) = &mut self.tokens {
            tokens.keep_only(self.running.len());
        }
        if let Some(shared) = self.pool.shared.as_ref().filter(|_| !self.one_runs_alone) {
            shared.keep_only(self.running.len());
        }
    }
}

fn internal_error() -> Error {
    Error::io("internal error in gpu-build; please report it")
}

/// Jobs that each apply one function to their own number.
struct Map<'a, R> {
    work: &'a (dyn Fn(usize) -> Result<R> + Sync),
    results: BTreeMap<JobId, R>,
}

impl<'a, R: Send> Work<'a> for Map<'a, R> {
    type Output = R;

    fn start(&mut self, id: JobId, _: bool) -> Job<'a, R> {
        let work = self.work;
        Box::new(move || work(id.0))
    }

    fn end(&mut self, id: JobId, result: R, queue: &mut Queue) {
        self.results.insert(id, result);
        queue.finish(id);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    fn pool(limit: usize) -> Pool {
        Pool { shared: None, jobserver: None, limit, memory_is_short: || false }
    }

    fn with_tokens(client: &jobserver::Client) -> Pool {
        Pool { jobserver: Some(Jobserver::new(client.clone())), ..pool(usize::MAX) }
    }

    #[test]
    fn builds_on_several_threads_share_the_one_implicit_token() {
        let pool = with_tokens(&jobserver::Client::new(0).unwrap());
        let now = AtomicUsize::new(0);
        let work = |_, _: &()| {
            now.fetch_add(1, SeqCst);
            std::thread::sleep(Duration::from_millis(10));
            Ok(now.fetch_sub(1, SeqCst))
        };
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| assert_eq!(pool.map(&[(); 4], work).unwrap(), [1; 4]));
            }
        });
    }

    #[test]
    fn a_job_that_can_never_start_is_an_error() {
        let mut queue = Queue::default();
        let job = queue.add(1);
        queue.pop();
        queue.retry_after(job, job);
        let result =
            pool(1).run(&mut queue, &mut Map { work: &|_| Ok(()), results: BTreeMap::new() });
        assert!(result.unwrap_err().to_string().contains("never ran"));
    }

    /// Each job waits until `expected` have been seen to run at once, or gives up.
    fn most_at_once(pool: &Pool, expected: usize) -> usize {
        let now = AtomicUsize::new(0);
        let most = AtomicUsize::new(0);
        let work = |_, _: &()| {
            most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
            for _ in 0..500 {
                std::thread::sleep(Duration::from_millis(10));
                if most.load(SeqCst) >= expected {
                    break;
                }
            }
            Ok(now.fetch_sub(1, SeqCst))
        };
        pool.map(&[(); 12], work).unwrap();
        most.into_inner()
    }

    #[test]
    fn the_longest_chain_starts_first() {
        let mut queue = Queue::default();
        let started = AtomicUsize::new(0);
        let [_, short, long, _] = [5, 1, 10, 7].map(|cost| queue.add(cost));
        queue.wait(long, short);
        let mut map = Map { work: &|_| Ok(started.fetch_add(1, SeqCst)), results: BTreeMap::new() };
        pool(1).run(&mut queue, &mut map).unwrap();
        assert_eq!(Vec::from_iter(map.results.into_values()), [3, 0, 1, 2]);
    }

    #[test]
    fn short_memory_leaves_one_job_running() {
        assert_eq!(most_at_once(&Pool { memory_is_short: || true, ..pool(4) }, 1), 1);
    }

    #[test]
    fn tokens_bound_the_jobs_and_all_come_back_even_after_an_error() {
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
