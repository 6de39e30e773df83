//! Opens what the user names: a file, or a folder or wheel with files in it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::unpack::{ALLOWANCE, MAX_RATIO, Unpacker};
use crate::device::fatbin::Inventory;
use crate::error::{Error, IoContext, Result};
use crate::sys::env::Env;
use crate::sys::files::Scratch;

/// Device code, and the means to get at its bytes.
pub struct Input {
    pub inventory: Inventory,
    pub unpacker: Unpacker,
    /// Holds the files of a wheel.
    _unzipped: Option<Scratch>,
}

/// Fails if there is no device code at `path`.
pub fn open(path: &Path, env: &Env) -> Result<Input> {
    let mut magic = [0; 4];
    let is_zip = path.is_file()
        && File::open(path).and_then(|mut f| f.read_exact(&mut magic)).is_ok()
        && magic == *b"PK\x03\x04";
    let unzipped = is_zip.then(|| Scratch::new(&env.temp_dir())).transpose()?;
    let files = match &unzipped {
        Some(scratch) => unzip(path, scratch.path()).map_err(|cause| {
            Error::input(format!("{} is a damaged zip file: {cause}", path.display()))
        })?,
        None if path.is_dir() => walk(path)?,
        None => vec![(None, path.to_owned())],
    };
    let mut all = Inventory::default();
    for (index, (name, file)) in files.iter().enumerate() {
        let inventory = match name.as_ref().filter(|_| is_zip) {
            Some(name) => Inventory::from_reader(File::open(file).cannot("read", file)?)
                .map_err(|error| error.within(format!("{}: {name}", path.display())))?,
            None => Inventory::read(file)?,
        };
        all.placeholder |= inventory.placeholder;
        for mut module in inventory.modules {
            for image in &mut module.images {
                image.file = index;
            }
            module.member = match (name, module.member) {
                (Some(name), Some(member)) => Some(format!("{name}({member})")),
                (name, member) => member.or(name.clone()),
            };
            all.modules.push(module);
        }
    }
    if all.modules.is_empty() && !all.placeholder {
        return Err(Error::input(format!("{} holds no CUDA device code", path.display())).help(
            "give a fatbin, cubin or PTX file; an object, library or program with fatbins in it; \
             or a folder or wheel of those. Unpack any other kind of archive first",
        ));
    }
    let unpacker = Unpacker::new(files.into_iter().map(|(_, file)| file).collect());
    Ok(Input { inventory: all, unpacker, _unzipped: unzipped })
}

/// The files under `folder`, each once, with their names in it.
fn walk(folder: &Path) -> Result<Vec<(Option<String>, PathBuf)>> {
    let mut files = Vec::new();
    let mut seen = std::collections::BTreeSet::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let path = entry.map_err(std::io::Error::from).cannot("list", folder)?.into_path();
        if path.is_file() && seen.insert(crate::sys::files::resolve(&path)) {
            files.push((
                Some(path.strip_prefix(folder).unwrap_or(&path).display().to_string()),
                path,
            ));
        }
    }
    Ok(files)
}

/// Writes a zip's files into `folder`, under numbers, so that no name in it is ever a path.
fn unzip(path: &Path, folder: &Path) -> std::io::Result<Vec<(Option<String>, PathBuf)>> {
    let mut budget = ALLOWANCE + path.metadata()?.len().saturating_mul(MAX_RATIO);
    let mut zip = zip::ZipArchive::new(File::open(path)?)?;
    let mut files = Vec::new();
    for index in 0..zip.len() {
        let entry = zip.by_index(index)?;
        let file = folder.join(index.to_string());
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        budget -= std::io::copy(&mut entry.take(budget), &mut File::create(&file)?)?;
        if budget == 0 {
            return Err(std::io::Error::other("it expands to more than the limit"));
        }
        files.push((Some(name), file));
    }
    Ok(files)
}
