//! Joins cubins whose kernels share only variables and the driver's functions into one, leaving each kernel's code as it is.
//!
//! Relocatable cubins may also use each other's functions and variables, by name. The result is
//! again relocatable.
//!
//! nvlink takes only relocatable code, which ptxas compiles differently. And `nvlink -r` loses the
//! size of shared arrays. The format has no documentation, so anything that is not listed here is
//! refused, and ptxas gets the whole module.

mod anchors;
mod calls;
mod compat;
mod contents;
mod frames;
mod sections;
mod segments;
mod symbols;
mod write;

use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::STB_LOCAL;

use self::contents::Renumbering;
use self::sections::{Class, PartCubin, Section};
use self::symbols::{MERCURY_SYMBOLS, SymbolTable};

/// Each section's number in the joined file, by its name.
type SectionNumbers = BTreeMap<String, usize>;

/// The `common` names mean the same in every cubin: the variables and functions that each was given,
/// or in relocatable code, all that one of them defines.
pub(super) fn join(cubins: &[Vec<u8>], common: &[&str]) -> Option<Vec<u8>> {
    let mut parts = Vec::new();
    for cubin in cubins {
        let mut part = PartCubin::read(cubin)?;
        if part.is_relocatable() {
            part.rename_subroutines(&parts);
        }
        parts.push(part);
    }
    let first = parts.first()?;
    if !parts.iter().all(|part| part.has_format_of(first)) {
        return None;
    }
    let rule = if first.is_relocatable() { None } else { Some(segments::Rule::of(&parts)?) };
    let header = *first.header;
    parts.iter_mut().try_for_each(anchors::remove)?;
    let (mut sections, numbers) = lay_out(&parts)?;
    let mut table = SymbolTable::new(&parts, &numbers, common)?;

    for (part, symbols) in parts.iter().zip(&table.new_numbers) {
        let length = |name: &str| numbers.get(name).map_or(0, |&at| sections[at].data.len() as u64);
        let frames = part.sections.iter().map(|one| length(&one.class.beside(".debug_frame")));
        let frames = Vec::from_iter(frames);
        // The first section of an ELF file is empty.
        for (section, frames) in part.sections.iter().zip(frames).skip(1) {
            let renumbering = Renumbering { part, sections: &numbers, symbols, frames };
            renumbering.add(section, &mut sections[numbers[&*section.name]])?;
        }
    }
    for section in sections.iter_mut().filter(|section| section.has_calls()) {
        calls::fill(section, &parts, &mut table)?;
    }

    for (name, symbols) in [(".symtab", &table.symbols), (MERCURY_SYMBOLS, &table.mercury)] {
        let Some(&number) = numbers.get(name) else { continue };
        let last_local = symbols.iter().rposition(|symbol| symbol.st_bind() == STB_LOCAL)?;
        sections[number].header.sh_info.set(LE, last_local as u32 + 1);
        sections[number].data = object::bytes_of_slice(symbols).to_vec();
    }
    sections[*numbers.get(".strtab")?].data = table.names.0;

    write::file(sections, *numbers.get(".shstrtab")?, header, rule.as_ref())
}

/// The joined file's sections, still empty but for the common ones.
fn lay_out<'a>(parts: &[PartCubin<'a>]) -> Option<(Vec<Section<'a>>, SectionNumbers)> {
    let mut sections: Vec<Section<'a>> = Vec::new();
    let mut numbers = SectionNumbers::new();
    for class in order_of_classes(parts) {
        let all = parts.iter().flat_map(|part| &part.sections);
        for section in all.filter(|section| section.class == class) {
            if let Some(&known) = numbers.get(&*section.name) {
                if !sections[known].can_take(section) {
                    return None;
                }
                continue;
            }
            numbers.insert(section.name.to_string(), sections.len());
            let mut section = section.clone();
            if !section.is_common() {
                section.data.clear();
            }
            sections.push(section);
        }
    }
    Some((sections, numbers))
}

/// Sections keep ptxas's order of classes, since each segment is a run of them.
fn order_of_classes(parts: &[PartCubin<'_>]) -> Vec<Class> {
    let mut classes = Vec::new();
    for part in parts {
        // A class that no earlier part has goes after all that come before it in this part. One may
        // come twice: ptxas puts the reserved shared memory and the variables amid the kernels'.
        let mut next = 0;
        for section in &part.sections {
            let known = classes.iter().position(|class| *class == section.class);
            if known.is_none() {
                classes.insert(next, section.class);
            }
            next = next.max(known.unwrap_or(next) + 1);
        }
    }
    classes
}
