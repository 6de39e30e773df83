//! Keeps the host symbols of one package apart from those of the other crates in a program.
//!
//! Of all templates and inline functions that have one name, a linker keeps one. Two crates never
//! agreed on their names, so each package's get a suffix. Strong symbols keep their names, since
//! Rust calls them by those, and a second definition must fail the link.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::request::Request;
use super::verified::Verified;
use crate::error::{IoContext, Result};
use crate::host_object::{self, Linkage, OWNER_MARK, Symbol, SymbolKind, archive, split_owner};
use crate::settings::Output;
use crate::sys::digest::Digest;
use crate::sys::files::children;

/// The key under which a package with `export-include` tells dependants where its libraries are.
pub(crate) const LIBRARIES_KEY: &str = "gpu_build_libraries";

/// The libraries with which a package shares symbols on purpose.
#[derive(Debug, Default)]
pub(crate) struct Partners {
    /// Those of dependencies whose headers it may include.
    pub exported: Vec<PathBuf>,
    /// Those that its own script made by other means, such as cc.
    pub own: Vec<PathBuf>,
}

impl Partners {
    pub fn of(request: &Request<'_>) -> Self {
        if request.groups.iter().all(|group| group.output != Output::StaticLib) {
            return Self::default();
        }
        let ending = format!("_{}", LIBRARIES_KEY.to_uppercase());
        let folders = request.env.of_dependencies(&ending);
        Self {
            exported: folders.iter().flat_map(|folder| libraries_in(folder)).collect(),
            own: request.generated.map(libraries_in).unwrap_or_default(),
        }
    }
}

fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = children(folder);
    files.retain(|file| file.extension().is_some_and(|ending| ending == "a" || ending == "lib"));
    files
}

/// A word that differs between two packages, and between two versions of one.
pub(crate) fn word(request: &Request<'_>) -> String {
    Digest::of(request.identity).short()[..12].to_owned()
}

/// The suffix of each symbol that the objects among `files` may define or use. `package` is its name.
pub(super) fn suffixes(
    request: &Request<'_>,
    package: &str,
    files: &[Verified<'_>],
) -> Result<BTreeMap<String, String>> {
    let own_suffix = if request.package.export_include.is_empty() {
        format!("{OWNER_MARK}{}", word(request))
    } else if request.target.is_msvc() {
        // No alias could serve the dependants that others compile.
        String::new()
    } else {
        // `links` allows only one version in a program, and dependants may be prebuilt with another.
        format!("{OWNER_MARK}{}", &Digest::of(package).short()[..12])
    };
    let mut suffixes = BTreeMap::new();
    for symbol in files.iter().flat_map(|file| &file.host_symbols) {
        if symbol.linkage == Linkage::Comdat {
            suffixes.insert(split_owner(&symbol.name).0.to_owned(), own_suffix.clone());
        }
    }

    let partners = Partners::of(request);
    let mut exported = Vec::new();
    for library in &partners.exported {
        exported.extend(symbols_of(library)?);
    }
    exported.retain(|symbol| symbol.linkage == Linkage::Comdat);
    // A symbol with a suffix then comes after its plain alias, and wins.
    exported.sort_by(|a, b| a.name.cmp(&b.name));
    for symbol in &exported {
        let (name, suffix) = split_owner(&symbol.name);
        suffixes.insert(name.to_owned(), suffix.to_owned());
    }

    // Two copies of a function do no harm, but a variable must stay one.
    for library in &partners.own {
        for symbol in symbols_of(library)? {
            if !symbol.is_defined() || symbol.kind != SymbolKind::Function {
                suffixes.remove(&symbol.name);
            }
        }
    }
    Ok(suffixes)
}

/// A file that is no ordinary archive has none.
fn symbols_of(library: &Path) -> Result<Vec<Symbol>> {
    Ok(archive::symbols(&fs::read(library).cannot("read", library)?).unwrap_or_default())
}

/// A library that defines a marker for each strong symbol of `files`, unless they have none.
///
/// It is linked whole, so two crates that define one name always fail the link. Their own objects
/// would not if one crate has `keep-unused = false`: the linker would pass over the second.
pub(super) fn claims(request: &Request<'_>, files: &[Verified<'_>]) -> Result<Option<Vec<u8>>> {
    let mut names = Vec::new();
    for file in files {
        names.extend(file.strong_symbols().map(|name| format!("{name}.is_defined_by_two_crates")));
    }
    let Some(first) = files.iter().find(|file| file.strong_symbols().next().is_some()) else {
        return Ok(None);
    };
    let like = fs::read(&first.file).cannot("read", &first.file)?;
    // Linkers accept an absolute symbol twice if it has the same value.
    let value = u32::from_str_radix(&word(request)[..7], 16).expect("a digest is hexadecimal");
    let object = host_object::defining(&names, value, &like)?;
    let extension = first.file.extension().unwrap_or_default().display();
    archive::write(&[(format!("{}.{extension}", request.identity), object)]).map(Some)
}
