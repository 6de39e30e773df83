//! What became of each call, in a file that all calls under one `exec` append to.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::reason::Reason;
use crate::sys::env::Env;
use crate::sys::text::join;

/// The variable that names the file. Nothing is written unless that exists.
pub const VARIABLE: &str = "GPU_BUILD_EXEC_LOG";

/// One call: a line of JSON.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub subject: String,
    pub outcome: Outcome,
    /// Ours, which must not mix with the compilers' messages.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Outcome {
    /// No compiler ran.
    Hit,
    Compiled(Vec<StepThatRan>),
    PassedOn(Reason),
    /// Its source has an error, or its output was not what it asked for. This has the error's message.
    Failed(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct StepThatRan {
    pub name: String,
    pub reason: String,
}

impl Entry {
    pub fn append(&self, env: &Env) {
        let Some(path) = env.untracked(VARIABLE) else { return };
        if let (Ok(mut file), Ok(line)) =
            (File::options().append(true).open(path), serde_json::to_string(self))
        {
            // One write, so that the lines of calls that end together do not mix.
            let _ = file.write_all((line + "\n").as_bytes());
        }
    }
}

/// The calls of one `exec`, in the order in which they were settled.
pub struct Journal(Vec<Entry>);

impl Journal {
    /// A line that a killed call cut short is left out.
    pub fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap_or_default();
        let lines = bytes.split(|&byte| byte == b'\n');
        Self(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    /// One line, such as `nvcc: 31 calls, 26 hits, 2 compiled, 3 passed on`.
    pub fn summary(&self) -> String {
        let (mut hits, mut compiled, mut passed_on) = (0, 0, 0);
        for entry in &self.0 {
            match entry.outcome {
                Outcome::Hit => hits += 1,
                Outcome::Compiled(_) | Outcome::Failed(_) => compiled += 1,
                Outcome::PassedOn(_) => passed_on += 1,
            }
        }
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let (calls, hits) = (counted(self.0.len(), "call"), counted(hits, "hit"));
        format!("nvcc: {calls}, {hits}, {compiled} compiled, {passed_on} passed on")
    }

    /// Lines that say why each call was not a hit.
    pub fn explanation(&self) -> String {
        let mut text = String::new();
        for Entry { subject, outcome, .. } in &self.0 {
            match outcome {
                Outcome::Hit => {}
                Outcome::Compiled(steps) => {
                    text += &format!("compiled {subject}\n");
                    for same in steps.chunk_by(|a, b| a.reason == b.reason) {
                        let names =
                            same.iter().map(|it| it.name.replace(&format!(" {subject}"), ""));
                        text += &format!("  ran {}: {}\n", join(names, ", "), same[0].reason);
                    }
                }
                Outcome::PassedOn(reason) => text += &format!("passed on {subject}: {reason}\n"),
                Outcome::Failed(message) => text += &format!("failed {subject}: {message}\n"),
            }
        }
        text
    }

    /// Each distinct one.
    pub fn warnings(&self) -> Vec<String> {
        let distinct = BTreeSet::from_iter(self.0.iter().flat_map(|entry| &entry.warnings));
        distinct.into_iter().cloned().collect()
    }
}
