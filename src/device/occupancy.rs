//! How many of a multiprocessor's warps a kernel can keep busy. Dynamic shared memory is not known
//! until a launch, and is counted only where a caller gives it.

use std::fmt;
use std::sync::LazyLock;

use super::fatbin::KernelInfo;
use crate::arch::Capability;
use crate::arch::tables::RESERVED_SHARED_MEMORY as RESERVED;
use crate::sys::text::rows;

const WARP: u64 = 32;
const MAX_BLOCK: u64 = 1024;
const REGISTERS: u64 = 64 << 10;

pub const NOTE: &str = "Occupancy is at a kernel's launch bounds, or else its best block size. \
                        Dynamic shared memory is not counted.";

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Occupancy {
    /// Active warps, as a share of the most that there can be.
    pub percent: f64,
    /// The threads in each block, and how many blocks run at once.
    pub block_size: u64,
    pub blocks: u64,
    /// `None` at 100%.
    pub limited_by: Option<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Registers,
    SharedMemory,
    Barriers,
    BlockSize,
}

struct Multiprocessor {
    capability: Capability,
    warps: u64,
    blocks: u64,
    shared: u64,
    block_registers: u64,
    barriers: u64,
}

static ALL: LazyLock<Vec<Multiprocessor>> = LazyLock::new(|| {
    let row = |row: Vec<&str>| {
        let [warps, blocks, shared, registers, barriers] =
            Vec::from_iter(row[1..].iter().flat_map(|text| text.parse::<u64>()))[..]
        else {
            return None;
        };
        Some(Multiprocessor {
            capability: row[0].parse().ok()?,
            warps,
            blocks,
            shared: shared << 10,
            block_registers: registers << 10,
            barriers,
        })
    };
    rows(include_str!("../arch/data/multiprocessors.tsv")).filter_map(row).collect()
});

impl Occupancy {
    /// `None` for a capability that the table lacks.
    pub fn of(kernel: &KernelInfo, capability: Capability) -> Option<Self> {
        Self::with_dynamic(kernel, capability, 0)
    }

    /// The same for a launch with `dynamic` bytes of shared memory.
    pub fn with_dynamic(kernel: &KernelInfo, capability: Capability, dynamic: u64) -> Option<Self> {
        let unit = ALL.iter().find(|unit| unit.capability == capability)?;
        match kernel.max_threads.filter(|threads| (1..=MAX_BLOCK).contains(threads)) {
            Some(threads) => Some(unit.at(kernel, threads, dynamic)),
            // Of equally good sizes this gives the largest, as CUDA does.
            None => (1..=MAX_BLOCK / WARP)
                .map(|warps| unit.at(kernel, warps * WARP, dynamic))
                .max_by_key(|one| one.blocks * one.block_size),
        }
    }
}

impl Multiprocessor {
    fn at(&self, kernel: &KernelInfo, block_size: u64, dynamic: u64) -> Occupancy {
        let warps = block_size.div_ceil(WARP);
        let limits = [
            (Limit::Registers, self.blocks_by_registers(kernel, warps)),
            (Limit::SharedMemory, self.blocks_by_shared_memory(kernel, dynamic)),
            (Limit::Barriers, self.blocks_by_barriers(kernel)),
        ];
        let by_size = (Limit::BlockSize, self.blocks.min(self.warps / warps));
        let (limit, blocks) = limits
            .into_iter()
            .filter_map(|(limit, blocks)| Some((limit, blocks?)))
            .chain([by_size])
            .min_by_key(|(_, blocks)| *blocks)
            .unwrap_or(by_size);
        let percent = (blocks * warps * 100) as f64 / self.warps as f64;
        Occupancy {
            percent,
            block_size,
            blocks,
            limited_by: (blocks * warps < self.warps).then_some(limit),
        }
    }

    /// How many blocks of `warps` warps fit. Here and below, `None` means that there is no limit.
    fn blocks_by_registers(&self, kernel: &KernelInfo, warps: u64) -> Option<u64> {
        // Registers go to whole warps in steps of 256, and each scheduler has its own share of them.
        let per_warp = (kernel.registers.min(REGISTERS) * WARP).next_multiple_of(256);
        let schedulers = if self.capability == Capability::new(6, 0) { 2 } else { 4 };
        let warps_per_scheduler = (REGISTERS / schedulers).checked_div(per_warp)?;
        let one_block_fits = per_warp * warps.next_multiple_of(4) <= self.block_registers;
        Some(if one_block_fits { warps_per_scheduler * schedulers / warps } else { 0 })
    }

    fn blocks_by_shared_memory(&self, kernel: &KernelInfo, dynamic: u64) -> Option<u64> {
        // The cap keeps a damaged cubin's figure from overflowing.
        let own = kernel.shared.min(self.shared + 1);
        let per_block = match self.capability.major {
            ..8 => (own + dynamic).next_multiple_of(256),
            8 => (own + RESERVED + dynamic).next_multiple_of(128),
            // From 9.0 on, a cubin that has any shared memory counts the driver's too.
            _ => (own.max(RESERVED) + dynamic).next_multiple_of(128),
        };
        self.shared.checked_div(per_block)
    }

    fn blocks_by_barriers(&self, kernel: &KernelInfo) -> Option<u64> {
        self.barriers.checked_div(kernel.barriers).filter(|_| self.barriers > 0)
    }
}

impl fmt::Display for Occupancy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = match self.limited_by {
            None => "",
            Some(Limit::Registers) => " (registers)",
            Some(Limit::SharedMemory) => " (shared memory)",
            Some(Limit::Barriers) => " (barriers)",
            Some(Limit::BlockSize) => " (block size)",
        };
        write!(f, "{:.0}% at {}{limit}", self.percent, self.block_size)
    }
}
