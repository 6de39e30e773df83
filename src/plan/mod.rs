//! Decides what to compile: settings, toolkit and platform in; a list of compiles out.

pub mod link;
mod names;
mod options;
pub mod targets;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use options::{Options, include_dirs};
use targets::{Scope, Selection};

use crate::arch::{Arch, ArchList, Targets};
use crate::error::{Error, Result};
use crate::settings::sources::{self, Selector, Sources};
use crate::settings::{Config, Group, Output};
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::sys::text::join;
use crate::toolkit::Toolkit;
use crate::toolkit::host::HostCompiler;

/// What a plan is made for.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub toolkit: &'a Toolkit,
    pub host: &'a HostCompiler,
    pub platform: &'a Platform,
    pub env: &'a Env,
    /// The package's folder, in which every command runs.
    pub root: &'a Path,
    pub debug: bool,
    /// Whether a list in the environment wins over the configured one.
    pub outside_list: bool,
}

impl Context<'_> {
    fn resolve(&self, list: &ArchList) -> Result<Targets> {
        self.toolkit.targets(list, self.platform, self.env)
    }
}

/// A group and its sources: all that the bindings' API depends on, known without a toolkit.
#[derive(Debug)]
pub(crate) struct Listing {
    /// The Rust module.
    pub name: String,
    pub output: Output,
    pub settings: Group,
    pub sources: Sources,
    pub names: Vec<names::Name>,
}

pub(crate) fn list(config: &Config, root: &Path, env: &Env) -> Result<Vec<Listing>> {
    let default = BTreeMap::from([("kernels".to_owned(), Group::default())]);
    let groups = if config.groups.is_empty() { &default } else { &config.groups };
    let mut listings: Vec<Listing> = Vec::new();
    for (key, group) in groups.iter() {
        let (name, settings) = (names::module(key)?, config.shared.with(group));
        if listings.iter().any(|other| other.name == name) {
            return Err(Error::config(format!("two groups would both be the module `{name}`"))
                .help("rename one"));
        }
        if settings.sources.is_empty() && groups.len() > 1 {
            return Err(Error::config(format!("the group `{key}` has no `sources`"))
                .help("list its files, folders or globs"));
        }
        let sources = sources::find(&settings, root, env)
            .map_err(|error| error.within(format!("group `{key}`")))?;
        let output = settings.output.unwrap_or(Output::Fatbin);
        listings.push(Listing {
            name,
            output,
            names: names::sources(&sources.files),
            sources,
            settings,
        });
    }
    Ok(listings)
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub selection: Selection,
    /// One for each listing, in the same order.
    pub groups: Vec<GroupPlan>,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct GroupPlan {
    pub name: String,
    pub output: Output,
    pub options: Arc<Options>,
    /// One for each source, in the listing's order.
    pub modules: Vec<ModulePlan>,
}

#[derive(Debug)]
pub(crate) struct ModulePlan {
    pub source: PathBuf,
    pub stem: String,
    pub options: Arc<Options>,
    /// Empty if the source is left out, or is host code.
    pub targets: Targets,
    pub scope: Scope,
    pub compiles: Vec<Product>,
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

impl GroupPlan {
    pub fn is_built(&self) -> bool {
        self.modules.iter().any(|module| !module.compiles.is_empty())
    }

    /// The targets of the device link, if the group has one.
    pub fn device_link(&self) -> Option<&Targets> {
        let first = self.modules.iter().find(|module| module.compiles == [Product::Object])?;
        self.options.rdc.then_some(&first.targets)
    }
}

pub(crate) fn plan(config: &Config, listings: &[Listing], context: &Context<'_>) -> Result<Plan> {
    let selection = targets::select(config, context)?;
    let mut plan = Plan {
        warnings: Vec::from_iter(selection.targets.hole_warning()),
        selection,
        groups: Vec::new(),
    };
    for listing in listings {
        let group = plan.group(config, listing, context);
        plan.groups.push(group.map_err(|error| error.within(format!("group `{}`", listing.name)))?);
    }
    Ok(plan)
}

impl Plan {
    fn group(
        &mut self,
        config: &Config,
        listing: &Listing,
        context: &Context<'_>,
    ) -> Result<GroupPlan> {
        let (settings, output) = (&listing.settings, listing.output);
        if output == Output::StaticLib
            && let Some(why) = context.platform.no_host_code()
        {
            let message =
                format!("cannot build a static library for {}: {why}", context.platform.triple);
            return Err(Error::config(message).help("build for 64-bit Linux or Windows (MSVC), or set GPU_BUILD_SKIP=1 to type-check only"));
        }
        let rules: Vec<Selector> = settings
            .files
            .iter()
            .map(|rule| Selector::new(&rule.pattern, &listing.sources, context.root, context.env))
            .collect::<Result<_>>()?;
        if let Some(unused) = rules
            .iter()
            .position(|rule| !listing.sources.files.iter().any(|file| rule.matches(file)))
        {
            return Err(Error::config(format!(
                "`files` has `{}`, which matches no source",
                settings.files[unused].pattern
            )));
        }
        let release = context.toolkit.release();
        let needs_newer = settings.min_toolkit.filter(|&needed| release < needed);
        let options = match needs_newer {
            // Its settings may need the newer toolkit too.
            Some(_) => Options::default(),
            None => Options::new(settings, output, config.min_driver, context)?,
        };
        let mut group = GroupPlan {
            name: listing.name.clone(),
            output,
            options: Arc::new(options),
            modules: Vec::new(),
        };
        for (source, name) in listing.sources.files.iter().zip(&listing.names) {
            let mut module = ModulePlan {
                source: source.clone(),
                stem: name.stem.clone(),
                options: Arc::clone(&group.options),
                targets: Targets::default(),
                scope: Scope::default(),
                compiles: Vec::new(),
            };
            if needs_newer.is_none() {
                let mut own: Option<Group> = None;
                for (rule, _) in settings
                    .files
                    .iter()
                    .zip(&rules)
                    .filter(|(_, selector)| selector.matches(source))
                {
                    let top = Group {
                        limits: rule.limits.clone(),
                        defines: rule.defines.clone(),
                        flags: rule.flags.clone(),
                        ..Group::default()
                    };
                    own = Some(own.as_ref().unwrap_or(settings).with(&top));
                }
                if let Some(own) = &own {
                    module.options =
                        Arc::new(Options::new(own, output, config.min_driver, context)?);
                }
                (module.targets, module.scope) =
                    self.selection.limited(&own.as_ref().unwrap_or(settings).limits, context)?;
                self.choose_products(&mut module, output)?;
            }
            group.modules.push(module);
        }
        self.settle(
            &mut group,
            needs_newer.map(|needed| format!("it needs CUDA {needed}, and this is {release}")),
        )?;
        Ok(group)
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
                    self.warnings.push("`output = \"cubin\"` cannot hold the PTX that the list asks for; use `fatbin`".into());
                }
                targets.ptx = Default::default();
                targets.cubin.iter().copied().map(Product::Cubin).collect()
            }
        };
        Ok(())
    }

    /// Checks the group as a whole, and says what was left out.
    fn settle(&mut self, group: &mut GroupPlan, excuse: Option<String>) -> Result<()> {
        let Selection { targets, origin, source } = &self.selection;
        let mut no_target = format!("it runs on none of {targets} (from {origin})");
        if *source == targets::ListSource::Development {
            no_target += "; --release builds for `archs`";
        }
        let name = &group.name;
        if !group.is_built() {
            self.warnings
                .push(format!("the group `{name}` is left out: {}", excuse.unwrap_or(no_target)));
            return Ok(());
        }
        for module in group.modules.iter().filter(|module| module.compiles.is_empty()) {
            self.warnings.push(format!("{} is left out: {no_target}", module.source.display()));
        }
        let Some(linked) = group.device_link() else { return Ok(()) };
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
                "the group `{name}` holds no PTX, since a device link makes cubins only: it runs on {} and their \
                 minor successors, and on no later generation",
                join(&linked.cubin, ", ")
            ));
        }
        Ok(())
    }
}
