//! Decides, after a step has run, whether its list of headers tells the whole story.
//!
//! If it may not, the step is not cached, and simply runs again in the next build.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::scan::{self, Content, Doubt};
use super::{HeaderTracker, Names, add, folder_of};
use crate::sys::files::resolve;
use crate::sys::stamp::Stamp;
use crate::sys::text::{after_each, find};

/// Where a compile looks for headers.
#[derive(Debug, Default)]
pub(crate) struct HeaderScope {
    pub source: String,
    /// The include path, with folders that do not exist yet.
    pub folders: Vec<String>,
    /// Headers that the command line includes.
    pub forced: Vec<String>,
    /// The macros that the command line and the compiler define, as `#define` lines.
    pub macros: String,
    /// The folders of the toolkit's and the system's own headers.
    pub system: Vec<PathBuf>,
    /// Whether `SOURCE_DATE_EPOCH` stops the clock.
    pub clock_is_fixed: bool,
    /// Whether a header that was reached through a link may be listed by its real path, as gcc
    /// does unless it is told not to. The step's key must then have the real paths of `folders`.
    pub hides_links: bool,
    /// Whether the compiler goes straight to an object, and leaves no text with its macros expanded.
    pub leaves_no_text: bool,
}

impl HeaderScope {
    pub fn is_system(&self, path: &str) -> bool {
        self.system.iter().any(|folder| Path::new(path).starts_with(folder))
    }

    /// Looks at what the macros really expanded to, so that no spelling can hide it.
    pub(in crate::engine) fn audit_output(
        &self,
        text: &[u8],
        ran: &Range<SystemTime>,
    ) -> Option<Doubt> {
        if has_assembler_read_file(text) || (!self.clock_is_fixed && shows_clock(text, ran)) {
            return Some(Doubt::Volatile);
        }
        // `__TIMESTAMP__` ends with a time and a year.
        has_shape(text, "99:99:99 20", " 20").then_some(Doubt::FileTimes)
    }
}

fn has_assembler_read_file(text: &[u8]) -> bool {
    [".incbin", ".include \\\""].iter().any(|word| find(text, word.as_bytes()).is_some())
}

/// Whether `text` has what `__DATE__` or `__TIME__` could have given while a step `ran`.
fn shows_clock(text: &[u8], ran: &Range<SystemTime>) -> bool {
    const SECONDS_IN_A_YEAR: u64 = 31_556_952;
    /// In seconds. It allows for time zones and leap years.
    const MARGIN: u64 = 200_000;
    let seconds = |time: SystemTime| {
        time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |age| age.as_secs())
    };
    let first = seconds(ran.start);
    let last = seconds(ran.end);
    let year = |at: u64| 1970 + at / SECONDS_IN_A_YEAR;
    let mut years = year(first.saturating_sub(MARGIN))..=year(last + MARGIN);
    // Time zones change the hour and the minute, but not the second.
    let mut moments = first..=last.min(first + 59);
    years.any(|year| has_shape(text, "\"??? ?9 9999", &format!(" {year}")))
        || moments.any(|at| has_shape(text, "\"99:99:99", &format!(":{:02}", at % 60)))
}

/// Whether some part of `text` has this shape and ends with `end`. In a shape, `9` is any digit
/// and `?` is any byte.
fn has_shape(text: &[u8], shape: &str, end: &str) -> bool {
    let fits = |(&byte, kind): (&u8, u8)| {
        byte == kind || kind == b'?' || (kind == b'9' && byte.is_ascii_digit())
    };
    after_each(text, end.as_bytes()).any(|rest| {
        let before = &text[..text.len() - rest.len()];
        before.len() >= shape.len() && before.iter().rev().zip(shape.bytes().rev()).all(fits)
    })
}

impl HeaderTracker {
    /// Adds the files that were read but not `listed`, and says what else may be missing.
    pub(in crate::engine) fn audit(
        &self,
        listed: &mut Vec<String>,
        scope: &HeaderScope,
    ) -> Option<Doubt> {
        let content = |path: &str| self.content(path, Stamp::of(&self.root.join(path))?);
        let macros = Content::new(scope.macros.as_bytes());
        let mut doubt = macros.doubt;
        if macros.has_fragment || !macros.probes.is_empty() {
            doubt = doubt.max(Some(Doubt::UnknownHeaders));
        }
        if scope.leaves_no_text {
            let texts = listed.iter().flat_map(|path| std::fs::read(self.root.join(path)));
            let mut texts = texts.chain([scope.macros.clone().into_bytes()]);
            if texts.any(|text| has_assembler_read_file(&text)) {
                doubt = Some(Doubt::Volatile);
            }
        }
        // The compiler takes a file for one that it has read, and does not list it, if both have
        // `#pragma once` and the same text and time.
        let mut read_once = Vec::new();
        for (path, content) in listed.iter().filter_map(|path| Some((path, content(path)?))) {
            // libstdc++ pastes other names that start alike.
            if content.has_fragment && !scope.is_system(path) {
                doubt = doubt.max(Some(Doubt::UnknownHeaders));
            }
            doubt = doubt.max(content.doubt);
            if content.is_read_once && !scope.is_system(path) {
                read_once.push((content.digest, resolve(&self.root.join(path))));
            }
        }
        if read_once.is_empty() {
            return doubt;
        }
        let (candidates, are_all_known) = self.includable(listed, scope);
        if !are_all_known {
            doubt = doubt.max(Some(Doubt::UnknownHeaders));
        }
        for path in candidates.iter().map(|path| path.trim_start_matches("./")) {
            let Some(content) = content(path) else { continue };
            for (_, original) in read_once.iter().filter(|(digest, _)| *digest == content.digest) {
                listed.push(path.to_owned());
                if *original != resolve(&self.root.join(path)) {
                    doubt = doubt.max(Some(Doubt::FileTimes));
                }
            }
        }
        doubt
    }

    /// The other paths by which an `#include` could have reached a `listed` file. Without them, a
    /// link that is pointed elsewhere would go unnoticed. Only links inside the searched folders count.
    pub(in crate::engine) fn other_paths(
        &self,
        listed: &[String],
        scope: &HeaderScope,
    ) -> Vec<String> {
        let mut names = Names::default();
        let mut stamps = BTreeSet::new();
        for name in scan::includes(scope.macros.as_bytes()).iter().flatten().chain(&scope.forced) {
            add(&mut names, name);
        }
        for path in listed {
            let file = self.root.join(path);
            let Some(stamp) = Stamp::of(&file) else { continue };
            let Some(content) = self.content(path, stamp) else { continue };
            let scan = || {
                let includes = scan::includes(&std::fs::read(&file).unwrap_or_default());
                Arc::new(includes.into_iter().flatten().collect())
            };
            for name in self.includes.get(content.digest, scan).iter() {
                add(&mut names, name);
            }
            stamps.insert(stamp);
        }
        let known = BTreeSet::from_iter(listed);
        let beside = listed.iter().map(|path| folder_of(path));
        let mut others = Vec::new();
        for folder in BTreeSet::from_iter(scope.folders.iter().map(String::as_str).chain(beside)) {
            let real_folder = resolve(&self.root.join(folder));
            for name in self.candidates(folder, &names, |_| ()) {
                let inside = |folder: &Path| folder.join(name).display().to_string();
                let path = inside(folder.as_ref());
                let is_listed_file = |stamp| stamps.contains(&stamp);
                if !known.contains(&path)
                    && !known.contains(&inside(&real_folder))
                    && Stamp::of(&self.root.join(&path)).is_some_and(is_listed_file)
                {
                    others.push(path);
                }
            }
        }
        others
    }

    /// Each path that an `#include` in the user's own files or flags could mean, and whether that
    /// is all of them: a macro may give a name.
    fn includable(&self, listed: &[String], scope: &HeaderScope) -> (BTreeSet<String>, bool) {
        let searched =
            Vec::from_iter(scope.folders.iter().filter(|folder| !scope.is_system(folder)));
        let mut paths = BTreeSet::new();
        let mut add = |beside: &str, name: &str| {
            for folder in searched.iter().map(|folder| folder.as_str()).chain([beside]) {
                paths.insert(Path::new(folder).join(name).display().to_string());
            }
        };
        let source_folder =
            Path::new(&scope.source).parent().and_then(Path::to_str).unwrap_or_default();
        let in_macros = scan::includes(scope.macros.as_bytes());
        for name in in_macros.iter().flatten().chain(&scope.forced) {
            add(".", name);
            add(source_folder, name);
        }
        let mut are_all_known = true;
        for path in listed.iter().filter(|path| !scope.is_system(path)) {
            let beside = path.rfind(['/', '\\']).map_or(".", |end| &path[..end]);
            for name in scan::includes(&std::fs::read(self.root.join(path)).unwrap_or_default()) {
                match name {
                    Some(name) => add(beside, &name),
                    None => are_all_known = false,
                }
            }
        }
        (paths, are_all_known)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_time_is_the_clocks_only_if_the_step_ran_in_that_second() {
        let at = |second: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(second);
        let text = b"const char *built = \"07:30:12\";";
        assert!(shows_clock(text, &(at(10)..at(12))));
        assert!(shows_clock(text, &(at(50)..at(500))));
        assert!(!shows_clock(text, &(at(13)..at(20))));
    }
}
