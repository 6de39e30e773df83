//! The imports and exports of a Windows program or DLL.
//!
//! object's reader takes whole sections into memory, and these tables share theirs with any amount
//! of data.

use std::ops::Range;

use super::binary::{
    Binary, Import, MAX_LIBRARIES, MAX_NAME, MAX_SYMBOLS, Sections, When, name_at, within_limit,
};
use super::nvidia::{Family, Format, LibraryName};
use crate::device::fatbin::source::{BoundedReader, number};
use crate::error::{Error, Result};

const IS_DLL: u64 = 0x2000;
const IS_CODE: u64 = 0x2000_0000;
const MAGIC_OF_64_BITS: u64 = 0x20b;
const EXPORT_DIRECTORY: usize = 0;

/// A table with a record for each DLL that the file imports from.
struct ImportTable {
    directory: usize,
    record_size: u64,
    at_name: u64,
    /// Where a record may have the address of its functions' names, in the order to try.
    at_functions: &'static [u64],
    when: When,
}

const IMPORT_TABLES: [ImportTable; 2] = [
    ImportTable {
        directory: 1,
        record_size: 20,
        at_name: 12,
        at_functions: &[0, 16],
        when: When::Start,
    },
    // What `/DELAYLOAD` makes.
    ImportTable {
        directory: 13,
        record_size: 32,
        at_name: 4,
        at_functions: &[16],
        when: When::FirstCall,
    },
];

fn damaged(how: &str) -> Error {
    super::binary::damaged(Format::Pe, how)
}

struct Image<'a, 'b> {
    source: &'a mut BoundedReader<'b>,
    /// Each section's address, and its place in the file.
    sections: Vec<(u64, Range<u64>)>,
    /// The address of each standard table, or 0.
    directories: Vec<u64>,
    is_64_bit: bool,
}

/// `None` if the file only starts like one.
pub fn read(source: &mut BoundedReader<'_>) -> Result<Option<(Binary, Sections)>> {
    let Some(start) = number::<4>(source.read(0, &mut [0; 64])?, 60) else { return Ok(None) };
    let mut buffer = [0; 24 + 240];
    let header = source.read(start, &mut buffer)?;
    if !header.starts_with(b"PE\0\0") {
        return Ok(None);
    }
    let field =
        |at: usize| number::<2>(header, at).ok_or_else(|| damaged("its header is not whole"));
    let mut binary = Binary::new(Format::Pe, field(4)? as u16, field(22)? & IS_DLL == 0);
    let is_64_bit = field(24)? == MAGIC_OF_64_BITS;
    let at_count = 24 + if is_64_bit { 108 } else { 92 };
    let directory = |index: usize| number::<4>(header, at_count + 4 + 8 * index);
    let directories = (0..field(at_count)? as usize).map_while(directory).collect();

    let mut table = vec![0; 40 * field(6)? as usize];
    if source.read(start + 24 + field(20)?, &mut table)?.len() < table.len() {
        return Err(damaged("its table of sections is not whole"));
    }
    let mut sections = Sections::default();
    let mut image = Image { source, sections: Vec::new(), directories, is_64_bit };
    for section in table.chunks(40) {
        let [address, size, offset, flags] =
            [12, 16, 20, 36].map(|at| number::<4>(section, at).unwrap_or_default());
        let range = offset..offset + size;
        if size > 0 && range.end > image.source.len {
            return Err(damaged("a section lies past its end"));
        }
        if flags & IS_CODE != 0 {
            sections.code.push(range.clone());
        } else if section.starts_with(b".rdata") || section.starts_with(b".data") {
            sections.constants.push(range.clone());
        }
        image.sections.push((address, range));
    }
    for table in &IMPORT_TABLES {
        image.read_imports(table, &mut binary)?;
    }
    image.read_exports(&mut binary)?;
    Ok(Some((binary, sections)))
}

impl Image<'_, '_> {
    fn bytes<'c>(&mut self, address: u64, buffer: &'c mut [u8]) -> Result<&'c [u8]> {
        let offset = self.sections.iter().find_map(|(start, range)| {
            let offset = range.start + address.checked_sub(*start)?;
            range.contains(&offset).then_some(offset)
        });
        self.source.read(offset.ok_or_else(|| damaged("a table is in no section"))?, buffer)
    }

    fn number<const N: usize>(&mut self, address: u64) -> Result<u64> {
        number::<N>(self.bytes(address, &mut [0; N])?, 0)
            .ok_or_else(|| damaged("a table has no end"))
    }

    /// Empty if it is too long to be one of CUDA's.
    fn name(&mut self, address: u64) -> Result<String> {
        Ok(name_at(self.bytes(address, &mut [0; MAX_NAME])?).unwrap_or_default().to_owned())
    }

    fn directory(&self, index: usize) -> Option<u64> {
        self.directories.get(index).copied().filter(|&address| address != 0)
    }

    fn read_imports(&mut self, table: &ImportTable, binary: &mut Binary) -> Result<()> {
        let Some(first) = self.directory(table.directory) else { return Ok(()) };
        let mut count = 0;
        for index in 0.. {
            within_limit(index, MAX_LIBRARIES, "libraries")?;
            let record = first + index as u64 * table.record_size;
            let library = match self.number::<4>(record + table.at_name)? {
                0 => break,
                address => self.name(address)?,
            };
            binary.need(library.clone(), table.when)?;
            if LibraryName::parse(&library, Format::Pe).is_none() {
                continue;
            }
            let mut list = 0;
            for at in table.at_functions {
                if list == 0 {
                    list = self.number::<4>(record + at)?;
                }
            }
            for name in self.functions(list, &mut count)? {
                let library = Some(library.clone());
                binary.import(Import { name, when: table.when, library, version: None })?;
            }
        }
        Ok(())
    }

    /// The names of NVIDIA's in a list of imports. `count` is of all that were read so far.
    fn functions(&mut self, mut entry: u64, count: &mut usize) -> Result<Vec<String>> {
        let mut names = Vec::new();
        loop {
            *count += 1;
            within_limit(*count, MAX_SYMBOLS, "CUDA symbols")?;
            let (value, size) = match self.is_64_bit {
                true => (self.number::<8>(entry)?, 8),
                false => (self.number::<4>(entry)?, 4),
            };
            if value == 0 {
                return Ok(names);
            }
            let is_by_number = value >> (8 * size - 1) != 0;
            if !is_by_number {
                // Two bytes of a hint come first.
                let name = self.name(value + 2)?;
                names.extend(Family::of_symbol(&name).map(|_| name));
            }
            entry += size;
        }
    }

    /// Its own name, and its symbols if it is NVIDIA's. An import names its DLL, so no others matter.
    fn read_exports(&mut self, binary: &mut Binary) -> Result<()> {
        let Some(directory) = self.directory(EXPORT_DIRECTORY) else { return Ok(()) };
        let name = match self.number::<4>(directory + 12)? {
            0 => return Ok(()),
            address => self.name(address)?,
        };
        if LibraryName::parse(&name, Format::Pe).is_some() {
            let count = self.number::<4>(directory + 24)?;
            within_limit(count as usize, MAX_SYMBOLS, "CUDA symbols")?;
            let list = self.number::<4>(directory + 32)?;
            for index in 0..count {
                let address = self.number::<4>(list + 4 * index)?;
                binary.export(self.name(address)?, None)?;
            }
        }
        binary.soname = Some(name);
        Ok(())
    }
}
