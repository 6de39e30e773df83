//! Splits a merged module back into its parts, which ptxas can assemble one by one.

use super::anchors;
use super::merge::NEXT_PART;
use super::renaming::private_suffix;
use crate::device::ptx::statements::{CiccModule, Kind, Statement};
use crate::device::ptx::words::positions_of;
use crate::sys::text::{contains, find};

/// In bytes of PTX.
const LARGE_TABLE: usize = 1000;

/// Whether this PTX was merged from parts.
pub(super) fn is_merged(ptx: &str) -> bool {
    contains(ptx, NEXT_PART)
}

/// The parts of a merged module as modules of their own, if they have nothing in common but
/// variables and the driver's functions. Each has all of those, so ptxas gives them the same places
/// in each. Shared memory belongs to each kernel.
pub(super) fn parts(merged: &str) -> Option<Vec<String>> {
    let CiccModule { header, statements } = CiccModule::parse(merged)?;
    let mut common = Vec::new();
    let mut shared = Vec::new();
    let mut from_driver = Vec::new();
    let mut parts: Vec<String> = Vec::new();
    for part in statements.chunk_by(|_, next| !contains(next.text, NEXT_PART)) {
        let suffix = private_suffix(part);
        let is_private = |name: &str| suffix.as_ref().is_some_and(|suffix| name.ends_with(suffix));
        let mut code = String::new();
        for statement in part {
            match statement.kind {
                Kind::Variable if statement.is_shared_variable() => shared.push(statement),
                Kind::Variable if is_plain_data(statement) => common.push(statement),
                Kind::Prototype if anchors::is_driver_function(statement) => {
                    from_driver.push(statement);
                }
                Kind::Kernel => code += statement.text,
                Kind::Function | Kind::Prototype if is_private(statement.name) => {
                    code += statement.text;
                }
                _ => return None,
            }
        }
        parts.extend(suffix.is_some().then_some(code));
    }

    let anchors = anchors::kernels(&from_driver);
    let mut modules = Vec::new();
    for part in &parts {
        let mut module = header.to_owned();
        module.extend(from_driver.iter().map(|prototype| prototype.text));
        for variable in &common {
            // The joined cubin gets its values from the first.
            let is_idle =
                || !modules.is_empty() && positions_of(part, variable.name).next().is_none();
            match start_of_table(variable.head).filter(|_| is_idle()) {
                Some(start) => module += &format!("{start}}};\n"),
                None => module += &format!("{}\n", variable.head),
            }
        }
        for variable in &shared {
            // Whether any kernel has dynamic shared memory decides how every kernel's is aligned.
            if variable.is_dynamic_shared_memory() || contains(part, variable.name) {
                module += &format!("{}\n", variable.head);
            }
        }
        modules.push(module + part + &anchors);
    }
    Some(modules)
}

/// A large table's definition up to its first value that is not zero. With only that, ptxas still
/// gives the table the same place, and need not read the rest.
fn start_of_table(head: &str) -> Option<&str> {
    let values = find(head.as_bytes(), b"= {").filter(|_| head.len() > LARGE_TABLE)?;
    let digit = values + head[values..].find(|c: char| matches!(c, '1'..='9'))?;
    Some(&head[..digit + head[digit..].find(',')?])
}

/// Whether a variable's value holds no address, and the driver does not move it.
fn is_plain_data(statement: &Statement<'_>) -> bool {
    let (declaration, value) = statement.head.split_once('=').unwrap_or((statement.head, ""));
    // An address is `generic(name)`, or a function's name, which has a prototype.
    !contains(value, "(") && !contains(declaration, ".managed")
}

/// The names of the variables and the driver's functions that every part's module has.
pub(super) fn common_names(merged: &str) -> Vec<&str> {
    let end = find(merged.as_bytes(), NEXT_PART.as_bytes()).map_or(0, |at| at + 1);
    let statements = CiccModule::parse(&merged[..end]).map(|module| module.statements);
    statements.into_iter().flatten().map(|statement| statement.name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::digest::Digest;

    #[test]
    fn a_function_goes_into_a_parts_module_only_if_merging_made_it_that_parts_own() {
        let count = |function: &str| {
            let code = |head: &str| format!("{head}(\n)\n{{\nret;\n}}\n");
            let parts = [code(&format!(".func {function}")) + &code(".entry a"), code(".entry b")];
            let text = format!(".version 9.0\n.address_size 64\n{NEXT_PART}");
            super::parts(&(text + &parts.join(NEXT_PART))).map(|parts| parts.len())
        };
        let own = |kernel: &str| format!("big$fn${}", &Digest::of(kernel).short()[..10]);
        assert_eq!([&own("a"), &own("b"), "big$fn"].map(count), [Some(2), None, None]);
    }

    #[test]
    fn a_table_is_whole_only_in_the_first_part_and_in_those_that_name_it() {
        let table = format!(".global .b8 table[999] = {{0, 12, {}7}};\n", "3, ".repeat(996));
        let kernel = |(name, body)| format!("{NEXT_PART}.entry {name}(\n)\n{{\n{body}\n}}\n");
        let kernels = [("a", "ret;"), ("b", "ret;"), ("c", "mov.u64 r, table;")].map(kernel);
        let text = format!(".version 9.0\n.address_size 64\n{table}{}", kernels.concat());
        let modules = parts(&text).unwrap();
        assert!(modules[0].contains(&table) && modules[2].contains(&table));
        assert!(modules[1].contains("table[999] = {0, 12};\n"), "{}", modules[1]);
    }
}
