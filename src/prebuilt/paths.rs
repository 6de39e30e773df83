//! Paths in a form that is the same wherever the package is built.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::package::Package;
use super::private::{hidden, mentioned_folders};
use crate::settings::values::SourceSpec;
use crate::settings::{Group, GroupKeys};
use crate::sys::text::join;

/// The folders that a record's paths start from.
pub(crate) struct Portable {
    /// Those that variables name, and last the package's, which has no name. A path under one of
    /// the former starts with `${NAME}`, or with `${NAME:2}` for the second of a list.
    starts: Vec<(String, PathBuf)>,
    /// Any other path starts with `${#HASH}`, for the innermost of these that it lies under.
    private: BTreeSet<PathBuf>,
}

/// How a record writes its settings and paths, from the oldest way to today's.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Spelling {
    /// That of the first records of format 1, which keep the absolute paths in most flags.
    First,
    /// That of its later ones, which keep the paths that lie outside the package.
    Second,
    Current,
}

impl Portable {
    pub fn new(package: &Package<'_>, group: &Group, spelling: Spelling) -> Self {
        let texts = texts_with_paths(group, spelling);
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
        let mut private = BTreeSet::new();
        if spelling == Spelling::Current {
            private = mentioned_folders(package, &texts);
        }
        Self { starts, private }
    }

    /// The package's folder comes last, with no name.
    #[cfg(test)]
    pub fn of(starts: &[(&str, &str)]) -> Self {
        let starts = starts.iter().map(|&(name, folder)| (name.into(), folder.into())).collect();
        Self { starts, private: BTreeSet::new() }
    }

    /// Each folder's name and path, the innermost first. Of two that are the same, the package's is.
    pub fn starts(&self) -> Vec<(&str, &str)> {
        let mut starts = Vec::new();
        for (name, folder) in self.starts.iter().rev() {
            let name = if name.is_empty() { "." } else { name };
            let folder = folder.to_str().unwrap_or_default().trim_end_matches(['/', '\\']);
            if !folder.is_empty() {
                starts.push((name, folder));
            }
        }
        starts.sort_by_key(|(_, folder)| std::cmp::Reverse(folder.len()));
        starts
    }

    /// Whether paths start at `folder`.
    pub fn starts_at(&self, folder: &Path) -> bool {
        self.starts.iter().any(|(_, start)| start == folder)
    }

    fn root(&self) -> &Path {
        &self.starts[self.starts.len() - 1].1
    }

    /// `None` for a path under none of the folders.
    pub fn name(&self, path: &Path) -> Option<String> {
        let full = self.root().join(path);
        let inside = self
            .starts
            .iter()
            .filter_map(|(start, folder)| Some((start, full.strip_prefix(folder).ok()?)));
        // The innermost folder counts, and of two that are the same, the package's.
        let (start, rest) = inside.rev().min_by_key(|(_, rest)| rest.iter().count())?;
        Some(joined(start, rest))
    }

    /// The same for any path. One that is under no private folder either stays as it is.
    pub fn name_or_path(&self, path: &Path) -> String {
        let under_private = || {
            let folder = path.ancestors().find(|folder| self.private.contains(*folder))?;
            Some(joined(&private_name(folder), path.strip_prefix(folder).ok()?))
        };
        self.name(path).or_else(under_private).unwrap_or_else(|| path.display().to_string())
    }

    /// The path that `name` stands for here.
    pub fn path(&self, name: &str) -> PathBuf {
        let (first, rest) = name.split_once('/').unwrap_or((name, ""));
        let start = if is_private(first) {
            self.private.iter().find(|folder| private_name(folder) == first)
        } else {
            let named = self.starts.iter().find(|(start, _)| start == first && !first.is_empty());
            named.map(|(_, folder)| folder)
        };
        start
            .map_or_else(|| self.root().join(name), |folder| folder.join(rest))
            .components()
            .collect()
    }

    /// `name` for a message: with its private folder written out, if that is known here.
    pub fn shown(&self, name: &str) -> String {
        match name.strip_prefix("${#").and_then(|rest| rest.split_once('}')) {
            None => name.to_owned(),
            Some((_, rest)) if self.path(name) == self.root().join(name) => {
                format!("(a folder outside the package){rest}")
            }
            Some(_) => self.path(name).display().to_string(),
        }
    }
}

/// Whether a record's path starts with a folder's hash.
pub(super) fn is_private(name: &str) -> bool {
    name.starts_with("${#")
}

fn private_name(folder: &Path) -> String {
    format!("${{{}}}", hidden(&join(folder.iter().map(|part| part.to_string_lossy()), "/")))
}

fn joined(start: &str, rest: &Path) -> String {
    let parts = [start.into()].into_iter().chain(rest.iter().map(|part| part.to_string_lossy()));
    let name = join(parts.filter(|part| !part.is_empty()), "/");
    if name.is_empty() { ".".into() } else { name }
}

/// The settings that may name files and folders, as they are written.
pub(super) fn texts_with_paths(group: &Group, spelling: Spelling) -> Vec<&String> {
    let keys = &group.keys;
    let sources =
        keys.sources.iter().map(|(SourceSpec::Pattern(text) | SourceSpec::File(text))| text);
    let mut texts = Vec::from_iter(sources.chain(searched_texts(keys)));
    if spelling > Spelling::First {
        texts.extend(keys.host_flags.iter());
        for (_, own) in &keys.files.0 {
            texts.extend(searched_texts(own).chain(own.host_flags.iter()));
        }
    }
    texts
}

fn searched_texts(keys: &GroupKeys) -> impl Iterator<Item = &String> {
    keys.include.iter().chain(keys.optional_include.iter()).chain(keys.flags.iter())
}
