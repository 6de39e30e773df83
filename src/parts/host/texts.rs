//! Takes the device code out of the host's texts, checks that, and puts the fatbin back in.

use std::collections::BTreeMap;

use super::super::bare::{self, Asking, Bare};
use super::super::bodies::{self, LEFT_OUT, Space};
use crate::cpp::{self, items, regions};
use crate::sys::text::{after_each, contains, find};

/// How fatbinary's C describes the fatbin to the runtime: a magic number, a version and the data.
const WRAPPER: &str = "{ 0x466243b1, 1, fatbinData, 0 }";
const WRAPPER_SECTION: &str = "\".nvFatBinSegment\"";

/// An error for cudafe++, which so refuses the text.
const UNFIT: &str = "@";

/// The text for the host's front end.
pub(super) fn for_the_host(preprocessed: &str) -> String {
    if bare::obstacle(preprocessed, Asking::Any).is_some() {
        return UNFIT.into();
    }
    without_device_bodies(preprocessed)
}

/// The preprocessed text without the user's lines and the bodies that only a GPU runs.
pub(super) fn without_device_bodies(preprocessed: &str) -> String {
    let bare = Bare::new(preprocessed);
    let tokens = bare.own_tokens();
    let mut bodies = bodies::all(&bare.text, &tokens, &items::all(&tokens));
    bodies.retain(|body| body.space == Space::Device && body.can_blank);
    let blank = bodies::blank();
    cpp::rewrite(&bare.text, bodies.into_iter().map(|body| (body.range, &blank)).collect())
}

/// Why the host compiler must not get this output of cudafe++; empty if it may. cudafe++ puts each
/// body that it hides from the host in an `#if 0`, so every blank must be in one.
pub(super) fn refusal_of_blanks(host_code: &str) -> &'static str {
    if host_code.is_empty() {
        return "the host's front end has an error or a warning, or it needs its source lines";
    }
    let mut rest = host_code.as_bytes();
    while let Some(blank) = find(rest, LEFT_OUT.as_bytes()) {
        let hidden = after_each(&rest[..blank], b"\n#if 0").last();
        if hidden.is_none_or(|since| find(since, b"\n#endif").is_some()) {
            return "a body that seemed to be device code is the host's";
        }
        // The next blank may be in the same `#if 0`.
        rest = &rest[blank..];
        rest = &rest[find(rest, b"\n#endif").unwrap_or(rest.len())..];
    }
    ""
}

/// The stub without its lines, its temporaries' numbers and the fatbin's data.
pub(super) fn bare_stub(stub: &str) -> String {
    let mut edits = Vec::new();
    for line in regions::directives(stub) {
        if line.is_marker() {
            edits.push((line.range, String::new()));
        } else if line.text.starts_with("include") && line.text.ends_with(".fatbin.c\"") {
            edits.push((line.range, wrapper()));
        }
    }
    // They count the temporaries of the device code before them.
    let mut numbers = BTreeMap::new();
    for rest in after_each(stub.as_bytes(), b"__T") {
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let start = stub.len() - rest.len();
        let is_in_name = |at: usize| {
            stub.as_bytes()
                .get(at)
                .is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        if digits > 0 && start > 3 && !is_in_name(start - 4) && !is_in_name(start + digits) {
            let next = numbers.len();
            let number = *numbers.entry(&rest[..digits]).or_insert(next);
            edits.push((start..start + digits, number.to_string()));
        }
    }
    cpp::rewrite(stub, edits)
}

/// What the stub needs of fatbinary's C.
fn wrapper() -> String {
    format!(
        "#include \"fatbinary_section.h\"\n\
         extern \"C\" const unsigned long long fatbinData[];\n\
         static const __fatBinC_Wrapper_t __fatDeviceText\n\
         __attribute__((aligned(8), section({WRAPPER_SECTION}))) = {WRAPPER};\n"
    )
}

/// Why the fatbin in fatbinary's C cannot be added to `assembly`; empty if it can.
pub(super) fn refusal_of_fatbin(assembly: &str, fatbin: &str) -> &'static str {
    if assembly.is_empty() {
        return "the host compiler has an error or a warning";
    }
    let is_known = contains(fatbin, WRAPPER) && contains(fatbin, WRAPPER_SECTION);
    if !is_known || asm_statement(fatbin).is_none() {
        return "fatbinary writes C of an unknown form";
    }
    ""
}

/// The assembly in fatbinary's C, which has a string for each line.
pub(super) fn fatbin_assembly(fatbin: &str) -> Option<String> {
    let mut rest = asm_statement(fatbin)?;
    let mut assembly = String::with_capacity(rest.len());
    while let Some(end) = find(rest.as_bytes(), b"\\n\"") {
        let line = rest[..end].trim_start().strip_prefix('"')?;
        // Only the line that names the section has quotes of its own.
        assembly += &if line.starts_with(".quad") { line.into() } else { line.replace('\\', "") };
        assembly.push('\n');
        rest = &rest[end + 3..];
    }
    Some(assembly)
}

/// What lies between the brackets of the `asm` that defines the data.
fn asm_statement(fatbin: &str) -> Option<&str> {
    let start = find(fatbin.as_bytes(), b"\nasm(\n\"")? + "\nasm(\n".len();
    let length = find(&fatbin.as_bytes()[start..], b"\\n\");")? + "\\n\"".len();
    Some(&fatbin[start..start + length]).filter(|text| contains(text, "\"fatbinData:"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_edit_to_host_code_changes_the_hosts_text() {
        let source = "# 1 \"k.cu\"\n__attribute__((device)) int f() { one; }\n\
            struct S { __attribute__((device)) S() { two; } void g() { three; } };\n\
            __attribute__((host)) __attribute__((device)) int h() { four; }\n\
            __attribute__((global)) void k() { five; }\n";
        let changes = |word: &str| {
            without_device_bodies(&source.replace(word, "new;\nlines"))
                != without_device_bodies(source)
        };
        assert_eq!(
            ["one", "two", "three", "four", "five"].map(changes),
            [false, false, true, true, false]
        );
    }

    #[test]
    fn a_blank_that_the_host_compiler_would_see_is_refused() {
        let is_accepted = |text: &str| refusal_of_blanks(&text.replace('@', LEFT_OUT)).is_empty();
        assert!(is_accepted("f\n#if 0\n@ @\n#endif\ng\n#if 0\n@\n#endif\n"));
        for text in ["", "@", "f\n#if 0\n#endif\n@", "f\n#if 0\n@\n#endif\n@\n#if 0\n#endif"] {
            assert!(!is_accepted(text), "{text}");
        }
    }

    #[test]
    fn a_stub_loses_its_lines_and_its_numbers() {
        let stub = "a\n# 7 \"k.cu\"\nf(void **__T608) { g(__T608, x__T5, __T5x, __T9); }\n";
        assert_eq!(bare_stub(stub), "a\nf(void **__T0) { g(__T0, x__T5, __T5x, __T1); }\n");
    }

    #[test]
    fn the_fatbins_strings_become_assembly() {
        let text = "x\nasm(\n\".section .s, \\\"a\\\"\\n\"\n\"fatbinData:\\n\"\n\".quad 1\\n\"\n\".text\\n\");";
        let expected = ".section .s, \"a\"\nfatbinData:\n.quad 1\n.text\n";
        assert_eq!(fatbin_assembly(text).as_deref(), Some(expected));
        assert!(!refusal_of_fatbin("ret", text).is_empty());
        assert!(refusal_of_fatbin("ret", &format!("{text}{}", wrapper())).is_empty());
    }
}
