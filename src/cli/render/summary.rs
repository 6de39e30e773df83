//! The closing table of a build, and the reasons for its steps.

use crate::arch::Arch;
use crate::sys::files::file_name;
use crate::sys::text::{join, size};

use super::{Table, printable};
use crate::build::report::{ImageSize, Report, SpillReport, StepOutcome, StepReport};
use crate::build::verify::Checker;
use crate::cli::unpack::demangle;
use crate::settings::Output;

/// How many kernels of one artifact are named as missing from some targets.
const MAX_KERNEL_NOTES: usize = 5;
/// A file that compiles in less time than this has little to gain from parts.
const SLOW_MS: u64 = 8000;

/// One row for each artifact, and one column for each image.
pub fn artifacts(report: &Report) -> Table {
    let images = report.artifacts.iter().flat_map(|artifact| &artifact.images);
    let columns =
        std::collections::BTreeSet::from_iter(images.map(|image| (image.kind, image.arch)));
    let names = columns.iter().map(|&(kind, arch)| arch.image(kind));
    let mut table = Table::new(["artifact".to_owned(), "size".to_owned()].into_iter().chain(names));
    let none = if report.artifacts.is_empty() { "kernels skipped" } else { "no toolkit needed" };
    let toolkit = report
        .toolkit
        .as_ref()
        .map_or(none.to_owned(), |toolkit| format!("CUDA {}", toolkit.version));
    table.title = Some(join(report.package.iter().chain([&toolkit]), ", "));

    for artifact in &report.artifacts {
        let in_group = report.package.is_some() && artifact.output != Output::StaticLib;
        let name = if in_group {
            format!("{}/{}", artifact.group, file_name(&artifact.path))
        } else {
            file_name(&artifact.path).to_owned()
        };
        let cell = |column: &_| {
            let is_column = |image: &&ImageSize| (image.kind, image.arch) == *column;
            artifact.images.iter().find(is_column).map_or("-".to_owned(), |image| size(image.size))
        };
        table.row([name.clone(), size(artifact.size)].into_iter().chain(columns.iter().map(cell)));
        for kernel in artifact.partial_kernels.iter().take(MAX_KERNEL_NOTES) {
            table.notes.push(format!(
                "{name}: the kernel {} exists only for {}",
                demangle(&kernel.name),
                join(&kernel.archs, ", ")
            ));
        }
        if let more @ 1.. = artifact.partial_kernels.len().saturating_sub(MAX_KERNEL_NOTES) {
            table.notes.push(format!(
                "{name}: {more} more kernels exist only for some targets; --json lists them"
            ));
        }
    }
    let prebuilt = report
        .artifacts
        .iter()
        .filter_map(|artifact| Some((&artifact.group, &artifact.prebuilt.as_ref()?.toolkit)));
    for (group, toolkit) in std::collections::BTreeSet::from_iter(prebuilt) {
        table.notes.push(format!("{group}/*: prebuilt with CUDA {toolkit}"));
    }
    for spill in report.spills.iter().take(MAX_KERNEL_NOTES) {
        let SpillReport { source, target, stack, stores, loads, .. } = spill;
        table.notes.push(format!(
            "{source}: {} spills on {target}: {stores} bytes of stores, {loads} of loads, a stack \
             frame of {stack}",
            demangle(&spill.name)
        ));
    }
    if let more @ 1.. = report.spills.len().saturating_sub(MAX_KERNEL_NOTES) {
        table.notes.push(format!("{more} smaller spills; --json lists them"));
    }
    for fallback in &report.fallbacks {
        table
            .notes
            .push(format!("{} fell back to plain nvcc: {}", fallback.source, fallback.reason));
    }
    table.notes.extend(dominant_file(report).map(|source| {
        format!(
            "{source} took most of the time; `incremental = \"dev\"` (or --incremental) compiles \
             a large file in parts"
        )
    }));
    let [ran, shared, cached] =
        [StepOutcome::Ran, StepOutcome::Shared, StepOutcome::Cached].map(|o| report.count(o));
    let steps = if report.fresh {
        "up to date".to_owned()
    } else {
        format!("steps: {ran} ran, {shared} shared, {cached} cached")
    };
    let checked = |checker: Checker| {
        let count =
            report.artifacts.iter().filter(|artifact| artifact.checked_by == checker).count();
        (count > 0).then(|| format!("{count} of {} {checker}", report.artifacts.len()))
    };
    table.notes.push(join(
        [Checker::Cuobjdump, Checker::Reader].into_iter().filter_map(checked).chain([steps]),
        "; ",
    ));
    table
}

/// A file whose cicc and ptxas for one target are over half of a slow build, and ran whole unasked.
fn dominant_file(report: &Report) -> Option<&str> {
    let mut chains = std::collections::BTreeMap::new();
    let is_whole = |step: &&StepReport| {
        step.part.is_none()
            && step.reason.as_ref().is_some_and(|reason| !reason.contains("compiled whole"))
    };
    for step in
        report.steps.iter().filter(|step| ["cicc", "ptxas"].contains(&&*step.tool)).filter(is_whole)
    {
        let target = step.target.as_ref().and_then(|name| name.parse::<Arch>().ok());
        *chains.entry((step.source.as_str(), target)).or_insert(0) += step.duration_ms;
    }
    let wall = report.steps.iter().map(|step| step.start_ms + step.duration_ms).max()?;
    let ((source, _), longest) = chains.into_iter().max_by_key(|(_, time)| *time)?;
    let is_in_parts = report.steps.iter().any(|step| step.source == source && step.part.is_some());
    (!report.fresh && !is_in_parts && longest > SLOW_MS && 2 * longest > wall).then_some(source)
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
