//! Finds functions that two sources define. From static libraries, a linker silently takes one.

use std::collections::BTreeMap;

use super::verified::Verified;
use crate::device::fatbin::objects::{strong_functions, strong_symbols};
use crate::device::symbol::is_mangled;
use crate::interface::{Interfaces, warnings};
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

/// Warnings about what the interfaces leave out, and about keys that they have no use for.
pub(crate) fn unbound_items(group: &Group, interfaces: &Interfaces) -> Vec<String> {
    let mut warnings = warnings::all(&group.name, interfaces, &group.keys.constants);
    // A source that is off may be the one that has it.
    if !group.sources.iter().all(|source| interfaces.contains_key(&source.stem)) {
        return warnings;
    }
    let name = &group.name;
    for (cpp, _) in group.keys.types.iter().filter(|(_, ty)| !ty.is_shared) {
        if !interfaces.values().any(|one| one.spellings.contains_key(cpp)) {
            warnings
                .push(format!("`types` has `{cpp}`, but no source of `{name}` has such a type"));
        }
    }
    let is_empty =
        interfaces.values().all(|one| one.kernels.is_empty() && one.functions.is_empty());
    if is_empty && !group.keys.bind.is_empty() {
        warnings.push(format!("`bind` matches no kernel or function of `{name}`"));
    }
    warnings
}

/// Warnings about all that a typed group's bindings lack.
pub(super) fn unbound(
    group: &Group,
    interfaces: &Interfaces,
    files: &[Verified<'_>],
) -> Vec<String> {
    let name = &group.name;
    let mut warnings = unbound_items(group, interfaces);
    let own = Vec::from_iter(files.iter().filter(|file| file.group.name == *name));
    if !group.is_typed()
        || group.output != Output::StaticLib
        || own.is_empty()
        || !group.keys.bind.is_empty()
    {
        return warnings;
    }
    let exported =
        own.iter().filter_map(|file| strong_functions(&std::fs::read(&file.file).ok()?)).flatten();
    let is_known = |symbol: &String| {
        let mut each = interfaces.values();
        each.any(|one| one.functions.contains_key(symbol) || one.kernels.contains_key(symbol))
    };
    // The compilers' own functions start with `__`.
    let is_c = |symbol: &String| {
        !is_mangled(symbol) && !symbol.starts_with('?') && !symbol.starts_with("__")
    };
    let unknown = join(exported.filter(|symbol| is_c(symbol) && !is_known(symbol)), ", ");
    if !unknown.is_empty() {
        warnings.push(format!(
            "`{name}::ffi` lacks {unknown}: no definition was found in C++ text of your own, as \
             happens with a C file, a system header or `#ifndef __CUDACC__`. Declare them by hand"
        ));
    } else if interfaces.values().all(|one| one.functions.is_empty()) {
        warnings.push(format!(
            "`{name}::ffi` is empty, since no source defines an `extern \"C\"` host function"
        ));
    }
    warnings
}
