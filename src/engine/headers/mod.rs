//! Tells whether a preprocessor would read the same text again, without running it.
//!
//! That takes more than the content of the files that it read last time. A new file can shadow
//! one of them, or change the answer to a `__has_include`. So the state also covers every
//! file that exists under one of those names, in any folder that could be searched.

mod audit;
mod scan;
#[cfg(feature = "cli")]
pub mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf, is_separator};
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) use self::audit::HeaderScope;
use self::scan::Content;
pub(crate) use self::scan::Doubt;
use super::cause::Cause;
use super::reads::Reads;
use super::store::Store;
use crate::sys::digest::Digest;
use crate::sys::files::resolve;
use crate::sys::stamp::Stamp;
use crate::sys::sync::Memo;

/// No real `#include` names more folders than this.
const MAX_NAME_PARTS: usize = 10;

/// The state of everything that decides a step's text.
#[derive(Debug, PartialEq)]
pub(crate) struct HeaderState {
    files: Vec<(Cause, Digest)>,
    times: Digest,
}

impl HeaderState {
    /// Its parts of a step's key. Line tables record the files' times too.
    pub fn parts(mut self, with_times: bool) -> Vec<(Cause, Digest)> {
        if with_times {
            self.files.push((Cause::FileTimes, self.times));
        }
        self.files
    }
}

/// The names by which some files could have been included, by their first part.
type Names = BTreeMap<String, BTreeSet<String>>;

/// A list of files, hashed.
struct HashedFiles {
    digests: Vec<(String, Digest)>,
    names: Names,
    folders: BTreeSet<String>,
    times: Digest,
}

/// The shared headers, and one hash for them and for all that could shadow them.
type SharedFiles = (Arc<HashedFiles>, Digest);

/// Looks at the file system for one build.
pub(crate) struct HeaderTracker {
    root: PathBuf,
    contents: Memo<(String, Stamp), Option<Arc<Content>>>,
    listings: Memo<(String, Stamp), Arc<BTreeSet<String>>>,
    includes: Memo<Digest, Arc<Vec<String>>>,
    real_paths: Memo<PathBuf, PathBuf>,
    tools: Memo<PathBuf, Option<Digest>>,
    shared: Memo<(Arc<str>, Vec<String>), Option<SharedFiles>>,
}

impl HeaderTracker {
    /// `root` is the folder that relative paths start from.
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            contents: Memo::default(),
            listings: Memo::default(),
            includes: Memo::default(),
            real_paths: Memo::default(),
            tools: Memo::default(),
            shared: Memo::default(),
        }
    }

    /// A program's hash. These are large, so the store remembers it while the stamp holds.
    pub fn tool(&self, path: &Path, store: &Store) -> Option<Digest> {
        // nvcc spells one tool's path in several ways.
        let path = self.real_paths.get(path.to_owned(), || resolve(&self.root.join(path)));
        self.tools.get(path.clone(), || {
            let stamp = Stamp::of(&path).filter(|stamp| !stamp.is_dir)?;
            let key = Digest::of(format!("tool {path:?} {stamp:?}"));
            store.record(key).and_then(|hex| Digest::parse(&hex)).or_else(|| {
                let started = SystemTime::now();
                let digest = Digest::of_file(&path).ok()?;
                if stamp.predates(started) && Stamp::of(&path) == Some(stamp) {
                    store.put_record(key, &digest.to_string());
                }
                Some(digest)
            })
        })
    }

    /// The state of `reads`, with `search` as the include path. `None` if a file is gone.
    /// After a step has run, `since` is its start, and a file that changed later gives
    /// `None` too: the step may have read either version.
    pub fn state(
        &self,
        reads: &Reads,
        search: &[String],
        since: Option<SystemTime>,
    ) -> Option<HeaderState> {
        let hash_shared = || {
            let hashed = self.hash_files(reads.shared.lines(), since)?;
            let shadows =
                self.existing(search.iter().chain(&hashed.folders), &hashed.names, since)?;
            let files =
                hashed.digests.iter().flat_map(|(path, digest)| [path.as_bytes(), digest.as_ref()]);
            let digest = Digest::of_all(files.chain([shadows.as_ref()]));
            Some((Arc::new(hashed), digest))
        };
        let (shared, shared_digest) = match since {
            Some(_) => hash_shared(),
            None => self.shared.get((Arc::clone(&reads.shared), search.to_vec()), hash_shared),
        }?;
        let local = self.hash_files(reads.local.iter().map(String::as_str), since)?;
        let shadows = Digest::of_all([
            self.existing(local.folders.iter(), &shared.names, since)?,
            self.existing(
                search.iter().chain(&local.folders).chain(&shared.folders),
                &local.names,
                since,
            )?,
        ]);
        let own = local.digests.into_iter().map(|(path, digest)| (Cause::File(path), digest));
        let rest = [(Cause::ExternalHeaders, shared_digest), (Cause::HeaderCandidates, shadows)];
        let times = Digest::of_all([local.times, shared.times]);
        Some(HeaderState { files: own.chain(rest).collect(), times })
    }

    /// The first parts of the names by which `reads` could have been included.
    pub fn first_names(&self, reads: &[Reads]) -> Vec<String> {
        let mut names = Names::default();
        for path in Reads::all_paths(reads) {
            add_suffixes(&mut names, path);
            for name in &self.probes(path) {
                add(&mut names, name);
            }
        }
        names.keys().cloned().collect()
    }

    /// The names that a file asks `__has_include` about.
    pub fn probes(&self, path: &str) -> Vec<String> {
        let content = Stamp::of(&self.root.join(path)).and_then(|stamp| self.content(path, stamp));
        content.map_or(Vec::new(), |content| content.probes.clone())
    }

    fn hash_files<'a>(
        &self,
        paths: impl Iterator<Item = &'a str>,
        since: Option<SystemTime>,
    ) -> Option<HashedFiles> {
        let mut digests = Vec::new();
        let mut names = Names::default();
        let mut folders = BTreeSet::new();
        let mut times = Vec::new();
        for path in paths {
            let file = self.root.join(path);
            let stamp = Stamp::of(&file)?;
            let content = self.content(path, stamp)?;
            // Looks again after hashing, so that the hash is not of a still newer version.
            if since.is_some_and(|start| !stamp.predates(start) || Stamp::of(&file) != Some(stamp))
            {
                return None;
            }
            digests.push((path.to_owned(), content.digest));
            let age = stamp.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            times.push(age.as_secs().to_le_bytes());
            add_suffixes(&mut names, path);
            for name in &content.probes {
                add(&mut names, name);
            }
            folders.insert(folder_of(path).to_owned());
        }
        Some(HashedFiles { digests, names, folders, times: Digest::of_all(times) })
    }

    fn content(&self, path: &str, stamp: Stamp) -> Option<Arc<Content>> {
        let read =
            || std::fs::read(self.root.join(path)).ok().map(|bytes| Arc::new(Content::new(&bytes)));
        if stamp.predates(SystemTime::now()) {
            self.contents.get((path.to_owned(), stamp), read)
        } else {
            read()
        }
    }

    /// A hash of which `names` exist in which `folders`.
    fn existing<'a>(
        &self,
        folders: impl Iterator<Item = &'a String>,
        names: &Names,
        since: Option<SystemTime>,
    ) -> Option<Digest> {
        let mut found = Vec::new();
        for folder in folders {
            let path = self.root.join(folder);
            for name in self.candidates(folder, names, |_| ()) {
                let Some(stamp) = Stamp::of(&path.join(name)).filter(|stamp| !stamp.is_dir) else {
                    continue;
                };
                if since.is_some_and(|start| !stamp.predates(start)) {
                    return None;
                }
                found.extend([folder.as_str(), name]);
            }
        }
        Some(Digest::of_all(found))
    }

    /// The `names` that `folder` has an entry for. `will_list` is told of each folder that decides
    /// that, before it is read.
    fn candidates<'a>(
        &self,
        folder: &str,
        names: &'a Names,
        mut will_list: impl FnMut(&str),
    ) -> Vec<&'a String> {
        will_list(folder);
        let Some(listing) = self.listing(folder) else { return Vec::new() };
        // Both ways give the same; going through the shorter list is quicker.
        let mut found: Vec<&String> = if listing.len() < names.len() {
            listing.iter().filter_map(|entry| names.get(entry)).flatten().collect()
        } else {
            let present = names.iter().filter(|(first, _)| listing.contains(*first));
            present.flat_map(|(_, names)| names).collect()
        };
        // The names are sorted, so one look answers for many, such as all in `bits/`. This is the last
        // subfolder that was looked at, with its entries if it exists.
        let mut last = ("", Some(listing));
        found.retain(|name| {
            if last.1.is_none() && name.starts_with(last.0) {
                return false;
            }
            let Some(end) = name.rfind(is_separator) else { return true };
            let (subfolder, file) = name.split_at(end + 1);
            if subfolder != last.0 {
                for (end, _) in subfolder.match_indices(is_separator) {
                    let step = &subfolder[..=end];
                    if step == subfolder || !last.0.starts_with(step) {
                        let path = Path::new(folder).join(step).display().to_string();
                        will_list(&path);
                        last = (step, self.listing(&path));
                        if last.1.is_none() {
                            break;
                        }
                    }
                }
            }
            last.1.as_ref().is_some_and(|listing| listing.contains(&fold(file)))
        });
        found
    }

    fn listing(&self, folder: &str) -> Option<Arc<BTreeSet<String>>> {
        let path = &self.root.join(folder);
        let stamp = Stamp::of(path)?;
        let read = || {
            let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
            let names = entries.map(|entry| fold(&entry.file_name().to_string_lossy()));
            // The empty name stands for an absolute path.
            Arc::new(names.chain(["", ".", ".."].map(String::from)).collect())
        };
        Some(if stamp.predates(SystemTime::now()) {
            self.listings.get((folder.to_owned(), stamp), read)
        } else {
            read()
        })
    }
}

fn folder_of(path: &str) -> &str {
    path.rfind(['/', '\\']).map_or(".", |end| &path[..end.max(1)])
}

/// Windows finds a file under any case.
fn fold(name: &str) -> String {
    if cfg!(windows) { name.to_lowercase() } else { name.to_owned() }
}

fn add(names: &mut Names, name: &str) {
    let first = name.find(['/', '\\']).map_or(name, |end| &name[..end]);
    names.entry(fold(first)).or_default().insert(name.to_owned());
}

/// A path does not say where the search folder ends and the included name starts, so every
/// ending counts.
fn add_suffixes(names: &mut Names, path: &str) {
    let starts = path.rmatch_indices(['/', '\\']).map(|(index, _)| index + 1).chain([0]);
    let suffixes = starts.take(MAX_NAME_PARTS).map(|start| &path[start..]);
    for suffix in suffixes.filter(|suffix| !suffix.starts_with('/')) {
        add(names, suffix);
    }
}
