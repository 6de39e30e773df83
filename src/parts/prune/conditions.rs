//! Which names a part must use to need a declaration.

use super::Guess;
use crate::cpp::items::{Item, is_attribute};
use crate::cpp::names::{self, Meaning};
use crate::cpp::tokens::{Token, after_angles, after_group, text_at};

/// A name as code uses it. Each kind of use also counts as the later kinds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Name<'a> {
    /// After a `::`.
    Qualified(&'a str),
    /// It may be that of something in a namespace.
    Outer(&'a str),
    Member(&'a str),
}

/// A number for a `Name`. Those of one word follow each other, in the order of their kinds.
pub(super) type NameId = usize;
pub(super) const KINDS_OF_NAME: usize = 3;

pub(super) enum Condition<'a> {
    Always,
    /// Such as a `static_assert`, which the whole file's front end has checked.
    Never,
    /// It uses any of `names`, and all of `classes`.
    Named {
        names: Vec<Name<'a>>,
        classes: Vec<&'a str>,
    },
}

/// For a declaration at namespace scope.
pub(super) fn of_item<'a>(tokens: &[Token<'a>], item: &Item<'a>, guess: Guess) -> Condition<'a> {
    let own = &tokens[item.range.clone()];
    if own[0].text == "static_assert" {
        return Condition::Never;
    }
    let mut words = item.reached_by.clone();
    let mut classes = item.serves.clone();
    if guess == Guess::Narrow {
        classes.extend(&item.specialised_for);
        if let Some(member) = defined_member(item) {
            return Condition::Named { names: vec![Name::Member(member)], classes };
        }
        words.retain(|word| !is_keyword(word));
        if words.is_empty() && !may_be_kernel(own) {
            let is_operator = item.has("operator");
            words = if is_operator { operand_types(tokens, item) } else { possible_names(own) };
            words.retain(|word| !is_keyword(word));
            let is_for_host = item.body.is_some() && !item.is_device() && !item.needs_body();
            if words.is_empty() && is_operator && is_for_host {
                return Condition::Never;
            }
        }
    }
    let names = Vec::from_iter(words.into_iter().map(Name::Outer));
    if names.is_empty() { Condition::Always } else { Condition::Named { names, classes } }
}

/// For a member of a class that is needed. A constructor has its class's name, so it is named.
pub(super) fn of_member<'a>(tokens: &[Token<'a>], item: &Item<'a>, guess: Guess) -> Condition<'a> {
    let own = &tokens[item.range.clone()];
    let is_type = own.len() > 1
        && own[own.len() - 2].text == "}"
        && item.name.is_some_and(|at| {
            matches!(text_at(tokens, at.wrapping_sub(1)), "struct" | "class" | "union" | "enum")
        });
    let takes_no_room = is_type
        || item.parameters.is_some()
        || ["static", "typedef", "using", "friend", "template"].iter().any(|word| item.has(word));
    let names = Vec::from_iter(declared_names(item).iter().copied().map(Name::Member));
    match guess {
        Guess::Narrow if own[0].text == "static_assert" => Condition::Never,
        Guess::Narrow if takes_no_room && !item.has("virtual") && !names.is_empty() => {
            Condition::Named { names, classes: Vec::new() }
        }
        _ => Condition::Always,
    }
}

/// The names that a member declares, as far as they are known.
pub(super) fn declared_names<'i, 'a>(item: &'i Item<'a>) -> &'i [&'a str] {
    match &item.reached_by[..] {
        _ if item.has("operator") => &[],
        all if item.has("enum") => all,
        all => &all[all.len().saturating_sub(1)..],
    }
}

/// Its name, if it defines a member outside its class.
pub(super) fn defined_member<'a>(item: &Item<'a>) -> Option<&'a str> {
    let [.., class, name] = item.reached_by[..] else { return None };
    (item.serves.contains(&class) && !item.has("operator") && !item.has("enum")).then_some(name)
}

/// Whether it may put a variable in the module, even if nothing names it.
pub(super) fn may_add_variable(tokens: &[Token<'_>], item: &Item<'_>) -> bool {
    let is_in_gpu_memory =
        ["device", "constant", "managed"].into_iter().any(|space| item.has_attribute(space));
    let is_data = item.parameters.is_none()
        && !item.has_attribute("host")
        && tokens[item.range.end - 1].text == ";";
    is_data && (is_in_gpu_memory || is_explicit_instantiation(tokens, item))
}

fn is_explicit_instantiation(tokens: &[Token<'_>], item: &Item<'_>) -> bool {
    tokens[item.range.start].text == "template" && text_at(tokens, item.range.start + 1) != "<"
}

/// Whether it specialises or instantiates a template, which must then be declared.
pub(super) fn needs_template(tokens: &[Token<'_>], item: &Item<'_>) -> bool {
    item.has("template") && !item.is_template(tokens)
}

/// Whether it is like the `using ::printf;` in `std`.
pub(super) fn imports_global_name(own: &[Token<'_>]) -> bool {
    matches!(own, [Token { text: "using", .. }, Token { text: "::", .. }, _, _])
}

/// The namespace in a `using namespace`.
pub(super) fn used_namespace<'a>(own: &[Token<'a>]) -> Option<&'a str> {
    let [first, second, .., last, _] = own else { return None };
    (first.text == "using" && second.text == "namespace").then_some(last.text)
}

/// For an operator that takes no class by that class's own name, the enums and typedefs that it takes.
fn operand_types<'a>(tokens: &[Token<'a>], item: &Item<'a>) -> Vec<&'a str> {
    let Some(parameters) = &item.parameters else { return Vec::new() };
    let is_type = |&(at, meaning): &(usize, Meaning)| {
        let is_named = matches!(meaning, Meaning::Outer | Meaning::Qualified);
        is_named && at > parameters.start && text_at(tokens, at + 1) != "::"
    };
    let words = names::all(tokens, item, item.range.start..parameters.end).into_iter();
    words.filter(is_type).map(|(at, _)| tokens[at].text).collect()
}

/// Those that may stand where the name of a type or a variable could.
fn is_keyword(word: &str) -> bool {
    matches!(
        word.as_bytes(),
        b"auto"
            | b"bool"
            | b"char"
            | b"class"
            | b"const"
            | b"constexpr"
            | b"double"
            | b"enum"
            | b"extern"
            | b"float"
            | b"inline"
            | b"int"
            | b"long"
            | b"noexcept"
            | b"short"
            | b"signed"
            | b"static"
            | b"struct"
            | b"template"
            | b"typename"
            | b"union"
            | b"unsigned"
            | b"void"
            | b"volatile"
            | b"wchar_t"
    )
}

/// `layout.rs` counts on every part to have a kernel that it did not recognise.
fn may_be_kernel(own: &[Token<'_>]) -> bool {
    own.iter().any(|token| token.text == "global")
}

/// For a declaration whose form is not understood, each word that stands where its name could.
fn possible_names<'a>(own: &[Token<'a>]) -> Vec<&'a str> {
    if own.iter().take(2).any(|token| token.text == "enum") {
        return own.iter().filter(|token| token.is_word()).map(|token| token.text).collect();
    }
    let mut names = Vec::new();
    let mut is_in_value = false;
    let mut at = 0;
    while let Some(token) = own.get(at) {
        let next = text_at(own, at + 1);
        at = match token.text {
            word if next == "(" && is_attribute(word) => after_group(own, at + 1),
            // The brackets of `(*name)` and `(name)` only group.
            "(" if matches!(next, "*" | "&") || text_at(own, at + 2) == ")" => at + 1,
            "<" => after_angles(own, at).unwrap_or(at + 1),
            "=" | "," => {
                is_in_value = token.text == "=";
                at + 1
            }
            word => {
                let ends_a_name =
                    matches!(next, "=" | "," | ";" | "(" | ")" | "[" | "{" | "<" | ":");
                let ends_a_name = ends_a_name || is_attribute(next);
                if token.is_word() && ends_a_name && !is_in_value {
                    names.push(word);
                }
                after_group(own, at)
            }
        };
    }
    names
}
