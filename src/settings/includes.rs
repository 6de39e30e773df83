//! Turns the include settings into folders.

use std::path::{Path, PathBuf};

use super::keys::GroupKeys;
use super::sources::local;
use super::variables::{expand, expand_if_set};
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::files::one_line;

/// A group's `include` folders, then those of `optional-include` that exist.
pub(crate) fn group_include_dirs(
    group: &GroupKeys,
    root: &Path,
    env: &Env,
) -> Result<Vec<PathBuf>> {
    group_include_dirs_if(group, root, env, &|path| root.join(path).is_dir())
}

/// The same, with `exists` to say which folders do.
pub(crate) fn group_include_dirs_if(
    group: &GroupKeys,
    root: &Path,
    env: &Env,
    exists: &dyn Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>> {
    let mut folders = required_dirs(group.include.iter(), root, env, exists)?;
    for folder in optional_dirs(group, root, env)?.iter().filter(|folder| exists(folder)) {
        folders.push(include_path(root, folder)?);
    }
    Ok(folders)
}

/// The folders that `optional-include` names, whether or not they exist.
pub(crate) fn optional_dirs(group: &GroupKeys, root: &Path, env: &Env) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for text in group.optional_include.iter() {
        let expanded = expand_if_set(text, env)?.filter(|expanded| !expanded.is_empty());
        folders.extend(expanded.into_iter().flat_map(|expanded| paths(text, expanded, root)));
    }
    Ok(folders)
}

/// Folders that must exist.
pub(crate) fn include_dirs<'a>(
    texts: impl Iterator<Item = &'a String>,
    root: &Path,
    env: &Env,
) -> Result<Vec<PathBuf>> {
    required_dirs(texts, root, env, &|path| root.join(path).is_dir())
}

fn required_dirs<'a>(
    texts: impl Iterator<Item = &'a String>,
    root: &Path,
    env: &Env,
    exists: &dyn Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for text in texts {
        for path in paths(text, expand(text, env)?, root) {
            folders.push(include_path(root, &path)?);
            if !exists(&path) {
                let message = format!(
                    "the include folder `{text}` does not exist: {}",
                    root.join(&path).display()
                );
                return Err(Error::config(message)
                    .help("correct the path; a relative one starts at the package's folder"));
            }
        }
    }
    Ok(folders)
}

/// A variable may hold a list, as `DEP_*_INCLUDE` does.
fn paths(text: &str, expanded: String, root: &Path) -> Vec<PathBuf> {
    if expanded == text || (!expanded.is_empty() && root.join(&expanded).is_dir()) {
        return vec![expanded.into()];
    }
    // An empty item would stand for the package's own folder.
    std::env::split_paths(&expanded).filter(|path| !path.as_os_str().is_empty()).collect()
}

pub(crate) fn include_path(root: &Path, path: &Path) -> Result<PathBuf> {
    let path = local(root, one_line(path)?.as_ref());
    Ok(if path.as_os_str().is_empty() { ".".into() } else { path })
}
