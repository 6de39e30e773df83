//! Our `nvcc`, which other builds call under `cargo gpu-build exec`.
//!
//! A call is served in the first of these ways that works:
//!
//! 1. [`memory`] has the whole call, and no file that it read has changed. No program starts.
//! 2. [`compile`] runs the steps of nvcc's dry run through the engine.
//! 3. The real nvcc gets it. So does a compile that failed, unless [`rejection`] knows which messages,
//!    files and exit status that leaves.

mod arguments;
mod call;
mod compile;
mod depfile;
pub mod journal;
mod memory;
mod plan;
mod reason;
mod rejection;
mod slots;
mod tool_options;
mod units;
mod worker;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::SystemTime;

use self::arguments::Arguments;
use self::call::Call;
use self::compile::Stop;
use self::journal::{Entry, Outcome};
use self::reason::Reason;
use self::slots::Slots;
use super::{Status, render};
use crate::engine::schedule::Pool;
use crate::engine::store::Store;
use crate::error::{IoContext, Result};
use crate::nvcc::Mode;
use crate::sys::env::Env;
use crate::sys::signal::DeferSignals;

/// The variable that has files compiled in parts.
pub const INCREMENTAL: &str = "GPU_BUILD_INCREMENTAL";
/// The variable with the number of compilers that all calls together may run.
pub const JOBS: &str = "GPU_BUILD_JOBS";
/// Set for the programs that a call starts. If one calls us in turn, it must not wait for the slot
/// that its caller holds.
const NESTED: &str = "GPU_BUILD_INSIDE_NVCC";

/// What a call finds besides its arguments.
struct Context<'a> {
    nvcc: &'a Path,
    /// The working folder.
    root: PathBuf,
    env: Env,
    is_incremental: bool,
    began: SystemTime,
}

/// Does what `real_nvcc` would do with `args`. The process must have only one thread.
pub fn run(real_nvcc: &Path, args: Vec<OsString>) -> ExitCode {
    serve(real_nvcc, args).unwrap_or_else(|error| {
        render::error(&error);
        ExitCode::from(if error.is_usage() { Status::Usage } else { Status::Failed } as u8)
    })
}

fn serve(nvcc: &Path, args: Vec<OsString>) -> Result<ExitCode> {
    let env = Env::current();
    let context = Context {
        nvcc,
        root: std::env::current_dir().unwrap_or_default(),
        is_incremental: env.switch(INCREMENTAL)?,
        env,
        began: SystemTime::now(),
    };
    let Context { env, root, .. } = &context;
    let arguments = Arguments::read(args, root, env);
    let note =
        |outcome, warnings| Entry { subject: arguments.subject(), outcome, warnings }.append(env);

    let needs_no_slot = if env.untracked(NESTED).is_some() {
        Some(Reason::Nested)
    } else if !cfg!(target_os = "linux") {
        Some(Reason::NotLinux)
    } else {
        arguments.needs_no_slot()
    };
    if let Some(reason) = needs_no_slot {
        note(Outcome::PassedOn(reason), Vec::new());
        return worker::replace_with(Command::new(nvcc).args(arguments.given()))
            .cannot("run", nvcc);
    }

    let store = Store::shared(env)?;
    let call = match Mode::from_env(env)? {
        Mode::Graph => Call::of(&arguments, root, env),
        Mode::Nvcc => Err(Reason::Variable("GPU_BUILD_ENGINE".into())),
    };
    if let (Ok(call), Some(store)) = (&call, &store)
        && let Some(messages) = memory::replay(call, &context, store)
    {
        show(&messages);
        note(Outcome::Hit, Vec::new());
        return Ok(ExitCode::SUCCESS);
    }

    // The jobserver comes first: a file of ours could take the number of one that make has closed.
    let pool = Pool::new(Some(usize::MAX), env);
    let slots = Arc::new(Slots::new(env)?);
    let pool = pool.within(slots.clone());
    worker::in_own_process(|| {
        let attempt = call.map_err(Stop::PassOn).and_then(|call| {
            slots.wait_for(1);
            compile::run(&call, &context, &pool, store)
        });
        match attempt {
            Ok(compiled) => {
                show(&compiled.messages);
                note(compiled.outcome, compiled.warnings);
                Ok(compiled.exit_code.into())
            }
            Err(Stop::PassOn(reason)) => {
                note(Outcome::PassedOn(reason), Vec::new());
                pass_on(nvcc, &arguments, &slots)
            }
            Err(Stop::Fail(error)) => {
                note(Outcome::Failed(error.message.clone()), Vec::new());
                Err(error)
            }
        }
    })
}

/// Runs the real nvcc, with a slot for each compiler that it may run at once.
fn pass_on(nvcc: &Path, arguments: &Arguments, slots: &Slots) -> Result<ExitCode> {
    let wanted = arguments.compilers_at_once();
    let granted = slots.wait_for(wanted);
    slots.wait_for_memory();
    let mut command = Command::new(nvcc);
    command.env(NESTED, "1");
    if granted < wanted {
        arguments.add_with_threads(granted, &mut command);
    } else {
        command.args(arguments.given());
    }
    // A signal reaches nvcc too, and the slots must be held until it has ended.
    let signals = DeferSignals::start();
    let status = command.status().cannot("run", nvcc)?;
    drop(signals);
    Ok(worker::end_like(status))
}

/// Prints what the compilers said. Nobody may be listening.
fn show(messages: &str) {
    let _ = std::io::stderr().write_all(messages.as_bytes());
}
