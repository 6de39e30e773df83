//! A file that is ready to be checked and installed, whether it was compiled or prebuilt.

use std::path::PathBuf;

use super::verify::Checker;
use crate::device::fatbin::Inventory;
use crate::nvcc::kernels::KernelsByTarget;
use crate::plan::{GroupPlan, ModulePlan, Product};
use crate::settings::Output;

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
    pub inventory: Inventory,
    pub checker: Checker,
}

impl Verified<'_> {
    pub fn name(group: &GroupPlan, module: Option<&ModulePlan>) -> String {
        let link = || format!("the device link of group `{}`", group.name);
        module.map_or_else(link, |module| module.source.display().to_string())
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
