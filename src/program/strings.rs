//! What a file's strings tell: the libraries that it may open by name, and whether it has a runtime.

use std::collections::BTreeSet;
use std::ops::Range;

use super::binary::{Binary, Import, When};
use super::driver_api;
use super::nvidia::{Family, Format, LibraryName};
use super::runtime::Sign;
use super::scan::{Hit, search};
use crate::arch::{Arch, PtxVersion};
use crate::device::fatbin::source::BoundedReader;
use crate::device::ptx;
use crate::error::Result;

const RUNTIME_MESSAGE: &[u8] = b"CUDA driver version is insufficient for CUDA runtime version";
const RUNTIME_SHELL: &str = "nvcudart_hybrid64.dll";
/// cudarc has this message only with its feature `dynamic-loading`.
const CUDARC_MESSAGE: &[u8] = b"Unable to dynamically load the ";
const CUDARC: &[u8] = b"cudarc";
/// A file that has these as text looks them up, in a library whose name it may make as it runs.
const DRIVER_ENTRY: &[u8] = b"cuInit\0";
const RUNTIME_ENTRY: &[u8] = b"__cudaRegisterFatBinary\0";
/// How compilers end the comment at the top of PTX. A fatbin's PTX has no comments.
const PTX: &[u8] = b"//\n\n.version ";
const PTX_WITH_CRLF: &[u8] = b"//\r\n\r\n.version ";
/// No real file names as many.
const MAX_NAMES: usize = 256;

#[derive(Default)]
pub struct Strings {
    pub runtime: Sign,
    /// Of NVIDIA's libraries.
    names: BTreeSet<String>,
    ptx: Option<(PtxVersion, Arch)>,
    has_cudarc_loader: bool,
    /// The libraries whose bindings in cudarc the linker has kept.
    cudarc_libraries: Vec<&'static Family>,
    /// The driver's functions that cudarc may look up.
    cudarc_functions: BTreeSet<&'static str>,
}

impl Strings {
    pub fn read(
        source: &mut BoundedReader<'_>,
        constants: &[Range<u64>],
        format: Format,
    ) -> Result<Self> {
        let extension: &[u8] = if format == Format::Elf { b".so" } else { b".dll" };
        let mut strings = Self::default();
        let needles = [
            extension,
            RUNTIME_MESSAGE,
            DRIVER_ENTRY,
            RUNTIME_ENTRY,
            CUDARC_MESSAGE,
            CUDARC,
            PTX,
            PTX_WITH_CRLF,
        ];
        search(source, constants, &needles, |hit| match hit.needle {
            RUNTIME_MESSAGE => strings.runtime = strings.runtime.max(Sign::Message),
            DRIVER_ENTRY => _ = strings.names.insert(format.driver().to_owned()),
            RUNTIME_ENTRY => strings.names.extend(Family::named("cudart").map(|f| f.file(format))),
            CUDARC_MESSAGE => strings.has_cudarc_loader = true,
            CUDARC => strings.add_cudarc_module(hit.after),
            PTX | PTX_WITH_CRLF => {
                strings.ptx = strings.ptx.max(ptx::header(&[b".version ", hit.after].concat()));
            }
            _ => strings.add_name(&hit, format),
        })?;
        if !strings.has_cudarc_loader {
            strings.cudarc_libraries.clear();
        }
        if strings.cudarc_libraries.iter().any(|family| family.is_driver_api()) {
            search(source, constants, &[b"cu"], |hit| {
                if hit.after.first().is_some_and(u8::is_ascii_uppercase) {
                    let text = format!("cu{}", String::from_utf8_lossy(hit.after));
                    strings.cudarc_functions.extend(driver_api::starting(&text));
                }
            })?;
        }
        Ok(strings)
    }

    /// `hit` is the extension of a library's file.
    fn add_name(&mut self, hit: &Hit<'_>, format: Format) {
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let length = hit.before.iter().rev().take_while(is_in_name).count();
        let stem = String::from_utf8_lossy(&hit.before[hit.before.len() - length..]);
        let name = match format {
            Format::Pe => format!("{stem}.dll"),
            Format::Elf => {
                // Rust puts nothing between its strings.
                let Some(start) = stem.rfind("lib") else { return };
                let is_in_version = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
                let length = hit.after.iter().take_while(is_in_version).count();
                let version = String::from_utf8_lossy(&hit.after[..length]);
                format!("{}.so{}", &stem[start..], version.trim_end_matches('.'))
            }
        };
        if name == RUNTIME_SHELL {
            self.runtime = Sign::Shell;
        } else if let Some(library) = LibraryName::parse(&name, format)
            && self.names.len() < MAX_NAMES
        {
            if library.family.is_driver_api() {
                self.runtime = self.runtime.max(Sign::Driver);
                self.names.insert(format.driver().to_owned());
            } else {
                self.names.insert(name);
            }
        }
    }

    /// cudarc makes its libraries' names as it runs. But the code that opens one can panic, and so
    /// holds its own path, such as `cudarc-0.19.10/src/cublas/sys/mod.rs`.
    fn add_cudarc_module(&mut self, after: &[u8]) {
        let path = String::from_utf8_lossy(after);
        let parts = Vec::from_iter(path.split(['/', '\\']));
        let mut modules = parts.windows(3).take(3).filter(|it| it[0] == "src" && it[2] == "sys");
        let family = modules.next().and_then(|module| {
            Family::named(match module[1] {
                "driver" => "cuda",
                "runtime" => "cudart",
                "nvtx" => "nvToolsExt",
                other => other,
            })
        });
        if let Some(family) = family.filter(|family| !self.cudarc_libraries.contains(family)) {
            self.cudarc_libraries.push(family);
        }
    }

    /// Adds the libraries that `binary` does not already need by another name.
    pub fn add_to(self, binary: &mut Binary) -> Result<()> {
        binary.loose_ptx = self.ptx;
        let format = binary.format;
        let by_cudarc = self.cudarc_libraries.iter().map(|f| (f.file(format), When::FirstCall));
        // In reverse, a name with a version comes before the same one without.
        let by_name = self.names.into_iter().rev().map(|name| (name, When::Maybe));
        let taken = binary.needed.iter().filter_map(|one| LibraryName::parse(&one.name, format));
        let mut taken = Vec::from_iter(taken.chain(binary.nvidia.clone()));
        let certain = taken.len();
        for (name, when) in by_cudarc.chain(by_name) {
            let Some(library) = LibraryName::parse(&name, format) else { continue };
            let is_covered = |(index, other): (usize, &LibraryName)| {
                other.stem == library.stem && (index < certain || library.version.is_none())
            };
            let is_its_own_runtime = library.family.is_runtime() && binary.runtime.is_some();
            if taken.iter().enumerate().any(is_covered)
                || (is_its_own_runtime && when == When::Maybe)
            {
                continue;
            }
            let is_the_runtimes = when == When::Maybe && binary.runtime.is_some();
            binary.opens_driver |= library.family.is_driver_api() && !is_the_runtimes;
            binary.need(name, when)?;
            taken.push(library);
        }
        for name in self.cudarc_functions {
            let library = Some(format.driver().to_owned());
            binary.import(Import {
                name: name.into(),
                when: When::Maybe,
                library,
                version: None,
            })?;
        }
        Ok(())
    }
}
