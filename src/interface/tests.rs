//! The cases are JSON, in the form that prebuilt folders store.

use super::arrange::{Slot, arrange, passes_as_c};
use super::*;
use crate::testing::check_cases;

/// A case may leave out the tables that are empty.
fn interface(json: serde_json::Value) -> Interface {
    let mut whole = serde_json::to_value(Interface::default()).unwrap();
    whole.as_object_mut().unwrap().extend(json.as_object().unwrap().clone());
    serde_json::from_value(whole).unwrap()
}

fn named_interfaces(text: &str) -> Interfaces {
    let all: BTreeMap<String, serde_json::Value> = serde_json::from_str(text).unwrap();
    all.into_iter().map(|(name, json)| (name, interface(json))).collect()
}

fn summary(interface: &Interface) -> String {
    let mut text = String::new();
    for (name, definition) in &interface.types {
        text += &format!("type {name}: {definition}\n");
    }
    for (name, kernel) in &interface.kernels {
        let signature =
            kernel.signature.as_ref().map(Signature::to_string).map_err(Reason::to_string);
        text += &format!("kernel {name}: {signature:?}, at most {:?}\n", kernel.max_threads);
    }
    for (name, value) in &interface.constants {
        let value = value.as_ref().map(Constant::to_string).map_err(Reason::to_string);
        text += &format!("constant {name}: {value:?}\n");
    }
    text
}

/// The target `extra` is one that only this build has, and `NAMED` is asked for by its name.
#[test]
fn targets_are_joined() {
    check_cases("interface/targets", |text| {
        let mut each = Vec::new();
        for (target, interface) in named_interfaces(text) {
            let role = if target == "extra" { Role::Agrees } else { Role::Adds };
            each.push(TargetInterface { target, role, interface });
        }
        match across_targets(each, |name| name == "NAMED") {
            Ok(all) => summary(&all),
            Err(error) => format!("{error}\n"),
        }
    });
}

#[test]
fn sources_are_joined() {
    check_cases("interface/sources", |text| {
        let mut sources = named_interfaces(text);
        let types = across_sources(&mut sources);
        let mut text = summary(&Interface { types, ..Interface::default() });
        for warning in warnings::all("group", &sources, &[]) {
            text += &format!("warning: {warning}\n");
        }
        text
    });
}

#[test]
fn records_are_arranged() {
    check_cases("interface/records", |text| {
        let types = interface(serde_json::from_str(text).unwrap()).types;
        let mut text = String::new();
        for (name, definition) in &types {
            let arranged = arrange(definition, &types).unwrap();
            let slots = Vec::from_iter(arranged.slots.iter().map(|slot| match slot {
                Slot::Field(field) => field.name.clone(),
                Slot::Bytes(field, size) => format!("{} as {size} bytes", field.name),
                Slot::Gap(size) => format!("gap of {size}"),
            }));
            let by_value = passes_as_c(&Type::Named(name.clone()), &types);
            text += &format!(
                "{name}: {slots:?}, packed {:?}, aligned {:?}, by value: {by_value}\n",
                arranged.packed, arranged.aligned
            );
        }
        text
    });
}
