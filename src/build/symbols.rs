//! Finds functions that two sources define. From static libraries, a linker silently takes one.

use std::collections::BTreeMap;

use super::compile::Verified;
use crate::device::fatbin::objects::{strong_functions, strong_symbols};
use crate::interface::Interfaces;
use crate::settings::{Group, Output};
use crate::sys::text::join;

/// Each exported symbol, and the first source that defines it.
pub(crate) type Symbols = BTreeMap<String, String>;

/// The symbols of `object` that no other object of the program may define.
pub(crate) fn exported(object: &[u8]) -> Vec<String> {
    let mut symbols = strong_symbols(object).unwrap_or_default();
    // These are nvcc's own, or stand for a kernel that is also listed by its name.
    symbols.retain(|symbol| !symbol.starts_with("__") && !symbol.contains("__device_stub__"));
    symbols
}

/// Adds the symbols of `files` to `known`, and returns a warning for each two sources that clash.
pub(super) fn add(known: &mut Symbols, files: &[Verified<'_>]) -> Vec<String> {
    let mut clashes: BTreeMap<(String, String), Vec<String>> = BTreeMap::new();
    for file in files.iter().filter(|file| file.group.output == Output::StaticLib) {
        let place = format!("{} (group `{}`)", file.name, file.group.name);
        for symbol in exported(&std::fs::read(&file.file).unwrap_or_default()) {
            let first = known.entry(symbol.clone()).or_insert_with(|| place.clone());
            if *first != place {
                clashes.entry((first.clone(), place.clone())).or_default().push(symbol);
            }
        }
    }
    let warning = |((first, second), symbols): ((String, String), Vec<String>)| {
        let names = join(symbols.iter().take(3).map(|symbol| format!("`{symbol}`")), ", ");
        let more = if symbols.len() > 3 { " and more" } else { "" };
        format!(
            "{first} and {second} both define {names}{more}; the linker may take either, so \
             rename or remove one"
        )
    };
    clashes.into_iter().map(warning).collect()
}

/// A warning if a typed static library exports C names that its bindings do not declare.
pub(super) fn unbound(
    group: &Group,
    interfaces: &Interfaces,
    files: &[Verified<'_>],
) -> Option<String> {
    let own = files.iter().filter(|file| {
        file.group.name == group.name && group.is_typed() && group.output == Output::StaticLib
    });
    let symbols =
        own.filter_map(|file| strong_functions(&std::fs::read(&file.file).ok()?)).flatten();
    let is_bound = |symbol: &String| {
        interfaces.values().any(|one| {
            one.functions.get(symbol).is_some_and(Result::is_ok) || one.kernels.contains_key(symbol)
        })
    };
    let names = join(symbols.filter(|symbol| !symbol.starts_with('_') && !is_bound(symbol)), ", ");
    (!names.is_empty()).then(|| {
        format!(
            "`{}::ffi` lacks {names}: they are in a C file, or take types that Rust cannot pass. \
             Declare them by hand",
            group.name
        )
    })
}
