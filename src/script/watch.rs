//! Chooses the paths for `rerun-if-changed`.
//!
//! Cargo reruns a script if a named file is newer or missing, or if anything under a named folder
//! is newer. So a path that does not exist, or a folder that holds the build's own output, would
//! rerun it for ever.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::cargo::{Directives, Script};
use crate::sys::files::{resolve, symlink};

/// What a build depends on. Relative paths start at the package.
#[derive(Debug, Default)]
pub(crate) struct Watch {
    pub files: BTreeSet<PathBuf>,
    /// Folders in which a new file would be a new source.
    pub source_folders: BTreeSet<PathBuf>,
    /// Folders in which a new file could shadow a header.
    pub header_folders: BTreeSet<PathBuf>,
    /// Paths that matter if they come to exist.
    pub expected: BTreeSet<PathBuf>,
    /// Folders besides `OUT_DIR` that the script writes to.
    pub written: Vec<PathBuf>,
}

impl Watch {
    /// `header_names` lists the names under which a new file could shadow a header, and `links`
    /// is a folder of our own. Returns warnings.
    pub fn tell(
        mut self,
        directives: &mut Directives,
        script: &Script,
        links: &Path,
        header_names: impl Fn() -> Vec<String>,
    ) -> Vec<String> {
        let written = Vec::from_iter(
            self.written.iter().chain([&script.out_dir]).map(|folder| resolve(folder)),
        );
        let holds_output = |path: &Path| {
            let path = resolve(&script.root.join(path));
            // With `build-dir` set, the target folder is not above OUT_DIR.
            let is_target = |folder: &Path| folder.join("CACHEDIR.TAG").exists();
            written.iter().any(|folder| folder.starts_with(&path))
                || is_target(&path)
                || is_target(&path.join("target"))
        };
        let mut warnings = Vec::new();
        for folder in self.source_folders.iter().filter(|folder| holds_output(folder)) {
            warnings.push(format!(
                "a new source in {} goes unnoticed until something else changes, since Cargo cannot watch a \
                 folder that holds the build's output; move the sources to a folder of their own",
                script.root.join(folder).display()
            ));
        }
        self.header_folders.extend(self.source_folders);
        let (too_wide, watchable): (Vec<PathBuf>, Vec<PathBuf>) =
            self.header_folders.into_iter().partition(|folder| holds_output(folder));
        let names = if too_wide.is_empty() { Vec::new() } else { header_names() };
        let is_name = |name: &&String| !matches!(name.as_str(), "" | "." | "..");
        self.expected.extend(
            too_wide
                .iter()
                .flat_map(|folder| names.iter().filter(is_name).map(|name| folder.join(name))),
        );
        self.expected.extend(watchable);

        let mut absent = Vec::new();
        let files = self.files.iter().map(|file| (file, false));
        for (path, may_appear) in files.chain(self.expected.iter().map(|path| (path, true))) {
            let full = script.root.join(path);
            // The script itself writes what is under OUT_DIR, after Cargo has noted the time.
            if full.starts_with(&script.out_dir) || (may_appear && holds_output(path)) {
                continue;
            }
            match full.exists() {
                true => directives.add(
                    "rerun-if-changed",
                    if path.as_os_str().is_empty() { Path::new(".") } else { path }.display(),
                ),
                false => absent.extend(may_appear.then_some(full)),
            }
        }
        if !absent.is_empty() && watch_absent(&absent, links).is_ok() {
            directives.add("rerun-if-changed", links.display());
        }
        warnings
    }
}

/// Cargo passes over a dead link in a watched folder, and sees it as new once its target exists.
fn watch_absent(paths: &[PathBuf], folder: &Path) -> std::io::Result<()> {
    let _ = fs::remove_dir_all(folder);
    fs::create_dir_all(folder)?;
    paths
        .iter()
        .enumerate()
        .try_for_each(|(index, path)| symlink(path, &folder.join(index.to_string())))?;
    fs::File::open(folder)?.set_modified(SystemTime::UNIX_EPOCH)
}
