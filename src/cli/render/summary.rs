//! The closing table of a build, and the reasons for its steps.

use std::collections::{BTreeMap, BTreeSet};

use crate::arch::Arch;
use crate::sys::files::file_name;
use crate::sys::text::{join, size};

use super::{Table, printable};
use crate::cli::unpack::demangle;
use crate::pipeline::report::{
    Artifact, Report, SharedMemory, SpillReport, StepOutcome, StepReport,
};
use crate::pipeline::verify::Checker;
use crate::settings::Output;

/// How many kernels of one artifact are named as missing from some targets.
const MAX_KERNEL_NOTES: usize = 5;
/// A file that compiles in less time than this has little to gain from parts.
const SLOW_MS: u64 = 8000;

/// One row for each artifact, and one column for each image.
pub fn artifacts(report: &Report) -> Table {
    let images = report.artifacts.iter().flat_map(|artifact| &artifact.images);
    let columns = BTreeSet::from_iter(images.map(|image| (image.kind, image.arch)));
    let names = columns.iter().map(|&(kind, arch)| arch.image(kind));
    let mut table = Table::new(["artifact".to_owned(), "size".to_owned()].into_iter().chain(names));
    table.title = Some(title(report));
    for artifact in &report.artifacts {
        let name = artifact_name(report, artifact);
        table.notes.extend(partial_kernel_notes(&name, artifact));
        let mut row = vec![name, size(artifact.size)];
        for &column in &columns {
            let image = artifact.images.iter().find(|image| (image.kind, image.arch) == column);
            row.push(image.map_or("-".to_owned(), |image| size(image.size)));
        }
        table.row(row);
    }
    table.notes.extend(prebuilt_notes(report));
    table.notes.extend(spill_notes(&report.spills));
    table.notes.extend(occupancy_notes(&report.shared_memory));
    for fallback in &report.fallbacks {
        table
            .notes
            .push(format!("{} fell back to plain nvcc: {}", fallback.source, fallback.reason));
    }
    if let Some(source) = dominant_file(report) {
        table.notes.push(format!(
            "{source} took most of the time; `incremental = \"dev\"` (or --incremental) compiles \
             a large file in parts"
        ));
    }
    table.notes.push(totals(report));
    table
}

fn title(report: &Report) -> String {
    let toolkit = match &report.toolkit {
        Some(toolkit) => format!("CUDA {}", toolkit.version),
        None if report.artifacts.is_empty() => "kernels skipped".to_owned(),
        None => "no toolkit needed".to_owned(),
    };
    join(report.package.iter().chain([&toolkit]), ", ")
}

fn artifact_name(report: &Report, artifact: &Artifact) -> String {
    let file = file_name(&artifact.path);
    let is_in_group = report.package.is_some() && artifact.output != Output::StaticLib;
    if is_in_group { format!("{}/{file}", artifact.group) } else { file.to_owned() }
}

fn partial_kernel_notes(name: &str, artifact: &Artifact) -> Vec<String> {
    let mut notes = Vec::new();
    for kernel in artifact.partial_kernels.iter().take(MAX_KERNEL_NOTES) {
        notes.push(format!(
            "{name}: the kernel {} exists only for {}",
            demangle(&kernel.name),
            join(&kernel.archs, ", ")
        ));
    }
    let more = artifact.partial_kernels.len() - notes.len();
    if more > 0 {
        notes.push(format!(
            "{name}: {more} more kernels exist only for some targets; --json lists them"
        ));
    }
    notes
}

fn prebuilt_notes(report: &Report) -> Vec<String> {
    let mut groups = BTreeSet::new();
    for artifact in &report.artifacts {
        if let Some(prebuilt) = &artifact.prebuilt {
            groups.insert((&artifact.group, &prebuilt.toolkit));
        }
    }
    groups
        .iter()
        .map(|(group, toolkit)| format!("{group}/*: prebuilt with CUDA {toolkit}"))
        .collect()
}

fn spill_notes(spills: &[SpillReport]) -> Vec<String> {
    let mut notes = Vec::new();
    for spill in spills.iter().take(MAX_KERNEL_NOTES) {
        let SpillReport { source, target, stack, stores, loads, .. } = spill;
        notes.push(format!(
            "{source}: {} spills on {target}: {stores} bytes of stores, {loads} of loads, a stack \
             frame of {stack}",
            demangle(&spill.name)
        ));
    }
    let more = spills.len() - notes.len();
    if more > 0 {
        notes.push(format!("{more} smaller spills; --json lists them"));
    }
    notes
}

/// The lowest first.
fn occupancy_notes(kernels: &[SharedMemory]) -> Vec<String> {
    let mut all = Vec::new();
    for kernel in kernels {
        all.extend(kernel.occupancy.iter().map(|occupancy| (kernel, occupancy)));
    }
    all.sort_by(|(_, a), (_, b)| a.percent.total_cmp(&b.percent));
    let mut notes = Vec::new();
    for (kernel, occupancy) in all.iter().take(MAX_KERNEL_NOTES) {
        notes.push(format!(
            "{}: occupancy {:.0}% at {} threads on {}, with {} of dynamic shared memory",
            demangle(&kernel.kernel),
            occupancy.percent,
            occupancy.block_size,
            occupancy.target,
            size(kernel.bytes)
        ));
    }
    let more = all.len() - notes.len();
    if more > 0 {
        notes.push(format!("{more} more with `shared-memory`, and no lower; --json lists them"));
    }
    notes
}

/// What checked the artifacts, and how many steps ran.
fn totals(report: &Report) -> String {
    let mut totals = Vec::new();
    for checker in [Checker::Cuobjdump, Checker::Reader] {
        let count =
            report.artifacts.iter().filter(|artifact| artifact.checked_by == checker).count();
        if count > 0 {
            totals.push(format!("{count} of {} {checker}", report.artifacts.len()));
        }
    }
    if report.fresh {
        totals.push("up to date".to_owned());
    } else {
        let ran = report.count(StepOutcome::Ran);
        let shared = report.count(StepOutcome::Shared);
        let cached = report.count(StepOutcome::Cached);
        totals.push(format!("steps: {ran} ran, {shared} shared, {cached} cached"));
    }
    totals.join("; ")
}

/// A file whose cicc and ptxas for one target are over half of a slow build, and ran whole unasked.
fn dominant_file(report: &Report) -> Option<&str> {
    let mut chains = BTreeMap::new();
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
