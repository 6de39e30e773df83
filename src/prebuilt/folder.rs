//! Replaces what `prebuild` wrote in a prebuilt folder, and touches nothing else there.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::record::Record;
use super::variants;
use crate::error::{Error, IoContext, Result};
use crate::sys::digest::Digest;
use crate::sys::files::{Scratch, write_if_changed};

/// While files are replaced, no record lists them all. This file does, with their hashes, so that
/// the next run knows them if this one is killed.
const JOURNAL: &str = ".gpu-build-unfinished";

/// The files that `prebuild` wrote in `folder`, each record after those that it lists.
pub fn written(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for group in variants::records(folder) {
        files.extend(
            Record::read(folder, &group)
                .iter()
                .flat_map(Record::file_names)
                .map(|name| Path::new(&group).join(name)),
        );
        files.push(Record::path(Path::new(""), &group));
    }
    files
}

pub fn replace(folder: &Path, staged: &Path) -> Result<()> {
    Replacement::prepare(folder, staged)?.finish()
}

/// All that can fail has been done, and only renames are left.
struct Replacement<'a> {
    folder: &'a Path,
    /// Holds the new files, on the same file system.
    _near: Scratch,
    renames: Vec<(PathBuf, PathBuf)>,
    obsolete: Vec<PathBuf>,
}

impl<'a> Replacement<'a> {
    fn prepare(folder: &'a Path, staged: &Path) -> Result<Self> {
        let mut old = BTreeSet::from_iter(written(folder));
        old.extend(left_by_killed_run(folder));
        let new = written(staged);
        let is_same =
            |file: &Path| fs::read(folder.join(file)).ok() == fs::read(staged.join(file)).ok();
        let changed = Vec::from_iter(new.iter().filter(|file| !is_same(file)));
        for file in &changed {
            if folder.join(file).exists() && !old.contains(*file) && !is_unlisted(folder, file) {
                return Err(Error::input(format!(
                    "{} is in the way, and `prebuild` did not write it",
                    folder.join(file).display()
                ))
                .help("move it, or set `prebuilt` to another folder"));
            }
        }

        let near = Scratch::new(folder)?;
        let mut renames = Vec::new();
        for (index, file) in changed.iter().enumerate() {
            let copy = near.path().join(index.to_string());
            let to = folder.join(file);
            fs::create_dir_all(to.parent().unwrap_or(folder))
                .and_then(|()| fs::copy(staged.join(file), &copy))
                .cannot("write", &to)?;
            renames.push((copy, to));
        }
        let mut journal = String::new();
        let before = old.iter().map(|file| (folder, file));
        for (place, file) in before.chain(new.iter().map(|file| (staged, file))) {
            if let Ok(hash) = Digest::of_file(&place.join(file)) {
                journal += &format!("{hash} {}\n", file.display());
            }
        }
        write_if_changed(&folder.join(JOURNAL), journal)?;
        let obsolete = old.iter().filter(|file| !new.contains(file));
        let obsolete = obsolete.map(|file| folder.join(file)).collect();
        Ok(Self { folder, _near: near, renames, obsolete })
    }

    fn finish(self) -> Result<()> {
        for (copy, to) in &self.renames {
            fs::rename(copy, to).cannot("write", to)?;
        }
        for file in &self.obsolete {
            let _ = fs::remove_file(file);
            // This fails, rightly, while anything is left in it.
            let _ = file.parent().map(fs::remove_dir);
        }
        let journal = self.folder.join(JOURNAL);
        fs::remove_file(&journal).cannot("remove", &journal)
    }
}

/// A damaged record no longer lists its files, but those with its group's names are still ours.
fn is_unlisted(folder: &Path, file: &Path) -> bool {
    file.parent().and_then(Path::to_str).is_some_and(|group| {
        Record::path(folder, group).exists() && Record::read(folder, group).is_err()
    })
}

/// The journal's files that nobody has changed since.
fn left_by_killed_run(folder: &Path) -> Vec<PathBuf> {
    let journal = fs::read_to_string(folder.join(JOURNAL)).unwrap_or_default();
    let mut files = Vec::new();
    for (hash, name) in journal.lines().filter_map(|line| line.split_once(' ')) {
        let file = PathBuf::from(name);
        let is_inside = file.components().all(|part| matches!(part, Component::Normal(_)));
        if is_inside
            && Digest::of_file(&folder.join(&file)).is_ok_and(|now| now.to_string() == hash)
        {
            files.push(file);
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prebuilt::fingerprint::Fingerprint;
    use crate::sys::files::{children, file_name};

    /// A folder with one group, whose files all hold `content`.
    fn staged(names: &[&str], content: &str) -> tempfile::TempDir {
        let toolkit = crate::toolkit::Toolkit::described("13.0.88", "80", "");
        let folder = tempfile::tempdir().unwrap();
        let group = folder.path().join("g");
        for name in names {
            write_if_changed(&group.join(name), content).unwrap();
        }
        let record =
            Record::new(&toolkit, None, &group, Fingerprint::default(), Default::default())
                .unwrap();
        record.write(folder.path(), "g").unwrap();
        folder
    }

    /// A folder in which a replacement was stopped after `renames` of its renames.
    fn killed_after(renames: usize) -> tempfile::TempDir {
        let folder = staged(&["gone", "kept"], "1");
        let second = staged(&["brief", "kept", "new"], "2");
        let replacement = Replacement::prepare(folder.path(), second.path()).unwrap();
        for (copy, to) in &replacement.renames[..renames] {
            fs::rename(copy, to).unwrap();
        }
        drop(replacement);
        folder
    }

    #[test]
    fn a_run_that_was_killed_at_any_point_is_made_good() {
        let third = staged(&["kept", "new"], "3");
        for renames in 0..=4 {
            let folder = killed_after(renames);
            replace(folder.path(), third.path()).unwrap();
            assert_eq!(children(folder.path()).len(), 2, "{renames}");
            let files = children(&folder.path().join("g"));
            assert_eq!(Vec::from_iter(files.iter().map(|file| file_name(file))), ["kept", "new"]);
            assert!(files.iter().all(|file| fs::read(file).unwrap() == b"3"));
        }
    }

    #[test]
    fn a_file_that_the_user_wrote_after_a_killed_run_is_kept() {
        let folder = killed_after(3);
        fs::write(folder.path().join("g/new"), "mine").unwrap();
        let error = replace(folder.path(), staged(&["new"], "3").path()).unwrap_err();
        assert!(error.to_string().contains("in the way"), "{error}");
    }
}
