//! Lays prebuilt files out as a compile would have, so that the same checks apply to them.

use std::path::Path;

use super::prepare::{Planned, Supply};
use super::verified::Verified;
use super::verify::Checker;
use crate::error::Result;
use crate::nvcc::kernels::KernelsByTarget;
use crate::plan::{GroupPlan, ModulePlan, Product};
use crate::prebuilt::{Served, StoredImage};
use crate::sys::files::write_if_changed;

/// Writes the files of every stored group to `folder`.
pub(super) fn all<'a>(planned: &'a Planned<'_>, folder: &Path) -> Result<Vec<Verified<'a>>> {
    let mut files = Vec::new();
    for (group, supply) in planned.groups() {
        let Supply::Stored(served) = supply else { continue };
        let checker =
            if served.checked_with_cuobjdump { Checker::Cuobjdump } else { Checker::Reader };
        for (module, product, image) in products(group, served) {
            let mut file = folder.join(files.len().to_string());
            if served.library.is_some() {
                file.set_extension(if planned.request.target.is_msvc() { "obj" } else { "o" });
            }
            write_if_changed(&file, &image.bytes)?;
            let kernels =
                if module.is_some() { image.kernels.clone() } else { KernelsByTarget::default() };
            let name = Verified::name(group, module);
            let inventory = image.inventory.clone();
            let host_symbols = Verified::read_symbols(group, &file)?;
            files.push(Verified {
                group,
                module,
                name,
                product,
                file,
                kernels,
                unlisted_kernels: KernelsByTarget::new(),
                inventory,
                checker,
                host_symbols,
            });
        }
    }
    Ok(files)
}

/// Each file that compiling the group would have made, and the stored one that stands for it.
fn products<'a>(
    group: &'a GroupPlan,
    served: &'a Served,
) -> Vec<(Option<&'a ModulePlan>, Product, &'a StoredImage)> {
    let mut products = Vec::new();
    for (module, images) in group.modules.iter().zip(&served.modules) {
        for (&product, image) in module.compiles.iter().zip(images) {
            products.push((Some(module), product, image));
        }
    }
    if let Some(library) = &served.library {
        products.extend(library.device_link.iter().map(|object| (None, Product::Object, object)));
        return products;
    }
    // All modules of a linked group have the same stored file, which is the link's result.
    if group.device_link().is_some()
        && let Some(linked) = served.modules.iter().flatten().next()
    {
        products.push((None, Product::Fatbin, linked));
    }
    products
}
