//! A build script's part in `cargo gpu-build prebuild`: it builds what the order asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::cargo::Script;
use super::handover;
use crate::build::install::{GroupOutput, Naming};
use crate::build::report::Artifact;
use crate::build::verify::Checker;
use crate::build::{Controls, Destination, Goal, Request};
use crate::error::{Error, Result};
use crate::plan::GroupPlan;
use crate::prebuilt::order::{Content, Order};
use crate::prebuilt::record::{StoredKernels, StoredModule};
use crate::prebuilt::{review, stage};
use crate::settings::{Group, PackageKeys, Settings};
use crate::sys::files::file_name;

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
    // The folder must serve every choice of features.
    let mut settings = settings.clone();
    settings.features.enabled.extend(settings.features.declared.clone());
    let groups = settings.groups(request.root, request.env)?;

    let mut warnings = Vec::new();
    for (content, goal) in [(Content::Kernels, Goal::Prebuild), (Content::Types, Goal::Types)] {
        let mut groups = groups.clone();
        groups.retain(|group| order.content(group) == Some(content));
        if !order.check && !groups.is_empty() {
            let request = Request { goal, groups: &groups, ..request };
            warnings.extend(build(order, request, &folder, script, controls)?);
        }
    }
    for group in &groups {
        order.write_status(&review::group(order, &package, group, &folder, &mut warnings))?;
    }
    Ok(())
}

/// Builds for the package's own release targets, whatever this build's are, and stages the result.
/// `folder` is the package's prebuilt folder. Returns warnings.
fn build(
    order: &Order,
    request: Request<'_>,
    folder: &Path,
    script: &Script,
    controls: &Controls,
) -> Result<Vec<String>> {
    let package = request.for_prebuilt();
    stage::check_portable(&package, request.groups)?;
    let keys = PackageKeys { dev_archs: None, ..request.package.clone() };
    let groups: Vec<Group> = request.groups.iter().map(stage::compressed).collect();
    let release = Request {
        package: &keys,
        groups: &groups,
        target: request.host,
        debug: false,
        variables_win: false,
        ..request
    };
    let planned = release.plan()?;
    let context = planned.context().ok_or_else(|| Error::toolkit("found no CUDA toolkit"))?;
    stage::check_toolkit(request.groups, planned.release)?;

    let staged = order.staged();
    let naming = Naming::ByGroup { package: &script.name };
    let destination =
        Destination { folder: &staged, naming, temp: &order.folder, private_cache: None };
    let controls = handover::with_progress(controls, request.env, &script.name);
    let mut output = planned.build(&destination, &controls)?;

    let mut warnings = output.report.warnings;
    for (index, group) in request.groups.iter().enumerate() {
        let plan = &planned.plan.groups[index];
        let made = &output.groups[index];
        let inputs = output.inputs.remove(&group.name).unwrap_or_default();
        let kernels = request
            .goal
            .makes_kernels()
            .then(|| stored_kernels(plan, made, &output.report.artifacts));
        let built =
            stage::Built { group, plan, inputs: &inputs, kernels, interfaces: &made.interfaces };
        warnings.extend(built.record(&package, &context, &staged, folder)?);
    }
    Ok(warnings)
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
