//! The stages that choose the host's text, with the compilers' check of what it leaves out.
//!
//! The headers are compiled alone, with all their declarations. That must give no message. If it
//! gives code, then the headers without their unused declarations must give the same. Files that
//! start with the same headers share those steps.

use serde::{Deserialize, Serialize};

use super::super::bare::{self, Bare};
use super::super::refusal::Refusal;
use super::super::stand_in::{NvccStep, copy, set_option, text};
use super::source::Source;
use super::texts;
use super::unused::{Omit, Statics};
use super::{LINES, TEXT, Tools};
use crate::engine::graph::Step;
use crate::engine::task::{Files, Stop, Task};
use crate::error::Result;
use crate::nvcc::lower::{ID_FILE, MAKE_ID, STUB_FILE};

// The stems of the files: the headers with and without their unused declarations, and the host's
// text without them.
const WITH: &str = "headers";
const WITHOUT: &str = "used-headers";
const LEAN: &str = "lean";
const ID: &str = "headers.id";
const SUMMARY: &str = "summary";

/// What tells one file's commands from another's. cudafe++ takes a value after the first three.
const NAMING_OPTIONS: [&str; 4] =
    ["--orig_src_file_name", "--orig_src_path_name", "--frandom-seed", "-frandom-seed"];

/// What later stages need to know of the host's text.
#[derive(Serialize, Deserialize)]
pub(super) struct Lines {
    pub omit: Omit,
    /// The values of `__LINE__`.
    pub table: Vec<i32>,
}

pub(in crate::parts) struct Headers(pub(super) Tools);

impl Headers {
    pub fn promises(&self) -> Vec<String> {
        [TEXT, LINES].map(|name| self.0.cudafe.file(name)).into()
    }

    pub fn write_the_texts(&self) -> Result<Vec<Step>> {
        let cudafe = &self.0.cudafe;
        let outputs = [(LEAN, TEXT), (LEAN, LINES), (WITH, TEXT), (WITHOUT, TEXT)];
        let outputs = outputs.map(|(stem, name)| self.file(stem, name)).into_iter();
        let (inputs, outputs) = ([cudafe.preprocessed().clone()], outputs.chain([cudafe.file(ID)]));
        let value = self.0.statics();
        let task = Task::with("host-texts", inputs, outputs, value, |&statics, files| {
            let preprocessed = text(files, 0)?;
            bare::check_lines(&preprocessed)?;
            let bare = Bare::new(&preprocessed);
            let source = Source::new(&bare, statics);
            if !source.has_unused_declarations() {
                return Err(Refusal::NothingUnused.into());
            }
            write_text(files, &source, Omit::Declarations)?;
            files.write(2, source.headers(Omit::DeviceFunctions))?;
            files.write(3, source.headers(Omit::Declarations))?;
            files.write(4, "_headers")
        });
        Ok(vec![cudafe.task(task.costing(200)).transient()])
    }

    pub fn compile_with_all(&self) -> Result<Vec<Step>> {
        Ok(self.compile(WITH, ["headers-front-end", "headers-compile"]))
    }

    pub fn compile_without_the_unused(&self) -> Result<Vec<Step>> {
        let actions = ["used-headers-front-end", "used-headers-compile"];
        Ok(if self.have_code()? { self.compile(WITHOUT, actions) } else { Vec::new() })
    }

    pub fn take_the_lean_text(&self) -> Result<Vec<Step>> {
        let cudafe = &self.0.cudafe;
        let mut inputs = Vec::from([TEXT, LINES].map(|name| self.file(LEAN, name)));
        let mut steps = Vec::new();
        if self.have_code()? {
            let summaries = [WITH, WITHOUT].map(|stem| self.file(stem, SUMMARY));
            let verdict = self.file(WITH, "same");
            steps.push(cudafe.task(Task::new("compare", summaries, [verdict.clone()], |files| {
                if files.read(0)? != files.read(1)? {
                    return Err(Refusal::UnusedCodeCounts.into());
                }
                files.write(0, "")
            })));
            inputs.push(verdict);
        }
        steps.push(cudafe.task(copy(inputs, self.promises())).transient());
        Ok(steps)
    }

    pub fn keep_the_declarations(&self, why: Refusal) -> Vec<Step> {
        let cudafe = &self.0.cudafe;
        let (inputs, value) = ([cudafe.preprocessed().clone()], self.0.statics());
        let task = Task::with("host-text", inputs, self.promises(), value, |&statics, files| {
            let preprocessed = text(files, 0)?;
            bare::check_lines(&preprocessed)?;
            write_text(
                files,
                &Source::new(&Bare::new(&preprocessed), statics),
                Omit::DeviceFunctions,
            )
        });
        let mut step = cudafe.task(task.costing(200)).transient();
        if matches!(why, Refusal::HeadersHaveMessages | Refusal::UnusedCodeCounts) {
            step.report.quiet = false;
            step = step.noting(format!("its host code keeps its unused declarations, since {why}"));
        }
        vec![step]
    }

    fn file(&self, stem: &str, name: &str) -> String {
        self.0.cudafe.file(format!("{stem}.{name}"))
    }

    fn have_code(&self) -> Result<bool> {
        Ok(!self.0.cudafe.folder.read(&self.file(WITH, SUMMARY))?.is_empty())
    }

    /// From a text of the headers to the summary of its code.
    fn compile(&self, stem: &str, actions: [&'static str; 2]) -> Vec<Step> {
        let Tools { cudafe, compiler } = &self.0;
        let [source, code, assembly] = [TEXT, "cpp", "s"].map(|name| self.file(stem, name));

        let mut front_end = self.0.front_end(&source, &code, Refusal::HeadersHaveMessages);
        front_end.args.retain(|arg| arg != MAKE_ID);
        set_option(&mut front_end.args, ID_FILE, cudafe.folder.arg(&cudafe.file(ID)));
        set_option(&mut front_end.args, STUB_FILE, "/dev/null".into());
        front_end.inputs = vec![source, cudafe.file(ID)];
        front_end.outputs = vec![code.clone()];

        let mut compile = self.0.to_assembly(&code, &assembly, Refusal::HeadersHaveMessages);
        // The text includes nothing, and has no macros left.
        let listing = compile.args.iter().rposition(|arg| arg == "-MD");
        compile.args.truncate(listing.unwrap_or(compile.args.len()));
        compile.args.retain(|arg| !arg.starts_with("-fmacro-prefix-map"));
        compile.depends_on.headers = None;
        if self.0.statics() != Statics::Dropped {
            compile.args.push("-Wno-unused-function".into());
        }

        let summary =
            Task::new("summarise-host", [assembly], [self.file(stem, SUMMARY)], |files| {
                files.write(0, texts::summary(&text(files, 0)?))
            });
        let steps = [front_end, compile].into_iter().zip(actions);
        let steps = steps.map(|(step, action)| common(step, action, cudafe));
        steps.chain([compiler.task(summary)]).collect()
    }
}

/// Writes the host's text and its `Lines`, as the first two outputs.
fn write_text(files: &Files<'_>, source: &Source<'_, '_>, omit: Omit) -> Result<(), Stop> {
    let whole = source.whole(omit);
    files.write(0, whole.text)?;
    files.write_json(1, &Lines { omit, table: whole.table })
}

/// The same step without anything that names its file, so that other files have it too.
fn common(mut step: Step, action: &'static str, cudafe: &NvccStep) -> Step {
    let mut is_value = false;
    for arg in &mut step.args {
        if std::mem::replace(&mut is_value, NAMING_OPTIONS.contains(&arg.as_str())) {
            *arg = WITH.into();
        } else if let Some((option, _)) = arg.split_once('=')
            && NAMING_OPTIONS.contains(&option)
        {
            *arg = format!("{option}={WITH}");
        }
    }
    step.label.action = action;
    step.caching.ignores_names = true;
    step.caching.common = true;
    Step { cost: cudafe.step.cost, ..step }
}
