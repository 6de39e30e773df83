//! Sees through the typedefs of lowered code.
//!
//! The front end spells a template's argument as the first code to instantiate it did. So the whole
//! file may have `half` where a part has `struct __half`.

use std::collections::HashMap;

use crate::cpp::lowered::Declaration;
use crate::cpp::tokens::Token;

const QUALIFIERS: [&str; 3] = ["const", "volatile", "__restrict__"];
/// After one of these, a word is a tag or a member, even if a typedef has its name.
const BEFORE_OTHER_NAMES: [&str; 5] = ["struct", "union", "enum", ".", "->"];

/// What each typedef stands for, by its name.
#[derive(Default)]
pub(super) struct Aliases<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> Aliases<'a> {
    pub fn add(&mut self, typedef: &Declaration<'_, 'a>) {
        let mut tokens = typedef.tokens.to_vec();
        if let Some(name) = tokens.iter().rposition(|token| token.text == typedef.name) {
            tokens.remove(name);
        }
        let mut words = self.spelled(&tokens);
        // An array, a function or an attribute would mean something else if it were pasted in. So
        // those stay between their `typedef` and their `;`, and equal only another such typedef.
        if typedef.head.iter().all(|token| token.is_word() || token.text == "*") {
            words.pop();
            words.remove(0);
        }
        // glibc's `int32_t` is a `signed int`.
        if !words.contains(&"char") {
            words.retain(|&word| word != "signed");
        }
        self.0.insert(typedef.name, words);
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

/// Turns `((int)0)` at the end of the words into `0`. The front end writes such a cast if one of the
/// two types has a typedef's name, as from an `unsigned long` to a `size_t`.
pub(super) fn drop_idle_cast(words: &mut Vec<&str>) {
    let [.., ")", number, ")"] = words[..] else { return };
    let suffix = number.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let own_type: &[&str] = match suffix {
        _ if suffix == number => return,
        "" => &["int"],
        "U" => &["unsigned"],
        "L" => &["long"],
        "UL" => &["unsigned", "long"],
        "LL" => &["long", "long"],
        "ULL" => &["unsigned", "long", "long"],
        _ => return,
    };
    if let Some(before @ [.., "(", "("]) = words[..words.len() - 3].strip_suffix(own_type) {
        words.truncate(before.len() - 2);
        words.push(number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::{lowered, tokens};

    #[test]
    fn a_typedef_is_spelled_as_its_type() {
        let typedefs = tokens::all(
            "typedef unsigned char byte; typedef const byte *P; typedef struct S S; typedef struct S S;
            typedef signed int i32; typedef signed char i8; typedef i32 Row[4]; typedef Row *Rows;",
        );
        let mut aliases = Aliases::default();
        for typedef in lowered::declarations(&typedefs) {
            aliases.add(&typedef);
        }
        for (text, expected) in [
            ("const byte x", "const unsigned char x"),
            ("const P x", "const unsigned char * const x"),
            ("S a; struct S b", "struct S a ; struct S b"),
            ("a.byte + b->P", "a . byte + b -> P"),
            ("i32 a; i8 b", "int a ; signed char b"),
            ("Rows r", "typedef int [ 4 ] ; * r"),
        ] {
            assert_eq!(aliases.spelled(&tokens::all(text)).join(" "), expected);
        }
    }

    #[test]
    fn only_a_cast_to_a_numbers_own_type_is_dropped() {
        let length = |text: &str| {
            let mut words = Vec::from_iter(tokens::all(text).iter().map(|token| token.text));
            drop_idle_cast(&mut words);
            words.len()
        };
        for idle in ["((int)7)", "((long)7L)", "((unsigned)7U)", "((unsigned long)0UL)"] {
            assert_eq!(length(idle), 1, "{idle}");
        }
        let casts = ["((long)7)", "((int)7L)", "((long)L)", "((int)7.5)", "((unsigned long)7L)"];
        assert_eq!(casts.map(length), [6, 6, 6, 6, 7]);
    }
}
