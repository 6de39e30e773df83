use super::Item;
use crate::cpp::tokens::{self, Token};
use crate::testing::check_cases;

fn describe(item: &Item<'_>, tokens: &[Token<'_>]) -> String {
    let kind = match (&item.parameters, &item.body) {
        _ if item.is_kernel() => "kernel",
        (Some(_), Some(_)) => "function",
        (Some(_), None) => "prototype",
        (None, _) => "other",
    };
    let own_name = item.name.map_or("-", |at| tokens[at].text);
    let name = [&item.scope[..], &[own_name]].concat().join("::");
    let linkage = if item.has_c_linkage { ", C" } else { "" };
    let serves = item.serves.iter().map(|class| format!("; serves {class}"));
    let serves = String::from_iter(serves);
    format!("{kind} {name}{linkage}; reached by [{}]{serves}\n", item.reached_by.join(" "))
}

#[test]
fn each_declaration_has_its_kind_its_name_and_the_names_that_reach_it() {
    check_cases("items", |text| {
        let tokens = tokens::all(text);
        super::all(&tokens).iter().map(|item| describe(item, &tokens)).collect()
    });
}
