//! Finds the fatbins inside other files.
//!
//! One scan for the magic number serves every format, and also finds a plain `include_bytes!`.
//! Archives and ELF are parsed only to learn member names and which section a fatbin is in.

use std::io::BufReader;
use std::ops::Range;

// The command is optimised and scans large files, where this is the faster search.
#[cfg(feature = "cli")]
use memchr::memmem::find;

use super::source::BoundedReader;
use super::{Image, Inventory, Module, PLACEHOLDER, cubin, entry, objects};
use crate::arch::ImageKind;
use crate::device::ptx;
use crate::error::{Error, Result};
#[cfg(not(feature = "cli"))]
use crate::sys::text::find;

const CHUNK: usize = 128 << 10;
/// A lone cubin is read whole.
const MAX_CUBIN: u64 = 1 << 30;

pub(super) fn read(mut source: BoundedReader<'_>) -> Result<Inventory> {
    let mut buffer = vec![0; CHUNK];
    let len = source.len;
    let head = source.read(0, &mut buffer)?;
    let lone = |image: Image| {
        let module = Module { size: len, images: vec![image], ..Module::default() };
        Ok(Inventory { modules: vec![module], placeholder: false })
    };
    if cubin::is_cubin(head) {
        if len > MAX_CUBIN {
            return Err(Error::input("it is a cubin above the limit of 1 GiB"));
        }
        return lone(cubin::image(source.read(0, &mut vec![0; len as usize])?)?);
    }
    if let Some((version, arch)) = ptx::header(head) {
        source.stream.rewind().map_err(|cause| Error::input(cause.to_string()))?;
        if !ptx::is_whole(BufReader::new(source.stream)) {
            return Err(
                Error::input("the PTX is cut short").help("rebuild or download the file again")
            );
        }
        return lone(Image {
            ptx_version: Some(version),
            ..Image::plain(ImageKind::Ptx, arch, 0..len)
        });
    }
    if head.starts_with(b"!<thin>\n") {
        return Err(
            Error::input("a thin archive only names its objects").help("inspect those instead")
        );
    }
    let is_archive = head.starts_with(&object::archive::MAGIC);
    let mut scan = Scan { source, buffer, found: Inventory::default(), budget: entry::MAX_IMAGES };
    if is_archive {
        scan.archive(0..len)?;
    } else {
        scan.part(0..len, None)?;
    }
    Ok(scan.found)
}

struct Scan<'a> {
    source: BoundedReader<'a>,
    buffer: Vec<u8>,
    found: Inventory,
    budget: usize,
}

impl Scan<'_> {
    fn archive(&mut self, range: Range<u64>) -> Result<()> {
        let members = objects::members(&mut self.source, &range)?;
        // An rlib's metadata repeats the bytes of its statics.
        for (name, range) in members.into_iter().filter(|(name, _)| name != "lib.rmeta") {
            // An rlib holds a library that is to be linked whole in this section of an object.
            let is_library = name.ends_with(".a") || name.ends_with(".lib");
            let bundled =
                is_library.then(|| objects::section(&mut self.source, &range, ".bundled_lib"));
            match bundled.flatten().filter(|library| library.end <= range.end) {
                Some(library) => {
                    for (name, range) in objects::members(&mut self.source, &library)? {
                        self.part(range, Some(name))?;
                    }
                }
                None => self.part(range, Some(name))?,
            }
        }
        Ok(())
    }

    /// Finds the fatbins in an archive's `member` or in a whole file, and which sections hold them.
    fn part(&mut self, range: Range<u64>, member: Option<String>) -> Result<()> {
        let first = self.found.modules.len();
        self.range(range.clone())?;
        let new = &mut self.found.modules[first..];
        if new.is_empty() {
            return Ok(());
        }
        let relocatable = objects::section(&mut self.source, &range, "__nv_relfatbin");
        // An archive's objects may each have several such sections, so only a whole file counts.
        let registered = match member {
            Some(_) => None,
            None => objects::section(&mut self.source, &range, ".nv_fatbin"),
        };
        for module in new {
            module.member.clone_from(&member);
            module.relocatable = relocatable.as_ref().is_some_and(|r| r.contains(&module.offset));
            module.in_data = !module.relocatable
                && registered.as_ref().is_some_and(|r| !r.contains(&module.offset));
        }
        Ok(())
    }

    fn range(&mut self, range: Range<u64>) -> Result<()> {
        let mut at = range.start;
        // Fatbins usually follow each other, so the window is small after a hit and then grows.
        let mut window = 256;
        while at < range.end {
            let wanted = (range.end - at).min(window as u64) as usize;
            let chunk = self.source.read(at, &mut self.buffer[..wanted])?;
            let hit = find(chunk, entry::MAGIC);
            self.found.placeholder |=
                find(&chunk[..hit.unwrap_or(chunk.len())], PLACEHOLDER).is_some();
            let Some(hit) = hit else {
                if chunk.len() < window {
                    break;
                }
                // Windows overlap, so that no marker is missed where two meet.
                at += (window - PLACEHOLDER.len()) as u64;
                window = (window * 4).min(CHUNK);
                continue;
            };
            at += hit as u64;
            window = 256;
            if at == 0 || entry::starts_fatbin(&mut self.source, at)? {
                let module = entry::read(&mut self.source, at, range.end, &mut self.budget)?;
                at += module.size;
                if !module.images.is_empty() || !module.others.is_empty() {
                    self.found.modules.push(module);
                }
            } else {
                at += entry::MAGIC.len() as u64;
                self.budget = self
                    .budget
                    .checked_sub(1)
                    .ok_or_else(|| Error::input("it holds too many false fatbin headers"))?;
            }
        }
        Ok(())
    }
}
