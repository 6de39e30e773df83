//! Writes chosen stretches of a file, so that what lies between them leaves no trace.

use std::collections::HashMap;
use std::ops::Range;

use super::super::bare::MARKER;
use super::{Edit, Guess, spelling};
use crate::cpp::regions::{Directive, directives};
use crate::cpp::tokens::Token;
use crate::cpp::{self, regions};
use crate::sys::text::{after_each, contains};

/// Pragmas with these words reach past the declaration that they stand by. Two with the same first
/// such word share one stack.
const LASTING: [&str; 5] = ["diag", "pack", "visibility", "push", "pop"];

pub(super) struct Source<'t, 'a> {
    pub text: &'a str,
    tokens: &'t [Token<'a>],
    markers: Vec<Directive<'a>>,
    pragmas: Vec<Directive<'a>>,
    /// Where each line but the first starts.
    lines: Vec<usize>,
    guess: Guess,
    /// How each range of bytes was last written. Most are the same in the next part.
    pieces: HashMap<Range<usize>, Piece>,
}

struct Piece {
    edits: Vec<Edit>,
    /// The line marker for its start.
    marker: String,
    /// Whether all of it is the user's.
    is_own: bool,
    text: String,
}

impl<'t, 'a> Source<'t, 'a> {
    pub fn new(text: &'a str, tokens: &'t [Token<'a>], guess: Guess) -> Self {
        let (markers, pragmas) = directives(text).into_iter().partition(Directive::is_marker);
        let lines =
            after_each(text.as_bytes(), b"\n").map(|rest| text.len() - rest.len()).collect();
        Self { text, tokens, markers, pragmas, lines, guess, pieces: HashMap::new() }
    }

    pub fn pragmas_in(&self, bytes: Range<usize>) -> &[Directive<'a>] {
        regions::directives_in(&self.pragmas, bytes)
    }

    /// Whether a position is in the user's text.
    pub fn is_own(&self, at: usize) -> bool {
        self.marker_before(at).is_none_or(|marker| self.text[marker.range.clone()] == *MARKER)
    }

    /// `stretches` count tokens.
    pub fn write(&mut self, stretches: &[Range<usize>], mut edits: Vec<Edit>) -> String {
        edits.sort_by_key(|(bytes, _)| bytes.start);
        let mut edits = &edits[..];
        let mut result = String::new();
        let mut end = 0;
        let mut is_in_own_text = false;
        for stretch in stretches {
            let bytes = self.tokens[stretch.start].at..self.tokens[stretch.end - 1].end();
            let token_before = self.tokens[..stretch.start].last().map_or(0, Token::end);
            for pragma in self.pragmas_to_keep(end..bytes.start, token_before) {
                result += &format!("\n#{pragma}\n");
            }
            end = bytes.end;
            let count_before = |at: usize| edits.partition_point(|(edited, _)| edited.start < at);
            let own_edits = &edits[count_before(bytes.start)..count_before(end)];
            edits = &edits[count_before(end)..];

            let earlier = self.pieces.remove(&bytes).filter(|piece| piece.edits == own_edits);
            let piece = earlier.unwrap_or_else(|| self.piece(bytes.clone(), own_edits));
            if !(is_in_own_text && piece.is_own) {
                result += &piece.marker;
            }
            result += &piece.text;
            is_in_own_text = piece.is_own;
            self.pieces.insert(bytes, piece);
        }
        result
    }

    fn piece(&self, bytes: Range<usize>, edits: &[Edit]) -> Piece {
        let moved = |edited: &Range<usize>| {
            edited.start - bytes.start..edited.end.min(bytes.end) - bytes.start
        };
        let moved = edits.iter().map(|(edited, new)| (moved(edited), new)).collect();
        let text = cpp::rewrite(&self.text[bytes.clone()], moved);
        let has_markers = !regions::directives_in(&self.markers, bytes.clone()).is_empty();
        let starts_as_own = self.is_own(bytes.start);
        let is_own = starts_as_own && !has_markers;
        let text = match self.guess {
            Guess::Narrow if is_own => spelling::without_layout(&text),
            _ => text + "\n",
        };
        let marker =
            if starts_as_own { format!("\n{MARKER}") } else { self.marker_for(bytes.start) };
        Piece { edits: edits.to_vec(), marker, is_own, text }
    }

    /// Of the pragmas in a gap, those that act on what follows it. Any from `attached` on may.
    fn pragmas_to_keep(&self, gap: Range<usize>, attached: usize) -> Vec<&'a str> {
        let stack = |pragma: &str| LASTING.iter().position(|word| contains(pragma, word));
        let has = |pragma: &str, word| pragma.split([' ', '(', ')', ',']).any(|one| one == word);
        let mut kept: Vec<(Option<usize>, &str)> = Vec::new();
        for &Directive { text, ref range } in self.pragmas_in(gap) {
            // That is for the host compiler's warnings.
            if text.starts_with("pragma GCC diagnostic") {
                continue;
            }
            let own = stack(text);
            let is_its_push = |&(other, pragma): &(_, &str)| other == own && has(pragma, "push");
            match has(text, "pop").then(|| kept.iter().rposition(is_its_push)).flatten() {
                Some(push) => kept.extract_if(push.., |(other, _)| *other == own).for_each(drop),
                None if own.is_some() || range.start >= attached => kept.push((own, text)),
                None => {}
            }
        }
        kept.into_iter().map(|(_, pragma)| pragma).collect()
    }

    fn marker_before(&self, at: usize) -> Option<&Directive<'a>> {
        regions::directives_in(&self.markers, 0..at).last()
    }

    /// A line marker for a position in a library. It lacks the flags for entering and leaving a file.
    fn marker_for(&self, at: usize) -> String {
        let Some(marker) = self.marker_before(at) else { return String::new() };
        let (file, flags) = marker.file().unwrap_or_default();
        let lines_before = |at: usize| self.lines.partition_point(|&start| start <= at);
        let line = marker.line().unwrap_or(1) + lines_before(at) - lines_before(marker.range.end);
        let flags = flags.trim_start_matches([' ', '1', '2']);
        format!("\n# {line} \"{file}\" {flags}\n")
    }
}
