//! The package's `Cargo.toml`. Its settings are only compared here; gpu-build knows what they mean.

use std::path::Path;

use crate::digest::{hash, hash_toml};
use crate::error::Result;
use crate::files::read_text;
use crate::index::Node;

/// The one key that may change without a new `prebuild`.
const URL_KEY: &str = "prebuilt-url";

pub(crate) struct Manifest {
    pub folder: Option<String>,
    pub url: Option<String>,
    /// Each key of `[package.metadata.gpu-build]` with the hash of its value, and `build` with that
    /// of the build script's path.
    pub settings: Vec<(String, String)>,
}

impl Manifest {
    /// `root` is the package's folder.
    pub fn read(root: &Path) -> Result<Self> {
        let text = read_text(&root.join("Cargo.toml"))?;
        let document = Node::parse(&text).map_err(|error| error.within("Cargo.toml"))?;
        let package = Node::top(&document).get("package");
        let ours = package.get("metadata").get("gpu-build");
        let mut settings = Vec::new();
        for (key, value) in ours.entries() {
            if let Some(value) = value.value().filter(|_| key != URL_KEY) {
                settings.push((key.to_owned(), hash_toml(key, value)));
            }
        }
        // `cargo package` writes the default out.
        let script = package.get("build").text_if_set().unwrap_or("build.rs").replace('\\', "/");
        settings.push(("build".to_owned(), hash(script.trim_start_matches("./").as_bytes())));
        Ok(Self {
            folder: ours.get("prebuilt").text_if_set().map(|path| path.replace('\\', "/")),
            url: ours.get(URL_KEY).text_if_set().map(str::to_owned),
            settings,
        })
    }
}

/// What an index holds of the manifest in `root`.
pub fn setting_hashes(root: &Path) -> Result<Vec<(String, String)>> {
    Ok(Manifest::read(root)?.settings)
}
