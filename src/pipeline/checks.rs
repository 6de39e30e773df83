//! The promises in the manifest: `min-driver`, `require` and `max-size`; and what would keep the
//! program from linking or running.

mod objects;
mod require;

pub(super) use self::require::{required_gpus, unmet};
use super::request::Request;
use super::verified::Verified;
use super::verify::Checker;
use crate::arch::{CudaVersion, ImageKind};
use crate::device::compat::{Driver, NO_CONCAT_DRIVER, ZSTD_DRIVER};
use crate::device::fatbin::{Compression, Image, sizes_by_target};
use crate::error::{Error, Result};
use crate::plan::Product;
use crate::plan::targets::uses_native;
use crate::sys::platform::Platform;
use crate::sys::text::{join, size};
use crate::toolkit::jetson::JetPack;
use crate::toolkit::{OLDEST, Toolkit};

/// x86-64 code reaches data only within 2 GiB, and the rest of the program needs room too.
const LINK_LIMIT_NEAR: u64 = 1_600_000_000;

/// What can be known before anything is compiled. Returns warnings.
pub(super) fn before(request: &Request<'_>, release: CudaVersion) -> Result<Vec<String>> {
    let Request { package, groups, env, .. } = *request;
    let is_native =
        |debug| request.goal.makes_kernels() && uses_native(package, groups, debug, env);
    let jetson = runs_on_this_jetson(JetPack::here(), release, is_native, request.debug)?;
    Ok(jetson.into_iter().chain(suits_min_driver(request, release)?).collect())
}

/// Fails if `native` names a Jetson that cannot run code from `release`. Under `dev-archs` that is
/// only a warning, since the board may build for others. `is_native` asks with or without those.
fn runs_on_this_jetson(
    jetpack: Option<JetPack>,
    release: CudaVersion,
    is_native: impl Fn(bool) -> bool,
    debug: bool,
) -> Result<Option<String>> {
    let Some(Err(objection)) = jetpack.map(|jetpack| jetpack.check(release)) else {
        return Ok(None);
    };
    let objection = objection.within("`native` is for this machine");
    if is_native(false) {
        Err(objection)
    } else {
        Ok(is_native(debug).then(|| objection.to_string()))
    }
}

fn suits_min_driver(request: &Request<'_>, release: CudaVersion) -> Result<Option<String>> {
    let package = request.package;
    let drivers = package.min_driver.zip(Driver::for_major(release.major));
    let Some((driver, needed)) = drivers.filter(|(driver, needed)| driver < needed) else {
        return Ok(None);
    };
    let fix = match driver.release().filter(|suited| suited.version >= OLDEST) {
        Some(suited) => {
            format!(
                "raise `min-driver`, or build with CUDA {} and pin it with `toolkit`",
                suited.version
            )
        }
        None => format!(
            "raise `min-driver`: it predates CUDA {OLDEST}, the oldest that gpu-build drives"
        ),
    };
    let message =
        format!("`min-driver` is {driver}, but code from CUDA {release} needs driver {needed}");
    if request.env.get("GPU_BUILD_TOOLKIT").is_some() {
        return Ok(Some(message));
    }
    Err(Error::config(message).help(format!(
        "{fix}. If the package is not yours, set GPU_BUILD_TOOLKIT=~{release} to go on"
    )))
}

/// `min-driver`, unless it is too old for the whole release, which `before` has reported.
pub(super) fn min_driver(request: &Request<'_>, release: CudaVersion) -> Option<Driver> {
    request.package.min_driver.filter(|&driver| Some(driver) >= Driver::for_major(release.major))
}

/// Returns warnings.
pub(super) fn after(
    request: &Request<'_>,
    files: &[Verified<'_>],
    release: CudaVersion,
    toolkit: Option<&Toolkit>,
) -> Result<Vec<String>> {
    let package = request.package;
    let mut warnings = Vec::new();
    let shipped = Vec::from_iter(files.iter().filter(|file| file.is_shipped()));
    let images = Vec::from_iter(shipped.iter().flat_map(|file| file.inventory.images()));
    let mut checkable =
        shipped.iter().filter(|f| !matches!(f.product, Product::Ptx(_) | Product::HostObject));
    if let Some(toolkit) = toolkit.filter(|_| checkable.any(|file| file.checker == Checker::Reader))
    {
        warnings.push(format!(
            "the output was not checked with cuobjdump: found none that reads it, beside {} or on \
             PATH. `cargo gpu-build toolkit install` includes it",
            toolkit.nvcc.display()
        ));
    }
    if let Some(driver) = min_driver(request, release) {
        warnings.extend(readable_by(driver, &images)?);
    }
    let all = Vec::from_iter(request.earlier.images.iter().chain(images));
    warnings.extend(objects::warnings(files));
    warnings.extend(driver_unreachable(request.target).filter(|_| !shipped.is_empty()));
    warnings.extend(budget(package.max_size.as_ref().map(|size| size.0), &all)?);
    Ok(warnings)
}

/// A warning if a program for `target` cannot load the driver, which is a shared library for glibc.
fn driver_unreachable(target: &Platform) -> Option<String> {
    let (cause, fix) = if target.triple.contains("-linux-musl") {
        ("built for musl", "build for a `-linux-gnu` target")
    } else if target.crt_static && target.triple.contains("-linux-") {
        ("linked with `+crt-static`", "remove that target feature")
    } else {
        return None;
    };
    Some(format!(
        "a program that is {cause} cannot load NVIDIA's driver, libcuda.so.1, so it will find no \
         GPU; {fix}"
    ))
}

/// Fails if the driver cannot read an image, and warns if it cannot compile the PTX.
fn readable_by(driver: Driver, images: &[&Image]) -> Result<Option<String>> {
    let fault =
        |what: &str| Error::verify(format!("`min-driver` is {driver}, which cannot read {what}"));
    if driver.branch < ZSTD_DRIVER && images.iter().any(|i| i.compression == Compression::Zstd) {
        return Err(fault(&format!("zstd compression; that needs R{ZSTD_DRIVER}"))
            .help("remove --compress-mode from the flags, and set `compress = true`"));
    }
    if driver.branch <= NO_CONCAT_DRIVER && images.iter().any(|image| image.concatenated) {
        return Err(fault("images joined by --concat").help("remove --concat from the flags"));
    }
    let newest = images.iter().filter_map(|image| image.ptx_version).max();
    Ok(newest.zip(driver.release()).filter(|(ptx, known)| *ptx > known.ptx).map(|(ptx, known)| {
        format!(
            "driver {driver} (`min-driver`) cannot compile this toolkit's PTX {ptx}, so only GPUs \
             with a cubin work on it; CUDA {} writes PTX that it takes",
            known.version
        )
    }))
}

/// Fails over the budget, and warns near the linker's limit.
fn budget(max_size: Option<u64>, images: &[&Image]) -> Result<Option<String>> {
    let total: u64 = images.iter().map(|image| image.size).sum();
    let sizes = sizes_by_target(images.iter().copied()).into_iter();
    let detail =
        join(sizes.map(|((kind, arch), n)| format!("{} {}", arch.image(kind), size(n))), ", ");
    let is_plain = |i: &&Image| i.kind == ImageKind::Cubin && i.compression == Compression::None;
    let fix = if images.iter().any(is_plain) {
        "compression shrinks it several times over: set `compress = true`, or drop targets"
    } else {
        "it is compressed already; drop targets or kernels"
    };
    let takes = format!("the device code takes {}", size(total));
    if let Some(limit) = max_size.filter(|&limit| total > limit).map(size) {
        return Err(Error::verify(format!("{takes}, and `max-size` is {limit} ({detail})"))
            .help(format!("{fix}. GPU_BUILD_ARCHS sets the targets of any package")));
    }
    Ok((total > LINK_LIMIT_NEAR)
        .then(|| format!("{takes} ({detail}), and linking fails near 2 GiB; {fix}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn native_on_a_jetson_takes_a_toolkit_that_it_runs() {
        let check = |jetpack, major, is_native: fn(bool) -> bool| {
            runs_on_this_jetson(jetpack, CudaVersion::new(major, 0), is_native, true)
        };
        let six = Some(JetPack::Six);
        let error = check(six, 13, |_| true).unwrap_err().to_string();
        assert!(error.contains("cannot run code from CUDA 13.0") && error.contains("JetPack 6"));
        assert_eq!(check(six, 13, |with_dev_archs| with_dev_archs).unwrap(), Some(error));
        assert_eq!(check(six, 13, |_| false).unwrap(), None);
        assert_eq!(check(six, 12, |_| true).unwrap(), None);
        assert_eq!(check(None, 13, |_| true).unwrap(), None);
    }

    #[test]
    fn a_program_that_cannot_load_the_driver_gets_a_warning() {
        for (triple, crt_static, cause) in [
            ("x86_64-unknown-linux-gnu", true, Some("+crt-static")),
            ("aarch64-unknown-linux-musl", false, Some("musl")),
            ("x86_64-unknown-linux-gnu", false, None),
            ("x86_64-pc-windows-msvc", true, None),
        ] {
            let warning = driver_unreachable(&Platform { triple: triple.into(), crt_static });
            assert_eq!(warning.is_some(), cause.is_some(), "{triple}");
            assert!(warning.unwrap_or_default().contains(cause.unwrap_or_default()));
        }
    }

    #[test]
    fn device_code_near_two_gibibytes_gets_a_warning_that_names_compression() {
        let image =
            |arch: &str| Image::plain(ImageKind::Cubin, arch.parse().unwrap(), 0..950_000_000);
        let a = image("80");
        let b = image("90");
        assert_eq!(budget(None, &[&a]).unwrap(), None);
        let warning = budget(None, &[&a, &b]).unwrap().unwrap();
        assert!(
            warning.contains("sm_80 950.0 MB, sm_90 950.0 MB")
                && warning.contains("compress = true"),
            "{warning}"
        );
    }
}
