//! Finds the constants that the key `constants` asks for.

use std::collections::BTreeMap;

use super::probe::{BY_PLACE, FrontEnd};
use super::source::Source;
use crate::cpp::tokens;
use crate::error::Result;
use crate::interface::Bindable;

/// The constants that `patterns` match, each with the C++ that gives its value.
pub(super) fn find(
    source: &Source<'_>,
    front_end: &FrontEnd<'_>,
    patterns: &[String],
) -> Result<BTreeMap<String, Bindable<String>>> {
    if patterns.is_empty() {
        return Ok(BTreeMap::new());
    }
    let is_named = |name: &str| patterns.iter().any(|pattern| pattern == name);
    let globs = Vec::from_iter(patterns.iter().flat_map(|pattern| glob::Pattern::new(pattern)));
    let fits = |name: &str| {
        globs.iter().any(|glob| {
            glob.matches(name) || name.rsplit("::").next().is_some_and(|last| glob.matches(last))
        })
    };
    let variables = source.constants();
    let is_other = |name: &&String| {
        source.mentions(name)
            && !variables.iter().any(|known| known.ends_with(&format!("::{name}")))
    };
    let names = variables.iter().filter(|name| fits(name)).chain(patterns.iter().filter(is_other));
    let mut all = BTreeMap::from_iter(names.map(|name| (name.clone(), Ok(name.clone()))));

    let (defines, macros) = source.macros();
    let macros = Vec::from_iter(
        macros
            .into_iter()
            .filter(|&(name, is_own)| is_named(name) || (is_own && fits(name)))
            .map(|(name, _)| name),
    );
    let values =
        if macros.is_empty() { Vec::new() } else { front_end.expand(&defines, &macros)? };
    for (name, value) in macros.into_iter().zip(values) {
        // Anything but one whole expression could derail the questions after it.
        let wrapped = format!("({value}) end");
        let tokens = tokens::all(&wrapped);
        let is_whole = tokens.len() > 3
            && tokens::after_group(&tokens, 0) == tokens.len() - 1
            && tokens::split_commas(tokens::inside(&tokens, 0)).len() == 1
            && !tokens.iter().any(|token| token.text == ";");
        all.insert(
            name.to_owned(),
            match is_whole {
                _ if value.contains(BY_PLACE) => {
                    Err("its value depends on where or when it is used".into())
                }
                true => Ok(value),
                false => Err("it is not one expression".into()),
            },
        );
    }
    Ok(all)
}
