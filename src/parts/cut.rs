//! Writes the text of each part.

use super::bodies;
use super::layout::Layout;
use super::prune::{Declarations, Roots};
use crate::cpp;

pub(super) fn part_texts(skeleton: &str, layout: &Layout) -> impl Iterator<Item = String> {
    let declarations = Declarations::new(skeleton);
    (0..layout.parts.len()).map(move |index| part_text(skeleton, &declarations, layout, index))
}

/// The skeleton without the bodies and the declarations that only other parts need.
fn part_text(skeleton: &str, all: &Declarations<'_>, layout: &Layout, index: usize) -> String {
    let part = &layout.parts[index];
    let mut positions = Vec::new();
    let mut blanked = Vec::new();
    for (id, body) in layout.bodies.iter().enumerate() {
        if part.bodies.binary_search(&id).is_ok() {
            positions.push(body.range.start);
        } else if body.can_blank {
            blanked.push(body.range.clone());
        }
    }
    let has_all_variables = index == 0;
    let roots = Roots { positions, added: &part.instances, has_all_variables, blanked: &blanked };
    let mut edits = all.unused(&roots);
    let removed = Vec::from_iter(edits.iter().map(|(range, _)| range.clone()));
    blanked.retain(|body| !cpp::regions::is_inside(&removed, body.start));
    edits.extend(blanked.into_iter().map(|body| (body, bodies::blank())));
    cpp::rewrite(skeleton, edits) + &part.instances
}
