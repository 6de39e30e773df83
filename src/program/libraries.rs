//! Which of NVIDIA's libraries a program needs, and where each comes from.

use std::collections::BTreeSet;

use super::binary::When;
use super::loader::{Link, Member};
use super::needs::{Library, Needs, Source};
use super::nvidia::Format;
use super::package::Package;
use crate::sys::text::join;

/// Libraries of the system and of compilers, by how their names start. None of them needs CUDA.
const LINUX_SYSTEM: &str = "ld-linux libc. libm. libmvec. libdl. librt. libpthread. libutil. \
    libresolv. libgcc_s. libstdc++. libc++ libgomp libomp libiomp libatomic. libgfortran libz. \
    libpython libstd- libssl. libcrypto. libnuma. libunwind.";
const WINDOWS_SYSTEM: &str = "api-ms- ext-ms- kernel32. ntdll. advapi32. user32. gdi32. shell32. \
    shlwapi. ole32. oleaut32. combase. ws2_32. bcrypt crypt32. secur32. userenv. dbghelp. psapi. \
    setupapi. cfgmgr32. iphlpapi. version. winmm. rpcrt4. dxgi. d3d msvc vcruntime vcomp ucrtbase \
    concrt libiomp python";

pub fn add(needs: &mut Needs, package: &Package, reached: &[(&Member, When)]) {
    for &(member, loaded) in reached {
        for link in &member.links {
            let is_lazy =
                member.binary.format == Format::Elf && link.needed.when == When::FirstCall;
            if link.nvidia.is_none() && !is_lazy {
                continue;
            }
            let (source, remark) = source(package, member, link);
            if let (Some(file), Some(nvidia)) = (&link.file, &link.nvidia)
                && nvidia.family.package.is_none()
            {
                needs.doubts.insert(format!(
                    "{} ships with it, but belongs to the driver: a stub finds no GPU, and a copy \
                     works only with its own version of the driver",
                    file.name
                ));
            }
            let library = Library::new(loaded.max(link.needed.when), &member.file.name, source);
            let run_path = member.search.foreign.clone();
            needs.add_library(&listed_name(member, link), Library { remark, run_path, ..library });
        }
    }
    let unseen = unseen(reached.iter().map(|(member, _)| *member));
    if !unseen.is_empty() {
        needs.doubts.insert(format!(
            "what these libraries need is not known, since they do not ship with it: {}",
            join(unseen, ", ")
        ));
    }
}

/// Windows knows no letter case, so one spelling stands for all.
fn listed_name(member: &Member, link: &Link) -> String {
    match member.binary.format {
        Format::Elf => link.needed.name.clone(),
        Format::Pe => link.needed.name.to_ascii_lowercase(),
    }
}

/// The libraries that were not found, and are neither NVIDIA's nor the system's.
pub fn unseen<'a>(members: impl Iterator<Item = &'a Member>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for member in members {
        let system =
            if member.binary.format == Format::Elf { LINUX_SYSTEM } else { WINDOWS_SYSTEM };
        let missing =
            member.links.iter().filter(|link| link.file.is_none() && link.nvidia.is_none());
        let missing = missing.map(|link| listed_name(member, link));
        names
            .extend(missing.filter(|name| !system.split(' ').any(|start| name.starts_with(start))));
    }
    names
}

fn source(package: &Package, member: &Member, link: &Link) -> (Source, Option<String>) {
    let format = member.binary.format;
    if let Some(file) = &link.file {
        let target = std::fs::read_link(&file.place).ok().filter(|target| target.is_absolute());
        return match target {
            None => (Source::Shipped(file.name.clone()), None),
            Some(target) => {
                let remark = format!("{} is only a link to {}", file.name, target.display());
                (Source::Machine, Some(remark))
            }
        };
    }
    let nvidia = link.nvidia.as_ref();
    if nvidia.is_some_and(|name| name.family.package.is_none() && !name.is_renamed) {
        return (Source::Driver, None);
    }
    if let Some(nvidia) = nvidia
        && let Some(own_package) = nvidia.family.package
        && let Some(requirement) = package.requirements.installing(nvidia, format)
    {
        let name = &requirement.name;
        if let Some(extra) = &requirement.extra {
            return (Source::Machine, Some(format!("only the extra `{extra}` installs {name}")));
        }
        let folders = requirement.folders(own_package);
        let mut searched = member.search.folders.iter();
        let is_reached = searched.any(|one| folders.iter().any(|path| package.is_at(one, path)));
        let remark = "no run path leads there, so Python code must load it first";
        return (Source::Package(name.clone()), (!is_reached).then(|| remark.to_owned()));
    }
    let stray = package.any_named(|name| format.is_same_name(name, &link.needed.name));
    let remark = match (stray, format) {
        (Some(file), Format::Elf) => {
            Some(format!("there is {file}, but no run path with $ORIGIN leads the loader to it"))
        }
        (Some(file), Format::Pe) => {
            Some(format!("there is {file}, but Windows does not look there"))
        }
        (None, _) if member.search.foreign.is_empty() => None,
        (None, _) => Some(format!(
            "the run path names {}, which does not move with the program",
            join(&member.search.foreign, ":")
        )),
    };
    (Source::Machine, remark)
}
