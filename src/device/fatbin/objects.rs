//! The tables of archives, and of ELF and PE files, read within limits that a damaged file cannot raise.

use std::ops::Range;

use object::LittleEndian as LE;
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::read::{ReadCache, ReadRef};

use super::coff;
use super::source::{BoundedReader, number};
use crate::error::{Error, Result};

const MAX_MEMBERS: usize = 500_000;
const MAX_NAME: usize = 4096;
/// The most that a header can make us allocate for a table.
pub(crate) const MAX_TABLE: u64 = 64 << 20;

pub(crate) type Elf = object::elf::FileHeader64<LE>;

/// Refuses to read more than `MAX_TABLE` bytes at once.
#[derive(Clone, Copy)]
pub(crate) struct Limited<R>(pub R);

impl<'a, R: ReadRef<'a>> ReadRef<'a> for Limited<R> {
    fn len(self) -> Result<u64, ()> {
        self.0.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        if size > MAX_TABLE { Err(()) } else { self.0.read_bytes_at(offset, size) }
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        self.0.read_bytes_at_until(range, delimiter)
    }
}

/// Each member's name and place, without the archive's own tables. `part` is where the archive is.
pub(super) fn members(
    source: &mut BoundedReader<'_>,
    part: &Range<u64>,
) -> Result<Vec<(String, Range<u64>)>> {
    let damaged = |how: String| Error::input(format!("the archive is damaged or cut short: {how}"));
    let len = part.end - part.start;
    let cache = ReadCache::new(&mut *source.stream);
    let file = Limited(cache.range(part.start, len));
    let archive = ArchiveFile::parse(file).map_err(|cause| damaged(cause.to_string()))?;
    let mut members = Vec::new();
    for member in archive.members() {
        let member = member.map_err(|cause| damaged(cause.to_string()))?;
        let (start, size) = member.file_range();
        // `#1` is what is left of a BSD header whose name has no valid length.
        let is_named = member.name().len() <= MAX_NAME && member.name() != b"#1";
        if start.saturating_add(size) > len || !is_named {
            return Err(damaged(format!("the member at offset {start} does not fit")));
        }
        if members.len() == MAX_MEMBERS {
            return Err(Error::input(format!("the archive has more than {MAX_MEMBERS} members")));
        }
        let name = String::from_utf8_lossy(&member.name()[..member.name().len().min(255)]);
        members.push((name.into_owned(), part.start + start..part.start + start + size));
    }
    Ok(members)
}

/// Where a section lies, if the `part` of the source is an ELF, PE or COFF file that has it.
pub(super) fn section(
    source: &mut BoundedReader<'_>,
    part: &Range<u64>,
    name: &str,
) -> Option<Range<u64>> {
    let cache = ReadCache::new(&mut *source.stream);
    let file = Limited(cache.range(part.start, part.end - part.start));
    let (offset, size) = elf_section(file, name)
        .or_else(|| pe_section(file, name))
        .or_else(|| coff::section(file, name))?;
    let start = part.start.checked_add(offset)?;
    Some(start..start.checked_add(size)?)
}

/// object's PE reader would add a second to every user's build, for these few numbers.
fn pe_section<'a>(file: impl ReadRef<'a>, name: &str) -> Option<(u64, u64)> {
    let dos = file.read_bytes_at(0, 64).ok().filter(|dos| dos.starts_with(b"MZ"))?;
    let at = number::<4>(dos, 60)?;
    let header = file.read_bytes_at(at, 24).ok()?;
    let table =
        file.read_bytes_at(at + 24 + number::<2>(header, 20)?, 40 * number::<2>(header, 6)?);
    // A PE image cuts names to eight bytes.
    let section =
        table.ok()?.chunks(40).find(|s| s.starts_with(&name.as_bytes()[..name.len().min(8)]))?;
    Some((number::<4>(section, 20)?, number::<4>(section, 16)?))
}

/// The offset and size of an ELF file's section.
pub(super) fn elf_section<'a>(file: impl ReadRef<'a>, name: &str) -> Option<(u64, u64)> {
    let header = Elf::parse(file).ok()?;
    let sections = header.section_headers(LE, file).ok()?;
    let names = sections.get(header.shstrndx(LE, file).ok()? as usize)?.data(LE, file).ok()?;
    // Compares in place, since finding where each damaged name ends could take very long.
    let wanted = format!("{name}\0");
    let is_wanted = |at: usize| names.get(at..).is_some_and(|n| n.starts_with(wanted.as_bytes()));
    sections.iter().find(|section| is_wanted(section.sh_name(LE) as usize))?.file_range(LE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(entries: &[(&str, &str)]) -> Result<Vec<(String, String)>> {
        let mut text = "!<arch>\n".to_owned();
        for (name, data) in entries {
            text += &format!("{name:48}{:<10}`\n{data}{}", data.len(), "\n".repeat(data.len() % 2));
        }
        let found = members(
            &mut BoundedReader::new(&mut std::io::Cursor::new(&text))?,
            &(0..text.len() as u64),
        )?;
        let data = |range: Range<u64>| text[range.start as usize..range.end as usize].to_owned();
        Ok(found.into_iter().map(|(name, range)| (name, data(range))).collect())
    }

    #[test]
    fn each_dialect_gives_the_same_members() {
        let gnu = [("/", "symbols"), ("//", "x/\nlong.o/\n"), ("a.o/", "odd"), ("/3", "even")];
        let microsoft = [("/", "1"), ("//", "x\0long.o\0"), ("a.o/", "odd"), ("/2", "even")];
        let bsd = [("#1/9", "__.SYMDEF1"), ("a.o", "odd"), ("#1/8", "long.o\0\0even")];
        for entries in [&gnu[..], &microsoft, &bsd] {
            let expected = [("a.o", "odd"), ("long.o", "even")].map(|(a, b)| (a.into(), b.into()));
            assert_eq!(read(entries).unwrap(), expected);
        }
    }

    #[test]
    fn a_name_outside_its_table_is_damage() {
        for entry in [("/9", "x"), ("#1/9", "x"), ("#1/x", "x")] {
            assert!(read(&[entry]).unwrap_err().to_string().contains("damaged"), "{entry:?}");
        }
    }
}
