//! The little of PTX that names its target and its kernels.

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
