//! The constants of a whole group.

use std::collections::BTreeMap;

use super::{Bindable, Constant, Interfaces, Reason};

/// By their names in C++.
pub(crate) type Constants<'a> = BTreeMap<&'a String, Bindable<&'a Constant>>;

/// The union over a group's sources. One that differs between two of them is left out.
pub(crate) fn across_sources(interfaces: &Interfaces) -> Constants<'_> {
    let mut all = Constants::new();
    let mut origins = BTreeMap::new();
    for (stem, interface) in interfaces {
        for (name, value) in &interface.constants {
            match (origins.get(name), value) {
                (Some(&(first, known)), Ok(value)) if known != value => {
                    let both = format!("{known} in {first}, and {value} in {stem}");
                    all.insert(name, Err(Reason::ValueBySource(both)));
                }
                (Some(_), _) => {}
                (None, Ok(value)) => {
                    origins.insert(name, (stem, value));
                    all.insert(name, Ok(value));
                }
                (None, Err(why)) => {
                    all.insert(name, Err(why.clone()));
                }
            }
        }
    }
    // Another source's value must not stand for one that is redefined, or differs between targets.
    for (name, value) in interfaces.values().flat_map(|interface| &interface.constants) {
        if let Some(why) = value.as_ref().err().filter(|why| **why != Reason::NoValue) {
            all.insert(name, Err(why.clone()));
        }
    }
    all
}

/// `name` without its namespaces.
pub(crate) fn last_part(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}
