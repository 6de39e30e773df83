//! The user's functions, and which of them name each other.
//!
//! All of this is a guess from tokens. A wrong guess costs only time, since `judge.rs` has the
//! compiler check it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::cpp::items::Item;
use crate::cpp::tokens::{Token, text_at};
use crate::sys::text::{after_each, contains};

/// A function weighs as much as its tokens, and this much more for each loop that is unrolled.
const UNROLL_WEIGHT: usize = 100;

/// The compiler calls these where the text does not name them, as for `new` and a range `for`.
const IMPLICIT: [&str; 6] = ["begin", "end", "get", "swap", "malloc", "free"];

/// Functions go by their last name, so overloads are kept or left out together.
pub(super) type Names<'a> = BTreeSet<&'a str>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Kernel,
    Device,
    Host,
}

/// A function whose body a part may do without. Its ranges count bytes.
pub(super) struct Function<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub whole: Range<usize>,
    pub body: Range<usize>,
    pub is_template: bool,
    pub weight: usize,
    /// The other such functions that its body names.
    pub mentions: Names<'a>,
}

pub(super) struct Functions<'a> {
    pub all: Vec<Function<'a>>,
    by_name: BTreeMap<&'a str, Vec<usize>>,
    /// Those that are named in the text that every part keeps.
    pub roots: Names<'a>,
}

impl<'a> Functions<'a> {
    pub fn new(text: &str, tokens: &[Token<'a>], items: &[Item<'a>]) -> Self {
        let mut functions = Self { all: Vec::new(), by_name: BTreeMap::new(), roots: Names::new() };
        // For each item, its place in `all`.
        let mut places = Vec::new();
        for item in items {
            let function = Function::new(text, tokens, item);
            places.push(function.is_some().then_some(functions.all.len()));
            if let Some(function) = function {
                functions.by_name.entry(function.name).or_default().push(functions.all.len());
                functions.all.push(function);
            }
        }

        for (item, place) in items.iter().zip(places) {
            let mut kept = item.range.clone();
            if let (Some(place), Some(body)) = (place, &item.body) {
                functions.all[place].mentions = functions.named_in(&tokens[body.clone()]);
                kept.end = body.start;
            }
            let declared = declared_name(item, tokens);
            for at in kept {
                if Some(at) != declared && functions.by_name.contains_key(tokens[at].text) {
                    functions.roots.insert(tokens[at].text);
                }
            }
        }
        functions
    }

    fn named_in(&self, tokens: &[Token<'a>]) -> Names<'a> {
        let words = tokens.iter().filter(|token| token.is_word()).map(|token| token.text);
        words.filter(|word| self.by_name.contains_key(word)).collect()
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Function<'a>> {
        self.by_name.get(name).into_iter().flatten().map(|&index| &self.all[index])
    }

    pub fn kernels(&self) -> Names<'a> {
        let kernels = self.all.iter().filter(|function| function.kind == Kind::Kernel);
        kernels.map(|kernel| kernel.name).collect()
    }

    pub fn is_device_function(&self, name: &str) -> bool {
        self.named(name).any(|function| function.kind == Kind::Device)
    }

    /// `start`, and the device functions that they may call, directly or not.
    pub fn reach(&self, start: impl IntoIterator<Item = &'a str>) -> Names<'a> {
        let mut next = Vec::from_iter(start);
        let mut found = Names::from_iter(next.iter().copied());
        while let Some(name) = next.pop() {
            for function in self.named(name).filter(|function| function.kind != Kind::Host) {
                for &callee in &function.mentions {
                    if self.is_device_function(callee) && found.insert(callee) {
                        next.push(callee);
                    }
                }
            }
        }
        found
    }
}

/// Where a function's declaration gives its name. That is no use of it, unless it instantiates it.
fn declared_name(item: &Item<'_>, tokens: &[Token<'_>]) -> Option<usize> {
    let instantiates = item.has("template") && text_at(tokens, item.range.start + 1) != "<";
    item.name.filter(|_| item.parameters.is_some() && !instantiates)
}

impl<'a> Function<'a> {
    /// `None` for all that every part must keep, such as members and operators, which may be
    /// reached without being named.
    fn new(text: &str, tokens: &[Token<'a>], item: &Item<'_>) -> Option<Self> {
        let name_at = item.name?;
        let name = tokens[name_at].text;
        let body_tokens = item.body.clone()?;
        let kind = if item.is_kernel() {
            Kind::Kernel
        } else if item.is_device() {
            Kind::Device
        } else {
            Kind::Host
        };
        let body = tokens[body_tokens.start].at..tokens[body_tokens.end - 1].end();
        let whole = tokens[item.range.start].at..after_space(text, body.end);

        let is_member = name_at > 0 && matches!(tokens[name_at - 1].text, "::" | "~");
        let may_go_unnamed = kind != Kind::Kernel && (is_member || IMPLICIT.contains(&name));
        // A pragma, or the line marker of a file that it includes, holds for the text after it.
        let has_lasting_effect =
            ["#pragma pack", "\n# "].iter().any(|sign| contains(&text[whole.clone()], sign));
        if item.needs_body() || may_go_unnamed || has_lasting_effect {
            return None;
        }

        let unrolled = after_each(text[body.clone()].as_bytes(), b"#pragma unroll").count();
        let weight = body_tokens.len() + UNROLL_WEIGHT * unrolled;
        let is_template = item.has("template");
        Some(Self { name, kind, whole, body, is_template, weight, mentions: Names::new() })
    }
}

/// The end of the white space from `at` on. A directive after it keeps the line end before it.
fn after_space(text: &str, at: usize) -> usize {
    let rest = text[at..].trim_ascii_start();
    text.len() - rest.len() - usize::from(rest.starts_with('#'))
}
