//! One of nvcc's own steps, and the means to make the steps that stand in for it.

use std::fmt::Display;
use std::fs;

use serde::de::DeserializeOwned;

use super::refusal::Refusal;
use crate::arch::CudaVersion;
use crate::engine::graph::{Folder, Step, Trial};
use crate::engine::task::{Files, Stop, Task};
use crate::error::{Error, IoContext, Result};
use crate::nvcc::dryrun::value;
use crate::nvcc::steps::StepTemplate;

/// The cost of work whose length is not known yet. A source's size says little: one line may
/// instantiate hundreds of kernels. Such work is taken to be long, so all that leads to it goes
/// first, and steps of known length fill the end of the build.
pub(super) const UNKNOWN_COST: u64 = 600_000;

#[derive(Clone)]
pub(super) struct NvccStep {
    pub step: Step,
    pub template: StepTemplate,
    pub folder: Folder,
    pub release: CudaVersion,
}

impl NvccStep {
    /// The name for a file that no other step's stand-ins use.
    pub fn file(&self, name: impl Display) -> String {
        format!("{}.{name}", self.step.outputs[0])
    }

    /// Such a name for each of `count` parts.
    pub fn files(&self, count: usize, extension: &str) -> Vec<String> {
        (0..count).map(|index| self.file(format!("{index}.{extension}"))).collect()
    }

    pub fn task(&self, task: Task) -> Step {
        self.template.task(task, self.step.label.target.clone()).quiet()
    }

    /// The same command, refused for `why` if it fails or if `accepts_log` rejects what it prints.
    pub fn on_trial(&self, why: Refusal, accepts_log: Option<fn(&str) -> bool>) -> Step {
        let trial = Some(Trial { refusal: why.cached(), accepts_log });
        Step { trial, shortcuts: Vec::new(), ..self.step.clone() }
    }

    /// The file of the folder that one of its options names.
    pub fn named_file<'a>(&'a self, option: &'a str) -> Option<&'a str> {
        value(&self.step.args, option)?.strip_prefix(&self.folder.arg(""))
    }

    /// The preprocessed text that a front end reads.
    pub fn preprocessed(&self) -> &String {
        let inputs = &self.step.inputs;
        inputs.iter().find(|file| file.ends_with(".ii")).unwrap_or(&inputs[0])
    }
}

/// Gives an option its value, adding it in front if it is not there.
pub(super) fn set_option(args: &mut Vec<String>, option: &str, value: String) {
    match args.iter().position(|arg| arg == option).filter(|at| at + 1 < args.len()) {
        Some(at) => args[at + 1] = value,
        None => _ = args.splice(0..0, [option.to_owned(), value]),
    }
}

/// Copies each of the first files of `from` to the name at its place in `to`.
pub(super) fn copy(from: Vec<String>, to: Vec<String>) -> Task {
    Task::new("copy", from, to, |files| {
        for (from, to) in files.inputs.iter().zip(files.outputs) {
            fs::copy(files.folder.join(from), files.folder.join(to))
                .cannot("write", to.as_ref())?;
        }
        Ok(())
    })
}

/// One of a task's inputs.
pub(super) fn text(files: &Files<'_>, input: usize) -> Result<String, Stop> {
    String::from_utf8(files.read(input)?).map_err(|_| Refusal::NotUtf8.into())
}

pub(super) fn read_json<T: DeserializeOwned>(folder: &Folder, file: &str) -> Result<T> {
    serde_json::from_slice(&folder.read(file)?)
        .map_err(|cause| Error::io(format!("cannot read {file}: {cause}")))
}
