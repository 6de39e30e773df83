//! Holds names against the globs of `bind` and `opaque`.

use crate::device::symbol::{self, parts};
use crate::interface::constants::last_part;

pub(super) fn matches(patterns: &[String], names: &[&str]) -> bool {
    let mut globs = patterns.iter().filter_map(|pattern| glob::Pattern::new(pattern).ok());
    globs.any(|glob| names.iter().any(|name| glob.matches(name)))
}

/// Whether `patterns` name the type `symbol`: as Rust does, or as C++ does, with or without its
/// namespaces. A template stands for all of its instances.
pub(super) fn is_opaque(patterns: &[String], symbol: &str) -> bool {
    if patterns.is_empty() {
        return false;
    }
    let words = parts(symbol);
    let path = symbol::path(symbol);
    matches(patterns, &[&words.join("_"), &path, last_part(&path)])
}
