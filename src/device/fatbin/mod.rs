//! Finds device code in files, from its headers alone and with no toolkit.

#![forbid(unsafe_code)]

mod coff;
mod container;
pub mod cubin;
mod entry;
pub mod objects;
pub mod source;
pub mod spills;
mod stack;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Cursor, Read, Seek};
use std::ops::Range;
use std::path::Path;

pub use cubin::KernelInfo;

use crate::arch::{Arch, ImageKind};
use crate::arch::{CudaVersion, PtxVersion};
use crate::error::{Error, Result};
use crate::sys::text::join;

/// Marks a program whose kernels were skipped. The bindings embed it in place of device code.
pub(crate) const PLACEHOLDER: &[u8] = b"\x7fGPU-BUILD-PLACEHOLDER\0\0";

/// The device code in one file.
///
/// ```
/// use gpu_build::{ImageKind, Inventory};
/// let inventory = Inventory::from_bytes(b".version 8.2\n.target sm_80\n")?;
/// let image = &inventory.modules[0].images[0];
/// assert_eq!((image.kind, image.name().as_str()), (ImageKind::Ptx, "compute_80"));
/// # Ok::<(), gpu_build::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inventory {
    /// Each fatbin, lone cubin or lone PTX file, in file order.
    pub modules: Vec<Module>,
    /// Whether the file was built with `GPU_BUILD_SKIP`, and so lacks its kernels.
    pub placeholder: bool,
}

/// What the driver loads as one unit. It picks one of the images.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Module {
    /// The archive member that holds it, if any.
    pub member: Option<String>,
    /// Where it starts in the file.
    pub offset: u64,
    /// Its size in the file.
    pub size: u64,
    /// Whether it is input to a device link, and not loaded by itself.
    pub relocatable: bool,
    /// Whether it lies among a program's ordinary data, though the program has a section for
    /// fatbins. cuobjdump does not see it, and only the program's own code can load it.
    pub in_data: bool,
    /// The same code, for different GPUs.
    pub images: Vec<Image>,
    pub(crate) others: Vec<OtherImage>,
}

/// An image that is listed, and never looked into.
#[derive(Clone, Debug)]
pub(crate) struct OtherImage {
    pub kind: OtherKind,
    pub arch: Arch,
    /// Its size in the file.
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OtherKind {
    /// The bytecode of tile kernels, of this version. Their machine code is an ordinary cubin.
    TileIr(CudaVersion),
    /// By its number in the fatbin.
    Unknown(u64),
}

/// Device code for one target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image {
    /// Machine code, PTX or LTO input.
    pub kind: ImageKind,
    /// The target.
    pub arch: Arch,
    /// The language version, for PTX.
    pub ptx_version: Option<PtxVersion>,
    /// How it is stored.
    pub compression: Compression,
    /// Whether nvcc's `--concat` joined it with other images. It then gets its share of their size.
    pub concatenated: bool,
    /// Its size in the file.
    pub size: u64,
    /// Its size once decompressed.
    pub uncompressed_size: u64,
    /// Its kernels' symbols. Headers do not hold them, so reading leaves this `None`;
    /// [`Inventory::verdict`] uses it if it is filled in.
    pub kernels: Option<Vec<String>>,
    pub(crate) payload: Payload,
    /// Whether a cubin has the ELF layout that came with CUDA 12.8.
    pub(crate) new_abi: bool,
    /// The toolkit that made it, where the build or a cubin's own bytes have told us.
    pub(crate) release: Option<CudaVersion>,
    /// Whether a cubin is known to have a kernel with over 4 kB of parameters.
    pub(crate) has_large_parameters: bool,
    /// Which of the files in a folder or wheel holds it.
    pub(crate) file: usize,
}

/// Where an image's bytes are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payload {
    /// The stored bytes, in the file.
    pub stored: Range<u64>,
    /// Their size once decompressed.
    pub expanded: u64,
    /// Where the image starts in them; not zero only for joined images.
    pub start: u64,
}

/// How an image is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// As it is.
    None,
    /// LZ4, which every supported driver reads.
    Lz4,
    /// Zstandard, which needs driver R550.
    Zstd,
}

impl Inventory {
    /// Reads a fatbin, cubin or PTX file, or finds the fatbins in an object, archive, library or
    /// executable. A file without device code gives no modules. Memory use does not grow with
    /// the file's size.
    ///
    /// ```no_run
    /// for module in gpu_build::Inventory::read("target/release/app")?.modules {
    ///     for image in &module.images {
    ///         println!("{}: {} B", image.name(), image.size);
    ///     }
    /// }
    /// # Ok::<(), gpu_build::Error>(())
    /// ```
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::read_unnamed(path).map_err(|error| error.within(path.display()))
    }

    /// The same, with errors that leave it to the caller to name the file.
    pub(crate) fn read_unnamed(path: &Path) -> Result<Self> {
        // Opening a named pipe would wait for a writer.
        let open = || {
            if std::fs::metadata(path)?.is_file() {
                File::open(path)
            } else {
                Err(std::io::Error::other("it is not a regular file"))
            }
        };
        let file = open().map_err(|cause| Error::input(format!("cannot read it: {cause}")));
        file.and_then(Self::from_reader)
    }

    /// The same for bytes in memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_reader(Cursor::new(bytes))
    }

    /// The same, with the toolkit that made it known.
    pub(crate) fn made_by(mut self, release: Option<CudaVersion>) -> Self {
        let images = self.modules.iter_mut().flat_map(|module| &mut module.images);
        for image in images {
            image.release = release;
        }
        self
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &Image> {
        self.modules.iter().flat_map(|module| &module.images)
    }

    /// The kind and target of every image.
    pub(crate) fn targets(&self) -> impl Iterator<Item = (ImageKind, Arch)> {
        self.images().map(|image| (image.kind, image.arch))
    }

    fn from_reader(mut reader: impl Read + Seek) -> Result<Self> {
        container::read(source::BoundedReader::new(&mut reader)?)
    }
}

/// The kernels of a cubin, sorted by symbol. This reads all of their code; [`cubin::kernels`] reads
/// only what ptxas recorded.
pub fn cubin_kernels(data: &[u8]) -> Result<Vec<KernelInfo>> {
    let mut kernels = cubin::kernels(data)?;
    cubin::find_unbounded_stacks(data, &mut kernels)?;
    Ok(kernels)
}

/// The total size of the images of each kind and target.
pub(crate) fn sizes_by_target<'a>(
    images: impl Iterator<Item = &'a Image>,
) -> BTreeMap<(ImageKind, Arch), u64> {
    let mut sizes = BTreeMap::new();
    for image in images {
        *sizes.entry((image.kind, image.arch)).or_default() += image.size;
    }
    sizes
}

impl Module {
    /// Such as `sm_80 compute_80`.
    pub(crate) fn image_names(&self) -> String {
        let others = self.others.iter().map(OtherImage::name);
        join(self.images.iter().map(Image::name).chain(others), " ")
    }

    /// The kernels of all its images, if they were read.
    pub(crate) fn kernel_names(&self) -> Option<BTreeSet<&String>> {
        Some(self.kernel_lists()?.into_iter().flatten().collect())
    }

    /// Whether it is known to have no kernel.
    pub(crate) fn is_empty(&self) -> bool {
        let lists = self.kernel_lists();
        self.others.is_empty() && lists.is_some_and(|all| all.iter().all(|list| list.is_empty()))
    }

    fn kernel_lists(&self) -> Option<Vec<&Vec<String>>> {
        let code = self.images.iter().filter(|image| image.kind != ImageKind::Lto);
        let lists: Vec<_> = code.map(|image| image.kernels.as_ref()).collect::<Option<_>>()?;
        (!lists.is_empty()).then_some(lists)
    }

    /// Forgets the kernels that only [`crate::Verdict::missing_kernels`] needs, which makes verdicts
    /// quick. The rest need only know which modules have kernels, and which share them.
    pub(crate) fn forget_most_kernels(&mut self) {
        if !self.relocatable {
            for kernels in self.images.iter_mut().filter_map(|image| image.kernels.as_mut()) {
                *kernels = kernels.iter().take(1).cloned().collect();
            }
        }
    }
}

impl OtherImage {
    pub fn name(&self) -> String {
        match self.kind {
            OtherKind::TileIr(_) => format!("tile_{}", self.arch),
            OtherKind::Unknown(kind) => format!("kind{kind}_{}", self.arch),
        }
    }
}

impl Image {
    /// Notes what verdicts need to know of its `kernels`.
    pub(crate) fn set_kernels(&mut self, kernels: &[KernelInfo]) {
        const CLASSIC_PARAMETER_LIMIT: u64 = 4096;
        self.kernels = Some(kernels.iter().map(|kernel| kernel.name.clone()).collect());
        self.has_large_parameters =
            kernels.iter().any(|kernel| kernel.parameter_bytes > CLASSIC_PARAMETER_LIMIT);
    }

    /// nvcc's name for it: `sm_90a`, `compute_80` or `lto_90`.
    pub fn name(&self) -> String {
        self.arch.image(self.kind)
    }

    /// An image stored as it is, in `stored`.
    pub(crate) fn plain(kind: ImageKind, arch: Arch, stored: Range<u64>) -> Self {
        let size = stored.end - stored.start;
        Self {
            kind,
            arch,
            ptx_version: None,
            compression: Compression::None,
            concatenated: false,
            size,
            uncompressed_size: size,
            kernels: None,
            payload: Payload { stored, expanded: size, start: 0 },
            new_abi: false,
            release: None,
            has_large_parameters: false,
            file: 0,
        }
    }
}

impl std::fmt::Display for Compression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::None => "none",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        })
    }
}
