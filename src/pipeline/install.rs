//! Moves verified files to their places. A file whose content is the same is left untouched.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::library::{Additions, Archiver};
use super::namespace;
use super::prepare::Planned;
use super::report::{Artifact, ImageSize, PartialKernel, Restricted};
use super::verified::Verified;
use super::verify::Checker;
use crate::arch::{Arch, ImageKind, tables};
use crate::device::fatbin::{Image, Inventory, sizes_by_target};
use crate::error::{Error, IoContext, Result};
use crate::interface::Interfaces;
use crate::nvcc::kernels::KernelsByTarget;
use crate::plan::link::archive_name;
use crate::plan::{GroupPlan, ModulePlan, Product};
use crate::settings::Output;
use crate::sys::digest::Digest;
use crate::sys::files::{replace, write_if_changed};

/// Where a build writes.
pub(crate) struct Destination<'a> {
    pub folder: &'a Path,
    pub naming: Naming<'a>,
    pub temp: &'a Path,
    /// Where steps are kept if there is no shared cache. With none, they last for this build.
    pub private_cache: Option<PathBuf>,
}

/// How artifacts are named.
#[derive(Clone, Copy)]
pub(crate) enum Naming<'a> {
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
    pub additions: Additions,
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
    planned: &Planned<'_>,
    files: &[Verified<'_>],
    scratch: &Path,
) -> Result<(Vec<Artifact>, Vec<GroupOutput>)> {
    let suffixes = match destination.naming {
        Naming::Flat => None,
        Naming::ByGroup { package } => Some(namespace::suffixes(&planned.request, package, files)?),
    };
    let archiver = Archiver { planned, files, suffixes, scratch };
    let mut artifacts = Vec::new();
    let mut outputs = Vec::new();
    for (settings, group) in planned.request.groups.iter().zip(&planned.plan.groups) {
        let files = Vec::from_iter(files.iter().filter(|file| file.is_in(group)));
        let folder = destination.folder_of(group);
        let is_library = group.output == Output::StaticLib && group.is_built();
        let library = is_library.then(|| destination.library_name(group));
        let mut additions = Additions::default();
        if let Some(name) = &library {
            let file = archive_name(name, planned.request.target);
            let made = scratch.join(&file);
            let archive;
            (archive, additions) =
                archiver.archive(settings, group).map_err(|error| settings.fault(error))?;
            write_if_changed(&made, archive)?;
            let path = destination.folder.join(file);
            artifacts.push(install_library(group, &made, path, &files, planned)?);
        } else {
            artifacts.extend(install_device_code(group, &files, &folder)?);
        }
        let modules =
            group.modules.iter().map(|module| describe(module, &files, &folder)).collect();
        outputs.push(GroupOutput { modules, library, additions, interfaces: Interfaces::new() });
    }
    Ok((artifacts, outputs))
}

impl Destination<'_> {
    fn folder_of(&self, group: &GroupPlan) -> PathBuf {
        match self.naming {
            Naming::Flat => self.folder.to_owned(),
            Naming::ByGroup { .. } => self.folder.join(&group.name),
        }
    }

    fn library_name(&self, group: &GroupPlan) -> String {
        match self.naming {
            Naming::Flat => group.name.clone(),
            Naming::ByGroup { package } => format!("{}_{}", package.replace('-', "_"), group.name),
        }
    }
}

/// Copies a library that was made from `objects` to `path`.
fn install_library(
    group: &GroupPlan,
    made: &Path,
    path: PathBuf,
    objects: &[&Verified<'_>],
    planned: &Planned<'_>,
) -> Result<Artifact> {
    let served = planned.stored(&group.name);
    let release = served.map_or(planned.release, |served| served.toolkit.release);
    let inventory = Inventory::read(made)?.made_by(Some(release));
    if !inventory.targets().eq(objects.iter().flat_map(|object| object.inventory.targets())) {
        let message = format!("{} does not hold the objects that went into it", path.display());
        return Err(Error::verify(message).help("please report it"));
    }
    install(group, made, path, inventory, objects)
}

/// Puts a group's fatbins, cubins or PTX in `folder`.
fn install_device_code(
    group: &GroupPlan,
    files: &[&Verified<'_>],
    folder: &Path,
) -> Result<Vec<Artifact>> {
    let mut artifacts = Vec::new();
    for file in files.iter().filter(|file| file.is_shipped()) {
        // The result of a device link is made from all of the group's files.
        let parts = if file.module.is_some() { std::slice::from_ref(file) } else { files };
        let path = folder.join(file_name(file));
        artifacts.push(install(group, &file.file, path, file.inventory.clone(), parts)?);
    }
    Ok(artifacts)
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
    let stem = &module.stem;
    let several = module.compiles.len() > 1;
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
