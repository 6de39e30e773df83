//! Downloads with the user's own pip or conda, so that mirrors and proxies apply.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::arch::CudaVersion;
use crate::error::{Error, IoContext, Result};
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::sys::process::ask;
use crate::sys::{signal, url};
use crate::toolkit::installed;

use super::Exact;
use crate::cli::render;

const INSTALL_PIP: &str = if cfg!(windows) {
    "install Python with pip, for example with `winget install Python.Python.3.13`"
} else {
    "install pip, for example with `apt install python3-pip`"
};

/// The wheels of 12.x have no nvcc.
const FIRST_WHEEL: CudaVersion = CudaVersion::new(13, 0);
/// cuobjdump and nvdisasm have wheels from this release on; these read older output too.
const FIRST_TOOL_WHEEL: (CudaVersion, &str) = (CudaVersion::new(13, 2), "13.2.86");

/// A command that installs wheels into `into`, for `platform` if that may not be this machine's.
/// `Err` says what was wrong with each client that was found.
fn pip(
    into: &Path,
    release: CudaVersion,
    platform: Option<&Platform>,
    env: &Env,
) -> Result<Command, Vec<String>> {
    let forms: [(&str, &[&str]); 6] = [
        ("pip", &[]),
        ("pip3", &[]),
        ("python3", &["-m", "pip"]),
        ("python", &["-m", "pip"]),
        ("py", &["-m", "pip"]),
        ("uv", &["pip"]),
    ];
    let mut broken = Vec::new();
    for (name, words) in forms.into_iter().filter(|_| release >= FIRST_WHEEL) {
        let Some(program) = env.program(name) else { continue };
        let is_uv = name == "uv";
        // A shim outlives the Python that it stands for.
        if let Err(said) =
            ask(Command::new(&program).args(if is_uv { &[] } else { words }).arg("--version"))
        {
            broken.push(format!(
                "{} does not work: {}",
                program.display(),
                said.lines().last().unwrap_or_default()
            ));
            continue;
        }
        let mut command = Command::new(program);
        command.args(words).args(["install", "--only-binary=:all:", "--target"]).arg(into);
        if let Some(platform) = platform {
            command.args(platform_flags(platform, is_uv));
        }
        // `--target` touches no environment, so these guards of the user's do not apply.
        command.envs([
            ("PIP_REQUIRE_VIRTUALENV", "0"),
            ("PIP_USER", "0"),
            ("PIP_ROOT_USER_ACTION", "ignore"),
        ]);
        return Ok(command);
    }
    Err(broken)
}

/// What makes pip, or uv, take the wheels for `platform`.
fn platform_flags(platform: &Platform, is_uv: bool) -> Vec<String> {
    let processor = if platform.is_aarch64() { "aarch64" } else { "x86_64" };
    match (platform.is_msvc(), is_uv) {
        (true, true) => vec![format!("--python-platform={processor}-pc-windows-msvc")],
        (true, false) if platform.is_aarch64() => vec!["--platform=win_arm64".to_owned()],
        (true, false) => vec!["--platform=win_amd64".to_owned()],
        (false, true) => vec![format!("--python-platform={processor}-manylinux_2_28")],
        (false, false) => ["2014", "_2_27", "_2_28"]
            .map(|tag| format!("--platform=manylinux{tag}_{processor}"))
            .into(),
    }
}

/// The last resort, so its absence is the error.
fn conda(into: &Path, release: CudaVersion, broken: &[String], env: &Env) -> Result<Command> {
    let by_variable =
        || ["MAMBA_EXE", "CONDA_EXE"].into_iter().find_map(|name| env.program(env.path(name)?));
    let mut command = Command::new(
        ["micromamba", "mamba", "conda"]
            .into_iter()
            .find_map(|name| env.program(name))
            .or_else(by_variable)
            .ok_or_else(|| no_client(release, broken))?,
    );
    command
        .args(["create", "--yes", "--override-channels", "-c", "conda-forge", "-p"])
        .arg(into)
        .arg(format!("cuda-version={release}"));
    Ok(command)
}

fn no_client(release: CudaVersion, broken: &[String]) -> Error {
    let (needed, help) = if release >= FIRST_WHEEL {
        ("pip, or a conda client", INSTALL_PIP)
    } else {
        (
            "micromamba, mamba or conda, since its wheels have no nvcc",
            "install micromamba, or take CUDA 13.0, which needs only pip",
        )
    };
    let found = if broken.is_empty() { "none is on PATH".to_owned() } else { broken.join("; ") };
    Error::toolkit(format!("installing CUDA {release} needs {needed}; {found}")).help(help)
}

/// The command that puts a toolkit in `into`.
pub fn toolkit(
    release: CudaVersion,
    exact: Option<&Exact>,
    into: &Path,
    env: &Env,
) -> Result<Command> {
    let client = pip(into, release, None, env);
    if let Ok(mut pip) = client {
        let version = match exact {
            Some(Exact::Update(version)) => version.to_string(),
            None if release == installed::DEFAULT => "13.0.2".into(),
            _ => format!("{release}.*"),
        };
        if let Some(Exact::Nvcc(version)) = exact {
            pip.arg(format!("nvidia-cuda-nvcc=={version}"));
        }
        let tools = if release >= FIRST_TOOL_WHEEL.0 {
            format!("{release}.*")
        } else {
            FIRST_TOOL_WHEEL.1.to_owned()
        };
        pip.arg(format!("cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={version}"));
        pip.args(["cuobjdump", "nvdisasm"].map(|tool| format!("nvidia-cuda-{tool}=={tools}")));
        return Ok(pip);
    }
    let mut conda = conda(into, release, &client.err().unwrap_or_default(), env)?;
    if let Some(Exact::Update(_)) = exact {
        render::warning(format!("conda-forge is asked for its latest update of {release}"));
    }
    conda.arg(match exact {
        Some(Exact::Nvcc(version)) => format!("cuda-nvcc-impl={version}"),
        _ => "cuda-nvcc-impl".to_owned(),
    });
    conda.args(["cuda-nvcc-tools", "cuda-cuobjdump", "cuda-cudart-dev", "cuda-cudart-static"]);
    conda.args(cfg!(target_os = "linux").then_some("cuda-driver-dev"));
    Ok(conda)
}

/// The command that puts the runtime libraries for `platform` in `into`.
pub fn runtime(
    release: CudaVersion,
    platform: &Platform,
    into: &Path,
    env: &Env,
) -> Result<Command> {
    let subdir = match (platform.is_msvc(), platform.is_aarch64()) {
        (true, true) => "win-arm64",
        (true, false) => "win-64",
        (false, true) => "linux-aarch64",
        (false, false) => "linux-64",
    };
    let client = pip(into, release, Some(platform), env);
    if let Ok(mut pip) = client {
        pip.arg("--no-deps");
        pip.arg(format!("nvidia-cuda-runtime=={release}.*"));
        return Ok(pip);
    }
    let mut conda = conda(into, release, &client.err().unwrap_or_default(), env)?;
    let packages = ["cuda-cudart", "cuda-cudart-static", "cuda-cudart-dev"];
    conda.args(packages.map(|name| format!("{name}_{subdir}")));
    Ok(conda)
}

/// A command that installs wheels for `platform` into `into`.
pub fn pip_for(
    release: CudaVersion,
    platform: &Platform,
    into: &Path,
    env: &Env,
) -> Result<Command> {
    let other = Some(platform).filter(|_| !platform.triple.starts_with(std::env::consts::ARCH));
    pip(into, release, other, env).map_err(|broken| no_client(release, &broken))
}

/// The same for conda-forge's packages.
pub fn conda_for(
    release: CudaVersion,
    platform: &Platform,
    into: &Path,
    env: &Env,
) -> Result<Command> {
    let fault = || {
        Error::toolkit("this library comes from conda-forge, and no conda client is on PATH")
            .help("install micromamba")
    };
    let mut command = conda(into, release, &[], env).map_err(|_| fault())?;
    command.envs(platform.is_aarch64().then_some(("CONDA_SUBDIR", "linux-aarch64")));
    Ok(command)
}

/// Runs the client, and shows its output only if it fails.
pub fn run(mut client: Command, scratch: &Path) -> Result<()> {
    let program = PathBuf::from(client.get_program());
    let path = scratch.join("log");
    let log = fs::File::create(&path).cannot("create", &path)?;
    client
        .stdin(Stdio::null())
        .stdout(log.try_clone().cannot("create", &path)?)
        .stderr(log)
        .env("TMPDIR", scratch);
    let mut child = client.spawn().cannot("run", &program)?;
    let status = loop {
        if signal::check().is_err() {
            crate::sys::process::terminate(child.id());
        }
        match child.try_wait().cannot("run", &program)? {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(50)),
        }
    };
    signal::check()?;
    if status.success() {
        return Ok(());
    }
    let error = Error::io(format!(
        "{} could not install the packages ({status}); nothing was changed",
        program.display()
    ));
    Err(error
        .with_diagnostics(url::hide_secrets(&fs::read_to_string(&path).unwrap_or_default()))
        .help("check that the release exists, and that this client reaches its index"))
}
