//! Writes the joined sections as an ELF file: header, contents, section table, segment table.

use object::LittleEndian as LE;
use object::elf::{PF_W, PF_X, PT_LOAD, ProgramHeader64, SHN_LORESERVE, SymbolSection};
use object::read::elf::{FileHeader, ProgramHeader};

use super::sections::{Names, Part, Section};

const TABLE_ALIGNMENT: usize = 8;

/// The file, with the header and the kinds of segment that `model` has. The section with the
/// number `names_section` gets the names of all.
pub(super) fn file(
    mut sections: Vec<Section<'_>>,
    names_section: usize,
    model: &Part<'_>,
) -> Option<Vec<u8>> {
    // More sections than this need ELF's extended numbering.
    let count = u16::try_from(sections.len()).ok().filter(|&count| count < SHN_LORESERVE)?;
    let mut names = Names::new();
    for section in &mut sections {
        section.header.sh_name.set(LE, names.add(section.name));
    }
    sections[names_section].data = names.0;

    let mut header = *model.header;
    let mut file = vec![0; size_of_val(&header)];
    for index in 1..sections.len() {
        let (earlier, [section, ..]) = sections.split_at_mut(index) else { return None };
        section.header.sh_size.set(LE, section.memory().unwrap_or(section.data.len() as u64));
        if let Some(name) = section.overlays {
            let other = earlier.iter().find(|one| one.name == name && one.data == section.data)?;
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

    header.e_phoff.set(LE, file.len() as u64);
    for &(mut segment) in model.header.program_headers(LE, model.bytes).ok()? {
        let is_the_table =
            segment.p_type(LE) != PT_LOAD || segment.p_offset(LE) == model.header.e_phoff(LE);
        let is_memory = segment.p_flags(LE).contains(PF_W) && !segment.p_flags(LE).contains(PF_X);
        if is_the_table {
            segment.p_offset = header.e_phoff;
        } else if is_memory {
            cover_memory(&mut segment, &sections)?;
        } else {
            cover_stored(&mut segment, &sections, model)?;
        }
        file.extend_from_slice(object::bytes_of(&segment));
    }

    file[..size_of_val(&header)].copy_from_slice(object::bytes_of(&header));
    Some(file)
}

/// Makes a segment span the variables' values, and then the sections that take no room in the
/// file, such as shared memory.
fn cover_memory(segment: &mut ProgramHeader64<LE>, sections: &[Section<'_>]) -> Option<()> {
    let values = sections.iter().find(|section| section.name == ".nv.global.init");
    let first = values.or_else(|| sections.iter().find(|section| section.memory().is_some()))?;
    let after_values = sections.iter().find(|section| section.memory().is_some());
    let stored = after_values
        .map_or(first.data.len() as u64, |next| next.offset().saturating_sub(first.offset()));
    let mut size = stored;
    for section in sections {
        if let Some(memory) = section.memory() {
            size = size.next_multiple_of(section.alignment()) + memory;
        }
    }
    segment.p_offset.set(LE, first.offset());
    segment.p_filesz.set(LE, stored);
    segment.p_memsz.set(LE, size);
    Some(())
}

/// Makes a segment span every section of the classes that it holds in the model.
fn cover_stored(
    segment: &mut ProgramHeader64<LE>,
    sections: &[Section<'_>],
    model: &Part<'_>,
) -> Option<()> {
    let (start, length) = segment.file_range(LE);
    let held = model.sections.iter().filter(|old| (start..start + length).contains(&old.offset()));
    let classes = Vec::from_iter(held.filter(|old| old.overlays.is_none()).map(|old| old.class));
    let is_member =
        |section: &&Section<'_>| !section.data.is_empty() && classes.contains(&section.class);
    let first = sections.iter().find(is_member)?;
    let last = sections.iter().rfind(is_member)?;
    let size = last.offset() + last.data.len() as u64 - first.offset();
    segment.p_offset.set(LE, first.offset());
    segment.p_filesz.set(LE, size);
    segment.p_memsz.set(LE, size);
    Some(())
}
