//! Finds the files that could be new sources, or could shadow a header.

use std::path::{Path, PathBuf};

use crate::files::{children, file_name, is_output};

/// The files under `folder` that have one of the lower-case `extensions`, by their paths from there.
pub fn possible_sources(folder: &Path, extensions: &[&str]) -> Vec<String> {
    let is_wanted = |path: &Path| !file_name(path).starts_with(['.', '#']) && !is_output(path);
    let mut names = Vec::new();
    for file in files_under(folder, &is_wanted) {
        let extension = file.extension().unwrap_or_default().to_string_lossy();
        if extensions.contains(&&*extension.to_ascii_lowercase()) {
            let name = file.strip_prefix(folder).unwrap_or(&file);
            names.push(name.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
        }
    }
    names
}

/// The names by which a group's headers are asked for.
pub(super) struct HeaderNames<'a> {
    /// Every ending of every name: `a/b.h` gives `a/b.h` and `b.h`.
    pub endings: Vec<&'a str>,
    /// Set if a macro gives a header's name, so that any file could be one.
    pub is_any: bool,
}

impl<'a> HeaderNames<'a> {
    pub fn new(names: &[&'a str], is_any: bool) -> Self {
        let mut endings = Vec::new();
        for name in names {
            endings.push(*name);
            for (at, _) in name.match_indices('/') {
                endings.push(&name[at + 1..]);
            }
        }
        Self { endings, is_any }
    }

    /// The files that an `#include` could find in `folder`. `prebuilt` is the prebuilt folder.
    pub fn candidates(&self, folder: &Path, prebuilt: &Path) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for ending in &self.endings {
            let path = folder.join(ending);
            if path.is_file() {
                found.push(path);
            }
        }
        if self.is_any {
            found.extend(files_under(folder, &|path| may_be_header(path, prebuilt)));
        }
        found
    }
}

/// Leaves out Rust code, and what building and packaging add.
fn may_be_header(path: &Path, prebuilt: &Path) -> bool {
    let name = file_name(path);
    let is_made = path == prebuilt || is_output(path) || name.starts_with("gpu-build");
    !(is_made || name.starts_with('.') || name.starts_with("Cargo.") || name.ends_with(".rs"))
}

/// Follows links, but not in a circle. A folder that is not wanted is not entered.
fn files_under(folder: &Path, is_wanted: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut files = Vec::new();
    walk(folder, is_wanted, &mut Vec::new(), &mut files);
    files
}

fn walk(
    folder: &Path,
    is_wanted: &dyn Fn(&Path) -> bool,
    above: &mut Vec<PathBuf>,
    files: &mut Vec<PathBuf>,
) {
    let Ok(real) = folder.canonicalize() else { return };
    if above.contains(&real) {
        return;
    }
    above.push(real);
    for path in children(folder) {
        if is_wanted(&path) && path.is_dir() {
            walk(&path, is_wanted, above, files);
        } else if is_wanted(&path) {
            files.push(path);
        }
    }
    above.pop();
}
