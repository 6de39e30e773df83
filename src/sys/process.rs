//! Runs child processes, and stops them with all their descendants when a signal comes.

use std::io::{PipeWriter, Read};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Mutex;

use super::env::Env;
use super::platform::Platform;
use super::signal;
use crate::error::{Error, IoContext, Result};
use crate::sys::sync::Locked;

static RUNNING: Mutex<Vec<u32>> = Mutex::new(Vec::new());

/// How a program ended.
#[derive(Debug)]
pub(crate) struct Exit {
    pub status: ExitStatus,
    /// Both of its output streams.
    pub log: String,
    /// The seconds that `ulimit -t` allows, if it had used them up.
    pub reached_time_limit: Option<u64>,
}

pub(crate) fn run(command: Command) -> Result<Exit> {
    run_with(command, None)
}

/// The same for a program that should write only to its standard error stream.
pub(crate) fn run_for_stderr(command: Command) -> Result<Exit> {
    let program = Path::new(command.get_program()).to_owned();
    let (mut stdout, writer) = std::io::pipe().cannot("run", &program)?;
    // The pipe closes at the first byte, so that the program cannot wait for a reader.
    let reader = std::thread::spawn(move || stdout.read_exact(&mut [0]).is_ok());
    let exit = run_with(command, Some(writer))?;
    if reader.join().unwrap_or(true) {
        return Err(Error::io(format!("{} wrote to its standard output", program.display())));
    }
    Ok(exit)
}

/// With no `stdout`, that stream goes to the log too.
fn run_with(mut command: Command, stdout: Option<PipeWriter>) -> Result<Exit> {
    signal::check()?;
    let program = Path::new(command.get_program()).to_owned();
    let (mut output, writer) = std::io::pipe().cannot("run", &program)?;
    let stdout = stdout.map_or_else(|| writer.try_clone(), Ok).cannot("run", &program)?;
    command.stdin(Stdio::null()).stdout(stdout).stderr(writer);
    let mut child = command.spawn().cannot("run", &program)?;
    // The command holds the pipe's other end.
    drop(command);
    RUNNING.locked().push(child.id());
    let mut log = Vec::new();
    let read = output.read_to_end(&mut log);
    let reached_time_limit = reached_time_limit(child.id());
    let status = child.wait();
    RUNNING.locked().retain(|&id| id != child.id());
    signal::check()?;
    let status = read.and(status).cannot("run", &program)?;
    let log = String::from_utf8_lossy(&log).into_owned();
    Ok(Exit { status, log, reached_time_limit })
}

/// The limit on processor time, if a child that has not been waited for has reached it. The kernel
/// then sends the same signal as for lack of memory.
#[cfg(unix)]
fn reached_time_limit(child: u32) -> Option<u64> {
    const TICKS_PER_SECOND: u64 = 100;
    let limit = rustix::process::getrlimit(rustix::process::Resource::Cpu).current?;
    let stat = std::fs::read_to_string(format!("/proc/{child}/stat")).ok()?;
    // Its own time and its children's, each in the program and in the kernel: see proc_pid_stat(5).
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
    let ticks: u64 = times.flat_map(str::parse::<u64>).sum();
    // The kernel samples the time that it enforces, so on a busy machine the two differ.
    (ticks >= limit.saturating_mul(TICKS_PER_SECOND * 3 / 4)).then_some(limit)
}

#[cfg(not(unix))]
fn reached_time_limit(_: u32) -> Option<u64> {
    None
}

impl Exit {
    /// Whether a signal ended it, or a program that it ran.
    pub fn was_killed(&self) -> bool {
        let says_so = ["died due to signal", "signal terminated", "time limit exceeded", "Killed"]
            .iter()
            .any(|sign| self.log.contains(sign));
        // A shell adds 128 to the signal's number.
        self.status.code().is_none_or(|code| matches!(code, 137 | 152) || (code != 0 && says_so))
    }

    /// Whether it, or a program that it ran, was killed or could not allocate.
    pub fn ran_out_of_memory(&self) -> bool {
        #[cfg(unix)]
        let killed =
            std::os::unix::process::ExitStatusExt::signal(&self.status) == Some(libc::SIGKILL);
        #[cfg(not(unix))]
        let killed = false;
        const SIGNS: [&str; 8] = [
            "Killed",
            "fatal error: Killed signal terminated",
            "out of memory",
            "virtual memory exhausted",
            "Memory allocation failure",
            "terminate called after throwing an instance of 'std::bad_alloc'",
            "Catastrophic error: out of memory",
            "Error: out of memory",
        ];
        // A tool puts at most its own name first. What follows a file and line may be the user's text.
        let is_sign = |line: &str| {
            let is_tool = |name: &str| {
                name.starts_with(char::is_alphabetic) && !name.contains([':', '(', '"'])
            };
            let said = line
                .split_once(": ")
                .filter(|(name, _)| is_tool(name))
                .map_or(line, |(_, said)| said);
            SIGNS.iter().any(|sign| line.starts_with(sign) || said.starts_with(sign))
                || (line.starts_with("nvcc") && said.contains("died due to signal 9"))
        };
        let says_so = || self.log.lines().any(is_sign);
        !self.status.success() && (killed || self.status.code() == Some(137) || says_so())
    }
}

/// Kills every running child and its descendants: nvcc and gcc do not pass a signal on.
/// They share our process group, so that Ctrl-Z and a kill of the whole group reach them too.
pub fn kill_all() {
    #[cfg(unix)]
    signal_family(RUNNING.locked().clone(), rustix::process::Signal::KILL);
}

/// Asks a child and its descendants to end, giving each the chance to clean up.
pub fn terminate(#[cfg_attr(not(unix), allow(unused))] child: u32) {
    #[cfg(unix)]
    signal_family(vec![child], rustix::process::Signal::TERM);
}

#[cfg(unix)]
fn signal_family(mut found: Vec<u32>, signal: rustix::process::Signal) {
    use rustix::process::{Pid, Signal, kill_process};

    use super::files::{children, file_name};

    let send = |id: u32, signal| Pid::from_raw(id as i32).map(|id| kill_process(id, signal));
    let with_parent = |folder: &std::path::PathBuf| {
        let status = std::fs::read_to_string(folder.join("status")).ok()?;
        let parent: u32 = super::text::number_after(&status, "\nPPid:")?.parse().ok()?;
        Some((file_name(folder).parse::<u32>().ok()?, parent))
    };
    let mut family = Vec::new();
    while !found.is_empty() {
        // A stopped process starts no more children while we look for them.
        for &id in &found {
            _ = send(id, Signal::STOP);
        }
        family.append(&mut found);
        let all = children(Path::new("/proc"));
        let is_new = |(id, parent): &(u32, u32)| family.contains(parent) && !family.contains(id);
        found.extend(all.iter().filter_map(with_parent).filter(is_new).map(|(id, _)| id));
    }
    for signal in [signal, Signal::CONT] {
        for &id in &family {
            _ = send(id, signal);
        }
    }
}

/// The rustc of this build, for a small program of our own.
pub(crate) fn rustc(target: &Platform, env: &Env) -> Command {
    let mut rustc = Command::new(env.untracked("RUSTC").unwrap_or("rustc".as_ref()));
    rustc.args(["--edition=2021", "--cap-lints=allow", "--target", &target.triple]);
    rustc
}

/// Runs a quick query and returns what it printed, or why it failed.
pub fn ask(command: &mut Command) -> Result<String, String> {
    let output = command
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| cause.to_string())?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    match (output.status.success(), text.trim()) {
        (true, _) => Ok(text),
        (false, "") => Err(output.status.to_string()),
        (false, said) => Err(said.to_owned()),
    }
}
