//! gpu-build's own build script. It hashes all our code, for the keys of what that code makes.
//!
//! With that hash, a release never takes a result from the cache that other code made.

use std::io;
use std::path::Path;

use hmac_sha256::Hash;
use walkdir::WalkDir;

fn main() -> io::Result<()> {
    let mut hash = Hash::new();
    hash.update(env!("CARGO_PKG_VERSION"));
    for folder in ["src", "templates"] {
        println!("cargo:rerun-if-changed={folder}");
        add_files(Path::new(folder), &mut hash)?;
    }
    let hex = String::from_iter(hash.finalize().map(|byte| format!("{byte:02x}")));
    println!("cargo:rustc-env=SOURCE_HASH={hex}");
    Ok(())
}

fn add_files(folder: &Path, hash: &mut Hash) -> io::Result<()> {
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let path = entry?.into_path();
        if path.is_file() {
            hash.update(Hash::hash(&std::fs::read(path)?));
        }
    }
    Ok(())
}
