//! One build: plan, compile, link, verify, check, and put in place. It knows nothing of Cargo.

mod checks;
mod compile;
pub mod install;
mod lazy;
mod library;
pub mod namespace;
mod prepare;
pub mod report;
mod request;
mod stored;
mod supply;
pub mod symbols;
mod trials;
mod verified;
pub mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use self::compile::{Compilation, SourceCompiler};
pub(crate) use self::install::Destination;
use self::install::GroupOutput;
pub(crate) use self::prepare::{Planned, Supply};
use self::report::{Fallback, Prebuilt, Report, SpillReport, StepReport, ToolkitReport};
pub(crate) use self::request::{Goal, Request, Totals};
use self::verified::Verified;
use crate::engine::launch::{Launcher, Runner};
use crate::engine::schedule::Pool;
use crate::engine::store::Store;
use crate::engine::{Engine, Progress};
use crate::error::Result;
use crate::interface::Interfaces;
use crate::nvcc::alias::Aliases;
use crate::nvcc::group_inputs::Inputs;
use crate::nvcc::{Mode, Nvcc, diagnostics, spills};
use crate::plan::targets::ListSource;
use crate::plan::{Context, GroupPlan};
use crate::sys::files::{Scratch, file_name};
use crate::sys::signal::DeferSignals;

/// The most that a build keeps for itself when the shared cache is off.
const PRIVATE_CACHE_LIMIT: u64 = 1_000_000_000;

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
    pub symbols: symbols::StrongSymbols,
    /// What its static libraries take from elsewhere.
    pub undefined: BTreeSet<String>,
    /// The library of [`namespace::claims`].
    pub claims: Option<Vec<u8>>,
}

/// What the compilers made. The maps have an entry for each group.
#[derive(Default)]
struct CompiledGroups<'a> {
    files: Vec<Verified<'a>>,
    inputs: BTreeMap<String, Inputs>,
    interfaces: BTreeMap<String, Interfaces>,
}

impl Planned<'_> {
    pub fn build(&self, destination: &Destination<'_>, controls: &Controls) -> Result<BuildOutput> {
        let _signals = DeferSignals::start();
        let request = &self.request;
        let context =
            self.context().map(|context| Context { platform: request.nvcc_platform(), ..context });
        let mut report = self.start_report()?;
        let scratch = Scratch::new(destination.temp)?;

        let mut made = match &context {
            Some(context) => {
                self.compile(context, destination, controls, scratch.path(), &mut report)?
            }
            None => CompiledGroups::default(),
        };
        let mut files = made.files;
        files.extend(stored::all(self, &scratch.path().join("prebuilt"))?);

        let mut interfaces = BTreeMap::new();
        for group in request.groups {
            let known = made.interfaces.remove(&group.name).or_else(|| self.records.types(group));
            interfaces.insert(group.name.clone(), known.unwrap_or_default());
        }

        self.check(&files, &interfaces, context.as_ref(), &mut report)?;
        let symbols = self.strong_symbols(&files)?;
        let claims = namespace::claims(request, &files)?;

        let (artifacts, mut groups) = install::all(destination, self, &files, scratch.path())?;
        for (output, group) in groups.iter_mut().zip(request.groups) {
            output.interfaces = interfaces.remove(&group.name).unwrap_or_default();
            report.warnings.extend(symbols::unbound(group, &output.interfaces, &files));
            report.shared_memory.extend(report::SharedMemory::all(&group.name, &output.interfaces));
        }
        for mut artifact in artifacts {
            if let Some(served) = self.stored(&artifact.group) {
                artifact.prebuilt =
                    Some(Prebuilt { toolkit: served.toolkit.version().to_string() });
            }
            report.artifacts.push(artifact);
        }
        let mut seen = BTreeSet::new();
        report.warnings.retain(|warning| seen.insert(warning.clone()));
        let undefined = symbols::undefined(&files).into_keys().map(String::from).collect();
        Ok(BuildOutput { report, groups, symbols, undefined, claims, inputs: made.inputs })
    }

    /// A report with what is known before anything is compiled.
    fn start_report(&self) -> Result<Report> {
        let mut warnings = Vec::new();
        for group in self.request.groups {
            warnings.extend_from_slice(&group.warnings);
        }
        warnings.extend_from_slice(&self.plan.warnings);
        warnings.extend(checks::before(&self.request, self.release)?);
        let dev_archs = self.plan.selection.source == ListSource::Development;
        let min_driver = checks::min_driver(&self.request, self.release);
        Ok(Report { dev_archs, min_driver, warnings, ..Report::default() })
    }

    /// Holds the files against the package's limits, such as `require` and `max-size`.
    fn check(
        &self,
        files: &[Verified<'_>],
        interfaces: &BTreeMap<String, Interfaces>,
        context: Option<&Context<'_>>,
        report: &mut Report,
    ) -> Result<()> {
        report.unmet = checks::unmet(&self.request, &self.plan, files, interfaces, self.release)?;
        report.warnings.extend_from_slice(&report.unmet);
        let toolkit = context.map(|context| context.toolkit);
        report.warnings.extend(checks::after(&self.request, files, self.release, toolkit)?);
        Ok(())
    }

    /// Those of `files` and of the earlier builds. Fails if two sources define one.
    fn strong_symbols(&self, files: &[Verified<'_>]) -> Result<symbols::StrongSymbols> {
        let mut known = self.request.earlier.symbols.clone();
        for group in &self.plan.groups {
            // The folder holds a group and its fallback, which no program has together.
            if self.request.goal == Goal::Prebuild {
                known.clear();
            }
            symbols::add(&mut known, files.iter().filter(|file| file.is_in(group)))?;
        }
        Ok(known)
    }

    /// The groups that are compiled, or have their types read.
    fn groups_for_nvcc(&self) -> Vec<&GroupPlan> {
        let mut groups = Vec::new();
        for (group, supply) in self.groups() {
            if matches!(supply, Supply::Compile) || group.reads_types() {
                groups.push(group);
            }
        }
        groups
    }

    /// Runs the compilers under `scratch`, and adds to `report` how it went.
    fn compile(
        &self,
        context: &Context<'_>,
        destination: &Destination<'_>,
        controls: &Controls,
        scratch: &Path,
        report: &mut Report,
    ) -> Result<CompiledGroups<'_>> {
        let Context { env, root, toolkit, host, .. } = *context;
        let mode = Mode::from_env(env)?;
        let began = SystemTime::now();
        let is_published = self.request.goal == Goal::Prebuild;
        let aliases = if is_published { Aliases::anonymous(env) } else { Aliases::new(env) };
        report.warnings.extend(toolkit.note.iter().chain(&host.note).cloned());
        let temp = aliases.folder(root, scratch.parent().unwrap_or(destination.temp))?;
        let work = temp.join(file_name(scratch));

        // Plain nvcc is the reference that we compare with, so it takes nothing from other builds.
        let shared = Store::shared(env)?.filter(|_| mode == Mode::Graph);
        let private = destination.private_cache.clone().unwrap_or(scratch.join("cache"));
        let store = Store::new(&private, PRIVATE_CACHE_LIMIT).unless_writable(shared);
        let nvcc =
            Nvcc::new(*context, &aliases, mode, self.request.identity, self.request.generated)?;
        let pool = Pool::new(controls.jobs, env);
        let launcher = Launcher::from_env(env).transpose().unwrap_or_else(|why_not| {
            report.warnings.push(why_not);
            None
        });
        let runner = Runner { root, launcher: launcher.as_ref(), hidden_env: env.blank() };
        let name = format!("{root:?} {:?} {}", destination.folder, self.plan.groups[0].name);
        let mut engine = Engine::new(&pool, &store, runner, &name);
        engine.progress = controls.progress.as_deref();

        let groups = self.groups_for_nvcc();
        // Whoever sets a variable has chosen their GPUs, and should not wait for trials for others.
        let is_chosen = self.plan.selection.source == ListSource::Environment;
        let required = if is_chosen { &[] } else { checks::required_gpus(&self.request) };
        let compiler = SourceCompiler { context, nvcc: &nvcc, pool: &pool, work: &work, required };
        let compiled = compiler.run(&groups, &mut engine).map_err(|error| {
            diagnostics::explain(error, toolkit.release(), |text| aliases.restore(text))
        })?;

        report
            .warnings
            .extend(compiler_warnings(&compiled).iter().map(|text| aliases.restore(text)));
        report.warnings.extend(launcher.as_ref().and_then(Launcher::warning));
        report.warnings.extend(store.warning());
        report.toolkit = Some(ToolkitReport {
            version: toolkit.version.to_string(),
            nvcc: toolkit.nvcc.clone(),
        });
        report_steps(&compiled, report);

        let mut inputs = BTreeMap::new();
        for group in groups {
            let read = Inputs { began: Some(began), ..compiled.inputs(&group.name, &aliases) };
            inputs.insert(group.name.clone(), read);
        }
        Ok(CompiledGroups { files: compiled.files, inputs, interfaces: compiled.interfaces })
    }
}

fn report_steps(compiled: &Compilation<'_>, report: &mut Report) {
    for (_, module, remarks) in &compiled.remarks {
        if let Some(reason) = remarks.fallback.as_ref().map(ToString::to_string) {
            report.fallbacks.push(Fallback { source: module.source.display().to_string(), reason });
        }
    }
    report.spills = SpillReport::all(&compiled.steps);
    report.steps = compiled.steps.iter().map(StepReport::new).collect();
}

fn compiler_warnings(compiled: &Compilation<'_>) -> Vec<String> {
    let mut logs = Vec::new();
    for record in compiled.steps.iter().filter(|record| record.step.prints_messages()) {
        logs.push(spills::shown(&record.step, &record.log));
    }
    for (_, _, remarks) in &compiled.remarks {
        logs.push(remarks.warnings.clone());
    }
    let mut warnings = diagnostics::distinct(logs.iter().map(String::as_str));
    for record in compiled.steps.iter().filter(|record| record.alone) {
        let label = &record.step.label;
        warnings.push(format!(
            "{label} was killed for lack of memory, and was retried alone; a lower -j avoids that"
        ));
    }
    warnings
}
