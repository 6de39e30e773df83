//! All that was found out about a file, or about a package as a whole.

use std::collections::BTreeSet;

use crate::arch::{Capability, Gpu, tables};
use crate::device::compat::{Cause, Driver, DriverNeed, Outcome, Verdict};
use crate::program::needs::Needs;

#[derive(Clone, Default)]
pub struct Judged {
    pub name: String,
    /// For each of the judge's `gpus`, with its driver.
    pub asked: Vec<Verdict>,
    /// For each of its `known` GPUs, with a driver that is new enough.
    pub known: Vec<Verdict>,
    /// `None` if it is not linked, and so does not tell.
    pub needs: Option<Needs>,
    pub has_code: bool,
    pub placeholder: bool,
    /// The modules that did not count against some GPU, since they are not meant for it.
    pub set_aside: BTreeSet<String>,
    pub may_be_for_jetson: bool,
    /// Whether another file of its package loads it.
    pub is_dependency: bool,
}

impl Judged {
    /// It has no verdicts and no needs yet.
    pub(super) fn of_parts(name: String, parts: &[&Self]) -> Self {
        Self {
            name,
            has_code: parts.iter().any(|part| part.has_code),
            placeholder: parts.iter().any(|part| part.placeholder),
            set_aside: parts.iter().flat_map(|part| part.set_aside.clone()).collect(),
            may_be_for_jetson: parts.iter().all(|part| part.may_be_for_jetson),
            ..Self::default()
        }
    }

    /// Those of the `known` GPUs that run it.
    pub fn running(&self, known: &[Gpu]) -> Vec<(Capability, &Verdict)> {
        let all = known.iter().map(Gpu::capability).zip(&self.known);
        let runs = |(gpu, verdict): &(Capability, &Verdict)| {
            verdict.outcome != Outcome::Fails && (self.may_be_for_jetson || !tables::is_tegra(*gpu))
        };
        all.filter(runs).collect()
    }

    /// The oldest driver with which any GPU runs it, once for each cause.
    pub fn oldest_driver(&self, known: &[Gpu]) -> Vec<&DriverNeed> {
        let running = self.running(known).into_iter().map(|(_, verdict)| verdict);
        let needs = match running.min_by_key(|verdict| (verdict.min_driver, verdict.outcome)) {
            Some(verdict) => &verdict.needs,
            None => match &self.needs {
                Some(host) => &host.drivers,
                None => return Vec::new(),
            },
        };
        let newest = needs.last().map(|need| need.driver);
        needs.iter().rev().take_while(|need| Some(need.driver) == newest).collect()
    }

    /// What `driver` is too old for on every GPU. A GPU's own need does not count, and nor does
    /// that of PTX, which only some GPUs use.
    pub fn unmet_by(&self, driver: Driver) -> Option<&DriverNeed> {
        let is_own = |need: &&DriverNeed| !matches!(need.cause, Cause::Gpu(_) | Cause::Ptx(_));
        let running = self.known.iter().filter(|verdict| verdict.outcome != Outcome::Fails);
        let newest = running.map(|verdict| verdict.needs.iter().rfind(is_own));
        let host = || self.needs.as_ref()?.drivers.last();
        newest.min().flatten().or_else(host).filter(|need| driver < need.driver)
    }
}

/// The worst of several files' verdicts. Its reason names the file, unless that is `own`.
pub(super) fn worst(verdicts: &[(&str, &Verdict)], own: &str) -> Option<Verdict> {
    let (at, mut verdict) = Verdict::worst_of(verdicts.iter().map(|(_, verdict)| *verdict))?;
    let (file, _) = verdicts[at];
    let place = verdict.member.as_deref().filter(|member| member.starts_with(file)).unwrap_or(file);
    if file != own && !verdict.reason.contains(place) {
        verdict.reason = format!("{place}: {}", verdict.reason);
    }
    Some(verdict)
}
