//! Runs Cargo, and collects what it and its build scripts made.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{ChildStderr, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use cargo_metadata::{
    Artifact, BuildScript, CargoOpt, Message, Metadata, MetadataCommand, PackageId,
};

use crate::error::{Error, IoContext, Result};
use crate::script::handover::{
    FOLDER, PROGRESS_VARIABLE, REPORT_FILE, REPORT_VARIABLE, USAGE_FAULT,
};
use crate::sys::env::Env;
use crate::sys::files::Scratch;
use crate::sys::signal;

use crate::cli::Status;
use crate::cli::progress::Progress;

/// The result of `cargo build`.
pub struct Built {
    pub status: Status,
    pub scripts: Vec<ScriptRun>,
    /// The workspace's executables and libraries, with their packages' names.
    pub files: Vec<(String, PathBuf)>,
    /// Where any build script has told the linker to look for libraries.
    pub library_folders: Vec<PathBuf>,
}

/// A build script that used gpu-build.
pub struct ScriptRun {
    pub package: PackageId,
    /// Our folder in its `OUT_DIR`.
    pub folder: PathBuf,
    /// Whether Cargo found it up to date.
    pub is_fresh: bool,
}

/// The value of one of Cargo's flags.
pub fn flag(flags: &[OsString], name: &str) -> Option<OsString> {
    flags.iter().enumerate().find_map(|(index, flag)| match flag.to_str()?.strip_prefix(name)? {
        "" => flags.get(index + 1).cloned(),
        rest => rest.strip_prefix('=').map(OsString::from),
    })
}

pub fn metadata(flags: &[OsString]) -> Result<Metadata> {
    let mut command = MetadataCommand::new();
    if let Some(path) = flag(flags, "--manifest-path") {
        command.manifest_path(path);
    }
    ask(command.no_deps())
}

/// The workspace's packages, and all that any of their features depend on.
pub fn dependency_graph(manifest: Option<&Path>) -> Result<Metadata> {
    let mut command = MetadataCommand::new();
    if let Some(path) = manifest {
        command.manifest_path(path);
    }
    ask(command.features(CargoOpt::AllFeatures))
}

fn ask(command: &MetadataCommand) -> Result<Metadata> {
    command.exec().map_err(|cause| match cause {
        cargo_metadata::Error::CargoMetadata { stderr } => {
            let error = Error::config(stderr.trim().trim_start_matches("error: "));
            if stderr.contains("could not find `Cargo.toml`") {
                error.help(
                    "`cargo gpu-build init` makes a package, and `cargo gpu-build compile` needs \
                     none",
                )
            } else {
                error
            }
        }
        other => Error::config(other.to_string()),
    })
}

pub fn command(env: &Env) -> Command {
    Command::new(env.untracked("CARGO").unwrap_or("cargo".as_ref()))
}

/// `command` is Cargo, with its verb and our variables set; `folder` takes temporary files.
/// With `until`, Cargo is stopped once that package's build script has run.
pub fn run(
    mut command: Command,
    flags: &[OsString],
    workspace: &Metadata,
    folder: &Path,
    until: Option<&PackageId>,
) -> Result<Built> {
    let _signals = signal::DeferSignals::start();
    let scratch = Scratch::new(folder)?;
    let events = scratch.path().join("progress");
    // The file system's own clock, which the reports' times are compared with.
    let started = File::create(&events)
        .and_then(|file| file.metadata()?.modified())
        .cannot("create", &events)?;
    command
        .arg("--message-format=json-render-diagnostics")
        .args(flags)
        .env(PROGRESS_VARIABLE, &events);
    if flags.iter().any(|flag| flag == "--offline" || flag == "--frozen") {
        command.env("CARGO_NET_OFFLINE", "true");
    }
    if std::io::stderr().is_terminal() {
        capture_stderr(&mut command);
    }
    let mut cargo = command.stdout(Stdio::piped()).spawn().cannot("run", Path::new("cargo"))?;
    let stdout = cargo.stdout.take();
    let stderr = cargo.stderr.take();
    let id = cargo.id();

    let progress = Progress::new();
    let ended = AtomicBool::new(false);
    let mut built = Built {
        status: Status::Fine,
        scripts: Vec::new(),
        files: Vec::new(),
        library_folders: Vec::new(),
    };
    let mut is_stopped = false;
    std::thread::scope(|scope| {
        if let Some(stderr) = stderr {
            scope.spawn(|| relay(stderr, &progress));
        }
        let follower = scope.spawn(|| follow(&events, &progress, &ended, id));
        let messages =
            stdout.into_iter().flat_map(|out| Message::parse_stream(BufReader::new(out)));
        for message in messages.map_while(Result::ok) {
            match message {
                Message::BuildScriptExecuted(script) => {
                    if until == Some(&script.package_id) {
                        is_stopped = true;
                        crate::sys::process::terminate(id);
                    }
                    built.library_folders.extend(script.linked_paths.iter().map(|path| {
                        PathBuf::from(
                            path.as_str().strip_prefix("native=").unwrap_or(path.as_str()),
                        )
                    }));
                    if uses_gpu_build(&script) {
                        built.scripts.extend(script_run(script, started));
                    }
                }
                Message::CompilerArtifact(artifact) => {
                    built.files.extend(final_files(&artifact, workspace))
                }
                _ => {}
            }
        }
        ended.store(true, Ordering::Relaxed);
        follower.thread().unpark();
    });
    progress.finish();
    built.status = match cargo.wait().cannot("run", Path::new("cargo"))?.code() {
        Some(0) => Status::Fine,
        _ if is_stopped => Status::Fine,
        // Cargo's own status for a flag that it does not know.
        Some(1) => Status::Usage,
        _ if has_usage_fault(&events) => Status::Usage,
        _ => Status::Failed,
    };
    Ok(built)
}

/// Has Cargo's lines pass through us, so that they do not tear the progress bar.
fn capture_stderr(command: &mut Command) {
    command.stderr(Stdio::piped()).env("CARGO_TERM_PROGRESS_WHEN", "never");
    let has_color =
        anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
    if has_color && std::env::var_os("CARGO_TERM_COLOR").is_none() {
        command.env("CARGO_TERM_COLOR", "always");
    }
}

fn relay(stderr: ChildStderr, progress: &Progress) {
    for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
        progress.pause(|| eprintln!("{}", String::from_utf8_lossy(&line)));
    }
}

fn uses_gpu_build(script: &BuildScript) -> bool {
    script.env.iter().any(|(name, _)| name == REPORT_VARIABLE)
}

/// `None` if the script left no report. `started` is when Cargo did.
fn script_run(script: BuildScript, started: SystemTime) -> Option<ScriptRun> {
    let folder = script.out_dir.as_std_path().join(FOLDER);
    let written = fs::metadata(folder.join(REPORT_FILE)).ok()?.modified().ok()?;
    Some(ScriptRun { package: script.package_id, folder, is_fresh: written < started })
}

/// The executable and libraries of a workspace package's target, each with the package's name.
fn final_files(artifact: &Artifact, workspace: &Metadata) -> Vec<(String, PathBuf)> {
    if artifact.target.is_custom_build() {
        return Vec::new();
    }
    let Some(package) = workspace.packages.iter().find(|package| package.id == artifact.package_id)
    else {
        return Vec::new();
    };
    let libraries = artifact
        .filenames
        .iter()
        .filter(|file| matches!(file.extension(), Some("rlib" | "so" | "a" | "dll" | "lib")));
    let files = artifact.executable.iter().chain(libraries);
    files.map(|file| (package.name.to_string(), file.clone().into())).collect()
}

/// Whether a build script has said that its settings are at fault.
fn has_usage_fault(events: &Path) -> bool {
    fs::read_to_string(events).is_ok_and(|text| text.lines().any(|line| line == USAGE_FAULT))
}

/// Shows the steps that the build scripts announce, and passes a signal on to Cargo.
fn follow(events: &Path, progress: &Progress, ended: &AtomicBool, cargo: u32) {
    let Ok(mut events) = File::open(events).map(BufReader::new) else { return };
    let mut line = String::new();
    let mut forwarded = false;
    while !ended.load(Ordering::Relaxed) {
        while events.read_line(&mut line).is_ok() && line.ends_with('\n') {
            if let [done, total, step] = line.trim_end().splitn(3, '\t').collect::<Vec<_>>()[..] {
                progress.show(done.parse().unwrap_or(0), total.parse().unwrap_or(0), step);
            }
            line.clear();
        }
        if signal::check().is_err() && !forwarded {
            forwarded = true;
            crate::sys::process::terminate(cargo);
        }
        std::thread::park_timeout(Duration::from_millis(100));
    }
}
