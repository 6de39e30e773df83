//! Runs one step's program, through the launcher if there is one, and judges how it ended.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::graph::{Folder, Step};
use super::refused::Refused;
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::machine;
use crate::sys::process::{self, Exit};

/// A command such as sccache, which is put in front of portable steps. It never changes an output.
pub(crate) struct Launcher {
    program: PathBuf,
    args: Vec<String>,
    /// Set once it has failed where the tool alone succeeded. It is not used after that.
    failure: OnceLock<String>,
}

impl Launcher {
    /// `GPU_BUILD_LAUNCHER`, or else `RUSTC_WRAPPER` if that is sccache. `Err` is a warning.
    pub fn from_env(env: &Env) -> Option<Result<Self, String>> {
        let is_sccache = |path: &String| Path::new(path).file_stem() == Some("sccache".as_ref());
        let wrapper = || env.untracked_text("RUSTC_WRAPPER").filter(is_sccache);
        let text = env.untracked_text("GPU_BUILD_LAUNCHER").or_else(wrapper)?;
        if text == "off" {
            return None;
        }
        Some(Self::find(&text, env).ok_or_else(|| {
            format!("the launcher `{text}` is not a program, so the build went on without it")
        }))
    }

    /// `text` is a program, which may have spaces in its path, or else a command line.
    fn find(text: &str, env: &Env) -> Option<Self> {
        let failure = OnceLock::new();
        if let Some(program) = env.program(text) {
            return Some(Self { program, args: Vec::new(), failure });
        }
        let words = shlex::split(text)?;
        let (program, args) = words.split_first()?;
        Some(Self { program: env.program(program)?, args: args.to_vec(), failure })
    }

    pub fn warning(&self) -> Option<String> {
        let cause = self.failure.get()?;
        let program = self.program.display();
        Some(format!("the launcher {program} failed, so the build went on without it ({cause})"))
    }
}

/// How programs are started.
pub(crate) struct Runner<'a> {
    /// The folder that programs run in.
    pub root: &'a Path,
    pub launcher: Option<&'a Launcher>,
    /// Variables that programs must not see.
    pub hidden_env: Vec<String>,
}

/// How a program ended, if the build goes on.
pub(super) enum Ending {
    /// With what it printed.
    Succeeded(String),
    Refused(Refused),
    /// It should be tried again alone.
    OutOfMemory,
}

impl Runner<'_> {
    pub(super) fn run(
        &self,
        program: &Path,
        step: &Step,
        folder: &Folder,
        alone: bool,
    ) -> Result<Ending> {
        let exit = self.launch(program, step, folder)?;
        if machine::disk_is_full(&folder.path) {
            let message = format!("the disk that holds {} is full", folder.path.display());
            return Err(Error::io(message).help("free some space; finished steps are kept"));
        }
        let label = &step.label;
        let log = exit.log.replace(&folder.arg(""), "");
        if exit.status.success() {
            if let Some(file) = &step.report.log_file {
                folder.write(file, log)?;
                return Ok(Ending::Succeeded(String::new()));
            }
            match step.trial.as_ref().and_then(|trial| trial.accepts_log) {
                None => return Ok(Ending::Succeeded(log)),
                Some(accepts) if accepts(&log) => return Ok(Ending::Succeeded(String::new())),
                Some(_) => {}
            }
        }
        if let Some(seconds) = exit.reached_time_limit.filter(|_| exit.was_killed()) {
            let message =
                format!("{label} was killed at the limit of {seconds} s of processor time");
            return Err(Error::compile(message)
                .help("raise `ulimit -t`, or split the file")
                .with_diagnostics(log));
        }
        if exit.ran_out_of_memory() {
            if !alone {
                return Ok(Ending::OutOfMemory);
            }
            let message = format!("{label} was killed or ran out of memory, even when run alone");
            return Err(Error::compile(message)
                .help("the usual cause is memory: split the file, or give the machine more")
                .with_diagnostics(log));
        }
        // A signal says nothing about the input, so that is never a result to keep.
        match step.trial.as_ref().filter(|_| exit.status.code().is_some()) {
            Some(trial) => Ok(Ending::Refused(trial.refusal.clone())),
            None => {
                let mut error = Error::compile(format!("{label} failed ({})", exit.status));
                error.exit_code = exit.status.code();
                Err(error.with_diagnostics(log))
            }
        }
    }

    fn launch(&self, program: &Path, step: &Step, folder: &Folder) -> Result<Exit> {
        let works = |launcher: &&Launcher| launcher.failure.get().is_none();
        let Some(launcher) = self.launcher.filter(works).filter(|_| step.caching.portable) else {
            return self.run_directly(program, step);
        };
        // A launcher's own cache can match only arguments that are alike in every checkout.
        let relative = step.args.iter().map(|arg| arg.replace(&folder.arg(""), "./"));
        let mut command = Command::new(&launcher.program);
        command.args(&launcher.args).arg(program).args(relative).current_dir(&folder.path);
        let has_outputs = || step.outputs.iter().all(|name| folder.join(name).is_file());
        let cause = match self.spawn(command, step) {
            Ok(exit) if exit.status.success() && has_outputs() => return Ok(exit),
            Ok(exit) => format!("{}: {}", exit.status, exit.log.trim()),
            Err(error) => error.to_string(),
        };
        // The fault is the launcher's only if the tool works without it.
        let exit = self.run_directly(program, step)?;
        if exit.status.success() {
            launcher.failure.get_or_init(|| cause);
        }
        Ok(exit)
    }

    fn run_directly(&self, program: &Path, step: &Step) -> Result<Exit> {
        let mut command = Command::new(program);
        command.args(&step.args).current_dir(self.root);
        self.spawn(command, step)
    }

    fn spawn(&self, mut command: Command, step: &Step) -> Result<Exit> {
        command.envs(step.env.iter().cloned());
        for name in &self.hidden_env {
            command.env_remove(name);
        }
        if step.report.is_stderr { process::run_for_stderr(command) } else { process::run(command) }
    }
}
