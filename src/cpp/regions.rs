//! Tells the user's own text from that of the toolkit and the system, by the line markers.

use std::collections::BTreeSet;
use std::ops::Range;

use super::tokens::{self, Token};
use crate::sys::text::find;

/// A line that starts with `#`.
pub struct Directive<'a> {
    /// With its line end.
    pub range: Range<usize>,
    /// What follows the `#`.
    pub text: &'a str,
}

impl<'a> Directive<'a> {
    /// The one whose `#` is at this position.
    fn at(text: &'a str, at: usize) -> Self {
        let end = find(&text.as_bytes()[at..], b"\n").map_or(text.len(), |length| at + length + 1);
        Self { range: at..end, text: text[at + 1..end].trim_end() }
    }

    /// Whether it only says which line comes next.
    pub fn is_marker(&self) -> bool {
        self.operands().starts_with(|c: char| c.is_ascii_digit())
    }

    /// The number that a marker gives the next line.
    pub fn line(&self) -> Option<usize> {
        self.operands().split(' ').next()?.parse().ok()
    }

    fn operands(&self) -> &'a str {
        self.text.strip_prefix("line").unwrap_or(self.text).trim_start()
    }

    /// A marker's file as it is written, and its flags.
    pub fn file(&self) -> Option<(&'a str, &'a str)> {
        self.text.split_once('"').filter(|_| self.is_marker())?.1.rsplit_once('"')
    }
}

pub fn directives(text: &str) -> Vec<Directive<'_>> {
    lines_that_start(text, "\n#")
}

pub fn pragmas(text: &str) -> Vec<Directive<'_>> {
    lines_that_start(text, "\n#pragma")
}

/// Those of these sorted directives that start in a range of bytes.
pub fn directives_in<'d, 'a>(all: &'d [Directive<'a>], bytes: Range<usize>) -> &'d [Directive<'a>] {
    let first_from = |at: usize| all.partition_point(|line| line.range.start < at);
    &all[first_from(bytes.start)..first_from(bytes.end)]
}

/// `start` begins with the end of the line before.
fn lines_that_start<'a>(text: &'a str, start: &str) -> Vec<Directive<'a>> {
    let bytes = text.as_bytes();
    let mut all = Vec::new();
    let next = |from: usize| find(&bytes[from..], start.as_bytes()).map(|found| from + found + 1);
    let mut found = if text.starts_with(&start[1..]) { Some(0) } else { next(0) };
    while let Some(at) = found {
        let line = Directive::at(text, at);
        found = next(line.range.end - 1);
        all.push(line);
    }
    all
}

/// The file and the line that the last markers before `at` name. Lowered code has a marker for
/// each of its lines.
pub fn place_at(text: &str, mut at: usize) -> Option<(&str, usize)> {
    let mut line = None;
    loop {
        at = text[..at].rfind("\n# ")?;
        let marker = Directive::at(text, at + 1);
        line = line.or(marker.line());
        if let Some((file, _)) = marker.file() {
            return Some((file, line?));
        }
    }
}

/// The files that a preprocessor entered while it wrote `text`.
pub fn files(text: &str) -> Vec<String> {
    let mut files = Vec::new();
    for marker in directives(text) {
        // gcc also names its working folder, with two slashes at the end.
        if marker.operands().starts_with("1 \"")
            && let Some((name, _)) = marker.file()
            && !is_built_in(name)
            && !name.ends_with("//")
        {
            files.push(name.replace("\\\\", "\\").replace("\\\"", "\""));
        }
    }
    files
}

/// A preprocessed file.
pub struct Regions<'a> {
    pub text: &'a str,
    pub directives: Vec<Directive<'a>>,
    /// The files that are not the user's.
    pub system: BTreeSet<&'a str>,
    /// Those of them that are the toolkit's.
    toolkit: BTreeSet<&'a str>,
    /// The user's text, without markers.
    pub own: Vec<Range<usize>>,
}

impl<'a> Regions<'a> {
    pub fn new(text: &'a str) -> Self {
        let directives = directives(text);
        let files = BTreeSet::from_iter(directives.iter().filter_map(|line| Some(line.file()?.0)));
        // nvcc names the toolkit's folder with -I, so the preprocessor does not flag it.
        let toolkit = beside(&directives, &files, "cuda_runtime.h");
        let mut system = toolkit.clone();
        if is_from_msvc(text) {
            // Its markers have no flags. These lie in Visual C++'s folder, and in Windows' own.
            system.extend(beside(&directives, &files, "crtdefs.h"));
            system.extend(beside(&directives, &files, "ucrt/corecrt.h"));
        }
        let mut own = Vec::new();
        // Where the present stretch of the user's text starts, if it is the user's.
        let mut own_start = None;
        for marker in directives.iter().filter(|line| line.is_marker()) {
            if let Some(start) = own_start.filter(|&start| start < marker.range.start) {
                own.push(start..marker.range.start);
            }
            let mut is_own = own_start.is_some();
            if let Some((file, flags)) = marker.file() {
                // Flag 1 enters a file, and 3 says that it is the system's. 3 without 1 also marks
                // a system macro that is expanded in the user's text.
                let enters_system_file = flags.starts_with(" 1 3");
                if enters_system_file || is_built_in(file) {
                    system.insert(file);
                }
                is_own = !system.contains(file);
            }
            own_start = is_own.then_some(marker.range.end);
        }
        if let Some(start) = own_start {
            own.push(start..text.len());
        }
        Self { text, directives, system, toolkit, own }
    }

    /// The tokens of the user's text.
    pub fn tokens(&self) -> Vec<Token<'a>> {
        tokens::in_ranges(self.text, &self.own)
    }

    /// Each stretch of text that is from a file, but not one of the toolkit's, with that file.
    pub fn outside_toolkit(&self) -> Vec<(&'a str, &'a str)> {
        let mut found = Vec::new();
        let mut file = "<none>";
        for (marker, text) in self.stretches() {
            if let Some((name, _)) = marker.file() {
                file = name;
            }
            let text = text.trim();
            if !text.is_empty() && !is_built_in(file) && !self.toolkit.contains(file) {
                found.push((file, text));
            }
        }
        found
    }

    /// Each line marker, with the text from there to the next.
    pub fn stretches(&self) -> Vec<(&Directive<'a>, &'a str)> {
        let markers = Vec::from_iter(self.directives.iter().filter(|line| line.is_marker()));
        let mut stretches = Vec::new();
        for (index, &marker) in markers.iter().enumerate() {
            let end = markers.get(index + 1).map_or(self.text.len(), |next| next.range.start);
            stretches.push((marker, &self.text[marker.range.end..end]));
        }
        stretches
    }

    pub fn is_own(&self, at: usize) -> bool {
        is_inside(&self.own, at)
    }
}

/// Whether one of these sorted ranges holds a position.
pub fn is_inside(ranges: &[Range<usize>], at: usize) -> bool {
    let first_not_before = ranges.partition_point(|range| range.end <= at);
    ranges.get(first_not_before).is_some_and(|range| range.contains(&at))
}

/// Whether it is a name such as `<command-line>`.
fn is_built_in(file: &str) -> bool {
    file.starts_with('<')
}

/// Whether Microsoft's preprocessor wrote this text.
pub fn is_from_msvc(text: &str) -> bool {
    text.trim_start().starts_with("#line")
}

/// Those of `files` that lie under the folder in which the first `header` was found.
fn beside<'a>(
    directives: &[Directive<'_>],
    files: &BTreeSet<&'a str>,
    header: &str,
) -> BTreeSet<&'a str> {
    let folder_of = |line: &Directive<'_>| {
        let path = comparable(line.file()?.0);
        Some(path.strip_suffix(header)?.strip_suffix('/')?.to_owned() + "/")
    };
    let Some(folder) = directives.iter().find_map(folder_of) else { return BTreeSet::new() };
    files.iter().copied().filter(|file| comparable(file).starts_with(&folder)).collect()
}

/// A path on Windows in one spelling. cl.exe mixes separators, and may change the letter case and
/// resolve `..` for a header that it finds beside another.
fn comparable(path: &str) -> String {
    let has_drive = path.get(1..2) == Some(":");
    if !has_drive {
        return path.to_owned();
    }
    let path = path.to_lowercase();
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn microsofts_headers_and_the_toolkits_are_not_the_users_in_any_spelling() {
        let text = r#"#line 1 "k.cu"
#line 1 "C:\\CUDA\\bin/../include\\cuda_runtime.h"
toolkit
#line 1 "c:\\cuda\\include\\crt/host_config.h"
toolkit
#line 1 "C:\\VC\\include\\crtdefs.h"
#line 1 "C:\\VC\\include\\vcruntime.h"
compiler
#line 1 "C:\\Kits\\10.0\\ucrt\\corecrt.h"
#line 1 "C:\\Kits\\10.0\\um\\windows.h"
system
#line 1 "C:\\CUDA\\include-of-mine\\own.h"
header
#line 2 "k.cu"
source
"#;
        let tokens = Regions::new(text).tokens();
        assert_eq!(Vec::from_iter(tokens.iter().map(|token| token.text)), ["header", "source"]);
    }
}
