//! No verb: `cargo build`, then a look at the final files.

mod compile_commands;
mod occupancy;
mod promises;
mod stale;
mod subjects;

use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::Metadata;
use serde_json::json;

use self::subjects::Subject;
use super::cargo;
use crate::arch::tables::Chip;
use crate::arch::{ArchList, Capability};
use crate::cli::judge::Judge;
use crate::cli::render::{self, Table, needs, summary, timings, verdicts};
use crate::cli::{Status, args};
use crate::error::{Error, IoContext, Result};
use crate::pipeline::report::{Report, Schema};
use crate::script::handover::{COMMANDS_FILE, COMMANDS_VARIABLE, REPORT_FILE};
use crate::sys::env::Env;

pub fn run(args: &args::Build, env: &Env) -> Result<Status> {
    let judge = judge_for(args)?;
    let workspace = cargo::metadata(&args.cargo)?;
    super::ignored::check(&workspace)?;
    let run_cargo =
        || cargo::run(cargo_build(args, env)?, &args.cargo, &workspace, &env.temp_dir(), None);
    let mut built = run_cargo()?;
    if stale::mark(&built.scripts, env)? {
        render::status(
            "Rebuilding",
            "since a file or the GPU has changed in a way that Cargo misses",
        );
        let first = std::mem::replace(&mut built, run_cargo()?);
        for script in &mut built.scripts {
            script.is_fresh &=
                first.scripts.iter().all(|run| run.folder != script.folder || run.is_fresh);
        }
    }
    if built.status != Status::Fine {
        show_failure(args, &built.scripts);
        return Ok(built.status);
    }

    let (reports, mut unmet) = collect_reports(&built.scripts, &workspace)?;
    write_extras(args, &reports, &built.scripts, &workspace)?;

    let mut subjects = subjects::find(&judge, &built.files, &reports, env)?;
    for Subject { package, judged, .. } in &mut subjects {
        promises::explain_direct_run(judged, &built.library_folders);
        let faults = judged.needs.iter().flat_map(|needs| &needs.faults);
        unmet.extend(
            faults.map(|fault| Error::verify(&fault.reason).help(&fault.fix).within(&judged.name)),
        );
        unmet.extend(promises::check_min_driver(package, judged, &reports, &workspace));
    }
    for error in &unmet {
        render::error(error);
    }
    let has_code = subjects.iter().any(|subject| subject.judged.has_code);
    explain_absent_code(&reports, &built.files, &subjects, &judge);
    let success = unmet.is_empty()
        && subjects.iter().all(|subject| judge.passes(&subject.judged))
        && (has_code || !judge.named);
    show_results(args, &reports, &judge, &subjects, success)?;
    if judge.named && reports.iter().any(|report| report.dev_archs) {
        render::status(
            "Note",
            "this debug build has only the targets of `dev-archs`; add --release to check what \
             you ship",
        );
    }
    Ok(Status::of(success))
}

/// For the GPUs that are named, or else for those in use on the build's platform.
fn judge_for(args: &args::Build) -> Result<Judge> {
    let is_aarch64 = match cargo::flag(&args.cargo, "--target") {
        Some(triple) => triple.to_string_lossy().starts_with("aarch64"),
        None => cfg!(target_arch = "aarch64"),
    };
    let is_current =
        |chip: &Chip| chip.capability >= Capability::new(5, 0) && (!chip.tegra || is_aarch64);
    Judge::new(&args.audience, is_current)
}

/// `cargo build`, with our flags as the variables that build scripts read.
fn cargo_build(args: &args::Build, env: &Env) -> Result<Command> {
    let mut command = cargo::command(env);
    command.arg("build");
    if !args.arch.is_empty() {
        let list = args.arch.join(";");
        ArchList::parse(&list, "--arch")?;
        command.env("GPU_BUILD_ARCHS", list);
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
    Ok(command)
}

fn show_failure(args: &args::Build, scripts: &[cargo::ScriptRun]) {
    // A warning may well explain why the link failed.
    for script in scripts {
        for report in read_reports(&script.folder.join(REPORT_FILE)).unwrap_or_default() {
            show_hidden_warnings(script, &report);
        }
    }
    if args.reporting.json {
        render::json(
            &json!({ "schema": Schema::default(), "success": false, "builds": [], "files": [] }),
        );
    }
}

/// The scripts' reports by package, and the requirements that the workspace's own packages do not
/// meet. It shows their warnings on the way.
fn collect_reports(
    scripts: &[cargo::ScriptRun],
    workspace: &Metadata,
) -> Result<(Vec<Report>, Vec<Error>)> {
    let mut reports: Vec<Report> = Vec::new();
    let mut unmet = Vec::new();
    for script in scripts {
        for mut report in read_reports(&script.folder.join(REPORT_FILE))? {
            occupancy::add(&mut report)?;
            let package = report.package.as_deref().unwrap_or_default();
            show_hidden_warnings(script, &report);
            if workspace.workspace_members.contains(&script.package) {
                unmet.extend(report.unmet.iter().map(|text| Error::verify(text).within(package)));
            }
            reports.push(Report { fresh: script.is_fresh, ..report });
        }
    }
    reports.sort_by(|a, b| a.package.cmp(&b.package));
    Ok((reports, unmet))
}

/// What `--explain`, `--timings` and `--compile-commands` ask for.
fn write_extras(
    args: &args::Build,
    reports: &[Report],
    scripts: &[cargo::ScriptRun],
    workspace: &Metadata,
) -> Result<()> {
    if args.reporting.explain {
        summary::explain(reports);
    }
    if args.reporting.timings {
        let target_dir = cargo::flag(&args.cargo, "--target-dir")
            .map_or(workspace.target_directory.clone().into(), PathBuf::from);
        timings::write(reports, &target_dir.join("gpu-build/timings.html"))?;
    }
    if args.compile_commands {
        let ours = Vec::from_iter(scripts.iter().map(|script| script.folder.join(COMMANDS_FILE)));
        let path = workspace.workspace_root.as_std_path().join(COMMANDS_FILE);
        compile_commands::merge(&ours, &path)?;
        render::status("Wrote", render::short(&path));
    }
    Ok(())
}

/// Says why some or all of the device code is in no final file.
fn explain_absent_code(
    reports: &[Report],
    files: &[(String, PathBuf)],
    subjects: &[Subject],
    judge: &Judge,
) {
    // An rlib holds neither its dependencies nor what a linker has chosen.
    let is_linked = files.iter().any(|(_, path)| !subjects::is_rlib(path));
    let dropped =
        if is_linked { subjects::dropped_libraries(reports, subjects) } else { Vec::new() };
    if subjects.iter().any(|subject| subject.judged.has_code) {
        for message in &dropped {
            render::status("Note", message);
        }
        return;
    }
    let cause = if reports.is_empty() {
        "does build.rs call `gpu_build::run()`?"
    } else if reports.iter().all(|report| report.artifacts.is_empty()) {
        "no group was built"
    } else if !is_linked && reports.iter().any(subjects::has_static_library) {
        "nothing was linked, so build an executable or a cdylib to judge its dependencies' code"
    } else if dropped.is_empty() {
        "does the crate include gpu_build.rs?"
    } else {
        &dropped.join("; ")
    };
    let message = format!("no executable or library of this build holds device code; {cause}");
    if judge.named {
        render::error(&Error::verify(message));
    } else {
        render::warning(message);
    }
}

fn show_results(
    args: &args::Build,
    reports: &[Report],
    judge: &Judge,
    subjects: &[Subject],
    success: bool,
) -> Result<()> {
    let mut tables: Vec<Table> = reports.iter().map(summary::artifacts).collect();
    for Subject { judged, checker, .. } in subjects {
        if judged.has_code {
            tables.push(verdicts::table(judge, judged, format!("{}: {checker}", judged.name)));
        } else if !judge.passes(judged) {
            tables.push(verdicts::table(judge, judged, judged.name.clone()));
        }
    }
    tables.extend(subjects.iter().map(|subject| needs::table(judge, &subject.judged)));
    if let Some(path) = &args.markdown {
        render::append_markdown(&tables, path)?;
    }
    if args.reporting.json {
        let mut files = Vec::new();
        for Subject { judged, checker, .. } in subjects {
            files.push(json!({
                "path": judged.name,
                "checked_by": checker,
                "verdicts": verdicts::json(judge, judged),
                "needs": needs::json(judge, judged),
            }));
        }
        render::json(&json!({
            "schema": Schema::default(),
            "success": success,
            "builds": reports,
            "files": files,
        }));
    } else {
        for table in &tables {
            anstream::println!();
            table.print();
        }
    }
    Ok(())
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

fn read_reports(path: &Path) -> Result<Vec<Report>> {
    let fault = |cause: String| {
        Error::input(format!("cannot read a build's report: {cause}"))
            .help("install the cargo-gpu-build of the gpu-build version that the crate uses")
    };
    let mut reports: Vec<Report> =
        serde_json::from_slice(&std::fs::read(path).cannot("read", path)?)
            .map_err(|cause| fault(cause.to_string()))?;
    // gpu-build-prebuilt copies a stored report, whose paths start at OUT_DIR.
    let out_dir = path.ancestors().nth(2).unwrap_or(path);
    for artifact in reports.iter_mut().flat_map(|report| &mut report.artifacts) {
        artifact.path = out_dir.join(&artifact.path);
    }
    match reports.iter().find(|report| report.schema != Schema::default()) {
        Some(other) => Err(fault(format!("it has schema {}", other.schema.0))),
        None => Ok(reports),
    }
}
