//! The kernels that PTX defines, found by searching for `.entry`.

use std::collections::BTreeMap;

use super::words::is_name_byte;
use crate::sys::text::{after_each, find, number_after};

const ENTRY: &[u8] = b".entry ";
/// How far before `.entry` its linkage is looked for.
const LINKAGE_REACH: usize = 16;

/// A kernel's definition.
pub struct Entry {
    /// Whether it is neither `.visible` nor `.weak`.
    pub is_local: bool,
    /// The size of each parameter, in bytes, which is the same in the cubin.
    pub parameters: Vec<u64>,
    /// What its first `add.s64` adds, if that is a number.
    pub first_offset: Option<u64>,
}

/// Where a kernel's definition starts.
struct Head<'a> {
    is_local: bool,
    after_name: &'a [u8],
}

/// The symbols of the kernels that `text` defines, sorted.
pub fn kernels(text: &[u8]) -> Vec<String> {
    heads(text).into_keys().collect()
}

/// The kernels that `text` defines, by symbol.
pub fn entries(text: &[u8]) -> BTreeMap<String, Entry> {
    let entry = |Head { is_local, after_name }| {
        let own: &[u8] = &after_name[..find(after_name, ENTRY).unwrap_or(after_name.len())];
        Entry { is_local, parameters: parameters(own), first_offset: first_offset(own) }
    };
    heads(text).into_iter().map(|(symbol, head)| (symbol, entry(head))).collect()
}

fn heads(text: &[u8]) -> BTreeMap<String, Head<'_>> {
    let mut found = BTreeMap::new();
    for rest in after_each(text, ENTRY) {
        let start = text.len() - rest.len() - ENTRY.len();
        let before = &text[start.saturating_sub(LINKAGE_REACH)..start];
        let linkage = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
        let name_length = rest.iter().take_while(|&&byte| is_name_byte(byte)).count();
        let (name, after_name) = rest.split_at(name_length);
        // Anything else before it makes it a comment, or another module's kernel.
        if matches!(linkage, b"" | b".visible" | b".weak") && !name.is_empty() {
            let head = Head { is_local: linkage.is_empty(), after_name };
            found.insert(String::from_utf8_lossy(name).into_owned(), head);
        }
    }
    found
}

fn parameters(after_name: &[u8]) -> Vec<u64> {
    let Some(rest) = after_name.trim_ascii_start().strip_prefix(b"(") else { return Vec::new() };
    let list = rest.split(|byte| b"()".contains(byte)).next().unwrap_or_default();
    String::from_utf8_lossy(list).split(',').filter_map(parameter_size).collect()
}

fn first_offset(code: &[u8]) -> Option<u64> {
    let operands = after_each(code, b"add.s64").next()?.split(|&byte| byte == b';').next()?;
    str::from_utf8(operands).ok()?.rsplit(',').next()?.trim().parse().ok()
}

/// In bytes, of a declaration such as `.param .u32 n` or `.param .align 8 .b8 pair[16]`.
fn parameter_size(declaration: &str) -> Option<u64> {
    let bits_of = |word: &str| word.strip_prefix(['b', 'u', 's', 'f'])?.parse::<u64>().ok();
    let bits = declaration.split(['.', ' ', '\t']).find_map(bits_of)?;
    let count = number_after(declaration, "[").unwrap_or("1");
    (bits / 8).checked_mul(count.parse().ok()?)
}
