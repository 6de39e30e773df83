//! Which kernels each target has, read from a compile's PTX: the packed images may be compressed.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::steps::{StepTemplate, Tool};
use crate::arch::Arch;
use crate::device::fatbin::ptx;
use crate::engine::graph::{Folder, Program, Step};
use crate::error::{IoContext, Result};

/// One line for each target: its name, then its kernels.
pub(super) const FILE: &str = "kernels.txt";

pub(crate) type Kernels = BTreeMap<Arch, Vec<String>>;

/// The step that lists the kernels of these PTX files.
pub(super) fn step(template: &StepTemplate, inputs: Vec<String>) -> Step {
    let step = template.step(Tool::ListKernels, Program::Builtin(write), None);
    Step { inputs, outputs: vec![FILE.into()], quiet: true, ..step }
}

fn write(step: &Step, folder: &Folder) -> Result<()> {
    let mut lines = String::new();
    for file in step.inputs.iter().map(|file| folder.join(file)) {
        let text = fs::read(&file).cannot("read", &file)?;
        let line = |(_, arch)| format!("{arch} {}\n", ptx::kernels(&text).join(" "));
        lines.extend(ptx::header(&text).map(line));
    }
    let list = folder.join(&step.outputs[0]);
    fs::write(&list, lines).cannot("write", &list)
}

/// The list beside a compile's product.
pub(crate) fn read(product: &Path) -> Kernels {
    let text = fs::read_to_string(product.with_file_name(FILE)).unwrap_or_default();
    let entry = |line: &str| {
        let mut words = line.split_whitespace();
        Some((words.next()?.parse().ok()?, words.map(str::to_owned).collect()))
    };
    text.lines().filter_map(entry).collect()
}
