//! What a group's bindings lack or may get wrong, in words.

use std::collections::{BTreeMap, BTreeSet};

use super::constants::{self, last_part};
use super::{Interfaces, Reason, Shape};
use crate::device::symbol::readable;
use crate::sys::text::join;

/// A glob may match thousands of macros. The bindings' documentation lists them all.
const MAX_NAMES: usize = 40;

/// `patterns` are the group's `constants`.
pub(crate) fn all(group: &str, interfaces: &Interfaces, patterns: &[String]) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut functions = Vec::new();
    for (stem, interface) in interfaces {
        let place = format!("the typed bindings of `{stem}` in `{group}`");
        warnings.extend(interface.warnings.iter().map(|warning| format!("{place}: {warning}")));
        let (_, odd_ones) = super::families::all(interface);
        warnings.extend(odd_ones.iter().map(|warning| format!("{place}: {warning}")));
        let kernels = interface.kernels.values();
        let kernels = kernels.filter_map(|one| Some((&*one.name, one.signature.as_ref().err()?)));
        for (names, why) in by_reason(kernels) {
            warnings.push(format!("{place} lack the arguments of {names}: {why}"));
        }
        let variables = interface.variables.values();
        let variables = variables.filter_map(|one| Some((&*one.name, one.ty.as_ref().err()?)));
        for (names, why) in by_reason(variables) {
            warnings.push(format!("{place} lack the variable {names}: {why}"));
        }
        for (name, definition) in &interface.types {
            if let Shape::Unsettled(why) = &definition.shape {
                warnings.push(format!("{place}: the type `{}` is opaque: {why}", readable(name)));
            }
        }
        let own = interface.functions.iter();
        functions.extend(own.filter_map(|(name, one)| Some((name.as_str(), one.as_ref().err()?))));
    }
    for (names, why) in by_reason(functions) {
        warnings.push(format!("`{group}::ffi` lacks {names}: {why}. Declare them by hand"));
    }

    warnings.extend(about_constants(group, interfaces, patterns));
    warnings
}

fn about_constants(group: &str, interfaces: &Interfaces, patterns: &[String]) -> Vec<String> {
    let mut warnings = Vec::new();
    let constants = constants::across_sources(interfaces);
    let left_out =
        constants.iter().filter_map(|(name, one)| Some((name.as_str(), one.as_ref().err()?)));
    for (names, why) in by_reason(left_out) {
        warnings.push(format!("`{group}::constants` lacks {names}: {why}"));
    }
    for pattern in patterns {
        let matches =
            Vec::from_iter(constants.iter().filter(|(name, _)| last_part(name) == pattern));
        if matches.iter().all(|(_, value)| *value == matches[0].1) {
            continue;
        }
        let shown = matches.iter().map(|(name, value)| match value {
            Ok(value) => format!("`{name}`, which is {value}"),
            Err(_) => format!("`{name}`, which is left out"),
        });
        warnings.push(format!(
            "`{group}::constants` lacks `{pattern}`, since it matches {}. Give `constants` the \
             whole name, with `::` before a global one",
            join(shown, ", and ")
        ));
    }
    warnings
}

/// For each reason, the list of the items that are left out for it.
fn by_reason<'a>(
    items: impl IntoIterator<Item = (&'a str, &'a Reason)>,
) -> Vec<(String, &'a Reason)> {
    let mut all: BTreeMap<&Reason, BTreeSet<&str>> = BTreeMap::new();
    for (name, why) in items {
        all.entry(why).or_default().insert(name.trim());
    }
    let list = |names: BTreeSet<&str>| {
        let first = join(names.iter().take(MAX_NAMES), ", ");
        match names.len().saturating_sub(MAX_NAMES) {
            0 => first,
            more => format!("{first} and {more} more"),
        }
    };
    all.into_iter().map(|(why, names)| (list(names), why)).collect()
}
