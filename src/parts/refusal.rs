//! Every reason why a stage gives up, and the words that `--explain` has for it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::engine::refused::Refused;
use crate::engine::task::Stop;
use crate::error::{Error, Result};

/// A `String` is a symbol, unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Refusal {
    // From nvcc's commands.
    PlainNvcc,
    /// A key of the manifest, or a flag.
    Setting(String),
    UncheckedPtx,
    PtxasWritesMore,

    // From the preprocessed text.
    /// The lower target of cicc's shortcut with this index has the same, so its PTX will do.
    SameText(usize),
    NotUtf8,
    AsksForLines,
    StringOfSeveralLines,
    UsedFunction,

    // From lowered code.
    KernelNotLowered(String),
    PartFailed,
    UnknownUseOfModuleId,
    UnnamedVariable,
    SharedBehindPointer(String),
    /// The part counts from 1.
    ReadDifferently {
        name: String,
        part: usize,
    },

    // From the parts' PTX.
    UnknownForm,
    UnknownDirective(String),
    UnconfirmedAttributes(String),
    MissingBody(String),
    DifferentHeaders,
    PartsDisagree(String),
    WholeDisagrees(String),
    DynamicSharedAlignments,
    SharedBehindExport(String),

    // From ptxas's side.
    NotMerged,
    Inseparable,
    NotJoinable,
    PtxasFailed,

    // From the host's side.
    NothingUnused,
    HeadersHaveMessages,
    UnusedCodeCounts,
    UnplacedWarning,
    HostFrontEndFailed,
    HostBodyBlanked,
    HostCompilerFailed,
    UnknownFatbinForm,
}

impl Refusal {
    /// In the form that the engine caches.
    pub fn cached(&self) -> Refused {
        Refused(serde_json::to_string(self).unwrap_or_default())
    }

    pub fn read(Refused(text): &Refused) -> Result<Self> {
        serde_json::from_str(text)
            .map_err(|cause| Error::io(format!("cannot read {text}: {cause}")))
    }

    /// The note on nvcc's own cicc.
    pub fn compiled_whole(&self) -> String {
        format!("it is compiled whole, since {self}")
    }
}

impl From<Refusal> for Stop {
    fn from(why: Refusal) -> Self {
        Self::Refused(why.cached())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PlainNvcc => "plain nvcc compiles it",
            Self::Setting(name) => return write!(f, "it has `{name}`"),
            Self::UncheckedPtx => "no ptxas would check its merged PTX (`check-ptx`)",
            Self::PtxasWritesMore => "ptxas writes more than a cubin",
            Self::SameText(_) => "a lower target has the same text",
            Self::NotUtf8 => "it is not UTF-8",
            Self::AsksForLines => "it asks the compiler for source lines",
            Self::StringOfSeveralLines => "it has a string of several lines",
            Self::UsedFunction => "it has a device function that is marked `used`",
            Self::KernelNotLowered(name) => return write!(f, "its lowered code lacks {name}"),
            Self::PartFailed => "a part has an error, or a warning that needs its true line",
            Self::UnknownUseOfModuleId => "a part has the module id in an unknown form",
            Self::UnnamedVariable => {
                "it has a variable with no name, which its parts could not share"
            }
            Self::SharedBehindPointer(name) => {
                return write!(f, "a function whose address is taken uses the shared {name}");
            }
            Self::ReadDifferently { name, part } => {
                return write!(f, "the compiler reads {name} differently in part {part}");
            }
            Self::UnknownForm => "a part's PTX has an unknown form",
            Self::UnknownDirective(directive) => {
                return write!(f, "its PTX has `{directive}` where merging does not know it");
            }
            Self::UnconfirmedAttributes(name) => {
                return write!(f, "a part may lack an attribute of {name}");
            }
            Self::MissingBody(name) => return write!(f, "a part has {name} without its body"),
            Self::DifferentHeaders => "its parts disagree about the target",
            Self::PartsDisagree(name) => return write!(f, "its parts disagree about {name}"),
            Self::WholeDisagrees(name) => {
                return write!(f, "its parts and the whole file disagree about {name}");
            }
            Self::DynamicSharedAlignments => "its `extern __shared__` arrays differ in alignment",
            Self::SharedBehindExport(name) => {
                return write!(f, "a function that other files can call uses the shared {name}");
            }
            Self::NotMerged => "its PTX was not merged from parts",
            Self::Inseparable => "its parts share more than plain variables",
            Self::NotJoinable => "its cubins cannot be joined",
            Self::PtxasFailed => "ptxas refused its merged parts",
            Self::NothingUnused => "its host code uses all that its headers declare",
            Self::HeadersHaveMessages => "its headers alone have an error or a warning",
            Self::UnusedCodeCounts => "they add to its object",
            Self::UnplacedWarning => "a warning would lack its true line",
            Self::HostFrontEndFailed => "the host's front end has an error",
            Self::HostBodyBlanked => "a body that seemed to be device code is the host's",
            Self::HostCompilerFailed => "the host compiler has an error",
            Self::UnknownFatbinForm => "fatbinary writes C of an unknown form",
        })
    }
}
