//! Makes a group's static library from its objects, with what a Rust program needs besides them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::lazy;
use super::prepare::Planned;
use super::request::Goal;
use super::verified::Verified;
use crate::device::symbol::stable;
use crate::error::{Error, IoContext, Result};
use crate::host_object::stubs::{LazyLibrary, Stubs};
use crate::host_object::{self, OWNER_MARK, SymbolKind, archive, split_owner};
use crate::plan::GroupPlan;
use crate::prebuilt::library::DEVICE_LINK;
use crate::settings::Group;
use crate::sys::digest::Digest;

/// What a static library offers, besides the symbols of its sources.
#[derive(Debug, Default)]
pub(crate) struct Additions {
    pub lazy: Vec<LazyLibrary>,
    /// The function that loads those, if there are any.
    pub loader: Option<String>,
    /// By a source's stem and a kernel's symbol, the host function by whose address it is launched.
    pub host_functions: BTreeMap<String, BTreeMap<String, String>>,
}

/// Makes the libraries of one build.
pub(super) struct Archiver<'a> {
    pub planned: &'a Planned<'a>,
    /// Those of all groups.
    pub files: &'a [Verified<'a>],
    /// The suffixes of the package's symbols. `None` if the libraries are for no Rust crate.
    pub suffixes: Option<BTreeMap<String, String>>,
    pub scratch: &'a Path,
}

impl Archiver<'_> {
    pub fn archive(&self, group: &Group, plan: &GroupPlan) -> Result<(Vec<u8>, Additions)> {
        let request = &self.planned.request;
        let mut additions = Additions::default();
        if self.suffixes.is_some() {
            additions.lazy = lazy::libraries(self.planned, (group, plan), self.files)?;
        }
        // A prebuilt archive stays plain, and gets the rest in each build that takes it.
        let is_linked = self.suffixes.is_some() && request.goal != Goal::Prebuild;
        let mut suffixes = self.suffixes.clone().unwrap_or_default();
        let mut stub_object = None;
        if is_linked && !additions.lazy.is_empty() {
            let owner = &self.unique_word(&[&group.name]);
            let stubs = Stubs { group: &group.name, owner, libraries: &additions.lazy };
            suffixes.extend(stubs.suffixes());
            stub_object = Some(stubs.compile(request.target, request.env, self.scratch)?);
            additions.loader = Some(stubs.loader());
        }

        let mut members = Vec::new();
        for file in self.files.iter().filter(|file| file.is_in(plan)) {
            let stem = file.module.map_or(DEVICE_LINK, |module| &module.stem);
            let bytes = fs::read(&file.file).cannot("read", &file.file)?;
            let in_file = |error: Error| error.within(&file.name);
            let mut object = host_object::with_suffixes(&bytes, &suffixes).map_err(in_file)?;
            if is_linked && group.is_typed() {
                let suffix = format!("{OWNER_MARK}{}", self.unique_word(&[&group.name, stem]));
                let functions = expose_kernels(file, &mut object, &suffix).map_err(in_file)?;
                additions.host_functions.insert(stem.to_owned(), functions);
            }
            let extension = file.file.extension().unwrap_or_default().display();
            members.push((format!("{stem}.{extension}"), object));
        }
        members.extend(stub_object.map(|object| ("lazy stubs.o".to_owned(), object)));
        Ok((archive::write(&members)?, additions))
    }

    /// A word that stands for these names in this version of this package.
    fn unique_word(&self, names: &[&str]) -> String {
        Digest::of_all([self.planned.request.identity].iter().chain(names)).short()[..12].to_owned()
    }
}

/// Finds the host function of each of the file's kernels, and returns the names to link them by.
/// One that is local to `object`, as a template's is from CUDA 13, gets a second name with `suffix`.
fn expose_kernels(
    file: &Verified<'_>,
    object: &mut Vec<u8>,
    suffix: &str,
) -> Result<BTreeMap<String, String>> {
    // By the kernel that each would stand for: its name, and whether it is local.
    let mut functions = BTreeMap::new();
    for name in host_object::local_functions(object)? {
        for spelling in without_internal_mark(&name).chain([name.clone()]) {
            functions.insert(stable(&spelling), (name.clone(), true));
        }
    }
    for symbol in host_object::symbols(object)? {
        let (plain, owner) = split_owner(&symbol.name);
        // A plain alias of a symbol with an owner may end up as another crate's.
        let is_alias = owner.is_empty() && functions.contains_key(&stable(plain));
        if symbol.is_defined() && symbol.kind == SymbolKind::Function && !is_alias {
            functions.insert(stable(plain), (symbol.name.clone(), false));
        }
    }

    let mut linked_as = BTreeMap::new();
    let mut aliases = BTreeMap::new();
    for kernel in file.kernels.values().flatten() {
        let Some((name, is_local)) = functions.get(&stable(kernel)) else { continue };
        let linked = if *is_local { format!("{name}{suffix}") } else { name.clone() };
        if *is_local {
            aliases.insert(name.clone(), linked.clone());
        }
        linked_as.insert(kernel.clone(), linked);
    }
    if !aliases.is_empty() {
        *object = host_object::with_aliases(object, &aliases)?;
    }
    Ok(linked_as)
}

/// The host compiler puts an `L` before the name of a `static` function, and nvcc does not. Only one
/// of these spellings is a valid symbol.
fn without_internal_mark(symbol: &str) -> impl Iterator<Item = String> {
    let marks = symbol.match_indices('L').map(|(at, _)| (&symbol[..at], &symbol[at + 1..]));
    marks
        .filter(|(before, name)| {
            before.starts_with("_Z") && name.starts_with(|c: char| c.is_ascii_digit())
        })
        .map(|(before, name)| format!("{before}{name}"))
}
