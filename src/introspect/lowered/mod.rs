//! Gives types to the declarations of lowered code, which `cpp::lowered` finds.
//!
//! That code gives names and the outline of types. It shows no layout, and it shows a scoped enum or an
//! `__int128` as some other integer, so `describe.rs` asks the compiler about those.

mod declarator;
mod numbers;
mod specifiers;

use std::collections::{BTreeMap, BTreeSet};

use self::declarator::Declarator;
use self::numbers::rust_equivalent;
use crate::cpp::lowered::{Declaration, declarations};
use crate::cpp::regions::directives;
use crate::cpp::tokens::{self, spelled};
use crate::device::symbol::stable;
use crate::interface::Type;

#[derive(Default)]
pub(crate) struct Lowered {
    pub records: BTreeMap<String, LoweredRecord>,
    /// Each enumerator's mangled name, and its value if that could be read.
    pub enums: BTreeMap<String, Vec<(String, Option<i128>)>>,
    /// Those of the user's own files.
    pub kernels: BTreeMap<String, LoweredKernel>,
    pub variables: BTreeMap<String, LoweredVariable>,
    /// Whether any typedef sets an alignment of its own.
    pub has_aligned_typedef: bool,
    typedefs: BTreeMap<String, Typedef>,
}

struct Typedef {
    ty: Type,
    is_const: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct LoweredRecord {
    pub is_union: bool,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub(crate) enum Member {
    Field(String, Type),
    /// A field that the front end copied from the base with this mangled name.
    Inherited(String, Box<Member>),
    /// With its name and width.
    Bits(String),
    /// A struct or union with no name, whose members count as the outer one's.
    Anonymous(LoweredRecord),
}

#[derive(Debug)]
pub(crate) struct LoweredKernel {
    /// `None` if they could not be read.
    pub parameters: Option<Vec<(String, Type)>>,
    pub launch_bounds: Vec<u32>,
}

#[derive(Debug)]
pub(crate) struct LoweredVariable {
    pub ty: Type,
    pub is_constant: bool,
    /// Its initialiser, as C text.
    pub value: String,
}

impl Lowered {
    /// Adds what `text` declares. `system` names the files that are not the user's.
    pub fn read(&mut self, text: &str, system: &BTreeSet<&str>) {
        let mut files = Vec::new();
        for line in directives(text) {
            files.extend(line.file().map(|(file, _)| (line.range.start, file)));
        }
        let is_own = |at: usize| {
            let earlier = &files[..files.partition_point(|(start, _)| *start < at)];
            earlier.last().is_none_or(|(_, file)| !system.contains(file))
        };
        let tokens = tokens::all(text);
        for declaration in declarations(&tokens) {
            self.add(&declaration, is_own(declaration.tokens[0].at));
        }
    }

    /// Reading the specifiers is what adds a record or an enum.
    fn add(&mut self, declaration: &Declaration<'_, '_>, is_own: bool) {
        let (specifiers, rest) = self.specifiers(declaration.head);
        let (declarator, value) = match rest.iter().position(|token| token.text == "=") {
            Some(equals) => (&rest[..equals], &rest[equals + 1..]),
            None => (rest, &[][..]),
        };
        let has = |word: &str| specifiers.words.contains(word);
        let declared = self.declarator(declarator, &specifiers);
        if has("__global__") && is_own {
            let parameters = declared.and_then(|declared| declared.parameters);
            let kernel = LoweredKernel { parameters, launch_bounds: specifiers.launch_bounds };
            self.kernels.insert(stable(declaration.name), kernel);
            return;
        }
        let Some(Declarator { name, ty, is_const, parameters }) = declared else { return };
        if has("typedef") {
            let is_aligned = declaration.head.iter().any(|token| token.text == "__aligned__");
            self.has_aligned_typedef |= is_aligned;
            let ty = rust_equivalent(&name, &ty).map_or(ty, Type::Scalar);
            self.typedefs.insert(name, Typedef { ty, is_const });
        } else if parameters.is_none() && is_own && (has("__device__") || has("__constant__")) {
            let variable =
                LoweredVariable { ty, is_constant: has("__constant__"), value: spelled(value) };
            self.variables.insert(stable(&name), variable);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_get_their_types() {
        crate::testing::check_cases("lowered", |text| {
            let mut lowered = Lowered::default();
            lowered.read(text, &BTreeSet::from(["system.h"]));
            let mut lines = Vec::new();
            lines.extend(lowered.records.iter().map(|item| format!("record {item:?}\n")));
            lines.extend(lowered.enums.iter().map(|item| format!("enum {item:?}\n")));
            lines.extend(lowered.kernels.iter().map(|item| format!("kernel {item:?}\n")));
            lines.extend(lowered.variables.iter().map(|item| format!("variable {item:?}\n")));
            lines.concat() + &format!("aligned typedef: {}\n", lowered.has_aligned_typedef)
        });
    }
}
