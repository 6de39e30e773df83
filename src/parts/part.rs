//! The stages that compile and check one part.
//!
//! Its narrow text is tried first, since the fewest edits change that. If cicc rejects it, or reads it
//! differently from the whole file, its wide text is. If that fails too, the part is refused.

use super::layout::Layout;
use super::prune::Guess;
use super::refusal::Refusal;
use super::sequence::Sequence;
use super::stand_in::{NvccStep, read_json, set_option, text};
use super::{check, cut, directives, module_id};
use crate::engine::graph::Step;
use crate::engine::task::Task;
use crate::error::Result;
use crate::nvcc::diagnostics;
use crate::nvcc::lower::{HOST_FILE, ID_FILE, LOWERED_FILE, MAKE_ID, STUB_FILE};

/// Roughly the milliseconds that a part takes before it gets to its kernels.
const START: u64 = 100;

// The files that pass between the stages, here and in `cicc.rs`. `NvccStep::file` gives their whole names.
pub(super) const STUB: &str = "stub.c";
pub(super) const LOWERED: &str = "gpu";
pub(super) const SKELETON: &str = "skeleton";
pub(super) const LAYOUT: &str = "layout";
pub(super) const SUMMARY: &str = "summary";
pub(super) const NARROW_TEXT: &str = "narrow.ii";
pub(super) const FIXED_ID: &str = "fixed-id";

pub(super) struct Part {
    /// The whole file's cicc.
    pub nvcc: NvccStep,
    /// The file with the whole file's module id.
    pub module_id: String,
    pub index: usize,
    pub weight: u64,
}

impl Part {
    /// They make `INDEX.ptx` and `INDEX.summary`, which have been checked.
    pub fn steps(self) -> Result<Vec<Step>> {
        Sequence::promising(Vec::new(), self)
            .then(|part| Ok(part.compile_and_check(Guess::Narrow)))
            .or_else(Self::try_the_wide_text)
            .plan()
    }

    fn try_the_wide_text(&self, why: Refusal) -> Vec<Step> {
        let nvcc = &self.nvcc;
        if let Refusal::UnknownDirective(_) = why {
            let refuse =
                Task::with("refuse", [], self.outputs(), why, |why, _| Err(why.clone().into()));
            return vec![nvcc.task(refuse)];
        }
        let inputs = [SKELETON, LAYOUT].map(|name| nvcc.file(name));
        let output = format!("{}.ii", self.stem(Guess::Wide));
        let cut = Task::with("cut-wide", inputs, [output], self.index, |&index, files| {
            let layout: Layout = read_json(files.folder, &files.inputs[1])?;
            let own = &layout.parts[index..=index];
            files.write(0, cut::texts(&text(files, 0)?, &layout, own, Guess::Wide).concat())
        });
        let mut steps = self.compile_and_check(Guess::Wide);
        steps[0].report.note = Some(format!("it has its wide text; with the narrow one, {why}"));
        steps.insert(0, nvcc.task(cut.costing(200)));
        steps
    }

    fn compile_and_check(&self, guess: Guess) -> Vec<Step> {
        vec![self.compile(guess), self.summarise(guess), self.check(guess)]
    }

    fn compile(&self, guess: Guess) -> Step {
        let id = match guess {
            Guess::Narrow => self.nvcc.file(FIXED_ID),
            Guess::Wide => self.module_id.clone(),
        };
        let mut step = cicc_on_text(&self.nvcc, &self.stem(guess), id, diagnostics::are_all_early);
        step.label.part = Some(self.index + 1);
        Step { cost: START + self.weight, ..step }
    }

    /// Reduces it to what the check compares, and refuses PTX that merging does not know.
    fn summarise(&self, guess: Guess) -> Step {
        let file = |extension: &str| format!("{}.{extension}", self.stem(guess));
        let inputs = [file("ptx"), file(LOWERED), self.module_id.clone()];
        let task = Task::new("summarise", inputs, [file(SUMMARY)], |files| {
            directives::check(&text(files, 0)?)?;
            let lowered = module_id::restore(&text(files, 1)?, &text(files, 2)?)?;
            files.write(0, check::summary_of_part(&lowered))
        });
        self.nvcc.task(task.costing(100))
    }

    fn check(&self, guess: Guess) -> Step {
        let file = |extension: &str| format!("{}.{extension}", self.stem(guess));
        let inputs = [file("ptx"), file(SUMMARY), self.nvcc.file(SUMMARY), self.module_id.clone()];
        let number = self.index + 1;
        let task = Task::with("check-part", inputs, self.outputs(), number, |&number, files| {
            let [own, whole] = [text(files, 1)?, text(files, 2)?];
            let spellings = check::compare(&whole, &own, number)?;
            let ptx = module_id::restore(&text(files, 0)?, &text(files, 3)?)?;
            files.write(0, spellings.apply(&ptx)?)?;
            files.write(1, own)
        });
        self.nvcc.task(task)
    }

    fn outputs(&self) -> [String; 2] {
        ["ptx", SUMMARY].map(|extension| self.nvcc.file(format!("{}.{extension}", self.index)))
    }

    fn stem(&self, guess: Guess) -> String {
        let name = if guess == Guess::Narrow { "narrow" } else { "wide" };
        self.nvcc.file(format!("{}.{name}", self.index))
    }
}

/// A cicc that reads `STEM.ii` and the module id in `id`, and writes `STEM.ptx` and `STEM.gpu`.
pub(super) fn cicc_on_text(
    nvcc: &NvccStep,
    stem: &str,
    id: String,
    accepts_log: fn(&str) -> bool,
) -> Step {
    let [text, ptx, lowered] =
        ["ii", "ptx", LOWERED].map(|extension| format!("{stem}.{extension}"));
    let mut step = nvcc.on_trial(Refusal::PartFailed, Some(accepts_log));
    step.rename(&nvcc.folder, nvcc.preprocessed(), &text);
    step.rename(&nvcc.folder, &nvcc.step.outputs[0], &ptx);
    write_c_files(nvcc, &mut step, stem, &id);
    // It would go only into the module id. A family's source is named after its list of values.
    set_option(&mut step.args, "--orig_src_file_name", "part.cu".into());
    // Leaving code out causes warnings of its own, which must not be errors.
    step.args.retain(|arg| arg != MAKE_ID && arg != "--promote_warnings");
    Step { inputs: vec![text, id], outputs: vec![ptx, lowered], ..step }
}

/// Has cicc write `STEM.c`, `STEM.stub.c` and `STEM.gpu`, with the module id in `id`. It writes all
/// of them or none.
pub(super) fn write_c_files(nvcc: &NvccStep, step: &mut Step, stem: &str, id: &str) {
    for (option, extension) in [(HOST_FILE, "c"), (STUB_FILE, STUB), (LOWERED_FILE, LOWERED)] {
        set_option(&mut step.args, option, nvcc.folder.arg(&format!("{stem}.{extension}")));
    }
    set_option(&mut step.args, ID_FILE, nvcc.folder.arg(id));
}
