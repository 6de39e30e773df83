//! Compares what was built with what was asked for, with two independent readers.

use std::path::Path;
use std::process::Command;

use crate::arch::{Arch, ImageKind, Variant};
use crate::device::fatbin::{Compression, Inventory};
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::process::ask;
use crate::sys::text::{find, join};
use crate::toolkit::Toolkit;
use crate::toolkit::grammar::FLAG_VARIABLES;

/// An image, as far as both readers can tell.
pub type ImageTarget = (ImageKind, Arch);

/// What confirmed an artifact's images.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Checker {
    /// Only our own reader: cuobjdump is absent, or does not read lone PTX.
    Reader,
    Cuobjdump,
}

/// Fails unless `file` holds exactly the `asked` images. `name` is what the user calls it.
pub(crate) fn artifact(
    file: &Path,
    name: &str,
    asked: &[ImageTarget],
    toolkit: &Toolkit,
    env: &Env,
) -> Result<(Inventory, Checker)> {
    let fault = |error: Error| Error::verify(format!("{name} failed verification: {error}"));
    let inventory = Inventory::read(file);
    let has_images = inventory.as_ref().is_ok_and(|inventory| !inventory.modules.is_empty());
    let is_hidden = || std::fs::read(file).is_ok_and(|object| is_host_lto(&object));
    if !asked.is_empty() && !has_images && is_hidden() {
        let message =
            format!("{name} holds no device code, since the host compiler's -flto leaves it out");
        return Err(Error::verify(message).help(HOST_LTO_FIX));
    }
    let inventory = inventory.map_err(fault)?.made_by(Some(toolkit.release()));

    let extension = file.extension().unwrap_or_default();
    let mut checker = Checker::Reader;
    if let Some(cuobjdump) =
        toolkit.cuobjdump(env).filter(|_| extension != "ptx" && !asked.is_empty())
    {
        // It names a lone `f` cubin as a plain one.
        let as_listed = |&(kind, arch): &ImageTarget| match (extension == "cubin", arch.variant) {
            (true, Variant::Family) => (kind, Arch::plain(arch.capability())),
            _ => (kind, arch),
        };
        let asked = Vec::from_iter(asked.iter().map(as_listed));
        match list(&cuobjdump, file) {
            Ok(found) => {
                compare(name, "cuobjdump", &asked, &found, env)?;
                checker = Checker::Cuobjdump;
            }
            // One from another release may not know the format, and 12.2's fails on uncompressed PTX.
            Err(_) if toolkit.tool("cuobjdump").is_none() => {}
            Err(_) if toolkit.release().major == 12 && has_plain_ptx(&inventory) => {}
            Err(error) => return Err(fault(error)),
        }
    }
    compare(name, "gpu-build's reader", asked, &Vec::from_iter(inventory.targets()), env)?;
    Ok((inventory, checker))
}

pub(super) const HOST_LTO_FIX: &str = "remove -flto from `host-flags`, `flags` or nvcc's \
                                       variables; `lto = true` optimises device code across files";

/// Whether `object` holds only the input for gcc's or clang's link-time optimisation.
pub(super) fn is_host_lto(object: &[u8]) -> bool {
    const LLVM_BITCODE: &[u8] = b"BC\xc0\xde";
    object.starts_with(LLVM_BITCODE) || find(object, b"\0__gnu_lto_slim\0").is_some()
}

fn has_plain_ptx(inventory: &Inventory) -> bool {
    let mut images = inventory.images();
    images.any(|image| image.kind == ImageKind::Ptx && image.compression == Compression::None)
}

/// Every image that cuobjdump finds.
pub fn list(cuobjdump: &Path, file: &Path) -> Result<Vec<ImageTarget>> {
    // `-lelf` drops the `f` and hides LTO, but the plain dump says nothing about a lone cubin.
    let is_cubin = file.extension().is_some_and(|extension| extension == "cubin");
    let option = if is_cubin { "-lelf" } else { "-all" };
    let text = match ask(Command::new(cuobjdump).arg(option).arg(file)) {
        Ok(text) => text,
        Err(said) if said.contains("does not contain device code") => String::new(),
        Err(said) => {
            let cause = said.lines().last().unwrap_or_default();
            return Err(Error::verify(format!("cuobjdump cannot read it: {cause}")));
        }
    };
    let mut found = Vec::new();
    let mut kind = None;
    for line in text.lines().map(str::trim) {
        match line {
            "Fatbin elf code:" => kind = Some(ImageKind::Cubin),
            "Fatbin ptx code:" => kind = Some(ImageKind::Ptx),
            "Fatbin nvvm code:" => kind = Some(ImageKind::Lto),
            _ => {}
        }
        if let Some(arch) = line.strip_prefix("arch = ") {
            found.extend(kind.take().zip(arch.parse().ok()));
        } else if let Some(name) = line.strip_suffix(".cubin").filter(|_| is_cubin) {
            found.extend(
                name.rsplit('.')
                    .next()
                    .and_then(|arch| Some((ImageKind::Cubin, arch.parse().ok()?))),
            );
        }
    }
    Ok(found)
}

/// The images in `all` that `some` does not account for, counting repeats.
pub fn difference(all: &[ImageTarget], some: &[ImageTarget]) -> Vec<ImageTarget> {
    let mut rest = all.to_vec();
    for image in some {
        if let Some(at) = rest.iter().position(|other| other == image) {
            rest.remove(at);
        }
    }
    rest
}

/// How `found` differs from `asked`, in words that follow "it".
pub(crate) fn mismatch(asked: &[ImageTarget], found: &[ImageTarget]) -> Option<String> {
    let describe = |what: &str, images: Vec<ImageTarget>| {
        (!images.is_empty()).then(|| {
            format!("{what} {}", join(images.iter().map(|&(kind, arch)| arch.image(kind)), " "))
        })
    };
    let problems = [
        describe("is missing", difference(asked, found)),
        describe("has the extra", difference(found, asked)),
    ];
    Some(join(problems.into_iter().flatten(), ", and ")).filter(|problems| !problems.is_empty())
}

fn compare(
    name: &str,
    reader: &str,
    asked: &[ImageTarget],
    found: &[ImageTarget],
    env: &Env,
) -> Result<()> {
    let Some(problems) = mismatch(asked, found) else { return Ok(()) };
    let set =
        FLAG_VARIABLES.into_iter().filter_map(|name| Some(format!("{name}={}", env.get(name)?)));
    let help = match join(set, " and ") {
        set if set.is_empty() => "something changes nvcc's targets: look for a wrapper script or \
                                  an options file"
            .to_owned(),
        set => format!(
            "nvcc also reads {set}; remove any target from there, and name it in GPU_BUILD_ARCHS"
        ),
    };
    Err(Error::verify(format!("{name} failed verification: {reader} finds that it {problems}"))
        .help(help))
}

impl std::fmt::Display for Checker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Cuobjdump => "verified by cuobjdump",
            Self::Reader => "headers read; not checked with cuobjdump",
        })
    }
}
