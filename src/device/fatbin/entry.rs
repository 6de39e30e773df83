//! The fatbin format: a 16-byte header, then entries that each have a header and a payload.
//!
//! NVIDIA does not document it. The offsets below are those in the output of CUDA 12.0 to 13.5.

use super::source::{BoundedReader, number};
use super::{Compression, Image, Module, OtherImage, OtherKind, Payload};
use crate::arch::{Arch, ImageKind, Variant};
use crate::arch::{CudaVersion, PtxVersion};
use crate::error::{Error, Result};

/// The magic number, format version 1 and the header's own size.
pub(super) const MAGIC: &[u8] = b"\x50\xed\x55\xba\x01\x00\x10\x00";
const FILE_HEADER: u64 = 16;
/// Toolkits before 8.0 wrote shorter headers; today's have at least 64 bytes.
const MIN_ENTRY_HEADER: u64 = 48;

/// Far above real files: NVIDIA's largest libraries hold some ten thousand images.
pub(super) const MAX_IMAGES: usize = 500_000;

// Where the fields of an entry's header are.
const AT_KIND: usize = 0;
const AT_HEADER_SIZE: usize = 4;
const AT_PADDED_SIZE: usize = 8;
const AT_STORED_SIZE: usize = 16;
const AT_MINOR: usize = 24;
const AT_MAJOR: usize = 26;
const AT_TARGET: usize = 28;
const AT_FLAGS: usize = 40;
const AT_EXPANDED_SIZE: usize = 56;

const KIND_TILE_IR: u64 = 128;
const KIND_JOINED: u64 = 256;
const JOINED_MEMBER: usize = 64;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;

/// Whether the bytes at `offset` go on like a fatbin: a program may hold the magic number alone.
pub(super) fn starts_fatbin(source: &mut BoundedReader<'_>, offset: u64) -> Result<bool> {
    let mut buffer = [0; 20];
    let head = source.read(offset, &mut buffer)?;
    Ok(number::<2>(head, 18) == Some(0x0101)
        && number::<2>(head, 16).is_some_and(u64::is_power_of_two))
}

/// Reads the fatbin at `offset`, which must end by `limit`. `budget` counts images down.
pub(super) fn read(
    source: &mut BoundedReader<'_>,
    offset: u64,
    limit: u64,
    budget: &mut usize,
) -> Result<Module> {
    let mut buffer = [0; 64];
    let size = number::<8>(source.read(offset, &mut buffer[..16])?, 8);
    let end =
        size.and_then(|size| size.checked_add(offset + FILE_HEADER)).filter(|&end| end <= limit);
    let end = end.ok_or_else(|| damaged(offset, "it is cut short"))?;
    let mut module = Module { offset, size: end - offset, ..Module::default() };
    let mut at = offset + FILE_HEADER;
    while at < end {
        let header = source.read(at, &mut buffer)?;
        let entry = EntryHeader::parse(header, at, end)
            .ok_or_else(|| damaged(at, "an entry overruns it"))?;
        let count = |module: &Module| module.images.len() + module.others.len();
        let before = count(&module);
        if entry.kind == KIND_JOINED {
            joined(source, at, &entry, &mut module)?;
        } else {
            match describe(header, entry.kind, entry.payload.clone(), entry.flags) {
                Some(Entry::Image(image)) => module.images.push(image),
                Some(Entry::Other(other)) => module.others.push(other),
                None => return Err(damaged(at, "it is cut short")),
            }
        }
        *budget = budget.checked_sub((count(&module) - before).max(1)).ok_or_else(|| {
            Error::input(format!("it holds more than the limit of {MAX_IMAGES} images"))
        })?;
        at = entry.end;
    }
    Ok(module)
}

/// Where one entry's parts are.
struct EntryHeader {
    kind: u64,
    flags: u64,
    payload: Payload,
    end: u64,
}

impl EntryHeader {
    fn parse(header: &[u8], at: u64, limit: u64) -> Option<Self> {
        let header_size =
            number::<4>(header, AT_HEADER_SIZE).filter(|&size| size >= MIN_ENTRY_HEADER)?;
        let start = at + header_size;
        let padded = number::<8>(header, AT_PADDED_SIZE)?;
        let end = start.checked_add(padded).filter(|&end| end <= limit)?;
        let flags = number::<8>(header, AT_FLAGS)?;
        let (stored, expanded) = match compression(flags) {
            Compression::None => (padded, padded),
            _ => (
                number::<4>(header, AT_STORED_SIZE).filter(|&size| size <= padded)?,
                number::<8>(header, AT_EXPANDED_SIZE)?,
            ),
        };
        let payload = Payload { stored: start..start + stored, expanded, start: 0 };
        Some(Self { kind: number::<2>(header, AT_KIND)?, flags, payload, end })
    }
}

fn compression(flags: u64) -> Compression {
    match (flags & FLAG_ZSTD, flags & FLAG_LZ4) {
        (0, 0) => Compression::None,
        (0, _) => Compression::Lz4,
        _ => Compression::Zstd,
    }
}

enum Entry {
    Image(Image),
    Other(OtherImage),
}

/// Both header layouts have the version, the target and the flags in the same places.
fn describe(header: &[u8], kind: u64, payload: Payload, stored_as: u64) -> Option<Entry> {
    let minor = number::<2>(header, AT_MINOR)? as u32;
    let major = number::<2>(header, AT_MAJOR)? as u32;
    let flags = number::<8>(header, AT_FLAGS)?;
    let variant = match (flags & FLAG_SPECIFIC, flags & FLAG_FAMILY) {
        (0, 0) => Variant::Plain,
        (0, _) => Variant::Family,
        _ => Variant::Specific,
    };
    let arch = Arch::numbered(number::<4>(header, AT_TARGET)? as u32, variant);
    let size = payload.stored.end - payload.stored.start;
    let other = |kind| Some(Entry::Other(OtherImage { kind, arch, size }));
    let kind = match kind {
        1 => ImageKind::Ptx,
        2 => ImageKind::Cubin,
        8 => ImageKind::Lto,
        // Both numbers of its version are in one field, a byte each.
        KIND_TILE_IR => {
            return other(OtherKind::TileIr(CudaVersion::new(major >> 8, major & 0xff)));
        }
        _ => return other(OtherKind::Unknown(kind)),
    };
    let mut image = Image::plain(kind, arch, payload.stored.clone());
    image.ptx_version = (kind == ImageKind::Ptx).then_some(PtxVersion::new(major, minor));
    image.new_abi = kind == ImageKind::Cubin && (major, minor) >= (1, 8);
    image.compression = compression(stored_as);
    image.uncompressed_size = payload.expanded;
    image.payload = payload;
    Some(Entry::Image(image))
}

/// An entry made by `--concat`: one compressed payload, and a header that lists its members.
fn joined(
    source: &mut BoundedReader<'_>,
    at: u64,
    entry: &EntryHeader,
    module: &mut Module,
) -> Result<()> {
    let fault = || damaged(at, "a joined entry contradicts itself");
    let mut buffer = [0; JOINED_MEMBER];
    let count = number::<4>(source.read(at + 64, &mut buffer[..4])?, 0).ok_or_else(fault)?;
    let Payload { stored, expanded, .. } = &entry.payload;
    let mut member = at + 72;
    for _ in 0..count.min(MAX_IMAGES as u64 + 1) {
        let header = source.read(member, &mut buffer)?;
        let field = |offset: usize| number::<4>(header, offset).ok_or_else(fault);
        let kind = field(0)? & 0xffff;
        let start = field(4)?;
        let size = field(8)?;
        member += member_header_size(source, member, header)?.ok_or_else(fault)?;
        if start + size > *expanded || member > stored.start {
            return Err(fault());
        }
        let payload = Payload { start, ..entry.payload.clone() };
        let share = |whole: u64| whole.saturating_mul(size) / (*expanded).max(1);
        match describe(header, kind, payload, entry.flags).ok_or_else(fault)? {
            Entry::Image(image) => module.images.push(Image {
                concatenated: true,
                size: share(image.size),
                uncompressed_size: size,
                ..image
            }),
            Entry::Other(other) => {
                module.others.push(OtherImage { size: share(other.size), ..other });
            }
        }
    }
    Ok(())
}

/// A member's header does not state its size. It ends after its name and its options, which are
/// each given as an offset and a length. `None` if the file ends first.
fn member_header_size(
    source: &mut BoundedReader<'_>,
    member: u64,
    header: &[u8],
) -> Result<Option<u64>> {
    const AT_OPTIONS: usize = 20;
    const AT_NAME: usize = 32;
    let Some(name_end) = end_of_text(header, AT_NAME) else { return Ok(None) };
    let mut size = name_end.max(JOINED_MEMBER as u64);
    if let Some(options @ 1..) = number::<4>(header, AT_OPTIONS) {
        let mut buffer = [0; 8];
        let place = source.read(member + options, &mut buffer)?;
        let Some(options_end) = end_of_text(place, 0) else { return Ok(None) };
        size = size.max(options_end);
    }
    Ok(Some(size.next_multiple_of(8)))
}

/// The end of the text, with its NUL, whose offset and length stand at `at`. It is 0 for no text.
fn end_of_text(bytes: &[u8], at: usize) -> Option<u64> {
    let offset = number::<4>(bytes, at)?;
    let length = number::<4>(bytes, at + 4)?;
    Some(if offset == 0 { 0 } else { offset + length + 1 })
}

fn damaged(offset: u64, how: &str) -> Error {
    Error::input(format!("the fatbin at offset {offset} is damaged: {how}"))
        .help("rebuild or download the file again")
}
