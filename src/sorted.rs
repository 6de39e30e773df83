//! Collections that are cheap to compile.
//!
//! Users compile this library in every clean build. Each type that `BTreeMap` or `sort` is used
//! with adds thousands of lines of LLVM IR; here one sort of indices serves all of them.

use std::borrow::Borrow;
use std::cmp::Ordering;

/// Sorts stably.
pub(crate) fn sort<T: Ord>(items: &mut [T]) {
    sort_by(items, &T::cmp);
}

/// Sorts stably, and computes each key once.
pub(crate) fn sort_by_key<T, K: Ord>(items: &mut [T], key: &dyn Fn(&T) -> K) {
    let keys = Vec::from_iter(items.iter().map(key));
    for (a, b) in swaps(keys.len(), &|a, b| keys[a].cmp(&keys[b])) {
        items.swap(a, b);
    }
}

/// Sorts stably.
pub(crate) fn sort_by<T>(items: &mut [T], compare: &dyn Fn(&T, &T) -> Ordering) {
    for (a, b) in swaps(items.len(), &|a, b| compare(&items[a], &items[b])) {
        items.swap(a, b);
    }
}

/// The exchanges that put `len` items in order.
fn swaps(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let (mut order, mut swaps) = (Vec::from_iter(0..len), Vec::new());
    order.sort_by(|&a, &b| compare(a, b));
    for start in 0..len {
        let mut at = start;
        loop {
            let next = std::mem::replace(&mut order[at], at);
            if next == start {
                break;
            }
            swaps.push((at, next));
            at = next;
        }
    }
    swaps
}

/// A map in key order. An insertion moves the later entries, so make a large one with `collect`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Map<K, V>(Vec<(K, V)>);

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Ord, V> Map<K, V> {
    fn position<Q: Ord + ?Sized>(&self, key: &Q) -> Result<usize, usize>
    where
        K: Borrow<Q>,
    {
        self.0.binary_search_by(|(other, _)| other.borrow().cmp(key))
    }

    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        Some(&self.0[self.position(key).ok()?].1)
    }

    /// Returns the value that it replaces.
    pub(crate) fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.position(&key) {
            Ok(at) => Some(std::mem::replace(&mut self.0[at].1, value)),
            Err(at) => {
                self.0.insert(at, (key, value));
                None
            }
        }
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        Some(self.0.remove(self.position(key).ok()?).1)
    }

    /// The key's value, which is `value` if it had none.
    pub(crate) fn or_insert(&mut self, key: K, value: V) -> &mut V {
        let at = self.position(&key).unwrap_or_else(|at| {
            self.0.insert(at, (key, value));
            at
        });
        &mut self.0[at].1
    }

    pub(crate) fn contains_key(&self, key: &K) -> bool {
        self.position(key).is_ok()
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&K) -> bool) {
        self.0.retain(|(key, _)| keep(key));
    }

    pub(crate) fn keys(&self) -> impl DoubleEndedIterator<Item = &K> {
        self.0.iter().map(|(key, _)| key)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.0.iter().map(|(_, value)| value)
    }
}

/// Of equal keys, the first stays.
impl<K: Ord, V> FromIterator<(K, V)> for Map<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self::from(entries.into_iter().gather())
    }
}

impl<K: Ord, V> From<Vec<(K, V)>> for Map<K, V> {
    fn from(mut entries: Vec<(K, V)>) -> Self {
        sort_by(&mut entries, &|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Self(entries)
    }
}

impl<K, V> std::ops::Deref for Map<K, V> {
    type Target = [(K, V)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V> IntoIterator for Map<K, V> {
    type Item = (K, V);
    type IntoIter = std::vec::IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// A set, which reads as a sorted slice. As with [`Map`], make a large one with `collect`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Set<T>(Vec<T>);

impl<T> Default for Set<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Ord> Set<T> {
    /// Whether it holds `item`.
    pub fn contains(&self, item: &T) -> bool {
        self.0.binary_search(item).is_ok()
    }

    /// Returns whether it was new.
    pub(crate) fn insert(&mut self, item: T) -> bool {
        self.0.binary_search(&item).map_err(|at| self.0.insert(at, item)).is_err()
    }

    pub(crate) fn retain(&mut self, keep: &dyn Fn(&T) -> bool) {
        self.0.retain(keep);
    }
}

impl<T: Ord> Extend<T> for Set<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        self.0.append(&mut items.into_iter().gather());
        sort(&mut self.0);
        self.0.dedup();
    }
}

impl<T: Ord> FromIterator<T> for Set<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut set = Self::default();
        set.extend(items);
        set
    }
}

impl<T> std::ops::Deref for Set<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> IntoIterator for Set<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Set<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

pub(crate) trait Gather: Iterator + Sized {
    /// `collect` without its size hints, which are most of the code for a `flat_map` or `chain`.
    fn gather(self) -> Vec<Self::Item> {
        let mut all = Vec::new();
        for item in self {
            all.push(item);
        }
        all
    }
}

impl<I: Iterator> Gather for I {}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    #[test]
    fn they_behave_as_the_standard_ones() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in 0..200 {
            let pairs = Vec::from_iter((0..len).map(|index| (random.u8(..40), index)));
            let (mut ours, mut standard) = (pairs.clone(), pairs.clone());
            sort_by_key(&mut ours, &|pair| pair.0);
            standard.sort_by_key(|pair| pair.0);
            assert_eq!(ours, standard);

            let mut ours = Map::from_iter(pairs.iter().copied());
            let mut standard = BTreeMap::from_iter(pairs.iter().copied().rev());
            let (mut set, mut standard_set) =
                (Set::from_iter(ours.keys().copied()), BTreeSet::from_iter(ours.keys().copied()));
            for key in [random.u8(..50), random.u8(..50)] {
                assert_eq!(ours.get(&key), standard.get(&key));
                assert_eq!(ours.insert(key, 7), standard.insert(key, 7));
                assert_eq!(ours.remove(&(key / 2)), standard.remove(&(key / 2)));
                assert_eq!(ours.or_insert(key + 1, 0), standard.entry(key + 1).or_default());
                assert_eq!(set.contains(&key), standard_set.contains(&key));
                assert_eq!(set.insert(key), standard_set.insert(key));
            }
            assert!(ours.into_iter().eq(standard) && set.into_iter().eq(standard_set));
        }
    }
}
