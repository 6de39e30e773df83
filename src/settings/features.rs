//! Cargo features, which turn groups and files on.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, Result};
use crate::sys::text::nearest;

/// A package's Cargo features.
#[derive(Clone, Debug, Default)]
pub(crate) struct Features {
    pub declared: Vec<String>,
    pub enabled: BTreeSet<String>,
    /// For each optional dependency, by its name in Rust, the features that turn it on.
    pub optional: BTreeMap<String, Vec<String>>,
}

impl Features {
    /// Whether the crate of this name is an optional dependency that is off.
    pub(super) fn leave_out(&self, name: &str) -> bool {
        let is_on = |feature: &String| self.enabled.contains(feature);
        self.optional.get(name).is_some_and(|features| !features.iter().any(is_on))
    }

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
