//! Joins cubins whose kernels share nothing into one, leaving each kernel's code as it is.
//!
//! nvlink would need relocatable code, which ptxas compiles differently. The format has no
//! documentation, so anything that is not listed here is refused, and ptxas gets the whole module.

use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, PF_W, PF_X, PT_LOAD, SHT_NOBITS};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use crate::device::fatbin::source::number;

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
const JOINED: [&str; 8] = [
    "",
    ".shstrtab",
    ".strtab",
    ".symtab",
    ".nv.info",
    ".debug_frame",
    ".rel.debug_frame",
    ".rela.debug_frame",
];
/// Attributes whose value starts with a symbol's number, and those with a value that has none.
const WITH_SYMBOL: [u8; 5] = [0x0a, 0x11, 0x12, 0x23, 0x2f];
const WITHOUT_SYMBOL: [u8; 22] = [
    0x05, 0x10, 0x17, 0x1c, 0x1d, 0x1e, 0x25, 0x27, 0x28, 0x29, 0x2e, 0x31, 0x34, 0x36, 0x37, 0x39,
    0x3d, 0x3f, 0x44, 0x45, 0x55, 0x66,
];

const HEADER: usize = 64;
const SYMBOL: usize = 24;
const SEGMENT: usize = 56;

struct Section<'a> {
    name: &'a str,
    /// Its prefix in `PER_KERNEL`, or else its name.
    class: &'a str,
    header: [u8; HEADER],
    data: Vec<u8>,
    /// Set for one that takes no room in the file.
    memory: Option<u64>,
}

fn put<const N: usize>(bytes: &mut [u8], at: usize, value: u64) -> Option<()> {
    bytes.get_mut(at..at + N)?.copy_from_slice(&value.to_le_bytes()[..N]);
    Some(())
}

fn name_at(table: &[u8], at: u64) -> Option<&str> {
    std::ffi::CStr::from_bytes_until_nul(table.get(at as usize..)?).ok()?.to_str().ok()
}

/// Adds a name to a table of them, and returns where it is.
fn add_name(table: &mut Vec<u8>, name: &str) -> u64 {
    if name.is_empty() {
        return 0;
    }
    table.extend_from_slice(&[name.as_bytes(), &[0]].concat());
    (table.len() - name.len() - 1) as u64
}

fn sections(cubin: &[u8]) -> Option<Vec<Section<'_>>> {
    let table = FileHeader64::<LE>::parse(cubin).ok()?.sections(LE, cubin).ok()?;
    let section = |header: &object::elf::SectionHeader64<LE>| {
        let name = str::from_utf8(table.section_name(LE, header).ok()?).ok()?;
        let class = COMMON
            .into_iter()
            .chain(JOINED)
            .find(|known| *known == name)
            .or(PER_KERNEL.into_iter().find(|prefix| name.starts_with(prefix)))?;
        let memory = (header.sh_type(LE) == SHT_NOBITS).then(|| header.sh_size(LE));
        Some(Section {
            name,
            class,
            header: object::bytes_of(header).try_into().ok()?,
            data: header.data(LE, cubin).ok()?.to_vec(),
            memory,
        })
    };
    table.iter().map(section).collect()
}

pub(super) fn join(cubins: &[Vec<u8>]) -> Option<Vec<u8>> {
    let parts = cubins.iter().map(|cubin| sections(cubin)).collect::<Option<Vec<_>>>()?;
    // Sections keep ptxas's order of classes, which its segments rely on.
    let mut classes: Vec<&str> = Vec::new();
    for part in &parts {
        let mut next = 0;
        for section in part {
            next =
                1 + classes.iter().position(|class| *class == section.class).unwrap_or_else(|| {
                    classes.insert(next, section.class);
                    next
                });
        }
    }
    let mut index: BTreeMap<&str, u64> = BTreeMap::new();
    let mut joined: Vec<Section<'_>> = Vec::new();
    for section in classes
        .iter()
        .flat_map(|class| parts.iter().flatten().filter(move |section| section.class == *class))
    {
        if let Some(&known) = index.get(section.name) {
            let known = &joined[known as usize];
            (JOINED.contains(&section.name)
                || (COMMON.contains(&section.name)
                    && (&known.data, known.memory) == (&section.data, section.memory)))
                .then_some(())?;
        } else {
            index.insert(section.name, joined.len() as u64);
            let data =
                if COMMON.contains(&section.name) { section.data.clone() } else { Vec::new() };
            joined.push(Section { data, ..*section });
        }
    }
    let (symbols, numbers) = symbols(&parts, &index)?;
    for (part, numbers) in parts.iter().zip(&numbers) {
        let frames =
            index.get(".debug_frame").map_or(0, |&at| joined[at as usize].data.len() as u64);
        for section in part.iter().skip(1) {
            renumber(
                section,
                part,
                &mut joined[index[section.name] as usize],
                &index,
                numbers,
                frames,
            )?;
        }
    }
    let table = &mut joined[*index.get(".symtab")? as usize];
    put::<4>(&mut table.header, 44, symbols.locals)?;
    table.data = symbols.table;
    joined[*index.get(".strtab")? as usize].data = symbols.names;
    let model = cubins
        .iter()
        .zip(&parts)
        .max_by_key(|(cubin, part)| (number::<2>(cubin, 56), part.len()))?;
    write(joined, *index.get(".shstrtab")?, model.0, model.1)
}

struct Symbols {
    table: Vec<u8>,
    names: Vec<u8>,
    locals: u64,
}

/// One table, with the local symbols first; and for each part, its symbols' new numbers.
fn symbols(
    parts: &[Vec<Section<'_>>],
    index: &BTreeMap<&str, u64>,
) -> Option<(Symbols, Vec<BTreeMap<u64, u64>>)> {
    let (mut all, mut known) =
        (Symbols { table: Vec::new(), names: vec![0], locals: 0 }, BTreeMap::new());
    let mut numbers = vec![BTreeMap::new(); parts.len()];
    for wants_local in [true, false] {
        for (part, numbers) in parts.iter().zip(&mut numbers) {
            let data = |name: &str| Some(&part.iter().find(|section| section.name == name)?.data);
            for (old, symbol) in data(".symtab")?
                .chunks(SYMBOL)
                .enumerate()
                .filter(|(_, symbol)| (symbol[4] >> 4 == 0) == wants_local)
            {
                let (name, section) = (
                    name_at(data(".strtab")?, number::<4>(symbol, 0)?)?,
                    index[part.get(number::<2>(symbol, 6)? as usize)?.name],
                );
                let next = (all.table.len() / SYMBOL) as u64;
                let (new, first) = *known.entry((name, section)).or_insert((next, symbol));
                // Two parts may share a symbol only if they agree on its type, visibility and value.
                (first[4..6] == symbol[4..6] && first[8..] == symbol[8..]).then_some(())?;
                numbers.insert(old as u64, new);
                if new == next {
                    // ptxas numbers its own subroutines from 0 in each cubin.
                    let own = name
                        .strip_prefix("$__internal_")
                        .and_then(|rest| rest.split_once('_'))
                        .map(|(_, rest)| format!("$__internal_{new}_{rest}"));
                    let mut symbol = symbol.to_vec();
                    put::<4>(
                        &mut symbol,
                        0,
                        add_name(&mut all.names, own.as_deref().unwrap_or(name)),
                    )?;
                    put::<2>(&mut symbol, 6, section)?;
                    all.table.extend(symbol);
                }
            }
        }
        all.locals = if wants_local { (all.table.len() / SYMBOL) as u64 } else { all.locals };
    }
    Some((all, numbers))
}

/// Adds `section` of `part` to `joined`, with the new numbers of the sections and symbols that it
/// names. `frames` is where the part's `.debug_frame` now starts.
fn renumber(
    section: &Section<'_>,
    part: &[Section<'_>],
    joined: &mut Section<'_>,
    index: &BTreeMap<&str, u64>,
    symbols: &BTreeMap<u64, u64>,
    frames: u64,
) -> Option<()> {
    let moved = |old: u64| Some(index[part.get(old as usize)?.name]);
    let (link, info) = (number::<4>(&section.header, 40)?, number::<4>(&section.header, 44)?);
    put::<4>(&mut joined.header, 40, moved(link)?)?;
    match section.class {
        ".symtab" => {}
        // Its kernel's symbol, and above that the count of registers.
        ".text." => {
            put::<4>(&mut joined.header, 44, info & !0xff_ffff | symbols.get(&(info & 0xff_ffff))?)?
        }
        _ => put::<4>(&mut joined.header, 44, moved(info)?)?,
    }
    let (mut data, mut at) = (section.data.clone(), 0);
    let symbol =
        |data: &mut [u8], at: usize| put::<4>(data, at, *symbols.get(&number::<4>(data, at)?)?);
    let shift = |data: &mut [u8], at: usize| put::<8>(data, at, number::<8>(data, at)? + frames);
    while at < data.len() {
        at += match section.class {
            ".nv.info" | ".nv.info." if data[at] == 4 => {
                if WITH_SYMBOL.contains(data.get(at + 1)?) {
                    symbol(&mut data, at + 4)?;
                } else {
                    WITHOUT_SYMBOL.contains(&data[at + 1]).then_some(())?;
                }
                4 + number::<2>(&data, at + 2)? as usize
            }
            ".nv.info" | ".nv.info." => 4,
            // Each entry has a 64-bit length, and then all ones or the place of an earlier entry.
            ".debug_frame" => {
                (number::<4>(&data, at)? == u64::from(u32::MAX)).then_some(())?;
                if number::<8>(&data, at + 12)? != u64::MAX {
                    shift(&mut data, at + 12)?;
                }
                12 + number::<8>(&data, at + 4)? as usize
            }
            class if class.starts_with(".rel") => {
                if class.ends_with("debug_frame") {
                    shift(&mut data, at)?;
                }
                symbol(&mut data, at + 12)?;
                if class.starts_with(".rela") { 24 } else { 16 }
            }
            _ => data.len(),
        };
    }
    if !COMMON.contains(&section.class) && !section.class.ends_with("tab") {
        joined.data.extend(data);
    }
    Some(())
}

/// The file, with the header and the kinds of segment that `model` has.
fn write(
    mut sections: Vec<Section<'_>>,
    names_at: u64,
    model: &[u8],
    model_sections: &[Section<'_>],
) -> Option<Vec<u8>> {
    let mut names = vec![0];
    sections.iter_mut().try_for_each(|section| {
        put::<4>(&mut section.header, 0, add_name(&mut names, section.name))
    })?;
    sections[names_at as usize].data = names;
    let mut file = model.get(..HEADER)?.to_vec();
    for section in sections.iter_mut().skip(1) {
        file.resize(
            file.len().next_multiple_of(number::<8>(&section.header, 48)?.max(1) as usize),
            0,
        );
        put::<8>(&mut section.header, 24, file.len() as u64)?;
        put::<8>(&mut section.header, 32, section.memory.unwrap_or(section.data.len() as u64))?;
        file.extend_from_slice(&section.data);
    }
    file.resize(file.len().next_multiple_of(8), 0);
    let (table, header) = (file.len() as u64, FileHeader64::<LE>::parse(model).ok()?);
    sections.iter().for_each(|section| file.extend_from_slice(&section.header));
    let (segments, place) =
        (file.len() as u64, |section: &Section<'_>| number::<8>(&section.header, 24).unwrap_or(0));
    for segment in header.program_headers(LE, model).ok()? {
        let (mut entry, old): ([u8; SEGMENT], _) =
            (object::bytes_of(segment).try_into().ok()?, segment.file_range(LE));
        if segment.p_type(LE) != PT_LOAD || old.0 == header.e_phoff(LE) {
            put::<8>(&mut entry, 8, segments)?;
        } else {
            let is_memory =
                segment.p_flags(LE).contains(PF_W) && !segment.p_flags(LE).contains(PF_X);
            let has = |class: &str| {
                model_sections.iter().any(|old_section| {
                    old_section.class == class
                        && (old.0..old.0 + old.1).contains(&place(old_section))
                })
            };
            let members = Vec::from_iter(sections.iter().filter(|section| {
                if is_memory {
                    section.memory.is_some()
                } else {
                    section.memory.is_none() && !section.data.is_empty() && has(section.class)
                }
            }));
            let (start, last) = (place(members.first()?), members.last()?);
            let stored = if is_memory { 0 } else { place(last) + last.data.len() as u64 - start };
            let memory = members.iter().try_fold(0u64, |end, section| {
                Some(
                    end.next_multiple_of(number::<8>(&section.header, 48)?.max(1))
                        + section.memory.unwrap_or(0),
                )
            })?;
            [(8, start), (32, stored), (40, if is_memory { memory } else { stored })]
                .into_iter()
                .try_for_each(|(at, value)| put::<8>(&mut entry, at, value))?;
        }
        file.extend(entry);
    }
    (sections.len() < 0xff00).then_some(())?;
    put::<8>(&mut file, 32, segments)?;
    put::<8>(&mut file, 40, table)?;
    put::<2>(&mut file, 60, sections.len() as u64)?;
    put::<2>(&mut file, 62, names_at)?;
    Some(file)
}
