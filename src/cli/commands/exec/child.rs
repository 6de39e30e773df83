//! Runs the user's command so that whoever started us sees that command: it gets our signals, and
//! we end as it did.

use std::io::ErrorKind;
use std::process::{Command, ExitStatus};

use crate::cli::render;
use crate::error::Error;
use crate::sys::signal;

pub enum Ending {
    Ran(ExitStatus),
    NotFound,
    NotRunnable,
}

pub fn run(mut command: Command) -> Ending {
    let ended = os::run(&mut command);
    ended.map(Ending::Ran).unwrap_or_else(|cause| {
        render::error(&Error::io(format!(
            "cannot run {}: {cause}",
            command.get_program().display()
        )));
        if cause.kind() == ErrorKind::NotFound { Ending::NotFound } else { Ending::NotRunnable }
    })
}

impl Ending {
    /// A command that did not start has the status that a shell would give.
    pub fn exit(self) -> ! {
        std::process::exit(match self {
            Self::Ran(status) => {
                signal::die_like(status);
                status.code().unwrap_or(1)
            }
            Self::NotFound => 127,
            Self::NotRunnable => 126,
        })
    }
}

#[cfg(target_os = "linux")]
mod os {
    use std::io;
    use std::process::{Command, ExitStatus};
    use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

    use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, c_void, siginfo_t};

    /// The running command, or 0.
    static CHILD: AtomicI32 = AtomicI32::new(0);
    /// A signal that came while none was running.
    static EARLY: AtomicI32 = AtomicI32::new(0);

    extern "C" fn forward(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
        // SAFETY: with SA_SIGINFO, the kernel passes a valid `info`.
        let is_from_keyboard = unsafe { (*info).si_code } == libc::SI_KERNEL && signal != SIGHUP;
        match CHILD.load(SeqCst) {
            0 => EARLY.store(signal, SeqCst),
            // The terminal has sent it to the command too.
            _ if is_from_keyboard => {}
            // SAFETY: `kill` touches no memory, and may be called in a handler.
            child => _ = unsafe { libc::kill(child, signal) },
        }
    }

    pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
            // SAFETY: a zeroed sigaction is valid, and `forward` is safe in a handler.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action);
                // One that is ignored, as under nohup, must stay so for the command.
                if action.sa_sigaction == libc::SIG_DFL {
                    action.sa_sigaction = forward as *const () as libc::sighandler_t;
                    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                    libc::sigaction(signal, &action, std::ptr::null_mut());
                }
            }
        }
        let mut child = command.spawn()?;
        CHILD.store(child.id() as i32, SeqCst);
        if let signal @ 1.. = EARLY.load(SeqCst) {
            // SAFETY: `kill` touches no memory.
            unsafe { libc::kill(child.id() as i32, signal) };
        }
        let status = child.wait();
        CHILD.store(0, SeqCst);
        status
    }
}

/// On Windows, the console ends every attached process itself.
#[cfg(not(target_os = "linux"))]
mod os {
    use std::process::{Command, ExitStatus};

    pub fn run(command: &mut Command) -> std::io::Result<ExitStatus> {
        command.status()
    }
}
