//! Runs the front end on a preprocessed source, with questions about its types added at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use super::entries::{self, Entry};
use super::lowered::Lowered;
use crate::arch::Arch;
use crate::cpp::tokens::{self, Token, after_group, inside, spelled, split_commas};
use crate::device::symbol::stable;
use crate::engine::graph::Step;
use crate::error::{Error, IoContext, Result};
use crate::sys::files::write_if_changed;
use crate::sys::process::{self, Exit};
use crate::sys::template::fill;
use crate::sys::text::join;

/// The file name that the questions' lines have in messages.
const MARKER: &str = "gpu-build-questions";
/// The stub writes this for the anonymous namespace, which C++ cannot name.
const ANONYMOUS: &str = "_NV_ANON_NAMESPACE::";

/// The front end would stop after 100 errors, and have to be run again for each 100 refusals.
const NO_ERROR_LIMIT: &str = "-Xcudafe=--error_limit=1000000";

/// nvcc's option to stop after the front end.
pub(super) const SYNTAX_ONLY: &str = "--fdevice-syntax-only";

/// What `expand` puts for `__LINE__` and its kin.
pub(super) const BY_PLACE: &str = "gpu_build_by_place";

/// Types are given as C++ text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Question {
    /// A line that later ones need: a typedef.
    Preamble(String),
    /// The size, alignment, kind, and whether it is signed, and trivial to copy.
    Facts(String),
    /// The type's mangled name. Asking also adds its definition to what is known.
    Name(String),
    Offset(String, String),
    /// The size that the code generator gives the type.
    Stride(String),
    /// An expression's bits as an integer.
    Integer(String),
    /// The bytes of an array of `char` with this length.
    Bytes(String, u64),
    /// An expression's type and value, as the variable `gpu_build_value_<answer>`.
    Value(String),
}

impl Question {
    /// The expressions whose values are the answer, if it is one that any compiler can give.
    pub fn numbers(&self) -> Option<String> {
        match self {
            Self::Facts(ty) => {
                let facts = ["size", "align", "kind", "is_signed", "is_trivial"];
                Some(facts.map(|fact| format!("gpu_build_facts<{ty} >::{fact}")).join(", "))
            }
            Self::Offset(ty, field) => Some(format!("__builtin_offsetof({ty}, {field})")),
            Self::Integer(expression) => Some(format!("(unsigned long long)({expression})")),
            Self::Bytes(array, length) => {
                Some(join((0..*length).map(|at| format!("(unsigned char)({array})[{at}]")), ", "))
            }
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(super) enum Answer {
    Numbers(Vec<u64>),
    Name(String),
    Refused,
}

/// How far a text is compiled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    FrontEnd,
    Ptx,
}

/// What the host stub says of the kernels and variables, in C++.
#[derive(Default)]
pub(super) struct Stub {
    /// Each kernel's name, and its parameters' types.
    pub kernels: BTreeMap<String, (String, Vec<String>)>,
    pub variables: BTreeMap<String, String>,
    /// These give names to some of those types.
    pub typedefs: Vec<String>,
    /// The same kernels in the PTX; empty if none was made.
    pub entries: BTreeMap<String, Entry>,
}

/// The front end, set up for one source and target.
pub(super) struct FrontEnd<'a> {
    /// Its first tool is nvcc, and its arguments after the first are nvcc's.
    pub step: &'a Step,
    pub folder: &'a Path,
    pub arch: Arch,
    /// The files that are not the user's.
    pub system: &'a BTreeSet<&'a str>,
    /// How the text spells `__global__`.
    pub global: &'static str,
    pub has_syntax_only: bool,
    pub lowered: Lowered,
    pub answers: BTreeMap<Question, Answer>,
}

impl FrontEnd<'_> {
    /// Runs nvcc on `text`, as the file `input`.
    pub fn nvcc(&self, args: &[&str], input: &str, text: &str) -> Result<Exit> {
        write_if_changed(&self.folder.join(input), text)?;
        let mut command = Command::new(&self.step.tools[0]);
        command
            .args(&self.step.args[1..])
            .arg(format!("-gencode=arch=compute_{0},code=compute_{0}", self.arch))
            .args(args)
            .arg("-w")
            .arg(self.folder.join(input))
            .arg("-o")
            .arg(self.folder.join("out"))
            .envs(self.step.env.iter().cloned());
        if let Some((_, root)) = self.step.env.iter().rfind(|(name, _)| name == "PWD") {
            command.current_dir(root);
        }
        process::run(command)
    }

    fn output(&self, name: &str) -> Result<String> {
        let path = self.folder.join(name);
        Ok(String::from_utf8_lossy(&std::fs::read(&path).cannot("read", &path)?).into_owned())
    }

    /// What each of `names` expands to under these `#define` lines.
    pub fn expand(&self, defines: &str, names: &[&str]) -> Result<Vec<String>> {
        const LINE: &str = "gpu_build_macro";
        let by_place = [
            "LINE",
            "FILE",
            "FILE_NAME",
            "BASE_FILE",
            "INCLUDE_LEVEL",
            "COUNTER",
            "DATE",
            "TIME",
            "TIMESTAMP",
        ]
        .map(|name| format!("#undef __{name}__\n#define __{name}__ {BY_PLACE}\n"));
        let text = by_place.concat()
            + defines
            + &String::from_iter(names.iter().map(|name| format!("\n{LINE} {name} {LINE}_end")));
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
    pub fn lower(&mut self, text: &str, depth: Depth) -> Result<Result<Stub, String>> {
        let keep = self.folder.display().to_string();
        let mut args = vec!["-fatbin", "--keep", "--keep-dir", &keep, NO_ERROR_LIMIT];
        if depth == Depth::FrontEnd && self.has_syntax_only {
            args.push(SYNTAX_ONLY);
        }
        let exit = self.nvcc(&args, "source.cup", text)?;
        if is_refusal(&exit) {
            return Ok(Err(exit.log));
        }
        if !exit.status.success() {
            return Err(self.failure(exit));
        }
        self.lowered.read(&self.output("source.cudafe1.gpu")?, self.system);
        let mut stub = Stub::read(&self.output("source.cudafe1.stub.c")?);
        if depth == Depth::Ptx {
            stub.entries = entries::all(&self.output("source.ptx")?);
        }
        Ok(Ok(stub))
    }

    /// Gets an answer to each question. One that does not compile is refused, and the rest are asked again.
    pub fn ask(
        &mut self,
        text: &str,
        preamble: &[String],
        questions: BTreeSet<Question>,
    ) -> Result<()> {
        let first = self.answers.len();
        let mut open =
            Vec::from_iter(preamble.iter().cloned().map(Question::Preamble).chain(questions));
        let needs_code = open.iter().any(|question| matches!(question, Question::Stride(_)));
        let depth = if needs_code { Depth::Ptx } else { Depth::FrontEnd };
        loop {
            let lines = String::from_iter(
                open.iter()
                    .enumerate()
                    .map(|(index, question)| self.line(first + index, question) + "\n"),
            );
            let log = match self.lower(&self.with_questions(text, &lines), depth)? {
                Ok(stub) => {
                    let mut answers = stub.answers();
                    for (index, question) in open.into_iter().enumerate() {
                        let id = (first + index) as u64;
                        let answer = if let Question::Value(_) = question {
                            Some(Answer::Numbers(vec![id]))
                        } else {
                            answers.remove(&id)
                        };
                        self.answers.insert(question, answer.unwrap_or(Answer::Refused));
                    }
                    return Ok(());
                }
                Err(log) => log,
            };
            let blamed = blamed_lines(&log);
            let (refused, rest): (Vec<_>, Vec<_>) =
                open.into_iter().enumerate().partition(|(index, _)| blamed.contains(&(index + 1)));
            if refused.is_empty() {
                return Err(self.fault(log));
            }
            self.answers
                .extend(refused.into_iter().map(|(_, question)| (question, Answer::Refused)));
            open = rest.into_iter().map(|(_, question)| question).collect();
        }
    }

    /// `text`, then the templates of `probes.h`, then `lines`.
    pub fn with_questions(&self, text: &str, lines: &str) -> String {
        let helpers = fill(include_str!("../../templates/probes.h"), &[("global", self.global)]);
        // No preprocessor will see them.
        let helpers = join(helpers.lines().filter(|line| !line.starts_with("//")), "\n");
        format!("{text}\n# 1 \"gpu-build-helpers\"\n{helpers}\n# 1 \"{MARKER}\"\n{lines}")
    }

    fn line(&self, id: usize, question: &Question) -> String {
        let (global, device) = (self.global, self.global.replace("global", "device"));
        match question {
            Question::Preamble(line) => line.clone(),
            Question::Facts(_)
            | Question::Offset(..)
            | Question::Integer(_)
            | Question::Bytes(..) => {
                let numbers = question.numbers().unwrap_or_default();
                format!("template {global} void gpu_build_numbers<{id}, {numbers}>();")
            }
            Question::Name(ty) => format!(
                "template {global} void gpu_build_name<{id}>(gpu_build_facts<{ty} >::complete *);"
            ),
            Question::Stride(ty) => {
                format!("template {global} void gpu_build_stride<{id}>({ty} *, {ty} **);")
            }
            Question::Value(expression) => {
                format!("{device} auto gpu_build_value_{id} = ({expression});")
            }
        }
    }

    pub fn fault(&self, log: String) -> Error {
        Error::compile(format!(
            "the types of {} cannot be read for compute_{}",
            self.step.label.subject, self.arch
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
        let source = &self.step.label.subject;
        Error::compile(format!("the types of {source} cannot be read: the compiler {how}"))
            .with_diagnostics(exit.log)
    }
}

/// Whether the compiler read its input to the end, and found fault with it. Any other failure
/// says nothing about the input, so it must not become an answer, which would be cached.
fn is_refusal(exit: &Exit) -> bool {
    let is_verdict = |line: &str| {
        let after_count = line.trim_start_matches(|c: char| c.is_ascii_digit());
        // A crash or a full disk is counted too, but as a "catastrophic error".
        after_count.starts_with(" error detected in the compilation of")
            || after_count.starts_with(" errors detected in the compilation of")
            || line.contains("Formal parameter space overflowed")
    };
    exit.status.code().is_some_and(|code| code != 0)
        && !exit.ran_out_of_memory()
        && !exit.log.contains("died due to signal")
        && exit.log.lines().any(is_verdict)
}

/// The lines of the questions that `log` points to, from 1.
fn blamed_lines(log: &str) -> BTreeSet<usize> {
    let number = |(at, _): (usize, &str)| {
        let digits = match log[at + MARKER.len()..].strip_prefix('(') {
            Some(rest) => rest.split(')').next()?,
            // An error inside a template says `at line 7 of FILE`.
            None => log[..at].trim_end_matches('"').strip_suffix(" of ")?.rsplit(' ').next()?,
        };
        digits.parse().ok()
    };
    log.match_indices(MARKER).filter_map(number).collect()
}

impl Stub {
    pub fn read(text: &str) -> Self {
        let typedefs =
            text.lines().filter(|line| line.starts_with("typedef ") && line.ends_with(';'));
        let mut stub = Self {
            typedefs: typedefs.map(|line| line.replace(ANONYMOUS, "")).collect(),
            ..Self::default()
        };
        let tokens = tokens::all(text);
        let cpp = |tokens: &[Token<'_>]| spelled(tokens).replace(ANONYMOUS, "");
        for (at, token) in
            tokens.iter().enumerate().filter(|(_, token)| token.text.starts_with("__cudaRegister"))
        {
            match (token.text, split_commas(inside(&tokens, at + 1)).as_slice()) {
                // The second argument is `((void (*)(PARAMETERS))NAME)`.
                ("__cudaRegisterEntry", [_, pointer, symbol, ..]) => {
                    let cast = inside(pointer, 0);
                    let (ty, name) = (inside(cast, 0), &cast[after_group(cast, 0)..]);
                    let parameters = split_commas(inside(ty, after_group(ty, 1)))
                        .into_iter()
                        .map(cpp)
                        .filter(|ty| ty != "void");
                    stub.kernels
                        .insert(stable(&spelled(symbol)), (cpp(name), parameters.collect()));
                }
                // The second argument is `__shadow_var(SYMBOL, NAME)`.
                ("__cudaRegisterVariable" | "__cudaRegisterManagedVariable", [_, shadow, ..]) => {
                    if let [symbol, name] = split_commas(inside(shadow, 1))[..] {
                        // An instance of a variable template is in brackets.
                        let is_enclosed = name.first().is_some_and(|token| token.text == "(");
                        let name = if is_enclosed { inside(name, 0) } else { name };
                        stub.variables.insert(stable(&spelled(symbol)), cpp(name));
                    }
                }
                _ => {}
            }
        }
        stub
    }

    /// What the questions' kernels show, by their numbers.
    fn answers(&self) -> BTreeMap<u64, Answer> {
        let answer = |symbol: &String| {
            let number = |text: &str| text.split('E').next()?.parse::<u64>().ok();
            if let Some(rest) = symbol.strip_prefix("_Z17gpu_build_numbersIJ") {
                let numbers = Vec::from_iter(rest.split("Ly").filter_map(number));
                return Some((*numbers.first()?, Answer::Numbers(numbers[1..].to_vec())));
            }
            if let Some(rest) = symbol.strip_prefix("_Z16gpu_build_strideILi") {
                let stride = self.entries.get(symbol)?.stride?;
                return Some((number(rest)?, Answer::Numbers(vec![stride])));
            }
            let (id, ty) = symbol
                .strip_prefix("_Z14gpu_build_nameILi")?
                .strip_suffix("EvPT0_")?
                .split_once('E')?;
            // A global type goes by its plain name.
            let name = if ty.starts_with('N') {
                format!("_Z{ty}")
            } else {
                ty.trim_start_matches(|c: char| c.is_ascii_digit()).to_owned()
            };
            Some((number(id)?, Answer::Name(name)))
        };
        self.kernels.keys().filter_map(answer).collect()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;

    #[test]
    fn only_a_verdict_on_the_text_is_a_refusal() {
        let verdict = "a.cu(1): error: no\n\n2 errors detected in the compilation of \"a.cup\".\n";
        let crash = "1 catastrophic error detected in the compilation of \"a.cup\".";
        let (failed, killed) = (ExitStatus::from_raw(1 << 8), ExitStatus::from_raw(9));
        for (status, log, expected) in [
            (failed, verdict, true),
            (killed, verdict, false),
            (failed, "", false),
            (failed, "a.cu(1): error: no\nKilled\n", false),
            (failed, "a.cu(1): error: no\nSegmentation fault\n", false),
            (failed, "nvcc error   : 'cicc' died due to signal 11", false),
            (failed, crash, false),
        ] {
            assert_eq!(is_refusal(&Exit { status, log: log.into() }), expected, "{log}");
        }
    }

    #[test]
    fn each_form_of_message_blames_its_line() {
        let log = format!(
            "{MARKER}(12): error\n at line 3 of {MARKER}\n at line 40 of \"{MARKER}\"\na.cu(5): error"
        );
        assert_eq!(Vec::from_iter(blamed_lines(&log)), [3, 12, 40]);
    }
}
