//! Finds code that asks which platform it is compiled on. A prebuilt folder serves them all.

use crate::cpp::tokens;

/// What compilers define for one processor, system or compiler, and not for the others.
const MACROS: [&str; 30] = [
    "__aarch64__",
    "__arm__",
    "__ARM_ARCH",
    "__ARM_NEON",
    "__x86_64__",
    "__x86_64",
    "__amd64__",
    "__i386__",
    "__powerpc64__",
    "__PPC64__",
    "__riscv",
    "_M_X64",
    "_M_AMD64",
    "_M_ARM64",
    "_M_IX86",
    "_WIN32",
    "_WIN64",
    "WIN32",
    "_MSC_VER",
    "__MINGW32__",
    "__linux__",
    "__linux",
    "__gnu_linux__",
    "__unix__",
    "__QNX__",
    "__ANDROID__",
    "__LP64__",
    "__SIZEOF_LONG__",
    "__SIZEOF_WCHAR_T__",
    "__CHAR_UNSIGNED__",
];

/// Each line of `text` that uses one, outside comments and strings: its number and the macro.
pub(crate) fn uses(text: &str) -> Vec<(usize, &'static str)> {
    // Tokens are made for preprocessed text, where directives are passed over.
    let text = text.replace('#', " ");
    let mut found = Vec::new();
    for token in tokens::all(&text) {
        if let Some(name) = MACROS.iter().find(|name| **name == token.text) {
            found.push((text[..token.at].matches('\n').count() + 1, *name));
        }
    }
    found.dedup_by_key(|(line, _)| *line);
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_real_uses_are_found() {
        let text = "// _WIN32\r\n#  ifdef __aarch64__\r\n#error don't\n/* _WIN32\n*/ f(\"_WIN32\", MY_WIN32);\n\
                    #if A || \\\n defined(_WIN32) || _WIN64\nint size = __SIZEOF_LONG__;";
        assert_eq!(super::uses(text), [(2, "__aarch64__"), (7, "_WIN32"), (8, "__SIZEOF_LONG__")]);
    }
}
