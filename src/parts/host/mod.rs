//! The stages that stand in for cudafe++ and the host compiler, so that an edit to device code
//! repeats neither.
//!
//! They read the text without its device bodies and its lines, and the stub without the fatbin. The
//! host compiler stops at assembly, and the fatbin is added to that. So it also need not wait for
//! the device code.
//!
//! If a step fails, or has a warning, which would lack its true line, nvcc's own steps run.

mod texts;

use super::bare::{self, Asking, Bare};
use super::refusal::Refusal;
use super::stand_in::{NvccStep, UNKNOWN_COST, copy, set_option, text};
use crate::engine::graph::Step;
use crate::engine::task::Task;
use crate::error::Result;
use crate::nvcc::dryrun::value;
use crate::nvcc::lower::{MAKE_ID, STUB_FILE};
use crate::nvcc::steps::{Tool, ToolSteps};

/// With host flags that start so, an object holds lines, or is not made from assembly.
const WHOLE_FLAGS: [&str; 3] = ["-flto", "-fsanitize", "-fprofile"];

/// A variable or function that only device bodies use would seem unused. cicc's front end reports
/// those that really are.
const ALLOW_UNUSED: &str = "--diag_suppress=177,550";

/// The host compiler cannot be split, so it goes ahead of the parts, whose chains have one
/// `UNKNOWN_COST` for ptxas.
const COMPILER_COST: u64 = 2 * UNKNOWN_COST;

// The files that pass between the stages. `NvccStep::file` gives their whole names.
const TEXT: &str = "ii";
const STUB: &str = "stub.c";
const ID: &str = "id";
const CODE: &str = "cpp";
const ASSEMBLY: &str = "s";
const WITH_FATBIN: &str = "all.s";

/// nvcc's two steps for the host code.
pub(super) struct Host {
    cudafe: NvccStep,
    compiler: NvccStep,
    /// The files with cicc's stub and fatbinary's C, which the host code includes.
    stub: String,
    fatbin: String,
}

fn find(steps: &ToolSteps, wanted: Tool) -> Option<&Step> {
    steps.iter().find(|entry| entry.0 == wanted).map(|entry| &entry.1)
}

impl Host {
    /// nvcc's name for the stub that the host code includes, if there is host code.
    pub fn stub(steps: &ToolSteps) -> Option<&str> {
        value(&find(steps, Tool::Cudafe)?.args, STUB_FILE)
    }

    /// Takes the two out of `steps`, if they are there and can be replaced.
    pub fn take_from(
        steps: &mut ToolSteps,
        stub: String,
        wrap: impl Fn(Step) -> NvccStep,
    ) -> Option<Self> {
        let cudafe = wrap(find(steps, Tool::Cudafe)?.clone());
        let compiler = wrap(find(steps, Tool::HostCompiler)?.clone());
        let fatbin =
            find(steps, Tool::Fatbinary)?.outputs.iter().find(|f| f.ends_with(".c"))?.clone();
        let is_obstacle = |arg: &String| WHOLE_FLAGS.iter().any(|flag| arg.starts_with(flag));
        if compiler.folder.records_location || compiler.step.args.iter().any(is_obstacle) {
            return None;
        }
        steps.retain(|(tool, _)| !matches!(tool, Tool::Cudafe | Tool::HostCompiler));
        Some(Self { cudafe, compiler, stub, fatbin })
    }

    pub fn promises(&self) -> Vec<String> {
        self.module_id().into_iter().chain(&self.compiler.step.outputs).cloned().collect()
    }

    pub fn blank_device_code(&self) -> Result<Vec<Step>> {
        let cudafe = &self.cudafe;
        let source = cudafe.preprocessed().clone();
        let bare_text = Task::new("bare-host-text", [source], [cudafe.file(TEXT)], |files| {
            let source = text(files, 0)?;
            bare::check_lines(&source, Asking::Any)?;
            files.write(0, Bare::new(&source).without_device_bodies())
        });
        let bare_stub = Task::new("bare-stub", [self.stub.clone()], [cudafe.file(STUB)], |files| {
            files.write(0, texts::bare_stub(&text(files, 0)?))
        });
        Ok(vec![cudafe.task(bare_text).transient(), cudafe.task(bare_stub)])
    }

    /// cudafe++ on the bare text.
    pub fn run_the_front_end(&self) -> Result<Vec<Step>> {
        let cudafe = &self.cudafe;
        let mut step = cudafe.on_trial(Refusal::HostFrontEndFailed, Some(str::is_empty));
        step.rename(&cudafe.folder, cudafe.preprocessed(), &cudafe.file(TEXT));
        step.rename(&cudafe.folder, &cudafe.step.outputs[0], &cudafe.file(CODE));
        if let Some(id) = self.module_id() {
            step.rename(&cudafe.folder, id, &cudafe.file(ID));
        }
        set_option(&mut step.args, STUB_FILE, cudafe.file(STUB));
        step.args.insert(0, ALLOW_UNUSED.into());
        Ok(vec![step])
    }

    pub fn check_the_blanks(&self) -> Result<Vec<Step>> {
        let task = Task::new("check-blanks", [self.cudafe.file(CODE)], [], |files| {
            Ok(texts::check_blanks(&text(files, 0)?)?)
        });
        Ok(vec![self.cudafe.task(task.costing(self.compiler.step.cost))])
    }

    pub fn run_nvccs_steps(&self, why: Refusal) -> Vec<Step> {
        let note = format!("its host code is compiled with its device code, since {why}");
        vec![self.cudafe.step.clone().noting(note), self.compiler.step.clone()]
    }

    /// The device code waits for it.
    pub fn publish_the_module_id(&self) -> Result<Vec<Step>> {
        let publish = |id: &String| copy(vec![self.cudafe.file(ID)], vec![id.clone()]);
        Ok(Vec::from_iter(self.module_id().map(|id| self.cudafe.task(publish(id)))))
    }

    pub fn compile_to_assembly(&self) -> Result<Vec<Step>> {
        let Self { cudafe, compiler, .. } = self;
        let mut step = compiler.on_trial(Refusal::HostCompilerFailed, Some(str::is_empty));
        step.rename(&compiler.folder, &cudafe.step.outputs[0], &cudafe.file(CODE));
        step.rename(&compiler.folder, &compiler.step.outputs[0], &compiler.file(ASSEMBLY));
        for arg in step.args.iter_mut().filter(|arg| *arg == "-c") {
            *arg = "-S".into();
        }
        let inputs = vec![cudafe.file(CODE), cudafe.file(STUB)];
        Ok(vec![Step { inputs, cost: COMPILER_COST, ..step }])
    }

    pub fn embed_the_fatbin(&self) -> Result<Vec<Step>> {
        let compiler = &self.compiler;
        let inputs = [compiler.file(ASSEMBLY), self.fatbin.clone()];
        let task = Task::new("embed-fatbin", inputs, [compiler.file(WITH_FATBIN)], |files| {
            let fatbin =
                texts::fatbin_assembly(&text(files, 1)?).ok_or(Refusal::UnknownFatbinForm)?;
            files.write(0, fatbin + &text(files, 0)?)
        });
        Ok(vec![compiler.task(task).transient()])
    }

    /// The host compiler, with the flags that choose its target, on the assembly with the fatbin.
    pub fn assemble(&self) -> Result<Vec<Step>> {
        let mut step = self.compiler.step.clone();
        let assembly = self.compiler.file(WITH_FATBIN);
        step.rename(&self.compiler.folder, &self.cudafe.step.outputs[0], &assembly);
        set_option(&mut step.args, "-x", "assembler".into());
        // clang would remark on each flag that is for C++.
        step.args.insert(0, "-w".into());
        step.label.action = "host-assemble";
        step.depends_on.headers = None;
        Ok(vec![Step { inputs: vec![assembly], cost: 100, ..step }])
    }

    /// The device code has the module id already, so cudafe++ reads it.
    pub fn run_nvccs_steps_with_that_id(&self, why: Refusal) -> Vec<Step> {
        let mut steps = self.run_nvccs_steps(why);
        let cudafe = &mut steps[0];
        cudafe.args.retain(|arg| arg != MAKE_ID);
        cudafe.inputs.extend(cudafe.outputs.split_off(1));
        steps
    }

    /// The file with the module id, if it is cudafe++ that writes it.
    fn module_id(&self) -> Option<&String> {
        self.cudafe.step.outputs.get(1)
    }
}
