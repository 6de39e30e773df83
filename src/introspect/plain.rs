//! Turns the host's text into plain C++. The device front end would otherwise refuse the host
//! side of a `__host__ __device__` function, which may throw, as those in CUB and Thrust do.

use crate::cpp;
use crate::cpp::tokens::{self, Token, after_group, inside, text_at};

/// The attributes that make something device code, or that only device code may have.
const DEVICE_ONLY: [&str; 12] = [
    "device",
    "global",
    "tile",
    "tile_global",
    "shared",
    "constant",
    "managed",
    "grid_constant",
    "launch_bounds",
    "maxnreg",
    "cluster_dims",
    "block_size",
];

/// `text` with spaces for those attributes and for each `<<<…>>>`, so that no offset changes.
pub(super) fn without_cuda(text: &str) -> String {
    let tokens = tokens::all(text);
    let is_msvc = cpp::regions::is_from_msvc(text);
    let mut edits = Vec::new();
    for start in 0..tokens.len() {
        let assembly = || end_of_assembly(&tokens, start).filter(|_| is_msvc);
        let Some(end) = end_of_cuda(&tokens, start).or_else(assembly) else { continue };
        for token in &tokens[start..end] {
            edits.push((token.at..token.end(), " ".repeat(token.text.len())));
        }
    }
    cpp::rewrite(text, edits)
}

/// Where the `asm (…)` that starts at `at` ends. With MSVC, only device code may have one.
fn end_of_assembly(tokens: &[Token<'_>], at: usize) -> Option<usize> {
    if !matches!(tokens[at].text, "asm" | "__asm" | "__asm__") {
        return None;
    }
    let is_volatile = text_at(tokens, at + 1).trim_matches('_') == "volatile";
    let open = at + 1 + usize::from(is_volatile);
    (text_at(tokens, open) == "(").then(|| after_group(tokens, open))
}

/// Where the attribute or launch configuration that starts at `at` ends.
fn end_of_cuda(tokens: &[Token<'_>], at: usize) -> Option<usize> {
    match tokens[at].text {
        "__attribute__" | "__declspec" => {
            let name = inside(tokens, at + 1).iter().find(|token| token.is_word())?;
            DEVICE_ONLY.contains(&name.text.trim_matches('_')).then(|| after_group(tokens, at + 1))
        }
        "<<<" if tokens[..at].last()?.text != "operator" => {
            let is_end =
                |four: &[Token<'_>]| four.iter().map(|token| token.text).eq([">", ">", ">", "("]);
            Some(at + tokens[at..].windows(4).position(is_end)? + 3)
        }
        _ => None,
    }
}
