//! Lets the compiler decide whether a part means what the whole file means.
//!
//! `layout.rs` and `prune/` only guess which text a part can do without. But the front end writes out the
//! lowered code of each part, and of the whole file. A part is accepted only if all its functions
//! and variables, and the types that they use, read the same in both.
//!
//! Each side is reduced to a summary, with a line for each name: the name, and a hash of its text.
//! After tabs follow the strings that `asserts.rs` may change.

use std::collections::{HashMap, HashSet};

use super::asserts::Spellings;
use super::code::{Code, Symbol, SymbolId};
use super::exports;
use super::refusal::Refusal;
use crate::cpp::lowered::{self, Declaration, Kind};
use crate::cpp::tokens;

/// Everything that the whole file's functions and variables depend on. It is refused here, before any
/// part is compiled, if it has state that parts would get wrong.
pub(super) fn summary_of_whole(code: &Code<'_, '_>) -> Result<String, Refusal> {
    check_state(code, &live(code))?;
    Ok(summary(code, &code.select(|_| true)) + &exports::lines(code).concat())
}

/// Everything that a part's code depends on.
pub(super) fn summary_of_part(lowered: &str) -> String {
    let tokens = tokens::all(lowered);
    let declarations = lowered::declarations(&tokens);
    let code = Code::new(lowered, &declarations);
    summary(&code, &live(&code))
}

/// Refuses the first name that a part does not declare as the whole file does. `number` counts from 1.
pub(super) fn compare<'a>(
    whole: &'a str,
    part: &'a str,
    number: usize,
) -> Result<Spellings<'a>, Refusal> {
    let split = |line: &'a str| line.split_once('\t').unwrap_or((line, ""));
    let known = HashMap::<&str, &str>::from_iter(whole.lines().map(split));
    let mut spellings = Spellings::default();
    for (declared, own) in part.lines().map(split) {
        let is_spelled = |whole: &&'a str| {
            own.split('\t').zip(whole.split('\t')).all(|(own, whole)| spellings.add(own, whole))
        };
        if !known.get(declared).is_some_and(is_spelled) {
            let name = declared.split(' ').next().unwrap_or(declared).to_owned();
            return Err(Refusal::ReadDifferently { name, part: number });
        }
    }
    Ok(spellings)
}

/// The symbols that come to code. cicc drops the functions that nothing reaches, and merging drops
/// another part's kernel.
fn live(code: &Code<'_, '_>) -> Vec<SymbolId> {
    let is_root = |symbol: &Symbol<'_, '_>| !symbol.is_function() || symbol.is_kernel();
    let mut live = code.reach([code.select(is_root), exports::complete(code)].concat());
    live.retain(|&id| !(code.symbols[id].is_kernel() && code.symbols[id].is_left_out()));
    live.sort_by_key(|&id| code.symbols[id].name);
    live
}

fn summary(code: &Code<'_, '_>, symbols: &[SymbolId]) -> String {
    let lines = symbols.iter().map(|&id| line_of(&code.symbols[id]));
    lines.chain(lines_of_types(code, symbols)).collect()
}

fn line_of(Symbol { name, reading, .. }: &Symbol<'_, '_>) -> String {
    format!("{name} {}\t{}\n", reading.digest, reading.function_names.join("\t"))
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
static __device__ const char __T5[9] = "g<long" ">()";
__global__ void sums(int first, int second){ { int index; index = first - second; }
if (0) { fail(((const char *)"k.cu"), 61); }
if (0) { inside: fail(((const char *)"k.cu"), 62); }
__assert_fail(((const char *)"no"), ((const char *)"k.cu"), 63U, __T5); }
"#;

    /// What is refused in a part that is the whole file with these replacements.
    fn difference(changes: &[(&str, &str)]) -> Option<String> {
        let mut part = WHOLE.to_owned();
        for (old, new) in changes {
            assert!(part.contains(old), "{old}");
            part = part.replace(old, new);
        }
        match compare(&whole(WHOLE).unwrap(), &summary_of_part(&part), 1) {
            Err(Refusal::ReadDifferently { name, .. }) => Some(name),
            other => other.map(|_| None).unwrap(),
        }
    }

    fn whole(text: &str) -> Result<String, Refusal> {
        summary_of_whole(&Code::new(text, &lowered::declarations(&tokens::all(text))))
    }

    #[test]
    fn lines_numbers_and_what_a_part_does_not_use_make_no_difference() {
        let stand_in = format!("{{ __asm volatile(\"{LEFT_OUT}\"); }}");
        let changes = [
            ("40", "7"),
            ("__T7", "__T1"),
            ("__T8", "__T30"),
            ("Ut5", "Ut2"),
            ("first", "total"),
            ("index", "i"),
            ("61", "0"),
            ("[9] = \"g<long", "[12] = \"g<int64_t"),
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
            ("first - second", "second - first", "sums"),
            ("int index;", "long index;", "sums"),
            ("62", "0", "sums"),
            ("63U", "0U", "sums"),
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
        assert!(whole(&format!("{reads} __global__ void k(void){{ read(); }}")).is_ok());
        let refusal = whole(&format!("{reads} static long table[1] = {{(long)read}};"));
        assert_eq!(refusal.unwrap_err(), Refusal::SharedBehindPointer("s".into()));
        assert!(whole("static __device__ int __T0 = 7;").is_err());
    }
}
