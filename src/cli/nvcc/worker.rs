//! The process that does a call's work, so that killing the call leaves nothing behind.
//!
//! A process that gets SIGKILL cannot stop its compilers or return its jobserver's tokens. So the
//! one that the caller started only waits, and a child in a process group of its own does the work.
//! When the first has gone, that group gets SIGTERM and cleans up.

pub(super) use self::os::{end_like, group, in_own_process, replace_with};

#[cfg(unix)]
mod os {
    use std::io::{self, Read};
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Command, ExitCode, ExitStatus};

    use rustix::process::{self, Pid, Signal, WaitOptions};

    use crate::error::Result;
    use crate::sys::signal;

    /// Returns in both processes: with the result of `work` in the child, and with the child's exit
    /// status in the parent. This process must have only one thread.
    pub fn in_own_process(work: impl FnOnce() -> Result<ExitCode>) -> Result<ExitCode> {
        let Ok((mut parent_lives, held_by_parent)) = io::pipe() else { return work() };
        // SAFETY: with no other thread, the child has no lock or half-made state to trip over.
        let child = match unsafe { libc::fork() } {
            -1 => return work(),
            id => Pid::from_raw(id),
        };
        // Both set the group, since either may run first.
        let has_own_group = process::setpgid(child, child).is_ok();
        if let Some(child) = child {
            return Ok(wait_for(child));
        }
        drop(held_by_parent);
        if has_own_group {
            // SAFETY: neither installs a handler. Ignoring SIGTTOU lets the group write to a terminal.
            unsafe {
                libc::signal(libc::SIGTTOU, libc::SIG_IGN);
                libc::signal(libc::SIGTERM, libc::SIG_DFL);
            }
            std::thread::spawn(move || {
                let _ = parent_lives.read_to_end(&mut Vec::new());
                let _ = process::kill_current_process_group(Signal::TERM);
            });
        }
        work()
    }

    fn wait_for(child: Pid) -> ExitCode {
        signal::forward_to_group(child.as_raw_pid());
        let wait = || process::waitpid(Some(child), WaitOptions::empty());
        let Ok(Some((_, status))) = rustix::io::retry_on_intr(wait) else {
            return ExitCode::FAILURE;
        };
        let status = ExitStatus::from_raw(status.as_raw());
        if status.signal().is_some() {
            let _ = process::kill_process_group(child, Signal::KILL);
        }
        end_like(status)
    }

    /// The exit code of a child. If a signal ended that, it ends this process too.
    pub fn end_like(status: ExitStatus) -> ExitCode {
        signal::die_like(status);
        ExitCode::from(status.code().unwrap_or(1) as u8)
    }

    /// Has `command` take this process's place.
    pub fn replace_with(command: &mut Command) -> io::Result<ExitCode> {
        Err(command.exec())
    }

    /// The number of this process's group.
    pub fn group() -> i32 {
        // SAFETY: it takes nothing and cannot fail. In a container the number may be 0.
        unsafe { libc::getpgrp() }
    }
}

#[cfg(not(unix))]
mod os {
    use std::process::{Command, ExitCode, ExitStatus};

    use crate::error::Result;

    pub fn in_own_process(work: impl FnOnce() -> Result<ExitCode>) -> Result<ExitCode> {
        work()
    }

    /// An `ExitCode` has room for only 8 of the 32 bits.
    pub fn end_like(status: ExitStatus) -> ExitCode {
        std::process::exit(status.code().unwrap_or(1))
    }

    pub fn replace_with(command: &mut Command) -> std::io::Result<ExitCode> {
        command.status().map(end_like)
    }

    pub fn group() -> i32 {
        0
    }
}
