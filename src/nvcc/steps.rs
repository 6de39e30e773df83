//! The kinds of step that nvcc runs, and what all steps of one source have in common.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use crate::engine::cause::Cause;
use crate::engine::graph::{Label, Program, Step};
use crate::sys::digest::Digest;

/// What a step runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tool {
    Preprocessor,
    /// The device front end and optimiser, which writes PTX.
    Cicc,
    Ptxas,
    Fatbinary,
    /// The host front end.
    Cudafe,
    HostCompiler,
    /// nvcc itself, for a whole file.
    Nvcc,
    /// nvcc itself, for a device link.
    Link,
    ListKernels,
    /// nvcc itself, to preprocess a source for `ReadTypes`.
    TypesPreprocessor,
    ReadTypes,
    /// cicc, stopped after it has read the whole file.
    FrontEnd,
    PlanParts,
    CutParts,
    Summarise,
    MergeParts,
    CountPieces,
    CutPieces,
    JoinCubins,
    Adopt,
    ReviewParts,
    CountSpills,
}

impl Tool {
    pub fn of(words: &[String]) -> Option<Self> {
        let has = |flag: &str| words.iter().any(|word| word == flag);
        match Path::new(words.first()?).file_name()?.to_str()? {
            "cicc" => Some(Self::Cicc),
            "ptxas" => Some(Self::Ptxas),
            "fatbinary" => Some(Self::Fatbinary),
            "cudafe++" => Some(Self::Cudafe),
            _ if has("-E") && has("-D__NVCC__") => Some(Self::Preprocessor),
            _ if has("-c") && has("-x") => Some(Self::HostCompiler),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        self.name_and_cost(0).0
    }

    /// Its name in reports, and its cost: roughly milliseconds, guessed from the source's size.
    fn name_and_cost(self, size: u64) -> (&'static str, u64) {
        let (heavy, light) = (500 + size / 5, 200 + size / 15);
        match self {
            Self::Preprocessor => ("preprocess", 100),
            Self::Cicc => ("cicc", heavy),
            Self::Ptxas => ("ptxas", light),
            Self::Fatbinary => ("fatbinary", 20),
            Self::Cudafe => ("cudafe++", light),
            Self::HostCompiler => ("host-compile", light),
            Self::Nvcc => ("nvcc", heavy),
            Self::Link => ("device-link", heavy),
            Self::ListKernels => ("list-kernels", 1),
            Self::TypesPreprocessor => ("preprocess-types", 100),
            Self::ReadTypes => ("read-types", 1500),
            Self::FrontEnd => ("front-end", light),
            Self::PlanParts => ("plan-parts", 200),
            Self::CutParts => ("cut-parts", 200),
            Self::Summarise => ("summarise", 100),
            Self::MergeParts => ("merge-parts", light),
            Self::CountPieces => ("count-pieces", 20),
            Self::CutPieces => ("cut-pieces", 20),
            Self::JoinCubins => ("join-cubins", 20),
            Self::Adopt => ("adopt", 1),
            Self::ReviewParts => ("review-parts", 1),
            Self::CountSpills => ("count-spills", 20),
        }
    }
}

/// What all steps of one call of nvcc have in common.
#[derive(Clone)]
pub(super) struct StepTemplate {
    pub group: String,
    pub subject: String,
    pub source_size: u64,
    pub env: Arc<Vec<(OsString, OsString)>>,
    /// A hash of the variables that the tools read.
    pub variables: Digest,
}

impl StepTemplate {
    pub fn step(&self, tool: Tool, program: Program, target: Option<String>) -> Step {
        let (action, cost) = tool.name_and_cost(self.source_size);
        let label = Label {
            group: self.group.clone(),
            subject: self.subject.clone(),
            action,
            target,
            part: None,
        };
        let facts =
            vec![(Cause::Variables, self.variables), (Cause::OwnLogic, *super::logic::DIGEST)];
        Step { cost, facts, env: Arc::clone(&self.env), ..Step::new(label, program) }
    }
}
