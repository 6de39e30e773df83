//! The two kinds of record that steps leave in the store.

use super::Store;
use crate::engine::reads::Reads;
use crate::engine::refused::Refused;
use crate::sys::digest::Digest;
use crate::sys::text::join;

/// A source that alternates between this many sets of headers still hits.
const MAX_READ_SETS: usize = 8;

/// The first line of a refused step's record. Another's has its outputs' hashes.
const REFUSED: &str = "refused";

/// What a step produced.
#[derive(Clone, Debug)]
pub(crate) struct Outputs {
    pub digests: Result<Vec<Digest>, Refused>,
    /// What it printed, to be shown again on a hit.
    pub log: String,
}

impl Outputs {
    pub fn refused(why: Refused) -> Self {
        Self { digests: Err(why), log: String::new() }
    }

    pub fn refusal(&self) -> Option<&Refused> {
        self.digests.as_ref().err()
    }
}

impl Store {
    pub(crate) fn outputs(&self, key: Digest) -> Option<Outputs> {
        let record = self.record(key)?;
        let (first_line, rest) = record.split_once('\n')?;
        if first_line == REFUSED {
            return Some(Outputs::refused(Refused(rest.to_owned())));
        }
        let digests = first_line.split_whitespace().map(Digest::parse).collect::<Option<_>>()?;
        Some(Outputs { digests: Ok(digests), log: rest.to_owned() })
    }

    pub(crate) fn put_outputs(&self, key: Digest, outputs: &Outputs) {
        let record = match &outputs.digests {
            Ok(digests) => format!("{}\n{}", join(digests, " "), outputs.log),
            Err(Refused(why)) => format!("{REFUSED}\n{why}"),
        };
        self.put_record(key, &record);
    }

    /// The sets of files that the command with this key has read before, the latest first.
    pub(crate) fn read_sets(&self, command: Digest) -> impl Iterator<Item = Reads> {
        let record = self.record(Digest::of(command)).unwrap_or_default();
        Vec::from_iter(record.lines().map(str::to_owned)).into_iter().filter_map(|line| {
            let mut fields = line.split('\t');
            let shared = self.record(Digest::parse(fields.next()?)?)?.into();
            Some(Reads { shared, local: fields.map(str::to_owned).collect() })
        })
    }

    pub(crate) fn put_read_set(&self, command: Digest, reads: &Reads) {
        let shared = Digest::of(reads.shared.as_bytes());
        if self.record(shared).is_none() {
            self.put_record(shared, &reads.shared);
        }
        let line = join([&shared.to_string()].into_iter().chain(&reads.local), "\t");
        let old = self.record(Digest::of(command)).unwrap_or_default();
        let lines = [line.as_str()].into_iter().chain(old.lines().filter(|other| *other != line));
        self.put_record(Digest::of(command), &join(lines.take(MAX_READ_SETS), "\n"));
    }
}
