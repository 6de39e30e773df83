//! Asks the host preprocessor where it looks for headers, and what it defines by itself.

use std::path::Path;
use std::process::Command;

use crate::sys::digest::Digest;
use crate::sys::process::ask;
use crate::sys::sync::Memo;

/// How the preprocessor behaves under one set of flags.
#[derive(Clone, Debug)]
pub(super) struct Preprocessor {
    /// The include path, then the folders of it that do not exist.
    pub search: Vec<String>,
    /// Those of its own `#define` lines that could hide an input, as a wrapper script's might.
    pub macros: String,
    /// Covers its version and its macros, so it also sees through a wrapper script and `-march=native`.
    pub identity: Digest,
}

/// The answers so far, by command line.
#[derive(Default)]
pub(super) struct Preprocessors(Memo<Vec<String>, Option<Preprocessor>>);

impl Preprocessors {
    /// `words` is a real preprocessing or compiling command for `source`.
    pub fn ask(&self, words: &[String], source: &str, root: &Path) -> Option<Preprocessor> {
        // Drops what differs between files and targets, so that one answer serves them all.
        let mut kept = Vec::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match word.as_str() {
                "-o" | "-include" | "-D" => drop(words.next()),
                "-c" | "-E" => {}
                _ if word == source
                    || ["-D", "-frandom-seed", "-fmacro-prefix-map"]
                        .iter()
                        .any(|flag| word.starts_with(flag)) => {}
                _ => kept.push(word.clone()),
            }
        }
        self.0.get(kept.clone(), || {
            let (program, args) = kept.split_first()?;
            let answer = ask(Command::new(program)
                .args(args)
                .args(["-E", "-dM", "-v", "-"])
                .current_dir(root))
            .ok()?;
            let listed =
                answer.split_once("search starts here:\n")?.1.split_once("End of search list.")?.0;
            let absent = answer.lines().filter_map(|line| {
                line.strip_prefix("ignoring nonexistent directory \"")?.strip_suffix('"')
            });
            let search = listed.lines().filter_map(|line| line.strip_prefix(' ')).chain(absent);
            let mut macros =
                Vec::from_iter(answer.lines().filter(|line| line.starts_with("#define ")));
            macros.retain(|line| {
                !line.starts_with("#define __has_include")
                    && (line.contains("has_") || line.contains("_include"))
            });
            let facts = answer.lines().filter(|line| {
                line.starts_with("#define ")
                    || (line.contains(" version ") && !line.starts_with(' '))
            });
            Some(Preprocessor {
                identity: Digest::of_all(facts.chain([listed])),
                search: search.map(str::to_owned).collect(),
                macros: macros.join("\n"),
            })
        })
    }
}
