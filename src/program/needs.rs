//! What a machine must have for a program's host code.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::binary::When;
use crate::arch::{CudaVersion, Gpu};
use crate::device::compat::{Driver, DriverNeed, Verdict};

#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub drivers: BTreeSet<DriverNeed>,
    pub runtimes: BTreeSet<Runtime>,
    /// Those of the driver.
    pub functions: BTreeSet<Function>,
    /// NVIDIA's, and those of `lazy-libs`, by name.
    pub libraries: BTreeMap<String, Library>,
    pub faults: BTreeSet<Fault>,
    pub doubts: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Runtime {
    pub major: Option<u32>,
    /// `None` if only a library's name is known, or if its code could not be read.
    pub release: Option<CudaVersion>,
    pub linkage: Linkage,
    pub file: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Linkage {
    Static,
    Shared,
    /// Inside one of NVIDIA's libraries, which shares it with no other code.
    Private,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Function {
    pub name: String,
    /// The release that first had it, and that release's driver unless it is older than the tables.
    pub release: Option<CudaVersion>,
    pub driver: Option<Driver>,
    pub when: When,
    pub file: String,
}

#[derive(Clone, Debug)]
pub struct Library {
    pub when: When,
    pub needed_by: BTreeSet<String>,
    pub source: Source,
    /// What else whoever ships or runs it should know.
    pub remark: Option<String>,
    /// The folders of the build machine in which the loader also looks for it.
    pub run_path: Vec<String>,
}

/// Where a library comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// It ships with the program, as this file.
    Shipped(String),
    /// The wheel requires this package.
    Package(String),
    Driver,
    /// The user must install it.
    Machine,
}

/// What is wrong with a program on every machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub reason: String,
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    MissingSymbol,
    /// The program loads, so this changes no GPU's outcome.
    TwoRuntimes,
}

impl Runtime {
    /// Such as `13.0` or `13`.
    pub fn version(&self) -> Option<String> {
        self.release
            .map(|release| release.to_string())
            .or(self.major.map(|major| major.to_string()))
    }
}

impl Library {
    pub(super) fn new(when: When, user: &str, source: Source) -> Self {
        let needed_by = BTreeSet::from([user.to_owned()]);
        Self { when, needed_by, source, remark: None, run_path: Vec::new() }
    }

    /// Whether the program's installation does not bring it.
    pub fn is_asked_of_machine(&self) -> bool {
        matches!(self.source, Source::Driver | Source::Machine)
    }
}

impl Needs {
    pub fn uses_cuda(&self) -> bool {
        !(self.libraries.is_empty() && self.runtimes.is_empty() && self.faults.is_empty())
    }

    /// `verdict` is that of the program's device code.
    pub fn applied_to(&self, verdict: Verdict, gpu: &Gpu, driver: Option<Driver>) -> Verdict {
        match self.faults.iter().find(|fault| fault.kind == FaultKind::MissingSymbol) {
            Some(fault) => Verdict::fails(None, &fault.reason, &fault.fix),
            None => verdict.requiring(&self.drivers, gpu, driver),
        }
    }

    /// If one of those that need a library would not find it, that counts.
    pub(super) fn add_library(&mut self, name: &str, library: Library) {
        let known = self.libraries.entry(name.to_owned()).or_insert_with(|| library.clone());
        let rank = |one: &Library| (one.is_asked_of_machine(), std::cmp::Reverse(one.when));
        let mut other = library;
        if rank(&other) > rank(known) {
            std::mem::swap(known, &mut other);
        }
        if other.when == known.when {
            known.needed_by.extend(other.needed_by);
        }
    }

    /// Adds those of another file of the package.
    pub fn extend(&mut self, other: Self) {
        for (name, library) in other.libraries {
            self.add_library(&name, library);
        }
        self.drivers.extend(other.drivers);
        self.runtimes.extend(other.runtimes);
        self.functions.extend(other.functions);
        self.faults.extend(other.faults);
        self.doubts.extend(other.doubts);
    }

    /// Notes a need of the host code. One that may never arise is a doubt, unless it is met anyway.
    pub(super) fn add_driver(&mut self, need: DriverNeed, when: When) {
        if when != When::Maybe {
            self.drivers.insert(need);
        } else if self.drivers.last().is_none_or(|newest| newest.driver < need.driver) {
            let DriverNeed { driver, cause } = need;
            self.doubts.insert(format!("{cause} needs driver {driver}, if the program uses it"));
        }
    }
}
