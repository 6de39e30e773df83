//! Keeps the author's own text out of a record, which is published: it holds hashes instead.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::package::Package;
use crate::settings::Group;
use crate::settings::variables::expand;
use crate::sys::digest::Digest;
use crate::sys::env::Env;

/// The compiler searches these too. They matter only if a file there has a name that is included.
pub(super) const SEARCH_VARIABLES: [&str; 2] = ["CPATH", "CPLUS_INCLUDE_PATH"];
/// The other variables that may lead the compilers to a folder.
const FOLDER_VARIABLES: &str = "NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS NVLINK_FLAGS PTXAS_FLAGS \
    INCLUDES SYSTEM_INCLUDES LIBRARIES C_INCLUDE_PATH INCLUDE CONDA_PREFIX NVCC_CCBIN CUDAHOSTCXX \
    CXX CPPFLAGS CXXFLAGS HOST_CXXFLAGS TARGET_CXXFLAGS CXXFLAGS_x86_64_unknown_linux_gnu \
    CXXFLAGS_x86_64-unknown-linux-gnu CXXFLAGS_aarch64_unknown_linux_gnu \
    CXXFLAGS_aarch64-unknown-linux-gnu";
const HASH_DIGITS: usize = 32;

/// What a record holds in place of `text`.
pub(super) fn hidden(text: &str) -> String {
    format!("#{}", &Digest::of(text).to_string()[..HASH_DIGITS])
}

pub(super) fn is_hidden(stored: &str) -> bool {
    stored.strip_prefix('#').is_some_and(|digits| digits.len() == HASH_DIGITS)
}

/// Whether a record's value stands for `text`, as a hash or as it is.
pub(super) fn stands_for(stored: &str, text: &str) -> bool {
    stored == text || (is_hidden(stored) && stored == hidden(text))
}

/// The values that the package publishes anyway, in its manifest.
pub(super) struct Published {
    manifest: String,
    /// What the manifest's settings come to where no variable is set.
    defaults: BTreeSet<String>,
}

impl Published {
    pub fn new(package: &Package<'_>, group: &Group) -> Self {
        let manifest = std::fs::read_to_string(package.root.join("Cargo.toml")).unwrap_or_default();
        let no_variables = Env::from_pairs([("", "")]);
        let written = group.keys.defines.iter().chain(group.keys.flags.iter());
        let written = written.filter(|text| manifest.contains(*text));
        let defaults = written.filter_map(|text| expand(text, &no_variables).ok()).collect();
        Self { manifest, defaults }
    }

    pub fn has(&self, value: &str) -> bool {
        self.defaults.contains(value) || self.manifest.contains(value)
    }
}

/// The absolute folders that a record may name by their hashes. A hash cannot be read back, so each
/// build lists the folders that its own settings and variables mention. `texts` are the former.
pub(super) fn mentioned_folders(package: &Package<'_>, texts: &[&String]) -> BTreeSet<PathBuf> {
    let env = package.env;
    let settings = texts.iter().filter_map(|text| expand(text, env).ok());
    let mut paths = Vec::from_iter(SEARCH_VARIABLES.iter().flat_map(|name| env.paths(name)));
    paths.extend(
        ["HOME", "USERPROFILE"].iter().filter_map(|name| Some(env.untracked(name)?.into())),
    );
    paths.push(package.root.to_owned());
    for text in settings.chain(FOLDER_VARIABLES.split(' ').filter_map(|name| env.get(name))) {
        paths.extend(absolute_paths(&text).map(Path::to_owned));
    }
    let folders = paths.iter().flat_map(|path| path.ancestors());
    let folders = folders.filter(|folder| folder.is_absolute() && folder.parent().is_some());
    folders.map(|folder| folder.components().collect()).collect()
}

/// Every stretch of a flag or a list that could be one. A path may itself hold the separators.
fn absolute_paths(text: &str) -> impl Iterator<Item = &Path> {
    let tails = text.char_indices().filter_map(|(at, _)| {
        let continues_path = text[..at].ends_with(char::is_alphanumeric)
            && text[..at].rsplit([' ', ',', '=', ':', ';']).next()?.contains('/');
        (!continues_path && Path::new(&text[at..]).is_absolute()).then(|| &text[at..])
    });
    tails.flat_map(|tail| {
        let ends = tail.match_indices([' ', ',', '"', '\'', ':', ';']);
        ends.map(|(end, _)| &tail[..end]).chain([tail]).map(Path::new)
    })
}
