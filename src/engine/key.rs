//! A step's key, and the cache records that it leads to.

use std::sync::Arc;

use super::graph::Step;
use crate::engine::headers::{Observation, Reads};
use crate::engine::store::Store;
use crate::sys::digest::Digest;

/// A source that alternates between this many sets of headers still hits.
const MAX_READ_SETS: usize = 8;

/// Everything that decides a step's outputs, in named parts: one list gives the key and, held
/// against the last build's, the reason for a rerun.
#[derive(Clone, Debug, Default)]
pub(super) struct Fingerprint(pub Vec<(String, Digest)>);

impl Fingerprint {
    pub fn key(&self) -> Digest {
        Digest::of_all(self.0.iter().flat_map(|(name, digest)| [name.as_bytes(), digest.as_ref()]))
    }

    pub fn add(&mut self, name: impl Into<String>, digest: Digest) {
        self.0.push((name.into(), digest));
    }

    pub fn with(&self, observation: &Observation, located: bool) -> Self {
        let mut full = Self([self.0.as_slice(), &observation.parts].concat());
        if located {
            full.add("a file's time, which line tables record,", observation.times);
        }
        full
    }
}

/// What a step produced.
#[derive(Clone, Debug)]
pub(super) struct Outputs {
    pub digests: Vec<Digest>,
    /// What it printed, to be shown again on a hit.
    pub log: String,
}

impl Outputs {
    pub fn load(store: &Store, key: Digest, step: &Step) -> Option<Self> {
        let record = store.record(key)?;
        let (digests, log) = record.split_once('\n')?;
        let digests: Vec<Digest> =
            digests.split_whitespace().map(Digest::parse).collect::<Option<_>>()?;
        (digests.len() == step.outputs.len()).then(|| Self { digests, log: log.to_owned() })
    }

    pub fn save(&self, store: &Store, key: Digest) {
        store.put_record(
            key,
            &format!("{}\n{}", crate::sys::text::join(&self.digests, " "), self.log),
        );
    }
}

fn read_sets_key(command: &Fingerprint) -> Digest {
    Digest::of_all([b"reads", command.key().as_ref()])
}

/// The sets of files that this command has read before, the latest first.
pub(super) fn read_sets<'a>(
    store: &'a Store,
    command: &Fingerprint,
) -> impl Iterator<Item = Reads> + use<'a> {
    let lines: Vec<String> = store
        .record(read_sets_key(command))
        .iter()
        .flat_map(|r| r.lines())
        .map(str::to_owned)
        .collect();
    lines.into_iter().filter_map(|line| {
        let mut fields = line.split('\t');
        let shared: Arc<str> = store.record(Digest::parse(fields.next()?)?)?.into();
        Some(Reads { shared, local: fields.map(str::to_owned).collect() })
    })
}

pub(super) fn save_read_set(store: &Store, command: &Fingerprint, reads: &Reads) {
    let shared = Digest::of(reads.shared.as_bytes());
    if store.record(shared).is_none() {
        store.put_record(shared, &reads.shared);
    }
    let line =
        crate::sys::text::join(std::iter::once(&shared.to_string()).chain(&reads.local), "\t");
    let key = read_sets_key(command);
    let old = store.record(key).unwrap_or_default();
    let lines = std::iter::once(line.as_str()).chain(old.lines().filter(|other| *other != line));
    store.put_record(key, &crate::sys::text::join(lines.take(MAX_READ_SETS), "\n"));
}
