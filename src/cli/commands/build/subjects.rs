//! What a build's verdicts are about: its final files, and the PTX and cubins that it embeds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::cli::judge::{Judge, Judged};
use crate::cli::render;
use crate::cli::unpack::Unpacker;
use crate::device::fatbin::{Image, Inventory, Module};
use crate::error::{Error, Result};
use crate::host_object::archive;
use crate::pipeline::report::{Artifact, Report, Restricted};
use crate::pipeline::verify::{Checker, difference, list as cuobjdump_images};
use crate::program::package::Package;
use crate::settings::Output;
use crate::sys::env::Env;
use crate::sys::files::file_name;
use crate::sys::text::join;
use crate::toolkit::Toolkit;

/// An executable or library that uses CUDA, or a set of PTX or cubin files.
pub struct Subject {
    pub package: String,
    pub judged: Judged,
    pub checker: Checker,
    /// Those of the modules in the file itself.
    shapes: Vec<Shape>,
}

/// A module's size and images, by which it is known again in a linked file.
type Shape = (u64, Vec<String>);

fn shapes(inventory: &Inventory) -> Vec<Shape> {
    let shape = |module: &Module| (module.size, module.images.iter().map(Image::name).collect());
    inventory.modules.iter().map(shape).collect()
}

/// `files` are Cargo's final files, each with its package's name. Those with device code come first.
pub fn find(
    judge: &Judge,
    files: &[(String, PathBuf)],
    reports: &[Report],
    env: &Env,
) -> Result<Vec<Subject>> {
    let toolkit =
        reports.iter().find_map(|report| Toolkit::open(&report.toolkit.as_ref()?.nvcc).ok());
    let cuobjdump = toolkit.and_then(|toolkit| toolkit.cuobjdump(env));
    let artifacts = reports.iter().flat_map(|report| &report.artifacts);
    let restricted = Vec::from_iter(artifacts.flat_map(|artifact| &artifact.restricted));
    let mut subjects = final_files(judge, files, &restricted, cuobjdump.as_deref())?;
    for report in reports {
        subjects.extend(lone_images(judge, report, &restricted)?);
    }
    subjects.sort_by_key(|subject| !subject.judged.has_code);
    Ok(subjects)
}

pub fn is_rlib(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rlib")
}

fn final_files(
    judge: &Judge,
    files: &[(String, PathBuf)],
    restricted: &[&Restricted],
    cuobjdump: Option<&Path>,
) -> Result<Vec<Subject>> {
    let mut subjects: Vec<Subject> = Vec::new();
    let (rlibs, others): (Vec<_>, Vec<_>) = files.iter().partition(|(_, path)| is_rlib(path));
    for (package, path) in others.into_iter().chain(rlibs) {
        // An rlib is only a step on the way to its package's other files, if one has device code.
        let covers = |other: &Subject| other.package == *package && other.judged.has_code;
        if is_rlib(path) && subjects.iter().any(covers) {
            continue;
        }
        if let Some(judged) = judge.files(&Package::of_file(path), restricted)?.pop() {
            let inventory = Inventory::read(path)?;
            subjects.push(Subject {
                package: package.clone(),
                judged: Judged { name: render::short(path), ..judged },
                checker: cross_check(path, &inventory, cuobjdump)?,
                shapes: shapes(&inventory),
            });
        }
    }
    Ok(subjects)
}

/// No reader can find lone PTX or cubins in a program, so they are judged where they were built.
/// Each group is a subject, in which the files of one source make a module.
fn lone_images(judge: &Judge, report: &Report, restricted: &[&Restricted]) -> Result<Vec<Subject>> {
    let mut groups: BTreeMap<&str, (Checker, BTreeMap<&str, Module>)> = BTreeMap::new();
    for artifact in &report.artifacts {
        if !matches!(artifact.output, Output::Ptx | Output::Cubin) {
            continue;
        }
        let mut inventory = Inventory::read(&artifact.path)?;
        Unpacker::new(vec![artifact.path.clone()]).complete(&mut inventory)?;
        let (_, modules) =
            groups.entry(&artifact.group).or_insert((artifact.checked_by, BTreeMap::new()));
        let module = modules.entry(without_target(file_name(&artifact.path))).or_default();
        module.images.extend(inventory.modules.into_iter().flat_map(|module| module.images));
    }
    let package = report.package.as_deref().unwrap_or_default();
    let mut subjects = Vec::new();
    for (group, (checker, modules)) in groups {
        let inventory = Inventory { modules: modules.into_values().collect(), placeholder: false };
        let judged = judge.code(format!("{package}::{group}"), inventory, restricted);
        subjects.push(Subject { package: package.to_owned(), judged, checker, shapes: Vec::new() });
    }
    Ok(subjects)
}

/// `saxpy`, for `saxpy.sm_90.cubin`.
fn without_target(name: &str) -> &str {
    let split = name.rsplit_once(".sm_").or_else(|| name.rsplit_once(".compute_"));
    split.map_or(name, |(stem, _)| stem)
}

/// Holds cuobjdump's view of a final file against ours.
fn cross_check(path: &Path, inventory: &Inventory, cuobjdump: Option<&Path>) -> Result<Checker> {
    let Some(Ok(theirs)) = cuobjdump.map(|tool| cuobjdump_images(tool, path)) else {
        return Ok(Checker::Reader);
    };
    let ours = Vec::from_iter(inventory.targets());
    match difference(&theirs, &ours).as_slice() {
        // It cannot see a fatbin outside NVIDIA's section.
        [] if theirs.len() < ours.len() || ours.is_empty() => Ok(Checker::Reader),
        [] => Ok(Checker::Cuobjdump),
        extra => {
            let extra = join(extra.iter().map(|(kind, arch)| format!("{kind} {arch}")), ", ");
            Err(Error::verify(format!(
                "cuobjdump finds images in {} that gpu-build does not: {extra}",
                path.display()
            ))
            .help("update gpu-build"))
        }
    }
}

pub fn has_static_library(report: &Report) -> bool {
    report.artifacts.iter().any(|artifact| artifact.output == Output::StaticLib)
}

/// Says which static libraries left no device code in any final file.
pub fn dropped_libraries(reports: &[Report], subjects: &[Subject]) -> Vec<String> {
    let linked = Vec::from_iter(subjects.iter().flat_map(|subject| &subject.shapes));
    let explain = |artifact: &Artifact| {
        let inventory = Inventory::read(&artifact.path).ok()?;
        let has_kernels = !inventory.modules.is_empty();
        if !has_kernels || shapes(&inventory).iter().any(|shape| linked.contains(&shape)) {
            return None;
        }
        let name = file_name(&artifact.path);
        let bytes = std::fs::read(&artifact.path).ok()?;
        let has_code = |member: &String| {
            inventory.modules.iter().any(|module| module.member.as_ref() == Some(member))
        };
        // Nothing shows whether an object with only host code was linked.
        Some(if archive::members(&bytes).ok()?.iter().all(|(member, _)| has_code(member)) {
            format!(
                "the linker dropped {name}, since no Rust code names its crate, or `keep-unused` \
                 is off and none calls a function in it"
            )
        } else {
            format!(
                "the device code of {name} is not linked. That takes Rust code that names its \
                 crate and, with `keep-unused` off, a call into each source that has kernels"
            )
        })
    };
    let artifacts = reports.iter().flat_map(|report| &report.artifacts);
    artifacts.filter(|artifact| artifact.output == Output::StaticLib).filter_map(explain).collect()
}
