//! Reads the index of a prebuilt folder, which holds what gpu-build would make of each build.
//!
//! gpu-build's `prebuilt/index/format.rs` describes its fields. Later releases must read every
//! `FORMAT` that a release has written.

use std::fs;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use crate::digest::{hash, hash_toml, normalised};
use crate::error::{Error, Result};

/// It rises only for a change that an older release would misread.
pub const FORMAT: usize = 1;
/// The index, in the prebuilt folder.
pub const INDEX_FILE: &str = "gpu-build-index.toml";
/// Beside it: the pieces of generated text, of which the index names ranges.
pub const TEXTS_FILE: &str = "gpu-build-texts.txt";
/// Stands for the value of `gpu_info::TARGETS` in the stored bindings.
pub const TARGETS_MARK: &str = "{{targets}}";

const MAX_INDEX_BYTES: u64 = 16 << 20;
const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// A TOML value, or the lack of one, which reads as empty. The checksum vouches for an index's shape.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a>(Option<&'a DeValue<'a>>);

impl<'a> Node<'a> {
    pub fn parse(text: &'a str) -> Result<DeValue<'a>> {
        match DeTable::parse(text) {
            Ok(table) => Ok(DeValue::Table(table.into_inner())),
            Err(cause) => Err(Error::new(cause.message().to_owned())),
        }
    }

    pub fn top(document: &'a DeValue<'a>) -> Self {
        Self(Some(document))
    }

    pub fn value(self) -> Option<&'a DeValue<'a>> {
        self.0
    }

    pub fn is_set(self) -> bool {
        self.0.is_some()
    }

    pub fn get(self, key: &str) -> Self {
        match self.0 {
            Some(DeValue::Table(table)) => Self(table.get(key).map(|value| value.get_ref())),
            _ => Self(None),
        }
    }

    /// The item of a list whose position is `id`.
    pub fn item(self, id: Self) -> Self {
        match self.0 {
            Some(DeValue::Array(items)) if id.is_set() => {
                Self(items.get(id.number()).map(|item| item.get_ref()))
            }
            _ => Self(None),
        }
    }

    pub fn items(self) -> Vec<Self> {
        let mut nodes = Vec::new();
        if let Some(DeValue::Array(items)) = self.0 {
            for item in items.iter() {
                nodes.push(Self(Some(item.get_ref())));
            }
        }
        nodes
    }

    pub fn entries(self) -> Vec<(&'a str, Self)> {
        let mut entries = Vec::new();
        if let Some(DeValue::Table(table)) = self.0 {
            for (key, value) in table.iter() {
                entries.push((key.get_ref().as_ref(), Self(Some(value.get_ref()))));
            }
        }
        entries
    }

    pub fn text_if_set(self) -> Option<&'a str> {
        self.0?.as_str()
    }

    pub fn text(self) -> &'a str {
        self.text_if_set().unwrap_or_default()
    }

    pub fn texts(self) -> Vec<&'a str> {
        let mut texts = Vec::new();
        for item in self.items() {
            texts.push(item.text());
        }
        texts
    }

    pub fn number(self) -> usize {
        match self.0 {
            Some(DeValue::Integer(number)) => {
                usize::from_str_radix(number.as_str(), number.radix()).unwrap_or_default()
            }
            _ => 0,
        }
    }

    pub fn numbers(self) -> Vec<usize> {
        let mut numbers = Vec::new();
        for item in self.items() {
            numbers.push(item.number());
        }
        numbers
    }

    pub fn is_true(self) -> bool {
        matches!(self.0, Some(DeValue::Boolean(true)))
    }
}

/// The text of the index in `folder`.
pub(crate) fn read(folder: &Path) -> Result<String> {
    let path = folder.join(INDEX_FILE);
    match path.metadata() {
        Err(_) => Err(Error::new(format!("there is no {}", path.display()))),
        Ok(file) if file.len() > MAX_INDEX_BYTES => {
            Err(Error::new(format!("{INDEX_FILE} is damaged: it is larger than 16 MiB")))
        }
        Ok(_) => Ok(String::from_utf8_lossy(&normalised(&read_stored(&path)?)).into_owned()),
    }
}

/// Fails unless the index is whole, and of a format that this release knows.
pub(crate) fn parse(text: &str) -> Result<DeValue<'_>> {
    let damaged = format!("{INDEX_FILE} is damaged");
    let document = Node::parse(text).map_err(|error| error.within(&damaged))?;
    let index = Node::top(&document);
    let format = index.get("format").number();
    if format > FORMAT {
        return Err(Error::new(format!(
            "{INDEX_FILE} has format {format}, which needs a newer gpu-build-prebuilt"
        )));
    }
    if index.get("checksum").text() != checksum(index) {
        return Err(Error::new(format!("{damaged}, or was edited by hand")));
    }
    Ok(document)
}

/// The text of an index, with its checksum put first.
pub fn with_checksum(text: &str) -> Result<String> {
    Ok(format!("checksum = \"{}\"\n{text}", checksum(Node::top(&Node::parse(text)?))))
}

fn checksum(index: Node<'_>) -> String {
    let mut hashes = String::new();
    for key in ["format", "settings", "gpus", "texts", "variants", "outputs", "kernels"] {
        if let Some(value) = index.get(key).value() {
            hashes += &hash_toml(key, value);
        }
    }
    hash(hashes.as_bytes())
}

/// The content of a file of the folder, which must have the hash `recorded`.
pub(crate) fn load(folder: &Path, name: &str, recorded: &str) -> Result<Vec<u8>> {
    let path = folder.join(name);
    let bytes = read_stored(&path)?;
    if hash(&bytes) == recorded {
        return Ok(bytes);
    }
    // git may have changed the line ends of a file that is text.
    let text = normalised(&bytes);
    if hash(&text) == recorded {
        return Ok(text);
    }
    Err(Error::new(format!("{} is damaged", path.display())))
}

fn read_stored(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(path).map_err(|cause| Error::io("read", path, &cause))?;
    if bytes.starts_with(LFS_POINTER) {
        let message = format!("{} is a Git LFS pointer, and not the file", path.display());
        return Err(Error::new(message).help(
            "run `git lfs pull`. Cargo does not do that for a git dependency, so its authors must \
             keep the folder out of LFS, or set `prebuilt-url`",
        ));
    }
    Ok(bytes)
}
