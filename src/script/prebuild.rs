//! A build script's part in `cargo gpu-build prebuild`. Only the script knows all the settings.
//!
//! The command names a folder with an order in it. The script leaves an outcome there for each
//! group, and under `staged` what the prebuilt folder is to hold.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cargo::Script;
use super::handover;
use crate::build::inputs::Inputs;
use crate::build::install::{GroupOutput, Layout};
use crate::build::report::Artifact;
use crate::build::verify::Checker;
use crate::build::{Controls, Destination, Request};
use crate::engine::headers::{Doubt, HeaderTracker, Reads};
use crate::error::{Error, IoContext, Result};
use crate::plan::{Context, GroupPlan};
use crate::prebuilt::fingerprint::{Fingerprint, Observed};
use crate::prebuilt::ownership::Ownership;
use crate::prebuilt::record::{Kernels, Record, StoredModule, TYPES_FILE};
use crate::prebuilt::{Package, Policy, platform};
use crate::settings::pinned::Pinned;
use crate::settings::sources::local;
use crate::settings::{Compress, Group, Output, PackageKeys, Settings};

use crate::sys::env::Env;
use crate::sys::files::{file_name, resolve, write_if_changed};
use crate::sys::text::join;

pub const VARIABLE: &str = "GPU_BUILD_PREBUILD_ORDER";
pub const STAGED: &str = "staged";
pub const OUTCOMES: &str = "outcomes";

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The folder of the package that it is for. Other packages compile nothing meanwhile.
    pub package: PathBuf,
    /// Whether the folder is only checked.
    pub check: bool,
    pub types_only: bool,
    /// Where the results go.
    pub folder: PathBuf,
}

/// What came of one group.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub group: String,
    /// The package's prebuilt folder.
    pub folder: PathBuf,
    pub has_record: bool,
    /// What was found to be out of date.
    pub stale: Option<String>,
    pub warnings: Vec<String>,
    /// The files that its record depends on, as the record names them.
    pub inputs: BTreeSet<String>,
}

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

/// Holds the record in `folder` against the package, as a user's build will.
fn describe(outcome: &mut Outcome, package: &Package<'_>, group: &Group, folder: &Path) {
    let whole = |record: Record| {
        record
            .file_names()
            .try_for_each(|file| record.load(folder, &group.name, file).map(drop))?;
        record.fingerprint.check(package, group, &outcome.folder).map(|()| record)
    };
    match Record::read(folder, &group.name).and_then(whole) {
        Err(reason) => outcome.stale = Some(reason),
        Ok(Record { fingerprint, .. }) => {
            let read =
                fingerprint.files.iter().filter(|(_, hash)| hash.is_some()).map(|(name, _)| name);
            outcome.inputs = read.chain(&fingerprint.present).cloned().collect();
            for folder in fingerprint.uncovered(package, group) {
                outcome.warnings.push(format!(
                    "the record of the group `{}` does not cover the headers in {folder}, so an \
                     edit there goes unnoticed; run `cargo gpu-build prebuild`",
                    group.name
                ));
            }
            let variables = join(fingerprint.variables(), " and ");
            outcome.warnings.extend((!variables.is_empty()).then(|| {
                format!(
                    "the group `{}` was prebuilt with {variables} set, so only builds that set \
                     the same can use it",
                    group.name
                )
            }));
        }
    }
}

fn observed(
    inputs: Inputs,
    plan: &GroupPlan,
    context: &Context<'_>,
    generated: Option<&Path>,
) -> Result<Observed> {
    if let Some((source, _)) = inputs.doubts.iter().find(|(_, doubt)| *doubt == Doubt::Volatile) {
        return Err(Error::config(format!(
            "{source} uses the clock, or has the assembler read a file, so no record could tell \
             when it is out of date"
        ))
        .help("remove that, or set SOURCE_DATE_EPOCH for the clock"));
    }
    let (paths, tracker) = (Reads::all_paths(&inputs.reads), HeaderTracker::new(context.root));
    let beside = paths.iter().filter_map(|path| Path::new(path).parent());
    // Where a header lies is this machine's business, so its name starts at the folder searched.
    let name = |path: &&str| {
        let inside =
            inputs.searched.iter().filter_map(|folder| Path::new(path).strip_prefix(folder).ok());
        let name = inside
            .max_by_key(|rest| rest.as_os_str().len())
            .filter(|_| Path::new(path).is_absolute());
        let last_parts = || {
            Path::new(path)
                .ancestors()
                .nth(4)
                .and_then(|top| Path::new(path).strip_prefix(top).ok())
                .filter(|_| Path::new(path).is_absolute())
        };
        join(
            name.or_else(last_parts)
                .unwrap_or(path.as_ref())
                .iter()
                .map(|part| part.to_string_lossy()),
            "/",
        )
    };
    Ok(Observed {
        names: paths
            .iter()
            .map(name)
            .chain(paths.iter().flat_map(|path| tracker.probes(path)))
            .collect(),
        any_name: inputs.doubts.iter().any(|(_, doubt)| *doubt == Doubt::UnknownHeaders),
        folders: inputs.searched.iter().map(Path::new).chain(beside).map(Path::to_owned).collect(),
        files: paths.iter().map(PathBuf::from).chain(inputs.named.clone()).collect(),
        ownership: Ownership::new(plan, context, inputs.searched.iter(), generated),
    })
}

/// Names the first lines of the group's own files that depend on the platform.
fn platform_warning(group: &str, seen: &Observed, root: &Path) -> Option<String> {
    const SHOWN: usize = 5;
    let mut lines = Vec::new();
    for file in seen.files.iter().filter(|file| !seen.ownership.is_fixed(file)) {
        // A library that flags name is no text.
        let bytes = std::fs::read(root.join(file)).unwrap_or_default();
        if !bytes.contains(&0) {
            for (line, name) in platform::uses(&String::from_utf8_lossy(&bytes)) {
                lines.push(format!("{}:{line} uses {name}", local(root, file).display()));
            }
        }
    }
    if lines.len() > SHOWN {
        let more = lines.split_off(SHOWN).len();
        lines.push(format!("and {more} more"));
    }
    (!lines.is_empty()).then(|| {
        format!(
            "the group `{group}` was prebuilt for this platform and will serve every other, but \
             {}; make sure that its device code and types are the same on all",
            lines.join(", ")
        )
    })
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
