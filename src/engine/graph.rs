//! Work as data: programs to run, and the files that connect them.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::sys::digest::Digest;

/// Steps that share one temporary folder. Files are named relative to it.
#[derive(Debug, Default)]
pub(crate) struct Graph {
    pub folder: PathBuf,
    /// Files that are in the folder before any step runs.
    pub given: Vec<String>,
    /// Each step comes after those that it needs.
    pub steps: Vec<Step>,
    /// The files that the caller wants.
    pub products: Vec<String>,
    /// Whether the outputs record where the sources are and when they were saved.
    pub located: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    pub label: Label,
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Not part of the key: what matters of it belongs in `facts`.
    pub env: Arc<Vec<(OsString, OsString)>>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Programs and large fixed files that it depends on, besides `program`.
    pub tools: Vec<PathBuf>,
    /// Other files outside the folder that it is known to read.
    pub files: Vec<PathBuf>,
    /// Anything else that decides its outputs.
    pub facts: Vec<(&'static str, Digest)>,
    /// Set if it reports the files that it read.
    pub discovery: Option<Discovery>,
    /// Text in an input that makes it read files it does not report, so that it is never cached.
    pub volatile_if: Option<&'static str>,
    pub shortcuts: Vec<Shortcut>,
    /// Writes the last output, from the folder, once the program has run.
    pub finish: Option<fn(&Path) -> String>,
    /// A guess at its duration, for ordering only.
    pub cost: u64,
    /// Its outputs do not depend on the names of its files.
    pub nameless: bool,
    /// Its outputs are large and quick to remake, so only their hashes are stored.
    pub transient: bool,
    /// It reads nothing outside the folder, so a launcher may cache it or run it elsewhere.
    pub portable: bool,
    /// It is reported only if its program had to run.
    pub quiet: bool,
}

/// What a step is called in messages and reports.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Label {
    pub group: String,
    pub subject: String,
    pub action: &'static str,
    pub target: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Discovery {
    pub depfile: String,
    pub parse: fn(&str) -> Vec<String>,
    pub source: String,
    /// The folders in which it looks for files.
    pub search: Arc<Vec<String>>,
}

/// A way to get a step's outputs without running it: from an earlier step's, in the same order.
#[derive(Clone, Debug)]
pub(crate) struct Shortcut {
    pub from: usize,
    /// It applies only if each pair of files has equal content.
    pub when_equal: Vec<(String, String)>,
    /// It does not apply if an input holds this text.
    pub unless: Option<&'static str>,
    /// Text to replace, once, in the first output.
    pub rewrite: Option<(String, String)>,
}

impl Graph {
    /// The steps that must finish before `step` can be decided on.
    pub fn needs(&self, step: &Step) -> Vec<usize> {
        let compared = step.shortcuts.iter().flat_map(|s| &s.when_equal).flat_map(|(a, b)| [a, b]);
        step.inputs.iter().chain(compared).filter_map(|file| self.producer(file)).collect()
    }

    pub fn producer(&self, file: &str) -> Option<usize> {
        self.steps.iter().position(|step| step.outputs.iter().any(|output| output == file))
    }

    /// How the folder appears in arguments, up to the name of a file.
    pub fn prefix(&self) -> String {
        format!("{}/", self.folder.display())
    }
}

impl Step {
    /// Its arguments without the temporary folder, which differs on every run.
    pub fn stable_args(&self, prefix: &str) -> Vec<String> {
        let stable = |arg: &String| match arg.split_once(prefix) {
            Some((before, _)) if self.nameless => format!("{before}@"),
            _ => arg.replace(prefix.trim_end_matches('/'), "@"),
        };
        self.args.iter().map(stable).collect()
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.action, self.subject)?;
        self.target.iter().try_for_each(|target| write!(f, " for {target}"))
    }
}
