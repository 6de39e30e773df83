//! A cubin's sections, and how each kind is joined.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_NOBITS, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

/// Sections that each kernel has its own of.
const PER_KERNEL: [&str; 7] = [
    ".nv.info.",
    ".rel.text.",
    ".rela.text.",
    ".nv.constant0.",
    ".nv.constant2.",
    ".text.",
    ".nv.shared.",
];
/// Sections that must be the same in every cubin that has them.
const COMMON: [&str; 6] = [
    ".note.nv.tkinfo",
    ".note.nv.cuinfo",
    ".nv.compat",
    ".nv.callgraph",
    ".nv.rel.action",
    ".nv.shared.reserved.0",
];
/// Sections that are put end to end, or made anew.
const REBUILT: [&str; 8] = [
    "",
    ".shstrtab",
    ".strtab",
    ".symtab",
    ".nv.info",
    ".debug_frame",
    ".rel.debug_frame",
    ".rela.debug_frame",
];

#[derive(Clone)]
pub(super) struct Section<'a> {
    pub name: &'a str,
    /// Its prefix in `PER_KERNEL`, or else its name.
    pub class: &'static str,
    pub header: SectionHeader64<LE>,
    pub data: Vec<u8>,
}

impl Section<'_> {
    pub fn is_common(&self) -> bool {
        COMMON.contains(&self.name)
    }

    /// Whether another cubin's section of the same name can go into this one.
    pub fn can_take(&self, other: &Self) -> bool {
        let is_equal = self.data == other.data && self.memory() == other.memory();
        REBUILT.contains(&self.name) || (self.is_common() && is_equal)
    }

    /// Its size, if it takes room only in memory and not in the file.
    pub fn memory(&self) -> Option<u64> {
        (self.header.sh_type(LE) == SHT_NOBITS).then(|| self.header.sh_size(LE))
    }

    pub fn offset(&self) -> u64 {
        self.header.sh_offset(LE)
    }

    pub fn alignment(&self) -> u64 {
        self.header.sh_addralign(LE).max(1)
    }
}

/// One of the cubins that are joined.
pub(super) struct Part<'a> {
    pub bytes: &'a [u8],
    pub header: &'a FileHeader64<LE>,
    pub sections: Vec<Section<'a>>,
}

impl<'a> Part<'a> {
    /// `None` if it has a section of an unknown class.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let header = FileHeader64::<LE>::parse(bytes).ok()?;
        let table = header.sections(LE, bytes).ok()?;
        let mut sections = Vec::new();
        for &header in table.iter() {
            let name = str::from_utf8(table.section_name(LE, &header).ok()?).ok()?;
            let data = header.data(LE, bytes).ok()?.to_vec();
            sections.push(Section { name, class: class_of(name)?, header, data });
        }
        Some(Self { bytes, header, sections })
    }

    pub fn data_of(&self, name: &str) -> Option<&[u8]> {
        Some(&self.sections.iter().find(|section| section.name == name)?.data)
    }
}

fn class_of(name: &str) -> Option<&'static str> {
    let exact = COMMON.into_iter().chain(REBUILT).find(|known| *known == name);
    exact.or_else(|| PER_KERNEL.into_iter().find(|prefix| name.starts_with(prefix)))
}

/// A table of names, such as `.strtab`.
pub(super) struct Names(pub Vec<u8>);

impl Names {
    pub fn new() -> Self {
        Self(vec![0])
    }

    /// Returns where the name is.
    pub fn add(&mut self, name: &str) -> u32 {
        if name.is_empty() {
            return 0;
        }
        let offset = self.0.len() as u32;
        self.0.extend_from_slice(name.as_bytes());
        self.0.push(0);
        offset
    }
}

#[cfg(test)]
mod tests {
    use super::class_of;

    #[test]
    fn a_section_that_cannot_be_renumbered_has_no_class() {
        assert_eq!(class_of(".nv.constant2.k"), Some(".nv.constant2."));
        assert_eq!(class_of(".nv.shared.reserved.0"), Some(".nv.shared.reserved.0"));
        assert_eq!(class_of(".rela.nv.constant2.k"), None);
    }
}
