//! The steps that stand in for cicc: plan, cut, compile each part, compare and merge.
//!
//! The front end still reads the whole file once. That gives the diagnostics, the module id, the
//! host stub, and the lowered code that the parts are held against.

use super::cut::{Cut, Decision, Plan, read_json};
use super::merge::{self, Symbols};
use super::original::{Fallible, Original, read_text};
use super::{compiled_whole, judge};
use crate::arch::CudaVersion;
use crate::cpp::stub;
use crate::engine::graph::{Folder, Step, Task};
use crate::error::Result;
use crate::logic;
use crate::nvcc::diagnostics;
use crate::nvcc::dryrun::value;
use crate::nvcc::lower::{ID_FILE, MAKE_ID};
use crate::sys::digest::Digest;

/// From here on cicc can stop after its front end.
const SYNTAX_ONLY: CudaVersion = CudaVersion::new(12, 9);

/// cicc's options for the C that it writes: for the host, the host's stub, and lowered code.
const HOST_FILE: &str = "--gen_c_file_name";
const STUB_FILE: &str = "--stub_file_name";
const LOWERED_FILE: &str = "--gen_device_file_name";

/// The first step in place of `cicc`. It plans the others.
pub(super) fn first_step(cicc: &Original) -> Step {
    let text = preprocessed(cicc);
    let compared = cicc.step.shortcuts.iter().flat_map(|shortcut| &shortcut.when_equal);
    let plan = Plan {
        text: text.clone(),
        lower_texts: compared.filter(|(own, _)| own == text).map(|pair| pair.1.clone()).collect(),
        decision: cicc.file("decision"),
        blanks: cicc.file("blanks"),
    };
    cicc.then(Step { cost: cicc.step.cost, ..cicc.task(plan) }, carry_out)
}

fn preprocessed(cicc: &Original) -> &String {
    let inputs = &cicc.step.inputs;
    inputs.iter().find(|file| file.ends_with(".ii")).unwrap_or(&inputs[0])
}

fn carry_out(cicc: &Original, folder: &Folder) -> Result<Vec<Step>> {
    Ok(match read_json(folder, &cicc.file("decision"))? {
        Decision::Shared(index) => {
            let shortcut = cicc.step.shortcuts[index].clone();
            let mut step = cicc.step.clone();
            // What it copies may be merged from parts, so that goes into its key.
            step.inputs.push(shortcut.from.clone());
            step.shortcuts = vec![shortcut];
            vec![step]
        }
        Decision::Whole(why) => whole(cicc, &why),
        Decision::Parts(count) => in_parts(cicc, count, folder),
    })
}

/// nvcc's own step, with the reason.
fn whole(cicc: &Original, why: &str) -> Vec<Step> {
    vec![Step { note: Some(compiled_whole(why)), shortcuts: Vec::new(), ..cicc.step.clone() }]
}

fn in_parts(cicc: &Original, count: usize, folder: &Folder) -> Vec<Step> {
    let texts = cicc.files(count, "ii");
    let cut =
        Cut { text: preprocessed(cicc).clone(), blanks: cicc.file("blanks"), parts: texts.clone() };
    let mut steps = vec![Step { transient: true, ..cicc.task(cut) }];

    let module_id = module_id(cicc, folder);
    let mut merge = Merge {
        stub: cicc.file("stub.c"),
        whole: cicc.file("summary"),
        parts: Vec::new(),
        merged: cicc.result_or_refusal("merged"),
    };
    steps.push(front_end(cicc, &module_id, folder));
    let summarise = SummariseWhole { lowered: cicc.file("gpu"), summary: merge.whole.clone() };
    steps.push(cicc.task(summarise));

    for (index, text) in texts.into_iter().enumerate() {
        let ptx = cicc.file(format!("{index}.ptx"));
        let lowered = cicc.file(format!("{index}.gpu"));
        let summary = cicc.result_or_refusal(&format!("{index}.summary"));
        let mut step = cicc.part(index, count);
        folder.rename_in(&mut step.args, preprocessed(cicc), &text);
        folder.rename_in(&mut step.args, &cicc.step.outputs[0], &ptx);
        write_c_files(&mut step.args, &cicc.file(index), folder);
        set(&mut step.args, ID_FILE, folder.arg(&module_id));
        // Leaving code out causes warnings of its own, which must not be errors.
        step.args.retain(|arg| arg != MAKE_ID && arg != "--promote_warnings");
        step.inputs = vec![text, module_id.clone()];
        step.outputs = vec![ptx.clone(), lowered.clone()];
        step.accepts_log = Some(diagnostics::are_all_early);
        steps.push(step);
        steps.push(cicc.task(SummarisePart { lowered, summary: summary.clone() }));
        merge.parts.push(CompiledPart { ptx, summary });
    }

    let merged = merge.merged.clone();
    let results = results(cicc, &merged.result, &module_id, folder);
    steps.push(cicc.then(cicc.task(merge), move |cicc, folder| {
        Ok(match merged.read_refusal(folder)? {
            Some(why) => whole(cicc, &why),
            None => vec![cicc.adopt(results.clone())],
        })
    }));
    steps
}

/// The file of the folder that an option of nvcc's own step names.
fn named_file<'a>(cicc: &'a Original, option: &'a str, folder: &Folder) -> Option<&'a str> {
    value(&cicc.step.args, option)?.strip_prefix(&folder.arg(""))
}

fn makes_module_id(cicc: &Original) -> bool {
    cicc.step.args.iter().any(|arg| arg == MAKE_ID)
}

/// The file with the whole file's module id, which the names of internal symbols hold.
fn module_id(cicc: &Original, folder: &Folder) -> String {
    match named_file(cicc, ID_FILE, folder) {
        Some(given) if !makes_module_id(cicc) => given.to_owned(),
        _ => cicc.file("module-id"),
    }
}

/// cicc on the whole file, stopped before it optimises.
fn front_end(cicc: &Original, module_id: &str, folder: &Folder) -> Step {
    let mut step = cicc.step.clone();
    step.label.action = "front-end";
    folder.rename_in(&mut step.args, &cicc.step.outputs[0], &cicc.file("unused"));
    write_c_files(&mut step.args, &cicc.step.outputs[0], folder);
    set(&mut step.args, ID_FILE, folder.arg(module_id));
    let stop = if cicc.release >= SYNTAX_ONLY { "--device-syntax-only" } else { "--emit-llvm-bc" };
    step.args.insert(0, stop.into());
    step.outputs = vec![cicc.file("stub.c"), cicc.file("gpu")];
    if makes_module_id(cicc) {
        step.outputs.push(module_id.to_owned());
    }
    step.shortcuts.clear();
    step.portable = false;
    step
}

/// What takes the place of each of nvcc's own outputs.
fn results(cicc: &Original, merged: &str, module_id: &str, folder: &Folder) -> Vec<String> {
    let result = |output: &String| {
        if Some(output.as_str()) == named_file(cicc, ID_FILE, folder) {
            module_id.to_owned()
        } else if Some(output.as_str()) == named_file(cicc, STUB_FILE, folder) {
            cicc.file("stub.c")
        } else {
            merged.to_owned()
        }
    };
    cicc.step.outputs.iter().map(result).collect()
}

/// Has cicc write `STEM.c`, `STEM.stub.c` and `STEM.gpu`. It writes all of them or none.
fn write_c_files(args: &mut Vec<String>, stem: &str, folder: &Folder) {
    for (option, extension) in [(HOST_FILE, "c"), (STUB_FILE, "stub.c"), (LOWERED_FILE, "gpu")] {
        set(args, option, folder.arg(&format!("{stem}.{extension}")));
    }
}

/// Gives an option its value, adding it in front if it is not there.
fn set(args: &mut Vec<String>, option: &str, value: String) {
    match args.iter().position(|arg| arg == option).filter(|at| at + 1 < args.len()) {
        Some(at) => args[at + 1] = value,
        None => _ = args.splice(0..0, [option.to_owned(), value]),
    }
}

#[derive(Debug)]
struct SummariseWhole {
    lowered: String,
    summary: String,
}

impl Task for SummariseWhole {
    fn name(&self) -> &'static str {
        "summarise"
    }

    fn cost(&self) -> u64 {
        100
    }

    fn inputs(&self) -> Vec<String> {
        vec![self.lowered.clone()]
    }

    fn outputs(&self) -> Vec<String> {
        vec![self.summary.clone()]
    }

    fn key(&self) -> Digest {
        *logic::OF_PARTS
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        folder.write(&self.summary, judge::summary_of_whole(&read_text(folder, &self.lowered)?))?;
        Ok(String::new())
    }
}

#[derive(Debug)]
struct SummarisePart {
    lowered: String,
    summary: Fallible,
}

impl Task for SummarisePart {
    fn name(&self) -> &'static str {
        "summarise"
    }

    fn cost(&self) -> u64 {
        100
    }

    fn inputs(&self) -> Vec<String> {
        vec![self.lowered.clone()]
    }

    fn outputs(&self) -> Vec<String> {
        self.summary.files()
    }

    fn key(&self) -> Digest {
        *logic::OF_PARTS
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let lowered = read_text(folder, &self.lowered)?;
        let summary = if lowered.is_empty() {
            Err("a part has an error, or a warning that needs its true line".into())
        } else {
            judge::summary_of_part(&lowered)
        };
        self.summary.write(folder, summary)?;
        Ok(String::new())
    }
}

#[derive(Debug)]
struct CompiledPart {
    ptx: String,
    summary: Fallible,
}

/// Merges the parts' PTX, if each part means what the whole file does.
#[derive(Debug)]
struct Merge {
    /// The whole file's host stub, which lists the symbols that it must have.
    stub: String,
    /// The whole file's summary.
    whole: String,
    parts: Vec<CompiledPart>,
    merged: Fallible,
}

impl Merge {
    /// The inner `Err` is why the file must be compiled whole.
    fn attempt(&self, folder: &Folder) -> Result<Result<String, String>> {
        let mut summaries = Vec::new();
        let mut texts = Vec::new();
        for part in &self.parts {
            if let Some(why) = part.summary.read_refusal(folder)? {
                return Ok(Err(why));
            }
            summaries.push(read_text(folder, &part.summary.result)?);
            texts.push(read_text(folder, &part.ptx)?);
        }
        let whole = read_text(folder, &self.whole)?;
        if let Some((index, name)) = judge::first_difference(&whole, &summaries) {
            return Ok(Err(format!("the compiler reads {name} differently in part {}", index + 1)));
        }
        Ok(merge::merge(&texts, &symbols(&read_text(folder, &self.stub)?)))
    }
}

impl Task for Merge {
    fn name(&self) -> &'static str {
        "merge-parts"
    }

    fn cost(&self) -> u64 {
        200
    }

    fn inputs(&self) -> Vec<String> {
        let mut inputs = vec![self.stub.clone(), self.whole.clone()];
        for part in &self.parts {
            inputs.push(part.ptx.clone());
            inputs.extend(part.summary.files());
        }
        inputs
    }

    fn outputs(&self) -> Vec<String> {
        self.merged.files()
    }

    fn key(&self) -> Digest {
        *logic::OF_PARTS
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        self.merged.write(folder, self.attempt(folder)?)?;
        Ok(String::new())
    }
}

/// The kernels and variables that a host stub registers.
fn symbols(text: &str) -> Symbols {
    let stub = stub::read(text);
    Symbols {
        kernels: stub.kernels.into_iter().map(|kernel| kernel.symbol).collect(),
        variables: stub.variables.into_iter().map(|variable| variable.symbol).collect(),
    }
}
