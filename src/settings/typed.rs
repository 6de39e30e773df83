//! The keys that shape typed bindings: `types`, `suffixes`, `bind` and `opaque`.

use super::family::check_cpp;
use super::{GroupKeys, Typed};
use crate::error::{Error, Result};

/// Each is held against every item of a source, or is a question to the compiler.
const MAX_ENTRIES: usize = 2000;

/// Refuses what no compiler need be asked about.
pub(super) fn check(keys: &GroupKeys) -> Result<()> {
    for (key, count) in [
        ("families", keys.families.len()),
        ("constants", keys.constants.len()),
        ("types", keys.types.len()),
        ("suffixes", keys.suffixes.len()),
        ("bind", keys.bind.len()),
        ("opaque", keys.opaque.len()),
    ] {
        if count > MAX_ENTRIES {
            let message = format!("`{key}` has {count} entries, and the limit is 2,000");
            return Err(Error::config(message).help("use globs, or several groups"));
        }
    }
    for (key, patterns) in [("bind", &keys.bind), ("opaque", &keys.opaque)] {
        for pattern in patterns.iter() {
            glob::Pattern::new(pattern).map_err(|cause| {
                let why = cause.msg;
                Error::config(format!("`{key}` has `{pattern}`, which is not a valid glob: {why}"))
            })?;
        }
    }
    for name in keys.types.keys() {
        check_type(name).map_err(|error| error.within("`types`"))?;
    }
    for (suffix, ty) in &keys.suffixes {
        let is_word = suffix.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || suffix.is_empty() || suffix.starts_with('_') {
            return Err(Error::config(format!("`suffixes` has {suffix:?}"))
                .help("write what follows the `_` in a kernel's name, like `f32`"));
        }
        check_type(ty).map_err(|error| error.within("`suffixes`"))?;
    }
    Ok(())
}

fn check_type(text: &str) -> Result<()> {
    let is_plain = |c: char| c.is_alphanumeric() || "_:<>,*- ".contains(c);
    if !text.chars().all(is_plain) || text.matches('<').count() != text.matches('>').count() {
        return Err(Error::config(format!("{text:?} is not the name of a C++ type")));
    }
    check_cpp(text)
}

/// The keys that are set, but do nothing without `typed`.
pub(super) fn idle_keys(keys: &GroupKeys) -> Vec<&'static str> {
    if keys.typed.is_some_and(|mode| mode != Typed::Off) {
        return Vec::new();
    }
    let set = [
        ("constants", !keys.constants.is_empty()),
        ("types", keys.types.values().any(|ty| !ty.is_shared)),
        ("suffixes", !keys.suffixes.is_empty()),
        ("bind", !keys.bind.is_empty()),
        ("opaque", !keys.opaque.is_empty()),
        ("shared-memory", keys.families.values().any(|family| family.shared_memory.is_some())),
    ];
    set.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key).collect()
}
