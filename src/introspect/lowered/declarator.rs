//! What follows a declaration's specifiers: a name, with its stars and brackets.

use super::Lowered;
use super::numbers::integer;
use super::specifiers::Specifiers;
use crate::cpp::lowered::is_attribute;
use crate::cpp::tokens::{Token, after_group, inside, spelled, split_commas, text_at};
use crate::interface::Type;

/// A name, with its type worked out.
pub(super) struct Declarator {
    /// Empty if it has none.
    pub name: String,
    /// `Void` for a function, so that a pointer to one is `void *`.
    pub ty: Type,
    pub is_const: bool,
    /// `None` unless it is a function.
    pub parameters: Option<Vec<(String, Type)>>,
}

/// What a declarator has between its stars and its brackets.
enum Core<'t, 'a> {
    Name(&'a str),
    /// Another declarator, as in `(*name)[4]`.
    Nested(&'t [Token<'a>]),
}

impl Lowered {
    pub(super) fn declarator(
        &mut self,
        tokens: &[Token<'_>],
        specifiers: &Specifiers<'_>,
    ) -> Option<Declarator> {
        self.derive(tokens, specifiers.ty.clone()?, specifiers.is_const)
    }

    /// C reads a declarator from the outside in: its stars, then its brackets, then its core.
    fn derive(
        &mut self,
        tokens: &[Token<'_>],
        mut ty: Type,
        mut is_const: bool,
    ) -> Option<Declarator> {
        let mut at = 0;
        loop {
            match text_at(tokens, at) {
                "*" => {
                    ty = Type::Pointer { to: ty.into(), is_const };
                    is_const = false;
                }
                "const" => is_const = true,
                "volatile" | "__restrict__" | "__restrict" => {}
                _ => break,
            }
            at += 1;
        }

        let (core, mut at) = core(tokens, at);
        let mut lengths = Vec::new();
        let mut parameter_list = None;
        while at < tokens.len() {
            match tokens[at].text {
                "[" if text_at(tokens, at + 1) == "]" => lengths.push(0),
                "[" => lengths.push(integer(inside(tokens, at))?.try_into().ok()?),
                "(" => {
                    parameter_list = Some(inside(tokens, at));
                    ty = Type::Void;
                }
                word if is_attribute(word) && text_at(tokens, at + 1) == "(" => at += 1,
                word if is_attribute(word) => {}
                _ => return None,
            }
            at = after_group(tokens, at);
        }
        for length in lengths.into_iter().rev() {
            ty = Type::Array(ty.into(), length);
        }

        match core {
            // Nothing can be written through a pointer to a function.
            Core::Nested(inner) => self.derive(inner, ty, is_const || parameter_list.is_some()),
            Core::Name(name) => {
                let parameters = match parameter_list {
                    Some(list) => Some(self.parameters(list)?),
                    None => None,
                };
                Some(Declarator { name: name.to_owned(), ty, is_const, parameters })
            }
        }
    }

    fn parameters(&mut self, list: &[Token<'_>]) -> Option<Vec<(String, Type)>> {
        let mut all = Vec::new();
        for tokens in split_commas(list) {
            if spelled(tokens) == "void" {
                continue;
            }
            let (specifiers, rest) = self.specifiers(tokens);
            let Declarator { name, ty, .. } = self.declarator(rest, &specifiers)?;
            // The front end numbers those that have no name.
            let name = if name.starts_with("__T") { String::new() } else { name };
            all.push((name, ty));
        }
        Some(all)
    }
}

/// The core that starts at `at`, and the position after it.
fn core<'t, 'a>(tokens: &'t [Token<'a>], at: usize) -> (Core<'t, 'a>, usize) {
    match text_at(tokens, at) {
        // `__val_param(name)` is a parameter that the kernel copies before use.
        "__val_param" => (Core::Name(text_at(tokens, at + 2)), at + 4),
        "(" if text_at(tokens, at + 1) == "*" => {
            (Core::Nested(inside(tokens, at)), after_group(tokens, at))
        }
        word if tokens.get(at).is_some_and(Token::is_word) => (Core::Name(word), at + 1),
        _ => (Core::Name(""), at),
    }
}
