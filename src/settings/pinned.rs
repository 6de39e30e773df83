//! `headers.NAME`: folders of a git repository, at one commit.

use std::fmt;

use super::layer::{Layer, List};
use crate::error::{Error, Result};

const SHA1_DIGITS: usize = 40;
const SHA256_DIGITS: usize = 64;

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct Pinned {
    /// Any URL or path that git takes.
    pub git: String,
    /// The commit's whole id, in lower case.
    pub rev: String,
    /// From the repository's top, with `/` between the parts. The top itself is empty.
    pub include: Vec<String>,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `git`, `rev` and `include`")]
struct Written {
    git: String,
    rev: String,
    #[serde(default)]
    include: List<String>,
}

impl Pinned {
    pub fn new(git: &str, rev: &str, include: &[impl AsRef<str>]) -> Result<Self> {
        let rev = rev.trim();
        let is_whole = [SHA1_DIGITS, SHA256_DIGITS].contains(&rev.len());
        if !is_whole || !rev.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let message = format!(
                "`rev` is `{rev}`, which is not a full commit id; a branch or tag could move"
            );
            return Err(Error::config(message).help(
                "give all 40 hex digits (64 for SHA-256); `git ls-remote URL NAME` prints them",
            ));
        }
        let mut include =
            include.iter().map(|text| folder(text.as_ref())).collect::<Result<Vec<_>>>()?;
        include.extend(include.is_empty().then(String::new));
        Ok(Self { git: git.trim().to_owned(), rev: rev.to_lowercase(), include })
    }

    /// git's name for the function that made `rev`.
    pub fn hash_function(&self) -> &'static str {
        if self.rev.len() == SHA256_DIGITS { "sha256" } else { "sha1" }
    }

    /// The variable that names a folder to use in place of the entry `name`.
    pub fn variable(name: &str) -> String {
        format!(
            "GPU_BUILD_HEADERS_{}",
            name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
        )
    }
}

fn folder(text: &str) -> Result<String> {
    let parts = Vec::from_iter(text.split(['/', '\\']).filter(|part| !["", "."].contains(part)));
    if parts.contains(&"..") || text.contains(|c: char| c.is_control() || ":*?[".contains(c)) {
        return Err(Error::config(format!(
            "`include` has {text:?}, which is not a folder of the repository"
        ))
        .help("write its path from the repository's top, like \"include\""));
    }
    Ok(parts.join("/"))
}

impl TryFrom<Written> for Pinned {
    type Error = Error;
    fn try_from(written: Written) -> Result<Self> {
        Self::new(&written.git, &written.rev, &written.include)
    }
}

impl Layer for Pinned {
    fn layer(&mut self, top: &Self) {
        self.clone_from(top);
    }
}

/// What decides its content. The URL does not.
impl fmt::Display for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.rev, self.include.join(":"))
    }
}
