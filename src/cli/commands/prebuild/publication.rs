//! Tells the authors what would keep their folder from being published.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use cargo_metadata::Package;

use crate::cli::commands::cargo;
use crate::cli::render;
use crate::sys::env::Env;
use crate::sys::text::{join, size};

/// crates.io takes 10 MB, and the rest of the package needs room too.
const SIZE_WARNING: u64 = 8_000_000;

pub(super) fn show_size(verb: &str, folder: &Path, files: &[PathBuf]) {
    let found = files.iter().filter_map(|file| folder.join(file).metadata().ok());
    let total: u64 = found.map(|file| file.len()).sum();
    render::status(
        verb,
        format!("{}: {} files, {}", render::short(folder), files.len(), size(total)),
    );
    if total > SIZE_WARNING {
        render::warning(format!(
            "the folder takes {}, and crates.io takes at most 10 MB for the whole package, \
             gzipped; set `prebuilt-url`, drop targets, or split the package",
            size(total)
        ));
    }
}

/// `needed` starts at the package.
pub(super) fn warn_if_unpublished(
    needed: BTreeSet<PathBuf>,
    package: &Package,
    is_offline: bool,
    env: &Env,
) {
    let mut command = cargo::command(env);
    command
        .args(["package", "--list", "--allow-dirty", "--manifest-path"])
        .arg(&package.manifest_path)
        .args(["--package", package.name.as_str()])
        .args(is_offline.then_some("--offline"));
    let listed = match crate::sys::process::ask(&mut command) {
        Ok(text) => BTreeSet::from_iter(text.lines().map(PathBuf::from)),
        Err(said) => {
            return render::warning(format!(
                "could not ask `cargo package` what it would publish: {said}"
            ));
        }
    };
    let missing = Vec::from_iter(
        needed.iter().filter(|path| !tidy(path).is_some_and(|path| listed.contains(&path))),
    );
    if !missing.is_empty() {
        render::warning(format!(
            "`cargo package` would leave out {}, so the published crate could not use its \
             prebuilt kernels; keep them inside the package, and check `include` and `exclude` \
             under [package], and .gitignore",
            join(missing.iter().map(|path| path.display()), ", ")
        ));
    }
}

/// `path` without `..`; `None` if it leaves the folder that it starts at.
fn tidy(path: &Path) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut tidy, part| match part {
        Component::ParentDir => tidy.pop().then_some(tidy),
        Component::CurDir => Some(tidy),
        _ => Some(tidy.join(part)),
    })
}
