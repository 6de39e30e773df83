//! The library's build reports, read back from JSON.

use std::path::PathBuf;

use crate::build::report::SCHEMA;
use crate::{Error, Gpu, Module, Result};
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize, Serialize)]
pub struct Report {
    #[serde(skip_serializing)]
    schema: u64,
    pub package: Option<String>,
    /// Set if Cargo found nothing to do, so that the steps are those of an earlier build.
    #[serde(default)]
    pub fresh: bool,
    pub toolkit: Option<Toolkit>,
    pub dev_archs: bool,
    pub artifacts: Vec<Artifact>,
    pub warnings: Vec<String>,
    pub fallbacks: Vec<Fallback>,
    pub steps: Vec<Step>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Toolkit {
    pub version: String,
    pub nvcc: PathBuf,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Artifact {
    pub group: String,
    pub path: PathBuf,
    pub output: String,
    pub size: u64,
    pub checked_by: Checker,
    pub images: Vec<Image>,
    pub partial_kernels: Vec<PartialKernel>,
    pub restricted: Vec<Restricted>,
}

/// A module that the manifest says is not for every GPU.
#[derive(Debug, Deserialize, Serialize)]
pub struct Restricted {
    pub name: String,
    size: u64,
    images: Vec<String>,
    not_for: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Checker {
    Cuobjdump,
    Reader,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Image {
    pub kind: String,
    pub arch: String,
    pub size: u64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct PartialKernel {
    pub name: String,
    pub archs: Vec<String>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Fallback {
    pub source: String,
    pub reason: String,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Step {
    pub group: String,
    pub source: String,
    pub tool: String,
    pub target: Option<String>,
    pub outcome: StepOutcome,
    pub reason: Option<String>,
    pub start_ms: u64,
    pub duration_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StepOutcome {
    Ran,
    Shared,
    Cached,
}

/// Reads a list of reports.
pub fn parse(json: &str) -> Result<Vec<Report>> {
    let fault = |cause: String| {
        Error::input(format!("cannot read a build's report: {cause}"))
            .help("install the cargo-gpu-build of the gpu-build version that the crate uses")
    };
    let reports: Vec<Report> =
        serde_json::from_str(json).map_err(|cause| fault(cause.to_string()))?;
    match reports.iter().find(|report| report.schema != SCHEMA) {
        Some(other) => Err(fault(format!("it has schema {}, not {SCHEMA}", other.schema))),
        None => Ok(reports),
    }
}

impl Restricted {
    /// Whether this is `module`, and is not meant for `gpu`.
    pub fn excuses(&self, module: &Module, gpu: &Gpu) -> bool {
        self.size == module.size
            && module.images.iter().map(crate::Image::name).eq(self.images.iter().cloned())
            && self.not_for.contains(&gpu.capability().to_string())
    }
}

impl Image {
    pub fn name(&self) -> String {
        let prefix = match self.kind.as_str() {
            "cubin" => "sm",
            "ptx" => "compute",
            other => other,
        };
        format!("{prefix}_{}", self.arch)
    }
}

impl Step {
    pub fn name(&self) -> String {
        let target = self.target.as_ref().map_or(String::new(), |target| format!(" for {target}"));
        format!("{} {}{target}", self.tool, self.source)
    }
}

impl std::fmt::Display for Checker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Cuobjdump => "verified by cuobjdump",
            Self::Reader => "headers read; not checked with cuobjdump",
        })
    }
}
