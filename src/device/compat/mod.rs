//! Predicts what a driver does with a file on a given GPU.

mod driver;
mod module;

use std::collections::BTreeSet;
use std::fmt;

pub use driver::Driver;
pub(crate) use driver::{NO_CONCAT_DRIVER, ZSTD_DRIVER};

use crate::arch::{Gpu, ImageKind, tables};
use crate::device::fatbin::{Inventory, Module};

/// How a GPU gets its code, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Outcome {
    /// The driver loads machine code.
    Cubin,
    /// The driver compiles PTX first, which can take a minute for a large module.
    Jit,
    /// The code does not load.
    Fails,
}

/// The prediction for one GPU; see [`Inventory::verdict`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The outcome for the module that fares worst.
    pub outcome: Outcome,
    /// The image that the driver runs from that module, such as `sm_90a` or `compute_80`.
    pub image: Option<String>,
    /// The CUDA error number, if it fails and the number is known.
    pub driver_error: Option<u32>,
    /// Why, in a sentence.
    pub reason: String,
    /// The smallest change that gives a better outcome.
    pub fix: Option<String>,
    /// The oldest driver known to give this outcome.
    pub min_driver: Option<Driver>,
    /// Unconfirmed facts that this verdict rests on.
    pub doubts: Vec<String>,
    /// Kernels that other images have and the chosen ones lack; see [`crate::Image::kernels`].
    pub missing_kernels: Vec<String>,
    /// Those of the doubts that only concern which of two images runs.
    pub(crate) ties: Vec<String>,
}

impl Verdict {
    fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self {
            outcome,
            image: None,
            driver_error: None,
            reason: reason.into(),
            fix: None,
            min_driver: None,
            doubts: Vec::new(),
            missing_kernels: Vec::new(),
            ties: Vec::new(),
        }
    }

    fn fails(error: Option<u32>, reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { driver_error: error, fix: Some(fix.into()), ..Self::new(Outcome::Fails, reason) }
    }
}

impl Inventory {
    /// Whether `gpu` runs every module. With no `driver`, one that is new enough is assumed.
    ///
    /// ```
    /// use gpu_build::{Inventory, Outcome};
    /// let ptx = Inventory::from_bytes(b".version 9.5\n.target sm_80\n")?;
    /// assert_eq!(ptx.verdict(&"H100".parse()?, None).outcome, Outcome::Jit);
    /// let old = ptx.verdict(&"H100".parse()?, Some("580".parse()?));
    /// assert_eq!((old.outcome, old.driver_error), (Outcome::Fails, Some(222)));
    /// # Ok::<(), gpu_build::Error>(())
    /// ```
    pub fn verdict(&self, gpu: &Gpu, driver: Option<Driver>) -> Verdict {
        let mut verdict = if self.placeholder {
            let reason =
                "it holds placeholders, not kernels: it was built with GPU_BUILD_SKIP or DOCS_RS";
            Verdict::fails(None, reason, "unset the variable and build again")
        } else {
            driver
                .and_then(|driver| mismatch(self, gpu, driver))
                .unwrap_or_else(|| self.worst(gpu, driver))
        };
        if !gpu.confirmed {
            verdict.doubts.push(format!("that {gpu} is {} is unconfirmed", gpu.capability()));
        }
        match tables::chip(gpu.capability()) {
            None => verdict.doubts.push(format!(
                "{} is newer than these tables; the usual rules are assumed",
                gpu.capability()
            )),
            Some(chip) if chip.tegra && driver.is_some() => {
                verdict
                    .doubts
                    .push("Jetson drivers are numbered apart; desktop limits are assumed".into());
            }
            Some(chip) => {
                let first = chip.first_driver.map(|branch| Driver { branch });
                if !chip.first_driver_confirmed && driver.is_some_and(|d| d.branch < 590) {
                    verdict
                        .doubts
                        .push(format!("the first driver for {} is unconfirmed", chip.capability));
                }
                verdict.min_driver =
                    verdict.min_driver.max(first).filter(|_| verdict.outcome != Outcome::Fails);
            }
        }
        verdict.doubts.sort();
        verdict.doubts.dedup();
        verdict
    }

    fn worst(&self, gpu: &Gpu, driver: Option<Driver>) -> Verdict {
        let (inputs, linked): (Vec<&Module>, Vec<&Module>) =
            self.modules.iter().partition(|m| m.relocatable);
        let mut loaded = if linked.is_empty() { inputs.clone() } else { linked };
        // nvcc adds an empty module to the programs that it links; nothing ever loads it.
        if loaded.iter().any(|module| !module.is_empty()) {
            loaded.retain(|module| !module.is_empty());
        }
        let judge = |module: &Module| module::judge(module, gpu, driver);
        let relinked = (!inputs.is_empty()).then(|| combine(inputs.iter().map(|m| (*m, judge(m)))));
        combine(loaded.iter().map(|&module| {
            let direct = judge(module);
            match &relinked {
                Some(relinked)
                    if direct.driver_error == Some(module::NO_IMAGE)
                        && relinked.outcome != Outcome::Fails
                        && module.is_linked_from(&inputs) =>
                {
                    (module, relink(module, relinked, direct))
                }
                _ => (module, direct),
            }
        }))
    }
}

/// The verdict where the CUDA runtime links a module again from its relocatable inputs.
fn relink(module: &Module, inputs: &Verdict, direct: Verdict) -> Verdict {
    let reason = "no linked cubin fits, so the driver compiles and links the relocatable code";
    let mut verdict =
        Verdict { outcome: Outcome::Jit, reason: reason.into(), fix: direct.fix, ..inputs.clone() };
    if module.kernel_names().is_none() {
        verdict.doubts.push("which relocatable code belongs to which module was not read".into());
    }
    verdict
}

/// The worst of the modules' verdicts, with the doubts and needs of all.
fn combine<'a>(verdicts: impl Iterator<Item = (&'a Module, Verdict)>) -> Verdict {
    let all: Vec<(&Module, Verdict)> = verdicts.collect();
    let worst = all.iter().map(|(_, verdict)| verdict.outcome).max();
    let Some((module, first)) = all.iter().find(|(_, verdict)| Some(verdict.outcome) == worst)
    else {
        return Verdict::fails(
            None,
            "it holds no device code",
            "check that this is the right file",
        );
    };
    let mut verdict = first.clone();
    let alike = all.iter().filter(|(_, other)| other.outcome == verdict.outcome).count();
    if alike < all.len() {
        let kernel = || Some(format!("the one with {}", module.kernel_names()?.first()?));
        let place = module.member.clone().or_else(kernel);
        let place = place.unwrap_or_else(|| format!("offset {:#x}", module.offset));
        verdict.reason =
            format!("{alike} of {} modules (first: {place}): {}", all.len(), verdict.reason);
    }
    verdict.min_driver = all.iter().filter_map(|(_, other)| other.min_driver).max();
    verdict.doubts = all.iter().flat_map(|(_, other)| other.doubts.clone()).collect();
    if all.iter().all(|(module, other)| module.in_data || other.outcome != Outcome::Fails)
        && verdict.outcome == Outcome::Fails
    {
        verdict.doubts.push(
            "only modules among the program's data fail, and it may never load those on this GPU"
                .into(),
        );
    }
    verdict.ties = all.iter().flat_map(|(_, other)| other.ties.clone()).collect();
    verdict.missing_kernels =
        all.iter().flat_map(|(_, other)| other.missing_kernels.clone()).collect();
    verdict
}

/// The verdict if this driver does not drive this GPU at all.
fn mismatch(inventory: &Inventory, gpu: &Gpu, driver: Driver) -> Option<Verdict> {
    let chip = tables::chip(gpu.capability())?;
    let name = chip.generation;
    let (reason, mut fix, at_best);
    if let Some(first) = chip.first_driver.filter(|&first| driver.branch < first) {
        at_best = inventory.worst(gpu, None);
        let needed = at_best.min_driver.map_or(first, |needed| needed.branch.max(first));
        reason = format!("the GPU is too new for driver {driver}: {name} needs R{first}");
        fix = format!("update the driver to R{needed} or later");
    } else {
        let last = chip.last_driver.filter(|&last| driver.branch > last)?;
        at_best = inventory.worst(gpu, None);
        reason = format!("the GPU is too old for driver {driver}: {name} ended with R{last}");
        fix = format!("use driver R{last}");
    }
    if let (Outcome::Fails, Some(also)) = (at_best.outcome, at_best.fix) {
        fix += &format!(", and {also}");
    }
    Some(Verdict::fails(None, reason, fix))
}

impl Module {
    /// The kernels of all its images, if they were read.
    fn kernel_names(&self) -> Option<BTreeSet<&String>> {
        let code = self.images.iter().filter(|image| image.kind != ImageKind::Lto);
        let lists: Vec<&Vec<String>> =
            code.map(|image| image.kernels.as_ref()).collect::<Option<_>>()?;
        (!lists.is_empty()).then(|| lists.into_iter().flatten().collect())
    }

    fn is_empty(&self) -> bool {
        self.kernel_names().is_some_and(|names| names.is_empty())
    }

    /// Whether a device link made this module out of `inputs`.
    fn is_linked_from(&self, inputs: &[&Module]) -> bool {
        let shares_kernels = |own: BTreeSet<&String>| {
            inputs
                .iter()
                .filter_map(|input| input.kernel_names())
                .any(|theirs| theirs.iter().any(|name| own.contains(name)))
        };
        !self.relocatable
            && self.images.iter().all(|image| image.kind == ImageKind::Cubin)
            && self.kernel_names().is_none_or(shares_kernels)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cubin => "cubin",
            Self::Jit => "jit",
            Self::Fails => "fails",
        })
    }
}
