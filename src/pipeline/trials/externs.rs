//! Device variables that one file declares and another defines, with no `rdc`.
//!
//! nvcc then gives the first file a copy of its own, full of zeros. A trial with `rdc` shows which
//! variables each file really uses, and which it defines.

use std::collections::BTreeSet;

use super::warnings::Warning;
use super::{Rdc, Trials, Unit, has_attribute, statements_with};
use crate::cpp::tokens;
use crate::device::ptx::{self, Event, Visibility};
use crate::device::symbol;
use crate::error::{Error, Result};
use crate::settings::Output;
use crate::sys::text::contains;

/// "extern declaration of the entity … is treated as a static definition".
const COPY_WARNING: Warning = Warning {
    number: "20044",
    tags: &["extern_entity_treated_as_static"],
    may_be_earned_by: has_extern_for_the_device,
};

/// What a source uses, and leaves to another to define.
struct Uses<'a> {
    unit: Unit<'a>,
    /// Symbols.
    on_device: BTreeSet<String>,
    /// Names, without their namespaces.
    on_host: BTreeSet<String>,
}

pub(super) fn check(trials: &mut Trials<'_, '_>, sources: &[Unit<'_>]) -> Result<()> {
    let users = find_uses(trials, sources)?;
    let is_wanted = |unit: &Unit<'_>| users.iter().any(|uses| could_share(&uses.unit, unit));
    let others = Vec::from_iter(sources.iter().copied().filter(is_wanted));
    for (owner, ptx) in others.iter().zip(trials.ptx(&others, Rdc::On)?) {
        for variable in variables(&ptx, Visibility::Exported) {
            let name = symbol::path(&variable);
            let last = name.rsplit("::").next().unwrap_or_default();
            let is_user = |uses: &&Uses<'_>| {
                could_share(&uses.unit, owner)
                    && (uses.on_device.contains(&variable) || uses.on_host.contains(last))
            };
            if let Some(uses) = users.iter().find(is_user) {
                return Err(fault(&name, &uses.unit, owner));
            }
        }
    }
    Ok(())
}

fn find_uses<'a>(trials: &mut Trials<'_, '_>, sources: &[Unit<'a>]) -> Result<Vec<Uses<'a>>> {
    let could_lack_one = |unit: &Unit<'_>| {
        !unit.module.options().rdc && sources.iter().any(|other| could_share(unit, other))
    };
    let candidates = Vec::from_iter(sources.iter().copied().filter(could_lack_one));
    let suspects = trials.suspects(&candidates, &COPY_WARNING);
    let mut all = Vec::new();
    for (&unit, text) in suspects.iter().zip(trials.own_texts(&suspects)?) {
        let mut names = declared(&text);
        if !names.is_empty() {
            let passed = passed_to_runtime(&text);
            names.retain(|name| unit.group.output == Output::StaticLib && passed.contains(name));
            let on_host = names.into_iter().map(String::from).collect();
            all.push(Uses { unit, on_device: BTreeSet::new(), on_host });
        }
    }
    let units = Vec::from_iter(all.iter().flat_map(|uses| uses.unit.for_each_target()));
    for (unit, ptx) in units.iter().zip(trials.ptx(&units, Rdc::On)?) {
        for uses in all.iter_mut().filter(|uses| uses.unit.is_same_source(unit)) {
            uses.on_device.extend(variables(&ptx, Visibility::Imported));
        }
    }
    all.retain(|uses| !uses.on_device.is_empty() || !uses.on_host.is_empty());
    Ok(all)
}

/// Whether the author could mean two sources to have a variable in common.
fn could_share(a: &Unit<'_>, b: &Unit<'_>) -> bool {
    let are_libraries = [a, b].iter().all(|unit| unit.group.output == Output::StaticLib);
    !a.is_same_source(b) && (a.group.name == b.group.name || are_libraries)
}

fn fault(name: &str, user: &Unit<'_>, owner: &Unit<'_>) -> Error {
    let group = &user.group.name;
    let mut help = format!("set `rdc = true` for the group `{group}`");
    if *group != owner.group.name {
        help += ", and put both files in it";
    }
    Error::verify(format!(
        "{} uses the device variable `{name}`, which {} defines, and each file would get a copy of \
         its own",
        user.module.source.display(),
        owner.module.source.display()
    ))
    .help(help)
}

fn variables(ptx: &[u8], visibility: Visibility) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    ptx::walk(ptx, |event| {
        if let Event::Variable(variable) = event
            && variable.visibility == visibility
            && variable.shared_size.is_none()
        {
            names.insert(variable.name);
        }
    });
    names
}

/// Whether a source or a header has a statement with `extern` and a memory space of the device.
fn has_extern_for_the_device(text: &str) -> bool {
    let has_space = |text: &str| {
        ["__constant__", "__device__", "__managed__"].iter().any(|space| contains(text, space))
    };
    let is_variable = |statement: &str| statement.ends_with(';') && has_space(statement);
    has_space(text) && statements_with(text, "extern").any(is_variable)
}

/// The device variables that preprocessed text declares as `extern`. It may list a type too.
fn declared(text: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for statement in statements_with(text, "extern").filter(|one| one.ends_with(';')) {
        if !["constant", "device", "managed"].iter().any(|space| has_attribute(statement, space)) {
            continue;
        }
        let tokens = tokens::all(statement);
        let mut depth = 0;
        for (at, token) in tokens.iter().enumerate() {
            depth += i32::from(token.text == "(") - i32::from(token.text == ")");
            let next = tokens.get(at + 1).map_or("", |next| next.text);
            // The name of a pointer to a function or to an array stands in parentheses.
            let is_pointer = at >= 2 && tokens[at - 2].text == "(" && tokens[at - 1].text == "*";
            if token.is_word() && (is_pointer || (depth == 0 && ["[", ",", ";"].contains(&next))) {
                names.insert(token.text);
            }
        }
    }
    names
}

/// The words of the statements that call such as `cudaMemcpyToSymbol`.
fn passed_to_runtime(text: &str) -> BTreeSet<&str> {
    let mut words = BTreeSet::new();
    for statement in statements_with(text, "Symbol") {
        let tokens = tokens::all(statement);
        if tokens.iter().any(|one| one.text.starts_with("cuda") && one.text.contains("Symbol")) {
            words.extend(tokens.iter().map(|token| token.text));
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_told_from_functions_and_from_host_variables() {
        let text = "extern __attribute__((constant)) int table[4], second;
            namespace ns { __attribute__((device)) extern Pair<int> pair; }
            extern \"C\" __declspec(__managed__) int windows;
            extern __attribute__((device)) int (*pointer)(int argument);
            extern __attribute__((device)) int function(int a, int b);
            extern \"C\" { __attribute__((device)) int defined; }
            extern int on_host;
            void set() { cudaMemcpyToSymbol(ns::pair, from, 4); mySymbol(second); }";
        assert_eq!(
            Vec::from_iter(declared(text)),
            ["pair", "pointer", "second", "table", "windows"]
        );
        assert_eq!(Vec::from_iter(&declared(text) & &passed_to_runtime(text)), ["pair"]);
    }
}
