//! The members of an `ar` archive, as GNU, BSD and Microsoft tools write it.

use std::ops::Range;

use super::source::Source;
use crate::error::{Error, Result};

pub(super) const MAGIC: &[u8] = b"!<arch>\n";
const HEADER: u64 = 60;
const MAX_MEMBERS: usize = 500_000;
const MAX_NAME: u64 = 255;

/// Each member's name and place, without the archive's own tables.
pub(super) fn members(source: &mut Source<'_>) -> Result<Vec<(String, Range<u64>)>> {
    let (mut members, mut long_names) = (Vec::new(), 0..0);
    let mut at = MAGIC.len() as u64;
    for _ in 0..=MAX_MEMBERS {
        if at >= source.len {
            return Ok(members);
        }
        let fault = || Error::input(format!("the archive is damaged or cut short at offset {at}"));
        let (field, mut data) = header(source, at).ok_or_else(fault)?;
        let next = data.end.next_multiple_of(2);
        let name = if field == "//" {
            long_names = data.clone();
            None
        } else if let Some(reference) = field.strip_prefix('/') {
            // Anything but a number here is a table of symbols.
            let name = |offset: u64| name_in(source, &long_names, offset).ok_or_else(fault);
            reference.parse().ok().map(name).transpose()?
        } else if let Some(length) = field.strip_prefix("#1/") {
            let end = length.parse().ok().and_then(|length| data.start.checked_add(length));
            let stored = data.start..end.filter(|&end| end <= data.end).ok_or_else(fault)?;
            data.start = stored.end;
            Some(name_in(source, &stored, 0).ok_or_else(fault)?)
        } else {
            Some(field.trim_end_matches('/').to_owned())
        };
        members.extend(name.filter(|name| !name.starts_with("__.SYMDEF")).map(|name| (name, data)));
        at = next;
    }
    Err(Error::input(format!("the archive has more than {MAX_MEMBERS} members")))
}

/// The name field of the header at `at`, and the data that follows.
fn header(source: &mut Source<'_>, at: u64) -> Option<(String, Range<u64>)> {
    let header = source.part(&(0..source.len), at, HEADER).filter(|h| h.ends_with(b"`\n"))?;
    let text = |range: Range<usize>| String::from_utf8_lossy(&header[range]).trim_end().to_owned();
    let data = at + HEADER..at + HEADER + text(48..58).parse::<u64>().ok()?;
    (data.end <= source.len).then(|| (text(0..16), data))
}

fn name_in(source: &mut Source<'_>, table: &Range<u64>, offset: u64) -> Option<String> {
    let rest = (table.end - table.start).checked_sub(offset)?;
    let text = source.part(table, offset, rest.min(MAX_NAME))?;
    let name = text.split(|byte| b"\n\0".contains(byte)).next()?;
    Some(String::from_utf8_lossy(name).trim_end_matches('/').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(entries: &[(&str, &str)]) -> Result<Vec<(String, String)>> {
        let mut text = "!<arch>\n".to_owned();
        for (name, data) in entries {
            text += &format!("{name:48}{:<10}`\n{data}{}", data.len(), "\n".repeat(data.len() % 2));
        }
        let found = members(&mut Source::new(&mut std::io::Cursor::new(&text))?)?;
        let data = |range: Range<u64>| text[range.start as usize..range.end as usize].to_owned();
        Ok(found.into_iter().map(|(name, range)| (name, data(range))).collect())
    }

    #[test]
    fn each_dialect_gives_the_same_members() {
        let gnu = [("/", "symbols"), ("//", "x/\nlong.o/\n"), ("a.o/", "odd"), ("/3", "even")];
        let microsoft = [("/", "1"), ("//", "x\0long.o\0"), ("a.o/", "odd"), ("/2", "even")];
        let bsd = [("#1/9", "__.SYMDEF1"), ("a.o", "odd"), ("#1/8", "long.o\0\0even")];
        for entries in [&gnu[..], &microsoft, &bsd] {
            let expected = [("a.o", "odd"), ("long.o", "even")].map(|(a, b)| (a.into(), b.into()));
            assert_eq!(read(entries).unwrap(), expected);
        }
    }

    #[test]
    fn a_name_outside_its_table_is_damage() {
        for entry in [("/9", "x"), ("#1/9", "x"), ("#1/x", "x")] {
            assert!(read(&[entry]).unwrap_err().to_string().contains("damaged"), "{entry:?}");
        }
    }
}
