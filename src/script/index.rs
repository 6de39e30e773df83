//! Adds one variant to the index for gpu-build-prebuilt.
//!
//! It performs each build that a user could ask for, as on a machine with no toolkit, and stores the
//! result. So that package needs none of our rules, and cannot disagree with them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpu_build_prebuilt::shared;

use super::cargo::Script;
use super::handover::COMMANDS_VARIABLE;
use super::presentation::Presentation;
use super::source::ScriptSource;
use super::watch::Watch;
use super::{perform, types};
use crate::arch::{Arch, ImageKind, tables};
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::report::Report;
use crate::pipeline::{Controls, Goal, Request};
use crate::prebuilt::index::format::{
    Combination, FeatureStates, OfferedTarget, OwnOutput, Selection, Variant,
};
use crate::prebuilt::index::{Draft, inputs};
use crate::prebuilt::order::{Findings, IndexOrder};
use crate::prebuilt::{Policy, Records};
use crate::settings::{Cudart, Group, Output, Settings};
use crate::sys::files::file_name;
use crate::sys::text::join;

/// Each doubles the number of selections.
const MAX_SWITCHES: usize = 6;
/// Of two or more classes, besides that of all. Each stores the changed items of the bindings again.
const MAX_COMBINATIONS: usize = 16;

/// `settings` have every group on that this variant can build.
pub(super) fn add_variant(
    order: &IndexOrder,
    settings: &Settings,
    request: Request<'_>,
    script: &Script,
) -> Result<Findings> {
    let source = ScriptSource::read(&script.root);
    if source.uses_probe() || !request.earlier.covered.is_empty() {
        let message =
            "gpu-build-prebuilt cannot stand in for a script that probes, or builds twice";
        return Err(Error::config(message)
            .help("put the groups in the manifest, or call `gpu_build::run()` for all users"));
    }
    let described = |all: &Settings| format!("{:?} {:?}", all.package, all.shared);
    if !source.uses_builder() && described(settings) != described(&script.settings()?) {
        let message =
            "the script has settings from another crate, which gpu-build-prebuilt cannot check";
        return Err(
            Error::config(message).help("put them in the manifest, or in the script itself")
        );
    }
    // The downloads in this home are the files that are yet to be uploaded.
    let mut variables = vec![("GPU_BUILD_HOME", order.home()), ("NVCC", order.work.join("absent"))];
    let unset = shared::LIST_VARIABLES.into_iter().chain(["GPU_BUILD_TOOLKIT", COMMANDS_VARIABLE]);
    variables.extend(unset.map(|name| (name, Default::default())));
    let env = &request.env.with(variables);
    let groups = &settings.groups(request.root, env)?;
    let goal = Goal::Build(Policy::Auto);
    let request = Request { goal, env, groups, target: request.host, debug: false, ..request };

    let package = request.for_prebuilt();
    let records = &Records::open(&package, groups, None)?;
    let offered = &records.catalog().map(|catalog| catalog.archs).unwrap_or_default();
    let mut variant = Variant { features: order.features.clone(), ..Variant::default() };
    let current = Vec::from_iter(groups.iter().filter_map(|group| records.current(&group.name)));
    variant.variables = inputs::toolkit_variable(&current);
    variant.targets = offered.iter().map(offered_target).collect();
    let named = source.paths(request.root).into_iter().map(|path| request.root.join(path));
    let (folders, mut files): (Vec<_>, Vec<_>) = named.partition(|path| path.is_dir());
    files.extend_from_slice(&source.files);
    inputs::add_script(&mut variant, &package, &files, &source.variables())?;
    inputs::add_sources(&mut variant, &package, groups, &folders)?;
    for group in groups.iter().filter(|group| !group.is_off()) {
        if let Some(record) = records.current(&group.name) {
            let of_group = inputs::of_group(&package, group, record);
            variant.groups.insert(group.name.clone(), of_group.map_err(|it| group.fault(it))?);
        }
    }

    let mut draft = Draft::load(&order.work)?;
    let mut warnings = Vec::new();
    for name in source.variables().iter().filter(|name| env.get(name).is_some()) {
        warnings.push(format!(
            "the build script may take settings from {name}, so gpu-build-prebuilt serves only \
             builds in which it has the same value"
        ));
    }
    for features in switch_states(settings, groups, &order.features)? {
        let mut settings = settings.clone();
        let is_on = |name: &String| features.get(name).or(order.features.get(name)) != Some(&false);
        settings.features.enabled.retain(is_on);
        let request = Request { groups: &settings.groups(request.root, env)?, ..request };
        let mut recorder = Recorder { request, script, records, draft: &mut draft };
        let selection = recorder.selection(offered, &mut warnings)?;
        variant.selections.push(Selection { features, ..selection });
    }
    draft.index.format = shared::FORMAT;
    draft.index.settings = shared::setting_hashes(request.root)?.into_iter().collect();
    draft.index.gpus = tables::non_tegra().map(|gpu| Arch::plain(gpu).number()).collect();
    let inputs = variant.script.keys().cloned().collect();
    draft.index.variants.push(variant);
    draft.save(&order.work)?;
    Ok(Findings { warnings, inputs, ..Findings::default() })
}

fn offered_target(arch: &Arch) -> OfferedTarget {
    let gpus = tables::non_tegra().filter(|&gpu| arch.runs_on(ImageKind::Cubin, gpu));
    let runs_on = gpus.map(|gpu| Arch::plain(gpu).number()).collect();
    OfferedTarget { name: arch.to_string(), runs_on }
}

/// Every state of the features that turn groups and files on, apart from those that are `fixed`.
fn switch_states(
    settings: &Settings,
    groups: &[Group],
    fixed: &FeatureStates,
) -> Result<Vec<FeatureStates>> {
    let mut switches = BTreeSet::new();
    for keys in groups.iter().map(|group| &group.keys) {
        switches.extend(keys.features.iter());
        switches.extend(keys.files.0.iter().flat_map(|(_, own)| own.features.iter()));
    }
    // The bindings of a group that is off depend on whether the crates that they name are on.
    if !switches.is_empty() {
        let crates = groups.iter().flat_map(Group::named_crates);
        switches.extend(crates.filter_map(|name| settings.features.optional.get(name)).flatten());
    }
    switches.retain(|name| !fixed.contains_key(*name));
    if switches.len() > MAX_SWITCHES {
        return Err(Error::config(format!(
            "{} features turn groups or files on ({}), and gpu-build-prebuilt takes {MAX_SWITCHES}",
            switches.len(),
            join(switches, ", ")
        ))
        .help("merge some, or call `gpu_build::run()` for all users"));
    }
    let state = |bits: usize| {
        let numbered = switches.iter().enumerate();
        numbered.map(|(at, name)| (name.to_string(), bits >> at & 1 == 1)).collect()
    };
    Ok((0..1 << switches.len()).map(state).collect())
}

/// Why no list of targets could be served, if that is so.
fn refusal(groups: &[&Group]) -> Option<String> {
    groups.iter().find_map(|group| {
        let links_runtime = group.keys.cudart.is_some_and(|mode| mode != Cudart::None);
        let what = if group.output == Output::StaticLib {
            "is a static library"
        } else if links_runtime || !group.keys.libs.is_empty() {
            "links CUDA's libraries"
        } else {
            return None;
        };
        Some(format!("the group `{}` {what}, which only gpu-build can serve", group.name))
    })
}

/// The sets of two or more out of `count` classes that get an output, the smallest first.
fn combinations(count: usize) -> Vec<Vec<usize>> {
    let mut all = Vec::from_iter((0..count).map(|class| vec![class]));
    let mut next = 0;
    while next < all.len() && all.len() < count + MAX_COMBINATIONS {
        let smaller = all[next].clone();
        let later = smaller[smaller.len() - 1] + 1..count;
        all.extend(later.map(|class| [&smaller[..], &[class]].concat()));
        next += 1;
    }
    all.truncate(count + MAX_COMBINATIONS);
    let whole = Vec::from_iter(0..count);
    all.extend((count > 0 && !all.contains(&whole)).then_some(whole));
    all.split_off(count)
}

/// Performs builds with one set of features, and stores their results.
struct Recorder<'a> {
    request: Request<'a>,
    script: &'a Script,
    records: &'a Records,
    draft: &'a mut Draft,
}

impl Recorder<'_> {
    fn selection(
        &mut self,
        offered: &BTreeSet<Arch>,
        warnings: &mut Vec<String>,
    ) -> Result<Selection> {
        let request = self.request;
        let on = Vec::from_iter(request.groups.iter().filter(|group| !group.is_off()));
        let (controls, watch) = (&Controls::default(), &mut Watch::default());
        let (types, _) = types::without_compiling(request, self.script, controls, watch)?;
        let mut selection = Selection {
            groups: on.iter().map(|group| group.name.clone()).collect(),
            skipped: self.store(perform::skip(&request, self.script, types)?)?.output,
            refusal: refusal(&on),
            ..Selection::default()
        };
        if on.is_empty() || selection.refusal.is_some() {
            return Ok(selection);
        }
        match self.perform(request)? {
            Ok(presentation) => selection.release = Some(self.store(presentation)?),
            Err(error) => {
                let groups = format!("the groups `{}`", selection.groups.join("`, `"));
                // The cause may name the author's folders.
                selection.refusal = Some(format!("it takes a toolkit to build {groups}"));
                let cause = error.message.lines().next().unwrap_or_default();
                warnings.push(format!("gpu-build-prebuilt will not serve {groups}: {cause}"));
                return Ok(selection);
            }
        }
        selection.debug = match &request.package.dev_archs {
            Some(list) if !list.wants_native() => {
                let presentation = self.perform(Request { debug: true, ..request })?;
                presentation.ok().map(|presentation| self.store(presentation)).transpose()?
            }
            // `native` only saves compiling, and it takes gpu-build to find the GPU.
            _ => selection.release.clone(),
        };
        self.add_lists(&mut selection, offered)?;
        Ok(selection)
    }

    /// Sorts the images into classes by their outputs, and adds those of lists that span classes.
    fn add_lists(&mut self, selection: &mut Selection, offered: &BTreeSet<Arch>) -> Result<()> {
        // For each class, a list of one of its images.
        let mut samples = Vec::new();
        for (kind, suffix) in [(ImageKind::Cubin, "real"), (ImageKind::Ptx, "virtual")] {
            for &arch in offered {
                let list = format!("{arch}-{suffix}");
                let Some(presentation) = self.perform_list(&list)? else { continue };
                if kind == ImageKind::Cubin {
                    let warning = jit_warning(&presentation.report, arch);
                    selection.warnings.extend(warning.map(|it| (arch.image(kind), vec![it])));
                }
                let output = self.store(presentation)?.output;
                match selection.combinations.iter().position(|known| known.output == output) {
                    Some(class) => selection.classes[class].push(arch.image(kind)),
                    None => {
                        let classes = vec![selection.classes.len()];
                        selection.combinations.push(Combination { classes, output });
                        selection.classes.push(vec![arch.image(kind)]);
                        samples.push(list);
                    }
                }
            }
        }
        for classes in combinations(samples.len()) {
            let list = join(classes.iter().map(|&class| &samples[class]), " ");
            if let Some(presentation) = self.perform_list(&list)? {
                let output = self.store(presentation)?.output;
                selection.combinations.push(Combination { classes, output });
            }
        }
        Ok(())
    }

    /// `None` if gpu-build would refuse this list.
    fn perform_list(&self, list: &str) -> Result<Option<Presentation>> {
        let env = &self.request.env.with([(shared::LIST_VARIABLES[0], list)]);
        Ok(self.perform(Request { env, ..self.request })?.ok())
    }

    /// The inner `Err` is what a user would be told.
    fn perform(&self, request: Request<'_>) -> Result<Result<Presentation>> {
        match perform::build(request, self.script, &Controls::default(), &mut Watch::default()) {
            Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::Interrupted) => {
                Err(error)
            }
            result => Ok(result),
        }
    }

    /// Leaves out what depends on the words of the list, or on where the package lies.
    fn store(&mut self, presentation: Presentation) -> Result<OwnOutput> {
        let Presentation { report, directives, info, modules, .. } = presentation;
        let mut images = Vec::new();
        let mut lines = Vec::new();
        for (key, value) in directives.pairs() {
            match key {
                "archs" => images = value.split(' ').map(String::from).collect(),
                "rustc-cfg" | "rustc-check-cfg" | "toolkit_version" => {
                    lines.push(format!("{key}={value}"));
                }
                // It has the folders of this machine.
                "include" => {}
                _ => {
                    let message = format!("the index has no place for `cargo:{key}`");
                    return Err(Error::verify(message).help("please report it"));
                }
            }
        }
        let mut info = info;
        if !images.is_empty() {
            info = info.replacen(&shared::rust_array(&images), shared::TARGETS_MARK, 1);
        }

        let package = Some(self.script.name.clone());
        let Report { mut artifacts, shared_memory, min_driver, .. } = report;
        let mut files = BTreeMap::new();
        for artifact in &mut artifacts {
            let record = self.records.current(&artifact.group).expect("it was served");
            let kernel = self.draft.add_kernel(&artifact.path, record)?;
            let name = from_out_dir(&artifact.path, self.script);
            artifact.path = name.clone().into();
            files.insert(name, kernel);
            for module in
                artifact.restricted.iter_mut().filter(|it| Path::new(&it.name).is_absolute())
            {
                module.name = file_name(module.name.as_ref()).to_owned();
            }
        }
        let report = Report { package, artifacts, shared_memory, min_driver, ..Report::default() };
        let bindings = info + &join(modules.values(), "");
        let report = format!("[{}]\n", report.to_json());
        Ok(OwnOutput { output: self.draft.add_output(&bindings, &report, lines, files), images })
    }
}

/// With `/` between its parts, which every platform takes.
fn from_out_dir(path: &Path, script: &Script) -> String {
    let inside = path.strip_prefix(&script.out_dir).unwrap_or(path);
    join(inside.iter().map(|part| part.to_string_lossy()), "/")
}

fn jit_warning(report: &Report, arch: Arch) -> Option<String> {
    let is_cubin_for_it = |(kind, own): (ImageKind, Arch)| {
        kind == ImageKind::Cubin && own.runs_on(kind, arch.capability())
    };
    let mut fatbins = report.artifacts.iter().filter(|artifact| artifact.output == Output::Fatbin);
    fatbins.any(|fatbin| !fatbin.inventory.targets().any(is_cubin_for_it)).then(|| {
        format!("there is no prebuilt cubin for sm_{arch}, so the driver will compile PTX at the first run")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feature_that_turns_on_a_crate_of_the_bindings_is_a_switch() {
        let manifest = "[features]\ncuda = ['cudarc']\nother = []\n\
            [dependencies]\ncudarc.optional = true\nlog.optional = true\n\
            [package.metadata.gpu-build]\ntyped = 'cudarc'\nfeatures = 'cuda'";
        let settings = crate::settings::manifest::parse(manifest).unwrap();
        let root = tempfile::tempdir().unwrap();
        crate::sys::files::write_if_changed(&root.path().join("src/k.cu"), "").unwrap();
        let groups = settings.groups(root.path(), &crate::sys::env::Env::from_pairs([("", "")]));
        let states = switch_states(&settings, &groups.unwrap(), &FeatureStates::new()).unwrap();
        assert_eq!((states.len(), join(states[0].keys(), " ")), (4, "cuda cudarc".into()));
    }

    #[test]
    fn every_combination_of_four_classes_is_stored_and_the_smallest_of_more() {
        assert!(combinations(0).is_empty() && combinations(1).is_empty());
        assert_eq!(combinations(3), [&[0, 1][..], &[0, 2], &[1, 2], &[0, 1, 2]]);
        assert_eq!(combinations(4).len(), 11);
        let many = combinations(20);
        assert_eq!((many.len(), many[15].len(), many[16].len()), (17, 2, 20));
    }
}
