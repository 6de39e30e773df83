//! `compile`: the engine without Cargo.

use crate::build::report::Schema;
use crate::{Build, Result};

use crate::cli::progress::Progress;
use crate::cli::render::{self, summary, timings};
use crate::cli::{Status, args};

pub fn run(args: &args::Compile) -> Result<Status> {
    let mut build = Build::new();
    build
        .files(&args.files)
        .output(args.output.parse()?)
        .lineinfo(args.lineinfo)
        .incremental(args.incremental)
        .lto(args.lto)
        .rdc(args.rdc || args.lto);
    if !args.arch.is_empty() {
        build.archs_from(&args.arch.join(";"), "--arch");
    }
    if let Some(mode) = &args.compress {
        build.compress(mode.parse()?);
    }
    if let Some(jobs) = args.jobs {
        build.jobs(jobs.get());
    }
    args.include.iter().fold(&mut build, Build::include);
    args.define.iter().fold(&mut build, |build, define| build.define(define, None));
    let progress = Progress::new();
    let shown = progress.clone();
    let result = build
        .flags(&args.flags)
        .progress(move |done, total, step| shown.show(done, total, step))
        .try_compile_into(&args.name, &args.out_dir);
    progress.finish();

    let reports = [result?];
    reports.iter().flat_map(|report| &report.warnings).for_each(render::warning);
    if args.reporting.explain {
        summary::explain(&reports);
    }
    if args.reporting.timings {
        timings::write(&reports, &args.out_dir.join("timings.html"))?;
    }
    match args.reporting.json {
        true => render::json(
            &serde_json::json!({ "schema": Schema::default(), "success": true, "builds": reports }),
        ),
        false => reports.iter().for_each(|report| summary::artifacts(report).print()),
    }
    Ok(Status::Fine)
}
