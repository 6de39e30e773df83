//! A file's namespaces and `extern "C"` blocks, and which of them a part needs.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::Guess;
use super::conditions::{self, NameId};
use crate::cpp::items::{Block, Item};
use crate::cpp::tokens::Token;

#[derive(Default)]
pub(super) struct Blocks<'a> {
    all: Vec<Block<'a>>,
    /// For each block.
    pub namespaces: Vec<Namespaces>,
}

/// The namespaces that a block lies in or opens.
#[derive(Clone, Default)]
pub(super) struct Namespaces {
    pub all: Vec<NameId>,
    /// Those whose names code must use, or lie in, to see into them.
    pub closed: Vec<NameId>,
    /// The first block with the same ones.
    first: usize,
}

impl<'a> Blocks<'a> {
    pub fn new(
        all: Vec<Block<'a>>,
        tokens: &[Token<'a>],
        items: &[Item<'a>],
        guess: Guess,
        mut id_of: impl FnMut(&'a str) -> NameId,
    ) -> Self {
        let used = |item: &Item<'a>| conditions::used_namespace(&tokens[item.range.clone()]);
        let mut open = HashSet::<&str>::from_iter(items.iter().filter_map(used));
        open.extend(all.iter().filter(|block| block.is_inline).flat_map(|block| &block.names));
        let mut namespaces: Vec<Namespaces> = Vec::new();
        let mut firsts = HashMap::new();
        for (index, block) in all.iter().enumerate() {
            let mut own = block.parent.map(|parent| namespaces[parent].clone()).unwrap_or_default();
            for &name in &block.names {
                own.all.push(id_of(name));
                if guess == Guess::Narrow && !open.contains(name) {
                    own.closed.push(id_of(name));
                }
            }
            own.first = *firsts.entry(own.all.clone()).or_insert(index);
            namespaces.push(own);
        }
        Self { all, namespaces }
    }

    /// The tokens that open and close the blocks which the `kept` items need.
    pub fn stretches(
        &self,
        tokens: &[Token<'_>],
        kept: &[&Item<'_>],
        is_named: &[bool],
    ) -> Vec<Range<usize>> {
        let mut is_needed = vec![false; self.all.len()];
        for block in kept.iter().filter_map(|item| item.block) {
            self.need(block, &mut is_needed);
        }
        // By each namespace's first block, where the earliest of those starts.
        let mut starts = HashMap::new();
        for index in (0..self.all.len()).filter(|&index| is_needed[index]) {
            starts.entry(self.namespaces[index].first).or_insert(self.all[index].head.start);
        }
        let directives = Vec::from_iter(kept.iter().filter(|item| item.has("namespace")));

        // A namespace's first block may be needed though it is empty: to say that it is `inline`,
        // for its attributes, or to declare it for a `using namespace`.
        for (index, (block, own)) in self.all.iter().zip(&self.namespaces).enumerate() {
            let Some(name) = block.names.last().filter(|_| own.first == index) else { continue };
            let says_more = || tokens[block.head.clone()].iter().any(|token| token.text == "(");
            let is_named_before = |&start: &usize| {
                directives.iter().any(|item| {
                    let mut words = tokens[item.range.clone()].iter();
                    item.range.start < start && words.any(|token| token.text == *name)
                })
            };
            if own.all.iter().all(|&name| is_named[name])
                && (block.is_inline
                    || says_more()
                    || starts.get(&index).is_none_or(is_named_before))
            {
                self.need(index, &mut is_needed);
            }
        }

        let needed = self.all.iter().zip(is_needed).filter(|&(_, is_needed)| is_needed);
        let ends = |block: &Block<'_>| [Some(block.head.clone()), block.end.map(|at| at..at + 1)];
        needed.flat_map(|(block, _)| ends(block)).flatten().collect()
    }

    fn need(&self, block: usize, is_needed: &mut [bool]) {
        let mut next = Some(block);
        while let Some(index) = next.filter(|&index| !is_needed[index]) {
            is_needed[index] = true;
            next = self.all[index].parent;
        }
    }
}
