//! The steps that stand in for cicc: read the whole file, lay out its parts, cut, compile each
//! part, compare and merge.
//!
//! The front end still reads the whole file once. That gives the diagnostics, the module id, the
//! host stub, and the lowered code that the parts are chosen by and held against.

use super::accept::{CompiledPart, Merge, SummarisePart};
use super::compiled_whole;
use super::cut::{Choose, Count, Cut, Decision, LayOut};
use super::original::{Original, followed, read_json, set_option};
use crate::arch::CudaVersion;
use crate::engine::graph::{Folder, Step};
use crate::error::Result;
use crate::nvcc::diagnostics;
use crate::nvcc::lower::{ID_FILE, MAKE_ID};

/// From here on cicc can stop after its front end.
const SYNTAX_ONLY: CudaVersion = CudaVersion::new(12, 9);

/// Roughly the milliseconds that a part takes before it gets to its kernels.
const START: u64 = 200;

/// The front ends' options for the C that they write: for the host, the host's stub, and lowered code.
pub(super) const HOST_FILE: &str = "--gen_c_file_name";
pub(super) const STUB_FILE: &str = "--stub_file_name";
const LOWERED_FILE: &str = "--gen_device_file_name";

/// The first step in place of `cicc`. It plans the others. If `stub` names the host stub that cicc
/// writes, they also make `early_stub`.
pub(super) fn first_step(cicc: &Original, stub: Option<String>, families: &[String]) -> Step {
    let text = cicc.preprocessed();
    let compared = cicc.step.shortcuts.iter().flat_map(|shortcut| &shortcut.when_equal);
    let choose = Choose {
        text: text.clone(),
        lower_texts: compared.filter(|(own, _)| own == text).map(|pair| pair.1.clone()).collect(),
        decision: cicc.file("decision"),
    };
    let step = Step { cost: cicc.step.cost, ..cicc.task(choose) };
    let mut promised = cicc.step.outputs.clone();
    promised.extend(stub.is_some().then(|| early_stub(cicc)));
    let cicc = cicc.clone();
    let families = families.to_vec();
    followed(step, promised, move |folder| {
        let mut steps = match read_json(folder, &cicc.file("decision"))? {
            Decision::Shared(index) => shared(&cicc, index),
            Decision::Whole(why) => whole(&cicc, &why),
            Decision::Parts => return Ok(lay_out(&cicc, &families, folder)),
        };
        steps
            .extend(stub.iter().map(|stub| cicc.copy(vec![stub.clone()], vec![early_stub(&cicc)])));
        Ok(steps)
    })
}

/// The host stub, as soon as the front end has written it.
pub(super) fn early_stub(cicc: &Original) -> String {
    cicc.file("stub.c")
}

/// nvcc's own step, which will copy the PTX of the lower target with this index.
fn shared(cicc: &Original, index: usize) -> Vec<Step> {
    let shortcut = cicc.step.shortcuts[index].clone();
    let mut step = cicc.step.clone();
    // What it copies may be merged from parts, so that goes into its key.
    step.inputs.push(shortcut.from.clone());
    step.shortcuts = vec![shortcut];
    vec![step]
}

/// nvcc's own step, with the reason.
fn whole(cicc: &Original, why: &str) -> Vec<Step> {
    vec![Step { note: Some(compiled_whole(why)), shortcuts: Vec::new(), ..cicc.step.clone() }]
}

/// The steps that find out which parts there are.
fn lay_out(cicc: &Original, families: &[String], folder: &Folder) -> Vec<Step> {
    let lay_out = LayOut {
        text: cicc.preprocessed().clone(),
        lowered: cicc.file("gpu"),
        stub: early_stub(cicc),
        families: families.to_vec(),
        skeleton: cicc.file("skeleton"),
        layout: cicc.result_or_refusal("layout"),
        summary: cicc.file("summary"),
    };
    let count = Count { layout: lay_out.layout.clone(), weights: cicc.file("weights") };
    let count = Step { cost: cicc.step.cost, ..cicc.task(count) };
    let count = cicc.then(count, |cicc, folder| {
        Ok(match read_json::<Result<Vec<u64>, String>>(folder, &cicc.file("weights"))? {
            Ok(weights) => in_parts(cicc, &weights, folder),
            Err(why) => whole(cicc, &why),
        })
    });
    vec![front_end(cicc, folder), Step { transient: true, ..cicc.task(lay_out) }, count]
}

fn in_parts(cicc: &Original, weights: &[u64], folder: &Folder) -> Vec<Step> {
    let texts = cicc.files(weights.len(), "ii");
    let cut =
        Cut { skeleton: cicc.file("skeleton"), layout: cicc.file("layout"), parts: texts.clone() };
    let mut steps = vec![cicc.task(cut)];

    let module_id = module_id(cicc, folder);
    let mut merge = Merge {
        stub: early_stub(cicc),
        whole: cicc.file("summary"),
        parts: Vec::new(),
        merged: cicc.result_or_refusal("merged"),
    };
    for (index, text) in texts.into_iter().enumerate() {
        let ptx = cicc.file(format!("{index}.ptx"));
        let lowered = cicc.file(format!("{index}.gpu"));
        let summary = cicc.result_or_refusal(&format!("{index}.summary"));
        let mut step = cicc.part(index, START + weights[index]);
        folder.rename_in(&mut step.args, cicc.preprocessed(), &text);
        folder.rename_in(&mut step.args, &cicc.step.outputs[0], &ptx);
        write_c_files(&mut step.args, &cicc.file(index), folder);
        set_option(&mut step.args, ID_FILE, folder.arg(&module_id));
        // It would go only into the module id. A family's source is named after its list of values.
        set_option(&mut step.args, "--orig_src_file_name", "part.cu".into());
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

fn makes_module_id(cicc: &Original) -> bool {
    cicc.step.args.iter().any(|arg| arg == MAKE_ID)
}

/// The file with the whole file's module id, which the names of internal symbols hold.
fn module_id(cicc: &Original, folder: &Folder) -> String {
    match cicc.named_file(ID_FILE, folder) {
        Some(given) if !makes_module_id(cicc) => given.to_owned(),
        _ => cicc.file("module-id"),
    }
}

/// cicc on the whole file, stopped before it optimises.
fn front_end(cicc: &Original, folder: &Folder) -> Step {
    let module_id = module_id(cicc, folder);
    let mut step = cicc.step.clone();
    step.label.action = "front-end";
    folder.rename_in(&mut step.args, &cicc.step.outputs[0], &cicc.file("unused"));
    write_c_files(&mut step.args, &cicc.step.outputs[0], folder);
    set_option(&mut step.args, ID_FILE, folder.arg(&module_id));
    let stop = if cicc.release >= SYNTAX_ONLY { "--device-syntax-only" } else { "--emit-llvm-bc" };
    step.args.insert(0, stop.into());
    step.outputs = vec![early_stub(cicc), cicc.file("gpu")];
    if makes_module_id(cicc) {
        step.outputs.push(module_id);
    }
    step.shortcuts.clear();
    step.portable = false;
    step
}

/// What takes the place of each of nvcc's own outputs.
fn results(cicc: &Original, merged: &str, module_id: &str, folder: &Folder) -> Vec<String> {
    let result = |output: &String| {
        if Some(output.as_str()) == cicc.named_file(ID_FILE, folder) {
            module_id.to_owned()
        } else if Some(output.as_str()) == cicc.named_file(STUB_FILE, folder) {
            early_stub(cicc)
        } else {
            merged.to_owned()
        }
    };
    cicc.step.outputs.iter().map(result).collect()
}

/// Has cicc write `STEM.c`, `STEM.stub.c` and `STEM.gpu`. It writes all of them or none.
fn write_c_files(args: &mut Vec<String>, stem: &str, folder: &Folder) {
    for (option, extension) in [(HOST_FILE, "c"), (STUB_FILE, "stub.c"), (LOWERED_FILE, "gpu")] {
        set_option(args, option, folder.arg(&format!("{stem}.{extension}")));
    }
}
