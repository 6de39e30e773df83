//! The entries of a `.debug_frame` section, in 64-bit DWARF.

use object::{LittleEndian as LE, U32, U64};

use super::sections::take;

pub(super) struct Frame<'d> {
    /// Where it starts in the section.
    pub start: usize,
    /// Its first field: all ones, or where the earlier entry starts that it builds on.
    earlier: &'d mut U64<LE>,
}

impl Frame<'_> {
    /// Where its first field is, which a relocation may fill in.
    pub fn field(&self) -> u64 {
        (self.start + size_of::<u32>() + size_of::<u64>()) as u64
    }

    /// For when the section's entries have all moved by `distance`.
    pub fn follow_a_move(self, distance: i64) -> Option<()> {
        if self.earlier.get(LE) != u64::MAX {
            self.earlier.set(LE, self.earlier.get(LE).checked_add_signed(distance)?);
        }
        Some(())
    }
}

pub(super) fn all(mut rest: &mut [u8]) -> Option<Vec<Frame<'_>>> {
    let size = rest.len();
    let mut frames = Vec::new();
    while !rest.is_empty() {
        let start = size - rest.len();
        let is_64_bit = take::<U32<LE>>(&mut rest)?.get(LE) == u32::MAX;
        if !is_64_bit {
            return None;
        }
        let length = take::<U64<LE>>(&mut rest)?.get(LE);
        let mut entry = rest.split_off_mut(..length as usize)?;
        frames.push(Frame { start, earlier: take(&mut entry)? });
    }
    Some(frames)
}
