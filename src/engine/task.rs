//! Steps that our own code carries out, with no program.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::folder::Folder;
use super::refused::Refused;
use crate::error::{Error, Result};
use crate::sys::digest::Digest;

/// In milliseconds.
const DEFAULT_COST: u64 = 20;

#[derive(Clone)]
pub(crate) struct Task {
    /// What reports call it.
    pub name: &'static str,
    /// Roughly how many milliseconds it takes, for ordering only.
    pub cost: u64,
    pub(super) inputs: Vec<String>,
    pub(super) outputs: Vec<String>,
    pub(super) key: Digest,
    work: Arc<Work>,
}

type Work = dyn Fn(&mut Files<'_>) -> Result<(), Stop> + Send + Sync;

/// Why a task made no outputs.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The build goes on by another way.
    Refused(Refused),
    /// The build fails.
    Failed(Error),
}

/// A running task's files, by their places in its lists of inputs and outputs.
pub(crate) struct Files<'a> {
    pub folder: &'a Folder,
    pub inputs: &'a [String],
    pub outputs: &'a [String],
    /// It is cached and reported as a program's output is.
    pub log: String,
}

impl Task {
    /// `inputs` and `outputs` are files in the folder. `work` is a plain function, so it can depend
    /// on nothing else.
    pub fn new(
        name: &'static str,
        inputs: impl IntoIterator<Item = String>,
        outputs: impl IntoIterator<Item = String>,
        work: fn(&mut Files<'_>) -> Result<(), Stop>,
    ) -> Self {
        Self::of(name, inputs, outputs, Digest::of(""), Arc::new(work))
    }

    /// The same for work that also needs a `value`, whose `Debug` form becomes part of the key.
    pub fn with<T: fmt::Debug + Send + Sync + 'static>(
        name: &'static str,
        inputs: impl IntoIterator<Item = String>,
        outputs: impl IntoIterator<Item = String>,
        value: T,
        work: fn(&T, &mut Files<'_>) -> Result<(), Stop>,
    ) -> Self {
        let key = Digest::of(format!("{value:?}"));
        Self::of(name, inputs, outputs, key, Arc::new(move |files| work(&value, files)))
    }

    fn of(
        name: &'static str,
        inputs: impl IntoIterator<Item = String>,
        outputs: impl IntoIterator<Item = String>,
        key: Digest,
        work: Arc<Work>,
    ) -> Self {
        let (inputs, outputs) = (inputs.into_iter().collect(), outputs.into_iter().collect());
        Self { name, cost: DEFAULT_COST, inputs, outputs, key, work }
    }

    pub fn costing(self, cost: u64) -> Self {
        Self { cost, ..self }
    }

    /// Returns its log.
    pub(super) fn run(&self, folder: &Folder) -> Result<String, Stop> {
        let Self { inputs, outputs, work, .. } = self;
        let mut files = Files { folder, inputs, outputs, log: String::new() };
        work(&mut files)?;
        Ok(files.log)
    }
}

impl Files<'_> {
    pub fn read(&self, input: usize) -> Result<Vec<u8>> {
        self.folder.read(&self.inputs[input])
    }

    pub fn write(&self, output: usize, content: impl AsRef<[u8]>) -> Result<(), Stop> {
        Ok(self.folder.write(&self.outputs[output], content)?)
    }

    pub fn write_json(&self, output: usize, value: &impl Serialize) -> Result<(), Stop> {
        self.write(output, serde_json::to_vec(value).map_err(|cause| Error::io(cause.to_string()))?)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
