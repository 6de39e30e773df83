//! What comes before a declaration's name: its base type, which may define a record or an enum.

use std::collections::BTreeSet;

use super::numbers::{ARITHMETIC, arithmetic_type, built_in, integer};
use super::{Lowered, LoweredRecord, Member};
use crate::cpp::lowered::is_attribute;
use crate::cpp::tokens::{Token, after_group, inside, spelled, split_commas, text_at};
use crate::device::symbol::stable;
use crate::interface::Type;

const QUALIFIERS: [&str; 7] =
    ["volatile", "static", "extern", "typedef", "inline", "register", "__restrict"];

#[derive(Default)]
pub(super) struct Specifiers<'a> {
    pub ty: Option<Type>,
    pub is_const: bool,
    /// Qualifiers and attributes, such as `typedef` and `__global__`.
    pub words: BTreeSet<&'a str>,
    /// The record that they define, if it has no name.
    pub anonymous: Option<LoweredRecord>,
    pub launch_bounds: Vec<u32>,
}

impl Lowered {
    /// Those that `tokens` start with, and the tokens after them.
    pub(super) fn specifiers<'t, 'a>(
        &mut self,
        tokens: &'t [Token<'a>],
    ) -> (Specifiers<'a>, &'t [Token<'a>]) {
        let mut found = Specifiers::default();
        let mut arithmetic = Vec::new();
        let mut at = 0;
        while tokens.get(at).is_some_and(Token::is_word) {
            let word = tokens[at].text;
            let mut next = at + 1;
            match word {
                "const" => found.is_const = true,
                "struct" | "union" | "enum" => next = self.tagged(tokens, at, &mut found),
                _ if ARITHMETIC.contains(&word) => arithmetic.push(word),
                _ if is_attribute(word) && text_at(tokens, next) == "(" => {
                    if word == "__launch_bounds__" {
                        found.launch_bounds = launch_bounds(inside(tokens, next));
                    }
                    next = after_group(tokens, next);
                }
                _ if is_attribute(word) || QUALIFIERS.contains(&word) => {
                    found.words.insert(word);
                }
                // After the type, any other word is the name that is declared.
                _ if found.ty.is_some() || !arithmetic.is_empty() => break,
                _ => self.named_type(word, &mut found),
            }
            at = next;
        }
        if found.ty.is_none() {
            found.ty = arithmetic_type(&arithmetic);
        }
        (found, &tokens[at.min(tokens.len())..])
    }

    fn named_type(&self, name: &str, found: &mut Specifiers<'_>) {
        if let Some(typedef) = self.typedefs.get(name) {
            found.ty = Some(typedef.ty.clone());
            found.is_const |= typedef.is_const;
        } else {
            found.ty = Some(built_in(name).map_or_else(|| Type::Named(name.into()), Type::Scalar));
        }
    }

    /// Reads the struct, union or enum that starts at `start`, and returns where it ends.
    fn tagged(&mut self, tokens: &[Token<'_>], start: usize, found: &mut Specifiers<'_>) -> usize {
        let keyword = tokens[start].text;
        let tag = tokens.get(start + 1).filter(|token| token.is_word());
        let name = tag.map(|token| stable(token.text));
        let open = if name.is_some() { start + 2 } else { start + 1 };
        found.ty = Some(Type::Named(name.clone().unwrap_or_default()));
        if text_at(tokens, open) != "{" {
            return open;
        }
        let body = inside(tokens, open);
        if keyword == "enum" {
            self.enums.insert(name.unwrap_or_default(), enumerators(body));
        } else if let Some(members) = self.members(body) {
            let record = LoweredRecord { is_union: keyword == "union", members };
            if let Some(name) = name {
                self.records.insert(name, record);
            } else {
                found.anonymous = Some(record);
            }
        }
        after_group(tokens, open)
    }

    /// `None` if any could not be read.
    fn members(&mut self, body: &[Token<'_>]) -> Option<Vec<Member>> {
        let mut members = Vec::new();
        let mut start = 0;
        let mut at = 0;
        while at < body.len() {
            if body[at].text == ";" {
                members.push(self.member(&body[start..at])?);
                start = at + 1;
            }
            at = after_group(body, at);
        }
        members.retain(|member| !is_padding(member));
        Some(members)
    }

    fn member(&mut self, tokens: &[Token<'_>]) -> Option<Member> {
        let (mut specifiers, rest) = self.specifiers(tokens);
        if rest.is_empty() && specifiers.anonymous.is_some() {
            return specifiers.anonymous.take().map(Member::Anonymous);
        }
        if rest.iter().any(|token| token.text == ":") {
            return Some(Member::Bits(self.split_base(&spelled(rest)).1.to_owned()));
        }
        let declared = self.declarator(rest, &specifiers)?;
        let (base, name) = self.split_base(&declared.name);
        let field = Member::Field(name.to_owned(), declared.ty);
        Some(match base {
            Some(base) => Member::Inherited(base.to_owned(), field.into()),
            None => field,
        })
    }

    /// The base that a member is from, and its name in C++. Where a class uses the padding at the
    /// end of its base, the front end copies the base's members into it as `__b_BASE_NAME`, and
    /// defines a struct `__SO__BASE`.
    fn split_base<'n>(&self, lowered: &'n str) -> (Option<&'n str>, &'n str) {
        let Some(rest) = lowered.strip_prefix("__b_") else { return (None, lowered) };
        let mut ends = rest.match_indices('_').map(|(at, _)| at);
        match ends.find(|&end| self.records.contains_key(&format!("__SO__{}", &rest[..end]))) {
            Some(end) => {
                let (inner, name) = self.split_base(&rest[end + 1..]);
                (inner.or(Some(&rest[..end])), name)
            }
            None => (None, lowered),
        }
    }
}

/// Whether the front end made it up to fill a gap.
fn is_padding(member: &Member) -> bool {
    match member {
        Member::Field(name, _) | Member::Bits(name) => {
            name.starts_with("__nv_no_debug_dummy") || name.starts_with("__dummy")
        }
        Member::Inherited(_, inner) => is_padding(inner),
        Member::Anonymous(_) => false,
    }
}

fn launch_bounds(arguments: &[Token<'_>]) -> Vec<u32> {
    split_commas(arguments).iter().map_while(|value| integer(value)?.try_into().ok()).collect()
}

/// Each is `NAME = VALUE`, or just `NAME` for one more than the last.
fn enumerators(body: &[Token<'_>]) -> Vec<(String, Option<i128>)> {
    let mut all = Vec::new();
    let mut next = Some(0);
    for enumerator in split_commas(body) {
        let value = enumerator.get(2..).map_or(next, integer);
        next = value.and_then(|value| value.checked_add(1));
        all.extend(enumerator.first().map(|name| (stable(name.text), value)));
    }
    all
}
