//! `toolkit`: installs, lists and removes toolkits, each change by one rename.

mod clients;
mod extras;
mod links;
mod needed;
mod runtime;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

use crate::arch::CudaVersion;
use crate::error::{Error, IoContext, Result};
use crate::sys::env::Env;
use crate::sys::files::{Scratch, children, file_name, resolve, write_if_changed};
use crate::sys::platform::Platform;
use crate::sys::signal;
use crate::sys::text::join;
use crate::toolkit::components::Component;
use crate::toolkit::glibc::GlibcConflict;
use crate::toolkit::jetson::JetPack;
use crate::toolkit::layout::nvcc_under;
use crate::toolkit::{OLDEST, Toolkit, discover, installed};
use semver::{Op, Version, VersionReq};
use serde_json::{Value, json};

use crate::cli::facade::Facade;
use crate::cli::render::{self, Table};
use crate::cli::{Status, args};

pub use links::add_usual_links;

const LICENCE: &str =
    "CUDA is NVIDIA's software, under its own licence: https://docs.nvidia.com/cuda/eula/";

pub fn run(args: &args::Toolkit, env: &Env) -> Result<Status> {
    let folder = installed::folder(env).ok_or_else(|| {
        Error::config("there is no home folder for toolkits").help("set GPU_BUILD_HOME")
    })?;
    match args {
        args::Toolkit::Install { version, target, with, runtime_only: true } => {
            let platform = target.as_deref().map_or_else(Platform::host, Platform::new);
            let (release, _) = choose(version.as_deref(), &platform, env)?;
            runtime::install(release, &platform, with, &folder, env)?
        }
        args::Toolkit::Install { version, target, with, .. } => {
            install(version.as_deref(), target.as_deref(), with, &folder, env)?
        }
        args::Toolkit::List { json } => list(*json, env),
        args::Toolkit::Remove { version } => remove(version.parse()?, &folder, env)?,
    }
    Ok(Status::Fine)
}

/// What a version's third number names.
#[derive(Clone, Debug)]
enum Exact {
    /// An update of the release, as in 13.0.2.
    Update(Version),
    /// nvcc's build, as in 13.0.88: what `toolkit list` prints and the manifest's `toolkit` pins.
    Nvcc(Version),
}

/// The release, and the exact version if one was given.
fn choose(
    version: Option<&str>,
    platform: &Platform,
    env: &Env,
) -> Result<(CudaVersion, Option<Exact>)> {
    let parse = |text: &str| {
        let is_plain = text.chars().all(|c| c.is_ascii_digit() || c == '.');
        let requirement = VersionReq::parse(&format!("{}{text}", if is_plain { "=" } else { "" }));
        requirement.map_err(|_| {
            Error::config(format!("`{text}` is not a CUDA release")).help("write it like 13.0")
        })
    };
    let requirement = match version {
        Some(text) => Some(parse(text)?),
        None => super::toolkit_requirement(env)?,
    };
    let release = installed::choose(env, requirement.as_ref()).ok_or_else(|| {
        let wanted = version.map_or(join(&requirement, ""), str::to_owned);
        Error::config(format!(
            "no release matches {wanted}; gpu-build needs CUDA {OLDEST} or later"
        ))
        .help("name one, as in `toolkit install 13.0`")
    })?;
    let release = released_for(platform, release, requirement.as_ref())?;
    let comparators = requirement.iter().flat_map(|requirement| &requirement.comparators);
    let exact = comparators.filter(|comparator| comparator.op == Op::Exact).find_map(|pin| {
        let version = Version::new(pin.major, pin.minor?, pin.patch?);
        Some(if version.patch < 10 { Exact::Update(version) } else { Exact::Nvcc(version) })
    });
    Ok((release, exact))
}

/// `release`, or a later one that `requirement` admits if `platform` came after it.
fn released_for(
    platform: &Platform,
    release: CudaVersion,
    requirement: Option<&VersionReq>,
) -> Result<CudaVersion> {
    const FIRST: CudaVersion = CudaVersion::new(13, 4);
    if release >= FIRST || !(platform.is_msvc() && platform.is_aarch64()) {
        return Ok(release);
    }
    let fact = format!("Windows on Arm needs CUDA {FIRST} or later");
    let first = Version::new(FIRST.major.into(), FIRST.minor.into(), 0);
    if requirement.is_some_and(|wanted| !wanted.matches(&first)) {
        return Err(Error::config(format!("there is no CUDA {release} to install: {fact}"))
            .help(format!("name it, as in `toolkit install {FIRST}`")));
    }
    render::status("Note", fact);
    Ok(FIRST)
}

fn install(
    version: Option<&str>,
    target: Option<&str>,
    with: &[Component],
    folder: &Path,
    env: &Env,
) -> Result<()> {
    let platform = target.map_or_else(Platform::host, Platform::new);
    let (release, exact) = choose(version, &platform, env)?;
    let with = Vec::from_iter(needed::components()?.into_iter().chain(with.iter().copied()));
    explain_limits(release, env);
    let home = folder.join(release.to_string());
    let _signals = signal::DeferSignals::start();
    let is_new = nvcc_under(&home).is_none();
    if is_new {
        download(release, exact.as_ref(), &home, folder, env)?;
        touch(folder)?;
    }
    let toolkit = Toolkit::open(&nvcc_under(&home).unwrap_or(home))?;
    let there = format!("CUDA {release} is installed already, with nvcc {}", toolkit.version);
    let help = format!("to replace it, run `cargo gpu-build toolkit remove {release}` first");
    match exact {
        Some(Exact::Nvcc(wanted)) if wanted != toolkit.version => {
            return Err(Error::toolkit(format!("{there}, not {wanted}")).help(help));
        }
        Some(Exact::Update(wanted)) if !is_new => {
            render::warning(format!("{there}, which may not be that of {wanted}; {help}"))
        }
        _ => {}
    }
    if target.is_some() {
        add_runtime(&toolkit, &platform, folder, env)?;
    }
    extras::add(&with, &toolkit, &platform, folder, env)?;
    add_usual_links(&toolkit, env)?;
    Facade::refresh(&toolkit, env)?;
    render::status(
        "Installed",
        format!("CUDA {} in {}", toolkit.version, toolkit.root().display()),
    );
    note_if_unused(release, env);
    Ok(())
}

/// Makes `home`, a new folder in `folder`.
fn download(
    release: CudaVersion,
    exact: Option<&Exact>,
    home: &Path,
    folder: &Path,
    env: &Env,
) -> Result<()> {
    render::status("Installing", format!("CUDA {release}. {LICENCE}"));
    // It is complete and tested before it gets its name, so a second install can run beside it.
    let scratch = Scratch::new(folder)?;
    let staged = scratch.path().join("toolkit");
    clients::run(clients::toolkit(release, exact, &staged, env)?, scratch.path())?;
    let nvcc = nvcc_under(&staged)
        .ok_or_else(|| Error::io(format!("the packages for CUDA {release} hold no nvcc")))?;
    Toolkit::open(&nvcc)?.check_parts()?;
    if nvcc_under(home).is_none() && home.exists() {
        fs::rename(home, scratch.path().join("broken")).cannot("replace", home)?;
    }
    publish(&staged, home)
}

/// Says so if builds here would still take another toolkit.
fn note_if_unused(release: CudaVersion, env: &Env) {
    let requirement = super::toolkit_requirement(env).unwrap_or_default();
    let Ok(used) = discover::find(env, requirement.as_ref()) else { return };
    if used.release() == release {
        return;
    }
    let how = match discover::named(env) {
        Some((variable, _)) => format!("unset {variable}"),
        None => format!("set `toolkit = \"~{release}\"` or GPU_BUILD_TOOLKIT=~{release}"),
    };
    render::status(
        "Note",
        format!("builds here still use CUDA {}; to use this one, {how}", used.release()),
    );
}

/// Says, before the download, what on this machine bears on the choice of `release`.
fn explain_limits(release: CudaVersion, env: &Env) {
    if let Some(jetpack) = JetPack::here().filter(|jetpack| !jetpack.runs(release)) {
        render::warning(format!(
            "code from CUDA {release} will not run here: {}",
            jetpack.advice()
        ));
    }
    let Some(conflict) = GlibcConflict::of_host_compiler(env) else { return };
    if release < conflict.fixed_in {
        render::warning(conflict.advice(release));
    } else if release == conflict.fixed_in && release != installed::DEFAULT {
        render::status("Note", format!("{conflict} and later need CUDA {release} or later"));
    }
}

/// Renames a finished folder into place. Losing the race to an equal one is fine.
fn publish(staged: &Path, home: &Path) -> Result<()> {
    fs::rename(staged, home)
        .or_else(|cause| if home.is_dir() { Ok(()) } else { Err(cause) })
        .cannot("create", home)
}

fn touch(folder: &Path) -> Result<()> {
    write_if_changed(&installed::stamp(folder), format!("{:?}\n", SystemTime::now()))
}

/// Puts another processor's runtime libraries in `cross/<processor>/lib`.
fn add_runtime(toolkit: &Toolkit, platform: &Platform, folder: &Path, env: &Env) -> Result<()> {
    if let Some(why) = platform
        .no_host_code()
        .or(platform.is_msvc().then_some("nvcc does not cross-compile to Windows"))
    {
        return Err(Error::config(format!(
            "there is no CUDA runtime to install for {}: {why}",
            platform.triple
        )));
    }
    if toolkit
        .lib_dirs(platform, env)
        .iter()
        .any(|folder| folder.join("libcudart_static.a").is_file())
    {
        return Ok(());
    }
    let release = toolkit.release();
    let scratch = Scratch::new(folder)?;
    let processor = if platform.is_aarch64() { "aarch64" } else { "x86_64" };
    let staged = scratch.path().join("runtime");
    let command = clients::runtime(release, platform, &staged, env)?;
    render::status("Installing", format!("the CUDA {release} runtime for {processor}. {LICENCE}"));
    clients::run(command, scratch.path())?;
    let mut libraries = ["nvidia", "targets"]
        .iter()
        .flat_map(|top| children(&staged.join(top)))
        .map(|folder| folder.join("lib"));
    let libraries = libraries.find(|folder| folder.join("libcudart_static.a").is_file());
    let libraries =
        libraries.ok_or_else(|| Error::io("the runtime's packages hold no libcudart_static.a"))?;
    let home = toolkit.root().join("cross").join(processor);
    fs::create_dir_all(&home).cannot("create", &home)?;
    publish(&libraries, &home.join("lib"))?;
    touch(folder)
}

fn list(json: bool, env: &Env) {
    let toolkits = installed::list(env, None);
    let version = |nvcc: &Path| Toolkit::open(nvcc).ok().map(|toolkit| toolkit.version.to_string());
    let runtimes = installed::runtimes(env);
    if json {
        let one = |t: &installed::InstalledToolkit| {
            json!({
                "release": t.release.to_string(),
                "version": version(&t.nvcc),
                "nvcc": t.nvcc.to_string_lossy(),
            })
        };
        let runtime = |runtime: &installed::InstalledRuntime| {
            json!({
                "release": runtime.release.to_string(),
                "target": file_name(&runtime.root),
                "path": runtime.root.to_string_lossy(),
            })
        };
        render::json(&json!({
            "toolkits": toolkits.iter().map(one).collect::<Value>(),
            "runtimes": runtimes.iter().map(runtime).collect::<Value>(),
        }));
        return;
    }
    if toolkits.is_empty() {
        anstream::println!(
            "No toolkit is installed; `cargo gpu-build toolkit install` gets CUDA {}.",
            installed::default_here(env)
        );
    } else {
        let mut table = Table::new(["release", "version", "nvcc"]);
        for toolkit in &toolkits {
            table.row([
                toolkit.release.to_string(),
                version(&toolkit.nvcc).unwrap_or("broken".into()),
                toolkit.nvcc.display().to_string(),
            ]);
        }
        table.print();
    }
    for runtime in runtimes {
        anstream::println!(
            "The CUDA {} runtime alone is in {}.",
            runtime.release,
            runtime.root.display()
        );
    }
}

fn remove(release: CudaVersion, folder: &Path, env: &Env) -> Result<()> {
    let mut homes = Vec::from(
        [folder.to_owned(), installed::runtimes_folder(folder)]
            .map(|top| top.join(release.to_string())),
    );
    homes.retain(|home| home.exists());
    if homes.is_empty() {
        let toolkits = installed::list(env, None).into_iter().map(|toolkit| toolkit.release);
        let runtimes = installed::runtimes(env).into_iter().map(|runtime| runtime.release);
        let others = join(BTreeSet::from_iter(toolkits.chain(runtimes)), ", ");
        return Err(Error::config(format!("CUDA {release} is not installed")).help(
            if others.is_empty() { "none is".to_owned() } else { format!("installed: {others}") },
        ));
    }
    // The rename takes it away at once; the slow deletion comes after.
    for home in homes {
        Facade::remove_for(&resolve(&home), env)?;
        let scratch = Scratch::new(home.parent().unwrap_or(folder))?;
        fs::rename(&home, scratch.path().join("removed")).cannot("remove", &home)?;
    }
    render::status("Removed", format!("CUDA {release}"));
    touch(folder)
}
