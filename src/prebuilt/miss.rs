//! Why the folder does not serve a group.

use std::fmt;
use std::path::PathBuf;

use super::changes::Changes;
use super::file_fault::FileFault;
use super::images::{NoImage, Target};
use super::library_platform::LibraryPlatform;
use super::toolset::Toolset;
use crate::arch::CudaVersion;
use crate::error::Error;
use crate::sys::text::join;

/// A group that is built, and cannot come from the folder.
#[derive(Clone)]
pub(crate) struct Miss {
    pub group: String,
    pub reason: Reason,
}

#[derive(Clone, Debug)]
pub(crate) enum Reason {
    /// The package has no `prebuilt` key.
    NoFolder,
    /// A static library, in a package with no `prebuilt-platforms`.
    NoPlatforms,
    TypesOnly,
    File(FileFault),
    /// The record's files are hosted, and the package no longer says where.
    NoUrl,
    Download {
        file: String,
        error: Error,
    },
    Stale(Changes),
    /// The record's toolkit is not one that `toolkit` or its variable admits.
    ToolkitNotAdmitted {
        made_by: semver::Version,
        wanted: semver::VersionReq,
    },
    /// This machine's toolkit suggests a driver that could not load the kernels.
    OlderToolkit {
        made_by: CudaVersion,
        own: CudaVersion,
    },
    PlatformMacro {
        name: String,
        place: String,
        made_on: String,
    },
    /// The build's list of targets means nothing to the toolkit that made the folder.
    List(Error),
    Image(Box<ImageMiss>),
    OtherDeviceLink,
    PlatformNotStored {
        stored: Vec<LibraryPlatform>,
        wanted: LibraryPlatform,
    },
    DeviceRuntime,
    NoObject(PathBuf),
    /// The flags of `CXXFLAGS` that matter here, and those that the record has.
    HostFlags {
        own: Vec<String>,
        stored: Vec<String>,
    },
    OlderToolset {
        made_by: Toolset,
        own: Toolset,
    },
    MissingSymbols(Vec<String>),
    /// With the linker's complaint.
    TrialLink(String),
    /// `install` is the command that would get one that suits.
    Runtime {
        made_by: CudaVersion,
        found: RuntimeFault,
        install: Option<String>,
    },
}

/// No stored image serves one target of one source.
#[derive(Clone, Debug)]
pub(crate) struct ImageMiss {
    pub asked: Target,
    /// The key or variable that asked for it.
    pub list: String,
    pub source: PathBuf,
    pub stored: Vec<Target>,
    pub why: NoImage,
}

/// What was found in place of a CUDA runtime that suits.
#[derive(Clone, Debug)]
pub(crate) enum RuntimeFault {
    NoneFor { triple: String },
    UnknownRelease(PathBuf),
    OtherRelease(PathBuf, CudaVersion),
}

impl Reason {
    /// Whether the package never meant to store the group, so that compiling it is no news.
    pub fn is_expected(&self) -> bool {
        matches!(self, Self::NoFolder | Self::NoPlatforms | Self::TypesOnly)
    }

    /// Set if the record is sound, and whoever builds can supply what is lacking.
    pub fn fix(&self) -> Option<String> {
        let or_compile = |fix: &str| format!("{fix}; or install a toolkit, to compile instead");
        match self {
            Self::Download { error, .. } => error.help.as_deref().map(or_compile),
            Self::Runtime { install, .. } => install.as_ref().map(|command| {
                format!("run `{command}` (a few megabytes; the gpu-build package has the command)")
            }),
            Self::PlatformMacro { .. } => Some(or_compile(
                "if the kernels are the same on this platform, the package's authors can say so \
                 with `prebuilt-any-platform = true`",
            )),
            _ => None,
        }
    }
}

impl From<FileFault> for Reason {
    fn from(fault: FileFault) -> Self {
        Self::File(fault)
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the prebuilt kernels do not serve the group `{}`: {}", self.group, self.reason)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::NoFolder => "the package has no `prebuilt` folder".into(),
            Self::NoPlatforms => {
                "a static library has host code, and the package has no `prebuilt-platforms`".into()
            }
            Self::TypesOnly => "the folder has only its types".into(),
            Self::File(fault) => fault.to_string(),
            Self::NoUrl => "its files were to be uploaded, and `prebuilt-url` is gone".into(),
            Self::Download { file, error } => format!("{file}: {}", error.message),
            Self::Stale(changes) => changes.to_string(),
            Self::ToolkitNotAdmitted { made_by, wanted } => {
                format!("it was made by CUDA {made_by}, and {wanted} is required")
            }
            Self::OlderToolkit { made_by, own } => format!(
                "they are from CUDA {made_by}, and need a newer driver than your CUDA {own} does"
            ),
            Self::PlatformMacro { name, place, made_on } => format!(
                "{place} uses {name}, which differs between this platform and {made_on}, where it \
                 was compiled"
            ),
            Self::List(error) => error.message.clone(),
            Self::Image(miss) => miss.to_string(),
            Self::OtherDeviceLink => {
                "its device link was made from other files than this build has".into()
            }
            Self::PlatformNotStored { stored, wanted } => {
                format!("it is prebuilt for {}, and not for {wanted}", join(stored, ", "))
            }
            Self::DeviceRuntime => {
                "its device link holds a copy of CUDA's device runtime, which is never stored"
                    .into()
            }
            Self::NoObject(source) => format!("it lacks {}", source.display()),
            Self::HostFlags { own, stored } => format!(
                "CPPFLAGS or CXXFLAGS has `{}`, and it was compiled with {}",
                own.join(" "),
                if stored.is_empty() { "no such flag" } else { "other flags" }
            ),
            Self::OlderToolset { made_by, own } => format!(
                "it was compiled by MSVC {made_by}, and the older {own} here cannot link that"
            ),
            Self::MissingSymbols(names) => {
                format!(
                    "it needs {}, which this system's C and C++ libraries lack",
                    join(names, ", ")
                )
            }
            Self::TrialLink(cause) => format!("a trial link with the C++ library failed: {cause}"),
            Self::Runtime { made_by, found, .. } => format!(
                "it needs the runtime of CUDA {made_by} or a later {}.x, and {found}",
                made_by.major
            ),
        })
    }
}

impl fmt::Display for ImageMiss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |&(kind, arch): &Target| arch.image(kind);
        let source = self.source.display();
        write!(f, "the target {} is missing (from {}); ", name(&self.asked), self.list)?;
        match self.why {
            NoImage::NoneRuns if self.stored.is_empty() => write!(f, "for {source} it has nothing"),
            NoImage::NoneRuns => {
                write!(f, "for {source} it has {}", join(self.stored.iter().map(name), " "))
            }
            NoImage::OtherCode(nearest) => write!(
                f,
                "{} would run there, but the sources tell the two apart by __CUDA_ARCH__",
                name(&nearest)
            ),
        }
    }
}

impl fmt::Display for RuntimeFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoneFor { triple } => write!(f, "there is none for {triple}"),
            Self::UnknownRelease(file) => write!(
                f,
                "no include/{} near {} tells which that is",
                crate::toolkit::installed::RUNTIME_HEADER,
                file.display()
            ),
            Self::OtherRelease(file, release) => {
                write!(f, "{} is that of {release}", file.display())
            }
        }
    }
}
