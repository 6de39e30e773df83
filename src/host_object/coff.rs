//! The symbol table of a COFF object, which is what MSVC writes.

use std::collections::BTreeSet;

use object::pe::{self, ImageFileHeader, ImageSymbol};
use object::read::coff::{CoffFile, CoffHeader, Symbol as _};
use object::read::{Object, ObjectSection};
use object::{LittleEndian as LE, U16, U32, bytes_of};

use super::{Linkage, NewNames, Symbol, SymbolKind, add_string, text};
use crate::sys::text::find;

/// The string table starts with its own size.
const SIZE_FIELD: usize = 4;

pub(super) fn symbols<Header: CoffHeader>(object: &[u8]) -> object::Result<Vec<Symbol>> {
    let file = CoffFile::<_, Header>::parse(object)?;
    let table = file.coff_symbol_table();
    let directives = file.section_by_name(".drectve").map_or(Ok(&[][..]), |one| one.data())?;
    // A section's own symbol, which says whether it may come twice, comes before those in it.
    let mut repeatable = BTreeSet::new();
    let mut all = Vec::new();
    for (index, symbol) in table.iter() {
        let section = symbol.section().map(|section| section.0);
        if symbol.has_aux_section()
            && table.aux_section(index)?.selection.0 > pe::IMAGE_COMDAT_SELECT_NODUPLICATES.0
        {
            repeatable.insert(section);
        }
        let is_weak = symbol.storage_class() == pe::IMAGE_SYM_CLASS_WEAK_EXTERNAL;
        if symbol.storage_class() != pe::IMAGE_SYM_CLASS_EXTERNAL && !is_weak {
            continue;
        }
        let name = text(symbol.name(table.strings())?);
        // A vtable names its class's destructor through such a weak symbol.
        let is_comdat = repeatable.contains(&section) || (is_weak && name.starts_with("??_E"));
        let is_undefined = symbol.section_number() == pe::IMAGE_SYM_UNDEFINED;
        // C's tentative definitions have a size, and no section.
        let is_common = is_undefined && symbol.value() != 0;
        let linkage = if is_comdat && !must_keep_name(&name, directives) {
            Linkage::Comdat
        } else if is_comdat || is_weak || is_common {
            Linkage::Weak
        } else if is_undefined {
            Linkage::Undefined
        } else {
            Linkage::Strong
        };
        let is_function = symbol.derived_type() == pe::IMAGE_SYM_DTYPE_FUNCTION;
        let kind = if is_function { SymbolKind::Function } else { SymbolKind::Other };
        all.push(Symbol { name, linkage, kind });
    }
    Ok(all)
}

/// Whether it is a literal, or belongs to the C runtime, or the linker is told of it by name.
fn must_keep_name(name: &str, directives: &[u8]) -> bool {
    name.starts_with("??_C@")
        || name.starts_with('_')
        || name.contains("__local_stdio_")
        || find(directives, name.as_bytes()).is_some()
}

/// The string table ends the file, so it can grow where it is.
pub(super) fn renamed<Header: CoffHeader>(
    object: &[u8],
    new_names: &NewNames<'_>,
) -> object::Result<Vec<u8>> {
    let header = Header::parse(object, &mut 0)?;
    let table = header.symbols(object)?;
    let symbol_at = |index: usize| {
        header.pointer_to_symbol_table() as usize + index * size_of::<Header::Symbol>()
    };
    let mut result = object.to_vec();
    let mut strings = result.split_off(symbol_at(table.len()));
    for (index, symbol) in table.iter() {
        if let Some(new_name) = new_names.get(symbol.name(table.strings())?) {
            let field = long_name(&mut strings, new_name);
            result[symbol_at(index.0)..][..field.len()].copy_from_slice(&field);
        }
    }
    append_strings(&mut result, &strings);
    Ok(result)
}

pub(super) fn defining<Header: CoffHeader>(
    names: &[String],
    value: u32,
    like: &[u8],
) -> object::Result<Vec<u8>> {
    let header = ImageFileHeader {
        machine: U16::new(LE, Header::parse(like, &mut 0)?.machine()),
        number_of_sections: U16::default(),
        time_date_stamp: U32::default(),
        pointer_to_symbol_table: U32::new(LE, size_of::<ImageFileHeader>() as u32),
        number_of_symbols: U32::new(LE, names.len() as u32),
        size_of_optional_header: U16::default(),
        characteristics: U16::default(),
    };
    let mut object = bytes_of(&header).to_vec();
    let mut strings = vec![0; SIZE_FIELD];
    for name in names {
        object.extend_from_slice(bytes_of(&ImageSymbol {
            name: long_name(&mut strings, name),
            value: U32::new(LE, value),
            section_number: U16::new(LE, pe::IMAGE_SYM_ABSOLUTE.0 as u16),
            typ: U16::default(),
            storage_class: pe::IMAGE_SYM_CLASS_EXTERNAL,
            number_of_aux_symbols: 0,
        }));
    }
    append_strings(&mut object, &strings);
    Ok(object)
}

/// Adds `name` to `strings`, and returns the field that refers to it: four zeros, and its offset.
fn long_name(strings: &mut Vec<u8>, name: &str) -> [u8; 8] {
    (u64::from(add_string(strings, name)) << 32).to_le_bytes()
}

fn append_strings(object: &mut Vec<u8>, strings: &[u8]) {
    object.extend((strings.len() as u32).to_le_bytes());
    object.extend_from_slice(&strings[SIZE_FIELD..]);
}
