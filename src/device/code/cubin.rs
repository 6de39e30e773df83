//! Hashes the functions of a cubin.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use object::LittleEndian as LE;
use object::elf::{Rel64, Rela64, SHF_WRITE};
use object::read::elf::{SectionHeader, Sym, SymbolTable};

use super::functions::{Function, neutral, with_callees};
use crate::device::fatbin::cubin::{MAX_WORK, attributes, sections};
use crate::device::fatbin::objects::Elf;
use crate::device::fatbin::source::number;
use crate::sys::digest::Digest;

/// In bytes, on target 70 and later.
const INSTRUCTION_SIZE: usize = 16;
/// The constant bank that holds the addresses of variables and strings.
const ADDRESS_BANK: u64 = 4;
/// The bits of an offset that number a slot. An address takes eight bytes, and an instruction may
/// read just its upper half.
const SLOT_MASK: u64 = 0xfff8;

/// Attributes that say nothing of the kernel itself. Two hold the numbers of symbols, for the bank
/// of its parameters and for its callees, and the others describe the toolkit.
const INCIDENTAL_ATTRIBUTES: [u8; 6] = [0x0a, 0x0f, 0x37, 0x5a, 0x5f, 0x66];

/// By symbol, for every function that is a kernel or is called like one.
pub fn of_cubin(bytes: &[u8]) -> Option<BTreeMap<String, Digest>> {
    let mut cubin = Cubin::parse(bytes)?;
    let slots = BTreeMap::from_iter(cubin.relocations(".nv.constant4")?);
    let names =
        Vec::from_iter(cubin.sections.keys().filter_map(|&name| name.strip_prefix(".text.")));
    let mut functions = BTreeMap::new();
    for name in names {
        functions.insert(name.to_owned(), cubin.function(name, &slots)?);
    }
    Some(with_callees(&functions))
}

struct Cubin<'a> {
    sections: BTreeMap<&'a str, &'a [u8]>,
    symbols: SymbolTable<'a, Elf>,
    /// How many more bytes may be read. A damaged file's tables can name the same ones many times.
    budget: usize,
}

impl<'a> Cubin<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let table = sections(bytes).ok()?;
        let symbols = table.symbols(LE, bytes, object::elf::SHT_SYMTAB).ok()?;
        let mut sections = BTreeMap::new();
        let mut budget = MAX_WORK + 2 * bytes.len();
        for section in table.iter() {
            let name = str::from_utf8(table.section_name(LE, section).ok()?).ok()?;
            // Variables are no code, and a relocatable cubin gives their size without their bytes.
            let is_variables = section.sh_flags.get(LE).0 & SHF_WRITE.0 != 0;
            let data = if is_variables { &[] } else { section.data(LE, bytes).ok()? };
            budget = budget.checked_sub(name.len() + data.len())?;
            sections.insert(name, data);
        }
        Some(Self { sections, symbols, budget })
    }

    /// Empty if there is none of that name.
    fn section(&self, name: &str) -> &'a [u8] {
        self.sections.get(name).copied().unwrap_or_default()
    }

    /// Each place in a section that the loader fills with an address, and the symbol of that address.
    fn relocations(&mut self, section: &str) -> Option<Vec<(u64, String)>> {
        let plain = self.section(&format!(".rel{section}")).chunks(size_of::<Rel64<LE>>());
        let with_addend = self.section(&format!(".rela{section}")).chunks(size_of::<Rela64<LE>>());
        let mut found = Vec::new();
        for entry in plain.chain(with_addend) {
            // Both kinds start with the same fields.
            let (relocation, _) = object::from_bytes::<Rel64<LE>>(entry).ok()?;
            let symbol = self.symbols.iter().nth(relocation.r_sym(LE) as usize)?;
            let name = symbol.name(LE, self.symbols.strings()).ok()?;
            self.budget = self.budget.checked_sub(name.len())?;
            found.push((relocation.r_offset.get(LE), String::from_utf8_lossy(name).into_owned()));
        }
        Some(found)
    }

    /// `slots` has the symbol at each offset of the address bank.
    fn function(&mut self, name: &str, slots: &BTreeMap<u64, String>) -> Option<Function> {
        let section = format!(".text.{name}");
        let mut references = BTreeSet::new();
        let mut uses = BTreeSet::new();
        for (at, symbol) in self.relocations(&section)? {
            references.insert(format!("{at} {}", neutral(&symbol)));
            uses.insert(symbol);
        }
        // A slot's number depends on the module's other kernels, so its symbol counts instead.
        let mut code = Cow::from(self.section(&section));
        for SlotUse { at, symbol, without_slot } in slot_uses(&code, slots) {
            code.to_mut().splice(at..at + 8, without_slot.to_le_bytes());
            references.insert(format!("{at} {}", neutral(symbol)));
        }
        // This is where ptxas puts the numbers that do not fit in an instruction.
        let constants = self.section(&format!(".nv.constant2.{name}"));
        // A cluster's size, for one, changes what a launch does and no instruction.
        let attributes = attributes(self.section(&format!(".nv.info.{name}")))
            .filter(|(id, _)| !INCIDENTAL_ATTRIBUTES.contains(id))
            .map(|(id, value)| [&[id], value].concat());
        let hashes = [
            Digest::of(code),
            Digest::of(constants),
            Digest::of_all(references),
            Digest::of_all(BTreeSet::from_iter(attributes)),
        ];
        Some(Function { hash: Digest::of_all(hashes), uses })
    }
}

/// An instruction that holds the number of a slot of the address bank.
struct SlotUse<'a> {
    at: usize,
    symbol: &'a str,
    /// Its first eight bytes, with that number cleared.
    without_slot: u64,
}

fn slot_uses<'a>(code: &[u8], slots: &'a BTreeMap<u64, String>) -> Vec<SlotUse<'a>> {
    let mut found = Vec::new();
    if slots.is_empty() {
        return found;
    }
    for reader in (0..code.len()).step_by(INSTRUCTION_SIZE) {
        if !Instruction::at(code, reader).reads_address_bank() {
            continue;
        }
        let (at, shift) = offset_field(code, reader);
        let Instruction(bits) = Instruction::at(code, at);
        if let Some(symbol) = slots.get(&(bits >> shift & SLOT_MASK)) {
            found.push(SlotUse { at, symbol, without_slot: bits & !(SLOT_MASK << shift) });
        }
    }
    found
}

/// Where the offset is that the instruction at `reader` reads from: an instruction, and a bit in it.
fn offset_field(code: &[u8], reader: usize) -> (usize, u32) {
    const LOAD_CONSTANT: u64 = 0xb82;
    const LOAD_UNIFORM: u64 = 0x7ac;
    const NO_REGISTER: u64 = 0xff;
    const MAX_LOOK_BACK: usize = 256;
    let instruction = Instruction::at(code, reader);
    let register = instruction.source_register();
    match instruction.opcode() {
        // The offset is in a register, which an earlier instruction has set.
        LOAD_CONSTANT if register != NO_REGISTER => {
            let mut earlier = (0..reader).step_by(INSTRUCTION_SIZE).rev().take(MAX_LOOK_BACK);
            let setter = earlier.find(|&at| Instruction::at(code, at).moves_number_to(register));
            (setter.unwrap_or(reader), 32)
        }
        LOAD_UNIFORM => (reader, 37),
        _ => (reader, 38),
    }
}

/// The first 64 bits of an instruction.
#[derive(Clone, Copy)]
struct Instruction(u64);

impl Instruction {
    fn at(code: &[u8], at: usize) -> Self {
        Self(number::<8>(code, at).unwrap_or_default())
    }

    fn opcode(self) -> u64 {
        self.0 & 0xfff
    }

    fn source_register(self) -> u64 {
        self.0 >> 24 & 0xff
    }

    fn reads_address_bank(self) -> bool {
        // The opcode's top bits give the kinds of its operands.
        let has_constant_operand = matches!(self.opcode() >> 9, 3 | 5);
        let bank = self.0 >> 54 & 0x1f;
        has_constant_operand && bank == ADDRESS_BANK
    }

    fn moves_number_to(self, register: u64) -> bool {
        const MOVES_OF_A_NUMBER: [u64; 4] = [0x802, 0x424, 0x431, 0x435];
        let destination = self.0 >> 16 & 0xff;
        MOVES_OF_A_NUMBER.contains(&self.opcode()) && destination == register
    }
}
