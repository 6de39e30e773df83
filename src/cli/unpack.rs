//! Decompresses images and reads their kernels. This is too slow for an unoptimised build script,
//! so it lives in the command.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use crate::arch::ImageKind;
use crate::device::fatbin::{Compression, Image, Inventory, KernelInfo, cubin, cubin_kernels};
use crate::device::ptx;
use crate::device::symbol::is_mangled;
use crate::error::{Error, Result};
use crate::sys::text::size;

/// The most that one image may expand to. The largest real ones have some hundred megabytes.
const MAX_IMAGE: u64 = 1 << 30;
/// Real images expand less than fiftyfold; a file may claim this much for each of its own bytes.
pub const MAX_RATIO: u64 = 200;
/// What any file may expand to, however small: zero-filled tables compress without limit.
pub const ALLOWANCE: u64 = 256 << 20;

/// A file's number, and a part of it.
type Place = (usize, Range<u64>);

pub struct Unpacker {
    files: Vec<PathBuf>,
    /// How many more bytes may be produced.
    budget: u64,
    /// The last payload: joined images share one.
    last: Option<(Place, Vec<u8>)>,
}

impl Unpacker {
    /// `files` are those that the images' `file` numbers count.
    pub fn new(files: Vec<PathBuf>) -> Self {
        let mut unpacker = Self { files: Vec::new(), budget: ALLOWANCE, last: None };
        for file in files {
            unpacker.add(file);
        }
        unpacker
    }

    /// Returns the number for its images.
    pub fn add(&mut self, file: PathBuf) -> usize {
        let size = file.metadata().map_or(0, |file| file.len());
        self.budget = self.budget.saturating_add(size.saturating_mul(MAX_RATIO));
        self.files.push(file);
        self.files.len() - 1
    }

    /// Fills in what only the images' own bytes tell. Stops at the first fault.
    pub fn complete(&mut self, inventory: &mut Inventory) -> Result<()> {
        for image in inventory.modules.iter_mut().flat_map(|module| &mut module.images) {
            let kernels = self.kernels(image)?;
            image.set_kernels(&kernels);
            if let (ImageKind::Cubin, Some((_, all))) = (image.kind, &self.last) {
                image.release = all.get(image.payload.start as usize..).and_then(cubin::release);
            }
        }
        Ok(())
    }

    /// The bytes of a cubin or PTX image.
    pub fn bytes(&mut self, image: &Image) -> Result<&[u8]> {
        let payload = &image.payload;
        let path = self.files[image.file].display().to_string();
        let name = image.name();
        let fault = |why: String| {
            Error::input(format!(
                "{path}: the {name} image at offset {} {why}",
                payload.stored.start
            ))
        };
        let is_loaded = self
            .last
            .as_ref()
            .is_some_and(|(stored, _)| *stored == (image.file, payload.stored.clone()));
        let cost = if is_loaded {
            image.uncompressed_size
        } else {
            payload.expanded.max(payload.stored.end - payload.stored.start)
        };
        if cost > MAX_IMAGE.min(self.budget) {
            return Err(fault(format!(
                "claims to expand to {}, which is over the limit",
                size(cost)
            )));
        }
        self.budget -= cost;
        if !is_loaded {
            self.last = None;
            let expanded =
                self.expand(image).map_err(|cause| fault(format!("is damaged: {cause}")))?;
            self.last = Some(((image.file, payload.stored.clone()), expanded));
        }
        let all = self.last.as_ref().map_or(&[][..], |(_, bytes)| bytes);
        let own = all
            .get(payload.start as usize..)
            .and_then(|rest| rest.get(..image.uncompressed_size as usize));
        let own = own.ok_or_else(|| fault("is shorter than its header says".into()))?;
        Ok(if image.kind == ImageKind::Ptx {
            &own[..own.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
        } else {
            own
        })
    }

    fn expand(&mut self, image: &Image) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let payload = &image.payload;
        let mut stored = Vec::new();
        let mut file = File::open(&self.files[image.file])?;
        file.seek(SeekFrom::Start(payload.stored.start))?;
        file.take(payload.stored.end - payload.stored.start).read_to_end(&mut stored)?;
        let mut expanded = Vec::new();
        match image.compression {
            Compression::Zstd => {
                ruzstd::decoding::StreamingDecoder::new(stored.as_slice())?
                    .take(payload.expanded)
                    .read_to_end(&mut expanded)?;
            }
            Compression::Lz4 => {
                // LZ4 cannot expand more than this, whatever the header says.
                let length = payload.expanded.min(stored.len() as u64 * 256) as usize;
                expanded.try_reserve_exact(length)?;
                expanded.resize(length, 0);
                let written = lz4_flex::block::decompress_into(&stored, &mut expanded)?;
                expanded.truncate(written);
            }
            _ => expanded = stored,
        }
        Ok(expanded)
    }

    /// An image's kernels. For PTX only their names are known, and for LTO input nothing is.
    pub fn kernels(&mut self, image: &Image) -> Result<Vec<KernelInfo>> {
        let named = |name: String| KernelInfo { name, ..KernelInfo::default() };
        let place = format!("{}: {}", self.files[image.file].display(), image.name());
        match image.kind {
            ImageKind::Cubin => {
                cubin_kernels(self.bytes(image)?).map_err(|error| error.within(place))
            }
            ImageKind::Ptx => Ok(ptx::kernels(self.bytes(image)?).into_iter().map(named).collect()),
            _ => Ok(Vec::new()),
        }
    }
}

/// A kernel's name as its author wrote it.
pub fn demangle(symbol: &str) -> String {
    /// Stops a name whose back-references expand without end.
    struct Bounded(String);
    impl std::fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0 += text;
            if self.0.len() > 64 << 10 { Err(std::fmt::Error) } else { Ok(()) }
        }
    }
    let mut name = Bounded(String::new());
    // A plain name such as `f` would be read as a type.
    if is_mangled(symbol)
        && let Ok(parsed) = cpp_demangle::Symbol::new(symbol)
        && parsed.structured_demangle(&mut name, &cpp_demangle::DemangleOptions::new()).is_ok()
    {
        return name.0;
    }
    symbol.to_owned()
}
