//! Moves verified files to their places. A file whose content is the same is left untouched.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::compile::Verified;
use super::{Done, Request};
use crate::arch::tables;
use crate::bindings::Built;
use crate::build::report::{Artifact, Report, Restricted};
use crate::build::verify::{self, Checker};
use crate::device::fatbin::{Image, Inventory};
use crate::error::{Error, IoContext, Result};
use crate::plan::{Context, GroupPlan, ModulePlan, Plan, Product};
use crate::settings::Output;
use crate::sys::digest::Digest;
use crate::sys::files::replace;
use crate::sys::process;
use crate::toolkit::host;

pub(super) fn all(
    request: &Request<'_>,
    context: &Context<'_>,
    plan: &Plan,
    pieces: &[Verified<'_>],
    scratch: &Path,
) -> Result<Done> {
    let mut done = Done {
        report: Report::default(),
        built: Vec::new(),
        archives: Vec::new(),
        reads: Vec::new(),
    };
    for group in &plan.groups {
        let pieces: Vec<&Verified<'_>> = pieces.iter().filter(|piece| piece.is_in(group)).collect();
        let folder = if request.script.is_some() {
            request.out_dir.join(&group.name)
        } else {
            request.out_dir.to_owned()
        };
        let artifact = |from: &Path,
                        path: PathBuf,
                        inventory: Inventory,
                        parts: &[&Verified<'_>]|
         -> Result<Artifact> {
            let checked = parts.iter().filter(|piece| piece.product != Product::HostObject);
            Ok(Artifact {
                group: group.name.clone(),
                output: group.output,
                size: put(from, &path)?,
                path,
                inventory,
                checker: checked.map(|piece| piece.checker).min().unwrap_or(Checker::Reader),
                partial_kernels: parts.iter().flat_map(|piece| partial_kernels(piece)).collect(),
                restricted: parts.iter().filter_map(|piece| restricted(piece)).collect(),
            })
        };
        if group.output == Output::StaticLib && group.is_built() {
            // The package's name keeps two crates' groups apart on the linker's search path.
            let name = request.script.map_or(group.name.clone(), |script| {
                format!("{}_{}", script.name.replace('-', "_"), group.name)
            });
            let file = if context.platform.is_msvc() {
                format!("{name}.lib")
            } else {
                format!("lib{name}.a")
            };
            let made = archive(&scratch.join(&group.name), &file, &pieces, context)?;
            let inventory = Inventory::read(&made)?;
            if verify::images(&inventory)
                != pieces
                    .iter()
                    .flat_map(|piece| verify::images(&piece.inventory))
                    .collect::<Vec<_>>()
                && !context.platform.is_msvc()
            {
                return Err(Error::verify(format!(
                    "{file} does not hold the objects that went into it"
                ))
                .help("check AR and ARFLAGS"));
            }
            done.report.artifacts.push(artifact(
                &made,
                request.out_dir.join(file),
                inventory,
                &pieces,
            )?);
            done.archives.push(name);
        } else {
            for piece in pieces.iter().filter(|piece| piece.is_shipped()) {
                let parts =
                    if piece.module.is_some() { std::slice::from_ref(piece) } else { &pieces };
                done.report.artifacts.push(artifact(
                    &piece.file,
                    folder.join(file_name(piece)),
                    piece.inventory.clone(),
                    parts,
                )?);
            }
        }
        done.built.push(describe(group, &pieces, &folder));
    }
    Ok(done)
}

fn file_name(piece: &Verified<'_>) -> String {
    let Some(module) = piece.module else { return format!("{}.fatbin", piece.group.name) };
    let (stem, several) = (&module.stem, module.compiles.len() > 1);
    match piece.product {
        Product::Ptx(arch) if several => format!("{stem}.compute_{arch}.ptx"),
        Product::Cubin(arch) if several => format!("{stem}.sm_{arch}.cubin"),
        _ => format!("{stem}.{}", piece.group.output),
    }
}

/// What the bindings say of each source.
fn describe(group: &GroupPlan, pieces: &[&Verified<'_>], folder: &Path) -> Vec<Built> {
    let linked = pieces.iter().find(|piece| piece.module.is_none());
    let describe = |module: &ModulePlan| {
        let own: Vec<&&Verified<'_>> =
            pieces.iter().filter(|piece| piece.is_from(module)).collect();
        let mut built = Built {
            kernels: own.iter().rev().flat_map(|piece| piece.kernels.clone()).collect(),
            ..Built::default()
        };
        for piece in own {
            let carrier = if piece.is_shipped() { piece } else { linked.unwrap_or(piece) };
            built.images.extend(match (group.output, piece.module) {
                (Output::StaticLib, Some(module)) => {
                    Vec::from_iter(module.targets.images().map(|(kind, arch)| (kind, arch, None)))
                }
                _ => {
                    let file = folder.join(file_name(carrier));
                    verify::images(&carrier.inventory)
                        .into_iter()
                        .map(|(kind, arch)| (kind, arch, Some(file.clone())))
                        .collect()
                }
            });
        }
        built.images.sort();
        built
    };
    group.modules.iter().map(describe).collect()
}

fn restricted(piece: &Verified<'_>) -> Option<Restricted> {
    let scope = &piece.module.or(piece.group.modules.first())?.scope;
    let known = tables::chips().iter().map(|chip| chip.capability);
    let not_for: Vec<_> = known.filter(|&gpu| !scope.includes(gpu)).collect();
    let module = piece.inventory.modules.first().filter(|_| !not_for.is_empty())?;
    let images = module.images.iter().map(Image::name).collect();
    Some(Restricted { name: piece.name.clone(), size: module.size, images, not_for })
}

fn partial_kernels(piece: &Verified<'_>) -> Vec<(String, Vec<String>)> {
    let names: BTreeSet<&String> = piece.kernels.values().flatten().collect();
    let targets = |name: &String| {
        let having = piece.kernels.iter().filter(|(_, names)| names.binary_search(name).is_ok());
        (name.clone(), Vec::from_iter(having.map(|(arch, _)| arch.to_string())))
    };
    names.into_iter().map(targets).filter(|(_, archs)| archs.len() < piece.kernels.len()).collect()
}

/// Archives the objects with cc's archiver, in `folder`.
fn archive(
    folder: &Path,
    file: &str,
    pieces: &[&Verified<'_>],
    context: &Context<'_>,
) -> Result<PathBuf> {
    let fault = |message: String| Error::toolkit(message).help("install binutils, or set AR");
    let mut command = host::cc(context.platform, context.env)
        .try_get_archiver()
        .map_err(|cause| fault(format!("found no archiver: {cause}")))?;
    match context.platform.is_msvc() {
        true => command.args(["-nologo", &format!("-out:{file}")]),
        // `D` leaves out times and owners.
        false => command.args(["crsD", file]),
    };
    fs::create_dir_all(folder).cannot("create", folder)?;
    for piece in pieces {
        let extension = piece.file.extension().unwrap_or_default().to_string_lossy();
        let name = piece.module.map_or(format!("./device link.{extension}"), |module| {
            format!("./{}.{extension}", module.stem)
        });
        fs::copy(&piece.file, folder.join(&name)).cannot("copy", &piece.file)?;
        command.arg(name);
    }
    command.current_dir(folder);
    let exit = process::run(command)?;
    match exit.status.success() {
        true => Ok(folder.join(file)),
        false => Err(Error::compile(format!("the archiver failed on {file} ({})", exit.status))
            .with_diagnostics(exit.log)),
    }
}

/// Returns the file's size.
fn put(from: &Path, to: &Path) -> Result<u64> {
    if Digest::of_file(to).ok() != Some(Digest::of_file(from).cannot("read", from)?) {
        replace(to, |file| std::io::copy(&mut File::open(from)?, file)).cannot("write", to)?;
    }
    Ok(fs::metadata(to).cannot("read", to)?.len())
}
