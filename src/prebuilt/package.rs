//! The package as it is now, which a record must fit.

use std::path::{Component, Path, PathBuf};

use super::library_platform::LibraryPlatform;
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
        let Some(text) = &self.keys.prebuilt else {
            if self.keys.prebuilt_platforms.is_empty() && self.keys.prebuilt_url.is_none() {
                return Ok(None);
            }
            let message = "`prebuilt-platforms` and `prebuilt-url` need a folder for their records";
            return Err(Error::config(message).help("add `prebuilt = \"prebuilt\"`"));
        };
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

    /// Those for which static libraries are stored.
    pub fn platforms(&self) -> Result<Vec<LibraryPlatform>> {
        let mut platforms = Vec::new();
        for text in self.keys.prebuilt_platforms.iter() {
            let platform = LibraryPlatform::parse(text)
                .map_err(|error| error.within("`prebuilt-platforms`"))?;
            if !platforms.contains(&platform) {
                platforms.push(platform);
            }
        }
        Ok(platforms)
    }
}
