//! One build: plan, compile, link, verify, check, and put in place. It knows nothing of Cargo.

mod checks;
mod compile;
pub mod inputs;
pub mod install;
pub mod report;
pub mod symbols;
pub mod verify;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::compile::Compiled;
use self::inputs::Inputs;
use self::install::{GroupOutput, Layout};
use self::report::{Fallback, Report, StepReport, ToolkitReport};
use crate::device::fatbin::Image;
use crate::engine::launch::{Launcher, Runner};
use crate::engine::schedule::Pool;
use crate::engine::store::Store;
use crate::engine::{Engine, Progress};
use crate::error::Result;
use crate::nvcc::alias::Aliases;
use crate::nvcc::{Mode, Nvcc, diagnostics};
use crate::plan::targets::{ListSource, Lists};
use crate::plan::{self, Context, Plan};
use crate::settings::conditions::Covered;
use crate::settings::{Group, PackageKeys};
use crate::sys::env::Env;
use crate::sys::files::{Scratch, file_name};
use crate::sys::platform::Platform;
use crate::sys::signal::DeferSignals;
use crate::toolkit::catalog::Catalog;
use crate::toolkit::host::HostCompiler;
use crate::toolkit::{Toolkit, discover};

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

/// A request with its tools found and its compiles planned.
pub(crate) struct Planned<'a> {
    request: Request<'a>,
    pub toolkit: Toolkit,
    pub compiler: HostCompiler,
    pub plan: Plan,
}

pub(crate) struct BuildOutput {
    pub report: Report,
    /// One for each group of the request.
    pub groups: Vec<GroupOutput>,
    pub inputs: Inputs,
    /// With those of the earlier builds.
    pub symbols: symbols::Symbols,
}

impl<'a> Request<'a> {
    pub fn plan(self) -> Result<Planned<'a>> {
        let toolkit = discover::find(self.env, self.package.toolkit.as_ref().map(|r| &r.0))?;
        let flags =
            Vec::from_iter(self.groups.iter().flat_map(|group| group.keys.flags.iter().cloned()));
        let flags = toolkit.grammar.parse(&flags).unwrap_or_default();
        let flags = toolkit.grammar.effective(&flags, self.root, self.env);
        let compiler = HostCompiler::find(&toolkit, self.nvcc_platform(), self.env, &flags)?;
        let (mut plan, context) =
            (self.outline(&toolkit.catalog())?, self.context(&toolkit, &compiler));
        for (index, group) in self.groups.iter().enumerate() {
            // A group that is left out may have settings that this toolkit would refuse.
            if plan.groups[index].is_built() {
                plan.add_options(index, self.package, group, &context)
                    .map_err(|error| group.fault(error))?;
            }
        }
        Ok(Planned { request: self, toolkit, compiler, plan })
    }

    pub fn lists(&self, catalog: &'a Catalog) -> Lists<'a> {
        let Self { env, debug, variables_win, .. } = *self;
        Lists { catalog, env, tegra: self.target.is_aarch64(), debug, variables_win }
    }

    fn outline(&self, catalog: &Catalog) -> Result<Plan> {
        plan::outline(
            self.package,
            self.groups,
            &self.earlier.covered,
            self.root,
            &self.lists(catalog),
        )
    }

    /// Device code alone can go into a program for any platform. If CUDA has no host code for
    /// that one, nvcc compiles for this machine.
    fn nvcc_platform(&self) -> &'a Platform {
        if self.target.no_host_code().is_some() { self.host } else { self.target }
    }

    fn context(&self, toolkit: &'a Toolkit, host: &'a HostCompiler) -> Context<'a> {
        let Self { env, root, target: platform, debug, .. } = *self;
        Context { toolkit, host, platform, env, root, debug }
    }
}

impl Planned<'_> {
    pub fn context(&self) -> Context<'_> {
        self.request.context(&self.toolkit, &self.compiler)
    }

    pub fn build(&self, destination: &Destination<'_>, controls: &Controls) -> Result<BuildOutput> {
        let _signals = DeferSignals::start();
        let Self { request: request @ Request { env, root, .. }, toolkit, plan, .. } = self;
        let context = Context { platform: request.nvcc_platform(), ..self.context() };
        let (mode, aliases) = (Mode::from_env(env)?, Aliases::new(env));
        let mut warnings = Vec::from_iter(request.groups.iter().flat_map(|g| g.warnings.clone()));
        warnings
            .extend(plan.warnings.iter().chain(&toolkit.note).chain(&self.compiler.note).cloned());
        warnings.extend(checks::before(request, toolkit.release())?);

        let scratch = Scratch::new(destination.temp)?;
        let temp = aliases.folder(root, scratch.path().parent().unwrap_or(destination.temp))?;
        let work = temp.join(file_name(scratch.path()));
        // Plain nvcc is the reference that we compare with, so it takes nothing from other builds.
        let shared = Store::shared(env)?.filter(|_| mode == Mode::Graph);
        let private = destination.private_cache.clone().unwrap_or(scratch.path().join("cache"));
        let store = Store::new(&private, PRIVATE_CACHE_LIMIT).unless_writable(shared);
        let nvcc = Nvcc::new(context, &aliases, mode, request.identity, request.generated)?;
        let pool = Pool::new(controls.jobs, env);
        let launcher =
            Launcher::from_env(env).and_then(|l| l.map_err(|why| warnings.push(why)).ok());
        let runner = Runner { root, launcher: launcher.as_ref(), hidden_env: env.blank() };
        let name = format!("{root:?} {:?} {}", destination.folder, plan.groups[0].name);
        let mut engine = Engine::new(&pool, &store, runner, &name);
        engine.progress = controls.progress.as_deref();

        let compiled =
            compile::all(plan, &context, &nvcc, &mut engine, &pool, &work).map_err(|error| {
                diagnostics::explain(error, toolkit.release(), |text| aliases.restore(text))
            })?;
        let unmet = checks::unmet(request, plan, &compiled.files)?;
        warnings.extend(unmet.iter().cloned().chain(checks::after(
            request,
            &compiled.files,
            toolkit,
        )?));
        let mut symbols = request.earlier.symbols.clone();
        warnings.extend(symbols::add(&mut symbols, &compiled.files));
        let (artifacts, groups) =
            install::all(destination, &context, plan, &compiled.files, scratch.path())?;

        warnings.extend(compiler_warnings(&compiled).iter().map(|text| aliases.restore(text)));
        warnings.extend(
            launcher.as_ref().and_then(Launcher::warning).into_iter().chain(store.warning()),
        );
        let mut seen = BTreeSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        let fallbacks = compiled.remarks.iter().filter_map(|(source, remarks)| {
            Some(Fallback {
                source: source.display().to_string(),
                reason: remarks.fallback.clone()?,
            })
        });
        let report = Report {
            toolkit: Some(ToolkitReport {
                version: toolkit.version.to_string(),
                nvcc: toolkit.nvcc.clone(),
            }),
            dev_archs: plan.selection.source == ListSource::Development,
            fallbacks: fallbacks.collect(),
            steps: compiled.steps.iter().map(StepReport::new).collect(),
            artifacts,
            warnings,
            unmet,
            ..Report::default()
        };
        Ok(BuildOutput { report, groups, symbols, inputs: Inputs::of(&compiled, &aliases) })
    }
}

fn compiler_warnings(Compiled { steps, remarks, .. }: &Compiled<'_>) -> Vec<String> {
    let logs = steps.iter().map(|step| &step.log).chain(remarks.iter().map(|(_, r)| &r.warnings));
    let mut warnings = diagnostics::distinct(logs.map(String::as_str));
    for label in steps.iter().filter(|record| record.alone).map(|record| &record.step.label) {
        let killed = format!("{label} was killed for lack of memory, and was retried alone");
        warnings.push(killed + "; a lower -j avoids that");
    }
    warnings
}
