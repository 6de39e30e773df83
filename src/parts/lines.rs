//! Finds the values of `__LINE__`, in the source and in lowered code.
//!
//! They change whenever lines move. But many lie in code that never runs, such as a message that an
//! instance is not supported. A part's text has a 0 for those.

use crate::cpp::tokens::{Token, after_group, text_at};

const SOURCE_ENDINGS: [&str; 9] = ["cu", "cuh", "h", "hh", "hpp", "hxx", "inl", "inc", "cpp"];

/// The number at `at`, if it follows the name of a source file as in `__FILE__, __LINE__`.
pub(super) fn line_at(tokens: &[Token<'_>], at: usize) -> Option<u32> {
    if !tokens[at].text.as_bytes()[0].is_ascii_digit() || at < 2 || tokens[at - 1].text != "," {
        return None;
    }
    // Lowered code has the name in a cast.
    let file = tokens[..at - 1].iter().rfind(|token| token.text != ")")?.text;
    let (_, ending) = file.strip_suffix('"')?.rsplit_once('.')?;
    tokens[at].text.trim_end_matches('U').parse().ok().filter(|_| SOURCE_ENDINGS.contains(&ending))
}

/// The end of the block, if lowered code has an `if (0) {` at `at`, and no label to jump into it by.
pub(super) fn end_of_dead_block(tokens: &[Token<'_>], at: usize) -> Option<usize> {
    if !(at..).zip(["if", "(", "0", ")", "{"]).all(|(at, text)| text_at(tokens, at) == text) {
        return None;
    }
    let end = after_group(tokens, at + 4);
    tokens[at..end].iter().all(|token| token.text != ":").then_some(end)
}
