//! Cubins: ELF files whose `.nv.*` sections hold lists of attributes.

use std::collections::BTreeMap;
use std::ops::Range;

use object::LittleEndian as LE;
use object::read::ReadRef;
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};

use super::Image;
use super::objects::{Elf, elf_section};
use super::source::number;
use super::stack;
use crate::arch::{Arch, CudaVersion, ImageKind, Variant};
use crate::error::{Error, Result};
use crate::sys::text::{after_each, number_after};

/// The ABI version of the ELF layout that came with CUDA 12.8.
const NEW_ABI: u8 = 8;
const SYMBOL_IS_KERNEL: u8 = 0x10;
/// Real cubins stay far below this; it bounds what overlapping names and sections can cost.
pub(in crate::device) const MAX_WORK: usize = 256 << 20;

const UNBOUNDED_STACK: u64 = u32::MAX as u64;

// The ids of attributes.
const COMPAT_SPECIFIC: u8 = 0x09;
const INFO_MAX_THREADS: u8 = 0x05;
const INFO_REQUIRED_THREADS: u8 = 0x10;
const INFO_STACK: u8 = 0x12;
const INFO_PARAMETER: u8 = 0x17;
const INFO_PARAMETER_BYTES: u8 = 0x19;
const INFO_REGISTERS: u8 = 0x2f;
const INFO_WIDE_PARAMETER: u8 = 0x45;
const INFO_BARRIERS: u8 = 0x4c;

/// What one kernel uses on one target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelInfo {
    /// Its symbol.
    pub name: String,
    /// Registers per thread.
    pub registers: u64,
    /// Static shared memory, in bytes.
    pub shared: u64,
    /// Stack per thread, in bytes; `None` if recursion or `alloca` leaves it without a bound.
    pub stack: Option<u64>,
    /// The size of each parameter, in bytes.
    pub parameters: Vec<u64>,
    /// The size of all its parameters, with the padding between them.
    pub parameter_bytes: u64,
    /// The most threads in a block, if its launch bounds say.
    pub max_threads: Option<u64>,
    /// How many of a block's barriers it uses.
    pub barriers: u64,
    /// The size of its machine code, in bytes.
    pub code_size: u64,
    /// Whether its symbol is known only inside its module, as that of a `static` kernel is.
    pub is_local: bool,
}

pub(super) fn is_cubin(head: &[u8]) -> bool {
    // A cubin that is cut inside its header still counts, so that it is reported as damaged.
    let machine = number::<2>(head, std::mem::offset_of!(Elf, e_machine));
    head.starts_with(&object::elf::ELFMAG) && machine == Some(object::elf::EM_CUDA.0.into())
}

fn has_new_abi(header: &Elf) -> bool {
    header.e_ident.abi_version >= NEW_ABI
}

/// The target's number, such as 90, and whether the header marks it as an `a` target.
fn target(header: &Elf) -> (u32, bool) {
    let flags = header.e_flags.get(LE).0;
    if has_new_abi(header) {
        (flags >> 8 & 0xff, flags & 0x8 != 0)
    } else {
        (flags & 0xff, flags & 0x800 != 0)
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("the cubin is damaged or cut short: {cause}"))
}

fn too_large() -> Error {
    Error::input("the cubin's tables overlap or are too large")
}

pub(in crate::device) fn sections(data: &[u8]) -> Result<SectionTable<'_, Elf>> {
    Elf::parse(data).and_then(|header| header.sections(LE, data)).map_err(damaged)
}

/// Describes a lone cubin.
pub(super) fn image(data: &[u8]) -> Result<Image> {
    let sections = sections(data)?;
    let header = Elf::parse(data).map_err(damaged)?;
    // The program headers come last in the file, so a cut takes them first.
    let is_whole = header.program_headers(LE, data).is_ok();
    if sections.is_empty() || !is_whole {
        return Err(damaged("its tables are not inside it"));
    }
    let content = |name: &str| {
        let bytes =
            elf_section(data, name).and_then(|(at, size)| data.read_bytes_at(at, size).ok());
        bytes.unwrap_or_default()
    };
    let (target, is_marked_specific) = target(header);
    let is_specific = |(id, value): (u8, &[u8])| id == COMPAT_SPECIFIC && value.first() == Some(&1);
    // Only the recorded ptxas command tells a family target from a plain one.
    let family = format!("-arch sm_{target}f");
    let variant = if is_marked_specific || attributes(content(".nv.compat")).any(is_specific) {
        Variant::Specific
    } else if after_each(content(".note.nv.tkinfo"), family.as_bytes()).next().is_some() {
        Variant::Family
    } else {
        Variant::Plain
    };
    let arch = Arch::numbered(target, variant);
    Ok(Image {
        new_abi: has_new_abi(header),
        release: release(data),
        ..Image::plain(ImageKind::Cubin, arch, 0..data.len() as u64)
    })
}

/// The toolkit that made a cubin. The older layout has it as the ELF version, and the newer in a note.
pub fn release(data: &[u8]) -> Option<CudaVersion> {
    let (header, _) = object::from_bytes::<Elf>(data).ok()?;
    if !has_new_abi(header) {
        let version = header.e_version.get(LE);
        return (20..200).contains(&version).then(|| CudaVersion::new(version / 10, version % 10));
    }
    let (at, size) = elf_section(data, ".note.nv.tkinfo")?;
    let note = String::from_utf8_lossy(data.read_bytes_at(at, size).ok()?);
    number_after(&note, "release ")?.parse().ok()
}

/// The kernels of a cubin, sorted by symbol.
pub fn kernels(data: &[u8]) -> Result<Vec<KernelInfo>> {
    let sections = sections(data)?;
    // Names and sections count against a budget as they are read, with a little for each record.
    let mut budget = MAX_WORK;
    let mut spend = |bytes: usize| -> Result<()> {
        budget = budget.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    };
    let mut named = Vec::new();
    for section in sections.iter() {
        let name = sections.section_name(LE, section).map_err(damaged)?;
        spend(name.len() + 64)?;
        named.push((name, section));
    }
    let named = first_of_each(named);
    let section = |prefix: &str, name: &[u8]| {
        named.get([prefix.as_bytes(), name].concat().as_slice()).copied()
    };
    let info = |prefix: &str, name: &[u8]| {
        section(prefix, name).and_then(|section| section.data(LE, data).ok()).unwrap_or_default()
    };
    // Each attribute of the whole module is a function's symbol number, then a value.
    let per_function =
        first_of_each(attributes(info(".nv.info", b"")).filter_map(|(id, value)| {
            Some(((id, number::<4>(value, 0)?), number::<4>(value, 4)?))
        }));

    let symbols = sections.symbols(LE, data, object::elf::SHT_SYMTAB).map_err(damaged)?;
    let mut kernels = Vec::new();
    for (index, symbol) in symbols.iter().enumerate() {
        if symbol.st_other().0 & SYMBOL_IS_KERNEL == 0 || symbol.is_undefined(LE) {
            continue;
        }
        let name = symbols.symbol_name(LE, symbol).map_err(damaged)?;
        let info = info(".nv.info.", name);
        spend(name.len() + info.len() + 128)?;
        let fact = |id: u8| per_function.get(&(id, index as u64)).copied();
        let own =
            |ids: &[u8]| attributes(info).find(|(id, _)| ids.contains(id)).map(|(_, value)| value);
        let code = section(".text.", name);
        // The older layout keeps these two in the header of the code's section.
        let old_registers = code.map(|code| u64::from(code.sh_info(LE) >> 24));
        let old_barriers = code.map(|code| code.sh_flags.get(LE).0 >> 20 & 0x1f);
        let barriers = own(&[INFO_BARRIERS]).and_then(|value| number::<1>(value, 0));
        let stack = fact(INFO_STACK).unwrap_or_default();
        kernels.push(KernelInfo {
            name: String::from_utf8_lossy(name).into_owned(),
            registers: fact(INFO_REGISTERS).or(old_registers).unwrap_or_default(),
            shared: section(".nv.shared.", name).map_or(0, |section| section.sh_size(LE)),
            stack: (stack != UNBOUNDED_STACK).then_some(stack),
            parameters: parameters(info),
            parameter_bytes: own(&[INFO_PARAMETER_BYTES])
                .and_then(|value| number::<2>(value, 0))
                .unwrap_or_default(),
            max_threads: own(&[INFO_MAX_THREADS, INFO_REQUIRED_THREADS]).and_then(block_size),
            barriers: barriers.or(old_barriers).unwrap_or_default(),
            code_size: code.map_or(0, |code| code.sh_size(LE)),
            is_local: symbol.st_bind() == object::elf::STB_LOCAL,
        });
    }
    kernels.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(kernels)
}

/// Corrects the stack of those of the cubin's `kernels` for which ptxas recorded only a part.
pub(super) fn find_unbounded_stacks(data: &[u8], kernels: &mut [KernelInfo]) -> Result<()> {
    // Targets before 70 have other instructions. Only the older layout has them.
    let header = Elf::parse(data).map_err(damaged)?;
    let (target, _) = target(header);
    if !has_new_abi(header) && target < 70 {
        return Ok(());
    }
    let sections = sections(data)?;
    let symbols = sections.symbols(LE, data, object::elf::SHT_SYMTAB).map_err(damaged)?;
    let mut entries = Vec::new();
    let mut callees: BTreeMap<usize, Vec<Range<usize>>> = BTreeMap::new();
    for (index, symbol) in symbols.enumerate() {
        let Ok(Some(section)) = symbols.symbol_section(LE, symbol, index) else { continue };
        if symbol.st_other().0 & SYMBOL_IS_KERNEL != 0 {
            entries.push((symbol, section));
        } else if symbol.st_type() == object::elf::STT_FUNC {
            let start = symbol.st_value(LE) as usize;
            let end = start.saturating_add(symbol.st_size(LE) as usize);
            callees.entry(section.0).or_default().push(start..end);
        }
    }
    let mut budget = MAX_WORK + 2 * data.len();
    for (symbol, section) in entries {
        let code = sections.section(section).and_then(|section| section.data(LE, data));
        let code = code.map_err(damaged)?;
        let callees = callees.remove(&section.0).unwrap_or_default();
        let work = callees.iter().map(|place| place.len().min(code.len())).sum::<usize>();
        budget = budget.checked_sub(code.len() + work).ok_or_else(too_large)?;
        if stack::is_unbounded(code, &callees) {
            let name = symbols.symbol_name(LE, symbol).map_err(damaged)?;
            if let Ok(at) = kernels.binary_search_by(|kernel| kernel.name.as_bytes().cmp(name)) {
                kernels[at].stack = None;
            }
        }
    }
    Ok(())
}

/// The threads in a block, from its three dimensions.
fn block_size(value: &[u8]) -> Option<u64> {
    let [x, y, z] = [0, 4, 8].map(|at| number::<4>(value, at));
    x?.checked_mul(y?)?.checked_mul(z?)
}

/// The size of each parameter, in the order of their numbers.
fn parameters(info: &[u8]) -> Vec<u64> {
    let parameter = |(id, value): (u8, &[u8])| match id {
        INFO_PARAMETER => Some((number::<2>(value, 4)?, number::<4>(value, 8)? >> 18)),
        INFO_WIDE_PARAMETER => Some((number::<2>(value, 4)?, number::<2>(value, 8)?)),
        _ => None,
    };
    first_of_each(attributes(info).filter_map(parameter)).into_values().collect()
}

/// A map in which the first value of a repeated key stays.
fn first_of_each<K: Ord, V>(entries: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, V> {
    Vec::from_iter(entries).into_iter().rev().collect()
}

/// Each attribute is a format, an id and two bytes: the value, or in format 4 its length.
pub(in crate::device) fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (head, rest) = bytes.split_at_checked(4)?;
        let (value, rest) = match head[0] {
            4 => rest.split_at_checked(number::<2>(head, 2)? as usize)?,
            _ => (&head[2..], rest),
        };
        bytes = rest;
        Some((head[1], value))
    })
}
