//! Turns Ctrl-C and its kin into a flag, so that a build can clean up before it dies.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::error::{Error, ErrorKind, Result};
use crate::sys::sync::Locked;

static RECEIVED: AtomicI32 = AtomicI32::new(0);
/// The number of live guards, and the signals that the first one took over.
static GUARDS: Mutex<(usize, Vec<i32>)> = Mutex::new((0, Vec::new()));

/// Defers fatal signals while it lives. Declare it before whatever must be dropped first.
#[derive(Debug)]
pub struct DeferSignals(());

impl DeferSignals {
    /// Starts deferring.
    pub fn start() -> Self {
        let mut guards = GUARDS.locked();
        if guards.0 == 0 {
            guards.1 = os::defer();
        }
        guards.0 += 1;
        Self(())
    }
}

impl Drop for DeferSignals {
    fn drop(&mut self) {
        let mut guards = GUARDS.locked();
        guards.0 -= 1;
        if guards.0 == 0 {
            os::give_back(&guards.1);
        }
    }
}

/// Fails once a signal has come.
pub fn check() -> Result<()> {
    match RECEIVED.load(Ordering::SeqCst) {
        0 => Ok(()),
        _ => Err(Error::new(ErrorKind::Interrupted, "interrupted")),
    }
}

#[cfg(unix)]
pub use self::os::forward_to_group;

/// If a signal ended a child, ends this process with it too, so that our parent sees the cause.
pub fn die_like(#[cfg_attr(not(unix), allow(unused))] child: std::process::ExitStatus) {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&child) {
        use rustix::process::{Resource, Rlimit, setrlimit};

        // A core dump of ours would replace the child's.
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        // SAFETY: this restores the default action, and raising a signal touches no memory.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

#[cfg(unix)]
mod os {
    use super::{AtomicI32, Ordering, RECEIVED};

    static GROUP: AtomicI32 = AtomicI32::new(0);

    extern "C" fn note(signal: libc::c_int) {
        RECEIVED.store(signal, Ordering::SeqCst);
    }

    extern "C" fn forward(signal: libc::c_int) {
        // SAFETY: a handler may call kill, which touches no memory.
        unsafe { libc::kill(-GROUP.load(Ordering::SeqCst), signal) };
    }

    pub fn defer() -> Vec<i32> {
        take_over(note)
    }

    /// From now on, these signals go to that process group in place of this process.
    pub fn forward_to_group(group: i32) {
        GROUP.store(group, Ordering::SeqCst);
        take_over(forward);
    }

    /// Leaves alone a signal that the program ignores or handles itself.
    fn take_over(handler: extern "C" fn(libc::c_int)) -> Vec<i32> {
        // SAFETY: a zeroed sigaction is valid, and both handlers are safe inside a signal.
        let take = |&signal: &i32| unsafe {
            let mut current: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut current) == 0
                && current.sa_sigaction == libc::SIG_DFL
                && libc::signal(signal, handler as *const () as libc::sighandler_t) != libc::SIG_ERR
        };
        [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().filter(take).collect()
    }

    pub fn give_back(signals: &[i32]) {
        for &signal in signals {
            // SAFETY: this restores the default action that `take_over` found.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        if let received @ 1.. = RECEIVED.swap(0, Ordering::SeqCst) {
            // SAFETY: raising a signal touches no memory. The parent then sees the true cause.
            unsafe { libc::raise(received) };
        }
    }
}

/// The console ends every attached process itself; the next build removes the temporary files.
#[cfg(not(unix))]
mod os {
    pub fn defer() -> Vec<i32> {
        Vec::new()
    }

    pub fn give_back(_: &[i32]) {}
}
