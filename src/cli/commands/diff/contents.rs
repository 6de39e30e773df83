//! Reads one file's kernels.

use std::collections::BTreeMap;
use std::path::Path;

use crate::arch::{Arch, Capability, Gpu, ImageKind};
use crate::cli::input;
use crate::device::code;
use crate::device::compat::Verdict;
use crate::device::fatbin::{Image, Inventory, KernelInfo, Module, cubin, cubin_kernels};
use crate::device::ptx;
use crate::device::symbol::{source_file, stable};
use crate::error::{Error, Result};
use crate::program::{self, needs::Needs};
use crate::sys::digest::Digest;
use crate::sys::env::Env;

pub type Target = (ImageKind, Arch);

/// One file's kernels and figures.
pub struct Contents {
    pub inventory: Inventory,
    pub kernels: Vec<Kernel>,
    /// Those of all its linked files.
    pub needs: Needs,
}

/// One kernel of one module. Several modules may each have a kernel of one name.
pub struct Kernel {
    /// Without any hash of its file.
    pub symbol: String,
    pub module: usize,
    /// The archive member or file that holds it, without a target in the name.
    pub member: Option<String>,
    /// The source file, where the symbol tells.
    pub source: Option<String>,
    /// Whether another module's kernel of this name is another kernel, and not a copy.
    pub is_internal: bool,
    pub images: BTreeMap<Target, Code>,
}

/// A kernel as it is for one target.
pub struct Code {
    pub target: Target,
    pub hash: Digest,
    /// For PTX, this has only the parameters.
    pub info: KernelInfo,
    /// Whether it awaits a device link, which adds what its callees use.
    pub is_unlinked: bool,
}

impl Contents {
    pub fn read(path: &Path, env: &Env) -> Result<Self> {
        let input = input::open(path, env)?;
        let (mut inventory, mut unpacker) = input.device_code()?;
        if inventory.placeholder {
            return Err(Error::input(format!(
                "{} holds placeholders, not kernels",
                path.display()
            ))
            .help("build it without GPU_BUILD_SKIP or DOCS_RS"));
        }
        let mut needs = Needs::default();
        for program in program::read(&input.package)?.into_iter().flatten() {
            needs.extend(program.needs);
        }
        if inventory.modules.is_empty() && !needs.uses_cuda() {
            return Err(input::has_no_device_code(path));
        }
        let mut by_symbol: BTreeMap<String, Vec<Kernel>> = BTreeMap::new();
        let mut numbers_of_lone_files = BTreeMap::new();
        // A program also holds the inputs of its device link, which no GPU runs as they are.
        let is_linked = inventory.modules.iter().any(|module| !module.relocatable);
        for (index, module) in inventory.modules.iter_mut().enumerate() {
            let mut owner = Owner { module: index, member: module.member.clone() };
            // `k.sm_80.cubin` and `k.sm_90.cubin` count as one module, `k`.
            if let Some(stem) = stem_of_lone_file(module) {
                owner.module = *numbers_of_lone_files.entry(stem.clone()).or_insert(index);
                owner.member = Some(stem);
            }
            let mut own: BTreeMap<String, Kernel> = BTreeMap::new();
            for image in module.images.iter_mut().filter(|image| image.kind != ImageKind::Lto) {
                let bytes = unpacker.bytes(image)?;
                let codes = read_codes(image, bytes, module.relocatable).map_err(|error| {
                    error.within(format!("{}: {}", path.display(), image.name()))
                })?;
                for (name, code) in codes {
                    if code.is_unlinked && is_linked {
                        continue;
                    }
                    let kernel = own
                        .entry(name)
                        .or_insert_with_key(|name| Kernel::new(name, code.info.is_local, &owner));
                    kernel.images.insert(code.target, code);
                }
            }
            module.forget_most_kernels();
            for kernel in own.into_values() {
                add(by_symbol.entry(kernel.symbol.clone()).or_default(), kernel);
            }
        }
        Ok(Self { inventory, kernels: by_symbol.into_values().flatten().collect(), needs })
    }

    /// With a driver that is new enough.
    pub fn verdict(&self, gpu: &Gpu) -> Verdict {
        let code = match self.inventory.modules.is_empty() {
            true => Verdict::without_code(gpu, None),
            false => self.inventory.verdict(gpu, None),
        };
        self.needs.applied_to(code, gpu, None)
    }

    /// Whether it has code that only a link will turn into kernels.
    pub fn has_only_lto_input(&self) -> bool {
        self.kernels.is_empty() && self.inventory.images().any(|image| image.kind == ImageKind::Lto)
    }
}

/// The module that a kernel counts as part of.
struct Owner {
    module: usize,
    member: Option<String>,
}

/// The image's kernels, by symbol. It also notes in `image` what verdicts need to know of them.
fn read_codes(
    image: &mut Image,
    bytes: &[u8],
    is_relocatable: bool,
) -> Result<Vec<(String, Code)>> {
    let (infos, hashes) = read_image(image, bytes)?;
    image.set_kernels(&infos);

    let target = (image.kind, image.arch);
    let is_unlinked = is_relocatable && image.kind == ImageKind::Cubin;
    let mut codes = Vec::new();
    for mut info in infos {
        let name = std::mem::take(&mut info.name);
        // If its own code was not found, any change to the image counts as one to it.
        let hash = hashes.get(&name).copied().unwrap_or_else(|| Digest::of(bytes));
        codes.push((name, Code { target, hash, info, is_unlinked }));
    }
    Ok(codes)
}

/// The image's kernels, and the hash of each one's code.
fn read_image(
    image: &mut Image,
    bytes: &[u8],
) -> Result<(Vec<KernelInfo>, BTreeMap<String, Digest>)> {
    if image.kind == ImageKind::Ptx {
        return Ok((ptx_kernels(bytes), code::of_ptx(bytes)));
    }
    image.release = cubin::release(bytes);
    let infos = cubin_kernels(bytes)?;
    let hashes =
        code::of_cubin(bytes).ok_or_else(|| Error::input("the cubin's code cannot be read"))?;
    Ok((infos, hashes))
}

/// Adds `kernel` to those of its name. One kernel's targets may be spread over several files.
fn add(namesakes: &mut Vec<Kernel>, kernel: Kernel) {
    let is_rest_of = |other: &&mut Kernel| {
        let is_same = other.module == kernel.module
            || !kernel.is_internal
            || (kernel.source.is_some() && other.source == kernel.source);
        is_same && kernel.images.keys().all(|target| !other.images.contains_key(target))
    };
    match namesakes.iter_mut().find(is_rest_of) {
        Some(other) => other.images.extend(kernel.images),
        None => namesakes.push(kernel),
    }
}

/// `k` for a file `k.sm_80.cubin` or `k.compute_80.ptx`.
fn stem_of_lone_file(module: &Module) -> Option<String> {
    let [image] = module.images.as_slice() else { return None };
    let file = module.member.as_ref()?;
    let name = file.strip_suffix(".cubin").or(file.strip_suffix(".ptx"))?;
    Some(name.replace(&format!(".{}", image.name()), ""))
}

impl Kernel {
    /// It has no images yet.
    fn new(symbol: &str, is_local: bool, owner: &Owner) -> Self {
        let source = source_file(symbol).map(String::from);
        Self {
            symbol: stable(symbol),
            module: owner.module,
            member: owner.member.clone(),
            is_internal: is_local || source.is_some(),
            source,
            images: BTreeMap::new(),
        }
    }

    /// What `gpu` runs: any cubin before any PTX, and then the highest target.
    pub fn code_for(&self, gpu: Capability) -> Option<&Code> {
        let fitting = self.images.values().filter(|code| code.target.1.runs_on(code.target.0, gpu));
        fitting.max_by_key(|code| (code.is_cubin(), code.target.1))
    }
}

impl Code {
    pub fn is_cubin(&self) -> bool {
        self.target.0 == ImageKind::Cubin
    }

    pub fn target_name(&self) -> String {
        self.target.1.image(self.target.0)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let without_linkage = |code: &Self| KernelInfo { is_local: false, ..code.info.clone() };
        self.hash == other.hash && without_linkage(self) == without_linkage(other)
    }
}

/// All that PTX tells of its kernels: their linkage and their parameters.
fn ptx_kernels(text: &[u8]) -> Vec<KernelInfo> {
    let info = |(name, ptx::Entry { parameters, is_local, .. })| KernelInfo {
        name,
        parameters,
        is_local,
        ..Default::default()
    };
    ptx::entries(text).into_iter().map(info).collect()
}
