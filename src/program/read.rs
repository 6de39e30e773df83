//! A file into a [`Binary`]. It reads tables and searches in pieces, never the whole file.

use std::fs::File;
use std::path::Path;

use object::read::ReadCache;

use super::binary::Binary;
use super::nvidia::LibraryName;
use super::strings::Strings;
use super::{elf, pe, runtime};
use crate::device::fatbin::objects::Limited;
use crate::device::fatbin::source::BoundedReader;
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Full,
    /// NVIDIA's libraries have up to a gigabyte, and are not searched if the name tells the release.
    AsDependency,
}

/// `None` unless it is an executable or a shared library.
pub fn binary(path: &Path, depth: Depth) -> Result<Option<Binary>> {
    // Opening a named pipe would wait for a writer.
    if !path.is_file() {
        return Ok(None);
    }
    let mut file =
        File::open(path).map_err(|cause| Error::input(format!("cannot read it: {cause}")))?;
    from_source(&mut BoundedReader::new(&mut file)?, depth)
}

pub fn from_source(source: &mut BoundedReader<'_>, depth: Depth) -> Result<Option<Binary>> {
    let len = source.len;
    let found = match source.read(0, &mut [0; 4])? {
        [0x7f, b'E', b'L', b'F'] => elf::read(Limited(&ReadCache::new(&mut *source.stream)), len)?,
        [b'M', b'Z', ..] => pe::read(source)?,
        _ => None,
    };
    let Some((mut binary, sections)) = found else { return Ok(None) };
    binary.nvidia = binary.soname.as_ref().and_then(|name| LibraryName::parse(name, binary.format));
    let is_known = |name: &LibraryName| name.cuda_major().is_some() && !name.family.is_runtime();
    if depth == Depth::Full || !binary.nvidia.as_ref().is_some_and(is_known) {
        let strings = Strings::read(source, &sections.constants, binary.format)?;
        binary.runtime = runtime::find(source, &sections.code, &binary, strings.runtime)?;
        strings.add_to(&mut binary)?;
    }
    Ok(Some(binary))
}
