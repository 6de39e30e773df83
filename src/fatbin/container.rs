//! Finds the fatbins inside other files.
//!
//! One scan for the magic number serves every format, and also finds a plain `include_bytes!`.
//! Archives and ELF are parsed only to learn member names and which section a fatbin is in.

use std::ops::Range;

use memchr::memmem::Finder;
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, ReadCache, ReadRef};

use super::source::{Source, number};
use super::{Image, Inventory, Module, PLACEHOLDER, cubin, entry, malformed, ptx};
use crate::arch::ImageKind;
use crate::error::Result;

const CHUNK: usize = 128 << 10;
const MAX_MEMBERS: usize = 500_000;
/// Bounds what `object` may allocate for an archive's names or an ELF file's section table.
const MAX_TABLE: u64 = 64 << 20;
/// A lone cubin is read whole.
const MAX_CUBIN: u64 = 1 << 30;

pub(super) fn read(mut source: Source<'_>) -> Result<Inventory> {
    let mut buffer = vec![0; CHUNK];
    let len = source.len;
    let head = source.read(0, &mut buffer)?;
    let lone = |image: Image| {
        let module = Module { size: len, images: vec![image], ..Module::default() };
        Ok(Inventory { modules: vec![module], placeholder: false })
    };
    if cubin::is_cubin(head) {
        if len > MAX_CUBIN {
            return Err(malformed("it is a cubin above the limit of 1 GiB"));
        }
        return lone(cubin::image(source.read(0, &mut vec![0; len as usize])?)?);
    }
    if let Some((version, arch)) = ptx::header(head) {
        return lone(Image {
            ptx_version: Some(version),
            ..Image::plain(ImageKind::Ptx, arch, 0..len)
        });
    }
    if head.starts_with(b"!<thin>\n") {
        return Err(
            malformed("a thin archive only names its objects").help("inspect those instead")
        );
    }
    let parts = match head.starts_with(b"!<arch>\n") {
        true => members(&mut source)?,
        false => vec![(None, 0..len)],
    };
    let mut scan = Scan { source, buffer, found: Inventory::default(), budget: entry::MAX_IMAGES };
    for (member, range) in parts {
        let first = scan.found.modules.len();
        scan.range(range.clone())?;
        let new = &mut scan.found.modules[first..];
        if new.is_empty() {
            continue;
        }
        let relocatable = section(&mut scan.source, &range, b"__nv_relfatbin");
        // An archive's objects may each have several such sections, so only a whole file counts.
        let registered =
            member.is_none().then(|| section(&mut scan.source, &range, b".nv_fatbin")).flatten();
        for module in new {
            module.member.clone_from(&member);
            module.relocatable = relocatable.as_ref().is_some_and(|r| r.contains(&module.offset));
            module.in_data = !module.relocatable
                && registered.as_ref().is_some_and(|r| !r.contains(&module.offset));
        }
    }
    Ok(scan.found)
}

struct Scan<'a> {
    source: Source<'a>,
    buffer: Vec<u8>,
    found: Inventory,
    budget: usize,
}

impl Scan<'_> {
    fn range(&mut self, range: Range<u64>) -> Result<()> {
        let (magic, placeholder) = (Finder::new(entry::MAGIC), Finder::new(PLACEHOLDER));
        let mut at = range.start;
        // Fatbins usually follow each other, so the window is small after a hit and then grows.
        let mut window = 256;
        while at < range.end {
            let wanted = (range.end - at).min(window as u64) as usize;
            let chunk = self.source.read(at, &mut self.buffer[..wanted])?;
            let hit = magic.find(chunk);
            self.found.placeholder |=
                placeholder.find(&chunk[..hit.unwrap_or(chunk.len())]).is_some();
            let Some(hit) = hit else {
                if chunk.len() < window {
                    break;
                }
                at += (window - PLACEHOLDER.len()) as u64;
                window = (window * 4).min(CHUNK);
                continue;
            };
            at += hit as u64;
            window = 256;
            if at == 0 || entry::starts_fatbin(&mut self.source, at)? {
                let module = entry::read(&mut self.source, at, range.end, &mut self.budget)?;
                at += module.size;
                self.found.modules.extend((!module.images.is_empty()).then_some(module));
            } else {
                at += entry::MAGIC.len() as u64;
                self.budget = self
                    .budget
                    .checked_sub(1)
                    .ok_or_else(|| malformed("it holds too many false fatbin headers"))?;
            }
        }
        Ok(())
    }
}

/// A file as `object` reads it, but refusing any large read that a lying header asks for.
#[derive(Clone, Copy)]
struct Bounded<R>(R);

impl<'a, R: ReadRef<'a>> ReadRef<'a> for Bounded<R> {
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

type Part = (Option<String>, Range<u64>);

fn members(source: &mut Source<'_>) -> Result<Vec<Part>> {
    let fault = |cause: object::Error| malformed(format!("the archive is damaged: {cause}"));
    let len = source.len;
    let cache = ReadCache::new(&mut *source.stream);
    let mut parts = Vec::new();
    for member in ArchiveFile::parse(Bounded(&cache)).map_err(fault)?.members() {
        let member = member.map_err(fault)?;
        let (start, size) = member.file_range();
        if start.saturating_add(size) > len || parts.len() == MAX_MEMBERS {
            return Err(malformed(format!(
                "the archive is cut short or too long at offset {start}"
            )));
        }
        let name = String::from_utf8_lossy(&member.name()[..member.name().len().min(255)]);
        // An rlib's metadata repeats the bytes of its statics.
        if name != "lib.rmeta" {
            parts.push((Some(name.into_owned()), start..start + size));
        }
    }
    Ok(parts)
}

/// Where a section lies, if `range` is an ELF or PE file that has it.
fn section(source: &mut Source<'_>, range: &Range<u64>, name: &[u8]) -> Option<Range<u64>> {
    let cache = ReadCache::new(&mut *source.stream);
    let data = Bounded(cache.range(range.start, range.end - range.start));
    let (offset, size) = match object::elf::FileHeader64::<LittleEndian>::parse(data) {
        Ok(header) => {
            let sections = header.sections(LittleEndian, data).ok()?;
            sections.section_by_name(LittleEndian, name)?.1.file_range(LittleEndian)?
        }
        Err(_) => pe_section(data, &name[..8])?,
    };
    let start = range.start.checked_add(offset)?;
    Some(start..start.checked_add(size)?)
}

/// The offset and size of a section in a PE image, where names are cut to eight bytes.
fn pe_section<'a>(data: impl ReadRef<'a>, name: &[u8]) -> Option<(u64, u64)> {
    let dos = data.read_bytes_at(0, 64).ok().filter(|dos| dos.starts_with(b"MZ"))?;
    let at = number::<4>(dos, 60)?;
    let header = data.read_bytes_at(at, 24).ok()?;
    let table =
        data.read_bytes_at(at + 24 + number::<2>(header, 20)?, 40 * number::<2>(header, 6)?);
    let section = table.ok()?.chunks(40).find(|section| section.starts_with(name))?;
    Some((number::<4>(section, 20)?, number::<4>(section, 16)?))
}
