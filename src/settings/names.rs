//! Rust names for groups and source files.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::Source;
use crate::error::{Error, Result};

/// The generated module that holds the shared types.
const INFO_MODULE: &str = "gpu_info";

/// A group's name as a Rust identifier, without any `r#`.
pub(crate) fn module(group: &str) -> Result<String> {
    let name = group.replace('-', "_");
    let valid = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !["_", "self", "Self", "super", "crate", INFO_MODULE].contains(&name.as_str());
    valid.then_some(name).ok_or_else(|| {
        Error::config(format!(
            "{group:?} cannot be the name of a group, since it becomes a Rust module"
        ))
        .help("use ASCII letters, digits and `_`, starting with a letter")
    })
}

/// Names each file by its stem. Files that would share a name get as many of their folders in
/// front as it takes, and as a last resort a number.
pub(crate) fn sources(files: &[PathBuf]) -> Vec<Source> {
    let parts: Vec<Vec<String>> = files.iter().map(|file| parts(file)).collect();
    let mut depth = vec![1; files.len()];
    let stem = |index: usize, depth: usize| {
        parts[index][parts[index].len().saturating_sub(depth)..].join("_")
    };
    loop {
        let mut users: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        (0..files.len()).for_each(|index| {
            users.entry(constant(&stem(index, depth[index]))).or_default().push(index)
        });
        let apart = |users: &&Vec<usize>| {
            users.iter().any(|&other| files[other].parent() != files[users[0]].parent())
        };
        let clashing = users.values().filter(apart).flatten().copied();
        let growing: Vec<usize> =
            clashing.filter(|&index| depth[index] < parts[index].len()).collect();
        if growing.is_empty() {
            break;
        }
        growing.into_iter().for_each(|index| depth[index] += 1);
    }
    let stems: Vec<String> = (0..files.len()).map(|index| stem(index, depth[index])).collect();
    let mut owners: BTreeMap<String, usize> = BTreeMap::new();
    stems
        .iter()
        .enumerate()
        .for_each(|(index, stem)| _ = owners.entry(constant(stem)).or_insert(index));
    let name = |(index, base): (usize, &String)| {
        let numbered = (2..).map(|number| format!("{base}_{number}"));
        let mut candidates = std::iter::once(base.clone()).chain(numbered);
        let stem = candidates.find(|stem| *owners.entry(constant(stem)).or_insert(index) == index);
        let stem = stem.unwrap_or_default();
        Source { path: files[index].clone(), constant: constant(&stem), stem, is_off: false }
    };
    stems.iter().enumerate().map(name).collect()
}

fn parts(file: &Path) -> Vec<String> {
    let bare = file.with_extension("");
    let normal = bare.components().filter(|part| matches!(part, Component::Normal(_)));
    normal.map(|part| part.as_os_str().to_string_lossy().into_owned()).collect()
}

fn constant(stem: &str) -> String {
    let spell = |c: char| match c {
        _ if c.is_ascii_alphanumeric() => c.to_ascii_uppercase().to_string(),
        _ if c.is_ascii() => "_".to_owned(),
        _ => format!("U{:04X}", u32::from(c)),
    };
    let name: String = stem.chars().map(spell).collect();
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("_{name}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_source_gets_a_distinct_valid_name() {
        let cases = [
            ("k/2d-conv.cu", "_2D_CONV"),
            ("k/_.cu", "__"),
            ("k/a/op.cu", "A_OP"),
            ("k/b/op.cu", "B_OP"),
            ("k/type.cu", "TYPE"),
            ("k/x-y.cu", "X_Y"),
            ("k/x_y.cu", "X_Y_3"),
            ("k/x_y_2.cu", "X_Y_2"),
            ("k/é.cu", "U00E9"),
        ];
        let names = sources(&cases.map(|(file, _)| PathBuf::from(file)));
        assert_eq!(
            names.iter().map(|name| &name.constant).collect::<Vec<_>>(),
            cases.map(|(_, name)| name)
        );
    }
}
