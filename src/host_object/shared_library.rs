//! What a shared library for Linux is called, what it needs and what it exports.

use std::fs::File;
use std::path::Path;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Sym};
use object::{LittleEndian as LE, ReadCache, ReadRef};

use super::{text, unreadable};
use crate::error::{IoContext, Result};
use crate::sys::files::file_name;

pub struct SharedLibrary {
    /// The file that the loader looks for: its soname, or else the name that it was read by.
    pub soname: String,
    /// The sonames of the libraries that it is linked with.
    pub needed: Vec<String>,
    /// Each symbol that it defines, once for each of its versions.
    pub exports: Vec<Export>,
}

pub struct Export {
    pub name: String,
    /// Such as `GLIBC_2.38`.
    pub version: Option<String>,
    /// Whether a link takes this version. The others are kept for older programs.
    pub is_default: bool,
    /// Whether it is a function with the platform's usual calling convention.
    pub is_plain_function: bool,
}

impl SharedLibrary {
    /// Reads only its tables, since the file may take hundreds of megabytes.
    pub fn read(path: &Path) -> Result<Self> {
        let file = ReadCache::new(File::open(path).cannot("read", path)?);
        Self::parse(&file, file_name(path))
            .map_err(|cause| unreadable(cause).within(path.display()))
    }

    fn parse<'a>(file: impl ReadRef<'a>, name: &str) -> object::Result<Self> {
        let header = FileHeader64::<LE>::parse(file)?;
        let sections = header.sections(LE, file)?;
        let mut library = Self { soname: name.to_owned(), needed: Vec::new(), exports: Vec::new() };
        let dynamic = sections.dynamic_table(LE, file)?;
        for entry in &dynamic {
            match entry.tag {
                elf::DT_SONAME => library.soname = text(dynamic.string(entry)?),
                elf::DT_NEEDED => library.needed.push(text(dynamic.string(entry)?)),
                _ => {}
            }
        }

        let symbols = sections.symbols(LE, file, elf::SHT_DYNSYM)?;
        let versions = sections.versions(LE, file)?.unwrap_or_default();
        let is_aarch64 = header.e_machine(LE) == elf::EM_AARCH64;
        for (index, symbol) in symbols.enumerate().filter(|(_, symbol)| !symbol.is_undefined(LE)) {
            let version = versions.version_index(LE, index);
            let is_function = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            let is_variant = is_aarch64 && symbol.st_other.contains(elf::STO_AARCH64_VARIANT_PCS);
            library.exports.push(Export {
                name: text(symbols.symbol_name(LE, symbol)?),
                version: versions.version(version.index())?.map(|version| text(version.name())),
                is_default: !version.is_hidden(),
                is_plain_function: is_function && !is_variant,
            });
        }
        Ok(library)
    }
}
