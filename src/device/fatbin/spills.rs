//! ptxas's figures for spills, from the instructions that it marks in newer cubins.

use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::read::elf::{SectionHeader, Sym};

use super::cubin::{attributes, sections};
use super::source::number;

const INFO_FRAME: u8 = 0x11;
/// Pairs of a kind of mark and the place of an instruction.
const INFO_MARKS: u8 = 0x55;
const MARK_SPILL: u64 = 1;
const STORE_LOCAL: u64 = 0x387;
const LOAD_LOCAL: u64 = 0x983;
/// The bytes that a load or a store moves, by its bits 73 to 75.
const WIDTHS: [u64; 8] = [1, 1, 2, 2, 4, 8, 16, 32];

/// In bytes.
#[derive(Default)]
pub struct Spill {
    pub function: String,
    pub stack: u64,
    pub stores: u64,
    pub loads: u64,
}

/// Whether the cubin records that ptxas was asked to print its figures.
pub fn were_printed(cubin: &[u8]) -> bool {
    let Ok(table) = sections(cubin) else { return false };
    let note = table.section_by_name(LE, b".note.nv.tkinfo");
    let text = note.and_then(|(_, note)| note.data(LE, cubin).ok()).unwrap_or_default();
    text.split(|byte| b" \0".contains(byte)).any(|word| word == b"-v")
}

/// The functions that spill. `None` if the cubin is damaged.
pub fn of_cubin(cubin: &[u8]) -> Option<Vec<Spill>> {
    let table = sections(cubin).ok()?;
    let symbols = table.symbols(LE, cubin, object::elf::SHT_SYMTAB).ok()?;
    let named = BTreeMap::from_iter(table.iter().filter_map(|section| {
        Some((table.section_name(LE, section).ok()?, section.data(LE, cubin).ok()?))
    }));
    let values = |section: &[u8], wanted: u8| {
        attributes(named.get(section).copied().unwrap_or_default())
            .filter(move |(id, _)| *id == wanted)
            .flat_map(|(_, value)| value.chunks(8))
            .filter_map(|pair| number::<4>(pair, 0).zip(number::<4>(pair, 4)))
    };
    let frames = BTreeMap::from_iter(values(b".nv.info", INFO_FRAME));
    let mut spills = BTreeMap::new();
    for (index, section) in table.enumerate() {
        let Some(name) = table.section_name(LE, section).ok()?.strip_prefix(b".text.") else {
            continue;
        };
        let code = section.data(LE, cubin).ok()?;
        let marks = Vec::from_iter(values(&[b".nv.info.", name].concat(), INFO_MARKS));
        if marks.is_empty() {
            continue;
        }
        let functions = Vec::from_iter(symbols.iter().enumerate().filter(|(_, symbol)| {
            symbol.st_type() == object::elf::STT_FUNC
                && symbol.st_shndx(LE).index() == Some(index.0 as u16)
        }));
        for (_, at) in marks.into_iter().filter(|(kind, _)| *kind == MARK_SPILL) {
            // A kernel's section ends with its own copies of the functions that it calls.
            let &(id, symbol) = functions
                .iter()
                .filter(|(_, symbol)| symbol.st_value(LE) <= at)
                .max_by_key(|(_, symbol)| symbol.st_value(LE))?;
            let name = String::from_utf8_lossy(symbols.symbol_name(LE, symbol).ok()?);
            let spill = spills.entry(id).or_insert_with(|| Spill {
                function: own_name(&name).to_owned(),
                stack: frames.get(&(id as u64)).copied().unwrap_or_default(),
                ..Spill::default()
            });
            let width = WIDTHS[number::<1>(code, at as usize + 9)? as usize >> 1 & 7];
            match number::<2>(code, at as usize)? & 0xfff {
                STORE_LOCAL => spill.stores += width,
                LOAD_LOCAL => spill.loads += width,
                _ => {}
            }
        }
    }
    Some(spills.into_values().collect())
}

/// A kernel's copy of a function is called `$kernel$function`.
fn own_name(symbol: &str) -> &str {
    let copy = symbol.strip_prefix('$').and_then(|rest| rest.split_once('$'));
    copy.map_or(symbol, |(_kernel, function)| function)
}
