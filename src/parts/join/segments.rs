//! A cubin's program headers, worked out from its sections by ptxas's rule.
//!
//! Each run of sections with the same permissions is a segment, and two more headers describe the
//! table itself. The rule is trusted only if it gives every part the headers that ptxas gave it.

use object::LittleEndian as LE;
use object::elf::{
    PF_R, PF_W, PF_X, PT_LOAD, ProgramFlags, ProgramHeader64, SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE,
};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use super::sections::{PartCubin, Section};

type Segment = ProgramHeader64<LE>;

pub(super) struct Rule {
    /// A part's `PT_PHDR`.
    table: Segment,
}

impl Rule {
    /// `None` if a part has other headers than the rule gives it.
    pub fn of(parts: &[PartCubin<'_>]) -> Option<Self> {
        let headers_of = |part: &PartCubin<'_>| -> Option<Vec<Segment>> {
            Some(part.header.program_headers(LE, part.bytes).ok()?.to_vec())
        };
        let rule = Self { table: *headers_of(parts.first()?)?.first()? };
        for part in parts {
            let derived = rule.headers(&part.sections, part.header.e_phoff(LE));
            if object::bytes_of_slice(&derived) != object::bytes_of_slice(&headers_of(part)?) {
                return None;
            }
        }
        Some(rule)
    }

    /// The table for a file that has it at `offset`.
    pub fn headers(&self, sections: &[Section<'_>], offset: u64) -> Vec<Segment> {
        // Mercury's sections are marked as allocated, but lie in no segment of their own.
        let is_loaded = |section: &&Section<'_>| {
            section.header.sh_flags(LE).contains(SHF_ALLOC) && !section.class.is_mercury
        };
        let loaded = Vec::from_iter(sections.iter().filter(is_loaded));
        let runs = loaded.chunk_by(|a, b| self.permissions(a) == self.permissions(b));
        let loads = Vec::from_iter(runs.filter_map(|run| self.covering(run)));

        let size = ((loads.len() + 2) * size_of::<Segment>()) as u64;
        let mut table = self.table;
        table.p_offset.set(LE, offset);
        table.p_filesz.set(LE, size);
        table.p_memsz.set(LE, size);
        let mut loaded_table = table;
        loaded_table.p_type.set(LE, PT_LOAD);
        if self.keeps_constants_with_code() {
            [vec![table], loads, vec![loaded_table]].concat()
        } else {
            [vec![table, loaded_table], loads].concat()
        }
    }

    /// So it is before target 90, where the table is executable too.
    fn keeps_constants_with_code(&self) -> bool {
        self.table.p_flags(LE).contains(PF_X)
    }

    fn permissions(&self, section: &Section<'_>) -> ProgramFlags {
        let flags = section.header.sh_flags(LE);
        if flags.contains(SHF_WRITE) {
            PF_R | PF_W
        } else if flags.contains(SHF_EXECINSTR) || self.keeps_constants_with_code() {
            PF_R | PF_X
        } else {
            PF_R
        }
    }

    /// The segment for sections with content, and then those that take room only in memory.
    fn covering(&self, run: &[&Section<'_>]) -> Option<Segment> {
        let (first, last) = (run.first()?, run.last()?);
        let end = last.offset() + last.data.len() as u64;
        let in_file = end.checked_sub(first.offset())?;
        let mut in_memory = in_file;
        for section in run {
            if let Some(size) = section.memory() {
                in_memory = in_memory.next_multiple_of(section.alignment()) + size;
            }
        }
        let mut segment = self.table;
        segment.p_type.set(LE, PT_LOAD);
        segment.p_flags.set(LE, self.permissions(first));
        segment.p_offset.set(LE, first.offset());
        segment.p_filesz.set(LE, in_file);
        segment.p_memsz.set(LE, in_memory);
        Some(segment)
    }
}
