//! Paths in a form that is the same wherever the package is built.

use std::path::{Path, PathBuf};

use super::package::Package;
use crate::settings::values::SourceSpec;
use crate::settings::{Group, GroupKeys};
use crate::sys::text::join;

/// The folders that paths start from: the package's, and those that variables name. A path under
/// one of the latter starts with `${NAME}`, or with `${NAME:2}` for the second of a list.
pub(crate) struct Portable(Vec<(String, PathBuf)>);

/// How a record writes its settings. Both occur in format 1.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    Current,
    /// That of the first records, which keep the absolute paths in most flags.
    First,
}

impl Portable {
    pub fn new(package: &Package<'_>, group: &Group, spelling: Spelling) -> Self {
        let keys = &group.keys;
        let sources =
            keys.sources.iter().map(|(SourceSpec::Pattern(text) | SourceSpec::File(text))| text);
        let mut texts = Vec::from_iter(sources.chain(searched_texts(keys)));
        if spelling == Spelling::Current {
            texts.extend(keys.host_flags.iter());
            for (_, own) in &keys.files.0 {
                texts.extend(searched_texts(own).chain(own.host_flags.iter()));
            }
        }
        let names = texts
            .iter()
            .flat_map(|text| text.split("${").skip(1))
            .filter_map(|rest| rest.split([':', '}']).next());
        let mut starts = Vec::new();
        if let Some(folder) = package.generated {
            starts.push(("${OUT_DIR}".to_owned(), folder.to_owned()));
        }
        for name in names {
            for (index, folder) in package.env.paths(name).into_iter().enumerate() {
                let written = if index == 0 {
                    format!("${{{name}}}")
                } else {
                    format!("${{{name}:{}}}", index + 1)
                };
                if folder.is_absolute() {
                    starts.push((written, folder));
                }
            }
        }
        starts.push((String::new(), package.root.to_owned()));
        Self(starts)
    }

    /// The package's folder comes last, with no name.
    #[cfg(test)]
    pub fn of(starts: &[(&str, &str)]) -> Self {
        Self(starts.iter().map(|&(name, folder)| (name.into(), folder.into())).collect())
    }

    /// Each folder's name and path, the innermost first. Of two that are the same, the package's is.
    pub fn starts(&self) -> Vec<(&str, &str)> {
        let mut starts = Vec::new();
        for (name, folder) in self.0.iter().rev() {
            let name = if name.is_empty() { "." } else { name };
            let folder = folder.to_str().unwrap_or_default().trim_end_matches(['/', '\\']);
            if !folder.is_empty() {
                starts.push((name, folder));
            }
        }
        starts.sort_by_key(|(_, folder)| std::cmp::Reverse(folder.len()));
        starts
    }

    fn root(&self) -> &Path {
        &self.0[self.0.len() - 1].1
    }

    /// `None` for a path under none of the folders.
    pub fn name(&self, path: &Path) -> Option<String> {
        let full = self.root().join(path);
        let inside = self
            .0
            .iter()
            .filter_map(|(start, folder)| Some((start, full.strip_prefix(folder).ok()?)));
        // The innermost folder counts, and of two that are the same, the package's.
        let (start, rest) = inside.rev().min_by_key(|(_, rest)| rest.iter().count())?;
        let parts =
            [start.into()].into_iter().chain(rest.iter().map(|part| part.to_string_lossy()));
        let name = join(parts.filter(|part| !part.is_empty()), "/");
        Some(if name.is_empty() { ".".into() } else { name })
    }

    /// The same, but any other path stays as it is.
    pub fn name_or_path(&self, path: &Path) -> String {
        self.name(path).unwrap_or_else(|| path.display().to_string())
    }

    /// The path that `name` stands for here.
    pub fn path(&self, name: &str) -> PathBuf {
        let (first, rest) = name.split_once('/').unwrap_or((name, ""));
        let start = self.0.iter().find(|(start, _)| start == first && !first.is_empty());
        start
            .map_or_else(|| self.root().join(name), |(_, folder)| folder.join(rest))
            .components()
            .collect()
    }
}

fn searched_texts(keys: &GroupKeys) -> impl Iterator<Item = &String> {
    keys.include.iter().chain(keys.optional_include.iter()).chain(keys.flags.iter())
}
