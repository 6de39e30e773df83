//! The kernels that PTX defines, found by searching for `.entry` and reading no body.

use std::collections::BTreeMap;

use super::words::is_name_byte;
use crate::sys::text::{after_each, number_after};

const ENTRY: &[u8] = b".entry ";
/// How far before `.entry` its linkage is looked for.
const LINKAGE_REACH: usize = 16;

/// The head of a kernel's definition.
pub struct Entry<'a> {
    /// Whether it is neither `.visible` nor `.weak`.
    pub is_local: bool,
    after_name: &'a [u8],
}

/// The symbols of the kernels that `text` defines, sorted.
pub fn kernels(text: &[u8]) -> Vec<String> {
    entries(text).into_keys().collect()
}

/// The kernels that `text` defines, by symbol.
pub fn entries(text: &[u8]) -> BTreeMap<String, Entry<'_>> {
    let mut found = BTreeMap::new();
    for rest in after_each(text, ENTRY) {
        let start = text.len() - rest.len() - ENTRY.len();
        let before = &text[start.saturating_sub(LINKAGE_REACH)..start];
        let linkage = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
        let name_length = rest.iter().take_while(|&&byte| is_name_byte(byte)).count();
        let (name, after_name) = rest.split_at(name_length);
        // Anything else before it makes it a comment, or another module's kernel.
        if matches!(linkage, b"" | b".visible" | b".weak") && !name.is_empty() {
            let entry = Entry { is_local: linkage.is_empty(), after_name };
            found.insert(String::from_utf8_lossy(name).into_owned(), entry);
        }
    }
    found
}

impl Entry<'_> {
    /// The size of each parameter, in bytes.
    pub fn parameters(&self) -> Vec<u64> {
        let Some(rest) = self.after_name.trim_ascii_start().strip_prefix(b"(") else {
            return Vec::new();
        };
        let list = rest.split(|byte| b"()".contains(byte)).next().unwrap_or_default();
        String::from_utf8_lossy(list).split(',').filter_map(parameter_size).collect()
    }
}

/// In bytes, of a declaration such as `.param .u32 n` or `.param .align 8 .b8 pair[16]`.
fn parameter_size(declaration: &str) -> Option<u64> {
    let bits_of = |word: &str| word.strip_prefix(['b', 'u', 's', 'f'])?.parse::<u64>().ok();
    let bits = declaration.split(['.', ' ', '\t']).find_map(bits_of)?;
    let count = number_after(declaration, "[").unwrap_or("1");
    (bits / 8).checked_mul(count.parse().ok()?)
}
