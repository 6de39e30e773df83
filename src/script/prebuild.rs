//! A build script's part in `cargo gpu-build prebuild`: it builds what the order asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpu_build_prebuilt::shared;

use super::cargo::Script;
use super::handover;
use super::source::ScriptSource;
use crate::error::{Error, ErrorKind, IoContext, Result};
use crate::pipeline::install::{GroupOutput, Naming};
use crate::pipeline::report::Artifact;
use crate::pipeline::verify::Checker;
use crate::pipeline::{Controls, Destination, Goal, Planned, Request};
use crate::plan::GroupPlan;
use crate::plan::link::{self, Search};
use crate::prebuilt::library_platform::LibraryPlatform;
use crate::prebuilt::order::{Content, Findings, Order};
use crate::prebuilt::record::{StoredKernels, StoredModule};
use crate::prebuilt::{review, stage};
use crate::settings::{Group, Output, PackageKeys, Settings};
use crate::sys::files::file_name;
use crate::toolkit::discover;

/// `request` is that of an ordinary build with these `settings`.
pub(super) fn carry_out(
    order: &Order,
    settings: &Settings,
    request: Request<'_>,
    script: &Script,
    controls: &Controls,
) -> Result<()> {
    if !order.is_for(&script.root) {
        return Ok(());
    }
    let package = request.for_prebuilt();
    let folder = package.folder()?.ok_or_else(|| {
        Error::config("the package has no `prebuilt` key")
            .help("add `prebuilt = \"prebuilt\"` to [package.metadata.gpu-build]")
    })?;
    let settings = &with_features(settings, &order.features_off);
    if let Some(index) = &order.index {
        return order.write_findings(&if order.check {
            let stale_index = request.env.share(shared::check).err().map(|error| error.message);
            Findings { stale_index, ..Findings::default() }
        } else {
            super::index::add_variant(index, settings, request, script)?
        });
    }
    let manifest = script.root.join("Cargo.toml");
    let manifest = std::fs::read_to_string(&manifest).cannot("read", &manifest)?;
    let varied_features =
        ScriptSource::read(&script.root).features(&manifest, &settings.features.declared);
    order.write_findings(&Findings { varied_features, ..Findings::default() })?;

    stage::check_upload(&package, order)?;
    let platforms = package.platforms()?;
    let mut groups = settings.groups(request.root, request.env)?;
    groups.retain(|group| !group.is_off());

    let keys = PackageKeys { dev_archs: None, ..request.package.clone() };
    // The folder is for the package's own release targets, whatever this build's are.
    let release = Request {
        package: &keys,
        target: request.host,
        debug: false,
        variables_win: false,
        ..request
    };
    let stager = Stager { order, request: release, folder: &folder, script, controls };

    let mut warnings = Vec::new();
    for (content, goal) in [(Content::Kernels, Goal::Prebuild), (Content::Types, Goal::Types)] {
        let mut groups = groups.clone();
        groups.retain(|group| order.content(group) == Some(content));
        if !order.check && !groups.is_empty() {
            let compressed = Vec::from_iter(groups.iter().map(stage::compressed));
            stage::check_portable(&package, &groups)?;
            let planned = Request { goal, groups: &compressed, ..release }.plan()?;
            warnings.extend(stager.build(&planned, &groups)?);
        }
    }
    for group in &groups {
        order.write_status(&review::group(order, &package, group, &folder, &mut warnings))?;
    }

    let mut libraries = groups;
    libraries.retain(|group| group.output == Output::StaticLib);
    if !libraries.is_empty() && !order.types_only {
        for platform in &platforms {
            stager.libraries(&libraries, platform)?;
        }
    }
    Ok(())
}

/// The folder must serve every choice of features, so all are on. Only a group that needs one of
/// `off` is not: it may need that feature's dependencies too.
fn with_features(settings: &Settings, off: &BTreeSet<String>) -> Settings {
    let tables = settings.package.kernels.values().chain([&settings.shared]);
    let of_groups = BTreeSet::from_iter(tables.flat_map(|keys| keys.features.iter()));
    let mut all = settings.clone();
    all.features.enabled.extend(settings.features.declared.clone());
    all.features.enabled.retain(|name| !(off.contains(name) && of_groups.contains(name)));
    all
}

/// Builds groups, and stages the result.
struct Stager<'a> {
    order: &'a Order,
    /// For a release, on this machine's platform.
    request: Request<'a>,
    /// The package's prebuilt folder.
    folder: &'a Path,
    script: &'a Script,
    controls: &'a Controls,
}

impl Stager<'_> {
    /// Builds and reviews the static libraries of one platform. Those that this machine cannot build
    /// stay as they are, for another to fill in.
    fn libraries(&self, groups: &[Group], platform: &LibraryPlatform) -> Result<()> {
        let Self { order, folder, .. } = *self;
        let package = self.request.for_prebuilt();
        let mut warnings = Vec::new();
        let mut passed_over = None;
        if !order.check {
            stage::check_portable(&package, groups)?;
            let compressed = Vec::from_iter(groups.iter().map(stage::compressed));
            let target = platform.platform();
            let request =
                Request { goal: Goal::Prebuild, groups: &compressed, target, ..self.request };
            match plan_libraries(request)? {
                Ok(planned) => warnings = self.build(&planned, groups)?,
                Err(why) => passed_over = Some(why),
            }
        }
        for group in groups {
            if passed_over.is_some() {
                stage::keep(&platform.record_name(&group.name), folder, &order.staged())?;
            }
            let why = passed_over.as_deref();
            let mut status = review::library(order, &package, group, platform, folder, why);
            status.warnings.append(&mut warnings);
            order.write_status(&status)?;
        }
        Ok(())
    }

    /// `groups` are those of `planned`, as the package has them. Returns warnings.
    fn build(&self, planned: &Planned<'_>, groups: &[Group]) -> Result<Vec<String>> {
        let Self { order, folder, script, .. } = *self;
        let request = &planned.request;
        let context = planned.context().ok_or_else(|| Error::toolkit("found no CUDA toolkit"))?;
        stage::check_toolkit(groups, planned.release)?;
        let makes_kernels = request.goal.makes_kernels();
        let makes_archives = makes_kernels && groups[0].output == Output::StaticLib;
        if makes_archives {
            for plan in &planned.plan.groups {
                stage::check_host_code(plan)?;
            }
        }

        let staged = order.staged();
        let archives = order.folder.join("archives");
        let destination = Destination {
            folder: if makes_archives { &archives } else { &staged },
            naming: Naming::ByGroup { package: &script.name },
            temp: &order.folder,
            private_cache: None,
        };
        let controls = handover::with_progress(self.controls, request.env, &script.name);
        let mut output = planned.build(&destination, &controls)?;

        let places = stage::Places { staged: &staged, folder, uploads: &order.uploads() };
        let artifacts = &output.report.artifacts;
        let mut warnings = output.report.warnings;
        for (index, group) in groups.iter().enumerate() {
            let plan = &planned.plan.groups[index];
            let made = &output.groups[index];
            let artifact = artifacts.iter().find(|artifact| artifact.group == group.name);
            let built = stage::Built {
                group,
                plan,
                inputs: &output.inputs.remove(&group.name).unwrap_or_default(),
                kernels: makes_kernels.then(|| stored_kernels(plan, made, artifacts)),
                archive: artifact.filter(|_| makes_archives).map(Artifact::path),
                lazy: &made.additions.lazy,
                interfaces: &made.interfaces,
            };
            warnings.extend(built.record(
                &request.for_prebuilt(),
                &context,
                request.host,
                &places,
            )?);
        }
        Ok(warnings)
    }
}

/// The inner `Err` says why this machine cannot build for another platform.
fn plan_libraries(request: Request<'_>) -> Result<Result<Planned<'_>, String>> {
    let Request { target, host, .. } = request;
    if target.is_msvc() != host.is_msvc() {
        return Ok(Err("nvcc does not cross-compile between Linux and Windows".into()));
    }
    if target.triple == host.triple {
        let planned = request.plan()?;
        return planned.check_lazy_libraries().map(|()| Ok(planned));
    }
    // With no toolkit at all, the run would do nothing and succeed.
    discover::find(request.env, request.package.toolkit.as_ref().map(|versions| &versions.0))?;
    let planned = request.plan().and_then(|planned| {
        planned.check_lazy_libraries()?;
        // Only a device link reads the other platform's runtime.
        let has_link = planned.plan.groups.iter().any(|group| group.device_link().is_some());
        if let Some(context) = planned.context().filter(|_| has_link) {
            link::require("cudadevrt", &Search::of_toolkit(&context))?;
        }
        Ok(planned)
    });
    match planned {
        Err(error) if error.kind() == ErrorKind::Toolkit => {
            let help = error.help.map_or(String::new(), |help| format!(" ({help})"));
            Ok(Err(error.message + &help))
        }
        other => other.map(Ok),
    }
}

/// What a build made of one group, in a record's terms.
fn stored_kernels(plan: &GroupPlan, made: &GroupOutput, artifacts: &[Artifact]) -> StoredKernels {
    let mut modules = BTreeMap::new();
    for (module, output) in plan.modules.iter().zip(&made.modules) {
        if output.images.is_empty() {
            continue;
        }
        let paths = output.images.iter().filter_map(|(_, _, path)| path.as_ref());
        let files = BTreeSet::from_iter(paths.map(|path| file_name(path).to_owned()));
        modules.insert(module.stem.clone(), StoredModule::new(files, &output.kernels));
    }
    let mut own = artifacts.iter().filter(|artifact| artifact.group == plan.name);
    let checked_with_cuobjdump = own.all(|artifact| artifact.checked_by == Checker::Cuobjdump);
    StoredKernels { checked_with_cuobjdump, modules }
}
