//! A build script's part in `cargo gpu-build prebuild`. Only the script knows all the settings.
//!
//! The command names a folder with an order in it. The script leaves an outcome there for each
//! group, and under `staged` what the prebuilt folder is to hold.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::cargo::Script;
use super::handover;
use crate::build::install::{GroupOutput, Layout};
use crate::build::report::Artifact;
use crate::build::verify::Checker;
use crate::build::{Controls, Destination, Request};
use crate::error::{Error, IoContext, Result};
use crate::plan::GroupPlan;
use crate::prebuilt::Policy;
use crate::prebuilt::fingerprint::Fingerprint;
use crate::prebuilt::observe::{observed, platform_warning};
use crate::prebuilt::order::{OUTCOMES, Order, Outcome, STAGED, VARIABLE};
use crate::prebuilt::record::{Kernels, Record, StoredModule, TYPES_FILE};
use crate::prebuilt::review::describe;
use crate::settings::pinned::Pinned;
use crate::settings::{Compress, Group, Output, PackageKeys, Settings};

use crate::sys::env::Env;
use crate::sys::files::{file_name, resolve, write_if_changed};

impl Order {
    pub(super) fn from_env(env: &Env) -> Result<Option<Self>> {
        let Some(path) = env.path(VARIABLE) else { return Ok(None) };
        let fault = |cause| {
            Error::input(format!("cannot read the order to prebuild: {cause}"))
                .help("install the cargo-gpu-build of the gpu-build version that the crate uses")
        };
        serde_json::from_slice(&std::fs::read(&path).cannot("read", &path)?)
            .map(Some)
            .map_err(fault)
    }

    /// Whether `script` will use no toolkit.
    pub(super) fn skips(&self, script: &Script) -> bool {
        self.check || !self.is_for(script)
    }

    fn is_for(&self, script: &Script) -> bool {
        resolve(&self.package) == resolve(&script.root)
    }

    pub(super) fn carry_out(
        &self,
        settings: &Settings,
        request: Request<'_>,
        script: &Script,
        controls: &Controls,
    ) -> Result<()> {
        if !self.is_for(script) {
            return Ok(());
        }
        let (package, mut settings) = (request.for_prebuilt(), settings.clone());
        let folder = package.folder()?.ok_or_else(|| {
            Error::config("the package has no `prebuilt` key")
                .help("add `prebuilt = \"prebuilt\"` to [package.metadata.gpu-build]")
        })?;
        settings.features.enabled.extend(settings.features.declared.clone());
        let groups = settings.groups(request.root, request.env)?;
        let mut outcomes = BTreeMap::new();
        for group in &groups {
            let mut outcome = Outcome {
                group: group.name.clone(),
                folder: folder.clone(),
                has_record: self.records(group),
                stale: None,
                warnings: Vec::new(),
                inputs: BTreeSet::new(),
            };
            if group.output == Output::StaticLib && !self.check && !self.types_only {
                outcome.warnings.push(format!(
                    "the group `{}` is a static library, whose host code depends on the platform: \
                     it is not prebuilt, and compiles as usual",
                    group.name
                ));
            }
            outcomes.insert(&group.name, outcome);
        }
        let recorded = Vec::from_iter(groups.iter().filter(|group| self.records(group)).cloned());
        let mut warnings = Vec::new();
        if !self.check {
            // Of a static library, only the types are recorded.
            let (types, kernels): (Vec<_>, Vec<_>) = recorded
                .iter()
                .cloned()
                .partition(|group| self.types_only || group.output == Output::StaticLib);
            for (groups, types_only) in [(kernels, false), (types, true)]
                .into_iter()
                .filter(|(groups, _)| !groups.is_empty())
            {
                warnings.extend(self.build(
                    &groups,
                    &folder,
                    Request { types_only, ..request },
                    script,
                    controls,
                )?);
            }
        }
        let from = if self.check { folder } else { self.folder.join(STAGED) };
        for group in &recorded {
            let Some(outcome) = outcomes.get_mut(&group.name) else { continue };
            outcome.warnings.append(&mut warnings);
            describe(outcome, &package, group, &from);
            let has_kernels =
                || Record::read(&from, &group.name).is_ok_and(|record| record.kernels.is_some());
            if self.check
                && outcome.stale.is_none()
                && group.output != Output::StaticLib
                && !has_kernels()
            {
                outcome.warnings.push(format!(
                    "the group `{}` has only its types in the folder, so its users need a toolkit",
                    group.name
                ));
            }
        }
        for (name, outcome) in outcomes {
            let json =
                serde_json::to_vec(&outcome).map_err(|cause| Error::io(cause.to_string()))?;
            write_if_changed(&self.folder.join(OUTCOMES).join(name), json)?;
        }
        Ok(())
    }

    /// Whether the folder has a record of `group`.
    fn records(&self, group: &Group) -> bool {
        group.is_typed() || (group.output != Output::StaticLib && !self.types_only)
    }

    /// Compiles `groups` for the package's own release targets, and stages them. Returns warnings.
    fn build(
        &self,
        groups: &[Group],
        prebuilt: &Path,
        request: Request<'_>,
        script: &Script,
        controls: &Controls,
    ) -> Result<Vec<String>> {
        let (env, staged) = (request.env, &self.folder.join(STAGED));
        let overrides = groups
            .iter()
            .flat_map(|group| group.keys.headers.keys())
            .map(|name| Pinned::variable(name));
        if let Some(variable) = overrides.into_iter().find(|variable| env.get(variable).is_some()) {
            return Err(Error::config(format!(
                "{variable} is set, and its folder may not hold the commit that the record would \
                 name"
            ))
            .help("unset it"));
        }
        if request.package.archs.as_ref().is_some_and(|list| list.wants_native()) {
            return Err(Error::config(
                "`archs` has `native`, which means nothing on other people's machines",
            )
            .help("name the targets, and keep `native` for `dev-archs`"));
        }
        let mut to_build = groups.to_vec();
        for group in &mut to_build {
            // A user's build may need either of a group and its fallback.
            group.keys.fallback_for = None;
            group.keys.compress =
                group.keys.compress.or((group.output == Output::Fatbin).then_some(Compress::Auto));
        }
        let package = &PackageKeys { dev_archs: None, ..request.package.clone() };
        let release = Request {
            package,
            groups: &to_build,
            target: request.host,
            debug: false,
            variables_win: false,
            prebuilt: Policy::Off,
            ..request
        };
        let planned = release.plan()?;
        let context = planned.context().ok_or_else(|| Error::toolkit("found no CUDA toolkit"))?;
        if let Some((group, needed)) = groups
            .iter()
            .find_map(|g| Some((g, g.keys.min_toolkit.filter(|&needed| needed > planned.release)?)))
        {
            return Err(group.fault(
                Error::toolkit(format!("it needs CUDA {needed}, and this is {}", planned.release))
                    .help("prebuild with a newer toolkit"),
            ));
        }
        let layout = Layout::ByGroup { package: &script.name };
        let destination =
            Destination { folder: staged, layout, temp: &self.folder, private_cache: None };
        let mut output =
            planned.build(&destination, &handover::with_progress(controls, env, &script.name))?;
        for ((group, plan), made) in groups.iter().zip(&planned.plan.groups).zip(&output.groups) {
            let inputs = output.inputs.remove(&group.name).unwrap_or_default();
            let seen = observed(inputs, plan, &context, request.generated)
                .map_err(|error| group.fault(error))?;
            output.report.warnings.extend(platform_warning(&group.name, &seen, request.root));
            let fingerprint = Fingerprint::new(&request.for_prebuilt(), group, seen, prebuilt)?;
            let (kernels, own) = (
                (!request.types_only).then(|| kernels(plan, made, &output.report.artifacts)),
                staged.join(&group.name),
            );
            if group.is_typed() {
                write_if_changed(
                    &own.join(TYPES_FILE),
                    serde_json::to_vec(&made.interfaces)
                        .map_err(|cause| Error::io(cause.to_string()))?,
                )?;
            }
            Record::new(context.toolkit, kernels, &own, fingerprint)?.write(staged, &group.name)?;
        }
        Ok(output.report.warnings)
    }
}

fn kernels(plan: &GroupPlan, made: &GroupOutput, artifacts: &[Artifact]) -> Kernels {
    let mut own = artifacts.iter().filter(|artifact| artifact.group == plan.name);
    let modules =
        plan.modules.iter().zip(&made.modules).filter(|(_, made)| !made.images.is_empty()).map(
            |(module, made)| {
                let files = made
                    .images
                    .iter()
                    .filter_map(|(.., file)| Some(file_name(file.as_ref()?).to_owned()));
                (module.stem.clone(), StoredModule::new(files.collect(), &made.kernels))
            },
        );
    Kernels {
        checked_with_cuobjdump: own.all(|artifact| artifact.checked_by == Checker::Cuobjdump),
        modules: modules.collect(),
    }
}
