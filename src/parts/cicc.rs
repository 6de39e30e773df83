//! The stages that stand in for cicc, for one target.
//!
//! The front end still reads the whole file once. That gives the diagnostics, the module id, the
//! host stub, and the lowered code that the parts are chosen by and checked against.

use serde::{Deserialize, Serialize};

use super::attributes::Attributes;
use super::bare::{self, Bare};
use super::code::Code;
use super::layout::{self, Layout};
use super::linkage::Linker;
use super::merge::{self, Symbols};
use super::part::{self, FIXED_ID, LAYOUT, LOWERED, NARROW_TEXT, Part, SKELETON, STUB, SUMMARY};
use super::prune::Guess;
use super::refusal::Refusal;
use super::stand_in::{NvccStep, copy, read_json, text};
use super::{check, cut, module_id};
use crate::arch::CudaVersion;
use crate::cpp::{lowered, stub, tokens};
use crate::engine::graph::Step;
use crate::engine::task::{Files, Stop, Task};
use crate::error::Result;
use crate::nvcc::lower::{ID_FILE, MAKE_ID};
use crate::sys::text::contains;

/// From here on cicc can stop after its front end.
const SYNTAX_ONLY: CudaVersion = CudaVersion::new(12, 9);

// The files that pass between the stages, beside those of `part.rs`.
const COUNT: &str = "count";
const ATTRIBUTES: &str = "attributes";

pub(super) struct Cicc {
    nvcc: NvccStep,
    /// The templates that the manifest instantiates.
    families: Vec<String>,
    /// Its output that the host code includes, if it has that.
    hosts_stub: Option<String>,
}

/// The little of a layout that planning needs. Only that is fetched when the cache has all steps.
#[derive(Serialize, Deserialize)]
struct Count {
    /// Each part's.
    weights: Vec<u64>,
    has_hidden_attributes: bool,
}

impl Cicc {
    pub fn new(nvcc: NvccStep, families: &[String], hosts_stub: Option<String>) -> Self {
        Self { nvcc, families: families.to_vec(), hosts_stub }
    }

    pub fn promises(&self) -> Vec<String> {
        self.nvcc.step.outputs.iter().cloned().chain(self.stub_for_the_host()).collect()
    }

    /// The host's stub as the front end writes it, long before the PTX is there.
    pub fn stub_for_the_host(&self) -> Option<String> {
        self.hosts_stub.as_ref().map(|_| self.nvcc.file(STUB))
    }

    /// Refuses a text that need not be compiled, or that cannot do without its lines.
    pub fn screen_the_text(&self) -> Result<Vec<Step>> {
        let own = self.nvcc.preprocessed();
        let compared = self.nvcc.step.shortcuts.iter().flat_map(|shortcut| &shortcut.when_equal);
        let lower = compared.filter(|pair| pair.0 == *own).map(|pair| pair.1.clone());
        let task = Task::new("screen-text", [own.clone()].into_iter().chain(lower), [], |files| {
            let own = text(files, 0)?;
            for lower in 1..files.inputs.len() {
                if files.read(lower)? == own.as_bytes() && !contains(&own, "__nvvm_reflect") {
                    return Err(Refusal::SameText(lower - 1).into());
                }
            }
            Ok(bare::check_lines(&own)?)
        });
        Ok(vec![self.nvcc.task(task.costing(self.nvcc.step.cost))])
    }

    pub fn share_or_compile_whole(&self, why: Refusal) -> Vec<Step> {
        let mut steps = match why {
            Refusal::SameText(index) => {
                let mut step = self.nvcc.step.clone();
                step.shortcuts = vec![step.shortcuts.swap_remove(index)];
                // What it copies may be merged from parts, so that goes into its key.
                step.inputs.push(step.shortcuts[0].from.clone());
                vec![step]
            }
            why => self.compile_whole(why),
        };
        for stub in self.hosts_stub.iter().cloned() {
            steps.push(self.nvcc.task(copy(vec![stub], vec![self.nvcc.file(STUB)])));
        }
        steps
    }

    pub fn compile_whole(&self, why: Refusal) -> Vec<Step> {
        vec![Step { shortcuts: Vec::new(), ..self.nvcc.step.clone() }.noting(why.compiled_whole())]
    }

    /// cicc on the whole file, stopped before it optimises.
    pub fn run_the_front_end(&self) -> Result<Vec<Step>> {
        let NvccStep { step: own, folder, release, .. } = &self.nvcc;
        let mut step = own.clone();
        step.label.action = "front-end";
        step.rename(folder, &own.outputs[0], &self.nvcc.file("unused"));
        part::write_c_files(&self.nvcc, &mut step, &own.outputs[0], &self.module_id());
        let stop = if *release >= SYNTAX_ONLY { "--device-syntax-only" } else { "--emit-llvm-bc" };
        step.args.insert(0, stop.into());
        step.outputs = [STUB, LOWERED].map(|name| self.nvcc.file(name)).into();
        if self.makes_module_id() {
            step.outputs.push(self.module_id());
        }
        step.shortcuts.clear();
        step.caching.portable = false;
        Ok(vec![step])
    }

    /// If no kernel reaches an edit, its outputs are as before, so every later step is in the cache.
    pub fn lay_out_parts(&self) -> Result<Vec<Step>> {
        let nvcc = &self.nvcc;
        let inputs = [nvcc.preprocessed().clone(), nvcc.file(LOWERED), nvcc.file(STUB)];
        let outputs = [SKELETON, LAYOUT, SUMMARY].map(|name| nvcc.file(name));
        let families = self.families.clone();
        let task = Task::with("lay-out-parts", inputs, outputs, families, |families, files| {
            let [source, lowered, stub] = [text(files, 0)?, text(files, 1)?, text(files, 2)?];
            let tokens = tokens::all(&lowered);
            let declarations = lowered::declarations(&tokens);
            let code = Code::new(&lowered, &declarations);
            let (skeleton, layout) =
                layout::of_file(&Bare::new(&source), &code, &stub::read(&stub), families)?;
            files.write(0, skeleton)?;
            files.write_json(1, &layout)?;
            files.write(2, check::summary_of_whole(&code)?)
        });
        Ok(vec![nvcc.task(task.costing(300)).transient()])
    }

    pub fn count_parts(&self) -> Result<Vec<Step>> {
        let nvcc = &self.nvcc;
        let task = Task::new("count-parts", [nvcc.file(LAYOUT)], [nvcc.file(COUNT)], |files| {
            let Layout { parts, has_hidden_attributes, .. } =
                read_json(files.folder, &files.inputs[0])?;
            let weights = parts.iter().map(|part| part.weight).collect();
            files.write_json(0, &Count { weights, has_hidden_attributes })
        });
        Ok(vec![nvcc.task(task.costing(nvcc.step.cost))])
    }

    pub fn cut_parts(&self) -> Result<Vec<Step>> {
        let inputs = [SKELETON, LAYOUT].map(|name| self.nvcc.file(name));
        let outputs = [vec![self.nvcc.file(FIXED_ID)], self.each_part(NARROW_TEXT)?].concat();
        let task = Task::new("cut-parts", inputs, outputs, |files| {
            files.write(0, module_id::FIXED)?;
            let layout: Layout = read_json(files.folder, &files.inputs[1])?;
            let texts = cut::texts(&text(files, 0)?, &layout, &layout.parts, Guess::Narrow);
            (1..).zip(texts).try_for_each(|(output, text)| files.write(output, text))
        });
        Ok(vec![self.nvcc.task(task.costing(200))])
    }

    pub fn compile_and_check_parts(&self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for (index, weight) in self.count()?.weights.into_iter().enumerate() {
            let part = Part { nvcc: self.nvcc.clone(), module_id: self.module_id(), index, weight };
            steps.extend(part.steps()?);
        }
        Ok(steps)
    }

    /// cicc on the whole file without its device bodies, if lowered code does not show enough.
    pub fn compile_attributes(&self) -> Result<Vec<Step>> {
        if !self.count()?.has_hidden_attributes {
            return Ok(Vec::new());
        }
        let stem = self.nvcc.file(ATTRIBUTES);
        let source = self.nvcc.preprocessed().clone();
        let blank = Task::new("blank-bodies", [source], [format!("{stem}.ii")], |files| {
            files.write(0, Bare::new(&text(files, 0)?).without_device_bodies())
        });
        // The parts and the front end have the warnings of the real bodies.
        let mut step = part::cicc_on_text(&self.nvcc, &stem, self.module_id(), |_| true);
        step.label.action = "kernel-attributes";
        Ok(vec![self.nvcc.task(blank).transient(), step])
    }

    /// Makes all of cicc's outputs: the merged PTX, and copies of the front end's other files.
    pub fn merge_parts(&self) -> Result<Vec<Step>> {
        let nvcc = &self.nvcc;
        let has_attributes = self.count()?.has_hidden_attributes;
        let mut inputs = vec![nvcc.file(STUB), self.module_id(), nvcc.file(SUMMARY)];
        inputs.extend(has_attributes.then(|| nvcc.file(format!("{ATTRIBUTES}.ptx"))));
        inputs.extend([self.each_part(SUMMARY)?, self.each_part("ptx")?].concat());
        let is_id = |output: &String| Some(output.as_str()) == nvcc.named_file(ID_FILE);
        let copied =
            Vec::from_iter(nvcc.step.outputs[1..].iter().map(|file| usize::from(is_id(file))));

        let (outputs, value) = (nvcc.step.outputs.clone(), (has_attributes, copied));
        let task = Task::with("merge-parts", inputs, outputs, value, |value, files| {
            let (has_attributes, copied) = value;
            files.write(0, merged(files, *has_attributes)?)?;
            (1..)
                .zip(copied)
                .try_for_each(|(output, &input)| files.write(output, files.read(input)?))
        });
        Ok(vec![nvcc.task(task.costing(200))])
    }

    fn count(&self) -> Result<Count> {
        read_json(&self.nvcc.folder, &self.nvcc.file(COUNT))
    }

    fn each_part(&self, extension: &str) -> Result<Vec<String>> {
        Ok(self.nvcc.files(self.count()?.weights.len(), extension))
    }

    fn makes_module_id(&self) -> bool {
        self.nvcc.step.args.iter().any(|arg| arg == MAKE_ID)
    }

    /// The file with the whole file's module id, which the names of internal symbols hold.
    fn module_id(&self) -> String {
        match self.nvcc.named_file(ID_FILE) {
            Some(given) if !self.makes_module_id() => given.to_owned(),
            _ => self.nvcc.file("module-id"),
        }
    }
}

/// The parts' PTX as one module. The inputs are those that `merge_parts` lists.
fn merged(files: &Files<'_>, has_attributes: bool) -> Result<String, Stop> {
    let texts = (0..files.inputs.len()).map(|input| text(files, input));
    let texts = texts.collect::<Result<Vec<_>, _>>()?;
    let (whole, parts) = texts.split_at(3 + usize::from(has_attributes));
    let (stub, summary, attributes) = (&whole[0], &whole[2], whole.get(3));
    let (summaries, modules) = parts.split_at(parts.len() / 2);

    let attributes = attributes.map_or(Attributes::Shown, |ptx| Attributes::read(ptx));
    let linker = Linker::new(summary, summaries);
    Ok(merge::merge(modules, &Symbols::of(stub::read(stub)), &attributes, linker)?)
}
