//! What a shared library for Linux exports.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_DYNSYM};
use object::read::elf::{FileHeader, Sym};

use super::{text, unreadable};
use crate::error::Result;

/// Each symbol that it defines, once for each of its versions, such as `GLIBC_2.38`.
pub fn exports(library: &[u8]) -> Result<Vec<(String, Option<String>)>> {
    read(library).map_err(unreadable)
}

fn read(library: &[u8]) -> object::Result<Vec<(String, Option<String>)>> {
    let sections = FileHeader64::<LE>::parse(library)?.sections(LE, library)?;
    let symbols = sections.symbols(LE, library, SHT_DYNSYM)?;
    let versions = sections.versions(LE, library)?.unwrap_or_default();
    let mut exports = Vec::new();
    for (index, symbol) in symbols.enumerate().filter(|(_, symbol)| !symbol.is_undefined(LE)) {
        let version = versions.version(versions.version_index(LE, index).index())?;
        let name = text(symbols.symbol_name(LE, symbol)?);
        exports.push((name, version.map(|version| text(version.name()))));
    }
    Ok(exports)
}
