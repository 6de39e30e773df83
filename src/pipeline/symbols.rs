//! What the objects of static libraries define twice, define with no binding, or leave undefined.

use std::collections::BTreeMap;

use super::verified::Verified;
use crate::device::symbol::is_mangled;
use crate::error::{Error, Result};
use crate::host_object::{Linkage, SymbolKind, split_owner};
use crate::interface::{Interfaces, warnings};
use crate::settings::{Group, Output};
use crate::sys::text::join;

/// Each strong symbol, and the source that defines it.
pub(crate) type StrongSymbols = BTreeMap<String, String>;

/// Adds the symbols of `files` to `known`. Fails if two sources define one.
pub(super) fn add<'a>(
    known: &mut StrongSymbols,
    files: impl Iterator<Item = &'a Verified<'a>>,
) -> Result<()> {
    let mut clashes: BTreeMap<(String, String), Vec<&str>> = BTreeMap::new();
    for file in files {
        let place = format!("{} (group `{}`)", file.name, file.group.name);
        for symbol in file.strong_symbols() {
            let first = known.entry(symbol.to_owned()).or_insert_with(|| place.clone());
            if *first != place {
                clashes.entry((first.clone(), place.clone())).or_default().push(symbol);
            }
        }
    }
    if clashes.is_empty() {
        return Ok(());
    }
    let line = |((first, second), symbols): (&(String, String), &Vec<&str>)| {
        let names = join(symbols.iter().take(SHOWN).map(|symbol| format!("`{symbol}`")), ", ");
        let more = if symbols.len() > SHOWN { " and more" } else { "" };
        format!("{first} and {second} both define {names}{more}")
    };
    Err(Error::verify(join(clashes.iter().take(SHOWN).map(line), "\n")).help(
        "a program can hold only one: rename or remove the other, make it `static` or `inline`, or \
         leave its file out with `exclude`",
    ))
}

/// How many clashes, and how many names of each, an error lists.
const SHOWN: usize = 3;

/// The symbols that `files` use and do not define. One is `Optional` only if all its uses are.
pub(super) fn undefined<'a>(
    files: impl IntoIterator<Item = &'a Verified<'a>>,
) -> BTreeMap<&'a str, Linkage> {
    let symbols = files.into_iter().flat_map(|file| &file.host_symbols);
    let (defined, used): (Vec<_>, Vec<_>) = symbols.partition(|symbol| symbol.is_defined());
    let mut undefined = BTreeMap::new();
    for symbol in used {
        let linkage = undefined.entry(split_owner(&symbol.name).0).or_insert(symbol.linkage);
        if symbol.linkage == Linkage::Undefined {
            *linkage = Linkage::Undefined;
        }
    }
    for symbol in defined {
        undefined.remove(split_owner(&symbol.name).0);
    }
    undefined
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
    let exported = own.iter().flat_map(|file| &file.host_symbols);
    let exported = exported
        .filter(|symbol| symbol.linkage == Linkage::Strong && symbol.kind == SymbolKind::Function)
        .map(|symbol| symbol.name.clone());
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
