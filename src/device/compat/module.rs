//! The driver's rules for one module: which image it picks, and whether it can load it.

use std::collections::BTreeSet;

use super::driver::{
    CONCAT_DRIVER, Driver, LARGE_PARAMETERS_DRIVER, NO_CONCAT_DRIVER, ZSTD_DRIVER, toolkit_for,
};
use super::need::{Cause, DriverNeed};
use super::{Outcome, Verdict};
use crate::arch::{Arch, Gpu, ImageKind, Variant, tables};
use crate::arch::{Capability, PtxVersion};
use crate::device::fatbin::{Compression, Image, Module, OtherKind};
use crate::sys::text::join;

pub(super) const NO_IMAGE: u32 = 209;
const PTX_TOO_NEW: u32 = 222;

pub(super) fn judge(module: &Module, gpu: &Gpu, driver: Option<Driver>) -> Verdict {
    let capability = gpu.capability();
    let readable =
        |image: &&Image| !image.concatenated || driver.is_none_or(|d| d.branch > NO_CONCAT_DRIVER);
    let fitting: Vec<&Image> =
        module.images.iter().filter(|i| i.arch.runs_on(i.kind, capability)).collect();
    // Any cubin is preferred to any PTX, then the highest target, with no second try if it fails.
    let chosen = fitting
        .iter()
        .copied()
        .filter(readable)
        .max_by_key(|i| (i.kind == ImageKind::Cubin, i.arch));
    let mut verdict = match chosen {
        Some(image) => load(module, image, capability, driver),
        None if !fitting.is_empty() => {
            let reason =
                "the fitting image is joined by nvcc's --concat, which this driver cannot read";
            Verdict::fails(Some(NO_IMAGE), reason, "build without --concat")
        }
        None => compile_tiles(module, capability, driver).unwrap_or_else(|| {
            let reason =
                format!("no kernel image fits {capability}; it has {}", module.image_names());
            Verdict::fails(Some(NO_IMAGE), reason, add_target(capability))
        }),
    };
    for other in &module.others {
        if let OtherKind::Unknown(kind) = other.kind {
            verdict.doubts.push(format!(
                "an image of the unknown kind {kind} was not judged, and the driver may pick it"
            ));
        }
    }
    if verdict.outcome != Outcome::Cubin {
        verdict.doubts.extend(module.images.iter().filter_map(|image| disputed(image, capability)));
    }
    if let Some(tie) = chosen.and_then(|chosen| tie(chosen, &fitting, capability)) {
        verdict.add_minor_doubt(&tie);
    }
    verdict
}

/// The verdict if the module has Tile IR that the driver could compile for `gpu`.
fn compile_tiles(module: &Module, gpu: Capability, driver: Option<Driver>) -> Option<Verdict> {
    let (image, version) = module.others.iter().find_map(|other| match other.kind {
        OtherKind::TileIr(version) if other.arch.capability <= gpu => Some((other, version)),
        _ => None,
    })?;
    let need = |driver| DriverNeed { driver, cause: Cause::TileIr(version) };
    let known = Driver::for_release(version);
    if let Some((driver, first)) = driver.zip(Driver::for_major(version.major))
        && driver < first
    {
        return Some(Verdict::unmet(&need(known.unwrap_or(first)), driver));
    }
    let reason = format!("no cubin fits, so the driver compiles Tile IR {version}");
    Some(Verdict {
        image: Some(image.name()),
        fix: Some(format!(
            "build the tile code for sm_{} too, to avoid the wait",
            Arch::plain(gpu)
        )),
        doubts: vec![format!("which drivers and GPUs compile Tile IR {version} is unconfirmed")],
        needs: known.map(need).into_iter().collect(),
        ..Verdict::new(Outcome::Jit, reason)
    })
}

/// A doubt, if the driver may prefer another of the `fitting` images to `chosen`.
fn tie(chosen: &Image, fitting: &[&Image], gpu: Capability) -> Option<String> {
    let is_alternative = |other: &&Image| other.kind == chosen.kind && other.arch != chosen.arch;
    let alternatives: Vec<&Image> = fitting.iter().copied().filter(is_alternative).collect();
    let has_family =
        alternatives.iter().chain([&chosen]).any(|image| image.arch.variant == Variant::Family);
    let is_inexact_cubin = chosen.kind == ImageKind::Cubin && chosen.arch.capability != gpu;
    if alternatives.is_empty() || !(has_family || is_inexact_cubin) {
        return None;
    }
    let names = join(alternatives.iter().map(|image| image.name()), " or ");
    Some(format!("the driver may pick {names} instead, with the same outcome"))
}

/// What happens once the driver has picked `image`.
fn load(module: &Module, image: &Image, gpu: Capability, driver: Option<Driver>) -> Verdict {
    let major =
        cuda_major(module, image).and_then(|major| Some((major, Driver::for_major(major)?)));
    let mut load =
        LoadCheck { module, image, gpu, driver, major, needs: BTreeSet::new(), doubts: Vec::new() };
    let failure = load
        .check_ptx_version()
        .or_else(|| load.check_toolkit())
        .or_else(|| load.check_compression())
        .or_else(|| load.check_parameters());
    if let Some(failure) = failure {
        return failure;
    }
    load.check_concat();
    Verdict {
        image: Some(image.name()),
        needs: load.needs,
        doubts: load.doubts,
        missing_kernels: missing_kernels(module, image),
        ..runs(image, gpu)
    }
}

/// The checks of one image against one driver. Each returns the failure that it finds.
struct LoadCheck<'a> {
    module: &'a Module,
    image: &'a Image,
    gpu: Capability,
    driver: Option<Driver>,
    /// The toolkit's major version, and the first driver that runs its code.
    major: Option<(u32, Driver)>,
    /// The oldest driver that each check so far allows.
    needs: BTreeSet<DriverNeed>,
    doubts: Vec<String>,
}

impl LoadCheck<'_> {
    /// The driver, if it is known and older than `needed`.
    fn older_than(&self, needed: Driver) -> Option<Driver> {
        self.driver.filter(|&driver| driver < needed)
    }

    /// Notes the need, or fails if the driver is older.
    fn require(&mut self, needed: Driver, cause: Cause) -> Option<Verdict> {
        let need = DriverNeed { driver: needed, cause };
        let failure = self.older_than(needed).map(|driver| Verdict::unmet(&need, driver));
        self.needs.insert(need);
        failure
    }

    fn check_ptx_version(&mut self) -> Option<Verdict> {
        let version = self.image.ptx_version?;
        let newest = tables::releases().last().map_or(0, |release| release.driver + 1);
        let release = tables::release_for(version);
        let needed = Driver { branch: release.map_or(newest, |release| release.driver) };
        // The table starts at CUDA 10.1, and cannot tell which older PTX an older driver knows.
        let predates_table = tables::releases().first().is_some_and(|first| version < first.ptx);
        match self.older_than(needed) {
            Some(driver) if !predates_table => {
                let cubin_helps = self.major.is_none_or(|(_, first)| driver >= first);
                let cubin = cubin_helps.then_some(self.gpu);
                return Some(ptx_too_new(&self.image.name(), version, cubin, driver, needed));
            }
            Some(_) => self
                .doubts
                .push(format!("which driver first compiled PTX {version} is unconfirmed")),
            None if release.is_none() => {
                self.doubts.push(format!("PTX {version} is newer than these tables"))
            }
            None if predates_table => {}
            None => return self.require(needed, Cause::Ptx(version)),
        }
        None
    }

    fn check_toolkit(&mut self) -> Option<Verdict> {
        let Some((major, needed)) = self.major else {
            self.doubt_unknown_toolkit();
            return None;
        };
        if self.gpu == Capability::new(8, 7) && major >= 13 {
            let doubt = "CUDA 13.0 and 13.1 for aarch64 serve Arm servers and Thor only; Orin is \
                         reported to need JetPack 7.2 and CUDA 13.2, or else JetPack's own CUDA 12";
            self.doubts.push(doubt.into());
        }
        self.require(needed, Cause::Toolkit(major))
    }

    fn doubt_unknown_toolkit(&mut self) {
        let newest_possible = if self.image.new_abi { 13 } else { 12 };
        if self.image.kind == ImageKind::Cubin
            && let Some(needed) = Driver::for_major(newest_possible)
            && self.older_than(needed).is_some()
        {
            self.doubts.push(format!(
                "the headers do not say which toolkit built it; the newer candidates need {needed}"
            ));
        }
    }

    fn check_compression(&mut self) -> Option<Verdict> {
        let zstd = Driver { branch: ZSTD_DRIVER };
        let is_zstd = |image: &Image| image.compression == Compression::Zstd;
        match self.older_than(zstd) {
            Some(driver) if is_zstd(self.image) => {
                let reason = format!(
                    "{} is compressed with zstd, which needs driver {zstd}, and this is {driver}",
                    self.image.name()
                );
                let fix = "build with `compress = \"speed\"`, or update the driver";
                return Some(Verdict::fails(None, reason, fix));
            }
            Some(_) if self.module.images.iter().any(is_zstd) => {
                let doubt = "whether this driver skips the zstd images beside it is unconfirmed";
                self.doubts.push(doubt.into());
            }
            None if is_zstd(self.image) => return self.require(zstd, Cause::Zstd),
            _ => {}
        }
        None
    }

    fn check_parameters(&mut self) -> Option<Verdict> {
        if !self.image.has_large_parameters {
            return None;
        }
        self.require(Driver { branch: LARGE_PARAMETERS_DRIVER }, Cause::LargeParameters)
    }

    /// This cannot fail: a driver that is known not to read such an image has not picked it.
    fn check_concat(&mut self) {
        if !self.image.concatenated {
            return;
        }
        let known = Driver { branch: CONCAT_DRIVER };
        if self.older_than(known).is_some() {
            self.doubts.push("the first driver that reads --concat images is unconfirmed".into());
        } else {
            self.needs.insert(DriverNeed { driver: known, cause: Cause::Concat });
        }
    }
}

/// The verdict for an image that loads.
fn runs(image: &Image, gpu: Capability) -> Verdict {
    let name = image.name();
    if image.kind == ImageKind::Cubin {
        return Verdict::new(Outcome::Cubin, format!("runs the {name} cubin"));
    }
    let fix = if image.arch.capability == gpu {
        format!("build the cubin sm_{} too, to avoid the wait", image.arch)
    } else {
        format!("{} to avoid the wait", add_target(gpu))
    };
    let reason = format!("no cubin fits, so it runs only through PTX: the driver compiles {name}");
    Verdict { fix: Some(fix), ..Verdict::new(Outcome::Jit, reason) }
}

/// The kernels that other images of the module have and `image` lacks.
fn missing_kernels(module: &Module, image: &Image) -> Vec<String> {
    let (Some(own), Some(all)) = (&image.kernels, module.kernel_names()) else { return Vec::new() };
    let own: BTreeSet<&String> = own.iter().collect();
    all.into_iter().filter(|name| !own.contains(name)).cloned().collect()
}

/// `cubin` is the target to add, if the driver would load a cubin from the same toolkit.
fn ptx_too_new(
    name: &str,
    version: PtxVersion,
    cubin: Option<Capability>,
    driver: Driver,
    needed: Driver,
) -> Verdict {
    let reason =
        format!("no cubin fits, and {name} is PTX {version}, which is too new for driver {driver}");
    let add = cubin.map_or(String::new(), |gpu| format!("{}, or ", add_target(gpu)));
    let fix = format!("{add}build with {}, or update the driver to {needed}", toolkit_for(driver));
    Verdict::fails(Some(PTX_TOO_NEW), reason, fix)
}

fn add_target(gpu: Capability) -> String {
    let arch = Arch::plain(gpu);
    match tables::chip(gpu).and_then(|chip| chip.last_toolkit) {
        Some(last) => format!("add {arch} to the targets (CUDA {last} is the last toolkit for it)"),
        None => format!("add {arch} to the targets"),
    }
}

/// The toolkit's major version, as far as the images show it.
fn cuda_major(module: &Module, chosen: &Image) -> Option<u32> {
    // CUDA 12 writes the new ELF layout only for 10.0 and later.
    let is_13 = |image: &Image| image.new_abi && image.arch.capability.major < 10;
    let from_ptx = |image: &Image| Some(tables::release_for(image.ptx_version?)?.version.major);
    let from_cubins = module.images.iter().any(is_13).then_some(13);
    let stated = chosen.release.or_else(|| module.images.iter().find_map(|image| image.release));
    stated
        .map(|release| release.major)
        .or(from_cubins)
        .or_else(|| module.images.iter().filter_map(from_ptx).min())
}

/// A doubt, if sources disagree on whether this cubin runs where the stated rule says it does not.
fn disputed(image: &Image, gpu: Capability) -> Option<String> {
    let own = image.arch.capability;
    let why = match ((own.major, own.minor), (gpu.major, gpu.minor)) {
        _ if image.kind != ImageKind::Cubin => return None,
        ((8, 0 | 6), (8, 7)) => "it is reported to from CUDA 13.2 (JetPack 7.2) on",
        ((8, 0 | 6), (8, 8)) | ((8, 8), (8, 9)) => "no source describes 8.8",
        ((10, 1), (11, 0)) => "10.1 and 11.0 are the same chip",
        _ => return None,
    };
    Some(format!("whether {} runs on {gpu} is unconfirmed: {why}", image.name()))
}
