//! Hashes of our own source code, for the keys of what that code makes.
//!
//! With them, a release never takes a result from the cache that other logic made. Each hash
//! covers whole folders, so a new file counts without being listed.

use std::sync::LazyLock;

use include_dir::{Dir, DirEntry, include_dir};

use crate::sys::digest::Digest;

static ARCH: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/arch");
static BINDINGS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/bindings");
static CPP: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/cpp");
static DEVICE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/device");
static ENGINE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/engine");
static INTERFACE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/interface");
static NVCC: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/nvcc");
static PARTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/parts");
static SYS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/sys");
static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");
static TYPES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/introspect");

/// In every step's key: the code that runs steps, and works out what they read.
pub static OF_STEPS: LazyLock<Digest> = LazyLock::new(|| digest(&[&ENGINE, &NVCC, &SYS]));

/// For the tasks that read a cubin or PTX.
pub static OF_READERS: LazyLock<Digest> = LazyLock::new(|| digest(&[&DEVICE, &ARCH]));

pub static OF_PARTS: LazyLock<Digest> = LazyLock::new(|| digest(&[&PARTS, &CPP, &DEVICE]));

pub static OF_TYPES: LazyLock<Digest> =
    LazyLock::new(|| digest(&[&TYPES, &INTERFACE, &CPP, &DEVICE, &TEMPLATES]));

pub static OF_BINDINGS: LazyLock<Digest> =
    LazyLock::new(|| digest(&[&BINDINGS, &INTERFACE, &DEVICE, &ARCH, &SYS, &TEMPLATES]));

fn digest(folders: &[&Dir<'static>]) -> Digest {
    let mut contents = vec![env!("CARGO_PKG_VERSION").as_bytes()];
    let mut entries = Vec::from_iter(folders.iter().flat_map(|folder| folder.entries()));
    while let Some(entry) = entries.pop() {
        match entry {
            DirEntry::Dir(folder) => entries.extend(folder.entries()),
            DirEntry::File(file) => contents.push(file.contents()),
        }
    }
    Digest::of_all(contents)
}
