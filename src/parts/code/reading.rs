//! Reads declarations of lowered code, in a way that does not depend on the rest of their file.

use std::collections::HashMap;

use super::super::{aliases, lines};
use super::{Code, SymbolId, is_numbered};
use crate::cpp::lowered::{Declaration, Kind};
use crate::cpp::tokens::{Token, text_at};
use crate::sys::digest::Digest;

/// What some declarations say.
pub(in crate::parts) struct Reading<'a> {
    /// It does not depend on where in the file they stand, or on the names of their locals.
    pub digest: Digest,
    /// Each place where they name a function or a variable.
    pub uses: Vec<Use>,
    /// The types that they name.
    pub types: Vec<&'a str>,
    /// The numbers that may be values of `__LINE__`, but for those that the digest lacks.
    pub lines: Vec<u32>,
    /// Their values of `__PRETTY_FUNCTION__` and `__func__`. The digest lacks any that only goes into
    /// the message of a failed `assert`.
    pub function_names: Vec<String>,
}

#[derive(Clone, Copy)]
pub(in crate::parts) struct Use {
    pub symbol: SymbolId,
    /// In bytes.
    pub at: usize,
    /// Whether brackets follow, as in a call or a prototype.
    pub is_call: bool,
}

struct Reader<'c, 'm, 'a> {
    code: &'c Code<'m, 'a>,
    reading: Reading<'a>,
    /// The text that is hashed.
    words: Vec<&'a str>,
    /// Each numbered name and each local so far, with its place among those.
    numbers: HashMap<&'a str, usize>,
    /// For each `#` among the words, which of them it stands for.
    order: Vec<u8>,
    /// What a numbered name stands for is added to this, when it is first met.
    queue: Vec<&'m Declaration<'m, 'a>>,
}

pub(super) fn read<'m, 'a>(
    code: &Code<'m, 'a>,
    declarations: &[&'m Declaration<'m, 'a>],
) -> Reading<'a> {
    let (uses, types, lines, function_names) = Default::default();
    let reading = Reading { digest: Digest::of(""), uses, types, lines, function_names };
    let (words, numbers, order) = Default::default();
    let mut reader = Reader { code, reading, words, numbers, order, queue: declarations.to_vec() };
    let mut done = 0;
    while let Some(&declaration) = reader.queue.get(done) {
        done += 1;
        reader.declaration(declaration);
    }
    let digest = Digest::of_all([reader.words.join(" ").into_bytes(), reader.order]);
    Reading { digest, ..reader.reading }
}

impl<'m, 'a> Reader<'_, 'm, 'a> {
    fn declaration(&mut self, declaration: &Declaration<'m, 'a>) {
        let tokens = match declaration.kind {
            // The name of an enum that has none in the source counts the types before it.
            Kind::Enum => &declaration.tokens[2..],
            _ => declaration.tokens,
        };
        if declaration.kind == Kind::Record {
            self.words.push(self.code.packing_at(tokens[0].at));
        }
        for name in declaration.parameter_names() {
            self.number(name);
        }
        let is_enum = matches!(declaration.kind, Kind::Enum);
        let body = declaration.head.len();
        let mut pragmas = self.code.pragmas_after(tokens[0].at);
        let mut dead_until = 0;
        for (at, token) in tokens.iter().enumerate() {
            while let [line, later @ ..] = pragmas
                && line.range.start < token.at
            {
                self.words.push(line.text);
                pragmas = later;
            }
            match token.text.as_bytes() {
                b")" => {
                    self.words.push(token.text);
                    aliases::drop_idle_cast(&mut self.words);
                }
                b"if" => {
                    self.words.push(token.text);
                    dead_until = dead_until.max(lines::end_of_dead_block(tokens, at).unwrap_or(0));
                }
                // With `rdc`, an explicit instance has this. A part may make it an implicit one, and
                // both are `.weak` in PTX.
                b"nv_weak_odr" => self.words.push("nv_linkonce_odr"),
                [b'"', ..] => {
                    self.words.push(token.text);
                    // The line in `("k.cu"), 7` is three tokens on.
                    if at + 3 >= dead_until || lines::line_at(tokens, at + 3).is_none() {
                        self.reading.lines.extend(lines::near_file(tokens, at));
                    }
                }
                [b'0'..=b'9', ..] if at < dead_until && lines::line_at(tokens, at).is_some() => {
                    self.words.push("__LINE__");
                }
                _ if !token.is_word() => self.words.push(token.text),
                _ if is_numbered(token.text) => self.numbered(tokens, at),
                _ if is_enum => self.words.push(token.text),
                _ => {
                    if at > body && declares_local(tokens, at) {
                        self.number(token.text);
                    }
                    self.word(tokens, at);
                }
            }
        }
    }

    fn numbered(&mut self, tokens: &[Token<'a>], at: usize) {
        let name = tokens[at].text;
        let declarations = self.code.numbered.get(name).map_or(&[][..], Vec::as_slice);
        if let Some(text) = declarations.last().and_then(|variable| plain_string(variable)) {
            self.reading.function_names.push(text);
            if is_last_argument_of_assert(tokens, at) {
                return self.words.push("__PRETTY_FUNCTION__");
            }
        }
        let count = self.numbers.len();
        let number = self.number(name);
        if number == count {
            self.queue.extend(declarations);
        }
        self.push_number(number);
    }

    fn word(&mut self, tokens: &[Token<'a>], at: usize) {
        let (code, Token { text, at: byte }) = (self.code, tokens[at]);
        let before = if at > 0 { tokens[at - 1].text.as_bytes() } else { b"" };
        let is_tag = matches!(before, b"struct" | b"union" | b"enum");
        if matches!(before, b"." | b"->") {
            self.words.push(text);
        } else if !is_tag && let Some(&number) = self.numbers.get(text) {
            self.push_number(number);
        } else if let Some(meaning) = code.aliases.meaning(tokens, at) {
            aliases::append(&mut self.words, meaning);
            self.reading.types.extend(meaning.iter().filter(|word| code.types.contains_key(*word)));
        } else {
            self.words.push(text);
            if !is_tag && let Some(symbol) = code.id(text) {
                let is_call = text_at(tokens, at + 1) == "(";
                self.reading.uses.push(Use { symbol, at: byte, is_call });
            }
            if code.types.contains_key(text) {
                self.reading.types.push(text);
            }
        }
    }

    fn number(&mut self, name: &'a str) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(name).or_insert(next)
    }

    fn push_number(&mut self, number: usize) {
        self.words.push("#");
        self.order.extend_from_slice(&number.to_le_bytes());
    }
}

/// Whether the word at `at` is the name in a statement such as `const int *p;`.
fn declares_local(tokens: &[Token<'_>], at: usize) -> bool {
    if !matches!(text_at(tokens, at + 1).as_bytes(), b";") {
        return false;
    }
    let start = tokens[..at].iter().rposition(|token| !token.is_word() && token.text != "*");
    let [before, first, _, ..] = tokens[start.unwrap_or(0)..=at] else { return false };
    matches!(before.text, "{" | "}" | ";")
        && !matches!(first.text, "*" | "return" | "goto" | "else" | "do")
}

fn is_last_argument_of_assert(tokens: &[Token<'_>], at: usize) -> bool {
    let mut depth = 0;
    let opens_the_call = |token: &Token<'_>| {
        depth += i32::from(token.text == ")") - i32::from(token.text == "(");
        depth < 0
    };
    let call = tokens[..at].iter().rposition(opens_the_call).and_then(|open| open.checked_sub(1));
    call.is_some_and(|name| tokens[name].text == "__assert_fail")
        && tokens[at - 1].text == ","
        && text_at(tokens, at + 1) == ")"
}

/// The value of a constant array of characters, if it has no escapes. A long one comes in pieces.
fn plain_string(variable: &Declaration<'_, '_>) -> Option<String> {
    let value = variable.head.split(|token| token.text == "=").nth(1)?;
    let pieces = value.iter().map(|token| token.text.strip_prefix('"')?.strip_suffix('"'));
    let text = pieces.collect::<Option<String>>()?;
    (variable.has_specifier("const") && !text.contains(['\\', '\t'])).then_some(text)
}
