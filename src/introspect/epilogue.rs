//! The pieces of the C++ that follows a source and names the instances of a family.
//!
//! A template's arguments go by position, so a default that lies before a given value must be
//! named too. Nested class templates with copies of the parameters have the compiler evaluate it:
//!
//! ```text
//! template <int A> struct first {
//!     template <int B = A + 1> struct next {
//!         template <int C> struct next { static constexpr auto address = &k<A, B, C>; }; }; };
//! first<16>::next<>::next<0>::address
//! ```

use std::collections::BTreeSet;

use super::lookup::positional_name;
use super::source::PREFIX;
use super::template::{Parameter, ParameterKind, Template};
use crate::cpp::tokens;
use crate::error::{Error, Result};
use crate::interface::constants::last_part;
use crate::settings::Family;
use crate::settings::family::Combination;
use crate::sys::text::join;

/// It comes once, before all else. A value that is really two, as a macro may be, fits neither.
pub(super) const PRELUDE: &str = "\
    template <class> struct gpu_build_one_type_expected;\n\
    template <class T> char gpu_build_one_value_expected(const T &);\n";

/// Spells the addresses of one family's instances.
pub(super) struct Addresses<'a> {
    template: &'a Template,
    family: &'a Family,
    /// The template's parameters up to the last that `with` names. The compiler fills in the rest.
    parameters: &'a [Parameter],
}

impl<'a> Addresses<'a> {
    pub fn new(template: &'a Template, family: &'a Family) -> Result<Self> {
        let is_given = |parameter: &Parameter| family.with.contains_key(&parameter.name);
        let mut all = template.parameters.iter();
        if let Some(lacking) = all.clone().find(|one| !is_given(one) && one.default.is_none()) {
            let message = format!("`with` lacks `{}`, which has no default", lacking.declaration);
            return Err(Error::config(message).help("list its values"));
        }
        let count = all.rposition(is_given).map_or(0, |last| last + 1);
        Ok(Self { template, family, parameters: &template.parameters[..count] })
    }

    fn is_given(&self, parameter: &Parameter) -> bool {
        self.family.with.contains_key(&parameter.name)
    }

    /// Whether it needs the nested classes. They also check values of an unknown kind.
    pub fn copies_head(&self) -> bool {
        self.parameters.iter().any(|one| !self.is_given(one) || one.kind == ParameterKind::Other)
    }

    /// The parameters of each nested class: all given, or all left to their defaults.
    fn levels(&self) -> impl Iterator<Item = &'a [Parameter]> {
        self.parameters.chunk_by(|a, b| self.is_given(a) == self.is_given(b))
    }

    fn class(&self, level: usize) -> String {
        format!("{PREFIX}arguments_{level}_of_{}", self.template.name)
    }

    /// What the addresses rely on.
    pub fn declarations(&self) -> Result<String> {
        let mut text = self.value_checks();
        if !self.copies_head() {
            return Ok(text);
        }
        let mut classes = String::new();
        for (level, parameters) in self.levels().enumerate() {
            let copies = parameters.iter().map(|parameter| self.copy(parameter));
            let head = copies.collect::<Result<Vec<_>>>()?.join(", ");
            classes += &format!("template <{head} > struct {} {{\n", self.class(level));
        }
        let arguments = join((0..self.parameters.len()).map(positional_name), ", ");
        let name = &self.template.name;
        classes += &format!("static constexpr auto {PREFIX}address = &{name}<{arguments}>;\n");
        classes += &"};".repeat(self.levels().count());
        text += &without_macros(&classes, &classes);
        Ok(text)
    }

    fn copy(&self, parameter: &Parameter) -> Result<String> {
        let respelled = |text: &Result<String, String>| {
            text.clone().map_err(|name| {
                Error::config(format!(
                    "its parameter `{}` uses `{name}`, which is declared again after the template",
                    parameter.declaration
                ))
                .help(format!("rename the later `{name}`, or move it before the template"))
            })
        };
        let declaration = respelled(&parameter.respelled)?;
        match parameter.default.as_ref().filter(|_| !self.is_given(parameter)) {
            Some(default) => Ok(format!("{declaration} = {}", respelled(default)?)),
            None => Ok(declaration),
        }
    }

    /// A struct that does not compile if a macro makes a list of one of the values.
    fn value_checks(&self) -> String {
        let mut members = Vec::new();
        for parameter in self.parameters {
            let values = self.family.with.get(&parameter.name).into_iter().flatten();
            for value in values.filter(|value| value.parse::<i128>().is_err()) {
                let value = enumerator(parameter, value).unwrap_or(value);
                let member = format!("{PREFIX}{}", members.len());
                members.push(match parameter.kind {
                    ParameterKind::Type => {
                        format!("::{PREFIX}one_type_expected<{value} > *{member};")
                    }
                    ParameterKind::Value => {
                        format!("char {member}[sizeof(::{PREFIX}one_value_expected({value}))];")
                    }
                    ParameterKind::Other => continue,
                });
            }
        }
        format!("struct {PREFIX}values_of_{} {{\n{}\n}};\n", self.template.name, members.join("\n"))
    }

    /// A constant expression.
    pub fn of(&self, combination: &Combination<'_>) -> String {
        let list = |parameters: &[Parameter]| {
            let given = |one: &Parameter| Some(argument(one, combination.get(one.name.as_str())?));
            join(parameters.iter().filter_map(given), ", ")
        };
        if !self.copies_head() {
            return format!("&{}<{} >", self.template.name, list(self.parameters));
        }
        let classes = self.levels().enumerate();
        let classes = classes.map(|(level, own)| format!("{}<{} >", self.class(level), list(own)));
        format!("{}::{PREFIX}address", join(classes, "::"))
    }
}

fn argument(parameter: &Parameter, value: &str) -> String {
    let value = enumerator(parameter, value).unwrap_or(value);
    // A `>` would end the list, and a macro may hold one.
    let needs_brackets = match parameter.kind {
        ParameterKind::Type => false,
        ParameterKind::Value => true,
        ParameterKind::Other => value.matches('>').count() > value.matches('<').count(),
    };
    if needs_brackets { format!("({value})") } else { value.to_owned() }
}

/// The whole name of an enumerator that is given without its enum's.
fn enumerator<'a>(parameter: &'a Parameter, value: &str) -> Option<&'a str> {
    let mut fitting = parameter.enumerators.iter().filter(|path| last_part(path) == value);
    let first = fitting.next()?;
    // Of two enums with one name, the user must say which.
    fitting.next().is_none().then_some(first)
}

/// `code`, in which no word of `copied` is a macro. That text is preprocessed already, so any such
/// macro was defined after it.
pub(super) fn without_macros(copied: &str, code: &str) -> String {
    const NEVER_MACROS: &str =
        "defined and and_eq bitand bitor compl not not_eq or or_eq xor xor_eq";
    let tokens = tokens::all(copied);
    let words = tokens.iter().filter(|token| token.is_word()).map(|token| token.text);
    let mut words = BTreeSet::from_iter(words.filter(|word| !word.starts_with(PREFIX)));
    words.retain(|word| !NEVER_MACROS.split(' ').any(|never| never == *word));
    let hide = |word| format!("#pragma push_macro(\"{word}\")\n#undef {word}\n");
    let restore = |word| format!("#pragma pop_macro(\"{word}\")\n");
    let before = String::from_iter(words.iter().map(hide));
    format!("{before}{code}\n{}", String::from_iter(words.iter().map(restore)))
}

/// `code` in the template's namespace, where names mean what they mean to the template.
pub(super) fn beside(template: &Template, code: &str) -> String {
    let open = join(template.scope.iter().map(|name| format!("namespace {name} {{\n")), "");
    let close = "}\n".repeat(template.scope.len());
    without_macros(&template.path(), &format!("{open}{code}{close}"))
}
