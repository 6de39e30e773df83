//! What the new file needs of a machine that the old one did not.

use std::collections::BTreeMap;

use serde::Serialize;

use super::contents::Contents;
use crate::arch::{Capability, tables};
use crate::cli::render::needs::cause;
use crate::device::compat::{DriverNeed, Outcome, Verdict};
use crate::program::When;
use crate::program::needs::{Fault, Needs};
use crate::sys::text::join;

#[derive(Serialize)]
pub struct NewNeed {
    pub kind: Kind,
    pub what: String,
    pub cause: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Driver,
    Library,
    Fault,
}

/// What each known GPU does with the old file and with the new.
pub struct Verdicts(pub BTreeMap<Capability, (Verdict, Verdict)>);

impl Verdicts {
    pub fn new(old: &Contents, new: &Contents) -> Self {
        let both = |gpu: Capability| (gpu, (old.verdict(&gpu.into()), new.verdict(&gpu.into())));
        Self(tables::chips().iter().map(|chip| both(chip.capability)).collect())
    }

    pub fn gpus_that_went(&self, from: &[Outcome], to: Outcome) -> Vec<Capability> {
        let went = |(old, new): &(Verdict, Verdict)| {
            // Where the device code is gone, so is every GPU.
            let is_gone = new.lacks_code() && !old.lacks_code();
            from.contains(&old.outcome) && to == if is_gone { Outcome::Fails } else { new.outcome }
        };
        self.0.iter().filter(|(_, both)| went(both)).map(|(gpu, _)| *gpu).collect()
    }

    pub fn newer_drivers(&self) -> Vec<NewNeed> {
        let mut running = 0;
        let mut raised: BTreeMap<&DriverNeed, Vec<Capability>> = BTreeMap::new();
        for (&gpu, (old, new)) in &self.0 {
            if old.outcome != Outcome::Fails && new.outcome != Outcome::Fails {
                running += 1;
                if let Some(need) = new.needs.last().filter(|_| new.min_driver > old.min_driver) {
                    raised.entry(need).or_default().push(gpu);
                }
            }
        }
        let describe = |(need, gpus): (&DriverNeed, Vec<Capability>)| {
            let on = if gpus.len() < running {
                format!(" on {}", join(gpus, ", "))
            } else {
                String::new()
            };
            let what = format!("driver {}{on}", need.driver);
            NewNeed { kind: Kind::Driver, what, cause: need.cause.to_string() }
        };
        raised.into_iter().rev().map(describe).collect()
    }
}

/// The libraries that a machine must now have, or have sooner, and the new faults.
pub fn of_host(old: &Needs, new: &Needs) -> Vec<NewNeed> {
    let mut all = Vec::new();
    for (name, library) in new.libraries.iter().filter(|(_, one)| one.is_asked_of_machine()) {
        let before = old.libraries.get(name).filter(|one| one.is_asked_of_machine());
        if library.when < before.map_or(When::Maybe, |one| one.when) {
            all.push(NewNeed { kind: Kind::Library, what: name.clone(), cause: cause(library) });
        }
    }
    // A fault's reason names its file, which may have been renamed.
    let is_new = |fault: &&Fault| !old.faults.iter().any(|known| known.fix == fault.fix);
    all.extend(new.faults.iter().filter(is_new).map(|fault| NewNeed {
        kind: Kind::Fault,
        what: "a fix".into(),
        cause: fault.reason.clone(),
    }));
    all
}

/// Why a new need may have gone unseen.
pub fn blind_spots(old: &Needs, new: &Needs) -> Vec<String> {
    let is_new = |name: &&String| !old.libraries.contains_key(*name);
    let possible = new.libraries.iter().filter(|(_, one)| one.when == When::Maybe);
    let possible = possible.filter(|(_, one)| one.is_asked_of_machine()).map(|(name, _)| name);
    let possible = possible.filter(is_new).map(|name| format!("it may now open {name}"));
    possible.chain(new.doubts.iter().cloned()).collect()
}
