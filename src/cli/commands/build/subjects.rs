//! What a build's verdicts are about: its final files, and the PTX and cubins that it embeds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::cli::render;
use crate::cli::unpack::Unpacker;
use crate::device::fatbin::{Image, Inventory, Module};
use crate::error::{Error, Result};
use crate::pipeline::report::Report;
use crate::pipeline::verify::{Checker, difference, list as cuobjdump_images};
use crate::settings::Output;
use crate::sys::env::Env;
use crate::sys::files::file_name;
use crate::sys::text::join;
use crate::toolkit::Toolkit;

/// An executable or library with device code, or a set of PTX or cubin files.
pub struct Subject {
    pub name: String,
    pub inventory: Inventory,
    /// Why its kernels could not be listed, if they could not.
    pub unread: Option<Error>,
    pub checker: Checker,
}

/// `files` are Cargo's final files, each with its package's name.
pub fn find(files: &[(String, PathBuf)], reports: &[Report], env: &Env) -> Result<Vec<Subject>> {
    let toolkit =
        reports.iter().find_map(|report| Toolkit::open(&report.toolkit.as_ref()?.nvcc).ok());
    let cuobjdump = toolkit.and_then(|toolkit| toolkit.cuobjdump(env));
    let mut subjects = final_files(files, cuobjdump.as_deref())?;
    for report in reports {
        subjects.extend(lone_images(report)?);
    }
    Ok(subjects)
}

fn final_files(files: &[(String, PathBuf)], cuobjdump: Option<&Path>) -> Result<Vec<Subject>> {
    let mut subjects = Vec::new();
    let mut covered = Vec::new();
    let is_rlib = |path: &Path| path.extension().is_some_and(|extension| extension == "rlib");
    let (rlibs, others): (Vec<_>, Vec<_>) = files.iter().partition(|(_, path)| is_rlib(path));
    for (package, path) in others.into_iter().chain(rlibs) {
        // An rlib is only a step on the way to its package's other files, if one has device code.
        if is_rlib(path) && covered.contains(&package) {
            continue;
        }
        let mut inventory = Inventory::read(path)?;
        if !inventory.modules.is_empty() || inventory.placeholder {
            let checker = cross_check(path, &inventory, cuobjdump)?;
            let unread = Unpacker::new(vec![path.clone()]).complete(&mut inventory).err();
            subjects.push(Subject { name: render::short(path), inventory, unread, checker });
            covered.push(package);
        }
    }
    Ok(subjects)
}

/// No reader can find lone PTX or cubins in a program, so they are judged where they were built.
/// Each group is a subject, in which the files of one source make a module.
fn lone_images(report: &Report) -> Result<Vec<Subject>> {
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
        let name = format!("{package}::{group}");
        subjects.push(Subject { name, inventory, unread: None, checker });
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

/// Says which static libraries left no device code in any final file.
pub fn dropped_libraries(reports: &[Report], subjects: &[Subject]) -> Vec<String> {
    let shape =
        |module: &Module| (module.size, Vec::from_iter(module.images.iter().map(Image::name)));
    let linked =
        Vec::from_iter(subjects.iter().flat_map(|subject| &subject.inventory.modules).map(shape));
    let is_dropped = |inventory: Inventory| {
        !inventory.modules.is_empty()
            && !inventory.modules.iter().any(|module| linked.contains(&shape(module)))
    };
    let artifacts = reports.iter().flat_map(|report| &report.artifacts);
    let dropped = artifacts.filter(|a| {
        a.output == Output::StaticLib && Inventory::read(&a.path).is_ok_and(is_dropped)
    });
    let why = "since no Rust code names its crate, or `keep-unused` is off and none calls a \
               function in it";
    dropped
        .map(|artifact| format!("the linker dropped {}, {why}", file_name(&artifact.path)))
        .collect()
}
