//! What one executable or shared library says of itself, in terms that suit both ELF and PE.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Serialize;

use super::nvidia::{Format, LibraryName};
use crate::arch::{Arch, CudaVersion, PtxVersion};
use crate::error::{Error, Result};

/// The most libraries, folders of a run path, or symbols of NVIDIA's that one file may name.
pub const MAX_LIBRARIES: usize = 4096;
pub const MAX_SYMBOLS: usize = 100_000;

#[derive(Debug)]
pub struct Binary {
    pub format: Format,
    /// The processor, by the format's own number.
    pub machine: u16,
    pub is_executable: bool,
    /// The name by which others ask for it.
    pub soname: Option<String>,
    /// Set if it is one of NVIDIA's libraries.
    pub nvidia: Option<LibraryName>,
    pub needed: Vec<Needed>,
    pub run_path: RunPath,
    /// Only symbols that are named like NVIDIA's are kept, here and in `exports`.
    pub imports: Vec<Import>,
    /// Each symbol's versions. `None` suits any.
    pub exports: BTreeMap<String, BTreeSet<Option<String>>>,
    pub runtime: Option<StaticRuntime>,
    /// Whether it has code that opens the driver and looks functions up, other than the runtime's.
    pub opens_driver: bool,
    /// The newest PTX that it holds as text, outside any fatbin, as candle's users do.
    pub loose_ptx: Option<(PtxVersion, Arch)>,
    /// What could not be read.
    pub unread: Option<&'static str>,
}

/// When a library or function must be there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// The loader asks for it.
    Start,
    /// The program starts without it.
    FirstCall,
    /// The program may do without it, or never ask.
    Maybe,
}

#[derive(Clone, Debug)]
pub struct Needed {
    pub name: String,
    pub when: When,
}

#[derive(Debug, Default)]
pub struct RunPath {
    pub folders: Vec<String>,
    /// Set for `DT_RUNPATH`. It serves the file's own needs alone, and turns every `DT_RPATH` off
    /// for them. A `DT_RPATH` also serves all that the file loads.
    pub is_private: bool,
}

#[derive(Debug)]
pub struct Import {
    pub name: String,
    pub when: When,
    /// The library that must have it, if the file says.
    pub library: Option<String>,
    pub version: Option<String>,
}

/// The CUDA runtime's own code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StaticRuntime {
    Release(CudaVersion),
    Unknown { oldest_major: Option<u32> },
}

/// Where a file keeps what its tables do not tell.
#[derive(Debug, Default)]
pub struct Sections {
    pub code: Vec<Range<u64>>,
    pub constants: Vec<Range<u64>>,
}

impl Binary {
    pub fn new(format: Format, machine: u16, is_executable: bool) -> Self {
        Self {
            format,
            machine,
            is_executable,
            soname: None,
            nvidia: None,
            needed: Vec::new(),
            run_path: RunPath::default(),
            imports: Vec::new(),
            exports: BTreeMap::new(),
            runtime: None,
            opens_driver: false,
            loose_ptx: None,
            unread: None,
        }
    }

    pub fn is_for_arm(&self) -> bool {
        match self.format {
            Format::Elf => self.machine == object::elf::EM_AARCH64.0,
            Format::Pe => self.machine == object::pe::IMAGE_FILE_MACHINE_ARM64.0,
        }
    }

    pub fn need(&mut self, name: String, when: When) -> Result<()> {
        if !self.needed.iter().any(|other| self.format.is_same_name(&other.name, &name)) {
            self.needed.push(Needed { name, when });
        }
        within_limit(self.needed.len(), MAX_LIBRARIES, "libraries")
    }

    pub fn import(&mut self, import: Import) -> Result<()> {
        self.imports.push(import);
        within_limit(self.imports.len(), MAX_SYMBOLS, "CUDA symbols")
    }

    pub fn export(&mut self, name: String, version: Option<String>) -> Result<()> {
        self.exports.entry(name).or_default().insert(version);
        within_limit(self.exports.len(), MAX_SYMBOLS, "CUDA symbols")
    }

    pub fn provides(&self, import: &Import) -> bool {
        self.exports.get(&import.name).is_some_and(|versions| {
            import.version.is_none()
                || versions.contains(&None)
                || versions.contains(&import.version)
        })
    }
}

pub fn within_limit(count: usize, limit: usize, what: &str) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    Err(Error::input(format!("it names more than the limit of {limit} {what}")))
}

pub fn damaged(format: Format, how: impl std::fmt::Display) -> Error {
    Error::input(format!("the {format} file is damaged or cut short: {how}"))
        .help("rebuild or download the file again")
}

/// The name that starts `bytes` and ends with a NUL. No real one of a library or of CUDA is longer.
pub fn name_at(bytes: &[u8]) -> Option<&str> {
    let name = std::ffi::CStr::from_bytes_until_nul(&bytes[..bytes.len().min(MAX_NAME)]);
    name.ok()?.to_str().ok()
}

pub const MAX_NAME: usize = 256;
