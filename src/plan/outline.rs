//! Which sources are built, and for which targets. That needs no toolkit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::targets::{self, Lists, Scope, Selection};
use crate::arch::{Arch, CudaVersion, ImageKind, Targets};
use crate::error::{Error, Result};
use crate::settings::conditions::{self, Covered, Fallbacks};
use crate::settings::{Family, Group, Output, PackageKeys, sources};
use crate::sys::platform::Platform;
use crate::sys::text::join;

#[derive(Debug)]
pub(crate) struct Outline {
    pub selection: Selection,
    /// One for each group of the settings, in the same order.
    pub groups: Vec<GroupOutline>,
    /// With those of the earlier builds.
    pub covered: Covered,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct GroupOutline {
    pub name: String,
    pub output: Output,
    /// Whether its sources are compiled separately.
    pub rdc: bool,
    /// One for each source, in the group's order.
    pub modules: Vec<ModuleOutline>,
}

#[derive(Clone, Debug)]
pub(crate) struct ModuleOutline {
    pub source: PathBuf,
    pub stem: String,
    /// Empty if the source is left out, or is host code.
    pub targets: Targets,
    /// For host code, those that a `.cu` file in its place would have. Thrust and CUB put them in
    /// the names of their types.
    pub host_targets: Targets,
    pub scope: Scope,
    pub compiles: Vec<Product>,
    /// Whether it is left out on purpose: for a Cargo feature, or as a fallback that is not needed.
    pub is_off: bool,
    /// By the names of their templates.
    pub families: BTreeMap<String, Family>,
}

/// What a build wants of the sources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Work {
    Kernels,
    /// They get their targets, but nothing to compile.
    TypesOnly,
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

impl Outline {
    pub fn new(
        package: &PackageKeys,
        groups: &[Group],
        work: Work,
        fallbacks: Fallbacks<'_>,
        root: &Path,
        lists: &Lists<'_>,
    ) -> Result<Self> {
        let selection = targets::select(package, lists)?;
        let mut warnings = Vec::new();
        if work == Work::Kernels {
            warnings.extend(
                selection.warning.clone().into_iter().chain(selection.targets.hole_warning()),
            );
        }
        let mut outliner = Outliner { selection: &selection, work, root, lists, warnings };
        let (groups, covered) = conditions::decide(groups, fallbacks, |group, is_wanted| {
            let outline = outliner.group(group, is_wanted).map_err(|error| group.fault(error))?;
            Ok((outline.is_built(), outline))
        })?;
        let warnings = outliner.warnings;
        Ok(Self { selection, groups, covered, warnings })
    }
}

impl GroupOutline {
    pub fn is_built(&self) -> bool {
        self.modules.iter().any(ModuleOutline::is_built)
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
        self.modules.iter().find_map(ModuleOutline::object_targets).filter(|_| self.rdc)
    }

    /// The group as it comes from the prebuilt folder. Each module gets its own of `images`, which
    /// may be more or other than it asked for.
    pub fn with_images<'a>(self, images: impl Iterator<Item = &'a [(ImageKind, Arch)]>) -> Self {
        let modules = self.modules.into_iter().zip(images);
        let modules = modules.map(|(module, images)| module.with_images(self.output, images));
        Self { modules: modules.collect(), ..self }
    }
}

impl ModuleOutline {
    pub fn is_built(&self) -> bool {
        !self.compiles.is_empty()
    }

    /// Its targets, if it becomes an object with device code.
    pub(super) fn object_targets(&self) -> Option<&Targets> {
        (self.compiles == [Product::Object]).then_some(&self.targets)
    }

    fn with_images(self, output: Output, images: &[(ImageKind, Arch)]) -> Self {
        let of_kind = |wanted| {
            images.iter().filter(|(kind, _)| *kind == wanted).map(|(_, arch)| *arch).collect()
        };
        let targets = Targets {
            cubin: of_kind(ImageKind::Cubin),
            ptx: of_kind(ImageKind::Ptx),
            literal: true,
        };
        let archs = images.iter().map(|(_, arch)| *arch);
        match output {
            _ if images.is_empty() => self,
            Output::Ptx => Self { targets, compiles: archs.map(Product::Ptx).collect(), ..self },
            Output::Cubin => {
                Self { targets, compiles: archs.map(Product::Cubin).collect(), ..self }
            }
            _ => Self { targets, ..self },
        }
    }
}

/// Why this release cannot build the group, if it is too old.
fn needs_newer(group: &Group, release: CudaVersion) -> Option<String> {
    let needed = group.keys.min_toolkit.filter(|&needed| release < needed)?;
    Some(format!("it needs CUDA {needed}, and this is {release}"))
}

/// What the groups' outlines have in common, and the warnings so far.
struct Outliner<'a> {
    selection: &'a Selection,
    work: Work,
    root: &'a Path,
    lists: &'a Lists<'a>,
    warnings: Vec<String>,
}

impl Outliner<'_> {
    fn group(&mut self, group: &Group, is_wanted: bool) -> Result<GroupOutline> {
        let Self { root, lists, .. } = *self;
        if let Some(error) = group.missing.clone().filter(|_| is_wanted) {
            return Err(error);
        }
        let (output, rdc) = (group.output, group.keys.has_rdc());
        let skip_reason = needs_newer(group, lists.catalog.release);
        let by_source = if is_wanted { group.keys_by_source(root, lists.env)? } else { Vec::new() };
        let families = group.families_by_source(root, lists.env)?;
        let mut modules = Vec::new();
        for (index, (source, families)) in group.sources.iter().zip(families).enumerate() {
            let is_off = source.is_off || !is_wanted;
            let (asked, scope) = if is_off || skip_reason.is_some() {
                Default::default()
            } else {
                self.selection.limited(by_source[index].as_ref().unwrap_or(&group.keys), lists)?
            };
            let is_host = sources::is_host(&source.path);
            let host_targets = if is_host { asked.clone() } else { Targets::default() };
            let (targets, compiles) = self.products(&source.path, asked, output, rdc)?;
            let (source, stem) = (source.path.clone(), source.stem.clone());
            modules.push(ModuleOutline {
                source,
                stem,
                targets,
                host_targets,
                scope,
                compiles,
                is_off,
                families,
            });
        }
        let outline = GroupOutline { name: group.name.clone(), output, rdc, modules };
        if is_wanted && self.work == Work::Kernels {
            self.check_group(&outline, skip_reason)?;
        }
        Ok(outline)
    }

    /// Those of the `asked` targets that this kind of output can hold, and the calls of nvcc.
    fn products(
        &mut self,
        source: &Path,
        asked: Targets,
        output: Output,
        rdc: bool,
    ) -> Result<(Targets, Vec<Product>)> {
        if asked.is_empty() || self.work == Work::TypesOnly {
            return Ok((asked, Vec::new()));
        }
        self.warnings.extend(asked.hole_warning());
        Ok(match output {
            Output::StaticLib if sources::is_host(source) => {
                (Targets::default(), vec![Product::HostObject])
            }
            Output::Fatbin if !rdc => (asked, vec![Product::Fatbin]),
            Output::Fatbin | Output::StaticLib => (asked, vec![Product::Object]),
            Output::Ptx => {
                let compiles = asked.archs().into_iter().map(Product::Ptx).collect();
                (Targets { ptx: asked.archs(), literal: true, ..Targets::default() }, compiles)
            }
            Output::Cubin => {
                if asked.cubin.is_empty() {
                    return Err(Error::config(format!("`output = \"cubin\"` cannot hold {asked}"))
                        .help("name a cubin target, or use `fatbin`"));
                }
                if asked.literal && !asked.ptx.is_empty() {
                    self.warnings.push(
                        "`output = \"cubin\"` cannot hold the PTX that the list asks for; use \
                         `fatbin`"
                            .into(),
                    );
                }
                let compiles = asked.cubin.iter().copied().map(Product::Cubin).collect();
                (Targets { ptx: Default::default(), ..asked }, compiles)
            }
        })
    }

    /// Checks the group as a whole, and says what was left out.
    fn check_group(&mut self, group: &GroupOutline, skip_reason: Option<String>) -> Result<()> {
        let Selection { targets, origin, source, .. } = self.selection;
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

    fn check_device_link(&mut self, group: &GroupOutline) -> Result<()> {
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
