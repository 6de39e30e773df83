//! The flags of the commands that look after toolkits, packages and the cache.

use std::path::PathBuf;

use clap::builder::PossibleValue;
use clap::{Args, Subcommand, ValueEnum};

use crate::toolkit::components::Component;

#[derive(Debug, Subcommand)]
pub enum Toolkit {
    /// Install a toolkit with pip (13.x) or from conda-forge (12.x)
    Install {
        /// Such as 13.0 [default: what the manifest's `toolkit` asks for, or 13.0; with
        /// glibc 2.42 or later, 13.2]
        version: Option<String>,
        /// Also install the runtime libraries for this Rust target
        #[arg(long, value_name = "TRIPLE")]
        target: Option<String>,
        /// Further components, besides the `toolkit-components` of this package and its dependencies
        #[arg(long, value_name = "COMPONENT", value_delimiter = ',', ignore_case = true)]
        with: Vec<Component>,
        /// Only the CUDA runtime, which is all that a prebuilt static library needs
        #[arg(long)]
        runtime_only: bool,
    },
    /// List the installed toolkits
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove an installed toolkit
    Remove { version: String },
}

impl ValueEnum for Component {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let aliases: &[&str] = match self {
            Self::CublasStatic => &["cublas_static"],
            Self::ProfilerApi => &["profiler_api"],
            Self::DriverStub => &["driver_stub", "cuda"],
            _ => &[],
        };
        Some(PossibleValue::new(self.name()).aliases(aliases))
    }
}

#[derive(Debug, Args)]
pub struct Prebuild {
    /// Change nothing, and fail if the folder is out of date. This needs no toolkit
    #[arg(long)]
    pub check: bool,
    /// Record only what typed bindings need, for docs.rs and skipped builds
    #[arg(long)]
    pub types_only: bool,
    /// With `prebuilt-url`: where to write the files that are to be uploaded there
    #[arg(long, value_name = "DIR", conflicts_with_all = ["check", "types_only"])]
    pub upload_dir: Option<PathBuf>,
    /// Pass over packages that have no `prebuilt` key
    #[arg(long)]
    pub if_set: bool,
    /// The package [default: those that `cargo build` would build]
    #[arg(short, long, value_name = "NAME")]
    pub package: Vec<String>,
    /// The Cargo.toml to start from
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// A set of features to store a variant for, besides the default one; repeat it for more [default: every set that changes the settings]
    #[arg(long, value_name = "LIST")]
    pub features: Vec<String>,
    /// As for Cargo
    #[arg(long)]
    pub offline: bool,
    /// As for Cargo
    #[arg(long)]
    pub locked: bool,
}

#[derive(Debug, Args)]
pub struct Fetch {
    /// Only the prebuilt static libraries for this Rust target [default: all]
    #[arg(long, value_name = "TRIPLE")]
    pub target: Vec<String>,
    /// The Cargo.toml to start from
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Init {
    /// The crate's folder
    #[arg(default_value = ".")]
    pub folder: PathBuf,
    /// What the kernels become
    #[arg(long, value_enum, default_value_t = Kind::Fatbin)]
    pub kind: Kind,
    /// A new crate's name [default: its folder's]
    #[arg(long)]
    pub name: Option<String>,
    /// Take gpu-build from this folder [default: where this program came from]
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    pub path: Option<PathBuf>,
    /// Take gpu-build from this repository
    #[arg(long, value_name = "URL")]
    pub git: Option<String>,
    /// Make CUDA optional: without this Cargo feature, neither gpu-build nor cudarc is compiled
    #[arg(long, value_name = "FEATURE")]
    pub optional: Option<String>,
    /// Ship the kernels compiled, so that the crate's users need no toolkit
    #[arg(long)]
    pub prebuilt: bool,
    /// Also write a pipeline that needs no GPU
    #[arg(long, value_enum)]
    pub ci: Vec<Ci>,
    /// Also write a Dockerfile
    #[arg(long)]
    pub docker: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// A fatbin, loaded with cudarc
    Fatbin,
    /// A static library with host code
    StaticLib,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Ci {
    Github,
    Gitlab,
}

#[derive(Debug, Args)]
pub struct Cache {
    #[arg(value_enum, default_value_t = CacheAction::Show)]
    pub action: CacheAction,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum CacheAction {
    Show,
    #[value(alias = "clean")]
    Clear,
}
