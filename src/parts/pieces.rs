//! Cuts a merged module into pieces, which ptxas can assemble one by one.

use super::merge::NEXT_PART;
use crate::device::ptx::statements::{CiccModule, Kind, Statement};
use crate::sys::text::contains;

/// Whether this PTX was merged from parts.
pub(super) fn is_merged(ptx: &str) -> bool {
    contains(ptx, NEXT_PART)
}

/// The parts of a merged module as modules of their own, if they have nothing in common but
/// shared memory, which belongs to each kernel.
pub(super) fn pieces(merged: &str) -> Option<Vec<String>> {
    let CiccModule { header, statements } = CiccModule::parse(merged)?;
    let mut shared = Vec::new();
    let mut parts: Vec<String> = Vec::new();
    for statement in &statements {
        if contains(statement.text, NEXT_PART) {
            parts.push(String::new());
        }
        let part = parts.last_mut()?;
        if statement.is_shared_variable() {
            shared.push(statement);
        } else if belongs_to_one_part(statement) {
            part.push_str(statement.text);
        } else {
            return None;
        }
    }
    parts.retain(|part| contains(part, ".entry "));

    let mut pieces = Vec::new();
    for part in &parts {
        let mut piece = header.to_owned();
        for variable in &shared {
            // Whether any kernel has dynamic shared memory decides how every kernel's is aligned.
            if variable.head.starts_with(".extern") || contains(part, variable.name) {
                piece += &format!("{}\n", variable.head);
            }
        }
        pieces.push(piece + part);
    }
    Some(pieces)
}

/// Merging put a `$` in the name of each function that only one part calls.
fn belongs_to_one_part(statement: &Statement<'_>) -> bool {
    statement.kind == Kind::Kernel
        || (statement.kind != Kind::Variable && contains(statement.name, "$"))
}
