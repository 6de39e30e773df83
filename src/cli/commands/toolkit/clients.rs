//! Downloads with the user's own pip or conda, so that mirrors and proxies apply.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::error::IoContext;
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::sys::process::ask;
use crate::sys::signal;
use crate::toolkit::installed;
use crate::{CudaVersion, Error, Result};

use super::Exact;
use crate::cli::render;

/// The wheels of 12.x have no nvcc.
const FIRST_WHEEL: CudaVersion = CudaVersion::new(13, 0);
/// cuobjdump and nvdisasm have wheels from this release on; these read older output too.
const FIRST_TOOL_WHEEL: (CudaVersion, &str) = (CudaVersion::new(13, 2), "13.2.86");

/// `None` if there is no pip, or if it cannot install `release`.
fn pip(into: &Path, release: CudaVersion, env: &Env) -> Option<Command> {
    if release < FIRST_WHEEL {
        return None;
    }
    let forms: [(&str, &[&str]); 5] = [
        ("pip", &[]),
        ("pip3", &[]),
        ("python3", &["-m", "pip"]),
        ("python", &["-m", "pip"]),
        ("uv", &["pip"]),
    ];
    forms.into_iter().find_map(|(name, words)| {
        let program = env.program(name)?;
        if name.starts_with("python") {
            ask(Command::new(&program).args(words).arg("--version")).ok()?;
        }
        let mut command = Command::new(program);
        command.args(words).args(["install", "--only-binary=:all:", "--target"]).arg(into);
        // `--target` touches no environment, so these guards of the user's do not apply.
        command
            .env("PIP_REQUIRE_VIRTUALENV", "0")
            .env("PIP_USER", "0")
            .env("PIP_ROOT_USER_ACTION", "ignore");
        Some(command)
    })
}

/// The last resort, so its absence is the error.
fn conda(into: &Path, release: CudaVersion, env: &Env) -> Result<Command> {
    let by_variable =
        || ["MAMBA_EXE", "CONDA_EXE"].into_iter().find_map(|name| env.program(env.path(name)?));
    let mut command = Command::new(
        ["micromamba", "mamba", "conda"]
            .into_iter()
            .find_map(|name| env.program(name))
            .or_else(by_variable)
            .ok_or_else(|| no_client(release))?,
    );
    command
        .args(["create", "--yes", "--override-channels", "-c", "conda-forge", "-p"])
        .arg(into)
        .arg(format!("cuda-version={release}"));
    Ok(command)
}

fn no_client(release: CudaVersion) -> Error {
    let (needed, help) = match release >= FIRST_WHEEL {
        true => {
            ("pip, or a conda client", "install pip, for example with `apt install python3-pip`")
        }
        false => (
            "micromamba, mamba or conda, since its wheels have no nvcc",
            "install micromamba, or take CUDA 13.0, which needs only pip",
        ),
    };
    Error::toolkit(format!("installing CUDA {release} needs {needed}; none is on PATH")).help(help)
}

/// The command that puts a toolkit in `into`.
pub fn toolkit(
    release: CudaVersion,
    exact: Option<&Exact>,
    into: &Path,
    env: &Env,
) -> Result<Command> {
    if let Some(mut pip) = pip(into, release, env) {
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
    let mut conda = conda(into, release, env)?;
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
    let (processor, subdir) =
        if platform.is_aarch64() { ("aarch64", "aarch64") } else { ("x86_64", "64") };
    if let Some(mut pip) = pip(into, release, env) {
        pip.arg("--no-deps").arg(format!("--platform=manylinux2014_{processor}"));
        pip.arg(format!("nvidia-cuda-runtime=={release}.*"));
        return Ok(pip);
    }
    let mut conda = conda(into, release, env)?;
    let packages = ["cuda-cudart", "cuda-cudart-static", "cuda-cudart-dev"];
    conda.args(packages.map(|name| format!("{name}_linux-{subdir}")));
    Ok(conda)
}

/// Runs the client, and shows its output only if it fails.
pub fn run(mut client: Command, scratch: &Path) -> Result<()> {
    let (program, path) = (PathBuf::from(client.get_program()), scratch.join("log"));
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
        .with_diagnostics(fs::read_to_string(&path).unwrap_or_default())
        .help("check that the release exists, and that this client reaches its index"))
}
