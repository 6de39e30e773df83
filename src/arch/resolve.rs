//! The meaning of an architecture list for one toolkit.

use std::collections::BTreeSet;
use std::fmt;

use super::list::{Form, Item, Subject};
use super::{Arch, ArchList, ImageKind, Variant, gpu, tables};
use crate::arch::{Capability, CudaVersion};
use crate::error::{Error, Result};
use crate::sys::text::join;

/// The targets that one toolkit supports, and what else a list is resolved against.
#[derive(Debug)]
pub struct Supported<'a> {
    /// The toolkit's release.
    pub version: CudaVersion,
    /// The targets that its nvcc lists.
    pub archs: &'a BTreeSet<Arch>,
    /// Whether `all` and `all-major` include Jetson parts.
    pub tegra: bool,
    /// The GPUs of this machine, for `native`.
    pub present: &'a [Capability],
}

/// The images to build.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Targets {
    /// Targets that get machine code.
    pub cubin: BTreeSet<Arch>,
    /// Targets whose PTX is shipped.
    pub ptx: BTreeSet<Arch>,
    /// Whether the user spelled the PTX out, so that none may be added.
    pub(crate) literal: bool,
}

impl ArchList {
    /// The images that this list asks of a toolkit.
    pub fn resolve(&self, supported: &Supported<'_>) -> Result<Targets> {
        let literal = self.items.iter().any(|item| item.form != Form::Unstated);
        let mut targets = Targets { literal, ..Targets::default() };
        for item in &self.items {
            let archs = expand(item, supported).map_err(|error| error.within(&self.origin))?;
            match item.form {
                Form::Unstated | Form::Cubin => targets.cubin.extend(archs),
                Form::Ptx => targets.ptx.extend(archs),
                Form::Both => {
                    targets.ptx.extend(archs.last().copied());
                    targets.cubin.extend(archs);
                }
            }
        }
        let clashes = |arch: &&Arch| {
            arch.variant == Variant::Family && targets.cubin.contains(&Arch::plain(arch.capability))
        };
        if let Some(family) = targets.cubin.iter().find(clashes) {
            let plain = Arch::plain(family.capability);
            let message = format!("nvcc cannot put both {plain} and {family} in one binary");
            return Err(Error::config(message).within(&self.origin).help("keep one of the two"));
        }
        Ok(targets.completed())
    }
}

fn expand(item: &Item, supported: &Supported<'_>) -> Result<Vec<Arch>> {
    let usable =
        |arch: &Arch| arch.is_plain() && (supported.tegra || !tables::is_tegra(arch.capability));
    let mut archs: Vec<Arch> = Vec::new();
    match item.subject {
        Subject::Target(arch) => archs.push(arch),
        Subject::All => archs.extend(supported.archs.iter().copied().filter(usable)),
        Subject::AllMajor => {
            for arch in supported.archs.iter().copied().filter(usable) {
                if !covered(&archs, arch.capability) {
                    archs.push(arch);
                }
            }
        }
        Subject::Generation(name) => {
            for chip in tables::chips().iter().filter(|chip| chip.generation == name && !chip.tegra)
            {
                let arch = Arch::plain(chip.capability);
                if supported.archs.contains(&arch) || !covered(&archs, chip.capability) {
                    archs.push(arch);
                }
            }
        }
        Subject::Native if supported.present.is_empty() => {
            return Err(Error::config("`native` needs a GPU, and none is present")
                .help("name the targets instead, such as \"80 90\" or \"RTX 4090\""));
        }
        Subject::Native => archs.extend(supported.present.iter().copied().map(Arch::plain)),
    }
    match archs.iter().find(|arch| !supported.archs.contains(arch)) {
        Some(&arch) => Err(unsupported(arch, &item.text, supported)),
        None => Ok(archs),
    }
}

fn covered<'a>(cubins: impl IntoIterator<Item = &'a Arch>, gpu: Capability) -> bool {
    cubins.into_iter().any(|arch| arch.runs_on(ImageKind::Cubin, gpu))
}

/// Explains why the toolkit does not list `arch`.
fn unsupported(arch: Arch, text: &str, supported: &Supported<'_>) -> Error {
    let cuda = supported.version;
    let capability = arch.capability;
    let Some(chip) = tables::chip(capability).filter(|_| capability.major > 1) else {
        return unknown_target(arch, text, supported);
    };
    let Some(first) = first_toolkit(arch, chip) else {
        return Error::config(format!("{arch}: no such variant of {capability} exists"))
            .help(format!("use {}; `a` starts at 90, and `f` at 100", Arch::plain(capability)));
    };
    if let Some(last) = chip.last_toolkit.filter(|&last| cuda > last) {
        return dropped(arch, text, chip.generation, last, cuda);
    }
    if cuda < first {
        let name = chip.generation;
        let message = format!(
            "CUDA {cuda} cannot build for `{text}`: {name} ({arch}) needs {first} or later"
        );
        return Error::config(message).help(switch_to(first));
    }
    not_offered(text, supported)
}

/// For a number that is no chip that any supported toolkit could build for.
fn unknown_target(arch: Arch, text: &str, supported: &Supported<'_>) -> Error {
    let has_dot = text.contains('.');
    if has_dot && gpu::is_release(arch.capability) {
        return Error::config(format!("{text} is a CUDA version, not a compute capability"))
            .help(offer(supported));
    }
    // `12` reads as 1.2, where 12.0 was meant.
    if !has_dot && arch.capability.major == 1 {
        return Error::config(format!("`{text}` is not a target"))
            .help(format!("did you mean {arch}.0?"));
    }
    not_offered(text, supported)
}

/// The first release that builds for `arch`. `None` if its chip has no such variant.
fn first_toolkit(arch: Arch, chip: &tables::Chip) -> Option<CudaVersion> {
    let first_with_variant = match arch.variant {
        Variant::Plain => chip.first_toolkit,
        Variant::Family if arch.capability.major >= 10 => CudaVersion::new(12, 9),
        Variant::Specific if arch.capability.major >= 9 => CudaVersion::new(12, 0),
        _ => return None,
    };
    Some(first_with_variant.max(chip.first_toolkit))
}

/// For a target whose `last` toolkit is older than `cuda`.
fn dropped(
    arch: Arch,
    text: &str,
    generation: &str,
    last: CudaVersion,
    cuda: CudaVersion,
) -> Error {
    if arch.capability == Capability::new(10, 1) {
        return Error::config(format!("{arch} was renamed to 110 in CUDA 13.0")).help("write 110");
    }
    let gone = format!(
        "CUDA {}.0 dropped {generation} ({arch}); {last} is the last toolkit for it",
        last.major + 1
    );
    let help = if last.major >= 12 {
        switch_to(last)
    } else {
        "drop the target: gpu-build needs CUDA 12.0 or later".to_owned()
    };
    Error::config(format!("CUDA {cuda} cannot build for `{text}`: {gone}")).help(help)
}

fn not_offered(text: &str, supported: &Supported<'_>) -> Error {
    Error::config(format!("this nvcc has no target `{text}`")).help(offer(supported))
}

fn offer(supported: &Supported<'_>) -> String {
    format!("CUDA {} builds for {}", supported.version, join(supported.archs, " "))
}

fn switch_to(version: CudaVersion) -> String {
    format!(
        "drop the target, or run `cargo gpu-build toolkit install {version}` and select it with \
         `toolkit = \"~{version}\"` or GPU_BUILD_TOOLKIT=~{version}"
    )
}

impl Targets {
    /// Adds the PTX that a list implies when it says nothing about PTX.
    pub(crate) fn completed(mut self) -> Self {
        if self.literal {
            return self;
        }
        let plain = Vec::from_iter(self.cubin.iter().copied().filter(|arch| arch.is_plain()));
        let holes = tables::non_tegra().filter(|&gpu| !covered(&self.cubin, gpu));
        let holes = Vec::from_iter(holes.map(Arch::plain));
        self.ptx = gpu_build_prebuilt::shared::implied_ptx(&plain, &holes).into_iter().collect();
        self
    }

    /// A warning if a GPU between the lowest and the highest target could not run the result.
    pub fn hole_warning(&self) -> Option<String> {
        let archs = self.archs();
        let lowest = archs.iter().find(|arch| arch.is_plain())?;
        let span = lowest.capability..archs.last()?.capability;
        let holes: Vec<Capability> =
            tables::non_tegra().filter(|gpu| span.contains(gpu) && !self.serve(*gpu)).collect();
        let below = archs.iter().rfind(|a| a.is_plain() && holes.first() > Some(&a.capability))?;
        Some(format!(
            "GPUs of compute capability {} cannot run {self}; add compute_{below} to cover them",
            join(holes, ", ")
        ))
    }

    pub(crate) fn serve(&self, gpu: Capability) -> bool {
        self.images().any(|(kind, arch)| arch.runs_on(kind, gpu))
    }

    /// Every target that the front end runs for.
    pub(crate) fn archs(&self) -> BTreeSet<Arch> {
        self.cubin.iter().chain(&self.ptx).copied().collect()
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = (ImageKind, Arch)> {
        let cubins = self.cubin.iter().map(|&arch| (ImageKind::Cubin, arch));
        cubins.chain(self.ptx.iter().map(|&arch| (ImageKind::Ptx, arch)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.cubin.is_empty() && self.ptx.is_empty()
    }
}

impl fmt::Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join(self.images().map(|(kind, arch)| arch.image(kind)), " "))
    }
}
