//! The sections and symbols of a COFF object, which is what MSVC writes.

use std::collections::BTreeSet;

use object::pe::{
    AnonObjectHeaderBigobj, IMAGE_COMDAT_SELECT_NODUPLICATES, IMAGE_SYM_CLASS_EXTERNAL,
    IMAGE_SYM_DTYPE_FUNCTION, ImageFileHeader,
};
use object::read::coff::{CoffFile, CoffHeader, Symbol};
use object::read::{FileKind, Object, ObjectSection, ReadRef};

/// The offset and size of a section.
pub(super) fn section<'a>(file: impl ReadRef<'a>, name: &str) -> Option<(u64, u64)> {
    match FileKind::parse(file).ok()? {
        FileKind::Coff => section_in::<ImageFileHeader>(file, name),
        FileKind::CoffBig => section_in::<AnonObjectHeaderBigobj>(file, name),
        _ => None,
    }
}

fn section_in<'a, Header: CoffHeader>(file: impl ReadRef<'a>, name: &str) -> Option<(u64, u64)> {
    CoffFile::<_, Header>::parse(file).ok()?.section_by_name(name)?.file_range()
}

/// The symbols that it defines for others, apart from those that may be defined twice.
pub(super) fn strong(object: &[u8], only_functions: bool) -> Option<Vec<String>> {
    match FileKind::parse(object).ok()? {
        FileKind::Coff => strong_in::<ImageFileHeader>(object, only_functions),
        FileKind::CoffBig => strong_in::<AnonObjectHeaderBigobj>(object, only_functions),
        _ => None,
    }
}

fn strong_in<Header: CoffHeader>(object: &[u8], only_functions: bool) -> Option<Vec<String>> {
    let file = CoffFile::<_, Header>::parse(object).ok()?;
    let table = file.coff_symbol_table();
    // COFF has no weak definitions. An inline function lies in a section that may come twice,
    // and that section's own symbol, which says so, comes first.
    let mut repeatable = BTreeSet::new();
    let mut names = Vec::new();
    for (index, symbol) in table.iter() {
        let Some(section) = symbol.section() else { continue };
        if symbol.has_aux_section() {
            let selection = table.aux_section(index).ok()?.selection;
            if selection.0 > IMAGE_COMDAT_SELECT_NODUPLICATES.0 {
                repeatable.insert(section.0);
            }
        }
        let is_wanted = !only_functions || symbol.derived_type() == IMAGE_SYM_DTYPE_FUNCTION;
        let is_exported = symbol.storage_class() == IMAGE_SYM_CLASS_EXTERNAL;
        if is_wanted && is_exported && !repeatable.contains(&section.0) {
            names.push(String::from_utf8_lossy(symbol.name(table.strings()).ok()?).into_owned());
        }
    }
    Some(names)
}
