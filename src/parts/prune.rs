//! Leaves out of a part the declarations that nothing in it names. Reading all of the toolkit's and
//! the system's would take cicc longer than compiling most parts.
//!
//! Lowered code does not show what its types and constants were worked out from, so this goes by
//! names, and is a guess. `check.rs` has the compiler check it.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use crate::cpp::items::{self, Item};
use crate::cpp::regions::{Directive, directives, is_inside};
use crate::cpp::tokens::{self, Token};
use crate::sys::text::after_each;

/// The compiler looks these up by itself: for a launch, `new`, a range `for`, `<=>` and the like.
const IMPLICIT: &str = "dim3 uint3 CUstream_st cudaStream_t cudaConfigureCall \
    __cudaPushCallConfiguration cudaGetParameterBufferV2 cudaLaunchDeviceV2 cudaLaunchDeviceV2_ptsz \
    malloc free memcpy memset printf __assert_fail begin end \
    initializer_list type_info strong_ordering weak_ordering partial_ordering";
/// And these for `auto [a, b]`. They bring much of the standard library with them.
const FOR_BINDINGS: [&str; 3] = ["get", "tuple_size", "tuple_element"];
/// Pragmas with these words reach past the declaration that they stand by.
const LASTING: [&str; 5] = ["diag", "pack", "visibility", "push", "pop"];

/// A name's place in `Declarations::declaring`.
type NameId = usize;

/// A declaration at namespace scope.
struct Declaration {
    /// In bytes, from the end of whatever is before it.
    range: Range<usize>,
    /// Its tokens.
    span: Range<usize>,
    /// Each declared name in it, and where. Most declarations are never asked for these.
    mentions: OnceCell<Vec<(usize, NameId)>>,
    /// It is needed only once all of these are named.
    serves: Vec<NameId>,
    /// What must stay if it goes: its lasting pragmas, and its last line marker.
    pragmas: String,
    marker: Option<Range<usize>>,
}

pub(super) struct Declarations<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    all: Vec<Declaration>,
    names: HashMap<&'a str, NameId>,
    /// For each name, the declarations that it reaches.
    declaring: Vec<Vec<usize>>,
    /// The names that the compiler may look up by itself.
    implicit: Vec<NameId>,
    /// The declarations that may be needed without being named.
    always: Vec<usize>,
    /// The device variables, which are in the module even if nothing names them.
    variables: Vec<usize>,
}

/// What a part is known to need.
pub(super) struct Roots<'r> {
    /// Positions in declarations that it needs.
    pub positions: Vec<usize>,
    /// Text that is added to it.
    pub added: &'r str,
    pub has_all_variables: bool,
    /// The stretches that it lacks, in order. Names in them do not count.
    pub blanked: &'r [Range<usize>],
}

impl<'a> Declarations<'a> {
    pub fn new(text: &'a str) -> Self {
        let tokens = tokens::all(text);
        let directives = directives(text);
        let mut all = Vec::new();
        let mut names = HashMap::new();
        let mut declaring: Vec<Vec<usize>> = Vec::new();
        let mut always = Vec::new();
        let mut variables = Vec::new();
        for (index, item) in items::all(&tokens).into_iter().enumerate() {
            // The whole file's front end has checked those.
            let is_assertion = tokens[item.range.start].text == "static_assert";
            if item.reached_by.is_empty() && !is_assertion {
                always.push(index);
            } else if is_device_variable(&item) {
                variables.push(index);
            }
            for &name in &item.reached_by {
                let id = *names.entry(name).or_insert(declaring.len());
                if id == declaring.len() {
                    declaring.push(Vec::new());
                }
                declaring[id].push(index);
            }
            let mut declaration = Declaration::new(item.range, &tokens, text, &directives);
            declaration.serves.extend(item.serves.iter().filter_map(|name| names.get(name)));
            all.push(declaration);
        }
        let for_bindings = if has_structured_binding(text) { &FOR_BINDINGS[..] } else { &[] };
        let implicit = IMPLICIT.split_whitespace().chain(for_bindings.iter().copied());
        let implicit = implicit.filter_map(|name| names.get(name).copied()).collect();
        Self { text, tokens, all, names, declaring, implicit, always, variables }
    }

    /// The edits that remove what a part does not need.
    pub fn unused(&self, roots: &Roots<'_>) -> Vec<(Range<usize>, String)> {
        let mut unused = Vec::new();
        for (declaration, is_needed) in self.all.iter().zip(self.needed(roots)) {
            if !is_needed {
                unused.push(declaration);
            }
        }
        let runs = unused.chunk_by(|first, second| first.range.end == second.range.start);
        runs.map(|run| self.removal(run)).collect()
    }

    fn needed(&self, roots: &Roots<'_>) -> Vec<bool> {
        let mut next = self.always.clone();
        if roots.has_all_variables {
            next.extend(&self.variables);
        }
        for &at in &roots.positions {
            next.push(self.all.partition_point(|declaration| declaration.range.end <= at));
        }
        let mut names = self.implicit.clone();
        names.extend(self.mentions(&tokens::all(roots.added)).into_iter().map(|(_, name)| name));

        let mut needed = vec![false; self.all.len()];
        let mut is_named = vec![false; self.declaring.len()];
        // By a class's name, the declarations that are named and wait only for it.
        let mut waiting: HashMap<NameId, Vec<usize>> = HashMap::new();
        loop {
            while let Some(index) = next.pop() {
                if index < needed.len() && !needed[index] {
                    needed[index] = true;
                    self.add_names(index, roots.blanked, &is_named, &mut names);
                }
            }
            let Some(name) = names.pop() else { return needed };
            if std::mem::replace(&mut is_named[name], true) {
                continue;
            }
            let waited = waiting.remove(&name).unwrap_or_default();
            // With no overload to stand in for it, the name would be undeclared.
            if let [only] = self.declaring[name][..] {
                next.push(only);
            }
            for &index in self.declaring[name].iter().chain(&waited) {
                match self.all[index].serves.iter().find(|&&class| !is_named[class]) {
                    Some(&class) => waiting.entry(class).or_default().push(index),
                    None => next.push(index),
                }
            }
        }
    }

    /// Adds to `names` the new ones that a declaration has outside `blanked`.
    fn add_names(
        &self,
        index: usize,
        blanked: &[Range<usize>],
        is_named: &[bool],
        names: &mut Vec<NameId>,
    ) {
        let declaration = &self.all[index];
        let read = || self.mentions(&self.tokens[declaration.span.clone()]);
        for &(at, name) in declaration.mentions.get_or_init(read) {
            if !is_named[name] && !is_inside(blanked, at) {
                names.push(name);
            }
        }
    }

    fn mentions(&self, tokens: &[Token<'_>]) -> Vec<(usize, NameId)> {
        let mut mentions = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            // In `a.size`, it is a member. But `a.Base::size` names a class, and `T... b` is a pack.
            let is_member = index > 1
                && tokens[index - 1].text == "."
                && tokens[index - 2].text != "."
                && tokens::text_at(tokens, index + 1) != "::";
            if token.is_word() && !is_member {
                mentions.extend(self.names.get(token.text).map(|&name| (token.at, name)));
            }
        }
        mentions
    }

    /// One edit that removes neighbouring declarations. Where it can, it leaves no trace of them.
    fn removal(&self, run: &[&Declaration]) -> (Range<usize>, String) {
        let range = run[0].range.start..run[run.len() - 1].range.end;
        let mut lines = String::from_iter(run.iter().map(|one| one.pragmas.as_str()));
        lines +=
            &self.text[run.iter().rev().find_map(|one| one.marker.clone()).unwrap_or_default()];
        (range, if lines.is_empty() { lines } else { format!("\n{lines}") })
    }
}

impl Declaration {
    fn new(span: Range<usize>, tokens: &[Token<'_>], text: &str, all: &[Directive<'_>]) -> Self {
        let range = tokens[..span.start].last().map_or(0, Token::end)..tokens[span.end - 1].end();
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
        Self { range, span, mentions: OnceCell::new(), serves: Vec::new(), pragmas, marker }
    }
}

fn is_device_variable(item: &Item<'_>) -> bool {
    item.parameters.is_none()
        && ["device", "constant", "managed"].into_iter().any(|space| item.has_attribute(space))
}

/// Whether the text has something like `auto [a, b]`.
fn has_structured_binding(text: &str) -> bool {
    after_each(text.as_bytes(), b"auto")
        .any(|rest| rest.iter().find(|byte| b"[=(;,{".contains(byte)) == Some(&b'['))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::check_cases;

    #[test]
    fn a_part_keeps_what_its_kernel_names() {
        check_cases("parts", |text| {
            let positions = vec![text.find("wanted").unwrap()];
            let roots = Roots { positions, added: "", has_all_variables: false, blanked: &[] };
            crate::cpp::rewrite(text, Declarations::new(text).unused(&roots))
        });
    }
}
