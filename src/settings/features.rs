//! Cargo features, which turn groups and files on.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::sys::text::nearest;

/// A package's Cargo features.
#[derive(Clone, Debug, Default)]
pub(crate) struct Features {
    pub declared: Vec<String>,
    pub enabled: BTreeSet<String>,
}

impl Features {
    /// Whether all of `wanted` are on.
    pub(super) fn has_all(&self, wanted: &[String]) -> Result<bool> {
        let Some(unknown) = wanted.iter().find(|name| !self.declared.contains(name)) else {
            return Ok(wanted.iter().all(|name| self.enabled.contains(name)));
        };
        let help = match nearest(unknown, &self.declared) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "add it under [features] in Cargo.toml".to_owned(),
        };
        Err(Error::config(format!(
            "`features` has `{unknown}`, which is not a feature of the package"
        ))
        .help(help))
    }
}
