//! Keeps awkward paths away from nvcc.
//!
//! nvcc pastes paths into shell commands, with different quoting for each, so a `$` is expanded
//! and a backtick is run. No escaping is right for all of them. A folder with such a character is
//! reached through a link with a plain name instead, and a source through a one-line file that
//! includes it. The names are hashes, so they stay the same from build to build.
//!
//! On Windows, nvcc also loses characters outside ASCII, and no tool takes a path of more than 260
//! characters. Links need a privilege there, so a folder's 8.3 name is tried first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use crate::engine::reads::Reads;
use crate::error::{Error, IoContext, Result};
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::files::{file_name, one_line, resolve, symlink, write_if_changed};
use crate::sys::sync::Locked;

pub(crate) struct Aliases {
    /// Where links may go, best first.
    candidates: Vec<PathBuf>,
    folder: OnceLock<Option<PathBuf>>,
    /// Each link or stand-in, and the path that the user knows.
    made: Mutex<BTreeMap<String, String>>,
    /// Whether the result is to be published, and so must not say where this user keeps things.
    is_anonymous: bool,
}

/// The first character of `path` that nvcc does not carry intact everywhere.
fn awkward(path: &Path) -> Option<char> {
    let special = if cfg!(windows) { ",\"%" } else { ",$`'\"\\:" };
    path.to_string_lossy()
        .chars()
        .find(|&c| special.contains(c) || c.is_control() || c == char::REPLACEMENT_CHARACTER)
}

/// Whether Windows' tools may fail on this path, depending on the code page and on the names that
/// are added to it. If it has no other name, it is worth a try.
fn is_risky(path: &Path) -> bool {
    const LONGEST: usize = 150;
    cfg!(windows) && (!path.as_os_str().is_ascii() || path.as_os_str().len() > LONGEST)
}

/// A name by which nvcc can reach an existing `path` on Windows.
fn short_name(#[cfg_attr(not(windows), expect(unused))] path: &Path) -> Option<PathBuf> {
    #[cfg(windows)]
    return crate::sys::windows::short_name(path).filter(|short| awkward(short).is_none());
    #[cfg(not(windows))]
    None
}

/// `name` with all but letters, digits, `.`, `-` and `_` spelled as numbers.
pub(super) fn plain_name(name: &str) -> String {
    let spell = |c: char| {
        if c.is_ascii_alphanumeric() || "._-".contains(c) {
            c.to_string()
        } else {
            format!("_{:x}", u32::from(c))
        }
    };
    name.chars().map(spell).collect()
}

impl Aliases {
    pub fn new(env: &Env) -> Self {
        #[cfg(unix)]
        let user = rustix::process::geteuid().as_raw();
        #[cfg(not(unix))]
        let user = "user";
        let own = format!("gpu-build-links-{user}");
        let candidates = env.home().map(|home| home.join("links")).into_iter();
        let candidates =
            candidates.chain([env.temp_dir().join(&own), Path::new("/tmp").join(&own)]);
        Self {
            candidates: candidates.collect(),
            folder: OnceLock::new(),
            made: Mutex::default(),
            is_anonymous: false,
        }
    }

    /// For a result that is to be published. On Unix, its links and files lie in `/tmp`.
    pub fn anonymous(env: &Env) -> Self {
        let mut aliases = Self { is_anonymous: cfg!(unix), ..Self::new(env) };
        if aliases.is_anonymous {
            aliases.candidates.reverse();
        }
        aliases
    }

    /// A name for the folder `path`, for a tool that writes it into its output.
    pub fn recorded_folder(&self, root: &Path, path: &Path) -> Result<PathBuf> {
        if self.is_anonymous { self.link(root, path) } else { self.folder(root, path) }
    }

    /// A name for the folder `path` (relative to `root`) that nvcc can carry.
    pub fn folder(&self, root: &Path, path: &Path) -> Result<PathBuf> {
        // cl.exe may turn a relative path into the whole one.
        if awkward(path).is_none() && !is_risky(&root.join(path)) {
            return Ok(path.to_owned());
        }
        self.link(root, path)
    }

    /// The same for a program, whose own name must be plain.
    pub fn program(&self, path: &Path) -> Result<PathBuf> {
        let name = Path::new(file_name(path));
        if let Some(c) = awkward(name) {
            return Err(refusal(path, c));
        }
        // The link is to the folder above `bin`, since programs look for their files from there.
        let above = path
            .ancestors()
            .nth(2)
            .filter(|_| path.parent().is_some_and(|bin| bin.ends_with("bin")));
        let top = above.or(path.parent()).unwrap_or(path);
        Ok(self.folder(Path::new(""), top)?.join(path.strip_prefix(top).unwrap_or(name)))
    }

    /// The file to hand to nvcc for `source`, and the link that it goes through, if any.
    pub fn source(&self, root: &Path, source: &Path) -> Result<(PathBuf, Option<PathBuf>)> {
        let name = file_name(source);
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._- +".contains(c))
            && !name.starts_with('-');
        // nvcc resolves the source's path itself, so no link hides it.
        let real = resolve(&root.join(source));
        if is_plain && awkward(source).is_none() && awkward(&real).is_none() && !is_risky(&real) {
            let starts_like_flag = source.to_string_lossy().starts_with(['-', '@']);
            return Ok((
                if starts_like_flag { Path::new(".").join(source) } else { source.to_owned() },
                None,
            ));
        }
        let parent = source.parent().unwrap_or(Path::new(""));
        // A folder on Windows needs another name only if it is the folder that is awkward.
        let link = if cfg!(windows) {
            self.folder(root, &root.join(parent))?
        } else {
            self.link(root, parent)?
        };
        let mut target = link.join(name);
        if is_risky(name.as_ref())
            && let Some(short) = short_name(&real)
        {
            target = link.join(file_name(&short));
            self.note(&target, source)?;
        }
        let line = match (name.contains('"'), name.contains('>')) {
            (false, _) => format!("#include \"{}\"\n", target.display()),
            (true, false) => format!("#include <{}>\n", target.display()),
            (true, true) => return Err(refusal(source, '"')),
        };
        let stand_in = plain_name(name);
        let stand_in =
            stand_in.strip_prefix('-').map_or(stand_in.clone(), |rest| format!("_{rest}"));
        let stand_in = self.file(&stand_in, &line)?;
        self.note(&stand_in, source)?;
        Ok((stand_in, Some(link)))
    }

    /// Writes a small generated file, at a path that depends only on its name and content.
    pub fn file(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.home()?.join(Digest::of(content).short()).join(name);
        write_if_changed(&path, content).map(|()| path)
    }

    /// A folder in which `file` appears as `name`.
    pub fn arrange(&self, file: &Path, name: &str) -> Result<PathBuf> {
        let folder = self.home()?.join(Digest::of(format!("{name} {}", file.display())).short());
        let link = folder.join(name);
        let made = std::fs::create_dir_all(link.parent().unwrap_or(&folder))
            .and_then(|()| symlink(file, &link));
        made.or_else(|cause| if link.exists() { Ok(()) } else { Err(cause) })
            .cannot("create", &link)?;
        Ok(folder)
    }

    /// `text` with each link replaced by the folder that it stands for.
    pub fn restore(&self, text: &str) -> String {
        let mut text = text.to_owned();
        // In this order, a name comes before that of any folder around it.
        for (link, real) in self.made.locked().iter().rev() {
            text = text.replace(link, real);
        }
        text
    }

    /// `path` by the name that the user knows; `None` for one of our generated files.
    pub fn restore_path(&self, path: &Path) -> Option<PathBuf> {
        let Some(text) = path.to_str() else { return Some(path.to_owned()) };
        let restored = PathBuf::from(self.restore(text));
        let is_generated =
            matches!(self.folder.get(), Some(Some(own)) if restored.starts_with(own));
        (!is_generated).then_some(restored)
    }

    pub fn restore_reads(&self, reads: Reads) -> Reads {
        if self.folder.get().is_none() && self.made.locked().is_empty() {
            return reads;
        }
        let paths = reads.paths().filter_map(|path| self.restore_path(path.as_ref()));
        Reads::new(paths.map(|path| path.display().to_string()), "")
    }

    /// Another name for a folder.
    fn link(&self, root: &Path, path: &Path) -> Result<PathBuf> {
        let target = root.join(path);
        // On a drive that keeps no 8.3 names, the short name is the long one.
        let is_better = |short: &PathBuf| short.as_os_str().is_ascii() && *short != target;
        if let Some(short) = short_name(&target).filter(is_better) {
            self.note(&short, path)?;
            return Ok(short);
        }
        let link = self.home()?.join(Digest::of(one_line(&target)?).short());
        match symlink(&target, &link) {
            Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => {}
            Err(_) if cfg!(windows) => {
                return awkward(&target).map_or(Ok(target.clone()), |c| Err(refusal(&target, c)));
            }
            other => other.cannot("create", &link)?,
        }
        self.note(&link, path)?;
        Ok(link)
    }

    /// Remembers that `alias` stands for the path that the user knows as `known`.
    fn note(&self, alias: &Path, known: &Path) -> Result<()> {
        let known = if known.as_os_str().is_empty() { "." } else { one_line(known)? };
        let alias = alias.display().to_string();
        let mut made = self.made.locked();
        if cfg!(windows) {
            // nvcc's lists of headers have this spelling.
            made.insert(alias.replace('\\', "/"), known.to_owned());
        }
        made.insert(alias, known.to_owned());
        Ok(())
    }

    fn home(&self) -> Result<&Path> {
        let found =
            self.folder.get_or_init(|| self.candidates.iter().find_map(|path| usable(path)));
        found.as_deref().ok_or_else(|| {
            Error::config("found no writable folder with a plain name for nvcc's helper files")
                .help("set GPU_BUILD_HOME to a path without commas, quotes or `$`")
        })
    }
}

/// Makes `folder` ready for our links and files, and returns the name by which nvcc gets it.
fn usable(folder: &Path) -> Option<PathBuf> {
    let is_plain = |path: &Path| awkward(path).is_none();
    if !(is_plain(folder) || cfg!(windows)) || !make_private(folder) {
        return None;
    }
    let as_it_is = (is_plain(folder) && is_plain(&resolve(folder))).then(|| folder.to_owned());
    if as_it_is.is_none() || is_risky(folder) { short_name(folder).or(as_it_is) } else { as_it_is }
}

/// Creates `folder`, and says whether only we can write to it: its files end up being compiled.
fn make_private(folder: &Path) -> bool {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let made = builder.recursive(true).create(folder).is_ok();
    #[cfg(unix)]
    let made = made
        && std::fs::symlink_metadata(folder).is_ok_and(|metadata| {
            use std::os::unix::fs::MetadataExt;
            metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
        });
    made && crate::sys::files::replace(&folder.join("README"), |_| Ok(())).is_ok()
}

fn refusal(path: &Path, c: char) -> Error {
    Error::config(format!("nvcc cannot carry the {c:?} in {}", path.display())).help("rename it")
}
