//! One symbol table for all parts.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use object::LittleEndian as LE;
use object::elf::{SHN_UNDEF, STB_LOCAL, STT_SECTION, Sym64, SymbolSection};
use object::pod::slice_from_all_bytes;

use super::SectionNumbers;
use super::sections::{Names, PartCubin, Section};

/// A part's symbols' numbers in the joined table, by their old ones.
pub(super) type SymbolNumbers = BTreeMap<u32, u32>;

pub(super) const MERCURY_SYMBOLS: &str = ".nv.merc.symtab";

/// The symbols that ptxas adds to every module, for the shared memory that the driver reserves.
const RESERVED: [&str; 4] =
    ["", ".nv.reservedSmem.offset0", ".nv.reservedSmem.cap", "__nv_reservedSMEM_offset_0_alias"];

pub(super) struct SymbolTable {
    pub symbols: Vec<Sym64<LE>>,
    /// The table for Mercury. Each stands for the symbol with its number; the last symbols have none.
    pub mercury: Vec<Sym64<LE>>,
    pub names: Names,
    /// For each part.
    pub new_numbers: Vec<SymbolNumbers>,
    /// Each symbol's number, by its old name and its section. ptxas also writes symbols with
    /// neither, which differ only in `st_other`.
    known: BTreeMap<(String, usize, Option<u8>), u32>,
    /// The number of each common name that a part defines.
    defined: BTreeMap<String, u32>,
    /// The place of each prototype among the `names`.
    prototypes: BTreeMap<String, u32>,
}

impl SymbolTable {
    pub fn new(
        parts: &[PartCubin<'_>],
        sections: &SectionNumbers,
        common: &[&str],
    ) -> Option<Self> {
        let common = BTreeSet::from_iter(common.iter().copied());
        for part in parts {
            check_symbols(part, &common)?;
        }
        let mut table = Self {
            symbols: Vec::new(),
            mercury: Vec::new(),
            names: Names::new(),
            new_numbers: vec![SymbolNumbers::new(); parts.len()],
            known: BTreeMap::new(),
            defined: BTreeMap::new(),
            prototypes: BTreeMap::new(),
        };
        // ELF wants the local symbols first.
        for is_in_both in [true, false] {
            for is_local in [true, false] {
                for (index, part) in parts.iter().enumerate() {
                    table.add_some(index, part, sections, &common, (is_in_both, is_local))?;
                }
            }
        }
        for (index, part) in parts.iter().enumerate() {
            table.resolve(index, part)?;
        }
        Some(table)
    }

    /// The place of a function's type among the names.
    pub fn prototype(&mut self, text: &str) -> u32 {
        *self.prototypes.entry(text.to_owned()).or_insert_with(|| self.names.add(text))
    }

    /// Gives a part the numbers of what it uses of the others.
    fn resolve(&mut self, index: usize, part: &PartCubin<'_>) -> Option<()> {
        for (old, symbol) in (0..).zip(symbols_of(part)?) {
            if let Entry::Vacant(entry) = self.new_numbers[index].entry(old) {
                let number = *self.defined.get(name_of(symbol, part)?)?;
                let is_of_its_type = self.symbols[number as usize].st_type() == symbol.st_type();
                entry.insert(is_of_its_type.then_some(number)?);
            }
        }
        Some(())
    }

    fn add_some(
        &mut self,
        index: usize,
        part: &PartCubin<'_>,
        sections: &SectionNumbers,
        common: &BTreeSet<&str>,
        (is_in_both, is_local): (bool, bool),
    ) -> Option<()> {
        let symbols = symbols_of(part)?;
        let mercury = part.data_of(MERCURY_SYMBOLS).unwrap_or_default();
        let mercury: &[Sym64<LE>] =
            if mercury.is_empty() { &[] } else { slice_from_all_bytes(mercury).ok()? };
        for (old, symbol) in symbols.iter().enumerate() {
            let counterpart = mercury.get(old);
            if counterpart.is_some() != is_in_both || (symbol.st_bind() == STB_LOCAL) != is_local {
                continue;
            }
            let (name, section) = describe(symbol, part, sections)?;
            let is_linked = part.is_relocatable() && common.contains(name.as_str());
            if is_linked && is_undefined(symbol) {
                continue;
            }
            let new = self.add(*symbol, &name, section)?;
            if is_linked && self.defined.insert(name.clone(), new).is_some() {
                return None;
            }
            self.new_numbers[index].insert(old as u32, new);
            if let Some(&counterpart) = counterpart.filter(|_| new as usize == self.mercury.len()) {
                let (other_name, section) = describe(&counterpart, part, sections)?;
                let is_the_same = other_name == name || counterpart.st_type() == STT_SECTION;
                let counterpart =
                    is_the_same.then(|| self.moved(counterpart, &other_name, new, section))?;
                self.mercury.push(counterpart);
            }
        }
        (mercury.len() <= symbols.len()).then_some(())
    }

    /// Returns its number. `None` if an earlier part has it too, with another meaning.
    fn add(&mut self, symbol: Sym64<LE>, name: &str, section: usize) -> Option<u32> {
        let key = (name.to_owned(), section, name.is_empty().then_some(symbol.st_other.0));
        if let Some(&number) = self.known.get(&key) {
            return agree(&self.symbols[number as usize], &symbol).then_some(number);
        }
        let number = self.symbols.len() as u32;
        self.known.insert(key, number);
        let symbol = self.moved(symbol, name, number, section);
        self.symbols.push(symbol);
        Some(number)
    }

    fn moved(
        &mut self,
        mut symbol: Sym64<LE>,
        name: &str,
        number: u32,
        section: usize,
    ) -> Sym64<LE> {
        symbol.st_name.set(LE, self.names.add(&unique_name(name, number)));
        symbol.st_shndx.set(LE, SymbolSection::new(section as u32));
        symbol
    }
}

/// Symbols of one name become one. So each must lie in a function's own section, or be `common`, or
/// be left to the device link.
fn check_symbols(part: &PartCubin<'_>, common: &BTreeSet<&str>) -> Option<()> {
    for symbol in symbols_of(part)? {
        let name = name_of(symbol, part)?;
        let is_known = symbol.st_type() == STT_SECTION
            || section_of(symbol, part)?.belongs_to_a_kernel()
            || common.contains(name)
            || RESERVED.contains(&name)
            || (part.is_relocatable() && is_undefined(symbol));
        if !is_known {
            return None;
        }
    }
    Some(())
}

pub(super) fn symbols_of<'p>(part: &'p PartCubin<'_>) -> Option<&'p [Sym64<LE>]> {
    slice_from_all_bytes(part.data_of(".symtab")?).ok()
}

fn is_undefined(symbol: &Sym64<LE>) -> bool {
    symbol.st_shndx.get(LE) == SHN_UNDEF
}

fn name_of<'p>(symbol: &Sym64<LE>, part: &'p PartCubin<'_>) -> Option<&'p str> {
    part.string_at(symbol.st_name.get(LE))
}

fn section_of<'p, 'a>(symbol: &Sym64<LE>, part: &'p PartCubin<'a>) -> Option<&'p Section<'a>> {
    part.sections.get(usize::from(symbol.st_shndx.get(LE).0))
}

/// A symbol's name in the joined file, and the new number of its section.
fn describe(
    symbol: &Sym64<LE>,
    part: &PartCubin<'_>,
    sections: &SectionNumbers,
) -> Option<(String, usize)> {
    let (name, section) = (name_of(symbol, part)?, section_of(symbol, part)?);
    let name = match &section.renamed {
        Some((old, new)) => name.replacen(old, new, 1),
        None => name.to_owned(),
    };
    Some((name, sections[&*section.name]))
}

/// Whether two symbols have one type, visibility, value and size.
fn agree(first: &Sym64<LE>, second: &Sym64<LE>) -> bool {
    first.st_info == second.st_info
        && first.st_other == second.st_other
        && first.st_value.get(LE) == second.st_value.get(LE)
        && first.st_size.get(LE) == second.st_size.get(LE)
}

/// ptxas numbers its own subroutines from 0 in each cubin.
fn unique_name(name: &str, number: u32) -> String {
    match name.strip_prefix("$__internal_").and_then(|rest| rest.split_once('_')) {
        Some((_, rest)) => format!("$__internal_{number}_{rest}"),
        None => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use object::elf::SymbolOther;

    use super::*;

    #[test]
    fn parts_share_a_symbol_only_if_it_is_the_same_in_each() {
        let mut table = SymbolTable::new(&[], &SectionNumbers::new(), &[]).unwrap();
        let symbol = Sym64::<LE>::default();
        assert_eq!(table.add(symbol, "a", 1), Some(0));
        assert_eq!(table.add(symbol, "a", 2), Some(1));
        assert_eq!(table.add(symbol, "a", 1), Some(0));
        let internal = Sym64 { st_other: SymbolOther(1), ..symbol };
        assert_eq!(table.add(internal, "a", 1), None);
        assert_eq!(table.add(symbol, "", 0), Some(2));
        assert_eq!(table.add(internal, "", 0), Some(3));
    }
}
