//! The steps that stand in for ptxas: on each piece of a merged module, or else on all of it.

use super::original::{Fallible, Original, read_json, read_text};
use super::{REVIEW, UNKNOWN_COST, join, split};
use crate::arch::CudaVersion;
use crate::device::fatbin::cubin_kernels;
use crate::device::ptx;
use crate::engine::graph::{Folder, Step, Task};
use crate::error::Result;
use crate::nvcc::spills;

/// From here on ptxas can use threads.
const HAS_THREADS: CudaVersion = CudaVersion::new(12, 9);
/// A fixed number, since the cubin records it.
const THREADS: &str = "--split-compile=8";

/// Roughly how much PTX ptxas assembles in a millisecond.
const BYTES_PER_MILLISECOND: u64 = 400;

/// What a ptxas step is for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Cubin,
    /// To show that PTX is valid. Its cubin is not used.
    Check,
}

/// The first step in place of `ptxas`. It plans the others.
pub(super) fn first_step(ptxas: &Original, purpose: Purpose) -> Step {
    let weigh = WeighPieces { ptx: ptxas.step.inputs[0].clone(), costs: ptxas.file("costs") };
    let step = Step { cost: UNKNOWN_COST, ..ptxas.task(weigh) };
    ptxas.then(step, move |ptxas, folder| {
        let costs: Vec<u64> = read_json(folder, &ptxas.file("costs"))?;
        let cost = costs.iter().sum();
        Ok(match (costs.len(), purpose) {
            (0, Purpose::Check) => vec![ptxas.step.clone()],
            (_, Purpose::Check) => vec![Step { may_fail: true, cost, ..ptxas.step.clone() }],
            (0, Purpose::Cubin) => as_nvcc_does(ptxas),
            (1, Purpose::Cubin) => vec![on_whole_module(ptxas, cost)],
            (_, Purpose::Cubin) => in_pieces(ptxas, &costs, folder),
        })
    })
}

/// For PTX that was not made in parts.
fn as_nvcc_does(ptxas: &Original) -> Vec<Step> {
    let mut steps = spills::measured(ptxas.step.clone(), &ptxas.template, ptxas.release);
    // The review may have the cubin made anew, so its readers wait for that.
    for reader in &mut steps[1..] {
        reader.inputs.push(REVIEW.into());
    }
    steps
}

/// ptxas on all of a merged module. If it refuses that, the cubin is empty.
fn on_whole_module(ptxas: &Original, cost: u64) -> Step {
    let mut args = ptxas.step.args.clone();
    if ptxas.release >= HAS_THREADS {
        // Its threads keep the machine code.
        args.insert(0, THREADS.to_owned());
    }
    Step { args: spills::verbose(args), may_fail: true, cost, ..ptxas.step.clone() }
}

fn in_pieces(ptxas: &Original, costs: &[u64], folder: &Folder) -> Vec<Step> {
    let ptx = &ptxas.step.inputs[0];
    let texts = ptxas.files(costs.len(), "ptx");
    let cubins = ptxas.files(costs.len(), "cubin");
    let cut = CutPieces { ptx: ptx.clone(), pieces: texts.clone() };
    let mut steps = vec![Step { transient: true, ..ptxas.task(cut) }];
    for (index, (text, cubin)) in texts.iter().zip(&cubins).enumerate() {
        let mut step = ptxas.part(index, costs[index]);
        folder.rename_in(&mut step.args, ptx, text);
        folder.rename_in(&mut step.args, &ptxas.step.outputs[0], cubin);
        step.args = spills::verbose(step.args);
        step.inputs = vec![text.clone()];
        step.outputs = vec![cubin.clone()];
        steps.push(step);
    }
    let joined = ptxas.result_or_refusal("joined");
    let task = JoinCubins { ptx: ptx.clone(), cubins, joined: joined.clone() };
    let cost = costs.iter().sum();
    steps.push(ptxas.then(ptxas.task(task), move |ptxas, folder| {
        Ok(match joined.read_refusal(folder)? {
            Some(_) => vec![on_whole_module(ptxas, cost)],
            None => vec![ptxas.adopt(vec![joined.result.clone()])],
        })
    }));
    steps
}

#[derive(Debug)]
struct WeighPieces {
    ptx: String,
    /// Gets the cost of each piece that ptxas can be given the PTX in: none if it was not merged
    /// from parts.
    costs: String,
}

impl Task for WeighPieces {
    fn name(&self) -> &'static str {
        "weigh-pieces"
    }

    fn inputs(&self) -> Vec<String> {
        vec![self.ptx.clone()]
    }

    fn outputs(&self) -> Vec<String> {
        vec![self.costs.clone()]
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let text = read_text(folder, &self.ptx)?;
        let pieces = if split::is_merged(&text) {
            split::parts(&text).filter(|pieces| !pieces.is_empty()).unwrap_or_else(|| vec![text])
        } else {
            Vec::new()
        };
        let costs = pieces.iter().map(|piece| piece.len() as u64 / BYTES_PER_MILLISECOND);
        folder.write_json(&self.costs, &Vec::from_iter(costs))?;
        Ok(String::new())
    }
}

#[derive(Debug)]
struct CutPieces {
    ptx: String,
    pieces: Vec<String>,
}

impl Task for CutPieces {
    fn name(&self) -> &'static str {
        "cut-pieces"
    }

    fn inputs(&self) -> Vec<String> {
        vec![self.ptx.clone()]
    }

    fn outputs(&self) -> Vec<String> {
        self.pieces.clone()
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let pieces = split::parts(&read_text(folder, &self.ptx)?).unwrap_or_default();
        for (file, piece) in self.pieces.iter().zip(pieces) {
            folder.write(file, piece)?;
        }
        Ok(String::new())
    }
}

#[derive(Debug)]
struct JoinCubins {
    /// The merged module, whose kernels the result must have.
    ptx: String,
    cubins: Vec<String>,
    joined: Fallible,
}

impl Task for JoinCubins {
    fn name(&self) -> &'static str {
        "join-cubins"
    }

    fn inputs(&self) -> Vec<String> {
        [&self.ptx].into_iter().chain(&self.cubins).cloned().collect()
    }

    fn outputs(&self) -> Vec<String> {
        self.joined.files()
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let merged = read_text(folder, &self.ptx)?;
        let expected = ptx::kernels(merged.as_bytes());
        let cubins =
            self.cubins.iter().map(|file| folder.read(file)).collect::<Result<Vec<_>>>()?;
        let has_every_kernel = |joined: &Vec<u8>| {
            cubin_kernels(joined)
                .is_ok_and(|kernels| kernels.iter().map(|kernel| &kernel.name).eq(&expected))
        };
        let joined =
            join::join(&cubins, &split::common_variables(&merged)).filter(has_every_kernel);
        self.joined.write(folder, joined.ok_or("its cubins cannot be joined".into()))?;
        Ok(String::new())
    }
}
