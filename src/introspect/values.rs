//! Reads the value of a constant expression from the front end's answers.

use super::describe::Describer;
use super::question::Question;
use crate::cpp::tokens;
use crate::interface::{Bindable, Constant, Reason, Scalar, Type};

impl Describer<'_> {
    pub fn constant(&mut self, expression: &str) -> Bindable<Constant> {
        // Both run, so that their questions go into one round.
        let array = self.char_array(expression);
        let value = self.number_or_string(expression);
        value.or(array).ok_or(Reason::NoValue)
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
                let scalar = facts?.scalar(lowered)?;
                if scalar.size() > 8 || matches!(scalar, Scalar::Float(_)) {
                    return None;
                }
                Some(Constant::Integer(scalar, scalar.value(*bits?.first()?)))
            }
            _ => None,
        }
    }
}

/// The front end writes the shortest decimal that gives the same bits.
fn float(text: &str) -> Option<f64> {
    let bare = text.replace(['(', ')', ' '], "");
    let (sign, digits) = bare.strip_prefix('-').map_or((1.0, &*bare), |rest| (-1.0, rest));
    let magnitude = match digits.strip_suffix('F') {
        _ if digits.starts_with("__builtin_huge_val") => f64::INFINITY,
        _ if digits.starts_with("__builtin_nan") => f64::NAN,
        Some(single) => single.parse::<f32>().ok()?.into(),
        None => digits.parse().ok()?,
    };
    Some(sign * magnitude)
}

/// The text of string literals, which may have a cast before them.
fn string(text: &str) -> Option<String> {
    if !text.contains('"') {
        return None;
    }
    let mut escaped = String::new();
    for token in tokens::all(text) {
        match token.text {
            "(" | ")" | "const" | "char" | "*" => {}
            // Anything but a literal, as in `"hello" + 2`, makes it a pointer into a string.
            literal => escaped += literal.strip_prefix('"')?.strip_suffix('"')?,
        }
    }
    String::from_utf8(unescape(escaped.as_bytes())?).ok()
}

/// The front end writes C's escapes, with three octal digits for any other byte.
fn unescape(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match rest {
            [] => return Some(bytes),
            [b'\\'] => return None,
            [b'\\', b'0'..=b'9', ..] => {
                let digits = str::from_utf8(rest.get(1..4)?).ok()?;
                (u8::from_str_radix(digits, 8).ok()?, 4)
            }
            [b'\\', letter, ..] => {
                // These stand for the bytes 7 to 13. Any other stands for itself.
                let control = (7..).zip(b"abtnvfr").find(|(_, known)| *known == letter);
                (control.map_or(*letter, |(byte, _)| byte), 2)
            }
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_have_their_values() {
        assert_eq!(float("(-0.1F)"), Some(f64::from(-0.1f32)));
        assert_eq!(float("(0.1)"), Some(0.1));
        assert_eq!(float("(-__builtin_huge_valf())"), Some(f64::NEG_INFINITY));
        assert_eq!(string(r#"((const char *)"a\n\"" "\303\251")"#).as_deref(), Some("a\n\"é"));
        assert_eq!(
            [r#""hello" + 2"#, "((const char *)0)", r#""\377""#].map(string),
            [None, None, None]
        );
    }
}
