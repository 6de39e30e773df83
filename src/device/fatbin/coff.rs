//! The sections of a COFF object, which is what MSVC writes.

use object::pe::{AnonObjectHeaderBigobj, ImageFileHeader};
use object::read::coff::{CoffFile, CoffHeader};
use object::read::{FileKind, Object, ObjectSection, ReadRef};

/// The offset and size of a section.
pub(super) fn section<'a>(file: impl ReadRef<'a>, name: &str) -> Option<(u64, u64)> {
    match FileKind::parse(file).ok()? {
        FileKind::Coff => section_in::<ImageFileHeader>(file, name),
        FileKind::CoffBig => section_in::<AnonObjectHeaderBigobj>(file, name),
        _ => None,
    }
}

fn section_in<'a, Header: CoffHeader>(file: impl ReadRef<'a>, name: &str) -> Option<(u64, u64)> {
    CoffFile::<_, Header>::parse(file).ok()?.section_by_name(name)?.file_range()
}
