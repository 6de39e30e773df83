//! Moves verified files to their places. A file whose content is the same is left untouched.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::Destination;
use super::compile::Verified;
use super::report::{Artifact, ImageSize, PartialKernel, Restricted};
use super::verify::Checker;
use crate::arch::{Arch, ImageKind, tables};
use crate::device::fatbin::{Image, Inventory, sizes_by_target};
use crate::error::{Error, IoContext, Result};
use crate::interface::Interfaces;
use crate::nvcc::kernels::KernelsByTarget;
use crate::plan::{Context, GroupPlan, ModulePlan, Plan, Product};
use crate::settings::Output;
use crate::sys::digest::Digest;
use crate::sys::files::replace;
use crate::sys::process;
use crate::toolkit::host;

/// How artifacts are named.
#[derive(Clone, Copy)]
pub(crate) enum Layout<'a> {
    Flat,
    /// A folder for each group. The package's name keeps its static libraries apart from others.
    ByGroup {
        package: &'a str,
    },
}

/// What came of one group.
#[derive(Debug, Default)]
pub(crate) struct GroupOutput {
    /// One for each source, or none at all if it is left out.
    pub modules: Vec<ModuleOutput>,
    /// Its static library, by the name that the linker takes.
    pub library: Option<String>,
    /// Empty unless it is typed.
    pub interfaces: Interfaces,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ModuleOutput {
    /// Each image that can run, sorted, and the file that holds it unless it is linked in.
    pub images: Vec<(ImageKind, Arch, Option<PathBuf>)>,
    pub kernels: KernelsByTarget,
}

pub(super) fn all(
    destination: &Destination<'_>,
    context: Option<&Context<'_>>,
    plan: &Plan,
    files: &[Verified<'_>],
    scratch: &Path,
) -> Result<(Vec<Artifact>, Vec<GroupOutput>)> {
    let (mut artifacts, mut outputs, top) = (Vec::new(), Vec::new(), destination.folder);
    for group @ GroupPlan { name, .. } in &plan.groups {
        let files = Vec::from_iter(files.iter().filter(|file| file.is_in(group)));
        let (folder, library) = match destination.layout {
            Layout::Flat => (top.to_owned(), name.clone()),
            Layout::ByGroup { package } => {
                (top.join(name), format!("{}_{name}", package.replace('-', "_")))
            }
        };
        let library = (group.output == Output::StaticLib && group.is_built()).then_some(library);
        if let Some((library, context)) = library.as_ref().zip(context) {
            let is_msvc = context.platform.is_msvc();
            let file = if is_msvc { format!("{library}.lib") } else { format!("lib{library}.a") };
            let made = archive(&scratch.join(name), &file, &files, context)?;
            let inventory = Inventory::read(&made)?.made_by(Some(context.toolkit.release()));
            let objects = files.iter().flat_map(|file| file.inventory.targets());
            if !is_msvc && !objects.eq(inventory.targets()) {
                let message = format!("{file} does not hold the objects that went into it");
                return Err(Error::verify(message).help("check AR and ARFLAGS"));
            }
            artifacts.push(install(group, &made, top.join(file), inventory, &files)?);
        }
        for file in files.iter().filter(|file| library.is_none() && file.is_shipped()) {
            let parts = if file.module.is_some() { std::slice::from_ref(file) } else { &files };
            let (path, inventory) = (folder.join(file_name(file)), file.inventory.clone());
            artifacts.push(install(group, &file.file, path, inventory, parts)?);
        }
        let modules = group.modules.iter().map(|module| describe(module, &files, &folder));
        outputs.push(GroupOutput {
            modules: modules.collect(),
            library,
            interfaces: Interfaces::new(),
        });
    }
    Ok((artifacts, outputs))
}

/// Copies a file that was made from `parts` to `path`.
fn install(
    group: &GroupPlan,
    from: &Path,
    path: PathBuf,
    inventory: Inventory,
    parts: &[&Verified<'_>],
) -> Result<Artifact> {
    if Digest::of_file(&path).ok() != Some(Digest::of_file(from).cannot("read", from)?) {
        replace(&path, |file| std::io::copy(&mut File::open(from)?, file))
            .cannot("write", &path)?;
    }
    let checked = parts.iter().filter(|part| part.product != Product::HostObject);
    let sizes = sizes_by_target(inventory.images()).into_iter();
    Ok(Artifact {
        group: group.name.clone(),
        output: group.output,
        size: fs::metadata(&path).cannot("read", &path)?.len(),
        checked_by: checked.map(|part| part.checker).min().unwrap_or(Checker::Reader),
        images: sizes.map(|((kind, arch), size)| ImageSize { kind, arch, size }).collect(),
        partial_kernels: parts.iter().flat_map(|part| partial_kernels(&part.kernels)).collect(),
        restricted: parts.iter().filter_map(|part| restricted(part)).collect(),
        path,
        inventory,
        prebuilt: None,
    })
}

fn file_name(file: &Verified<'_>) -> String {
    let Some(module) = file.module else { return format!("{}.fatbin", file.group.name) };
    let (stem, several) = (&module.stem, module.compiles.len() > 1);
    match file.product {
        Product::Ptx(arch) if several => format!("{stem}.compute_{arch}.ptx"),
        Product::Cubin(arch) if several => format!("{stem}.sm_{arch}.cubin"),
        _ => format!("{stem}.{}", file.group.output),
    }
}

/// `files` are those of the module's group.
fn describe(module: &ModulePlan, files: &[&Verified<'_>], folder: &Path) -> ModuleOutput {
    let linked = files.iter().find(|file| file.module.is_none());
    let mut output = ModuleOutput::default();
    for file in files.iter().filter(|file| file.is_from(module)) {
        output.kernels.extend(file.kernels.clone());
        if file.group.output == Output::StaticLib {
            output.images.extend(module.targets.images().map(|(kind, arch)| (kind, arch, None)));
        } else {
            let shipped = linked.unwrap_or(file);
            let path = Some(folder.join(file_name(shipped)));
            output
                .images
                .extend(shipped.inventory.targets().map(|(k, arch)| (k, arch, path.clone())));
        }
    }
    output.images.sort();
    output
}

fn restricted(file: &Verified<'_>) -> Option<Restricted> {
    let scope = &file.module.or(file.group.modules.first())?.scope;
    let known = tables::chips().iter().map(|chip| chip.capability);
    let not_for: Vec<_> = known.filter(|&gpu| !scope.includes(gpu)).collect();
    let module = file.inventory.modules.first().filter(|_| !not_for.is_empty())?;
    let images = module.images.iter().map(Image::name).collect();
    Some(Restricted { name: file.name.clone(), size: module.size, images, not_for })
}

fn partial_kernels(kernels: &KernelsByTarget) -> impl Iterator<Item = PartialKernel> {
    let all = BTreeSet::from_iter(kernels.values().flatten()).into_iter().map(|name| {
        let having = kernels.iter().filter(|(_, names)| names.binary_search(name).is_ok());
        PartialKernel { name: name.clone(), archs: having.map(|(arch, _)| *arch).collect() }
    });
    all.filter(|kernel| kernel.archs.len() < kernels.len())
}

/// Archives the objects with cc's archiver, in `folder`.
fn archive(
    folder: &Path,
    file: &str,
    objects: &[&Verified<'_>],
    context: &Context<'_>,
) -> Result<PathBuf> {
    let mut command =
        host::cc(context.platform, context.env).try_get_archiver().map_err(|cause| {
            Error::toolkit(format!("found no archiver: {cause}"))
                .help("install binutils, or set AR")
        })?;
    match context.platform.is_msvc() {
        true => command.args(["-nologo", &format!("-out:{file}")]),
        // `D` leaves out times and owners.
        false => command.args(["crsD", file]),
    };
    fs::create_dir_all(folder).cannot("create", folder)?;
    for object in objects {
        let stem = object.module.map_or("device link", |module| &module.stem);
        let name = format!("./{stem}.{}", object.file.extension().unwrap_or_default().display());
        fs::copy(&object.file, folder.join(&name)).cannot("copy", &object.file)?;
        command.arg(name);
    }
    command.current_dir(folder);
    let exit = process::run(command)?;
    let fault = Error::compile(format!("the archiver failed on {file} ({})", exit.status));
    if exit.status.success() {
        Ok(folder.join(file))
    } else {
        Err(fault.with_diagnostics(exit.log))
    }
}
