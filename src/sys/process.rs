//! Runs child processes, and stops them with all their descendants when a signal comes.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Mutex;

use super::signal;
use crate::error::{IoContext, Result};
use crate::sys::sync::Locked;

static RUNNING: Mutex<Vec<u32>> = Mutex::new(Vec::new());

/// How a program ended.
#[derive(Debug)]
pub(crate) struct Exit {
    pub status: ExitStatus,
    /// Both of its output streams.
    pub log: String,
}

pub(crate) fn run(mut command: Command) -> Result<Exit> {
    signal::check()?;
    let program = Path::new(command.get_program()).to_owned();
    let (mut output, writer) = std::io::pipe().cannot("run", &program)?;
    command.stdin(Stdio::null()).stdout(writer.try_clone().cannot("run", &program)?).stderr(writer);
    let mut child = command.spawn().cannot("run", &program)?;
    // The command holds the pipe's other end.
    drop(command);
    RUNNING.locked().push(child.id());
    let mut log = Vec::new();
    let read = output.read_to_end(&mut log);
    let status = child.wait();
    RUNNING.locked().retain(|&id| id != child.id());
    signal::check()?;
    Ok(Exit {
        status: read.and(status).cannot("run", &program)?,
        log: String::from_utf8_lossy(&log).into_owned(),
    })
}

impl Exit {
    /// Whether it, or a program that it ran, was killed or could not allocate.
    pub fn ran_out_of_memory(&self) -> bool {
        #[cfg(unix)]
        let killed =
            std::os::unix::process::ExitStatusExt::signal(&self.status) == Some(libc::SIGKILL);
        #[cfg(not(unix))]
        let killed = false;
        const SIGNS: [&str; 7] = [
            "Killed signal terminated",
            "died due to signal 9",
            "LLVM ERROR: out of memory",
            "virtual memory exhausted",
            "Memory allocation failure",
            "instance of 'std::bad_alloc'",
            "Catastrophic error: out of memory",
        ];
        let says_so = || {
            SIGNS.iter().any(|sign| self.log.contains(sign))
                || self.log.lines().any(|line| line == "Killed")
        };
        !self.status.success() && (killed || self.status.code() == Some(137) || says_so())
    }
}

/// Kills every running child and its descendants: nvcc and gcc do not pass a signal on.
/// They share our process group, so that Ctrl-Z and a kill of the whole group reach them too.
pub fn kill_all() {
    #[cfg(unix)]
    signal_family(RUNNING.locked().iter().copied().collect(), libc::SIGKILL);
}

#[cfg(unix)]
pub fn signal_family(mut fresh: Vec<u32>, signal: i32) {
    // SAFETY: kill touches no memory, and each id is that of a live descendant.
    let send = |id: u32, signal: i32| unsafe { libc::kill(id as i32, signal) };
    let parent_of = |folder: &Path| {
        let status = std::fs::read_to_string(folder.join("status")).ok()?;
        let parent: u32 = crate::sys::text::number_after(&status, "\nPPid:")?.parse().ok()?;
        Some((crate::sys::files::file_name(folder).parse::<u32>().ok()?, parent))
    };
    let mut doomed = BTreeSet::new();
    while !fresh.is_empty() {
        // A stopped process starts no more children while we look for them.
        fresh.iter().for_each(|&id| _ = send(id, libc::SIGSTOP));
        doomed.extend(fresh);
        let all = crate::sys::files::children(Path::new("/proc"));
        let family = all.iter().filter_map(|folder| parent_of(folder));
        fresh = family
            .filter(|(id, parent)| doomed.contains(parent) && !doomed.contains(id))
            .map(|(id, _)| id)
            .collect();
    }
    for signal in [signal, libc::SIGCONT] {
        doomed.iter().for_each(|&id| _ = send(id, signal));
    }
}
