//! Runs one step's program, through the launcher if there is one, and judges how it ended.

use std::fs;
use std::process::Command;

use super::Executor;
use super::graph::{Graph, Step};
use crate::error::{Error, IoContext, Result};
use crate::sys::machine;
use crate::sys::process::{self, Exit};
use crate::sys::sync::Locked;

/// Runs the program and returns what it printed; `None` if it should be tried again alone.
pub(super) fn execute(
    graph: &Graph,
    executor: &Executor<'_>,
    step: &Step,
    alone: bool,
) -> Result<Option<String>> {
    let (folder, prefix) = (&graph.folder, graph.prefix());
    let spawn = |mut command: Command| {
        command.envs(step.env.iter().cloned());
        executor.hidden_env.iter().for_each(|name| _ = command.env_remove(name));
        process::run(command)
    };
    let launcher = executor.launcher.locked().clone().filter(|_| step.portable);
    let launched = launcher.as_ref().map(|launcher| {
        let mut command = Command::new(&launcher[0]);
        // A launcher's own cache can match only arguments that are alike in every checkout.
        command
            .args(&launcher[1..])
            .arg(&step.program)
            .args(step.args.iter().map(|arg| arg.replace(&prefix, "./")));
        command.current_dir(folder);
        spawn(command)
    });
    let delivered = |exit: &Exit| {
        let own = &step.outputs[..step.outputs.len() - usize::from(step.finish.is_some())];
        exit.status.success() && own.iter().all(|name| folder.join(name).is_file())
    };
    let exit = match launched {
        Some(Ok(exit)) if delivered(&exit) => exit,
        attempt => {
            let mut command = Command::new(&step.program);
            command.args(&step.args).current_dir(executor.root);
            let exit = spawn(command)?;
            if let Some(attempt) = attempt.filter(|_| exit.status.success())
                && let Some(launcher) = executor.launcher.locked().take()
            {
                let cause = attempt.map_or_else(
                    |error| error.to_string(),
                    |exit| format!("{}: {}", exit.status, exit.log.trim()),
                );
                executor.note(format!(
                    "the launcher {} failed, so the build went on without it ({cause})",
                    launcher[0].display()
                ));
            }
            exit
        }
    };

    if machine::disk_is_full(folder) {
        return Err(Error::io(format!("the disk that holds {} is full", folder.display()))
            .help("free some space; finished steps are kept"));
    }
    let log = exit.log.replace(&prefix, "");
    match (exit.status.success(), exit.ran_out_of_memory()) {
        (true, _) => {}
        (_, true) if !alone => return Ok(None),
        (_, true) => {
            let message = format!("{} ran out of memory, even when run alone", step.label);
            return Err(Error::compile(message)
                .with_diagnostics(log)
                .help("split the file, or give the machine more memory"));
        }
        _ => {
            return Err(Error::compile(format!("{} failed ({})", step.label, exit.status))
                .with_diagnostics(log));
        }
    }
    if alone {
        executor.note(format!(
            "{} was killed for lack of memory, and was retried alone; a lower -j avoids that",
            step.label
        ));
    }
    if let Some((finish, name)) = step.finish.zip(step.outputs.last()) {
        fs::write(folder.join(name), finish(folder)).cannot("write", &folder.join(name))?;
    }
    Ok(Some(log))
}
