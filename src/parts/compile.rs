//! The steps that stand in for cicc: read the whole file, lay out its parts, cut, compile each
//! part, compare and merge.
//!
//! The front end still reads the whole file once. That gives the diagnostics, the module id, the
//! host stub, and the lowered code that the parts are chosen by and held against.

use super::accept::{CompiledPart, Merge, SummarisePart};
use super::compiled_whole;
use super::cut::{Choose, Count, Cut, Decision, LayOut};
use super::host::tasks::{Rewrite, Rewriting};
use super::original::{Original, followed, read_json, set_option};
use crate::arch::CudaVersion;
use crate::engine::graph::{Folder, Label, Step};
use crate::error::Result;
use crate::nvcc::diagnostics;
use crate::nvcc::lower::{HOST_FILE, ID_FILE, LOWERED_FILE, MAKE_ID, STUB_FILE};

/// From here on cicc can stop after its front end.
const SYNTAX_ONLY: CudaVersion = CudaVersion::new(12, 9);

/// Roughly the milliseconds that a part takes before it gets to its kernels.
const START: u64 = 200;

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
        Ok(match read_json::<Result<(Vec<u64>, bool), String>>(folder, &cicc.file("weights"))? {
            Ok((weights, has_hidden)) => in_parts(cicc, &weights, has_hidden, folder),
            Err(why) => whole(cicc, &why),
        })
    });
    vec![front_end(cicc, folder), Step { transient: true, ..cicc.task(lay_out) }, count]
}

fn in_parts(
    cicc: &Original,
    weights: &[u64],
    has_hidden_attributes: bool,
    folder: &Folder,
) -> Vec<Step> {
    let texts = cicc.files(weights.len(), "ii");
    let cut = Cut { skeleton: cicc.file("skeleton"), layout: cicc.file("layout"), parts: texts };
    let mut steps = vec![cicc.task(cut)];

    let module_id = module_id(cicc, folder);
    let mut merge = Merge {
        stub: early_stub(cicc),
        whole: cicc.file("summary"),
        attributes: None,
        parts: Vec::new(),
        merged: cicc.result_or_refusal("merged"),
    };
    for (index, weight) in weights.iter().enumerate() {
        let step = on_text(cicc, cicc.part(index, START + weight), &cicc.file(index), folder);
        let [ptx, lowered] = [0, 1].map(|at| step.outputs[at].clone());
        let summary = cicc.result_or_refusal(&format!("{index}.summary"));
        steps.push(step);
        steps.push(cicc.task(SummarisePart {
            lowered,
            ptx: ptx.clone(),
            summary: summary.clone(),
        }));
        merge.parts.push(CompiledPart { ptx, summary });
    }
    if has_hidden_attributes {
        let stem = cicc.file("attributes");
        let inputs = vec![cicc.preprocessed().clone()];
        let output = format!("{stem}.ii");
        let blank = cicc.task(Rewrite { rewriting: Rewriting::BareText, inputs, output });
        let mut step = on_text(cicc, cicc.part(0, cicc.step.cost), &stem, folder);
        step.label = Label { action: "kernel-attributes", part: None, ..step.label };
        // The parts and the front end have the warnings of its real bodies.
        step.accepts_log = Some(|_| true);
        merge.attributes = Some(step.outputs[0].clone());
        steps.extend([Step { transient: true, ..blank }, step]);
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

/// Has `step`, which is a cicc, read `STEM.ii` and write `STEM.ptx` and `STEM.gpu`.
fn on_text(cicc: &Original, mut step: Step, stem: &str, folder: &Folder) -> Step {
    let [text, ptx, lowered] = ["ii", "ptx", "gpu"].map(|extension| format!("{stem}.{extension}"));
    let module_id = module_id(cicc, folder);
    folder.rename_in(&mut step.args, cicc.preprocessed(), &text);
    folder.rename_in(&mut step.args, &cicc.step.outputs[0], &ptx);
    write_c_files(&mut step.args, stem, folder);
    set_option(&mut step.args, ID_FILE, folder.arg(&module_id));
    // It would go only into the module id. A family's source is named after its list of values.
    set_option(&mut step.args, "--orig_src_file_name", "part.cu".into());
    // Leaving code out causes warnings of its own, which must not be errors.
    step.args.retain(|arg| arg != MAKE_ID && arg != "--promote_warnings");
    step.inputs = vec![text, module_id];
    step.outputs = vec![ptx, lowered];
    step.accepts_log = Some(diagnostics::are_all_early);
    step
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
