//! Which toolkits and drivers suit some GPUs.

use crate::arch::{CudaVersion, Gpu, tables};
use crate::sys::env::Env;
use crate::sys::text::join;
use crate::toolkit::jetson::JetPack;
use crate::toolkit::{OLDEST, Toolkit, installed};

use super::Findings;

fn span(first: CudaVersion, last: Option<CudaVersion>) -> String {
    last.map_or(format!("CUDA {first} and later"), |last| format!("CUDA {first} up to {last}"))
}

pub fn toolkits(findings: &mut Findings, gpus: &[Gpu], toolkit: Option<&Toolkit>, env: &Env) {
    findings.area = "GPU";
    let chips = Vec::from_iter(gpus.iter().filter_map(|gpu| describe(findings, gpu)));
    // The releases that build for all of them.
    let Some(first) = chips.iter().map(|chip| chip.first_toolkit).max() else { return };
    let last = chips.iter().filter_map(|chip| chip.last_toolkit).min();
    if let Some(last) = last.filter(|&last| last < first) {
        let problem = format!(
            "no toolkit makes cubins for all of them: one needs {first}, and one was dropped after \
             {last}"
        );
        let fix = format!(
            "build twice, or build with CUDA {last} and let the newer GPUs compile its PTX"
        );
        return findings.problem(problem, fix);
    }
    if chips.len() > 1 {
        let examples = last.map(|last| examples(first, last)).unwrap_or_default();
        findings.ok(format!("{} build for all of them{examples}", span(first, last)));
    }
    let Some(toolkit) = toolkit else { return };
    let lacks =
        |gpu: &&Gpu| !toolkit.archs.iter().any(|arch| arch.capability() == gpu.capability());
    if let Some(gpu) = gpus.iter().find(lacks) {
        let suited = last.unwrap_or(first.max(installed::default_here(env)));
        let problem = format!("CUDA {} makes no cubin for {gpu}", toolkit.release());
        findings.problem(problem, how_to_get(suited, gpu));
    }
}

/// Says what the tables know of `gpu`, and returns their row for it.
fn describe(findings: &mut Findings, gpu: &Gpu) -> Option<&'static tables::Chip> {
    let capability = gpu.capability();
    let Some(chip) = tables::chip(capability) else {
        findings.note(format!("{gpu} is newer than these tables"));
        return None;
    };
    findings.ok(format!(
        "{gpu} is {}, compute capability {capability}. That number describes the chip, and is not \
         a CUDA version.\n{} build for it{}",
        chip.generation,
        span(chip.first_toolkit, chip.last_toolkit),
        drivers(chip),
    ));
    Some(chip)
}

fn how_to_get(suited: CudaVersion, gpu: &Gpu) -> String {
    if let Some(jetpack) = JetPack::last_for(gpu.capability()) {
        jetpack.advice().to_owned()
    } else if suited < OLDEST {
        format!("use the nvcc of CUDA {suited} directly; gpu-build needs {OLDEST} or later")
    } else {
        format!("run `cargo gpu-build toolkit install {suited}`, and set `toolkit = \"~{suited}\"`")
    }
}

/// The end of a sentence, on which drivers run the chip.
fn drivers(chip: &tables::Chip) -> String {
    match (chip.first_driver, chip.last_driver) {
        (Some(first), Some(last)) => format!("; drivers R{first} to R{last} run it"),
        (Some(first), None) => format!(
            "; drivers from R{first}{} on run it",
            if chip.first_driver_confirmed { "" } else { " (unconfirmed)" }
        ),
        (None, Some(last)) => format!("; drivers up to R{last} run it"),
        (None, None) => String::new(),
    }
}

/// The end of a sentence, with some releases from `first` to `last`.
fn examples(first: CudaVersion, last: CudaVersion) -> String {
    let majors = (first.major..=last.major).map(|major| CudaVersion::new(major, 0));
    let releases = majors.filter(|release| *release >= first).chain([last]);
    format!(" (such as {}); none after {last} does", join(releases, ", "))
}
