//! Searches parts of a file, a piece at a time.

use std::ops::Range;

use crate::device::fatbin::source::BoundedReader;
use crate::error::Result;
use crate::sys::text::find;

const CHUNK: u64 = 128 << 10;
/// How many bytes a hit shows on each side, at most. It is longer than any needle.
const CONTEXT: usize = 96;

pub struct Hit<'a> {
    pub needle: &'static [u8],
    pub before: &'a [u8],
    pub after: &'a [u8],
}

/// Calls `found` for each of the `needles` that starts in the `ranges`.
pub fn search(
    source: &mut BoundedReader<'_>,
    ranges: &[Range<u64>],
    needles: &[&'static [u8]],
    mut found: impl FnMut(Hit<'_>),
) -> Result<()> {
    let mut ranges = ranges.to_vec();
    ranges.sort_by_key(|range| range.start);
    let mut buffer = vec![0; CHUNK as usize + 3 * CONTEXT];
    // It never goes back, so ranges that overlap in a damaged file cost no more.
    let mut at = 0;
    for range in ranges {
        at = range.start.max(at);
        while at < range.end.min(source.len) {
            let start = at.min(CONTEXT as u64) as usize;
            let end = start + (range.end - at).min(CHUNK) as usize;
            let window = source.read(at - start as u64, &mut buffer[..end + 2 * CONTEXT])?;
            for &needle in needles {
                let mut from = start;
                while let Some(offset) = find(&window[from..], needle)
                    && from + offset < end
                {
                    let hit = from + offset;
                    let rest = &window[hit + needle.len()..];
                    found(Hit {
                        needle,
                        before: &window[hit.saturating_sub(CONTEXT)..hit],
                        after: &rest[..rest.len().min(CONTEXT)],
                    });
                    from = hit + 1;
                }
            }
            at += (end - start) as u64;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_needle_is_found_once_and_with_its_context_wherever_two_pieces_meet() {
        for at in CHUNK as usize - 12..CHUNK as usize + 4 {
            let mut bytes = vec![b'.'; 2 * CHUNK as usize];
            bytes[at..at + 8].copy_from_slice(b"<needle>");
            let mut cursor = std::io::Cursor::new(&bytes);
            let mut source = BoundedReader::new(&mut cursor).unwrap();
            let mut hits = Vec::new();
            search(&mut source, &[0..u64::MAX, 5..u64::MAX], &[b"needle"], |hit| {
                hits.push((
                    hit.before.len(),
                    hit.before[CONTEXT - 1],
                    hit.after[0],
                    hit.after.len(),
                ));
            })
            .unwrap();
            assert_eq!(hits, [(CONTEXT, b'<', b'>', CONTEXT)], "{at}");
        }
    }
}
