//! The profilers on `PATH`, and whether they support a GPU.

use std::path::PathBuf;
use std::process::Command;

use crate::arch::{Capability, Gpu, tables};
use crate::sys::env::Env;
use crate::sys::files::{file_name, resolve};
use crate::sys::process::ask;
use crate::sys::text::{number_after, rows};

use super::Findings;

/// The older name is still what many guides tell people to type.
const NSIGHT_COMPUTE: [&str; 2] = ["ncu", "nv-nsight-cu-cli"];
const OLD_PROFILERS: &str = "nvprof or Visual Profiler (CUDA 12.9 is the last toolkit with them)";
const COMMAND: &str =
    "ncu --target-processes all --set full --import-source yes -o profile cargo run --release";
/// It goes before `COMMAND`, in PowerShell or in a Unix shell.
const WITH_LINEINFO: &str =
    if cfg!(windows) { "$env:GPU_BUILD_LINEINFO = 1;" } else { "GPU_BUILD_LINEINFO=1" };

/// A year and a release in it, as in 2019.5.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Version(u32, u32);

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim_end_matches('?').split('.').map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??))
    }
}

struct Installed {
    path: PathBuf,
    version: Option<Version>,
    /// Whether typing its name runs it.
    is_first: bool,
}

impl std::fmt::Display for Installed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let version =
            self.version.map_or("of unknown version".to_owned(), |Version(year, release)| {
                format!("{year}.{release}")
            });
        write!(f, "Nsight Compute {version} at {}", self.path.display())
    }
}

pub fn check(findings: &mut Findings, gpus: &[Gpu], env: &Env) {
    findings.area = "Profilers";
    let mut found: Vec<Installed> = Vec::new();
    for (index, path) in
        NSIGHT_COMPUTE.iter().flat_map(|name| env.programs(name).into_iter().enumerate())
    {
        if !found.iter().any(|other| resolve(&other.path) == resolve(&path)) {
            let banner = ask(Command::new(&path).arg("--version")).unwrap_or_else(|said| said);
            found.push(Installed {
                version: number_after(&banner, "Version").and_then(Version::parse),
                path,
                is_first: index == 0,
            });
        }
    }
    for ncu in &found {
        findings.ok(format!("{ncu}{}", if ncu.is_first { "" } else { ", behind another on PATH" }));
    }
    if found.is_empty() {
        findings.note("Nsight Compute (ncu) is not on PATH");
    }
    for (program, name) in
        [("nsys", "Nsight Systems"), ("nvprof", "nvprof"), ("nvvp", "Visual Profiler")]
    {
        if let Some(path) = env.program(program) {
            findings.ok(format!("{name} at {}", path.display()));
        }
    }
    for gpu in gpus {
        suit(findings, gpu, &found);
    }
    findings.note(format!(
        "to profile with source lines, build with `cargo gpu-build --lineinfo --release`, then \
         run\n{WITH_LINEINFO} {COMMAND}"
    ));
}

fn suit(findings: &mut Findings, gpu: &Gpu, found: &[Installed]) {
    let capability = gpu.capability();
    let generation = tables::chip(capability).map_or("this generation", |chip| chip.generation);
    let row = rows(include_str!("../../../arch/data/nsight-compute.tsv"))
        .find(|row| row[0].parse().ok() == Some(capability));
    let Some([_, first, last]) = row.as_deref() else {
        return findings.note(if capability < Capability::new(6, 0) {
            format!("no Nsight Compute supports {gpu} ({generation}); use {OLD_PROFILERS}")
        } else {
            format!("which Nsight Compute supports {gpu} is unconfirmed; try the newest")
        });
    };
    let from =
        first.strip_suffix('?').map_or(first.to_string(), |first| format!("{first} (unconfirmed)"));
    let (rule, fix) = match Version::parse(last) {
        Some(_) => (
            format!(
                "support for {gpu} ({generation}) began with Nsight Compute {from} and ended with \
                 {last}"
            ),
            format!("use Nsight Compute {last}, or {OLD_PROFILERS}"),
        ),
        None => (
            format!("{gpu} needs Nsight Compute {from} or later"),
            format!("install Nsight Compute {from} or later, and put it first on PATH"),
        ),
    };
    let fits = |ncu: &&Installed| {
        ncu.version.is_some_and(|version| {
            Version::parse(first) <= Some(version)
                && Version::parse(last).is_none_or(|last| version <= last)
        })
    };
    let refusing: Vec<&Installed> =
        found.iter().filter(|ncu| ncu.is_first && ncu.version.is_some() && !fits(ncu)).collect();
    let fix = found
        .iter()
        .find(fits)
        .map_or(fix, |ncu| format!("run {ncu}, or put its folder first on PATH"));
    for ncu in &refusing {
        findings.problem(
            format!(
                "the {} first on PATH is {ncu}, and it refuses this GPU: {rule}",
                file_name(&ncu.path)
            ),
            &fix,
        );
    }
    match (refusing.is_empty(), found.iter().any(|ncu| fits(&ncu))) {
        (true, true) => findings.ok(rule),
        (true, false) => findings.add(super::Level::Note, rule, Some(fix)),
        _ => {}
    }
}
