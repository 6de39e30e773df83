//! Reads `*.cudafe1.gpu`: the plain C to which the front end lowers device code.
//!
//! It gives names and the outline of types. It shows no layout, and it shows a scoped enum or an
//! `__int128` as some other integer, so `describe.rs` asks the compiler about those.

use std::collections::{BTreeMap, BTreeSet};

use crate::cpp::regions::directives;
use crate::cpp::tokens::{self, Token, after_group, inside, spelled, split_commas};
use crate::device::symbol::stable;
use crate::interface::{Scalar, Type};

#[derive(Default)]
pub(super) struct Lowered {
    pub records: BTreeMap<String, Record>,
    /// Each enumerator's mangled name, and its value if that could be read.
    pub enums: BTreeMap<String, Vec<(String, Option<i128>)>>,
    /// Those of the user's own files.
    pub kernels: BTreeMap<String, Function>,
    pub variables: BTreeMap<String, Variable>,
    /// Whether any typedef sets an alignment of its own.
    pub has_aligned_typedef: bool,
    typedefs: BTreeMap<String, (Type, bool)>,
}

#[derive(Clone, Default)]
pub(super) struct Record {
    pub is_union: bool,
    pub members: Vec<Member>,
}

#[derive(Clone)]
pub(super) enum Member {
    Field(String, Type),
    /// With its name and width.
    Bits(String),
    /// A struct or union with no name, whose members count as the outer one's.
    Anonymous(Record),
}

#[derive(Default)]
pub(super) struct Function {
    /// `None` if they could not be read.
    pub parameters: Option<Vec<(String, Type)>>,
    pub launch_bounds: Vec<u32>,
}

pub(super) struct Variable {
    pub ty: Type,
    pub is_constant: bool,
    pub value: String,
}

/// What comes before a declaration's names.
#[derive(Default)]
struct Specifiers<'a> {
    ty: Option<Type>,
    is_const: bool,
    words: BTreeSet<&'a str>,
    anonymous: Option<Record>,
    launch_bounds: Vec<u32>,
}

/// A name, with its type worked out.
struct Declared {
    name: String,
    ty: Type,
    is_const: bool,
    parameters: Option<Vec<(String, Type)>>,
}

const QUALIFIERS: [&str; 7] =
    ["volatile", "static", "extern", "typedef", "inline", "register", "__restrict"];
const ARITHMETIC: [&str; 9] =
    ["void", "char", "short", "int", "long", "signed", "unsigned", "float", "double"];

impl Lowered {
    /// Adds what `text` declares. `system` names the files that are not the user's.
    pub fn read(&mut self, text: &str, system: &BTreeSet<&str>) {
        let files = Vec::from_iter(
            directives(text).iter().filter_map(|line| Some((line.range.start, line.file()?.0))),
        );
        let is_own = |at: usize| {
            files[..files.partition_point(|(start, _)| *start < at)]
                .last()
                .is_none_or(|(_, file)| !system.contains(file))
        };
        let tokens = tokens::all(text);
        let (mut start, mut at) = (0, 0);
        while at < tokens.len() {
            let is_body = tokens[at].text == "{" && at > 0 && tokens[at - 1].text == ")";
            let (end, next) = (at, after_group(&tokens, at));
            at = next;
            if is_body || tokens[end].text == ";" {
                self.declaration(&tokens[start..end], is_own(tokens[start].at));
                start = at;
            }
        }
    }

    fn declaration(&mut self, tokens: &[Token<'_>], is_own: bool) {
        let (specifiers, rest) = self.specifiers(tokens);
        let (declarator, value) =
            rest.split_at(rest.iter().position(|token| token.text == "=").unwrap_or(rest.len()));
        let has = |word: &str| specifiers.words.contains(word);
        let declared = self.declarator(declarator, &specifiers);
        if has("__global__") && is_own {
            let name = declarator
                .iter()
                .take_while(|token| token.text != "(")
                .last()
                .map_or(String::new(), |token| stable(token.text));
            let parameters = declared.and_then(|declared| declared.parameters);
            self.kernels
                .insert(name, Function { parameters, launch_bounds: specifiers.launch_bounds });
        } else if let Some(Declared { name, ty, is_const, parameters }) = declared {
            if has("typedef") {
                self.has_aligned_typedef |= tokens.iter().any(|token| token.text == "__aligned__");
                let ty = rust_equivalent(&name, &ty).map_or(ty, Type::Scalar);
                self.typedefs.insert(name, (ty, is_const));
            } else if parameters.is_none() && is_own && (has("__device__") || has("__constant__")) {
                let value = spelled(value.get(1..).unwrap_or_default());
                self.variables.insert(
                    stable(&name),
                    Variable { ty, is_constant: has("__constant__"), value },
                );
            }
        }
    }

    fn specifiers<'t, 'a>(&mut self, tokens: &'t [Token<'a>]) -> (Specifiers<'a>, &'t [Token<'a>]) {
        let (mut found, mut arithmetic, mut at) = (Specifiers::default(), Vec::new(), 0);
        let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
        while tokens.get(at).is_some_and(Token::is_word) {
            let (word, has_type) = (text(at), found.ty.is_some() || !arithmetic.is_empty());
            at += 1;
            match word {
                "const" => found.is_const = true,
                "struct" | "union" | "enum" => at = self.tagged(tokens, at - 1, &mut found),
                _ if ARITHMETIC.contains(&word) => arithmetic.push(word),
                _ if is_attribute(word) && text(at) == "(" => {
                    if word == "__launch_bounds__" {
                        found.launch_bounds = split_commas(inside(tokens, at))
                            .iter()
                            .map_while(|value| integer(value)?.try_into().ok())
                            .collect();
                    }
                    at = after_group(tokens, at);
                }
                _ if is_attribute(word) || QUALIFIERS.contains(&word) => {
                    _ = found.words.insert(word)
                }
                _ if has_type => {
                    at -= 1;
                    break;
                }
                _ => {
                    let known = self.typedefs.get(word).cloned();
                    let known = known.or_else(|| Some((Type::Scalar(built_in(word)?), false)));
                    let (ty, is_const) = known.unwrap_or((Type::Named(word.to_owned()), false));
                    (found.ty, found.is_const) = (Some(ty), found.is_const || is_const);
                }
            }
        }
        found.ty = found.ty.take().or_else(|| arithmetic_type(&arithmetic));
        (found, &tokens[at.min(tokens.len())..])
    }

    /// Reads the struct, union or enum that starts at `start`, and returns where it ends.
    fn tagged(&mut self, tokens: &[Token<'_>], start: usize, found: &mut Specifiers<'_>) -> usize {
        let name =
            tokens.get(start + 1).filter(|token| token.is_word()).map(|token| stable(token.text));
        let open = start + 1 + usize::from(name.is_some());
        found.ty = Some(Type::Named(name.clone().unwrap_or_default()));
        if tokens.get(open).is_none_or(|token| token.text != "{") {
            return open;
        }
        match (tokens[start].text, name) {
            ("enum", name) => {
                let mut next = Some(0);
                let value = |tokens: &[Token<'_>]| {
                    let value = tokens.get(2..).map_or(next, integer);
                    next = value.map(|value| value + 1);
                    Some((stable(tokens.first()?.text), value))
                };
                let values =
                    split_commas(inside(tokens, open)).into_iter().filter_map(value).collect();
                self.enums.insert(name.unwrap_or_default(), values);
            }
            (kind, name) => match (
                name,
                self.members(inside(tokens, open))
                    .map(|members| Record { is_union: kind == "union", members }),
            ) {
                (Some(name), Some(record)) => _ = self.records.insert(name, record),
                (_, record) => found.anonymous = record,
            },
        }
        after_group(tokens, open)
    }

    /// `None` if any could not be read.
    fn members(&mut self, tokens: &[Token<'_>]) -> Option<Vec<Member>> {
        let (mut members, mut start, mut at) = (Vec::new(), 0, 0);
        while at < tokens.len() {
            if tokens[at].text == ";" {
                let (mut specifiers, rest) = self.specifiers(&tokens[start..at]);
                members.push(match specifiers.anonymous.take() {
                    Some(record) if rest.is_empty() => Member::Anonymous(record),
                    _ if rest.iter().any(|token| token.text == ":") => {
                        Member::Bits(self.member_name(&spelled(rest)))
                    }
                    _ => {
                        let declared = self.declarator(rest, &specifiers)?;
                        Member::Field(self.member_name(&declared.name), declared.ty)
                    }
                });
                start = at + 1;
            }
            at = after_group(tokens, at);
        }
        let is_dummy =
            |name: &str| name.starts_with("__nv_no_debug_dummy") || name.starts_with("__dummy");
        members.retain(|member| !matches!(member, Member::Field(name, _) | Member::Bits(name) if is_dummy(name)));
        Some(members)
    }

    /// A member's name in C++. Where a class uses the padding at the end of its base, the front end
    /// copies the base's members into it as `__b_BASE_NAME`, and defines a struct `__SO__BASE`.
    fn member_name(&self, lowered: &str) -> String {
        let Some(rest) = lowered.strip_prefix("__b_") else { return lowered.to_owned() };
        let mut ends = rest.match_indices('_').map(|(at, _)| at);
        match ends.find(|&end| self.records.contains_key(&format!("__SO__{}", &rest[..end]))) {
            Some(end) => self.member_name(&rest[end + 1..]),
            None => lowered.to_owned(),
        }
    }

    fn declarator(
        &mut self,
        tokens: &[Token<'_>],
        specifiers: &Specifiers<'_>,
    ) -> Option<Declared> {
        self.derive(tokens, specifiers.ty.clone()?, specifiers.is_const)
    }

    /// C reads a declarator from the outside in: its stars, then its brackets, then what they enclose.
    fn derive(
        &mut self,
        tokens: &[Token<'_>],
        mut ty: Type,
        mut is_const: bool,
    ) -> Option<Declared> {
        let (mut at, mut name, mut nested) = (0, "", None);
        let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
        while let Some(token) = tokens.get(at).filter(|_| name.is_empty() && nested.is_none()) {
            match token.text {
                "*" => (ty, is_const) = (Type::Pointer { to: ty.into(), is_const }, false),
                "const" => is_const = true,
                "volatile" | "__restrict__" | "__restrict" => {}
                // A parameter that the kernel copies before use.
                "__val_param" => {
                    name = text(at + 2);
                    at += 3;
                }
                "(" if text(at + 1) == "*" => {
                    nested = Some(inside(tokens, at));
                    at = after_group(tokens, at) - 1;
                }
                _ if token.is_word() => name = token.text,
                _ => break,
            }
            at += 1;
        }
        let (mut lengths, mut parameters) = (Vec::new(), None);
        while at < tokens.len() {
            match text(at) {
                "[" => lengths.push(if text(at + 1) == "]" {
                    0
                } else {
                    integer(inside(tokens, at))?.try_into().ok()?
                }),
                "(" => (parameters, ty) = (Some(self.parameters(inside(tokens, at))), Type::Void),
                word if is_attribute(word) => at += usize::from(text(at + 1) == "("),
                _ => return None,
            }
            at = after_group(tokens, at);
        }
        let ty = lengths.into_iter().rev().fold(ty, |ty, length| Type::Array(ty.into(), length));
        match nested {
            Some(inner) => self.derive(inner, ty, is_const || parameters.is_some()),
            None => Some(Declared {
                name: name.to_owned(),
                ty,
                is_const,
                parameters: parameters.map_or(Some(None), |read| read.map(Some))?,
            }),
        }
    }

    fn parameters(&mut self, tokens: &[Token<'_>]) -> Option<Vec<(String, Type)>> {
        let parameter = |tokens| {
            let (specifiers, rest) = self.specifiers(tokens);
            let Declared { name, ty, .. } = self.declarator(rest, &specifiers)?;
            // The front end numbers those that have no name.
            Some((if name.starts_with("__T") { String::new() } else { name }, ty))
        };
        split_commas(tokens)
            .into_iter()
            .filter(|tokens| spelled(tokens) != "void")
            .map(parameter)
            .collect()
    }
}

fn is_attribute(word: &str) -> bool {
    word.starts_with("__") && word.ends_with("__")
}

/// The type that Rust has for a standard typedef, if this one stands for what it should.
fn rust_equivalent(name: &str, ty: &Type) -> Option<Scalar> {
    let Type::Scalar(scalar) = ty else { return None };
    match (name, scalar) {
        ("__nv_bool", _) => Some(Scalar::Bool),
        ("size_t" | "_ZSt6size_t" | "uintptr_t", Scalar::Unsigned(8)) => Some(Scalar::Usize),
        ("ssize_t" | "ptrdiff_t" | "_ZSt9ptrdiff_t" | "intptr_t", Scalar::Signed(8)) => {
            Some(Scalar::Isize)
        }
        _ => None,
    }
}

/// The numbers that the front end uses with no typedef. The compiler is asked for their true size.
fn built_in(name: &str) -> Option<Scalar> {
    matches!(name, "wchar_t" | "char8_t" | "char16_t" | "char32_t").then_some(Scalar::Signed(4))
}

fn arithmetic_type(words: &[&str]) -> Option<Type> {
    let has = |word: &str| words.contains(&word);
    let integer =
        |size: u8| if has("unsigned") { Scalar::Unsigned(size) } else { Scalar::Signed(size) };
    Some(Type::Scalar(match words {
        [] => return None,
        ["void"] => return Some(Type::Void),
        ["char"] => Scalar::Char,
        ["float"] => Scalar::Float(4),
        ["double"] => Scalar::Float(8),
        _ if has("double") => return Some(Type::Named("long double".into())),
        _ => integer(
            [("char", 1), ("short", 2), ("long", 8)]
                .into_iter()
                .find(|(word, _)| has(word))
                .map_or(4, |(_, size)| size),
        ),
    }))
}

/// A number as the front end writes one: `7U`, `(-5L)`, `((char)97)` or `(-2147483647-1)`.
fn integer(tokens: &[Token<'_>]) -> Option<i128> {
    let (mut sum, mut sign) = (None, 1);
    for token in tokens.iter().filter(|token| {
        !matches!(token.text, "(" | ")")
            && !ARITHMETIC.contains(&token.text)
            && token.text != "__nv_bool"
    }) {
        if token.text == "-" {
            sign = -sign;
            continue;
        }
        let digits = token.text.trim_end_matches(['U', 'L', 'u', 'l']);
        let value = digits
            .strip_prefix("0x")
            .map_or_else(|| digits.parse(), |hex| i128::from_str_radix(hex, 16))
            .ok()?;
        (sum, sign) = (Some(sum.unwrap_or(0) + sign * value), 1);
    }
    sum
}
