//! The declarations that stand at namespace scope.

use std::collections::BTreeSet;
use std::ops::Range;

use super::tokens::{Token, after_angles, after_group};

/// Words whose brackets are not a function's parameters.
pub(super) const ATTRIBUTES: [&str; 9] = [
    "__attribute__",
    "__attribute",
    "__declspec",
    "alignas",
    "decltype",
    "__decltype",
    "__typeof__",
    "__pragma",
    "requires",
];

/// One declaration. Its ranges count tokens.
#[derive(Debug, Default)]
pub struct Item<'a> {
    pub range: Range<usize>,
    /// The named namespaces around it.
    pub scope: Vec<&'a str>,
    pub has_c_linkage: bool,
    /// The words before its parameters, its `=` or its braces, with those of its attributes.
    pub words: BTreeSet<&'a str>,
    /// Where its name is: that of a function, or of a variable with a value.
    pub name: Option<usize>,
    /// A function's parameters, with their brackets.
    pub parameters: Option<Range<usize>>,
    /// A function's body, with its braces.
    pub body: Option<Range<usize>>,
}

impl Item<'_> {
    pub fn has(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    /// Whether it has a CUDA attribute such as `global`, as gcc or MSVC spells it.
    fn is(&self, attribute: &str) -> bool {
        self.has(&format!("({attribute})")) || self.has(&format!("(__{attribute}__)"))
    }

    pub fn is_kernel(&self) -> bool {
        self.is("global") && self.parameters.is_some()
    }

    pub fn is_device(&self) -> bool {
        self.is("device")
    }

    /// Whether only device code can call it.
    pub fn is_device_only(&self) -> bool {
        self.is("device") && !self.is("host")
    }

    /// Whether its callers need its body to know its type or its value.
    pub fn needs_body(&self) -> bool {
        ["constexpr", "consteval", "auto"].iter().any(|word| self.has(word))
    }
}

/// The attributes that say where code runs. They are kept in brackets, apart from other words.
const SPACES: [&str; 6] =
    ["(global)", "(device)", "(host)", "(__global__)", "(__device__)", "(__host__)"];

pub fn all<'a>(tokens: &[Token<'a>]) -> Vec<Item<'a>> {
    // Each open namespace or linkage block: its names, and whether it is `extern "C"`.
    let (mut open, mut items, mut at) = (Vec::<(Vec<&str>, bool)>::new(), Vec::new(), 0);
    let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
    while at < tokens.len() {
        let is_c = open.last().is_some_and(|(_, is_c)| *is_c);
        let is_namespace =
            text(at) == "namespace" || (text(at) == "inline" && text(at + 1) == "namespace");
        let head = if is_namespace {
            tokens[at..].iter().position(|token| matches!(token.text, "{" | ";"))
        } else {
            None
        };
        match (text(at), head) {
            ("}", _) => _ = open.pop(),
            (";", _) => {}
            (_, Some(length)) if text(at + length) == "{" => {
                let names = tokens[at..at + length]
                    .iter()
                    .take_while(|token| !ATTRIBUTES.contains(&token.text));
                open.push((
                    names
                        .filter(|token| {
                            token.is_word() && !matches!(token.text, "inline" | "namespace")
                        })
                        .map(|token| token.text)
                        .collect(),
                    is_c,
                ));
                at += length;
            }
            ("extern", _) if text(at + 1).starts_with('"') && text(at + 2) == "{" => {
                open.push((Vec::new(), text(at + 1) == "\"C\""));
                at += 2;
            }
            _ => {
                let mut item = read(tokens, at);
                item.scope = open.iter().flat_map(|(names, _)| names).copied().collect();
                item.has_c_linkage = item.has("\"C\"") || (is_c && !item.has("\"C++\""));
                at = item.range.end - 1;
                items.push(item);
            }
        }
        at += 1;
    }
    items
}

fn read<'a>(tokens: &[Token<'a>], start: usize) -> Item<'a> {
    let (mut item, mut at, mut last_word) = (Item::default(), start, None);
    let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
    // Set once it is known not to be a function.
    let mut is_data = false;
    while at < tokens.len() {
        let in_head = !is_data && item.parameters.is_none();
        at = match text(at) {
            ";" => {
                at += 1;
                break;
            }
            "}" => break,
            word if ATTRIBUTES.contains(&word) && text(at + 1) == "(" => {
                let end = after_group(tokens, at + 1);
                for token in tokens[at + 1..end].iter().filter(|_| in_head) {
                    item.words.extend(
                        SPACES.into_iter().find(|space| space[1..space.len() - 1] == *token.text),
                    );
                    item.words.extend(
                        ["auto", "used"]
                            .into_iter()
                            .find(|word| *word == token.text.trim_matches('_')),
                    );
                }
                end
            }
            "operator" if in_head => {
                item.words.insert("operator");
                last_word = None;
                // The brackets of `operator()` are part of its name.
                let from = at + 2;
                tokens[from.min(tokens.len())..]
                    .iter()
                    .position(|token| matches!(token.text, "(" | ";"))
                    .map_or(tokens.len(), |length| from + length)
            }
            "<" if in_head => after_angles(tokens, at).unwrap_or(at + 1),
            // `(*name(…))` declares a function that returns a pointer to a function or an array.
            "(" if in_head
                && text(at + 1) == "*"
                && text(at + 3) == "("
                && tokens[at + 2].is_word() =>
            {
                (item.name, item.parameters) =
                    (Some(at + 2), Some(at + 3..after_group(tokens, at + 3)));
                after_group(tokens, at)
            }
            "(" if in_head => {
                let end = after_group(tokens, at);
                // `(*name)` declares a pointer.
                is_data = matches!(text(at + 1), "*" | "&");
                (item.name, item.parameters) =
                    (last_word.filter(|_| !is_data), (!is_data).then_some(at..end));
                end
            }
            "{" if item.parameters.is_some() && !is_data => {
                let end = after_group(tokens, at);
                // In a constructor, braces may also give a member its value.
                if !matches!(text(end), "," | "{" | "catch") {
                    item.body = Some(at..end);
                    at = end;
                    break;
                }
                end
            }
            bracket @ ("=" | "{") => {
                item.name = item.name.or(last_word.filter(|_| in_head));
                is_data |= in_head;
                if bracket == "=" {
                    is_data = true;
                    at + 1
                } else {
                    after_group(tokens, at)
                }
            }
            "(" | "[" => after_group(tokens, at),
            word => {
                if in_head {
                    item.words.insert(word);
                    last_word = if tokens[at].is_word() { Some(at) } else { last_word };
                }
                at + 1
            }
        };
    }
    item.range = start..at.max(start + 1).min(tokens.len());
    item
}

#[cfg(test)]
mod tests {
    use crate::cpp::tokens;

    #[test]
    fn functions_are_told_from_all_else() {
        let text = r#"namespace a::b { extern "C" { __attribute__((global)) void __attribute__((launch_bounds(1))) k(int x = 1) { "}"; '}'; R"x(})")x"; } } }
            template <int N = (1 > 2), class T = A<B>> typename if_<(N < 3), T>::type f(T) noexcept(true) { return {}; }
            struct __attribute__((aligned(8))) S { void m() {} } s; S::S() : a{1}, b(2) {}
            bool operator<(S, S) { return 1; } int operator()(int) {} int (*p)(int) = {0};
            constexpr int N[2] = {1'000, g(2)}; auto l = [](int) { return 1; }; template <> void f<3>(int) {} void d(int);
            int (*pick(int))(int) {} void e() {}"#;
        let tokens = tokens::all(text);
        let describe = |item: super::Item<'_>| {
            let name = item.name.map_or("-", |at| tokens[at].text);
            format!(
                "{}{name}{}",
                if item.is_kernel() && item.has_c_linkage {
                    item.scope.concat()
                } else {
                    String::new()
                },
                if item.body.is_some() { "{}" } else { "" }
            )
        };
        let found = Vec::from_iter(super::all(&tokens).into_iter().map(describe));
        assert_eq!(
            found,
            ["abk{}", "f{}", "S", "S{}", "-{}", "-{}", "-", "N", "l", "f{}", "d", "pick{}", "e{}"]
        );
    }
}
