//! All the words that nvcc will see: its command line, its variables and its options files.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::reason::Reason;
use crate::sys::env::Env;
use crate::sys::text::join;
use crate::toolkit::grammar::{
    Argument, FLAG_VARIABLES, Grammar, MAX_NESTING, file_words, split_list, split_words,
};

/// With one of these, nvcc only answers a question.
const QUESTIONS: [&str; 10] = [
    "--version",
    "-V",
    "--help",
    "-h",
    "--dryrun",
    "-dryrun",
    "--list-gpu-code",
    "-code-ls",
    "--list-gpu-arch",
    "-arch-ls",
];

pub(super) const THREADS: &str = "--threads";

pub(super) struct Arguments {
    given: Vec<OsString>,
    /// In nvcc's order. An option that `options.txt` lacks is a word like any other.
    pub all: Vec<Argument>,
    pub options_files: Vec<PathBuf>,
    /// Where the command line has `--threads`.
    threads_given: Vec<Range<usize>>,
    /// The variables that have `--threads`, each with its other words.
    threads_in_variables: Vec<(&'static str, String)>,
}

impl Arguments {
    /// Faults are left for nvcc to report.
    pub fn read(given: Vec<OsString>, root: &Path, env: &Env) -> Self {
        let grammar = Grammar::from_help(include_str!("options.txt"));
        let words = Vec::from_iter(given.iter().map(|word| word.to_string_lossy().into_owned()));
        let own = parse(&grammar, &words);
        let threads = own.iter().filter(|(argument, _)| argument.is(THREADS));
        let mut arguments = Self {
            given,
            all: Vec::new(),
            options_files: Vec::new(),
            threads_given: threads.map(|(_, place)| place.clone()).collect(),
            threads_in_variables: Vec::new(),
        };
        let [before, after] = FLAG_VARIABLES.map(|name| {
            let words = split_words(&env.get(name).unwrap_or_default());
            let parsed = parse(&grammar, &words);
            if parsed.iter().any(|(argument, _)| argument.is(THREADS)) {
                let others = parsed.iter().filter(|(argument, _)| !argument.is(THREADS));
                let others = join(others.flat_map(|(_, place)| &words[place.clone()]), " ");
                arguments.threads_in_variables.push((name, others));
            }
            parsed
        });
        for list in [before, own, after] {
            arguments.add(list, &grammar, root, MAX_NESTING);
        }
        arguments
    }

    /// An options file that lies deeper than `depth` is left as a word that is not understood.
    fn add(&mut self, list: Vec<Placed>, grammar: &Grammar, root: &Path, depth: usize) {
        for (argument, _) in list {
            if !argument.is("--options-file") {
                self.all.push(argument);
            } else if depth == 0 {
                self.all.push(Argument { option: None, ..argument });
            } else {
                for file in split_list(&argument.value.unwrap_or_default()) {
                    let file = root.join(file.replace('"', ""));
                    // Reading a pipe would leave nothing for nvcc.
                    if file.is_file() {
                        self.add(parse(grammar, &file_words(&file)), grammar, root, depth - 1);
                    }
                    self.options_files.push(file);
                }
            }
        }
    }

    /// The command line as it came.
    pub fn given(&self) -> &[OsString] {
        &self.given
    }

    /// The values of the option with this long name.
    pub fn values<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.all.iter().filter(move |argument| argument.is(option));
        named.filter_map(|argument| argument.value.as_deref())
    }

    pub fn has(&self, option: &str) -> bool {
        self.all.iter().any(|argument| argument.is(option))
    }

    /// The words that are not options.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.other_words().filter(|word| !word.starts_with('-'))
    }

    /// The words that are not known options.
    pub fn other_words(&self) -> impl Iterator<Item = &str> {
        let others = self.all.iter().filter(|argument| argument.option.is_none());
        others.map(|argument| argument.text.as_str())
    }

    /// What reports call the call.
    pub fn subject(&self) -> String {
        let inputs = Vec::from_iter(self.inputs());
        match inputs[..] {
            [] => join(self.given.iter().take(3).map(|word| word.display()), " "),
            [first, _, _, ..] => format!("{first} and {} more", inputs.len() - 1),
            _ => inputs.join(" "),
        }
    }

    /// Why the real nvcc should simply take this process's place, if it should.
    pub fn needs_no_slot(&self) -> Option<Reason> {
        let has_any = |words: &[&str]| self.other_words().any(|word| words.contains(&word));
        if self.given.is_empty() || has_any(&QUESTIONS) {
            return Some(Reason::Question);
        }
        // What feeds a stream may be another call, which must not wait for this one's slot.
        let is_stream = |word: &str| {
            word == "-"
                || ["/dev/std", "/dev/fd/", "/proc/self/fd/"]
                    .iter()
                    .any(|start| word.starts_with(start))
        };
        let waits = self.other_words().any(is_stream) || has_any(&["--run", "-run"]);
        waits.then_some(Reason::Interactive)
    }

    /// How many compilers the real nvcc would keep busy.
    pub fn compilers_at_once(&self) -> usize {
        let threads = match self.values(THREADS).last().map(str::parse) {
            Some(Ok(0)) => std::thread::available_parallelism().map_or(1, usize::from),
            Some(Ok(threads)) => threads,
            _ => 1,
        };
        if self.values("--gpu-architecture").any(|name| name.starts_with("all")) {
            return threads;
        }
        let targets = self.values("--generate-code").chain(self.values("--gpu-code"));
        threads.min(targets.count().max(1) * self.inputs().count().max(1))
    }

    /// Gives `nvcc` these arguments, but with this many threads. An options file keeps its own.
    pub fn add_with_threads(&self, threads: usize, nvcc: &mut Command) {
        if threads > 1 {
            nvcc.arg(format!("{THREADS}={threads}"));
        }
        let is_kept = |index: &usize| !self.threads_given.iter().any(|place| place.contains(index));
        nvcc.args((0..self.given.len()).filter(is_kept).map(|index| &self.given[index]));
        nvcc.envs(self.threads_in_variables.clone());
    }
}

/// An argument, and where its words are.
type Placed = (Argument, Range<usize>);

fn parse(grammar: &Grammar, words: &[String]) -> Vec<Placed> {
    let mut parsed = Vec::new();
    let mut rest = words.iter().cloned();
    while let Some(word) = rest.next() {
        let start = words.len() - rest.len() - 1;
        let lacks_value = |_| Argument { option: None, value: None, text: words[start].clone() };
        let argument = grammar.argument(word, &mut rest).unwrap_or_else(lacks_value);
        parsed.push((argument, start..words.len() - rest.len()));
    }
    parsed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str, appended: &str) -> Arguments {
        let env = Env::from_pairs([("NVCC_APPEND_FLAGS", appended)]);
        Arguments::read(line.split(' ').map(OsString::from).collect(), "/".as_ref(), &env)
    }

    #[test]
    fn threads_are_replaced_in_every_spelling_and_nothing_else_is() {
        let arguments = read("-t 8 -c -t4 -MT -t k.cu --threads=2", "-DA=\"b c\" --threads 3 -G");
        let mut command = Command::new("nvcc");
        arguments.add_with_threads(2, &mut command);
        assert_eq!(Vec::from_iter(command.get_args()), ["--threads=2", "-c", "-MT", "-t", "k.cu"]);
        assert_eq!(command.get_envs().next().unwrap().1.unwrap(), "-DA=\"b c\" -G");
    }

    #[test]
    fn a_call_that_reads_a_stream_takes_no_slot() {
        for input in ["-", "/dev/stdin", "/dev/fd/63"] {
            let reason = read(&format!("-c -x cu {input}"), "").needs_no_slot();
            assert_eq!(reason, Some(Reason::Interactive), "{input}");
        }
        assert_eq!(read("-E k.cu -o -", "").needs_no_slot(), None);
    }

    #[test]
    fn threads_count_only_as_far_as_there_is_work_for_them() {
        let two = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90";
        for (line, count) in [
            (format!("k.cu {two}"), 1),
            (format!("k.cu -t8 {two}"), 2),
            ("k.cu -t8".into(), 1),
            ("k.cu -t8 -arch=all".into(), 8),
        ] {
            assert_eq!(read(&line, "").compilers_at_once(), count, "{line}");
        }
    }
}
