//! Says which families each kernel is in, and with which arguments.

use std::collections::BTreeMap;

use super::describe::Describer;
use super::instances::{BYTES, FamilyQuery, listing};
use super::question::Question;
use crate::cpp::tokens::{self, Token, after_group, inside, spelled, split_commas};
use crate::device::symbol::is_mangled;
use crate::interface::families::{Argument, Membership};
use crate::interface::{Bindable, Interface, Kernel, Reason, Scalar, Shape, Type};

/// A kernel's name as the stub spells it, such as `ns::k<float, (int)3>`.
pub(super) struct KernelName<'a> {
    /// Without the template's arguments.
    pub path: String,
    pub arguments: Vec<Vec<Token<'a>>>,
}

impl<'a> KernelName<'a> {
    pub fn new(name: &'a str) -> Self {
        let tokens = tokens::all(name);
        let open = tokens.iter().position(|token| token.text == "<").unwrap_or(tokens.len());
        let path: String = tokens[..open].iter().map(|token| token.text).collect();
        let list = tokens.get(open + 1..tokens.len().saturating_sub(1)).unwrap_or_default();
        let arguments = split_commas(list).into_iter().map(<[_]>::to_vec).collect();
        Self { path: path.trim_start_matches("::").to_owned(), arguments }
    }

    /// `class` with the same arguments.
    fn instance_of(&self, class: &str) -> String {
        let arguments = Vec::from_iter(self.arguments.iter().map(|tokens| spelled(tokens)));
        format!("{class}<{} >", arguments.join(", "))
    }
}

/// The type and the number of an argument that is a value, which the stub spells as `(TYPE)NUMBER`.
pub(super) fn cast(argument: &[Token<'_>]) -> Option<(String, i128)> {
    if tokens::text_at(argument, 0) != "(" {
        return None;
    }
    let digits = spelled(&argument[after_group(argument, 0)..]).replace(['(', ')', ' '], "");
    let number = digits.trim_end_matches(char::is_alphabetic).parse().ok()?;
    Some((spelled(inside(argument, 0)), number))
}

/// Marks the instances of a template.
pub(super) fn of_template(
    family: &FamilyQuery,
    describer: &mut Describer<'_>,
    found: &mut Interface,
) {
    let path = family.template.path();
    let mut has_instance = false;
    for kernel in found.kernels.values_mut() {
        let name = kernel.name.clone();
        let spelling = KernelName::new(&name);
        if spelling.path != path || spelling.arguments.len() != family.template.parameters.len() {
            continue;
        }
        let is_listed = family.unlisted.as_ref().is_none_or(|class| {
            let size = format!("gpu_build_facts<{} >::size", listing(class, &format!("&{name}")));
            describer.integer(size) == Some(0)
        });
        // These run even before `is_listed` is known, which saves a round of questions.
        let member = member(family, &spelling, describer);
        let bytes = family
            .shared_memory
            .as_ref()
            .map(|class| describer.integer(format!("{}::{BYTES}", spelling.instance_of(class))));
        if !is_listed {
            continue;
        }
        has_instance = true;
        match member {
            Ok(member) => kernel.families.push(member),
            Err(why) => {
                found
                    .warnings
                    .insert(format!("the family `{path}` lacks `{}`: {why}", name.trim()));
            }
        }
        if let Some(bytes) = bytes {
            set_shared_memory(kernel, bytes, describer);
        }
    }
    if !has_instance {
        found.warnings.insert(format!("the family `{path}` has no instance; list some in `with`"));
    }
}

fn set_shared_memory(kernel: &mut Kernel, bytes: Option<u64>, describer: &mut Describer<'_>) {
    kernel.shared_memory = bytes.and_then(|bytes| u32::try_from(bytes).ok());
    if kernel.shared_memory.is_none() {
        let value = bytes.map_or("not a constant number".into(), |n| (n as i64).to_string());
        describer.faults.push(format!("`shared-memory` is {value} for `{}`", kernel.name.trim()));
    }
}

fn member(
    family: &FamilyQuery,
    spelling: &KernelName<'_>,
    describer: &mut Describer<'_>,
) -> Bindable<Membership> {
    let mut each = Vec::new();
    for &at in &family.chosen {
        let name = family.template.parameters[at].name.clone();
        each.push(argument(&spelling.arguments[at], describer).map(|argument| (name, argument)));
    }
    Ok(Membership {
        family: family.template.path(),
        arguments: each.into_iter().collect::<Bindable<_>>()?,
        independent: Some(family.template.independent.clone()),
    })
}

fn argument(tokens: &[Token<'_>], describer: &mut Describer<'_>) -> Bindable<Argument> {
    let Some((cpp, number)) = cast(tokens) else {
        return element(&spelled(tokens), describer).map(Argument::Type);
    };
    let ty = element(&cpp, describer)?;
    let scalar = match &ty {
        Type::Scalar(scalar) => Some(*scalar),
        Type::Named(name) => match describer.types[name].shape {
            Shape::Enum { repr, .. } => Some(repr),
            _ => None,
        },
        _ => None,
    };
    match scalar {
        Some(scalar) if scalar.size() <= 8 && !matches!(scalar, Scalar::Float(_)) => {
            Ok(Argument::Value(ty, scalar.value(number as u64)))
        }
        _ => Err(Reason::NotAnInteger { ty: cpp }),
    }
}

/// A type that Rust can choose an instance by.
fn element(cpp: &str, describer: &mut Describer<'_>) -> Bindable<Type> {
    match describer.type_of(cpp) {
        Some(Type::Scalar(Scalar::Char)) => Ok(Type::Scalar(Scalar::Signed(1))),
        Some(Type::Scalar(Scalar::UnsignedChar)) => Ok(Type::Scalar(Scalar::Unsigned(1))),
        Some(ty @ (Type::Scalar(_) | Type::Named(_))) if ty.layout(&describer.types).is_some() => {
            Ok(ty)
        }
        _ => Err(Reason::NotAnElement { ty: cpp.into() }),
    }
}

/// Marks the `extern "C"` kernels whose names end in `suffixes`. `cast_f32_f16` is in the family
/// `cast_f32` with one type, and in `cast` with two.
pub(super) fn of_suffixes(
    suffixes: &BTreeMap<String, String>,
    describer: &mut Describer<'_>,
    found: &mut Interface,
) {
    for (symbol, kernel) in found.kernels.iter_mut().filter(|(symbol, _)| !is_mangled(symbol)) {
        let mut types = Vec::new();
        let mut rest = symbol.as_str();
        while let Some((family, cpp)) = without_suffix(rest, suffixes) {
            match element(cpp, describer) {
                Ok(ty) => types.insert(0, Argument::Type(ty)),
                Err(why) => {
                    found.warnings.insert(format!("`{symbol}` is not in `{family}`: {why}"));
                    break;
                }
            }
            let names = (0..).map(|index| format!("T{index}"));
            let arguments = names.zip(types.clone()).collect();
            kernel.families.push(Membership {
                family: family.into(),
                arguments,
                independent: None,
            });
            rest = family;
        }
    }
}

/// `name` without the longest suffix that it has, and that suffix's type.
pub(super) fn without_suffix<'a>(
    name: &'a str,
    suffixes: &'a BTreeMap<String, String>,
) -> Option<(&'a str, &'a str)> {
    let fitting = suffixes.iter().filter_map(|(suffix, cpp)| {
        let family = name.strip_suffix(suffix)?.strip_suffix('_')?;
        (!family.is_empty()).then_some((family, cpp.as_str()))
    });
    fitting.min_by_key(|(family, _)| family.len())
}

impl Describer<'_> {
    pub fn integer(&mut self, expression: String) -> Option<u64> {
        self.numbers(Question::Integer(expression))?.first().copied()
    }

    /// The type that C++ spells `cpp`, as the front end lowers it.
    pub fn lowered_type(&mut self, cpp: &str) -> Option<Type> {
        let id = self.numbers(Question::Type(cpp.into()))?.first()?;
        let kernel = self.lowered.kernels.get(&format!("gpu_build_type_{id}"))?;
        match kernel.parameters.as_deref()? {
            [(_, Type::Pointer { to, .. })] => Some((**to).clone()),
            _ => None,
        }
    }

    /// The true type that C++ spells `cpp`.
    pub fn type_of(&mut self, cpp: &str) -> Option<Type> {
        let lowered = self.lowered_type(cpp)?;
        self.value(&lowered, cpp).ok()
    }
}
