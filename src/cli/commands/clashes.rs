//! Finds functions that two crates of one program define. The linker silently takes one of them,
//! and no build script can see that, since each knows only its own crate.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use cargo_metadata::{DependencyKind, Metadata, PackageId};
use object::read::archive::ArchiveFile;

use super::cargo;
use crate::cli::unpack::demangle;
use crate::pipeline::symbols;
use crate::sys::text::join;

/// The static libraries that each package built.
pub type Libraries<'a> = BTreeMap<&'a PackageId, Vec<PathBuf>>;

/// A warning for each two packages that clash. `flags` are those of `cargo build`.
pub fn warnings(libraries: &Libraries<'_>, flags: &[OsString]) -> Vec<String> {
    if libraries.len() < 2 {
        return Vec::new();
    }
    let exports = Vec::from_iter(libraries.iter().map(|(&id, files)| (id, exported(files))));
    let mut clashes = Vec::new();
    for (index, (first, own)) in exports.iter().enumerate() {
        for (second, other) in &exports[index + 1..] {
            let shared = Vec::from_iter(own.intersection(other));
            if !shared.is_empty() {
                clashes.push((*first, *second, shared));
            }
        }
    }
    if clashes.is_empty() {
        return Vec::new();
    }
    // Without the graph, any two may be in one program.
    let graph = cargo::graph_of_build(flags).ok();
    let mut warnings = Vec::new();
    for (first, second, symbols) in clashes {
        if graph.as_ref().is_some_and(|graph| !are_linked_together(graph, first, second)) {
            continue;
        }
        let name = |id: &PackageId| {
            let mut packages = graph.iter().flat_map(|graph| &graph.packages);
            let package = packages.find(|package| package.id == *id);
            package
                .map_or(id.to_string(), |package| format!("{} {}", package.name, package.version))
        };
        let shown =
            join(symbols.iter().take(3).map(|symbol| format!("`{}`", demangle(symbol))), ", ");
        let more = if symbols.len() > 3 { " and more" } else { "" };
        warnings.push(format!(
            "the crates {} and {} both define {shown}{more}; a program that uses both gets one \
             definition for the two. Rename one, or make it `static`",
            name(first),
            name(second)
        ));
    }
    warnings
}

fn exported(libraries: &[PathBuf]) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for bytes in libraries.iter().flat_map(std::fs::read) {
        let Ok(archive) = ArchiveFile::parse(&*bytes) else { continue };
        for object in archive.members().flatten().flat_map(|member| member.data(&*bytes)) {
            all.extend(symbols::exported(object));
        }
    }
    all
}

/// Whether some member of the workspace links both packages.
fn are_linked_together(graph: &Metadata, first: &PackageId, second: &PackageId) -> bool {
    let Some(resolve) = &graph.resolve else { return true };
    let nodes = BTreeMap::from_iter(resolve.nodes.iter().map(|node| (&node.id, node)));
    graph.workspace_members.iter().any(|member| {
        let mut linked = BTreeSet::from([member]);
        let mut unvisited = vec![member];
        while let Some(id) = unvisited.pop() {
            // The member's tests and examples link its development dependencies too.
            let is_linked = |kind: DependencyKind| {
                kind == DependencyKind::Normal
                    || (kind == DependencyKind::Development && id == member)
            };
            for dependency in nodes.get(id).iter().flat_map(|node| &node.deps) {
                let counts = dependency.dep_kinds.iter().any(|how| is_linked(how.kind));
                if counts && linked.insert(&dependency.pkg) {
                    unvisited.push(&dependency.pkg);
                }
            }
        }
        linked.contains(first) && linked.contains(second)
    })
}
