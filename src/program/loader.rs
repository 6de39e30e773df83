//! Finds a program's libraries as the system's loader would, among the files that ship with it.
//!
//! Only folders that move with the program count. What an absolute run path, `LD_LIBRARY_PATH` or
//! the system's own folders hold here says nothing of another machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::binary::{Binary, Needed, When};
use super::nvidia::{Format, LibraryName};
use super::package::{File, Package};
use super::read::{self, Depth};
use crate::error::{Error, Result};

/// A file and all that is loaded with it. The file is the first member.
pub struct Process {
    pub members: Vec<Member>,
}

pub struct Member {
    pub file: File,
    pub binary: Rc<Binary>,
    /// Where its libraries are looked for.
    pub search: Search,
    /// One for each library that it names.
    pub links: Vec<Link>,
    /// The member that first asked for it.
    loader: Option<usize>,
}

#[derive(Default)]
pub struct Search {
    /// Those that move with the program.
    pub folders: Vec<PathBuf>,
    /// The entries of run paths that do not.
    pub foreign: Vec<String>,
}

pub struct Link {
    pub needed: Needed,
    pub nvidia: Option<LibraryName>,
    pub file: Option<File>,
    /// A library that is only named in a string is not loaded, even if it has a `file`.
    pub member: Option<usize>,
}

impl Process {
    /// A member and all that it loads, each with when that happens.
    pub fn reached_from(&self, start: usize) -> Vec<(&Member, When)> {
        let mut reached = vec![(&self.members[start], When::Start)];
        let mut seen = BTreeSet::from([start]);
        for when in [When::Start, When::FirstCall] {
            let mut next = 0;
            while let Some(&(member, _)) = reached.get(next) {
                let links = member.links.iter().filter(|link| link.needed.when <= when);
                let new = links.filter_map(|link| link.member).filter(|&index| seen.insert(index));
                reached.extend(new.map(|index| (&self.members[index], when)));
                next += 1;
            }
        }
        reached
    }
}

pub struct Loader<'a> {
    package: &'a Package,
    binaries: BTreeMap<PathBuf, Option<Rc<Binary>>>,
    dll_folders: Vec<PathBuf>,
}

impl<'a> Loader<'a> {
    pub fn new(package: &'a Package) -> Result<Self> {
        let dll_folders = package.dll_folders();
        let mut loader = Self { package, binaries: BTreeMap::new(), dll_folders };
        for file in &package.files {
            loader.binary(file, Depth::Full)?;
        }
        Ok(loader)
    }

    fn binary(&mut self, file: &File, depth: Depth) -> Result<Option<Rc<Binary>>> {
        if !self.binaries.contains_key(&file.path) {
            let binary =
                read::binary(&file.path, depth).map_err(|e| self.package.blame(file, e))?;
            self.binaries.insert(file.path.clone(), binary.map(Rc::new));
        }
        Ok(self.binaries[&file.path].clone())
    }

    /// `None` unless `file` is an executable or a shared library.
    pub fn load(&mut self, file: &File) -> Result<Option<Process>> {
        let Some(binary) = self.binary(file, Depth::Full)? else { return Ok(None) };
        let mut process = Process { members: Vec::new() };
        self.add(&mut process, file.clone(), binary, None);
        // Breadth first, and all that is needed at the start before anything is opened.
        for when in [When::Start, When::FirstCall, When::Maybe] {
            let mut next = 0;
            while let Some(member) = process.members.get(next) {
                let binary = member.binary.clone();
                // `needed` is in the order of `When`.
                let waiting = binary.needed[member.links.len()..].iter();
                for needed in waiting.take_while(|needed| needed.when <= when) {
                    let link = self.link(&mut process, next, needed)?;
                    process.members[next].links.push(link);
                }
                next += 1;
            }
        }
        Ok(Some(process))
    }

    fn add(&self, process: &mut Process, file: File, binary: Rc<Binary>, loader: Option<usize>) {
        let search = Search::default();
        process.members.push(Member { file, binary, search, links: Vec::new(), loader });
        let index = process.members.len() - 1;
        process.members[index].search = self.search(process, index);
    }

    fn search(&self, process: &Process, index: usize) -> Search {
        let origin =
            |member: &Member| self.package.origin(&member.file, member.binary.is_executable);
        let member = &process.members[index];
        let mut search = Search::default();
        if member.binary.format == Format::Pe {
            // Python, for one, loads a DLL so that its folder takes the place of the program's.
            search.folders.push(origin(&process.members[0]));
            search.folders.extend_from_slice(&self.dll_folders);
            return search;
        }
        let is_private = |member: &Member| member.binary.run_path.is_private;
        let chain = std::iter::successors(Some(member), |one| Some(&process.members[one.loader?]));
        let owners = match is_private(member) {
            true => vec![member],
            false => chain.filter(|owner| !is_private(owner)).collect(),
        };
        for owner in owners {
            for entry in owner.binary.run_path.folders.iter().filter(|entry| !entry.is_empty()) {
                match from_origin(entry, &origin(owner)) {
                    Some(folder) => search.folders.push(folder),
                    None => search.foreign.push(entry.clone()),
                }
            }
        }
        search
    }

    fn link(&mut self, process: &mut Process, from: usize, needed: &Needed) -> Result<Link> {
        let asker = process.members[from].binary.clone();
        let nvidia = LibraryName::parse(&needed.name, asker.format);
        let mut link = Link { needed: needed.clone(), nvidia, file: None, member: None };
        let is_it = |name: &str| asker.format.is_same_name(name, &needed.name);
        link.member = process.members.iter().position(|member| {
            member.binary.soname.as_deref().is_some_and(is_it)
                || is_it(crate::sys::files::file_name(&member.file.place))
        });
        if let Some(index) = link.member {
            link.file = Some(process.members[index].file.clone());
            return Ok(link);
        }
        for file in self.candidates(&process.members[from], &link) {
            if needed.when == When::Maybe {
                link.file = Some(file);
                break;
            }
            let Some(binary) = self.binary(&file, Depth::AsDependency)? else {
                let user = &process.members[from].file.name;
                let error = Error::input(format!("{user} loads it, and it is no shared library"));
                return Err(self.package.blame(&file, error.help("copy the library there again")));
            };
            // The loader passes over a library for another processor.
            if (binary.format, binary.machine) == (asker.format, asker.machine) {
                let known = process.members.iter().position(|one| one.file.path == file.path);
                link.member = Some(known.unwrap_or(process.members.len()));
                link.file = Some(file.clone());
                if known.is_none() {
                    self.add(process, file, binary, Some(from));
                }
                break;
            }
        }
        Ok(link)
    }

    /// The files that the loader would try, in order.
    fn candidates(&self, asker: &Member, link: &Link) -> Vec<File> {
        let Needed { name, when } = &link.needed;
        let format = asker.binary.format;
        if name.contains(['/', '\\']) {
            let origin = self.package.origin(&asker.file, asker.binary.is_executable);
            return Vec::from_iter(
                from_origin(name, &origin).and_then(|p| self.package.file_at(&p)),
            );
        }
        // A program that opens a library by a name with no version tries the versions itself.
        let any_version =
            link.nvidia.as_ref().filter(|n| *when != When::Start && n.version.is_none());
        let is_it = |other: &String| {
            let is_a_version = |wanted: &LibraryName| {
                let other = LibraryName::parse(other, format);
                other.is_some_and(|other| other.stem == wanted.stem && !other.is_renamed)
            };
            format.is_same_name(other, name) || any_version.is_some_and(is_a_version)
        };
        let in_folder = |folder: &PathBuf| {
            if format == Format::Elf && any_version.is_none() {
                return self.package.file_at(&folder.join(name));
            }
            let found = self.package.names_in(folder).into_iter().find(is_it)?;
            self.package.file_at(&folder.join(found))
        };
        asker.search.folders.iter().filter_map(in_folder).collect()
    }
}

/// What a path that starts with `$ORIGIN` means. `None` for any other, or one with more variables.
fn from_origin(path: &str, origin: &Path) -> Option<PathBuf> {
    let rest = path.strip_prefix("$ORIGIN").or_else(|| path.strip_prefix("${ORIGIN}"))?;
    let is_plain = (rest.is_empty() || rest.starts_with('/')) && !rest.contains('$');
    is_plain.then(|| origin.join(rest.trim_start_matches('/')))
}
