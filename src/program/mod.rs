//! What a linked program or library needs of a machine, apart from a GPU for its device code.

#![forbid(unsafe_code)]

mod binary;
mod driver_api;
mod elf;
mod libraries;
mod loader;
pub mod needs;
mod nvidia;
pub mod package;
mod pe;
mod read;
mod requirements;
mod runtime;
mod runtimes;
mod scan;
mod strings;
mod symbols;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use binary::When;

use self::loader::{Loader, Member, Process};
use self::needs::Needs;
use self::package::{File, Package};
use crate::arch::tables;
use crate::error::Result;

/// An executable or shared library, with all that the loader adds to it.
pub struct Program {
    pub needs: Needs,
    /// The libraries that ship with it and that it loads, except NVIDIA's.
    pub own_libraries: Vec<File>,
    /// Whether it is itself one of NVIDIA's libraries.
    pub is_nvidias: bool,
    pub is_for_arm: bool,
    /// Whether another file of the package loads it.
    pub is_dependency: bool,
}

/// One entry for each file of `package`, which is `None` unless it is a linked ELF or PE file.
pub fn read(package: &Package) -> Result<Vec<Option<Program>>> {
    let mut loader = Loader::new(package)?;
    let processes: Vec<Option<Process>> =
        package.files.iter().map(|file| loader.load(file)).collect::<Result<_>>()?;
    // A library is judged as its user loads it, since it takes run paths and symbols from there.
    let added = processes.iter().flatten().flat_map(|process| &process.members[1..]);
    let dependencies = BTreeSet::from_iter(added.map(|member| &member.file.path));
    let mut users = BTreeMap::new();
    for process in processes.iter().flatten() {
        if !dependencies.contains(&process.members[0].file.path) {
            for (index, member) in process.members.iter().enumerate() {
                users.entry(&member.file.path).or_insert((process, index));
            }
        }
    }
    let program = |own: &Process| {
        let path = &own.members[0].file.path;
        let (process, index) = users.get(path).copied().unwrap_or((own, 0));
        describe(package, process, index, dependencies.contains(path))
    };
    Ok(processes.iter().map(|process| process.as_ref().map(program)).collect())
}

fn describe(package: &Package, process: &Process, index: usize, is_dependency: bool) -> Program {
    let reached = process.reached_from(index);
    let mut needs = Needs::default();
    libraries::add(&mut needs, package, &reached);
    runtimes::add(&mut needs, &reached);
    symbols::add(&mut needs, package, process, &reached);
    for (Member { file, binary, .. }, _) in &reached {
        needs.doubts.extend(binary.unread.map(|what| format!("{}: {what}", file.name)));
        if let Some((version, arch)) = binary.loose_ptx.filter(|_| binary.nvidia.is_none()) {
            let driver = tables::release_for(version)
                .map_or("a very new driver".into(), |release| {
                    format!("driver R{}", release.driver)
                });
            needs.doubts.insert(format!(
                "{} holds PTX {version} for sm_{arch} outside any fatbin. That was not judged, and \
                 needs {driver} if the program loads it",
                file.name
            ));
        }
    }
    let added = reached[1..].iter().map(|(member, _)| member);
    let binary = &process.members[index].binary;
    Program {
        needs,
        own_libraries: added
            .filter(|m| m.binary.nvidia.is_none())
            .map(|m| m.file.clone())
            .collect(),
        is_nvidias: binary.nvidia.is_some(),
        is_for_arm: binary.is_for_arm(),
        is_dependency,
    }
}
