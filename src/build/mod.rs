//! One build: plan, compile, link, verify, check, and put in place. It knows nothing of Cargo.

mod checks;
mod compile;
pub mod inputs;
pub mod install;
pub mod planning;
pub mod report;
mod stored;
pub mod symbols;
pub mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::compile::{Compiled, Verified};
use self::inputs::Inputs;
use self::install::{GroupOutput, Layout};
use self::planning::Planned;
use self::report::{Fallback, Prebuilt, Report, SpillReport, StepReport, ToolkitReport};
use crate::device::fatbin::Image;
use crate::engine::launch::{Launcher, Runner};
use crate::engine::schedule::Pool;
use crate::engine::store::Store;
use crate::engine::{Engine, Progress};
use crate::error::Result;
use crate::interface::Interfaces;
use crate::nvcc::alias::Aliases;
use crate::nvcc::{Mode, Nvcc, diagnostics, spills};
use crate::plan::Context;
use crate::plan::targets::ListSource;
use crate::prebuilt::Policy;
use crate::settings::conditions::Covered;
use crate::settings::{Group, PackageKeys};
use crate::sys::env::Env;
use crate::sys::files::{Scratch, file_name};
use crate::sys::platform::Platform;
use crate::sys::signal::DeferSignals;

/// The most that a build keeps for itself when the shared cache is off.
const PRIVATE_CACHE_LIMIT: u64 = 1_000_000_000;

/// What to build.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub package: &'a PackageKeys,
    pub groups: &'a [Group],
    pub env: &'a Env,
    /// The folder that paths start from.
    pub root: &'a Path,
    /// Where the program will run, and where it is built.
    pub target: &'a Platform,
    pub host: &'a Platform,
    pub debug: bool,
    /// Whether a list of targets in the environment wins over the package's.
    pub variables_win: bool,
    /// Stands in for the package's folder in symbol names.
    pub identity: &'a str,
    /// The folder of generated sources, whose path must not reach the output.
    pub generated: Option<&'a Path>,
    pub earlier: &'a Totals,
    pub prebuilt: Policy,
    /// Whether only the types of typed groups are read, and nothing is compiled.
    pub types_only: bool,
}

/// What several builds for one program add up to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    /// These count against `max-size` together.
    pub images: Vec<Image>,
    pub symbols: symbols::Symbols,
    pub covered: Covered,
}

/// Where a build writes.
pub(crate) struct Destination<'a> {
    pub folder: &'a Path,
    pub layout: Layout<'a>,
    pub temp: &'a Path,
    /// Where steps are kept if there is no shared cache. With none, they last for this build.
    pub private_cache: Option<PathBuf>,
}

/// How a build runs, as opposed to what it makes.
#[derive(Clone, Default)]
pub(crate) struct Controls {
    pub jobs: Option<usize>,
    pub progress: Option<Arc<Progress>>,
}

pub(crate) struct BuildOutput {
    pub report: Report,
    /// One for each group of the request.
    pub groups: Vec<GroupOutput>,
    /// For each group that was compiled.
    pub inputs: BTreeMap<String, Inputs>,
    /// With those of the earlier builds.
    pub symbols: symbols::Symbols,
}

/// What the compilers made. The maps have an entry for each group.
#[derive(Default)]
struct Made<'a> {
    files: Vec<Verified<'a>>,
    inputs: BTreeMap<String, Inputs>,
    interfaces: BTreeMap<String, Interfaces>,
}

impl Planned<'_> {
    /// `None` if there are no tools.
    pub fn context(&self) -> Option<Context<'_>> {
        self.tools.as_ref().map(|tools| self.request.context(tools))
    }

    pub fn build(&self, destination: &Destination<'_>, controls: &Controls) -> Result<BuildOutput> {
        let _signals = DeferSignals::start();
        let Self { request, plan, .. } = self;
        let context =
            self.context().map(|context| Context { platform: request.nvcc_platform(), ..context });
        let mut report = Report {
            dev_archs: plan.selection.source == ListSource::Development,
            ..Report::default()
        };
        report.warnings.extend(
            request.groups.iter().flat_map(|group| &group.warnings).chain(&plan.warnings).cloned(),
        );
        report.warnings.extend(checks::before(request, self.release)?);
        let scratch = Scratch::new(destination.temp)?;

        let made = context.as_ref().map(|context| {
            self.compile(context, destination, controls, scratch.path(), &mut report)
        });
        let Made { mut files, inputs, mut interfaces } = made.transpose()?.unwrap_or_default();
        files.extend(stored::all(plan, &self.served, &scratch.path().join("prebuilt"))?);
        report.unmet = if request.types_only {
            Vec::new()
        } else {
            checks::unmet(request, plan, &files, self.release)?
        };
        report.warnings.extend(report.unmet.iter().cloned().chain(checks::after(
            request,
            &files,
            self.release,
            context.map(|c| c.toolkit),
        )?));
        let mut symbols = request.earlier.symbols.clone();
        report.warnings.extend(symbols::add(&mut symbols, &files));

        let (artifacts, mut groups) =
            install::all(destination, context.as_ref(), plan, &files, scratch.path())?;
        for (output, group) in groups.iter_mut().zip(request.groups) {
            output.interfaces = interfaces
                .remove(&group.name)
                .or_else(|| self.records.types(group))
                .unwrap_or_default();
            report.warnings.extend(symbols::unbound(group, &output.interfaces, &files));
        }
        report.artifacts = artifacts;
        for artifact in &mut report.artifacts {
            artifact.prebuilt = self
                .served
                .get(&artifact.group)
                .map(|served| Prebuilt { toolkit: served.toolkit.version().to_string() });
        }
        let mut seen = BTreeSet::new();
        report.warnings.retain(|warning| seen.insert(warning.clone()));
        Ok(BuildOutput { report, groups, symbols, inputs })
    }

    /// Compiles the groups that are not prebuilt, under `scratch`, and adds to `report` how it went.
    fn compile(
        &self,
        context: &Context<'_>,
        destination: &Destination<'_>,
        controls: &Controls,
        scratch: &Path,
        report: &mut Report,
    ) -> Result<Made<'_>> {
        let (Self { request, plan, .. }, Context { env, root, toolkit, host, .. }) =
            (self, *context);
        let (mode, aliases, warnings) =
            (Mode::from_env(env)?, Aliases::new(env), &mut report.warnings);
        warnings.extend(toolkit.note.iter().chain(&host.note).cloned());
        let temp = aliases.folder(root, scratch.parent().unwrap_or(destination.temp))?;
        let work = temp.join(file_name(scratch));

        // Plain nvcc is the reference that we compare with, so it takes nothing from other builds.
        let shared = Store::shared(env)?.filter(|_| mode == Mode::Graph);
        let private = destination.private_cache.clone().unwrap_or(scratch.join("cache"));
        let store = Store::new(&private, PRIVATE_CACHE_LIMIT).unless_writable(shared);
        let nvcc = Nvcc::new(*context, &aliases, mode, request.identity, request.generated)?;
        let pool = Pool::new(controls.jobs, env);
        let launcher =
            Launcher::from_env(env).and_then(|l| l.map_err(|why| warnings.push(why)).ok());
        let runner = Runner { root, launcher: launcher.as_ref(), hidden_env: env.blank() };
        let name = format!("{root:?} {:?} {}", destination.folder, plan.groups[0].name);
        let mut engine = Engine::new(&pool, &store, runner, &name);
        engine.progress = controls.progress.as_deref();

        let groups = Vec::from_iter(plan.groups.iter().filter(|group| {
            group.reads_types() || (group.is_built() && !self.served.contains_key(&group.name))
        }));
        let compiled =
            compile::all(&groups, context, &nvcc, &mut engine, &pool, &work).map_err(|error| {
                diagnostics::explain(error, toolkit.release(), |text| aliases.restore(text))
            })?;

        warnings.extend(compiler_warnings(&compiled).iter().map(|text| aliases.restore(text)));
        warnings.extend(
            launcher.as_ref().and_then(Launcher::warning).into_iter().chain(store.warning()),
        );
        report.fallbacks.extend(compiled.remarks.iter().filter_map(|(_, module, remarks)| {
            Some(Fallback {
                source: module.source.display().to_string(),
                reason: remarks.fallback.clone()?,
            })
        }));
        report.toolkit = Some(ToolkitReport {
            version: toolkit.version.to_string(),
            nvcc: toolkit.nvcc.clone(),
        });
        report.spills = SpillReport::all(&compiled.steps);
        report.steps = compiled.steps.iter().map(StepReport::new).collect();
        let inputs = groups
            .iter()
            .map(|group| (group.name.clone(), Inputs::of(&compiled, &group.name, &aliases)))
            .collect();
        Ok(Made { files: compiled.files, inputs, interfaces: compiled.interfaces })
    }
}

fn compiler_warnings(Compiled { steps, remarks, .. }: &Compiled<'_>) -> Vec<String> {
    let own = Vec::from_iter(steps.iter().map(|record| spills::shown(&record.step, &record.log)));
    let logs = own.iter().chain(remarks.iter().map(|(.., r)| &r.warnings));
    let mut warnings = diagnostics::distinct(logs.map(String::as_str));
    for label in steps.iter().filter(|record| record.alone).map(|record| &record.step.label) {
        let killed = format!("{label} was killed for lack of memory, and was retried alone");
        warnings.push(killed + "; a lower -j avoids that");
    }
    warnings
}
