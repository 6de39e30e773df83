//! Gets a record's hosted files, with the downloader of gpu-build-prebuilt.

use std::path::PathBuf;

use gpu_build_prebuilt::shared;
pub(crate) use gpu_build_prebuilt::shared::Server;

use crate::error::Result;
use crate::sys::digest::Digest;
use crate::sys::env::Env;

/// A file as its record pins it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pin {
    pub hash: Digest,
    pub size: u64,
}

/// The place and the content of a file, fetched if need be. `url` is the package's `prebuilt-url`.
pub(crate) fn fetch(pin: Pin, url: Option<&str>, env: &Env) -> Result<(PathBuf, Vec<u8>)> {
    let is_intact = |bytes: &[u8]| Digest::of(bytes) == pin.hash;
    let pin = shared::Pin { name: &pin.hash.to_string(), size: pin.size, is_intact: &is_intact };
    Ok(env.share(|env| shared::fetch(&pin, url, env))?)
}
