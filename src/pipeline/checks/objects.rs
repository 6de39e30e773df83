//! Faults in a static library's objects that would show only as a bare error in the final link.

use std::collections::BTreeSet;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_SYMTAB};
use object::read::elf::{FileHeader, Sym};

use crate::pipeline::verified::Verified;
use crate::pipeline::verify::{HOST_LTO_FIX, is_host_lto};
use crate::settings::Output;

pub(super) fn warnings(files: &[Verified<'_>]) -> Vec<String> {
    let files = Vec::from_iter(files.iter().filter(|file| file.group.output == Output::StaticLib));
    let mut warnings = Vec::new();
    let mut needs = Vec::new();
    let mut exported = BTreeSet::new();
    for file in &files {
        let Ok(object) = std::fs::read(&file.file) else { continue };
        if is_host_lto(&object) {
            warnings.push(format!(
                "{} was compiled with -flto, and most linkers will find no functions in it; \
                 {HOST_LTO_FIX}",
                file.name
            ));
        }
        let Some(symbols) = Symbols::read(&object) else { continue };
        exported.extend(symbols.exported);
        needs.push((file, symbols.undefined));
    }
    for (caller, undefined) in needs {
        let unmet = Vec::from_iter(undefined.difference(&exported));
        let has_kernel = |file: &Verified<'_>| {
            let mut kernels = file.kernels.values().flatten();
            kernels.any(|kernel| kernel.starts_with("_Z") && unmet.binary_search(&kernel).is_ok())
        };
        for owner in files.iter().filter(|file| has_kernel(file)) {
            warnings.push(format!(
                "{} uses a template kernel whose instance is in {}, and will not link: from CUDA \
                 13 on, an instance is private to its file. Add \
                 \"-static-global-template-stub=false\" to `flags`, or set `rdc = true`",
                caller.name, owner.name
            ));
        }
    }
    warnings
}

#[derive(Default)]
struct Symbols {
    /// Weak ones too, as the instances of templates are.
    exported: BTreeSet<String>,
    undefined: BTreeSet<String>,
}

impl Symbols {
    fn read(object: &[u8]) -> Option<Self> {
        let sections = FileHeader64::<LE>::parse(object).ok()?.sections(LE, object).ok()?;
        let table = sections.symbols(LE, object, SHT_SYMTAB).ok()?;
        let mut symbols = Self::default();
        for symbol in table.iter().filter(|symbol| !symbol.is_local()) {
            let name = String::from_utf8_lossy(table.symbol_name(LE, symbol).ok()?).into_owned();
            if symbol.is_undefined(LE) {
                symbols.undefined.insert(name);
            } else {
                symbols.exported.insert(name);
            }
        }
        Some(symbols)
    }
}
