//! Splits a merged module with `rdc` into modules that ptxas can assemble one by one.
//!
//! Relocatable code reaches every variable and function by its name. So each part's code is a module,
//! the variables are another, and each declares as `.extern` what it uses of the others.

use std::collections::{BTreeMap, BTreeSet};

use super::linkage::Linkage;
use super::mentions::Mentions;
use super::merge::NEXT_PART;
use crate::device::ptx::statements::{CiccModule, Kind, Statement};
use crate::sys::text::contains;

/// A merged module's statements, by their names.
struct Names<'a> {
    mentions: Mentions<'a>,
    definitions: BTreeMap<&'a str, Statement<'a>>,
    /// Prototypes, and the variables of other files.
    declarations: BTreeMap<&'a str, Statement<'a>>,
}

/// `None` if there is only one part with code, if one needs a local function of another, or if a
/// variable starts with a function's address.
pub(super) fn modules(merged: &str) -> Option<Vec<String>> {
    let CiccModule { header, statements } = CiccModule::parse(merged)?;
    let mut names = Names {
        mentions: Mentions::of(&statements),
        definitions: BTreeMap::new(),
        declarations: BTreeMap::new(),
    };
    let mut groups = Vec::new();
    let mut variables = Vec::new();
    for part in statements.chunk_by(|_, next| !contains(next.text, NEXT_PART)) {
        let mut code = Vec::new();
        for &statement in part {
            if !is_definition(&statement) {
                names.declarations.insert(statement.name, statement);
                continue;
            }
            names.definitions.insert(statement.name, statement);
            match statement.kind {
                Kind::Kernel | Kind::Function => code.push(statement),
                Kind::Variable => variables.push(statement),
                Kind::Prototype | Kind::Other => return None,
            }
        }
        groups.extend((!code.is_empty()).then_some(code));
    }
    if groups.len() < 2 || variables.iter().any(|variable| names.has_a_function(variable)) {
        return None;
    }
    groups.extend((!variables.is_empty()).then_some(variables));
    groups.iter().map(|group| names.module(header, group)).collect()
}

/// The names by which one of the [`modules`] may use what another defines.
pub(super) fn linked_names(merged: &str) -> Vec<&str> {
    let mut statements = CiccModule::parse(merged).map_or(Vec::new(), |module| module.statements);
    statements.retain(is_definition);
    statements.into_iter().map(|statement| statement.name).collect()
}

fn is_definition(statement: &Statement<'_>) -> bool {
    statement.kind != Kind::Prototype && Linkage::of(statement) != Linkage::Extern
}

impl Names<'_> {
    /// ptxas tells nvlink which code can reach a function through such a variable, but only if one
    /// module has both.
    fn has_a_function(&self, variable: &Statement<'_>) -> bool {
        let find = |name| self.definitions.get(name).or(self.declarations.get(name));
        let mut named = self.mentions.in_statement(variable).into_iter().filter_map(find);
        named.any(|statement| statement.kind != Kind::Variable)
    }

    /// Its text depends only on `own` and on the types of what they name.
    fn module(&self, header: &str, own: &[Statement<'_>]) -> Option<String> {
        let own_names = BTreeSet::from_iter(own.iter().map(|statement| statement.name));
        let used = own.iter().flat_map(|statement| self.mentions.in_statement(statement));
        let mut module = header.to_owned();
        for name in BTreeSet::from_iter(used) {
            match self.definitions.get(name) {
                Some(definition) if !own_names.contains(name) => module += &as_extern(definition)?,
                // It may be named before its body, or from another part.
                Some(definition) if definition.kind != Kind::Variable => {
                    module += &prototype(definition, from_head(definition))?;
                }
                Some(_) => {}
                None => module += from_head(self.declarations.get(name)?),
            }
        }
        module.extend(own.iter().map(from_head));
        Some(module)
    }
}

/// Without the comments before it, which depend on its neighbours.
fn from_head<'a>(statement: &Statement<'a>) -> &'a str {
    &statement.text[statement.position_of(statement.head)..]
}

/// `None` for a local function. ptxas may call that in a way of its own.
fn as_extern(definition: &Statement<'_>) -> Option<String> {
    let (linkage, head) = Linkage::split(definition);
    let declaration = match definition.kind {
        Kind::Variable => format!("{};\n", head.split(['=', ';']).next()?.trim_end()),
        _ if linkage == Linkage::Local => return None,
        _ => prototype(definition, &definition.text[definition.position_of(head)..])?,
    };
    Some(format!(".extern {declaration}"))
}

/// `text` is the end of the definition's text, from where the prototype is to start.
fn prototype(definition: &Statement<'_>, text: &str) -> Option<String> {
    let name = definition.name_position() - definition.position_of(text);
    let end = name + text[name..].find(')')?;
    let never_returns = contains(definition.directives(), ".noreturn");
    Some(format!("{}\n{};\n", &text[..=end], if never_returns { ".noreturn" } else { "" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = ".version 9.0\n.address_size 64\n";

    fn split(linkage: &str, value: &str) -> Option<Vec<String>> {
        let code = |head: &str, body: &str| format!("{head}(\n)\n{{\n{body};\n}}\n");
        let text = [
            HEADER,
            ".extern .func vprintf\n(\n)\n;\n.global .u32 big[2] = {1, 2};\n.weak .global .u32 idle;\n",
            NEXT_PART,
            &code(&format!("{linkage}.func (.param .b32 r) f"), "ret"),
            &code(".entry a", "call vprintf"),
            NEXT_PART,
            &code(".entry b", "mov.u64 %rd1, big; call f"),
        ];
        modules(&text.concat().replace("{1, 2}", value))
    }

    #[test]
    fn a_module_declares_just_what_it_uses_of_the_others() {
        let [first, second, variables] = &split(".weak ", "{1, 2}").unwrap()[..] else { panic!() };
        assert!(first.contains(".extern .func vprintf") && !first.contains("big"), "{first}");
        let declared = ".extern .global .u32 big[2];\n.extern .func (.param .b32 r) f(\n)\n;\n";
        assert!(second.contains(declared) && !second.contains("vprintf"), "{second}");
        let defined = ".global .u32 big[2] = {1, 2};\n.weak .global .u32 idle;\n";
        assert_eq!(*variables, format!("{HEADER}{defined}"));
    }

    #[test]
    fn a_local_function_and_a_table_of_functions_need_one_module() {
        assert_eq!(split("", "{1, 2}"), None);
        assert_eq!(split(".weak ", "{0, f}"), None);
        assert!(split(".weak ", "{0, generic(idle)}").is_some());
    }
}
