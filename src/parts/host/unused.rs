//! Finds the user's declarations that the host code can do without.
//!
//! One may go only if it defines no symbol of its own accord, and nothing that stays has its name:
//! not the user's text, and not a library's, whose templates may call it. So every lookup finds
//! what it did. But a body that nothing calls may still have an error, or instantiate a template
//! that has an initialiser. `headers.rs` has the compiler look for both.

use std::ops::Range;

use super::super::bare::Bare;
use super::names::{NameId, Names};
use crate::cpp::items::Item;
use crate::cpp::regions;
use crate::cpp::tokens::{Token, text_at};
use crate::sys::text::contains;

/// The compiler looks these up by itself.
const IMPLICIT: &str = "begin end get tuple_size tuple_element initializer_list coroutine_traits";
/// With one of these words before its body, a declaration has an effect though nothing names it.
const EFFECTS: &str = "operator used retain constructor destructor alias ifunc section asm __asm__ \
    __used__ __constructor__ __destructor__ __alias__ __section__";
/// Code that names these libraries may launch their kernels.
const LAUNCHING: [&str; 2] = ["cub", "thrust"];
/// A pragma in a body holds only there if it has one of these words.
const LOCAL_PRAGMAS: [&str; 3] = ["unroll", "omp ", "ivdep"];

/// What a text does without, if nothing names it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, serde::Serialize, serde::Deserialize)]
pub(super) enum Omit {
    /// cudafe++ would hide their bodies anyway, so this needs no check.
    DeviceFunctions,
    /// Those, and the other declarations of the headers.
    Declarations,
}

/// What the host compiler does about an unused function that is `static` and not inline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Statics {
    Dropped,
    Reported,
    /// It does not optimise, so it emits unused constants too.
    Emitted,
}

impl Statics {
    pub fn with_flags(flags: &[String]) -> Self {
        let is_reported = match flags.iter().rfind(|flag| flag.ends_with("unused-function")) {
            Some(flag) => flag != "-Wno-unused-function",
            None => flags.iter().any(|flag| flag == "-Wall" || flag == "-Wunused"),
        };
        if flags.iter().rfind(|flag| flag.starts_with("-O")).is_none_or(|flag| flag == "-O0") {
            Self::Emitted
        } else if is_reported {
            Self::Reported
        } else {
            Self::Dropped
        }
    }
}

/// A declaration at namespace scope.
struct Declaration {
    /// In bytes.
    range: Range<usize>,
    names: Vec<NameId>,
    mentions: Vec<NameId>,
    /// From which level on it may go.
    goes_with: Option<Omit>,
}

pub(super) struct Declarations {
    all: Vec<Declaration>,
    /// For each name, the declarations that it reaches.
    declaring: Vec<Vec<usize>>,
    /// Where each stretch of a library's text starts, and the names in it.
    in_libraries: Vec<(usize, Vec<NameId>)>,
    /// Where the last header ends that has more than prototypes to do without.
    pub headers_end: usize,
}

/// What the declarations are read from.
pub(super) struct Input<'i, 'a> {
    pub bare: &'i Bare<'a>,
    pub tokens: &'i [Token<'i>],
    pub items: &'i [Item<'i>],
    /// The device bodies that the text lacks, in order.
    pub blanks: &'i [Range<usize>],
    pub statics: Statics,
}

impl Declarations {
    pub fn new(input: &Input<'_, '_>) -> Self {
        let Input { bare, items, .. } = *input;
        let mut names = Names::new();
        let mut all = Vec::new();
        for item in items {
            let mut declared = Vec::from_iter(item.reached_by.iter().map(|name| names.add(name)));
            let new_classes = input.classes_used_in(item).filter(|name| names.get(name).is_none());
            declared.extend(Vec::from_iter(new_classes).into_iter().map(|name| names.add(name)));
            let (range, goes_with) = (input.bytes(&item.range), input.goes_with(item));
            all.push(Declaration { range, names: declared, mentions: Vec::new(), goes_with });
        }
        let launching = LAUNCHING.map(|name| names.add(name));
        let has_variable_template =
            items.iter().any(|item| item.is_template(input.tokens) && is_device_variable(item));
        let mut declaring = vec![Vec::new(); names.count()];
        for (index, one) in all.iter_mut().enumerate() {
            one.mentions = input.mentions(&one.range, &names, has_variable_template);
            for &name in &one.names {
                declaring[name].push(index);
            }
        }

        let mut last_with_code = all
            .iter()
            .zip(items)
            .filter(|(one, item)| one.goes_with == Some(Omit::Declarations) && !is_prototype(item));
        let headers_end =
            last_with_code.next_back().map_or(0, |(one, _)| bare.end_of_file_at(one.range.end - 1));
        let in_libraries = in_libraries(bare, &all, &names);
        let mut found = Self { all, declaring, in_libraries, headers_end };
        found.keep_what_may_instantiate(input, launching.into());
        if input.statics != Statics::Dropped {
            found.keep_static_functions(input);
        }
        for one in found.all.iter_mut().filter(|one| one.range.end > headers_end) {
            one.goes_with = one.goes_with.filter(|level| *level == Omit::DeviceFunctions);
        }
        found
    }

    /// The declarations that the text up to `end` does without, in order.
    pub fn unused(&self, omit: Omit, end: usize) -> Vec<Range<usize>> {
        let all = &self.all[..self.all.partition_point(|one| one.range.start < end)];
        let mut is_kept = Vec::new();
        let mut names = Vec::new();
        for one in all {
            let stays = one.goes_with.is_none_or(|level| level > omit);
            is_kept.push(stays);
            if stays {
                names.extend_from_slice(&one.mentions);
            }
        }
        for (_, found) in self.in_libraries.iter().filter(|(start, _)| *start < end) {
            names.extend_from_slice(found);
        }
        let mut is_named = vec![false; self.declaring.len()];
        while let Some(name) = names.pop() {
            if std::mem::replace(&mut is_named[name], true) {
                continue;
            }
            for &index in self.declaring[name].iter().filter(|&&index| index < all.len()) {
                if !std::mem::replace(&mut is_kept[index], true) {
                    names.extend_from_slice(&all[index].mentions);
                }
            }
        }
        let unused = all.iter().zip(is_kept).filter(|(_, is_kept)| !is_kept);
        unused.map(|(one, _)| one.range.clone()).collect()
    }

    /// Keeps all but templates that lead to a template whose instances matter where the check of
    /// the headers cannot see. `names` starts with those of libraries.
    fn keep_what_may_instantiate(&mut self, input: &Input<'_, '_>, mut names: Vec<NameId>) {
        let mut mentioning = vec![Vec::new(); self.declaring.len()];
        let mut next = Vec::new();
        for (index, (one, item)) in self.all.iter().zip(input.items).enumerate() {
            if is_prototype(item) {
                continue;
            }
            for &name in &one.mentions {
                mentioning[name].push(index);
            }
            let text = &input.bare.text[one.range.clone()];
            // The stub registers every instance of a kernel or a variable, and names its types. An
            // instance of a class defines its friends.
            let is_seen_elsewhere =
                item.is_kernel() || is_device_variable(item) || contains(text, "friend");
            let is_after_headers = one.range.end > self.headers_end && !item.is_device_only();
            if contains(text, "<<<")
                || (item.is_template(input.tokens) && (is_seen_elsewhere || is_after_headers))
            {
                next.push(index);
            }
        }
        let mut is_done = vec![false; self.all.len()];
        loop {
            for name in names.drain(..) {
                next.append(&mut mentioning[name]);
            }
            let Some(index) = next.pop() else { return };
            if !std::mem::replace(&mut is_done[index], true) {
                names.extend(&self.all[index].names);
                if !input.items[index].is_template(input.tokens) {
                    self.all[index].goes_with = None;
                }
            }
        }
    }

    /// Keeps them and their callers, so that the host compiler can tell which are unused.
    fn keep_static_functions(&mut self, input: &Input<'_, '_>) {
        let mut is_static = vec![false; self.declaring.len()];
        for (one, item) in self.all.iter().zip(input.items) {
            let is_plain =
                !is_inline(item) && !item.is_template(input.tokens) && !item.is_device_only();
            if item.has("static") && item.parameters.is_some() && is_plain {
                one.names.iter().for_each(|&name| is_static[name] = true);
            }
        }
        for one in &mut self.all {
            if one.mentions.iter().any(|&name| is_static[name]) {
                one.goes_with = None;
            }
        }
    }
}

impl<'i> Input<'i, '_> {
    fn bytes(&self, tokens: &Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].at..self.tokens[tokens.end - 1].end()
    }

    /// The level from which it may go, judging by itself alone.
    fn goes_with(&self, item: &Item<'_>) -> Option<Omit> {
        let range = self.bytes(&item.range);
        let head_end =
            item.body.as_ref().or(item.members.as_ref()).map_or(item.range.end, |it| it.start);
        let has_effect = |token: &Token<'_>| {
            contains(EFFECTS, token.text) && EFFECTS.split(' ').any(|word| word == token.text)
        };
        if item.reached_by.is_empty()
            || !self.defines_no_symbol(item)
            || self.tokens[item.range.start..head_end].iter().any(has_effect)
            || self.has_pragma(item, &range)
        {
            return None;
        }
        let is_blank =
            |body: &Range<usize>| regions::is_inside(self.blanks, self.bytes(body).start);
        if item.body.as_ref().is_some_and(is_blank) {
            return Some(Omit::DeviceFunctions);
        }
        // An edit to the source compiles only itself, which is no more than the check would cost.
        let is_in_header = self.bare.line_at(range.start).file != self.bare.source;
        is_in_header.then_some(Omit::Declarations)
    }

    fn defines_no_symbol(&self, item: &Item<'_>) -> bool {
        let tokens = &self.tokens[item.range.clone()];
        if is_device_variable(item) {
            return false;
        }
        if item.is_template(self.tokens) {
            return true;
        }
        // The stub registers every other kernel.
        if item.is_kernel() || (item.has("template") && text_at(tokens, 1) != "<") {
            return false;
        }
        if item.body.is_some() {
            return (item.has("static") || is_inline(item)) && !item.has("extern");
        }
        if let Some(parameters) = &item.parameters {
            // `Entry entry("name", 1);` is a variable.
            let first = text_at(self.tokens, parameters.start + 1);
            return !first.starts_with(|c: char| c == '"' || c.is_ascii_digit());
        }
        let has = |word: &str| tokens.iter().any(|token| token.text == word);
        let is_type = item.has("enum") || item.members.is_some();
        if item.has("typedef") || item.has("using") || is_type {
            let is_only_a_type = !is_type
                || item.has("typedef")
                || text_at(tokens, tokens.len().saturating_sub(2)) == "}";
            // A friend may define a function that is called without the class.
            return is_only_a_type && !has("friend");
        }
        let is_number = ["int", "unsigned", "size_t", "float"].iter().any(|word| item.has(word));
        let is_constant = item.has("constexpr") || (item.has("const") && is_number && !has("("));
        is_constant && !item.has("extern") && self.statics != Statics::Emitted
    }

    /// Whether a pragma before it is about it, or one in it holds for what follows. A line marker
    /// in it stands for a library's text.
    fn has_pragma(&self, item: &Item<'_>, range: &Range<usize>) -> bool {
        let text = &self.bare.text;
        let before = self.tokens[..item.range.start].last().map_or(0, Token::end);
        let gap = &text[before.max(self.bare.stretch_at(range.start).start)..range.start];
        let is_local = |line: &str| LOCAL_PRAGMAS.iter().any(|word| contains(line, word));
        let is_lasting = |line: &regions::Directive<'_>| {
            let is_blanked = regions::is_inside(self.blanks, range.start + line.range.start);
            !is_blanked && (line.is_marker() || !is_local(line.text))
        };
        regions::pragmas(gap).iter().any(|line| !contains(line.text, "diag"))
            || regions::directives(&text[range.clone()]).iter().any(is_lasting)
    }

    /// `void f(struct S *s);` declares `S` too, if that is new.
    fn classes_used_in(&self, item: &Item<'_>) -> impl Iterator<Item = &'i str> {
        let end = item.body.as_ref().map_or(item.range.end, |body| body.start);
        let tokens = &self.tokens[item.range.start..end];
        let count = if is_device_variable(item) { 0 } else { tokens.len().saturating_sub(2) };
        (0..count).filter_map(|at| {
            let is_use = matches!(tokens[at].text, "struct" | "class" | "union")
                && tokens[at + 1].is_word()
                && (matches!(tokens[at + 2].text, "*" | "&") || tokens[at + 2].is_word());
            is_use.then(|| tokens[at + 1].text)
        })
    }

    /// The names in a declaration. Those in a blank count only if the stub may have them too.
    fn mentions(&self, range: &Range<usize>, names: &Names<'_>, in_blanks: bool) -> Vec<NameId> {
        let text = &self.bare.text;
        let mut found = Vec::new();
        let mut at = range.start;
        let first = self.blanks.partition_point(|blank| blank.start < range.start);
        for blank in self.blanks[first..].iter().take_while(|blank| blank.end <= range.end) {
            if !in_blanks && !contains(&text[blank.clone()], "<<<") {
                names.find_in(text, at..blank.start, &mut found);
                at = blank.end;
            }
        }
        names.find_in(text, at..range.end, &mut found);
        found
    }
}

/// The names outside `declarations`: in libraries, in pragmas, and those that need no mention.
fn in_libraries(
    bare: &Bare<'_>,
    declarations: &[Declaration],
    names: &Names<'_>,
) -> Vec<(usize, Vec<NameId>)> {
    let mut all = vec![(0, IMPLICIT.split(' ').filter_map(|name| names.get(name)).collect())];
    let end = bare.text.len();
    let mut at = 0;
    for range in declarations.iter().map(|one| one.range.clone()).chain(std::iter::once(end..end)) {
        let mut found = Vec::new();
        names.find_in(&bare.text, at..range.start, &mut found);
        if !found.is_empty() {
            all.push((at, found));
        }
        at = range.end;
    }
    all
}

fn is_prototype(item: &Item<'_>) -> bool {
    item.parameters.is_some() && item.body.is_none() && !item.has("typedef") && !item.is_kernel()
}

fn is_inline(item: &Item<'_>) -> bool {
    ["inline", "__inline", "__inline__", "constexpr"].iter().any(|word| item.has(word))
}

fn is_device_variable(item: &Item<'_>) -> bool {
    item.parameters.is_none()
        && ["device", "constant", "managed", "shared"].iter().any(|it| item.has_attribute(it))
}
