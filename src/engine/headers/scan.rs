//! What a source or header says about inputs that no depfile lists.

use std::borrow::Cow;

use crate::sys::digest::Digest;
use crate::sys::text::{after_each, find};

/// `__has_include`, and the wrappers that libraries define around it.
const PROBES: [&str; 2] = ["has_include", "HAS_INCLUDE"];
const PROBE: &[u8] = b"__has_include";
/// Code may use the clock where no output shows it, as in a constant expression.
const CLOCKS: [&str; 3] = ["__TIME__", "__DATE__", "__TIMESTAMP__"];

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

/// One file's content, as far as it matters to the cache.
#[derive(Debug)]
pub(super) struct Content {
    pub digest: Digest,
    /// The names that it asks `__has_include` about.
    pub probes: Vec<String>,
    pub doubt: Option<Doubt>,
    /// Whether it has a piece of `__has_include`, which `##` could complete.
    pub has_fragment: bool,
    /// Whether it may have `#pragma once`.
    pub is_read_once: bool,
}

impl Content {
    pub fn new(bytes: &[u8]) -> Self {
        let text = &*join_lines(bytes);
        let mentions = |word: &str| find(text, word.as_bytes()).is_some();
        let mut probes = Vec::new();
        let mut hides_probe = false;
        for rest in PROBES.into_iter().flat_map(|word| after_each(text, word.as_bytes())) {
            let line = line_before(text, rest);
            let defined = definition(line);
            let rest = rest.strip_prefix(b"_next").unwrap_or(rest);
            match rest.trim_ascii_start().strip_prefix(b"(").map(<[u8]>::trim_ascii_start) {
                // A macro's parameters are replaced even between the brackets.
                Some([b'<', ..]) if defined.is_some_and(takes_parameters) => hides_probe = true,
                Some([b'<' | b'"', name @ ..]) => probes.push(header_name(name)),
                Some(argument) => {
                    hides_probe |= !defined.is_some_and(|head| only_passes_on(head, argument))
                }
                // Without its argument it can be renamed, as by `#define HAVE __has_include`.
                None => hides_probe |= may_rename_probe(line, rest),
            }
        }
        let uses_clock = CLOCKS.into_iter().any(mentions).then_some(Doubt::FileTimes);
        let doubt = hides_probe.then_some(Doubt::UnknownHeaders).or(uses_clock);
        Self {
            digest: Digest::of(bytes),
            probes,
            doubt,
            has_fragment: has_fragment(text),
            is_read_once: mentions("once"),
        }
    }
}

/// Whether a bare `__has_include`, between `line` and `rest`, is more than a test that it exists.
fn may_rename_probe(line: &[u8], rest: &[u8]) -> bool {
    let Some(before) = line.strip_suffix(PROBE) else { return false };
    let before = before.trim_ascii_end();
    let is_longer_name = rest.first().is_some_and(is_word);
    let is_tested =
        before.strip_suffix(b"(").unwrap_or(before).trim_ascii_end().ends_with(b"defined");
    !is_longer_name && !is_tested && expands_macros(line)
}

/// The name in each `#include`; `None` where a macro gives it. Macros that look like names count too.
pub(super) fn includes(bytes: &[u8]) -> Vec<Option<String>> {
    let text = &*join_lines(bytes);
    let directives = after_each(text, b"include")
        .filter(|rest| directive(line_before(text, rest)) == Some(b"include"));
    let name = |rest: &[u8]| match rest.strip_prefix(b"_next").unwrap_or(rest).trim_ascii_start() {
        [b'<' | b'"', name @ ..] => Some(header_name(name)),
        _ => None,
    };
    let defines = after_each(text, b"define")
        .filter(|rest| directive(line_before(text, rest)) == Some(b"define"));
    let values = defines
        .filter_map(|rest| rest.trim_ascii_start().splitn(2, u8::is_ascii_whitespace).nth(1));
    directives.map(name).chain(values.map(name).filter(Option::is_some)).collect()
}

/// The text as the preprocessor sees it: a backslash at the end of a line joins it to the next.
fn join_lines(bytes: &[u8]) -> Cow<'_, [u8]> {
    let mut joined = Vec::new();
    let mut rest = bytes;
    while let Some(at) = find(rest, b"\\") {
        let after = &rest[at + 1..];
        let next_line = after.strip_prefix(b"\n").or(after.strip_prefix(b"\r\n"));
        joined.extend_from_slice(&rest[..at + usize::from(next_line.is_none())]);
        rest = next_line.unwrap_or(after);
    }
    if joined.is_empty() { rest.into() } else { [&joined, rest].concat().into() }
}

fn has_fragment(text: &[u8]) -> bool {
    let is_fragment = |rest: &[u8]| {
        let before = &text[..text.len() - rest.len()];
        let after = rest.iter().take_while(|byte| is_word(byte));
        let word = &text[before.len() - before.iter().rev().take_while(|byte| is_word(byte)).count()
            ..before.len() + after.count()];
        word != PROBE
            && (PROBE.starts_with(word) || PROBE.ends_with(word))
            && expands_macros(line_before(text, rest))
    };
    // However it is cut in two, one piece holds one of these.
    after_each(text, b"__ha").any(is_fragment) || after_each(text, b"_include").any(is_fragment)
}

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

fn header_name(rest: &[u8]) -> String {
    let end = rest.iter().position(|byte| b">\"\n".contains(byte)).unwrap_or(0);
    String::from_utf8_lossy(&rest[..end]).into_owned()
}

/// The part of its line that comes before `rest`.
fn line_before<'a>(text: &'a [u8], rest: &[u8]) -> &'a [u8] {
    let before = &text[..text.len() - rest.len()];
    before.rsplit(|&byte| byte == b'\n').next().unwrap_or(before)
}

/// What follows the `#`, if `line` is a directive.
fn directive(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    Some(line.trim_ascii_start().strip_prefix(b"#")?.trim_ascii_start())
}

/// Whether the end of `line` is in a directive whose macros are expanded, and not in a comment.
fn expands_macros(line: &[u8]) -> bool {
    let name = directive(line).and_then(|rest| rest.split(|byte| !is_word(byte)).next());
    let in_block = after_each(line, b"/*").last().is_some_and(|rest| find(rest, b"*/").is_none());
    matches!(name, Some(b"define" | b"if" | b"elif")) && find(line, b"//").is_none() && !in_block
}

/// What follows `#define` in `line`, if that is a definition.
fn definition(line: &[u8]) -> Option<&[u8]> {
    Some(directive(line)?.strip_prefix(b"define")?.trim_ascii_start())
}

fn takes_parameters(definition: &[u8]) -> bool {
    definition.iter().find(|byte| b"( \t".contains(byte)) == Some(&b'(')
}

/// Whether a definition, cut after a probe's name, is of a wrapper that gives the probe its own
/// parameter. A wrapper is named as a probe is, so its uses are seen.
fn only_passes_on(head: &[u8], argument: &[u8]) -> bool {
    let mut parts = head.split(|byte| b"()".contains(byte));
    let name = parts.next().unwrap_or_default();
    let is_argument = |parameter: &[u8]| {
        argument.strip_prefix(parameter).is_some_and(|rest| rest.starts_with(b")"))
    };
    PROBES.iter().any(|word| name.ends_with(word.as_bytes()))
        && parts.next().is_none_or(is_argument)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_probe_whose_name_is_written_out_is_predictable() {
        for (text, probes) in [
            ("#if defined(__has_include) && __has_include_next ( <a/b.h> )", Some(vec!["a/b.h"])),
            ("#ifndef __has_include\n#  define __has_include(...) 0", Some(vec![])),
            (
                "#define X_HAS_INCLUDE(x) __has_include(x)\n#if X_HAS_INCLUDE(\"a\")",
                Some(vec!["a"]),
            ),
            ("#define HAVE_TBB __has_include(<tbb.h>)", Some(vec!["tbb.h"])),
            ("#define HAVE(x) __has_include(<x.h>)", None),
            ("#if __has_include(NAME)", None),
            ("#if X_HAS_INCLUDE(NAME)", None),
            ("#define HAVE(x) __has_include(x)", None),
            ("#define HAVE __has_include\n", None),
            ("#define X_HAS_INCLUDE(x) __has_include(xy)", None),
            ("#if __has_incl\\\nude \\\r\n (\"a\")", Some(vec!["a"])),
            ("#if defined __has_include\n#endif // __has_include\n__half __has;", Some(vec![])),
            ("#if __has_include /* why */ (\"a\")", None),
            ("#if APPLY(__has_include, \"a\")", None),
            ("#if CAT(__has_, include)(\"a\")", None),
            ("#define P __ ## has_include", None),
            ("const char *built = __DATE__;", None),
        ] {
            let content = Content::new(text.as_bytes());
            let found = Vec::from_iter(content.probes.iter().map(String::as_str));
            assert_eq!(
                (content.doubt.is_none() && !content.has_fragment).then_some(found),
                probes,
                "{text}"
            );
        }
    }
}
