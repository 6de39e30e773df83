//! What a source or header says about inputs that no depfile lists.

use crate::sys::digest::Digest;
use crate::sys::text::after_each;

/// `__has_include`, and the wrappers that libraries define around it.
const PROBES: [&str; 2] = ["has_include", "HAS_INCLUDE"];
const UNSEEN_INPUTS: [&str; 4] = ["__TIME__", "__DATE__", "__TIMESTAMP__", ".incbin"];

/// One file's content, as far as it matters to the cache.
#[derive(Debug)]
pub(super) struct Content {
    pub digest: Digest,
    /// The names that it asks `__has_include` about.
    pub probes: Vec<String>,
    /// Whether it uses the clock, probes a computed name, or has the assembler read a file.
    pub unpredictable: bool,
}

impl Content {
    pub fn new(bytes: &[u8]) -> Self {
        let mentions = |word: &str| after_each(bytes, word.as_bytes()).next().is_some();
        let (mut probes, mut unpredictable) = (Vec::new(), UNSEEN_INPUTS.into_iter().any(mentions));
        for rest in PROBES.into_iter().flat_map(|word| after_each(bytes, word.as_bytes())) {
            let before = &bytes[..bytes.len() - rest.len()];
            let defined = definition(before.rsplit(|&byte| byte == b'\n').next().unwrap_or(before));
            let rest = rest.strip_prefix(b"_next").unwrap_or(rest);
            match rest.trim_ascii_start().strip_prefix(b"(").map(<[u8]>::trim_ascii_start) {
                // A macro's parameters are replaced even between the brackets.
                Some([b'<', ..]) if defined.is_some_and(takes_parameters) => unpredictable = true,
                Some([b'<' | b'"', name @ ..]) => {
                    let end = name.iter().position(|byte| b">\"\n".contains(byte)).unwrap_or(0);
                    probes.push(String::from_utf8_lossy(&name[..end]).into_owned());
                }
                Some(argument) => {
                    unpredictable |= !defined.is_some_and(|head| only_passes_on(head, argument));
                }
                // `#define HAVE __has_include` hides every later probe.
                None => {
                    let is_last = rest.first().is_none_or(u8::is_ascii_whitespace);
                    unpredictable |=
                        is_last && defined.is_some_and(|head| head.ends_with(b" __has_include"));
                }
            }
        }
        Self { digest: Digest::of(bytes), probes, unpredictable }
    }
}

/// What follows `#define` in `line`, if that is a definition.
fn definition(line: &[u8]) -> Option<&[u8]> {
    let directive = line.trim_ascii_start().strip_prefix(b"#")?.trim_ascii_start();
    Some(directive.strip_prefix(b"define")?.trim_ascii_start())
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
            ("const char *built = __DATE__;", None),
        ] {
            let content = Content::new(text.as_bytes());
            let found = Vec::from_iter(content.probes.iter().map(String::as_str));
            assert_eq!((!content.unpredictable).then_some(found), probes, "{text}");
        }
    }
}
