//! The limit on compilers that all calls of one user share on a machine.
//!
//! A slot is a lock on one byte of a file, so the kernel frees it however its process ends. A call
//! waits in line for its first slot and keeps that to its end. It takes further ones only while they
//! are free and nobody waits. So no call waits while it holds what another needs to finish.

use std::path::Path;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use super::{JOBS, worker};
use crate::engine::schedule::SharedLimit;
use crate::error::{Error, Result};
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::locks::ByteLocks;
use crate::sys::machine::memory_is_short;
use crate::sys::sync::Locked;

/// How often the first in line looks for a free slot. The others sleep in the kernel.
const SLOT_POLL: Duration = Duration::from_millis(2);
const MEMORY_POLL: Duration = Duration::from_millis(100);
const MOST_JOBS: usize = 4096;

pub(super) struct Slots {
    /// Opened by the worker. Its parent would share the locks, and may be stopped while it has them.
    locks: LazyLock<ByteLocks>,
    /// The build's own limit if it has a lower one, then the machine's. All calls wait in this order.
    limits: Mutex<Vec<Limit>>,
}

struct Limit {
    /// The byte that the first in line holds. The slots follow it.
    line: u64,
    count: usize,
    held: Vec<u64>,
}

impl Slots {
    pub fn new(env: &Env) -> Result<Self> {
        let machine = match env.get(JOBS) {
            None => std::thread::available_parallelism().map_or(1, usize::from),
            Some(text) => {
                let count = text.parse().ok().filter(|count| (1..=MOST_JOBS).contains(count));
                count.ok_or_else(|| {
                    Error::config(format!("{JOBS} is `{text}`"))
                        .help(format!("set it to a number from 1 to {MOST_JOBS}"))
                })?
            }
        };
        let build = build_limit(env).filter(|limit| limit.count < machine);
        let limits = build.into_iter().chain([Limit::new("the machine", machine)]).collect();
        Ok(Self {
            locks: LazyLock::new(|| ByteLocks::open("gpu-build-jobs")),
            limits: Mutex::new(limits),
        })
    }

    /// Waits for `wanted` slots, or for all if there are fewer. Returns how many that is.
    pub fn wait_for(&self, wanted: usize) -> usize {
        let mut limits = self.limits.locked();
        if limits.iter().any(|limit| limit.held.len() < wanted.min(limit.count)) {
            for limit in limits.iter_mut() {
                limit.keep_only(0, &self.locks);
            }
            for limit in limits.iter_mut() {
                limit.wait_for(wanted, &self.locks);
            }
        }
        wanted.min(limits[0].count)
    }

    pub fn wait_for_memory(&self) {
        while !self.has_memory() {
            std::thread::sleep(MEMORY_POLL);
        }
    }

    /// While memory is short, only the call with the machine's lowest slot starts compilers.
    fn has_memory(&self) -> bool {
        let limits = self.limits.locked();
        let comes_later = |machine: &Limit| {
            let lowest = machine.held.iter().min();
            lowest.is_some_and(|&own| self.locks.others_hold(machine.line + 1..own))
        };
        !(limits.last().is_some_and(comes_later) && memory_is_short())
    }
}

impl SharedLimit for Slots {
    fn admits(&self, running: usize, alone: bool) -> bool {
        if alone {
            self.wait_for(MOST_JOBS);
            true
        } else if running == 0 {
            self.has_memory()
        } else {
            self.limits.locked().iter_mut().all(|limit| limit.try_for(running + 1, &self.locks))
        }
    }

    fn keep_only(&self, running: usize) {
        for limit in self.limits.locked().iter_mut() {
            limit.keep_only(running.max(1), &self.locks);
        }
    }
}

impl Limit {
    /// Calls share it if they give the same `name` and `count`.
    fn new(name: &str, count: usize) -> Self {
        let digest = Digest::of(format!("{name} {count}"));
        let place = digest.as_ref()[..5].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        Self { line: place * (MOST_JOBS as u64 + 1), count, held: Vec::new() }
    }

    fn wait_for(&mut self, wanted: usize, locks: &ByteLocks) {
        locks.lock(self.line);
        while !self.take(wanted.min(self.count), locks) {
            std::thread::sleep(SLOT_POLL);
        }
        locks.unlock(self.line);
    }

    fn try_for(&mut self, wanted: usize, locks: &ByteLocks) -> bool {
        let somebody_waits = || locks.others_hold(self.line..self.line + 1);
        // A call gives up its further slots as their jobs end, if others have none yet.
        !somebody_waits() && self.take(wanted, locks)
    }

    /// Takes free slots, and says whether it then has `wanted`.
    fn take(&mut self, wanted: usize, locks: &ByteLocks) -> bool {
        for slot in self.line + 1..=self.line + self.count as u64 {
            if self.held.len() < wanted && !self.held.contains(&slot) && locks.try_lock(slot) {
                self.held.push(slot);
            }
        }
        self.held.len() >= wanted
    }

    fn keep_only(&mut self, count: usize, locks: &ByteLocks) {
        for slot in self.held.drain(count.min(self.held.len())..) {
            locks.unlock(slot);
        }
    }
}

/// The `-j` of Cargo or make. Their jobservers do not see to it: a build script may start many calls
/// on one token, and make hides its jobserver from most commands.
fn build_limit(env: &Env) -> Option<Limit> {
    let count = |text: &str| text.parse().ok().filter(|&count| count > 0);
    if let Some(jobs) = env.get("NUM_JOBS").as_deref().and_then(count) {
        // All build scripts of one build have their folders in this one.
        let out_dir = env.path("OUT_DIR").unwrap_or_default();
        let build = out_dir.ancestors().nth(2).unwrap_or(Path::new(""));
        return Some(Limit::new(&format!("cargo in {}", build.display()), jobs));
    }
    let flags = env.get("MAKEFLAGS")?;
    let options = flags.split(' ').take_while(|word| *word != "--");
    let jobs = options.filter_map(|word| count(word.strip_prefix("-j")?)).last()?;
    // A jobserver's named pipe tells builds apart. Otherwise each has its own process group.
    let pipe = flags.split(' ').find(|word| word.starts_with("--jobserver-auth=fifo:"));
    let name = pipe.map_or_else(|| format!("make in {}", worker::group()), str::to_owned);
    Some(Limit::new(&name, jobs))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// A call in a build of `jobs` that no other test knows, on a large machine.
    fn call(build: &str, jobs: &str) -> Slots {
        let out_dir = format!("/{build}-{}/crate/out", std::process::id());
        let env = Env::from_pairs([(JOBS, "4000"), ("NUM_JOBS", jobs), ("OUT_DIR", &out_dir)]);
        let slots = Slots::new(&env).unwrap();
        slots.wait_for(1);
        slots
    }

    #[test]
    fn calls_of_one_build_share_its_slots_and_a_call_that_ends_frees_its_own() {
        let (first, second, elsewhere) = (call("a", "3"), call("a", "3"), call("b", "3"));
        assert!(first.admits(1, false));
        assert!(!first.admits(2, false) && !second.admits(1, false));
        assert!(elsewhere.admits(2, false));
        first.keep_only(0);
        assert!(second.admits(1, false) && !second.admits(2, false));
        drop(first);
        assert!(second.admits(2, false));
    }

    #[test]
    fn two_calls_that_each_want_every_slot_both_get_their_turn() {
        std::thread::scope(|scope| {
            for slots in [call("c", "2"), call("c", "2")] {
                scope.spawn(move || assert_eq!(slots.wait_for(5), 2));
            }
        });
    }
}
