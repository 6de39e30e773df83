//! Rust names for groups and source files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::group::SourceFile;
use crate::error::{Error, Result};
use crate::sys::digest::Digest;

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
/// front as it takes. As a last resort, a stem gets a number; see `constants` for Rust's names.
pub(crate) fn sources(files: &[PathBuf]) -> Vec<SourceFile> {
    let stems = stems(files);
    // The first file that wants a stem gets it, before any number is given out.
    let mut owners: BTreeMap<String, usize> = BTreeMap::new();
    for (index, stem) in stems.iter().enumerate() {
        owners.entry(constant(stem)).or_insert(index);
    }
    let mut sources = Vec::new();
    for (index, (base, own)) in stems.iter().zip(constants(files, &stems)).enumerate() {
        let mut stem = base.clone();
        let mut number = 1;
        while *owners.entry(constant(&stem)).or_insert(index) != index {
            number += 1;
            stem = format!("{base}_{number}");
        }
        sources.push(SourceFile { path: files[index].clone(), constant: own, stem, is_off: false });
    }
    sources
}

/// A constant that two files want goes to neither, so that a new file changes the meaning of none.
/// They get their extensions after it, or else a hash of their paths.
fn constants(files: &[PathBuf], stems: &[String]) -> Vec<String> {
    let choices = |(file, stem): (&PathBuf, &String)| {
        let extension = file.extension().unwrap_or_default().to_string_lossy();
        [constant(stem), constant(&format!("{stem}_{extension}"))]
    };
    let choices = Vec::from_iter(files.iter().zip(stems).map(choices));
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for (file, own) in files.iter().zip(&choices) {
        // With no other file of its stem, it would have had this one.
        let alone = constant(&parts(file).pop().unwrap_or_default());
        for name in BTreeSet::from_iter(own.iter().cloned().chain([alone])) {
            *counts.entry(name).or_default() += 1;
        }
    }
    let own = |(file, choices): (&PathBuf, &[String; 2])| {
        choices.iter().find(|name| counts[*name] == 1).cloned().unwrap_or_else(|| {
            let hash = Digest::of(file.to_string_lossy().replace('\\', "/")).short();
            format!("{}_H{}", choices[0], hash[..8].to_uppercase())
        })
    };
    files.iter().zip(&choices).map(own).collect()
}

/// Each file's stem, with as many of its folders in front as help to tell it from the others.
fn stems(files: &[PathBuf]) -> Vec<String> {
    let parts: Vec<Vec<String>> = files.iter().map(|file| parts(file)).collect();
    let mut depths = vec![1; files.len()];
    loop {
        let mut stems = Vec::new();
        let mut by_constant: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, own) in parts.iter().enumerate() {
            let stem = own[own.len().saturating_sub(depths[index])..].join("_");
            by_constant.entry(constant(&stem)).or_default().push(index);
            stems.push(stem);
        }
        let mut has_grown = false;
        for sharing in by_constant.values() {
            let folder = files[sharing[0]].parent();
            if sharing.iter().all(|&index| files[index].parent() == folder) {
                continue;
            }
            for &index in sharing {
                if depths[index] < parts[index].len() {
                    depths[index] += 1;
                    has_grown = true;
                }
            }
        }
        if !has_grown {
            return stems;
        }
    }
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
            ("k/v.cpp", "V_CPP"),
            ("k/v.cu", "V_CU"),
            ("k/w.cu", "K_W"),
            ("w.cu", "W_CU"),
            ("k/x-y.cu", "X_Y_H"),
            ("k/x_y.cu", "X_Y_H"),
            ("k/x_y_2.cu", "X_Y_2"),
            ("k/é.cu", "U00E9"),
        ];
        let names = sources(&cases.map(|(file, _)| PathBuf::from(file)));
        for (source, (_, expected)) in names.iter().zip(cases) {
            let hash = source.constant.strip_prefix(expected).expect(expected);
            assert_eq!(hash.len(), if expected.ends_with("_H") { 8 } else { 0 }, "{expected}");
        }
        assert_eq!(BTreeSet::from_iter(names.iter().map(|name| &name.constant)).len(), cases.len());
        assert_eq!(BTreeSet::from_iter(names.iter().map(|name| &name.stem)).len(), cases.len());
    }
}
