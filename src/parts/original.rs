//! One of nvcc's own steps, and the means to make the steps that stand in for it.

use std::fmt::Display;
use std::fs;
use std::sync::Arc;

use serde::Deserialize;

use crate::arch::CudaVersion;
use crate::engine::graph::{Folder, FollowUp, Step, Task};
use crate::error::{Error, IoContext, Result};
use crate::nvcc::dryrun::value;
use crate::nvcc::steps::StepTemplate;

#[derive(Clone)]
pub(super) struct Original {
    pub step: Step,
    pub template: StepTemplate,
    pub release: CudaVersion,
}

impl Original {
    /// The name for a file that no other step's stand-ins use.
    pub fn file(&self, name: impl Display) -> String {
        format!("{}.{name}", self.step.outputs[0])
    }

    /// Such a name for each of `count` parts.
    pub fn files(&self, count: usize, extension: &str) -> Vec<String> {
        (0..count).map(|index| self.file(format!("{index}.{extension}"))).collect()
    }

    pub fn result_or_refusal(&self, name: &str) -> Fallible {
        Fallible { result: self.file(name), refusal: self.file(format!("no-{name}")) }
    }

    pub fn task(&self, task: impl Task + 'static) -> Step {
        Step { quiet: true, ..self.template.task(task, self.step.label.target.clone()) }
    }

    /// `step`, after which `next` plans the steps that make what nvcc's own step would.
    pub fn then(
        &self,
        step: Step,
        next: impl Fn(&Self, &Folder) -> Result<Vec<Step>> + Send + Sync + 'static,
    ) -> Step {
        let original = self.clone();
        followed(step, self.step.outputs.clone(), move |folder| next(&original, folder))
    }

    /// The same tool on one part, yet to be given its arguments and files. If it
    /// fails, its outputs are empty.
    pub fn part(&self, index: usize, cost: u64) -> Step {
        let mut step = self.step.clone();
        step.label.part = Some(index + 1);
        step.shortcuts.clear();
        step.may_fail = true;
        step.cost = cost;
        step
    }

    /// The step that makes nvcc's outputs by copying these files, one for each.
    pub fn adopt(&self, files: Vec<String>) -> Step {
        self.copy(files, self.step.outputs.clone())
    }

    pub fn copy(&self, from: Vec<String>, to: Vec<String>) -> Step {
        self.task(Adopt { from, to })
    }

    /// The file of the folder that an option of nvcc's own step names.
    pub fn named_file<'a>(&'a self, option: &'a str, folder: &Folder) -> Option<&'a str> {
        value(&self.step.args, option)?.strip_prefix(&folder.arg(""))
    }

    /// The preprocessed text that a front end reads.
    pub fn preprocessed(&self) -> &String {
        let inputs = &self.step.inputs;
        inputs.iter().find(|file| file.ends_with(".ii")).unwrap_or(&inputs[0])
    }
}

/// `step`, after which `plan` gives the steps that make the `promised` files.
pub(super) fn followed(
    step: Step,
    promised: Vec<String>,
    plan: impl Fn(&Folder) -> Result<Vec<Step>> + Send + Sync + 'static,
) -> Step {
    Step { follow_up: Some(FollowUp { promises: promised, plan: Arc::new(plan) }), ..step }
}

/// Gives an option its value, adding it in front if it is not there.
pub(super) fn set_option(args: &mut Vec<String>, option: &str, value: String) {
    match args.iter().position(|arg| arg == option).filter(|at| at + 1 < args.len()) {
        Some(at) => args[at + 1] = value,
        None => _ = args.splice(0..0, [option.to_owned(), value]),
    }
}

/// The two outputs of a task that may find that it cannot go on. One of them is left empty.
#[derive(Clone, Debug)]
pub(super) struct Fallible {
    pub result: String,
    pub refusal: String,
}

impl Fallible {
    pub fn files(&self) -> Vec<String> {
        vec![self.result.clone(), self.refusal.clone()]
    }

    pub fn write(&self, folder: &Folder, outcome: Result<impl AsRef<[u8]>, String>) -> Result<()> {
        let (result, refusal) = match &outcome {
            Ok(result) => (result.as_ref(), ""),
            Err(why) => (&[][..], why.as_str()),
        };
        folder.write(&self.result, result)?;
        folder.write(&self.refusal, refusal)
    }

    /// Why the task could not go on, if it could not.
    pub fn read_refusal(&self, folder: &Folder) -> Result<Option<String>> {
        Ok(Some(read_text(folder, &self.refusal)?).filter(|why| !why.is_empty()))
    }
}

/// Text that is not UTF-8 reads as empty, which every task here refuses.
pub(super) fn read_text(folder: &Folder, file: &str) -> Result<String> {
    Ok(String::from_utf8(folder.read(file)?).unwrap_or_default())
}

pub(super) fn read_json<T: for<'de> Deserialize<'de>>(folder: &Folder, file: &str) -> Result<T> {
    serde_json::from_slice(&folder.read(file)?)
        .map_err(|cause| Error::io(format!("cannot read {file}: {cause}")))
}

/// Gives finished files the names that nvcc's later steps expect.
#[derive(Debug)]
struct Adopt {
    from: Vec<String>,
    to: Vec<String>,
}

impl Task for Adopt {
    fn name(&self) -> &'static str {
        "adopt"
    }

    fn inputs(&self) -> Vec<String> {
        self.from.clone()
    }

    fn outputs(&self) -> Vec<String> {
        self.to.clone()
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        for (from, to) in self.from.iter().zip(&self.to) {
            fs::copy(folder.join(from), folder.join(to)).cannot("write", to.as_ref())?;
        }
        Ok(String::new())
    }
}
