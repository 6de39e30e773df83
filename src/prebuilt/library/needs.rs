//! What an archive takes from the libraries of the machine that made it.
//!
//! Objects carry no symbol versions, so those are looked up in the host compiler's libraries.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::error::{Error, Result};
use crate::host_object::shared_library::{Export, SharedLibrary};
use crate::host_object::{Linkage, SymbolKind, archive};
use crate::plan::system_libraries::{STANDARD_LIBRARIES, path_of};
use crate::sys::text::{after_each, find, join};

/// The last is how Red Hat's newer compilers make up for an old libstdc++.
const ARCHIVES: [&str; 3] = ["libgcc.a", "libc_nonshared.a", "libstdc++_nonshared.a"];

/// The newest symbol versions of glibc 2.28 and of gcc 8, which came with it.
const BASELINE: [(&str, &[u32]); 4] =
    [("GLIBC", &[2, 28]), ("GLIBCXX", &[3, 4, 25]), ("CXXABI", &[1, 3, 11]), ("GCC", &[7, 0, 0])];

/// A symbol version such as `GLIBC_2.38`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct SymbolVersion {
    numbers: Vec<u32>,
    library: String,
}

impl SymbolVersion {
    fn parse(name: &str) -> Option<Self> {
        let (library, numbers) = name.rsplit_once('_')?;
        let numbers = numbers.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        Some(Self { numbers, library: library.to_owned() })
    }

    fn is_after_baseline(&self) -> bool {
        let newest = BASELINE.iter().find(|(library, _)| *library == self.library);
        newest.is_some_and(|(_, numbers)| self.numbers.as_slice() > *numbers)
    }
}

/// Each symbol, with the first version that had it if that is known.
#[derive(Default)]
pub(crate) struct Needs(BTreeMap<String, Option<SymbolVersion>>);

impl Needs {
    /// `compiler` made the ELF objects in `archive`. What its libraries do not define is left out:
    /// that is the CUDA runtime's, or the program's own.
    pub fn of(archive: &[u8], compiler: &Path, flags: &[String]) -> Result<Self> {
        let undefined = undefined(archive)?;
        let find = |name: &str| path_of(name, compiler, flags).filter(|file| file.is_file());
        let mut needs = Self::default();
        for name in STANDARD_LIBRARIES {
            if let Some(library) = find(name) {
                needs.add_from_shared(SharedLibrary::read(&library)?, &undefined);
            } else if ["libc.so.6", "libstdc++.so.6"].contains(&name) {
                let message = format!(
                    "{} does not find {name}, so what the library needs of it is unknown",
                    compiler.display()
                );
                return Err(Error::toolkit(message).help("prebuild with another host compiler"));
            }
        }
        for library in ARCHIVES.into_iter().filter_map(|name| std::fs::read(find(name)?).ok()) {
            needs.add_from_archive(&library, &undefined)?;
        }
        Ok(needs)
    }

    fn add_from_shared(&mut self, library: SharedLibrary, wanted: &BTreeSet<String>) {
        for Export { name, version, .. } in library.exports {
            if wanted.contains(&name) {
                let version = version.as_deref().and_then(SymbolVersion::parse);
                let first = self.0.entry(name).or_insert_with(|| version.clone());
                *first = first.take().min(version);
            }
        }
    }

    fn add_from_archive(&mut self, library: &[u8], wanted: &BTreeSet<String>) -> Result<()> {
        for name in archive::index(library)? {
            if wanted.contains(&name) {
                self.0.entry(name).or_default();
            }
        }
        Ok(())
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.0.keys().cloned().collect()
    }

    /// Names the symbols that the oldest systems in wide use lack.
    pub fn warning(&self, record: &str) -> Option<String> {
        let mut recent = Vec::new();
        for (name, version) in &self.0 {
            if let Some(version) = version.as_ref().filter(|version| version.is_after_baseline()) {
                recent.push(format!(
                    "{name} ({}_{})",
                    version.library,
                    join(&version.numbers, ".")
                ));
            }
        }
        (!recent.is_empty()).then(|| {
            format!(
                "the library `{record}` needs more than glibc 2.28 and its libstdc++ have: {}. \
                 Systems that lack those will compile it; prebuild on an older one to serve them",
                recent.join(", ")
            )
        })
    }
}

/// The symbols that the archive must get from elsewhere.
fn undefined(archive: &[u8]) -> Result<BTreeSet<String>> {
    let mut used = BTreeSet::new();
    let mut defined = BTreeSet::new();
    for symbol in archive::symbols(archive)? {
        // The trial link cannot name a thread-local, and the few that libstdc++ exports are old.
        if symbol.is_defined() {
            defined.insert(symbol.name);
        } else if symbol.linkage == Linkage::Undefined && symbol.kind != SymbolKind::ThreadLocal {
            used.insert(symbol.name);
        }
    }
    Ok(&used - &defined)
}

/// Whether a device link has copied code of cudadevrt into the archive, as it does for kernels that
/// call the runtime. It then also refers to that very build's fatbin.
pub(crate) fn has_device_runtime(archive: &[u8]) -> bool {
    after_each(archive, b"__fatbinwrap_").any(|rest| {
        let name = rest.split(|&byte| byte == 0).next().unwrap_or_default();
        find(name, b"_cuda_device_runtime_").is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_their_numbers() {
        for (name, is_recent) in [
            ("GLIBC_2.2.5", false),
            ("GLIBC_2.28", false),
            ("GLIBC_2.38", true),
            ("GLIBCXX_3.4.9", false),
            ("GLIBCXX_3.4.26", true),
            ("CXXABI_1.3.15", true),
            ("CXXABI_TM_1", false),
        ] {
            assert_eq!(
                SymbolVersion::parse(name).unwrap().is_after_baseline(),
                is_recent,
                "{name}"
            );
        }
    }
}
