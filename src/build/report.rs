//! What a build made, for the caller and, as JSON, for `cargo gpu-build`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::arch::Capability;
use crate::build::json::Json;
use crate::build::verify::Checker;
use crate::device::fatbin::Inventory;
use crate::engine::{Outcome, StepRecord};
use crate::settings::Output;

/// The version of the JSON form. It rises only if a field is removed or changes its meaning.
pub const SCHEMA: u64 = 1;

/// The result of a build.
///
/// ```no_run
/// let report = gpu_build::Build::new().file("kernels/saxpy.cu").compile("math");
/// for artifact in report.artifacts() {
///     println!("{} has {} modules", artifact.path().display(), artifact.inventory().modules.len());
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The package's name, in a build script.
    pub(crate) package: Option<String>,
    /// The toolkit's version and its nvcc; `None` if the build was skipped.
    pub(crate) toolkit: Option<(semver::Version, PathBuf)>,
    /// Whether the targets are those of `dev-archs`.
    pub(crate) dev_archs: bool,
    pub(crate) artifacts: Vec<Artifact>,
    pub(crate) warnings: Vec<String>,
    pub(crate) steps: Vec<std::sync::Arc<StepRecord>>,
    pub(crate) fallbacks: Vec<(String, String)>,
}

/// One file that a build made; see [`Report`].
#[derive(Clone, Debug)]
pub struct Artifact {
    pub(crate) group: String,
    pub(crate) path: PathBuf,
    pub(crate) output: Output,
    pub(crate) size: u64,
    pub(crate) inventory: Inventory,
    pub(crate) checker: Checker,
    /// The kernels that only some targets have, and those targets.
    pub(crate) partial_kernels: Vec<(String, Vec<String>)>,
    pub(crate) restricted: Vec<Restricted>,
}

/// A module whose own `archs` or `min-arch` say that it is not for every GPU.
#[derive(Clone, Debug)]
pub(crate) struct Restricted {
    pub name: String,
    /// With `images`, it identifies the module in a linked program.
    pub size: u64,
    pub images: Vec<String>,
    /// The known capabilities that it is not for.
    pub not_for: Vec<Capability>,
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
    #[doc(hidden)]
    pub fn to_json(&self) -> String {
        let toolkit = |(version, nvcc): &(semver::Version, PathBuf)| {
            Json::Object(vec![
                ("version", Json::text(version)),
                ("nvcc", Json::text(nvcc.display())),
            ])
        };
        let fallback = |(source, reason): &(String, String)| {
            Json::Object(vec![("source", Json::text(source)), ("reason", Json::text(reason))])
        };
        let fields = vec![
            ("schema", Json::Number(SCHEMA)),
            ("package", Json::maybe(self.package.as_ref())),
            ("toolkit", self.toolkit.as_ref().map_or(Json::Null, toolkit)),
            ("dev_archs", Json::Bool(self.dev_archs)),
            ("artifacts", Json::List(self.artifacts.iter().map(Artifact::json).collect())),
            ("warnings", Json::texts(&self.warnings)),
            ("fallbacks", Json::List(self.fallbacks.iter().map(fallback).collect())),
            ("steps", Json::List(self.steps.iter().map(step_json).collect())),
        ];
        Json::Object(fields).to_string()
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

    fn json(&self) -> Json {
        let mut sizes = BTreeMap::new();
        for image in self.inventory.modules.iter().flat_map(|module| &module.images) {
            *sizes.entry((image.kind, image.arch)).or_insert(0) += image.size;
        }
        let image = |((kind, arch), size)| {
            Json::Object(vec![
                ("kind", Json::text(kind)),
                ("arch", Json::text(arch)),
                ("size", Json::Number(size)),
            ])
        };
        let kernel = |(name, archs): &(String, Vec<String>)| {
            Json::Object(vec![("name", Json::text(name)), ("archs", Json::texts(archs))])
        };
        Json::Object(vec![
            ("group", Json::text(&self.group)),
            ("path", Json::text(self.path.display())),
            ("output", Json::text(self.output)),
            ("size", Json::Number(self.size)),
            (
                "checked_by",
                Json::text(if self.checker == Checker::Cuobjdump { "cuobjdump" } else { "reader" }),
            ),
            ("images", Json::List(sizes.into_iter().map(image).collect())),
            ("partial_kernels", Json::List(self.partial_kernels.iter().map(kernel).collect())),
            ("restricted", Json::List(self.restricted.iter().map(Restricted::json).collect())),
        ])
    }
}

impl Restricted {
    fn json(&self) -> Json {
        Json::Object(vec![
            ("name", Json::text(&self.name)),
            ("size", Json::Number(self.size)),
            ("images", Json::texts(&self.images)),
            ("not_for", Json::texts(&self.not_for)),
        ])
    }
}

fn step_json(step: &std::sync::Arc<StepRecord>) -> Json {
    let (outcome, reason) = match &step.outcome {
        Outcome::Cached => ("cached", None),
        Outcome::Shared(donor) => (
            "shared",
            Some(format!(
                "its text equals that of {}",
                donor.target.as_deref().unwrap_or("another step")
            )),
        ),
        Outcome::Ran(reason) => ("ran", Some(reason.clone())),
    };
    Json::Object(vec![
        ("group", Json::text(&step.step.label.group)),
        ("source", Json::text(&step.step.label.subject)),
        ("tool", Json::text(step.step.label.action)),
        ("target", Json::maybe(step.step.label.target.as_ref())),
        ("outcome", Json::text(outcome)),
        ("reason", Json::maybe(reason)),
        ("start_ms", Json::Number(step.span.start.as_millis() as u64)),
        ("duration_ms", Json::Number((step.span.end - step.span.start).as_millis() as u64)),
    ])
}
