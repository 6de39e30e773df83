//! Turns a group's files, folders and globs into a list of source files.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};
use walkdir::WalkDir;

use super::keys::GroupKeys;
use super::values::SourceSpec;
use super::variables::expand;
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::files::{file_name, one_line, resolve};
use crate::sys::text::join;

/// Where sources are looked for when no group names any.
const DEFAULT_FOLDERS: [&str; 2] = ["kernels", "src"];

/// A group's sources. Paths inside the package are relative to it.
#[derive(Debug, Default)]
pub(crate) struct Found {
    pub files: Vec<PathBuf>,
    /// The folders in which a new file could join the group. They need not exist.
    pub folders: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

pub(crate) fn find(group: &GroupKeys, root: &Path, env: &Env) -> Result<Found> {
    let mut found = Found::default();
    if group.sources.is_empty() {
        found.add_defaults(root)?;
    }
    for spec in group.sources.iter() {
        match spec {
            SourceSpec::File(path) if root.join(path).is_file() => {
                found.files.push(local(root, Path::new(path)))
            }
            SourceSpec::File(path) => {
                return Err(Error::input(format!("the source `{path}` is not a file")));
            }
            SourceSpec::Pattern(text) => found.add(text, root, env)?,
        }
    }
    for text in group.exclude.iter() {
        let selector = Selector::new(text, &found.folders, root, env)?;
        let before = found.files.len();
        found.files.retain(|file| !selector.matches(file));
        if found.files.len() == before {
            refuse_braces("exclude", text, env)?;
            found.warnings.push(format!("`exclude` has `{text}`, which matches no source"));
        }
    }
    if found.files.is_empty() {
        return Err(Error::config("`exclude` leaves no source"));
    }
    if let Some(dead) = found.files.iter().find(|file| !root.join(file).is_file()) {
        let message = format!("the source {} is a link to nothing", dead.display());
        return Err(Error::input(message).help("mend, remove or `exclude` it"));
    }
    found.drop_duplicates(root);
    for file in &found.files {
        one_line(file)?;
    }
    Ok(found)
}

impl Found {
    fn add_defaults(&mut self, root: &Path) -> Result<()> {
        for folder in DEFAULT_FOLDERS.map(PathBuf::from) {
            if root.join(&folder).is_dir() {
                let files = walk(root, &folder, usize::MAX)?;
                self.files.extend(files.into_iter().filter(|file| is_cuda(file)));
            }
            self.folders.push(folder);
        }
        if self.files.is_empty() {
            let help = "add one, or list `sources` under [package.metadata.gpu-build.kernels.NAME]";
            return Err(Error::config("there is no .cu file under kernels/ or src/").help(help));
        }
        Ok(())
    }

    /// A file that is reached twice, through a link or two patterns, is one source. Its own name
    /// wins over a link's. The files end up sorted.
    fn drop_duplicates(&mut self, root: &Path) {
        let real = |file: &PathBuf| resolve(&root.join(file));
        let is_link = |file: &PathBuf| real(file) != root.join(file);
        self.files.sort_by_cached_key(|file| (is_link(file), file.clone()));
        let mut seen = BTreeSet::new();
        self.files.retain(|file| seen.insert(real(file)));
        self.files.sort();
    }

    fn add(&mut self, text: &str, root: &Path, env: &Env) -> Result<()> {
        let path = local(root, Path::new(&expand(text, env)?));
        if root.join(&path).is_file() {
            self.files.push(path);
            return Ok(());
        }
        // The longest part that exists is a folder, even if its name looks like a pattern.
        let folder =
            path.ancestors().find(|folder| root.join(folder).is_dir()).unwrap_or(Path::new(""));
        let rest = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy();
        // `*.cpp` asks for host sources; `*` and a folder mean CUDA sources.
        let wants_host = is_host(&path) && !rest.is_empty();
        let mut files = matching(root, folder, &rest)?;
        files.retain(|file| is_cuda(file) || wants_host);
        if files.is_empty() {
            refuse_braces("sources", text, env)?;
            return Err(Error::config(format!(
                "`sources` has `{text}`, which matches no .cu file"
            ))
            .help(format!("paths are relative to {}, and use `/`", root.display())));
        }
        self.files.extend(files);
        self.folders.push(folder.to_owned());
        Ok(())
    }
}

/// For a pattern of `key` that matched nothing: fails if that is because it has a shell's `{a,b}`.
pub(super) fn refuse_braces(key: &str, text: &str, env: &Env) -> Result<()> {
    let pattern = expand(text, env)?;
    let Some((before, rest)) = pattern.split_once('{') else { return Ok(()) };
    let Some((choices, after)) = rest.split_once('}') else { return Ok(()) };
    let each = choices.split(',').map(|choice| format!("\"{before}{choice}{after}\""));
    Err(Error::config(format!("`{key}` has `{text}`, but globs do not expand braces"))
        .help(format!("give each an entry of its own: {}", join(each, ", "))))
}

/// The files under `folder` that match `glob`, or all of them if it is empty.
fn matching(root: &Path, folder: &Path, glob: &str) -> Result<Vec<PathBuf>> {
    let pattern = pattern(if glob.is_empty() { "**/*" } else { glob })?;
    // A first part with no wildcard is a missing folder: no reason to search all of the one above.
    let first = glob.split(['/', '\\']).next().unwrap_or_default();
    if glob.contains("**") && !first.contains(['*', '?', '[']) {
        return Ok(Vec::new());
    }
    let is_recursive = pattern.as_str().contains("**");
    let depth = if is_recursive { usize::MAX } else { Path::new(glob).iter().count() };
    let mut files = walk(root, folder, depth)?;
    files.retain(|file| {
        pattern.matches_path_with(file.strip_prefix(folder).unwrap_or(file), OPTIONS)
    });
    Ok(files)
}

const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// A glob in which a final `.cu` matches in either letter case.
fn pattern(text: &str) -> Result<Pattern> {
    let text = text.strip_suffix(".cu").map_or(text.to_owned(), |stem| format!("{stem}.[cC][uU]"));
    Pattern::new(&text)
        .map_err(|cause| Error::config(format!("`{text}` is not a valid glob: {}", cause.msg)))
}

/// A pattern in `exclude` or `files`: a path, a folder or a glob; with no `/`, any part of a path.
pub(crate) struct Selector {
    literal: PathBuf,
    pattern: Pattern,
    by_name: bool,
    /// The searched folders. Where one lies outside the package is not the manifest's business.
    folders: Vec<PathBuf>,
}

impl Selector {
    pub fn new(text: &str, folders: &[PathBuf], root: &Path, env: &Env) -> Result<Self> {
        let text = expand(text, env)?;
        let literal = local(root, Path::new(&text));
        Ok(Self {
            pattern: pattern(&literal.to_string_lossy())?,
            by_name: !text.contains(['/', '\\']),
            literal,
            folders: folders.to_vec(),
        })
    }

    pub fn matches(&self, file: &Path) -> bool {
        let fits =
            |path: &Path| path == self.literal || self.pattern.matches_path_with(path, OPTIONS);
        let is_ours = |path: &&Path| {
            path.is_relative()
                || *path == file
                || self
                    .folders
                    .iter()
                    .any(|folder| folder.is_absolute() && path.starts_with(folder))
        };
        if self.by_name {
            file.ancestors().filter(is_ours).any(|path| fits(file_name(path).as_ref()))
        } else {
            file.ancestors().any(fits)
        }
    }
}

/// The files under `folder` that a pattern could make sources, sorted.
pub(crate) fn candidates(folder: &Path) -> Vec<PathBuf> {
    let mut files = walk(folder, Path::new(""), usize::MAX).unwrap_or_default();
    files.retain(|file| is_cuda(file) || is_host(file));
    files.sort();
    files
}

/// The files under `folder`, without hidden ones, editors' backups and build output.
fn walk(root: &Path, folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let start = root.join(folder);
    let wanted = |entry: &walkdir::DirEntry| {
        let is_output = || entry.file_type().is_dir() && entry.path().join("CACHEDIR.TAG").exists();
        entry.depth() == 0 || !(is_hidden(entry.path()) || is_output())
    };
    let mut files = Vec::new();
    let mut add = |path: &Path| files.push(folder.join(path.strip_prefix(&start).unwrap_or(path)));
    for entry in
        WalkDir::new(&start).follow_links(true).max_depth(depth).into_iter().filter_entry(wanted)
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() => add(entry.path()),
            Ok(_) => {}
            Err(error)
                if error.loop_ancestor().is_some() || error.path().is_some_and(is_hidden) => {}
            // A dead link is a fault only if it ends up among the sources.
            Err(error) if error.path().is_some_and(|path| !path.is_dir()) => {
                if let Some(path) = error.path() {
                    add(path);
                }
            }
            Err(error) => {
                return Err(Error::input(format!("cannot list the sources: {error}")));
            }
        }
    }
    Ok(files)
}

fn is_hidden(path: &Path) -> bool {
    file_name(path).starts_with(['.', '#'])
}

fn is_cuda(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu"))
}

/// Whether `path` is plain C or C++, with no device code.
pub(crate) fn is_host(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["c", "cc", "cpp", "cxx"].iter().any(|host| extension == *host))
}

/// `path` relative to the package if it lies inside, so that commands are alike in every checkout.
pub(crate) fn local(root: &Path, path: &Path) -> PathBuf {
    let path = path.strip_prefix(root).unwrap_or(path);
    path.components().filter(|part| *part != Component::CurDir).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_are_named_as_the_cause_unless_a_file_has_them() {
        let root = tempfile::tempdir().unwrap();
        for name in ["a.cu", "b.cu", "{x,y}.cu"] {
            std::fs::write(root.path().join(name), "").unwrap();
        }
        let found = |keys: &str| {
            let manifest = format!("[package.metadata.gpu-build.kernels.k]\n{keys}");
            let group = &crate::settings::manifest::parse(&manifest).unwrap().package.kernels["k"];
            find(group, root.path(), &Env::from_pairs([("", "")]))
        };
        for keys in ["sources = '{a,b}.cu'", "sources = '*.cu'\nexclude = '{a,b}.cu'"] {
            let error = found(keys).unwrap_err().to_string();
            assert!(error.contains("braces") && error.contains(r#""a.cu", "b.cu""#), "{error}");
        }
        assert_eq!(found("sources = '*.cu'\nexclude = '{x,y}.cu'").unwrap().files.len(), 2);
    }
}
