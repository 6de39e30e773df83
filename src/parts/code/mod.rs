//! A file's lowered code as a graph: its functions and variables, and which of them use which.

mod reading;

use std::collections::HashMap;

use self::reading::Reading;
use super::aliases::Aliases;
use super::bodies::LEFT_OUT;
use crate::cpp::lowered::{Declaration, Kind};
use crate::cpp::regions::{self, Directive};
use crate::cpp::tokens;
use crate::sys::text::after_each;

/// All declarations of one name, such as a prototype and a definition.
pub(super) type Entity<'m, 'a> = Vec<&'m Declaration<'m, 'a>>;

/// A function's or a variable's place in `Code::symbols`.
pub(super) type SymbolId = usize;

pub(super) struct Code<'m, 'a> {
    pub text: &'a str,
    pub symbols: Vec<Symbol<'m, 'a>>,
    ids: HashMap<&'a str, SymbolId>,
    /// Types, by their names and by their enumerators. Many of them are used by nothing.
    pub types: HashMap<&'a str, Entity<'m, 'a>>,
    /// The typedefs that are not among those.
    aliases: Aliases<'a>,
    /// What the front end made up and numbered, such as the variable for a `__func__`.
    pub numbered: HashMap<&'a str, Entity<'m, 'a>>,
    pragmas: Vec<Directive<'a>>,
}

/// A function or a variable.
pub(super) struct Symbol<'m, 'a> {
    pub name: &'a str,
    pub declarations: Entity<'m, 'a>,
    pub reading: Reading<'a>,
}

impl<'m, 'a> Code<'m, 'a> {
    pub fn new(text: &'a str, declarations: &'m [Declaration<'m, 'a>]) -> Self {
        let mut code = Self {
            text,
            symbols: Vec::new(),
            ids: HashMap::new(),
            types: HashMap::new(),
            aliases: Aliases::default(),
            numbered: HashMap::new(),
            pragmas: regions::pragmas(text),
        };
        let mut entities: Vec<Entity<'m, 'a>> = Vec::new();
        for declaration in declarations {
            let name = declaration.name;
            match declaration.kind {
                // A struct that a part only points to may have no members there.
                _ if declaration.is_forward() => {}
                // The front end puts this before each member function, for a CPU's assembler.
                Kind::Other if tokens::spelled(declaration.head) == "__asm__(\".align 2\")" => {}
                Kind::Variable if code.is_empty_pack(declaration) => {}
                _ if is_numbered(name) => code.numbered.entry(name).or_default().push(declaration),
                Kind::Typedef if !declaration.head.iter().any(|token| is_numbered(token.text)) => {
                    code.aliases.add(declaration);
                }
                Kind::Record | Kind::Enum | Kind::Typedef => {
                    for name in [name].into_iter().chain(declaration.enumerators()) {
                        code.types.entry(name).or_default().push(declaration);
                    }
                }
                Kind::Function | Kind::Variable | Kind::Other => {
                    let id = *code.ids.entry(name).or_insert(entities.len());
                    if id == entities.len() {
                        entities.push(Vec::new());
                    }
                    entities[id].push(declaration);
                }
            }
        }
        for declarations in entities {
            let reading = code.read(&declarations);
            code.symbols.push(Symbol { name: declarations[0].name, declarations, reading });
        }
        code
    }

    /// For each instance whose parameter pack is empty, the front end declares a variable of a type
    /// that does not exist. It comes to no code.
    fn is_empty_pack(&self, variable: &Declaration<'_, '_>) -> bool {
        let [.., ty, name] = variable.head else { return false };
        name.text == variable.name && is_numbered(ty.text) && !self.numbered.contains_key(ty.text)
    }

    pub fn id(&self, name: &str) -> Option<SymbolId> {
        self.ids.get(name).copied()
    }

    /// `start`, and all that they use, directly or not.
    pub fn reach(&self, start: impl IntoIterator<Item = SymbolId>) -> Vec<SymbolId> {
        let mut is_found = vec![false; self.symbols.len()];
        let mut found = Vec::new();
        let mut next = Vec::from_iter(start);
        while let Some(id) = next.pop() {
            if !is_found[id] {
                is_found[id] = true;
                found.push(id);
                next.extend(self.symbols[id].reading.uses.iter().map(|used| used.symbol));
            }
        }
        found
    }

    /// The symbols for which `is_wanted` holds.
    pub fn select(&self, is_wanted: impl Fn(&Symbol<'m, 'a>) -> bool) -> Vec<SymbolId> {
        (0..self.symbols.len()).filter(|&id| is_wanted(&self.symbols[id])).collect()
    }

    pub fn read(&self, declarations: &[&'m Declaration<'m, 'a>]) -> Reading<'a> {
        reading::read(self, declarations)
    }

    /// The count in the `#pragma unroll` on the line before a loop, if there is one.
    pub fn unrolling_at(&self, at: usize) -> Option<u64> {
        let index = self.pragmas.binary_search_by_key(&at, |line| line.range.end).ok()?;
        self.pragmas[index].text.strip_prefix("pragma unroll ")?.parse().ok()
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
}

impl<'m, 'a> Symbol<'m, 'a> {
    pub fn is_function(&self) -> bool {
        self.declarations[0].kind == Kind::Function
    }

    pub fn is_kernel(&self) -> bool {
        self.has_specifier("__global__")
    }

    pub fn has_specifier(&self, word: &str) -> bool {
        self.declarations.iter().any(|declaration| declaration.has_specifier(word))
    }

    /// The declaration with a function's body.
    pub fn definition(&self) -> Option<&'m Declaration<'m, 'a>> {
        self.declarations.iter().copied().find(|declaration| declaration.body().len() > 1)
    }

    /// Whether its body is a blank.
    pub fn is_left_out(&self) -> bool {
        let body = self.definition().map_or(&[][..], Declaration::body);
        // A blank is short, so the large bodies need not be searched.
        body[body.len().saturating_sub(32)..].iter().any(|token| token.text.contains(LEFT_OUT))
    }
}

/// Whether the front end made the name from a count or a line: `__T3`, `__cuda_local_var_38_12_x`.
/// So are the parameters of a pack, `__1_38_12_rest`, and the mangled name of what lies in a union
/// without a name, `_ZN1S5__C10Ut_E`.
pub(super) fn is_numbered(name: &str) -> bool {
    match name.as_bytes() {
        [b'_', b'_', b'T' | b'C', digits @ ..] => {
            !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
        }
        [b'_', b'_', b'0'..=b'9', ..] => true,
        [b'_', b'_', b'c', ..] => name.starts_with("__cuda_local_var_"),
        [b'_', b'Z', ..] => after_each(name.as_bytes(), b"__C")
            .any(|rest| rest.first().is_some_and(u8::is_ascii_digit)),
        _ => false,
    }
}
