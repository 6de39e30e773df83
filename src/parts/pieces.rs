//! Cuts a merged module into pieces, which ptxas can assemble one by one.

use super::merge::NEXT_PART;
use crate::device::ptx::statements::{CiccModule, Kind, Statement};
use crate::sys::text::contains;

/// Whether this PTX was merged from parts.
pub(super) fn is_merged(ptx: &str) -> bool {
    contains(ptx, NEXT_PART)
}

/// The parts of a merged module as modules of their own, if they have nothing in common but
/// variables. Each piece has all of those, so ptxas gives them the same places in each. Shared
/// memory belongs to each kernel.
pub(super) fn pieces(merged: &str) -> Option<Vec<String>> {
    let CiccModule { header, statements } = CiccModule::parse(merged)?;
    let mut common = header.to_owned();
    let mut shared = Vec::new();
    let mut parts: Vec<String> = Vec::new();
    for statement in &statements {
        if contains(statement.text, NEXT_PART) {
            parts.push(String::new());
        }
        if statement.is_shared_variable() {
            shared.push(statement);
        } else if is_plain_data(statement) {
            common += &format!("{}\n", statement.head);
        } else if belongs_to_one_part(statement) {
            parts.last_mut()?.push_str(statement.text);
        } else {
            return None;
        }
    }
    parts.retain(|part| contains(part, ".entry "));

    let mut pieces = Vec::new();
    for part in &parts {
        let mut piece = common.clone();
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

/// Whether it is a variable whose value holds no address, and that the driver does not move.
fn is_plain_data(statement: &Statement<'_>) -> bool {
    let (declaration, value) = statement.head.split_once('=').unwrap_or((statement.head, ""));
    // An address is `generic(name)`, or a function's name, which has a prototype.
    statement.kind == Kind::Variable && !contains(value, "(") && !contains(declaration, ".managed")
}

/// Merging put a `$` in the name of each function that only one part calls.
fn belongs_to_one_part(statement: &Statement<'_>) -> bool {
    statement.kind == Kind::Kernel
        || (statement.kind != Kind::Variable && contains(statement.name, "$"))
}
