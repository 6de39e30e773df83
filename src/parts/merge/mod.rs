//! Merges the PTX of a file's parts into one module.
//!
//! Variables are defined once, and so is a function whose address is taken. Each part keeps its
//! own copy of other functions, under a new name, since cicc fits those to their callers.
//! With `rdc`, `linkage.rs` says which functions other files can call. Those too are defined once.

use std::collections::{BTreeMap, BTreeSet};

use super::attributes::Attributes;
use super::bodies::LEFT_OUT;
use super::linkage::Linker;
use super::refusal::Refusal;
use super::renaming::{Renaming, Roles, is_a_value};
use crate::cpp::rewrite;
use crate::cpp::stub::Stub;
use crate::device::ptx::statements::{CiccModule, Kind, Statement};
use crate::device::ptx::words::is_name_byte;
use crate::sys::text::{contains, number_after};

/// The line before each part's own statements.
pub(super) const NEXT_PART: &str = "\n// gpu-build: next part\n";

/// Names inside a function that are numbered through the whole module.
const NUMBERED: [&str; 3] = ["$L__", "__local_depot", "prototype_"];

/// That of dynamic shared memory. With `rdc`, PTX may ask for less, and nvlink gives this.
const LEAST_ALIGNMENT: u32 = 16;

/// The symbols that the whole file has, in the source's order.
pub(super) struct Symbols {
    pub kernels: Vec<String>,
    pub variables: Vec<String>,
}

impl Symbols {
    /// Those that its host stub registers.
    pub fn of(stub: Stub) -> Self {
        Self {
            kernels: stub.kernels.into_iter().map(|kernel| kernel.symbol).collect(),
            variables: stub.variables.into_iter().map(|variable| variable.symbol).collect(),
        }
    }
}

#[derive(Default)]
struct Merged {
    /// What all parts may use: prototypes and variables.
    common: String,
    /// Each string's definition, with the position of the first kernel that uses it.
    strings: Vec<(Option<usize>, String)>,
    /// The parts' functions and kernels.
    code: String,
    kernels: BTreeSet<String>,
    /// Those of its arrays in dynamic shared memory.
    alignments: BTreeSet<Option<u32>>,
    /// Each name that is defined, and each that has a prototype, with its text to compare by.
    definitions: BTreeMap<String, String>,
    prototypes: BTreeMap<String, String>,
}

/// One module with every part's kernels.
pub(super) fn merge(
    parts: &[String],
    whole: &Symbols,
    attributes: &Attributes<'_>,
    mut linker: Linker<'_>,
) -> Result<String, Refusal> {
    let mut merged = Merged::default();
    let mut has_temporaries = false;
    for (index, part) in parts.iter().enumerate() {
        let rewritten = linker.with_shared_variables_outside(part);
        let module =
            CiccModule::parse(rewritten.as_ref().unwrap_or(part)).ok_or(Refusal::UnknownForm)?;
        if merged.common.is_empty() {
            merged.common += module.header;
        } else if !merged.common.starts_with(module.header) {
            return Err(Refusal::DifferentHeaders);
        }
        let mut statements = merged.without_other_parts_kernels(module.statements);
        let roles = linker.select(index, &mut statements);
        has_temporaries |= !roles.temporaries.is_empty();
        let mut kernels = statements.iter().filter(|statement| statement.kind == Kind::Kernel);
        if let Some(kernel) = kernels.find(|kernel| !attributes.confirm(kernel)) {
            return Err(Refusal::UnconfirmedAttributes(kernel.name.to_owned()));
        }
        merged.add(&statements, &roles, whole)?;
    }
    let expected = BTreeSet::from_iter(whole.kernels.iter().cloned());
    let odd_kernel = merged.kernels.symmetric_difference(&expected).next();
    let lost_variable = whole.variables.iter().find(|name| !merged.definitions.contains_key(*name));
    if let Some(name) = odd_kernel.or(lost_variable) {
        return Err(Refusal::WholeDisagrees(name.clone()));
    }
    linker.check(|name| merged.definitions.contains_key(name))?;
    // With nothing to join or drop, the text stays cicc's own.
    if let [only] = parts
        && !has_temporaries
        && !contains(only, LEFT_OUT)
    {
        return Ok(only.clone());
    }
    // Which of such arrays share an address depends on their order in the module.
    if merged.alignments.len() > 1 {
        return Err(Refusal::DynamicSharedAlignments);
    }
    // Machine code reaches strings through a table, so they must come in the whole file's order.
    merged.strings.sort_by_key(|(first_use, _)| *first_use);
    let strings = String::from_iter(merged.strings.into_iter().map(|(_, text)| text));
    Ok(merged.common + &strings + &merged.code)
}

impl Merged {
    fn without_other_parts_kernels<'a>(
        &mut self,
        mut statements: Vec<Statement<'a>>,
    ) -> Vec<Statement<'a>> {
        // A kernel that `layout.rs` did not recognise is in every part. Its copies were compared
        // as lowered code, and each calls its own part's functions, so any one of them will do.
        statements.retain(|statement| {
            statement.kind != Kind::Kernel
                || (!contains(statement.text, LEFT_OUT)
                    && self.kernels.insert(statement.name.to_owned()))
        });
        statements
    }

    fn add(
        &mut self,
        statements: &[Statement<'_>],
        roles: &Roles<'_>,
        whole: &Symbols,
    ) -> Result<(), Refusal> {
        self.code += NEXT_PART;
        let renaming = Renaming::new(statements, roles, &whole.variables);
        for statement in statements {
            let Statement { head, name, kind, .. } = *statement;
            let text = renaming.apply(statement);
            let is_only_here = match kind {
                Kind::Kernel => true,
                Kind::Function if roles.exported.contains(name) => true,
                _ => renaming.functions.contains_key(name),
            };
            // A variable may hold the address of the function that this part has a copy of.
            let is_of_a_copy = kind == Kind::Prototype && roles.copies.contains(name);
            if is_of_a_copy && self.is_new(statement, &renaming)? {
                self.common += statement.text;
            }
            if statement.is_dynamic_shared_memory() {
                let alignment = number_after(head, ".align ").and_then(|text| text.parse().ok());
                self.alignments.insert(alignment.max(Some(LEAST_ALIGNMENT)));
            }
            if contains(statement.text, LEFT_OUT) {
                return Err(Refusal::MissingBody(name.to_owned()));
            } else if is_only_here {
                self.code += &text;
            } else if !self.is_new(statement, &renaming)? {
                continue;
            } else if kind == Kind::Function || statement.is_shared_variable() {
                self.code += &text;
            } else if renaming.strings.contains_key(name) && !is_a_value(name, statements) {
                self.strings.push((first_use(name, statements, whole), text));
            } else {
                self.common += &text;
            }
        }
        Ok(())
    }

    /// Whether no earlier part has this statement. It is an error if one has another of its name.
    fn is_new(
        &mut self,
        statement: &Statement<'_>,
        renaming: &Renaming<'_>,
    ) -> Result<bool, Refusal> {
        let name = renaming.strings.get(statement.name).map_or(statement.name, String::as_str);
        let text = comparable(&rewrite(statement.text, renaming.string_edits(statement)));
        let known = match statement.kind {
            Kind::Prototype => &mut self.prototypes,
            _ => &mut self.definitions,
        };
        match known.get(name) {
            Some(earlier) if *earlier == text => Ok(false),
            Some(_) => Err(Refusal::PartsDisagree(name.to_owned())),
            None => {
                known.insert(name.to_owned(), text);
                Ok(true)
            }
        }
    }
}

/// The position in the source of the first kernel that uses a name. A function comes before all.
fn first_use(name: &str, statements: &[Statement<'_>], whole: &Symbols) -> Option<usize> {
    let users = statements.iter().filter(|statement| statement.uses(name));
    users.map(|user| whole.kernels.iter().position(|kernel| kernel == user.name)).min().flatten()
}

/// A statement without its comments, and with its labels numbered from its own start.
fn comparable(statement: &str) -> String {
    let mut text = String::new();
    let mut numbers = BTreeMap::new();
    for line in statement.lines() {
        let code = line.split("//").next().unwrap_or_default().trim();
        // Nearly all of a large table is one line, which has no label.
        if !NUMBERED.iter().any(|prefix| contains(code, prefix)) {
            text += code;
            continue;
        }
        let is_in_name = |c: char| u8::try_from(c).is_ok_and(is_name_byte);
        for piece in code.split_inclusive(|c: char| !is_in_name(c)) {
            let word = piece.trim_end_matches(|c: char| !is_in_name(c));
            if NUMBERED.iter().any(|prefix| word.starts_with(prefix)) {
                let next = numbers.len();
                text += &format!("#{}", numbers.entry(word).or_insert(next));
                text += &piece[word.len()..];
            } else {
                text += piece;
            }
        }
    }
    text
}

#[cfg(test)]
mod tests;
