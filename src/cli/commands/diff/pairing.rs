//! Finds each kernel's earlier self.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::contents::Kernel;
use crate::cli::unpack::demangle;

/// A kernel in the old file, the new one, or both.
pub struct Match<'a> {
    pub old: Option<&'a Kernel>,
    pub new: Option<&'a Kernel>,
    /// Whether several kernels could have been meant, and the most similar was taken.
    pub is_guess: bool,
}

/// The kernels that have no partner yet, and the pairs so far.
struct Pairing<'a> {
    old: Vec<&'a Kernel>,
    new: Vec<&'a Kernel>,
    matches: Vec<Match<'a>>,
}

/// Each step takes what the surer steps before it have left.
pub fn pair<'a>(old: &'a [Kernel], new: &'a [Kernel]) -> Vec<Match<'a>> {
    let successors = pair_modules(old, new);
    let successor = |kernel: &Kernel| successors.get(&kernel.module).copied();
    let mut pairing =
        Pairing { old: old.iter().collect(), new: new.iter().collect(), matches: Vec::new() };

    pairing.by_keys(
        |kernel| (successor(kernel), kernel.symbol.clone()),
        |kernel| (Some(kernel.module), kernel.symbol.clone()),
    );
    pairing.by_key(|kernel| {
        let hashes = kernel.images.values().map(|code| (code.target, code.hash));
        (kernel.symbol.clone(), Vec::from_iter(hashes))
    });
    // A C++ symbol holds the parameters' types, so it changes with them.
    pairing.by_keys(
        |kernel| (successor(kernel), name_without_parameters(&kernel.symbol)),
        |kernel| (Some(kernel.module), name_without_parameters(&kernel.symbol)),
    );
    pairing.by_key(|kernel| kernel.symbol.clone());
    pairing.by_key(|kernel| name_without_parameters(&kernel.symbol));

    let Pairing { old, new, mut matches } = pairing;
    matches.extend(old.into_iter().map(|old| Match { old: Some(old), new: None, is_guess: false }));
    matches.extend(new.into_iter().map(|new| Match { old: None, new: Some(new), is_guess: false }));
    matches
}

impl<'a> Pairing<'a> {
    fn by_key<K: Ord>(&mut self, key: impl Fn(&Kernel) -> K) {
        self.by_keys(&key, &key);
    }

    /// Pairs the kernels whose keys are equal.
    fn by_keys<K: Ord>(&mut self, old_key: impl Fn(&Kernel) -> K, new_key: impl Fn(&Kernel) -> K) {
        let mut groups: BTreeMap<K, (Vec<&Kernel>, Vec<&Kernel>)> = BTreeMap::new();
        for kernel in std::mem::take(&mut self.old) {
            groups.entry(old_key(kernel)).or_default().0.push(kernel);
        }
        for kernel in std::mem::take(&mut self.new) {
            groups.entry(new_key(kernel)).or_default().1.push(kernel);
        }
        for (old, new) in groups.into_values() {
            self.by_likeness(&old, &new);
        }
    }

    fn by_likeness(&mut self, old: &[&'a Kernel], new: &[&'a Kernel]) {
        let is_guess = !are_copies(old) || !are_copies(new);
        let mut candidates = Vec::new();
        if is_guess {
            for (old_index, before) in old.iter().enumerate() {
                for (new_index, after) in new.iter().enumerate() {
                    candidates.push((distance(before, after), old_index, new_index));
                }
            }
            candidates.sort();
        } else {
            candidates
                .extend((0..old.len().min(new.len())).map(|at| (Distance::default(), at, at)));
        }
        let mut paired_old = BTreeSet::new();
        let mut paired_new = BTreeSet::new();
        for (_, old_index, new_index) in candidates {
            if !paired_old.contains(&old_index) && paired_new.insert(new_index) {
                paired_old.insert(old_index);
                let old = Some(old[old_index]);
                self.matches.push(Match { old, new: Some(new[new_index]), is_guess });
            }
        }
        self.old.extend(all_but(old, &paired_old));
        self.new.extend(all_but(new, &paired_new));
    }
}

fn all_but<'a>(kernels: &[&'a Kernel], indices: &BTreeSet<usize>) -> Vec<&'a Kernel> {
    (0..kernels.len()).filter(|at| !indices.contains(at)).map(|at| kernels[at]).collect()
}

/// Whether it makes no difference which of them is taken.
fn are_copies(kernels: &[&Kernel]) -> bool {
    kernels.windows(2).all(|two| {
        let mut images = two[0].images.values().zip(two[1].images.values());
        two[0].symbol == two[1].symbol
            && two[0].images.keys().eq(two[1].images.keys())
            && images.all(|(first, second)| first.is_same_as(second))
    })
}

/// How unlike two kernels are. The earlier fields weigh more.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    has_other_code: bool,
    /// Overloads differ only in their symbols' last parts, which name the parameters.
    symbol_edits: usize,
    stack: u64,
    shared: u64,
    code_size: u64,
}

fn distance(old: &Kernel, new: &Kernel) -> Distance {
    let tail = |kernel: &Kernel| String::from_iter(kernel.symbol.chars().rev().take(100));
    let mut distance = Distance {
        has_other_code: true,
        symbol_edits: strsim::levenshtein(&tail(old), &tail(new)),
        ..Distance::default()
    };
    // Cubins come first, and have figures.
    let in_both = old.images.values().find_map(|code| Some((code, new.images.get(&code.target)?)));
    if let Some((before, after)) = in_both.or(old.images.values().zip(new.images.values()).next()) {
        let stack = |bytes: Option<u64>| bytes.unwrap_or(u64::MAX);
        distance.has_other_code = before.hash != after.hash;
        distance.stack = stack(before.info.stack).abs_diff(stack(after.info.stack));
        distance.shared = before.info.shared.abs_diff(after.info.shared);
        distance.code_size = before.info.code_size.abs_diff(after.info.code_size);
    }
    distance
}

/// What a module can be known by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark<'a> {
    Member(&'a str),
    Source(&'a str),
    Symbol(&'a str),
}

/// The marks that two modules share. The earlier fields weigh more.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Shared {
    members: usize,
    sources: usize,
    symbols: usize,
}

/// For each old module that can be recognised, its number in the new file.
fn pair_modules(old: &[Kernel], new: &[Kernel]) -> BTreeMap<usize, usize> {
    let new_marks = unique_marks(new);
    let mut evidence: BTreeMap<(usize, usize), Shared> = BTreeMap::new();
    for (mark, before) in unique_marks(old) {
        let Some(&after) = new_marks.get(&mark) else { continue };
        let shared = evidence.entry((before, after)).or_default();
        match mark {
            Mark::Member(_) => shared.members += 1,
            Mark::Source(_) => shared.sources += 1,
            Mark::Symbol(_) => shared.symbols += 1,
        }
    }
    let mut ranked = Vec::from_iter(evidence.iter());
    ranked.sort_by_key(|(_, shared)| Reverse(*shared));
    let mut successors = BTreeMap::new();
    let mut taken = BTreeSet::new();
    for (&(before, after), _) in ranked {
        if !successors.contains_key(&before) && taken.insert(after) {
            successors.insert(before, after);
        }
    }
    successors
}

/// The marks that just one module has, with its number.
fn unique_marks(kernels: &[Kernel]) -> BTreeMap<Mark<'_>, usize> {
    let mut owners: BTreeMap<Mark<'_>, BTreeSet<usize>> = BTreeMap::new();
    for kernel in kernels {
        let marks = [
            kernel.member.as_deref().map(Mark::Member),
            kernel.source.as_deref().map(Mark::Source),
            Some(Mark::Symbol(&kernel.symbol)),
        ];
        for mark in marks.into_iter().flatten() {
            owners.entry(mark).or_default().insert(kernel.module);
        }
    }
    owners.retain(|_, modules| modules.len() == 1);
    owners.into_iter().filter_map(|(mark, modules)| Some((mark, *modules.first()?))).collect()
}

/// With its namespaces and template arguments.
fn name_without_parameters(symbol: &str) -> String {
    let whole = demangle(symbol);
    let name = whole.strip_prefix("void ").unwrap_or(&whole);
    if name.ends_with(')') {
        let mut depth = 0;
        for (at, bracket) in name.rmatch_indices(['(', ')']) {
            depth += if bracket == ")" { 1 } else { -1 };
            if depth == 0 {
                return name[..at].to_owned();
            }
        }
    }
    name.to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_keeps_all_but_its_parameters() {
        for (symbol, name) in [
            ("k", "k"),
            ("_Z1kPii", "k"),
            ("_Z1kPFiiE", "k"),
            ("_Z2tkIfLi30EEvPT_i", "tk<float, 30>"),
            ("_ZN12_GLOBAL__N_14anonEPi", "(anonymous namespace)::anon"),
        ] {
            assert_eq!(super::name_without_parameters(symbol), name);
        }
    }
}
