//! Finds the values of `__LINE__`, in the source and in lowered code.
//!
//! They change whenever lines move. But many lie in code that never runs, such as a message that an
//! instance is not supported. A part's text has a 0 for those.

use crate::cpp::tokens::{Token, after_group, text_at};

const SOURCE_ENDINGS: [&str; 9] = ["cu", "cuh", "h", "hh", "hpp", "hxx", "inl", "inc", "cpp"];

/// Lowered code may have this many tokens between a file's name and its line, as for a struct's fields.
const REACH: usize = 16;

/// The number at `at`, if it follows the name of a source file as in `__FILE__, __LINE__`.
pub(super) fn line_at(tokens: &[Token<'_>], at: usize) -> Option<u32> {
    let line = number(&tokens[at])?;
    // Lowered code has the name in a cast.
    let [before @ .., Token { text: ",", .. }] = &tokens[..at] else { return None };
    before.iter().rfind(|token| token.text != ")").is_some_and(is_source_name).then_some(line)
}

/// If lowered code has the name of a source file at `at`, each number that may be its line.
pub(super) fn near_file(tokens: &[Token<'_>], at: usize) -> impl Iterator<Item = u32> {
    let reach = if is_source_name(&tokens[at]) { REACH } else { 0 };
    tokens[at..].iter().take(reach).filter_map(number)
}

fn number(token: &Token<'_>) -> Option<u32> {
    let is_number = token.text.as_bytes()[0].is_ascii_digit();
    is_number.then(|| token.text.trim_end_matches(['U', 'L']).parse().ok())?
}

fn is_source_name(token: &Token<'_>) -> bool {
    let ending = token.text.strip_suffix('"').and_then(|name| name.rsplit_once('.'));
    ending.is_some_and(|(_, ending)| SOURCE_ENDINGS.contains(&ending))
}

/// The end of the block, if lowered code has an `if (0) {` at `at`, and no label to jump into it by.
pub(super) fn end_of_dead_block(tokens: &[Token<'_>], at: usize) -> Option<usize> {
    if !(at..).zip(["if", "(", "0", ")", "{"]).all(|(at, text)| text_at(tokens, at) == text) {
        return None;
    }
    let end = after_group(tokens, at + 4);
    tokens[at..end].iter().all(|token| token.text != ":").then_some(end)
}
