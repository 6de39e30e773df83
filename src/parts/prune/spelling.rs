//! Takes out of the user's text what does not change its meaning, so that no edit to that shows.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::super::lines;
use super::Edit;
use super::words::Words;
use crate::cpp::items::Item;
use crate::cpp::names::Meaning;
use crate::cpp::tokens::{self, Token};
use crate::sys::text::contains;

/// The edits that number a function's parameters and variables in place of their names.
pub(super) fn new_names(words: &Words<'_, '_>, item: &Item<'_>) -> Vec<Edit> {
    let tokens = words.tokens;
    let (Some(parameters), Some(body)) = (&item.parameters, &item.body) else { return Vec::new() };
    // The members of a lambda or a local class have their names in lowered code.
    let last_word = words.all.last().map_or(0, |&(at, _)| at);
    if (body.start + 1..last_word).any(|at| may_start_a_class(tokens, at)) {
        return Vec::new();
    }
    let mut taken = HashSet::<&str>::from_iter(words.in_pragmas.iter().copied());
    for &(at, meaning) in &words.all {
        // Before the body, `v(v)` may give a member the value of a parameter.
        let is_plain = meaning == Meaning::Variable && !(parameters.end..body.start).contains(&at);
        if !is_plain && meaning != Meaning::Member {
            taken.insert(tokens[at].text);
        }
    }
    let mut numbers = HashMap::new();
    let mut edits = Vec::new();
    for &(at, meaning) in &words.all {
        let token = tokens[at];
        if meaning == Meaning::Variable && !taken.contains(token.text) {
            let next = numbers.len();
            let number = numbers.entry(token.text).or_insert(next);
            edits.push((token.at..token.end(), format!("__local{number}")));
        }
    }
    edits
}

/// Whether a class or a lambda may start at `at`.
fn may_start_a_class(tokens: &[Token<'_>], at: usize) -> bool {
    let before = tokens[at - 1];
    match tokens[at].text {
        "[" => before.text == "return" || !(before.is_word() || matches!(before.text, "]" | ")")),
        word => matches!(word, "struct" | "class" | "union"),
    }
}

/// Each value of `__LINE__` among the tokens, and its bytes.
pub(super) fn lines(tokens: &[Token<'_>]) -> Vec<(u32, Range<usize>)> {
    let line = |at: usize| Some((lines::line_at(tokens, at)?, tokens[at].at..tokens[at].end()));
    (0..tokens.len()).filter_map(line).collect()
}

/// The text with a line for each statement, and only the spaces that may keep two tokens apart.
pub(super) fn without_layout(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut last = Token { text: ";", at: 0 };
    let mut end = 0;
    for token in tokens::all(text) {
        if token.at > end + 1 && contains(&text[end..token.at], "#") {
            for pragma in text[end..token.at].lines().filter(|line| !line.is_empty()) {
                result += &format!("\n{pragma}\n");
            }
        } else if token.at > end && could_join(last.text.as_bytes(), token.text.as_bytes()) {
            result.push(' ');
        }
        result += token.text;
        if matches!(token.text.as_bytes(), b";" | b"{" | b"}") {
            result.push('\n');
        }
        (last, end) = (token, token.end());
    }
    result
}

/// Whether two tokens might be read as one, with no space between them.
fn could_join(first: &[u8], second: &[u8]) -> bool {
    let is_operator = |byte: u8| matches!(byte, b'!' | b'%' | b'&' | b'*'..=b'-' | b'/' | b':'..=b'?' | b'^' | b'|' | b'~');
    let is_alone = |byte: u8| matches!(byte, b'(' | b')' | b'[' | b']' | b'{' | b'}' | b',' | b';');
    let (end, start) = (first[first.len() - 1], second[0]);
    // `0xE + 1` would become one number.
    let is_exponent = first[0].is_ascii_digit() && matches!(end, b'e' | b'E');
    !is_alone(end) && !is_alone(start) && (is_operator(end) == is_operator(start) || is_exponent)
}
