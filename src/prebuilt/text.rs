//! Text as every checkout has it.

use std::path::Path;

use crate::sys::digest::Digest;
use crate::sys::text::find;

/// The compilers see no byte-order mark, and no CR before an LF.
pub(super) fn normalised(bytes: &[u8]) -> Vec<u8> {
    let mut rest = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut text = Vec::new();
    while let Some(at) = find(rest, b"\r\n") {
        text.extend_from_slice(&rest[..at]);
        rest = &rest[at + 1..];
    }
    [&text, rest].concat()
}

/// `None` if it cannot be read.
pub(super) fn hash_file(path: &Path) -> Option<String> {
    Some(Digest::of(normalised(&std::fs::read(path).ok()?)).to_string())
}
