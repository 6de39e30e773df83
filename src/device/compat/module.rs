//! The driver's rules for one module: which image it picks, and whether it can load it.

use std::collections::BTreeSet;

use super::driver::{CONCAT_DRIVER, Driver, NO_CONCAT_DRIVER, ZSTD_DRIVER};
use super::{Outcome, Verdict};
use crate::arch::{Arch, Gpu, ImageKind, Variant, tables};
use crate::arch::{Capability, PtxVersion};
use crate::device::fatbin::{Compression, Image, Module};
use crate::sys::text::join;

pub(super) const NO_IMAGE: u32 = 209;
const PTX_TOO_NEW: u32 = 222;
const DRIVER_TOO_OLD: u32 = 35;

pub(super) fn judge(module: &Module, gpu: &Gpu, driver: Option<Driver>) -> Verdict {
    let capability = gpu.capability();
    let readable =
        |image: &&Image| !image.concatenated || driver.is_none_or(|d| d.branch > NO_CONCAT_DRIVER);
    let fitting: Vec<&Image> =
        module.images.iter().filter(|i| i.arch.runs_on(i.kind, capability)).collect();
    // Any cubin beats any PTX; then the highest target wins, with no second try if it fails.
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
        None => {
            let names = join(module.images.iter().map(Image::name), " ");
            let reason = format!("no kernel image fits {capability}; it has {names}");
            Verdict::fails(Some(NO_IMAGE), reason, add_target(capability))
        }
    };
    if verdict.outcome != Outcome::Cubin {
        verdict.doubts.extend(module.images.iter().filter_map(|image| disputed(image, capability)));
    }
    if let Some(chosen) = chosen {
        let rival = |other: &&Image| other.kind == chosen.kind && other.arch != chosen.arch;
        let rivals: Vec<&Image> = fitting.into_iter().filter(rival).collect();
        let family =
            rivals.iter().chain([&chosen]).any(|image| image.arch.variant == Variant::Family);
        let inexact_cubin = chosen.kind == ImageKind::Cubin && chosen.arch.capability != capability;
        if !rivals.is_empty() && (family || inexact_cubin) {
            let names = join(rivals.iter().map(|image| image.name()), " or ");
            verdict
                .ties
                .push(format!("the driver may pick {names} instead, with the same outcome"));
            verdict.doubts.extend(verdict.ties.clone());
        }
    }
    verdict
}

/// What happens once the driver has picked `image`.
fn load(module: &Module, image: &Image, gpu: Capability, driver: Option<Driver>) -> Verdict {
    let name = image.name();
    let older_than = |needed: Driver| driver.filter(|&driver| driver < needed);
    let mut verdict = match image.kind {
        ImageKind::Cubin => Verdict::new(Outcome::Cubin, format!("runs the {name} cubin")),
        _ => Verdict {
            fix: Some(if image.arch.capability == gpu {
                format!("build the cubin sm_{} too, to avoid the wait", image.arch)
            } else {
                format!("{} to avoid the wait", add_target(gpu))
            }),
            ..Verdict::new(
                Outcome::Jit,
                format!("no cubin fits, so it runs only through PTX: the driver compiles {name}"),
            )
        },
    };
    let mut needs: Vec<Driver> = Vec::new();
    let major =
        cuda_major(module, image).and_then(|major| Some((major, Driver::for_major(major)?)));

    if let Some(version) = image.ptx_version {
        let newest = tables::releases().last().map_or(0, |release| release.driver + 1);
        let release = tables::release_for(version);
        let needed = Driver { branch: release.map_or(newest, |release| release.driver) };
        // The table starts at CUDA 10.1, and cannot tell which older PTX an older driver knows.
        let predates_table = tables::releases().first().is_some_and(|first| version < first.ptx);
        match older_than(needed) {
            Some(driver) if !predates_table => {
                let cubin_helps = major.is_none_or(|(_, first)| driver >= first);
                return ptx_too_new(&name, version, cubin_helps.then_some(gpu), driver, needed);
            }
            Some(_) => verdict
                .doubts
                .push(format!("which driver first compiled PTX {version} is unconfirmed")),
            None if release.is_none() => {
                verdict.doubts.push(format!("PTX {version} is newer than these tables"))
            }
            None => needs.extend((!predates_table).then_some(needed)),
        }
    }
    match major {
        Some((major, needed)) => match older_than(needed) {
            Some(driver) => {
                let reason =
                    format!("code from CUDA {major} needs driver {needed}, and this is {driver}");
                let fix =
                    format!("update the driver to {needed}, or build with {}", toolkit_for(driver));
                return Verdict::fails(Some(DRIVER_TOO_OLD), reason, fix);
            }
            None => needs.push(needed),
        },
        None if image.kind == ImageKind::Cubin => {
            let newest_possible = Driver::for_major(if image.new_abi { 13 } else { 12 });
            if let Some(needed) = newest_possible.filter(|&needed| older_than(needed).is_some()) {
                verdict.doubts.push(format!(
                    "the headers do not say which toolkit built it; the newer candidates need \
                     {needed}"
                ));
            }
        }
        None => {}
    }
    if gpu == Capability::new(8, 7) && major.is_some_and(|(major, _)| major >= 13) {
        verdict.doubts.push(
            "CUDA 13.0 and 13.1 for aarch64 serve Arm servers and Thor only; Orin is reported to \
             need JetPack 7.2 and CUDA 13.2, or else JetPack's own CUDA 12"
                .into(),
        );
    }
    let zstd = Driver { branch: ZSTD_DRIVER };
    if image.compression == Compression::Zstd {
        if let Some(driver) = older_than(zstd) {
            let reason = format!(
                "{name} is compressed with zstd, which needs driver {zstd}, and this is {driver}"
            );
            return Verdict::fails(
                None,
                reason,
                "build with `compress = \"speed\"`, or update the driver",
            );
        }
        needs.push(zstd);
    } else if older_than(zstd).is_some()
        && module.images.iter().any(|i| i.compression == Compression::Zstd)
    {
        verdict
            .doubts
            .push("whether this driver skips the zstd images beside it is unconfirmed".into());
    }
    if image.concatenated {
        let known = Driver { branch: CONCAT_DRIVER };
        match older_than(known) {
            Some(_) => verdict
                .doubts
                .push("the first driver that reads --concat images is unconfirmed".into()),
            None => needs.push(known),
        }
    }
    if let (Some(own), Some(all)) = (&image.kernels, module.kernel_names()) {
        let own: BTreeSet<&String> = own.iter().collect();
        verdict.missing_kernels =
            all.into_iter().filter(|name| !own.contains(name)).cloned().collect();
    }
    Verdict { image: Some(name), min_driver: needs.into_iter().max(), ..verdict }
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

fn toolkit_for(driver: Driver) -> String {
    driver.release().map_or("an older toolkit".into(), |r| format!("CUDA {} or older", r.version))
}

fn add_target(gpu: Capability) -> String {
    let arch = Arch::plain(gpu);
    match tables::chip(gpu).and_then(|chip| chip.last_toolkit) {
        Some(last) => format!("add {arch} to the targets (CUDA {last} is the last toolkit for it)"),
        None => format!("add {arch} to the targets"),
    }
}

/// The toolkit's major version, as far as the images give it away.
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
