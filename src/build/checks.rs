//! The promises in the manifest: `min-driver`, `require` and `max-size`.

use std::collections::BTreeMap;

use super::Request;
use super::compile::Verified;
use crate::arch::ImageKind;
use crate::build::verify::Checker;
use crate::device::compat::{Driver, NO_CONCAT_DRIVER, Outcome, ZSTD_DRIVER};
use crate::device::fatbin::{Compression, Image, Inventory};
use crate::error::{Error, Result};
use crate::plan::{Context, Plan, Product};
use crate::settings::Config;
use crate::sys::text::{join, size};

/// x86-64 code reaches data only within 2 GiB, and the rest of the program needs room too.
const LINK_LIMIT_NEAR: u64 = 1_600_000_000;

/// What can be known before anything is compiled.
pub(super) fn before(config: &Config, context: &Context<'_>) -> Result<()> {
    let release = context.toolkit.release();
    match config.min_driver.zip(Driver::for_major(release.major)) {
        Some((driver, needed)) if driver < needed => {
            let suited = driver
                .release()
                .map_or("an older toolkit".into(), |r| format!("CUDA {}", r.version));
            Err(Error::config(format!(
                "`min-driver` is {driver}, but code from CUDA {release} needs driver {needed}"
            ))
            .help(format!("raise `min-driver`, or build with {suited} and pin it with `toolkit`")))
        }
        _ => Ok(()),
    }
}

pub(super) fn after(
    request: &Request<'_>,
    plan: &Plan,
    pieces: &[Verified<'_>],
    context: &Context<'_>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let config = request.config;
    let shipped: Vec<&Verified<'_>> = pieces.iter().filter(|piece| piece.is_shipped()).collect();
    let images: Vec<&Image> = shipped
        .iter()
        .flat_map(|piece| &piece.inventory.modules)
        .flat_map(|module| &module.images)
        .collect();
    let is_unchecked = |piece: &&Verified<'_>| {
        piece.checker == Checker::Reader
            && !matches!(piece.product, Product::Ptx(_) | Product::HostObject)
    };
    if shipped.iter().any(is_unchecked) {
        warnings.push(format!(
            "the output was not checked with cuobjdump: found none that reads it, beside {} or on PATH. \
             `cargo gpu-build toolkit install` includes it",
            context.toolkit.nvcc.display()
        ));
    }
    // `dev-archs` says that debug builds are for this machine, whoever gives the list.
    if !(context.debug && config.dev_archs.is_some()) {
        required(config, plan, &shipped)?;
    }
    if let Some(driver) = config.min_driver {
        readable_by(driver, &images, warnings)?;
    }
    let all: Vec<&Image> = request.earlier.iter().chain(images).collect();
    warnings.extend(budget(config.max_size, &all)?);
    Ok(())
}

/// Every module must run on each required GPU, unless its own `archs` or `min-arch` rule that GPU out.
fn required(config: &Config, plan: &Plan, shipped: &[&Verified<'_>]) -> Result<()> {
    for gpu in &config.require {
        for group in &plan.groups {
            for module in group.modules.iter().filter(|m| {
                m.scope.includes(gpu.capability()) && m.compiles != [Product::HostObject]
            }) {
                let is_linked = group.device_link().is_some();
                let own = |piece: &&&Verified<'_>| {
                    piece.is_in(group) && (is_linked || piece.is_from(module))
                };
                let mut modules: Vec<_> = shipped
                    .iter()
                    .filter(own)
                    .flat_map(|piece| piece.inventory.modules.clone())
                    .collect();
                if module.compiles.len() > 1 {
                    // Separate PTX or cubin files, of which the program picks one.
                    let others: Vec<Image> =
                        modules.drain(1..).flat_map(|other| other.images).collect();
                    modules[0].images.extend(others);
                }
                // A source that its own limits left out has a fallback, if anything was built.
                if modules.is_empty() && !shipped.is_empty() {
                    continue;
                }
                let verdict =
                    Inventory { modules, placeholder: false }.verdict(gpu, config.min_driver);
                if verdict.outcome == Outcome::Fails {
                    let (reason, fix) = match module.compiles.is_empty() {
                        true => (
                            "it was left out".to_owned(),
                            format!("add {} to the targets", gpu.capability()),
                        ),
                        false => (verdict.reason, verdict.fix.unwrap_or_default()),
                    };
                    let message = format!(
                        "`require` has {gpu}, which could not run {}: {reason}",
                        module.source.display()
                    );
                    return Err(Error::verify(message)
                        .help(format!("{fix} (they come from {})", plan.selection.origin)));
                }
            }
        }
    }
    Ok(())
}

fn readable_by(driver: Driver, images: &[&Image], warnings: &mut Vec<String>) -> Result<()> {
    let fault = |what: &str, fix: &str| {
        Err(Error::verify(format!("`min-driver` is {driver}, which cannot read {what}")).help(fix))
    };
    if driver.branch < ZSTD_DRIVER
        && images.iter().any(|image| image.compression == Compression::Zstd)
    {
        return fault(
            &format!("zstd compression; that needs R{ZSTD_DRIVER}"),
            "remove --compress-mode from the flags, and set `compress = true`",
        );
    }
    if driver.branch <= NO_CONCAT_DRIVER && images.iter().any(|image| image.concatenated) {
        return fault("images joined by --concat", "remove --concat from the flags");
    }
    let newest = images.iter().filter_map(|image| image.ptx_version).max();
    if let Some((ptx, known)) = newest.zip(driver.release()).filter(|(ptx, known)| *ptx > known.ptx)
    {
        warnings.push(format!(
            "driver {driver} (`min-driver`) cannot compile this toolkit's PTX {ptx}, so only GPUs with a cubin work \
             on it; CUDA {} writes PTX that it takes",
            known.version
        ));
    }
    Ok(())
}

/// Fails over the budget, and warns near the linker's limit.
fn budget(max_size: Option<u64>, images: &[&Image]) -> Result<Option<String>> {
    let total: u64 = images.iter().map(|image| image.size).sum();
    let mut sizes = BTreeMap::new();
    images
        .iter()
        .for_each(|image| *sizes.entry((image.kind, image.arch)).or_insert(0) += image.size);
    let detail = join(
        sizes.iter().map(|(&(kind, arch), &bytes)| format!("{} {}", arch.image(kind), size(bytes))),
        ", ",
    );
    let is_plain =
        |image: &&Image| image.kind == ImageKind::Cubin && image.compression == Compression::None;
    let fix = match images.iter().any(is_plain) {
        true => "compression shrinks it several times over: set `compress = true`, or drop targets",
        false => "it is compressed already; drop targets or kernels",
    };
    if let Some(limit) = max_size.filter(|&limit| total > limit) {
        let message = format!(
            "the device code takes {}, and `max-size` is {} ({detail})",
            size(total),
            size(limit)
        );
        return Err(Error::verify(message).help(fix));
    }
    Ok((total > LINK_LIMIT_NEAR).then(|| {
        format!(
            "the device code takes {} ({detail}), and linking fails near 2 GiB; {fix}",
            size(total)
        )
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn device_code_near_two_gibibytes_gets_a_warning_that_names_compression() {
        let image =
            |arch: &str| Image::plain(ImageKind::Cubin, arch.parse().unwrap(), 0..950_000_000);
        let (a, b) = (image("80"), image("90"));
        assert_eq!(budget(None, &[&a]).unwrap(), None);
        let warning = budget(None, &[&a, &b]).unwrap().unwrap();
        assert!(
            warning.contains("sm_80 950.0 MB, sm_90 950.0 MB")
                && warning.contains("compress = true"),
            "{warning}"
        );
    }
}
