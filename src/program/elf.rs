//! The dynamic tables of an ELF executable or shared library.

use std::ffi::CStr;

use object::LittleEndian as LE;
use object::elf::{self, ProgramHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};
use object::read::{ReadRef, SymbolIndex};

use super::binary::{
    Binary, Import, MAX_LIBRARIES, RunPath, Sections, When, name_at, within_limit,
};
use super::nvidia::{Family, Format};
use crate::device::fatbin::objects::Elf;
use crate::device::fatbin::source::number;
use crate::error::{Error, Result};
use crate::host_object::stubs;

/// Where compilers put strings.
const CONSTANT_SECTIONS: [&str; 3] = [".rodata", ".lrodata", ".data"];

type Segment = ProgramHeader64<LE>;

fn damaged(how: impl std::fmt::Display) -> Error {
    super::binary::damaged(Format::Elf, how)
}

/// `None` for an object, a cubin, or a file that holds only debugging information.
pub fn read<'a>(file: impl ReadRef<'a>, len: u64) -> Result<Option<(Binary, Sections)>> {
    let start = file.read_bytes_at(0, 20).map_err(|()| damaged("its header is not whole"))?;
    let is_linked = [elf::ET_EXEC, elf::ET_DYN].map(|kind| Some(kind.0.into()));
    let machine = number::<2>(start, 18).unwrap_or_default() as u16;
    if !is_linked.contains(&number::<2>(start, 16)) || machine == elf::EM_CUDA.0 {
        return Ok(None);
    }
    if start[4] != elf::ELFCLASS64.0 {
        let unread = Some("it is a 32-bit file, whose libraries are not read");
        return Ok(Some((
            Binary { unread, ..Binary::new(Format::Elf, machine, false) },
            Sections::default(),
        )));
    }
    let header = Elf::parse(file).map_err(damaged)?;
    let segments = header.program_headers(LE, file).map_err(damaged)?;
    let table = header.sections(LE, file).map_err(damaged)?;
    let is_code = |flags: elf::SectionFlags| flags.0 & elf::SHF_EXECINSTR.0 != 0;
    if table.iter().any(|one| is_code(one.sh_flags(LE)) && one.sh_type(LE) == elf::SHT_NOBITS) {
        return Ok(None);
    }
    let loaded = Vec::from_iter(segments.iter().filter(|one| one.p_type(LE) == elf::PT_LOAD));
    if loaded.iter().any(|one| one.p_offset(LE).saturating_add(one.p_filesz(LE)) > len) {
        return Err(damaged("a segment lies past its end"));
    }

    let has_interpreter = segments.iter().any(|one| one.p_type(LE) == elf::PT_INTERP);
    let is_executable = has_interpreter || header.e_type(LE) == elf::ET_EXEC;
    let mut binary = Binary::new(Format::Elf, machine, is_executable);
    read_dynamic(file, segments, &loaded, &mut binary)?;
    let mut sections = Sections::default();
    if table.is_empty() {
        binary.unread = Some("it has no table of sections, so its symbols were not read");
        let range = |one: &&Segment| one.p_offset(LE)..one.p_offset(LE) + one.p_filesz(LE);
        sections.code = loaded.iter().map(range).collect();
        sections.constants.clone_from(&sections.code);
        return Ok(Some((binary, sections)));
    }
    read_symbols(file, &table, &mut binary)?;
    let index = header.shstrndx(LE, file).map_err(damaged)? as usize;
    let names = table.iter().nth(index).and_then(|names| names.data(LE, file).ok());
    let names = names.ok_or_else(|| damaged("the names of its sections are not inside it"))?;
    let mut lazy = None;
    for section in table.iter() {
        let Some((offset, size)) = section.file_range(LE) else { continue };
        let name = names.get(section.sh_name(LE) as usize..).and_then(name_at).unwrap_or_default();
        if is_code(section.sh_flags(LE)) {
            sections.code.push(offset..offset.saturating_add(size));
        } else if CONSTANT_SECTIONS.iter().any(|start| name.starts_with(start)) {
            sections.constants.push(offset..offset.saturating_add(size));
        } else if name == stubs::SECTION {
            lazy = Some(section);
        }
    }
    if let Some(section) = lazy {
        read_lazy(section.data(LE, file).map_err(damaged)?, &mut binary)?;
    }
    Ok(Some((binary, sections)))
}

/// The libraries and the run path, from where the loader takes them.
fn read_dynamic<'a>(
    file: impl ReadRef<'a>,
    segments: &[Segment],
    loaded: &[&Segment],
    binary: &mut Binary,
) -> Result<()> {
    let Some(segment) = segments.iter().find(|one| one.p_type(LE) == elf::PT_DYNAMIC) else {
        return Ok(());
    };
    let entries = segment.dynamic(LE, file).map_err(damaged)?.unwrap_or_default();
    let entries = entries.iter().take_while(|entry| entry.d_tag(LE) != elf::DT_NULL);
    let values = |tag| {
        entries.clone().filter(move |entry| entry.d_tag(LE) == tag).map(|entry| entry.d_val(LE))
    };
    let Some((address, size)) = values(elf::DT_STRTAB).zip(values(elf::DT_STRSZ)).next() else {
        return Ok(());
    };
    let offset = loaded.iter().find_map(|one| {
        let inside = address.checked_sub(one.p_vaddr(LE)).filter(|&at| at < one.p_filesz(LE))?;
        Some(one.p_offset(LE) + inside)
    });
    let strings = offset.and_then(|offset| file.read_bytes_at(offset, size).ok());
    let strings = strings.ok_or_else(|| damaged("its dynamic strings are not inside it"))?;
    let text = |at: u64| {
        const LONGEST: usize = 64 << 10;
        let rest = strings.get(at as usize..).map(|rest| &rest[..rest.len().min(LONGEST)]);
        let text = rest.and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
        text.map(|text| text.to_string_lossy().into_owned())
            .ok_or_else(|| damaged("a library's name or its run path has no end"))
    };

    within_limit(values(elf::DT_NEEDED).count(), MAX_LIBRARIES, "libraries")?;
    for at in values(elf::DT_NEEDED) {
        binary.need(text(at)?, When::Start)?;
    }
    binary.soname = values(elf::DT_SONAME).next().map(text).transpose()?;
    let private = values(elf::DT_RUNPATH).last();
    if let Some(at) = private.or(values(elf::DT_RPATH).last()) {
        let folders = Vec::from_iter(text(at)?.split(':').map(String::from));
        within_limit(folders.len(), MAX_LIBRARIES, "folders in its run path")?;
        binary.run_path = RunPath { folders, is_private: private.is_some() };
    }
    Ok(())
}

fn read_symbols<'a, R: ReadRef<'a>>(
    file: R,
    table: &SectionTable<'a, Elf, R>,
    binary: &mut Binary,
) -> Result<()> {
    let symbols = table.symbols(LE, file, elf::SHT_DYNSYM).map_err(damaged)?;
    if symbols.is_empty() {
        return Ok(());
    }
    // In one piece, since the table would otherwise read the file once for each name.
    let names = table.section(symbols.string_section()).and_then(|names| names.data(LE, file));
    let names = names.map_err(damaged)?;
    let versions = table.versions(LE, file).map_err(damaged)?.unwrap_or_default();
    for (index, symbol) in symbols.iter().enumerate().filter(|(_, symbol)| !symbol.is_local()) {
        let name = names.get(symbol.st_name(LE) as usize..).and_then(name_at);
        let Some(name) = name.filter(|name| Family::of_symbol(name).is_some()) else { continue };
        let index = versions.version_index(LE, SymbolIndex(index)).index();
        let found = versions.version(index).map_err(damaged)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let version = found.map(|version| text(version.name()));
        if symbol.is_undefined(LE) {
            let when = if symbol.is_weak() { When::Maybe } else { When::Start };
            let library = found.and_then(|version| version.file()).map(text);
            binary.import(Import { name: name.to_owned(), when, library, version })?;
        } else {
            binary.export(name.to_owned(), version)?;
        }
    }
    Ok(())
}

/// The list of `lazy-libs` has each library's name, its functions, and then an empty name.
/// The linker joins the lists of all groups, and may put NULs between them.
fn read_lazy(section: &[u8], binary: &mut Binary) -> Result<()> {
    let mut library: Option<String> = None;
    for name in section.split(|&byte| byte == 0).map(String::from_utf8_lossy) {
        match &library {
            _ if name.is_empty() => library = None,
            None => {
                binary.need(name.to_string(), When::FirstCall)?;
                library = Some(name.into_owned());
            }
            Some(_) => binary.import(Import {
                name: name.into_owned(),
                when: When::FirstCall,
                library: library.clone(),
                version: None,
            })?,
        }
    }
    Ok(())
}
