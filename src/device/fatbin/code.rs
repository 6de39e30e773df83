//! A hash of each kernel's code that is the same wherever the kernel lies and whatever is beside it.

use std::collections::{BTreeMap, BTreeSet};

use object::LittleEndian as LE;
use object::read::elf::{SectionHeader, Sym};

use super::cubin::{MAX_WORK, sections};
use super::source::number;
use crate::device::symbol::stable;
use crate::sys::digest::Digest;

/// Each function's own hash, and the functions that it calls.
type Functions = BTreeMap<String, (Digest, BTreeSet<String>)>;

/// By symbol, for every function that is a kernel or is called like one.
pub fn of_cubin(cubin: &[u8]) -> Option<BTreeMap<String, Digest>> {
    let table = sections(cubin).ok()?;
    let symbols = table.symbols(LE, cubin, object::elf::SHT_SYMTAB).ok()?;
    let (mut named, mut budget) = (BTreeMap::new(), MAX_WORK + 2 * cubin.len());
    for section in table.iter() {
        let (name, data) = (
            str::from_utf8(table.section_name(LE, section).ok()?).ok()?,
            section.data(LE, cubin).ok()?,
        );
        budget = budget.checked_sub(name.len() + data.len())?;
        named.insert(name, data);
    }
    let mut functions = Functions::new();
    for (name, code) in
        named.iter().filter_map(|(name, code)| Some((name.strip_prefix(".text.")?, code)))
    {
        let own =
            |prefix: &str| named.get(&*format!("{prefix}{name}")).copied().unwrap_or_default();
        let (mut places, mut calls) = (BTreeSet::new(), BTreeSet::new());
        for entry in own(".rel.text.").chunks(16).chain(own(".rela.text.").chunks(24)) {
            let symbol = symbols.iter().nth(number::<4>(entry, 12)? as usize)?;
            let target =
                String::from_utf8_lossy(symbol.name(LE, symbols.strings()).ok()?).into_owned();
            budget = budget.checked_sub(target.len())?;
            places.insert(format!("{} {}", number::<8>(entry, 0)?, neutral(&target)));
            calls.insert(target);
        }
        // The second is where ptxas puts the numbers that do not fit in an instruction.
        let hashes = [Digest::of(code), Digest::of(own(".nv.constant2.")), Digest::of_all(places)];
        functions.insert(name.to_owned(), (Digest::of_all(hashes), calls));
    }
    Some(with_callees(&functions))
}

/// The same for PTX.
pub fn of_ptx(text: &[u8]) -> BTreeMap<String, Digest> {
    let (mut functions, mut open) = (Functions::new(), None::<(&[u8], Vec<u8>, BTreeSet<String>)>);
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte);
    let mut depth = 0;
    for line in text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii) {
        let line = &line[..line.windows(2).position(|pair| pair == b"//").unwrap_or(line.len())];
        if line.is_empty() || line.starts_with(b".loc") && !line.starts_with(b".local") {
            continue;
        }
        if depth == 0
            && line.split(u8::is_ascii_whitespace).any(|word| word == b".entry" || word == b".func")
        {
            open = line
                .split(|byte| !is_name(byte))
                .rfind(|word| !word.is_empty())
                .map(|name| (name, Vec::new(), BTreeSet::new()));
        }
        let Some((_, body, calls)) = &mut open else { continue };
        // Few lines have a symbol or a label, and only those need to be taken apart.
        if line.iter().any(|byte| b"_$".contains(byte)) || depth > 1 {
            for word in line.chunk_by(|a, b| is_name(a) == is_name(b)).map(String::from_utf8_lossy)
            {
                body.extend_from_slice(neutral(&word).as_bytes());
                calls
                    .extend((depth > 1 && is_name(&word.as_bytes()[0])).then(|| word.into_owned()));
            }
        } else {
            body.extend_from_slice(line);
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
    with_callees(&functions)
}

/// `word` without the numbers that only count the things before it in its module.
fn neutral(word: &str) -> String {
    for counted in [
        "$L__BB",
        "__local_depot",
        "prototype_",
        "$L__func_begin",
        "$L__func_end",
        "$L__tmp",
        "$L__info_string",
        "__unnamed_",
    ] {
        if let Some(rest) = word.strip_prefix(counted) {
            return format!("{counted}{}", rest.trim_start_matches(|c: char| c.is_ascii_digit()));
        }
    }
    // What follows a later `$` numbers a string, or says which part of a file a function is from.
    stable(
        &word[..word.match_indices('$').map(|(at, _)| at).find(|&at| at > 0).unwrap_or(word.len())],
    )
}

fn with_callees(functions: &Functions) -> BTreeMap<String, Digest> {
    let whole = |name: &String| {
        let (mut seen, mut next, mut hashes) =
            (BTreeSet::from([name]), vec![name], BTreeSet::new());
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
