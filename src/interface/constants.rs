//! The constants of a whole group.

use std::collections::BTreeMap;

use super::{Bindable, Constant, Interfaces};

/// By their names in C++.
pub(crate) type Constants<'a> = BTreeMap<&'a String, Bindable<&'a Constant>>;

/// A source may use a constant's name for something else, such as a parameter.
pub(crate) const NO_VALUE: &str = "it is not a constant number or string";

/// The union over a group's sources. One that differs between two of them is left out.
pub(crate) fn across_sources(interfaces: &Interfaces) -> Constants<'_> {
    let mut all = Constants::new();
    let mut origins = BTreeMap::new();
    for (stem, interface) in interfaces {
        for (name, value) in &interface.constants {
            match (origins.get(name), value) {
                (Some(&(first, known)), Ok(value)) if known != value => {
                    let why = format!("it is {known} in {first}, and {value} in {stem}");
                    all.insert(name, Err(why));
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
        if let Some(why) = value.as_ref().err().filter(|why| *why != NO_VALUE) {
            all.insert(name, Err(why.clone()));
        }
    }
    all
}

/// `name` without its namespaces.
pub(crate) fn last_part(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}
