//! Finds the values of `__LINE__` that the host code can read from a table instead.
//!
//! Every `assert` and error check has one, so a line that moves in a header would change all
//! objects. The table is added to the assembly, and the compiler need not run for it.
//!
//! A table's entry is an `int` like the number, but not a constant. That can make no difference to
//! an argument of a function that is not `constexpr`, so only those are taken. Whether a number
//! really came from `__LINE__` does not matter.

use std::collections::BTreeSet;
use std::ops::Range;

use super::super::bare::Bare;
use crate::cpp::items::Item;
use crate::cpp::tokens::{Token, after_group, inside, split_commas, text_at};

pub(super) const TABLE: &str = "__gpu_build_lines";

const IN_LIBRARIES: [&str; 5] = ["__assert_fail", "printf", "fprintf", "snprintf", "sprintf"];
const STREAMS: [&str; 3] = ["cout", "cerr", "clog"];

pub(super) struct Number {
    /// In bytes.
    pub range: Range<usize>,
    pub value: i32,
}

/// Those in `bodies`, which are in order and count bytes.
pub(super) fn find(
    bare: &Bare<'_>,
    tokens: &[Token<'_>],
    items: &[Item<'_>],
    bodies: &[Range<usize>],
) -> Vec<Number> {
    let functions = never_constant(tokens, items);
    let mut found = Vec::new();
    for body in bodies {
        let first = tokens.partition_point(|token| token.at < body.start);
        let body = &tokens[first..tokens.partition_point(|token| token.at < body.end)];
        for at in 1..body.len() {
            let operands = match body[at].text {
                "(" if functions.contains(body[at - 1].text) && is_call(body, at - 1) => {
                    split_commas(inside(body, at))
                }
                "<" if STREAMS.contains(&body[at - 1].text) => streamed(&body[at..]),
                _ => continue,
            };
            found.extend(lines_among(&operands, bare));
        }
    }
    found.sort_by_key(|number| number.range.start);
    found.dedup_by_key(|number| number.range.start);
    found
}

pub(super) fn declaration() -> String {
    format!("extern \"C\" __attribute__((visibility(\"hidden\"))) const int {TABLE}[];\n")
}

/// The `+` makes it a value, as the number was.
pub(super) fn entry(index: usize) -> String {
    format!("+{TABLE}[{index}]")
}

/// Defines the table, for its own object alone.
pub(super) fn assembly(values: &[i32]) -> String {
    if values.is_empty() {
        return String::new();
    }
    let entries = String::from_iter(values.iter().map(|value| format!(".4byte {value}\n")));
    format!(".section .rodata\n.balign 16\n{TABLE}:\n{entries}.text\n")
}

/// The functions whose name no `constexpr` function, class or lambda has.
fn never_constant<'a>(tokens: &[Token<'a>], items: &[Item<'a>]) -> BTreeSet<&'a str> {
    let functions = items.iter().filter(|item| item.parameters.is_some() && !item.has("typedef"));
    let mut names = BTreeSet::from_iter(functions.filter_map(|item| Some(tokens[item.name?].text)));
    names.extend(IN_LIBRARIES);
    for at in 0..tokens.len() {
        let rest = match tokens[at].text.as_bytes() {
            b"constexpr" | b"consteval" if at == 0 || tokens[at - 1].text != "if" => {
                let mut end = at;
                while !matches!(text_at(tokens, end), "{" | ";" | "") {
                    end += 1;
                }
                &tokens[at..end]
            }
            b"auto" | b"struct" | b"class" => &tokens[at..tokens.len().min(at + 3)],
            _ => continue,
        };
        for token in rest {
            names.remove(token.text);
        }
    }
    names
}

/// Whether the name at `at` is neither a member nor a new variable.
fn is_call(tokens: &[Token<'_>], at: usize) -> bool {
    let Some(before) = tokens[..at].last() else { return false };
    match before.text {
        "return" | "else" | "do" | "throw" => true,
        "." | "->" | ">" | "*" | "&" => false,
        _ => !before.is_word(),
    }
}

/// The operands in `<< a << b;`.
fn streamed<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    let mut operands = Vec::new();
    let mut start = 0;
    while text_at(tokens, start) == "<" && text_at(tokens, start + 1) == "<" {
        let rest = &tokens[start + 2..];
        let mut length = 0;
        loop {
            match text_at(rest, length) {
                "(" | "[" => length = after_group(rest, length),
                "<" | ";" | ")" | "," | "{" | "}" | "" => break,
                _ => length += 1,
            }
        }
        operands.push(&rest[..length]);
        start += 2 + length;
    }
    operands
}

/// The operands that seem to be `__LINE__`: it comes with a text, and follows `__FILE__` or is the
/// number of its own line.
fn lines_among(operands: &[&[Token<'_>]], bare: &Bare<'_>) -> Vec<Number> {
    let is_text = |operand: &&[Token<'_>]| text_at(operand, 0).starts_with('"');
    let mut found = Vec::new();
    if !operands.iter().any(is_text) {
        return found;
    }
    for (index, operand) in operands.iter().enumerate() {
        // 0 may be a pointer, and other numbers that start so are octal.
        let [token] = operand else { continue };
        let Some(value) = token.text.parse().ok().filter(|_| !token.text.starts_with('0')) else {
            continue;
        };
        let line = bare.line_at(token.at);
        let file_name = line.file.rsplit('/').next().unwrap_or_default();
        let before = operands[..index].last().map_or("", |before| text_at(before, 0));
        let follows_file = before.strip_suffix('"').is_some_and(|text| text.ends_with(file_name));
        if follows_file || usize::try_from(value) == Ok(line.number) {
            found.push(Number { range: token.at..token.end(), value });
        }
    }
    found
}
