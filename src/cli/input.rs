//! Opens what the user names: a file, or a folder or wheel with files in it.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::unpack::{ALLOWANCE, MAX_RATIO, Unpacker};
use crate::device::fatbin::Inventory;
use crate::error::{Error, Result};
use crate::program::package::{File, Package};
use crate::sys::env::Env;
use crate::sys::files::Scratch;

pub struct Input {
    pub package: Package,
    /// Holds the files of a wheel.
    _unzipped: Option<Scratch>,
}

pub fn open(path: &Path, env: &Env) -> Result<Input> {
    let mut magic = [0; 4];
    let is_zip = path.is_file()
        && std::fs::File::open(path).and_then(|mut f| f.read_exact(&mut magic)).is_ok()
        && magic == *b"PK\x03\x04";
    let unzipped = is_zip.then(|| Scratch::new(&env.temp_dir())).transpose()?;
    let package = match &unzipped {
        Some(scratch) => {
            let entries = unzip(path, scratch.path()).map_err(|cause| {
                Error::input(format!("{} is a damaged zip file: {cause}", path.display()))
            })?;
            Package::of_wheel(path, entries)?
        }
        None if path.is_dir() => Package::of_folder(path)?,
        None => Package::of_file(path),
    };
    Ok(Input { package, _unzipped: unzipped })
}

impl Input {
    /// The device code of all its files, and the means to get at its bytes.
    pub fn device_code(&self) -> Result<(Inventory, Unpacker)> {
        let mut all = Inventory::default();
        let mut unpacker = Unpacker::new(Vec::new());
        for file in &self.package.files {
            let inventory = device_code(&self.package, file, &mut unpacker)?;
            all.placeholder |= inventory.placeholder;
            all.modules.extend(inventory.modules);
        }
        Ok((all, unpacker))
    }
}

/// The device code of one file in or beside `package`, which `unpacker` can then read.
pub fn device_code(package: &Package, file: &File, unpacker: &mut Unpacker) -> Result<Inventory> {
    let mut inventory = Inventory::read_unnamed(&file.path).map_err(|e| package.blame(file, e))?;
    let number = unpacker.add(file.path.clone());
    let is_alone = package.is_one_file() && file.path == package.files[0].path;
    for module in &mut inventory.modules {
        for image in &mut module.images {
            image.file = number;
        }
        if !is_alone {
            let name = &file.name;
            module.member = Some(match &module.member {
                Some(member) => format!("{name}({member})"),
                None => name.clone(),
            });
        }
    }
    Ok(inventory)
}

pub fn has_no_device_code(path: &Path) -> Error {
    Error::input(format!("{} holds no CUDA device code", path.display())).help(
        "give a fatbin, cubin or PTX file; an object, library or program with fatbins in it; or a \
         folder or wheel of those. Unpack any other kind of archive first",
    )
}

/// Writes a zip's files into `folder`, under numbers, so that no name in it is ever a path.
fn unzip(path: &Path, folder: &Path) -> std::io::Result<Vec<(String, PathBuf)>> {
    let mut budget = ALLOWANCE + path.metadata()?.len().saturating_mul(MAX_RATIO);
    let mut zip = zip::ZipArchive::new(std::fs::File::open(path)?)?;
    let mut files = Vec::new();
    for index in 0..zip.len() {
        let entry = zip.by_index(index)?;
        let file = folder.join(index.to_string());
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        budget -= std::io::copy(&mut entry.take(budget), &mut std::fs::File::create(&file)?)?;
        if budget == 0 {
            return Err(std::io::Error::other("it expands to more than the limit"));
        }
        files.push((name, file));
    }
    Ok(files)
}
