//! Runs the functions of `texts.rs` as steps.

use super::super::original::read_text;
use super::texts;
use crate::engine::graph::{Folder, Task};
use crate::error::Result;

/// Each makes one text from others. A check's text is its refusal, or empty.
#[derive(Clone, Copy, Debug)]
pub(in crate::parts) enum Rewriting {
    /// From the preprocessed text.
    BareText,
    /// From the same, for the host.
    BareHostText,
    /// From the stub.
    BareStub,
    /// From cudafe++'s output.
    CheckBlanks,
    /// From the assembly and fatbinary's C.
    CheckFatbin,
    /// From the same two.
    Embed,
}

#[derive(Debug)]
pub(in crate::parts) struct Rewrite {
    pub rewriting: Rewriting,
    pub inputs: Vec<String>,
    pub output: String,
}

impl Task for Rewrite {
    fn name(&self) -> &'static str {
        match self.rewriting {
            Rewriting::BareText => "bare-text",
            Rewriting::BareHostText => "bare-host-text",
            Rewriting::BareStub => "bare-stub",
            Rewriting::CheckBlanks => "check-blanks",
            Rewriting::CheckFatbin => "check-fatbin",
            Rewriting::Embed => "embed-fatbin",
        }
    }

    fn inputs(&self) -> Vec<String> {
        self.inputs.clone()
    }

    fn outputs(&self) -> Vec<String> {
        vec![self.output.clone()]
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let input = |index: usize| read_text(folder, &self.inputs[index]);
        let text = match self.rewriting {
            Rewriting::BareText => texts::without_device_bodies(&input(0)?),
            Rewriting::BareHostText => texts::for_the_host(&input(0)?),
            Rewriting::BareStub => texts::bare_stub(&input(0)?),
            Rewriting::CheckBlanks => texts::refusal_of_blanks(&input(0)?).into(),
            Rewriting::CheckFatbin => texts::refusal_of_fatbin(&input(0)?, &input(1)?).into(),
            Rewriting::Embed => texts::fatbin_assembly(&input(1)?).unwrap_or_default() + &input(0)?,
        };
        folder.write(&self.output, text)?;
        Ok(String::new())
    }
}
