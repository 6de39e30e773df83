//! Refuses `[workspace.metadata.gpu-build]`.
//!
//! Members cannot inherit it: `cargo package` leaves the workspace's manifest behind, so a published
//! crate would be built with other settings than those that its authors tested.

use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::manifest::TABLE_NAMES;
use crate::error::{Error, Result};

/// Fails if the workspace of the package in `root` has settings. Returns the workspace's manifest.
pub(crate) fn check(root: &Path) -> Result<Option<PathBuf>> {
    let Some(manifest) = find(root) else { return Ok(None) };
    let has_settings = |document: &DeTable<'_>| {
        let metadata = lookup(document, "workspace", "metadata")?;
        Some(TABLE_NAMES.iter().any(|name| metadata.get(*name).is_some()))
    };
    if read(&manifest, has_settings) == Some(true) {
        return Err(refusal().within(manifest.display()));
    }
    Ok(Some(manifest))
}

pub(crate) fn refusal() -> Error {
    Error::config(
        "[workspace.metadata.gpu-build] cannot apply, since a published crate leaves its workspace \
         behind",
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
        Some(root.join(lookup(document, "package", "workspace")?.as_str()?))
    });
    let holds_package = |folder: &&Path| {
        let holds = read(&folder.join("Cargo.toml"), |document| {
            document.get("workspace")?;
            let lists = |key: &str| {
                let list = lookup(document, "workspace", key).and_then(DeValue::as_array);
                let mut paths = list.into_iter().flatten().filter_map(|it| it.get_ref().as_str());
                paths.any(|path| root.starts_with(folder.join(path)))
            };
            Some(lists("members") || !lists("exclude"))
        });
        holds == Some(true)
    };
    let folder = named.or_else(|| root.ancestors().find(holds_package).map(Path::to_owned))?;
    Some(folder.join("Cargo.toml"))
}

/// `None` if there is no such manifest. Cargo has reported any fault in one that matters.
fn read<T>(manifest: &Path, answer: impl FnOnce(&DeTable<'_>) -> Option<T>) -> Option<T> {
    let text = std::fs::read_to_string(manifest).ok()?;
    answer(DeTable::parse(text.trim_start_matches('\u{feff}')).ok()?.get_ref())
}

fn lookup<'a, 'i>(document: &'a DeTable<'i>, table: &str, key: &str) -> Option<&'a DeValue<'i>> {
    Some(document.get(table)?.get_ref().get(key)?.get_ref())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files::write_if_changed;

    #[test]
    fn settings_in_the_packages_own_workspace_are_refused() {
        let top = tempfile::tempdir().unwrap();
        let write =
            |file: &str, text: &str| write_if_changed(&top.path().join(file), text).unwrap();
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
