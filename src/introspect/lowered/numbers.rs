//! The number types of lowered code, and its integer literals.

use crate::cpp::tokens::Token;
use crate::interface::{Scalar, Type};

/// The words that C's own number types are made of.
pub(super) const ARITHMETIC: [&str; 9] =
    ["void", "char", "short", "int", "long", "signed", "unsigned", "float", "double"];

/// The type that Rust has for a standard typedef, if this one stands for what it should.
pub(super) fn rust_equivalent(name: &str, ty: &Type) -> Option<Scalar> {
    let Type::Scalar(scalar) = ty else { return None };
    match (name, scalar) {
        ("__nv_bool", _) => Some(Scalar::Bool),
        ("size_t" | "_ZSt6size_t" | "uintptr_t", Scalar::Unsigned(8)) => Some(Scalar::Usize),
        ("ssize_t" | "ptrdiff_t" | "_ZSt9ptrdiff_t" | "intptr_t", Scalar::Signed(8)) => {
            Some(Scalar::Isize)
        }
        _ => None,
    }
}

/// The numbers that the front end uses with no typedef. The compiler is asked for their true size.
pub(super) fn built_in(name: &str) -> Option<Scalar> {
    matches!(name, "wchar_t" | "char8_t" | "char16_t" | "char32_t").then_some(Scalar::Signed(4))
}

/// The type that words such as `unsigned long` stand for.
pub(super) fn arithmetic_type(words: &[&str]) -> Option<Type> {
    let has = |word: &str| words.contains(&word);
    let scalar = match words {
        [] => return None,
        ["void"] => return Some(Type::Void),
        ["char"] => Scalar::Char,
        ["float"] => Scalar::Float(4),
        ["double"] => Scalar::Float(8),
        _ if has("double") => return Some(Type::Named("long double".into())),
        _ => {
            let sizes = [("char", 1), ("short", 2), ("long", 8)];
            let size = sizes.into_iter().find(|(word, _)| has(word)).map_or(4, |(_, size)| size);
            if has("unsigned") { Scalar::Unsigned(size) } else { Scalar::Signed(size) }
        }
    };
    Some(Type::Scalar(scalar))
}

/// A number as the front end writes one: `7U`, `(-5L)`, `((char)97)` or `(-2147483647-1)`.
pub(super) fn integer(tokens: &[Token<'_>]) -> Option<i128> {
    let mut sum: Option<i128> = None;
    let mut sign = 1;
    for token in tokens {
        match token.text {
            // Brackets and casts change nothing.
            "(" | ")" | "__nv_bool" => {}
            word if ARITHMETIC.contains(&word) => {}
            "-" => sign = -sign,
            text => {
                sum = Some(sum.unwrap_or(0).checked_add(sign * literal(text)?)?);
                sign = 1;
            }
        }
    }
    sum
}

fn literal(text: &str) -> Option<i128> {
    let digits = text.trim_end_matches(['U', 'L', 'u', 'l']);
    match digits.strip_prefix("0x") {
        Some(hex) => i128::from_str_radix(hex, 16).ok(),
        None => digits.parse().ok(),
    }
}
