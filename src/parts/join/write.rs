//! Writes the joined sections as an ELF file: header, contents, section table, segment table.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHN_LORESERVE, SymbolSection};

use super::sections::{Names, Section};
use super::segments;

const TABLE_ALIGNMENT: usize = 8;

/// The file, with a part's `header`. The section with the number `names_section` gets the names
/// of all. Relocatable code has no `rule`, since it has no segments.
pub(super) fn file(
    mut sections: Vec<Section<'_>>,
    names_section: usize,
    mut header: FileHeader64<LE>,
    rule: Option<&segments::Rule>,
) -> Option<Vec<u8>> {
    // More sections than this need ELF's extended numbering.
    let count = u16::try_from(sections.len()).ok().filter(|&count| count < SHN_LORESERVE)?;
    let mut names = Names::new();
    for section in &mut sections {
        section.header.sh_name.set(LE, names.add(&section.name));
    }
    sections[names_section].data = names.0;

    let mut file = vec![0; size_of_val(&header)];
    for index in 1..sections.len() {
        let (earlier, [section, ..]) = sections.split_at_mut(index) else { return None };
        section.header.sh_size.set(LE, section.memory().unwrap_or(section.data.len() as u64));
        if let Some(name) = &section.overlays {
            let other = earlier.iter().find(|one| one.name == *name && one.data == section.data)?;
            section.header.sh_offset = other.header.sh_offset;
            continue;
        }
        file.resize(file.len().next_multiple_of(section.alignment() as usize), 0);
        section.header.sh_offset.set(LE, file.len() as u64);
        file.extend_from_slice(&section.data);
    }

    file.resize(file.len().next_multiple_of(TABLE_ALIGNMENT), 0);
    header.e_shoff.set(LE, file.len() as u64);
    header.e_shnum.set(LE, count);
    header.e_shstrndx.set(LE, SymbolSection::new(names_section as u32));
    for section in &sections {
        file.extend_from_slice(object::bytes_of(&section.header));
    }

    if let Some(rule) = rule {
        let segments = rule.headers(&sections, file.len() as u64);
        header.e_phoff.set(LE, file.len() as u64);
        header.e_phnum.set(LE, segments.len() as u16);
        file.extend_from_slice(object::bytes_of_slice(&segments));
    }

    file[..size_of_val(&header)].copy_from_slice(object::bytes_of(&header));
    Some(file)
}
