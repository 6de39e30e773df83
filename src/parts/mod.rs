//! `incremental`: replaces a file's steps with ones that an edit repeats only if it reaches them.
//!
//! `compile.rs` stands in for cicc: it has `layout.rs` choose the parts, `cut.rs` write their texts
//! and `merge.rs` put their PTX together. `assemble.rs` stands in for ptxas, and `host/` for the
//! host's front end and compiler.
//!
//! Parts are only ever a trial. If the compiler reads one differently from the whole file
//! (`check.rs`), or if a later step refuses the result, nvcc's own steps run after all.

mod accept;
mod aliases;
mod assemble;
mod attributes;
mod bare;
mod bodies;
mod check;
mod code;
mod compile;
mod cut;
mod directives;
mod host;
mod instances;
mod join;
mod layout;
mod merge;
mod original;
mod partition;
mod places;
mod prune;
mod split;
mod weight;

use self::assemble::Purpose;
use self::host::Host;
use self::original::{Original, followed, read_text};
use crate::arch::CudaVersion;
use crate::engine::cause::Cause;
use crate::engine::graph::{Folder, Graph, Step, Task};
use crate::error::Result;
use crate::nvcc::compile::Compile;
use crate::nvcc::dryrun::value;
use crate::nvcc::spills;
use crate::nvcc::steps::{StepTemplate, Tool, ToolSteps};
use crate::sys::digest::Digest;

/// With these options of cicc, a kernel's code depends on the whole file, or on its lines.
const WHOLE_OPTIONS: [(&str, &str); 7] = [
    ("--device-c", "it is compiled separately (`rdc`)"),
    ("-olto", "it has `lto`"),
    ("-g", "it has debug information"),
    ("-generate-line-info", "it has `lineinfo`"),
    ("--emit-optix-ir", "it is for OptiX"),
    ("-split-compile", "it has `split-compile`"),
    ("--keep-device-functions", "it has `keep-device-functions`"),
];

/// Says why the parts were given up, or is empty. Until it exists, no PTX or cubin is final.
const REVIEW: &str = "parts-review";

/// The cost of work whose length is not known yet. A source's size says little: one line may
/// instantiate hundreds of kernels. Such work is taken to be long, so all that leads to it goes
/// first, and steps of known length fill the end of the build.
const UNKNOWN_COST: u64 = 600_000;

/// The graph that makes what nvcc's own steps make, in parts where that is safe. `families` are
/// the templates that the manifest instantiates, with their namespaces.
pub(crate) fn graph(compile: Compile, families: &[String]) -> Graph {
    let Compile { folder, products, steps, template, release } = compile;
    let steps = replace(steps, &template, &folder, release, families);
    Graph { folder, given: Vec::new(), steps, products }
}

fn replace(
    mut steps: ToolSteps,
    template: &StepTemplate,
    folder: &Folder,
    release: CudaVersion,
    families: &[String],
) -> Vec<Step> {
    if let Some(why) = obstacle(&steps) {
        note_whole(&mut steps, why);
        return spills::measure_all(steps, template, release);
    }
    let is_replaced = |(tool, _): &&(Tool, Step)| matches!(tool, Tool::Cicc | Tool::Ptxas);
    let replaced = Vec::from_iter(steps.iter().filter(is_replaced).cloned());
    if replaced.is_empty() {
        return spills::measure_all(steps, template, release);
    }

    let original = |step: Step| Original { step, template: template.clone(), release };
    let host = Host::take_from(&mut steps, original, folder);
    let mut stub = host.as_ref().map(|host| host.stub().to_owned());
    let mut trial = Vec::new();
    let mut cubins = Vec::new();
    let mut readers = Vec::new();
    for (tool, mut step) in steps {
        match tool {
            Tool::Cicc => {
                // It may copy merged PTX from another step, which a plain build must never find.
                step.facts.push((Cause::CommandLine, Digest::of("in parts")));
                // A quiet one only copies what its twin made (see `passes.rs`).
                if step.quiet {
                    trial.push(step);
                    continue;
                }
                let cicc = original(step);
                let own_stub = stub.take_if(|stub| cicc.step.outputs.contains(stub));
                if own_stub.is_some() {
                    stub = Some(compile::early_stub(&cicc));
                }
                trial.push(compile::first_step(&cicc, own_stub, families));
            }
            Tool::Ptxas => {
                let purpose = if step.outputs.is_empty() { Purpose::Check } else { Purpose::Cubin };
                step.outputs = Vec::from_iter(cubin_of(&step, folder));
                cubins.extend_from_slice(&step.outputs);
                trial.push(assemble::first_step(&original(step), purpose));
            }
            Tool::Fatbinary | Tool::HostCompiler | Tool::ListKernels => {
                step.inputs.push(REVIEW.into());
                readers.push(step);
            }
            _ => trial.push(step),
        }
    }
    let mut review = review(cubins, replaced, template, release);
    if let Some((host, stub)) = host.zip(stub) {
        // The review may have the stub made anew, so it waits until that has been read.
        review.inputs.push(host.bare_stub());
        trial.extend(host.first_steps(stub, folder));
    }
    trial.push(review);
    trial.extend(readers);
    trial
}

/// Why parts cannot even be tried.
fn obstacle(steps: &[(Tool, Step)]) -> Option<&'static str> {
    let of =
        |wanted: Tool| steps.iter().filter(move |entry| entry.0 == wanted).map(|entry| &entry.1);
    if of(Tool::Nvcc).next().is_some() {
        return Some("plain nvcc compiles it");
    }
    for cicc in of(Tool::Cicc) {
        let options = Vec::from_iter(cicc.args.iter().filter_map(|arg| arg.split('=').next()));
        if let Some((_, why)) = WHOLE_OPTIONS.iter().find(|(option, _)| options.contains(option)) {
            return Some(why);
        }
    }
    // A twin's PTX is copied by the step that it runs ahead of.
    let is_twin = |cicc: &Step| {
        let mut copiers = of(Tool::Cicc).filter(|other| other.quiet).flat_map(|s| &s.shortcuts);
        copiers.any(|shortcut| cicc.outputs.contains(&shortcut.from))
    };
    let is_assembled =
        |cicc: &Step| of(Tool::Ptxas).any(|ptxas| ptxas.inputs.contains(&cicc.outputs[0]));
    if !of(Tool::Cicc).all(|cicc| is_twin(cicc) || is_assembled(cicc)) {
        return Some("no ptxas would check its merged PTX (`check-ptx`)");
    }
    if of(Tool::Ptxas).any(|ptxas| ptxas.outputs.len() > 1) {
        return Some("ptxas writes more than a cubin");
    }
    None
}

fn note_whole(steps: &mut [(Tool, Step)], why: &str) {
    for (tool, step) in steps {
        if matches!(tool, Tool::Cicc | Tool::Nvcc) {
            step.note = Some(compiled_whole(why));
        }
    }
}

fn compiled_whole(why: &str) -> String {
    format!("it is compiled whole, since {why}")
}

/// The cubin that ptxas writes, which is not among its outputs if it only checks the PTX.
fn cubin_of(ptxas: &Step, folder: &Folder) -> Option<String> {
    Some(value(&ptxas.args, "-o")?.strip_prefix(&folder.arg(""))?.to_owned())
}

/// The step that looks at every cubin. If ptxas refused a merged module, the `replaced` steps run
/// for all targets, since they may have copied its PTX. An error in the source is then reported
/// by them, as in a plain build.
fn review(
    cubins: Vec<String>,
    replaced: ToolSteps,
    template: &StepTemplate,
    release: CudaVersion,
) -> Step {
    let step = Step { quiet: true, ..template.task(Review { cubins }, None) };
    let template = template.clone();
    followed(step, Vec::new(), move |folder| {
        let why = read_text(folder, REVIEW)?;
        if why.is_empty() {
            return Ok(Vec::new());
        }
        let mut steps = replaced.clone();
        note_whole(&mut steps, &why);
        Ok(spills::measure_all(steps, &template, release))
    })
}

#[derive(Debug)]
struct Review {
    cubins: Vec<String>,
}

impl Task for Review {
    fn name(&self) -> &'static str {
        "review-parts"
    }

    fn inputs(&self) -> Vec<String> {
        self.cubins.clone()
    }

    fn outputs(&self) -> Vec<String> {
        vec![REVIEW.into()]
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let mut why = "";
        for cubin in &self.cubins {
            if folder.read(cubin)?.is_empty() {
                why = "ptxas refused its merged parts";
            }
        }
        folder.write(REVIEW, why)?;
        Ok(String::new())
    }
}
