//! Runs the front end on a preprocessed source, with questions about its types added at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::describe::Describer;
use super::lowered::Lowered;
use super::messages::{MARKER, blamed_lines, is_refusal};
use super::question::{self, Answer, Answers, Question};
use super::source::SourceText;
use crate::arch::Arch;
use crate::cpp::stub;
use crate::cpp::tokens::{self, Token, spelled};
use crate::device::ptx::{self, Entry};
use crate::device::symbol::stable;
use crate::error::{Error, IoContext, Result};
use crate::interface::Interface;
use crate::plan::typing::BindingKeys;
use crate::sys::files::write_if_changed;
use crate::sys::process::{self, Exit};
use crate::sys::template::fill;
use crate::sys::text::join;

/// Each round of questions reaches the types behind one more pointer.
const MAX_ROUNDS: usize = 24;

/// The front end would stop after 100 errors, and have to be run again for each 100 refusals.
const NO_ERROR_LIMIT: &str = "-Xcudafe=--error_limit=1000000";

/// nvcc's option to stop after the front end.
pub(super) const SYNTAX_ONLY: &str = "--fdevice-syntax-only";

/// What `expand` puts for `__LINE__` and its kin.
pub(super) const BY_PLACE: &str = "gpu_build_by_place";

/// The built-in macros whose values depend on where or when they are used.
const MACROS_BY_PLACE: [&str; 9] = [
    "LINE",
    "FILE",
    "FILE_NAME",
    "BASE_FILE",
    "INCLUDE_LEVEL",
    "COUNTER",
    "DATE",
    "TIME",
    "TIMESTAMP",
];

/// How far a text is compiled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    FrontEnd,
    Ptx,
}

/// What a text registers with the CUDA runtime, by stable symbols.
#[derive(Default)]
pub(super) struct Registered {
    pub kernels: BTreeMap<String, stub::Kernel>,
    pub variables: BTreeMap<String, stub::Variable>,
    /// These give names to some of the parameters' types.
    pub typedefs: Vec<String>,
    /// The same kernels in the PTX; empty if none was made. The front end and the code generator lay
    /// some structs out differently, so each checks the other.
    pub entries: BTreeMap<String, Entry>,
}

impl Registered {
    fn from_stub(text: &str) -> Self {
        let stub = stub::read(text);
        let mut registered = Self { typedefs: stub.typedefs, ..Self::default() };
        for kernel in stub.kernels {
            registered.kernels.entry(stable(&kernel.symbol)).or_insert(kernel);
        }
        for variable in stub.variables {
            registered.variables.entry(stable(&variable.symbol)).or_insert(variable);
        }
        registered
    }

    /// What the questions' kernels show, by the questions' numbers.
    fn answers(&self) -> BTreeMap<u64, Answer> {
        let symbols = self.kernels.keys();
        symbols.filter_map(|symbol| question::answer(symbol, self.entries.get(symbol))).collect()
    }
}

/// How to run nvcc with one source's options.
#[derive(Clone, Debug)]
pub(super) struct NvccCommand {
    pub program: PathBuf,
    /// All but the input, the output and the target.
    pub args: Vec<String>,
    pub env: Arc<Vec<(OsString, OsString)>>,
    /// The package's folder, which relative paths in `args` start from.
    pub root: PathBuf,
    /// Whether it knows `SYNTAX_ONLY`.
    pub has_syntax_only: bool,
}

/// The front end, set up for one source and target, and what it has said so far.
pub(super) struct FrontEnd<'a> {
    pub command: &'a NvccCommand,
    /// What messages call the source.
    pub subject: &'a str,
    pub source: &'a SourceText<'a>,
    pub folder: &'a Path,
    pub arch: Arch,
    pub selection: &'a BindingKeys,
    pub lowered: Lowered,
    pub answers: Answers,
}

impl FrontEnd<'_> {
    /// Runs nvcc on `text`, as the file `input`.
    pub fn nvcc(&self, args: &[&str], input: &str, text: &str) -> Result<Exit> {
        write_if_changed(&self.folder.join(input), text)?;
        let mut command = Command::new(&self.command.program);
        command
            .args(&self.command.args)
            .arg(format!("-gencode=arch=compute_{0},code=compute_{0}", self.arch))
            .args(args)
            .arg("-w")
            .arg(self.folder.join(input))
            .arg("-o")
            .arg(self.folder.join("out"))
            .envs(self.command.env.iter().cloned())
            .env("PWD", &self.command.root)
            .current_dir(&self.command.root);
        process::run(command)
    }

    fn output(&self, name: &str) -> Result<String> {
        let path = self.folder.join(name);
        Ok(String::from_utf8_lossy(&std::fs::read(&path).cannot("read", &path)?).into_owned())
    }

    /// What each of `names` expands to under these `#define` lines.
    pub fn expand(&self, defines: &str, names: &[&str]) -> Result<Vec<String>> {
        const LINE: &str = "gpu_build_macro";
        let mut text = String::new();
        for name in MACROS_BY_PLACE {
            text += &format!("#undef __{name}__\n#define __{name}__ {BY_PLACE}\n");
        }
        text += defines;
        for name in names {
            text += &format!("\n{LINE} {name} {LINE}_end");
        }
        let exit = self.nvcc(&["-E"], "macros.cu", &text)?;
        if !exit.status.success() {
            return Err(self.failure(exit));
        }
        let expanded = self.output("out")?;
        let tail = tokens::all(&expanded[expanded.find(LINE).unwrap_or(0)..]);
        let value = |tokens: &[Token<'_>]| {
            spelled(tokens.split(|token| token.text.starts_with(LINE)).next().unwrap_or_default())
        };
        Ok(tail.split(|token| token.text == LINE).skip(1).map(value).collect())
    }

    /// Learns what `text` declares. The inner `Err` has the faults that the front end found in it.
    pub fn lower(&mut self, text: &str, depth: Depth) -> Result<Result<Registered, String>> {
        let keep = self.folder.display().to_string();
        let mut args = vec!["-fatbin", "--keep", "--keep-dir", &keep, NO_ERROR_LIMIT];
        if depth == Depth::FrontEnd && self.command.has_syntax_only {
            args.push(SYNTAX_ONLY);
        }
        let exit = self.nvcc(&args, "source.cup", text)?;
        if is_refusal(&exit) {
            return Ok(Err(exit.log));
        }
        if !exit.status.success() {
            return Err(self.failure(exit));
        }
        self.lowered.read(&self.output("source.cudafe1.gpu")?, &self.source.regions.system);
        let mut registered = Registered::from_stub(&self.output("source.cudafe1.stub.c")?);
        if depth == Depth::Ptx {
            let entries = ptx::entries(self.output("source.ptx")?.as_bytes()).into_iter();
            registered.entries = entries.map(|(symbol, entry)| (stable(&symbol), entry)).collect();
        }
        Ok(Ok(registered))
    }

    pub fn describer<'d>(&'d self, answers: &'d Answers) -> Describer<'d> {
        let mut describer = Describer::new(&self.lowered, answers, !self.source.is_host);
        describer.text = self.source.regions.text;
        describer.opaque = &self.selection.opaque;
        describer
    }

    /// Calls `describe`, gets answers to what it asked, and repeats to a fixed point.
    /// `typedefs` are lines that the questions need.
    pub fn describe_fully(
        &mut self,
        typedefs: &[String],
        describe: impl Fn(&mut Describer<'_>) -> Interface,
    ) -> Result<Interface> {
        let source = self.source;
        let mut text = None;
        let mut round = 0;
        loop {
            let mut describer = self.describer(&self.answers);
            let mut described = describe(&mut describer);
            self.selection.describe_types(&mut describer, &mut described);
            let Describer { types, questions, faults, .. } = describer;
            if questions.is_empty() || round == MAX_ROUNDS {
                if let Some(fault) = faults.first() {
                    return Err(Error::config(fault).within(self.subject));
                }
                return Ok(Interface { types, ..described });
            }
            let text = text.get_or_insert_with(|| source.without_bodies(Vec::new()));
            self.ask(text, typedefs, questions)?;
            round += 1;
        }
    }

    /// Gets an answer to each question. One that does not compile is refused, and the rest are
    /// asked again.
    fn ask(
        &mut self,
        text: &str,
        typedefs: &[String],
        questions: BTreeSet<Question>,
    ) -> Result<()> {
        let first_id = self.answers.len();
        let mut open = Vec::from_iter(typedefs.iter().cloned().map(Question::Preamble));
        open.extend(questions);
        let needs_code = open.iter().any(|question| matches!(question, Question::Stride(_)));
        let depth = if needs_code { Depth::Ptx } else { Depth::FrontEnd };
        loop {
            let mut lines = String::new();
            for (id, question) in (first_id..).zip(&open) {
                lines += &question.line(id, self.source.global());
                lines.push('\n');
            }
            match self.lower(&self.with_questions(text, &lines), depth)? {
                Ok(registered) => {
                    self.note_answers(open, first_id, &registered);
                    return Ok(());
                }
                Err(log) => open = self.refuse_blamed(open, log)?,
            }
        }
    }

    fn note_answers(&mut self, asked: Vec<Question>, first_id: usize, registered: &Registered) {
        let mut answers = registered.answers();
        for (id, question) in (first_id as u64..).zip(asked) {
            let answer = match question {
                Question::Value(_) | Question::Type(_) => Answer::Numbers(vec![id]),
                _ => answers.remove(&id).unwrap_or(Answer::Refused),
            };
            self.answers.insert(question, answer);
        }
    }

    /// Notes the questions that `log` blames as refused, and returns the others.
    fn refuse_blamed(&mut self, asked: Vec<Question>, log: String) -> Result<Vec<Question>> {
        let blamed = blamed_lines(&log);
        let count = asked.len();
        let mut rest = Vec::new();
        for (line, question) in (1..).zip(asked) {
            if blamed.contains(&line) {
                self.answers.insert(question, Answer::Refused);
            } else {
                rest.push(question);
            }
        }
        if rest.len() == count {
            return Err(self.fault(log));
        }
        Ok(rest)
    }

    /// `text`, then the templates of `probes.h`, then `lines`.
    pub fn with_questions(&self, text: &str, lines: &str) -> String {
        let helpers =
            fill(include_str!("../../templates/probes.h"), &[("global", self.source.global())]);
        // No preprocessor will see them.
        let helpers = join(helpers.lines().filter(|line| !line.starts_with("//")), "\n");
        format!("{text}\n# 1 \"gpu-build-helpers\"\n{helpers}\n# 1 \"{MARKER}\"\n{lines}")
    }

    /// The error for a text that the front end refuses, through no fault of a question.
    pub fn fault(&self, log: String) -> Error {
        Error::compile(format!(
            "the types of {} cannot be read for compute_{}",
            self.subject, self.arch
        ))
        .with_diagnostics(log)
    }

    /// The error for a tool that did not get as far as an answer.
    pub fn failure(&self, exit: Exit) -> Error {
        let how = if exit.ran_out_of_memory() {
            "was killed, or ran out of memory".to_owned()
        } else {
            format!("failed ({})", exit.status)
        };
        let source = self.subject;
        Error::compile(format!("the types of {source} cannot be read: the compiler {how}"))
            .with_diagnostics(exit.log)
    }
}
