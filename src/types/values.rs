//! Reads the value of a constant expression from the front end's answers.

use super::describe::Describer;
use super::question::Question;
use crate::cpp::tokens;
use crate::interface::{Bindable, Constant, Scalar, Type};

impl Describer<'_> {
    pub fn constant(&mut self, expression: &str) -> Bindable<Constant> {
        // Both get to ask their questions before either is looked at.
        let array = self.char_array(expression);
        let value = self.number_or_string(expression);
        value.or(array).ok_or("it is not a constant number or string".into())
    }

    /// Device code cannot take the address of `constexpr char S[]`, but it can read each element.
    fn char_array(&mut self, expression: &str) -> Option<Constant> {
        // A literal is read whole, which is much quicker.
        if expression.contains('"') {
            return None;
        }
        let length = format!("gpu_build_text<decltype(({expression}))>::length");
        let length = *self.numbers(Question::Integer(length))?.first().filter(|n| **n > 0)?;
        let bytes = self.numbers(Question::Bytes(expression.into(), length))?;
        let text = String::from_utf8(bytes.iter().map(|&byte| byte as u8).collect()).ok()?;
        Some(Constant::Text(text.trim_end_matches('\0').to_owned()))
    }

    fn number_or_string(&mut self, expression: &str) -> Option<Constant> {
        let bits = self.numbers(Question::Integer(expression.into()));
        let id = self.numbers(Question::Value(expression.into()))?.first()?;
        let variable = self.lowered.variables.get(&format!("gpu_build_value_{id}"))?;
        match (&variable.ty, variable.ty.leaf()) {
            (Type::Scalar(Scalar::Float(size)), _) => {
                float(&variable.value).map(|value| Constant::Float(*size, value.to_bits()))
            }
            (Type::Pointer { .. }, Type::Scalar(Scalar::Char)) => {
                string(&variable.value).map(Constant::Text)
            }
            (Type::Scalar(_) | Type::Named(_), lowered) => {
                let facts = self.facts(&format!("gpu_build_leaf<decltype({expression})>"));
                let scalar = facts.and_then(|facts| facts.scalar(lowered));
                scalar
                    .filter(|scalar| scalar.size() <= 8 && !matches!(scalar, Scalar::Float(_)))
                    .zip(bits.and_then(|bits| bits.first()))
                    .map(|(scalar, &bits)| Constant::Integer(scalar, scalar.value(bits)))
            }
            _ => None,
        }
    }
}

/// The front end writes the shortest decimal that gives the same bits.
fn float(text: &str) -> Option<f64> {
    let bare = text.replace(['(', ')', ' '], "");
    let (sign, digits) = bare.strip_prefix('-').map_or((1.0, &*bare), |rest| (-1.0, rest));
    Some(
        sign * match digits.strip_suffix('F') {
            _ if digits.starts_with("__builtin_huge_val") => f64::INFINITY,
            _ if digits.starts_with("__builtin_nan") => f64::NAN,
            Some(single) => single.parse::<f32>().ok()?.into(),
            None => digits.parse().ok()?,
        },
    )
}

/// The front end writes C's escapes, with three octal digits for any other byte.
fn string(text: &str) -> Option<String> {
    let tokens = tokens::all(text);
    // `"hello" + 2` is a pointer into a string.
    tokens
        .iter()
        .all(|token| {
            token.text.starts_with('"') || matches!(token.text, "(" | ")" | "const" | "char" | "*")
        })
        .then_some(())?;
    let literals = String::from_iter(
        tokens.iter().filter_map(|token| token.text.strip_prefix('"')?.strip_suffix('"')),
    );
    let (mut bytes, mut rest) = (Vec::new(), literals.as_bytes());
    while !rest.is_empty() {
        let (byte, length) = match rest {
            [b'\\', digits @ ..] if digits.first()?.is_ascii_digit() => {
                (u8::from_str_radix(str::from_utf8(digits.get(..3)?).ok()?, 8).ok()?, 4)
            }
            [b'\\', letter, ..] => (
                b"abtnvfr"
                    .iter()
                    .position(|known| known == letter)
                    .map_or(*letter, |at| 7 + at as u8),
                2,
            ),
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8(bytes).ok().filter(|_| text.contains('"'))
}
