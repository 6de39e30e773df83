//! The little of PTX that names its target and its kernels.

use std::io::{BufRead, Read};

use crate::arch::Arch;
use crate::arch::PtxVersion;
use crate::sys::text::after_each;

/// The version and target, if `text` starts as a PTX file does.
pub fn header(text: &[u8]) -> Option<(PtxVersion, Arch)> {
    let head = String::from_utf8_lossy(&text[..text.len().min(16 << 10)]);
    let lines = head.trim_start_matches('\u{feff}').lines();
    let code = lines.map(|line| line.split("//").next().unwrap_or_default());
    let mut words =
        code.flat_map(|line| line.split([' ', '\t', ','])).filter(|word| !word.is_empty());
    let mut directive =
        |name: &str| words.next().filter(|word| *word == name).and_then(|_| words.next());
    Some((directive(".version")?.parse().ok()?, directive(".target")?.parse().ok()?))
}

/// Whether PTX ends between two of its top-level statements, with every brace closed.
pub fn is_whole(mut text: impl BufRead) -> bool {
    /// These end with their line, and have no semicolon.
    const BY_LINE: [&[u8]; 4] = [b".version", b".target", b".address_size", b".file"];
    let (mut depth, mut is_open, mut in_comment, mut line) = (0i64, false, false, Vec::new());
    while (&mut text).take(1 << 20).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        let (mut at, mut in_string, was_open) = (0, false, is_open);
        while at < line.len() {
            let next = if at + 1 < line.len() { line[at + 1] } else { 0 };
            match line[at] {
                b'*' if in_comment && next == b'/' => (in_comment, at) = (false, at + 1),
                _ if in_comment => {}
                b'\\' if in_string => at += 1,
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b'/' if next == b'/' => break,
                b'/' if next == b'*' => (in_comment, at) = (true, at + 1),
                b'{' => depth += 1,
                b'}' => (depth, is_open) = (depth - 1, false),
                b';' => is_open = false,
                b'!'..=b'~' => is_open = true,
                _ => {}
            }
            at += 1;
        }
        let start = || line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii_start();
        if depth == 0 && !in_string && BY_LINE.iter().any(|name| start().starts_with(name)) {
            is_open = was_open;
        }
        line.clear();
    }
    depth == 0 && !is_open && !in_comment
}

/// The symbols of the kernels that `text` defines, sorted.
pub fn kernels(text: &[u8]) -> Vec<String> {
    let definition = |rest: &[u8]| {
        let start = text.len() - rest.len() - b".entry ".len();
        let line = &text[start.saturating_sub(16)..start];
        let line = line.rsplit(|&byte| byte == b'\n').next()?.trim_ascii();
        let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_$%".contains(byte);
        let name = &rest[..rest.iter().take_while(is_name).count()];
        let defined = matches!(line, b"" | b".visible" | b".weak") && !name.is_empty();
        defined.then(|| String::from_utf8_lossy(name).into_owned())
    };
    let mut names: Vec<String> = after_each(text, b".entry ").filter_map(definition).collect();
    names.sort();
    names.dedup();
    names
}
