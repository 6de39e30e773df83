//! A cubin's sections, and how each kind is joined.
//!
//! From target 100 on, a cubin has its code a second time, in a form called Mercury. That has its
//! own copy of most sections, with a prefix to their names, and they are joined in the same way.

use std::borrow::Cow;
use std::ffi::CStr;

use object::LittleEndian as LE;
use object::elf::{ET_REL, FileHeader64, SHT_NOBITS, SectionHeader64};
use object::pod::{Pod, from_bytes_mut};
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
const COMMON: [&str; 11] = [
    ".note.nv.tkinfo",
    ".note.nv.cuinfo",
    ".note.nv.cuver",
    ".nv.rel.action",
    ".nv.shared.reserved.0",
    ".nv.global",
    ".nv.global.init",
    ".nv.constant3",
    ".nv.constant4",
    ".nv.constant.user",
    ".nv.constant.pic",
];
/// Those of them with the variables' values. Only the first cubin must have all of those.
const VALUES: [&str; 3] = [".nv.global.init", ".nv.constant3", ".nv.constant.user"];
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
/// These say who calls whom, and are made anew. Only relocatable code may have the second.
pub(super) const CALL_GRAPH: &str = ".nv.callgraph";
const PROTOTYPES: &str = ".nv.prototype";
/// Sections that only relocatable code may have, and only the cubin with the variables: shared
/// memory, and the addresses in the variables' values.
const OF_VARIABLES: [&str; 6] = [
    ".nv_debug.shared",
    ".rel.nv.global.init",
    ".rela.nv.global.init",
    ".rel.nv.constant3",
    ".rela.nv.constant3",
    ".rela.nv.constant.user",
];

/// In relocatable code, these types of section stand for `SHT_NOBITS`: global and shared memory.
const ONLY_IN_MEMORY: [u32; 2] = [0x7000_0007, 0x7000_000a];

/// In relocatable code, ptxas adds functions whose names start so, as for a division.
const SUBROUTINE: &str = "__cuda_";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Class {
    /// A prefix in `PER_KERNEL`, or else a name.
    pub base: &'static str,
    pub is_mercury: bool,
    pub is_relocatable: bool,
}

impl Class {
    /// The name of the section called `base` in the same form of the code.
    pub fn beside(self, base: &str) -> String {
        format!("{}{base}", if self.is_mercury { MERCURY } else { "" })
    }
}

#[derive(Clone)]
pub(super) struct Section<'a> {
    pub name: Cow<'a, str>,
    pub class: Class,
    pub header: SectionHeader64<LE>,
    pub data: Vec<u8>,
    /// The earlier section that has the same bytes of the file, as both forms' variables do.
    pub overlays: Option<Cow<'a, str>>,
    /// The old and the new name of the subroutine that it belongs to, if that was renamed.
    pub renamed: Option<(String, String)>,
}

impl Section<'_> {
    pub fn is_common(&self) -> bool {
        COMMON.contains(&self.class.base)
    }

    pub fn has_calls(&self) -> bool {
        [CALL_GRAPH, PROTOTYPES].contains(&self.class.base)
    }

    pub fn belongs_to_a_kernel(&self) -> bool {
        PER_KERNEL.contains(&self.class.base)
    }

    pub fn has_addresses(&self) -> bool {
        ADDRESSES.contains(&self.class.base)
    }

    /// Whether another cubin's section of the same name can go into this one.
    pub fn can_take(&self, other: &Self) -> bool {
        let has_its_bytes = self.data == other.data
            || (VALUES.contains(&self.class.base) && lacks_only_values(&other.data, &self.data));
        let is_equal = has_its_bytes
            && self.memory() == other.memory()
            && self.alignment() == other.alignment();
        let is_rebuilt = REBUILT.contains(&self.class.base) || self.has_calls();
        is_rebuilt || self.has_addresses() || (self.is_common() && is_equal)
    }

    /// Its size, if it takes room only in memory and not in the file.
    pub fn memory(&self) -> Option<u64> {
        let kind = self.header.sh_type(LE);
        let is_in_memory = self.class.is_relocatable && ONLY_IN_MEMORY.contains(&kind.0);
        (kind == SHT_NOBITS || is_in_memory).then(|| self.header.sh_size(LE))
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
        let is_relocatable = header.e_type(LE) == ET_REL;
        let mut sections: Vec<Section<'a>> = Vec::new();
        for &header in table.iter() {
            let name = str::from_utf8(table.section_name(LE, &header).ok()?).ok()?;
            let class = class_of(name, is_relocatable)?;
            let (name, data) = (Cow::from(name), Vec::new());
            let mut section = Section { name, class, header, data, overlays: None, renamed: None };
            if section.memory().is_none() {
                section.data = header.data(LE, bytes).ok()?.to_vec();
            }
            if class.is_mercury && !section.data.is_empty() {
                let has_its_bytes = |one: &&Section<'_>| {
                    one.offset() == section.offset() && one.data == section.data
                };
                section.overlays = sections.iter().find(has_its_bytes).map(|one| one.name.clone());
            }
            sections.push(section);
        }
        Some(Self { bytes, header, sections })
    }

    pub fn is_relocatable(&self) -> bool {
        self.header.e_type(LE) == ET_REL
    }

    /// Renames the subroutines that an earlier part has too. Each was fitted to its own callers.
    pub fn rename_subroutines(&mut self, earlier: &[Self]) {
        for section in self.sections.iter_mut().filter(|section| section.belongs_to_a_kernel()) {
            let Some((_, old)) = section.name.split_once(section.class.base) else { continue };
            let has_it = |part: &Self| part.data_of(&format!(".text.{old}")).is_some();
            if old.starts_with(SUBROUTINE) && earlier.iter().any(has_it) {
                let (old, new) = (old.to_owned(), format!("{old}$part{}", earlier.len()));
                section.name = section.name.replacen(&old, &new, 1).into();
                section.renamed = Some((old, new));
            }
        }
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

    /// The text at a place in `.strtab`.
    pub fn string_at(&self, offset: u32) -> Option<&str> {
        let rest = self.data_of(".strtab")?.get(offset as usize..)?;
        CStr::from_bytes_until_nul(rest).ok()?.to_str().ok()
    }
}

/// Whether `some` is `all` with zeros in places.
fn lacks_only_values(some: &[u8], all: &[u8]) -> bool {
    const ZEROS: [u8; 256] = [0; 256];
    // Whole chunks are compared quickly, even in a build script.
    let agree = |(some, all): (&[u8], &[u8])| {
        some == all || some == ZEROS || some.iter().zip(all).all(|(a, b)| a == b || *a == 0)
    };
    some.len() == all.len() && some.chunks(ZEROS.len()).zip(all.chunks(ZEROS.len())).all(agree)
}

fn class_of(name: &str, is_relocatable: bool) -> Option<Class> {
    let is_mercury = name.starts_with(MERCURY);
    let name = name.strip_prefix(MERCURY).unwrap_or(name);
    let for_linking = OF_VARIABLES.into_iter().chain([PROTOTYPES]).filter(|_| is_relocatable);
    let always = COMMON.into_iter().chain(ADDRESSES).chain(REBUILT).chain([CALL_GRAPH]);
    let mut known = always.chain(for_linking);
    let exact = known.find(|known| *known == name);
    let base = exact.or_else(|| PER_KERNEL.into_iter().find(|prefix| name.starts_with(prefix)))?;
    Some(Class { base, is_mercury, is_relocatable })
}

/// The value at the start of `bytes`, which then start after it.
pub(super) fn take<'b, T: Pod>(bytes: &mut &'b mut [u8]) -> Option<&'b mut T> {
    let (value, rest) = from_bytes_mut(std::mem::take(bytes)).ok()?;
    *bytes = rest;
    Some(value)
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
        let base = |name| class_of(name, false).map(|class| class.base);
        assert_eq!(base(".nv.constant2.k"), Some(".nv.constant2."));
        assert_eq!(base(".nv.merc.nv.shared.reserved.0"), Some(".nv.shared.reserved.0"));
        assert_eq!(base(".rela.nv.global.init"), None);
    }
}
