//! Finds the body in the source that a lowered function was made from, by its line and its name.

use std::collections::{BTreeMap, BTreeSet};

use super::bare::Bare;
use super::bodies::Body;
use super::code::{Code, Symbol};
use crate::cpp::regions::place_at;

/// A body's place in the list of all.
pub(super) type BodyId = usize;

/// Where a lowered function or variable is defined in the source.
pub(super) enum Definition {
    /// Nearly always one body. A macro may put overloads on one line.
    Bodies(Vec<BodyId>),
    /// The user's text, in a form that was not recognised as a function.
    Unknown,
    /// A library, or no text at all.
    Elsewhere,
}

impl Definition {
    pub fn bodies(&self) -> &[BodyId] {
        match self {
            Self::Bodies(bodies) => bodies,
            Self::Unknown | Self::Elsewhere => &[],
        }
    }
}

/// The definition of each of `code`'s symbols.
pub(super) fn definitions(
    code: &Code<'_, '_>,
    bare: &Bare<'_>,
    bodies: &[Body<'_>],
) -> Vec<Definition> {
    // By file and line, the bodies whose declarations touch it.
    let mut heads: BTreeMap<String, BTreeMap<usize, Vec<BodyId>>> = BTreeMap::new();
    for file in BTreeSet::from_iter(bare.lines.iter().map(|line| line.file)) {
        heads.insert(escaped(file), BTreeMap::new());
    }
    for (id, body) in bodies.iter().enumerate() {
        for line in bare.lines_in(body.head..body.range.start + 1) {
            heads.entry(escaped(line.file)).or_default().entry(line.number).or_default().push(id);
        }
    }

    let definition = |symbol: &Symbol<'_, '_>| {
        let (file, line) = place_at(code.text, symbol.definition()?.tokens[0].at)?;
        let mut found = heads.get(file)?.get(&line).cloned().unwrap_or_default();
        found.retain(|&id| bodies[id].name.is_none_or(|name| has_name(symbol.name, name)));
        Some(if found.is_empty() { Definition::Unknown } else { Definition::Bodies(found) })
    };
    code.symbols.iter().map(|symbol| definition(symbol).unwrap_or(Definition::Elsewhere)).collect()
}

/// A mangled name has each of its parts after that part's length.
fn has_name(symbol: &str, name: &str) -> bool {
    // The front end has its own spelling for other letters.
    symbol == name || !name.is_ascii() || symbol.contains(&format!("{}{name}", name.len()))
}

/// A file's name as lowered code has it: in ASCII.
fn escaped(file: &str) -> String {
    if file.is_ascii() {
        return file.to_owned();
    }
    let escape = |byte: u8| match byte {
        ..0x80 => char::from(byte).to_string(),
        _ => format!("\\{byte:o}"),
    };
    file.bytes().map(escape).collect()
}
