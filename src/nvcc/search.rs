//! Asks the host preprocessor where it looks for headers, and what it defines by itself.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crate::cache::Digest;
use crate::cache::reads::Search;
use crate::env::Env;
use crate::sorted::Gather;
use crate::sync::Memo;
use crate::toolkit::ask;

/// How the preprocessor behaves under one set of flags.
#[derive(Clone, Debug)]
pub(super) struct Behaviour {
    pub search: Arc<Search>,
    /// Covers its version and its macros, so it also sees through a wrapper script and `-march=native`.
    pub identity: Digest,
}

pub(super) struct Prober {
    /// The toolkit's folder, as compilers see it.
    toolkit: PathBuf,
    /// The folders that variables add to the search.
    from_env: Vec<PathBuf>,
    answers: Memo<Vec<String>, Option<Behaviour>>,
}

impl Prober {
    pub fn new(toolkit: PathBuf, env: &Env) -> Self {
        let variables = ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"];
        let from_env = variables.iter().flat_map(|name| env.paths(name)).gather();
        Self { toolkit, from_env, answers: Memo::default() }
    }

    /// The search of a compiler that lists `folders` when it is given `args`. Those that nobody
    /// asked for are its own.
    pub fn search(&self, folders: Vec<String>, args: &[String]) -> Arc<Search> {
        let is_asked_for = |folder: &&String| {
            let name = folder.trim_end_matches('/');
            args.iter().any(|arg| arg.trim_end_matches('/').ends_with(name))
                || self.from_env.iter().any(|added| added == Path::new(name))
        };
        let own = folders.iter().filter(|folder| !is_asked_for(folder)).map(PathBuf::from);
        let system = own.chain([self.toolkit.clone()]).gather();
        Arc::new(Search { folders, system })
    }

    /// `words` is a real preprocessing or compiling command for `source`.
    pub fn probe(&self, words: &[String], source: &str, root: &Path) -> Option<Behaviour> {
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
        self.answers.get(kept.clone(), || {
            let (program, args) = kept.split_first()?;
            let answer = ask(Command::new(program)
                .args(args)
                .args(["-E", "-dM", "-v", "-"])
                .current_dir(root))
            .ok()?;
            let listed =
                answer.split_once("search starts here:\n")?.1.split_once("End of search list.")?.0;
            let folders: Vec<String> = listed
                .lines()
                .filter_map(|line| line.strip_prefix(' '))
                .map(str::to_owned)
                .collect();
            let facts = answer.lines().filter(|line| {
                line.starts_with("#define ")
                    || (line.contains(" version ") && !line.starts_with(' '))
            });
            Some(Behaviour {
                identity: Digest::of_all(facts.chain([listed])),
                search: self.search(folders, args),
            })
        })
    }
}
