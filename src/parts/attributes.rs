//! Checks the attributes of kernels that lowered code does not show, such as `__cluster_dims__`.
//!
//! Only PTX shows them. So a file that may have some is also compiled with all its declarations and
//! none of its device bodies, and each kernel must have the same directives there as in its part.

use std::collections::BTreeMap;

use crate::cpp::items::Item;
use crate::cpp::tokens::{Token, inside, split_commas, text_at};
use crate::device::ptx::statements::{CiccModule, Kind, Statement};

/// Attributes that lowered code shows, or that do not reach device code.
const SHOWN: [&str; 7] =
    ["global", "always_inline", "noinline", "visibility", "used", "unused", "deprecated"];
/// Lowered code shows this many arguments of `__launch_bounds__`, which come to these directives.
const SHOWN_BOUNDS: [&str; 2] = [".maxntid ", ".minnctapersm "];

/// Whether a kernel's declaration has an attribute that lowered code may not show.
pub(super) fn has_hidden(tokens: &[Token<'_>], declaration: &Item<'_>) -> bool {
    let end = declaration.body.as_ref().map_or(declaration.range.end, |body| body.start);
    // A parameter's attributes must be the same in every declaration, and take no argument.
    let is_in_parameters = |at| declaration.parameters.as_ref().is_some_and(|all| all.contains(at));
    let positions = Vec::from_iter(declaration.range.start..end);
    positions.iter().filter(|at| !is_in_parameters(at)).any(|&at| match tokens[at].text {
        "__attribute__" | "__attribute" => {
            !split_commas(inside(inside(tokens, at + 1), 0)).into_iter().all(is_shown)
        }
        "[" => text_at(tokens, at + 1) == "[",
        _ => false,
    })
}

fn is_shown(attribute: &[Token<'_>]) -> bool {
    match text_at(attribute, 0).trim_matches('_') {
        "launch_bounds" => split_commas(inside(attribute, 1)).len() <= SHOWN_BOUNDS.len(),
        name => SHOWN.contains(&name),
    }
}

/// What the whole file says of its kernels' attributes.
pub(super) enum Attributes<'a> {
    /// Lowered code shows them all, and has been compared.
    Shown,
    /// Each kernel's directives, by its symbol.
    Directives(BTreeMap<&'a str, &'a str>),
}

impl<'a> Attributes<'a> {
    /// From the PTX of the file without its device bodies.
    pub fn read(ptx: &'a str) -> Self {
        let statements = CiccModule::parse(ptx).map_or(Vec::new(), |module| module.statements);
        let kernels = statements.iter().filter(|statement| statement.kind == Kind::Kernel);
        Self::Directives(kernels.map(|kernel| (kernel.name, kernel.directives())).collect())
    }

    /// Whether a part's kernel is known to have the whole file's attributes.
    pub fn confirm(&self, kernel: &Statement<'_>) -> bool {
        let is_shown = |line: &str| SHOWN_BOUNDS.iter().any(|bound| line.starts_with(bound));
        match self {
            Self::Shown => kernel.directives().lines().all(is_shown),
            Self::Directives(all) => all.get(kernel.name) == Some(&kernel.directives()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::{items, tokens};

    #[test]
    fn any_attribute_that_is_not_known_counts_as_hidden() {
        for (declaration, expected) in [
            ("void k(const A((grid_constant)) int x) { A((shared)) int s; }", false),
            ("static void A((launch_bounds(f(1, 2), 3))) A((__always_inline__)) k();", false),
            ("void A((launch_bounds(1, 2, 3))) k();", true),
            ("void A((cluster_dims(2))) k() {}", true),
            ("void k() A((used, maxnreg(32)));", true),
            ("void A((of_a_later_release)) k();", true),
            ("void k [[gnu::maxnreg(32)]] ();", true),
        ] {
            let text = format!("A((global)) {declaration}").replace('A', "__attribute__");
            let tokens = tokens::all(&text);
            assert_eq!(has_hidden(&tokens, &items::all(&tokens)[0]), expected, "{declaration}");
        }
    }

    #[test]
    fn a_directive_needs_the_whole_files_word() {
        let ptx = |directives: &str| {
            format!(".version 9.0\n.address_size 64\n.entry k(\n)\n{directives}{{\nret;\n}}\n")
        };
        let is_confirmed = |whole: &Attributes<'_>, directives: &str| {
            whole.confirm(&CiccModule::parse(&ptx(directives)).unwrap().statements[0])
        };
        let forms = ["", ".maxntid 64, 1, 1\n", ".maxnreg 32\n", ".maxnreg 40\n"];
        let whole = ptx(forms[2]);
        for (whole, expected) in [
            (Attributes::Shown, [true, true, false, false]),
            (Attributes::read(&whole), [false, false, true, false]),
            (Attributes::read(""), [false; 4]),
        ] {
            assert_eq!(forms.map(|form| is_confirmed(&whole, form)), expected);
        }
    }
}
