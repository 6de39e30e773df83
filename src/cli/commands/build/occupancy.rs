//! The occupancy of the kernels that `shared-memory` gives a size. The command works it out, since
//! only it can unpack compressed cubins.

use std::collections::BTreeMap;

use crate::arch::ImageKind;
use crate::cli::unpack::Unpacker;
use crate::device::fatbin::Inventory;
use crate::device::occupancy::Occupancy;
use crate::device::symbol::stable;
use crate::error::Result;
use crate::pipeline::report::{OccupancyReport, Report};

pub(super) fn add(report: &mut Report) -> Result<()> {
    for artifact in &report.artifacts {
        let own = report.shared_memory.iter_mut().filter(|entry| entry.group == artifact.group);
        let mut entries = BTreeMap::from_iter(own.map(|entry| (entry.kernel.clone(), entry)));
        if entries.is_empty() {
            continue;
        }
        let inventory = Inventory::read(&artifact.path)?;
        let mut unpacker = Unpacker::new(vec![artifact.path.clone()]);
        for image in inventory.images().filter(|image| image.kind == ImageKind::Cubin) {
            for kernel in unpacker.kernels(image)? {
                let Some(entry) = entries.get_mut(&stable(&kernel.name)) else { continue };
                let found = Occupancy::with_dynamic(&kernel, image.arch.capability(), entry.bytes);
                entry.occupancy.extend(found.map(|found| OccupancyReport {
                    target: image.arch.image(image.kind),
                    percent: found.percent,
                    block_size: found.block_size,
                    blocks: found.blocks,
                }));
            }
        }
    }
    Ok(())
}
