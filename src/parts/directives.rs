//! The directives of PTX that merging knows. A part with any other is refused.
//!
//! A function's body may declare only what belongs to one call or one block. Inline assembly can
//! also declare a `.global` there, which each part's copy of the function would have its own of.

use super::refusal::Refusal;
use crate::device::ptx::statements::{CiccModule, Kind, Statement};

/// In the first line of a variable or a function, beside types such as `.b32`.
const IN_HEADS: [&str; 12] = [
    "visible",
    "weak",
    "extern",
    "entry",
    "func",
    "param",
    "global",
    "const",
    "shared",
    "align",
    "attribute",
    "managed",
];
/// Between a function's parameters and its body.
const ON_FUNCTIONS: [&str; 11] = [
    "maxntid",
    "reqntid",
    "minnctapersm",
    "maxnreg",
    "local_maxnreg",
    "explicitcluster",
    "reqnctapercluster",
    "maxclusterrank",
    "blocksareclusters",
    "noreturn",
    "pragma",
];
/// At the start of a parameter, or of a statement in a body.
const IN_BODIES: [&str; 7] =
    ["param", "reg", "local", "shared", "callprototype", "calltargets", "branchtargets"];

/// Refuses a part's PTX if it has a directive that merging does not know.
pub(super) fn check(ptx: &str) -> Result<(), Refusal> {
    let part = CiccModule::parse(ptx).ok_or(Refusal::UnknownForm)?;
    match part.statements.iter().find_map(unknown_in) {
        Some(directive) => Err(Refusal::UnknownDirective(directive.to_owned())),
        None => Ok(()),
    }
}

fn unknown_in<'a>(statement: &Statement<'a>) -> Option<&'a str> {
    if statement.kind == Kind::Other {
        return statement.head.split_whitespace().next();
    }
    let declaration = statement.head.split('=').next().unwrap_or_default();
    let mut in_head = declaration.split([' ', '\t', '(', ')']).filter(|word| word.starts_with('.'));
    let is_known_later = |name: &str| ON_FUNCTIONS.contains(&name) || IN_BODIES.contains(&name);
    in_head.find(|word| !IN_HEADS.contains(&&word[1..]) && !is_type(&word[1..])).or_else(|| {
        statement.inner_directives().into_iter().find(|word| !is_known_later(&word[1..]))
    })
}

fn is_type(name: &str) -> bool {
    let bits = name.strip_prefix(['b', 'u', 's', 'f']);
    bits.is_some_and(|bits| ["8", "16", "32", "64", "128"].contains(&bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_directives_pass_however_they_are_laid_out() {
        let kernel =
            |body: &str| format!(".entry k(\n\t.param .u64 p\n)\n.maxnreg 9\n{{\n{body}\n}}\n");
        for (statement, expected) in [
            (kernel("\t.reg .b32 r; .shared .align 4 .b8 s[4];\n\tld.global.u32 r, [p];"), None),
            (kernel("\tp_0 : .callprototype (.param .b32 _) _ (); // not .global"), None),
            (kernel("\t{ .global .u32 n; }"), Some(".global")),
            (kernel("{.reg .b32 r;.const .u32 n;}"), Some(".const")),
            (kernel("\tret; /* so */ .extern .shared .b8 s[];"), Some(".extern")),
            (kernel("").replace(".maxnreg", ".later"), Some(".later")),
            (".global .attribute(.managed) .align 4 .f32 m = 0f00000000;\n".into(), None),
            (".global .texref t;\n".into(), Some(".texref")),
            (".alias a, b;\n".into(), Some(".alias")),
        ] {
            let text = format!(".version 9.0\n.address_size 64\n{statement}");
            let expected = expected.map(|name| Refusal::UnknownDirective(name.into()));
            assert_eq!(check(&text).err(), expected, "{statement}");
        }
    }
}
