//! Keeps awkward paths away from nvcc.
//!
//! nvcc pastes paths into shell commands, with different quoting for each, so a `$` is expanded
//! and a backtick is run. No escaping is right for all of them. A folder with such a character is
//! reached through a link with a plain name instead, and a source through a one-line file that
//! includes it. The names are hashes, so they stay the same from build to build.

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
}

/// The first character of `path` that nvcc does not carry intact everywhere.
fn awkward(path: &Path) -> Option<char> {
    let special = if cfg!(windows) { ",\"%" } else { ",$`'\"\\:" };
    path.to_string_lossy()
        .chars()
        .find(|&c| special.contains(c) || c.is_control() || c == char::REPLACEMENT_CHARACTER)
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
        Self { candidates: candidates.collect(), folder: OnceLock::new(), made: Mutex::default() }
    }

    /// A name for the folder `path` (relative to `root`) that nvcc can carry.
    pub fn folder(&self, root: &Path, path: &Path) -> Result<PathBuf> {
        if awkward(path).is_none() { Ok(path.to_owned()) } else { self.link(root, path) }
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
        if is_plain && awkward(source).is_none() && awkward(&resolve(&root.join(source))).is_none()
        {
            let starts_like_flag = source.to_string_lossy().starts_with(['-', '@']);
            return Ok((
                if starts_like_flag { Path::new(".").join(source) } else { source.to_owned() },
                None,
            ));
        }
        let link = self.link(root, source.parent().unwrap_or(Path::new("")))?;
        let target = link.join(name);
        let line = match (name.contains('"'), name.contains('>')) {
            (false, _) => format!("#include \"{}\"\n", target.display()),
            (true, false) => format!("#include <{}>\n", target.display()),
            (true, true) => return Err(refusal(source, '"')),
        };
        let stand_in = plain_name(name);
        let stand_in =
            stand_in.strip_prefix('-').map_or(stand_in.clone(), |rest| format!("_{rest}"));
        let stand_in = self.file(&stand_in, &line)?;
        self.made.locked().insert(stand_in.display().to_string(), source.display().to_string());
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
        self.made
            .locked()
            .iter()
            .fold(text.to_owned(), |text, (link, real)| text.replace(link, real))
    }

    /// `path` by the name that the user knows; `None` for one of our generated files.
    pub fn restore_path(&self, path: &Path) -> Option<PathBuf> {
        let Some(Some(folder)) = self.folder.get() else { return Some(path.to_owned()) };
        Some(PathBuf::from(self.restore(path.to_str()?))).filter(|path| !path.starts_with(folder))
    }

    pub fn restore_reads(&self, reads: Reads) -> Reads {
        let Some(Some(_)) = self.folder.get() else { return reads };
        let paths = reads.paths().filter_map(|path| self.restore_path(path.as_ref()));
        Reads::new(paths.map(|path| path.display().to_string()), "")
    }

    fn link(&self, root: &Path, path: &Path) -> Result<PathBuf> {
        let target = root.join(path);
        let link = self.home()?.join(Digest::of(one_line(&target)?).short());
        match symlink(&target, &link) {
            Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => {}
            Err(_) if cfg!(windows) => {
                return Err(refusal(&target, awkward(&target).unwrap_or(',')));
            }
            other => other.cannot("create", &link)?,
        }
        let known_as = if path.as_os_str().is_empty() { "." } else { one_line(path)? };
        self.made.locked().insert(link.display().to_string(), known_as.to_owned());
        Ok(link)
    }

    fn home(&self) -> Result<&Path> {
        let usable = |folder: &&PathBuf| {
            awkward(folder).is_none() && make_private(folder) && awkward(&resolve(folder)).is_none()
        };
        let found = self.folder.get_or_init(|| self.candidates.iter().find(usable).cloned());
        found.as_deref().ok_or_else(|| {
            Error::config("found no writable folder with a plain name for nvcc's helper files")
                .help("set GPU_BUILD_HOME to a path without commas, quotes or `$`")
        })
    }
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
