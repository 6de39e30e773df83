//! Which kernels each target has, read from the PTX that a compile leaves behind.
//!
//! The packed images may be compressed, and a build script cannot afford to unpack them.

use std::collections::BTreeMap;
use std::path::Path;

use super::passes::TENTATIVE;
use crate::arch::Arch;
use crate::device::fatbin::ptx;
use crate::sys::files::{children, file_name};

/// The file that holds the result, as a further output of a compile's last step.
pub(super) const FILE: &str = "kernels.txt";

pub(crate) type Kernels = BTreeMap<Arch, Vec<String>>;

/// One line for each target: its name, then its kernels.
pub(super) fn survey(folder: &Path) -> String {
    let is_ptx = |path: &&std::path::PathBuf| {
        file_name(path).ends_with(".ptx") && !file_name(path).starts_with(TENTATIVE)
    };
    let line = |path: &std::path::PathBuf| {
        let text = std::fs::read(path).ok()?;
        Some(format!("{} {}\n", ptx::header(&text)?.1, ptx::kernels(&text).join(" ")))
    };
    children(folder).iter().filter(is_ptx).filter_map(line).collect()
}

pub(crate) fn read(folder: &Path) -> Kernels {
    let text = std::fs::read_to_string(folder.join(FILE)).unwrap_or_default();
    let entry = |line: &str| {
        let mut words = line.split_whitespace();
        Some((words.next()?.parse().ok()?, words.map(str::to_owned).collect()))
    };
    text.lines().filter_map(entry).collect()
}
