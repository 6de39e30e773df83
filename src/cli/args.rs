//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::PossibleValue;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};

use crate::toolkit::components::Component;

/// Builds CUDA fat binaries, and says which GPUs and drivers will run them.
///
/// With no command it runs `cargo build`, taking that command's flags too, and then verifies the
/// executables and libraries.
#[derive(Debug, Parser)]
#[command(
    name = "cargo-gpu-build",
    bin_name = "cargo gpu-build",
    version,
    args_conflicts_with_subcommands = true
)]
#[command(after_help = "Exit status: 0 fine; 1 the build failed, or a GPU cannot run it; 2 wrong \
                        usage, configuration or input.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub build: Build,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Compile files without Cargo
    Compile(Compile),
    /// Run any CUDA build with our toolkit and cache
    Exec(Exec),
    /// Print the variables of `exec`, for a shell to evaluate
    Env(Environment),
    /// Show what an architecture list means
    Archs(Archs),
    /// List the device code in a file
    Inspect(Inspect),
    /// Predict whether GPUs and a driver will run a file
    Verify(Verify),
    /// Show what changed in the kernels between two builds
    Diff(Diff),
    /// Check this machine, and say what suits a GPU
    Doctor(Doctor),
    /// Install, list and remove CUDA toolkits, without root
    #[command(subcommand)]
    Toolkit(Toolkit),
    /// Compile the kernels into a folder that is published with the crate
    Prebuild(Prebuild),
    /// Fetch the pinned headers and prebuilt files of every dependency, for builds with no network
    Fetch(Fetch),
    /// Make a CUDA crate, or add gpu-build to one
    Init(Init),
    /// Show or clear the cache
    Cache(Cache),
    /// Print shell completions for cargo-gpu-build
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Args)]
pub struct Build {
    /// The targets for every crate, such as "80 90"
    #[arg(long, alias = "archs", value_name = "LIST")]
    pub arch: Vec<String>,
    #[command(flatten)]
    pub audience: Audience,
    /// Add source lines for profilers
    #[arg(long)]
    pub lineinfo: bool,
    /// Write compile_commands.json for clangd, in the workspace's folder
    #[arg(long)]
    pub compile_commands: bool,
    /// Append the report to FILE as Markdown, as for a CI job's summary
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    #[command(flatten)]
    pub reporting: Reporting,
    /// Passed to `cargo build`.
    #[arg(skip)]
    pub cargo: Vec<OsString>,
}

/// Who must be able to run the code.
#[derive(Debug, Args)]
pub struct Audience {
    /// Fail unless this GPU runs it: a name or a compute capability
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    pub gpu: Vec<String>,
    /// The driver on those GPUs, such as 580 [default: one that is new enough]
    #[arg(long, value_name = "VERSION")]
    pub driver: Option<String>,
    /// Fail if a GPU would have to compile PTX
    #[arg(long)]
    pub deny_jit: bool,
    /// Fail if a GPU's image lacks a kernel that another image has
    #[arg(long)]
    pub deny_missing: bool,
}

#[derive(Debug, Args)]
pub struct Reporting {
    /// Say why each step ran
    #[arg(long)]
    pub explain: bool,
    /// Draw the steps on a timeline, in an HTML page
    #[arg(long)]
    pub timings: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct Compile {
    /// CUDA sources
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The targets, such as "80 90" [default: GPU_BUILD_ARCHS, or all-major]
    #[arg(long, alias = "archs", value_name = "LIST")]
    pub arch: Vec<String>,
    /// Where the results go
    #[arg(long, value_name = "DIR")]
    pub out_dir: PathBuf,
    /// An include folder
    #[arg(short = 'I', value_name = "DIR")]
    pub include: Vec<PathBuf>,
    /// A macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    pub define: Vec<String>,
    /// The most compilers to run at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<std::num::NonZeroUsize>,
    /// fatbin, ptx, cubin or static-lib
    #[arg(long, value_name = "KIND", default_value = "fatbin")]
    pub output: String,
    /// The name of a static library or of a device-linked fatbin
    #[arg(long, default_value = "kernels")]
    pub name: String,
    /// Compile separately, then link the device code
    #[arg(long)]
    pub rdc: bool,
    /// The same, with link-time optimisation
    #[arg(long)]
    pub lto: bool,
    /// Compile files in parts, so that an edit recompiles only the kernels that it reaches
    #[arg(long)]
    pub incremental: bool,
    /// none, speed, size or auto
    #[arg(long, value_name = "MODE")]
    pub compress: Option<String>,
    /// Add source lines for profilers
    #[arg(long)]
    pub lineinfo: bool,
    #[command(flatten)]
    pub reporting: Reporting,
    /// Flags for nvcc
    #[arg(last = true, value_name = "NVCC FLAGS")]
    pub flags: Vec<String>,
}

#[derive(Debug, Args)]
#[command(
    after_help = "Exit status: that of COMMAND; 2 if there is no toolkit or a flag is wrong."
)]
pub struct Exec {
    #[command(flatten)]
    pub setup: Setup,
    /// Say why each call of nvcc compiled, or was passed on
    #[arg(long)]
    pub explain: bool,
    /// The program and its arguments, such as `cargo build`
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub struct Environment {
    #[command(flatten)]
    pub setup: Setup,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// What `exec` and `env` share.
#[derive(Debug, Args)]
pub struct Setup {
    /// The targets, for builds that take them from a variable [default: each build's own]
    #[arg(long, alias = "archs", value_name = "LIST")]
    pub arch: Vec<String>,
    /// Compile files in parts, so that an edit recompiles only the kernels that it reaches
    #[arg(long)]
    pub incremental: bool,
    /// The most compilers to run at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<std::num::NonZeroUsize>,
}

#[derive(Debug, Args)]
pub struct Archs {
    /// The list, such as "80 90a" or "A100, RTX 5090"
    #[arg(required = true)]
    pub list: Vec<String>,
    /// The Rust target that it is for [default: this machine]
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct Inspect {
    /// A fatbin, cubin, PTX file, object, archive, library or executable, or a folder or wheel of them
    pub file: PathBuf,
    /// List each kernel, with what it uses on each target
    #[arg(long)]
    pub kernels: bool,
    /// Write each cubin and PTX image to a file in DIR
    #[arg(long, value_name = "DIR")]
    pub extract: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
#[command(override_usage = "cargo gpu-build verify <FILE> [OPTIONS]")]
pub struct Verify {
    /// A fatbin, cubin, PTX file, object, archive, library or executable, or a folder or wheel of them
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub audience: Audience,
    /// Append the report to FILE as Markdown
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct Diff {
    /// Any file that `inspect` reads
    pub old: PathBuf,
    /// The same, after the change
    pub new: PathBuf,
    /// Fail on this kind of change: stack, occupancy, lost, needs, params or size=N%
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    pub deny: Vec<String>,
    /// Append the report to FILE as Markdown, as for a pull request's summary
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct Doctor {
    /// Advise on this GPU [default: those in this machine]
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    pub gpu: Vec<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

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

pub fn parse() -> Cli {
    let mut words: Vec<OsString> = std::env::args_os().skip(1).collect();
    // Cargo passes the subcommand's own name first.
    if words.first().is_some_and(|word| word == "gpu-build") {
        words.remove(0);
    }
    let (ours, cargo) = match words.first().map(|word| word.to_string_lossy()).as_deref() {
        // The build verb has no name, but people who know `cargo build` give it one.
        Some("build") => split(words.split_off(1)),
        Some(verb) if !verb.starts_with('-') => (words, Vec::new()),
        _ => split(words),
    };
    let mut cli = Cli::parse_from(std::iter::once("cargo-gpu-build".into()).chain(ours));
    cli.build.cargo = cargo;
    cli
}

/// Separates our flags from Cargo's, which clap cannot know.
fn split(words: Vec<OsString>) -> (Vec<OsString>, Vec<OsString>) {
    let mut command = Cli::command();
    command.build();
    let is_named = |arg: &clap::Arg, long: &str| {
        arg.get_long() == Some(long) || arg.get_all_aliases().is_some_and(|all| all.contains(&long))
    };
    let mut ours = Vec::new();
    let mut cargo = Vec::new();
    let mut in_ours = false;
    for word in words {
        let text = word.to_string_lossy();
        // A value goes where its flag went.
        if text.starts_with('-') {
            let long = text.strip_prefix("--").and_then(|rest| rest.split('=').next());
            in_ours = text == "-h"
                || text == "-V"
                || long.is_some_and(|long| command.get_arguments().any(|arg| is_named(arg, long)));
        }
        (if in_ours { &mut ours } else { &mut cargo }).push(word);
    }
    (ours, cargo)
}
