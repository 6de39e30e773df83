//! A hash of each kernel's code that is the same wherever the kernel lies and whatever is beside it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use object::LittleEndian as LE;
use object::read::elf::{SectionHeader, Sym};

use super::cubin::{MAX_WORK, sections};
use super::source::number;
use crate::device::symbol::stable;
use crate::sys::digest::Digest;
use crate::sys::text::find;

/// Each function's own hash, and the functions that it calls.
type Functions = BTreeMap<String, (Digest, BTreeSet<String>)>;

/// By symbol, for every function that is a kernel or is called like one.
pub fn of_cubin(cubin: &[u8]) -> Option<BTreeMap<String, Digest>> {
    let table = sections(cubin).ok()?;
    let symbols = table.symbols(LE, cubin, object::elf::SHT_SYMTAB).ok()?;
    let mut named = BTreeMap::new();
    let mut budget = MAX_WORK + 2 * cubin.len();
    for section in table.iter() {
        let name = str::from_utf8(table.section_name(LE, section).ok()?).ok()?;
        let data = section.data(LE, cubin).ok()?;
        budget = budget.checked_sub(name.len() + data.len())?;
        named.insert(name, data);
    }
    let mut relocations = |section: &str| {
        let [short, long] = [".rel", ".rela"]
            .map(|kind| named.get(&*format!("{kind}{section}")).copied().unwrap_or_default());
        let read = |entry: &[u8]| {
            let symbol = symbols.iter().nth(number::<4>(entry, 12)? as usize)?;
            let target = symbol.name(LE, symbols.strings()).ok()?;
            budget = budget.checked_sub(target.len())?;
            Some((number::<8>(entry, 0)?, String::from_utf8_lossy(target).into_owned()))
        };
        short.chunks(16).chain(long.chunks(24)).map(read).collect::<Option<Vec<_>>>()
    };
    let slots = BTreeMap::from_iter(relocations(".nv.constant4")?);
    let mut functions = Functions::new();
    for (name, code) in
        named.iter().filter_map(|(name, code)| Some((name.strip_prefix(".text.")?, code)))
    {
        let own =
            |prefix: &str| named.get(&*format!("{prefix}{name}")).copied().unwrap_or_default();
        let mut places = BTreeSet::new();
        let mut calls = BTreeSet::new();
        for (at, target) in relocations(&format!(".text.{name}"))? {
            places.insert(format!("{at} {}", neutral(&target)));
            calls.insert(target);
        }
        let mut code = Cow::from(*code);
        for (at, target) in erase_slots(&mut code, &slots) {
            places.insert(format!("{at} {}", neutral(target)));
        }
        // The second is where ptxas puts the numbers that do not fit in an instruction.
        let hashes = [Digest::of(code), Digest::of(own(".nv.constant2.")), Digest::of_all(places)];
        functions.insert(name.to_owned(), (Digest::of_all(hashes), calls));
    }
    Some(with_callees(&functions))
}

/// Code finds a variable or a string through a slot of constant bank 4, whose number depends on the
/// module's other kernels. This clears those numbers, and returns each place with its symbol.
/// It knows the 128-bit instructions of target 70 and later.
fn erase_slots<'a>(
    code: &mut Cow<'_, [u8]>,
    slots: &'a BTreeMap<u64, String>,
) -> Vec<(usize, &'a str)> {
    const LOAD_CONSTANT: u64 = 0xb82;
    const LOAD_UNIFORM: u64 = 0x7ac;
    const MOVES_OF_A_NUMBER: [u64; 4] = [0x802, 0x424, 0x431, 0x435];
    const NO_REGISTER: u64 = 0xff;
    let mut found = Vec::new();
    let end = if slots.is_empty() { 0 } else { code.len() };
    for here in (0..end).step_by(16) {
        let word = |at: usize| number::<8>(code, at).unwrap_or_default();
        let opcode = word(here) & 0xfff;
        let index = word(here) >> 24 & 0xff;
        if word(here) >> 54 & 0x1f != 4 || !matches!(opcode >> 9, 3 | 5) {
            continue;
        }
        let sets_index = |at: &usize| {
            MOVES_OF_A_NUMBER.contains(&(word(*at) & 0xfff)) && word(*at) >> 16 & 0xff == index
        };
        let (at, shift) = match opcode {
            LOAD_CONSTANT if index != NO_REGISTER => {
                ((0..here).step_by(16).rev().take(256).find(sets_index).unwrap_or(here), 32)
            }
            LOAD_UNIFORM => (here, 37),
            _ => (here, 38),
        };
        // An address takes eight bytes, and an instruction may read just its upper half.
        if let Some(target) = slots.get(&(word(at) >> shift & 0xfff8)) {
            let cleared = word(at) & !(0xfff8 << shift);
            found.push((at, &**target, cleared));
        }
    }
    for &(at, _, cleared) in &found {
        code.to_mut().splice(at..at + 8, cleared.to_le_bytes());
    }
    found.into_iter().map(|(at, target, _)| (at, target)).collect()
}

/// The same as `of_cubin`, for PTX.
pub fn of_ptx(text: &[u8]) -> BTreeMap<String, Digest> {
    /// Stands for every function whose address is taken.
    const ANY: &str = "*";
    let mut functions = Functions::new();
    let mut open = None::<(&[u8], Vec<u8>, BTreeSet<String>)>;
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte);
    let words = |text: &[u8]| {
        let words = text
            .split(|byte| !is_name(byte))
            .filter(|word| word.first().is_some_and(|byte| !byte.is_ascii_digit()));
        Vec::from_iter(words.map(|word| String::from_utf8_lossy(word).into_owned()))
    };
    let mut depth = 0;
    let mut pointed_to = BTreeSet::new();
    let mut variables = BTreeSet::new();
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
        let mut line = text[std::mem::replace(&mut start, end + 1)..end].trim_ascii();
        // Most lines have no comment and no brace.
        let is_plain = memchr::memchr3(b'/', b'{', b'}', line).is_none();
        if !is_plain {
            line = &line[..find(line, b"//").unwrap_or(line.len())];
        }
        if line.is_empty() || line.starts_with(b".loc") && !line.starts_with(b".local") {
            continue;
        }
        let has = |wanted: &[&[u8]]| {
            line.split(u8::is_ascii_whitespace).any(|word| wanted.contains(&word))
        };
        if depth == 0 && has(&[b".entry", b".func"]) {
            open = line
                .split(|byte| !is_name(byte))
                .rfind(|word| !word.is_empty())
                .map(|name| (name, Vec::new(), BTreeSet::new()));
        } else if depth == 0 && line.ends_with(b";") && has(&[b".global", b".const", b".shared"]) {
            // A variable counts with its size if it is shared memory, and with the functions in its value.
            let (head, value) = line.split_at(find(line, b"=").unwrap_or(line.len()));
            let name = words(head).pop().unwrap_or_default();
            let named = BTreeSet::from_iter(words(value));
            let size = find(head, b"[").filter(|_| has(&[b".shared"])).map(|at| &head[at..]);
            pointed_to.extend(named.iter().filter(|name| functions.contains_key(*name)).cloned());
            variables.insert(name.clone());
            functions.insert(name, (Digest::of(size.unwrap_or_default()), named));
            continue;
        }
        let Some((name, body, calls)) = &mut open else { continue };
        if depth == 0 && line.ends_with(b";") {
            functions
                .entry(String::from_utf8_lossy(name).into_owned())
                .or_insert((Digest::of(""), BTreeSet::new()));
        }
        // Few lines have a symbol or a label, and only those need to be taken apart.
        let is_move = line.starts_with(b"mov.")
            && line
                .rsplit(|&byte| byte == b' ')
                .next()
                .and_then(<[u8]>::first)
                .is_some_and(u8::is_ascii_alphabetic);
        if is_move || depth > 1 || memchr::memchr2(b'_', b'$', line).is_some() {
            for word in line.chunk_by(|a, b| is_name(a) == is_name(b)).map(String::from_utf8_lossy)
            {
                body.extend_from_slice(neutral(&word).as_bytes());
                if word == "callprototype" {
                    calls.insert(ANY.into());
                } else if depth > 0 && functions.contains_key(&*word) {
                    pointed_to.extend(line.starts_with(b"mov.").then(|| word.to_string()));
                    calls.insert(word.into_owned());
                }
            }
        } else {
            body.extend_from_slice(line);
        }
        if is_plain {
            continue;
        }
        let before = depth;
        depth += line
            .iter()
            .map(|byte| i32::from(*byte == b'{') - i32::from(*byte == b'}'))
            .sum::<i32>();
        if depth <= 0
            && before > 0
            && let Some((name, body, calls)) = open.take()
        {
            functions.insert(String::from_utf8_lossy(name).into_owned(), (Digest::of(body), calls));
            depth = 0;
        }
    }
    pointed_to.retain(|name| !variables.contains(name));
    functions.insert(ANY.into(), (Digest::of(""), pointed_to));
    with_callees(&functions)
}

/// `word` without the numbers that only count the things before it in its module.
fn neutral(word: &str) -> Cow<'_, str> {
    if !word.contains(['_', '$']) {
        return word.into();
    }
    if word.starts_with("__unnamed_") {
        return "$str".into();
    }
    for counted in [
        "$L__BB",
        "__local_depot",
        "prototype_",
        "$L__func_begin",
        "$L__func_end",
        "$L__tmp",
        "$L__info_string",
    ] {
        if let Some(rest) = word.strip_prefix(counted) {
            let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            return format!("{counted}{rest}").into();
        }
    }
    // What follows a later `$` numbers a string, or says which part of a file a function is from.
    let end = word.match_indices('$').map(|(at, _)| at).find(|&at| at > 0);
    stable(&word[..end.unwrap_or(word.len())]).into()
}

fn with_callees(functions: &Functions) -> BTreeMap<String, Digest> {
    let whole = |name: &String| {
        let mut seen = BTreeSet::from([name]);
        let mut next = vec![name];
        let mut hashes = BTreeSet::new();
        while let Some((hash, calls)) = next.pop().and_then(|name| functions.get(name)) {
            hashes.insert(*hash);
            next.extend(
                calls
                    .iter()
                    .filter(|callee| functions.contains_key(*callee) && seen.insert(callee)),
            );
        }
        (name.clone(), Digest::of_all(hashes))
    };
    functions.keys().map(whole).collect()
}
