//! Splits lowered code into its declarations.
//!
//! Lowered code is the plain C to which nvcc's front end turns device code, in `*.cudafe1.gpu`.
//! Templates are instantiated, overloads are resolved, and everything has its mangled name.

use super::tokens::{Token, after_group, inside, split_commas, text_at};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A struct or a union.
    Record,
    Enum,
    Typedef,
    Function,
    Variable,
    /// Something with no name, such as `__asm__(…)`.
    Other,
}

pub struct Declaration<'t, 'a> {
    pub kind: Kind,
    /// Empty if it has none.
    pub name: &'a str,
    /// All before its body, or before its `;`.
    pub head: &'t [Token<'a>],
    /// The head, and the body or the `;`.
    pub tokens: &'t [Token<'a>],
}

impl<'t, 'a> Declaration<'t, 'a> {
    /// Whether a word such as `__shared__` stands before its name.
    pub fn has_specifier(&self, word: &str) -> bool {
        let mut specifiers = self.head.iter().take_while(|token| token.text != self.name);
        specifiers.any(|token| token.text == word)
    }

    /// A function's body with its braces; otherwise just the `;`.
    pub fn body(&self) -> &'t [Token<'a>] {
        &self.tokens[self.head.len()..]
    }

    /// Whether it is `struct S;`, which says nothing about the members.
    pub fn is_forward(&self) -> bool {
        self.kind == Kind::Record && self.head.len() == 2
    }

    /// Those of a function's definition, in which each has one.
    pub fn parameter_names(&self) -> Vec<&'a str> {
        let name = self.head.iter().position(|token| token.text == self.name);
        let Some(name) = name.filter(|_| self.body().len() > 1) else { return Vec::new() };
        let each = split_commas(inside(self.head, name + 1)).into_iter();
        let name = |one: &[Token<'a>]| match (declarator(one), one) {
            ((Kind::Variable, name), [_, _, ..]) => Some(name),
            // That is how a kernel has a pointer that is `__restrict__`.
            ((Kind::Function, "__val_param"), [.., name, _]) => Some(name.text),
            _ => None,
        };
        each.filter_map(name).collect()
    }

    pub fn enumerators(&self) -> Vec<&'a str> {
        if self.kind != Kind::Enum {
            return Vec::new();
        }
        let values = split_commas(inside(self.head, 2));
        values.into_iter().filter_map(|value| Some(value.first()?.text)).collect()
    }
}

pub fn declarations<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<Declaration<'t, 'a>> {
    let mut all = Vec::new();
    let mut start = 0;
    let mut has_value = false;
    let mut at = 0;
    while at < tokens.len() {
        let text = tokens[at].text;
        let next = after_group(tokens, at);
        has_value |= text == "=";
        let is_body = text == "{" && at > start && tokens[at - 1].text == ")" && !has_value;
        if is_body || text == ";" {
            let head = &tokens[start..at];
            let (kind, name) = identify(head);
            all.push(Declaration { kind, name, head, tokens: &tokens[start..next] });
            start = next;
            has_value = false;
        }
        at = next;
    }
    all
}

/// Whether it is spelled like `__global__` or `__launch_bounds__`.
pub fn is_attribute(word: &str) -> bool {
    word.starts_with("__") && word.ends_with("__")
}

fn identify<'a>(head: &[Token<'a>]) -> (Kind, &'a str) {
    let text = |at: usize| text_at(head, at);
    let is_only_a_tag = matches!(text(2), "{" | "");
    match text(0) {
        "struct" | "union" if is_only_a_tag => (Kind::Record, text(1)),
        "enum" if is_only_a_tag => (Kind::Enum, text(1)),
        "__asm__" => (Kind::Other, ""),
        "typedef" => (Kind::Typedef, declarator(head).1),
        _ => declarator(head),
    }
}

/// The name that a declaration declares, and whether parameters follow it.
fn declarator<'a>(head: &[Token<'a>]) -> (Kind, &'a str) {
    let text = |at: usize| text_at(head, at);
    let mut name = "";
    let mut at = 0;
    while at < head.len() {
        match text(at) {
            "[" | "=" | ")" => break,
            // In `(*name)` the brackets only group.
            "(" if text(at + 1) == "*" => {}
            "(" if name.is_empty() => break,
            "(" => return (Kind::Function, name),
            "{" => at = after_group(head, at) - 1,
            word if is_attribute(word) && text(at + 1) == "(" => {
                let end = after_group(head, at + 1);
                // At the very end, it is the function's own name that is spelled so.
                if end == head.len() && word != "__attribute__" {
                    return (Kind::Function, word);
                }
                at = end - 1;
            }
            word if head[at].is_word() => name = word,
            _ => {}
        }
        at += 1;
    }
    (if name.is_empty() { Kind::Other } else { Kind::Variable }, name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::tokens;

    #[test]
    fn each_declaration_has_its_kind_and_its_name() {
        for (text, kind, name) in [
            ("struct S;", Kind::Record, "S"),
            ("struct S { int (*f)(int);} __attribute__((__aligned__(8)));", Kind::Record, "S"),
            ("enum E { A, B = (-1)};", Kind::Enum, "E"),
            ("typedef struct S T;", Kind::Typedef, "T"),
            ("typedef void (*F)(void);", Kind::Typedef, "F"),
            ("typedef long L __attribute__((__aligned__(4)));", Kind::Typedef, "L"),
            ("___device__(static __no_sc__) struct S f( int x){ { return; }}", Kind::Function, "f"),
            ("___device__(static __no_sc__) int (*pick(int))(int);", Kind::Function, "pick"),
            ("___device__(static __no_sc__) int __odd__(int x){}", Kind::Function, "__odd__"),
            ("__launch_bounds__(8) __global__ __var_used__ void k(void){}", Kind::Function, "k"),
            ("static __device__ int (*table[2])(int) = {a,b};", Kind::Variable, "table"),
            ("static __device__ struct S s = (struct S){1};", Kind::Variable, "s"),
            ("extern __shared__ int dynamic[];", Kind::Variable, "dynamic"),
            ("__asm__(\".align 2\");", Kind::Other, ""),
        ] {
            let tokens = tokens::all(text);
            let found = Vec::from_iter(declarations(&tokens).iter().map(|d| (d.kind, d.name)));
            assert_eq!(found, [(kind, name)], "{text}");
        }
    }
}
