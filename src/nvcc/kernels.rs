//! Which kernels each target has, read from a compile's PTX: the packed images may be compressed.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::arch::Arch;
use crate::device::ptx;
use crate::engine::task::Task;

/// One line for each target: its name, then its kernels.
pub(super) const FILE: &str = "kernels.txt";

pub(crate) type KernelsByTarget = BTreeMap<Arch, Vec<String>>;

pub(super) fn list(ptx_files: Vec<String>, list: String) -> Task {
    Task::new("list-kernels", ptx_files, [list], |files| {
        let mut lines = String::new();
        for input in 0..files.inputs.len() {
            let text = files.read(input)?;
            if let Some((_, arch)) = ptx::header(&text) {
                lines += &format!("{arch} {}\n", ptx::kernels(&text).join(" "));
            }
        }
        files.write(0, lines)
    })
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
