//! The files that ship together, and what lies around them: one file, a folder or a wheel.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::requirements::Requirements;
use crate::error::{Error, IoContext, Result};
use crate::sys::files::{children, file_name, resolve};

#[derive(Clone, Debug)]
pub struct File {
    /// What messages call it: its path from the package's folder.
    pub name: String,
    /// Where its bytes are. Links are resolved, so this tells files apart.
    pub path: PathBuf,
    /// Where the loader finds it.
    pub(super) place: PathBuf,
}

pub struct Package {
    pub files: Vec<File>,
    /// As the user named it.
    given: PathBuf,
    /// The place of the folder that it is, or is in.
    root: PathBuf,
    kind: Kind,
    pub(super) requirements: Requirements,
}

enum Kind {
    File,
    Folder,
    /// Its files are not where their names say. This has each one's index, by its place.
    Wheel(BTreeMap<PathBuf, usize>),
}

impl Package {
    pub fn of_file(path: &Path) -> Self {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let root = resolve(parent.unwrap_or(Path::new(".")));
        let file = File {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            path: resolve(path),
            place: root.join(path.file_name().unwrap_or_default()),
        };
        let requirements = Requirements::default();
        Self { files: vec![file], given: path.to_owned(), root, kind: Kind::File, requirements }
    }

    /// The files under `folder`, each once.
    pub fn of_folder(folder: &Path) -> Result<Self> {
        let root = resolve(folder);
        let mut files = Vec::new();
        let mut seen = std::collections::BTreeSet::new();
        for entry in walkdir::WalkDir::new(&root).sort_by_file_name() {
            let place = entry.map_err(std::io::Error::from).cannot("list", folder)?.into_path();
            let path = resolve(&place);
            if path.is_file() && seen.insert(path.clone()) {
                let name = place.strip_prefix(&root).unwrap_or(&place).display().to_string();
                files.push(File { name, path, place });
            }
        }
        Self::with_metadata(files, folder, root, Kind::Folder)
    }

    /// `entries` are the name of each file in the `wheel`, and where it was unpacked.
    pub fn of_wheel(wheel: &Path, entries: Vec<(String, PathBuf)>) -> Result<Self> {
        // It stands for site-packages, with room above it for a run path that leads out and back in.
        let root = PathBuf::from("/prefix/lib/python/site-packages");
        let file = |(name, path): (String, PathBuf)| {
            let installed = match name.splitn(3, '/').collect::<Vec<_>>()[..] {
                [data, "platlib" | "purelib", rest] if data.ends_with(".data") => rest,
                _ => &name,
            };
            File { place: without_dots(&root.join(installed)), name, path }
        };
        let files =
            Vec::from_iter(entries.into_iter().filter(|(n, _)| !n.ends_with('/')).map(file));
        let places = files.iter().enumerate().map(|(index, file)| (file.place.clone(), index));
        let kind = Kind::Wheel(places.collect());
        Self::with_metadata(files, wheel, root, kind)
    }

    fn with_metadata(files: Vec<File>, given: &Path, root: PathBuf, kind: Kind) -> Result<Self> {
        let mut requirements = Requirements::default();
        for file in &files {
            if let [folder, "METADATA"] = file.name.split(['/', '\\']).collect::<Vec<_>>()[..]
                && folder.ends_with(".dist-info")
            {
                requirements.read(&file.path)?;
            }
        }
        Ok(Self { files, given: given.to_owned(), root, kind, requirements })
    }

    pub fn is_one_file(&self) -> bool {
        matches!(self.kind, Kind::File)
    }

    /// Says which file `error` is about.
    pub fn blame(&self, file: &File, error: Error) -> Error {
        match self.kind {
            Kind::File => error.within(self.given.with_file_name(&file.name).display()),
            Kind::Folder => error.within(self.given.join(&file.name).display()),
            Kind::Wheel(_) => error.within(format!("{}: {}", self.given.display(), file.name)),
        }
    }

    pub(super) fn file_at(&self, place: &Path) -> Option<File> {
        if let Kind::Wheel(places) = &self.kind {
            return Some(self.files[*places.get(&without_dots(place))?].clone());
        }
        let place = resolve(place.parent()?).join(place.file_name()?);
        let name = relative(&place, &self.root).display().to_string();
        place.is_file().then(|| File { name, path: resolve(&place), place })
    }

    /// The names of the files in a folder.
    pub(super) fn names_in(&self, folder: &Path) -> Vec<String> {
        let name = |place: &PathBuf| file_name(place).to_owned();
        let Kind::Wheel(places) = &self.kind else {
            return children(folder).iter().map(name).collect();
        };
        let folder = without_dots(folder);
        let below = places.range(folder.clone()..).map(|(place, _)| place);
        let below = below.take_while(|place| place.starts_with(&folder));
        below.filter(|place| place.parent() == Some(&folder)).map(name).collect()
    }

    /// The folder that `$ORIGIN` means for a file. The kernel resolves an executable's links.
    pub(super) fn origin(&self, file: &File, is_executable: bool) -> PathBuf {
        let is_resolved = is_executable && !matches!(self.kind, Kind::Wheel(_));
        let path = if is_resolved { &file.path } else { &file.place };
        path.parent().unwrap_or(path).to_owned()
    }

    /// The folders that delvewheel has a package add to Windows' search.
    pub(super) fn dll_folders(&self) -> Vec<PathBuf> {
        let folders = self.files.iter().filter_map(|file| file.place.parent());
        let is_added = |folder: &&Path| {
            folder.parent() == Some(&self.root) && file_name(folder).ends_with(".libs")
        };
        let mut folders = Vec::from_iter(folders.filter(is_added).map(Path::to_owned));
        folders.dedup();
        folders
    }

    /// Whether `folder` is the one at this `path` from the package's own.
    pub(super) fn is_at(&self, folder: &Path, path: &str) -> bool {
        without_dots(folder) == self.root.join(path)
    }

    /// A file of this name in the package or beside it, wherever that is.
    pub(super) fn any_named(&self, is_name: impl Fn(&str) -> bool) -> Option<String> {
        let own = self.files.iter().find(|file| is_name(file_name(&file.place)));
        let beside = || self.names_in(&self.root).into_iter().find(|name| is_name(name));
        own.map(|file| file.name.clone()).or_else(beside)
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}

/// The way from `folder` to `path`. Neither has a link or a `..` in it.
fn relative(path: &Path, folder: &Path) -> PathBuf {
    let from_above = |(levels, above)| {
        Some(PathBuf::from_iter(vec![".."; levels]).join(path.strip_prefix::<&Path>(above).ok()?))
    };
    folder.ancestors().enumerate().find_map(from_above).unwrap_or_else(|| path.to_owned())
}
