//! The generated text of all outputs. They differ in a few items, so each piece is stored once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::sys::digest::Digest;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Texts {
    pub all: String,
    /// Where each piece starts, by its hash.
    starts: BTreeMap<String, usize>,
}

impl Texts {
    /// Returns the ranges of `all` that make up `text`.
    pub fn add(&mut self, text: &str) -> Vec<[usize; 2]> {
        let mut ranges: Vec<[usize; 2]> = Vec::new();
        // The reader undoes what git does to line ends.
        for piece in pieces(&text.replace("\r\n", "\n")) {
            let start = *self.starts.entry(Digest::of(piece).short()).or_insert_with(|| {
                self.all += piece;
                self.all.len() - piece.len()
            });
            match ranges.last_mut() {
                Some([_, end]) if *end == start => *end += piece.len(),
                _ => ranges.push([start, start + piece.len()]),
            }
        }
        ranges
    }
}

/// Cuts after each item of a top-level module. Any other cut would be right too, and only save less.
fn pieces(text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    let (mut start, mut end) = (0, 0);
    for line in text.split_inclusive('\n') {
        end += line.len();
        if matches!(line, "}\n" | "    }\n" | "    };\n") || end == text.len() {
            pieces.push(&text[start..end]);
            start = end;
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_that_texts_share_is_stored_once() {
        let module =
            |value: u8| format!("mod m {{\n    A {{{value}\n    }};\n    B {{\n    }}\n}}\né");
        let mut texts = Texts::default();
        for (value, count) in [(1, 1), (2, 2), (1, 1)] {
            let ranges = texts.add(&module(value));
            let text = String::from_iter(ranges.iter().map(|&[start, end]| &texts.all[start..end]));
            assert_eq!((text, ranges.len()), (module(value), count));
        }
        assert_eq!(texts.all.matches("B {").count(), 1);
    }
}
