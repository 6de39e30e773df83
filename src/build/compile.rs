//! Compiles, device-links and verifies. All of it stays in the temporary folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::verify::{self, Checker};
use crate::arch::ImageKind;
use crate::device::fatbin::Inventory;
use crate::engine::schedule::Pool;
use crate::engine::{Engine, StepRecord};
use crate::error::Result;
use crate::interface::Interfaces;
use crate::nvcc::compile::{Remarks, product_path};
use crate::nvcc::kernels::{self, KernelsByTarget};
use crate::nvcc::{Job, Nvcc};
use crate::parts;
use crate::plan::{Context, GroupPlan, ModulePlan, Product};
use crate::settings::Output;
use crate::types;

/// A file that nvcc made, and that holds the images that were asked for.
pub(crate) struct Verified<'a> {
    pub group: &'a GroupPlan,
    /// `None` for the result of a device link.
    pub module: Option<&'a ModulePlan>,
    /// What messages call it.
    pub name: String,
    pub product: Product,
    pub file: PathBuf,
    pub kernels: KernelsByTarget,
    pub inventory: Inventory,
    pub checker: Checker,
}

impl Verified<'_> {
    pub fn name(group: &GroupPlan, module: Option<&ModulePlan>) -> String {
        let link = || format!("the device link of group `{}`", group.name);
        module.map_or_else(link, |module| module.source.display().to_string())
    }

    pub fn is_in(&self, group: &GroupPlan) -> bool {
        self.group.name == group.name
    }

    pub fn is_from(&self, module: &ModulePlan) -> bool {
        self.module.is_some_and(|own| own.source == module.source)
    }

    /// Whether it ends up in the program: the inputs of a device-linked fatbin do not.
    pub fn is_shipped(&self) -> bool {
        self.product != Product::Object || self.group.output == Output::StaticLib
    }
}

pub(super) struct Compiled<'a> {
    pub files: Vec<Verified<'a>>,
    /// For each group whose types were read.
    pub interfaces: BTreeMap<String, Interfaces>,
    pub steps: Vec<StepRecord>,
    pub remarks: Vec<(&'a GroupPlan, &'a ModulePlan, Remarks)>,
}

/// Makes every file of these groups, in folders under `work`.
pub(super) fn all<'a>(
    groups: &[&'a GroupPlan],
    context: &Context<'_>,
    nvcc: &Nvcc<'_>,
    engine: &mut Engine<'_>,
    pool: &Pool,
    work: &Path,
) -> Result<Compiled<'a>> {
    let all =
        || groups.iter().flat_map(|&group| group.modules.iter().map(move |module| (group, module)));
    let modules = Vec::from_iter(all().filter(|(_, module)| !module.compiles.is_empty()));
    let typed =
        all().filter_map(|(group, module)| Some((group, module, Some(module.typing.as_ref()?))));
    let graphs =
        Vec::from_iter(modules.iter().map(|&(group, module)| (group, module, None)).chain(typed));
    let (folder, large_tools) =
        (|index: usize| work.join(index.to_string()), context.toolkit.tools(&["cicc", "ptxas"]));
    let compiled =
        engine.run(&graphs, &large_tools, |index, (group, module, typing)| match typing {
            Some(typing) => types::graph(nvcc, group, module, typing, folder(index)),
            None => {
                let (compile, remarks) = nvcc.compile(group, module, folder(index))?;
                let graph = if module.options.incremental {
                    parts::graph(compile)
                } else {
                    compile.whole()
                };
                Ok((graph, remarks))
            }
        })?;
    let mut interfaces: BTreeMap<String, Interfaces> = BTreeMap::new();
    for ((group, module, _), (finished, _)) in graphs.iter().zip(&compiled).skip(modules.len()) {
        interfaces
            .entry(group.name.clone())
            .or_default()
            .insert(module.stem.clone(), types::load(&finished.product)?);
    }
    let mut jobs = Vec::new();
    for (index, &(group, module)) in modules.iter().enumerate() {
        let own = module.compiles.iter().map(|&product| Job { group, module, product });
        jobs.extend(own.map(|job| (job, folder(index).join(product_path(&job, context.platform)))));
    }

    let links = Vec::from_iter(groups.iter().filter_map(|&g| Some((g, g.device_link()?))));
    let linked = engine.run(&links, &[], |index, &(group, targets)| {
        let is_input =
            |job: &Job<'_>| job.group.name == group.name && job.product == Product::Object;
        let inputs = jobs.iter().filter(|(job, _)| is_input(job));
        let objects = Vec::from_iter(inputs.map(|(job, file)| (&*job.module.stem, &**file)));
        let product =
            if group.output == Output::Fatbin { Product::Fatbin } else { Product::Object };
        Ok((
            nvcc.link(group, targets, &objects, product, work.join(format!("link-{index}")))?,
            product,
        ))
    })?;

    let from_compiles = jobs
        .iter()
        .map(|(job, file)| (job.group, Some(job.module), job.product, file, job.images()));
    let from_links = links.iter().zip(&linked).map(|(&(group, targets), (made, product))| {
        let cubins = targets.images().filter(|(kind, _)| *kind == ImageKind::Cubin);
        (group, None, *product, &made.product, cubins.collect())
    });
    let unverified = Vec::from_iter(from_compiles.chain(from_links));
    let files = pool.map(&unverified, |_, &(group, module, product, file, ref asked)| {
        let name = Verified::name(group, module);
        let (inventory, checker) =
            verify::artifact(file, &name, asked, context.toolkit, context.env)?;
        let (kernels, file) = (kernels::read(file), file.clone());
        Ok(Verified { group, module, name, product, file, kernels, inventory, checker })
    })?;
    let (compiled, remarks): (Vec<_>, Vec<_>) = compiled.into_iter().unzip();
    let finished = compiled.into_iter().chain(linked.into_iter().map(|(made, _)| made));
    let remarks =
        graphs.iter().zip(remarks).map(|(&(group, module, _), own)| (group, module, own)).collect();
    Ok(Compiled {
        files,
        interfaces,
        steps: finished.flat_map(|made| made.steps).collect(),
        remarks,
    })
}
