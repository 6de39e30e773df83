//! `prebuild`: has a package's build script compile its kernels, and puts them in its folder.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use cargo_metadata::{Metadata, Package};

use super::cargo;
use crate::cli::{Status, args, render};
use crate::error::IoContext;
use crate::prebuilt::folder::{groups, replace, written};
use crate::prebuilt::order::{OUTCOMES, Order, Outcome, STAGED, VARIABLE};
use crate::prebuilt::record::Record;
use crate::sys::env::Env;
use crate::sys::files::{Scratch, children, write_if_changed};
use crate::sys::signal::DeferSignals;
use crate::sys::text::{join, size};
use crate::{Error, Result};

/// crates.io takes 10 MB, and the rest of the package needs room too.
const SIZE_WARNING: u64 = 8_000_000;

pub fn run(args: &args::Prebuild, env: &Env) -> Result<Status> {
    let manifest = Vec::from_iter(
        args.manifest_path.iter().flat_map(|path| ["--manifest-path".into(), OsString::from(path)]),
    );
    let (workspace, mut status) = (cargo::metadata(&manifest)?, Status::Fine);
    let packages = choose(args, &workspace)?;
    if packages.is_empty() {
        render::status(
            "Note",
            "no package here has a `prebuilt` key, so there is nothing to check",
        );
    }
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
    let (manifest, work) = (package.manifest_path.as_std_path(), scratch.path());
    let order = Order {
        package: manifest.parent().unwrap_or(manifest).to_owned(),
        check: args.check,
        types_only: args.types_only,
        folder: work.to_owned(),
    };
    write_if_changed(
        &work.join("order"),
        serde_json::to_vec(&order).map_err(|cause| Error::input(cause.to_string()))?,
    )?;

    let mut flags = Vec::from([
        "--keep-going".into(),
        "--manifest-path".into(),
        OsString::from(manifest),
        "--package".into(),
        (&package.id.repr).into(),
    ]);
    flags.push(
        args.features
            .as_ref()
            .map_or("--all-features".into(), |list| format!("--features={list}").into()),
    );
    flags.extend(
        [(args.offline, "--offline"), (args.locked, "--locked")]
            .into_iter()
            .filter(|(on, _)| *on)
            .map(|(_, flag)| flag.into()),
    );
    let mut command = cargo::command(env);
    // A script may choose its settings by the profile, and the folder is a release build.
    command.args(["check", "--release"]).env(VARIABLE, work.join("order"));
    let status = cargo::run(command, &flags, workspace, work, Some(&package.id))?.status;
    if status != Status::Fine {
        return Ok(status);
    }
    let read = |path: &PathBuf| {
        serde_json::from_slice(&fs::read(path).cannot("read", path)?)
            .map_err(|cause| Error::input(cause.to_string()))
    };
    let outcomes: Vec<Outcome> =
        children(&work.join(OUTCOMES)).iter().map(read).collect::<Result<_>>()?;
    let Some(folder) = outcomes.first().map(|outcome| outcome.folder.as_path()) else {
        return Err(Error::config(format!(
            "the build script of {} prebuilt nothing",
            package.name
        ))
        .help("it must call `gpu_build::run()`, from a release of gpu-build that has `prebuild`"));
    };
    outcomes.iter().flat_map(|outcome| &outcome.warnings).for_each(render::warning);

    let mut stale = Vec::from_iter(
        outcomes.iter().filter_map(|o| Some(format!("group `{}`: {}", o.group, o.stale.as_ref()?))),
    );
    let is_current = |group: &String| {
        outcomes.iter().any(|outcome| outcome.has_record && outcome.group == *group)
    };
    stale.extend(
        groups(folder)
            .into_iter()
            .filter(|group| args.check && !is_current(group))
            .map(|group| format!("the group `{group}` is gone")),
    );
    if !stale.is_empty() {
        let message =
            format!("{} is out of date:\n  {}", render::short(folder), join(stale, "\n  "));
        render::error(&Error::verify(message).help("run `cargo gpu-build prebuild`"));
        return Ok(Status::Failed);
    }
    let has_kernels =
        |group: &String| Record::read(folder, group).is_ok_and(|record| record.kernels.is_some());
    if !args.check && args.types_only && groups(folder).iter().any(has_kernels) {
        return Err(Error::input(format!(
            "{} holds kernels, which --types-only would remove",
            render::short(folder)
        ))
        .help(
            "run `cargo gpu-build prebuild`, which records the types too; or delete the folder \
             first",
        ));
    }
    if !args.check {
        replace(folder, &work.join(STAGED))?;
    }
    let files = written(folder);
    let total: u64 = files
        .iter()
        .filter_map(|file| folder.join(file).metadata().ok())
        .map(|file| file.len())
        .sum();
    render::status(
        if args.check { "Current" } else { "Prebuilt" },
        format!("{}: {} files, {}", render::short(folder), files.len(), size(total)),
    );
    if total > SIZE_WARNING {
        render::warning(format!(
            "the folder takes {}, and crates.io takes at most 10 MB for the whole package, \
             gzipped; drop targets, or split the package",
            size(total)
        ));
    }
    let inputs = outcomes
        .iter()
        .flat_map(|outcome| &outcome.inputs)
        .filter(|name| !name.starts_with("${"))
        .map(PathBuf::from);
    let own =
        files.iter().map(|file| folder.strip_prefix(&order.package).unwrap_or(folder).join(file));
    warn_if_unpublished(own.chain(inputs).collect(), package, args.offline, env);
    Ok(Status::Fine)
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
