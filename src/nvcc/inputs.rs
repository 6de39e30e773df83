//! Finds the files that a command line names, since any flag may make a tool read one.

use std::path::{Path, PathBuf};

use super::dryrun::values;
use crate::toolkit::grammar::{MAX_NESTING, file_words};

/// The files that `args` name, directly or through options files, apart from those in the
/// temporary folder `prefix`. Forced headers, and libraries that a link could find, are listed even
/// if they are absent.
pub(super) fn named_files(args: &[String], prefix: &str, root: &Path) -> Vec<PathBuf> {
    let mut words = Vec::from_iter(args.iter().filter(|arg| !arg.contains(prefix)).cloned());
    let mut files = Vec::new();
    // Each round looks at the words that the last one found in options files.
    let mut start = 0;
    for _ in 0..MAX_NESTING {
        let mut inner = Vec::new();
        for (index, word) in words.iter().enumerate().skip(start) {
            let before = index.checked_sub(1).map_or("", |before| &words[before]);
            // cicc's `--…_name` options only label its output, and macros are not read as files.
            if before.ends_with("_name") || before == "-D" || word.starts_with("-D") {
                continue;
            }
            let holds_options =
                word.contains('@') || asks_for_options(word) || asks_for_options(before);
            for path in possible_paths(word).filter(|path| root.join(path).is_file()) {
                if holds_options {
                    inner.extend(file_words(&root.join(path)));
                }
                files.push(PathBuf::from(path));
            }
        }
        start = words.len();
        words.extend(inner);
    }
    // A forced header is first looked for in the working folder.
    let lists = forced_headers(&words).chain(values(&words, "--pre-include"));
    let forced = lists.flat_map(|list| list.split(','));
    files.extend(forced.filter(|name| *name != "cuda_runtime.h").map(PathBuf::from));
    files.extend(libraries(&words));
    files.sort();
    files.dedup();
    files
}

/// The headers that the host compiler reads before the source: `-include a.h`, `-imacrosb.h`.
pub(super) fn forced_headers(words: &[String]) -> impl Iterator<Item = &str> {
    // Only the short spellings can be joined: cicc's `--include_file_name` is another option.
    let joined = words.iter().filter_map(|word| {
        let rest = word.strip_prefix("-include").or_else(|| word.strip_prefix("-imacros"))?;
        (!rest.is_empty() && !rest.starts_with(['=', '-'])).then_some(rest)
    });
    let options = ["-include", "--include", "-imacros", "--imacros"];
    joined.chain(options.into_iter().flat_map(|option| values(words, option)))
}

fn asks_for_options(word: &str) -> bool {
    word.contains("-optf") || word.contains("--options-file")
}

/// Every stretch of `word` that could be a path. A path may itself hold any of the separators.
fn possible_paths(word: &str) -> impl Iterator<Item = &str> {
    let starts = word.match_indices(['=', '@', ',', ' ']).map(|(at, _)| at + 1).chain([0]);
    let paths = starts.flat_map(|start| {
        let rest = &word[start..];
        rest.match_indices([',', ' ']).map(|(end, _)| &rest[..end]).chain([rest])
    });
    paths.map(|path| path.trim_matches('"')).filter(|path| !path.starts_with('-'))
}

/// The archives that `-l` could find under `-L`.
fn libraries(words: &[String]) -> Vec<PathBuf> {
    let words = Vec::from_iter(words.iter().flat_map(|word| inner_options(word)));
    let folders = listed(&words, "-L", "--library-path");
    let mut files = Vec::new();
    for name in listed(&words, "-l", "--library") {
        for file in [format!("lib{name}.a"), format!("{name}.lib")] {
            files.extend(folders.iter().map(|folder| Path::new(folder).join(&file)));
        }
    }
    files
}

/// The options in a word such as `-Xnvlink=-Lfolder,-lname`, or else the word itself.
fn inner_options(word: &str) -> Vec<String> {
    if let Some(("-Xnvlink" | "--nvlink-options", rest)) = word.split_once('=') {
        rest.split([',', ' ']).map(String::from).collect()
    } else if word.starts_with('-') && word.contains(",-") {
        word.split(',').map(String::from).collect()
    } else {
        vec![word.trim_matches('"').to_owned()]
    }
}

/// All that an option lists, however it is written: `-la`, `-l a,b` or `--library=a`.
fn listed<'a>(words: &'a [String], short: &'a str, long: &'a str) -> Vec<&'a str> {
    let joined = words.iter().filter_map(|word| word.strip_prefix(short));
    let joined = joined.filter(|rest| !rest.is_empty() && !rest.starts_with('='));
    let lists = joined.chain(values(words, short)).chain(values(words, long));
    lists.flat_map(|list| list.split(',')).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_longer_option_is_no_forced_header() {
        let words = "--include_file_name k.fatbin.c -includea.h --imacros b.h".split(' ');
        let words = Vec::from_iter(words.map(String::from));
        assert_eq!(Vec::from_iter(super::forced_headers(&words)), ["a.h", "b.h"]);
    }
}
