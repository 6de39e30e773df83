//! Gives a part's sections the new numbers of the sections and symbols that they name.

use std::collections::BTreeSet;

use object::elf::{Rel64, Rela64, STT_SECTION};
use object::pod::slice_from_all_bytes_mut;
use object::{LittleEndian as LE, U16, U32};

use super::sections::{HAS_OWN_SIZE, PartCubin, Section, take};
use super::symbols::{SymbolNumbers, symbols_of};
use super::{SectionNumbers, compat, frames};

/// Attributes whose value starts with a symbol's number, and those with a value that has none.
const WITH_SYMBOL: [u8; 5] = [0x0a, 0x11, 0x12, 0x23, 0x2f];
const WITHOUT_SYMBOL: [u8; 24] = [
    0x05, 0x10, 0x17, 0x1c, 0x1d, 0x1e, 0x25, 0x27, 0x28, 0x29, 0x2e, 0x31, 0x34, 0x36, 0x37, 0x39,
    0x3d, 0x3f, 0x44, 0x45, 0x46, 0x55, 0x5a, 0x66,
];

/// Attributes that are flags or small numbers, which lie in their headers.
const SMALL: [u8; 17] = [
    0x04, 0x19, 0x1b, 0x2a, 0x2b, 0x30, 0x35, 0x38, 0x3e, 0x4a, 0x4c, 0x50, 0x54, 0x5b, 0x5f, 0x6b,
    0x6d,
];

/// The attribute of a function that lists the symbols which it takes from other modules or the driver.
const EXTERNS: u8 = 0x0f;
/// Each function has this attribute. A module with no kernel repeats it after its figures.
const MERCURY_VERSION: u8 = 0x5f;
/// The bytes of a figure in `.nv.info`, such as a function's registers.
pub(super) const FIGURE_SIZE: usize = 12;

/// In the `sh_info` of a kernel's code, these bits name its symbol. The rest count its registers.
const SYMBOL_BITS: u32 = 0xff_ffff;

pub(super) struct Renumbering<'r, 'a> {
    pub part: &'r PartCubin<'a>,
    pub sections: &'r SectionNumbers,
    pub symbols: &'r SymbolNumbers,
    /// Where the part's `.debug_frame` starts in the joined one, in the section's form of the code.
    pub frames: u64,
}

impl Renumbering<'_, '_> {
    /// Adds one of the part's sections to the joined section of its name.
    pub fn add(&self, section: &Section<'_>, joined: &mut Section<'_>) -> Option<()> {
        joined.header.sh_link.set(LE, self.section(section.header.sh_link.get(LE))?);
        let info = section.header.sh_info.get(LE);
        let info = match section.class.base {
            // The symbol table is made anew.
            ".symtab" => return Some(()),
            ".text." | ".nv.capmerc.text." => {
                (info & !SYMBOL_BITS) | self.symbol(info & SYMBOL_BITS)?
            }
            _ => self.section(info)?,
        };
        joined.header.sh_info.set(LE, info);

        let mut data = section.data.clone();
        match section.class.base {
            ".strtab" | ".shstrtab" => return Some(()),
            _ if section.is_common() || section.has_calls() => return Some(()),
            ".nv.info" => {
                let whole = data.len() - data.len() % FIGURE_SIZE;
                if self.part.is_relocatable() && matches!(data[whole..], [_, MERCURY_VERSION, _, _])
                {
                    data.truncate(whole);
                }
                self.attributes(&mut data, false)?;
            }
            ".nv.info." => self.attributes(&mut data, true)?,
            ".nv.compat" if !joined.data.is_empty() => return compat::add(&mut joined.data, &data),
            ".nv.capmerc.text." => self.capsule(&mut data)?,
            ".debug_frame" => self.frame_entries(section, &mut data)?,
            ".rel.debug_frame" => self.relocations(&mut data, self.frames)?,
            ".rela.debug_frame" => self.relocations_with_addends(&mut data, self.frames)?,
            base if base.starts_with(".rel.") => self.relocations(&mut data, 0)?,
            base if base.starts_with(".rela.") => self.relocations_with_addends(&mut data, 0)?,
            _ => {}
        }
        if section.has_addresses() && !joined.data.is_empty() {
            return (joined.data == data).then_some(());
        }
        joined.data.extend(data);
        Some(())
    }

    fn section(&self, old: u32) -> Option<u32> {
        Some(self.sections[&*self.part.sections.get(old as usize)?.name] as u32)
    }

    fn symbol(&self, old: u32) -> Option<u32> {
        self.symbols.get(&old).copied()
    }

    /// A kernel in Mercury starts with the number of the section that has its machine code.
    fn capsule(&self, mut data: &mut [u8]) -> Option<()> {
        let code = take::<U32<LE>>(&mut data)?;
        let old = self.part.sections.get(code.get(LE) as usize)?;
        code.set(LE, self.section(code.get(LE)).filter(|_| old.class.base == ".text.")?);
        Some(())
    }

    /// Each attribute has a format, a kind, and then a value or the size of one. One with no symbol
    /// is known only in a kernel's own section: elsewhere it would speak for the whole module.
    fn attributes(&self, mut rest: &mut [u8], are_a_kernels: bool) -> Option<()> {
        while !rest.is_empty() {
            let has_own_size = *take::<u8>(&mut rest)? == HAS_OWN_SIZE;
            let kind = *take::<u8>(&mut rest)?;
            let size = take::<U16<LE>>(&mut rest)?.get(LE);
            let mut value = rest.split_off_mut(..if has_own_size { size.into() } else { 0 })?;
            let known = if has_own_size { &WITHOUT_SYMBOL[..] } else { &SMALL };
            if WITH_SYMBOL.contains(&kind) {
                let symbol = take::<U32<LE>>(&mut value)?;
                symbol.set(LE, self.symbol(symbol.get(LE))?);
            } else if kind == EXTERNS {
                for symbol in slice_from_all_bytes_mut::<U32<LE>>(value).ok()? {
                    symbol.set(LE, self.symbol(symbol.get(LE))?);
                }
            } else if !are_a_kernels || !known.contains(&kind) {
                return None;
            }
        }
        Some(())
    }

    fn frame_entries(&self, section: &Section<'_>, data: &mut [u8]) -> Option<()> {
        // In relocatable code, an earlier entry's place may be a relocation's addend instead.
        let relocations = self.part.data_of(&section.class.beside(".rela.debug_frame"));
        let relocations = relocations.filter(|_| self.part.is_relocatable()).unwrap_or_default();
        let patched = BTreeSet::from_iter(
            relocations
                .chunks(size_of::<Rela64<LE>>())
                .filter_map(|entry| Some(u64::from_le_bytes(*entry.first_chunk()?))),
        );
        for frame in frames::all(data)? {
            if !patched.contains(&frame.field()) {
                frame.follow_a_move(self.frames as i64)?;
            }
        }
        Some(())
    }

    /// `shift` is how far the bytes that they patch have moved.
    fn relocations(&self, data: &mut [u8], shift: u64) -> Option<()> {
        for entry in slice_from_all_bytes_mut::<Rel64<LE>>(data).ok()? {
            entry.r_offset.set(LE, entry.r_offset.get(LE) + shift);
            entry.set_r_info(LE, self.symbol(entry.r_sym(LE))?, entry.r_type(LE));
        }
        Some(())
    }

    fn relocations_with_addends(&self, data: &mut [u8], shift: u64) -> Option<()> {
        const IS_MIPS: bool = false;
        for entry in slice_from_all_bytes_mut::<Rela64<LE>>(data).ok()? {
            entry.r_offset.set(LE, entry.r_offset.get(LE) + shift);
            let old = entry.r_sym(LE, IS_MIPS);
            // A frame names an earlier one by its place in their section.
            if self.part.is_relocatable()
                && symbols_of(self.part)?.get(old as usize)?.st_type() == STT_SECTION
            {
                entry.r_addend.set(LE, entry.r_addend.get(LE) + shift as i64);
            }
            let symbol = self.symbol(old)?;
            entry.set_r_info(LE, IS_MIPS, symbol, entry.r_type(LE, IS_MIPS));
        }
        Some(())
    }
}
