//! A cubin's sections, and how each kind is joined.
//!
//! From target 100 on, a cubin has its code a second time, in a form called Mercury. That has its
//! own copy of most sections, with a prefix to their names, and they are joined in the same way.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_NOBITS, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

const MERCURY: &str = ".nv.merc";

/// The format of an attribute whose value follows it. Other formats have theirs in the header.
pub(super) const HAS_OWN_SIZE: u8 = 4;

/// Sections that each kernel has its own of.
const PER_KERNEL: [&str; 10] = [
    ".nv.capmerc.text.",
    ".nv.info.",
    ".rel.text.",
    ".rela.text.",
    ".rel.nv.constant2.",
    ".rela.nv.constant2.",
    ".nv.constant0.",
    ".nv.constant2.",
    ".text.",
    ".nv.shared.",
];
/// Sections that must be the same in every cubin that has them.
const COMMON: [&str; 12] = [
    ".note.nv.tkinfo",
    ".note.nv.cuinfo",
    ".note.nv.cuver",
    ".nv.callgraph",
    ".nv.rel.action",
    ".nv.shared.reserved.0",
    ".nv.global",
    ".nv.global.init",
    ".nv.constant3",
    ".nv.constant4",
    ".nv.constant.user",
    ".nv.constant.pic",
];
/// Sections that must be the same in every cubin once their symbols are renumbered. They put the
/// variables' addresses in the table that code reaches them by.
const ADDRESSES: [&str; 3] = [".rel.nv.constant4", ".rela.nv.constant4", ".rela.nv.constant.pic"];
/// Sections that are put end to end, or made anew.
const REBUILT: [&str; 9] = [
    "",
    ".shstrtab",
    ".strtab",
    ".symtab",
    ".nv.info",
    ".nv.compat",
    ".debug_frame",
    ".rel.debug_frame",
    ".rela.debug_frame",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Class {
    /// A prefix in `PER_KERNEL`, or else a name.
    pub base: &'static str,
    pub is_mercury: bool,
}

impl Class {
    /// The name of the section called `base` in the same form of the code.
    pub fn beside(self, base: &str) -> String {
        format!("{}{base}", if self.is_mercury { MERCURY } else { "" })
    }
}

#[derive(Clone)]
pub(super) struct Section<'a> {
    pub name: &'a str,
    pub class: Class,
    pub header: SectionHeader64<LE>,
    pub data: Vec<u8>,
    /// The earlier section that has the same bytes of the file, as both forms' variables do.
    pub overlays: Option<&'a str>,
}

impl Section<'_> {
    pub fn is_common(&self) -> bool {
        COMMON.contains(&self.class.base)
    }

    pub fn belongs_to_a_kernel(&self) -> bool {
        PER_KERNEL.contains(&self.class.base)
    }

    pub fn has_addresses(&self) -> bool {
        ADDRESSES.contains(&self.class.base)
    }

    /// Whether another cubin's section of the same name can go into this one.
    pub fn can_take(&self, other: &Self) -> bool {
        let is_equal = self.data == other.data
            && self.memory() == other.memory()
            && self.alignment() == other.alignment();
        REBUILT.contains(&self.class.base) || self.has_addresses() || (self.is_common() && is_equal)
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
pub(super) struct PartCubin<'a> {
    pub bytes: &'a [u8],
    pub header: &'a FileHeader64<LE>,
    pub sections: Vec<Section<'a>>,
}

impl<'a> PartCubin<'a> {
    /// `None` if it has a section of an unknown class.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let header = FileHeader64::<LE>::parse(bytes).ok()?;
        let table = header.sections(LE, bytes).ok()?;
        let mut sections: Vec<Section<'a>> = Vec::new();
        for &header in table.iter() {
            let name = str::from_utf8(table.section_name(LE, &header).ok()?).ok()?;
            let data = header.data(LE, bytes).ok()?.to_vec();
            let class = class_of(name)?;
            let mut overlays = None;
            if class.is_mercury && !data.is_empty() {
                let has_its_bytes =
                    |one: &&Section<'_>| one.offset() == header.sh_offset(LE) && one.data == data;
                overlays = sections.iter().find(has_its_bytes).map(|one| one.name);
            }
            sections.push(Section { name, class, header, data, overlays });
        }
        Some(Self { bytes, header, sections })
    }

    /// Whether both are for one target, in one layout.
    pub fn has_format_of(&self, other: &Self) -> bool {
        let format = |header: &FileHeader64<LE>| {
            let kind = (header.e_type(LE), header.e_version(LE), header.e_flags(LE));
            (object::bytes_of(header)[..size_of_val(&header.e_ident)].to_vec(), kind)
        };
        format(self.header) == format(other.header)
    }

    pub fn data_of(&self, name: &str) -> Option<&[u8]> {
        Some(&self.sections.iter().find(|section| section.name == name)?.data)
    }
}

fn class_of(name: &str) -> Option<Class> {
    let is_mercury = name.starts_with(MERCURY);
    let name = name.strip_prefix(MERCURY).unwrap_or(name);
    let exact = COMMON.into_iter().chain(ADDRESSES).chain(REBUILT).find(|known| *known == name);
    let base = exact.or_else(|| PER_KERNEL.into_iter().find(|prefix| name.starts_with(prefix)))?;
    Some(Class { base, is_mercury })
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
        let base = |name| class_of(name).map(|class| class.base);
        assert_eq!(base(".nv.constant2.k"), Some(".nv.constant2."));
        assert_eq!(base(".nv.merc.nv.shared.reserved.0"), Some(".nv.shared.reserved.0"));
        assert_eq!(base(".rela.nv.global.init"), None);
    }
}
