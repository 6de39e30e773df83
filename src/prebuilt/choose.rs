//! Decides which of a candidate's files a group gets. It reads nothing and changes nothing.

use std::collections::BTreeSet;

use super::candidate::Candidate;
use super::images::{Target, Tolerance, choose_image};
use super::miss::{ImageMiss, Reason};
use crate::arch::{CudaVersion, ImageKind};
use crate::plan::targets::{ListSource, Selection};
use crate::plan::{GroupOutline, ModuleOutline, Product};
use crate::settings::Output;

/// What would come of refusing the folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Compiling {
    /// An error. So the folder also serves where it is second best.
    Impossible,
    Possible,
    /// A compile with this release, which is better than code from a later major one.
    Preferred(CudaVersion),
}

/// What one group is to get.
pub(crate) struct Choice {
    /// The release that compiled it.
    pub made_by: CudaVersion,
    /// One for each module of the group.
    pub modules: Vec<ModuleChoice>,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub(crate) struct ModuleChoice {
    /// Its files of device code, with their images, the lowest first.
    pub(super) files: Vec<(String, Vec<Target>)>,
    /// All its images, which may be more or other than it asked for.
    pub images: Vec<Target>,
}

pub(crate) fn choose(
    candidate: &Candidate,
    group: &GroupOutline,
    selection: &Selection,
    compiling: Compiling,
) -> Result<Choice, Reason> {
    let made_by = candidate.record.toolkit.release;
    if let Compiling::Preferred(own) = compiling
        && own.major < made_by.major
    {
        return Err(Reason::OlderToolkit { made_by, own });
    }
    check_device_link(candidate, group)?;
    let mut chooser = Chooser { candidate, group, selection, compiling, warnings: Vec::new() };
    let modules = group.modules.iter().map(|module| chooser.module(module));
    Ok(Choice { made_by, modules: modules.collect::<Result<_, _>>()?, warnings: chooser.warnings })
}

fn check_device_link(candidate: &Candidate, group: &GroupOutline) -> Result<(), Reason> {
    let linked = group.modules.iter().filter(|module| module.compiles == [Product::Object]);
    let stems = BTreeSet::from_iter(linked.map(|module| &module.stem));
    if group.device_link().is_some() && !stems.into_iter().eq(candidate.kernels.modules.keys()) {
        return Err(Reason::OtherDeviceLink);
    }
    Ok(())
}

struct Chooser<'a> {
    candidate: &'a Candidate,
    group: &'a GroupOutline,
    selection: &'a Selection,
    compiling: Compiling,
    warnings: Vec<String>,
}

impl Chooser<'_> {
    fn module(&mut self, module: &ModuleOutline) -> Result<ModuleChoice, Reason> {
        let candidate = self.candidate;
        if !module.is_built() {
            return Ok(ModuleChoice::default());
        }
        // An object is taken whole.
        if let Some(library) = &candidate.record.library {
            let images = library.members.get(&module.stem);
            let images = images.ok_or_else(|| Reason::NoObject(module.source.clone()))?;
            self.best_images(images, module)?;
            return Ok(ModuleChoice { files: Vec::new(), images: images.clone() });
        }
        let names =
            candidate.kernels.modules.get(&module.stem).into_iter().flat_map(|it| &it.files);
        let mut files =
            Vec::from_iter(names.map(|name| (name.clone(), candidate.images[name].clone())));
        let best = self.best_images(&images_of(&files), module)?;
        // `bytes()` is the lowest of a module's files, so it must not get one that was not asked for.
        files.retain(|(_, images)| images.iter().any(|image| best.contains(image)));
        files.sort_by_key(|(_, images)| images.first().copied());
        Ok(ModuleChoice { images: images_of(&files), files })
    }

    /// For each of a module's targets, the best of the `stored` images.
    fn best_images(
        &mut self,
        stored: &[Target],
        module: &ModuleOutline,
    ) -> Result<BTreeSet<Target>, Reason> {
        let is_linked = self.group.device_link().is_some();
        // PTX that a list only implies is no demand, and a device link never has any.
        let wants_ptx = module.targets.literal && !is_linked;
        // `dev-archs` only saves time, so there it is enough that the GPU runs the code.
        let is_development = self.selection.source == ListSource::Development;
        let is_last_resort = self.compiling == Compiling::Impossible;
        let can_jit = matches!(self.group.output, Output::Fatbin | Output::StaticLib) && !is_linked;

        let mut chosen = BTreeSet::new();
        for asked @ (kind, arch) in module.targets.images() {
            let is_cubin = kind == ImageKind::Cubin;
            if !is_cubin && !wants_ptx {
                continue;
            }
            let tolerance = Tolerance {
                other_kind: can_jit && (is_development || (is_last_resort && is_cubin)),
                // The debug build then has the code that the release has.
                other_code: is_development && is_last_resort,
            };
            let steps = &self.candidate.conditions.arch_steps;
            let best = choose_image(stored, asked, steps, tolerance).map_err(|why| {
                let (list, source) = (self.selection.origin.clone(), module.source.clone());
                Reason::Image(Box::new(ImageMiss {
                    asked,
                    list,
                    source,
                    stored: stored.into(),
                    why,
                }))
            })?;
            if best.0 != kind && !is_development {
                self.warnings.push(format!(
                    "the prebuilt group `{}` has no {}, and there is no toolkit to compile it: the \
                     driver will compile the PTX for {} when the program first runs",
                    self.group.name,
                    arch.image(kind),
                    best.1.image(best.0)
                ));
            }
            chosen.insert(best);
        }
        Ok(chosen)
    }
}

fn images_of(files: &[(String, Vec<Target>)]) -> Vec<Target> {
    files.iter().flat_map(|(_, images)| images).copied().collect()
}
