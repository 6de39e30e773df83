//! The kinds of step that nvcc runs, and what all steps of one source have in common.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::engine::cause::Cause;
use crate::engine::graph::{Label, Program, Step};
use crate::engine::task::Task;
use crate::sys::digest::Digest;

/// What a step runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Preprocessor,
    /// The device front end and optimiser, which writes PTX.
    Cicc,
    /// A cicc that nearly always copies the outputs of a twin, which ran ahead of it (`passes.rs`).
    CiccAfterTwin,
    Ptxas,
    Fatbinary,
    /// The host front end.
    Cudafe,
    HostCompiler,
    /// nvcc itself, for a whole file.
    Nvcc,
    /// nvcc itself, for a device link.
    Link,
    /// nvcc itself, to preprocess a source for typed bindings.
    TypesPreprocessor,
    /// Not nvcc's: a task of our own.
    Task,
}

impl Tool {
    pub fn of(words: &[String]) -> Option<Self> {
        let has = |flag: &str| words.iter().any(|word| word == flag);
        match Path::new(words.first()?).file_name()?.to_str()? {
            "cicc" => Some(Self::Cicc),
            "ptxas" => Some(Self::Ptxas),
            "fatbinary" => Some(Self::Fatbinary),
            "cudafe++" => Some(Self::Cudafe),
            _ if has("-E") && has("-D__NVCC__") => Some(Self::Preprocessor),
            _ if has("-c") && has("-x") => Some(Self::HostCompiler),
            _ => None,
        }
    }

    /// What reports call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Preprocessor => "preprocess",
            Self::Cicc | Self::CiccAfterTwin => "cicc",
            Self::Ptxas => "ptxas",
            Self::Fatbinary => "fatbinary",
            Self::Cudafe => "cudafe++",
            Self::HostCompiler => "host-compile",
            Self::Nvcc => "nvcc",
            Self::Link => "device-link",
            Self::TypesPreprocessor => "preprocess-types",
            Self::Task => "task",
        }
    }

    /// Roughly how many milliseconds it takes, guessed from the source's size.
    fn cost(self, source_size: u64) -> u64 {
        match self {
            Self::Cicc | Self::Nvcc | Self::Link => 500 + source_size / 5,
            Self::Ptxas | Self::Cudafe | Self::HostCompiler => 200 + source_size / 15,
            Self::Preprocessor | Self::TypesPreprocessor => 100,
            Self::Fatbinary | Self::Task => 20,
            Self::CiccAfterTwin => 0,
        }
    }
}

/// Whether a command preprocesses or compiles with the host compiler.
pub(crate) fn runs_host_compiler(words: &[String]) -> bool {
    matches!(Tool::of(words), Some(Tool::Preprocessor | Tool::HostCompiler))
}

/// Steps, each with what it runs.
pub(crate) type ToolSteps = Vec<(Tool, Step)>;

/// What all steps of one source have in common.
#[derive(Clone)]
pub(crate) struct StepTemplate {
    pub group: String,
    pub subject: String,
    pub source_size: u64,
    pub env: Arc<Vec<(OsString, OsString)>>,
    /// A hash of the variables that the tools read.
    pub variables: Digest,
}

impl StepTemplate {
    /// A step that runs `program`, yet to be given its arguments and files.
    pub fn step(&self, tool: Tool, program: PathBuf, target: Option<String>) -> Step {
        let step = self.any_step(tool.name(), Program::External(program), target);
        Step { cost: tool.cost(self.source_size), ..step }
    }

    pub fn task(&self, task: Task, target: Option<String>) -> Step {
        let Task { name, cost, .. } = task;
        Step { cost, ..self.any_step(name, Program::Task(Arc::new(task)), target) }
    }

    fn any_step(&self, action: &'static str, program: Program, target: Option<String>) -> Step {
        let label = Label {
            group: self.group.clone(),
            subject: self.subject.clone(),
            action,
            target,
            part: None,
        };
        let mut step = Step { env: Arc::clone(&self.env), ..Step::new(label, program) };
        step.depends_on.facts.push((Cause::Variables, self.variables));
        step
    }
}
