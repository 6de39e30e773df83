//! `fetch`: the pinned headers of every package in the dependency graph.

use super::cargo;
use crate::cli::{Status, args, render};
use crate::error::Result;
use crate::pinned;
use crate::settings::manifest;
use crate::sys::env::Env;

pub fn run(args: &args::Fetch, env: &Env) -> Result<Status> {
    let mut count = 0;
    for package in cargo::dependency_graph(args.manifest_path.as_deref())?.packages {
        if package.metadata.get("gpu-build").is_none() {
            continue;
        }
        let path = package.manifest_path.as_std_path();
        let place = format!("{} {}", package.name, package.version);
        let settings = manifest::read(path).map_err(|error| error.within(&place))?;
        let groups = settings.package.kernels.values().chain([&settings.shared]);
        for (name, entry) in groups.flat_map(|group| &group.headers) {
            let top = pinned::locate(name, entry, path.parent().unwrap_or(path), env)
                .map_err(|error| error.within(&place))?;
            render::status(
                "Ready",
                render::printable(&format!("{name}, for {place}, in {}", top.display())),
            );
            count += 1;
        }
    }
    if count == 0 {
        render::status("Note", "no package in the dependency graph has `headers`");
    }
    Ok(Status::Fine)
}
