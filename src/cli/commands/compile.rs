//! `compile`: the engine without Cargo.

use crate::error::Result;
use crate::pipeline::report::Schema;
use crate::script::builder::Build;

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
    for folder in &args.include {
        build.include(folder);
    }
    for define in &args.define {
        build.define(define, None);
    }
    let progress = Progress::new();
    let shown = progress.clone();
    let result = build
        .flags(&args.flags)
        .progress(move |done, total, step| shown.show(done, total, step))
        .try_compile_into(&args.name, &args.out_dir);
    progress.finish();

    let reports = [result?];
    for warning in &reports[0].warnings {
        render::warning(warning);
    }
    if args.reporting.explain {
        summary::explain(&reports);
    }
    if args.reporting.timings {
        timings::write(&reports, &args.out_dir.join("timings.html"))?;
    }
    if args.reporting.json {
        render::json(
            &serde_json::json!({ "schema": Schema::default(), "success": true, "builds": reports }),
        )
    } else {
        summary::artifacts(&reports[0]).print();
    }
    Ok(Status::Fine)
}
