//! No verb: `cargo build`, then a look at the final files.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use crate::arch::{ArchList, Capability};
use crate::build::report::{Report, Schema};
use crate::build::verify::{Checker, difference, list as cuobjdump_images};
use crate::device::fatbin::{Image, Inventory, Module};
use crate::error::{Error, IoContext, Result};
use crate::script::handover::{COMMANDS_FILE, COMMANDS_VARIABLE, REPORT_FILE};
use crate::sys::env::Env;
use crate::sys::files::{file_name, write_if_changed};
use crate::sys::text::join;
use crate::toolkit::Toolkit;
use serde_json::{Value, json};

use super::{cargo, clashes};
use crate::cli::render::verdicts::Judge;
use crate::cli::render::{self, Table, summary, timings};
use crate::cli::unpack::Unpacker;
use crate::cli::{Status, args};
use crate::settings::Output;

/// An executable or library with device code, or a set of PTX or cubin files.
struct Subject {
    name: String,
    inventory: Inventory,
    unread: Option<Error>,
    checker: Checker,
}

pub fn run(args: &args::Build, env: &Env) -> Result<Status> {
    let target = cargo::flag(&args.cargo, "--target")
        .map_or(std::env::consts::ARCH.into(), |triple| triple.to_string_lossy().into_owned());
    let is_current = |chip: &crate::arch::tables::Chip| {
        chip.capability >= Capability::new(5, 0) && (!chip.tegra || target.starts_with("aarch64"))
    };
    let judge = Judge::new(&args.audience, is_current)?;
    let mut command = cargo::command(env);
    command.arg("build");
    if !args.arch.is_empty() {
        ArchList::parse(&args.arch.join(";"), "--arch")?;
        command.env("GPU_BUILD_ARCHS", args.arch.join(";"));
    }
    if args.lineinfo {
        command.env("GPU_BUILD_LINEINFO", "1");
    }
    if args.compile_commands {
        command.env(COMMANDS_VARIABLE, "1");
    }
    if cargo::flag(&args.cargo, "--message-format").is_some() {
        return Err(Error::config("--message-format is taken: gpu-build reads Cargo's messages")
            .help("use --json"));
    }
    let workspace = cargo::metadata(&args.cargo)?;
    super::ignored::warn(&workspace);
    let built = cargo::run(command, &args.cargo, &workspace, &env.temp_dir(), None)?;
    if built.status != Status::Fine {
        // A warning may well explain why the link failed.
        for script in &built.scripts {
            for report in read_reports(&script.folder.join(REPORT_FILE)).unwrap_or_default() {
                show_hidden_warnings(script, &report);
            }
        }
        if args.reporting.json {
            render::json(
                &json!({ "schema": Schema::default(), "success": false, "builds": [], "files": [] }),
            );
        }
        return Ok(built.status);
    }

    let mut reports: Vec<Report> = Vec::new();
    let mut unmet = Vec::new();
    let mut libraries = clashes::Libraries::new();
    for script in &built.scripts {
        for report in read_reports(&script.folder.join(REPORT_FILE))? {
            let package = report.package.as_deref().unwrap_or_default();
            show_hidden_warnings(script, &report);
            for artifact in report.artifacts.iter().filter(|a| a.output == Output::StaticLib) {
                libraries.entry(&script.package).or_default().push(artifact.path.clone());
            }
            if workspace.workspace_members.contains(&script.package) {
                unmet.extend(report.unmet.iter().map(|text| Error::verify(text).within(package)));
            }
            reports.push(Report { fresh: script.is_fresh, ..report });
        }
    }
    for warning in clashes::warnings(&libraries, &args.cargo) {
        render::warning(warning);
    }
    unmet.iter().for_each(render::error);
    reports.sort_by(|a, b| a.package.cmp(&b.package));
    if args.reporting.explain {
        summary::explain(&reports);
    }
    if args.reporting.timings {
        let target_dir = cargo::flag(&args.cargo, "--target-dir")
            .map_or(workspace.target_directory.clone().into(), PathBuf::from);
        timings::write(&reports, &target_dir.join("gpu-build/timings.html"))?;
    }
    if args.compile_commands {
        compile_commands(
            &built.scripts,
            &workspace.workspace_root.as_std_path().join(COMMANDS_FILE),
        )?;
    }

    let subjects = subjects(&built.files, &reports, env)?;
    let dropped = dropped_libraries(&reports, &subjects);
    if subjects.is_empty() {
        let cause = match reports.iter().any(|report| !report.artifacts.is_empty()) {
            true if !dropped.is_empty() => &dropped.join("; "),
            true => "does the crate include gpu_build.rs?",
            false if reports.is_empty() => "does build.rs call `gpu_build::run()`?",
            false => "no group was built",
        };
        let message = format!("no executable or library of this build holds device code; {cause}");
        if judge.has_named_gpus() {
            render::error(&Error::verify(message))
        } else {
            render::warning(message)
        }
    } else {
        for message in &dropped {
            render::status("Note", message);
        }
    }
    let restricted = Vec::from_iter(
        reports
            .iter()
            .flat_map(|report| &report.artifacts)
            .flat_map(|artifact| &artifact.restricted),
    );
    let verdicts = Vec::from_iter(
        subjects
            .iter()
            .map(|subject| judge.judge(&subject.inventory, subject.unread.as_ref(), &restricted)),
    );
    let success = unmet.is_empty()
        && verdicts.iter().all(|verdicts| verdicts.pass())
        && !(subjects.is_empty() && judge.has_named_gpus());
    let judged = || subjects.iter().zip(&verdicts);
    let runs_where = judged().map(|(subject, verdicts)| {
        verdicts.table(format!("{}: {}", subject.name, subject.checker))
    });
    let tables: Vec<Table> = reports.iter().map(summary::artifacts).chain(runs_where).collect();
    if let Some(path) = &args.markdown {
        render::append_markdown(&tables, path)?;
    }
    if args.reporting.json {
        let files: Value = judged()
            .map(|(subject, verdicts)| {
                json!({
                    "path": subject.name,
                    "checked_by": subject.checker,
                    "verdicts": verdicts.json(),
                })
            })
            .collect();
        render::json(
            &json!({ "schema": Schema::default(), "success": success, "builds": reports, "files": files }),
        );
    } else {
        for table in &tables {
            anstream::println!();
            table.print();
        }
    }
    if judge.has_named_gpus() && reports.iter().any(|report| report.dev_archs) {
        render::status(
            "Note",
            "this debug build has only the targets of `dev-archs`; add --release to check what \
             you ship",
        );
    }
    Ok(Status::of(success))
}

/// Cargo shows only the warnings of packages that are named by a path.
fn show_hidden_warnings(script: &cargo::ScriptRun, report: &Report) {
    if script.package.repr.starts_with("path+") {
        return;
    }
    let package = report.package.as_deref().unwrap_or_default();
    for warning in &report.warnings {
        render::warning(format!("{package}: {warning}"));
    }
}

/// Says which static libraries left no device code in any final file.
fn dropped_libraries(reports: &[Report], subjects: &[Subject]) -> Vec<String> {
    let shape =
        |module: &Module| (module.size, Vec::from_iter(module.images.iter().map(Image::name)));
    let linked =
        Vec::from_iter(subjects.iter().flat_map(|subject| &subject.inventory.modules).map(shape));
    let is_dropped = |inventory: Inventory| {
        !inventory.modules.is_empty()
            && !inventory.modules.iter().any(|module| linked.contains(&shape(module)))
    };
    let artifacts = reports.iter().flat_map(|report| &report.artifacts);
    let dropped = artifacts.filter(|a| {
        a.output == Output::StaticLib && Inventory::read(&a.path).is_ok_and(is_dropped)
    });
    let why = "since no Rust code calls a function in it, and the linker takes only the objects \
               that are called";
    dropped
        .map(|artifact| format!("the linker dropped {}, {why}", file_name(&artifact.path)))
        .collect()
}

fn read_reports(path: &Path) -> Result<Vec<Report>> {
    let fault = |cause: String| {
        Error::input(format!("cannot read a build's report: {cause}"))
            .help("install the cargo-gpu-build of the gpu-build version that the crate uses")
    };
    let reports: Vec<Report> = serde_json::from_slice(&std::fs::read(path).cannot("read", path)?)
        .map_err(|cause| fault(cause.to_string()))?;
    match reports.iter().find(|report| report.schema != Schema::default()) {
        Some(other) => Err(fault(format!("it has schema {}", other.schema.0))),
        None => Ok(reports),
    }
}

fn subjects(files: &[(String, PathBuf)], reports: &[Report], env: &Env) -> Result<Vec<Subject>> {
    let toolkit =
        reports.iter().find_map(|report| Toolkit::open(&report.toolkit.as_ref()?.nvcc).ok());
    let cuobjdump = toolkit.and_then(|toolkit| toolkit.cuobjdump(env));
    let mut subjects = Vec::new();
    let mut covered = Vec::new();
    let is_rlib = |path: &Path| path.extension().is_some_and(|extension| extension == "rlib");
    let (rlibs, others): (Vec<_>, Vec<_>) = files.iter().partition(|(_, path)| is_rlib(path));
    for (package, path) in others.into_iter().chain(rlibs) {
        // An rlib is only a step on the way to its package's other files, if one has device code.
        if is_rlib(path) && covered.contains(&package) {
            continue;
        }
        let mut inventory = Inventory::read(path)?;
        if !inventory.modules.is_empty() || inventory.placeholder {
            let checker = cross_check(path, &inventory, cuobjdump.as_deref())?;
            let unread = Unpacker::new(vec![path.clone()]).complete(&mut inventory).err();
            subjects.push(Subject { name: render::short(path), inventory, unread, checker });
            covered.push(package);
        }
    }
    // No reader can find lone PTX or cubins in a program, so they are judged where they were built.
    for report in reports {
        let mut groups: BTreeMap<&str, BTreeMap<&str, Module>> = BTreeMap::new();
        let lone = || {
            report
                .artifacts
                .iter()
                .filter(|artifact| matches!(artifact.output, Output::Ptx | Output::Cubin))
        };
        for artifact in lone() {
            let name = file_name(&artifact.path);
            let stem = [".sm_", ".compute_"]
                .iter()
                .find_map(|mark| name.rsplit_once(mark))
                .map_or(name, |(stem, _)| stem);
            let mut inventory = Inventory::read(&artifact.path)?;
            Unpacker::new(vec![artifact.path.clone()]).complete(&mut inventory)?;
            let images = inventory.modules.into_iter().flat_map(|module| module.images);
            groups
                .entry(&artifact.group)
                .or_default()
                .entry(stem)
                .or_default()
                .images
                .extend(images);
        }
        for (group, modules) in groups {
            let mut inventory = Inventory::default();
            inventory.modules.extend(modules.into_values());
            let checker = lone()
                .find(|artifact| artifact.group == group)
                .map_or(Checker::Reader, |artifact| artifact.checked_by);
            subjects.push(Subject {
                name: format!("{}::{group}", report.package.as_deref().unwrap_or_default()),
                inventory,
                unread: None,
                checker,
            });
        }
    }
    Ok(subjects)
}

/// Holds cuobjdump's view of a final file against ours.
fn cross_check(path: &Path, inventory: &Inventory, cuobjdump: Option<&Path>) -> Result<Checker> {
    let Some(Ok(theirs)) = cuobjdump.map(|tool| cuobjdump_images(tool, path)) else {
        return Ok(Checker::Reader);
    };
    let ours = Vec::from_iter(inventory.targets());
    match difference(&theirs, &ours).as_slice() {
        // It cannot see a fatbin outside NVIDIA's section.
        [] if theirs.len() < ours.len() || ours.is_empty() => Ok(Checker::Reader),
        [] => Ok(Checker::Cuobjdump),
        extra => {
            let extra = join(extra.iter().map(|(kind, arch)| format!("{kind} {arch}")), ", ");
            Err(Error::verify(format!(
                "cuobjdump finds images in {} that gpu-build does not: {extra}",
                path.display()
            ))
            .help("update gpu-build"))
        }
    }
}

/// Writes our entries, and keeps those that other tools made for other files.
fn compile_commands(scripts: &[cargo::ScriptRun], path: &Path) -> Result<()> {
    let read = |path: &Path| -> Result<Vec<Value>> {
        let Ok(text) = std::fs::read_to_string(path) else { return Ok(Vec::new()) };
        serde_json::from_str(&text).map_err(|cause| {
            Error::input(format!("{} is not a list of commands: {cause}", path.display()))
                .help("move it away")
        })
    };
    let ours: Vec<Value> = scripts
        .iter()
        .map(|script| read(&script.folder.join(COMMANDS_FILE)))
        .collect::<Result<Vec<_>>>()?
        .concat();
    let others = read(path)?
        .into_iter()
        .filter(|entry| !ours.iter().any(|own| own["file"] == entry["file"]));
    let all: Value = others.chain(ours.iter().cloned()).collect();
    write_if_changed(path, format!("{all:#}\n"))?;
    render::status("Wrote", render::short(path));
    Ok(())
}
