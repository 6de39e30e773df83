//! The stages of a build, in order: plan, compile, link, verify, check, and put in place.

mod checks;
mod compile;
mod install;
pub mod json;
pub mod report;
pub mod verify;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::bindings::Built;
use crate::build::report::Report;
use crate::device::fatbin::Image;
use crate::engine::headers::Reads;
use crate::engine::launch::{Launcher, Runner};
use crate::engine::schedule::Pool;
use crate::engine::store::Store;
use crate::engine::{Engine, Progress};
use crate::error::{IoContext, Result};
use crate::nvcc::alias::Aliases;
use crate::nvcc::{Mode, Nvcc, diagnostics};
use crate::plan::targets::ListSource;
use crate::plan::{self, Context, Listing, Plan};
use crate::settings::Config;
use crate::sys::env::Env;
use crate::sys::files::{Scratch, file_name};
use crate::sys::platform::Platform;
use crate::sys::signal::DeferSignals;
use crate::toolkit::host::HostCompiler;
use crate::toolkit::{Toolkit, discover};

/// The most that a build keeps for itself when the shared cache is off.
const PRIVATE_CACHE_LIMIT: u64 = 1_000_000_000;

/// One build, in Cargo or outside it.
pub(crate) struct Request<'a> {
    pub config: &'a Config,
    pub listings: &'a [Listing],
    pub env: &'a Env,
    pub root: &'a Path,
    pub platform: &'a Platform,
    /// Where the artifacts go.
    pub out_dir: &'a Path,
    /// Set in a build script.
    pub script: Option<&'a crate::script::cargo::Script>,
    pub controls: &'a Controls,
    /// What the script's earlier builds made, which counts against `max-size` too.
    pub earlier: &'a [Image],
}

/// How a build runs, as opposed to what it makes.
#[derive(Clone, Default)]
pub(crate) struct Controls {
    pub jobs: Option<usize>,
    pub progress: Option<Arc<Progress>>,
}

/// What later stages need to know about a finished build.
pub(crate) struct Done {
    pub report: Report,
    /// For each group, what came of each source.
    pub built: Vec<Vec<Built>>,
    /// The static libraries, by the name that the linker takes.
    pub archives: Vec<String>,
    /// The files that the compilers read, by their real names.
    pub reads: Vec<Reads>,
}

/// Finds the tools that `request` is built with.
pub(crate) fn tools(request: &Request<'_>) -> Result<(Toolkit, HostCompiler, Platform)> {
    let toolkit = discover::find(request.env, request.config.toolkit.as_ref())?;
    // Device code alone can be embedded in a program for any platform, and is compiled here.
    let platform = match (request.platform.no_host_code(), request.script) {
        (Some(_), Some(script)) => script.host.clone(),
        _ => request.platform.clone(),
    };
    let from_env = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"]
        .into_iter()
        .filter_map(|name| request.env.get(name));
    let mut flags = request
        .listings
        .iter()
        .flat_map(|listing| listing.settings.flags.iter().cloned())
        .chain(from_env);
    let any_version = flags.any(|flag| flag.contains("-allow-unsupported-compiler"));
    let host = HostCompiler::find(&toolkit, &platform, request.env, any_version)?;
    Ok((toolkit, host, platform))
}

/// Builds without Cargo, into `out_dir`.
pub(crate) fn standalone(config: &Config, out_dir: &Path, controls: &Controls) -> Result<Report> {
    let env = &Env::current();
    let root = &std::env::current_dir().cannot("read", Path::new("the current folder"))?;
    let listings = &plan::list(config, root, env)?;
    let request = Request {
        config,
        listings,
        env,
        root,
        platform: &Platform::host(),
        out_dir,
        script: None,
        controls,
        earlier: &[],
    };
    let (toolkit, host, platform) = tools(&request)?;
    // A list that the caller gave outright wins over the environment's.
    let context = Context {
        toolkit: &toolkit,
        host: &host,
        platform: &platform,
        env,
        root,
        debug: false,
        outside_list: config.archs.is_none(),
    };
    Ok(build(&request, &context, &plan::plan(config, listings, &context)?)?.report)
}

pub(crate) fn build(request: &Request<'_>, context: &Context<'_>, plan: &Plan) -> Result<Done> {
    let _signals = DeferSignals::start();
    let Request { env, root, out_dir, script, .. } = *request;
    let engine = Mode::from_env(env)?;
    let aliases = Aliases::new(env);
    let mut warnings: Vec<String> =
        request.listings.iter().flat_map(|listing| listing.sources.warnings.clone()).collect();
    warnings.extend(plan.warnings.iter().chain(&context.host.note).cloned());
    checks::before(request.config, context)?;

    let temp = if script.is_some() { out_dir.to_owned() } else { env.temp_dir() };
    let scratch = Scratch::new(&temp)?;
    let work = aliases
        .folder(root, scratch.path().parent().unwrap_or(&temp))?
        .join(file_name(scratch.path()));
    // The reference engine never takes another build's word for anything.
    let shared = Store::shared(env)?.filter(|store| engine == Mode::Graph && store.is_writable());
    let private =
        if script.is_some() { out_dir.join(".cache") } else { scratch.path().join("cache") };
    let store = shared.unwrap_or_else(|| Store::new(&private, PRIVATE_CACHE_LIMIT));

    let package = script
        .map_or("standalone".to_owned(), |script| format!("{}-{}", script.name, script.version));
    let nvcc = Nvcc::new(
        *context,
        &aliases,
        engine,
        &package,
        script.map(|script| script.out_dir.as_path()),
    )?;
    let pool = Pool::new(request.controls.jobs, env);
    let name = format!("{} {} {}", root.display(), out_dir.display(), plan.groups[0].name);
    let launcher =
        Launcher::from_env(env).and_then(|found| found.map_err(|why| warnings.push(why)).ok());
    let runner = Runner { root, launcher: launcher.as_ref(), hidden_env: env.blank() };
    let mut engine = Engine::new(&pool, &store, runner, &name);
    engine.progress = request.controls.progress.as_deref();
    let explain = |error| {
        diagnostics::explain(error, context.toolkit.release(), |text| aliases.restore(text))
    };
    let compile::Compiled { files: pieces, steps, remarks } =
        compile::all(plan, context, &nvcc, &mut engine, &pool, &work).map_err(explain)?;
    checks::after(request, plan, &pieces, context, &mut warnings)?;
    let mut done = install::all(request, context, plan, &pieces, scratch.path())?;

    let logs = steps
        .iter()
        .map(|step| &step.log)
        .chain(remarks.iter().map(|(_, r)| &r.warnings))
        .map(String::as_str);
    warnings.extend(diagnostics::distinct(logs).iter().map(|message| aliases.restore(message)));
    warnings.extend(launcher.as_ref().and_then(Launcher::warning));
    for record in steps.iter().filter(|record| record.alone) {
        let label = &record.step.label;
        warnings.push(format!(
            "{label} was killed for lack of memory, and was retried alone; a lower -j avoids that"
        ));
    }
    if store.lost_writes() {
        warnings.push(format!(
            "could not write to the cache in {}; is its disk full?",
            store.location().display()
        ));
    }
    let mut fallbacks = Vec::from_iter(
        remarks
            .into_iter()
            .filter_map(|(source, r)| Some((source.display().to_string(), r.fallback?))),
    );
    fallbacks.sort();
    let mut seen = BTreeSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));

    let reads: BTreeSet<&Reads> = steps.iter().filter_map(|step| step.reads.as_ref()).collect();
    let real = |reads: &Reads| {
        let paths = reads.paths().map(|path| aliases.restore(path));
        Reads::new(paths.filter(|path| !aliases.owns(Path::new(path))), "")
    };
    if script.is_some() {
        done.reads = reads
            .into_iter()
            .map(|reads| if aliases.is_unused() { reads.clone() } else { real(reads) })
            .collect();
    }
    let toolkit = Some((context.toolkit.version.clone(), context.toolkit.nvcc.clone()));
    let dev_archs = plan.selection.source == ListSource::Development;
    let steps = steps.into_iter().map(Arc::new).collect();
    done.report = Report { toolkit, dev_archs, warnings, steps, fallbacks, ..done.report };
    Ok(done)
}
