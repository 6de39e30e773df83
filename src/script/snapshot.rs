//! The state of the files and GPUs that a build depended on, to tell later whether it still holds.
//!
//! Cargo goes by modification times, so it misses a file that `tar` or `cp -p` replaced with an older
//! one, and it knows nothing of GPUs.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use crate::settings::sources;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::stamp::Stamp;
use crate::toolkit::gpus;

/// What a build's result depends on, besides settings and variables. The paths are absolute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Dependencies {
    /// Files, and folders with all that is in them. They need not exist.
    pub paths: Vec<PathBuf>,
    /// The same, under `OUT_DIR`. The script writes them anew each time, so they count by content.
    pub generated: Vec<PathBuf>,
    /// Folders in which only the names of possible sources matter.
    pub source_folders: Vec<PathBuf>,
    /// The folder of pinned headers. The build itself may have put them there, before it read them.
    pub fetched: Option<PathBuf>,
    /// Whether a list of targets says `native`.
    pub uses_gpus: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    dependencies: Dependencies,
    /// `None` if a file changed during the build, and so may have been read in either version.
    state: Option<String>,
}

impl Snapshot {
    /// Of a build that `began` then, and has just ended.
    pub fn take(dependencies: Dependencies, began: SystemTime, env: &Env) -> Self {
        Self { state: dependencies.state(Some(began), env), dependencies }
    }

    pub fn holds(&self, env: &Env) -> bool {
        self.state.is_some() && self.state == self.dependencies.state(None, env)
    }
}

impl Dependencies {
    /// `None` if a file changed after `since`.
    fn state(&self, since: Option<SystemTime>, env: &Env) -> Option<String> {
        let mut parts = Vec::new();
        for file in self.paths.iter().flat_map(|path| files_under(path)) {
            let is_fetched = self.fetched.as_ref().is_some_and(|top| file.path().starts_with(top));
            let stamp = Stamp::of(file.path())
                .filter(|stamp| is_fetched || since.is_none_or(|time| stamp.predates(time)))?;
            parts.push(format!("{:?} {stamp:?}", file.path()));
        }
        for file in self.generated.iter().flat_map(|path| files_under(path)) {
            parts.push(format!("{:?} {}", file.path(), Digest::of_file(file.path()).ok()?));
        }
        for folder in &self.source_folders {
            parts.push(format!("{:?}", sources::candidates(folder)));
        }
        if self.uses_gpus {
            let present = gpus::present(env).unwrap_or_default();
            parts.extend(present.iter().map(|gpu| gpu.capability.to_string()));
        }
        Some(Digest::of_all(parts).to_string())
    }
}

/// Rust files are left out, so that a header in `src/` does not make every Rust edit count.
fn files_under(path: &Path) -> impl Iterator<Item = DirEntry> {
    let is_rust =
        |entry: &DirEntry| entry.depth() > 0 && entry.path().extension() == Some("rs".as_ref());
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().flatten();
    entries.filter(move |entry| entry.file_type().is_file() && !is_rust(entry))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;

    fn holds_after(change: impl Fn(&Path)) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        for file in ["k.cu", "include/a.h", "src/main.rs"] {
            crate::sys::files::write_if_changed(&root.join(file), "1").unwrap();
        }
        let dependencies = Dependencies {
            paths: ["k.cu", "include", "absent.h"].map(|name| root.join(name)).into(),
            source_folders: vec![root.join("src")],
            ..Dependencies::default()
        };
        let env = Env::from_pairs([("PATH", "")]);
        let snapshot =
            Snapshot::take(dependencies, SystemTime::now() + Duration::from_secs(9), &env);
        change(root);
        snapshot.holds(&env)
    }

    /// As `tar x` does.
    fn unpack(path: &Path) {
        fs::write(path, "2").unwrap();
        let file = fs::File::options().write(true).open(path).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30)).unwrap();
    }

    #[test]
    fn a_file_with_an_older_time_is_a_change() {
        for name in ["k.cu", "include/a.h", "include/new.h", "absent.h", "src/new.cu"] {
            assert!(!holds_after(|root| unpack(&root.join(name))), "{name}");
        }
    }

    #[test]
    fn rust_files_and_editors_files_are_none() {
        for name in ["src/main.rs", "include/mod.rs", "src/.k.cu", "src/notes.md"] {
            assert!(holds_after(|root| unpack(&root.join(name))), "{name}");
        }
    }

    #[test]
    fn a_file_that_changed_during_the_build_vouches_for_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let env = Env::from_pairs([("PATH", "")]);
        let paths = vec![file.path().to_owned()];
        let dependencies = Dependencies { paths, ..Dependencies::default() };
        assert!(!Snapshot::take(dependencies, SystemTime::UNIX_EPOCH, &env).holds(&env));
    }
}
