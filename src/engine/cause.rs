//! The things that decide a step's outputs, as `--explain` names them.

use std::fmt;

/// One thing that decides a step's outputs, and so a possible reason for running it again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cause {
    Tool,
    OwnLogic,
    CommandLine,
    /// The commands that the program would run in turn.
    Subcommands,
    Variables,
    #[cfg(feature = "cli")]
    Locale,
    HostCompiler,
    File(String),
    ExternalHeaders,
    /// Which files exist where an `#include` would look.
    HeaderCandidates,
    PackageFolder,
    FileTimes,
    Inputs,
    /// Something that we could not observe.
    Unpredictable,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tool => "the tool",
            Self::OwnLogic => "gpu-build itself",
            Self::CommandLine => "the command line",
            Self::Subcommands => "what nvcc would run",
            Self::Variables => "a variable that the compilers read",
            #[cfg(feature = "cli")]
            Self::Locale => "the locale or the colours of messages",
            Self::HostCompiler => "the host compiler",
            Self::File(name) => name,
            Self::ExternalHeaders => "a header outside the package",
            Self::HeaderCandidates => "the set of files that an #include could find",
            Self::PackageFolder => "the package's folder",
            Self::FileTimes => "a file's time, which line tables record,",
            Self::Inputs => "its input",
            Self::Unpredictable => "something that cannot be checked without running it",
        })
    }
}
