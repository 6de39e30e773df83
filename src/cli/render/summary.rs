//! The closing table of a build, and the reasons for its steps.

use crate::Arch;
use crate::sys::files::file_name;
use crate::sys::text::{join, size};

use super::{Table, printable};
use crate::cli::reports::{Checker, Image, Report, StepOutcome};
use crate::cli::unpack::demangle;

/// How many kernels of one artifact are named as missing from some targets.
const MAX_KERNEL_NOTES: usize = 5;

/// One row for each artifact, and one column for each image.
pub fn artifacts(report: &Report) -> Table {
    let mut columns: Vec<&Image> =
        report.artifacts.iter().flat_map(|artifact| &artifact.images).collect();
    columns.sort_by_key(|image| (image.kind.clone(), image.arch.parse::<Arch>().ok()));
    columns.dedup_by_key(|image| image.name());
    let names = columns.iter().map(|image| image.name());
    let mut table = Table::new(["artifact".to_owned(), "size".to_owned()].into_iter().chain(names));
    let toolkit = report
        .toolkit
        .as_ref()
        .map_or("kernels skipped".to_owned(), |toolkit| format!("CUDA {}", toolkit.version));
    table.title = Some(join(report.package.iter().chain([&toolkit]), ", "));

    for artifact in &report.artifacts {
        let in_group = report.package.is_some() && artifact.output != "static-lib";
        let name = if in_group {
            format!("{}/{}", artifact.group, file_name(&artifact.path))
        } else {
            file_name(&artifact.path).to_owned()
        };
        let cell = |column: &&Image| {
            artifact
                .images
                .iter()
                .find(|image| image.name() == column.name())
                .map_or("-".to_owned(), |image| size(image.size))
        };
        table.row([name.clone(), size(artifact.size)].into_iter().chain(columns.iter().map(cell)));
        for kernel in artifact.partial_kernels.iter().take(MAX_KERNEL_NOTES) {
            table.notes.push(format!(
                "{name}: the kernel {} exists only for {}",
                demangle(&kernel.name),
                kernel.archs.join(", ")
            ));
        }
        if let more @ 1.. = artifact.partial_kernels.len().saturating_sub(MAX_KERNEL_NOTES) {
            table.notes.push(format!(
                "{name}: {more} more kernels exist only for some targets; --json lists them"
            ));
        }
    }
    for fallback in &report.fallbacks {
        table
            .notes
            .push(format!("{} fell back to plain nvcc: {}", fallback.source, fallback.reason));
    }
    let count =
        |outcome: StepOutcome| report.steps.iter().filter(|step| step.outcome == outcome).count();
    let steps = match report.fresh {
        true => "up to date".to_owned(),
        false => format!(
            "steps: {} ran, {} shared, {} cached",
            count(StepOutcome::Ran),
            count(StepOutcome::Shared),
            count(StepOutcome::Cached)
        ),
    };
    let checked = |checker: Checker| match report
        .artifacts
        .iter()
        .filter(|artifact| artifact.checked_by == checker)
        .count()
    {
        0 => None,
        count => Some(format!("{count} of {} {checker}", report.artifacts.len())),
    };
    table.notes.push(join(
        [Checker::Cuobjdump, Checker::Reader].into_iter().filter_map(checked).chain([steps]),
        "; ",
    ));
    table
}

/// Says why each step ran.
pub fn explain(reports: &[Report]) {
    let steps = reports.iter().filter(|report| !report.fresh).flat_map(|report| &report.steps);
    let mut any = false;
    for step in steps.filter(|step| step.outcome != StepOutcome::Cached) {
        let verb = if step.outcome == StepOutcome::Ran { "Ran" } else { "Shared" };
        super::status(
            verb,
            printable(&format!("{}: {}", step.name(), step.reason.as_deref().unwrap_or_default())),
        );
        any = true;
    }
    if !any {
        super::status(
            "Fresh",
            "no step ran: nothing that the kernels depend on has changed, or all was in the cache",
        );
    }
}
