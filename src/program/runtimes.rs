//! The CUDA runtimes of a program, and the drivers that they and NVIDIA's libraries need.

use std::collections::BTreeSet;

use super::binary::{StaticRuntime, When};
use super::loader::Member;
use super::needs::{Fault, FaultKind, Library, Linkage, Needs, Runtime, Source};
use super::nvidia::Format;
use crate::arch::{CudaVersion, tables};
use crate::device::compat::{Cause, Driver, DriverNeed};
use crate::sys::text::join;

pub fn add(needs: &mut Needs, reached: &[(&Member, When)]) {
    for (member, _) in reached {
        if let Some(runtime) = runtime_in(member) {
            let format = member.binary.format;
            if runtime.release.is_none() {
                needs.doubts.insert(format!(
                    "{} holds a CUDA runtime whose release could not be read; it may need a newer \
                     driver",
                    runtime.file
                ));
            }
            let has_loader = member.binary.needed.iter().any(|one| one.when == When::Start);
            if format == Format::Elf && member.binary.is_executable && !has_loader {
                let doubt = "is linked statically, so it may be unable to open the driver";
                needs.doubts.insert(format!("{} {doubt}", runtime.file));
            }
            add_runtime(needs, runtime, format);
        }
    }
    // Those that may never be opened come last, when it is known what is needed anyway.
    let links =
        reached.iter().flat_map(|(member, _)| member.links.iter().map(move |l| (member, l)));
    let mut links = Vec::from_iter(links);
    links.sort_by_key(|(_, link)| link.needed.when);
    for (member, link) in links {
        let Some(nvidia) = &link.nvidia else { continue };
        let found = link.file.as_ref().and_then(|file| {
            reached.iter().map(|(other, _)| other).find(|other| other.file.path == file.path)
        });
        if found.is_some_and(|found| found.binary.runtime.is_some()) {
            continue;
        }
        let own_name = found.and_then(|found| found.binary.nvidia.as_ref());
        let major = own_name.unwrap_or(nvidia).cuda_major();
        let (name, when) = (link.needed.name.clone(), link.needed.when);
        if nvidia.family.is_runtime() && when != When::Maybe {
            if major.is_none() {
                needs.doubts.insert(format!("the name {name} does not tell the runtime's release"));
            }
            let runtime = Runtime { major, release: None, linkage: Linkage::Shared, file: name };
            add_runtime(needs, runtime, member.binary.format);
        } else if let Some(major) = major {
            if when != When::Maybe {
                add_driver_library(needs, &name, member.binary.format);
            }
            add_major(needs, major, None, Cause::Library { name, major }, when);
        }
    }
    needs.faults.extend(two_majors(&needs.runtimes));
}

fn runtime_in(member: &Member) -> Option<Runtime> {
    let nvidia = member.binary.nvidia.as_ref();
    let (major, release) = match member.binary.runtime? {
        StaticRuntime::Release(release) => (Some(release.major), Some(release)),
        StaticRuntime::Unknown { oldest_major } => {
            (nvidia.and_then(|name| name.cuda_major()).or(oldest_major), None)
        }
    };
    let linkage = match nvidia {
        None => Linkage::Static,
        Some(name) if name.family.is_runtime() => Linkage::Shared,
        Some(_) => Linkage::Private,
    };
    Some(Runtime { major, release, linkage, file: member.file.name.clone() })
}

fn add_runtime(needs: &mut Needs, runtime: Runtime, format: Format) {
    add_driver_library(needs, &runtime.file, format);
    if let Some((major, release)) = runtime.major.zip(runtime.version()) {
        let cause = Cause::Runtime { release, file: runtime.file.clone() };
        add_major(needs, major, runtime.release, cause, When::Start);
    }
    needs.runtimes.insert(runtime);
}

/// A runtime opens the driver's library when it is first called.
fn add_driver_library(needs: &mut Needs, user: &str, format: Format) {
    if needs.libraries.get(format.driver()).is_some_and(|known| known.when == When::Start) {
        return;
    }
    needs.add_library(format.driver(), Library::new(When::FirstCall, user, Source::Driver));
}

/// From CUDA 11, every release works with the first driver of its major release.
fn add_major(
    needs: &mut Needs,
    major: u32,
    release: Option<CudaVersion>,
    cause: Cause,
    when: When,
) {
    match Driver::for_major(major).or_else(|| Driver::for_release(release?)) {
        Some(driver) => needs.add_driver(DriverNeed { driver, cause }, when),
        None => {
            needs.doubts.insert(format!("which driver {cause} needs is not in these tables"));
            // It is newer than any that is.
            if let Some(newest) = tables::releases().last().filter(|r| r.version.major < major) {
                let driver = Driver { branch: newest.driver + 1 };
                needs.add_driver(DriverNeed { driver, cause }, when);
            }
        }
    }
}

fn two_majors(runtimes: &BTreeSet<Runtime>) -> Option<Fault> {
    let is_certain = |one: &&Runtime| match one.linkage {
        Linkage::Static => one.release.is_some(),
        Linkage::Shared => one.major.is_some(),
        Linkage::Private => false,
    };
    let all = Vec::from_iter(runtimes.iter().filter(is_certain));
    if all.first()?.major == all.last()?.major {
        return None;
    }
    let describe =
        |one: &&Runtime| format!("{} in {}", one.version().unwrap_or_default(), one.file);
    Some(Fault {
        kind: FaultKind::TwoRuntimes,
        reason: format!(
            "it has two major releases of the CUDA runtime, whose types and functions differ: {}",
            join(all.iter().map(describe), ", and ")
        ),
        fix: "build all its crates and libraries with toolkits of one major release".into(),
    })
}
