//! `fetch`: the pinned headers and hosted prebuilt files of every package in the dependency graph.

use std::path::Path;

use super::cargo;
use crate::cli::{Status, args, render};
use crate::error::{Error, Result};
use crate::pinned;
use crate::prebuilt::record::Record;
use crate::prebuilt::{Package, download, variants};
use crate::settings::{Settings, manifest};
use crate::sys::env::Env;

pub fn run(args: &args::Fetch, env: &Env) -> Result<Status> {
    let mut count = 0;
    for package in cargo::dependency_graph(args.manifest_path.as_deref())?.packages {
        if package.metadata.get("gpu-build").is_none() {
            continue;
        }
        let path = package.manifest_path.as_std_path();
        let root = path.parent().unwrap_or(path);
        let place = format!("{} {}", package.name, package.version);
        let within = |error: Error| error.within(&place);
        let settings = manifest::read(path).map_err(within)?;
        count += hosted_files(&settings, root, &args.target, &place, env).map_err(within)?;
        count += headers(&settings, root, &place, env).map_err(within)?;
    }
    if count == 0 {
        render::status(
            "Note",
            "no package in the dependency graph has `headers`, or files at a `prebuilt-url`",
        );
    }
    Ok(Status::Fine)
}

/// Returns how many there are.
fn headers(settings: &Settings, root: &Path, place: &str, env: &Env) -> Result<usize> {
    let mut count = 0;
    let groups = settings.package.kernels.values().chain([&settings.shared]);
    for (name, entry) in groups.flat_map(|group| &group.headers) {
        show(name, place, &pinned::locate(name, entry, root, env)?);
        count += 1;
    }
    Ok(count)
}

/// The same. With no `targets`, the static libraries of every platform are fetched.
fn hosted_files(
    settings: &Settings,
    root: &Path,
    targets: &[String],
    place: &str,
    env: &Env,
) -> Result<usize> {
    let keys = &settings.package;
    if keys.prebuilt_url.is_none() || keys.prebuilt.is_none() {
        return Ok(0);
    }
    let package = Package { keys, root, generated: None, env };
    let Some(folder) = package.folder()? else { return Ok(0) };
    let mut count = 0;
    for name in variants::records(&folder) {
        let is_wanted = |(_, platform): (&str, &str)| {
            targets.is_empty() || targets.iter().any(|target| platform.starts_with(target))
        };
        if !name.split_once('.').is_none_or(is_wanted) {
            continue;
        }
        let record = Record::read(&folder, &name)?;
        for file in record.files.keys() {
            if let Some(pin) = record.pin(file) {
                let (path, _) = download::fetch(pin, keys.prebuilt_url.as_deref(), env)?;
                show(&format!("{name}/{file}"), place, &path);
                count += 1;
            }
        }
    }
    Ok(count)
}

fn show(name: &str, place: &str, path: &Path) {
    render::status(
        "Ready",
        render::printable(&format!("{name}, for {place}, in {}", path.display())),
    );
}
