//! Work as data: steps to run, and the files that connect them.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::cause::Cause;
pub(crate) use super::folder::Folder;
use super::headers::HeaderScope;
use super::refused::Refused;
use super::task::Task;
use crate::error::Result;
use crate::sys::digest::Digest;

/// Steps that share one temporary folder.
#[derive(Debug)]
pub(crate) struct Graph {
    pub folder: Folder,
    /// Files that are in the folder before any step runs.
    pub given: Vec<String>,
    /// Each step comes after those that it needs.
    pub steps: Vec<Step>,
    /// The files that the caller wants.
    pub products: Vec<String>,
}

/// A step's position in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StepId(pub usize);

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub label: Label,
    pub program: Program,
    pub args: Vec<String>,
    /// Not part of the key: a variable that can change the outputs belongs in `depends_on` too.
    pub env: Arc<Vec<(OsString, OsString)>>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub depends_on: Dependencies,
    pub caching: Caching,
    pub shortcuts: Vec<Shortcut>,
    /// Set if an error from its program refuses the step, and does not fail the build.
    pub trial: Option<Trial>,
    pub follow_up: Option<FollowUp>,
    /// A guess at its milliseconds, for ordering only.
    pub cost: u64,
    pub report: Reporting,
}

#[derive(Clone, Debug)]
pub(crate) enum Program {
    External(PathBuf),
    Task(Arc<Task>),
}

/// What decides a step's outputs, besides its program, its arguments and its inputs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dependencies {
    /// Programs and large fixed files.
    pub tools: Vec<PathBuf>,
    /// Other files outside the folder that it is known to read.
    pub files: Vec<PathBuf>,
    /// Set if it reports the headers that it read.
    pub headers: Option<HeaderSearch>,
    /// Anything else.
    pub facts: Vec<(Cause, Digest)>,
}

/// How a step's outputs may be kept.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Caching {
    /// They do not depend on the names of its files, so its key leaves those out.
    pub ignores_names: bool,
    /// They are large and quick to remake, so only their hashes are stored.
    pub transient: bool,
    /// It reads nothing outside the folder, so a launcher may cache it or run it elsewhere.
    pub portable: bool,
    /// Many graphs have the very same step. One runs it, and the others wait for its result.
    pub common: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Reporting {
    /// It is left out of the report unless it had to run a program, or has a log.
    pub quiet: bool,
    /// What `--explain` adds to the reason for running it.
    pub note: Option<String>,
    /// Its log is for the standard error stream, so it fails if it writes to the other.
    pub is_stderr: bool,
    /// The output that takes what its program prints, which is then not shown.
    pub log_file: Option<String>,
    /// It is a task whose log holds a compiler's messages. Other tasks log figures.
    pub relays_messages: bool,
}

/// When a program's step is refused.
#[derive(Clone, Debug)]
pub(crate) struct Trial {
    pub refusal: Refused,
    /// If set, what the program prints is not shown, and a log that this rejects is an error.
    pub accepts_log: Option<fn(&str) -> bool>,
}

/// What a step is called in messages and reports.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Label {
    pub group: String,
    pub subject: String,
    pub action: &'static str,
    pub target: Option<String>,
    /// Which part of its subject it works on, from 1.
    pub part: Option<usize>,
}

/// How a step finds headers, and how it reports them.
#[derive(Clone, Debug)]
pub(crate) struct HeaderSearch {
    pub depfile: String,
    pub parse: fn(&str) -> Vec<String>,
    /// The files in the folder that hold its text with the macros expanded.
    pub texts: Vec<String>,
    pub scope: Arc<HeaderScope>,
}

/// A way to get a step's outputs without running it: by copying another step's, in their order.
#[derive(Clone, Debug)]
pub(crate) struct Shortcut {
    /// An output of the other step.
    pub from: String,
    /// It applies only if each pair of files has equal content.
    pub when_equal: Vec<(String, String)>,
    /// It does not apply if one of those files holds this text.
    pub unless: Option<&'static str>,
    /// Text to replace, once, in the first output.
    pub rewrite: Option<(String, String)>,
}

/// Steps that can be planned only once a step has ended.
#[derive(Clone)]
pub(crate) struct FollowUp {
    /// The files that they make for steps that are in the graph already.
    pub promises: Vec<String>,
    /// Plans them if the step made its outputs, which are then in the folder.
    pub next: Option<Arc<Planner>>,
    /// Plans them if it was refused. They may also make its outputs in its place.
    pub fallback: Arc<Fallback>,
}

pub(crate) type Planner = dyn Fn() -> Result<Vec<Step>> + Send + Sync;
pub(crate) type Fallback = dyn Fn(&Refused) -> Result<Vec<Step>> + Send + Sync;

impl Graph {
    pub fn new(folder: PathBuf, product: &str) -> Self {
        let folder = Folder { path: folder, records_location: false };
        Self { folder, given: Vec::new(), steps: Vec::new(), products: vec![product.to_owned()] }
    }
}

impl Step {
    pub fn new(label: Label, program: Program) -> Self {
        let (inputs, outputs) = match &program {
            Program::Task(task) => (task.inputs.clone(), task.outputs.clone()),
            Program::External(_) => Default::default(),
        };
        Self {
            label,
            program,
            args: Vec::new(),
            env: Arc::default(),
            inputs,
            outputs,
            depends_on: Dependencies::default(),
            caching: Caching::default(),
            shortcuts: Vec::new(),
            trial: None,
            follow_up: None,
            cost: 0,
            report: Reporting::default(),
        }
    }

    pub fn quiet(mut self) -> Self {
        self.report.quiet = true;
        self
    }

    pub fn transient(mut self) -> Self {
        self.caching.transient = true;
        self
    }

    pub fn noting(mut self, note: String) -> Self {
        self.report.note = Some(note);
        self
    }

    /// Whether its log is for the user to read.
    pub fn prints_messages(&self) -> bool {
        self.report.relays_messages || matches!(self.program, Program::External(_))
    }

    /// Its arguments without the temporary folder, which differs on every run.
    pub fn stable_args(&self, folder: &Folder) -> Vec<String> {
        let prefix = folder.arg("");
        let stable = |arg: &String| match arg.split_once(&prefix) {
            Some((before, _)) if self.caching.ignores_names => format!("{before}@"),
            _ => arg.replace(prefix.trim_end_matches('/'), "@"),
        };
        self.args.iter().map(stable).collect()
    }

    /// The same program's step in a graph whose folder is one above its own. `subfolder` ends with a slash.
    pub fn moved_into(mut self, subfolder: &str) -> Self {
        let mut files = Vec::from_iter(self.inputs.iter_mut().chain(&mut self.outputs));
        if let Some(search) = &mut self.depends_on.headers {
            files.extend(&mut search.texts);
            files.push(&mut search.depfile);
        }
        for file in files {
            file.insert_str(0, subfolder);
        }
        self
    }

    /// Has a program's step use another name for one of the folder's files.
    pub fn rename(&mut self, folder: &Folder, old: &str, new: &str) {
        folder.rename_in(&mut self.args, old, new);
        let mut files = Vec::from_iter(self.inputs.iter_mut().chain(&mut self.outputs));
        for Shortcut { from, when_equal, .. } in &mut self.shortcuts {
            files.push(from);
            files.extend(when_equal.iter_mut().flat_map(|(own, other)| [own, other]));
        }
        files.extend(self.depends_on.headers.iter_mut().flat_map(|search| &mut search.texts));
        for file in files.into_iter().filter(|file| *file == old) {
            new.clone_into(file);
        }
    }

    /// The steps that come after it. `refused` says why it has no outputs, if it has none.
    pub(super) fn plan_follow_up(&self, refused: Option<&Refused>) -> Result<Vec<Self>> {
        match (&self.follow_up, refused) {
            (Some(FollowUp { fallback, .. }), Some(why)) => fallback(why),
            (Some(FollowUp { next: Some(next), .. }), None) => next(),
            _ => Ok(Vec::new()),
        }
    }

    /// The files that must exist before it can be looked up, copied or run.
    pub(super) fn needs(&self) -> impl Iterator<Item = &String> {
        let compared = self.shortcuts.iter().flat_map(|shortcut| &shortcut.when_equal);
        self.inputs.iter().chain(compared.flat_map(|(a, b)| [a, b]))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.action, self.subject)?;
        if let Some(part) = self.part {
            write!(f, " (part {part})")?;
        }
        if let Some(target) = &self.target {
            write!(f, " for {target}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for FollowUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.promises.fmt(f)
    }
}
