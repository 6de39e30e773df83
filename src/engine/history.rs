//! The last build's fingerprints, kept only to say why a step ran again.

use std::collections::BTreeMap;

use super::cause::Cause;
use super::graph::Label;
use super::key::Fingerprint;
use super::store::Store;
use crate::sys::digest::Digest;
use crate::sys::text::join;

/// For each step, a short hash of each part of its fingerprint, with spaces between.
type Steps = BTreeMap<String, String>;

pub(super) struct History {
    key: Digest,
    last: Steps,
    this: Steps,
}

impl History {
    /// `name` tells this build from the others that share the store.
    pub fn load(store: &Store, name: &str) -> Self {
        let key = Digest::of_all(["history", name]);
        let record = store.record(key).unwrap_or_default();
        let steps = record.lines().filter_map(|line| line.rsplit_once('\t'));
        let last = steps.map(|(id, parts)| (id.to_owned(), parts.to_owned())).collect();
        Self { key, last, this: Steps::new() }
    }

    pub fn note(&mut self, label: &Label, fingerprint: &Fingerprint) {
        self.this.insert(id(label), join(fingerprint.0.iter().map(short), " "));
    }

    pub fn explain(&self, label: &Label, fingerprint: &Fingerprint) -> String {
        let Some(last) = self.last.get(&id(label)) else { return "it is new to this build".into() };
        let changed = fingerprint.0.iter().filter(|part| !last.contains(&short(part)));
        let mut causes = Vec::from_iter(changed.map(|(cause, _)| cause));
        causes.dedup();
        match causes.len() {
            0 => "its result is not in the cache".into(),
            1..=4 => format!("{} changed", join(causes, " and ")),
            count => format!("{} and {} more changed", join(&causes[..3], ", "), count - 3),
        }
    }

    pub fn save(&self, store: &Store) {
        if self.this.iter().any(|(id, parts)| self.last.get(id) != Some(parts)) {
            let lines = self.this.iter().map(|(id, parts)| format!("{id}\t{parts}"));
            store.put_record(self.key, &join(lines, "\n"));
        }
    }
}

fn id(label: &Label) -> String {
    format!("{} {label}", label.group)
}

fn short((cause, digest): &(Cause, Digest)) -> String {
    match cause {
        Cause::File(name) => Digest::of_all([name.as_bytes(), digest.as_ref()]).short(),
        _ => digest.short(),
    }
}
