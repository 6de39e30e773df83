//! Decides what to compile, in two steps. An `Outline` says which sources are built for which
//! targets, and needs no toolkit. A `Plan` adds how nvcc treats those that are not prebuilt.

pub mod components;
mod context;
pub mod flags;
pub mod lazy;
pub mod link;
mod options;
mod outline;
pub mod system_libraries;
pub mod targets;
#[cfg(test)]
pub(crate) mod tests;
pub mod typing;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use context::Context;
pub(crate) use options::Options;
pub(crate) use outline::{GroupOutline, ModuleOutline, Outline, Product, Work};
use targets::Selection;
use typing::Typing;

use crate::arch::Targets;
use crate::error::Result;
use crate::settings::conditions::Covered;
use crate::settings::{Group, Output, PackageKeys};

#[derive(Debug)]
pub(crate) struct Plan {
    pub selection: Selection,
    /// One for each group of the settings, in the same order.
    pub groups: Vec<GroupPlan>,
    /// With those of the earlier builds.
    pub covered: Covered,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct GroupPlan {
    pub name: String,
    pub output: Output,
    /// Whether its sources are compiled separately.
    pub rdc: bool,
    /// `None` if nvcc never sees it: it is prebuilt, or left out.
    pub options: Option<Arc<Options>>,
    /// One for each source, in the group's order.
    pub modules: Vec<ModulePlan>,
}

#[derive(Clone, Debug)]
pub(crate) struct ModulePlan {
    outline: ModuleOutline,
    /// `None` if nvcc never sees it.
    pub options: Option<Arc<Options>>,
    /// Set if its types are to be read.
    pub typing: Option<Typing>,
}

impl GroupPlan {
    /// A group that is prebuilt, or left out.
    pub fn without_nvcc(outline: GroupOutline) -> Self {
        let GroupOutline { name, output, rdc, modules } = outline;
        let module = |outline| ModulePlan { outline, options: None, typing: None };
        Self {
            name,
            output,
            rdc,
            options: None,
            modules: modules.into_iter().map(module).collect(),
        }
    }

    /// A group that is compiled, or has its types read. `typings` has an item for each source, and
    /// `headers` the top folder of each of the group's pinned headers, by name.
    pub fn for_nvcc(
        outline: GroupOutline,
        typings: Vec<Option<Typing>>,
        package: &PackageKeys,
        group: &Group,
        headers: &BTreeMap<String, PathBuf>,
        context: &Context<'_>,
    ) -> Result<Self> {
        let GroupOutline { name, output, rdc, modules: outlines } = outline;
        let options_for =
            |keys| Options::new(keys, output, package.min_driver, headers, context).map(Arc::new);
        let shared = options_for(&group.keys)?;
        let by_source = group.keys_by_source(context.root, context.env)?;
        let mut modules = Vec::new();
        for ((outline, typing), own_keys) in outlines.into_iter().zip(typings).zip(&by_source) {
            let options = match own_keys {
                _ if outline.is_off && typing.is_none() => None,
                Some(keys) => Some(options_for(keys)?),
                None => Some(Arc::clone(&shared)),
            };
            modules.push(ModulePlan { outline, options, typing });
        }
        Ok(Self { name, output, rdc, options: Some(shared), modules })
    }

    /// For code that only ever gets a group that was planned for nvcc.
    pub fn options(&self) -> &Options {
        self.options.as_ref().expect("the group was planned for nvcc")
    }

    /// Those of its sources that nvcc sees.
    pub fn module_options(&self) -> impl Iterator<Item = &Options> {
        self.modules.iter().filter_map(|module| module.options.as_deref())
    }

    pub fn is_built(&self) -> bool {
        self.modules.iter().any(|module| module.is_built())
    }

    pub fn reads_types(&self) -> bool {
        self.modules.iter().any(|module| module.typing.is_some())
    }

    /// The targets of the device link, if the group has one.
    pub fn device_link(&self) -> Option<&Targets> {
        self.modules.iter().find_map(|module| module.object_targets()).filter(|_| self.rdc)
    }
}

impl ModulePlan {
    /// For code that only ever gets a source that is compiled, or has its types read.
    pub fn options(&self) -> &Options {
        self.options.as_ref().expect("the source was planned for nvcc")
    }

    /// The same source, compiled another way.
    pub fn compiled_as(&self, product: Product, options: Options) -> Self {
        let outline = ModuleOutline { compiles: vec![product], ..self.outline.clone() };
        Self { outline, options: Some(Arc::new(options)), typing: self.typing.clone() }
    }
}

impl Deref for ModulePlan {
    type Target = ModuleOutline;

    fn deref(&self) -> &ModuleOutline {
        &self.outline
    }
}
