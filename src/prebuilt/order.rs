//! What `cargo gpu-build prebuild` and a build script tell each other.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub const VARIABLE: &str = "GPU_BUILD_PREBUILD_ORDER";
pub const STAGED: &str = "staged";
pub const OUTCOMES: &str = "outcomes";

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The folder of the package that it is for. Other packages compile nothing meanwhile.
    pub package: PathBuf,
    /// Whether the folder is only checked.
    pub check: bool,
    pub types_only: bool,
    /// Where the results go.
    pub folder: PathBuf,
}

/// What came of one group.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub group: String,
    /// The package's prebuilt folder.
    pub folder: PathBuf,
    pub has_record: bool,
    /// What was found to be out of date.
    pub stale: Option<String>,
    pub warnings: Vec<String>,
    /// The files that its record depends on, as the record names them.
    pub inputs: BTreeSet<String>,
}
