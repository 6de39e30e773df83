//! The symbol table of an ELF object.

use std::collections::BTreeMap;

use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, Pod, SectionIndex, SymbolIndex, bytes_of, bytes_of_slice};

use super::{Linkage, NewNames, Symbol, SymbolKind, add_string, split_owner, text};

type Header = FileHeader64<LE>;

struct Tables<'a> {
    header: &'a Header,
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
    /// For each section in a COMDAT group, the symbol by whose name the linker tells groups apart.
    signatures: BTreeMap<usize, SymbolIndex>,
}

impl<'a> Tables<'a> {
    fn parse(object: &'a [u8]) -> object::Result<Self> {
        let header = Header::parse(object)?;
        let sections = header.sections(LE, object)?;
        let symbols = sections.symbols(LE, object, elf::SHT_SYMTAB)?;
        let mut signatures = BTreeMap::new();
        for section in sections.iter() {
            if let Some((elf::GRP_COMDAT, members)) = section.group(LE, object)? {
                let signature = SymbolIndex(section.sh_info(LE) as usize);
                for member in members {
                    signatures.insert(member.get(LE) as usize, signature);
                }
            }
        }
        Ok(Self { header, sections, symbols, signatures })
    }

    /// The signature of the COMDAT group that defines a symbol, if one does.
    fn signature_of(&self, index: SymbolIndex) -> object::Result<Option<SymbolIndex>> {
        let section = self.symbols.symbol_section(LE, self.symbols.symbol(index)?, index)?;
        Ok(section.and_then(|section| self.signatures.get(&section.0).copied()))
    }

    fn globals(&self) -> impl Iterator<Item = (SymbolIndex, &'a Sym64<LE>)> {
        self.symbols.enumerate().filter(|(_, symbol)| !symbol.is_local())
    }

    /// Without those in a COMDAT group, which the linker may drop.
    fn local_functions(&self) -> object::Result<Vec<(SymbolIndex, &'a [u8])>> {
        let mut functions = Vec::new();
        for (index, symbol) in self.symbols.enumerate() {
            let is_local_function = symbol.is_local() && symbol.st_type() == elf::STT_FUNC;
            if is_local_function && self.signature_of(index)?.is_none() {
                functions.push((index, self.symbols.symbol_name(LE, symbol)?));
            }
        }
        Ok(functions)
    }
}

/// Changes to an object's symbols. They keep their numbers and aliases come last, so no relocation
/// changes.
struct Edit<'a> {
    object: &'a [u8],
    tables: &'a Tables<'a>,
    strings: Vec<u8>,
    symbols: Vec<Sym64<LE>>,
    /// Only an object with 65,280 sections or more has this table, with an entry for each symbol.
    wide_sections: Option<Vec<u8>>,
}

impl<'a> Edit<'a> {
    fn new(object: &'a [u8], tables: &'a Tables<'a>) -> object::Result<Self> {
        let table = &tables.symbols;
        let content = |index| Ok(tables.sections.section(index)?.data(LE, object)?.to_vec());
        let wide = Some(table.shndx_section()).filter(|index| index.0 != 0);
        Ok(Self {
            object,
            tables,
            strings: content(table.string_section())?,
            symbols: table.symbols().to_vec(),
            wide_sections: wide.map(content).transpose()?,
        })
    }

    fn rename(&mut self, index: SymbolIndex, name: &str) {
        self.symbols[index.0].st_name.set(LE, add_string(&mut self.strings, name));
    }

    /// Adds `alias`, which is defined in the same section as the symbol at `index`.
    fn add(&mut self, alias: Sym64<LE>, index: SymbolIndex) {
        self.symbols.push(alias);
        if let Some(wide_sections) = &mut self.wide_sections {
            wide_sections.extend(self.tables.symbols.shndx(LE, index).unwrap_or(0).to_le_bytes());
        }
    }

    /// The tables that grow are written again at the end of the file.
    fn finish(self) -> object::Result<Vec<u8>> {
        let Tables { header, sections, symbols: table, .. } = self.tables;
        let mut result = self.object.to_vec();
        let mut replace = |index: SectionIndex, content: &[u8]| -> object::Result<()> {
            let mut section = *sections.section(index)?;
            append(&mut result, &mut section, content);
            let bytes = bytes_of(&section);
            let at = header.e_shoff(LE) as usize + index.0 * bytes.len();
            result[at..at + bytes.len()].copy_from_slice(bytes);
            Ok(())
        };
        replace(table.section(), bytes_of_slice(&self.symbols))?;
        replace(table.string_section(), &self.strings)?;
        if let Some(wide_sections) = &self.wide_sections {
            replace(table.shndx_section(), wide_sections)?;
        }
        Ok(result)
    }
}

pub(super) fn symbols(object: &[u8]) -> object::Result<Vec<Symbol>> {
    let tables = Tables::parse(object)?;
    let mut all = Vec::new();
    for (index, symbol) in tables.globals() {
        let linkage = if symbol.is_undefined(LE) {
            if symbol.is_weak() { Linkage::Optional } else { Linkage::Undefined }
        } else if tables.signature_of(index)?.is_some() {
            Linkage::Comdat
        } else if symbol.is_weak() || symbol.is_common(LE) {
            Linkage::Weak
        } else {
            Linkage::Strong
        };
        let kind = match symbol.st_type() {
            elf::STT_FUNC => SymbolKind::Function,
            elf::STT_TLS => SymbolKind::ThreadLocal,
            _ => SymbolKind::Other,
        };
        all.push(Symbol { name: text(tables.symbols.symbol_name(LE, symbol)?), linkage, kind });
    }
    Ok(all)
}

pub(super) fn renamed(object: &[u8], new_names: &NewNames<'_>) -> object::Result<Vec<u8>> {
    let tables = Tables::parse(object)?;
    let table = &tables.symbols;
    let mut edit = Edit::new(object, &tables)?;
    for (index, symbol) in tables.globals() {
        let old_name = table.symbol_name(LE, symbol)?;
        let Some(new_name) = new_names.get(old_name) else { continue };
        edit.rename(index, new_name);
        let (plain_name, suffix) = split_owner(new_name);

        // The group of a constructor's variants is named by a local symbol of its own.
        let signature = tables.signature_of(index)?;
        if let Some(signature) = signature
            && table.symbol(signature)?.is_local()
        {
            let name = text(table.symbol_name(LE, table.symbol(signature)?)?);
            edit.rename(signature, &format!("{}{suffix}", split_owner(&name).0));
        }

        if old_name == plain_name.as_bytes() && !symbol.is_undefined(LE) {
            let mut alias = *symbol;
            if signature.is_some() {
                alias.set_st_info(elf::STB_WEAK, symbol.st_type());
            }
            edit.add(alias, index);
        }
    }
    edit.finish()
}

pub(super) fn local_functions(object: &[u8]) -> object::Result<Vec<String>> {
    let functions = Tables::parse(object)?.local_functions()?;
    Ok(functions.into_iter().map(|(_, name)| text(name)).collect())
}

pub(super) fn with_aliases(object: &[u8], aliases: &NewNames<'_>) -> object::Result<Vec<u8>> {
    let tables = Tables::parse(object)?;
    let mut edit = Edit::new(object, &tables)?;
    for (index, name) in tables.local_functions()? {
        let Some(new_name) = aliases.get(name) else { continue };
        let mut alias = *tables.symbols.symbol(index)?;
        alias.st_name.set(LE, add_string(&mut edit.strings, new_name));
        alias.set_st_info(elf::STB_GLOBAL, elf::STT_FUNC);
        alias.st_other = alias.st_other.with_visibility(elf::STV_HIDDEN);
        edit.add(alias, index);
    }
    edit.finish()
}

pub(super) fn defining(names: &[String], value: u32, like: &[u8]) -> object::Result<Vec<u8>> {
    const STRINGS: u16 = 1;
    let mut header = *Header::parse(like)?;
    let mut strings = vec![0];
    let mut section = |name: &str, kind| {
        let mut section: SectionHeader64<LE> = zeroed();
        section.sh_name.set(LE, add_string(&mut strings, name));
        section.sh_type.set(LE, kind);
        section
    };
    let mut string_table = section(".strtab", elf::SHT_STRTAB);
    let mut symbol_table = section(".symtab", elf::SHT_SYMTAB);
    // Without it, GNU ld would make the program's stack executable.
    let stack_note = section(".note.GNU-stack", elf::SHT_PROGBITS);

    let mut symbols: Vec<Sym64<LE>> = vec![zeroed()];
    for name in names {
        let mut symbol: Sym64<LE> = zeroed();
        symbol.st_name.set(LE, add_string(&mut strings, name));
        symbol.set_st_info(elf::STB_GLOBAL, elf::STT_NOTYPE);
        symbol.st_shndx.set(LE, elf::SHN_ABS);
        symbol.st_value.set(LE, value.into());
        symbols.push(symbol);
    }
    symbol_table.sh_link.set(LE, STRINGS.into());
    // The number of the first symbol that is not local.
    symbol_table.sh_info.set(LE, 1);
    symbol_table.sh_entsize.set(LE, size_of::<Sym64<LE>>() as u64);
    symbol_table.sh_addralign.set(LE, 8);

    let mut object = vec![0; size_of::<Header>()];
    append(&mut object, &mut string_table, &strings);
    append(&mut object, &mut symbol_table, bytes_of_slice(&symbols));
    let sections = [zeroed(), string_table, symbol_table, stack_note];
    header.e_shoff.set(LE, object.len() as u64);
    header.e_shnum.set(LE, sections.len() as u16);
    header.e_shstrndx.set(LE, elf::SymbolSection(STRINGS));
    object.extend_from_slice(bytes_of_slice(&sections));
    object[..size_of::<Header>()].copy_from_slice(bytes_of(&header));
    Ok(object)
}

/// Puts `content` at the end of `object`, as that of `section`.
fn append(object: &mut Vec<u8>, section: &mut SectionHeader64<LE>, content: &[u8]) {
    object.resize(object.len().next_multiple_of(8), 0);
    section.sh_offset.set(LE, object.len() as u64);
    section.sh_size.set(LE, content.len() as u64);
    object.extend_from_slice(content);
}

fn zeroed<T: Pod>() -> T {
    *object::from_bytes(&[0; 64]).expect("no header of ELF is larger").0
}
