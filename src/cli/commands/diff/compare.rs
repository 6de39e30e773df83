//! What differs between the device code of two files.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::contents::{Code, Contents, Kernel, Target};
use super::needs::{self, NewNeed, Verdicts};
use super::pairing::{self, Match};
use crate::arch::{Capability, ImageKind, tables};
use crate::cli::unpack::demangle;
use crate::device::compat::{Driver, Outcome};
use crate::device::fatbin::{KernelInfo, sizes_by_target};
use crate::device::occupancy::Occupancy;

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
    pub new_needs: Vec<NewNeed>,
    /// Why `new_needs` may not be all.
    #[serde(skip)]
    pub unknown_needs: Vec<String>,
    /// Of all device code, and of each target's.
    pub size: Pair<u64>,
    pub sizes: Vec<TargetSize>,
    /// Whether a file's kernels cannot be seen, since it holds only input for link-time optimisation.
    #[serde(skip)]
    pub hides_kernels: bool,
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
    /// The symbol that it had, if that was another.
    pub old_name: Option<String>,
    /// The images that are compared. They differ if a GPU now runs another target.
    pub old_target: Option<String>,
    pub new_target: Option<String>,
    /// `None` where there is no such kernel, and for PTX.
    pub old: Option<Figures>,
    pub new: Option<Figures>,
    /// Why `old` and `new` may not show all that changed.
    #[serde(skip)]
    pub blind_spot: Option<BlindSpot>,
    /// Whether other kernels could have been its earlier self.
    #[serde(skip)]
    pub is_guess: bool,
    #[serde(skip)]
    pub has_other_parameters: bool,
    /// Whether the old file lacks it for every target.
    #[serde(skip)]
    is_new: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum BlindSpot {
    Ptx,
    Unlinked,
    /// Before target 70, the code does not show whether a stack has a bound.
    EarlyTarget,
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
    /// `None` if recursion or `alloca` leaves it without a bound.
    pub stack: Option<u64>,
    pub shared: u64,
    pub code_size: u64,
    pub parameters: Vec<u64>,
    pub occupancy: Option<Occupancy>,
}

pub fn compare(old: &Contents, new: &Contents) -> Difference {
    let (kernels, unchanged) = kernel_changes(old, new);
    let verdicts = Verdicts::new(old, new);
    let sizes = target_sizes(old, new);
    let mut new_needs = verdicts.newer_drivers();
    new_needs.extend(needs::of_host(&old.needs, &new.needs));
    Difference {
        kernels,
        unchanged,
        lost: verdicts.gpus_that_went(&[Outcome::Cubin, Outcome::Jit], Outcome::Fails),
        jit: verdicts.gpus_that_went(&[Outcome::Cubin], Outcome::Jit),
        min_driver: Pair {
            old: verdicts.0.values().filter_map(|(old, _)| old.min_driver).min(),
            new: verdicts.0.values().filter_map(|(_, new)| new.min_driver).min(),
        },
        new_needs,
        unknown_needs: needs::blind_spots(&old.needs, &new.needs),
        size: Pair {
            old: sizes.iter().map(|size| size.old).sum(),
            new: sizes.iter().map(|size| size.new).sum(),
        },
        sizes,
        hides_kernels: old.has_only_lto_input() || new.has_only_lto_input(),
    }
}

/// The changes, the worst first, and how many kernels of a target have none.
fn kernel_changes(old: &Contents, new: &Contents) -> (Vec<KernelChange>, usize) {
    let old_symbols = BTreeSet::from_iter(old.kernels.iter().map(|kernel| &kernel.symbol));
    let mut kernels = Vec::new();
    let mut unchanged = 0;
    for pair in pairing::pair(&old.kernels, &new.kernels) {
        // Each module that uses an instance of a template has a copy of it.
        let is_copy = |kernel: &Kernel| !kernel.is_internal && old_symbols.contains(&kernel.symbol);
        let is_new = pair.old.is_none() && !pair.new.is_some_and(is_copy);
        for images in image_pairs(&pair) {
            if images.is_unchanged(&pair) {
                unchanged += 1;
            } else {
                kernels.extend(KernelChange::new(&pair, &images, is_new));
            }
        }
    }
    kernels.sort_by(|a, b| a.name.cmp(&b.name));
    kernels.sort_by_cached_key(|kernel| std::cmp::Reverse(kernel.severity()));
    (kernels, unchanged)
}

/// For every target that either file has.
fn target_sizes(old: &Contents, new: &Contents) -> Vec<TargetSize> {
    let before = sizes_by_target(old.inventory.images());
    let after = sizes_by_target(new.inventory.images());
    let mut sizes = Vec::new();
    for target in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        let (kind, arch) = *target;
        sizes.push(TargetSize {
            target: arch.image(kind),
            old: before.get(target).copied().unwrap_or(0),
            new: after.get(target).copied().unwrap_or(0),
        });
    }
    sizes
}

/// Two images of one kernel that are held against each other.
struct ImagePair<'a> {
    change: Change,
    old: Option<&'a Code>,
    new: Option<&'a Code>,
    /// A GPU that runs them.
    gpu: Capability,
}

impl ImagePair<'_> {
    fn is_unchanged(&self, pair: &Match<'_>) -> bool {
        let has_same_symbol = pair.old.zip(pair.new).is_some_and(|(a, b)| a.symbol == b.symbol);
        let images = self.old.zip(self.new);
        has_same_symbol && images.is_some_and(|(a, b)| a.target == b.target && a.is_same_as(b))
    }
}

/// Pairs the images of one target, and those that one GPU runs before and after.
fn image_pairs<'a>(pair: &Match<'a>) -> Vec<ImagePair<'a>> {
    let images = |kernel: Option<&'a Kernel>| kernel.into_iter().flat_map(|k| k.images.values());
    let image = |kernel: Option<&'a Kernel>, target: Target| kernel?.images.get(&target);
    let mut pairs = Vec::new();
    for old in images(pair.old) {
        if let Some(new) = image(pair.new, old.target) {
            let gpu = old.target.1.capability();
            pairs.push(ImagePair { change: Change::Changed, old: Some(old), new: Some(new), gpu });
        }
    }

    // A GPU may run another target than before, as when 86 is added beside 80. The change is that of
    // the target which only one of the files has.
    let (switches, to_other_kind): (Vec<_>, Vec<_>) =
        switches(pair).into_iter().partition(|(old, new, _)| old.is_cubin() == new.is_cubin());
    for &(old, new, gpu) in &switches {
        let change = if image(pair.new, old.target).is_some() {
            Change::Added
        } else if image(pair.old, new.target).is_some() {
            Change::Removed
        } else {
            Change::Changed
        };
        pairs.push(ImagePair { change, old: Some(old), new: Some(new), gpu });
    }

    // What is left over was removed or added.
    // PTX that stands in for a cubin, or the reverse, can still be checked for its parameters.
    for old in images(pair.old) {
        if !pairs.iter().any(|done| done.old.is_some_and(|code| code.target == old.target)) {
            let switch = to_other_kind.iter().find(|(from, ..)| from.target == old.target);
            let new = switch.map(|(_, to, _)| *to);
            let gpu = old.target.1.capability();
            pairs.push(ImagePair { change: Change::Removed, old: Some(old), new, gpu });
        }
    }
    for new in images(pair.new) {
        if !pairs.iter().any(|done| done.new.is_some_and(|code| code.target == new.target)) {
            let switch = to_other_kind.iter().find(|(_, to, _)| to.target == new.target);
            let old = switch.map(|(from, ..)| *from);
            let gpu = new.target.1.capability();
            pairs.push(ImagePair { change: Change::Added, old, new: Some(new), gpu });
        }
    }
    pairs
}

/// Each step from one target to another that some GPU takes, with the first such GPU.
fn switches<'a>(pair: &Match<'a>) -> Vec<(&'a Code, &'a Code, Capability)> {
    let Some((before, after)) = pair.old.zip(pair.new) else { return Vec::new() };
    if before.images.keys().eq(after.images.keys()) {
        return Vec::new();
    }
    // A target may be newer than the tables.
    let targets = before.images.keys().chain(after.images.keys());
    let mut gpus = BTreeSet::from_iter(targets.map(|(_, arch)| arch.capability()));
    gpus.extend(tables::chips().iter().map(|chip| chip.capability));
    let mut found = BTreeMap::new();
    for gpu in gpus {
        if let Some((old, new)) = before.code_for(gpu).zip(after.code_for(gpu))
            && old.target != new.target
        {
            found.entry((old.target, new.target)).or_insert((old, new, gpu));
        }
    }
    found.into_values().collect()
}

/// Why the figures of `images` could hide a change, if they could.
fn blind_spot(pair: &Match<'_>, images: &ImagePair<'_>, is_new: bool) -> Option<BlindSpot> {
    let new = images.new.filter(|_| images.old.is_some() || is_new)?;
    if new.is_unlinked || images.old.is_some_and(|old| old.is_unlinked) {
        return Some(BlindSpot::Unlinked);
    }
    // The cubin that was made from some PTX speaks for it.
    let is_seen = |kernel: Option<&Kernel>, code: &Code| {
        kernel.is_some_and(|kernel| kernel.images.contains_key(&(ImageKind::Cubin, code.target.1)))
    };
    let is_old_seen = |old: &Code| old.is_cubin() == new.is_cubin() && is_seen(pair.old, old);
    let is_blind = !is_seen(pair.new, new) || !images.old.is_none_or(is_old_seen);
    if is_blind {
        return Some(BlindSpot::Ptx);
    }
    // A later target's cubin of the same kernel would show it.
    let mut cubins = pair.new?.images.values().filter(|code| code.is_cubin());
    let is_early = |code: &Code| code.target.1.capability() < Capability::new(7, 0);
    (new.is_cubin() && cubins.all(is_early)).then_some(BlindSpot::EarlyTarget)
}

impl Figures {
    /// `None` for PTX.
    fn of(code: &Code, gpu: Capability) -> Option<Self> {
        let KernelInfo { registers, stack, shared, code_size, .. } = code.info;
        code.is_cubin().then(|| Self {
            registers,
            stack,
            shared,
            code_size,
            parameters: code.info.parameters.clone(),
            occupancy: Occupancy::of(&code.info, gpu),
        })
    }
}

impl KernelChange {
    fn new(pair: &Match<'_>, images: &ImagePair<'_>, is_new: bool) -> Option<Self> {
        let ImagePair { change, old, new, gpu } = *images;
        let name = pair.new.or(pair.old)?.symbol.clone();
        let subject = if change == Change::Removed { old } else { new };
        Some(Self {
            demangled: demangle(&name),
            target: subject?.target_name(),
            change,
            old_name: pair.old.map(|kernel| kernel.symbol.clone()).filter(|old| *old != name),
            name,
            old_target: old.map(Code::target_name),
            new_target: new.map(Code::target_name),
            old: old.and_then(|code| Figures::of(code, gpu)),
            new: new.and_then(|code| Figures::of(code, gpu)),
            blind_spot: blind_spot(pair, images, is_new),
            is_guess: pair.is_guess,
            has_other_parameters: old
                .zip(new)
                .is_some_and(|(old, new)| old.info.parameters != new.info.parameters),
            is_new,
        })
    }

    pub fn both(&self) -> Option<(&Figures, &Figures)> {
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

    fn severity(&self) -> impl Ord + use<> {
        let growth = |figure: fn(&Figures) -> u64| {
            self.both().map_or(0, |(old, new)| figure(new).saturating_sub(figure(old)))
        };
        let has_figures = self.old.is_some() || self.new.is_some();
        (
            self.stack_growth(),
            self.occupancy_loss().ceil() as u64,
            self.has_other_parameters,
            has_figures,
            std::cmp::Reverse(self.change),
            growth(|figures| figures.registers),
            growth(|figures| figures.code_size),
        )
    }
}
