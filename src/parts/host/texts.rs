//! Checks what the host's compilers write, takes the fatbin out of the stub, and puts it back in.

use std::collections::BTreeMap;

use super::super::bodies::LEFT_OUT;
use super::super::refusal::Refusal;
use super::source::OWN_FILE;
use crate::cpp::{self, regions};
use crate::sys::text::{after_each, contains, find};

/// How fatbinary's C describes the fatbin to the runtime: a magic number, a version and the data.
const WRAPPER: &str = "{ 0x466243b1, 1, fatbinData, 0 }";
const WRAPPER_SECTION: &str = "\".nvFatBinSegment\"";
/// Only with `rdc` does the stub have this.
const MODULE_ID: &str = "\n#define __NV_MODULE_ID ";

/// cudafe++ puts each body that it hides from the host in an `#if 0`, so every blank must be in one.
pub(super) fn check_blanks(host_code: &str) -> Result<(), Refusal> {
    let mut rest = host_code.as_bytes();
    while let Some(blank) = find(rest, LEFT_OUT.as_bytes()) {
        let hidden = after_each(&rest[..blank], b"\n#if 0").last();
        if hidden.is_none_or(|since| find(since, b"\n#endif").is_some()) {
            return Err(Refusal::HostBodyBlanked);
        }
        // The next blank may be in the same `#if 0`.
        rest = &rest[blank..];
        rest = &rest[find(rest, b"\n#endif").unwrap_or(rest.len())..];
    }
    Ok(())
}

/// A toolkit's function may ask for its caller's place, as `cuda::cuda_error` does. If the user's
/// code calls one, the assembly has our name for its file as a string.
pub(super) fn check_places(assembly: &str) -> Result<(), Refusal> {
    for rest in after_each(assembly.as_bytes(), OWN_FILE.as_bytes()) {
        let before = &assembly[..assembly.len() - rest.len()];
        let line = before.rsplit('\n').next().unwrap_or_default().trim_start();
        if line.starts_with(".string") || line.starts_with(".asci") {
            return Err(Refusal::AsksForLines);
        }
    }
    Ok(())
}

/// Assembly without its file's name and its labels' numbers. It is empty if it defines nothing.
pub(super) fn summary(assembly: &str) -> String {
    const FRAME: [&str; 6] = [".file", ".ident", ".text", ".arch", ".addrsig", "#"];
    let mut summary = String::new();
    let mut is_in_note = false;
    for line in assembly.lines().map(str::trim) {
        if [".section", ".text", ".data", ".bss"].iter().any(|start| line.starts_with(start)) {
            is_in_note = contains(line, ".note.");
        }
        let names_a_file = contains(line, "_GLOBAL__sub_I_") || contains(line, OWN_FILE);
        let is_frame = is_in_note || names_a_file || line.is_empty();
        if is_frame || FRAME.iter().any(|start| line.starts_with(start)) {
            continue;
        }
        // As in `.LFB12` and `f.part.3`.
        let mut is_in_label = false;
        for c in line.chars() {
            is_in_label = c == '.' || (is_in_label && matches!(c, 'A'..='Z' | '0'..='9'));
            if !is_in_label || !c.is_ascii_digit() {
                summary.push(c);
            }
        }
        summary.push('\n');
    }
    summary
}

/// The stub without its lines, its temporaries' numbers and the fatbin's data.
pub(super) fn bare_stub(stub: &str) -> String {
    let mut edits = Vec::new();
    for line in regions::directives(stub) {
        if line.is_marker() {
            edits.push((line.range, String::new()));
        } else if line.text.starts_with("include") && line.text.ends_with(".fatbin.c\"") {
            edits.push((line.range, wrapper(contains(stub, MODULE_ID))));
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
fn wrapper(is_relocatable: bool) -> String {
    // The code that the device link generates finds it by the module id.
    let declaration = if is_relocatable {
        "#undef __FATIDNAME_CORE\n#undef __FATIDNAME\n\
         #define __FATIDNAME_CORE(x) __fatbinwrap##x\n\
         #define __FATIDNAME(x) __FATIDNAME_CORE(x)\n\
         extern \"C\" const __fatBinC_Wrapper_t __FATIDNAME(__NV_MODULE_ID)"
    } else {
        "static const __fatBinC_Wrapper_t __fatDeviceText"
    };
    format!(
        "#include \"fatbinary_section.h\"\n\
         extern \"C\" const unsigned long long fatbinData[];\n\
         {declaration}\n\
         __attribute__((aligned(8), section({WRAPPER_SECTION}))) = {WRAPPER};\n"
    )
}

/// The assembly in fatbinary's C, which has a string for each line. `None` for C of another form.
pub(super) fn fatbin_assembly(fatbin: &str) -> Option<String> {
    if !contains(fatbin, WRAPPER) || !contains(fatbin, WRAPPER_SECTION) {
        return None;
    }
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
    fn a_blank_that_the_host_compiler_would_see_is_refused() {
        let is_accepted = |text: &str| check_blanks(&text.replace('@', LEFT_OUT)).is_ok();
        assert!(is_accepted("f\n#if 0\n@ @\n#endif\ng\n#if 0\n@\n#endif\n"));
        for text in ["@", "f\n#if 0\n#endif\n@", "f\n#if 0\n@\n#endif\n@\n#if 0\n#endif"] {
            assert!(!is_accepted(text), "{text}");
        }
    }

    #[test]
    fn our_name_for_the_users_file_must_not_reach_the_object() {
        let is_accepted = |text: &str| check_places(&text.replace('@', OWN_FILE)).is_ok();
        assert!(is_accepted("\t.file \"@\"\n# 3 \"@\" 1\n\t.string \"k.cu\"\n"));
        assert!(!is_accepted("\t.file \"@\"\n\t.string \"in @\"\n"));
    }

    #[test]
    fn a_summary_has_only_code() {
        let frame = "\t.file\t\"a.cpp\"\n\t.text\n\t.section\t.note.GNU-stack,\"\",@progbits\n\
            \t.section\t.note.gnu.property,\"a\"\n\t.long\t5\n";
        assert_eq!(summary(frame), "");
        assert_eq!(
            summary("f1.part.3:\n.LFB12:\n\tmovl $5, x\n"),
            "f1.part.:\n.LFB:\nmovl $5, x\n"
        );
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
        assert_eq!(
            fatbin_assembly(&format!("{text}{}", wrapper(false))).as_deref(),
            Some(expected)
        );
        assert_eq!(fatbin_assembly(text), None);
    }
}
