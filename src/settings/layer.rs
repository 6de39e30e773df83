//! The shapes that a setting can have, and how a later source adds to each.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{SeqAccessDeserializer, StrDeserializer};
use serde::de::{Deserialize, Deserializer, SeqAccess, Visitor};

/// Lists are joined, and single values replaced.
pub(crate) trait Layer: Clone {
    fn layer(&mut self, top: &Self);

    fn with(&self, top: &Self) -> Self {
        let mut both = self.clone();
        both.layer(top);
        both
    }
}

/// A list. In the manifest, a single string counts as a list of one.
#[derive(Clone, Debug)]
pub(crate) struct List<T>(Vec<T>);

/// A table whose entries apply in the order in which they were written.
#[derive(Clone, Debug)]
pub(crate) struct Entries<K, V>(pub Vec<(K, V)>);

impl<T: Clone> Layer for Option<T> {
    fn layer(&mut self, top: &Self) {
        *self = top.clone().or(self.take());
    }
}

impl Layer for String {
    fn layer(&mut self, top: &Self) {
        self.clone_from(top);
    }
}

impl<T: Clone> Layer for List<T> {
    fn layer(&mut self, top: &Self) {
        self.0.extend_from_slice(top);
    }
}

impl<K: Clone, V: Clone> Layer for Entries<K, V> {
    fn layer(&mut self, top: &Self) {
        self.0.extend_from_slice(&top.0);
    }
}

impl<T: Layer + Default> Layer for BTreeMap<String, T> {
    fn layer(&mut self, top: &Self) {
        for (name, value) in top {
            self.entry(name.clone()).or_default().layer(value);
        }
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K, V> Default for Entries<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> From<T> for List<T> {
    fn from(item: T) -> Self {
        Self(vec![item])
    }
}

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMany<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMany<T> {
            type Value = List<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a list of strings")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<List<T>, E> {
                T::deserialize(StrDeserializer::new(text)).map(List::from)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<List<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items)).map(List)
            }
        }

        deserializer.deserialize_any(OneOrMany(PhantomData))
    }
}

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> Deserialize<'de> for Entries<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut entries =
            Vec::from_iter(BTreeMap::<K, toml::Spanned<V>>::deserialize(deserializer)?);
        entries.sort_by_key(|(_, value)| value.span().start);
        Ok(Self(entries.into_iter().map(|(key, value)| (key, value.into_inner())).collect()))
    }
}
