//! The toolkits, compiler and driver of this machine.

use std::collections::BTreeSet;

use crate::arch::{CudaVersion, tables};
use crate::device::compat::Driver;
use crate::error::Result;
use crate::plan::link::{STUB_HELP, driver_library};
use crate::script::builder::Build;
use crate::sys::env::Env;
use crate::sys::files::{Scratch, write_if_changed};
use crate::sys::platform::Platform;
use crate::toolkit::gpus::LocalGpu;
use crate::toolkit::host::{self, HostCompiler};
use crate::toolkit::jetson::JetPack;
use crate::toolkit::{OLDEST, Toolkit, discover};

use super::{Findings, Level};

/// Lists every toolkit, and returns the one that a build would use.
pub fn toolkits(findings: &mut Findings, env: &Env) -> Option<Toolkit> {
    findings.area = "Toolkit";
    let requirement = crate::cli::commands::toolkit_requirement(env)
        .inspect_err(|error| findings.error(error))
        .unwrap_or_default();
    let winner =
        discover::find(env, requirement.as_ref()).inspect_err(|error| findings.error(error)).ok();
    let named = discover::named(env).and_then(|(name, nvcc)| Some((name, nvcc.ok()?)));
    let searched = discover::SearchPlace::ALL.into_iter().flat_map(|place| {
        place.search(env, requirement.as_ref()).into_iter().map(move |nvcc| (place.name(), nvcc))
    });
    let mut seen = BTreeSet::new();
    for (place, nvcc) in named.into_iter().chain(searched) {
        match Toolkit::open(&nvcc) {
            Ok(toolkit) if !seen.insert(toolkit.nvcc.clone()) => {}
            Ok(toolkit) => {
                let found = format!("CUDA {} at {}, from {place}", toolkit.version, nvcc.display());
                let is_used = winner.as_ref().is_some_and(|winner| winner.nvcc == toolkit.nvcc);
                let mixes = toolkit.check_parts().map_or(", and it mixes releases", |()| "");
                if is_used {
                    findings.ok(format!("{found}: builds use this one"))
                } else {
                    findings.note(format!("{found}: not used{mixes}"))
                }
            }
            Err(error) => findings.note(error.to_string()),
        }
    }
    for note in winner.iter().flat_map(|toolkit| &toolkit.note) {
        findings.note(note);
    }
    if winner.as_ref().is_some_and(|toolkit| toolkit.cuobjdump(env).is_none()) {
        findings.problem(
            "there is no cuobjdump, so builds are not checked with it",
            "install it beside nvcc; `cargo gpu-build toolkit install` includes it",
        );
    }
    winner
}

pub fn compiler(findings: &mut Findings, toolkit: &Toolkit, env: &Env) {
    findings.area = "Host compiler";
    let flags = toolkit.grammar.effective(&[], ".".as_ref(), env);
    let compiler = match HostCompiler::find(toolkit, &Platform::host(), env, &flags) {
        Ok(compiler) => compiler,
        Err(error) => return findings.error(&error),
    };
    let limit = host::limit(toolkit, compiler.kind)
        .map(|limit| format!("; CUDA {} takes up to {} {limit}", toolkit.release(), compiler.kind));
    findings.ok(format!("{compiler}{}", limit.unwrap_or_default()));
    if let Some(note) = &compiler.note {
        findings.note(note);
    }
    match trial(toolkit, env) {
        Ok(()) => findings.ok("a trial kernel compiles and verifies"),
        Err(error) => findings.error(&error.within("the trial compile failed")),
    }
}

fn trial(toolkit: &Toolkit, env: &Env) -> Result<()> {
    let scratch = Scratch::new(&env.temp_dir())?;
    let source = scratch.path().join("trial.cu");
    write_if_changed(
        &source,
        "#include <cmath>\nextern \"C\" __global__ void trial(float *p) { *p = 1; }\n",
    )?;
    let lowest = toolkit.archs.first().map_or("80".to_owned(), ToString::to_string);
    let exactly = format!("={}", toolkit.version);
    Build::new()
        .toolkit(&exactly)
        .archs(&lowest)
        .file(source)
        .try_compile_into("trial", scratch.path())
        .map(drop)
}

pub fn driver(findings: &mut Findings, toolkit: Option<&Toolkit>, present: &[LocalGpu], env: &Env) {
    if present.is_empty() && findings.all.last().is_none_or(|last| last.area != findings.area) {
        findings.note("no GPU is present (nvidia-smi lists none); building needs none");
    }
    for gpu in present {
        findings.ok(format!("{}, compute capability {}", gpu.name, gpu.capability));
    }
    let release = toolkit.map(Toolkit::release);
    if let Some(jetpack) = JetPack::here()
        && let Some(Err(objection)) = release.map(|release| jetpack.check(release))
    {
        findings.error(&objection);
    } else if let Some(driver) = present.first().and_then(|gpu| gpu.driver) {
        driver_against_toolkit(findings, driver, release);
    }
    if cfg!(unix) {
        library_to_link(findings, toolkit, env);
    }
}

fn driver_against_toolkit(findings: &mut Findings, driver: Driver, toolkit: Option<CudaVersion>) {
    // The newest release that the driver knows.
    let Some(known) = driver.release() else { return };
    let fix = if known.version < OLDEST {
        format!("update the driver: it predates CUDA {OLDEST}, the oldest that gpu-build drives")
    } else {
        format!("update the driver, or run `cargo gpu-build toolkit install {}`", known.version)
    };
    let row = tables::releases().iter().find(|release| Some(release.version) == toolkit);
    let has_newer_ptx = row.is_none_or(|row| row.ptx > known.ptx);
    match toolkit {
        Some(release) if release.major > known.version.major => {
            findings.problem(format!("driver {driver} cannot run code from CUDA {release}"), fix);
        }
        Some(release) if release > known.version && has_newer_ptx => {
            let detail =
                format!("driver {driver} runs CUDA {release}'s cubins, but cannot compile its PTX");
            findings.add(Level::Note, detail, Some(fix));
        }
        _ => {
            findings.ok(format!("driver {driver}, which compiles PTX up to CUDA {}", known.version))
        }
    }
}

fn library_to_link(findings: &mut Findings, toolkit: Option<&Toolkit>, env: &Env) {
    let folders =
        toolkit.map(|toolkit| toolkit.lib_dirs(&Platform::host(), env)).unwrap_or_default();
    match driver_library(&folders) {
        Some(folder) if folder.ends_with("stubs") => {
            findings
                .ok(format!("driver-API programs link against the stub in {}", folder.display()));
        }
        Some(folder) => findings.ok(format!("the driver library is in {}", folder.display())),
        None => findings.add(
            Level::Note,
            "there is no libcuda.so or stub; only `libs = [\"cuda\"]` needs one",
            Some(STUB_HELP.to_owned()),
        ),
    }
}
