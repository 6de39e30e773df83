//! The text that all of a file's parts are cut from. It lacks the bodies that no kernel reaches.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::bare::Bare;
use super::bodies::{self, Body, Space};
use crate::cpp;
use crate::cpp::items::Item;
use crate::cpp::tokens::{Token, text_at};

/// A body that some part needs.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Needed {
    pub range: Range<usize>,
    pub can_blank: bool,
    pub is_for_host: bool,
}

/// The text without `removed` and with only the `needed` bodies, and where those then lie.
pub(super) fn write(
    bare: &Bare<'_>,
    bodies: &[Body<'_>],
    removed: Vec<Range<usize>>,
    needed: &[usize],
) -> (String, Vec<Needed>) {
    let blank = bodies::blank();
    let mut edits = Vec::from_iter(removed.into_iter().map(|range| (range, "")));
    for (id, body) in bodies.iter().enumerate() {
        if body.can_blank && needed.binary_search(&id).is_err() {
            edits.push((body.range.clone(), &blank));
        }
    }
    edits.sort_by_key(|(range, _)| range.start);

    let mut kept = Vec::new();
    let mut before = edits.iter().peekable();
    let mut taken = 0;
    let mut given = 0;
    for body in needed.iter().map(|&id| &bodies[id]) {
        while let Some((range, new)) = before.next_if(|(range, _)| range.end <= body.range.start) {
            taken += range.len();
            given += new.len();
        }
        let start = body.range.start + given - taken;
        let range = start..start + body.range.len();
        kept.push(Needed {
            range,
            can_blank: body.can_blank,
            is_for_host: body.space == Space::Host,
        });
    }
    (cpp::rewrite(&bare.text, edits), kept)
}

/// The explicit instantiations of kernels, which would put them in every part.
pub(super) fn instantiations<'i, 'a>(
    tokens: &[Token<'_>],
    items: &'i [Item<'a>],
) -> Vec<&'i Item<'a>> {
    let name = |item: &Item<'_>| item.name.map(|at| tokens[at].text);
    let kernels = BTreeSet::from_iter(items.iter().filter(|item| item.is_kernel()).map(name));
    let is_one = |item: &&Item<'_>| {
        let instantiates = item.has("template") && text_at(tokens, item.range.start + 1) != "<";
        instantiates && item.body.is_none() && kernels.contains(&name(item))
    };
    items.iter().filter(is_one).collect()
}

/// With the line end before it, so that removing it leaves no trace.
pub(super) fn bytes_of(item: &Item<'_>, tokens: &[Token<'_>]) -> Range<usize> {
    let before = tokens[..item.range.start].last().map_or(0, Token::end);
    let start = tokens[item.range.start].at;
    let start = if start == before + 1 { before } else { start };
    start..tokens[item.range.end - 1].end()
}
