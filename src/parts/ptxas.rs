//! The stages that stand in for ptxas, for one target.

use super::refusal::Refusal;
use super::stand_in::{NvccStep, UNKNOWN_COST, read_json, text};
use super::{join, relocatable, split};
use crate::arch::CudaVersion;
use crate::device::fatbin::cubin_kernels;
use crate::device::ptx;
use crate::engine::graph::Step;
use crate::engine::task::Task;
use crate::error::Result;
use crate::nvcc::spills;

/// From here on ptxas can use threads.
const HAS_THREADS: CudaVersion = CudaVersion::new(12, 9);
/// A fixed number, since the cubin records it. The threads keep the machine code.
const THREADS: &str = "--split-compile=8";

/// Roughly how much PTX ptxas assembles in a millisecond.
const BYTES_PER_MILLISECOND: u64 = 400;

/// The file with each part's cost.
const COSTS: &str = "costs";

pub(super) struct Ptxas {
    nvcc: NvccStep,
    purpose: Purpose,
}

/// What a ptxas step is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Purpose {
    Cubin,
    /// To show that PTX is valid. Its cubin is not used.
    Check,
}

/// Which kind of cubin ptxas makes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Executable,
    /// For a device link.
    Relocatable,
}

impl Form {
    /// The modules that ptxas can assemble one by one, if there are several.
    fn modules(self, merged: &str) -> Option<Vec<String>> {
        match self {
            Self::Executable => split::parts(merged).filter(|parts| parts.len() > 1),
            Self::Relocatable => relocatable::modules(merged),
        }
    }

    /// The names that mean the same in all of those.
    fn common_names(self, merged: &str) -> Vec<&str> {
        match self {
            Self::Executable => split::common_names(merged),
            Self::Relocatable => relocatable::linked_names(merged),
        }
    }
}

impl Ptxas {
    pub fn new(mut nvcc: NvccStep, purpose: Purpose) -> Self {
        // A check has no output otherwise, and the last stage must be able to wait for it.
        nvcc.step.outputs = Vec::from_iter(nvcc.named_file("-o").map(String::from));
        Self { nvcc, purpose }
    }

    pub fn promises(&self) -> Vec<String> {
        self.nvcc.step.outputs.clone()
    }

    /// Refuses a module that ptxas must have whole.
    pub fn weigh_parts(&self) -> Result<Vec<Step>> {
        let (inputs, outputs) = ([self.ptx()], [self.nvcc.file(COSTS)]);
        let value = (self.purpose, self.form());
        let task = Task::with("weigh-parts", inputs, outputs, value, |&(purpose, form), files| {
            let module = text(files, 0).ok().filter(|module| split::is_merged(module));
            let module = module.ok_or(Refusal::NotMerged)?;
            let parts = if purpose == Purpose::Cubin { form.modules(&module) } else { None };
            let parts = parts.ok_or(Refusal::Inseparable)?;
            let costs = parts.iter().map(|part| part.len() as u64 / BYTES_PER_MILLISECOND);
            files.write_json(0, &Vec::from_iter(costs))
        });
        Ok(vec![self.nvcc.task(task.costing(UNKNOWN_COST))])
    }

    pub fn assemble_whole_module(&self, why: Refusal) -> Vec<Step> {
        if why == Refusal::NotMerged {
            return vec![self.nvcc.step.clone()];
        }
        let mut step = self.nvcc.on_trial(Refusal::PtxasFailed, None);
        let size = self.nvcc.folder.join(self.ptx()).metadata().map_or(0, |file| file.len());
        step.cost = size / BYTES_PER_MILLISECOND;
        step.args = match self.purpose {
            Purpose::Check => step.args,
            Purpose::Cubin if self.nvcc.release < HAS_THREADS => spills::verbose(step.args),
            Purpose::Cubin => spills::verbose_with(THREADS, step.args),
        };
        vec![step]
    }

    pub fn split_the_module(&self) -> Result<Vec<Step>> {
        let outputs = self.nvcc.files(self.costs()?.len(), "ptx");
        let task = Task::with("split-module", [self.ptx()], outputs, self.form(), |form, files| {
            let parts = form.modules(&text(files, 0)?).ok_or(Refusal::Inseparable)?;
            parts.iter().enumerate().try_for_each(|(index, part)| files.write(index, part))
        });
        Ok(vec![self.nvcc.task(task).transient()])
    }

    pub fn assemble_parts(&self) -> Result<Vec<Step>> {
        let nvcc = &self.nvcc;
        let mut steps = Vec::new();
        for (index, cost) in self.costs()?.into_iter().enumerate() {
            let mut step = nvcc.on_trial(Refusal::PtxasFailed, None);
            step.label.part = Some(index + 1);
            step.rename(&nvcc.folder, &self.ptx(), &nvcc.file(format!("{index}.ptx")));
            step.rename(&nvcc.folder, &nvcc.step.outputs[0], &nvcc.file(format!("{index}.cubin")));
            steps.push(Step { args: spills::verbose(step.args), cost, ..step });
        }
        Ok(steps)
    }

    pub fn join_cubins(&self) -> Result<Vec<Step>> {
        let inputs = [vec![self.ptx()], self.nvcc.files(self.costs()?.len(), "cubin")].concat();
        let task =
            Task::with("join-cubins", inputs, self.promises(), self.form(), |form, files| {
                let module = text(files, 0)?;
                let cubins = (1..files.inputs.len()).map(|input| files.read(input));
                let cubins = cubins.collect::<Result<Vec<_>>>()?;
                let expected = ptx::kernels(module.as_bytes());
                let has_every_kernel = |joined: &Vec<u8>| {
                    cubin_kernels(joined).is_ok_and(|kernels| {
                        kernels.iter().map(|kernel| &kernel.name).eq(&expected)
                    })
                };
                let joined = join::join(&cubins, &form.common_names(&module));
                files.write(0, joined.filter(has_every_kernel).ok_or(Refusal::NotJoinable)?)
            });
        Ok(vec![self.nvcc.task(task)])
    }

    fn form(&self) -> Form {
        let is_relocatable = self.nvcc.step.args.iter().any(|arg| arg == "--compile-only");
        if is_relocatable { Form::Relocatable } else { Form::Executable }
    }

    fn ptx(&self) -> String {
        self.nvcc.step.inputs[0].clone()
    }

    fn costs(&self) -> Result<Vec<u64>> {
        read_json(&self.nvcc.folder, &self.nvcc.file(COSTS))
    }
}
