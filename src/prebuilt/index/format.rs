//! The fields of `gpu-build-index.toml`, which gpu-build-prebuilt reads.
//!
//! It is published, so it holds no variable's value and no path of the author's machine. Hashes are
//! SHA-256, and paths are written as `Portable` writes them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// Whether each of some Cargo features is on. The others do not matter.
pub(crate) type FeatureStates = BTreeMap<String, bool>;
/// For each variable, the hashes of the values that will do. An empty one stands for no value.
pub(crate) type Variables = BTreeMap<String, BTreeSet<String>>;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Index {
    pub format: usize,
    /// The hash of each key of the manifest.
    pub settings: BTreeMap<String, String>,
    /// The capabilities that implied PTX is to cover, as in `sm_86`.
    pub gpus: Vec<u32>,
    /// The hash of the file of generated text.
    pub texts: String,
    pub variants: Vec<Variant>,
    pub outputs: Vec<Output>,
    pub kernels: Vec<KernelFile>,
}

/// What was compiled under one set of the features that change the settings.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Variant {
    pub features: FeatureStates,
    /// The hash of each of the build script's files.
    pub script: BTreeMap<String, String>,
    pub variables: Variables,
    /// Those in the package. They decide the bindings even where their group is off.
    pub sources: BTreeSet<String>,
    pub source_extensions: BTreeSet<String>,
    /// The folders in which a new file could be a source, each with the hashes of the names that
    /// were there. Not all of those files are published.
    pub source_folders: BTreeMap<String, BTreeSet<String>>,
    pub export_include: Vec<String>,
    /// Those that the toolkit offered, sorted.
    pub targets: Vec<OfferedTarget>,
    pub groups: BTreeMap<String, GroupInputs>,
    pub selections: Vec<Selection>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct OfferedTarget {
    pub name: String,
    /// Those of `Index::gpus` that run its cubin.
    pub runs_on: Vec<u32>,
}

/// A group's fingerprint, in terms that need no knowledge of the settings.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct GroupInputs {
    pub variables: Variables,
    /// Variables that only say where files are, each with the number of folders in it.
    pub folder_variables: BTreeMap<String, usize>,
    /// The hash of each file that the compilers read.
    pub inputs: BTreeMap<String, String>,
    /// The same for its record and its files, by their paths from the prebuilt folder.
    pub stored: BTreeMap<String, String>,
    /// Paths that must exist, and paths that must not.
    pub required: BTreeSet<String>,
    pub absent: BTreeSet<String>,
    /// These four are as in `Fingerprint`.
    pub folders: BTreeSet<String>,
    pub present: BTreeSet<String>,
    pub names: BTreeSet<String>,
    pub any_name: bool,
    /// Other libraries' headers, each with the hashes of the versions that will do.
    pub system_headers: BTreeMap<String, BTreeSet<String>>,
    /// The Rust targets that it serves, unless it serves all.
    pub platforms: Option<Vec<String>>,
}

/// The outputs for one set of the features that only turn groups and files on. An output is given
/// by its position in `Index::outputs`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Selection {
    pub features: FeatureStates,
    /// Those that are on.
    pub groups: Vec<String>,
    /// For docs.rs, and where no group is on.
    pub skipped: usize,
    /// Set if it has no other output.
    pub refusal: Option<String>,
    /// For the package's own targets.
    pub release: Option<OwnOutput>,
    pub debug: Option<OwnOutput>,
    /// The images that a variable may ask for. Those of a class get the same output.
    pub classes: Vec<Vec<String>>,
    pub combinations: Vec<Combination>,
    /// What whoever asks for an image should know.
    pub warnings: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OwnOutput {
    pub output: usize,
    /// The value of `gpu_info::TARGETS`.
    pub images: Vec<String>,
}

/// The output for a list that has images of just these classes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Combination {
    pub classes: Vec<usize>,
    pub output: usize,
}

/// All that one build script hands to Cargo and to the crate.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Output {
    /// `gpu_build.rs` and the report, as ranges of bytes in the file of generated text.
    pub bindings: Vec<[usize; 2]>,
    pub report: Vec<[usize; 2]>,
    /// Without their `cargo:`.
    pub directives: Vec<String>,
    /// Each file's path from `OUT_DIR`, and its position in `Index::kernels`.
    pub artifacts: BTreeMap<String, usize>,
}

/// A fatbin, a cubin or PTX.
#[derive(Serialize, Deserialize)]
pub(crate) struct KernelFile {
    /// From the prebuilt folder.
    pub path: String,
    pub sha256: String,
    pub size: u64,
    /// Its name at `prebuilt-url`, if it lies there instead.
    pub hosted: Option<String>,
}
