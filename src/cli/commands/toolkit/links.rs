//! The links that NVIDIA's installer makes, and that wheels cannot hold.

use std::io::ErrorKind;
use std::path::Path;

use crate::cli::facade::shared_library_links;
use crate::error::{IoContext, Result};
use crate::sys::env::Env;
use crate::sys::files::{children, symlink};
use crate::toolkit::{Toolkit, installed};

/// Adds those that `toolkit` lacks, if it is one that we installed from wheels.
pub fn add_usual_links(toolkit: &Toolkit, env: &Env) -> Result<()> {
    let root = toolkit.root();
    if cfg!(windows) || !installed::holds(toolkit, env) || root.join("conda-meta").is_dir() {
        return Ok(());
    }
    // The nvcc of 13.0 links from this folder, and so does CMake after it.
    link(Path::new("lib"), &root.join("lib64"))?;
    let crosses = children(&root.join("cross"));
    crosses.iter().chain([&root.to_owned()]).try_for_each(|top| name_libraries(&top.join("lib")))
}

/// Gives each shared library in `folder` the name that `-l` looks for.
pub fn name_libraries(folder: &Path) -> Result<()> {
    // Links need a privilege on Windows.
    if cfg!(windows) {
        return Ok(());
    }
    let links = shared_library_links(folder);
    links.iter().try_for_each(|(name, target)| link(target, &folder.join(name)))
}

fn link(target: &Path, link: &Path) -> Result<()> {
    match symlink(target, link) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result.cannot("create", link),
    }
}
