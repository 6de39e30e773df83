//! Takes the steps that parts stand in for out of a compile.
//!
//! The stand-ins for cicc and ptxas write under names of their own, and the last stage gives the
//! results nvcc's names. So no other step can read a result that may yet be given up.

use super::cicc::Cicc;
use super::host::Host;
use super::ptxas::{Ptxas, Purpose};
use super::refusal::Refusal;
use super::stand_in::{NvccStep, copy};
use crate::engine::cause::Cause;
use crate::engine::graph::Step;
use crate::error::Result;
use crate::nvcc::compile::Compile;
use crate::nvcc::steps::{StepTemplate, Tool, ToolSteps};
use crate::sys::digest::Digest;

/// With these options of cicc, a kernel's code depends on the whole file, or on its lines. Each has
/// the name that users know it by.
const WHOLE_OPTIONS: [(&str, &str); 6] = [
    ("-olto", "lto"),
    ("-g", "device-debug"),
    ("-generate-line-info", "lineinfo"),
    ("--emit-optix-ir", "--optix-ir"),
    ("-split-compile", "split-compile"),
    ("--keep-device-functions", "--keep-device-functions"),
];

pub(super) struct Replaced {
    pub ciccs: Vec<Cicc>,
    pub ptxases: Vec<Ptxas>,
    pub results: Results,
    pub host: Option<Host>,
}

/// The device code of all targets.
pub(super) struct Results {
    /// nvcc's own cicc and ptxas steps.
    steps: ToolSteps,
    /// Those of their outputs that the rest of the compile needs.
    wanted: Vec<String>,
    /// The cubins that the stand-ins make, which ptxas may refuse.
    cubins: Vec<String>,
    template: StepTemplate,
}

impl Replaced {
    /// `None` if the file has no device code, or if parts cannot even be tried. The reason is then
    /// noted on its steps.
    pub fn take_from(compile: &mut Compile, families: &[String]) -> Option<Self> {
        if let Some(why) = obstacle(&compile.steps) {
            note_whole(&mut compile.steps, &why);
            return None;
        }
        let is_for_device =
            |tool: Tool| matches!(tool, Tool::Cicc | Tool::CiccAfterTwin | Tool::Ptxas);
        let Compile { steps, template, folder, release, products } = compile;
        let own = Vec::from_iter(steps.extract_if(.., |(tool, _)| is_for_device(*tool)));
        if own.is_empty() {
            return None;
        }
        let outputs = Vec::from_iter(own.iter().flat_map(|(_, step)| step.outputs.clone()));
        let is_wanted = |file: &&String| {
            products.contains(file) || steps.iter().any(|(_, step)| step.inputs.contains(file))
        };
        let wanted = outputs.iter().filter(is_wanted).cloned().collect();
        let wrap = |step: Step| NvccStep {
            step,
            template: template.clone(),
            folder: folder.clone(),
            release: *release,
        };

        let stub = Host::stub(steps).map(trial_name);
        let mut ciccs = Vec::new();
        let mut ptxases = Vec::new();
        for (tool, mut step) in own.clone() {
            for file in &outputs {
                step.rename(folder, file, &trial_name(file));
            }
            if tool == Tool::Ptxas {
                let purpose = if step.outputs.is_empty() { Purpose::Check } else { Purpose::Cubin };
                ptxases.push(Ptxas::new(wrap(step), purpose));
                continue;
            }
            // It may copy merged PTX from another step, which a plain build must never find.
            step.depends_on.facts.push((Cause::CommandLine, Digest::of("in parts")));
            if tool == Tool::CiccAfterTwin {
                steps.push((tool, step));
            } else {
                let hosts_stub = stub.clone().filter(|stub| step.outputs.contains(stub));
                ciccs.push(Cicc::new(wrap(step), families, hosts_stub));
            }
        }
        let stub = ciccs.iter().find_map(Cicc::stub_for_the_host).or(stub);
        let host = stub.and_then(|stub| Host::take_from(steps, stub, wrap));
        let cubins = ptxases.iter().flat_map(Ptxas::promises).collect();
        let results = Results { steps: own, wanted, cubins, template: template.clone() };
        Some(Self { ciccs, ptxases, results, host })
    }
}

impl Results {
    pub fn give_nvccs_names(&self) -> Result<Vec<Step>> {
        let files = self.wanted.iter().map(|file| trial_name(file));
        let task = copy(files.chain(self.cubins.clone()).collect(), self.wanted.clone());
        // The cache has the same content from the steps that made it.
        Ok(vec![self.template.task(task, None).quiet().transient()])
    }

    /// Other targets may have copied the PTX that ptxas refused. An error in the source is then
    /// reported as in a plain build.
    pub fn compile_every_target_whole(&self, why: Refusal) -> Vec<Step> {
        let mut steps = self.steps.clone();
        note_whole(&mut steps, &why);
        steps.into_iter().map(|(_, step)| step).collect()
    }
}

/// What the stand-ins call one of nvcc's files. It keeps the folder and the extension.
fn trial_name(file: &str) -> String {
    let (folder, name) = file.split_at(file.rfind('/').map_or(0, |slash| slash + 1));
    format!("{folder}parts~{name}")
}

/// Why parts cannot even be tried.
fn obstacle(steps: &[(Tool, Step)]) -> Option<Refusal> {
    let of =
        |wanted: Tool| steps.iter().filter(move |entry| entry.0 == wanted).map(|entry| &entry.1);
    if of(Tool::Nvcc).next().is_some() {
        return Some(Refusal::PlainNvcc);
    }
    for cicc in of(Tool::Cicc) {
        let options = Vec::from_iter(cicc.args.iter().filter_map(|arg| arg.split('=').next()));
        if let Some((_, name)) = WHOLE_OPTIONS.iter().find(|(option, _)| options.contains(option)) {
            return Some(Refusal::Setting((*name).to_owned()));
        }
    }
    // A twin's PTX is copied by the step that it runs ahead of.
    let is_twin = |cicc: &Step| {
        let mut copies = of(Tool::CiccAfterTwin).flat_map(|other| &other.shortcuts);
        copies.any(|shortcut| cicc.outputs.contains(&shortcut.from))
    };
    let is_assembled =
        |cicc: &Step| of(Tool::Ptxas).any(|ptxas| ptxas.inputs.contains(&cicc.outputs[0]));
    let mut ciccs = of(Tool::Cicc).chain(of(Tool::CiccAfterTwin));
    if !ciccs.all(|cicc| is_twin(cicc) || is_assembled(cicc)) {
        return Some(Refusal::UncheckedPtx);
    }
    of(Tool::Ptxas).any(|ptxas| ptxas.outputs.len() > 1).then_some(Refusal::PtxasWritesMore)
}

fn note_whole(steps: &mut [(Tool, Step)], why: &Refusal) {
    for (tool, step) in steps {
        if matches!(tool, Tool::Cicc | Tool::CiccAfterTwin | Tool::Nvcc) {
            step.report.note = Some(why.compiled_whole());
        }
    }
}
