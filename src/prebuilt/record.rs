//! The record of one group: `<group>.gpu-build.json`, beside a folder `<group>` with its files.
//! A static library has one more for each platform, with `<group>.<platform>` for the name.
//!
//! Later releases must read what this one writes. A new field needs `#[serde(default)]`, and a
//! change that this release would misread needs a new `FORMAT`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::changes::Changes;
use super::conditions::Conditions;
use super::download::Pin;
use super::file_fault::{Fault, FileFault, MAX_JSON_BYTES};
use super::fingerprint::Fingerprint;
use super::images::Target;
use super::package::Package;
use super::paths::Spelling;
use super::text::normalised;
use super::toolset::Toolset;
use crate::arch::{Arch, CudaVersion};
use crate::device::fatbin::Inventory;
use crate::error::{Error, IoContext, Result};
use crate::host_object::stubs::LazyLibrary;
use crate::interface::{Interface, Interfaces};
use crate::settings::Group;
use crate::sys::digest::Digest;
use crate::sys::files::{children, file_name, write_if_changed};
use crate::toolkit::Toolkit;
use crate::toolkit::catalog::Catalog;

/// Format 1 holds private text as it is, and has no `conditions`.
const FORMAT: u64 = 2;
pub(crate) const SUFFIX: &str = ".gpu-build.json";
pub(crate) const TYPES_FILE: &str = "types.json";
/// The field that holds the hash of the record's own text, as it is while that is worked out.
const BLANK_CHECKSUM: &str = "\"checksum\": \"\"";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The name that it was read under.
    #[serde(skip)]
    pub name: String,
    format: u64,
    checksum: String,
    pub toolkit: StoredToolkit,
    /// `None` if only types were recorded.
    pub kernels: Option<StoredKernels>,
    /// Each file's name in the group's folder, and its hash.
    pub files: BTreeMap<String, String>,
    /// Those of the files that lie at `prebuilt-url` instead.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hosted: BTreeMap<String, HostedFile>,
    /// Set if the kernels are in an archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library: Option<StoredLibrary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    conditions: Option<Conditions>,
    pub fingerprint: Fingerprint,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HostedFile {
    pub size: u64,
    /// They tell a build whether it needs the file. An archive lists its own under `library`.
    pub images: Vec<Target>,
}

/// The toolkit that made a record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredToolkit {
    pub release: CudaVersion,
    build: u64,
    /// The targets that it offered, which give `all-major` its meaning.
    offers: BTreeSet<Arch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredKernels {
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

/// What a record says of its archive. With it, a build decides before it downloads anything.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredLibrary {
    /// One of the record's files.
    pub archive: String,
    /// Each source's stem, and the targets of its object. Host code has none.
    pub members: BTreeMap<String, Vec<Target>>,
    /// Those of `CXXFLAGS` that could change what the code does. Format 2 has their hashes.
    pub host_flags: Vec<String>,
    /// The symbols that it takes from the C and C++ libraries. Empty on Windows.
    pub needs: BTreeSet<String>,
    /// That of Microsoft's compiler, if its path told.
    pub toolset: Option<Toolset>,
    /// One for each of `lazy-libs`, so that a build needs none of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lazy: Vec<LazyLibrary>,
}

impl StoredToolkit {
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
        kernels: Option<StoredKernels>,
        folder: &Path,
        fingerprint: Fingerprint,
        conditions: Conditions,
    ) -> Result<Self> {
        let toolkit = StoredToolkit {
            release: toolkit.release(),
            build: toolkit.version.patch,
            offers: toolkit.archs.clone(),
        };
        let mut files = BTreeMap::new();
        for path in children(folder) {
            let hash = Digest::of_file(&path).cannot("read", &path)?;
            files.insert(file_name(&path).to_owned(), hash.to_string());
        }
        Ok(Self {
            name: String::new(),
            format: FORMAT,
            checksum: String::new(),
            toolkit,
            kernels,
            files,
            hosted: BTreeMap::new(),
            library: None,
            conditions: Some(conditions),
            fingerprint,
        })
    }

    /// Whether it was made from what the package holds now. It lies in the folder `prebuilt`.
    pub fn check(
        &self,
        package: &Package<'_>,
        group: &Group,
        prebuilt: &Path,
    ) -> Result<(), Changes> {
        let check = |spelling| self.fingerprint.check(spelling, package, group, prebuilt);
        match self.format {
            1 => check(Spelling::Second).or_else(|changes| check(Spelling::First).or(Err(changes))),
            _ => check(Spelling::Current),
        }
    }

    /// Those of format 1 are read from the sources, so the record must be current.
    pub fn conditions_for(&self, package: &Package<'_>, group: &Group) -> Conditions {
        self.conditions.clone().unwrap_or_else(|| self.fingerprint.conditions(package, group))
    }

    /// Moves the kernels from `folder`, the group's own, to `upload`, and names them by their hashes.
    pub fn host(&mut self, folder: &Path, upload: &Path) -> Result<()> {
        std::fs::create_dir_all(upload).cannot("create", upload)?;
        for (name, hash) in self.files.iter().filter(|(name, _)| *name != TYPES_FILE) {
            let path = folder.join(name);
            let size = path.metadata().cannot("read", &path)?.len();
            let mut images = Vec::new();
            if self.library.is_none() {
                images
                    .extend(Inventory::read(&path)?.made_by(Some(self.toolkit.release)).targets());
            }
            std::fs::rename(&path, upload.join(hash)).cannot("move", &path)?;
            self.hosted.insert(name.clone(), HostedFile { size, images });
        }
        Ok(())
    }

    /// `None` unless the file is hosted.
    pub fn pin(&self, file: &str) -> Option<Pin> {
        let size = self.hosted.get(file)?.size;
        Some(Pin { hash: Digest::parse(self.files.get(file)?)?, size })
    }

    /// Whether `folder` has a sound record of `group` with more than its types.
    pub fn has_kernels(folder: &Path, group: &str) -> bool {
        Self::read(folder, group).is_ok_and(|record| record.kernels.is_some())
    }

    pub fn path(folder: &Path, group: &str) -> PathBuf {
        folder.join(format!("{group}{SUFFIX}"))
    }

    pub fn write(&self, folder: &Path, group: &str) -> Result<()> {
        let blank = Self { checksum: String::new(), ..self.clone() };
        let text =
            serde_json::to_string_pretty(&blank).map_err(|cause| Error::io(cause.to_string()))?;
        if text.len() as u64 > MAX_JSON_BYTES / 2 {
            // Half, since a checkout or a formatter may add to it.
            let message = format!("the record of `{group}` would take {} bytes", text.len());
            return Err(Error::config(message).help("split the group"));
        }
        let filled = format!("\"checksum\": \"{}\"", Digest::of(&text));
        write_if_changed(
            &Self::path(folder, group),
            text.replacen(BLANK_CHECKSUM, &filled, 1) + "\n",
        )
    }

    pub fn read(folder: &Path, group: &str) -> Result<Self, FileFault> {
        #[derive(Deserialize)]
        struct Head {
            format: u64,
        }
        let fault =
            |fault| FileFault { file: format!("{}/{group}{SUFFIX}", file_name(folder)), fault };
        let path = Self::path(folder, group);
        if path.metadata().is_ok_and(|file| file.len() > MAX_JSON_BYTES) {
            return Err(fault(Fault::TooLarge));
        }
        let bytes = read(&path).map_err(fault)?;
        let text = String::from_utf8_lossy(&normalised(&bytes)).trim().to_owned();
        let parsed = serde_json::from_str::<Self>(&text);
        // A newer format may not parse as a whole.
        let format = match &parsed {
            Ok(record) => Some(record.format),
            Err(_) => serde_json::from_str::<Head>(&text).ok().map(|head| head.format),
        };
        if let Some(format) = format
            && format > FORMAT
        {
            return Err(fault(Fault::NewerFormat(format)));
        }
        let record = parsed.map_err(|cause| fault(Fault::malformed(cause)))?;
        let is_plain = |file: &String| Path::new(file).file_name() == Some(file.as_ref());
        if record.matches_checksum(&text) && record.files.keys().all(is_plain) {
            Ok(Self { name: group.to_owned(), ..record })
        } else {
            Err(fault(Fault::Checksum))
        }
    }

    /// `text` is what it was read from. That may have fields of a later release, which we would not
    /// write again; or a formatter may have changed it, and then only our own text has that hash.
    fn matches_checksum(&self, text: &str) -> bool {
        let filled = format!("\"checksum\": \"{}\"", self.checksum);
        let fits = |text: &str| {
            Digest::of(text.replacen(&filled, BLANK_CHECKSUM, 1)).to_string() == self.checksum
        };
        fits(text) || serde_json::to_string_pretty(self).is_ok_and(|own| fits(&own))
    }

    /// The files in the group's folder.
    pub fn file_names(&self) -> impl Iterator<Item = &String> {
        self.files.keys().filter(|name| !self.hosted.contains_key(*name))
    }

    /// The content of one of those, if it is what was recorded.
    pub fn load(&self, folder: &Path, group: &str, file: &str) -> Result<Vec<u8>, FileFault> {
        let fault =
            |fault| FileFault { file: format!("{}/{group}/{file}", file_name(folder)), fault };
        let bytes = read(&folder.join(group).join(file)).map_err(fault)?;
        let recorded = self.files.get(file);
        let fits = |bytes: &Vec<u8>| recorded == Some(&Digest::of(bytes).to_string());
        if fits(&bytes) {
            return Ok(bytes);
        }
        // git may have changed the line ends of a file that is text, and a formatter more than that.
        let text = normalised(&bytes);
        let mut originals = Vec::new();
        if file == TYPES_FILE && text.len() as u64 <= MAX_JSON_BYTES {
            originals.push(without_spaces(&text));
            let types = serde_json::from_slice::<Interfaces>(&text);
            originals.extend(types.and_then(|types| serde_json::to_vec(&types)));
        }
        originals.push(text);
        originals.into_iter().find(fits).ok_or_else(|| fault(Fault::Hash))
    }

    /// Those of a typed group.
    pub fn types(&self, folder: &Path, group: &str) -> Result<Interfaces, FileFault> {
        let mut types: Interfaces = serde_json::from_slice(&self.load(folder, group, TYPES_FILE)?)
            .map_err(|cause| FileFault::malformed(TYPES_FILE, cause))?;
        // Format 1 does not give the sign of `char`.
        if self.format == 1 && self.fingerprint.made_on().starts_with("aarch64-") {
            types.values_mut().for_each(Interface::make_char_unsigned);
        }
        Ok(types)
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Fault> {
    let bytes = std::fs::read(path).map_err(|cause| Fault::Unreadable(cause.to_string()))?;
    if bytes.starts_with(b"version https://git-lfs.") { Err(Fault::LfsPointer) } else { Ok(bytes) }
}

/// JSON without its indentation. Unlike parsing and writing it, this keeps the very fields that
/// another release wrote.
fn without_spaces(json: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut in_string = false;
    let mut bytes = json.iter().copied();
    while let Some(byte) = bytes.next() {
        in_string ^= byte == b'"';
        if in_string || !byte.is_ascii_whitespace() {
            kept.push(byte);
        }
        if byte == b'\\' {
            kept.extend(bytes.next());
        }
    }
    kept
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

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn char_in_format_1_has_the_sign_of_the_platform_that_made_it() {
        let released =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/prebuilt-1/prebuilt");
        let read = |file: &str| fs::read_to_string(released.join(file)).unwrap();
        let types = read("math/types.json").replace(r#"{"Float":4}"#, r#""Char""#);
        let folder = tempfile::tempdir().unwrap();
        write_if_changed(&folder.path().join("math/types.json"), &types).unwrap();
        for (header, expected) in [("stubs-64.h", "*mut i8"), ("stubs-lp64.h", "*mut u8")] {
            let text = read("math.gpu-build.json").replace("stubs-64.h", header);
            let mut record: Record = serde_json::from_str(&text).unwrap();
            record.files.insert(TYPES_FILE.into(), Digest::of(&types).to_string());
            let all = record.types(folder.path(), "math").unwrap();
            let signature = all["saxpy"].kernels["saxpy"].signature.as_ref().unwrap();
            assert_eq!(signature.parameters[1].1.to_string(), expected);
        }
    }

    #[test]
    fn a_formatter_does_no_damage_and_an_edit_does() {
        let released =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/prebuilt-1/prebuilt");
        let types = Record::read(&released, "math").unwrap().load(&released, "math", TYPES_FILE);
        let indented = |text: &str| text.replace("  ", "\t").replace("\":", "\" :\r\n ") + "\n";
        let sorted = |text: &str| {
            let mut value: serde_json::Value = serde_json::from_str(text).unwrap();
            value.sort_all_objects();
            value.to_string()
        };
        let edited = |text: &str| sorted(text).replace("saxpy", "sax py");
        type Formatter<'a> = &'a dyn Fn(&str) -> String;
        let formatters: [(Formatter<'_>, bool); 3] =
            [(&indented, true), (&sorted, true), (&edited, false)];
        for (format, is_same) in formatters {
            let copy = tempfile::tempdir().unwrap();
            for file in ["math.gpu-build.json", "math/types.json"] {
                let text = fs::read_to_string(released.join(file)).unwrap();
                write_if_changed(&copy.path().join(file), format(&text)).unwrap();
            }
            assert_eq!(Record::read(copy.path(), "math").is_ok(), is_same);
            let record = Record::read(&released, "math").unwrap();
            assert_eq!(record.load(copy.path(), "math", TYPES_FILE) == types, is_same);
        }
    }
}
