//! Refuses `[workspace.metadata.gpu-build]`.
//!
//! Members cannot inherit it: `cargo package` leaves the workspace's manifest behind, so a published
//! crate would be built with other settings than those that its authors tested.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::files::read_text;
use crate::index::Node;

/// Our table under `metadata`, and then its likely misspellings.
pub const TABLE_NAMES: [&str; 3] = ["gpu-build", "gpu_build", "gpubuild"];

/// Fails if the workspace of the package in `root` has settings. Returns the workspace's manifest.
pub fn check(root: &Path) -> Result<Option<PathBuf>> {
    let Some(manifest) = find(root) else { return Ok(None) };
    let has_settings = |document: Node<'_>| {
        let metadata = document.get("workspace").get("metadata");
        Some(TABLE_NAMES.iter().any(|name| metadata.get(name).is_set()))
    };
    if read(&manifest, has_settings) == Some(true) {
        return Err(refusal().within(&manifest.to_string_lossy()));
    }
    Ok(Some(manifest))
}

/// The error of `check`.
pub fn refusal() -> Error {
    Error::usage(
        "[workspace.metadata.gpu-build] cannot apply, since a published crate leaves its workspace \
         behind".to_owned(),
    )
    .help(
        "move the keys to each member's [package.metadata.gpu-build]. To set the targets or the \
         toolkit of every crate, put GPU_BUILD_ARCHS or GPU_BUILD_TOOLKIT under [env] in \
         .cargo/config.toml",
    )
}

/// As Cargo does: the folder that `package.workspace` names, or else the nearest `[workspace]` that
/// does not exclude the package.
fn find(root: &Path) -> Option<PathBuf> {
    // Cargo adds one of these to a package that it packs, downloads or vendors.
    if ["Cargo.toml.orig", ".cargo-checksum.json"].iter().any(|file| root.join(file).exists()) {
        return None;
    }
    let named = read(&root.join("Cargo.toml"), |document| {
        Some(root.join(document.get("package").get("workspace").text_if_set()?))
    });
    let holds_package = |folder: &&Path| {
        let holds = read(&folder.join("Cargo.toml"), |document| {
            let workspace = Some(document.get("workspace")).filter(|table| table.is_set())?;
            let lists = |key: &str| {
                workspace.get(key).texts().iter().any(|path| root.starts_with(folder.join(path)))
            };
            Some(lists("members") || !lists("exclude"))
        });
        holds == Some(true)
    };
    let folder = named.or_else(|| root.ancestors().find(holds_package).map(Path::to_owned))?;
    Some(folder.join("Cargo.toml"))
}

/// `None` if there is no such manifest. Cargo has reported any fault in one that matters.
fn read<T>(manifest: &Path, answer: impl FnOnce(Node<'_>) -> Option<T>) -> Option<T> {
    answer(Node::top(&Node::parse(&read_text(manifest).ok()?).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::write_if_changed;

    #[test]
    fn settings_in_the_packages_own_workspace_are_refused() {
        let top = tempfile::tempdir().unwrap();
        let write = |file: &str, text: &str| {
            write_if_changed(&top.path().join(file), text.as_bytes()).unwrap()
        };
        write(
            "all/Cargo.toml",
            "\u{feff}[workspace]\r\nmembers = ['out/in']\r\nexclude = ['out']\r\n\
             [workspace.metadata.gpu_build]\r\narchs = '80'",
        );
        write("all/own/Cargo.toml", "[workspace]");
        write("all/vendor/v/.cargo-checksum.json", "");
        write("beside/Cargo.toml", "[package]\nworkspace = '../all'");
        for (package, is_refused) in [
            ("all", true),
            ("all/crates/member", true),
            ("all/out/in", true),
            ("beside", true),
            ("all/out/other", false),
            ("all/own", false),
            ("all/vendor/v", false),
        ] {
            assert_eq!(check(&top.path().join(package)).is_err(), is_refused, "{package}");
        }
    }
}
