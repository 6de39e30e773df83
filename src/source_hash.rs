//! One hash of all our own source code, for the keys of what that code makes.
//!
//! With it, a release never takes a result from the cache that other code made.

use std::sync::LazyLock;

use include_dir::{Dir, DirEntry, include_dir};

use crate::sys::digest::Digest;

static SOURCE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src");
static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");

pub static SOURCE_HASH: LazyLock<Digest> = LazyLock::new(|| {
    let mut contents = vec![env!("CARGO_PKG_VERSION").as_bytes()];
    let mut entries = Vec::from_iter(SOURCE.entries().iter().chain(TEMPLATES.entries()));
    while let Some(entry) = entries.pop() {
        match entry {
            DirEntry::Dir(folder) => entries.extend(folder.entries()),
            DirEntry::File(file) => contents.push(file.contents()),
        }
    }
    Digest::of_all(contents)
});
