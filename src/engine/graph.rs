//! Work as data: steps to run, and the files that connect them.

use std::ffi::OsString;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cause::Cause;
use super::headers::HeaderScope;
use crate::error::{Error, IoContext, Result};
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

/// A graph's temporary folder. Steps name their inputs and outputs relative to it.
#[derive(Clone, Debug)]
pub(crate) struct Folder {
    pub path: PathBuf,
    /// Whether the outputs record where the sources are and when they were saved, as line tables do.
    pub records_location: bool,
}

/// A step's position in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StepId(pub usize);

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub label: Label,
    pub program: Program,
    pub args: Vec<String>,
    /// Not part of the key: a variable that can change the outputs belongs in `facts` too.
    pub env: Arc<Vec<(OsString, OsString)>>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Programs and large fixed files that it depends on, besides `program`.
    pub tools: Vec<PathBuf>,
    /// Other files outside the folder that it is known to read.
    pub files: Vec<PathBuf>,
    /// Anything else that decides its outputs.
    pub facts: Vec<(Cause, Digest)>,
    /// Set if it reports the headers that it read.
    pub headers: Option<HeaderSearch>,
    pub shortcuts: Vec<Shortcut>,
    pub follow_up: Option<FollowUp>,
    /// A guess at its duration, for ordering only.
    pub cost: u64,
    /// Its outputs do not depend on the names of its files, so its key leaves them out.
    pub ignores_names: bool,
    /// Its outputs are large and quick to remake, so only their hashes are stored.
    pub transient: bool,
    /// It reads nothing outside the folder, so a launcher may cache it or run it elsewhere.
    pub portable: bool,
    /// It is left out of the report unless it had to run a program, or has something to report.
    pub quiet: bool,
    /// If its program reports an error, its outputs are empty and the build goes on.
    pub may_fail: bool,
    /// If set, what its program prints is not shown. A log that this refuses counts as an error.
    pub accepts_log: Option<fn(&str) -> bool>,
    /// What `--explain` adds to the reason for running it.
    pub note: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Program {
    External(PathBuf),
    Task(Arc<dyn Task>),
}

/// A step that our own code carries out, with no program.
pub(crate) trait Task: fmt::Debug + Send + Sync {
    /// What reports call it.
    fn name(&self) -> &'static str;

    /// Roughly how many milliseconds it takes, for ordering only.
    fn cost(&self) -> u64 {
        20
    }

    /// The files in the folder that it reads.
    fn inputs(&self) -> Vec<String>;

    /// The files in the folder that it writes.
    fn outputs(&self) -> Vec<String>;

    /// Stands for those of its fields that are not the names of files.
    fn key(&self) -> Digest {
        Digest::of("")
    }

    /// Returns its log, which is cached and reported as a program's is.
    fn run(&self, folder: &Folder) -> Result<String>;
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

/// Steps that can be planned only once a step's outputs are in the folder.
#[derive(Clone)]
pub(crate) struct FollowUp {
    /// The files that they make for steps that are in the graph already. They may also make a
    /// file anew, if every step that reads it waits for this follow-up.
    pub promises: Vec<String>,
    pub plan: Arc<Planner>,
}

pub(crate) type Planner = dyn Fn(&Folder) -> Result<Vec<Step>> + Send + Sync;

impl Graph {
    pub fn new(folder: PathBuf, product: &str) -> Self {
        let folder = Folder { path: folder, records_location: false };
        Self { folder, given: Vec::new(), steps: Vec::new(), products: vec![product.to_owned()] }
    }
}

impl Folder {
    /// A file's path, as an argument.
    pub fn arg(&self, file: &str) -> String {
        format!("{}/{file}", self.path.display())
    }

    pub fn join(&self, file: impl AsRef<Path>) -> PathBuf {
        self.path.join(file)
    }

    /// Replaces one of its files with another, wherever that is an argument.
    pub fn rename_in(&self, args: &mut [String], old: &str, new: &str) {
        let old = self.arg(old);
        for arg in args.iter_mut().filter(|arg| **arg == old) {
            *arg = self.arg(new);
        }
    }

    pub fn read(&self, file: &str) -> Result<Vec<u8>> {
        fs::read(self.join(file)).cannot("read", file.as_ref())
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.join(file), content).cannot("write", file.as_ref())
    }

    pub fn write_json(&self, file: &str, value: &impl serde::Serialize) -> Result<()> {
        self.write(file, serde_json::to_vec(value).map_err(|cause| Error::io(cause.to_string()))?)
    }
}

impl Step {
    pub fn new(label: Label, program: Program) -> Self {
        let (inputs, outputs) = match &program {
            Program::Task(task) => (task.inputs(), task.outputs()),
            Program::External(_) => Default::default(),
        };
        Self {
            label,
            program,
            args: Vec::new(),
            env: Arc::default(),
            inputs,
            outputs,
            tools: Vec::new(),
            files: Vec::new(),
            facts: Vec::new(),
            headers: None,
            shortcuts: Vec::new(),
            follow_up: None,
            cost: 0,
            ignores_names: false,
            transient: false,
            portable: false,
            quiet: false,
            may_fail: false,
            accepts_log: None,
            note: None,
        }
    }

    /// Its arguments without the temporary folder, which differs on every run.
    pub fn stable_args(&self, folder: &Folder) -> Vec<String> {
        let prefix = folder.arg("");
        let stable = |arg: &String| match arg.split_once(&prefix) {
            Some((before, _)) if self.ignores_names => format!("{before}@"),
            _ => arg.replace(prefix.trim_end_matches('/'), "@"),
        };
        self.args.iter().map(stable).collect()
    }

    /// The same program's step in a graph whose folder is one above its own. `subfolder` ends with a slash.
    pub fn moved_into(mut self, subfolder: &str) -> Self {
        let mut files = Vec::from_iter(self.inputs.iter_mut().chain(&mut self.outputs));
        if let Some(search) = &mut self.headers {
            files.extend(&mut search.texts);
            files.push(&mut search.depfile);
        }
        for file in files {
            file.insert_str(0, subfolder);
        }
        self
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
