//! The flags of the commands that compile.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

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
