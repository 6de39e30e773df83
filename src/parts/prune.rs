//! Leaves out of a part the declarations of the toolkit and the system that nothing in it names.
//! Reading them all would take cicc longer than compiling most parts.

use std::collections::HashMap;
use std::ops::Range;

use super::bare::Bare;
use super::blanks::Blanks;
use crate::cpp::items::{self, Item};
use crate::cpp::regions::{Directive, directives, is_inside};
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
        let text = bare.text.as_str();
        let tokens = tokens::all(text);
        let directives = directives(text);
        let mut optional = Vec::new();
        let mut declaring: HashMap<&str, Vec<usize>> = HashMap::new();
        let mut have_symbols = false;
        for item in items::all(&tokens) {
            let Some(range) = removable_range(&item, &tokens, &bare.own) else { continue };
            have_symbols |= is_symbol(&item, &tokens);
            for name in item.reached_by {
                declaring.entry(name).or_default().push(optional.len());
            }
            optional.push(Optional::new(range, item.range, text, &directives));
        }

        // What is not optional is in every part, unless it is the user's and is blanked.
        let mut own_uses = Vec::new();
        let mut always_named = Vec::from_iter(IMPLICIT.split_whitespace());
        for token in between(&tokens, &optional) {
            if !token.is_word() || !declaring.contains_key(token.text) {
                continue;
            }
            if is_inside(&bare.own, token.at) {
                own_uses.push(*token);
            } else {
                always_named.push(token.text);
            }
        }
        if has_structured_binding(text) {
            always_named.extend(FOR_BINDINGS);
        }

        let always = vec![false; optional.len()];
        let mut libraries =
            Self { text, tokens, optional, declaring, own_uses, always, have_symbols };
        libraries.always = libraries.needed(always_named);
        libraries
    }

    /// Which optional declarations are needed, if these are named.
    fn needed(&self, mut names: Vec<&'a str>) -> Vec<bool> {
        let mut needed = self.always.clone();
        while let Some(name) = names.pop() {
            let Some(declarations) = self.declaring.get(name) else { continue };
            for &index in declarations {
                if needed[index] {
                    continue;
                }
                needed[index] = true;
                for token in &self.tokens[self.optional[index].span.clone()] {
                    if token.is_word() {
                        names.push(token.text);
                    }
                }
            }
        }
        needed
    }

    /// Further edits for the part that `blanks` make.
    pub fn unused(&self, blanks: &Blanks) -> Vec<(Range<usize>, String)> {
        let blanked = Vec::from_iter(blanks.iter().map(|(range, _)| range.clone()));
        let kept = self.own_uses.iter().filter(|token| !is_inside(&blanked, token.at));
        let needed = self.needed(kept.map(|token| token.text).collect());
        let mut unused = Vec::new();
        for (declaration, is_needed) in self.optional.iter().zip(needed) {
            if !is_needed {
                unused.push(declaration);
            }
        }
        let runs = unused.chunk_by(|first, second| first.range.end == second.range.start);
        runs.map(|run| self.removal(run)).collect()
    }

    /// One edit that removes neighbouring declarations.
    fn removal(&self, run: &[&Optional]) -> (Range<usize>, String) {
        let range = run[0].range.start..run[run.len() - 1].range.end;
        let pragmas = String::from_iter(run.iter().map(|one| one.pragmas.as_str()));
        let marker = run.iter().rev().find_map(|one| one.marker.clone()).unwrap_or_default();
        (range, format!("\n{pragmas}{}", &self.text[marker]))
    }
}

impl Optional {
    fn new(range: Range<usize>, span: Range<usize>, text: &str, all: &[Directive<'_>]) -> Self {
        let first = all.partition_point(|line| line.range.start < range.start);
        let mut pragmas = String::new();
        let mut marker = None;
        for line in all[first..].iter().take_while(|line| line.range.start < range.end) {
            if line.is_marker() {
                marker = Some(line.range.clone());
            } else if LASTING.iter().any(|word| line.text.contains(word)) {
                pragmas += &text[line.range.clone()];
            }
        }
        Self { range, span, pragmas, marker }
    }
}

/// The bytes that go with an item. `None` if it is the user's, or may be needed without being named.
fn removable_range(
    item: &Item<'_>,
    tokens: &[Token<'_>],
    own: &[Range<usize>],
) -> Option<Range<usize>> {
    let start = tokens[item.range.start].at;
    let end = tokens[item.range.end - 1].end();
    let (own_before, own_after) = own.split_at(own.partition_point(|stretch| stretch.end <= start));
    let has_own_text = own_after.first().is_some_and(|stretch| stretch.start < end);
    if has_own_text || item.reached_by.is_empty() {
        return None;
    }
    let after_last_token = tokens[..item.range.start].last().map_or(0, Token::end);
    let after_own_text = own_before.last().map_or(0, |stretch| stretch.end);
    Some(after_last_token.max(after_own_text)..end)
}

/// The tokens that are in no optional declaration.
fn between<'t, 'a>(tokens: &'t [Token<'a>], optional: &[Optional]) -> Vec<&'t Token<'a>> {
    let mut found = Vec::new();
    let mut at = 0;
    for declaration in optional {
        found.extend(&tokens[at..declaration.span.start]);
        at = declaration.span.end;
    }
    found.extend(&tokens[at..]);
    found
}

/// Whether it declares a kernel or a device variable.
fn is_symbol(item: &Item<'_>, tokens: &[Token<'_>]) -> bool {
    let mut head = tokens[item.range.clone()].iter().take_while(|token| token.text != "{");
    head.any(|token| match token.text {
        "global" => true,
        "device" | "constant" | "managed" => item.parameters.is_none(),
        _ => false,
    })
}

/// Whether the text has something like `auto [a, b]`.
fn has_structured_binding(text: &str) -> bool {
    after_each(text.as_bytes(), b"auto")
        .any(|rest| rest.iter().find(|byte| b"[=(;,{".contains(byte)) == Some(&b'['))
}
