//! `prebuild`: has a package's build script compile its kernels, and puts them in its folder.

mod features;
mod publication;
mod runs;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use cargo_metadata::{Metadata, Package};
use gpu_build_prebuilt::shared::{INDEX_FILE, TEXTS_FILE};

use self::features::{FeatureGraph, FeatureSet, LIGHT, Names};
use self::runs::Runs;
use super::cargo;
use crate::cli::{Status, args, render};
use crate::error::{Error, IoContext, Result};
use crate::prebuilt::folder::{replace, written};
use crate::prebuilt::index::Draft;
use crate::prebuilt::order::{GroupStatus, IndexOrder, Order};
use crate::prebuilt::record::Record;
use crate::prebuilt::variants;
use crate::sys::env::Env;
use crate::sys::files::{self, Scratch, children, file_name};
use crate::sys::signal::DeferSignals;
use crate::sys::text::{join, size};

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
        let _signals = DeferSignals::start();
        let scratch = Scratch::new(&env.temp_dir())?;
        let (workspace, work, count) = (&workspace, scratch.path(), Default::default());
        status = status.max(prebuild(&Runs { args, package, workspace, env, work, count })?);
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

/// The build script's runs, one for each variant.
struct Variants {
    /// The features that tell them apart.
    varied: Names,
    runs: Vec<(FeatureSet, Order)>,
}

fn prebuild(runs: &Runs<'_>) -> Result<Status> {
    let Runs { args, package, .. } = *runs;
    let graph = FeatureGraph::of(package);
    let variants = match run_variants(runs, &graph)? {
        Ok(variants) => variants,
        Err(status) => return Ok(status),
    };
    let mut statuses = Vec::new();
    for (_, order) in &variants.runs {
        statuses.extend(order.read_statuses()?);
    }
    let Some(GroupStatus { folder, .. }) = statuses.first() else {
        let message = format!("the build script of {} prebuilt nothing", package.name);
        let help =
            "it must call `gpu_build::run()`, from a release of gpu-build that has `prebuild`";
        return Err(Error::config(message).help(help));
    };
    for warning in BTreeSet::from_iter(statuses.iter().flat_map(|status| &status.warnings)) {
        render::warning(warning);
    }
    let stale = stale_groups(&variants, &statuses, folder, args.check)?;
    if !stale.is_empty() {
        return Ok(out_of_date(folder, &stale));
    }
    if !args.check {
        store(runs, &variants, folder)?;
    }
    let mut inputs = BTreeSet::from_iter(statuses.iter().flat_map(|status| status.inputs.clone()));
    if graph.has_light_package() {
        let status = index(runs, &graph, &variants, folder, &mut inputs)?;
        if status != Status::Fine {
            return Ok(status);
        }
    } else if !args.check {
        for file in [INDEX_FILE, TEXTS_FILE] {
            let _ = fs::remove_file(folder.join(file));
        }
    }

    let mut files = written(folder);
    files.extend([INDEX_FILE, TEXTS_FILE].map(PathBuf::from));
    files.retain(|file| folder.join(file).exists());
    publication::show_size(if args.check { "Current" } else { "Prebuilt" }, folder, &files);
    let own = folder.strip_prefix(runs.root()).unwrap_or(folder);
    let mut needed = BTreeSet::from_iter(files.iter().map(|file| own.join(file)));
    // A file under a variable's folder is not the package's to publish.
    needed.extend(inputs.iter().filter(|name| !name.starts_with("${")).map(PathBuf::from));
    publication::warn_if_unpublished(needed, package, args.offline, runs.env);
    Ok(Status::Fine)
}

/// The first run tells which features call for others. The inner `Err` is Cargo's status.
fn run_variants(runs: &Runs<'_>, graph: &FeatureGraph) -> Result<Result<Variants, Status>> {
    let named = &runs.args.features;
    let first = graph.first(named);
    let order = match runs.order(&first, None)? {
        Ok(order) => order,
        Err(status) => return Ok(Err(status)),
    };
    let varied = graph.optional(&order.read_findings()?.varied_features);
    let mut done = vec![(first, order)];
    for set in graph.further(named, &varied)? {
        render::status("Variant", set.label(&varied));
        match runs.order(&set, None)? {
            Ok(order) => done.push((set, order)),
            Err(status) => {
                render::status(
                    "Note",
                    "if nobody needs this variant, name the others with --features",
                );
                return Ok(Err(status));
            }
        }
    }
    Ok(Ok(Variants { varied, runs: done }))
}

/// A line for each group whose record is out of date.
fn stale_groups(
    variants: &Variants,
    statuses: &[GroupStatus],
    folder: &Path,
    is_check: bool,
) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (set, order) in &variants.runs {
        let label = set.label(&variants.varied);
        let under = if label.is_empty() { label } else { format!(", with the features {label}") };
        for status in order.read_statuses()? {
            lines.extend(status.stale.map(|why| format!("group `{}`{under}: {why}", status.group)));
        }
    }
    for record in variants::records(folder).iter().filter(|_| is_check) {
        let group = variants::base(record);
        if !statuses.iter().any(|status| status.has_record && status.group == group) {
            lines.push(format!("the group `{record}` is gone"));
        }
    }
    Ok(lines)
}

fn out_of_date(folder: &Path, causes: &[String]) -> Status {
    let message = format!("{} is out of date:\n  {}", render::short(folder), join(causes, "\n  "));
    render::error(&Error::verify(message).help("run `cargo gpu-build prebuild`"));
    Status::Failed
}

/// Puts what the runs have staged into the prebuilt folder.
fn store(runs: &Runs<'_>, variants: &Variants, folder: &Path) -> Result<()> {
    if runs.args.types_only {
        check_no_kernels_are_lost(folder)?;
    }
    let merged = runs.work.join("merged");
    let uploads = IndexOrder::downloads(runs.work);
    fs::create_dir_all(&uploads).cannot("create", &uploads)?;
    for (set, order) in &variants.runs {
        variants::merge(&order.staged(), &merged, &set.label(&variants.varied))?;
        for file in children(&order.uploads()) {
            fs::rename(&file, uploads.join(file_name(&file))).cannot("move", &file)?;
        }
    }
    // No record may name a file that was lost.
    if let Some(to) = &runs.args.upload_dir {
        hand_over_uploads(&uploads, to)?;
    }
    replace(folder, &merged)
}

/// Writes or checks the index for gpu-build-prebuilt, and then tries it with the default features.
/// Adds the files that it depends on to `inputs`.
fn index(
    runs: &Runs<'_>,
    graph: &FeatureGraph,
    variants: &Variants,
    folder: &Path,
    inputs: &mut BTreeSet<String>,
) -> Result<Status> {
    let mut stale = BTreeSet::new();
    for (set, _) in &variants.runs {
        let states = variants.varied.iter().map(|name| (name.clone(), set.on.contains(name)));
        let index = IndexOrder { work: runs.work.to_owned(), features: states.collect() };
        let findings = match runs.order(set, Some(index))? {
            Ok(order) => order.read_findings()?,
            Err(status) => return Ok(status),
        };
        inputs.extend(findings.inputs);
        for warning in findings.warnings {
            render::warning(warning);
        }
        stale.extend(findings.stale_index.map(|why| format!("the index for {LIGHT}: {why}")));
    }
    if !stale.is_empty() {
        return Ok(out_of_date(folder, &Vec::from_iter(stale)));
    }
    if !runs.args.check {
        Draft::load(runs.work)?.publish(folder)?;
    }
    if runs.args.types_only || runs.as_user(&graph.for_light_package())? == Status::Fine {
        return Ok(Status::Fine);
    }
    render::error(&Error::verify(format!("{LIGHT} does not serve the default features")));
    Ok(Status::Failed)
}

fn check_no_kernels_are_lost(folder: &Path) -> Result<()> {
    if variants::records(folder).iter().any(|name| Record::has_kernels(folder, name)) {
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
fn hand_over_uploads(from: &Path, to: &Path) -> Result<()> {
    let files = children(from);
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
