//! Which kernels each target has, read from a compile's PTX: the packed images may be compressed.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::steps::Tool;
use crate::arch::Arch;
use crate::device::ptx;
use crate::engine::graph::{Folder, Task};
use crate::error::Result;

/// One line for each target: its name, then its kernels.
pub(super) const FILE: &str = "kernels.txt";

pub(crate) type KernelsByTarget = BTreeMap<Arch, Vec<String>>;

#[derive(Debug)]
pub(super) struct ListKernels {
    pub ptx_files: Vec<String>,
    pub list: String,
}

impl Task for ListKernels {
    fn name(&self) -> &'static str {
        Tool::ListKernels.name()
    }

    fn inputs(&self) -> Vec<String> {
        self.ptx_files.clone()
    }

    fn outputs(&self) -> Vec<String> {
        vec![self.list.clone()]
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let mut lines = String::new();
        for file in &self.ptx_files {
            let text = folder.read(file)?;
            if let Some((_, arch)) = ptx::header(&text) {
                lines += &format!("{arch} {}\n", ptx::kernels(&text).join(" "));
            }
        }
        folder.write(&self.list, lines)?;
        Ok(String::new())
    }
}

/// The list beside a compile's product.
pub(crate) fn read(product: &Path) -> KernelsByTarget {
    let text = fs::read_to_string(product.with_file_name(FILE)).unwrap_or_default();
    let entry = |line: &str| {
        let mut words = line.split_whitespace();
        Some((words.next()?.parse().ok()?, words.map(str::to_owned).collect()))
    };
    text.lines().filter_map(entry).collect()
}
