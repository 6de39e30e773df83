//! What differs between the device code of two files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;

use crate::arch::tables;
use crate::cli::input;
use crate::cli::unpack::demangle;
use crate::device::fatbin::{KernelInfo, code, cubin, cubin_kernels, ptx, sizes_by_target};
use crate::device::occupancy::Occupancy;
use crate::device::symbol::stable;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::{Arch, Capability, Driver, Error, ImageKind, Inventory, Outcome, Result};

type Target = (ImageKind, Arch);

/// One file's kernels and figures.
pub struct Contents {
    inventory: Inventory,
    /// By stable symbol. Several modules may each have a kernel of one name.
    kernels: BTreeMap<String, Vec<Kernel>>,
}

#[derive(PartialEq)]
struct Kernel {
    target: Target,
    code: Option<Digest>,
    info: KernelInfo,
}

#[derive(Serialize)]
pub struct Difference {
    /// The worst first.
    pub kernels: Vec<KernelChange>,
    /// How many kernels of a target have the same code in both.
    pub unchanged: usize,
    /// The capabilities that ran the old file and cannot run the new one, and those that now need JIT.
    pub lost: Vec<Capability>,
    pub jit: Vec<Capability>,
    pub min_driver: Pair<Option<Driver>>,
    /// Of all device code, and of each target's.
    pub size: Pair<u64>,
    pub sizes: Vec<TargetSize>,
}

#[derive(Serialize)]
pub struct Pair<T> {
    pub old: T,
    pub new: T,
}

#[derive(Serialize)]
pub struct TargetSize {
    pub target: String,
    pub old: u64,
    pub new: u64,
}

#[derive(Serialize)]
pub struct KernelChange {
    /// Its symbol, without any hash of its file.
    pub name: String,
    pub demangled: String,
    pub target: String,
    pub change: Change,
    /// `None` where there is no such kernel, and for PTX.
    pub old: Option<Figures>,
    pub new: Option<Figures>,
    /// Whether the old file has no kernel of this name for any target.
    #[serde(skip)]
    is_new: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Removed,
    Changed,
    Added,
}

#[derive(Serialize)]
pub struct Figures {
    pub registers: u64,
    /// `None` if recursion leaves it open.
    pub stack: Option<u64>,
    pub shared: u64,
    pub code_size: u64,
    pub parameters: Vec<u64>,
    pub occupancy: Option<Occupancy>,
}

impl Contents {
    pub fn read(path: &Path, env: &Env) -> Result<Self> {
        let mut input = input::open(path, env)?;
        if input.inventory.placeholder {
            return Err(Error::input(format!(
                "{} holds placeholders, not kernels",
                path.display()
            ))
            .help("build it without GPU_BUILD_SKIP or DOCS_RS"));
        }
        let mut kernels: BTreeMap<String, Vec<Kernel>> = BTreeMap::new();
        // A program also holds the inputs of its device link, which no GPU runs as they are.
        let is_linked = input.inventory.modules.iter().any(|module| !module.relocatable);
        for module in &mut input.inventory.modules {
            for image in module.images.iter_mut().filter(|image| image.kind != ImageKind::Lto) {
                let (bytes, place) =
                    (input.unpacker.bytes(image)?, format!("{}: {}", path.display(), image.name()));
                let (infos, hashes) = if image.kind == ImageKind::Cubin {
                    image.release = cubin::release(bytes);
                    let fault = || Error::input("the cubin's code cannot be read").within(&place);
                    (
                        cubin_kernels(bytes).map_err(|error| error.within(&place))?,
                        code::of_cubin(bytes).ok_or_else(fault)?,
                    )
                } else {
                    (
                        Vec::from_iter(
                            ptx::kernels(bytes)
                                .into_iter()
                                .map(|name| KernelInfo { name, ..KernelInfo::default() }),
                        ),
                        code::of_ptx(bytes),
                    )
                };
                // Verdicts need only know which modules have kernels, and which share them.
                image.kernels = Some(
                    infos
                        .iter()
                        .take(if module.relocatable { usize::MAX } else { 1 })
                        .map(|info| info.name.clone())
                        .collect(),
                );
                for mut info in infos.into_iter().filter(|_| {
                    !(module.relocatable && is_linked && image.kind == ImageKind::Cubin)
                }) {
                    let name = std::mem::take(&mut info.name);
                    kernels.entry(stable(&name)).or_default().push(Kernel {
                        target: (image.kind, image.arch),
                        code: hashes.get(&name).copied(),
                        info,
                    });
                }
            }
        }
        Ok(Self { inventory: input.inventory, kernels })
    }
}

pub fn compare(old: &Contents, new: &Contents) -> Difference {
    let (mut kernels, mut unchanged) = (Vec::new(), 0);
    for name in BTreeSet::from_iter(old.kernels.keys().chain(new.kernels.keys())) {
        let [mut before, mut after] =
            [old, new].map(|file| Vec::from_iter(file.kernels.get(name).into_iter().flatten()));
        let is_new = before.is_empty();
        before.retain(|kernel| {
            after
                .iter()
                .position(|other| other == kernel)
                .map(|at| after.remove(at))
                .inspect(|_| unchanged += 1)
                .is_none()
        });
        let mut pairs = Vec::from_iter(before.into_iter().map(|kernel| {
            (
                Some(kernel),
                after
                    .iter()
                    .position(|other| other.target == kernel.target)
                    .map(|at| after.remove(at)),
            )
        }));
        pairs.extend(after.into_iter().map(|kernel| (None, Some(kernel))));
        let demangled = if pairs.is_empty() { String::new() } else { demangle(name) };
        for (before, after) in pairs {
            let Some((kind, arch)) = before.or(after).map(|kernel| kernel.target) else { continue };
            let change = if before.is_none() {
                Change::Added
            } else if after.is_none() {
                Change::Removed
            } else {
                Change::Changed
            };
            let [old, new] = [before, after]
                .map(|kernel| kernel.filter(|_| kind == ImageKind::Cubin).map(Figures::of));
            kernels.push(KernelChange {
                name: name.clone(),
                demangled: demangled.clone(),
                target: arch.image(kind),
                change,
                old,
                new,
                is_new,
            });
        }
    }
    kernels.sort_by_cached_key(|kernel| std::cmp::Reverse(kernel.severity()));

    let gpus = tables::chips().iter().map(|chip| chip.capability);
    let verdicts = Vec::from_iter(
        gpus.map(|gpu| (gpu, [old, new].map(|file| file.inventory.verdict(&gpu.into(), None)))),
    );
    let went = |from: &[Outcome], to: Outcome| {
        verdicts
            .iter()
            .filter(|(_, [old, new])| from.contains(&old.outcome) && new.outcome == to)
            .map(|(gpu, _)| *gpu)
            .collect()
    };
    let oldest = |side: usize| verdicts.iter().filter_map(|(_, both)| both[side].min_driver).min();
    let [before, after] = [old, new].map(|file| sizes_by_target(file.inventory.images()));
    let size_of = |target: &Target| TargetSize {
        target: target.1.image(target.0),
        old: before.get(target).copied().unwrap_or(0),
        new: after.get(target).copied().unwrap_or(0),
    };
    Difference {
        kernels,
        unchanged,
        lost: went(&[Outcome::Cubin, Outcome::Jit], Outcome::Fails),
        jit: went(&[Outcome::Cubin], Outcome::Jit),
        min_driver: Pair { old: oldest(0), new: oldest(1) },
        size: Pair { old: before.values().sum(), new: after.values().sum() },
        sizes: BTreeSet::from_iter(before.keys().chain(after.keys()))
            .into_iter()
            .map(size_of)
            .collect(),
    }
}

impl Figures {
    fn of(Kernel { info, target, .. }: &Kernel) -> Self {
        let KernelInfo { registers, stack, shared, code_size, .. } = *info;
        Self {
            registers,
            stack,
            shared,
            code_size,
            parameters: info.parameters.clone(),
            occupancy: Occupancy::of(info, target.1.capability()),
        }
    }
}

impl KernelChange {
    fn both(&self) -> Option<(&Figures, &Figures)> {
        self.old.as_ref().zip(self.new.as_ref())
    }

    /// In bytes. A kernel that is new to the file starts from none, but not one that only gains a target.
    pub fn stack_growth(&self) -> u64 {
        let stack = |figures: &Figures| figures.stack.unwrap_or(u64::MAX);
        let before = self.old.as_ref().map(stack).or(self.is_new.then_some(0));
        self.new.as_ref().zip(before).map_or(0, |(new, before)| stack(new).saturating_sub(before))
    }

    /// In percentage points.
    pub fn occupancy_loss(&self) -> f64 {
        let percents = self
            .both()
            .and_then(|(old, new)| Some(old.occupancy?.percent - new.occupancy?.percent));
        percents.unwrap_or(0.0).max(0.0)
    }

    pub fn has_other_parameters(&self) -> bool {
        self.both().is_some_and(|(old, new)| old.parameters != new.parameters)
    }

    fn severity(&self) -> impl Ord + use<> {
        let growth = |figure: fn(&Figures) -> u64| {
            self.both().map_or(0, |(old, new)| figure(new).saturating_sub(figure(old)))
        };
        let has_figures = self.old.is_some() || self.new.is_some();
        (
            self.stack_growth(),
            self.occupancy_loss().ceil() as u64,
            self.has_other_parameters(),
            has_figures,
            std::cmp::Reverse(self.change),
            growth(|figures| figures.registers),
            growth(|figures| figures.code_size),
        )
    }
}
