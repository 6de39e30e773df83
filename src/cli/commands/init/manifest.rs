//! Edits a `Cargo.toml`, keeping its comments, line ends and byte-order mark.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::arch::CudaVersion;
use crate::error::{Error, IoContext, Result};
use crate::sys::files::{replace, resolve};
use crate::sys::template::fill;
use toml_edit::{DocumentMut, Item};

use super::origin::PackageSource;
use super::shape::Shape;
use crate::cli::args::Kind;
use crate::sys::platform::Platform;

/// What `init` needs to know of a package.
pub struct Package {
    pub name: String,
    /// The first `[[bin]]`'s name.
    pub program: Option<String>,
    /// The file that its library becomes on Linux.
    pub library: String,
    /// The build script's path; `None` if the manifest turns it off.
    pub script: Option<String>,
}

impl Package {
    fn read(manifest: &DocumentMut) -> Result<Self> {
        let key = |key: &str| manifest.get("package")?.get(key);
        let name = key("name").and_then(Item::as_str).ok_or_else(|| {
            Error::input("it has no [package]")
                .help("run `init` in a member's folder, or name a new folder")
        })?;
        let program = || manifest.get("bin")?.get(0)?.get("name")?.as_str();
        let has_script = key("build").and_then(Item::as_bool) != Some(false);
        let script = key("build").and_then(Item::as_str).unwrap_or("build.rs");
        Ok(Self {
            name: name.to_owned(),
            program: program().map(str::to_owned),
            library: library_file(manifest, name),
            script: has_script.then(|| script.to_owned()),
        })
    }
}

fn library_file(manifest: &DocumentMut, package: &str) -> String {
    let key = |key: &str| manifest.get("lib")?.get(key);
    let types = key("crate-type").or(key("crate_type")).and_then(Item::as_array);
    let is = |kind: &str| types.into_iter().flatten().any(|item| item.as_str() == Some(kind));
    let extension = if is("cdylib") || is("dylib") {
        "so"
    } else if is("staticlib") {
        "a"
    } else {
        "rlib"
    };
    let name = key("name").and_then(Item::as_str).unwrap_or(package).replace('-', "_");
    format!("lib{name}.{extension}")
}

pub fn parse(text: &str) -> Result<DocumentMut> {
    text.trim_start_matches('\u{feff}').parse().map_err(|cause| Error::input(format!("{cause}")))
}

/// `edited`, saved as `original` was.
pub fn like(original: &str, edited: &str) -> String {
    let mark = if original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    if original.contains("\r\n") {
        format!("{mark}{}", edited.replace("\r\n", "\n").replace('\n', "\r\n"))
    } else {
        format!("{mark}{edited}")
    }
}

/// Writes a manifest through any link, with its own permissions. A full disk leaves the old one whole.
pub fn save(path: &Path, text: &str) -> Result<()> {
    let write = || {
        // A rename alone would replace a read-only file.
        let old = path.exists().then(|| File::options().append(true).open(path)?.metadata());
        let old = old.transpose()?;
        replace(&resolve(path), |file| {
            if let Some(old) = old {
                file.set_permissions(old.permissions())?;
            }
            file.write_all(text.as_bytes())
        })
    };
    write().cannot("write", path)
}

/// The manifest with what it lacks added. `origins` are those of gpu-build and gpu-build-prebuilt,
/// and `toolkit` is the release to pin.
pub fn complete(
    text: &str,
    shape: Shape<'_>,
    origins: &[PackageSource; 2],
    toolkit: Option<CudaVersion>,
) -> Result<(String, Package)> {
    let mut document = parse(text)?;
    let package = Package::read(&document)?;
    let has_cudarc =
        document.get("dependencies").is_some_and(|table| table.get("cudarc").is_some());
    let metadata = document["package"].get("metadata");
    let has_settings = metadata.is_some_and(|metadata| metadata.get("gpu-build").is_some());

    shape.add_dependencies(&mut document, origins)?;

    let mut edited = document.to_string();
    if !has_settings {
        let output = match shape.kind {
            Kind::StaticLib => "output = \"static-lib\"\ntyped = true\n",
            Kind::Fatbin if has_cudarc => "typed = \"cudarc\"\n",
            Kind::Fatbin => "typed = true\n",
        };
        let pin = toolkit.map_or(String::new(), |release| format!("toolkit = \"~{release}\"\n"));
        edited += &fill(template!("metadata.toml"), &[("toolkit", &pin), ("output", output)]);
        parse(&edited).map_err(|_| {
            Error::input("its `metadata` is an inline table, which cannot be added to")
                .help("write it as [package.metadata]")
        })?;
    }
    if shape.is_prebuilt {
        edited = with_prebuilt_folder(&edited, shape.kind)?;
    }
    Ok((like(text, &edited), package))
}

fn with_prebuilt_folder(text: &str, kind: Kind) -> Result<String> {
    let mut document = parse(text)?;
    let settings = document["package"]["metadata"]["gpu-build"].as_table_like_mut();
    let settings = settings.ok_or_else(|| Error::input("`metadata.gpu-build` is not a table"))?;
    settings.entry("prebuilt").or_insert(toml_edit::value("prebuilt"));
    if kind == Kind::StaticLib {
        let own = toml_edit::Array::from_iter([Platform::host().triple]);
        settings.entry("prebuilt-platforms").or_insert(toml_edit::value(own));
    }
    Ok(document.to_string())
}
