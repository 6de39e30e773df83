//! Job tokens, which Cargo or make hands out through its jobserver.

#[derive(Clone)]
struct Jobserver {
    client: jobserver::Client,
    /// Whether a pool is using the one token that the process was started with.
    implicit_in_use: Arc<AtomicBool>,
}

enum Token {
    Implicit(Arc<AtomicBool>),
    Acquired { _token: jobserver::Acquired },
}

impl Jobserver {
    fn implicit_token(&self) -> Option<Token> {
        let was_free = !self.implicit_in_use.swap(true, Ordering::SeqCst);
        was_free.then(|| Token::Implicit(Arc::clone(&self.implicit_in_use)))
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        if let Self::Implicit(in_use) = self {
            in_use.store(false, Ordering::SeqCst);
        }
    }
}
