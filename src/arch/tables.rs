//! The facts in `data/`. They explain and predict; what can be compiled is asked of nvcc.

use std::sync::LazyLock;

use crate::arch::{Capability, CudaVersion, PtxVersion};
use crate::sys::text::rows;

/// What is known of one compute capability.
#[derive(Debug)]
pub struct Chip {
    /// Its number.
    pub capability: Capability,
    /// Its generation's name.
    pub generation: &'static str,
    /// Whether it is a Jetson part.
    pub tegra: bool,
    /// The first toolkit that builds for it.
    pub first_toolkit: CudaVersion,
    /// The last one, if it was dropped.
    pub last_toolkit: Option<CudaVersion>,
    /// The first driver branch for it.
    pub first_driver: Option<u32>,
    /// Whether a source confirms `first_driver`.
    pub first_driver_confirmed: bool,
    /// The last driver branch, if it was dropped.
    pub last_driver: Option<u32>,
}

/// One CUDA release.
#[derive(Debug)]
pub struct Release {
    /// Its number.
    pub version: CudaVersion,
    /// The PTX version that it writes.
    pub ptx: PtxVersion,
    /// The first driver branch that compiles that PTX.
    pub driver: u32,
}

/// Every known capability, in order.
pub fn chips() -> &'static [Chip] {
    static CHIPS: LazyLock<Vec<Chip>> = LazyLock::new(|| {
        let chip = |row: Vec<&'static str>| {
            Some(Chip {
                capability: row[0].parse().ok()?,
                generation: row[1],
                tegra: row[2].starts_with("yes"),
                first_toolkit: row[3].parse().ok()?,
                last_toolkit: row[4].parse().ok(),
                first_driver: row[5].trim_end_matches('?').parse().ok(),
                first_driver_confirmed: !row[5].ends_with('?'),
                last_driver: row[6].parse().ok(),
            })
        };
        rows(include_str!("data/capabilities.tsv")).filter_map(chip).collect()
    });
    &CHIPS
}

/// Every known release from 10.1 on, in order.
pub fn releases() -> &'static [Release] {
    static RELEASES: LazyLock<Vec<Release>> = LazyLock::new(|| {
        let release = |row: Vec<&str>| {
            let version = row[0].parse().ok()?;
            let ptx = row[1].parse().ok()?;
            Some(Release { version, ptx, driver: row[2].parse().ok()? })
        };
        rows(include_str!("data/releases.tsv")).filter_map(release).collect()
    });
    &RELEASES
}

/// The facts on one capability.
pub fn chip(capability: Capability) -> Option<&'static Chip> {
    chips().iter().find(|chip| chip.capability == capability)
}

/// The first release that writes PTX of this version or later.
pub fn release_for(ptx: PtxVersion) -> Option<&'static Release> {
    releases().iter().find(|release| release.ptx >= ptx)
}

/// From 8.0 on, the driver takes this much shared memory for each block.
pub(crate) const RESERVED_SHARED_MEMORY: u64 = 1024;

/// The most shared memory that a kernel can opt into for one block, in bytes.
pub(crate) fn shared_memory_per_block(capability: Capability) -> Option<u64> {
    let mut rows = rows(include_str!("data/multiprocessors.tsv"));
    let row = rows.find(|row| row[0].parse().ok() == Some(capability))?;
    let whole = row[3].parse::<u64>().ok()? << 10;
    Some(match capability.major {
        ..7 => 48 << 10,
        7 => whole,
        _ => whole - RESERVED_SHARED_MEMORY,
    })
}

pub(crate) fn is_tegra(capability: Capability) -> bool {
    chip(capability).is_some_and(|chip| chip.tegra)
}

/// The capabilities that are not Jetson parts.
pub(crate) fn non_tegra() -> impl Iterator<Item = Capability> {
    chips().iter().filter(|chip| !chip.tegra).map(|chip| chip.capability)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_has_the_shared_memory_that_nvidia_states() {
        for (major, minor, kib) in
            [(6, 1, 48), (7, 0, 96), (7, 5, 64), (8, 0, 163), (8, 9, 99), (9, 0, 227)]
        {
            assert_eq!(shared_memory_per_block(Capability::new(major, minor)), Some(kib << 10));
        }
    }

    #[test]
    fn every_row_is_read_and_in_order() {
        assert_eq!(chips().len(), rows(include_str!("data/capabilities.tsv")).count());
        assert_eq!(releases().len(), rows(include_str!("data/releases.tsv")).count());
        assert!(chips().is_sorted_by_key(|chip| chip.capability));
        assert!(releases().is_sorted_by_key(|release| (
            release.version,
            release.ptx,
            release.driver
        )));
    }
}
