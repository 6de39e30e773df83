//! The paths in an index, which mean the same wherever the package is built.

use std::path::{Path, PathBuf};

use crate::env::Env;

/// The folders that they start from.
#[derive(Clone, Copy)]
pub(crate) struct Places<'a> {
    pub root: &'a Path,
    pub env: &'a Env<'a>,
}

impl Places<'_> {
    /// A name starts at the package, or with `${NAME}` at that variable's folder, or with
    /// `${NAME:2}` at the second of its list. `None` if the variable has no such folder.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        let Some((start, rest)) = name.strip_prefix("${").and_then(|it| it.split_once('}')) else {
            return Some(if name == "." { self.root.to_owned() } else { self.root.join(name) });
        };
        let (variable, position) = start.split_once(':').unwrap_or((start, "1"));
        let position = position.parse::<usize>().ok()?.checked_sub(1)?;
        let folders = self.env.paths(variable);
        let folder = folders.get(position)?;
        Some(rest.strip_prefix('/').map_or(folder.clone(), |rest| folder.join(rest)))
    }

    /// `path` for a message.
    pub fn shown(&self, path: &Path) -> String {
        path.strip_prefix(self.root).unwrap_or(path).display().to_string()
    }
}
