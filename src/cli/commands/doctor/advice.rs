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
    let mut chips = Vec::new();
    for gpu in gpus {
        let capability = gpu.capability();
        let Some(chip) = tables::chip(capability) else {
            findings.note(format!("{gpu} is newer than these tables"));
            continue;
        };
        let drivers = drivers(chip);
        findings.ok(format!(
            "{gpu} is {}, compute capability {capability}. That number describes the chip, and is \
             not a CUDA version.\n{} build for it{drivers}",
            chip.generation,
            span(chip.first_toolkit, chip.last_toolkit),
        ));
        chips.push(chip);
    }
    let Some(first) = chips.iter().map(|chip| chip.first_toolkit).max() else { return };
    let last = chips.iter().filter_map(|chip| chip.last_toolkit).min();
    if let Some(last) = last.filter(|&last| last < first) {
        let fix = format!(
            "build twice, or build with CUDA {last} and let the newer GPUs compile its PTX"
        );
        return findings.problem(
            format!(
                "no toolkit makes cubins for all of them: one needs {first}, and one was dropped \
                 after {last}"
            ),
            fix,
        );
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
        let fix = if let Some(jetpack) = JetPack::last_for(gpu.capability()) {
            jetpack.advice().to_owned()
        } else if suited < OLDEST {
            format!("use the nvcc of CUDA {suited} directly; gpu-build needs {OLDEST} or later")
        } else {
            format!(
                "run `cargo gpu-build toolkit install {suited}`, and set `toolkit = \"~{suited}\"`"
            )
        };
        findings.problem(format!("CUDA {} makes no cubin for {gpu}", toolkit.release()), fix);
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
