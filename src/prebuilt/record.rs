//! The record of one group: `<group>.gpu-build.json`, beside a folder `<group>` with its files.
//!
//! Later releases must read what this one writes. A new field needs `#[serde(default)]`, and a
//! change that this release would misread needs a new `FORMAT`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::fingerprint::{Fingerprint, normalised};
use crate::arch::{Arch, CudaVersion};
use crate::error::{Error, IoContext, Result};
use crate::interface::Interfaces;
use crate::sys::digest::Digest;
use crate::sys::files::{children, file_name, write_if_changed};
use crate::toolkit::Toolkit;
use crate::toolkit::catalog::Catalog;

const FORMAT: u64 = 1;
pub(crate) const SUFFIX: &str = ".gpu-build.json";
pub(crate) const TYPES_FILE: &str = "types.json";
/// The field that holds the hash of the record's own text, as it is while that is worked out.
const BLANK_CHECKSUM: &str = "\"checksum\": \"\"";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    format: u64,
    checksum: String,
    pub toolkit: Maker,
    /// `None` if only types were recorded.
    pub kernels: Option<Kernels>,
    /// Each file's name in the group's folder, and its hash.
    pub files: BTreeMap<String, String>,
    pub fingerprint: Fingerprint,
}

/// The toolkit that made a record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Maker {
    pub release: CudaVersion,
    build: u64,
    /// The targets that it offered, which give `all-major` its meaning.
    offers: BTreeSet<Arch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Kernels {
    /// Whether cuobjdump has checked the files.
    pub checked_with_cuobjdump: bool,
    /// Each source that was built, by its stem.
    pub modules: BTreeMap<String, StoredModule>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredModule {
    pub files: BTreeSet<String>,
    /// Its kernels, under the targets that have them, such as "80 90".
    pub kernels: BTreeMap<String, Vec<String>>,
}

impl Maker {
    pub fn version(&self) -> semver::Version {
        semver::Version::new(self.release.major.into(), self.release.minor.into(), self.build)
    }

    pub fn catalog(&self) -> Catalog {
        Catalog { release: self.release, archs: self.offers.clone(), device_query: None }
    }
}

impl Record {
    /// `folder` is the group's own, and all that is in it is listed.
    pub fn new(
        toolkit: &Toolkit,
        kernels: Option<Kernels>,
        folder: &Path,
        fingerprint: Fingerprint,
    ) -> Result<Self> {
        let toolkit = Maker {
            release: toolkit.release(),
            build: toolkit.version.patch,
            offers: toolkit.archs.clone(),
        };
        let hashed = |path: &PathBuf| {
            Ok((
                file_name(path).to_owned(),
                Digest::of_file(path).cannot("read", path)?.to_string(),
            ))
        };
        let files = children(folder).iter().map(hashed).collect::<Result<_>>()?;
        Ok(Self { format: FORMAT, checksum: String::new(), toolkit, kernels, files, fingerprint })
    }

    pub fn path(folder: &Path, group: &str) -> PathBuf {
        folder.join(format!("{group}{SUFFIX}"))
    }

    pub fn write(&self, folder: &Path, group: &str) -> Result<()> {
        let text =
            serde_json::to_string_pretty(self).map_err(|cause| Error::io(cause.to_string()))?;
        let filled = format!("\"checksum\": \"{}\"", Digest::of(&text));
        write_if_changed(
            &Self::path(folder, group),
            text.replacen(BLANK_CHECKSUM, &filled, 1) + "\n",
        )
    }

    /// `Err` says what is wrong with it.
    pub fn read(folder: &Path, group: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            format: u64,
        }
        let name = format!("{}/{group}{SUFFIX}", file_name(folder));
        let bytes = std::fs::read(Self::path(folder, group))
            .map_err(|cause| format!("{name} cannot be read: {cause}"))?;
        let text = String::from_utf8_lossy(&normalised(&bytes)).trim().to_owned();
        let parsed = serde_json::from_str::<Self>(&text);
        let format = parsed
            .as_ref()
            .map(|record| record.format)
            .or_else(|_| serde_json::from_str(&text).map(|head: Head| head.format));
        if let Some(format) = format.ok().filter(|&format| format > FORMAT) {
            return Err(format!("{name} has format {format}, which needs a newer gpu-build"));
        }
        let record = parsed.map_err(|cause| format!("{name} is damaged: {cause}"))?;
        let blank =
            text.replacen(&format!("\"checksum\": \"{}\"", record.checksum), BLANK_CHECKSUM, 1);
        let is_plain = |file: &String| Path::new(file).file_name() == Some(file.as_ref());
        match Digest::of(blank).to_string() == record.checksum && record.file_names().all(is_plain)
        {
            true => Ok(record),
            false => Err(format!("{name} is damaged, or was edited by hand")),
        }
    }

    /// The files in the group's folder.
    pub fn file_names(&self) -> impl Iterator<Item = &String> {
        self.files.keys()
    }

    /// The content of one of those, if it is what was recorded.
    pub fn load(&self, folder: &Path, group: &str, file: &str) -> Result<Vec<u8>, String> {
        let name = format!("{}/{group}/{file}", file_name(folder));
        let bytes = std::fs::read(folder.join(group).join(file))
            .map_err(|cause| format!("{name} cannot be read: {cause}"))?;
        let recorded = self.files.get(file);
        let fits = |bytes: &Vec<u8>| recorded == Some(&Digest::of(bytes).to_string());
        // git may have changed the line ends of a file that is text.
        let text = (!fits(&bytes)).then(|| normalised(&bytes));
        Some(text.unwrap_or(bytes)).filter(fits).ok_or_else(|| format!("{name} is damaged"))
    }

    /// Those of a typed group.
    pub fn types(&self, folder: &Path, group: &str) -> Result<Interfaces, String> {
        serde_json::from_slice(&self.load(folder, group, TYPES_FILE)?)
            .map_err(|cause| format!("{TYPES_FILE} cannot be read: {cause}"))
    }
}

impl StoredModule {
    pub fn new(files: BTreeSet<String>, by_target: &BTreeMap<Arch, Vec<String>>) -> Self {
        let mut kernels: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for name in BTreeSet::from_iter(by_target.values().flatten()) {
            let targets = by_target.iter().filter(|(_, names)| names.binary_search(name).is_ok());
            kernels
                .entry(crate::sys::text::join(targets.map(|(arch, _)| arch), " "))
                .or_default()
                .push(name.clone());
        }
        Self { files, kernels }
    }

    /// The kernels of one target, sorted.
    pub fn kernels_of(&self, arch: Arch) -> Vec<String> {
        let having = self.kernels.iter().filter(|(targets, _)| {
            targets.split(' ').any(|target| target.parse().ok() == Some(arch))
        });
        Vec::from_iter(BTreeSet::from_iter(having.flat_map(|(_, names)| names).cloned()))
    }
}
