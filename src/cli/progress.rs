//! Shows which step is running: as a bar on a terminal, and not at all elsewhere.

use indicatif::{ProgressBar, ProgressStyle};

#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template(
            "{prefix:>12.cyan.bold} [{bar:24}] {pos}/{len} {wide_msg}",
        );
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        Self(ProgressBar::new(0).with_style(style).with_prefix("Kernels"))
    }

    pub fn show(&self, done: usize, total: usize, step: &str) {
        self.0.update(|state| {
            state.set_len(total as u64);
            state.set_pos(done as u64);
        });
        self.0.set_message(step.to_owned());
    }

    /// Runs `print` with the bar out of its way.
    pub fn pause(&self, print: impl FnOnce()) {
        if self.0.length() == Some(0) { print() } else { self.0.suspend(print) }
    }

    pub fn finish(&self) {
        self.0.finish_and_clear();
    }
}
