//! Takes the objects that a build needs from a stored archive.

use super::{DEVICE_LINK, fit, members};
use crate::plan::{GroupPlan, Product};
use crate::prebuilt::miss::Refusal;
use crate::prebuilt::record::StoredLibrary;
use crate::prebuilt::runtime;
use crate::prebuilt::serve::{Offer, Served, ServedLibrary, retarget};

/// The download comes last, since all else can refuse without it. `Err` leaves the plan as it was.
pub(crate) fn group(
    offer: &Offer<'_>,
    library: &StoredLibrary,
    plan: &mut GroupPlan,
) -> Result<Served, Refusal> {
    offer.check_device_link(plan)?;
    let mut warnings = Vec::new();
    for module in plan.modules.iter().filter(|module| !module.compiles.is_empty()) {
        let have = library.members.get(&module.stem);
        let have = have.ok_or_else(|| format!("it lacks {}", module.source.display()))?;
        offer.best_images(have, module, plan, &mut warnings)?;
    }
    fit::check(library, offer.recipient)?;
    let runtime = runtime::find(offer.record.toolkit.release, offer.recipient)?;

    let (_, archive) = offer.load(&library.archive)?;
    let mut objects = members(&archive).map_err(|cause| format!("{}: {cause}", library.archive))?;
    let mut take = |stem: &str| {
        let bytes = objects.remove(stem).ok_or(format!("{} lacks {stem}", library.archive))?;
        offer.image(stem, bytes.to_vec())
    };
    let mut modules = Vec::new();
    for module in &plan.modules {
        if module.compiles.is_empty() {
            modules.push(Vec::new());
            continue;
        }
        let mut object = take(&module.stem)?;
        if let Some(stored) = offer.kernels.modules.get(&module.stem) {
            for &(_, arch) in &library.members[&module.stem] {
                object.kernels.insert(arch, stored.kernels_of(arch));
            }
        }
        modules.push(vec![object]);
    }
    let device_link = plan.device_link().map(|_| take(DEVICE_LINK)).transpose()?;

    for module in plan.modules.iter_mut().filter(|module| module.compiles == [Product::Object]) {
        retarget(module, plan.output, &library.members[&module.stem]);
    }
    let library = Some(ServedLibrary { device_link, runtime });
    Ok(Served { library, ..offer.served(modules, warnings) })
}
