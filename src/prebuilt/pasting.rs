//! The names that `##` could make from the words of some sources, such as `__linux__` from `linux`.

use std::collections::BTreeSet;

/// Stands for `#`, which the tokenizer passes over.
pub(super) const HASH: &str = "@";
/// Stands for the end of a directive's line.
pub(super) const END: &str = ";";

#[derive(Default)]
pub(super) struct Pasting {
    /// The first `##`.
    pub place: Option<String>,
    /// Each word that stands beside a `##`, or is a macro's whole value or could be its whole argument.
    pieces: BTreeSet<String>,
}

impl Pasting {
    /// `place` names that of the word with this index.
    pub fn add(&mut self, words: &[&str], place: impl Fn(usize) -> String) {
        for (at, word) in words.iter().enumerate() {
            let is_piece = match (&words[..at], &words[at + 1..]) {
                ([.., HASH, HASH], _) | (_, [HASH, HASH, ..]) => {
                    self.place.get_or_insert_with(|| place(at));
                    true
                }
                ([.., "(" | ","], ["," | ")", ..]) | ([.., "define", _], [END, ..]) => true,
                _ => false,
            };
            // Any large source has enough single letters to spell anything.
            if is_piece && !matches!(word.as_bytes(), [letter] if letter.is_ascii_alphabetic()) {
                self.pieces.insert((*word).to_owned());
            }
        }
    }

    /// A `*` at the end of `pattern` stands for any ending.
    pub fn can_make(&self, pattern: &str) -> bool {
        let name = pattern.trim_end_matches('*');
        // The lengths of the starts of `name` that pieces spell. The whole name is no piece of itself.
        let mut lengths = BTreeSet::from([0]);
        for start in 0..name.len() {
            if !lengths.contains(&start) {
                continue;
            }
            let rest = &name[start..];
            for piece in self.pieces.iter().filter(|piece| *piece != pattern) {
                if rest.starts_with(piece.as_str()) {
                    lengths.insert(start + piece.len());
                } else if name != pattern && start > 0 && piece.starts_with(rest) {
                    lengths.insert(name.len());
                }
            }
        }
        self.place.is_some() && lengths.contains(&name.len())
    }
}
