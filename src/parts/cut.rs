//! Writes the text of each part.

use super::layout::{Layout, Part};
use super::prune::{Guess, Pruner, Roots};
use crate::cpp::tokens;

/// For each of `parts`, the skeleton without the bodies and declarations that only others need.
pub(super) fn texts(skeleton: &str, layout: &Layout, parts: &[Part], guess: Guess) -> Vec<String> {
    let tokens = tokens::all(skeleton);
    let added = |part: &Part| match (&part.host_code, guess) {
        (Some(functions), Guess::Narrow) => format!("{}{functions}", part.instances),
        _ => part.instances.clone(),
    };
    let added = Vec::from_iter(parts.iter().map(added));
    let mut pruner = Pruner::new(skeleton, &tokens, guess);
    let mut texts = Vec::new();
    for (part, added) in parts.iter().zip(&added) {
        let mut positions = Vec::new();
        let mut blanked = Vec::new();
        for (id, body) in layout.bodies.iter().enumerate() {
            let may_be_called = body.is_for_host && part.host_code.is_some();
            if part.bodies.binary_search(&id).is_ok() || (may_be_called && guess == Guess::Wide) {
                positions.push(body.range.start);
            } else if body.can_blank && !may_be_called {
                blanked.push(body.range.clone());
            }
        }
        texts.push(pruner.text(&Roots {
            positions,
            added,
            has_all_variables: part.has_all_variables,
            blanked: &blanked,
            lines: &part.lines,
        }));
    }
    texts
}
