//! The tasks that hold the compiled parts against the whole file, and merge them if they agree.

use super::attributes::Attributes;
use super::merge::{self, Symbols};
use super::original::{Fallible, read_text};
use super::{check, directives};
use crate::cpp::stub;
use crate::device::ptx::statements::CiccModule;
use crate::engine::graph::{Folder, Task};
use crate::error::Result;

#[derive(Debug)]
pub(super) struct SummarisePart {
    pub lowered: String,
    pub ptx: String,
    pub summary: Fallible,
}

impl Task for SummarisePart {
    fn name(&self) -> &'static str {
        "summarise"
    }

    fn cost(&self) -> u64 {
        100
    }

    fn inputs(&self) -> Vec<String> {
        vec![self.lowered.clone(), self.ptx.clone()]
    }

    fn outputs(&self) -> Vec<String> {
        self.summary.files()
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let lowered = read_text(folder, &self.lowered)?;
        let ptx = read_text(folder, &self.ptx)?;
        let unknown = CiccModule::parse(&ptx).and_then(|part| directives::first_unknown(&part));
        let summary = if lowered.is_empty() {
            Err("a part has an error, or a warning that needs its true line".into())
        } else if let Some(directive) = unknown {
            Err(format!("its PTX has `{directive}` where merging does not know it"))
        } else {
            check::summary_of_part(&lowered)
        };
        self.summary.write(folder, summary)?;
        Ok(String::new())
    }
}

#[derive(Debug)]
pub(super) struct CompiledPart {
    pub ptx: String,
    pub summary: Fallible,
}

/// Merges the parts' PTX, if each part means what the whole file does.
#[derive(Debug)]
pub(super) struct Merge {
    /// The whole file's host stub, which lists the symbols that it must have.
    pub stub: String,
    /// The whole file's summary.
    pub whole: String,
    /// The PTX that shows the whole file's attributes, if lowered code may not.
    pub attributes: Option<String>,
    pub parts: Vec<CompiledPart>,
    pub merged: Fallible,
}

impl Merge {
    /// The inner `Err` is why the file must be compiled whole.
    fn attempt(&self, folder: &Folder) -> Result<Result<String, String>> {
        let mut summaries = Vec::new();
        let mut texts = Vec::new();
        for part in &self.parts {
            if let Some(why) = part.summary.read_refusal(folder)? {
                return Ok(Err(why));
            }
            summaries.push(read_text(folder, &part.summary.result)?);
            texts.push(read_text(folder, &part.ptx)?);
        }
        let whole = read_text(folder, &self.whole)?;
        if let Some((index, name)) = check::first_difference(&whole, &summaries) {
            return Ok(Err(format!("the compiler reads {name} differently in part {}", index + 1)));
        }
        let ptx = self.attributes.as_ref().map(|file| read_text(folder, file)).transpose()?;
        let attributes = ptx.as_deref().map_or(Attributes::Shown, Attributes::read);
        Ok(merge::merge(&texts, &symbols(&read_text(folder, &self.stub)?), &attributes))
    }
}

impl Task for Merge {
    fn name(&self) -> &'static str {
        "merge-parts"
    }

    fn cost(&self) -> u64 {
        200
    }

    fn inputs(&self) -> Vec<String> {
        let mut inputs = vec![self.stub.clone(), self.whole.clone()];
        inputs.extend(self.attributes.clone());
        for part in &self.parts {
            inputs.push(part.ptx.clone());
            inputs.extend(part.summary.files());
        }
        inputs
    }

    fn outputs(&self) -> Vec<String> {
        self.merged.files()
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        self.merged.write(folder, self.attempt(folder)?)?;
        Ok(String::new())
    }
}

/// The kernels and variables that a host stub registers.
fn symbols(text: &str) -> Symbols {
    let stub = stub::read(text);
    Symbols {
        kernels: stub.kernels.into_iter().map(|kernel| kernel.symbol).collect(),
        variables: stub.variables.into_iter().map(|variable| variable.symbol).collect(),
    }
}
