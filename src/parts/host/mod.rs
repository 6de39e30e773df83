//! The stages that stand in for cudafe++ and the host compiler, so that an edit repeats neither
//! unless it changes the host's code.
//!
//! They read the text without its device bodies, its unused declarations and its lines, and the stub
//! without the fatbin. The host compiler stops at assembly, and the fatbin and the values of
//! `__LINE__` are added to that. So it also need not wait for the device code.
//!
//! If a step fails, nvcc's own steps run, and report the error.

mod headers;
mod names;
mod numbers;
mod source;
#[cfg(test)]
mod tests;
mod texts;
mod unused;
mod warnings;

pub(super) use self::headers::Headers;
use self::headers::Lines;
use self::source::Source;
use self::unused::Statics;
use super::bare::Bare;
use super::refusal::Refusal;
use super::stand_in::{NvccStep, UNKNOWN_COST, copy, read_json, set_option, text};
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
const LINES: &str = "lines";
const LOG: &str = "log";
const STUB: &str = "stub.c";
const ID: &str = "id";
const CODE: &str = "cpp";
const ASSEMBLY: &str = "s";
const TABLE: &str = "lines.s";
const WITH_FATBIN: &str = "all.s";

/// nvcc's two steps for the host code.
#[derive(Clone)]
struct Tools {
    cudafe: NvccStep,
    compiler: NvccStep,
}

impl Tools {
    /// cudafe++ on one of our texts. It is refused for `why` if it has a message.
    fn front_end(&self, text: &str, code: &str, why: Refusal) -> Step {
        let cudafe = &self.cudafe;
        let mut step = cudafe.on_trial(why, Some(str::is_empty));
        step.rename(&cudafe.folder, cudafe.preprocessed(), text);
        step.rename(&cudafe.folder, &cudafe.step.outputs[0], code);
        step.args.insert(0, ALLOW_UNUSED.into());
        step
    }

    /// The same for the host compiler, which stops at assembly.
    fn to_assembly(&self, code: &str, assembly: &str, why: Refusal) -> Step {
        let Self { cudafe, compiler } = self;
        let mut step = compiler.on_trial(why, Some(str::is_empty));
        step.rename(&compiler.folder, &cudafe.step.outputs[0], code);
        step.rename(&compiler.folder, &compiler.step.outputs[0], assembly);
        for arg in step.args.iter_mut().filter(|arg| *arg == "-c") {
            *arg = "-S".into();
        }
        Step { inputs: vec![code.to_owned()], ..step }
    }

    fn statics(&self) -> Statics {
        Statics::with_flags(&self.compiler.step.args)
    }
}

/// Has a step's messages go to a file, and not refuse it.
fn logging(mut step: Step, file: String) -> Step {
    step.outputs.push(file.clone());
    step.report.log_file = Some(file);
    step
}

pub(super) struct Host {
    tools: Tools,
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
        Some(Self { tools: Tools { cudafe, compiler }, stub, fatbin })
    }

    /// The subject of the stages that write the host's text.
    pub fn headers(&self) -> Headers {
        Headers(self.tools.clone())
    }

    pub fn promises(&self) -> Vec<String> {
        self.module_id().into_iter().chain(&self.tools.compiler.step.outputs).cloned().collect()
    }

    /// cudafe++ on the host's text.
    pub fn run_the_front_end(&self) -> Result<Vec<Step>> {
        let cudafe = &self.tools.cudafe;
        let why = Refusal::HostFrontEndFailed;
        let mut step = self.tools.front_end(&cudafe.file(TEXT), &cudafe.file(CODE), why);
        if let Some(id) = self.module_id() {
            step.rename(&cudafe.folder, id, &cudafe.file(ID));
        }
        set_option(&mut step.args, STUB_FILE, cudafe.file(STUB));
        Ok(vec![logging(step, cudafe.file(LOG))])
    }

    pub fn check_the_blanks(&self) -> Result<Vec<Step>> {
        let task = Task::new("check-blanks", [self.tools.cudafe.file(CODE)], [], |files| {
            Ok(texts::check_blanks(&text(files, 0)?)?)
        });
        Ok(vec![self.tools.cudafe.task(task.costing(self.tools.compiler.step.cost))])
    }

    pub fn run_nvccs_steps(&self, why: Refusal) -> Vec<Step> {
        let note = format!("its host code is compiled with its device code, since {why}");
        vec![self.tools.cudafe.step.clone().noting(note), self.tools.compiler.step.clone()]
    }

    /// The device code waits for it.
    pub fn publish_the_module_id(&self) -> Result<Vec<Step>> {
        let publish = |id: &String| copy(vec![self.tools.cudafe.file(ID)], vec![id.clone()]);
        Ok(Vec::from_iter(self.module_id().map(|id| self.tools.cudafe.task(publish(id)))))
    }

    pub fn bare_the_stub(&self) -> Result<Vec<Step>> {
        let cudafe = &self.tools.cudafe;
        let task = Task::new("bare-stub", [self.stub.clone()], [cudafe.file(STUB)], |files| {
            files.write(0, texts::bare_stub(&text(files, 0)?))
        });
        Ok(vec![cudafe.task(task)])
    }

    pub fn compile_to_assembly(&self) -> Result<Vec<Step>> {
        let Tools { cudafe, compiler } = &self.tools;
        let why = Refusal::HostCompilerFailed;
        let mut step = self.tools.to_assembly(&cudafe.file(CODE), &compiler.file(ASSEMBLY), why);
        step.inputs.push(cudafe.file(STUB));
        Ok(vec![logging(Step { cost: COMPILER_COST, ..step }, compiler.file(LOG))])
    }

    /// Writes the table of lines, and passes on the compilers' warnings with their true lines.
    pub fn restore_the_lines(&self) -> Result<Vec<Step>> {
        let Tools { cudafe, compiler } = &self.tools;
        let inputs = [
            cudafe.file(LINES),
            compiler.file(ASSEMBLY),
            cudafe.file(LOG),
            compiler.file(LOG),
            cudafe.preprocessed().clone(),
        ];
        let (outputs, value) = ([compiler.file(TABLE)], self.tools.statics());
        let task = Task::with("host-lines", inputs, outputs, value, |&statics, files| {
            let Lines { omit, table } = read_json(files.folder, &files.inputs[0])?;
            texts::check_places(&text(files, 1)?)?;
            let log = text(files, 2)? + &text(files, 3)?;
            if !log.is_empty() {
                let preprocessed = text(files, 4)?;
                let bare = Bare::new(&preprocessed);
                let lines = Source::new(&bare, statics).whole(omit).lines;
                files.log =
                    warnings::with_true_lines(&log, &lines).ok_or(Refusal::UnplacedWarning)?;
            }
            files.write(0, numbers::assembly(&table))
        });
        let mut step = compiler.task(task);
        step.report.relays_messages = true;
        Ok(vec![step])
    }

    pub fn embed_the_fatbin(&self) -> Result<Vec<Step>> {
        let compiler = &self.tools.compiler;
        let inputs = [compiler.file(ASSEMBLY), self.fatbin.clone(), compiler.file(TABLE)];
        let task = Task::new("embed-fatbin", inputs, [compiler.file(WITH_FATBIN)], |files| {
            let fatbin =
                texts::fatbin_assembly(&text(files, 1)?).ok_or(Refusal::UnknownFatbinForm)?;
            files.write(0, fatbin + &text(files, 2)? + &text(files, 0)?)
        });
        Ok(vec![compiler.task(task).transient()])
    }

    /// The host compiler, with the flags that choose its target, on the assembly with the fatbin.
    pub fn assemble(&self) -> Result<Vec<Step>> {
        let mut step = self.tools.compiler.step.clone();
        let assembly = self.tools.compiler.file(WITH_FATBIN);
        step.rename(&self.tools.compiler.folder, &self.tools.cudafe.step.outputs[0], &assembly);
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
        self.tools.cudafe.step.outputs.get(1)
    }
}
