//! The last build's fingerprints, kept only to say why a step ran again.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;

use super::graph::Label;
use super::key::Fingerprint;
use crate::engine::store::Store;
use crate::sys::digest::Digest;
use crate::sys::sync::Locked;
use crate::sys::text::join;

pub(super) struct History {
    key: Digest,
    /// For each step, its parts as `name\thash` with tabs between.
    last: BTreeMap<String, String>,
    this: Mutex<BTreeMap<String, String>>,
}

impl History {
    /// `name` tells this build from the others that share the store.
    pub fn load(store: &Store, name: &str) -> Self {
        let key = Digest::of_all(["history", name]);
        let record = store.record(key).unwrap_or_default();
        let steps = record.lines().filter_map(|line| line.split_once('\t'));
        Self {
            key,
            last: steps.map(|(id, parts)| (id.to_owned(), parts.to_owned())).collect(),
            this: Mutex::default(),
        }
    }

    pub fn note(&self, label: &Label, fingerprint: &Fingerprint) {
        let parts =
            fingerprint.0.iter().map(|(name, digest)| format!("{name}\t{}", short(*digest)));
        self.this.locked().insert(id(label), join(parts, "\t"));
    }

    pub fn explain(&self, label: &Label, fingerprint: &Fingerprint) -> String {
        let Some(last) = self.last.get(&id(label)) else { return "it is new to this build".into() };
        let fields: Vec<&str> = last.split('\t').collect();
        let unchanged = |name: &str, hash: &str| fields.chunks(2).any(|part| part == [name, hash]);
        let changed =
            fingerprint.0.iter().filter(|(name, digest)| !unchanged(name, &short(*digest)));
        let mut names: Vec<&str> = changed.map(|(name, _)| name.as_str()).collect();
        names.dedup();
        match names.len() {
            0 => "its result is not in the cache".into(),
            1..=4 => format!("{} changed", join(names, " and ")),
            count => format!("{} and {} more changed", join(&names[..3], ", "), count - 3),
        }
    }

    pub fn save(&self, store: &Store) {
        let this = self.this.locked();
        if this.iter().any(|(id, parts)| self.last.get(id) != Some(parts)) {
            let mut text = String::new();
            this.iter().for_each(|(id, parts)| _ = writeln!(text, "{id}\t{parts}"));
            store.put_record(self.key, &text);
        }
    }
}

fn id(label: &Label) -> String {
    format!("{} {label}", label.group)
}

fn short(digest: Digest) -> String {
    digest.to_string()[..12].to_owned()
}
