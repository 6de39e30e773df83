//! A set of names that is quick to ask, even unoptimised: it is asked about every word of a file.

use std::ops::Range;

const BUCKETS: usize = 1 << 13;

/// Counts the names in the order in which they were added.
pub(super) type NameId = usize;

pub(super) struct Names<'a> {
    buckets: Vec<Vec<(&'a [u8], NameId)>>,
    count: usize,
}

impl<'a> Names<'a> {
    pub fn new() -> Self {
        Self { buckets: vec![Vec::new(); BUCKETS], count: 0 }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn add(&mut self, name: &'a str) -> NameId {
        self.get(name).unwrap_or_else(|| {
            let bytes = name.as_bytes();
            self.buckets[bucket(bytes, 0, bytes.len())].push((bytes, self.count));
            self.count += 1;
            self.count - 1
        })
    }

    pub fn get(&self, name: &str) -> Option<NameId> {
        let mut found = Vec::new();
        self.find_in(name, 0..name.len(), &mut found);
        found.pop()
    }

    /// Adds each name that is a word in this part of `text`, even inside a string or a pragma.
    pub fn find_in(&self, text: &str, part: Range<usize>, found: &mut Vec<NameId>) {
        let (bytes, buckets) = (text.as_bytes(), self.buckets.as_slice());
        let Range { start: mut at, end } = part;
        while at < end {
            let start = at;
            while at < end
                && matches!(bytes[at], b'a'..=b'z' | b'_' | b'A'..=b'Z' | b'0'..=b'9' | b'$' | 0x80..)
            {
                at += 1;
            }
            if at > start {
                let mut rest = buckets[bucket(bytes, start, at)].as_slice();
                while let [(name, id), others @ ..] = rest {
                    if name.len() == at - start && **name == bytes[start..at] {
                        found.push(*id);
                    }
                    rest = others;
                }
            }
            at += 1;
        }
    }
}

/// From the length and three bytes of the word between `start` and `end`.
fn bucket(text: &[u8], start: usize, end: usize) -> usize {
    let (first, middle, last) = (text[start], text[(start + end) / 2], text[end - 1]);
    ((end - start) * 1021 + first as usize * 251 + middle as usize * 67 + last as usize) % BUCKETS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_are_found() {
        let mut names = Names::new();
        assert_eq!(["abcde", "é", "axcxe", "abcde"].map(|name| names.add(name)), [0, 1, 2, 0]);
        let (text, mut found) = ("axcxe(_abcde, \"é\", abcde1) abcde", Vec::new());
        names.find_in(text, 0..text.len(), &mut found);
        assert_eq!(found, [2, 1, 0]);
    }
}
