//! Finds the constants that the key `constants` asks for.

use std::collections::{BTreeMap, BTreeSet};

use super::describe::Describer;
use super::front_end::{BY_PLACE, FrontEnd};
use super::macros::Macros;
use super::source::{ConstantKind, ConstantName, SourceText};
use crate::cpp::tokens;
use crate::error::Result;
use crate::interface::constants::last_part;
use crate::interface::{Bindable, Interface, Reason};

/// A name that a pattern matches.
pub(super) struct WantedConstant {
    /// The C++ that gives its value.
    expression: Bindable<String>,
    /// It is dropped if it has no value, since the pattern matches a name in a namespace too.
    is_optional: bool,
}

pub(super) type WantedConstants = BTreeMap<String, WantedConstant>;

impl WantedConstant {
    fn new(expression: Bindable<String>) -> Self {
        Self { expression, is_optional: false }
    }
}

/// After `#define A __CUDA_ARCH__`, the text is the same for all targets, but `A` is not.
pub(super) fn may_follow_target(source: &SourceText<'_>, patterns: &[String]) -> bool {
    let macros = Macros::new(source);
    // A pattern such as `Tile<ARCH>::size` may use macros too.
    let words = patterns.iter().flat_map(|pattern| tokens::all(pattern)).map(|token| token.text);
    words.chain(wanted_macros(&macros, patterns)).any(|name| macros.may_follow_target(name))
}

fn wanted_macros<'a>(macros: &Macros<'a>, patterns: &[String]) -> Vec<&'a str> {
    let globs = Vec::from_iter(patterns.iter().flat_map(|pattern| glob::Pattern::new(pattern)));
    let is_wanted = |&(name, is_own): &(&str, bool)| {
        globs.iter().any(|glob| glob.as_str() == name || (is_own && glob.matches(name)))
    };
    macros.names().filter(is_wanted).map(|(name, _)| name).collect()
}

/// All that `patterns` match.
pub(super) fn find(
    source: &SourceText<'_>,
    front_end: &FrontEnd<'_>,
    patterns: &[String],
) -> Result<WantedConstants> {
    if patterns.is_empty() {
        return Ok(WantedConstants::new());
    }
    let declared = source.constants();
    let mut all = WantedConstants::new();
    for pattern in patterns {
        let Ok(glob) = glob::Pattern::new(pattern) else { continue };
        let matched = matching(&glob, &declared);
        // The compiler may know it as a member, a template's instance, or through `using`.
        let word = last_part(pattern.split('<').next().unwrap_or(pattern)).trim();
        if source.mentions(word) && !matched.iter().any(|named| named.path == *pattern) {
            let is_optional = !matched.is_empty();
            let candidate =
                WantedConstant { is_optional, ..WantedConstant::new(whole(pattern.clone())) };
            all.insert(pattern.clone(), candidate);
        }
        for ConstantName { path, kind } in matched {
            let expression = match kind {
                ConstantKind::Template => Err(Reason::Template),
                _ => Ok(path.clone()),
            };
            all.insert(path.clone(), WantedConstant::new(expression));
        }
    }

    let macros = Macros::new(source);
    let names = wanted_macros(&macros, patterns);
    if names.is_empty() {
        return Ok(all);
    }
    for (name, value) in names.iter().zip(front_end.expand(&macros.lines, &names)?) {
        let is_declared = declared.iter().any(|named| named.path == *name) && value != *name;
        let expression = if let Some(why) = macros.redefinition(name) {
            Err(why)
        } else if is_declared {
            Err(Reason::HiddenByMacro)
        } else if value.contains(BY_PLACE) {
            Err(Reason::ValueByPlace)
        } else {
            whole(value)
        };
        all.insert(name.to_string(), WantedConstant::new(expression));
    }
    Ok(all)
}

/// What `glob` matches, with or without its namespaces.
fn matching<'a>(glob: &glob::Pattern, declared: &'a [ConstantName]) -> Vec<&'a ConstantName> {
    let fits = |named: &&ConstantName| {
        let fits_last = glob.matches(last_part(&named.path));
        match named.kind {
            ConstantKind::Synonym => glob.as_str().contains("::") && glob.matches(&named.path),
            _ => fits_last || glob.matches(&named.path),
        }
    };
    let matched = Vec::from_iter(declared.iter().filter(fits));
    // `ns::*` fits both `ns::A` and its synonym `ns::E::A`.
    let enumerators = matched.iter().filter(|named| named.kind == ConstantKind::Enumerator);
    let found = BTreeSet::from_iter(enumerators.map(|named| last_part(&named.path)));
    let is_new = |named: &&ConstantName| {
        named.kind != ConstantKind::Synonym || !found.contains(last_part(&named.path))
    };
    matched.iter().copied().filter(is_new).collect()
}

/// `text`, if it is one whole expression. Anything else could break the questions after it.
fn whole(text: String) -> Bindable<String> {
    let wrapped = format!("({text}) end");
    let tokens = tokens::all(&wrapped);
    let is_whole = tokens.len() > 3
        && tokens::after_group(&tokens, 0) == tokens.len() - 1
        && tokens::split_commas(tokens::inside(&tokens, 0)).len() == 1
        && !tokens.iter().any(|token| token.text == ";")
        && !text.contains('\n');
    if is_whole { Ok(text) } else { Err(Reason::NotOneExpression) }
}

/// Adds the value of each candidate to `found`.
pub(super) fn describe(
    all: &WantedConstants,
    describer: &mut Describer<'_>,
    found: &mut Interface,
) {
    for (name, candidate) in all {
        let value = candidate.expression.clone().and_then(|text| describer.constant(&text));
        if value.is_ok() || !candidate.is_optional {
            found.constants.insert(name.clone(), value);
        }
    }
}
