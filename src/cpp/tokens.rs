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

fn is_word_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80..)
}

pub fn all(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    add(text, 0..text.len(), &mut tokens);
    tokens
}

/// Adds the tokens of a part of `text`.
pub fn add<'a>(text: &'a str, part: Range<usize>, tokens: &mut Vec<Token<'a>>) {
    let (bytes, mut at) = (&text.as_bytes()[..part.end], part.start);
    let past = |from: usize, end: &[u8]| {
        find(&bytes[from..], end).map_or(bytes.len(), |found| from + found + end.len())
    };
    while at < bytes.len() {
        let start = at;
        at += 1;
        match bytes[start] {
            b' ' | b'\t' | b'\r' | b'\n' | 0x0c => continue,
            b'#' => {
                at = past(at, b"\n");
                continue;
            }
            b'/' if bytes.get(at) == Some(&b'/') => {
                at = past(at, b"\n");
                continue;
            }
            b'/' if bytes.get(at) == Some(&b'*') => {
                at = past(at + 1, b"*/");
                continue;
            }
            quote @ (b'"' | b'\'') => {
                while at < bytes.len() && bytes[at] != quote && bytes[at] != b'\n' {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
                at = bytes.len().min(at + 1);
            }
            b'0'..=b'9' => {
                let goes_on = |at: usize| {
                    is_word_byte(bytes[at])
                        || matches!(bytes[at], b'.' | b'\'')
                        || (matches!(bytes[at], b'+' | b'-')
                            && matches!(bytes[at - 1], b'e' | b'E' | b'p' | b'P'))
                };
                while at < bytes.len() && goes_on(at) {
                    at += 1;
                }
            }
            byte if is_word_byte(byte) => {
                while at < bytes.len() && is_word_byte(bytes[at]) {
                    at += 1;
                }
                if at < bytes.len()
                    && bytes[at] == b'"'
                    && matches!(&bytes[start..at], b"R" | b"LR" | b"uR" | b"UR" | b"u8R")
                {
                    let open = past(at, b"(");
                    at = past(open, &[b")", &bytes[at + 1..open.max(at + 2) - 1], b"\""].concat());
                }
            }
            b':' if bytes.get(at) == Some(&b':') => at += 1,
            b'-' if bytes.get(at) == Some(&b'>') => at += 1,
            b'<' if bytes[at..].starts_with(b"<<") => at += 2,
            _ => {}
        }
        tokens.push(Token { text: &text[start..at], at: start });
    }
}

/// The position after the bracket that closes the `(`, `[` or `{` at `open`.
pub fn after_group(tokens: &[Token<'_>], open: usize) -> usize {
    let (mut depth, mut at) = (0, open);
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
    let (mut depth, mut at) = (0, open);
    loop {
        match tokens.get(at)?.text {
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
    let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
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
    parts.extend((!tokens.is_empty()).then(|| &tokens[start..]));
    parts
}

/// What lies inside the bracket at `open`.
pub fn inside<'t, 'a>(tokens: &'t [Token<'a>], open: usize) -> &'t [Token<'a>] {
    tokens.get(open + 1..after_group(tokens, open).saturating_sub(1)).unwrap_or_default()
}

/// The tokens on one line, with a space wherever the text had a gap.
pub fn spelled(tokens: &[Token<'_>]) -> String {
    let (mut text, mut end) = (String::new(), tokens.first().map_or(0, |first| first.at));
    for token in tokens {
        text += if token.at == end { "" } else { " " };
        text += token.text;
        end = token.end();
    }
    text
}
