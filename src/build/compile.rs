//! Compiles, device-links and verifies. All of it stays in the temporary folder.

use std::path::{Path, PathBuf};

use crate::arch::ImageKind;
use crate::build::verify::{self, Checker, Found};
use crate::device::fatbin::Inventory;
use crate::engine::{Executor, Finished, Pool, StepRecord};
use crate::error::Result;
use crate::nvcc::kernels::{self, Kernels};
use crate::nvcc::{Job, Nvcc};
use crate::plan::{Context, GroupPlan, ModulePlan, Plan, Product};
use crate::settings::Output;

/// One verified file.
pub(super) struct Piece<'a> {
    pub group: &'a GroupPlan,
    /// `None` for the result of a device link.
    pub module: Option<&'a ModulePlan>,
    pub product: Product,
    pub file: PathBuf,
    pub kernels: Kernels,
    pub inventory: Inventory,
    pub checker: Checker,
}

impl Piece<'_> {
    pub fn is_of(&self, group: &GroupPlan) -> bool {
        std::ptr::eq(self.group, group)
    }

    /// Whether it ends up in the program: the inputs of a device-linked fatbin do not.
    pub fn is_shipped(&self) -> bool {
        self.product != Product::Object || self.group.output == Output::StaticLib
    }

    pub fn name(&self) -> String {
        self.module.map_or_else(
            || format!("the device link of group `{}`", self.group.name),
            |module| module.source.display().to_string(),
        )
    }
}

pub(super) struct Stage<'a> {
    pub context: &'a Context<'a>,
    pub nvcc: &'a Nvcc<'a>,
    pub executor: &'a Executor<'a>,
    pub pool: &'a Pool,
    pub work: &'a Path,
}

impl Stage<'_> {
    pub fn run<'p>(&self, plan: &'p Plan) -> Result<(Vec<Piece<'p>>, Vec<StepRecord>)> {
        let modules = plan
            .groups
            .iter()
            .flat_map(|group| group.modules.iter().map(move |module| (group, module)));
        let jobs: Vec<Job<'p>> = modules
            .flat_map(|(group, module)| {
                module.compiles.iter().map(move |&product| Job { group, module, product })
            })
            .collect();
        let compiled = std::thread::scope(|scope| {
            scope.spawn(|| {
                self.nvcc.heavy_tools().iter().for_each(|tool| self.executor.prefetch(tool))
            });
            self.executor
                .run(&jobs, |index, job| self.nvcc.compile(job, self.work.join(index.to_string())))
        })?;
        let unchecked = |group, module, product, finished: &Finished| Piece {
            group,
            module,
            product,
            file: finished.graph.folder.join(&finished.graph.products[0]),
            kernels: kernels::read(&finished.graph.folder),
            inventory: Inventory::default(),
            checker: Checker::Reader,
        };
        let mut pieces: Vec<(Piece<'p>, Vec<Found>)> = jobs
            .iter()
            .zip(&compiled)
            .map(|(job, finished)| {
                (unchecked(job.group, Some(job.module), job.product, finished), job.images())
            })
            .collect();

        let product = |group: &GroupPlan| {
            if group.output == Output::Fatbin { Product::Fatbin } else { Product::Object }
        };
        let links: Vec<_> =
            plan.groups.iter().filter_map(|group| Some((group, group.device_link()?))).collect();
        let linked = self.executor.run(&links, |index, &(group, targets)| {
            let inputs = pieces
                .iter()
                .map(|(piece, _)| piece)
                .filter(|piece| piece.is_of(group) && piece.product == Product::Object);
            let objects: Vec<(&str, &Path)> = inputs
                .filter_map(|piece| Some((piece.module?.stem.as_str(), piece.file.as_path())))
                .collect();
            self.nvcc.link(
                group,
                targets,
                &objects,
                product(group),
                self.work.join(format!("link-{index}")),
            )
        })?;
        for (&(group, targets), finished) in links.iter().zip(&linked) {
            let cubins = targets.images().filter(|(kind, _)| *kind == ImageKind::Cubin).collect();
            pieces.push((unchecked(group, None, product(group), finished), cubins));
        }

        let Context { toolkit, env, .. } = *self.context;
        let verified = self.pool.map(&pieces, |_, (piece, asked)| {
            verify::artifact(&piece.file, &piece.name(), asked, toolkit, env)
        })?;
        let pieces = pieces
            .into_iter()
            .zip(verified)
            .map(|((piece, _), (inventory, checker))| Piece { inventory, checker, ..piece });
        Ok((
            pieces.collect(),
            compiled.into_iter().chain(linked).flat_map(|finished| finished.steps).collect(),
        ))
    }
}
