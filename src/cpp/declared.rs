//! The names that each declaration at namespace scope can be reached by.
//!
//! It errs one way only: a declaration whose form is not understood has no names, which means
//! that it may be needed whatever is named.

use std::collections::HashSet;
use std::ops::Range;

use super::items::ATTRIBUTES;
use super::tokens::{Token, after_angles, after_group, inside, split_commas};

pub struct Declaration<'a> {
    /// In tokens.
    pub range: Range<usize>,
    pub names: Vec<&'a str>,
    pub is_function: bool,
}

/// Together they cover all of `tokens`: a namespace's braces count as declarations with no names.
pub fn all<'a>(tokens: &[Token<'a>]) -> Vec<Declaration<'a>> {
    let (mut all, mut classes, mut at) = (Vec::new(), HashSet::new(), 0);
    let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
    while at < tokens.len() {
        let opens_block = match text(at) {
            "inline" => text(at + 1) == "namespace",
            "extern" => text(at + 1).starts_with('"') && text(at + 2) == "{",
            word => matches!(word, "namespace" | "}"),
        };
        let one = match opens_block {
            true => {
                let last = (at..tokens.len()).find(|&at| matches!(text(at), "{" | "}" | ";"));
                Declaration {
                    range: at..last.map_or(tokens.len(), |last| last + 1),
                    names: Vec::new(),
                    is_function: false,
                }
            }
            false => read(tokens, at, &mut classes),
        };
        at = one.range.end;
        all.push(one);
    }
    all
}

/// How far a declaration has been read.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// A name may still come.
    Head,
    /// A class's bases.
    Bases,
    /// All after a function's parameters.
    Function,
    /// All after `=`.
    Value,
}

/// The declaration at `start`. `classes` are the names of those so far.
fn read<'a>(tokens: &[Token<'a>], start: usize, classes: &mut HashSet<&'a str>) -> Declaration<'a> {
    let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
    let (mut at, mut stage, mut is_understood) = (start, Stage::Head, true);
    // `path` is the last name with its qualifiers. A member is reached by its class's name too.
    let (mut names, mut path, mut is_class) = (Vec::new(), Vec::new(), false);
    while at < tokens.len() {
        let here = at;
        at += 1;
        match (text(here), stage) {
            (";", _) => {
                let is_using = text(start) == "using" && stage == Stage::Head;
                names.extend(path.drain(if is_using { path.len().saturating_sub(1) } else { 0 }..));
                break;
            }
            ("{", Stage::Function) => {
                at = after_group(tokens, here);
                // In a constructor, braces may also give a member its value.
                if !matches!(text(at), "," | "{" | "catch") {
                    break;
                }
            }
            ("{", _) => {
                at = after_group(tokens, here);
                names.append(&mut path);
                stage = if stage == Stage::Bases { Stage::Head } else { stage };
                is_understood &= text(at) == ";" || text(at + 1) == ";";
            }
            ("(", Stage::Head) if !ATTRIBUTES.contains(&text(here.wrapping_sub(1))) => {
                at = after_group(tokens, here);
                // Otherwise the name itself is in brackets.
                is_understood &= !path.is_empty()
                    && !matches!(text(at), "(" | "[")
                    && !matches!(text(here + 1), "*" | "&");
                names.append(&mut path);
                stage = Stage::Function;
            }
            ("(" | "[", _) => at = after_group(tokens, here),
            ("<", Stage::Head | Stage::Bases) => match after_angles(tokens, here) {
                Some(end) => at = end,
                None => is_understood = false,
            },
            (",", Stage::Function | Stage::Value) => {
                is_understood &= text(start) == "template" || text(start) == "using"
            }
            (_, Stage::Bases | Stage::Function | Stage::Value) => {}
            (sign @ ("=" | ":" | ","), _) => {
                names.append(&mut path);
                stage = match sign {
                    "=" => Stage::Value,
                    ":" => Stage::Bases,
                    _ => stage,
                };
            }
            ("operator", _) => {
                // The brackets of `operator()` are part of its name.
                let open = (at + 1..tokens.len()).find(|&at| matches!(text(at), "(" | ";"));
                at = open.unwrap_or(tokens.len());
                if text(here.wrapping_sub(1)) != "::" {
                    path = operand_classes(inside(tokens, at), classes);
                }
                is_understood &= !path.is_empty() && text(at) == "(";
                names.append(&mut path);
                stage = Stage::Function;
            }
            // An enum's values are names too, and an instantiation has effects of its own.
            ("enum" | "namespace" | "static_assert" | "requires", _) => is_understood = false,
            ("template", _) => is_understood &= text(at) == "<" || text(start) == "extern",
            ("struct" | "class" | "union", _) => is_class = true,
            ("final", _) => {}
            (word, _)
                if tokens[here].is_word() && !(text(at) == "(" && ATTRIBUTES.contains(&word)) =>
            {
                if !matches!(text(here.wrapping_sub(1)), "::" | "~") {
                    path.clear();
                }
                path.push(word);
                if std::mem::take(&mut is_class) {
                    classes.insert(word);
                    // `typedef struct A B;` declares A too.
                    names.push(word);
                }
            }
            _ => {}
        }
    }
    names.retain(|_| is_understood);
    Declaration { range: start..at.min(tokens.len()), names, is_function: stage == Stage::Function }
}

/// An operator is not named where it is used, but the classes that it takes are named somewhere.
fn operand_classes<'a>(parameters: &[Token<'a>], classes: &HashSet<&'a str>) -> Vec<&'a str> {
    let class = |parameter: &[Token<'a>]| {
        let open = parameter.iter().position(|token| token.text == "<").unwrap_or(parameter.len());
        let after = if open < parameter.len() { after_angles(parameter, open)? } else { open };
        let at = parameter[..open].iter().rposition(|token| classes.contains(token.text))?;
        // `enable_if<…>::type` could be anything.
        let is_scope = [at + 1, after]
            .iter()
            .any(|&next| parameter.get(next).is_some_and(|token| token.text == "::"));
        (!is_scope).then_some(parameter[at].text)
    };
    split_commas(parameters).into_iter().filter_map(class).collect()
}

#[cfg(test)]
mod tests {
    use crate::cpp::tokens;

    #[test]
    fn a_declaration_has_every_name_that_reaches_it_or_none() {
        for (text, expected) in [
            ("extern __attribute__((device)) std::size_t f(int x) noexcept(true) asm(\"g\");", "f"),
            (
                "template <class T = A<B>> typename if_<T>::type f<T *>(T) { return {}; } int g();",
                "f|g",
            ),
            (
                "template <class T> struct S<T, 1> final : B<T>, C { int x; }; S<int>::S() : a{1} {}",
                "S S|S S",
            ),
            ("typedef struct __attribute__((packed)) A { int x; } B; int a[2], *b;", "A A B|a b"),
            (
                "using std::abs; using A = B<C, D>; template <class T> constexpr bool v = w<T, 1>;",
                "abs|A|v",
            ),
            ("struct H; H operator+(const H &a, int); bool H::operator()(int) {}", "H H|H|H"),
            ("struct H; template <class T> T operator-(typename H<T>::type, T);", "H H|"),
            (
                "enum E { A }; using namespace std; int (max)(int); int (*p)(int); int f(), g();",
                "||||",
            ),
            ("template void k<int>(); int a = 1, b = 2; struct { int x; } a, b;", "||"),
            ("namespace n { extern \"C\" { void f(); } }", "||f||"),
        ] {
            let all = super::all(&tokens::all(text));
            assert_eq!(
                Vec::from_iter(all.iter().map(|one| one.names.join(" "))).join("|"),
                expected,
                "{text}"
            );
        }
    }
}
