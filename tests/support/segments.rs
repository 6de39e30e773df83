//! A cubin's program headers, in a form that does not depend on the order of its kernels.

use std::collections::BTreeSet;

use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection};

/// Each header's type, permissions and alignment, and the sections that lie wholly inside it.
pub fn segments(cubin: &[u8]) -> Vec<String> {
    let file = ElfFile64::<LE>::parse(cubin).unwrap();
    let describe = |segment: &object::elf::ProgramHeader64<LE>| {
        let (start, length) = segment.file_range(LE);
        let mut names = BTreeSet::new();
        let mut needed = length;
        for section in file.sections().filter(|section| section.size() > 0) {
            let at = section.elf_section_header().sh_offset(LE);
            let is_inside = match section.file_range() {
                Some(_) => start <= at && at + section.size() <= start + length,
                // It takes room only in memory, after the segment's bytes.
                None => segment.p_flags(LE).contains(object::elf::PF_W),
            };
            if is_inside {
                names.insert(section.name().unwrap());
                needed += if section.file_range().is_none() { section.size() } else { 0 };
            }
        }
        assert!(segment.p_memsz(LE) >= needed, "{names:?}");
        let (kind, flags) = (segment.p_type(LE), segment.p_flags(LE));
        format!("{kind:?} {flags:?} {} {names:?}", segment.p_align(LE))
    };
    file.elf_program_headers().iter().map(describe).collect()
}
