//! Tells which words of a declaration may name something outside it.
//!
//! Without types, `a * b` may be a product or a declaration, so this is a guess. Where a form is not
//! understood, its words count as `Outer`.

use std::collections::HashMap;
use std::ops::Range;

use super::items::{Item, is_attribute};
use super::tokens::{Token, after_angles, after_group, split_commas, text_at};

/// What a word stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    /// Something in a class or a namespace around the declaration. Keywords count as these.
    Outer,
    /// It follows a `::`, so it is not looked for in those classes.
    Qualified,
    Member,
    /// A parameter or an automatic variable, whose name is in no symbol.
    Variable,
    /// Anything else that the declaration declares for itself, such as a template's parameter.
    Local,
}

struct Scanner<'t, 'a> {
    tokens: &'t [Token<'a>],
    /// The names that are declared further on in the present statement or list, by their positions.
    ahead: Vec<(usize, Meaning)>,
    /// What each name in scope means, innermost last.
    locals: HashMap<&'a str, Vec<Meaning>>,
    /// The braces around the present token, after one for the declaration itself.
    scopes: Vec<Scope<'a>>,
}

#[derive(Default)]
struct Scope<'a> {
    names: Vec<&'a str>,
    open_brackets: usize,
}

/// Each word among these tokens of `item`, by its position.
pub fn all(tokens: &[Token<'_>], item: &Item<'_>, range: Range<usize>) -> Vec<(usize, Meaning)> {
    let tokens = &tokens[..range.end];
    let scopes = vec![Scope::default()];
    let mut scanner = Scanner { tokens, ahead: Vec::new(), locals: HashMap::new(), scopes };
    let parameters = item.parameters.as_ref().map(|all| all.start);
    let mut words = Vec::new();
    for at in range {
        if tokens[at].is_word() {
            words.push((at, scanner.meaning(at)));
        } else {
            scanner.punctuation(at, parameters == Some(at));
        }
    }
    words
}

impl<'a> Scanner<'_, 'a> {
    fn before(&self, at: usize, distance: usize) -> &'a str {
        if at < distance { "" } else { self.tokens[at - distance].text }
    }

    fn meaning(&mut self, at: usize) -> Meaning {
        let word = self.tokens[at].text;
        if let Some(index) = self.ahead.iter().position(|&(place, _)| place == at) {
            let (_, meaning) = self.ahead.swap_remove(index);
            self.locals.entry(word).or_default().push(meaning);
            self.scopes.last_mut().into_iter().for_each(|scope| scope.names.push(word));
            return meaning;
        }
        let start = at - usize::from(self.before(at, 1) == "template");
        let (joint, owner) = (self.before(start, 1), self.before(start, 2));
        match joint {
            // `a.Base::size` names a class, and `f() -> T` a type.
            "." | "->" if text_at(self.tokens, at + 1) == "::" => Meaning::Qualified,
            "->" if owner == ")" || owner == "const" || owner == "noexcept" => Meaning::Qualified,
            "->" => Meaning::Member,
            "." if owner != "." => Meaning::Member,
            "::" if self.local(owner) == Some(Meaning::Local) => Meaning::Member,
            "::" => Meaning::Qualified,
            _ => self.local(word).unwrap_or(Meaning::Outer),
        }
    }

    fn local(&self, word: &str) -> Option<Meaning> {
        self.locals.get(word)?.last().copied()
    }

    fn punctuation(&mut self, at: usize, opens_parameters: bool) {
        let depth = self.scopes.len() - 1;
        match self.tokens[at].text.as_bytes() {
            b"{" => {
                self.scopes.push(Scope::default());
                self.statement(at + 1);
            }
            b"}" if depth > 0 => {
                for name in self.scopes.remove(depth).names {
                    self.locals.get_mut(name).and_then(Vec::pop);
                }
                self.statement(at + 1);
            }
            b";" => self.statement(at + 1),
            b"(" => {
                self.scopes[depth].open_brackets += 1;
                self.brackets(at, opens_parameters);
            }
            b")" => {
                let open = &mut self.scopes[depth].open_brackets;
                *open = open.saturating_sub(1);
            }
            b"<" if self.before(at, 1) == "template" => {
                let end = after_angles(self.tokens, at).unwrap_or(at + 2);
                self.list(at + 1..end - 1, Meaning::Local);
            }
            _ => {}
        }
    }

    /// What they declare stays in scope until the braces around them end, which is a little long.
    fn brackets(&mut self, open: usize, are_parameters: bool) {
        let tokens = self.tokens;
        let before = self.before(open, 1);
        let is_lambda = || matches!(text_at(tokens, after_group(tokens, open)), "{" | "mutable");
        if are_parameters || (matches!(before, "]" | ")") && is_lambda()) {
            self.list(open + 1..after_group(tokens, open) - 1, Meaning::Variable);
        } else if matches!(before, "for" | "if" | "while")
            && let Some(name) = declarator(tokens, open + 1)
            && matches!(text_at(tokens, name + 1), "=" | ":")
            && text_at(tokens, name + 2) != "="
        {
            self.declarators(name, Meaning::Variable);
        }
    }

    /// The parameters of a function or a template.
    fn list(&mut self, range: Range<usize>, meaning: Meaning) {
        let mut start = range.start;
        for one in split_commas(self.tokens.get(range).unwrap_or_default()) {
            let head = one.split(|token| matches!(token.text, "=" | "[")).next().unwrap_or(one);
            let is_type = meaning == Meaning::Local
                && matches!(text_at(head, 0), "class" | "typename")
                && head[1..].iter().filter(|token| token.text != ".").count() == 1;
            let name = if is_type { Some(head.len() - 1) } else { declarator(head, 0) };
            self.ahead
                .extend(name.filter(|at| at + 1 == head.len()).map(|at| (start + at, meaning)));
            start += one.len() + 1;
        }
    }

    fn statement(&mut self, start: usize) {
        let tokens = self.tokens;
        let is_in_block = matches!(self.scopes[..], [_, .., Scope { open_brackets: 0, .. }]);
        let Some(name) = declarator(tokens, start).filter(|_| is_in_block) else { return };
        let is_declaration = match text_at(tokens, name + 1) {
            // Not `ok && f(x);`.
            "(" => !matches!(self.before(name, 1), "*" | "&"),
            next => matches!(next, "=" | "," | ";" | "[" | "{"),
        };
        let is_lasting = |token: &Token<'_>| {
            matches!(token.text, "static" | "extern" | "typedef" | "using" | "__attribute__")
        };
        if is_declaration {
            let is_variable = !tokens[start..name].iter().any(is_lasting);
            self.declarators(name, if is_variable { Meaning::Variable } else { Meaning::Local });
        }
    }

    /// The name at `first`, and those after commas, unless they turn out to lie in a list of values.
    fn declarators(&mut self, first: usize, meaning: Meaning) {
        let tokens = self.tokens;
        let mut names = vec![first];
        let mut at = first;
        loop {
            at = match text_at(tokens, at) {
                ";" | ")" => return self.ahead.extend(names.iter().map(|&name| (name, meaning))),
                "}" | "" => return,
                "<" => after_angles(tokens, at).unwrap_or(at + 1),
                "," => {
                    let is_pointer = |token: &&Token<'_>| matches!(token.text, "*" | "&");
                    let name = at + 1 + tokens[at + 1..].iter().take_while(is_pointer).count();
                    let is_name = matches!(text_at(tokens, name + 1), "=" | "," | ";" | "[")
                        && tokens[name].is_word();
                    names.extend(is_name.then_some(name));
                    name
                }
                _ => after_group(tokens, at),
            };
        }
    }
}

/// Where the name is, if a type and a name start at `at`.
fn declarator(tokens: &[Token<'_>], mut at: usize) -> Option<usize> {
    let mut has_type = false;
    let mut name = None;
    while let Some(token) = tokens.get(at) {
        let next = text_at(tokens, at + 1);
        match token.text {
            word if next == "(" && is_attribute(word) => {
                has_type |= word == "decltype";
                at = after_group(tokens, at + 1) - 1;
            }
            "return" | "else" | "do" | "goto" | "throw" | "new" | "delete" | "case" | "sizeof"
            | "operator" | "namespace" | "co_return" | "co_await" | "co_yield" => return None,
            "const" | "constexpr" | "volatile" | "static" | "extern" | "typedef" | "register"
            | "struct" | "class" | "union" | "enum" | "typename" | "template" | "__restrict__"
            | "__restrict" | "__volatile__" | "__extension__" => name = None,
            "int" | "long" | "short" | "char" | "double" | "signed" | "unsigned" | "__int128" => {
                (has_type, name) = (true, None);
            }
            "*" | "&" | "::" => name = None,
            "." if next == "." => (at, name) = (at + 2, None),
            "<" => (at, name) = (after_angles(tokens, at)? - 1, None),
            _ if token.is_word() => {
                name = (has_type && tokens[at - 1].text != "::").then_some(at);
                has_type = true;
            }
            _ => break,
        }
        at += 1;
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::{items, tokens};

    /// A letter for what each `x` means: Outer, Qualified, Member, Variable or Local.
    fn meanings(text: &str) -> String {
        let tokens = tokens::all(text);
        let item = &items::all(&tokens)[0];
        let words = all(&tokens, item, item.range.clone()).into_iter();
        let of_x = words.filter(|&(at, _)| tokens[at].text == "x");
        of_x.filter_map(|(_, meaning)| format!("{meaning:?}").chars().next()).collect()
    }

    #[test]
    fn a_name_that_a_function_declares_is_its_own_from_there_on() {
        for (text, expected) in [
            ("void f(const float *__restrict__ x) { x; ::x; a.x; a->x; g()->x; }", "VVQMMQ"),
            ("void f(x, x *p, int n = x) { x; }", "OOOO"),
            ("template <class x, int N> void f(x::x y) { x z; }", "LLML"),
            ("template <class... A> void f(A... x) { g(x...); }", "VV"),
            ("void f() { x; { A<B, 2> *y = 0, x[2]; x; } x; }", "OVVO"),
            ("void f() { for (int x = 0; a && x; x++) x; }", "VVVV"),
            ("void f() { for (auto &x : v) x; }", "VV"),
            ("void f() { g([=](int x) { return x; }); }", "VV"),
            ("void f() { using x = int; x y; }", "LL"),
            ("void f() { static int x; x; }", "LL"),
        ] {
            assert_eq!(meanings(text), expected, "{text}");
        }
    }

    #[test]
    fn an_expression_declares_nothing() {
        for statement in [
            "return a * x;",
            "int v[] = { a * x, b & x };",
            "ok && x(1);",
            "if (a & x) b; if (a * x == 1) c;",
            "for (; a && x; ) {}",
            "int y = g<A, x, B>(a * x);",
            "table[0](a * x);",
            "else x = 1;",
        ] {
            let found = meanings(&format!("void f() {{ {statement} }}"));
            assert_eq!(found, "O".repeat(statement.matches('x').count()), "{statement}");
        }
    }
}
