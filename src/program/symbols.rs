//! The CUDA symbols that a program imports: the driver that they need, and those that nothing provides.

use std::collections::{BTreeMap, BTreeSet};

use super::binary::{Import, When};
use super::loader::{Link, Member, Process};
use super::needs::{Fault, FaultKind, Function, Library, Needs, Source};
use super::nvidia::Family;
use super::package::Package;
use super::{driver_api, libraries};
use crate::device::compat::{Cause, Driver, DriverNeed};
use crate::sys::text::some_of;

/// A device link defines these, and no library does.
const DEVICE_LINK: &str = "__cudaRegisterLinkedBinary";

/// Why nothing provides a symbol.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Gap<'a> {
    /// It must come from this file, which lacks it.
    NotIn(&'a str),
    /// This library is not linked.
    Unlinked(&'static Family),
    NoDeviceLink,
}

pub fn add(needs: &mut Needs, package: &Package, process: &Process, reached: &[(&Member, When)]) {
    let has_unseen = !libraries::unseen(process.members.iter()).is_empty();
    for &(member, loaded) in reached {
        let file = &member.file.name;
        let mut gaps: BTreeMap<Gap<'_>, BTreeSet<&str>> = BTreeMap::new();
        for import in &member.binary.imports {
            let Some(family) = Family::of_symbol(&import.name) else { continue };
            match provider(process, member, import, family) {
                Ok(Some(library)) if library.is_driver_api() && family.is_driver_api() => {
                    needs.functions.insert(function(import, loaded, file));
                }
                Ok(_) => {}
                // `cuFoo` may be anyone's, and a weak symbol is null if nothing has it.
                Err(_) if family.is_driver_api() && !is_the_drivers(&import.name) => {}
                Err(_) if import.when == When::Maybe => {}
                Err(gap) => _ = gaps.entry(gap).or_default().insert(&import.name),
            }
        }
        for (gap, names) in gaps {
            let is_required = |name: &str| package.requirements.has(name);
            let names = some_of(names, ", ");
            if let Gap::Unlinked(family) = gap
                && (has_unseen || family.package.is_some_and(is_required))
            {
                let source = family.package.map_or(Source::Driver, |_| Source::Machine);
                let library = Library::new(When::Maybe, file, source);
                needs.add_library(&family.file(member.binary.format), library);
                needs.doubts.insert(format!(
                    "{file} uses {names} and links no library for that; it loads only if another \
                     has brought one in"
                ));
            } else {
                needs.faults.insert(fault(file, &names, &gap));
            }
        }
        if member.binary.opens_driver && member.binary.nvidia.is_none() {
            needs.doubts.insert(format!(
                "{file} opens the driver itself, so which functions it calls is not certain"
            ));
        }
    }
    add_drivers(needs);
}

fn is_the_drivers(symbol: &str) -> bool {
    driver_api::first_release(symbol).is_some()
}

/// The library of NVIDIA's that has the symbol, or `None` if some other file has it.
fn provider<'a>(
    process: &'a Process,
    member: &Member,
    import: &Import,
    family: &'static Family,
) -> Result<Option<&'static Family>, Gap<'a>> {
    let family_of = |link: &Link| link.nvidia.as_ref().map(|name| name.family);
    let is_named = |link: &&Link| {
        let name = import.library.as_deref();
        name.is_some_and(|name| member.binary.format.is_same_name(name, &link.needed.name))
    };
    if let Some(link) = member.links.iter().find(is_named) {
        // A symbol can move to a library that the named one loads, and keep its version.
        let has_it = |one: &Member| one.binary.provides(import);
        return match link.member.map(|index| &process.members[index]) {
            Some(library)
                if library.binary.unread.is_none() && !process.members.iter().any(has_it) =>
            {
                Err(Gap::NotIn(&library.file.name))
            }
            _ => Ok(family_of(link)),
        };
    }
    if let Some(library) = process.members.iter().find(|one| one.binary.provides(import)) {
        return Ok(library.binary.nvidia.as_ref().map(|name| name.family));
    }
    if import.name.starts_with(DEVICE_LINK) {
        return Err(Gap::NoDeviceLink);
    }
    // A library that is opened later keeps its symbols to itself.
    let links = process.members.iter().flat_map(|one| &one.links);
    let links = links.filter(|link| link.needed.when == When::Start);
    let mut gap = Gap::Unlinked(family);
    for link in links.filter(|link| family_of(link).is_some_and(|own| own.provides(family))) {
        match link.member.map(|index| &process.members[index]) {
            Some(library) if library.binary.unread.is_none() => {
                if family_of(link) == Some(family) {
                    gap = Gap::NotIn(&library.file.name);
                }
            }
            _ => return Ok(Some(family)),
        }
    }
    Err(gap)
}

fn function(import: &Import, loaded: When, file: &str) -> Function {
    let release = driver_api::first_release(&import.name);
    Function {
        name: import.name.clone(),
        release,
        driver: release.and_then(Driver::for_release),
        when: loaded.max(import.when),
        file: file.to_owned(),
    }
}

/// The newest function stands for all: of those that must be there, and of the rest.
fn add_drivers(needs: &mut Needs) {
    for is_certain in [true, false] {
        let all = needs.functions.iter().filter(|one| (one.when != When::Maybe) == is_certain);
        if let Some(newest) = all.max_by_key(|one| one.driver).cloned()
            && let Some(driver) = newest.driver
        {
            let cause = Cause::Function { name: newest.name, file: newest.file };
            needs.add_driver(DriverNeed { driver, cause }, newest.when);
        }
    }
    let unknown = needs.functions.iter().filter(|one| one.release.is_none());
    let unknown = BTreeSet::from_iter(unknown.map(|one| one.name.as_str()));
    if !unknown.is_empty() {
        let doubt =
            format!("which driver first had {} is not in these tables", some_of(unknown, ", "));
        needs.doubts.insert(doubt);
    }
}

fn fault(file: &str, names: &str, gap: &Gap<'_>) -> Fault {
    let nowhere = || format!("{file} cannot be loaded: it uses {names}, which nothing provides");
    let (reason, fix) = match gap {
        Gap::NotIn(library) => (
            format!("{file} uses {names}, which {library} lacks or has in another version"),
            "ship the release of that library that it was built with".to_owned(),
        ),
        Gap::Unlinked(family) if family.is_runtime() => {
            (nowhere(), "set `cudart = \"static\"`, or link with -lcudart_static".to_owned())
        }
        Gap::Unlinked(family) => (
            nowhere(),
            format!(
                "set `libs = [\"{library}\"]`, or link with -l{library}. With `lazy-libs` in place \
                 of `libs`, it also loads where the library is missing",
                library = family.name()
            ),
        ),
        Gap::NoDeviceLink => {
            (nowhere(), "its relocatable code had no device link: set `rdc = true`".to_owned())
        }
    };
    Fault { kind: FaultKind::MissingSymbol, reason, fix }
}
