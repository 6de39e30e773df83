//! Guesses how long a kernel takes to compile, from its lowered code.
//!
//! It counts the tokens that there are once calls are inlined and loops are unrolled.

use super::code::{Code, Symbol, SymbolId};
use crate::cpp::tokens::{Token, after_group, inside, text_at};

/// With no pragma, a loop with more rounds than this is taken to stay a loop.
const MOST_UNROLLED: u64 = 16;

/// The milliseconds that even an empty kernel takes.
const EMPTY_KERNEL: u64 = 4;

/// A function by itself.
struct Shape {
    tokens: u64,
    /// Each callee, and how many copies of it the call makes.
    calls: Vec<(SymbolId, u64)>,
}

/// For each of `code`'s symbols, roughly the milliseconds that cicc and ptxas take for it.
pub(super) fn of_symbols(code: &Code<'_, '_>) -> Vec<u64> {
    sizes(code).into_iter().map(milliseconds).collect()
}

/// Much of a large kernel folds away. The power 5/8 fits the kernels of candle and ggml, from a
/// thousand tokens to a million. Square roots give the same result on every machine.
fn milliseconds(tokens: u64) -> u64 {
    let root = (tokens as f64).sqrt();
    EMPTY_KERNEL + (root * root.sqrt().sqrt() / 5.0) as u64
}

fn sizes(code: &Code<'_, '_>) -> Vec<u64> {
    let shapes = Vec::from_iter(code.symbols.iter().map(|symbol| shape(code, symbol)));
    let mut sizes = vec![0; shapes.len()];
    let mut is_entered = vec![false; shapes.len()];
    // A function is met twice: before its callees, and after them. A recursive call adds nothing.
    let mut next = Vec::from_iter((0..shapes.len()).map(|id| (id, false)));
    while let Some((id, has_callees)) = next.pop() {
        let Shape { tokens, calls } = &shapes[id];
        if has_callees {
            let copies = calls.iter().map(|&(callee, times)| times.saturating_mul(sizes[callee]));
            sizes[id] = copies.fold(*tokens, u64::saturating_add);
        } else if !is_entered[id] {
            is_entered[id] = true;
            next.push((id, true));
            next.extend(calls.iter().map(|&(callee, _)| (callee, false)));
        }
    }
    sizes
}

fn shape(code: &Code<'_, '_>, symbol: &Symbol<'_, '_>) -> Shape {
    let mut shape = Shape { tokens: 0, calls: Vec::new() };
    let Some(definition) = symbol.definition() else { return shape };
    let body = until_it_returns(definition.body());
    let mut calls = symbol.reading.uses.iter().skip_while(|used| used.at < body[0].at).peekable();
    // For each loop around the present token, its end and the copies that are made outside it.
    let mut loops: Vec<(usize, u64)> = Vec::new();
    let mut copies = 1;
    for (at, token) in body.iter().enumerate() {
        while let Some((_, outside)) = loops.pop_if(|(end, _)| *end <= at) {
            copies = outside;
        }
        if token.text == "for" {
            loops.push((after_group(body, after_group(body, at + 1)), copies));
            let rounds = rounds(inside(body, at + 1)).unwrap_or(1);
            let unrolled = match code.unrolling_at(token.at) {
                Some(most) => rounds.min(most),
                None if rounds <= MOST_UNROLLED => rounds,
                None => 1,
            };
            copies = copies.saturating_mul(unrolled.max(1));
        } else if let Some(call) = calls.next_if(|used| used.at == token.at) {
            shape.calls.push((call.symbol, copies));
        }
        shape.tokens = shape.tokens.saturating_add(copies);
    }
    shape
}

/// A body up to the end of an `if (1) { … return; }` in its outermost block. That is how an instance
/// that is not supported gives up, and cicc spends little on the rest of it.
fn until_it_returns<'t, 'a>(body: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let is_at =
        |at: usize, texts: &[&str]| (at..).zip(texts).all(|(at, text)| text_at(body, at) == *text);
    // Lowered code has two braces around a body, and may declare things between them.
    let mut braces = (0..body.len()).filter(|&at| body[at].text == "{");
    let mut at = braces.nth(1).map_or(body.len(), |inner| inner + 1);
    while at < body.len() {
        if is_at(at, &["if", "(", "1", ")", "{"]) {
            let end = after_group(body, at + 4);
            if is_at(end - 3, &["return", ";", "}"]) {
                return &body[..end];
            }
        }
        at = after_group(body, at);
    }
    body
}

/// The rounds of a loop whose head is like `; i < 8; ++i` or `; i < 64; i += 32`.
fn rounds(head: &[Token<'_>]) -> Option<u64> {
    let number = |token: &Token<'_>| token.text.trim_end_matches(['U', 'L']).parse::<u64>().ok();
    let [_, condition, step] = Vec::from_iter(head.split(|token| token.text == ";"))[..] else {
        return None;
    };
    let [_, less, limit] = condition else { return None };
    let step = step.iter().find_map(number).unwrap_or(1);
    number(limit)?.checked_div(step).filter(|_| less.text == "<")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::{lowered, tokens};

    /// The size of `k`, whose body is `statements`.
    fn size(statements: &str) -> u64 {
        let text = format!("void f(void){{ ;;;;;;;; }} void k(int n){{ {statements} }}");
        let tokens = tokens::all(&text);
        let declarations = lowered::declarations(&tokens);
        let code = Code::new(&text, &declarations);
        sizes(&code)[code.id("k").unwrap()]
    }

    #[test]
    fn each_copy_of_a_callee_counts() {
        let per_call =
            |around: &str| size(&around.replace('@', "f();")) - size(&around.replace('@', "g();"));
        assert_eq!(per_call("@ @"), 20);
        assert_eq!(per_call("for (; i < 4; ++i) { for (; j < 64U; j += 32) { @ } } @"), 90);
        assert_eq!(per_call("\n#pragma unroll 50\nfor (; i < 9999; ++i) { @ }"), 500);
        for stays_a_loop in ["; i < n; ++i", "; i < 9999; ++i", "; i < 4; i += 0", ";;"] {
            assert_eq!(per_call(&format!("for ({stays_a_loop}) {{ @ }}")), 10, "{stays_a_loop}");
        }
        assert_eq!(size("k(1);"), size("g(1);"));
        assert_eq!(per_call("{ if (1) { @ return; } @ }"), 10);
        assert_eq!(per_call("{ if (n) { if (1) { return; } } if (1) { @ } @ }"), 20);
    }
}
