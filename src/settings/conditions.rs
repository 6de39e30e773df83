//! Which groups are wanted, given their `features` and `fallback-for`.

use std::collections::BTreeMap;

use super::group::Group;
use super::names;
use crate::error::{Error, Result};
use crate::sys::text::join;

/// For each group, whether its job is done: by itself, or by the group that it is a fallback for.
pub(crate) type Covered = BTreeMap<String, bool>;

/// When a group with `fallback-for` is wanted.
#[derive(Clone, Copy)]
pub(crate) enum Fallbacks<'a> {
    /// If its first choice is not built. That may be a group of the script's earlier builds.
    IfNeeded(&'a Covered),
    Always,
}

/// Calls `plan` for each group, after the one that it is a fallback for, and with whether it is
/// wanted. `plan` says whether it is built. The results are in the order of `groups`.
pub(crate) fn decide<T>(
    groups: &[Group],
    fallbacks: Fallbacks<'_>,
    mut plan: impl FnMut(&Group, bool) -> Result<(bool, T)>,
) -> Result<(Vec<T>, Covered)> {
    let mut covered = match fallbacks {
        Fallbacks::IfNeeded(earlier) => earlier.clone(),
        Fallbacks::Always => Covered::new(),
    };
    let mut results = BTreeMap::new();
    let mut waiting = Vec::from_iter(groups.iter().enumerate());
    while let Some(&(_, first)) = waiting.first() {
        // Whether another group does its job; `None` until that one has been decided.
        let is_spare = |group: &Group| match (fallbacks, primary(group)) {
            (Fallbacks::IfNeeded(_), Some(name)) => covered.get(&name).copied(),
            _ => Some(false),
        };
        let next =
            waiting.iter().enumerate().find_map(|(at, (_, group))| Some((at, is_spare(group)?)));
        let (at, is_spare) = next.ok_or_else(|| stuck(first, groups))?;
        let (index, group) = waiting.remove(at);
        let (is_built, result) = plan(group, !is_spare && !group.is_off())?;
        covered.insert(group.name.clone(), is_built || is_spare);
        results.insert(index, result);
    }
    Ok((results.into_values().collect(), covered))
}

/// Which groups would be built if every target and toolkit suited them.
pub(crate) fn wanted(groups: &[Group], earlier: &Covered) -> Result<(Vec<bool>, Covered)> {
    decide(groups, Fallbacks::IfNeeded(earlier), |_, is_wanted| Ok((is_wanted, is_wanted)))
}

fn primary(group: &Group) -> Option<String> {
    let key = group.keys.fallback_for.as_ref()?;
    Some(names::module(key).unwrap_or_else(|_| key.clone()))
}

/// Explains why the chain of fallbacks from `first` has no end.
fn stuck(first: &Group, groups: &[Group]) -> Error {
    let mut chain = vec![first];
    while let Some(name) = chain.last().and_then(|last| primary(last)) {
        if let Some(start) = chain.iter().position(|group| group.name == name) {
            let circle =
                join(chain[start..].iter().map(|group| format!("`{}`", group.name)), " -> ");
            return Error::config(format!("`fallback-for` goes in a circle: {circle} -> `{name}`"))
                .help("remove it from the group that is the first choice");
        }
        match groups.iter().find(|group| group.name == name) {
            Some(group) => chain.push(group),
            None => break,
        }
    }
    let last = chain.last().unwrap_or(&first);
    let message = format!(
        "`fallback-for` is `{}`, and there is no such group",
        join(&last.keys.fallback_for, "")
    );
    last.fault(
        Error::config(message).help(
            "name a group under `kernels`, or one that the script has compiled before this one",
        ),
    )
}
