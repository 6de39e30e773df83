//! Bounds-checked access to a file that may be larger than memory.

use std::io::{Read, Seek, SeekFrom};

use crate::error::{Error, Result};

pub(crate) trait Stream: Read + Seek {}

impl<T: Read + Seek> Stream for T {}

pub(crate) struct BoundedReader<'a> {
    pub stream: &'a mut dyn Stream,
    pub len: u64,
}

impl<'a> BoundedReader<'a> {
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
}

/// The little-endian number of `N` bytes at `offset`.
pub(crate) fn number<const N: usize>(bytes: &[u8], offset: usize) -> Option<u64> {
    let mut wide = [0; 8];
    wide[..N].copy_from_slice(bytes.get(offset..)?.get(..N)?);
    Some(u64::from_le_bytes(wide))
}
