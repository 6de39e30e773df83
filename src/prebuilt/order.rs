//! What `cargo gpu-build prebuild` and a build script tell each other.
//!
//! Only the script knows all the settings. So the command writes an order to a temporary folder and
//! runs Cargo. The script leaves there a status for each group, and what the prebuilt folder is to
//! hold. The two may be of different releases, so the names of files and fields must stay.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, IoContext, Result};
use crate::settings::{Group, Output};
use crate::sys::env::Env;
use crate::sys::files::{children, resolve, write_if_changed};

/// Names the order's file.
pub const VARIABLE: &str = "GPU_BUILD_PREBUILD_ORDER";
const STAGED: &str = "staged";
const UPLOADS: &str = "uploads";
const STATUSES: &str = "outcomes";
const FINDINGS: &str = "findings";

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    /// The folder of the package that it is for. Other packages compile nothing meanwhile.
    pub package: PathBuf,
    /// Whether the folder is only checked.
    pub check: bool,
    pub types_only: bool,
    /// Whether the command has a place for the files that belong at `prebuilt-url`.
    #[serde(default)]
    pub takes_uploads: bool,
    /// The features whose groups another run builds. All other groups are built.
    #[serde(default)]
    pub features_off: BTreeSet<String>,
    /// Set if the records are in place, and the index is to be made or checked.
    #[serde(default)]
    pub index: Option<IndexOrder>,
    /// Where the results go.
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct IndexOrder {
    /// The folder that the runs of all variants share.
    pub work: PathBuf,
    /// The features that tell this variant from the others, and whether each is on.
    pub features: BTreeMap<String, bool>,
}

impl IndexOrder {
    /// A `GPU_BUILD_HOME` in which the hosted files are downloaded already.
    pub fn home(&self) -> PathBuf {
        self.work.join("home")
    }

    /// Where the command puts those files, given `work`.
    pub fn downloads(work: &Path) -> PathBuf {
        work.join("home/prebuilt")
    }
}

/// What a script has found out about the package as a whole.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Findings {
    /// The features that may change its settings.
    pub varied_features: BTreeSet<String>,
    /// What is out of date in the index.
    pub stale_index: Option<String>,
    /// The files of the package that the index depends on, besides those of the records.
    pub inputs: BTreeSet<String>,
    pub warnings: Vec<String>,
}

/// What the folder's record of a group holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// With their types, if the group is typed.
    Kernels,
    Types,
}

/// What came of one group, or of one platform of a static library.
#[derive(Serialize, Deserialize)]
pub(crate) struct GroupStatus {
    /// The name of its record.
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

impl Order {
    /// Returns the file, for `VARIABLE` to name.
    pub fn write(&self) -> Result<PathBuf> {
        let file = self.folder.join("order");
        let json = serde_json::to_vec(self).map_err(|cause| Error::input(cause.to_string()))?;
        write_if_changed(&file, json)?;
        Ok(file)
    }

    pub fn from_env(env: &Env) -> Result<Option<Self>> {
        let Some(file) = env.path(VARIABLE) else { return Ok(None) };
        let json = fs::read(&file).cannot("read", &file)?;
        let order = serde_json::from_slice(&json).map_err(|cause| {
            Error::input(format!("cannot read the order to prebuild: {cause}"))
                .help("install the cargo-gpu-build of the gpu-build version that the crate uses")
        })?;
        Ok(Some(order))
    }

    pub fn is_for(&self, package: &Path) -> bool {
        resolve(&self.package) == resolve(package)
    }

    /// Whether the script of the package in this folder will use a toolkit.
    pub fn compiles(&self, package: &Path) -> bool {
        !self.check && self.index.is_none() && self.is_for(package)
    }

    /// `None` if the group gets no record, other than those for `prebuilt-platforms`.
    pub fn content(&self, group: &Group) -> Option<Content> {
        if !self.types_only && group.output != Output::StaticLib {
            Some(Content::Kernels)
        } else if group.is_typed() {
            Some(Content::Types)
        } else {
            None
        }
    }

    /// Where the script puts what the prebuilt folder is to hold.
    pub fn staged(&self) -> PathBuf {
        self.folder.join(STAGED)
    }

    /// Where the script puts the files that belong at `prebuilt-url`.
    pub fn uploads(&self) -> PathBuf {
        self.folder.join(UPLOADS)
    }

    pub fn write_findings(&self, findings: &Findings) -> Result<()> {
        let json = serde_json::to_vec(findings).map_err(|cause| Error::io(cause.to_string()))?;
        write_if_changed(&self.folder.join(FINDINGS), json)
    }

    /// A script of an earlier release leaves none.
    pub fn read_findings(&self) -> Result<Findings> {
        let Ok(json) = fs::read(self.folder.join(FINDINGS)) else { return Ok(Findings::default()) };
        serde_json::from_slice(&json).map_err(|cause| Error::input(cause.to_string()))
    }

    pub fn write_status(&self, status: &GroupStatus) -> Result<()> {
        let json = serde_json::to_vec(status).map_err(|cause| Error::io(cause.to_string()))?;
        write_if_changed(&self.folder.join(STATUSES).join(&status.group), json)
    }

    pub fn read_statuses(&self) -> Result<Vec<GroupStatus>> {
        let mut statuses = Vec::new();
        for file in children(&self.folder.join(STATUSES)) {
            let json = fs::read(&file).cannot("read", &file)?;
            let status =
                serde_json::from_slice(&json).map_err(|cause| Error::input(cause.to_string()))?;
            statuses.push(status);
        }
        Ok(statuses)
    }
}
