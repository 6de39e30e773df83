//! Names in PTX.

use crate::sys::text::after_each;

/// Whether it can be in a name, a register's included.
pub fn is_name_byte(byte: u8) -> bool {
    byte == b'%' || is_symbol_byte(byte)
}

/// Whether it can be in the name of a function, a variable or a label.
pub fn is_symbol_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$')
}

/// The words of `text` that are not numbers.
pub(super) fn symbols(text: &[u8]) -> Vec<String> {
    text.split(|&byte| !is_symbol_byte(byte))
        .filter(|word| word.first().is_some_and(|byte| !byte.is_ascii_digit()))
        .map(|word| String::from_utf8_lossy(word).into_owned())
        .collect()
}

/// Where `word` stands in `text`, other than inside a longer name.
pub fn positions_of<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    let is_in_name = |at: usize| bytes.get(at).copied().is_some_and(is_name_byte);
    let starts =
        after_each(bytes, word.as_bytes()).map(|rest| bytes.len() - rest.len() - word.len());
    starts.filter(move |&at| (at == 0 || !is_in_name(at - 1)) && !is_in_name(at + word.len()))
}
