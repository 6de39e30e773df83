//! Leaves out of a part the declarations that it does not use. An edit to those then leaves its text
//! as it was, and cicc need not read them, which would take longer than compiling most parts.
//!
//! Lowered code does not show what its types and constants were worked out from, so this goes by
//! names, and is a guess. `check.rs` has the compiler check it.

mod blocks;
mod conditions;
mod outline;
mod search;
mod spelling;
#[cfg(test)]
mod tests;
mod words;
mod writer;

use std::ops::Range;

use self::outline::Outline;
use self::search::Readings;
use self::writer::Source;
use crate::cpp::tokens::Token;

/// Bytes, and the text that takes their place.
type Edit = (Range<usize>, String);

/// How much a part's text does without.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Guess {
    /// All that it seems not to use, down to single overloads and members. It also lacks the names
    /// of its local variables and its layout in lines. This is tried first.
    Narrow,
    /// Only the declarations whose names are nowhere in it.
    Wide,
}

/// What a part is known to need.
pub(super) struct Roots<'r, 'a> {
    /// Positions in declarations that it needs, in order.
    pub positions: Vec<usize>,
    /// Text that is added to it.
    pub added: &'a str,
    pub has_all_variables: bool,
    /// The bodies that it lacks, in order.
    pub blanked: &'r [Range<usize>],
    /// The values of `__LINE__` that its code may show.
    pub lines: &'r [u32],
}

/// A file, from which any number of parts can be cut.
pub(super) struct Pruner<'t, 'a> {
    source: Source<'t, 'a>,
    outline: Outline<'t, 'a>,
    readings: Readings,
}

impl<'t, 'a> Pruner<'t, 'a> {
    pub fn new(text: &'a str, tokens: &'t [Token<'a>], guess: Guess) -> Self {
        let (source, outline) = (Source::new(text, tokens, guess), Outline::new(tokens, guess));
        Self { source, outline, readings: Readings::default() }
    }

    /// The text of a part.
    pub fn text(&mut self, roots: &Roots<'_, 'a>) -> String {
        let found = search::search(&mut self.outline, &mut self.readings, &self.source, roots);
        let stretches = self.outline.stretches(&found.is_kept, &found.is_named);
        self.source.write(&stretches, found.edits) + roots.added
    }
}
