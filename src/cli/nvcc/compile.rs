//! Runs a call's steps through the engine, checks what they made, and puts that in place.

use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

use super::arguments::THREADS;
use super::call::Call;
use super::journal::{Outcome, StepThatRan};
use super::memory::{self, Memory};
use super::plan::{Plan, Planned};
use super::reason::Reason;
use super::{Context, rejection};
use crate::device::fatbin::Inventory;
use crate::engine::launch::{Launcher, Runner};
use crate::engine::schedule::Pool;
use crate::engine::store::Store;
use crate::engine::{Engine, Provenance, StepRecord};
use crate::error::{Error, IoContext, Result};
use crate::nvcc::spills;
use crate::nvcc::steps::Tool;
use crate::pipeline::report::StepReport;
use crate::pipeline::verify;
use crate::sys::digest::Digest;
use crate::sys::files::{Scratch, replace};
use crate::sys::signal::DeferSignals;
use crate::sys::stamp::TICK;
use crate::sys::text::join;

/// A call that has left the files that nvcc would.
pub(super) struct Compiled {
    pub exit_code: u8,
    /// What nvcc would have printed.
    pub messages: String,
    pub outcome: Outcome,
    /// Our own.
    pub warnings: Vec<String>,
}

/// Why a call's files are not in place.
pub(super) enum Stop {
    PassOn(Reason),
    /// The real nvcc would make the same wrong output, and report success.
    Fail(Error),
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Self {
        Self::PassOn(reason)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::PassOn(error.into())
    }
}

/// `shared` is the cache, unless that is switched off.
pub(super) fn run(
    call: &Call<'_>,
    context: &Context<'_>,
    pool: &Pool,
    shared: Option<Store>,
) -> Result<Compiled, Stop> {
    let Context { root, env, .. } = context;
    let _signals = DeferSignals::start();
    let key = memory::key(call, context);
    let scratch = Scratch::new(&env.temp_dir())?;
    let plan = Plan::new(call, context, scratch.path())?;

    let wanted_cache = shared.as_ref().map(|store| store.location().to_owned());
    let store = Store::new(&scratch.path().join("cache"), u64::MAX).unless_writable(shared);
    let mut warnings = Vec::new();
    if let Some(folder) = wanted_cache.filter(|folder| folder != store.location()) {
        warnings.push(format!("cannot write to the cache in {}", folder.display()));
    }
    let launcher = Launcher::from_env(env).transpose().unwrap_or_else(|why_not| {
        warnings.push(why_not);
        None
    });
    let runner = Runner { root, launcher: launcher.as_ref(), hidden_env: Vec::new() };
    let products = join(plan.sources.iter().map(|source| &source.unit.product.path), " ");
    let mut engine = Engine::new(pool, &store, runner, &format!("{root:?} {products}"));

    // A file that was generated just before the call cannot be trusted to the cache any sooner.
    std::thread::sleep(TICK.saturating_sub(context.began.elapsed().unwrap_or_default()));
    let started = SystemTime::now();
    let tools = Vec::from_iter(plan.sources[0].tools().cloned());
    let graph = |_, source: &Planned<'_>| Ok((source.graph(context.is_incremental)?, ()));
    let finished = match engine.run(&plan.sources, &tools, graph) {
        Ok(finished) => finished,
        Err(error) => return after_error(error, call, &plan, &mut engine, root),
    };

    let mut messages = plan.dry_run.remarks.clone();
    let mut steps = Vec::new();
    for (source, (finished, ())) in plan.sources.iter().zip(finished) {
        check_images(source)?;
        messages.extend(finished.steps.iter().map(|record| shown(record, source)));
        steps.extend(finished.steps);
    }
    let mut files = Vec::new();
    for unit in plan.sources.iter().map(|source| &source.unit) {
        for output in unit.outputs() {
            let digest = install(&unit.folder.join(output.made), &root.join(&output.path))?;
            files.push((digest, output.path.clone()));
        }
    }
    // An options file may have changed since nvcc read it.
    if key == memory::key(call, context)
        && let Some(snapshot) = memory::snapshot(&plan, &steps, engine.headers(), context, started)
    {
        Memory { files, messages: messages.clone() }.save(key, &snapshot, &store);
    }
    warnings.extend(launcher.as_ref().and_then(Launcher::warning));
    warnings.extend(store.warning());
    Ok(Compiled { exit_code: 0, messages, outcome: outcome(&steps), warnings })
}

/// Ends the call as nvcc would, if `error` is a front end's. Otherwise it is passed on.
fn after_error(
    error: Error,
    call: &Call<'_>,
    plan: &Plan<'_>,
    engine: &mut Engine<'_>,
    root: &Path,
) -> Result<Compiled, Stop> {
    // With threads, nvcc does not stop at the first command that fails.
    let is_in_order = call.arguments.values(THREADS).all(|count| count == "1");
    if let [source] = &plan.sources[..]
        && is_in_order
        && let Some(rejection) = rejection::find(source, engine)
    {
        if let Some(depfile) = &source.unit.depfile {
            install(&source.unit.folder.join(depfile.made), &root.join(&depfile.path))?;
        }
        return Ok(Compiled {
            exit_code: rejection.exit_code,
            messages: plan.dry_run.remarks.clone() + &rejection.messages,
            outcome: Outcome::Failed(error.message),
            warnings: Vec::new(),
        });
    }
    Err(error.into())
}

/// Fails unless the product holds exactly the images that nvcc's commands name.
fn check_images(source: &Planned<'_>) -> Result<(), Stop> {
    let unit = &source.unit;
    let inventory = Inventory::read(unit.folder.join(unit.product.made))?;
    // The source may embed other fatbins as data.
    let own = inventory.modules.iter().filter(|module| !module.in_data);
    let found = Vec::from_iter(own.flat_map(|module| &module.images).map(|it| (it.kind, it.arch)));
    match verify::mismatch(&unit.images, &found) {
        None => Ok(()),
        Some(problems) => {
            let message = format!("{} failed verification: it {problems}", unit.product.path);
            let help =
                "one of the toolkit's programs is damaged or replaced; reinstall the toolkit";
            Err(Stop::Fail(Error::verify(message).help(help)))
        }
    }
}

/// The part of a step's log that nvcc would have shown.
fn shown(record: &StepRecord, source: &Planned<'_>) -> String {
    let step = &record.step;
    if !step.prints_messages() || (step.report.quiet && !step.report.relays_messages) {
        return String::new();
    }
    let ptxases = source.steps.iter().filter(|(tool, _)| *tool == Tool::Ptxas);
    if ptxases.flat_map(|(_, ptxas)| &ptxas.args).any(|arg| arg == spills::VERBOSE) {
        return record.log.clone();
    }
    let mut log = spills::shown(step, &record.log);
    if !log.is_empty() && !log.ends_with('\n') {
        log.push('\n');
    }
    log
}

fn install(made: &Path, path: &Path) -> Result<Digest> {
    let copy = |file: &mut File| Ok(Digest::copy(&mut File::open(made)?, file)?.0);
    replace(path, copy).cannot("write", path)
}

fn outcome(steps: &[StepRecord]) -> Outcome {
    let ran = steps.iter().filter(|record| matches!(record.outcome, Provenance::Ran(_)));
    let ran = Vec::from_iter(ran.map(StepReport::new).map(|report| StepThatRan {
        name: report.name(),
        reason: report.reason.unwrap_or_default(),
    }));
    if ran.is_empty() { Outcome::Hit } else { Outcome::Compiled(ran) }
}
