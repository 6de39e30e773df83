//! Job tokens, which Cargo or make hands out through its jobserver.
//!
//! A process starts with one token, the implicit one. Each further job needs one from the server.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use jobserver::{Acquired, Client, HelperThread};

#[derive(Clone)]
pub(super) struct Jobserver {
    client: Client,
    /// Shared, since a build script may run several builds on threads of its own.
    implicit_in_use: Arc<AtomicBool>,
}

impl Jobserver {
    pub fn new(client: Client) -> Self {
        Self { client, implicit_in_use: Arc::default() }
    }

    /// The one that this process was started under.
    pub fn inherited() -> Option<Self> {
        static INHERITED: OnceLock<Option<Jobserver>> = OnceLock::new();
        let connect = || {
            // SAFETY: it runs once, and checks that the descriptors in the environment are pipes.
            let found = unsafe { Client::from_env_ext(true) };
            found.client.ok().map(Self::new)
        };
        INHERITED.get_or_init(connect).clone()
    }
}

/// The tokens that one run of a pool holds. Dropping them hands them back.
pub(super) struct Tokens {
    implicit_in_use: Arc<AtomicBool>,
    has_implicit: bool,
    acquired: Vec<Acquired>,
    /// Waits for the server, so that the scheduling thread need not.
    helper: Option<HelperThread>,
    is_waiting: bool,
}

impl Tokens {
    /// `deliver` is called, on another thread, with each token that was asked for.
    pub fn new(
        jobserver: &Jobserver,
        deliver: impl FnMut(io::Result<Acquired>) + Send + 'static,
    ) -> Self {
        Self {
            implicit_in_use: Arc::clone(&jobserver.implicit_in_use),
            has_implicit: false,
            acquired: Vec::new(),
            helper: jobserver.client.clone().into_helper_thread(deliver).ok(),
            is_waiting: false,
        }
    }

    fn count(&self) -> usize {
        usize::from(self.has_implicit) + self.acquired.len()
    }

    /// Whether there is a token for one more job. If there is not, one is asked for.
    pub fn try_to_exceed(&mut self, running: usize) -> bool {
        if self.count() <= running && !self.has_implicit {
            self.has_implicit = !self.implicit_in_use.swap(true, Ordering::SeqCst);
        }
        if self.count() > running {
            return true;
        }
        if !self.is_waiting
            && let Some(helper) = &self.helper
        {
            helper.request_token();
            self.is_waiting = true;
        }
        false
    }

    pub fn receive(&mut self, token: Acquired) {
        self.acquired.push(token);
        self.is_waiting = false;
    }

    /// Hands back all but `needed`. The implicit one goes last, since no other process can use it.
    pub fn keep_only(&mut self, needed: usize) {
        self.acquired.truncate(needed.saturating_sub(usize::from(self.has_implicit)));
        if needed == 0 && self.has_implicit {
            self.has_implicit = false;
            self.implicit_in_use.store(false, Ordering::SeqCst);
        }
    }
}

impl Drop for Tokens {
    fn drop(&mut self) {
        self.keep_only(0);
    }
}
