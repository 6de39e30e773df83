//! Removes a part's anchor kernels (see `../anchors.rs`).
//!
//! Their sections and symbols become copies of ELF's empty first ones, so the others keep their numbers.

use std::collections::BTreeSet;

use object::LittleEndian as LE;
use object::elf::{Rel64, Rela64, Sym64};
use object::pod::{from_bytes_mut, slice_from_all_bytes_mut};

use super::super::anchors::{COUNT, PREFIX};
use super::contents::FIGURE_SIZE;
use super::frames;
use super::sections::{CALL_GRAPH, PartCubin, Section};
use super::symbols::symbols_of;
use crate::sys::text::contains;

/// Each kernel has an entry in `.debug_frame`, and another that this builds on.
const FRAMES_PER_KERNEL: usize = 2;

pub(super) fn remove(part: &mut PartCubin<'_>) -> Option<()> {
    let mut symbols = BTreeSet::new();
    for (number, symbol) in (0..).zip(symbols_of(part)?) {
        if is_an_anchors(part.sections.get(usize::from(symbol.st_shndx.get(LE).0))?) {
            symbols.insert(number);
        }
    }
    if symbols.is_empty() {
        return Some(());
    }

    let empty = part.sections.first()?.clone();
    for section in &mut part.sections {
        match section.class.base {
            _ if is_an_anchors(section) => *section = empty.clone(),
            ".symtab" => {
                let table = slice_from_all_bytes_mut::<Sym64<LE>>(&mut section.data).ok()?;
                for (_, symbol) in (0..).zip(table).filter(|(at, _)| symbols.contains(at)) {
                    *symbol = Sym64::default();
                }
            }
            ".nv.info" => remove_entries::<FIGURE_SIZE>(&mut section.data, 4, &symbols)?,
            CALL_GRAPH => remove_entries::<8>(&mut section.data, 0, &symbols)?,
            _ => {}
        }
    }
    for index in 0..part.sections.len() {
        if part.sections[index].class.base == ".debug_frame" {
            remove_frames(part, index, &symbols)?;
        }
    }
    Some(())
}

fn is_an_anchors(section: &Section<'_>) -> bool {
    section.belongs_to_a_kernel() && contains(&section.name, PREFIX)
}

/// Removes those entries of a table that have one of the `symbols` at `offset`.
fn remove_entries<const SIZE: usize>(
    data: &mut Vec<u8>,
    offset: usize,
    symbols: &BTreeSet<u32>,
) -> Option<()> {
    let (entries, []) = data.as_chunks::<SIZE>() else { return None };
    let mut kept = Vec::new();
    for entry in entries {
        if !symbols.contains(&u32::from_le_bytes(*entry[offset..].first_chunk()?)) {
            kept.extend_from_slice(entry);
        }
    }
    *data = kept;
    Some(())
}

/// The anchors were assembled first, so their frames are the first of the section at `index`.
fn remove_frames(part: &mut PartCubin<'_>, index: usize, symbols: &BTreeSet<u32>) -> Option<()> {
    let Section { data, class, .. } = &mut part.sections[index];
    let removed = frames::all(data)?.get(COUNT * FRAMES_PER_KERNEL)?.start;
    data.drain(..removed);
    for frame in frames::all(data)? {
        frame.follow_a_move(-(removed as i64))?;
    }

    let is_mercury = class.is_mercury;
    for section in part.sections.iter_mut().filter(|one| one.class.is_mercury == is_mercury) {
        let size = match section.class.base {
            ".rel.debug_frame" => size_of::<Rel64<LE>>(),
            ".rela.debug_frame" => size_of::<Rela64<LE>>(),
            _ => continue,
        };
        let mut kept = Vec::new();
        for entry in section.data.chunks_mut(size) {
            // Both kinds start alike.
            let (relocation, _) = from_bytes_mut::<Rel64<LE>>(entry).ok()?;
            let offset = relocation.r_offset.get(LE).checked_sub(removed as u64);
            if offset.is_none() != symbols.contains(&relocation.r_sym(LE)) {
                return None;
            }
            if let Some(offset) = offset {
                relocation.r_offset.set(LE, offset);
                kept.extend_from_slice(entry);
            }
        }
        section.data = kept;
    }
    Some(())
}
