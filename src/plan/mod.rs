//! Decides what to compile: settings, toolkit and platform in; a list of compiles out.

mod context;
pub mod flags;
pub mod link;
mod options;
pub mod targets;
#[cfg(test)]
pub(crate) mod tests;
pub mod typing;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use context::Context;
pub(crate) use options::Options;
use targets::{Lists, Scope, Selection};

use crate::arch::{Arch, CudaVersion, ImageKind, Targets};
use crate::error::{Error, Result};
use crate::settings::conditions::{self, Covered, Fallbacks};
use crate::settings::{Family, Group, Output, PackageKeys, sources};
use crate::sys::platform::Platform;
use crate::sys::text::join;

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
    pub options: Arc<Options>,
    /// One for each source, in the group's order.
    pub modules: Vec<ModulePlan>,
}

#[derive(Clone, Debug)]
pub(crate) struct ModulePlan {
    pub source: PathBuf,
    pub stem: String,
    pub options: Arc<Options>,
    /// Empty if the source is left out, or is host code.
    pub targets: Targets,
    pub scope: Scope,
    pub compiles: Vec<Product>,
    /// Whether it is left out on purpose: for a Cargo feature, or as a fallback that is not needed.
    pub is_off: bool,
    /// By the names of their templates.
    pub families: BTreeMap<String, Family>,
    /// Set if its types are to be read.
    pub typing: Option<typing::Typing>,
}

/// What one call of nvcc makes from a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Product {
    Fatbin,
    Ptx(Arch),
    Cubin(Arch),
    /// Host and device code.
    Object,
    /// A C or C++ source.
    HostObject,
}

impl Product {
    /// Its target, if it is for just one.
    pub fn arch(self) -> Option<Arch> {
        if let Self::Ptx(arch) | Self::Cubin(arch) = self { Some(arch) } else { None }
    }
}

impl ModulePlan {
    /// Makes it name the stored `images` that it gets, which may be more or other than it asked for.
    pub fn retarget(&mut self, output: Output, images: &[(ImageKind, Arch)]) {
        let of_kind = |wanted| {
            images.iter().filter(|(kind, _)| *kind == wanted).map(|(_, arch)| *arch).collect()
        };
        self.targets = Targets {
            cubin: of_kind(ImageKind::Cubin),
            ptx: of_kind(ImageKind::Ptx),
            literal: true,
        };
        let archs = images.iter().map(|(_, arch)| *arch);
        match output {
            Output::Ptx => self.compiles = archs.map(Product::Ptx).collect(),
            Output::Cubin => self.compiles = archs.map(Product::Cubin).collect(),
            _ => {}
        }
    }
}

impl GroupPlan {
    pub fn is_built(&self) -> bool {
        self.modules.iter().any(|module| !module.compiles.is_empty())
    }

    pub fn reads_types(&self) -> bool {
        self.modules.iter().any(|module| module.typing.is_some())
    }

    /// Fails if it has host code, and CUDA has none for `platform`.
    pub fn check_platform(&self, platform: &Platform) -> Result<()> {
        let has_host_code = self.output == Output::StaticLib && self.is_built();
        if has_host_code && let Some(why) = platform.no_host_code() {
            let message = format!("cannot build a static library for {}: {why}", platform.triple);
            let help = "build for 64-bit Linux or Windows (MSVC), or set GPU_BUILD_SKIP=1 to \
                        type-check only";
            return Err(Error::config(message).help(help));
        }
        Ok(())
    }

    /// The targets of the device link, if the group has one.
    pub fn device_link(&self) -> Option<&Targets> {
        let first = self.modules.iter().find(|module| module.compiles == [Product::Object])?;
        self.options.rdc.then_some(&first.targets)
    }
}

/// Decides which sources are built, and for which targets. That needs no toolkit.
/// `Plan::add_options` then says how each group is compiled.
pub(crate) fn outline(
    package: &PackageKeys,
    groups: &[Group],
    fallbacks: Fallbacks<'_>,
    root: &Path,
    lists: &Lists<'_>,
) -> Result<Plan> {
    let selection = targets::select(package, lists)?;
    let warnings =
        selection.warning.clone().into_iter().chain(selection.targets.hole_warning()).collect();
    let mut plan = Plan { warnings, selection, groups: Vec::new(), covered: Covered::new() };
    (plan.groups, plan.covered) = conditions::decide(groups, fallbacks, |group, is_wanted| {
        let planned =
            plan.group(group, is_wanted, root, lists).map_err(|error| group.fault(error))?;
        Ok((planned.is_built(), planned))
    })?;
    Ok(plan)
}

/// Why this release cannot build the group, if it is too old.
fn needs_newer(group: &Group, release: CudaVersion) -> Option<String> {
    let needed = group.keys.min_toolkit.filter(|&needed| release < needed)?;
    Some(format!("it needs CUDA {needed}, and this is {release}"))
}

impl Plan {
    fn group(
        &mut self,
        group: &Group,
        is_wanted: bool,
        root: &Path,
        lists: &Lists<'_>,
    ) -> Result<GroupPlan> {
        if let Some(error) = group.missing.clone().filter(|_| is_wanted) {
            return Err(error);
        }
        let output = group.output;
        let skip_reason = needs_newer(group, lists.catalog.release);
        let options = Arc::new(Options::linking(&group.keys));
        let mut modules = Vec::new();
        let by_source = if is_wanted { group.keys_by_source(root, lists.env)? } else { Vec::new() };
        let mut families = group.families_by_source(root, lists.env)?;
        for (index, source) in group.sources.iter().enumerate() {
            let mut module = ModulePlan {
                source: source.path.clone(),
                stem: source.stem.clone(),
                options: Arc::clone(&options),
                targets: Targets::default(),
                scope: Scope::default(),
                compiles: Vec::new(),
                is_off: source.is_off || !is_wanted,
                families: std::mem::take(&mut families[index]),
                typing: None,
            };
            if !module.is_off && skip_reason.is_none() {
                let keys = by_source[index].as_ref().unwrap_or(&group.keys);
                (module.targets, module.scope) = self.selection.limited(keys, lists)?;
                self.choose_products(&mut module, output)?;
            }
            modules.push(module);
        }
        let planned = GroupPlan { name: group.name.clone(), output, options, modules };
        if is_wanted {
            self.check_group(&planned, skip_reason)?;
        }
        Ok(planned)
    }

    /// Leaves nothing to compile, and so nothing to warn of. The targets stay.
    pub fn drop_compiles(&mut self) {
        self.warnings.clear();
        for module in self.groups.iter_mut().flat_map(|group| &mut group.modules) {
            module.compiles.clear();
        }
    }

    /// Works out nvcc's options for the group at `index`. `headers` has the top folder of each of
    /// its pinned headers, by name.
    pub fn add_options(
        &mut self,
        index: usize,
        package: &PackageKeys,
        group: &Group,
        headers: &BTreeMap<String, PathBuf>,
        context: &Context<'_>,
    ) -> Result<()> {
        let options = |keys| {
            Options::new(keys, group.output, package.min_driver, headers, context).map(Arc::new)
        };
        let by_source = group.keys_by_source(context.root, context.env)?;
        let planned = &mut self.groups[index];
        planned.options = options(&group.keys)?;
        for (module, own_keys) in planned.modules.iter_mut().zip(&by_source) {
            if module.is_off && module.typing.is_none() {
                continue;
            }
            module.options = match own_keys {
                Some(keys) => options(keys)?,
                None => Arc::clone(&planned.options),
            };
        }
        Ok(())
    }

    fn choose_products(&mut self, module: &mut ModulePlan, output: Output) -> Result<()> {
        let targets = &mut module.targets;
        self.warnings.extend(targets.hole_warning());
        module.compiles = match output {
            _ if targets.is_empty() => Vec::new(),
            Output::StaticLib if sources::is_host(&module.source) => {
                *targets = Targets::default();
                vec![Product::HostObject]
            }
            Output::StaticLib => vec![Product::Object],
            Output::Fatbin if module.options.rdc => vec![Product::Object],
            Output::Fatbin => vec![Product::Fatbin],
            Output::Ptx => {
                *targets = Targets { ptx: targets.archs(), literal: true, ..Targets::default() };
                targets.ptx.iter().copied().map(Product::Ptx).collect()
            }
            Output::Cubin => {
                if targets.cubin.is_empty() {
                    return Err(Error::config(format!(
                        "`output = \"cubin\"` cannot hold {targets}"
                    ))
                    .help("name a cubin target, or use `fatbin`"));
                }
                if targets.literal && !targets.ptx.is_empty() {
                    self.warnings.push(
                        "`output = \"cubin\"` cannot hold the PTX that the list asks for; use \
                         `fatbin`"
                            .into(),
                    );
                }
                targets.ptx = Default::default();
                targets.cubin.iter().copied().map(Product::Cubin).collect()
            }
        };
        Ok(())
    }

    /// Checks the group as a whole, and says what was left out.
    fn check_group(&mut self, group: &GroupPlan, skip_reason: Option<String>) -> Result<()> {
        let Selection { targets, origin, source, .. } = &self.selection;
        let mut no_target = format!("it runs on none of {targets} (from {origin})");
        if *source == targets::ListSource::Development {
            no_target += "; --release builds for `archs`";
        }
        let name = &group.name;
        if !group.is_built() {
            self.warnings.push(format!(
                "the group `{name}` is left out: {}",
                skip_reason.unwrap_or(no_target)
            ));
            return Ok(());
        }
        for module in
            group.modules.iter().filter(|module| module.compiles.is_empty() && !module.is_off)
        {
            self.warnings.push(format!("{} is left out: {no_target}", module.source.display()));
        }
        self.check_device_link(group)
    }

    fn check_device_link(&mut self, group: &GroupPlan) -> Result<()> {
        let Some(linked) = group.device_link() else { return Ok(()) };
        let name = &group.name;
        if let Some(odd) =
            group.modules.iter().find(|m| m.compiles == [Product::Object] && m.targets != *linked)
        {
            let message = format!(
                "{} is built for other targets than the files it is linked with",
                odd.source.display()
            );
            return Err(Error::config(message).help("with `rdc`, move it to a group of its own"));
        }
        if linked.cubin.is_empty() {
            return Err(Error::config(format!(
                "a device link makes cubins only, and the list has just {linked}"
            ))
            .help("name a cubin target"));
        }
        if group.output == Output::Fatbin && !linked.ptx.is_empty() {
            self.warnings.push(format!(
                "the group `{name}` holds no PTX, since a device link makes cubins only: it runs \
                 on {} and their minor successors, and on no later generation",
                join(&linked.cubin, ", ")
            ));
        }
        Ok(())
    }
}
