//! What the hashes of cubins and of PTX have in common.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::device::symbol::stable;
use crate::sys::digest::Digest;

/// Names that go on with a number, which counts through the whole module.
const COUNTED: [&str; 7] = [
    "$L__BB",
    "__local_depot",
    "prototype_",
    "$L__func_begin",
    "$L__func_end",
    "$L__tmp",
    "$L__info_string",
];

/// A function, or a variable that code can name.
pub(super) struct Function {
    /// Of its own code alone.
    pub hash: Digest,
    /// The symbols that it calls or names.
    pub uses: BTreeSet<String>,
}

/// `word` without the numbers that only count the things before it in its module.
pub(super) fn neutral(word: &str) -> Cow<'_, str> {
    if !word.contains(['_', '$']) {
        return word.into();
    }
    if word.starts_with("__unnamed_") {
        return "$str".into();
    }
    for prefix in COUNTED {
        if let Some(rest) = word.strip_prefix(prefix) {
            let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            return format!("{prefix}{rest}").into();
        }
    }
    // What follows a later `$` numbers a string, or says which part of a file a function is from.
    let end = word.match_indices('$').map(|(at, _)| at).find(|&at| at > 0);
    stable(&word[..end.unwrap_or(word.len())]).into()
}

/// For each function, one hash of it and of all that it reaches.
pub(super) fn with_callees(functions: &BTreeMap<String, Function>) -> BTreeMap<String, Digest> {
    let mut whole = BTreeMap::new();
    for name in functions.keys() {
        let mut seen = BTreeSet::from([name]);
        let mut waiting = vec![name];
        let mut hashes = BTreeSet::new();
        while let Some(next) = waiting.pop() {
            let function = &functions[next];
            hashes.insert(function.hash);
            for callee in &function.uses {
                if functions.contains_key(callee) && seen.insert(callee) {
                    waiting.push(callee);
                }
            }
        }
        whole.insert(name.clone(), Digest::of_all(hashes));
    }
    whole
}
