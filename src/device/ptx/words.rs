//! Names in PTX.

use crate::sys::text::after_each;

/// In a module that was merged from parts, a function that only one part calls has a `$` and this
/// many hexadecimal digits after its name.
pub const SUFFIX_DIGITS: usize = 10;

/// A function's name as it was before merging.
pub fn without_part_suffix(name: &str) -> &str {
    let is_suffix = |digits: &str| {
        digits.len() == SUFFIX_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    name.rsplit_once('$').filter(|(_, digits)| is_suffix(digits)).map_or(name, |(name, _)| name)
}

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
