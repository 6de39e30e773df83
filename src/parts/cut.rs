//! Writes the text of each part.

use super::layout::{Layout, Part};
use super::prune::{Guess, Pruner, Roots};
use crate::cpp::tokens;

/// For each of `parts`, the skeleton without the bodies and declarations that only others need.
pub(super) fn texts(skeleton: &str, layout: &Layout, parts: &[Part], guess: Guess) -> Vec<String> {
    let tokens = tokens::all(skeleton);
    let mut pruner = Pruner::new(skeleton, &tokens, guess);
    let mut texts = Vec::new();
    for part in parts {
        let mut positions = Vec::new();
        let mut blanked = Vec::new();
        for (id, body) in layout.bodies.iter().enumerate() {
            if part.bodies.binary_search(&id).is_ok() {
                positions.push(body.range.start);
            } else if body.can_blank {
                blanked.push(body.range.clone());
            }
        }
        texts.push(pruner.text(&Roots {
            positions,
            added: &part.instances,
            has_all_variables: part.has_all_variables,
            blanked: &blanked,
            lines: &part.lines,
        }));
    }
    texts
}
