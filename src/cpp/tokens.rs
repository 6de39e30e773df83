//! Splits preprocessed text into tokens. Directives are passed over.

use std::ops::Range;

use crate::sys::text::find;

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    /// Where it starts in the whole text.
    pub at: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.at + self.text.len()
    }

    /// Whether it is an identifier or a keyword.
    pub fn is_word(&self) -> bool {
        let bytes = self.text.as_bytes();
        is_word_byte(bytes[0]) && !bytes[0].is_ascii_digit() && bytes[bytes.len() - 1] != b'"'
    }
}

/// Build scripts have this code unoptimised, where a call for each byte would double its time.
#[inline(always)]
fn is_word_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80..)
}

pub fn all(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    add(text, 0..text.len(), &mut tokens);
    tokens
}

/// The tokens of these parts of `text`.
pub fn in_ranges<'a>(text: &'a str, ranges: &[Range<usize>]) -> Vec<Token<'a>> {
    let mut tokens = Vec::new();
    for range in ranges {
        add(text, range.clone(), &mut tokens);
    }
    tokens
}

/// Adds the tokens of a part of `text`.
pub fn add<'a>(text: &'a str, part: Range<usize>, tokens: &mut Vec<Token<'a>>) {
    let bytes = &text.as_bytes()[..part.end];
    let mut at = part.start;
    while at < bytes.len() {
        let start = at;
        let next = if start + 1 < bytes.len() { bytes[start + 1] } else { 0 };
        let mut is_token = true;
        at = match (bytes[start], next) {
            (b' ' | b'\t' | b'\r' | b'\n' | 0x0c, _) => {
                is_token = false;
                start + 1
            }
            (b'#', _) | (b'/', b'/') => {
                is_token = false;
                past(bytes, start + 1, b"\n")
            }
            (b'/', b'*') => {
                is_token = false;
                past(bytes, start + 2, b"*/")
            }
            (b'"' | b'\'', _) => after_quoted(bytes, start),
            (b'0'..=b'9', _) => after_number(bytes, start),
            (byte, _) if is_word_byte(byte) => after_word(bytes, start),
            (b':', b':') | (b'-', b'>') => start + 2,
            (b'<', b'<') if bytes[start..].starts_with(b"<<<") => start + 3,
            _ => start + 1,
        };
        if is_token {
            tokens.push(Token { text: &text[start..at], at: start });
        }
    }
}

/// The position after the first `end` from `from` on, or else the end of the text.
fn past(bytes: &[u8], from: usize, end: &[u8]) -> usize {
    find(&bytes[from..], end).map_or(bytes.len(), |found| from + found + end.len())
}

/// The end of a string or a character. One that is not closed ends with its line.
fn after_quoted(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while at < bytes.len() && bytes[at] != bytes[start] && bytes[at] != b'\n' {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    bytes.len().min(at + 1)
}

fn after_number(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while at < bytes.len() {
        match (bytes[at - 1], bytes[at]) {
            (b'e' | b'E' | b'p' | b'P', b'+' | b'-') | (_, b'.' | b'\'') => at += 1,
            (_, byte) if is_word_byte(byte) => at += 1,
            _ => break,
        }
    }
    at
}

/// The end of a word, or of the raw string that it starts, as in `R"x(text)x"`.
fn after_word(bytes: &[u8], start: usize) -> usize {
    let mut end = start + 1;
    while end < bytes.len() && is_word_byte(bytes[end]) {
        end += 1;
    }
    let is_raw_string = end < bytes.len()
        && bytes[end] == b'"'
        && matches!(&bytes[start..end], b"R" | b"LR" | b"uR" | b"UR" | b"u8R");
    if !is_raw_string {
        return end;
    }
    let after_quote = &bytes[end + 1..];
    let Some(length) = find(after_quote, b"(") else { return bytes.len() };
    let closing = [b")", &after_quote[..length], b"\""].concat();
    past(bytes, end + 1 + length, &closing)
}

/// The text of the token at `at`; empty if there is none.
pub fn text_at<'a>(tokens: &[Token<'a>], at: usize) -> &'a str {
    if at < tokens.len() { tokens[at].text } else { "" }
}

/// The position after the bracket that closes the `(`, `[` or `{` at `open`.
pub fn after_group(tokens: &[Token<'_>], open: usize) -> usize {
    let mut depth = 0;
    let mut at = open;
    while at < tokens.len() {
        match tokens[at].text.as_bytes()[0] {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
        if depth <= 0 {
            break;
        }
    }
    at
}

/// The same for the `<` of a template's arguments; `None` if it turns out to be "less than".
pub fn after_angles(tokens: &[Token<'_>], open: usize) -> Option<usize> {
    let mut depth = 0;
    let mut at = open;
    loop {
        let token = tokens.get(at)?;
        let joined = tokens.get(at + 1).filter(|next| next.at == token.end());
        match token.text {
            // These are the operators `<=`, `>=` and `<<`.
            "<" | ">" if at > open && joined.is_some_and(|next| next.text == "=") => at += 1,
            "<" if at > open && joined.is_some_and(|next| next.text == "<") => at += 1,
            "<" => depth += 1,
            ">" if depth == 1 => return Some(at + 1),
            ">" => depth -= 1,
            "(" | "[" => at = after_group(tokens, at) - 1,
            ";" | "{" | "}" | ")" => return None,
            _ => {}
        }
        at += 1;
    }
}

/// The parts between commas that lie outside any brackets. An empty list has none.
pub fn split_commas<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut at = 0;
    while at < tokens.len() {
        at = match tokens[at].text {
            "(" | "[" | "{" => after_group(tokens, at),
            "<" => after_angles(tokens, at).unwrap_or(at + 1),
            "," => {
                parts.push(&tokens[start..at]);
                start = at + 1;
                at + 1
            }
            _ => at + 1,
        };
    }
    if !tokens.is_empty() {
        parts.push(&tokens[start..]);
    }
    parts
}

/// What lies inside the bracket at `open`.
pub fn inside<'t, 'a>(tokens: &'t [Token<'a>], open: usize) -> &'t [Token<'a>] {
    tokens.get(open + 1..after_group(tokens, open).saturating_sub(1)).unwrap_or_default()
}

/// The tokens on one line, with a space wherever the text had a gap.
pub fn spelled(tokens: &[Token<'_>]) -> String {
    let mut text = String::new();
    let mut end = tokens.first().map_or(0, |first| first.at);
    for token in tokens {
        if token.at != end {
            text.push(' ');
        }
        text += token.text;
        end = token.end();
    }
    text
}
