//! Predicts what a driver does with a file on a given GPU.

mod driver;
mod module;
mod modules;
mod need;

use std::collections::BTreeSet;
use std::fmt;

pub use driver::Driver;
pub(crate) use driver::{NO_CONCAT_DRIVER, ZSTD_DRIVER};
pub(crate) use modules::Tally;
pub(crate) use need::{Cause, DriverNeed};

use crate::arch::{Gpu, tables};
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
    /// Those of the doubts that an overview of all GPUs leaves out, such as which of two images runs.
    pub(crate) minor_doubts: Vec<String>,
    /// All that `min_driver` rests on.
    pub(crate) needs: BTreeSet<DriverNeed>,
    pub(crate) modules: Tally,
    /// The archive member that holds the module that fares worst.
    pub(crate) member: Option<String>,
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
            minor_doubts: Vec::new(),
            needs: BTreeSet::new(),
            modules: Tally::default(),
            member: None,
        }
    }

    pub(crate) fn fails(
        error: Option<u32>,
        reason: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { driver_error: error, fix: Some(fix.into()), ..Self::new(Outcome::Fails, reason) }
    }

    fn unmet(need: &DriverNeed, driver: Driver) -> Self {
        let fix = format!("update the driver to {}, or {}", need.driver, need.remedy(driver));
        Self::fails(need.error(), need.unmet_by(driver), fix)
    }

    /// Whether `gpu` runs every one of `modules`.
    pub(crate) fn of(modules: &[&Module], gpu: &Gpu, driver: Option<Driver>) -> Self {
        Self::on(gpu, driver, |driver| modules::worst(modules, gpu, driver))
    }

    /// For a program in which no device code was found. Only its driver can make it fail.
    pub(crate) fn without_code(gpu: &Gpu, driver: Option<Driver>) -> Self {
        let nothing = |_| Self::new(Outcome::Cubin, "no device code was found in it");
        Self { needs: BTreeSet::new(), min_driver: None, ..Self::on(gpu, driver, nothing) }
    }

    /// Whether it runs and yet says nothing of kernels, as [`Self::without_code`] does.
    pub(crate) fn lacks_code(&self) -> bool {
        self.outcome != Outcome::Fails && self.modules.total() == 0
    }

    /// What `judge` says of some code for a driver, with what the GPU itself adds.
    fn on(gpu: &Gpu, driver: Option<Driver>, judge: impl Fn(Option<Driver>) -> Self) -> Self {
        let mut verdict = driver
            .and_then(|driver| mismatch(gpu, driver, || judge(None)))
            .unwrap_or_else(|| judge(driver));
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
                if !chip.first_driver_confirmed && driver.is_some_and(|d| d.branch < 590) {
                    verdict
                        .doubts
                        .push(format!("the first driver for {} is unconfirmed", chip.capability));
                }
                let cause = Cause::Gpu(chip.generation);
                let first = chip.first_driver.map(|branch| Driver { branch });
                verdict.needs.extend(first.map(|driver| DriverNeed { driver, cause }));
            }
        }
        verdict.settled()
    }

    /// The first of the worst, by its number, with the needs, doubts and modules of all.
    pub(crate) fn worst_of<'a>(
        all: impl Iterator<Item = &'a Self> + Clone,
    ) -> Option<(usize, Self)> {
        let badness = |verdict: &Self| (verdict.outcome, !verdict.lacks_code());
        let worst = all.clone().map(badness).max()?;
        let (at, first) = all.clone().enumerate().find(|(_, one)| badness(one) == worst)?;
        let mut verdict = Self {
            image: first.image.clone(),
            driver_error: first.driver_error,
            fix: first.fix.clone(),
            member: first.member.clone(),
            ..Self::new(first.outcome, &first.reason)
        };
        for one in all {
            verdict.needs.extend(one.needs.iter().cloned());
            verdict.doubts.extend_from_slice(&one.doubts);
            verdict.minor_doubts.extend_from_slice(&one.minor_doubts);
            verdict.missing_kernels.extend_from_slice(&one.missing_kernels);
            verdict.modules.add(&one.modules);
        }
        Some((at, verdict.settled()))
    }

    /// With what the host code around the kernels `needs`, whichever the GPU.
    pub(crate) fn requiring(
        mut self,
        needs: &BTreeSet<DriverNeed>,
        gpu: &Gpu,
        driver: Option<Driver>,
    ) -> Self {
        self.needs.extend(needs.iter().cloned());
        let Some(need) = needs.last() else { return self };
        let last = tables::chip(gpu.capability()).and_then(|chip| chip.last_driver);
        let last = last.map(|branch| Driver { branch }).filter(|&last| last < need.driver);
        let failure = match (last, driver.filter(|&driver| driver < need.driver)) {
            (Some(last), _) if self.outcome != Outcome::Fails => {
                let DriverNeed { driver, cause } = need;
                let reason =
                    format!("{cause} needs driver {driver}, and this GPU's last is {last}");
                Self::fails(None, reason, need.remedy(last))
            }
            // The program meets this before it loads a kernel. Only a driver that refuses the GPU
            // comes sooner, and then no module was judged.
            (None, Some(driver)) if self.outcome != Outcome::Fails || self.modules.total() > 0 => {
                let mut failure = Self::unmet(need, driver);
                if let (Some(module::NO_IMAGE), Some(fix), Some(also)) =
                    (self.driver_error, &mut failure.fix, &self.fix)
                {
                    *fix += &format!("; and {also}");
                }
                failure
            }
            _ => return self.settled(),
        };
        Self { doubts: self.doubts, minor_doubts: self.minor_doubts, ..failure }
    }

    pub(crate) fn add_minor_doubt(&mut self, doubt: &str) {
        self.doubts.push(doubt.to_owned());
        self.minor_doubts.push(doubt.to_owned());
    }

    fn settled(mut self) -> Self {
        let newest = self.needs.last().map(|need| need.driver);
        self.min_driver = newest.filter(|_| self.outcome != Outcome::Fails);
        self.doubts.sort();
        self.doubts.dedup();
        self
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
        if !self.placeholder {
            return Verdict::of(&Vec::from_iter(&self.modules), gpu, driver);
        }
        let reason =
            "it holds placeholders, not kernels: it was built with GPU_BUILD_SKIP or DOCS_RS";
        Verdict::on(gpu, None, |_| {
            Verdict::fails(None, reason, "unset the variable and build again")
        })
    }
}

/// The verdict if this driver does not drive this GPU at all. `at_best` gives that for a driver that does.
fn mismatch(gpu: &Gpu, driver: Driver, at_best: impl Fn() -> Verdict) -> Option<Verdict> {
    let chip = tables::chip(gpu.capability())?;
    let name = chip.generation;
    let (reason, mut fix, best);
    if let Some(first) = chip.first_driver.filter(|&first| driver.branch < first) {
        best = at_best();
        let needed = best.needs.last().map_or(first, |need| need.driver.branch.max(first));
        reason = format!("the GPU is too new for driver {driver}: {name} needs R{first}");
        fix = format!("update the driver to R{needed} or later");
    } else {
        let last = chip.last_driver.filter(|&last| driver.branch > last)?;
        best = at_best();
        reason = format!("the GPU is too old for driver {driver}: {name} ended with R{last}");
        fix = format!("use driver R{last}");
    }
    if let (Outcome::Fails, Some(also)) = (best.outcome, best.fix) {
        fix += &format!(", and {also}");
    }
    Some(Verdict::fails(None, reason, fix))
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
