//! Puts the front end's questions to the host compiler, which is what builds host functions.
//!
//! Each question instantiates a template that has no definition, so its answer shows in an error.
//! That needs no object file, and holds even if the compiler rejects some of CUDA's headers.

use std::collections::BTreeMap;

use super::front_end::FrontEnd;
use super::question::{Answer, Answers, Question};
use crate::error::Result;
use crate::sys::platform::Platform;
use crate::toolkit::host::CompilerKind;

const SAYS: &str = "gpu_build_says";

#[derive(Clone, Debug)]
pub(super) struct HostChecker {
    /// They have it check a preprocessed text, and report every error on a line of its own.
    flags: String,
    /// The attribute for the calling convention of Rust's `extern "C"`, where there are several.
    convention: String,
}

impl HostChecker {
    /// `None` for MSVC, which stops after 100 errors.
    pub fn new(kind: CompilerKind, platform: &Platform) -> Option<Self> {
        let own = match kind {
            CompilerKind::Gcc => "-fmax-errors=0,-fno-diagnostics-show-caret",
            CompilerKind::Clang => "-ferror-limit=0,-fno-caret-diagnostics",
            CompilerKind::Msvc => return None,
        };
        let flags = format!(
            "-Xcompiler=-xc++-cpp-output,-fsyntax-only,-fno-access-control,-Wno-fatal-errors,\
             -fdiagnostics-color=never,-fmessage-length=0,{own}"
        );
        let is_x86 = platform.triple.starts_with("x86_64-");
        let convention = if is_x86 { "__attribute__((sysv_abi))" } else { "" };
        Some(Self { flags, convention: convention.into() })
    }

    /// A question that has an answer only if Rust can call the function at `path` as one whose
    /// proxy has these parameters.
    pub fn callable(path: &str, proxy: &[String]) -> Question {
        let pointer = format!("gpu_build_function<void({})>::type", proxy.join(", "));
        Question::Integer(format!("sizeof(static_cast<{pointer}>(&::{path}))"))
    }

    /// Its answers to `more`, and to all that the front end has answered about `text`.
    pub fn ask(
        &self,
        front_end: &FrontEnd<'_>,
        text: &str,
        typedefs: &[String],
        more: Vec<Question>,
    ) -> Result<Answers> {
        let mut answers = front_end.answers.clone();
        let known = answers.iter().filter(|(_, answer)| matches!(answer, Answer::Numbers(_)));
        let questions = Vec::from_iter(known.map(|(question, _)| question.clone()).chain(more));
        let mut lines = format!(
            "template <unsigned long long...> struct {SAYS};\n\
             template <class> struct gpu_build_function;\n\
             template <class R, class... P> struct gpu_build_function<void(R *, P...)> {{\n\
             typedef R ({} *type)(P...); }};\n{}\n",
            self.convention,
            typedefs.join("\n")
        );
        for (id, question) in questions.iter().enumerate() {
            if let Some(numbers) = question.numbers() {
                lines += &format!("template struct {SAYS}<{id}, {numbers}>;\n");
            }
        }
        // Its answer proves that the compiler got to the end.
        let last = questions.len() as u64;
        lines += &format!("template struct {SAYS}<{last}, 0>;\n");

        let text = front_end.with_questions(text, &lines);
        let exit = front_end.nvcc(&["-c", &self.flags], "host.cpp", &text)?;
        let mut said = said(&exit.log);
        if !said.contains_key(&last) {
            return Err(front_end.failure(exit));
        }
        for (id, question) in (0..).zip(questions) {
            answers.insert(question, said.remove(&id).map_or(Answer::Refused, Answer::Numbers));
        }
        Ok(answers)
    }
}

/// The numbers in each `gpu_build_says<ID, NUMBERS>` of the messages.
fn said(log: &str) -> BTreeMap<u64, Vec<u64>> {
    let answer = |rest: &str| {
        let (list, _) = rest.strip_prefix('<')?.split_once('>')?;
        let number = |text: &str| text.trim().trim_end_matches(['U', 'L', 'u', 'l']).parse().ok();
        let numbers: Vec<u64> = list.split(',').map(number).collect::<Option<_>>()?;
        let (id, numbers) = numbers.split_first()?;
        Some((*id, numbers.to_vec()))
    };
    log.split(SAYS).skip(1).filter_map(answer).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn answers_are_read_from_gcc_and_clang() {
        let log = "q:1:17: error: explicit instantiation of \u{2018}struct gpu_build_says<0, 8, 4>\u{2019}\n\
            q:2:17: error: undefined template 'gpu_build_says<1ULL, 16ULL>'\n\
            template struct gpu_build_says<2, sizeof(S)>;";
        assert_eq!(Vec::from_iter(super::said(log)), [(0, vec![8, 4]), (1, vec![16])]);
    }
}
