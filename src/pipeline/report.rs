//! What a build made, for the caller and, as JSON, for `cargo gpu-build`.
//!
//! The command also reads reports from older releases, so a new field needs `#[serde(default)]`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::verify::Checker;
use crate::arch::{Arch, Capability, ImageKind};
use crate::device::compat::Driver;
use crate::device::fatbin::Inventory;
use crate::device::fatbin::spills::Spill;
use crate::engine::{Provenance, StepRecord};
use crate::error::Result;
use crate::interface::Interfaces;
use crate::nvcc::spills;
use crate::settings::Output;

/// The version of the JSON form. It rises only if a field is removed or changes its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Schema(pub u64);

impl Default for Schema {
    fn default() -> Self {
        Self(1)
    }
}

/// The result of a build.
///
/// ```no_run
/// let report = gpu_build::Build::new().file("kernels/saxpy.cu").compile("math");
/// for artifact in report.artifacts() {
///     println!("{} has {} modules", artifact.path().display(), artifact.inventory().modules.len());
/// }
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub(crate) schema: Schema,
    /// The package's name, in a build script.
    pub(crate) package: Option<String>,
    /// Set if Cargo found nothing to do, so that the steps are those of an earlier build.
    pub(crate) fresh: bool,
    /// `None` if the build used none: it was skipped, or all was prebuilt.
    pub(crate) toolkit: Option<ToolkitReport>,
    /// Whether the targets are those of `dev-archs`.
    pub(crate) dev_archs: bool,
    /// `min-driver`, which the command holds the final files against.
    pub(crate) min_driver: Option<Driver>,
    pub(crate) artifacts: Vec<Artifact>,
    pub(crate) warnings: Vec<String>,
    /// The entries of `require` that a variable's list left unmet. They are among the warnings too.
    pub(crate) unmet: Vec<String>,
    pub(crate) fallbacks: Vec<Fallback>,
    /// The worst first.
    pub(crate) spills: Vec<SpillReport>,
    pub(crate) shared_memory: Vec<SharedMemory>,
    pub(crate) steps: Vec<StepReport>,
}

/// One file that a build made; see [`Report`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Artifact {
    pub(crate) group: String,
    #[serde(serialize_with = "path_as_text")]
    pub(crate) path: PathBuf,
    pub(crate) output: Output,
    pub(crate) size: u64,
    pub(crate) checked_by: Checker,
    pub(crate) images: Vec<ImageSize>,
    pub(crate) partial_kernels: Vec<PartialKernel>,
    pub(crate) restricted: Vec<Restricted>,
    /// Set if it was not compiled, but taken from the prebuilt folder.
    #[serde(default)]
    pub(crate) prebuilt: Option<Prebuilt>,
    #[serde(skip)]
    pub(crate) inventory: Inventory,
}

/// Declares plain records.
macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub(crate) struct $name {
            $($(#[$each])* pub $field: $type,)*
        }
    )*};
}

records! {
    ToolkitReport { version: String, #[serde(serialize_with = "path_as_text")] nvcc: PathBuf }

    /// The size of all of an artifact's images of one kind and target.
    ImageSize { kind: ImageKind, arch: Arch, size: u64 }

    /// A kernel that only some targets have.
    PartialKernel { name: String, archs: Vec<Arch> }

    /// A module whose own `archs` or `min-arch` say that it is not for every GPU. Its size and
    /// images identify it in a linked program.
    Restricted { name: String, size: u64, images: Vec<String>, not_for: Vec<Capability> }

    /// With the version of the nvcc that made it.
    Prebuilt { toolkit: String }
    /// A kernel, or a function that kernels call, with ptxas's figures in bytes.
    SpillReport { source: String, target: String, name: String, stack: u64, stores: u64, loads: u64 }
    /// A kernel's symbol, and the size that `shared-memory` gives it. The command adds the
    /// occupancy with that size on each target.
    SharedMemory { group: String, kernel: String, bytes: u64, occupancy: Vec<OccupancyReport> }
    OccupancyReport { target: String, percent: f64, block_size: u64, blocks: u64 }
    /// A file that went to plain nvcc.
    Fallback { source: String, reason: String }

    StepReport {
        group: String,
        source: String,
        tool: String,
        target: Option<String>,
        /// Which part of its source it works on, from 1.
        #[serde(default)] part: Option<usize>,
        outcome: StepOutcome,
        reason: Option<String>,
        start_ms: u64,
        duration_ms: u64,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StepOutcome {
    Ran,
    Shared,
    Cached,
}

/// serde would refuse a path that is not UTF-8.
fn path_as_text<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl Report {
    /// The files that were made.
    pub fn artifacts(&self) -> &[Artifact] {
        &self.artifacts
    }

    /// The compilers' warnings and gpu-build's own. In a build script, Cargo has been told already.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The report as `cargo gpu-build` reads it.
    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a report holds only text and numbers")
    }

    /// Reads what JSON leaves out from the artifacts themselves.
    pub(crate) fn read_inventories(&mut self) -> Result<()> {
        for artifact in &mut self.artifacts {
            let version = artifact
                .prebuilt
                .as_ref()
                .map(|made| &made.toolkit)
                .or(self.toolkit.as_ref().map(|toolkit| &toolkit.version));
            let release = version.and_then(|version| version.rsplit_once('.')?.0.parse().ok());
            artifact.inventory = Inventory::read(&artifact.path)?.made_by(release);
        }
        Ok(())
    }

    pub(crate) fn count(&self, outcome: StepOutcome) -> usize {
        self.steps.iter().filter(|step| step.outcome == outcome).count()
    }
}

impl Artifact {
    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The device code in it.
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }
}

impl SharedMemory {
    pub fn all(group: &str, interfaces: &Interfaces) -> Vec<Self> {
        let mut all = Vec::new();
        for (symbol, kernel) in interfaces.values().flat_map(|interface| &interface.kernels) {
            all.extend(kernel.shared_memory.map(|bytes| Self {
                group: group.to_owned(),
                kernel: symbol.clone(),
                bytes: bytes.into(),
                occupancy: Vec::new(),
            }));
        }
        all
    }
}

impl SpillReport {
    pub fn all(steps: &[StepRecord]) -> Vec<Self> {
        let mut all = Vec::new();
        for StepRecord { step, log, .. } in steps {
            let source = &step.label.subject;
            let target = step.label.target.clone().unwrap_or_default();
            let report = |Spill { function, stack, stores, loads }| Self {
                source: source.clone(),
                target: target.clone(),
                name: function,
                stack,
                stores,
                loads,
            };
            all.extend(spills::read(log).into_iter().map(report));
        }
        let order = |spill: &Self| {
            (
                std::cmp::Reverse(spill.stores),
                spill.source.clone(),
                spill.name.clone(),
                spill.target.clone(),
            )
        };
        all.sort_by_cached_key(order);
        all.dedup_by_key(|spill| order(spill));
        all
    }
}

impl StepReport {
    pub fn new(record: &StepRecord) -> Self {
        let (outcome, reason) = match &record.outcome {
            Provenance::Cached => (StepOutcome::Cached, None),
            Provenance::Shared(donor) => {
                let other = donor.target.as_deref().unwrap_or("another step");
                (StepOutcome::Shared, Some(format!("its text equals that of {other}")))
            }
            Provenance::Ran(reason) => (
                StepOutcome::Ran,
                Some(crate::sys::text::join(
                    [reason].into_iter().chain(&record.step.report.note),
                    "; ",
                )),
            ),
        };
        let label = record.step.label.clone();
        let span = &record.span;
        Self {
            group: label.group,
            source: label.subject,
            tool: label.action.to_owned(),
            target: label.target,
            part: label.part,
            outcome,
            reason,
            start_ms: span.start.as_millis() as u64,
            duration_ms: (span.end - span.start).as_millis() as u64,
        }
    }

    pub fn name(&self) -> String {
        let target = self.target.as_ref().map_or(String::new(), |target| format!(" for {target}"));
        let part = self.part.map_or(String::new(), |part| format!(" (part {part})"));
        format!("{} {}{part}{target}", self.tool, self.source)
    }
}
