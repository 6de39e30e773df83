//! Decides, after a step has run, whether its list of headers tells the whole story.
//!
//! If it may not, the step is not cached, and simply runs again in the next build.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::HeaderTracker;
use super::scan::{self, Content};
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
}

/// Why a step must run again, from the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doubt {
    /// The times of files that it read may matter.
    FileTimes,
    /// It may look for headers whose names we do not know.
    UnknownHeaders,
    /// It uses the clock, or has the assembler read a file: no file that we know of shows a change.
    Volatile,
}

impl HeaderScope {
    pub fn is_system(&self, path: &str) -> bool {
        self.system.iter().any(|folder| Path::new(path).starts_with(folder))
    }

    /// Looks at what the macros really expanded to, so that no spelling can hide it.
    pub(in crate::engine) fn audit_output(&self, text: &[u8], began: SystemTime) -> Option<Doubt> {
        let seconds = |time: SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |age| age.as_secs())
        };
        let first = seconds(began);
        let last = seconds(SystemTime::now());
        // Whether the bytes before `rest` have this shape, in which 9 is any digit.
        let follows = |rest: &[u8], shape: &str| {
            let before = text[..text.len() - rest.len()].iter().rev();
            let fits = |(&byte, kind): (&u8, u8)| {
                byte == kind || kind == b'?' || (kind == b'9' && byte.is_ascii_digit())
            };
            before.len() >= shape.len() && before.zip(shape.bytes().rev()).all(fits)
        };
        let has = |end: String, shape: &str| {
            after_each(text, end.as_bytes()).any(|rest| follows(rest, shape))
        };
        // Time zones change the hour and the minute, but not the second.
        let is_now = || {
            (first..=last.min(first + 59)).any(|at| has(format!(":{:02}", at % 60), "\"99:99:99"))
        };
        let year = |at: u64| 1970 + at / 31_556_952;
        let mut years = year(first.saturating_sub(200_000))..=year(last + 200_000);
        let is_today = years.any(|year| has(format!(" {year}"), "\"??? ?9 9999"));
        let reads_file =
            [".incbin", ".include \\\""].iter().any(|word| find(text, word.as_bytes()).is_some());
        if reads_file || (!self.clock_is_fixed && (is_today || is_now())) {
            Some(Doubt::Volatile)
        } else {
            has(" 20".into(), "99:99:99 20").then_some(Doubt::FileTimes)
        }
    }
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
        let mut doubt = macros.doubt.max(
            (macros.has_fragment || !macros.probes.is_empty()).then_some(Doubt::UnknownHeaders),
        );
        // The compiler takes a file for one that it has read, and does not list it, if both have
        // `#pragma once` and the same text and time.
        let mut read_once = Vec::new();
        for (path, content) in listed.iter().filter_map(|path| Some((path, content(path)?))) {
            // libstdc++ pastes other names that start alike.
            let may_probe = content.has_fragment && !scope.is_system(path);
            doubt = doubt.max(content.doubt).max(may_probe.then_some(Doubt::UnknownHeaders));
            if content.is_read_once && !scope.is_system(path) {
                read_once.push((content.digest, resolve(&self.root.join(path))));
            }
        }
        if read_once.is_empty() {
            return doubt;
        }
        let given = scan::includes(scope.macros.as_bytes())
            .into_iter()
            .flatten()
            .chain(scope.forced.clone());
        let source_folder =
            Path::new(&scope.source).parent().and_then(Path::to_str).unwrap_or_default();
        let mut includes =
            Vec::from_iter(given.flat_map(|name| [(".", name.clone()), (source_folder, name)]));
        for path in listed.iter().filter(|path| !scope.is_system(path)) {
            let names = scan::includes(&std::fs::read(self.root.join(path)).unwrap_or_default());
            doubt = doubt.max(names.contains(&None).then_some(Doubt::UnknownHeaders));
            let beside = path.rfind(['/', '\\']).map_or(".", |end| &path[..end]);
            includes.extend(names.into_iter().flatten().map(|name| (beside, name)));
        }
        let searched =
            Vec::from_iter(scope.folders.iter().filter(|folder| !scope.is_system(folder)));
        let mut candidates = BTreeSet::new();
        for (beside, name) in &includes {
            let folders = searched.iter().map(|folder| folder.as_str()).chain([*beside]);
            candidates
                .extend(folders.map(|folder| Path::new(folder).join(name).display().to_string()));
        }
        for path in candidates.iter().map(|path| path.trim_start_matches("./")) {
            let Some(content) = content(path) else { continue };
            for (_, original) in read_once.iter().filter(|(digest, _)| *digest == content.digest) {
                listed.push(path.to_owned());
                doubt = doubt
                    .max((*original != resolve(&self.root.join(path))).then_some(Doubt::FileTimes));
            }
        }
        doubt
    }
}
