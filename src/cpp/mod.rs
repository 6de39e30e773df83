//! Just enough of preprocessed C++ to find its top-level declarations. It never decides a meaning:
//! the compiler is asked for that.

pub mod items;
pub mod lowered;
pub mod names;
pub mod regions;
pub mod stub;
pub mod tokens;

use std::ops::Range;

/// `text` with each range replaced. The ranges must not overlap.
pub fn rewrite<T: AsRef<str>>(text: &str, mut edits: Vec<(Range<usize>, T)>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let mut result = String::with_capacity(text.len());
    let mut at = 0;
    for (range, new) in edits {
        result.push_str(&text[at.min(range.start)..range.start]);
        result.push_str(new.as_ref());
        at = at.max(range.end);
    }
    result + &text[at..]
}
