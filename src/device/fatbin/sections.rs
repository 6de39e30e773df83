//! The section tables of ELF and PE files.

use std::ops::Range;

use super::source::number;

const ELF64_LITTLE_ENDIAN: &[u8] = b"\x7fELF\x02\x01";
const ELF_ENTRY: u64 = 64;
/// In place of an index too large for the file's header; the first section then has it.
const ELF_ESCAPE: u64 = 0xffff;
const PE_ENTRY: u64 = 40;

/// Gives the bytes at an offset and of a length, if the file has them.
pub(super) type Fetch<'a> = &'a mut dyn FnMut(u64, u64) -> Option<Vec<u8>>;

/// A 64-bit ELF file's sections.
pub(super) struct Elf {
    pub sections: Vec<Section>,
    names: Vec<u8>,
}

/// An ELF section's header. Nothing in it is checked against the file.
pub(super) struct Section {
    name: usize,
    pub kind: u64,
    pub offset: u64,
    pub size: u64,
    pub link: usize,
    pub info: u64,
}

impl Elf {
    pub fn read(fetch: Fetch<'_>) -> Option<Self> {
        let header = fetch(0, 64).filter(|header| header.starts_with(ELF64_LITTLE_ENDIAN))?;
        let table = number::<8>(&header, 40).filter(|&offset| offset != 0)?;
        number::<2>(&header, 58).filter(|&size| size == ELF_ENTRY)?;
        let first = Section::parse(&fetch(table, ELF_ENTRY)?)?;
        let count = number::<2>(&header, 60).filter(|&count| count != 0).unwrap_or(first.size);
        let names = number::<2>(&header, 62).filter(|&index| index != ELF_ESCAPE);
        let table = fetch(table, count.checked_mul(ELF_ENTRY)?)?;
        let sections = Vec::from_iter(table.chunks(ELF_ENTRY as usize).filter_map(Section::parse));
        let names = sections.get(names.map_or(first.link, |index| index as usize))?;
        Some(Self { names: fetch(names.offset, names.size)?, sections })
    }

    pub fn name(&self, section: &Section) -> &[u8] {
        string(&self.names, section.name)
    }

    pub fn find(&self, name: &[u8]) -> Option<&Section> {
        // Compares in place, since a damaged name may have no end.
        let wanted = [name, b"\0"].concat();
        let is_named = |section: &&Section| {
            self.names.get(section.name..).is_some_and(|rest| rest.starts_with(&wanted))
        };
        self.sections.iter().find(is_named)
    }
}

impl Section {
    fn parse(entry: &[u8]) -> Option<Self> {
        Some(Self {
            name: number::<4>(entry, 0)? as usize,
            kind: number::<4>(entry, 4)?,
            offset: number::<8>(entry, 24)?,
            size: number::<8>(entry, 32)?,
            link: number::<4>(entry, 40)? as usize,
            info: number::<4>(entry, 44)?,
        })
    }
}

/// The text at `offset` in an ELF string table.
pub(super) fn string(table: &[u8], offset: usize) -> &[u8] {
    table.get(offset..).and_then(|rest| rest.split(|&byte| byte == 0).next()).unwrap_or_default()
}

/// Where a section lies, if this is an ELF or PE file that has it.
pub(super) fn locate(fetch: Fetch<'_>, name: &[u8]) -> Option<Range<u64>> {
    let (offset, size) = match Elf::read(fetch) {
        Some(elf) => elf.find(name).map(|section| (section.offset, section.size))?,
        // A PE image cuts names to eight bytes.
        None => in_pe(fetch, &name[..name.len().min(8)])?,
    };
    Some(offset..offset.checked_add(size)?)
}

fn in_pe(fetch: Fetch<'_>, name: &[u8]) -> Option<(u64, u64)> {
    let dos = fetch(0, 64).filter(|dos| dos.starts_with(b"MZ"))?;
    let at = number::<4>(&dos, 60)?;
    let header = fetch(at, 24)?;
    let table = fetch(at + 24 + number::<2>(&header, 20)?, PE_ENTRY * number::<2>(&header, 6)?)?;
    let section = table.chunks(PE_ENTRY as usize).find(|section| section.starts_with(name))?;
    Some((number::<4>(section, 20)?, number::<4>(section, 16)?))
}
