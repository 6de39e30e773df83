//! The little of PTX that names its target and its kernels.

pub mod statements;

use std::collections::BTreeMap;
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
    let mut depth = 0i64;
    let mut is_open = false;
    let mut in_comment = false;
    let mut line = Vec::new();
    while (&mut text).take(1 << 20).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        let mut at = 0;
        let mut in_string = false;
        let was_open = is_open;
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
    definitions(text).into_keys().collect()
}

/// The same, with all that PTX tells of them: their linkage and their parameters.
#[cfg(feature = "cli")]
pub fn signatures(text: &[u8]) -> Vec<super::fatbin::KernelInfo> {
    let signature = |(name, definition): (String, Definition<'_>)| {
        let mut parameters = Vec::new();
        if let Some(rest) = definition.after_name.trim_ascii_start().strip_prefix(b"(") {
            let list = rest.split(|byte| b"()".contains(byte)).next().unwrap_or_default();
            parameters.extend(String::from_utf8_lossy(list).split(',').filter_map(parameter_size));
        }
        super::fatbin::KernelInfo {
            name,
            parameters,
            is_local: definition.is_local,
            ..Default::default()
        }
    };
    definitions(text).into_iter().map(signature).collect()
}

/// In bytes, of a declaration such as `.param .u32 n` or `.param .align 8 .b8 pair[16]`.
#[cfg(feature = "cli")]
fn parameter_size(declaration: &str) -> Option<u64> {
    let bits_of = |word: &str| word.strip_prefix(['b', 'u', 's', 'f'])?.parse::<u64>().ok();
    let bits = declaration.split(['.', ' ', '\t']).find_map(bits_of)?;
    let count = crate::sys::text::number_after(declaration, "[").unwrap_or("1");
    (bits / 8).checked_mul(count.parse().ok()?)
}

#[cfg_attr(not(feature = "cli"), allow(dead_code))]
struct Definition<'a> {
    is_local: bool,
    after_name: &'a [u8],
}

fn definitions(text: &[u8]) -> BTreeMap<String, Definition<'_>> {
    let mut found = BTreeMap::new();
    for rest in after_each(text, b".entry ") {
        let start = text.len() - rest.len() - b".entry ".len();
        let before = &text[start.saturating_sub(16)..start];
        let linkage = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
        let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_$%".contains(byte);
        let (name, after_name) = rest.split_at(rest.iter().take_while(is_name).count());
        if matches!(linkage, b"" | b".visible" | b".weak") && !name.is_empty() {
            let definition = Definition { is_local: linkage.is_empty(), after_name };
            found.insert(String::from_utf8_lossy(name).into_owned(), definition);
        }
    }
    found
}
