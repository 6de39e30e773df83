//! Lets the compiler decide whether a part means what the whole file means.
//!
//! The cutter only guesses which text a part can do without. But the front end writes out the
//! lowered code of each part, and of the whole file. A part is accepted only if all its functions
//! and variables, and the types that they use, read the same in both.
//!
//! Each side is reduced to a summary, with a line for each name: the name, and a hash of its text.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::blanks::ELSEWHERE;
use crate::cpp::lowered::{self, Declaration, Kind};
use crate::cpp::regions::{Directive, directives};
use crate::cpp::tokens::{self, Token};
use crate::sys::digest::Digest;

/// All declarations of one name, such as a prototype and a definition.
type Entity<'m, 't, 'a> = Vec<&'m Declaration<'t, 'a>>;

/// A file of lowered code.
struct Module<'m, 't, 'a> {
    /// Functions and variables. The front end writes only the functions that are used.
    code: BTreeMap<&'a str, Entity<'m, 't, 'a>>,
    /// Types, by their names and by their enumerators. Many of them are used by nothing.
    types: HashMap<&'a str, Entity<'m, 't, 'a>>,
    /// What the front end made up and numbered, such as the variable for a `__func__`.
    numbered: HashMap<&'a str, Entity<'m, 't, 'a>>,
    pragmas: Vec<Directive<'a>>,
}

/// Everything that the whole file declares.
pub(super) fn summary_of_whole(lowered: &str) -> String {
    let tokens = tokens::all(lowered);
    let declarations = lowered::declarations(&tokens);
    let module = Module::new(lowered, &declarations);
    module.summary(module.code.keys().copied(), module.types.keys().copied())
}

/// Everything that a part's code depends on. `Err` says why no summary could vouch for it.
pub(super) fn summary_of_part(lowered: &str) -> Result<String, String> {
    let tokens = tokens::all(lowered);
    let declarations = lowered::declarations(&tokens);
    let mut module = Module::new(lowered, &declarations);
    module.code.retain(|_, entity| !entity.iter().any(|declaration| is_stand_in(declaration)));
    module.check_state()?;
    Ok(module.summary(module.code.keys().copied(), module.used_types().into_iter()))
}

/// The first name that a part does not declare as the whole file does, and which part that is.
pub(super) fn first_difference<'a>(whole: &str, parts: &'a [String]) -> Option<(usize, &'a str)> {
    let known = HashSet::<&str>::from_iter(whole.lines());
    parts.iter().enumerate().find_map(|(index, part)| {
        let line = part.lines().find(|line| !known.contains(line))?;
        Some((index, line.split(' ').next().unwrap_or(line)))
    })
}

impl<'m, 't, 'a> Module<'m, 't, 'a> {
    fn new(text: &'a str, declarations: &'m [Declaration<'t, 'a>]) -> Self {
        let mut pragmas = directives(text);
        pragmas.retain(|line| line.text.starts_with("pragma"));
        let mut module = Self {
            code: BTreeMap::new(),
            types: HashMap::new(),
            numbered: HashMap::new(),
            pragmas,
        };
        for declaration in declarations {
            let name = declaration.name;
            match declaration.kind {
                // A struct that a part only points to may have no members there.
                _ if declaration.is_forward() => {}
                // The front end puts this before each member function, for a CPU's assembler.
                Kind::Other if tokens::spelled(declaration.head) == "__asm__(\".align 2\")" => {}
                _ if is_numbered(name) => {
                    module.numbered.entry(name).or_default().push(declaration)
                }
                Kind::Record | Kind::Enum | Kind::Typedef => {
                    for name in [name].into_iter().chain(declaration.enumerators()) {
                        module.types.entry(name).or_default().push(declaration);
                    }
                }
                Kind::Function | Kind::Variable | Kind::Other => {
                    module.code.entry(name).or_default().push(declaration);
                }
            }
        }
        module
    }

    fn summary(
        &self,
        code: impl Iterator<Item = &'a str>,
        types: impl Iterator<Item = &'a str>,
    ) -> String {
        let mut lines = Vec::new();
        for name in code {
            lines.push(format!("{name} {}\n", self.digest(&self.code[name])));
        }
        let first_type = lines.len();
        for name in types {
            // `typedef struct S S` has a line of its own, since only some parts use it.
            for declaration in &self.types[name] {
                lines.push(format!("{name} {}\n", self.digest(&[declaration])));
            }
        }
        lines[first_type..].sort();
        lines.concat()
    }

    /// A hash of some declarations that does not depend on where in the file they stand.
    fn digest(&self, declarations: &[&Declaration<'t, 'a>]) -> Digest {
        let mut text = String::new();
        let mut numbers = HashMap::new();
        // What a numbered name stands for is added to this, when it is first met.
        let mut queue = declarations.to_vec();
        let mut done = 0;
        while let Some(&declaration) = queue.get(done) {
            done += 1;
            let tokens = match declaration.kind {
                // The name of an enum that has none in the source counts the types before it.
                Kind::Enum => &declaration.tokens[2..],
                _ => declaration.tokens,
            };
            if declaration.kind == Kind::Record {
                text += self.packing_at(tokens[0].at);
            }
            let mut pragmas = self.pragmas_after(tokens[0].at).iter();
            let mut pragma = pragmas.next();
            for token in tokens {
                while let Some(line) = pragma.filter(|line| line.range.start < token.at) {
                    text += line.text;
                    pragma = pragmas.next();
                }
                if is_numbered(token.text) {
                    let next = numbers.len();
                    let number = *numbers.entry(token.text).or_insert(next);
                    if number == next {
                        queue.extend(self.numbered.get(token.text).into_iter().flatten());
                    }
                    text += &format!("#{number}");
                } else {
                    text += token.text;
                }
                text.push(' ');
            }
        }
        Digest::of(text)
    }

    fn pragmas_after(&self, at: usize) -> &[Directive<'a>] {
        &self.pragmas[self.pragmas.partition_point(|line| line.range.start < at)..]
    }

    /// The `#pragma pack` that is in force at a position, if any is.
    fn packing_at(&self, at: usize) -> &'a str {
        let before = &self.pragmas[..self.pragmas.len() - self.pragmas_after(at).len()];
        let last = before.iter().rfind(|line| line.text.starts_with("pragma pack"));
        last.map(|line| line.text).filter(|text| *text != "pragma pack()").unwrap_or_default()
    }

    /// The types that the code names, directly or not.
    fn used_types(&self) -> HashSet<&'a str> {
        let mut found = HashSet::new();
        let mut next = Vec::from_iter(self.code.values().flatten());
        while let Some(declaration) = next.pop() {
            // An enum holds only numbers, and its own name may be made up (see `digest`).
            if declaration.kind == Kind::Enum {
                continue;
            }
            for name in names_in(declaration.tokens) {
                let entity = self.types.get(name).or_else(|| self.numbered.get(name));
                if let Some(entity) = entity.filter(|_| found.insert(name)) {
                    next.extend(entity);
                }
            }
        }
        found.retain(|name| self.types.contains_key(name));
        found
    }

    /// Refuses state that would be wrong in parts, though each part reads as the whole file does.
    fn check_state(&self) -> Result<(), String> {
        let is_changeable = |declaration: &&Declaration<'_, '_>| {
            declaration.kind == Kind::Variable && !declaration.has_specifier("const")
        };
        if self.numbered.values().flatten().any(is_changeable) {
            return Err("it has a variable with no name, which its parts could not share".into());
        }
        // cicc removes the stores to shared memory that no code in its module reads, and the
        // reverse. Only through a pointer can a kernel run code of another part's module.
        let is_shared = |name: &&str| self.code[name].iter().any(|d| d.has_specifier("__shared__"));
        if !self.code.keys().any(is_shared) {
            return Ok(());
        }
        match self.reached_through_pointers().into_iter().filter(is_shared).min() {
            Some(name) => Err(format!("a function whose address is taken uses the shared {name}")),
            None => Ok(()),
        }
    }

    /// The device functions whose address is taken, and the functions and variables that they use.
    fn reached_through_pointers(&self) -> HashSet<&'a str> {
        let is_device_function = |name: &str| {
            let entity = self.code.get(name).map_or(&[][..], Vec::as_slice);
            entity.iter().any(|d| d.kind == Kind::Function && !d.has_specifier("__global__"))
        };
        let mut found = HashSet::new();
        for declaration in self.code.values().chain(self.numbered.values()).flatten() {
            for pair in declaration.tokens.windows(2) {
                if pair[1].text != "(" && pair[0].is_word() && is_device_function(pair[0].text) {
                    found.insert(pair[0].text);
                }
            }
        }
        let mut next = Vec::from_iter(found.iter().copied());
        while let Some(user) = next.pop() {
            for name in self.code[user].iter().flat_map(|declaration| names_in(declaration.tokens))
            {
                if self.code.contains_key(name) && found.insert(name) {
                    next.push(name);
                }
            }
        }
        found
    }
}

fn names_in<'a>(tokens: &[Token<'a>]) -> impl Iterator<Item = &'a str> {
    tokens.iter().filter(|token| token.is_word()).map(|token| token.text)
}

/// Whether it is a kernel that another part compiles.
fn is_stand_in(declaration: &Declaration<'_, '_>) -> bool {
    let body = declaration.body();
    // A stand-in's body is short, so the large ones need not be searched.
    let tail = &body[body.len().saturating_sub(16)..];
    declaration.has_specifier("__global__") && tail.iter().any(|t| t.text.contains(ELSEWHERE))
}

/// Whether the front end made the name from a count or a line: `__T3`, `__cuda_local_var_38_12_x`.
fn is_numbered(name: &str) -> bool {
    match name.as_bytes() {
        [b'_', b'_', b'T' | b'C', digits @ ..] => {
            !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
        }
        [b'_', b'_', b'c', ..] => name.starts_with("__cuda_local_var_"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: &str = r#"
enum _Z3Ut5_E { A, B};
struct Far { int x;};
#pragma pack(1)
struct P { char c; float f; struct Far *far;};
#pragma pack()
struct Unused { int x;};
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
        first_difference(&summary_of_whole(WHOLE), &parts).map(|(_, name)| name.to_owned())
    }

    #[test]
    fn lines_numbers_and_what_a_part_does_not_use_make_no_difference() {
        let stand_in = format!("{{ __asm volatile(\"{ELSEWHERE}\"); }}");
        let changes = [
            ("40", "7"),
            ("__T7", "__T1"),
            ("__T8", "__T30"),
            ("Ut5", "Ut2"),
            ("struct Far { int x;};", "struct Far;"),
            ("struct Unused { int x;};", "struct Unused { long y;};"),
            ("{ total = 1; }", &stand_in),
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
        assert_eq!(refusal.unwrap_err(), "a function whose address is taken uses the shared s");
        assert!(summary_of_part("static __device__ int __T0 = 7;").is_err());
    }
}
