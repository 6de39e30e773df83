//! Warns of a dependency that only CUDA code calls. rustc links no crate that Rust code never names,
//! and the linker's error would say nothing of that.
//!
//! Cargo does not tell a script what its dependencies link. So this reads what their scripts printed,
//! which Cargo keeps in `build/PACKAGE-HASH/output`. With another layout there is just no warning.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::cargo::Script;
use super::watch::Watch;
use crate::host_object::shared_library::SharedLibrary;
use crate::host_object::{archive, split_owner};
use crate::plan::link::{self, Library, Search};
use crate::plan::system_libraries::OPENMP_RUNTIMES;
use crate::settings::manifest::{self, Dependency};
use crate::sys::files::{children, file_name};

/// `undefined` are the symbols that the package's static libraries take from elsewhere, and `own`
/// the libraries that it names itself.
pub(super) fn warnings(
    script: &Script,
    undefined: &BTreeSet<String>,
    own: &[String],
    places: &Search<'_>,
    watch: &mut Watch,
) -> Vec<String> {
    let manifest = fs::read_to_string(script.root.join("Cargo.toml")).unwrap_or_default();
    let builds = script.out_dir.ancestors().nth(2).map(children).unwrap_or_default();
    let mut rust = None;
    let mut warnings = Vec::new();
    for Dependency { name, package } in manifest::dependencies(&manifest) {
        let Some(output) = last_output(&package, &builds) else { continue };
        let rust: &RustCode = rust.get_or_insert_with(|| RustCode::read(&script.root));
        if rust.files.is_empty() || rust.names(&name) {
            continue;
        }
        let mut defined =
            libraries(&output, own, places).into_iter().flat_map(|file| exports(&file));
        if let Some(symbol) = defined.find(|symbol| undefined.contains(split_owner(symbol).0)) {
            warnings.push(format!(
                "the C++ code uses `{}` of the dependency `{name}`, but Rust links only the crates \
                 that its own code names; add `extern crate {name} as _;` to lib.rs or main.rs",
                split_owner(&symbol).0
            ));
            // Cargo repeats a warning until the script runs again.
            watch.expect(rust.files.iter().cloned());
        }
    }
    warnings
}

/// What the script of `package` printed when it last ran, if it links something.
fn last_output(package: &str, builds: &[PathBuf]) -> Option<String> {
    let is_own = |folder: &&PathBuf| {
        file_name(folder).rsplit_once('-').is_some_and(|(name, _hash)| name == package)
    };
    let outputs = builds.iter().filter(is_own).map(|folder| folder.join("output"));
    let last = outputs.max_by_key(|file| file.metadata().and_then(|file| file.modified()).ok())?;
    fs::read_to_string(last).ok().filter(|output| output.contains("rustc-link-lib="))
}

/// The files of the libraries that a script's `output` links, and that the package would not.
fn libraries(output: &str, own: &[String], places: &Search<'_>) -> Vec<PathBuf> {
    let values = |key: &'static str| {
        let lines = output.lines().filter_map(|line| line.strip_prefix("cargo:"));
        let values = lines.filter_map(move |line| line.trim_start_matches(':').strip_prefix(key));
        // A kind may come first, as in `static=NAME`.
        values.map(|value| value.split_once('=').map_or(value, |(_kind, rest)| rest))
    };
    let folders = Vec::from_iter(values("rustc-link-search=").map(PathBuf::from));
    let file = |name: &str| match link::locate(name, &folders, places.platform.is_msvc()) {
        Some(Library::Shared(file)) => Some(file),
        Some(Library::Named { folder, .. }) => {
            Some(folder.join(link::archive_name(name, places.platform)))
        }
        _ => link::known_to_linker(name, places),
    };
    let is_linked_anyway = |name: &str| {
        let always = ["c", "m", "cudart", "cudart_static", "cudadevrt"];
        let known = [&always[..], &link::SYSTEM_LIBRARIES, &OPENMP_RUNTIMES].concat();
        known.contains(&name) || own.iter().any(|own| own == name)
    };
    values("rustc-link-lib=").filter(|name| !is_linked_anyway(name)).filter_map(file).collect()
}

fn exports(library: &Path) -> Vec<String> {
    match SharedLibrary::read(library) {
        Ok(shared) => shared.exports.into_iter().map(|export| export.name).collect(),
        Err(_) => archive::index(&fs::read(library).unwrap_or_default()).unwrap_or_default(),
    }
}

/// The package's `src` folder.
struct RustCode {
    files: Vec<PathBuf>,
    /// Without its line comments.
    text: String,
}

impl RustCode {
    fn read(root: &Path) -> Self {
        let entries = walkdir::WalkDir::new(root.join("src")).into_iter().flatten();
        let mut files = Vec::from_iter(entries.map(walkdir::DirEntry::into_path));
        files.retain(|file| file.extension().is_some_and(|ending| ending == "rs"));
        let mut text = String::new();
        for file in &files {
            for line in fs::read_to_string(file).unwrap_or_default().lines() {
                text += line.split_once("//").map_or(line, |(code, _)| code);
                text.push('\n');
            }
        }
        Self { files, text }
    }

    fn names(&self, name: &str) -> bool {
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        self.text.match_indices(name).any(|(at, _)| {
            let (before, after) = (&self.text[..at], &self.text[at + name.len()..]);
            let is_imported =
                ["use", "crate", "::"].iter().any(|it| before.trim_end().ends_with(it));
            !before.ends_with(is_in_word)
                && !after.starts_with(is_in_word)
                && (is_imported || after.starts_with("::") || after.starts_with(" as "))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crate_is_named_by_a_path_or_an_import() {
        for (text, is_named) in [
            ("extern crate base;", true),
            ("use {base as _, other};", true),
            ("fn f() { base::g() }", true),
            ("fn base() { database::g(); base_2::g() }", false),
        ] {
            assert_eq!(RustCode { files: Vec::new(), text: text.into() }.names("base"), is_named);
        }
    }
}
