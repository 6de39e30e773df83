//! Leaves out of a part the declarations of the toolkit and the system that nothing in it names.
//! Reading them all would take cicc longer than compiling most parts.

use std::collections::HashMap;
use std::ops::Range;

use super::bare::Bare;
use super::deal::Edits;
use crate::cpp::declared;
use crate::cpp::regions::directives;
use crate::cpp::tokens::{self, Token};
use crate::sys::text::after_each;

/// The compiler looks these up by itself: for a launch, `new`, a range `for`, `<=>` and the like.
const IMPLICIT: &str = "dim3 uint3 CUstream_st cudaStream_t cudaConfigureCall \
    __cudaPushCallConfiguration malloc free memcpy memset printf __assert_fail begin end \
    initializer_list type_info strong_ordering weak_ordering partial_ordering";
/// And these for `auto [a, b]`. They bring much of the standard library with them.
const FOR_BINDINGS: [&str; 3] = ["get", "tuple_size", "tuple_element"];
/// Pragmas with these words reach past the declaration that they stand by.
const LASTING: [&str; 5] = ["diag", "pack", "visibility", "push", "pop"];

/// A library's declaration that a part may do without.
struct Optional {
    /// In bytes, from the end of whatever is before it.
    range: Range<usize>,
    /// Its tokens.
    span: Range<usize>,
    /// What must stay if it goes: its lasting pragmas, and its last line marker.
    pragmas: String,
    marker: Option<Range<usize>>,
}

pub(super) struct Libraries<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    optional: Vec<Optional>,
    /// For each name, the optional declarations that it reaches.
    declaring: HashMap<&'a str, Vec<usize>>,
    /// The user's tokens that are such names.
    own_uses: Vec<Token<'a>>,
    /// Which optional declarations every part needs.
    always: Vec<bool>,
    /// Whether they define a kernel or a device variable, which is in the module even if not named.
    pub have_symbols: bool,
}

impl<'a> Libraries<'a> {
    pub fn new(bare: &'a Bare) -> Self {
        let (text, tokens) = (&*bare.text, tokens::all(&bare.text));
        let (lines, mut optional, mut declaring) =
            (directives(text), Vec::new(), HashMap::<_, Vec<_>>::new());
        let (mut lines, mut fixed, mut have_symbols) = (lines.iter().peekable(), Vec::new(), false);
        for declared::Declaration { range: span, names, is_function } in declared::all(&tokens) {
            let (first, end) = (tokens[span.start].at, tokens[span.end - 1].end());
            let (before, after) =
                bare.own.split_at(bare.own.partition_point(|own| own.end <= first));
            if names.is_empty() || after.first().is_some_and(|own| own.start < end) {
                fixed.extend_from_slice(&tokens[span]);
                continue;
            }
            have_symbols |= is_symbol(&tokens[span.clone()], is_function);
            let previous = tokens[..span.start].last().map_or(0, Token::end);
            let start = previous.max(before.last().map_or(0, |own| own.end));
            let mut one =
                Optional { range: start..end, span, pragmas: String::new(), marker: None };
            while let Some(line) = lines.next_if(|line| line.range.start < end) {
                if line.range.start >= start && line.is_marker() {
                    one.marker = Some(line.range.clone());
                } else if line.range.start >= start
                    && LASTING.iter().any(|word| line.text.contains(word))
                {
                    one.pragmas += &text[line.range.clone()];
                }
            }
            names
                .into_iter()
                .for_each(|name| declaring.entry(name).or_default().push(optional.len()));
            optional.push(one);
        }
        fixed.retain(|token| token.is_word() && declaring.contains_key(token.text));
        let is_own = |at: usize| {
            bare.own
                .get(bare.own.partition_point(|own| own.end <= at))
                .is_some_and(|own| own.contains(&at))
        };
        let (own_uses, common): (Vec<_>, Vec<_>) =
            fixed.into_iter().partition(|token| is_own(token.at));
        let mut made = Self {
            text,
            tokens,
            always: vec![false; optional.len()],
            optional,
            declaring,
            own_uses,
            have_symbols,
        };
        let implicit = IMPLICIT
            .split_whitespace()
            .chain(FOR_BINDINGS.into_iter().filter(|_| has_structured_binding(text)));
        made.always = made.needed(common.iter().map(|token| token.text).chain(implicit));
        made
    }

    /// Which optional declarations are needed, if these are named.
    fn needed(&self, names: impl Iterator<Item = &'a str>) -> Vec<bool> {
        let (mut needed, mut next) = (self.always.clone(), Vec::from_iter(names));
        while let Some(name) = next.pop() {
            for &index in self.declaring.get(name).map_or(&[][..], Vec::as_slice) {
                if !std::mem::replace(&mut needed[index], true) {
                    let words = self.tokens[self.optional[index].span.clone()]
                        .iter()
                        .filter(|token| token.is_word());
                    next.extend(words.map(|token| token.text));
                }
            }
        }
        needed
    }

    /// Further edits for the part that `blanks` make.
    pub fn unused(&self, blanks: &Edits) -> Vec<(Range<usize>, String)> {
        let is_kept = |token: &&Token<'_>| {
            blanks
                .get(blanks.partition_point(|(range, _)| range.end <= token.at))
                .is_none_or(|(range, _)| token.at < range.start)
        };
        let needed = self.needed(self.own_uses.iter().filter(is_kept).map(|token| token.text));
        let unused = Vec::from_iter(
            self.optional.iter().zip(needed).filter(|(_, needed)| !needed).map(|(one, _)| one),
        );
        let edit = |run: &[&Optional]| {
            let pragmas = String::from_iter(run.iter().map(|one| &*one.pragmas));
            let marker = run.iter().rev().find_map(|one| one.marker.clone()).unwrap_or_default();
            (
                run[0].range.start..run[run.len() - 1].range.end,
                format!("\n{pragmas}{}", &self.text[marker]),
            )
        };
        unused.chunk_by(|a, b| a.range.end == b.range.start).map(edit).collect()
    }
}

fn is_symbol(declaration: &[Token<'_>], is_function: bool) -> bool {
    let mut head = declaration.iter().take_while(|token| token.text != "{");
    head.any(|token| match token.text {
        "global" => true,
        "device" | "constant" | "managed" => !is_function,
        _ => false,
    })
}

fn has_structured_binding(text: &str) -> bool {
    after_each(text.as_bytes(), b"auto").any(|rest| {
        let end = rest.iter().position(|byte| b"[=(;,{".contains(byte)).unwrap_or(rest.len());
        rest.get(end) == Some(&b'[')
    })
}
