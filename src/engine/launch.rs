//! Runs one step's program, through the launcher if there is one, and judges how it ended.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::graph::{Folder, Step};
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::files::write_if_changed;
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
        let text = env.untracked_text("GPU_BUILD_LAUNCHER").or_else(wrapper);
        let text = text.filter(|text| text != "off")?;
        let found = env.program(&text).map(|program| (program, Vec::new())).or_else(|| {
            let words = shlex::split(&text)?;
            Some((env.program(words.first()?)?, words[1..].to_vec()))
        });
        let found = found.map(|(program, args)| Self { program, args, failure: OnceLock::new() });
        Some(found.ok_or(format!(
            "the launcher `{text}` is not a program, so the build went on without it"
        )))
    }

    pub fn warning(&self) -> Option<String> {
        let (program, cause) = (self.program.display(), self.failure.get()?);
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

impl Runner<'_> {
    /// Returns what the program printed; `None` if it should be tried again alone.
    pub(super) fn run(
        &self,
        program: &Path,
        step: &Step,
        folder: &Folder,
        alone: bool,
    ) -> Result<Option<String>> {
        let exit = self.launch(program, step, folder)?;
        if machine::disk_is_full(&folder.path) {
            let message = format!("the disk that holds {} is full", folder.path.display());
            return Err(Error::io(message).help("free some space; finished steps are kept"));
        }
        let (label, log) = (&step.label, exit.log.replace(&folder.arg(""), ""));
        let succeeded =
            exit.status.success() && step.accepts_log.is_none_or(|accepts| accepts(&log));
        let error = match (succeeded, exit.ran_out_of_memory()) {
            (true, _) if step.accepts_log.is_some() => return Ok(Some(String::new())),
            (true, _) => return Ok(Some(log)),
            (_, true) if !alone => return Ok(None),
            (_, true) => Error::compile(format!("{label} ran out of memory, even when run alone"))
                .help("split the file, or give the machine more memory"),
            // A signal says nothing about its input, so that is never a result to keep.
            _ if step.may_fail && exit.status.code().is_some() => {
                step.outputs
                    .iter()
                    .try_for_each(|name| write_if_changed(&folder.join(name), ""))?;
                return Ok(Some(String::new()));
            }
            _ => Error::compile(format!("{label} failed ({})", exit.status)),
        };
        Err(error.with_diagnostics(log))
    }

    fn launch(&self, program: &Path, step: &Step, folder: &Folder) -> Result<Exit> {
        let spawn = |mut command: Command, cwd: &Path| {
            command.current_dir(cwd).envs(step.env.iter().cloned());
            self.hidden_env.iter().for_each(|name| _ = command.env_remove(name));
            process::run(command)
        };
        let directly = || {
            let mut command = Command::new(program);
            command.args(&step.args);
            spawn(command, self.root)
        };
        let Some(launcher) = self.launcher.filter(|l| step.portable && l.failure.get().is_none())
        else {
            return directly();
        };
        // A launcher's own cache can match only arguments that are alike in every checkout.
        let relative = step.args.iter().map(|arg| arg.replace(&folder.arg(""), "./"));
        let mut command = Command::new(&launcher.program);
        command.args(&launcher.args).arg(program).args(relative);
        let has_outputs = || step.outputs.iter().all(|name| folder.join(name).is_file());
        let cause = match spawn(command, &folder.path) {
            Ok(exit) if exit.status.success() && has_outputs() => return Ok(exit),
            Ok(exit) => format!("{}: {}", exit.status, exit.log.trim()),
            Err(error) => error.to_string(),
        };
        let exit = directly()?;
        if exit.status.success() {
            launcher.failure.get_or_init(|| cause);
        }
        Ok(exit)
    }
}
