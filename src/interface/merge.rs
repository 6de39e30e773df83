//! Joins interfaces: those of one source for several targets, then those of a group's sources.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::{
    Bindable, Constant, Definition, Interface, Interfaces, Kernel, Reason, Shape, Signature, Type,
    held_by,
};
use crate::device::symbol::readable;
use crate::error::{Error, Result};

/// What one target's interface is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// The manifest has this target, so it adds to the API.
    Adds,
    /// Only this build has it. It must agree with the API, and adds nothing.
    Agrees,
}

/// A source's interface for one target.
pub(crate) struct TargetInterface {
    /// What messages call it.
    pub target: String,
    pub role: Role,
    pub interface: Interface,
}

/// The union over targets. `is_named` says whether a constant was asked for by its own name.
pub(crate) fn across_targets(
    mut each: Vec<TargetInterface>,
    is_named: impl Fn(&str) -> bool,
) -> Result<Interface> {
    unsettle(&mut each)?;
    let mut all = Interface::default();
    let mut origins = BTreeMap::new();
    for TargetInterface { target, role, interface: one } in each {
        let mut merge = Merge { target, role, origins: &mut origins };
        if role == Role::Adds {
            add_types(&mut all.types, one.types);
            all.spellings.extend(one.spellings);
            all.warnings.extend(one.warnings);
        }
        for (symbol, new) in one.kernels {
            merge.add_kernel(&mut all.kernels, symbol, new)?;
        }
        for (name, new) in one.functions {
            merge.add("function", &mut all.functions, name, new, shown)?;
        }
        for (name, new) in one.variables {
            merge.add("variable", &mut all.variables, name, new, |variable| shown(&variable.ty))?;
        }
        for (name, new) in one.constants {
            let is_named = is_named(&name);
            merge.add_constant(&mut all.constants, name, new, is_named)?;
        }
    }
    Ok(all)
}

/// Adds types that agree with those in `all`, where a definition replaces a mere declaration.
fn add_types(all: &mut BTreeMap<String, Definition>, new: BTreeMap<String, Definition>) {
    for (name, definition) in new {
        if all.get(&name).is_none_or(Definition::is_declaration) {
            all.insert(name, definition);
        }
    }
}

/// Makes each type opaque that differs between targets. It is an error to take one by value.
fn unsettle(each: &mut [TargetInterface]) -> Result<()> {
    let by_value = BTreeSet::from_iter(each.iter().flat_map(|one| one.interface.types_by_value()));
    let mut first: BTreeMap<&String, (&String, &Definition)> = BTreeMap::new();
    let mut unsettled = BTreeMap::new();
    for TargetInterface { target, interface: one, .. } in &*each {
        for (name, new) in one.types.iter().filter(|(_, new)| !new.is_declaration()) {
            let (origin, known) = *first.entry(name).or_insert((target, new));
            if let Shape::Unsettled(why) = &new.shape {
                unsettled.insert(name.clone(), why.clone());
            }
            if known.to_string() == new.to_string() || unsettled.contains_key(name) {
                continue;
            }
            if by_value.contains(name) {
                let both = format!("{origin}: {known}\n  {target}: {new}");
                return Err(conflict("type", name, &both));
            }
            let both = readable(&format!("{origin}: {known}; {target}: {new}"));
            unsettled.insert(name.clone(), Reason::LayoutByTarget(both));
        }
    }
    for one in each {
        one.interface.unsettle(&unsettled);
    }
    Ok(())
}

impl Interface {
    /// The types that its kernels, functions and variables hold, as opposed to point to.
    fn types_by_value(&self) -> BTreeSet<&String> {
        let kernels = self.kernels.values().map(|kernel| &kernel.signature);
        let passed = kernels.chain(self.functions.values()).flatten().flat_map(Signature::types);
        let variables = self.variables.values().flat_map(|variable| &variable.ty);
        held_by(passed.chain(variables).filter_map(Type::held), &self.types)
    }

    /// Takes the layout from the types in `reasons`, and from every type that holds one.
    fn unsettle(&mut self, reasons: &BTreeMap<String, Reason>) {
        if reasons.is_empty() {
            return;
        }
        let reason = |name: &String| {
            reasons.get(name).cloned().or_else(|| {
                let mut held = held_by([name], &self.types).into_iter();
                let inner = held.find(|inner| reasons.contains_key(*inner))?;
                Some(Reason::HoldsUnsettled { ty: readable(inner) })
            })
        };
        let affected = self.types.keys().filter_map(|name| Some((name.clone(), reason(name)?)));
        for (name, why) in Vec::from_iter(affected) {
            self.types.insert(name, Definition::unsettled(why));
        }
        // The host compiler may have a layout for a type that device code has none for.
        for function in self.functions.values_mut() {
            let why =
                function.iter().flat_map(Signature::types).find_map(|ty| ty.unsettled(&self.types));
            if let Some(why) = why {
                *function = Err(why);
            }
        }
    }
}

/// `both` shows the item for each of two targets.
fn conflict(kind: &str, name: &str, both: &str) -> Error {
    Error::compile(readable(&format!(
        "the {kind} `{name}` differs between targets, and Rust can have only one:\n  {both}"
    )))
    .help("make it the same for every target, or put the targets in groups of their own")
}

/// Adds one target's items to those of the targets before it.
struct Merge<'a> {
    target: String,
    role: Role,
    /// The target that each item came from first.
    origins: &'a mut BTreeMap<(&'static str, String), String>,
}

impl Merge<'_> {
    fn add_kernel(
        &mut self,
        all: &mut BTreeMap<String, Kernel>,
        symbol: String,
        new: Kernel,
    ) -> Result<()> {
        if self.role == Role::Adds
            && let Some(known) = all.get_mut(&symbol)
        {
            // The tightest bounds hold on every target.
            known.max_threads = known.max_threads.into_iter().chain(new.max_threads).min();
            known.min_blocks = known.min_blocks.min(new.min_blocks);
        }
        self.add("kernel", all, symbol, new, |kernel| {
            let shared = kernel.shared_memory.map(|bytes| format!(", `shared-memory` {bytes}"));
            shown(&kernel.signature) + &shared.unwrap_or_default()
        })
    }

    /// One that only a glob asked for is left out if it differs, where others are errors.
    fn add_constant(
        &mut self,
        all: &mut BTreeMap<String, Bindable<Constant>>,
        name: String,
        new: Bindable<Constant>,
        is_named: bool,
    ) -> Result<()> {
        let Err(conflict) = self.add("constant", all, name.clone(), new, shown) else {
            return Ok(());
        };
        // A target that only this build has must not take a constant out of the API.
        let would_change_api = self.role == Role::Agrees && all[&name].is_ok();
        if is_named || would_change_api {
            return Err(conflict);
        }
        if self.role == Role::Adds {
            all.insert(name, Err(Reason::ValueByTarget));
        }
        Ok(())
    }

    /// Two items agree if `show` gives the same text for them.
    fn add<T>(
        &mut self,
        kind: &'static str,
        all: &mut BTreeMap<String, T>,
        name: String,
        new: T,
        show: impl Fn(&T) -> String,
    ) -> Result<()> {
        let first = self.origins.entry((kind, name.clone())).or_insert_with(|| self.target.clone());
        match all.entry(name) {
            Entry::Vacant(place) if self.role == Role::Adds => {
                place.insert(new);
            }
            Entry::Occupied(known) if show(known.get()) != show(&new) => {
                let both =
                    format!("{first}: {}\n  {}: {}", show(known.get()), self.target, show(&new));
                return Err(conflict(kind, known.key(), &both));
            }
            _ => {}
        }
        Ok(())
    }
}

/// Gathers every source's types in one table, in which equal types are one. A type whose name
/// means something else in an earlier source gets `@` and its own source's stem after it.
pub(crate) fn across_sources(sources: &mut Interfaces) -> BTreeMap<String, Definition> {
    let mut all: BTreeMap<String, Definition> = BTreeMap::new();
    for (stem, source) in sources {
        let differs = |(name, new): &(&String, &Definition)| {
            all.get(*name).is_some_and(|known| are_different_types(known, new))
        };
        // A new name changes the types that use it, so this goes on until none differs.
        while let Some(old) = source.types.iter().find(differs).map(|(name, _)| name.clone()) {
            source.rename_type(&old, format!("{old}@{stem}"));
        }
        add_types(&mut all, source.types.clone());
    }
    all
}

fn are_different_types(a: &Definition, b: &Definition) -> bool {
    let both_opaque = a.layout.is_none() && b.layout.is_none();
    a != b && !a.is_declaration() && !b.is_declaration() && !both_opaque
}

fn shown<T: Display>(item: &Bindable<T>) -> String {
    item.as_ref().map_or_else(Reason::to_string, T::to_string)
}
