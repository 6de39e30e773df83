//! The package as it is now, which a record must fit.

use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result};
use crate::settings::PackageKeys;
use crate::sys::env::Env;

/// What a record is held against.
#[derive(Clone, Copy)]
pub(crate) struct Package<'a> {
    pub keys: &'a PackageKeys,
    pub root: &'a Path,
    /// The folder of generated sources.
    pub generated: Option<&'a Path>,
    pub env: &'a Env,
}

impl Package<'_> {
    /// The prebuilt folder, if the package has one.
    pub fn folder(&self) -> Result<Option<PathBuf>> {
        let Some(text) = &self.keys.prebuilt else { return Ok(None) };
        let path = PathBuf::from(text.replace('\\', "/"));
        let mut parts = path.components().filter(|part| *part != Component::CurDir).peekable();
        if parts.peek().is_none() || !parts.all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::config(format!(
                "`prebuilt` is {text:?}, which is not a folder inside the package"
            ))
            .help("write `prebuilt = \"prebuilt\"`"));
        }
        Ok(Some(self.root.join(path)))
    }
}
