//! Renames what one part's PTX has of its own, so that it can stand beside the other parts'.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::cpp::rewrite;
use crate::device::ptx::statements::{Kind, Statement};
use crate::device::ptx::words::{SUFFIX_DIGITS, positions_of};
use crate::sys::digest::Digest;
use crate::sys::text::contains;

/// Those of a part's symbols that other files can see.
#[derive(Default)]
pub(super) struct Roles<'a> {
    /// The module has them from this part.
    pub exported: BTreeSet<&'a str>,
    /// The module has them from an earlier part. This one calls a local copy.
    pub copies: BTreeSet<&'a str>,
    /// The constant temporaries of weak functions, such as `f$7`. The number counts through the
    /// part, so nvlink could take another file's `f$7` for it, with another value.
    pub temporaries: BTreeSet<&'a str>,
}

/// New names for what would clash with another part's.
pub(super) struct Renaming<'a> {
    pub strings: BTreeMap<&'a str, String>,
    pub functions: BTreeMap<&'a str, String>,
}

impl<'a> Renaming<'a> {
    /// The names come from the content, so they stay the same when other parts come and go.
    /// `variables` are those that the host code knows by name.
    pub fn new(statements: &[Statement<'a>], roles: &Roles<'_>, variables: &[String]) -> Self {
        let suffix =
            private_suffix(statements).or_else(|| roles.exported.first().copied().map(suffix_for));
        let mut renaming = Self { strings: BTreeMap::new(), functions: BTreeMap::new() };
        let mut taken = BTreeSet::new();
        for statement in statements {
            let Statement { head, name, kind, .. } = *statement;
            let temporary = name.rsplit_once('$').filter(|_| roles.temporaries.contains(name));
            if temporary.is_some()
                || (is_string(statement) && !variables.iter().any(|own| own == name))
            {
                let stem = temporary.map_or("$str", |(function, _)| function);
                let content = Digest::of(head.replacen(name, "", 1)).short();
                let mut new = format!("{stem}${}{content}", u8::from(is_a_value(name, statements)));
                // Two objects with equal content still have two addresses.
                while !taken.insert(new.clone()) {
                    new.push('_');
                }
                renaming.strings.insert(name, new);
            } else if let Some(suffix) = &suffix
                && kind == Kind::Function
                && !roles.exported.contains(name)
                && (roles.copies.contains(name) || !has_address_taken(name, statements))
            {
                renaming.functions.insert(name, format!("{name}{suffix}"));
            }
        }
        renaming
    }

    pub fn apply(&self, statement: &Statement<'_>) -> String {
        let mut edits = self.string_edits(statement);
        // A function may be called `add` or `f32`, so only its declarations and calls are renamed.
        for (old, new) in &self.functions {
            for at in positions_of(statement.text, old) {
                let range = at..at + old.len();
                if at == statement.name_position() || is_called(statement.text, &range) {
                    edits.push((range, new));
                }
            }
        }
        // A new name is this file's own.
        let linkage = match statement.kind {
            Kind::Variable => self.strings.contains_key(statement.name).then_some(".weak "),
            _ => self.functions.contains_key(statement.name).then_some(".visible "),
        };
        if let Some(linkage) = linkage.filter(|linkage| statement.head.starts_with(linkage)) {
            let at = statement.position_of(statement.head);
            edits.push((at..at + linkage.len(), ""));
        }
        rewrite(statement.text, edits)
    }

    pub fn string_edits(&self, statement: &Statement<'_>) -> Vec<(Range<usize>, &str)> {
        let mut edits = Vec::new();
        for (old, new) in &self.strings {
            edits.extend(
                positions_of(statement.text, old).map(|at| (at..at + old.len(), new.as_str())),
            );
        }
        edits
    }
}

/// What is added to the names of the functions that only this part calls.
pub(super) fn private_suffix(part: &[Statement<'_>]) -> Option<String> {
    // No other part has this kernel.
    let kernel = part.iter().find(|statement| statement.kind == Kind::Kernel)?;
    Some(suffix_for(kernel.name))
}

fn suffix_for(name: &str) -> String {
    format!("${}", &Digest::of(name).short()[..SUFFIX_DIGITS])
}

/// Whether `text` calls a function directly.
pub(super) fn calls(text: &str, name: &str) -> bool {
    positions_of(text, name).any(|at| is_called(text, &(at..at + name.len())))
}

/// Whether it is a literal, which cicc names by counting: `$str`, `$str$1` or `__unnamed_1`.
fn is_string(statement: &Statement<'_>) -> bool {
    let stem = statement.name.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_data = statement.kind == Kind::Variable && !statement.is_shared_variable();
    is_data && (statement.name == "$str" || matches!(stem, "$str$" | "__unnamed_"))
}

/// Whether the word at `range` is the target in `call.uni (result), target, (arguments);`.
fn is_called(text: &str, range: &Range<usize>) -> bool {
    let mut before = text[..range.start].trim_end();
    if let Some(result) = before.strip_suffix(',').filter(|rest| rest.trim_end().ends_with(')')) {
        before = result[..result.rfind('(').unwrap_or(0)].trim_end();
    }
    let opcode = before.rsplit([' ', '\t', '\n', ';', '{']).next().unwrap_or_default();
    matches!(opcode, "call" | "call.uni") && text[range.end..].trim_start().starts_with([',', ';'])
}

/// A wrong answer is safe. If it is `true`, the parts' copies must be equal. If it is `false`,
/// the old name is left where the address is taken, and ptxas refuses that.
fn has_address_taken(name: &str, statements: &[Statement<'_>]) -> bool {
    statements.iter().any(|statement| {
        positions_of(statement.text, name).any(|at| {
            let line = statement.text[..at].rsplit('\n').next().unwrap_or_default().trim();
            let is_operand = line.ends_with([',', '{', '=']);
            let is_moved = is_operand && line.starts_with("mov.");
            let is_stored = is_operand && statement.kind == Kind::Variable;
            is_moved || is_stored || contains(line, ".calltargets")
        })
    })
}

/// Whether another variable starts with this one's address.
pub(super) fn is_a_value(name: &str, statements: &[Statement<'_>]) -> bool {
    statements.iter().any(|other| other.kind == Kind::Variable && other.uses(name))
}
