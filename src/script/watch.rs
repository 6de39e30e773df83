//! Chooses the paths for `rerun-if-changed`.
//!
//! Cargo reruns a script if a named file is newer or missing, or if anything under a named folder
//! is newer. So a path that does not exist, or a folder that holds the build's own output, would
//! rerun it for ever.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use super::cargo::{Directives, Script};
use super::handover::FOLDER;
use super::snapshot::Dependencies;
use crate::engine::headers::{Doubt, HeaderTracker};
use crate::engine::reads::Reads;
use crate::engine::store::Store;
use crate::error::Result;
use crate::nvcc::group_inputs::Inputs;
use crate::pinned;
use crate::plan::{Context, Plan};
use crate::prebuilt::fingerprint::Watched;
use crate::settings::Group;
use crate::settings::sources::local;
use crate::sys::files::{resolve, symlink};
use crate::toolkit::{discover, installed};

/// What a build depends on. Relative paths start at the package.
#[derive(Debug, Default)]
pub(crate) struct Watch {
    files: BTreeSet<PathBuf>,
    /// Folders in which a new file would be a new source.
    source_folders: BTreeSet<PathBuf>,
    /// Folders in which a new file could shadow a header.
    header_folders: BTreeSet<PathBuf>,
    /// Paths that matter if they come to exist.
    expected: BTreeSet<PathBuf>,
    /// Folders besides `OUT_DIR` that the script writes to.
    written: Vec<PathBuf>,
    /// The folder of pinned headers.
    fetched: Option<PathBuf>,
    reads: Vec<Reads>,
    /// The whole include path.
    searched: BTreeSet<String>,
    /// Further names by which headers are asked for.
    names: BTreeSet<String>,
    doubts: BTreeSet<(String, Doubt)>,
    /// Whether the targets depend on this machine's GPUs.
    pub uses_gpus: bool,
}

impl Watch {
    pub fn sources(groups: &[Group]) -> Self {
        let sources =
            groups.iter().flat_map(|group| &group.sources).map(|source| source.path.clone());
        let source_folders = groups.iter().flat_map(|group| group.folders.clone()).collect();
        Self {
            files: sources.chain(["Cargo.toml".into()]).collect(),
            source_folders,
            ..Self::default()
        }
    }

    /// Adds paths that matter whether or not they exist.
    pub fn expect(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.expected.extend(paths);
    }

    /// Adds the tools that a build used, and all that they read.
    pub fn add_build(
        &mut self,
        plan: &Plan,
        context: &Context<'_>,
        inputs: impl Iterator<Item = Inputs>,
    ) -> Result<()> {
        let Context { toolkit, host, env, .. } = *context;
        self.files.extend(toolkit.watched_files().into_iter().chain([host.path.clone()]));
        self.written.extend(Store::shared(env)?.map(|store| store.location().to_owned()));
        self.fetched = pinned::folder(env);
        // `update-alternatives` may point the compiler's link at an older file, which Cargo would
        // miss. The folder of links is newer then.
        let alternatives = Path::new("/etc/alternatives");
        if fs::read_link(&host.path).is_ok_and(|link| link.parent() == Some(alternatives)) {
            self.files.insert(alternatives.to_owned());
        }
        if discover::named(env).is_none() || toolkit.note.is_some() {
            self.expected.extend(installed::folder(env).map(|folder| installed::stamp(&folder)));
        }
        let options = plan.groups.iter().flat_map(|group| group.module_options());
        self.header_folders.extend(options.flat_map(|options| options.include_folders().cloned()));
        for mut inputs in inputs {
            self.header_folders.append(&mut inputs.folders);
            self.expected.append(&mut inputs.named);
            self.doubts.append(&mut inputs.doubts);
            self.searched.append(&mut inputs.searched);
            self.reads.append(&mut inputs.reads);
        }
        self.files.extend(Reads::all_paths(&self.reads).into_iter().map(PathBuf::from));
        Ok(())
    }

    /// Adds what the prebuilt record of `group` depends on. `root` is the package's folder.
    pub fn add_record(&mut self, group: &str, mut watched: Watched, root: &Path) {
        let (present, absent): (Vec<_>, Vec<_>) = watched
            .files
            .iter()
            .map(|file| local(root, file))
            .partition(|file| root.join(file).exists());
        self.files.extend(present);
        self.expected.extend(absent);
        self.header_folders.extend(watched.folders.iter().map(|folder| local(root, folder)));
        self.names.append(&mut watched.names);
        self.doubts.extend(
            watched.any_name.then(|| (format!("the group `{group}`"), Doubt::UnknownHeaders)),
        );
    }

    /// `links` is a folder of our own. Returns warnings, and all that the result depends on.
    /// That is `None` if it cannot be listed.
    pub fn tell(
        mut self,
        directives: &mut Directives,
        script: &Script,
        links: &Path,
    ) -> (Vec<String>, Option<Dependencies>) {
        let outputs = Outputs::new(script, &self.written);
        let mut warnings = Vec::new();
        for folder in self.source_folders.iter().filter(|folder| outputs.are_in(folder)) {
            warnings.push(format!(
                "a new source in {} goes unnoticed until something else changes, since Cargo \
                 cannot watch a folder that holds the build's output; move the sources to a \
                 folder of their own",
                script.root.join(folder).display()
            ));
        }
        let only_sources = &self.source_folders - &self.header_folders;
        let folders = &self.source_folders | &self.header_folders;
        let (too_wide, watchable): (Vec<PathBuf>, Vec<PathBuf>) =
            folders.into_iter().partition(|folder| outputs.are_in(folder));
        for (source, doubt) in &self.doubts {
            let why = match doubt {
                Doubt::Volatile => "uses the clock, or has the assembler read a file",
                Doubt::UnknownHeaders if !too_wide.is_empty() => {
                    "computes a header's name, and searches a folder that Cargo cannot watch"
                }
                _ => continue,
            };
            warnings.push(format!("{source} {why}, so every build runs the build script again"));
            // Cargo takes a missing file for a changed one.
            directives.add("rerun-if-changed", links.with_extension("never").display());
        }
        if let Some(folder) = too_wide.iter().find(|folder| self.header_folders.contains(*folder))
            && cfg!(windows)
        {
            warnings.push(format!(
                "a new header in {} could shadow another, and Cargo cannot watch a folder that \
                 holds the build's output, so every build runs the build script again; move the \
                 sources and headers to a folder of their own",
                script.root.join(folder).display()
            ));
            directives.add("rerun-if-changed", links.with_extension("never").display());
        }
        self.expect_headers(&script.root, &too_wide, &watchable);

        let mut absent = Vec::new();
        let mut dependencies = Dependencies {
            source_folders: self.source_folders.iter().map(|it| script.root.join(it)).collect(),
            fetched: self.fetched.take(),
            uses_gpus: self.uses_gpus,
            ..Dependencies::default()
        };
        let files = self.files.iter().map(|file| (file, false));
        for (path, may_appear) in files.chain(self.expected.iter().map(|path| (path, true))) {
            let full = script.root.join(path);
            if may_appear && outputs.are_in(path) && !full.starts_with(&script.out_dir) {
                continue;
            }
            // The script itself writes what is under OUT_DIR, after Cargo has noted the time.
            if full.starts_with(&script.out_dir) {
                // Our own folder changes in every build, and holds no header.
                let is_input = !only_sources.contains(path) && full != script.out_dir.join(FOLDER);
                dependencies.generated.extend(is_input.then_some(full));
                continue;
            }
            if !only_sources.contains(path) {
                dependencies.paths.push(full.clone());
            }
            if full.exists() {
                let shown = if path.as_os_str().is_empty() { Path::new(".") } else { path };
                directives.add("rerun-if-changed", shown.display());
            } else if may_appear {
                absent.push(full);
            }
        }
        tell_absent(&absent, links, &outputs, directives);
        (warnings, self.doubts.is_empty().then_some(dependencies))
    }

    /// Adds the paths at which a new header would be found. Cargo can watch the `watchable`
    /// folders whole, but not those that are `too_wide`, which hold the build's output.
    fn expect_headers(&mut self, root: &Path, too_wide: &[PathBuf], watchable: &[PathBuf]) {
        let tracker = HeaderTracker::new(root);
        // In a folder that cannot be watched whole, each name that could be a header is watched.
        let reads = if too_wide.is_empty() { &[] } else { self.reads.as_slice() };
        let mut firsts = BTreeSet::from_iter(tracker.first_names(reads));
        let mut names = std::mem::take(&mut self.names);
        for path in Reads::all_paths(&self.reads) {
            let probes = tracker.probes(path);
            // The system's folders are too large to watch whole, but a library that the user's
            // code asks about with `__has_include` may yet be installed there.
            if Path::new(path).parent().is_some_and(|folder| self.header_folders.contains(folder)) {
                let searched = self.searched.iter().map(Path::new);
                for folder in searched.filter(|folder| !self.header_folders.contains(*folder)) {
                    self.expected.extend(probes.iter().map(|name| folder.join(name)));
                }
            }
            names.extend(probes);
            // Only a header that was found on the include path can be shadowed.
            let as_included = self.searched.iter().filter_map(|folder| path.strip_prefix(folder));
            names.extend(as_included.filter_map(|rest| rest.strip_prefix('/')).map(String::from));
        }
        // A name with no file in it would have a whole folder watched.
        for name in names.iter().filter(|name| Path::new(name).file_name().is_some()) {
            match first_part(name) {
                Some(first) => _ = firsts.insert(first.to_owned()),
                None => {
                    let folders = too_wide.iter().chain(watchable);
                    self.expected.extend(folders.map(|folder| folder.join(name)));
                }
            }
        }
        firsts.retain(|first| !matches!(first.as_str(), "" | "." | ".."));
        for folder in too_wide {
            self.expected.extend(firsts.iter().map(|first| folder.join(first)));
        }
        self.expected.extend(watchable.iter().cloned());
    }
}

/// Where builds write. If Cargo watched a folder around that, every build would rerun the script.
struct Outputs<'a> {
    root: &'a Path,
    folders: Vec<PathBuf>,
}

impl<'a> Outputs<'a> {
    fn new(script: &'a Script, written: &[PathBuf]) -> Self {
        let folders = written.iter().chain([&script.out_dir]).map(|folder| resolve(folder));
        Self { root: &script.root, folders: folders.collect() }
    }

    fn are_in(&self, path: &Path) -> bool {
        let path = resolve(&self.root.join(path));
        // With `build-dir` set, the target folder is not above OUT_DIR.
        let is_target = |folder: &Path| folder.join("CACHEDIR.TAG").exists();
        self.folders.iter().any(|folder| folder.starts_with(&path))
            || is_target(&path)
            || is_target(&path.join("target"))
    }
}

/// Has Cargo notice when one of the `absent` paths appears. Naming them would count as a change.
fn tell_absent(
    absent: &[PathBuf],
    links: &Path,
    outputs: &Outputs<'_>,
    directives: &mut Directives,
) {
    if cfg!(unix) && !absent.is_empty() && watch_absent(absent, links).is_ok() {
        directives.add("rerun-if-changed", links.display());
    } else {
        // A link on Windows needs a privilege, and must know if it will be to a file or a folder.
        // The nearest folder that exists shows a new file too.
        let nearest =
            absent.iter().filter_map(|path| path.ancestors().find(|folder| folder.exists()));
        let nearest = BTreeSet::from_iter(nearest.filter(|folder| !outputs.are_in(folder)));
        for folder in nearest {
            directives.add("rerun-if-changed", folder.display());
        }
    }
}

/// The entry of a searched folder under which the header `name` lies. `None` if the name is
/// absolute or climbs out of that entry, so that watching the folder would not show it.
fn first_part(name: &str) -> Option<&str> {
    let mut parts = Path::new(name).components().filter(|part| *part != Component::CurDir);
    let Component::Normal(first) = parts.next()? else { return None };
    let mut depth = 1;
    for part in parts {
        depth += if part == Component::ParentDir { -1 } else { 1 };
        if depth == 0 {
            return None;
        }
    }
    first.to_str()
}

/// Cargo passes over a dead link in a watched folder, and sees it as new once its target exists.
fn watch_absent(paths: &[PathBuf], folder: &Path) -> std::io::Result<()> {
    let _ = fs::remove_dir_all(folder);
    fs::create_dir_all(folder)?;
    for (index, path) in paths.iter().enumerate() {
        symlink(path, &folder.join(index.to_string()))?;
    }
    fs::File::open(folder)?.set_modified(SystemTime::UNIX_EPOCH)
}
