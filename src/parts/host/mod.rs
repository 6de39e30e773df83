//! The steps that stand in for cudafe++ and the host compiler, so that an edit to device code
//! repeats neither.
//!
//! They read the text without its device bodies and its lines, and the stub without the fatbin. The
//! host compiler stops at assembly, and the fatbin is added to that. So it also need not wait for
//! the device code.
//!
//! If a step fails, or has a warning, which would lack its true line, nvcc's own steps run.

pub(super) mod tasks;
mod texts;

use self::tasks::{Rewrite, Rewriting};
use super::original::{Original, followed, read_text, set_option};
use super::{REVIEW, UNKNOWN_COST};
use crate::engine::graph::{Folder, Step};
use crate::nvcc::dryrun::value;
use crate::nvcc::lower::{HOST_FILE, ID_FILE, MAKE_ID, STUB_FILE};
use crate::nvcc::steps::{Tool, ToolSteps};

/// With host flags that start so, an object holds lines, or is not made from assembly.
const WHOLE_FLAGS: [&str; 3] = ["-flto", "-fsanitize", "-fprofile"];

/// A variable or function that only device bodies use would seem unused. cicc's front end reports
/// those that really are.
const ALLOW_UNUSED: &str = "--diag_suppress=177,550";

/// The host compiler cannot be split, so it goes ahead of the parts, whose chains have one
/// `UNKNOWN_COST` for ptxas.
const COMPILER_COST: u64 = 2 * UNKNOWN_COST;

/// nvcc's two steps for the host code.
#[derive(Clone)]
pub(super) struct Host {
    cudafe: Original,
    compiler: Original,
    /// The files from cicc and from fatbinary that the compiler includes.
    stub: String,
    fatbin: String,
}

impl Host {
    /// Takes the two out of `steps`, if they are there and can be replaced.
    pub fn take_from(
        steps: &mut ToolSteps,
        original: impl Fn(Step) -> Original,
        folder: &Folder,
    ) -> Option<Self> {
        let find =
            |wanted: Tool| steps.iter().find(|entry| entry.0 == wanted).map(|entry| &entry.1);
        let cudafe = find(Tool::Cudafe)?.clone();
        let mut compiler = find(Tool::HostCompiler)?.clone();
        let fatbin = find(Tool::Fatbinary)?.outputs.iter().find(|f| f.ends_with(".c"))?.clone();
        let stub = value(&cudafe.args, STUB_FILE)?.to_owned();
        let is_obstacle = |arg: &String| WHOLE_FLAGS.iter().any(|flag| arg.starts_with(flag));
        if folder.records_location || compiler.args.iter().any(is_obstacle) {
            return None;
        }
        steps.retain(|(tool, _)| !matches!(tool, Tool::Cudafe | Tool::HostCompiler));
        compiler.inputs.push(REVIEW.into());
        Some(Self { cudafe: original(cudafe), compiler: original(compiler), stub, fatbin })
    }

    /// The name of cicc's host stub.
    pub fn stub(&self) -> &str {
        &self.stub
    }

    pub fn bare_stub(&self) -> String {
        self.cudafe.file("stub.c")
    }

    /// The steps up to the check of cudafe++'s output, which plans the others. `stub` has the text
    /// of cicc's host stub.
    pub fn first_steps(self, stub: String, folder: &Folder) -> Vec<Step> {
        let text = self.cudafe.preprocessed().clone();
        let bare_text = self.rewrite(Rewriting::BareHostText, vec![text], self.cudafe.file("ii"));
        let bare_stub = self.rewrite(Rewriting::BareStub, vec![stub], self.bare_stub());
        let front_end = self.front_end(folder);
        let inputs = vec![self.cudafe.file("cpp")];
        let check = self.rewrite(Rewriting::CheckBlanks, inputs, self.cudafe.file("refusal"));
        let check = Step { cost: self.compiler.step.cost, ..check };
        let promised = [&self.cudafe.step.outputs[1..], &self.compiler.step.outputs].concat();
        let check = followed(check, promised, move |folder| {
            let why = read_text(folder, &self.cudafe.file("refusal"))?;
            if why.is_empty() {
                return Ok(self.compile(folder));
            }
            Ok(self.as_nvcc_does(self.cudafe.step.clone(), &why))
        });
        vec![Step { transient: true, ..bare_text }, bare_stub, front_end, check]
    }

    fn rewrite(&self, rewriting: Rewriting, inputs: Vec<String>, output: String) -> Step {
        self.cudafe.task(Rewrite { rewriting, inputs, output })
    }

    /// cudafe++ on the bare text.
    fn front_end(&self, folder: &Folder) -> Step {
        let cudafe = &self.cudafe;
        let mut step = on_trial(cudafe);
        let text = cudafe.file("ii");
        folder.rename_in(&mut step.args, cudafe.preprocessed(), &text);
        step.inputs.retain(|file| file != cudafe.preprocessed());
        step.inputs.push(text);
        step.outputs = vec![cudafe.file("cpp")];
        set_option(&mut step.args, HOST_FILE, folder.arg(&cudafe.file("cpp")));
        set_option(&mut step.args, STUB_FILE, self.bare_stub());
        if let Some(id) = self.module_id() {
            set_option(&mut step.args, ID_FILE, folder.arg(&cudafe.file(id)));
            step.outputs.push(cudafe.file(id));
        }
        step.args.insert(0, ALLOW_UNUSED.into());
        step
    }

    /// The file with the module id, if it is cudafe++ that writes it.
    fn module_id(&self) -> Option<&String> {
        self.cudafe.step.outputs.get(1)
    }

    /// The steps that follow once cudafe++'s output is accepted.
    fn compile(&self, folder: &Folder) -> Vec<Step> {
        let Self { cudafe, compiler, .. } = self;
        let mut steps = Vec::new();
        steps.extend(
            self.module_id().map(|id| cudafe.copy(vec![cudafe.file(id)], vec![id.clone()])),
        );

        let assembly = compiler.file("s");
        let mut step = on_trial(compiler);
        folder.rename_in(&mut step.args, &cudafe.step.outputs[0], &cudafe.file("cpp"));
        folder.rename_in(&mut step.args, &compiler.step.outputs[0], &assembly);
        for arg in step.args.iter_mut().filter(|arg| *arg == "-c") {
            *arg = "-S".into();
        }
        step.inputs = vec![cudafe.file("cpp"), self.bare_stub()];
        step.outputs = vec![assembly.clone()];
        step.cost = COMPILER_COST;
        if let Some(search) = &mut step.headers {
            search.texts.clone_from(&step.outputs);
        }
        steps.push(step);

        let inputs = vec![assembly, self.fatbin.clone()];
        let check = self.rewrite(Rewriting::CheckFatbin, inputs.clone(), compiler.file("refusal"));
        let host = self.clone();
        steps.push(compiler.then(check, move |compiler, folder| {
            let why = read_text(folder, &compiler.file("refusal"))?;
            if !why.is_empty() {
                return Ok(host.as_nvcc_does(host.reading_the_module_id(), &why));
            }
            let embed = host.rewrite(Rewriting::Embed, inputs.clone(), compiler.file("all.s"));
            Ok(vec![Step { transient: true, ..embed }, host.assemble(folder)])
        }));
        steps
    }

    /// The host compiler, with the flags that choose its target, on the assembly with the fatbin.
    fn assemble(&self, folder: &Folder) -> Step {
        let mut step = self.compiler.step.clone();
        let assembly = self.compiler.file("all.s");
        folder.rename_in(&mut step.args, &self.cudafe.step.outputs[0], &assembly);
        set_option(&mut step.args, "-x", "assembler".into());
        // clang would remark on each flag that is for C++.
        step.args.insert(0, "-w".into());
        step.label.action = "host-assemble";
        step.inputs = vec![assembly];
        step.headers = None;
        step.cost = 100;
        step
    }

    /// nvcc's cudafe++, for when the device code already has the trial's module id.
    fn reading_the_module_id(&self) -> Step {
        let mut step = self.cudafe.step.clone();
        step.args.retain(|arg| arg != MAKE_ID);
        step.inputs.extend(step.outputs.split_off(1));
        step
    }

    fn as_nvcc_does(&self, cudafe: Step, why: &str) -> Vec<Step> {
        let note = Some(format!("its host code is compiled with its device code, since {why}"));
        vec![Step { note, ..cudafe }, self.compiler.step.clone()]
    }
}

/// nvcc's step, such that its outputs are empty if it prints anything.
fn on_trial(original: &Original) -> Step {
    Step { may_fail: true, accepts_log: Some(str::is_empty), ..original.step.clone() }
}
