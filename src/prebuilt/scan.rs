//! Reads a group's `Conditions` from its sources, before the preprocessor has resolved them.
//!
//! It errs on the safe side: code that is never compiled counts, and a use of `__CUDA_ARCH__` that
//! it does not understand tells every target from every other.

use std::collections::{BTreeMap, BTreeSet};

use super::conditions::{ArchSteps, Conditions, is_platform_macro, platform_patterns};
use super::pasting::{END, HASH, Pasting};
use crate::cpp::tokens::{self, Token};

/// `__CUDA_ARCH__`, and the toolkit's other names for its value.
const ARCH_MACROS: [&str; 3] = ["__CUDA_ARCH__", "__CUDA_MINIMUM_ARCH__", "CUB_PTX_ARCH"];
/// The starts of the toolkit's macros that follow the target in ways of their own.
const DERIVED_MACROS: [&str; 4] =
    ["__CUDA_ARCH_LIST__", "_CCCL_PTX_ARCH", "_CG_HAS_", "NV_TARGET_MINIMUM_SM"];
/// The starts of those that compare it with the target that ends their name.
const AT_LEAST: &str = "NV_PROVIDES_SM_";
const EXACTLY: &str = "NV_IS_EXACTLY_SM_";

const PAIRS: [&str; 8] = [">=", "<=", "==", "!=", "&&", "||", "<<", ">>"];
const COMPARISONS: [&str; 6] = [">=", "<=", "==", "!=", "<", ">"];
/// Operators that bind tighter than a comparison, and so would change one of its sides.
const ARITHMETIC: [&str; 8] = ["+", "-", "*", "/", "%", "~", "<<", ">>"];

/// Gathers the conditions of one text after another.
#[derive(Default)]
pub(super) struct Scan {
    platform_macros: BTreeMap<String, String>,
    /// The operator and the right side of each comparison with `__CUDA_ARCH__`.
    comparisons: BTreeSet<(String, String)>,
    has_other_use: bool,
    /// Each macro's values; `None` for one that is no number.
    definitions: BTreeMap<String, BTreeSet<Option<u32>>>,
    pasting: Pasting,
}

impl Scan {
    /// `place` names the line of this number in `text`.
    pub fn add(&mut self, text: &str, place: impl Fn(usize) -> String) {
        let text = text.replace('#', HASH);
        let tokens = logical_tokens(&text);
        let words = Vec::from_iter(tokens.iter().map(|token| token.text));
        let place_of = |at: usize| place(text[..tokens[at].at].matches('\n').count() + 1);
        self.pasting.add(&words, place_of);
        for (at, &word) in words.iter().enumerate() {
            if word == HASH {
                self.add_definition(&words[at + 1..]);
            }
            // Most words start otherwise, and none of the macros that matter.
            if !word.starts_with(|c: char| c == '_' || c.is_ascii_uppercase()) {
                continue;
            }
            if ARCH_MACROS.contains(&word) {
                self.add_arch_use(&words[..at], &words[at + 1..]);
            } else if let Some(target) = word.strip_prefix(AT_LEAST) {
                self.comparisons.insert((">=".into(), format!("{target}0")));
            } else if let Some(target) = word.strip_prefix(EXACTLY) {
                self.comparisons.insert(("==".into(), format!("{target}0")));
            } else if DERIVED_MACROS.iter().any(|start| word.starts_with(start)) {
                self.has_other_use = true;
            } else if !self.platform_macros.contains_key(word) && is_platform_macro(word) {
                self.platform_macros.insert(word.to_owned(), place_of(at));
            }
        }
    }

    /// `made_on` is the Rust target that the texts were compiled for.
    pub fn finish(mut self, made_on: &str) -> Conditions {
        self.add_pasted_names();
        let arch_steps = self.steps().map_or(ArchSteps::Everywhere, ArchSteps::At);
        Conditions {
            made_on: made_on.to_owned(),
            platform_macros: self.platform_macros,
            arch_steps,
        }
    }

    fn add_pasted_names(&mut self) {
        let Some(place) = &self.pasting.place else { return };
        let starts = DERIVED_MACROS.into_iter().chain([AT_LEAST, EXACTLY]);
        let mut patterns =
            starts.map(|start| format!("{start}*")).chain(ARCH_MACROS.map(String::from));
        self.has_other_use |= patterns.any(|pattern| self.pasting.can_make(&pattern));
        for pattern in platform_patterns().filter(|pattern| self.pasting.can_make(pattern)) {
            let name = pattern.trim_end_matches('*').to_owned();
            self.platform_macros.entry(name).or_insert_with(|| place.clone());
        }
    }

    /// `directive` starts after its `#`.
    fn add_definition(&mut self, directive: &[&str]) {
        let ["define", name, body @ ..] = directive else { return };
        let value = match body {
            [value, END, ..] | ["(", value, ")", END, ..] => number(value),
            _ => None,
        };
        self.definitions.entry((*name).to_owned()).or_default().insert(value);
    }

    /// The words `before` and `after` one `__CUDA_ARCH__`.
    fn add_arch_use(&mut self, before: &[&str], after: &[&str]) {
        let binds = |word: &str| ARITHMETIC.contains(&word) || COMPARISONS.contains(&word);
        match (before, after) {
            ([.., "ifdef" | "ifndef" | "elifdef" | "elifndef" | "defined"], _)
            | ([.., "defined", "("], [")", ..])
            | ([.., "if" | "elif" | "!" | "&&" | "||"], [END | ")" | "&&" | "||", ..]) => {}
            ([before @ .., "("], [")", after @ ..])
                if matches!(before.last(), Some(&("if" | "elif" | "(" | "!" | "&&" | "||"))) =>
            {
                self.add_arch_use(before, after)
            }
            ([.., left], [operator, value, right, ..])
                if COMPARISONS.contains(operator) && !binds(left) && !binds(right) =>
            {
                self.comparisons.insert(((*operator).to_owned(), (*value).to_owned()));
            }
            ([.., left, value, operator], [right, ..])
                if COMPARISONS.contains(operator) && !binds(left) && !binds(right) =>
            {
                let mirrored = match operator.split_at(1) {
                    ("<", rest) => format!(">{rest}"),
                    (">", rest) => format!("<{rest}"),
                    _ => (*operator).to_owned(),
                };
                self.comparisons.insert((mirrored, (*value).to_owned()));
            }
            _ => self.has_other_use = true,
        }
    }

    /// `None` unless every use is a comparison with a known number.
    fn steps(&self) -> Option<BTreeSet<u32>> {
        if self.has_other_use {
            return None;
        }
        let mut steps = BTreeSet::new();
        for (operator, side) in &self.comparisons {
            let values = match number(side) {
                Some(value) => BTreeSet::from([Some(value)]),
                None => self.definitions.get(side)?.clone(),
            };
            for value in values {
                let (value, next) = (value?, value?.saturating_add(1));
                match operator.as_str() {
                    ">=" | "<" => steps.extend([value]),
                    ">" | "<=" => steps.extend([next]),
                    _ => steps.extend([value, next]),
                }
            }
        }
        Some(steps)
    }
}

/// A decimal literal's value.
fn number(word: &str) -> Option<u32> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    digits.parse().ok().filter(|value| *value == 0 || !digits.starts_with('0'))
}

/// The tokens, with operators of two characters joined, and with `END` after each directive.
fn logical_tokens(text: &str) -> Vec<Token<'_>> {
    let mut all: Vec<Token<'_>> = Vec::new();
    let mut previous = Token { text: "", at: 0 };
    let mut in_directive = false;
    for token in tokens::all(text) {
        let starts_line = previous.text != "\\" && text[previous.end()..token.at].contains('\n');
        if in_directive && starts_line {
            all.push(Token { text: END, at: token.at });
        }
        in_directive = token.text == HASH || (in_directive && !starts_line);
        match all.last_mut() {
            Some(last) if PAIRS.contains(&&text[last.at..token.end()]) => {
                last.text = &text[last.at..token.end()];
            }
            _ if token.text == "\\" => {}
            _ => all.push(token),
        }
        previous = token;
    }
    all.push(Token { text: END, at: text.len() });
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scanned(text: &str) -> Conditions {
        let mut scan = Scan::default();
        scan.add(text, |line| line.to_string());
        scan.finish("")
    }

    #[test]
    fn only_real_uses_of_a_platforms_macro_are_found() {
        let text = "// _WIN32\r\n#  ifdef __aarch64__\r\n#error don't\n/* _WIN32\n*/ f(\"_WIN32\", MY_WIN32);\n\
                    #if A || \\\n defined(_WIN32)\nint size = __SIZEOF_LONG__;";
        let found = format!("{:?}", scanned(text).platform_macros);
        assert_eq!(found, r#"{"_WIN32": "7", "__SIZEOF_LONG__": "8", "__aarch64__": "2"}"#);
    }

    #[test]
    fn a_platforms_macro_is_found_in_its_pieces() {
        let text = "\n#define BUILT_IN(x) __ ## x ## __\n#if BUILT_IN(aarch64) || BUILT_IN(SSE2)";
        let found = format!("{:?}", scanned(text).platform_macros);
        assert_eq!(found, r#"{"__SSE": "2", "__aarch64__": "2"}"#);
    }

    #[test]
    fn the_steps_are_known_only_where_the_target_is_compared_with_numbers() {
        for (text, steps) in [
            ("#ifdef __CUDA_ARCH__\n#if !defined(__CUDA_ARCH__) || !__CUDA_ARCH__", Some(&[][..])),
            ("#if __CUDA_ARCH__\n#elif (__CUDA_ARCH__) // __CUDA_ARCH__ + 1", Some(&[])),
            ("#if __CUDA_ARCH__ >= 890\r\n*p = 1;\n#elif __CUDA_ARCH__>750", Some(&[751, 890])),
            ("#if defined __CUDA_ARCH__ && ((__CUDA_ARCH__) == \\\n 860L)", Some(&[860, 861])),
            ("#if 800 <= __CUDA_ARCH__ && 900 < __CUDA_ARCH__", Some(&[800, 901])),
            ("if constexpr (__CUDA_ARCH__ < ADA) {}\n#define ADA (890)", Some(&[890])),
            ("#define A 1\n#define A 800\n#define HAS (__CUDA_ARCH__ >= A)", Some(&[1, 800])),
            ("NV_IF_TARGET(NV_PROVIDES_SM_90, (f();))", Some(&[900])),
            ("#if __CUDA_ARCH__ >= 800 \\\n + 90", None),
            ("#if 10 + __CUDA_ARCH__ >= 900", None),
            ("#if __CUDA_ARCH__ / 10 == 89", None),
            ("#if __CUDA_ARCH__ >> 1", None),
            ("#if __CUDA_ARCH__ >= 0x37a", None),
            ("#if __CUDA_ARCH__ >= UNKNOWN", None),
            ("#define A 800 + 90\n#if __CUDA_ARCH__ >= A", None),
            ("#define ARCH __CUDA_ARCH__", None),
            ("*p = __CUDA_ARCH__;", None),
            ("#if MAJOR(__CUDA_ARCH__) >= 8", None),
            ("Tile<__CUDA_ARCH__> tile;", None),
            ("int all[] = {__CUDA_ARCH_LIST__};", None),
            ("#define CAT(a, b) a ## b\n#if CAT(__CUDA_, ARCH__) > 800", None),
            ("#define BUILT_IN(x) __##x##__\n#define A CUDA_ARCH", None),
            ("#define FROM(n) NV_PROVIDES_SM_##n", None),
            ("#define CAT(a, b) a##_##b\n#if defined(__CUDA_ARCH__)\nCAT(my, ARCH)", Some(&[])),
            ("f(__CUDA_, ARCH__);", Some(&[])),
        ] {
            let expected = steps.map(|steps| ArchSteps::At(steps.iter().copied().collect()));
            assert_eq!(
                scanned(text).arch_steps,
                expected.unwrap_or(ArchSteps::Everywhere),
                "{text}"
            );
        }
    }
}
