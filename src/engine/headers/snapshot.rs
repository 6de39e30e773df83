//! All that some steps found on disk, in a form that a later process can check by stamps alone.
//!
//! It covers what [`HeaderTracker::state`] does, with no header read and no folder listed while their
//! stamps hold. It is text, since checking it is most of what a process with nothing to do does.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::HeaderTracker;
use crate::engine::reads::Reads;
use crate::sys::digest::Digest;
use crate::sys::files::resolve;
use crate::sys::stamp::Stamp;
use crate::sys::text::join;

// Each line has one of these kinds, a stamp, a value and a path, with tabs between. A stamp that
// still holds settles it. Otherwise the value must be the same.

/// Only the stamp counts.
const EXACT: &str = "=";
/// The value is a hash of its content.
const FILE: &str = "f";
/// The value is a hash of those of its entries that an included name starts or ends with.
const FOLDER: &str = "d";
/// The value says whether a file is there.
const CANDIDATE: &str = "c";
/// The value is its real path.
const LINK: &str = "l";

/// In place of the stamp of a path that does not exist.
const ABSENT: &str = "absent";
/// In place of a stamp that settles nothing.
const NO_STAMP: &str = "";

/// A method returns `None` if something changed since the time that it is given, so that the steps
/// may have seen either version, or if a path does not fit in a line.
pub(crate) struct Snapshot<'a> {
    tracker: &'a HeaderTracker,
    /// The first and the last parts of the included names.
    entry_names: BTreeSet<String>,
    lines: BTreeSet<String>,
}

impl<'a> Snapshot<'a> {
    /// Of the headers in `reads`, and of all that could shadow them. `search` is the include path.
    /// If `times_count`, a file that is saved again has changed.
    pub fn of_headers(
        tracker: &'a HeaderTracker,
        reads: &[Reads],
        search: &BTreeSet<String>,
        times_count: bool,
        since: SystemTime,
    ) -> Option<Self> {
        let paths = Reads::all_paths(reads);
        let files = tracker.hash_files(paths.iter().copied(), Some(since))?;
        let last_parts = files.names.values().flatten().filter_map(|name| name.rsplit('/').next());
        let entry_names = files.names.keys().cloned().chain(last_parts.map(String::from)).collect();
        let mut snapshot = Self { tracker, entry_names, lines: BTreeSet::new() };
        let settled =
            |path: &str| Stamp::of(&tracker.root.join(path)).filter(|it| it.predates(since));
        for (path, digest) in &files.digests {
            snapshot.add(if times_count { EXACT } else { FILE }, settled(path)?, digest, path)?;
        }
        let mut listed = BTreeMap::new();
        for folder in search.union(&files.folders) {
            let note = |folder: &str| {
                listed.entry(folder.to_owned()).or_insert_with(|| folder_state(tracker, folder));
            };
            for name in tracker.candidates(folder, &files.names, note) {
                let path = Path::new(folder).join(name).display().to_string();
                if !paths.contains(path.as_str()) {
                    let is_there = is_file(Stamp::of(&tracker.root.join(&path)));
                    if is_there {
                        settled(&path)?;
                    }
                    snapshot.add(CANDIDATE, NO_STAMP, is_there, &path)?;
                }
            }
        }
        for (folder, (stamp, listing)) in listed {
            let entries = hash_entries(&listing, |name| snapshot.entry_names.contains(name));
            snapshot.add(FOLDER, stamp, entries, &folder)?;
        }
        Some(snapshot)
    }

    /// Adds a file or folder that must not be touched, or must stay absent.
    pub fn watch(&mut self, path: &Path, since: SystemTime) -> Option<()> {
        let stamp = Stamp::of(&self.tracker.root.join(path));
        if stamp.is_some_and(|stamp| !stamp.predates(since)) {
            return None;
        }
        self.add(EXACT, word(stamp), "", path.to_str()?)
    }

    /// Adds a path that must keep leading to the same place.
    pub fn watch_target(&mut self, path: &str) -> Option<()> {
        self.add(LINK, NO_STAMP, resolve(&self.tracker.root.join(path)).to_str()?, path)
    }

    fn add(
        &mut self,
        kind: &str,
        stamp: impl Display,
        value: impl Display,
        path: &str,
    ) -> Option<()> {
        let line = format!("{kind}\t{stamp}\t{value}\t{path}");
        let fits = !line.contains('\n') && line.matches('\t').count() == 3;
        fits.then(|| _ = self.lines.insert(line))
    }

    /// The form that [`holds`] reads.
    pub fn text(&self) -> String {
        format!("{}\n{}", join(&self.entry_names, "/"), join(&self.lines, "\n"))
    }
}

/// Whether all is as it was when a snapshot with this `text` was taken in `root`.
pub(crate) fn holds(text: &str, root: &Path) -> bool {
    let Some((entry_names, lines)) = text.split_once('\n') else { return false };
    let tracker = HeaderTracker::new(root);
    let names = std::cell::LazyCell::new(|| BTreeSet::from_iter(entry_names.split('/')));
    let line_holds = |line: &str| {
        let (kind, rest) = line.split_once('\t')?;
        let (old_stamp, rest) = rest.split_once('\t')?;
        let (value, name) = rest.split_once('\t')?;
        let path = root.join(name);
        let stamp = Stamp::of(&path);
        if old_stamp != NO_STAMP && old_stamp == word(stamp) {
            return Some(true);
        }
        Some(match kind {
            CANDIDATE => value.parse() == Ok(is_file(stamp)),
            FILE => Digest::parse(value)? == Digest::of_file(&path).ok()?,
            FOLDER => {
                let listing = tracker.listing(name).unwrap_or_default();
                Digest::parse(value)? == hash_entries(&listing, |entry| names.contains(entry))
            }
            LINK => Path::new(value) == resolve(&path),
            _ => false,
        })
    };
    lines.split('\n').all(|line| line_holds(line) == Some(true))
}

fn word(stamp: Option<Stamp>) -> String {
    stamp.map_or_else(|| ABSENT.to_owned(), |stamp| stamp.to_string())
}

fn is_file(stamp: Option<Stamp>) -> bool {
    stamp.is_some_and(|stamp| !stamp.is_dir)
}

/// A folder's stamp and entries. The stamp is taken first, so that it cannot be the newer one.
fn folder_state(tracker: &HeaderTracker, folder: &str) -> (String, Arc<BTreeSet<String>>) {
    let stamp = match Stamp::of(&tracker.root.join(folder)) {
        Some(stamp) if !stamp.predates(SystemTime::now()) => NO_STAMP.to_owned(),
        stamp => word(stamp),
    };
    (stamp, tracker.listing(folder).unwrap_or_default())
}

fn hash_entries(listing: &BTreeSet<String>, matters: impl Fn(&str) -> bool) -> Digest {
    Digest::of_all(listing.iter().filter(|entry| matters(entry)))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::sys::stamp::TICK;

    /// Whether a snapshot of a source that includes `lib/a.h` holds after a file is written.
    fn holds_after(name: &str, content: &str, times_count: bool) -> bool {
        let top = tempfile::tempdir().unwrap();
        let write = |name: &str, content: &str| {
            let path = top.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        };
        write("k.cu", "#if __has_include(<lib/maybe.h>)");
        write("last/lib/a.h", "a");
        write("first/lib/other.h", "");
        write("tool", "");
        std::thread::sleep(2 * TICK);
        let tracker = HeaderTracker::new(top.path());
        let reads = [Reads::new(["k.cu", "last/lib/a.h"].map(String::from), "k.cu")];
        let search = ["first", "absent", "last"].map(String::from).into();
        let now = SystemTime::now();
        let mut snapshot =
            Snapshot::of_headers(&tracker, &reads, &search, times_count, now).unwrap();
        snapshot.watch("tool".as_ref(), now).unwrap();
        snapshot.watch("earlier-tool".as_ref(), now).unwrap();
        let text = snapshot.text();
        assert!(holds(&text, top.path()));
        write(name, content);
        holds(&text, top.path())
    }

    #[test]
    fn an_edit_a_shadow_and_a_new_tool_each_end_a_snapshot() {
        let shadows = ["lib/a.h", "first/lib/a.h", "absent/lib/a.h", "last/lib/maybe.h"];
        for name in ["k.cu", "last/lib/a.h", "tool", "earlier-tool"].iter().chain(&shadows) {
            assert!(!holds_after(name, "b", false), "{name}");
        }
    }

    #[test]
    fn other_files_do_not_and_nor_does_saving_again_unless_times_count() {
        for name in ["k.o", "first/lib/b.h", "last/lib/a.h"] {
            assert!(holds_after(name, "a", false), "{name}");
        }
        assert!(!holds_after("last/lib/a.h", "a", true));
    }
}
