//! The symbols of host objects, in ELF or COFF: the one place that reads them, and that renames them.

#![forbid(unsafe_code)]

pub mod archive;
mod coff;
mod elf;
pub mod shared_library;
pub mod stubs;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use object::FileKind;
use object::pe::{AnonObjectHeaderBigobj, ImageFileHeader};

use crate::error::{Error, Result};

/// What starts the suffix that makes a symbol one package's own. Demanglers show it as a clone.
pub const OWNER_MARK: &str = ".gpu_build_";

/// A symbol that other objects can see.
#[derive(Clone, Debug, PartialEq)]
pub struct Symbol {
    pub name: String,
    pub linkage: Linkage,
    pub kind: SymbolKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Linkage {
    /// No other object of the program may define it.
    Strong,
    /// A template's instance, or something inline. The linker keeps one of all that have its name.
    Comdat,
    /// Meant to be replaced or shared by its name, as with `__attribute__((weak))`.
    Weak,
    Undefined,
    /// Null unless some object defines it.
    Optional,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SymbolKind {
    Function,
    ThreadLocal,
    Other,
}

impl Symbol {
    pub fn is_defined(&self) -> bool {
        !matches!(self.linkage, Linkage::Undefined | Linkage::Optional)
    }
}

/// An object in another format, such as LLVM's bitcode, has none.
pub fn symbols(object: &[u8]) -> Result<Vec<Symbol>> {
    match FileKind::parse(object) {
        Ok(FileKind::Elf64) => elf::symbols(object),
        Ok(FileKind::Coff) => coff::symbols::<ImageFileHeader>(object),
        Ok(FileKind::CoffBig) => coff::symbols::<AnonObjectHeaderBigobj>(object),
        _ => Ok(Vec::new()),
    }
    .map_err(unreadable)
}

/// A name as the compiler wrote it, and its owner's suffix, which may be empty.
pub fn split_owner(name: &str) -> (&str, &str) {
    name.split_at(name.rfind(OWNER_MARK).unwrap_or(name.len()))
}

/// `object`, with each symbol given the suffix that `suffixes` has for it, in place of any it had.
///
/// In ELF, a definition also keeps its plain name, for callers that we did not compile. COFF has
/// no kind of alias that two libraries may both define.
pub fn with_suffixes(object: &[u8], suffixes: &BTreeMap<String, String>) -> Result<Vec<u8>> {
    let all = symbols(object)?;
    let names = all.iter().map(|symbol| split_owner(&symbol.name));
    let owned = BTreeSet::from_iter(names.filter(|(_, old)| !old.is_empty()).map(|(name, _)| name));
    let mut new_names = BTreeMap::new();
    for symbol in &all {
        let (name, old) = split_owner(&symbol.name);
        let new = suffixes.get(name).map_or("", String::as_str);
        let is_alias = old.is_empty() && owned.contains(name);
        if new != old && !is_alias {
            new_names.insert(symbol.name.as_bytes(), format!("{name}{new}"));
        }
    }
    match FileKind::parse(object) {
        _ if new_names.is_empty() => Ok(object.to_vec()),
        Ok(FileKind::Coff) => coff::renamed::<ImageFileHeader>(object, &new_names),
        Ok(FileKind::CoffBig) => coff::renamed::<AnonObjectHeaderBigobj>(object, &new_names),
        _ => elf::renamed(object, &new_names),
    }
    .map_err(unreadable)
}

/// The functions that no other object can see. In COFF, none is listed.
pub fn local_functions(object: &[u8]) -> Result<Vec<String>> {
    match FileKind::parse(object) {
        Ok(FileKind::Elf64) => elf::local_functions(object).map_err(unreadable),
        _ => Ok(Vec::new()),
    }
}

/// `object`, in which some [`local_functions`] have a second name, that the whole program can see.
pub fn with_aliases(object: &[u8], aliases: &BTreeMap<String, String>) -> Result<Vec<u8>> {
    let new_names = aliases.iter().map(|(name, alias)| (name.as_bytes(), alias.clone()));
    elf::with_aliases(object, &new_names.collect()).map_err(unreadable)
}

/// An object for the same platform as `like`, with nothing but `names`, as absolute symbols.
pub fn defining(names: &[String], value: u32, like: &[u8]) -> Result<Vec<u8>> {
    match FileKind::parse(like) {
        Ok(FileKind::Coff) => coff::defining::<ImageFileHeader>(names, value, like),
        Ok(FileKind::CoffBig) => coff::defining::<AnonObjectHeaderBigobj>(names, value, like),
        _ => elf::defining(names, value, like),
    }
    .map_err(unreadable)
}

/// Each symbol's new name, by its old one.
type NewNames<'a> = BTreeMap<&'a [u8], String>;

/// Adds `name` to a string table, and returns its offset.
fn add_string(table: &mut Vec<u8>, name: &str) -> u32 {
    let offset = table.len() as u32;
    table.extend_from_slice(name.as_bytes());
    table.push(0);
    offset
}

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}

fn unreadable(cause: object::Error) -> Error {
    Error::verify(format!("cannot read its symbols: {cause}"))
}
