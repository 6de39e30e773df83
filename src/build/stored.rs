//! Lays prebuilt files out as a compile would have, so that the same checks apply to them.

use std::collections::BTreeMap;
use std::path::Path;

use super::compile::Verified;
use super::verify::Checker;
use crate::error::Result;
use crate::plan::{ModulePlan, Plan, Product};
use crate::prebuilt::{Served, StoredImage};
use crate::sys::files::write_if_changed;

/// Writes them to `folder`.
pub(super) fn all<'a>(
    plan: &'a Plan,
    served: &BTreeMap<String, Served>,
    folder: &Path,
) -> Result<Vec<Verified<'a>>> {
    let mut files = Vec::new();
    for (group, served) in
        plan.groups.iter().filter_map(|group| Some((group, served.get(&group.name)?)))
    {
        let mut add = |module: Option<&'a ModulePlan>, product: Product, image: &StoredImage| {
            let file = folder.join(files.len().to_string());
            write_if_changed(&file, &image.bytes)?;
            files.push(Verified {
                group,
                module,
                product,
                file,
                name: Verified::name(group, module),
                kernels: if module.is_some() { image.kernels.clone() } else { Default::default() },
                inventory: image.inventory.clone(),
                checker: if served.checked_with_cuobjdump {
                    Checker::Cuobjdump
                } else {
                    Checker::Reader
                },
            });
            Ok(())
        };
        for (module, images) in group.modules.iter().zip(&served.modules) {
            module.compiles.iter().zip(images).try_for_each(|(&product, image)| -> Result<()> {
                add(Some(module), product, image)
            })?;
        }
        if let Some(linked) =
            served.modules.iter().flatten().next().filter(|_| group.device_link().is_some())
        {
            add(None, Product::Fatbin, linked)?;
        }
    }
    Ok(files)
}
