//! Lets the compiler decide whether a part means what the whole file means.
//!
//! `layout.rs` and `prune.rs` only guess which text a part can do without. But the front end writes out the
//! lowered code of each part, and of the whole file. A part is accepted only if all its functions
//! and variables, and the types that they use, read the same in both.
//!
//! Each side is reduced to a summary, with a line for each name: the name, and a hash of its text.

use std::collections::HashSet;

use super::code::{Code, Symbol, SymbolId};
use super::exports;
use super::refusal::Refusal;
use crate::cpp::lowered::{self, Declaration, Kind};
use crate::cpp::tokens;

/// Everything that the whole file declares.
pub(super) fn summary_of_whole(code: &Code<'_, '_>) -> String {
    let mut lines = Vec::from_iter(code.symbols.iter().map(line_of));
    let mut types = Vec::new();
    for (name, declarations) in &code.types {
        for declaration in declarations {
            types.push(format!("{name} {}\n", code.read(&[declaration]).digest));
        }
    }
    types.sort();
    lines.extend(types);
    lines.extend(exports::lines(code));
    lines.concat()
}

/// Everything that a part's code depends on.
pub(super) fn summary_of_part(lowered: &str) -> Result<String, Refusal> {
    let tokens = tokens::all(lowered);
    let declarations = lowered::declarations(&tokens);
    let code = Code::new(lowered, &declarations);
    // cicc drops the functions that nothing reaches, and merging drops another part's kernel.
    let is_root = |symbol: &Symbol<'_, '_>| !symbol.is_function() || symbol.is_kernel();
    let mut live = code.reach([code.select(is_root), exports::complete(&code)].concat());
    live.retain(|&id| !(code.symbols[id].is_kernel() && code.symbols[id].is_left_out()));
    live.sort_by_key(|&id| code.symbols[id].name);
    check_state(&code, &live)?;
    let lines = live.iter().map(|&id| line_of(&code.symbols[id]));
    Ok(lines.chain(lines_of_types(&code, &live)).collect())
}

/// Refuses the first name that a part does not declare as the whole file does.
pub(super) fn compare(whole: &str, parts: &[String]) -> Result<(), Refusal> {
    let known = HashSet::<&str>::from_iter(whole.lines());
    for (index, part) in parts.iter().enumerate() {
        if let Some(line) = part.lines().find(|line| !known.contains(line)) {
            let name = line.split(' ').next().unwrap_or(line).to_owned();
            return Err(Refusal::ReadDifferently { name, part: index + 1 });
        }
    }
    Ok(())
}

fn line_of(symbol: &Symbol<'_, '_>) -> String {
    format!("{} {}\n", symbol.name, symbol.reading.digest)
}

/// For the types that `symbols` name, directly or not.
fn lines_of_types(code: &Code<'_, '_>, symbols: &[SymbolId]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut found = HashSet::new();
    let named = symbols.iter().flat_map(|&id| &code.symbols[id].reading.types);
    let mut next = Vec::from_iter(named.copied());
    while let Some(name) = next.pop() {
        if !found.insert(name) {
            continue;
        }
        for declaration in &code.types[name] {
            let reading = code.read(&[declaration]);
            lines.push(format!("{name} {}\n", reading.digest));
            next.extend(reading.types);
        }
    }
    lines.sort();
    lines
}

/// Refuses state that would be wrong in parts, though each part reads as the whole file does.
fn check_state(code: &Code<'_, '_>, live: &[SymbolId]) -> Result<(), Refusal> {
    let is_changeable = |declaration: &&Declaration<'_, '_>| {
        declaration.kind == Kind::Variable && !declaration.has_specifier("const")
    };
    if code.numbered.values().flatten().any(is_changeable) {
        return Err(Refusal::UnnamedVariable);
    }
    // cicc removes the stores to shared memory that no code in its module reads, and the
    // reverse. Only through a pointer can a kernel run code of another part's module.
    let uses = live.iter().flat_map(|&id| &code.symbols[id].reading.uses);
    let mut pointed_to = Vec::from_iter(uses.filter(|used| !used.is_call).map(|used| used.symbol));
    pointed_to.retain(|&id| code.symbols[id].is_function() && !code.symbols[id].is_kernel());
    let reached = code.reach(pointed_to).into_iter().map(|id| &code.symbols[id]);
    match reached.filter(|symbol| symbol.has_specifier("__shared__")).map(|one| one.name).min() {
        Some(name) => Err(Refusal::SharedBehindPointer(name.to_owned())),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::super::bodies::LEFT_OUT;
    use super::*;

    const WHOLE: &str = r#"
enum _Z3Ut5_E { A, B};
struct Far { int x;};
#pragma pack(1)
struct P { char c; float f; Near *far;};
#pragma pack()
struct Unused { int x;};
typedef struct Far Near;
static __device__ const char __T7[2] = "k";
static __device__ int total;
static __device__ int total = 3;
___device__(static __no_sc__) float f(struct P);
___device__(static __no_sc__) float f( struct P p){
# 40 "k.cu"
 float __cuda_local_var_40_2_non_const_x; float __T8; float __T9;
#pragma unroll 4
for (;;) switch (p.c) { case B: return __T8 - __T9; }}
__global__ void k( struct P p){ total = f(p) + __T7[0]; }
__global__ void other(void){ total = 1; }
"#;

    /// What is refused in a part that is the whole file with these replacements.
    fn difference(changes: &[(&str, &str)]) -> Option<String> {
        let mut part = WHOLE.to_owned();
        for (old, new) in changes {
            assert!(part.contains(old), "{old}");
            part = part.replace(old, new);
        }
        let parts = [summary_of_part(&part).unwrap()];
        let tokens = tokens::all(WHOLE);
        let whole = summary_of_whole(&Code::new(WHOLE, &lowered::declarations(&tokens)));
        match compare(&whole, &parts) {
            Err(Refusal::ReadDifferently { name, .. }) => Some(name),
            other => other.map(|()| None).unwrap(),
        }
    }

    #[test]
    fn lines_numbers_and_what_a_part_does_not_use_make_no_difference() {
        let stand_in = format!("{{ __asm volatile(\"{LEFT_OUT}\"); }}");
        let changes = [
            ("40", "7"),
            ("__T7", "__T1"),
            ("__T8", "__T30"),
            ("Ut5", "Ut2"),
            ("typedef struct Far Near;", ""),
            ("Near *far", "struct Far *far"),
            ("struct Far { int x;};", "struct Far;"),
            ("struct Unused { int x;};", "struct Unused { long y;};"),
            ("{ total = 1; }", &stand_in),
            ("__global__ void k(", "void unreached(void){ other(); } __global__ void k("),
        ];
        assert_eq!(difference(&changes), None);
    }

    #[test]
    fn any_other_meaning_is_named() {
        for (old, new, name) in [
            ("return __T8 - __T9", "return __T9 - __T8", "f"),
            ("unroll 4", "unroll 2", "f"),
            ("___device__(static __no_sc__) float f(struct P);", "extern float f(struct P);", "f"),
            ("\"k\"", "\"j\"", "k"),
            ("f(p) +", "g(p) +", "k"),
            ("void other(", "void another(", "another"),
            ("static __device__ int total = 3;", "", "total"),
            ("#pragma pack(1)", "", "P"),
            ("struct Far { int x;}", "struct Far { long x;}", "Far"),
            ("typedef struct Far Near", "typedef struct Unused Near", "P"),
            ("{ A, B}", "{ B, A}", "B"),
        ] {
            assert_eq!(difference(&[(old, new)]).as_deref(), Some(name), "{new}");
        }
    }

    #[test]
    fn state_that_cicc_would_optimise_in_each_part_is_refused() {
        let reads = "static __shared__ int s[4]; int at(void){ return s[0]; }
            int read(void){ return at(); }";
        assert!(summary_of_part(&format!("{reads} __global__ void k(void){{ read(); }}")).is_ok());
        let refusal = summary_of_part(&format!("{reads} static long table[1] = {{(long)read}};"));
        assert_eq!(refusal.unwrap_err(), Refusal::SharedBehindPointer("s".into()));
        assert!(summary_of_part("static __device__ int __T0 = 7;").is_err());
    }
}
