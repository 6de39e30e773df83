//! Sees through the typedefs of lowered code.
//!
//! The front end spells a template's argument as the first code to instantiate it did. So the whole
//! file may have `half` where a part has `struct __half`.

use std::collections::HashMap;

use super::code::is_numbered;
use crate::cpp::lowered::{Declaration, Kind};
use crate::cpp::tokens::Token;

const QUALIFIERS: [&str; 3] = ["const", "volatile", "__restrict__"];
/// After one of these, a word is a tag or a member, even if a typedef has its name.
const BEFORE_OTHER_NAMES: [&str; 5] = ["struct", "union", "enum", ".", "->"];

/// By their names, the typedefs that consist of words and stars. Those for arrays and functions,
/// and those with attributes, stay types of their own.
#[derive(Default)]
pub(super) struct Aliases<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> Aliases<'a> {
    /// Returns whether the declaration is such a typedef.
    pub fn add(&mut self, declaration: &Declaration<'_, 'a>) -> bool {
        let [_, ty @ .., _name] = declaration.head else { return false };
        let is_plain =
            |token: &Token<'_>| token.text == "*" || (token.is_word() && !is_numbered(token.text));
        if declaration.kind != Kind::Typedef || !declaration.head.iter().all(is_plain) {
            return false;
        }
        self.0.insert(declaration.name, self.spelled(ty));
        true
    }

    /// What the token at `index` stands for, if it is an alias.
    pub fn meaning(&self, tokens: &[Token<'_>], index: usize) -> Option<&[&'a str]> {
        let meaning = self.0.get(tokens[index].text)?;
        let is_other_name = index > 0 && BEFORE_OTHER_NAMES.contains(&tokens[index - 1].text);
        (!is_other_name).then_some(meaning)
    }

    fn spelled(&self, tokens: &[Token<'a>]) -> Vec<&'a str> {
        let mut words = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            match self.meaning(tokens, index) {
                Some(meaning) => append(&mut words, meaning),
                None => words.push(token.text),
            }
        }
        words
    }
}

/// Adds an alias's meaning to the words before it.
pub(super) fn append<'a>(words: &mut Vec<&'a str>, meaning: &[&'a str]) {
    // If `P` is `float *`, then `const P` is `float *const`.
    let mut at = words.len();
    while at > 0 && QUALIFIERS.contains(&words[at - 1]) && meaning.contains(&"*") {
        at -= 1;
    }
    words.splice(at..at, meaning.iter().copied());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::{lowered, tokens};

    #[test]
    fn a_plain_typedef_is_spelled_as_its_type() {
        let typedefs = tokens::all(
            "typedef unsigned char byte; typedef const byte *P; typedef struct S S;
            typedef int Row[4]; typedef int Wide __attribute__((__aligned__(8)));",
        );
        let mut aliases = Aliases::default();
        let declarations = lowered::declarations(&typedefs);
        let added = Vec::from_iter(declarations.iter().map(|one| aliases.add(one)));
        assert_eq!(added, [true, true, true, false, false]);
        for (text, expected) in [
            ("const byte x", "const unsigned char x"),
            ("const P x", "const unsigned char * const x"),
            ("S a; struct S b", "struct S a ; struct S b"),
            ("a.byte + b->P", "a . byte + b -> P"),
            ("Row r; Wide w", "Row r ; Wide w"),
        ] {
            assert_eq!(aliases.spelled(&tokens::all(text)).join(" "), expected);
        }
    }
}
