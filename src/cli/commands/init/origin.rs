//! Where a new crate gets gpu-build from.

use std::path::{Path, PathBuf};

use crate::cli::render;
use crate::error::{Error, Result};
use crate::sys::url;
use toml_edit::{DocumentMut, InlineTable};

#[derive(Clone, Debug)]
pub enum PackageSource {
    Registry,
    Path(PathBuf),
    Git { url: String, rev: Option<String> },
}

impl PackageSource {
    /// What the user named, or else where this program came from.
    pub fn new(path: Option<&Path>, git: Option<&str>) -> Result<Self> {
        match (path, git) {
            (Some(path), _) if !path.join("Cargo.toml").is_file() => Err(Error::config(format!(
                "--path is {}, which holds no Cargo.toml",
                path.display()
            ))
            .help("name gpu-build's own folder")),
            (Some(path), _) => Ok(Self::Path(path.to_owned())),
            (_, Some(url)) => Ok(Self::git(url.trim(), None)),
            _ => Ok(Self::own()),
        }
    }

    /// The URL goes into files that are committed and published, so its secrets are left out.
    fn git(given: &str, rev: Option<&str>) -> Self {
        let url = url::public(given);
        if url != given {
            render::status(
                "Note",
                format!(
                    "only {url} is written, with no password, token or query; for a private \
                     repository, give git a credential helper"
                ),
            );
        }
        Self::Git { url, rev: rev.map(str::to_owned) }
    }

    /// The same for a file in `folder`: a relative path was given from the current folder.
    pub fn seen_from(&self, folder: &Path) -> Self {
        let Self::Path(path) = self else { return self.clone() };
        // The folder may not exist yet.
        let real = |path: &Path| {
            let path = std::path::absolute(path).unwrap_or_default();
            let found = path
                .ancestors()
                .find_map(|top| Some(top.canonicalize().ok()?.join(path.strip_prefix(top).ok()?)));
            found.unwrap_or(path)
        };
        let from = real(folder);
        let here = real(".".as_ref());
        if path.is_absolute() || from == here {
            return self.clone();
        }
        let shared = from.iter().zip(&here).take_while(|(a, b)| a == b).count();
        let up = from.iter().skip(shared).map(|_| "..".as_ref());
        Self::Path(
            up.chain(here.iter().skip(shared))
                .chain(path.strip_prefix(".").unwrap_or(path))
                .collect(),
        )
    }

    fn own() -> Self {
        let built_in = Path::new(env!("CARGO_MANIFEST_DIR"));
        match Self::installed_from().as_deref().and_then(|source| source.split_once('+')) {
            Some(("git", location)) => {
                let url = location.split(['?', '#']).next().unwrap_or(location);
                Self::git(url, location.rsplit_once('#').map(|(_, rev)| rev))
            }
            Some(("path", _)) | None if built_in.join("Cargo.toml").is_file() => {
                Self::Path(built_in.to_owned())
            }
            _ => Self::Registry,
        }
    }

    /// The source that `cargo install` recorded, such as `git+https://…#rev`.
    fn installed_from() -> Option<String> {
        let record = std::env::current_exe().ok()?.parent()?.parent()?.join(".crates.toml");
        let record: DocumentMut = std::fs::read_to_string(record).ok()?.parse().ok()?;
        let (key, _) =
            record.get("v1")?.as_table()?.iter().find(|(key, _)| key.starts_with("gpu-build "))?;
        Some(key.split_once('(')?.1.strip_suffix(')')?.to_owned())
    }

    /// Where gpu-build-prebuilt is: inside a checkout, or beside an unpacked package.
    pub fn of_light_package(&self) -> Self {
        let Self::Path(path) = self else { return self.clone() };
        let beside = concat!("../gpu-build-prebuilt-", env!("CARGO_PKG_VERSION"));
        let mut places = ["gpu-build-prebuilt", beside].into_iter().map(|name| path.join(name));
        places.find(|place| place.join("Cargo.toml").is_file()).map_or(Self::Registry, Self::Path)
    }

    /// The entry under `[build-dependencies]`.
    pub fn dependency(&self) -> InlineTable {
        self.keys().into_iter().collect()
    }

    /// The shell command that installs the same version of this program.
    pub fn install_command(&self) -> Result<String> {
        let mut words = Vec::from(["cargo", "install", "--locked"].map(String::from));
        words.extend(self.keys().into_iter().flat_map(|(key, value)| [format!("--{key}"), value]));
        words.extend((!matches!(self, Self::Path(_))).then(|| "gpu-build".to_owned()));
        // It goes on one line of a pipeline, where `${{` would be the CI service's to expand.
        let is_plain =
            |command: &String| !command.contains(char::is_control) && !command.contains("${{");
        let command = shlex::try_join(words.iter().map(String::as_str)).ok().filter(is_plain);
        command.ok_or_else(|| {
            Error::config("gpu-build's location has a character that a pipeline cannot carry")
                .help("give --git or --path")
        })
    }

    fn keys(&self) -> Vec<(&'static str, String)> {
        match self {
            Self::Registry => vec![("version", env!("CARGO_PKG_VERSION").to_owned())],
            Self::Path(path) => vec![("path", path.display().to_string())],
            Self::Git { url, rev } => std::iter::once(("git", url.clone()))
                .chain(rev.clone().map(|rev| ("rev", rev)))
                .collect(),
        }
    }
}
