//! The names that one declaration uses.

use std::ops::Range;

use super::conditions::Name;
use crate::cpp::items::Item;
use crate::cpp::names::{self, Meaning};
use crate::cpp::regions::Directive;
use crate::cpp::tokens::{self, Token, inside, text_at};

/// The compiler looks these up by itself, as for a launch or for `new`.
pub(super) const IMPLICIT: &str = "dim3 uint3 CUstream_st cudaStream_t cudaConfigureCall \
    __cudaPushCallConfiguration cudaGetParameterBufferV2 cudaLaunchDeviceV2 cudaLaunchDeviceV2_ptsz \
    malloc free memcpy memset printf __assert_fail";

/// The words of a declaration, apart from those of its members, and of its body if that is blank.
pub(super) struct Words<'t, 'a> {
    pub tokens: &'t [Token<'a>],
    /// By their positions.
    pub all: Vec<(usize, Meaning)>,
    /// Those in its pragmas, such as the count of an `unroll`.
    pub in_pragmas: Vec<&'a str>,
}

impl<'t, 'a> Words<'t, 'a> {
    /// `pragmas` gives those in a range of bytes.
    pub fn new<'p>(
        tokens: &'t [Token<'a>],
        item: &Item<'a>,
        is_blank: bool,
        pragmas: impl Fn(Range<usize>) -> &'p [Directive<'a>],
    ) -> Self
    where
        'a: 'p,
    {
        let Range { start, end } = item.range;
        let left_out = item.members.clone().or(item.body.clone().filter(|_| is_blank));
        let left_out = left_out.unwrap_or(end..end);
        let mut words = Self { tokens, all: Vec::new(), in_pragmas: Vec::new() };
        for range in [start..left_out.start, left_out.end..end] {
            if !range.is_empty() {
                for pragma in pragmas(tokens[range.start].at..tokens[range.end - 1].at) {
                    let all = tokens::all(pragma.text).into_iter().filter(Token::is_word);
                    words.in_pragmas.extend(all.map(|token| token.text));
                }
                words.all.extend(names::all(tokens, item, range));
            }
        }
        words
    }

    /// Those that may name something else. `is_of_class` says if a class around it declares a word.
    pub fn narrow(&self, is_of_class: impl Fn(&str) -> bool) -> Vec<Name<'a>> {
        let mut names = self.unwritten();
        for &(at, meaning) in &self.all {
            let word = self.tokens[at].text;
            match meaning {
                Meaning::Outer if is_of_class(word) => names.push(Name::Member(word)),
                Meaning::Outer => names.push(Name::Outer(word)),
                Meaning::Qualified => names.push(Name::Qualified(word)),
                Meaning::Member => names.push(Name::Member(word)),
                Meaning::Variable | Meaning::Local => {}
            }
        }
        names
    }

    /// Every one of them.
    pub fn wide(&self) -> Vec<Name<'a>> {
        let all = self.all.iter().map(|&(at, _)| Name::Outer(self.tokens[at].text));
        all.chain(self.unwritten()).collect()
    }

    /// The names that it uses outside its tokens: in pragmas, and through the language's own rules.
    fn unwritten(&self) -> Vec<Name<'a>> {
        let mut names = self.in_pragmas.clone();
        for &(at, _) in &self.all {
            names.extend(looked_up_for(self.tokens, at));
        }
        names.into_iter().map(Name::Outer).collect()
    }
}

/// What the compiler looks up for the construct that the word at `at` is part of.
fn looked_up_for(tokens: &[Token<'_>], at: usize) -> &'static [&'static str] {
    let text = |offset: usize| text_at(tokens, at + offset);
    let is_over_a_range = || inside(tokens, at + 1).iter().all(|token| token.text != ";");
    match tokens[at].text {
        "for" if is_over_a_range() => &["std", "begin", "end", "initializer_list"],
        "auto" if (1..=3).map(text).find(|&word| word != "&") == Some("[") => {
            &["std", "get", "tuple_size", "tuple_element", "value", "type"]
        }
        "auto" if text(2) == "=" && text(3) == "{" => &["std", "initializer_list"],
        "typeid" => &["std", "type_info"],
        _ if text(1) == "<" && text(2) == "=" && text(3) == ">" => {
            &["std", "strong_ordering", "weak_ordering", "partial_ordering", "less", "greater"]
        }
        _ => &[],
    }
}
