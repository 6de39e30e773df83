//! The functions and variables that other files can use, which only a file with `rdc` has.
//!
//! Lowered code says which they are: without `rdc`, all but kernels are `static` there. Some part
//! must have each of them, even if no kernel of this file reaches it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::bodies::LEFT_OUT;
use super::code::{Code, Symbol, SymbolId};
use crate::cpp::lowered::{Declaration, Kind};
use crate::sys::text::contains;

// What a line of the whole file's summary says of the symbol that it starts with.
const REQUIRED: &str = "is exported";
const INLINE: &str = "is exported where it is called";
/// The name of a `static __shared__` variable follows it.
const REACHES: &str = "reaches the shared ";

/// What merging must know of the whole file's exports.
#[derive(Default)]
pub(super) struct Exports<'a> {
    /// The functions and variables that the module must define.
    pub required: BTreeSet<&'a str>,
    /// Whether any function is exported, if only an inline one.
    pub has_functions: bool,
    /// Each exported function with each `static __shared__` variable that it reaches, and that
    /// other code may use without it.
    pub shared: Vec<(&'a str, &'a str)>,
}

impl<'a> Exports<'a> {
    /// From a summary that has the [`lines`].
    pub fn read(summary: &'a str) -> Self {
        let mut exports = Self::default();
        for (name, fact) in summary.lines().filter_map(|line| line.split_once(' ')) {
            if let Some(variable) = fact.strip_prefix(REACHES) {
                exports.shared.push((name, variable));
            } else if fact == REQUIRED {
                exports.required.insert(name);
            }
            exports.has_functions |= fact == REQUIRED || fact == INLINE;
        }
        exports
    }
}

/// For the summary of the whole file.
pub(super) fn lines(code: &Code<'_, '_>) -> Vec<String> {
    let mut lines = Vec::new();
    for symbol in &code.symbols {
        if is_required_function(symbol) || is_required_variable(symbol) {
            lines.push(format!("{} {REQUIRED}\n", symbol.name));
        } else if is_exported_function(symbol) {
            lines.push(format!("{} {INLINE}\n", symbol.name));
        }
    }
    if lines.is_empty() {
        return lines;
    }
    let users = users(code);
    for id in code.select(|symbol| symbol.has_specifier("__shared__") && is_static(symbol)) {
        // Every part that has such a variable then has all the code that names it.
        let has_one_owner = matches!(users[id][..], [only] if !is_static(&code.symbols[only]));
        let reaching = if has_one_owner { BTreeSet::new() } else { reaching(&users, vec![id]) };
        for function in reaching.into_iter().map(|user| &code.symbols[user]) {
            if is_exported_function(function) {
                lines.push(format!("{} {REACHES}{}\n", function.name, code.symbols[id].name));
            }
        }
    }
    lines
}

/// The fewest functions that reach all exported ones which `compiled` does not.
pub(super) fn roots(
    code: &Code<'_, '_>,
    compiled: Vec<SymbolId>,
    weights: &[u64],
) -> Vec<SymbolId> {
    let mut functions = code.select(is_required_function);
    // A function weighs more than those that it calls.
    functions.sort_by_key(|&id| Reverse(weights[id]));
    let mut reached = BTreeSet::from_iter(code.reach(compiled));
    functions.retain(|&id| {
        let is_root = !reached.contains(&id);
        if is_root {
            reached.extend(code.reach([id]));
        }
        is_root
    });
    functions
}

/// A part's exported functions that reach no blank. Merging takes no others from it.
pub(super) fn complete(code: &Code<'_, '_>) -> Vec<SymbolId> {
    let mut functions = code.select(is_required_function);
    if functions.is_empty() {
        return functions;
    }
    let has_blank = |definition: &Declaration<'_, '_>| {
        let [first, .., last] = definition.body() else { return false };
        contains(&code.text[first.at..last.at], LEFT_OUT)
    };
    let blanks = code.select(|symbol| symbol.definition().is_some_and(has_blank));
    let incomplete = reaching(&users(code), blanks);
    functions.retain(|id| !incomplete.contains(id));
    functions
}

/// Whether several files may define it.
pub(super) fn is_weak(symbol: &Symbol<'_, '_>) -> bool {
    symbol.has_specifier("nv_linkonce_odr") || symbol.has_specifier("nv_weak_odr")
}

fn is_static(symbol: &Symbol<'_, '_>) -> bool {
    symbol.has_specifier("static")
}

fn is_exported_function(symbol: &Symbol<'_, '_>) -> bool {
    symbol.is_function()
        && symbol.definition().is_some()
        && !symbol.is_kernel()
        && !is_static(symbol)
}

/// An inline function or an implicit instance is compiled by every file that calls it.
fn is_required_function(symbol: &Symbol<'_, '_>) -> bool {
    is_exported_function(symbol) && !symbol.has_specifier("nv_linkonce_odr")
}

fn is_required_variable(symbol: &Symbol<'_, '_>) -> bool {
    let defines = |declaration: &&Declaration<'_, '_>| {
        declaration.kind == Kind::Variable && !declaration.has_specifier("extern")
    };
    // A function's own variable is compiled with that function.
    let is_local = symbol.name.starts_with("_ZZ");
    symbol.declarations.iter().any(defines) && !is_static(symbol) && !is_local
}

/// For each symbol, the others that name it.
fn users(code: &Code<'_, '_>) -> Vec<Vec<SymbolId>> {
    let mut users = vec![Vec::new(); code.symbols.len()];
    for (id, symbol) in code.symbols.iter().enumerate() {
        for used in &symbol.reading.uses {
            if used.symbol != id && users[used.symbol].last() != Some(&id) {
                users[used.symbol].push(id);
            }
        }
    }
    users
}

/// `start`, and all that use them, directly or not.
fn reaching(users: &[Vec<SymbolId>], mut start: Vec<SymbolId>) -> BTreeSet<SymbolId> {
    let mut found = BTreeSet::new();
    while let Some(id) = start.pop() {
        if found.insert(id) {
            start.extend(&users[id]);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::{lowered, tokens};

    const LOWERED: &str = "
extern __device__ int theirs; __device__ int ours = 1; static __device__ int hidden;
static __shared__ int tile[4]; static __shared__ int own[4];
___device__(extern __no_sc__) int outside(int);
___device__(static __no_sc__) int peek(void){ return tile[0]; }
___device__(__no_sc__) int leaf(void){ return own[0] + BODY; }
___device__(__no_sc__) int top(void){ return leaf() + peek(); }
___device__(__no_sc__) int called(void){ return outside(1); }
__attribute__((nv_linkonce_odr)) ___device__(__no_sc__) int inlined(void){ return 1; }
__global__ void k(void){ tile[0] = called(); }";

    fn with_code<T>(body: &str, read: impl Fn(&Code<'_, '_>) -> T) -> T {
        let text = LOWERED.replace("BODY", body);
        let tokens = tokens::all(&text);
        read(&Code::new(&text, &lowered::declarations(&tokens)))
    }

    fn names(code: &Code<'_, '_>, ids: Vec<SymbolId>) -> Vec<String> {
        ids.into_iter().map(|id| code.symbols[id].name.to_owned()).collect()
    }

    #[test]
    fn the_summary_says_what_other_files_can_use() {
        let summary = with_code("1", |code| lines(code).concat());
        let exports = Exports::read(&summary);
        assert_eq!(Vec::from_iter(exports.required), ["called", "leaf", "ours", "top"]);
        assert_eq!(exports.shared, [("top", "tile")]);
    }

    #[test]
    fn a_function_needs_a_part_only_if_nothing_else_reaches_it() {
        let roots = with_code("1", |code| {
            let weights = super::super::weight::of_symbols(code);
            names(code, roots(code, vec![code.id("k").unwrap()], &weights))
        });
        assert_eq!(roots, ["top"]);
    }

    #[test]
    fn a_function_that_reaches_a_blank_is_not_complete() {
        let found = |body: &str| with_code(body, |code| names(code, complete(code)));
        assert_eq!(found("1"), ["leaf", "top", "called"]);
        assert_eq!(found(&format!("\"{LEFT_OUT}\"")), ["called"]);
    }
}
