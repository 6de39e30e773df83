//! Static libraries. We write them ourselves, since the user of a prebuilt one may have no archiver.

use object::read::archive::ArchiveFile;

use super::{Symbol, text, unreadable};
use crate::error::{Error, Result};

const HEADER_SIZE: usize = 60;
/// A header has room for such a name, and the slash that ends it.
const MAX_SHORT_NAME: usize = 15;

/// Each member's name and content.
pub fn members(archive: &[u8]) -> Result<Vec<(String, &[u8])>> {
    let mut members = Vec::new();
    for member in ArchiveFile::parse(archive).map_err(unreadable)?.members() {
        let member = member.map_err(unreadable)?;
        members.push((text(member.name()), member.data(archive).map_err(unreadable)?));
    }
    Ok(members)
}

/// The symbols of all members.
pub fn symbols(archive: &[u8]) -> Result<Vec<Symbol>> {
    let mut all = Vec::new();
    for (_, object) in members(archive)? {
        all.extend(super::symbols(object)?);
    }
    Ok(all)
}

/// The symbols that the archive's index says that it defines.
pub fn index(archive: &[u8]) -> Result<Vec<String>> {
    let symbols =
        ArchiveFile::parse(archive).and_then(|file| file.symbols()).map_err(unreadable)?;
    symbols.into_iter().flatten().map(|one| Ok(text(one.map_err(unreadable)?.name()))).collect()
}

/// An archive as GNU's `ar crsD` writes it, which Microsoft's linker reads too.
pub fn write(members: &[(String, Vec<u8>)]) -> Result<Vec<u8>> {
    let mut long_names = Vec::new();
    let mut header_names = Vec::new();
    // For each defined symbol, its name and where its member starts, counted from the first.
    let mut symbol_names = Vec::new();
    let mut starts = Vec::new();
    let mut size = 0;
    for (name, object) in members {
        if name.len() > MAX_SHORT_NAME {
            header_names.push(format!("/{}", long_names.len()));
            long_names.extend_from_slice(format!("{name}/\n").as_bytes());
        } else {
            header_names.push(format!("{name}/"));
        }
        for symbol in super::symbols(object)?.iter().filter(|symbol| symbol.is_defined()) {
            super::add_string(&mut symbol_names, &symbol.name);
            starts.push(size);
        }
        size += HEADER_SIZE + object.len().next_multiple_of(2);
    }
    symbol_names.resize(symbol_names.len().next_multiple_of(2), 0);
    long_names.resize(long_names.len().next_multiple_of(2), b'\n');

    let mut archive = object::archive::MAGIC.to_vec();
    let index_size = 4 + 4 * starts.len() + symbol_names.len();
    let names_size = if long_names.is_empty() { 0 } else { HEADER_SIZE + long_names.len() };
    let first = archive.len() + HEADER_SIZE + index_size + names_size;
    if u32::try_from(first + size).is_err() {
        return Err(Error::verify("the static library would be larger than the limit of 4 GiB")
            .help("set `compress = true`, or split the group"));
    }
    let mut index = (starts.len() as u32).to_be_bytes().to_vec();
    for start in starts {
        index.extend(((first + start) as u32).to_be_bytes());
    }
    index.extend(symbol_names);

    add(&mut archive, "/", Some("0"), &index);
    if !long_names.is_empty() {
        add(&mut archive, "//", None, &long_names);
    }
    for (name, (_, object)) in header_names.iter().zip(members) {
        add(&mut archive, name, Some("644"), object);
    }
    Ok(archive)
}

/// Adds a member. With a `mode`, its time, owner and group are 0; with none, all four are blank.
fn add(archive: &mut Vec<u8>, name: &str, mode: Option<&str>, content: &[u8]) {
    // Widths count bytes, which `format!` does not.
    let padding = " ".repeat(MAX_SHORT_NAME + 1 - name.len());
    let (zero, mode) = mode.map_or(("", ""), |mode| ("0", mode));
    let size = content.len();
    let header = format!("{name}{padding}{zero:12}{zero:6}{zero:6}{mode:8}{size:<10}`\n");
    archive.extend_from_slice(header.as_bytes());
    archive.extend_from_slice(content);
    archive.resize(archive.len().next_multiple_of(2), b'\n');
}
