//! What a group's sources ask about their target and their platform, and so where else their
//! compiled code is right. It is plain data: `scan` finds it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// Macros whose value depends on the platform. Those of a row have one value where the Rust target
/// has all of the row's words, and another or none elsewhere. A `*` stands for any ending.
const PLATFORM_MACROS: [(&str, &[&str]); 9] = [
    (
        "__aarch64__ __AARCH64EL__ __ARM_* __CHAR_UNSIGNED__ CHAR_MIN CHAR_MAX __WCHAR_* WCHAR_MIN \
         WCHAR_MAX",
        &["aarch64", "linux"],
    ),
    ("__x86_64* __amd64* __SSE* __MMX__ __k8*", &["x86_64", "linux"]),
    ("__powerpc* __PPC* _ARCH_PPC*", &["powerpc"]),
    ("__riscv*", &["riscv"]),
    ("_M_X64 _M_AMD64", &["x86_64", "windows"]),
    ("_M_ARM64", &["aarch64", "windows"]),
    ("_WIN32 _WIN64 WIN32 _MSC_* _MSVC_*", &["windows"]),
    (
        "__linux* __gnu_linux__ __unix* __ELF__ __GNUC* __GNUG__ __GLIBC* __LP64__ _LP64 \
         __SIZEOF_LONG__ __SIZEOF_WCHAR_T__ __SIZEOF_INT128__ __LONG_MAX__ LONG_MIN LONG_MAX \
         ULONG_MAX __WORDSIZE __WCHAR_* WCHAR_MIN WCHAR_MAX",
        &["linux"],
    ),
    ("__ANDROID__", &["android"]),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conditions {
    /// The Rust target that nvcc compiled for.
    pub made_on: String,
    /// Each platform's macro that the sources use, and the first place that does.
    pub platform_macros: BTreeMap<String, String>,
    pub arch_steps: ArchSteps,
}

/// Where the sources' code may change as `__CUDA_ARCH__` rises.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ArchSteps {
    /// On reaching each of these values: `__CUDA_ARCH__ >= 890` makes a step at 890.
    At(BTreeSet<u32>),
    /// They do more with it than compare it with numbers.
    Everywhere,
}

impl Default for ArchSteps {
    fn default() -> Self {
        Self::At(BTreeSet::new())
    }
}

impl ArchSteps {
    /// Whether the code for these two values of `__CUDA_ARCH__` may differ.
    pub fn separate(&self, one: u32, other: u32) -> bool {
        match self {
            Self::At(steps) => steps.iter().any(|&step| (one < step) != (other < step)),
            Self::Everywhere => one != other,
        }
    }
}

impl Conditions {
    /// A macro that has another value on the Rust target `triple`, and the place that uses it.
    pub fn platform_conflict(&self, triple: &str) -> Option<(&String, &String)> {
        // No kernel runs on any other system, so a build there only type-checks.
        if !triple.contains("linux") && !triple.contains("windows") {
            return None;
        }
        let differs = |words: &[&str]| {
            let has_all = |triple: &str| words.iter().all(|word| triple.contains(word));
            has_all(triple) != has_all(&self.made_on)
        };
        self.platform_macros.iter().find(|(name, _)| rows_of(name).any(differs))
    }
}

pub(super) fn is_platform_macro(name: &str) -> bool {
    rows_of(name).next().is_some()
}

/// The names of all, some with a `*`.
pub(super) fn platform_patterns() -> impl Iterator<Item = &'static str> {
    PLATFORM_MACROS.into_iter().flat_map(|(names, _)| names.split(' '))
}

/// The words of each row of `PLATFORM_MACROS` that has `name`.
fn rows_of(name: &str) -> impl Iterator<Item = &'static [&'static str]> {
    let is_match = move |pattern: &str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    };
    let rows = PLATFORM_MACROS.into_iter().filter(move |(names, _)| names.split(' ').any(is_match));
    rows.map(|(_, words)| words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macro_rules_out_just_the_platforms_where_it_differs() {
        let platforms = [
            ("linux", "x86_64-unknown-linux-musl"),
            ("arm", "aarch64-unknown-linux-gnu"),
            ("windows", "x86_64-pc-windows-msvc"),
            ("arm-windows", "aarch64-pc-windows-msvc"),
            ("mac", "aarch64-apple-darwin"),
        ];
        for (name, served) in [
            ("__aarch64__", "linux windows arm-windows mac"),
            ("__ARM_NEON", "linux windows arm-windows mac"),
            ("__x86_64__", "linux mac"),
            ("_WIN32", "linux arm mac"),
            ("__GNUC__", "linux arm mac"),
            ("_M_ARM64", "linux arm windows mac"),
            ("WCHAR_MAX", "linux mac"),
        ] {
            let conditions = Conditions {
                made_on: "x86_64-unknown-linux-gnu".into(),
                platform_macros: [(name.into(), "k.cu:1".into())].into(),
                ..Conditions::default()
            };
            let fits =
                platforms.iter().filter(|(_, it)| conditions.platform_conflict(it).is_none());
            assert_eq!(Vec::from_iter(fits.map(|(short, _)| *short)).join(" "), served, "{name}");
        }
    }
}
