//! The verdicts on the device code of one file.

use std::collections::BTreeSet;

use super::Judge;
use super::judged::Judged;
use crate::arch::Gpu;
use crate::device::compat::{Driver, Outcome, Verdict};
use crate::device::fatbin::{Image, Inventory, Module};
use crate::pipeline::report::Restricted;

/// Which modules a GPU must run. If that would be none, all count.
#[derive(Clone, Copy)]
pub enum Counted<'a> {
    /// All but those that a build has restricted to other GPUs.
    Meant(&'a [&'a Restricted]),
    /// Those with an image for it. NVIDIA's libraries have modules for single generations.
    Fitting,
}

pub fn judge(
    judge: &Judge,
    name: String,
    mut inventory: Inventory,
    counted: Counted<'_>,
) -> Judged {
    let mut set_aside = BTreeSet::new();
    let asked = judge.gpus.iter();
    let asked = asked.map(|gpu| verdict(&inventory, gpu, judge.driver, counted, &mut set_aside));
    let asked = asked.collect();
    inventory.modules.iter_mut().for_each(Module::forget_most_kernels);
    let known = judge.known.iter();
    let known = known.map(|gpu| verdict(&inventory, gpu, None, counted, &mut BTreeSet::new()));
    Judged {
        name,
        asked,
        known: known.map(|verdict| Verdict { missing_kernels: Vec::new(), ..verdict }).collect(),
        has_code: true,
        placeholder: inventory.placeholder,
        set_aside,
        may_be_for_jetson: true,
        ..Judged::default()
    }
}

/// The names of restricted modules that do not count are added to `set_aside`.
fn verdict(
    inventory: &Inventory,
    gpu: &Gpu,
    driver: Option<Driver>,
    counted: Counted<'_>,
    set_aside: &mut BTreeSet<String>,
) -> Verdict {
    let fits = |image: &Image| image.arch.runs_on(image.kind, gpu.capability());
    let counts = |module: &&Module| match counted {
        Counted::Meant(restricted) => !restricted.iter().any(|one| excuses(one, module, gpu)),
        Counted::Fitting => module.images.iter().any(fits),
    };
    let (modules, others): (Vec<&Module>, Vec<&Module>) =
        inventory.modules.iter().partition(counts);
    if inventory.placeholder || others.is_empty() || modules.iter().all(|one| one.is_empty()) {
        return inventory.verdict(gpu, driver);
    }
    let mut verdict = Verdict::of(&modules, gpu, driver);
    match counted {
        Counted::Meant(restricted) => {
            // Two modules can look alike, so each is asked.
            let is_used =
                |one: &&&Restricted| others.iter().any(|module| excuses(one, module, gpu));
            set_aside.extend(restricted.iter().filter(is_used).map(|one| one.name.clone()));
        }
        Counted::Fitting if verdict.outcome == Outcome::Fails => {}
        Counted::Fitting => {
            for module in others.iter().filter(|module| !module.is_empty()) {
                *verdict.modules.others.entry(module.image_names()).or_default() += 1;
            }
            if !verdict.modules.others.is_empty() {
                let doubt = "NVIDIA's library is taken to choose its modules by the GPU, so those \
                             for others do not count";
                verdict.add_minor_doubt(doubt);
            }
        }
    }
    verdict
}

/// Whether `restricted` is this module, and is not meant for `gpu`.
fn excuses(restricted: &Restricted, module: &Module, gpu: &Gpu) -> bool {
    restricted.size == module.size
        && module.images.iter().map(Image::name).eq(restricted.images.iter().cloned())
        && restricted.not_for.contains(&gpu.capability())
}
