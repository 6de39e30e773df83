//! A file that is ready to be checked and installed, whether it was compiled or prebuilt.

use std::path::{Path, PathBuf};

use super::verify::Checker;
use crate::device::fatbin::Inventory;
use crate::error::{IoContext, Result};
use crate::host_object::{self, Linkage, Symbol, split_owner};
use crate::nvcc::kernels::KernelsByTarget;
use crate::plan::{GroupPlan, ModulePlan, Product};
use crate::settings::Output;

const NVCC_PREFIXES: [&str; 3] = ["__cuda", "__fatbinwrap", "__nv_"];

/// A file that nvcc made, and that holds the images that were asked for.
pub(crate) struct Verified<'a> {
    pub group: &'a GroupPlan,
    /// `None` for the result of a device link.
    pub module: Option<&'a ModulePlan>,
    /// What messages call it.
    pub name: String,
    pub product: Product,
    pub file: PathBuf,
    pub kernels: KernelsByTarget,
    /// The same for targets that it lacks, where `require` needed to know and they could differ.
    pub unlisted_kernels: KernelsByTarget,
    pub inventory: Inventory,
    pub checker: Checker,
    /// Empty unless it goes into a static library.
    pub host_symbols: Vec<Symbol>,
}

impl Verified<'_> {
    pub fn name(group: &GroupPlan, module: Option<&ModulePlan>) -> String {
        let link = || format!("the device link of group `{}`", group.name);
        module.map_or_else(link, |module| module.source.display().to_string())
    }

    /// The `host_symbols` of a file of `group`.
    pub fn read_symbols(group: &GroupPlan, file: &Path) -> Result<Vec<Symbol>> {
        if group.output != Output::StaticLib {
            return Ok(Vec::new());
        }
        host_object::symbols(&std::fs::read(file).cannot("read", file)?)
    }

    /// The names that no other object of the program may define.
    pub fn strong_symbols(&self) -> impl Iterator<Item = &str> {
        let strong = self.host_symbols.iter().filter(|symbol| symbol.linkage == Linkage::Strong);
        // One with a suffix is its package's own. The rest are nvcc's own, or stand for a kernel
        // that is also listed by its name.
        strong.map(|symbol| symbol.name.as_str()).filter(|name| {
            split_owner(name).1.is_empty()
                && !NVCC_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                && !name.contains("__device_stub__")
        })
    }

    pub fn is_in(&self, group: &GroupPlan) -> bool {
        self.group.name == group.name
    }

    pub fn is_from(&self, module: &ModulePlan) -> bool {
        self.module.is_some_and(|own| own.source == module.source)
    }

    /// Whether it ends up in the program: the inputs of a device-linked fatbin do not.
    pub fn is_shipped(&self) -> bool {
        self.product != Product::Object || self.group.output == Output::StaticLib
    }
}
