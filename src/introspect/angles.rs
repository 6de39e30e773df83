//! Tells the brackets in a template's head from the operators in its defaults, such as `A < 4`.

use crate::cpp::tokens::{Token, after_group, text_at};

/// `tokens` with `?` for each `<` or `>` in a template's head that is an operator.
pub(super) fn without_operators<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let mut masked = tokens.to_vec();
    for at in 0..tokens.len() {
        if tokens[at].text == "template" && text_at(tokens, at + 1) == "<" {
            for operator in operators(tokens, at + 1) {
                masked[operator].text = "?";
            }
        }
    }
    masked
}

/// A `<` that nothing has closed yet.
struct Open {
    at: usize,
    is_in_default: bool,
}

/// Their positions, in the head that starts with the `<` at `start`. C++ allows no bare `>` as an
/// operator there, so a `<` in a default that is still open when the head ends is one.
fn operators(tokens: &[Token<'_>], start: usize) -> Vec<usize> {
    let is_joined = |at: usize, next: &str| {
        text_at(tokens, at + 1) == next && tokens[at + 1].at == tokens[at].end()
    };
    let mut found = Vec::new();
    let mut open = vec![Open { at: start, is_in_default: false }];
    let mut is_in_default = false;
    let mut at = start + 1;
    while !open.is_empty() {
        match text_at(tokens, at) {
            "" | ";" | "}" | ")" => return Vec::new(),
            "(" | "[" | "{" => at = after_group(tokens, at) - 1,
            "=" => is_in_default = true,
            "," => is_in_default = false,
            "<" if !tokens[at - 1].is_word() || is_joined(at, "<") || is_joined(at, "=") => {
                found.push(at);
            }
            "<" => open.push(Open { at, is_in_default }),
            ">" if is_in_default && is_joined(at, "=") => found.push(at),
            ">" => {
                if starts_declaration(tokens.get(at + 1)) {
                    while let Some(operator) = open.pop_if(|last| last.is_in_default) {
                        found.push(operator.at);
                    }
                }
                is_in_default = open.pop().is_some_and(|closed| closed.is_in_default);
            }
            _ => {}
        }
        at += 1;
    }
    found
}

/// Whether it can follow a head, and cannot go on with a default.
fn starts_declaration(next: Option<&Token<'_>>) -> bool {
    let continues = ["const", "volatile", "__restrict__", "and", "or", "xor", "not_eq"];
    next.is_some_and(|token| token.is_word() && !continues.contains(&token.text))
}

#[cfg(test)]
mod tests {
    use crate::cpp::tokens;

    #[test]
    fn only_operators_are_masked() {
        for expected in [
            "template <int A, bool S = A ? 4> void f();",
            "template <int A, bool S = A ? B, class T = X<int, Y<A>>, X<int> V> void f();",
            "template <int A = 1 ?? 4, int B = A ?? 1, bool S = A ?= 4> struct S;",
            "template <class T, bool S = sizeof(T) ? 4 && X<T>::n ? 2> __attribute__((a)) int f();",
            "template <template <class> class T, class U = X<int> const, bool = (1 > 2)> X<U> f();",
            "template <> void f<int>(); template <int A",
        ] {
            let text = expected.replace('?', "<");
            let masked = super::without_operators(&tokens::all(&text));
            assert_eq!(tokens::spelled(&masked), expected);
        }
    }
}
