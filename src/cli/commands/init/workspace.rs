//! The workspace above a crate.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::sys::files::resolve;
use crate::sys::text::join;
use toml_edit::{Array, DocumentMut};

use super::manifest;
use crate::cli::render;

pub struct Workspace {
    pub root: PathBuf,
    /// The crate's folder, from the root.
    member: PathBuf,
    text: String,
    document: DocumentMut,
}

impl Workspace {
    /// The workspace that Cargo takes the crate in `folder`, with this manifest, to be part of.
    pub fn above(folder: &Path, own: &str) -> Result<Option<Self>> {
        if manifest::parse(own)?.contains_key("workspace") {
            return Ok(None);
        }
        let folder = resolve(folder);
        for root in folder.ancestors().skip(1) {
            let path = root.join("Cargo.toml");
            let Ok(text) = fs::read_to_string(&path) else { continue };
            let document = manifest::parse(&text).map_err(|error| error.within(path.display()))?;
            let member = folder.strip_prefix(root).unwrap_or(&folder).to_owned();
            let found = Self { root: root.to_owned(), member, text, document };
            if found.document.contains_key("workspace")
                && !found.list("exclude").any(|excluded| found.member.starts_with(excluded))
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Adds the crate to `members`, as `cargo new` does, unless a pattern there covers it.
    pub fn enrol(&self) -> Result<()> {
        let covers = |text: &str| {
            let options =
                glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
            glob::Pattern::new(text).is_ok_and(|glob| glob.matches_path_with(&self.member, options))
        };
        if self.list("members").any(covers) {
            return Ok(());
        }
        let name = join(self.member.iter().map(|part| part.to_string_lossy()), "/");
        let mut document = self.document.clone();
        let path = self.root.join("Cargo.toml");
        let table = document["workspace"].as_table_like_mut();
        let members =
            table.map(|table| table.entry("members").or_insert(toml_edit::value(Array::new())));
        let Some(members) = members.and_then(|members| members.as_array_mut()) else {
            render::status("Next", format!("add {name:?} to `members` in {}", path.display()));
            return Ok(());
        };
        members.push(&name);
        manifest::save(&path, &manifest::like(&self.text, &document.to_string()))?;
        render::status("Updated", format!("{}, with the member {name}", render::short(&path)));
        Ok(())
    }

    fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        let array = self.document["workspace"].get(key).and_then(|item| item.as_array());
        let items = array.into_iter().flatten().filter_map(|item| item.as_str());
        items.map(|item| item.trim_start_matches("./").trim_end_matches('/'))
    }
}
