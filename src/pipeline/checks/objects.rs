//! Faults in a static library's objects that would show only as a bare error in the final link.

use std::collections::BTreeSet;

use crate::device::symbol::is_mangled;
use crate::pipeline::verified::Verified;
use crate::pipeline::verify::{HOST_LTO_FIX, is_host_lto};
use crate::plan::Product;
use crate::settings::Output;

pub(super) fn warnings(files: &[Verified<'_>]) -> Vec<String> {
    let files = Vec::from_iter(files.iter().filter(|file| file.group.output == Output::StaticLib));
    let mut warnings = Vec::new();
    for file in files.iter().filter(|file| file.product == Product::HostObject) {
        if std::fs::read(&file.file).is_ok_and(|object| is_host_lto(&object)) {
            warnings.push(format!(
                "{} was compiled with -flto, and most linkers will find no functions in it; \
                 {HOST_LTO_FIX}",
                file.name
            ));
        }
    }
    let all = files.iter().flat_map(|file| &file.host_symbols);
    let defined = BTreeSet::from_iter(all.filter(|one| one.is_defined()).map(|one| &one.name));
    for caller in &files {
        let mut unmet = BTreeSet::from_iter(caller.host_symbols.iter().map(|one| &one.name));
        unmet.retain(|name| !defined.contains(name));
        let has_kernel = |file: &Verified<'_>| {
            let mut kernels = file.kernels.values().flatten();
            kernels.any(|kernel| is_mangled(kernel) && unmet.contains(kernel))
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
