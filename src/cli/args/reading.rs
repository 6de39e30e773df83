//! The flags of the commands that report on a list, a file or a machine.

use std::path::PathBuf;

use clap::Args;

use super::Audience;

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
