//! `prebuild`: has a package's build script compile its kernels, and puts them in its folder.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

use cargo_metadata::{Metadata, Package};

use super::cargo;
use crate::cli::{Status, args, render};
use crate::error::{Error, IoContext, Result};
use crate::prebuilt::folder::{groups, replace, written};
use crate::prebuilt::order::{GroupStatus, Order, VARIABLE};
use crate::prebuilt::record::Record;
use crate::sys::env::Env;
use crate::sys::files::{self, Scratch, children, file_name};
use crate::sys::signal::DeferSignals;
use crate::sys::text::{join, size};

/// crates.io takes 10 MB, and the rest of the package needs room too.
const SIZE_WARNING: u64 = 8_000_000;

pub fn run(args: &args::Prebuild, env: &Env) -> Result<Status> {
    let manifest = Vec::from_iter(
        args.manifest_path.iter().flat_map(|path| ["--manifest-path".into(), OsString::from(path)]),
    );
    let workspace = cargo::metadata(&manifest)?;
    let packages = choose(args, &workspace)?;
    if packages.is_empty() {
        render::status(
            "Note",
            "no package here has a `prebuilt` key, so there is nothing to check",
        );
    }
    let mut status = Status::Fine;
    for package in packages {
        status = status.max(prebuild(args, package, &workspace, env)?);
    }
    Ok(status)
}

/// The packages that were named, or else those that Cargo would build here and that have the key.
fn choose<'a>(args: &args::Prebuild, workspace: &'a Metadata) -> Result<Vec<&'a Package>> {
    let named = |name: &String| {
        let found = workspace.packages.iter().find(|package| package.name.as_str() == name);
        found.ok_or_else(|| Error::config(format!("the workspace has no package `{name}`")))
    };
    let mut packages = args.package.iter().map(named).collect::<Result<Vec<_>>>()?;
    let has_key = |package: &&Package| !package.metadata["gpu-build"]["prebuilt"].is_null();
    if packages.is_empty() {
        packages = workspace.workspace_default_packages();
        if packages.len() > 1 {
            packages.retain(has_key);
        }
    }
    if args.if_set {
        packages.retain(has_key);
    }
    if packages.is_empty() && !args.if_set {
        return Err(Error::config("no package here has a `prebuilt` key")
            .help("add `prebuilt = \"prebuilt\"` to [package.metadata.gpu-build]"));
    }
    Ok(packages)
}

fn prebuild(
    args: &args::Prebuild,
    package: &Package,
    workspace: &Metadata,
    env: &Env,
) -> Result<Status> {
    let _signals = DeferSignals::start();
    let scratch = Scratch::new(&env.temp_dir())?;
    let manifest = package.manifest_path.as_std_path();
    let order = Order {
        package: manifest.parent().unwrap_or(manifest).to_owned(),
        check: args.check,
        types_only: args.types_only,
        takes_uploads: args.upload_dir.is_some(),
        folder: scratch.path().to_owned(),
    };
    let mut command = cargo::command(env);
    // A script may choose its settings by the profile, and the folder is a release build.
    command.args(["check", "--release"]).env(VARIABLE, order.write()?);
    let flags = cargo_flags(args, package);
    let status = cargo::run(command, &flags, workspace, &order.folder, Some(&package.id))?.status;
    if status != Status::Fine {
        return Ok(status);
    }

    let statuses = order.read_statuses()?;
    let Some(GroupStatus { folder, .. }) = statuses.first() else {
        let message = format!("the build script of {} prebuilt nothing", package.name);
        let help =
            "it must call `gpu_build::run()`, from a release of gpu-build that has `prebuild`";
        return Err(Error::config(message).help(help));
    };
    for warning in statuses.iter().flat_map(|status| &status.warnings) {
        render::warning(warning);
    }
    let stale = stale_groups(&order, &statuses, folder);
    if !stale.is_empty() {
        let message =
            format!("{} is out of date:\n  {}", render::short(folder), join(stale, "\n  "));
        render::error(&Error::verify(message).help("run `cargo gpu-build prebuild`"));
        return Ok(Status::Failed);
    }
    if !order.check {
        check_no_kernels_are_lost(&order, folder)?;
        // No record may name a file that was lost.
        if let Some(to) = &args.upload_dir {
            hand_over_uploads(&order, to)?;
        }
        replace(folder, &order.staged())?;
    }

    let files = written(folder);
    show_size(if order.check { "Current" } else { "Prebuilt" }, folder, &files);
    let own = folder.strip_prefix(&order.package).unwrap_or(folder);
    let mut needed = BTreeSet::from_iter(files.iter().map(|file| own.join(file)));
    for name in statuses.iter().flat_map(|status| &status.inputs) {
        // A file under a variable's folder is not the package's to publish.
        if !name.starts_with("${") {
            needed.insert(PathBuf::from(name));
        }
    }
    warn_if_unpublished(needed, package, args.offline, env);
    Ok(Status::Fine)
}

fn cargo_flags(args: &args::Prebuild, package: &Package) -> Vec<OsString> {
    let mut flags: Vec<OsString> = vec![
        "--keep-going".into(),
        "--manifest-path".into(),
        package.manifest_path.as_std_path().into(),
        "--package".into(),
        (&package.id.repr).into(),
    ];
    match &args.features {
        Some(list) => flags.push(format!("--features={list}").into()),
        None => flags.push("--all-features".into()),
    }
    if args.offline {
        flags.push("--offline".into());
    }
    if args.locked {
        flags.push("--locked".into());
    }
    flags
}

/// A line for each group whose record is out of date.
fn stale_groups(order: &Order, statuses: &[GroupStatus], folder: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for status in statuses {
        if let Some(reason) = &status.stale {
            lines.push(format!("group `{}`: {reason}", status.group));
        }
    }
    if order.check {
        for group in groups(folder) {
            if !statuses.iter().any(|status| status.has_record && status.group == group) {
                lines.push(format!("the group `{group}` is gone"));
            }
        }
    }
    lines
}

fn check_no_kernels_are_lost(order: &Order, folder: &Path) -> Result<()> {
    if order.types_only && groups(folder).iter().any(|group| Record::has_kernels(folder, group)) {
        let message =
            format!("{} holds kernels, which --types-only would remove", render::short(folder));
        return Err(Error::input(message).help(
            "run `cargo gpu-build prebuild`, which records the types too; or delete the folder \
             first",
        ));
    }
    Ok(())
}

/// Copies the files that belong at `prebuilt-url` to `to`, and leaves what else is there.
fn hand_over_uploads(order: &Order, to: &Path) -> Result<()> {
    let files = children(&order.uploads());
    if files.is_empty() {
        render::warning("there is nothing to upload: that takes `prebuilt-url`, and kernels");
        return Ok(());
    }
    let mut total = 0;
    for file in &files {
        let path = to.join(file_name(file));
        total += files::replace(&path, |copy| std::io::copy(&mut File::open(file)?, copy))
            .cannot("write", &path)?;
    }
    let summary = format!("{}: {} files, {}", to.display(), files.len(), size(total));
    render::status("To upload", summary);
    Ok(())
}

fn show_size(verb: &str, folder: &Path, files: &[PathBuf]) {
    let found = files.iter().filter_map(|file| folder.join(file).metadata().ok());
    let total: u64 = found.map(|file| file.len()).sum();
    render::status(
        verb,
        format!("{}: {} files, {}", render::short(folder), files.len(), size(total)),
    );
    if total > SIZE_WARNING {
        render::warning(format!(
            "the folder takes {}, and crates.io takes at most 10 MB for the whole package, \
             gzipped; set `prebuilt-url`, drop targets, or split the package",
            size(total)
        ));
    }
}

/// `needed` starts at the package.
fn warn_if_unpublished(needed: BTreeSet<PathBuf>, package: &Package, is_offline: bool, env: &Env) {
    let mut command = cargo::command(env);
    command
        .args(["package", "--list", "--allow-dirty", "--manifest-path"])
        .arg(&package.manifest_path)
        .args(["--package", package.name.as_str()])
        .args(is_offline.then_some("--offline"));
    let listed = match crate::sys::process::ask(&mut command) {
        Ok(text) => BTreeSet::from_iter(text.lines().map(PathBuf::from)),
        Err(said) => {
            return render::warning(format!(
                "could not ask `cargo package` what it would publish: {said}"
            ));
        }
    };
    let missing = Vec::from_iter(
        needed.iter().filter(|path| !tidy(path).is_some_and(|path| listed.contains(&path))),
    );
    if !missing.is_empty() {
        render::warning(format!(
            "`cargo package` would leave out {}, so the published crate could not use its \
             prebuilt kernels; keep them inside the package, and check `include` and `exclude` \
             under [package], and .gitignore",
            join(missing.iter().map(|path| path.display()), ", ")
        ));
    }
}

/// `path` without `..`; `None` if it leaves the folder that it starts at.
fn tidy(path: &Path) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut tidy, part| match part {
        Component::ParentDir => tidy.pop().then_some(tidy),
        Component::CurDir => Some(tidy),
        _ => Some(tidy.join(part)),
    })
}
