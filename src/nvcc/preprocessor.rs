//! Asks the host preprocessor where it looks for headers, and what it defines by itself.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::sys::digest::Digest;
use crate::sys::process::ask;
use crate::sys::sync::Memo;

/// How the preprocessor behaves under one set of flags.
#[derive(Clone, Debug)]
pub(crate) struct Preprocessor {
    /// The include path, then the folders of it that do not exist.
    pub search: Vec<String>,
    /// Those of its own `#define` lines that could hide an input, as a wrapper script's might.
    pub macros: String,
    /// Covers its version and its macros, so it also sees through a wrapper script and `-march=native`.
    pub identity: Digest,
    /// The folders that it left out of the include path, since they are others under a second name.
    pub duplicates: Vec<String>,
    /// The files and folders of its installation that decide this answer, such as cc1plus.
    pub installation: Vec<PathBuf>,
}

/// The answers so far, by command line.
#[derive(Default)]
pub(crate) struct Preprocessors(Memo<Vec<String>, Option<Preprocessor>>);

impl Preprocessors {
    /// `words` is a real preprocessing or compiling command for `source`.
    pub fn ask(&self, words: &[String], source: &str, root: &Path) -> Option<Preprocessor> {
        let common = common_words(words, source);
        self.0.get(common.clone(), || {
            let (program, args) = common.split_first()?;
            let mut command = Command::new(program);
            command.args(args).args(["-E", "-dM", "-v", "-"]).current_dir(root);
            Preprocessor::from_answer(&ask(&mut command).ok()?)
        })
    }
}

/// A command without what differs between files and targets, so that one answer serves them all.
fn common_words(words: &[String], source: &str) -> Vec<String> {
    const OWN_FLAGS: [&str; 3] = ["-D", "-frandom-seed", "-fmacro-prefix-map"];
    let mut kept = Vec::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        match word.as_str() {
            "-o" | "-include" | "-D" => drop(words.next()),
            "-c" | "-E" => {}
            _ if word == source || OWN_FLAGS.iter().any(|flag| word.starts_with(flag)) => {}
            _ => kept.push(word.clone()),
        }
    }
    kept
}

impl Preprocessor {
    /// `answer` is what `-E -dM -v` prints.
    fn from_answer(answer: &str) -> Option<Self> {
        let (_, from_list) = answer.split_once("search starts here:\n")?;
        let (list, _) = from_list.split_once("End of search list.")?;
        let present = list.lines().filter_map(|line| line.strip_prefix(' '));
        let ignored = |why: &'static str| {
            answer.lines().filter_map(move |line| line.strip_prefix(why)?.strip_suffix('"'))
        };
        let absent = ignored("ignoring nonexistent directory \"");

        let is_define = |line: &str| line.starts_with("#define ");
        let could_hide_input = |line: &&str| {
            is_define(line)
                && !line.starts_with("#define __has_include")
                && (line.contains("has_") || line.contains("_include"))
        };
        let is_version = |line: &str| line.contains(" version ") && !line.starts_with(' ');
        let facts = answer.lines().filter(|line| is_define(line) || is_version(line));
        Some(Self {
            search: present.chain(absent).map(str::to_owned).collect(),
            macros: Vec::from_iter(answer.lines().filter(could_hide_input)).join("\n"),
            identity: Digest::of_all(facts.chain([list])),
            duplicates: ignored("ignoring duplicate directory \"").map(str::to_owned).collect(),
            installation: answer.lines().filter_map(installed_path).collect(),
        })
    }
}

/// The part of the compiler's installation that a line of `-v` names.
fn installed_path(line: &str) -> Option<PathBuf> {
    if let Some(selected) = line.strip_prefix("Selected GCC installation: ") {
        // clang takes the newest in this folder.
        return Some(Path::new(selected).parent()?.to_owned());
    }
    if line.starts_with(' ') && line.contains(" -E ") {
        return shlex::Shlex::new(line).next().map(PathBuf::from);
    }
    let file =
        line.strip_prefix("Reading specs from ").or(line.strip_prefix("Configuration file: "));
    file.map(PathBuf::from)
}
