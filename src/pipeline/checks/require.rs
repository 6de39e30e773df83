//! `require`: each of its GPUs must load the code, have all its kernels, and be able to launch them.

use std::collections::{BTreeMap, BTreeSet};

use crate::arch::{Arch, CudaVersion, Gpu, ImageKind, tables};
use crate::device::compat::{Driver, Outcome};
use crate::device::fatbin::{Compression, Inventory, cubin};
use crate::device::symbol::{self, stable};
use crate::error::{Error, Result};
use crate::interface::{Interface, Interfaces};
use crate::pipeline::request::Request;
use crate::pipeline::trials::{image_for, own_target};
use crate::pipeline::verified::Verified;
use crate::plan::targets::ListSource;
use crate::plan::{GroupPlan, ModulePlan, Plan, Product};
use crate::sys::text::join;

/// How many missing kernels an error names.
const SHOWN: usize = 3;

/// The GPUs that this build must serve. With `dev-archs`, a debug build is only for this machine.
pub(in crate::pipeline) fn required_gpus<'a>(request: &Request<'a>) -> &'a [Gpu] {
    let is_for_this_machine = request.debug && request.package.dev_archs.is_some();
    if is_for_this_machine || !request.goal.makes_kernels() {
        &[]
    } else {
        &request.package.require
    }
}

/// Fails if a required GPU could not run the result. If the list came from a variable, whoever
/// builds has chosen their GPUs, and what is unmet is only returned.
pub(in crate::pipeline) fn unmet(
    request: &Request<'_>,
    plan: &Plan,
    files: &[Verified<'_>],
    interfaces: &BTreeMap<String, Interfaces>,
    release: CudaVersion,
) -> Result<Vec<String>> {
    let driver = super::min_driver(request, release);
    let origin = &plan.selection.origin;
    let check = |gpu: &Gpu| -> Result<()> {
        for group in &plan.groups {
            for module in group.modules.iter().filter(|module| is_meant_for(module, gpu)) {
                let case = Case { gpu, group, module, files, origin };
                case.loads(driver)?;
                case.has_its_kernels()?;
                if let Some(interface) = interfaces[&group.name].get(&module.stem) {
                    case.has_shared_memory(interface)?;
                }
            }
        }
        Ok(())
    };
    let mut unmet = Vec::new();
    for gpu in required_gpus(request) {
        match check(gpu) {
            Ok(()) => {}
            Err(fault) if plan.selection.source == ListSource::Environment => {
                unmet.push(fault.to_string());
            }
            Err(fault) => return Err(fault),
        }
    }
    Ok(unmet)
}

/// A module's own `archs` or `min-arch` may rule a GPU out.
fn is_meant_for(module: &ModulePlan, gpu: &Gpu) -> bool {
    !module.is_off
        && module.scope.includes(gpu.capability())
        && module.compiles != [Product::HostObject]
}

/// One source, on one GPU.
struct Case<'a> {
    gpu: &'a Gpu,
    group: &'a GroupPlan,
    module: &'a ModulePlan,
    /// All files of the build.
    files: &'a [Verified<'a>],
    /// Where the targets come from.
    origin: &'a str,
}

impl Case<'_> {
    fn own_files(&self) -> impl Iterator<Item = &Verified<'_>> {
        self.files.iter().filter(|file| file.is_in(self.group) && file.is_from(self.module))
    }

    /// The files that a program loads for the source: after a device link, all of its group's.
    fn shipped_files(&self) -> impl Iterator<Item = &Verified<'_>> {
        let is_linked = self.group.device_link().is_some();
        self.files.iter().filter(move |file| {
            file.is_shipped() && file.is_in(self.group) && (is_linked || file.is_from(self.module))
        })
    }

    /// The source's kernels for a target, if those are known.
    fn kernels(&self, arch: Arch) -> Option<BTreeSet<String>> {
        let mut files = self.own_files();
        let found =
            files.find_map(|file| file.kernels.get(&arch).or(file.unlisted_kernels.get(&arch)));
        Some(found?.iter().map(|name| stable(name)).collect())
    }

    fn loads(&self, driver: Option<Driver>) -> Result<()> {
        let Self { gpu, module, .. } = *self;
        let mut modules =
            Vec::from_iter(self.shipped_files().flat_map(|file| file.inventory.modules.clone()));
        if module.compiles.len() > 1 {
            // These are separate PTX or cubin files, of which the program picks one.
            let others = Vec::from_iter(modules.drain(1..).flat_map(|other| other.images));
            modules[0].images.extend(others);
        }
        // If other sources were built, the program is taken to have a fallback for one that was left out.
        let has_fallback = modules.is_empty() && self.files.iter().any(Verified::is_shipped);
        let verdict = Inventory { modules, placeholder: false }.verdict(gpu, driver);
        if has_fallback || verdict.outcome != Outcome::Fails {
            return Ok(());
        }
        let (reason, fix) = if module.compiles.is_empty() {
            ("it was left out".into(), format!("add {} to the targets", gpu.capability()))
        } else {
            (verdict.reason, verdict.fix.unwrap_or_default())
        };
        let source = module.source.display();
        Err(Error::verify(format!("`require` has {gpu}, which could not run {source}: {reason}"))
            .help(format!("{fix} (they come from {})", self.origin)))
    }

    fn has_its_kernels(&self) -> Result<()> {
        let Self { gpu, module, origin, .. } = *self;
        let given = image_for(&module.targets, gpu).filter(|arch| arch.is_plain());
        let known = self
            .own_files()
            .flat_map(|file| file.kernels.keys().chain(file.unlisted_kernels.keys()));
        let Some((given, own)) = given.zip(own_target(known, gpu)) else { return Ok(()) };
        let Some((has, wanted)) = self.kernels(given).zip(self.kernels(own)) else { return Ok(()) };
        let missing = Vec::from_iter(wanted.difference(&has));
        if missing.is_empty() {
            return Ok(());
        }
        let names = missing.iter().take(SHOWN).map(|name| format!("`{}`", symbol::path(name)));
        let more = if missing.len() > SHOWN { " and more" } else { "" };
        Err(Error::verify(format!(
            "`require` has {gpu}, which would lack {}{more} of {}: it gets the code for {given}, \
             and only that for {own} has them all",
            join(names, ", "),
            module.source.display()
        ))
        .help(format!("add {own} to the targets (they come from {origin})")))
    }

    fn has_shared_memory(&self, interface: &Interface) -> Result<()> {
        let Self { gpu, module, .. } = *self;
        let asking = interface.kernels.iter().filter_map(|(symbol, kernel)| {
            Some((symbol, &kernel.name, u64::from(kernel.shared_memory?)))
        });
        let asking = Vec::from_iter(asking);
        let given = image_for(&module.targets, gpu).filter(|_| !asking.is_empty());
        let Some((given, limit)) = given.zip(tables::shared_memory_per_block(gpu.capability()))
        else {
            return Ok(());
        };
        let present = self.kernels(given).unwrap_or_default();
        let declared = self.static_shared_memory(given);
        for (symbol, name, dynamic) in asking.into_iter().filter(|one| present.contains(one.0)) {
            let own = declared.get(symbol).copied().unwrap_or(0);
            if dynamic + own > limit {
                let besides =
                    if own > 0 { format!(" and it declares {own} more") } else { String::new() };
                return Err(Error::verify(format!(
                    "`require` has {gpu}, which could not launch `{name}` of {}: its \
                     `shared-memory` is {dynamic} bytes{besides}, and a block there can have {limit}",
                    module.source.display()
                ))
                .help(
                    "leave the instance out with `except`, move it to a file with a `min-arch`, or \
                     take the GPU out of `require`",
                ));
            }
        }
        Ok(())
    }

    /// What each kernel declares. Only the command can unpack a cubin, so a packed one gives none.
    fn static_shared_memory(&self, arch: Arch) -> BTreeMap<String, u64> {
        let mut sizes = BTreeMap::new();
        for file in self.shipped_files() {
            let bytes = std::fs::read(&file.file).unwrap_or_default();
            for image in file.inventory.images().filter(|image| {
                (image.kind, image.arch, image.compression)
                    == (ImageKind::Cubin, arch, Compression::None)
            }) {
                let stored = &image.payload.stored;
                let code =
                    bytes.get(stored.start as usize..stored.end as usize).unwrap_or_default();
                // From 9.0 on, the figure includes the driver's own share.
                let reserved =
                    if arch.capability().major >= 9 { tables::RESERVED_SHARED_MEMORY } else { 0 };
                for kernel in cubin::kernels(code).unwrap_or_default() {
                    sizes.insert(stable(&kernel.name), kernel.shared.saturating_sub(reserved));
                }
            }
        }
        sizes
    }
}
