//! Bounds-checked access to a file that may be larger than memory.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use crate::error::{Error, Result};

/// The most that a header can make us allocate for a table.
const MAX_TABLE: u64 = 64 << 20;

pub(super) trait Stream: Read + Seek {}

impl<T: Read + Seek> Stream for T {}

pub(super) struct Source<'a> {
    stream: &'a mut dyn Stream,
    pub len: u64,
}

impl<'a> Source<'a> {
    pub fn new(stream: &'a mut dyn Stream) -> Result<Self> {
        let len = stream.seek(SeekFrom::End(0)).map_err(|cause| Error::input(cause.to_string()))?;
        Ok(Self { stream, len })
    }

    /// Fills `buffer` from `offset`, as far as the file goes.
    pub fn read<'b>(&mut self, offset: u64, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
        let available = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..available];
        self.stream
            .seek(SeekFrom::Start(offset.min(self.len)))
            .and_then(|_| self.stream.read_exact(buffer))
            .map_err(|cause| Error::input(format!("cannot read at offset {offset}: {cause}")))?;
        Ok(buffer)
    }

    /// The `len` bytes at `offset` in `within`, unless they reach outside it or are too many.
    pub fn part(&mut self, within: &Range<u64>, offset: u64, len: u64) -> Option<Vec<u8>> {
        let start = within.start.checked_add(offset)?;
        if len > MAX_TABLE || start.checked_add(len)? > within.end.min(self.len) {
            return None;
        }
        let mut bytes = vec![0; len as usize];
        self.read(start, &mut bytes).ok()?;
        Some(bytes)
    }
}

/// The little-endian number of `N` bytes at `offset`.
pub(super) fn number<const N: usize>(bytes: &[u8], offset: usize) -> Option<u64> {
    let mut wide = [0; 8];
    wide[..N].copy_from_slice(bytes.get(offset..)?.get(..N)?);
    Some(u64::from_le_bytes(wide))
}
