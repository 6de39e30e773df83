//! Restates what a variant and its groups depend on, for a reader that knows no setting.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gpu_build_prebuilt::shared;

use super::format::{GroupInputs, Variables, Variant};
use crate::error::{Error, IoContext, Result};
use crate::prebuilt::package::Package;
use crate::prebuilt::paths::{Portable, Spelling};
use crate::prebuilt::private::SEARCH_VARIABLES;
use crate::prebuilt::record::{Record, SUFFIX};
use crate::prebuilt::settings::{self, Style};
use crate::settings::pinned::Pinned;
use crate::settings::{Group, includes};
use crate::sys::env::Env;
use crate::toolkit::discover;

/// One Rust target for each processor and system that CUDA runs on.
const PLATFORMS: [&str; 4] = [
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "x86_64-pc-windows-msvc",
    "aarch64-pc-windows-msvc",
];

/// Adds the sources and the exported folders of `groups`. The script may have `listed` more folders.
pub(crate) fn add_sources(
    variant: &mut Variant,
    package: &Package<'_>,
    groups: &[Group],
    listed: &[PathBuf],
) -> Result<()> {
    let paths = groups.iter().flat_map(|group| &group.sources).map(|source| &source.path);
    let extensions = paths.filter_map(|path| Some(path.extension()?.to_str()?.to_lowercase()));
    variant.source_extensions = extensions.chain(["cu".to_owned()]).collect();
    let extensions = Vec::from_iter(variant.source_extensions.iter().map(String::as_str));
    for group in groups {
        let names = Names::new(package, group);
        for source in group.sources.iter().filter(|source| source.path.is_relative()) {
            let name = names.of(&source.path)?;
            variant.sources.extend((!name.starts_with("${")).then_some(name));
        }
        for folder in group.folders.iter().chain(listed) {
            let files = shared::possible_sources(&package.root.join(folder), &extensions);
            let hashes = files.iter().map(|name| shared::hash(name.as_bytes())).collect();
            variant.source_folders.insert(names.of(folder)?, hashes);
        }
    }
    let exported = package.keys.export_include.iter();
    for folder in includes::include_dirs(exported, package.root, package.env)? {
        variant.export_include.push(Names::new(package, &groups[0]).of(&folder)?);
    }
    Ok(())
}

/// Adds the build script's `files`, and the `variables` that it may read.
pub(crate) fn add_script(
    variant: &mut Variant,
    package: &Package<'_>,
    files: &[PathBuf],
    variables: &BTreeSet<String>,
) -> Result<()> {
    for file in files {
        let inside = file.strip_prefix(package.root).map_err(|_| outside(file))?;
        let name = inside.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        variant.script.insert(name, hash_file(file)?);
    }
    variant.variables.extend(as_they_are(variables.iter().cloned(), package.env));
    Ok(())
}

/// The values of `GPU_BUILD_TOOLKIT` that admit all of `records`, as far as people write them.
pub(crate) fn toolkit_variable(records: &[&Record]) -> Variables {
    let name = "GPU_BUILD_TOOLKIT";
    let versions = BTreeSet::from_iter(records.iter().map(|record| record.toolkit.version()));
    let mut accepted = BTreeSet::from([String::new()]);
    for version @ semver::Version { major, minor, .. } in &versions {
        for number in [major.to_string(), format!("{major}.{minor}"), version.to_string()] {
            for text in ["", "~", "=", ">="].map(|operator| format!("{operator}{number}")) {
                let wanted = discover::parse_requirement(&text);
                if wanted.is_ok_and(|wanted| versions.iter().all(|it| wanted.matches(it))) {
                    accepted.insert(shared::hash_variable(name, Some(&text)));
                }
            }
        }
    }
    Variables::from([(name.to_owned(), accepted)])
}

/// `record` is the group's, and current.
pub(crate) fn of_group(
    package: &Package<'_>,
    group: &Group,
    record: &Record,
) -> Result<GroupInputs> {
    let Package { root, env, .. } = *package;
    let fingerprint = &record.fingerprint;
    if let Some(name) = fingerprint.variables().find(|it| SEARCH_VARIABLES.contains(&it.as_str())) {
        let message = format!("an #include finds a file through {name}, which users will not have");
        return Err(Error::config(message).help("unset it, and name the folder in `include`"));
    }
    let names = Names::new(package, group);
    let mut inputs = GroupInputs {
        stored: stored_files(package, record)?,
        names: fingerprint.names.clone(),
        any_name: fingerprint.any_name,
        system_headers: system_headers(record, env),
        platforms: platforms(package, group, record),
        ..GroupInputs::default()
    };
    for (name, hash) in &fingerprint.files {
        let path = names.portable.path(name);
        if hash.is_some() {
            inputs.inputs.insert(names.of(&path)?, hash_file(&path)?);
        } else {
            inputs.absent.insert(names.of(&path)?);
        }
    }
    for name in &fingerprint.present {
        inputs.present.insert(names.of(&names.portable.path(name))?);
    }
    for folder in fingerprint.folders.iter().map(|name| names.portable.path(name)) {
        match names.of(&folder) {
            Ok(name) => _ = inputs.folders.insert(name),
            Err(_) if is_authors_own(&folder, env) => {}
            Err(error) => return Err(error),
        }
    }

    for folder in includes::optional_dirs(&group.keys, root, env)? {
        if !root.join(&folder).exists() {
            inputs.absent.insert(names.of(&folder)?);
        }
    }
    for folder in includes::group_include_dirs(&group.keys, root, env)? {
        // Cargo and git drop an empty folder of the package, and gpu-build allows for that.
        let name = names.of(&folder)?;
        if name.starts_with("${") || !fingerprint.folders.contains(&name) {
            inputs.required.insert(name);
        }
    }
    add_variables(&mut inputs, package, group, &names.portable, &fingerprint.folders)?;
    Ok(inputs)
}

/// Whether `folder` was searched only because of this machine's variables. Users do not search it.
fn is_authors_own(folder: &Path, env: &Env) -> bool {
    let mut values =
        SEARCH_VARIABLES.iter().chain(&["CXXFLAGS", "CPPFLAGS"]).filter_map(|it| env.get(it));
    values.any(|value| value.contains(&*folder.to_string_lossy()))
}

fn stored_files(package: &Package<'_>, record: &Record) -> Result<BTreeMap<String, String>> {
    let folder = package.folder()?.unwrap_or_default();
    let own = record.file_names().map(|file| format!("{}/{file}", record.name));
    let mut hashes = BTreeMap::new();
    for name in own.chain([format!("{}{SUFFIX}", record.name)]) {
        let path = folder.join(&name);
        hashes.insert(name, shared::hash(&std::fs::read(&path).cannot("read", &path)?));
    }
    Ok(hashes)
}

/// A variable may have another value if it only says where files are. If its text is still in the
/// settings once paths are made portable, it reaches the code.
fn add_variables(
    inputs: &mut GroupInputs,
    package: &Package<'_>,
    group: &Group,
    portable: &Portable,
    searched: &BTreeSet<String>,
) -> Result<()> {
    let env = package.env;
    let style = Style { portable, spelling: Spelling::Current, searched };
    let described = settings::describe(package, group, style)?;
    let reaches_code = |folder: &PathBuf| {
        described.values().flatten().any(|text| text.contains(&*folder.to_string_lossy()))
    };
    let mut by_value = Vec::from(settings::VARIABLES.map(String::from));
    by_value.extend(group.keys.headers.keys().map(|name| Pinned::variable(name)));
    // Every key is searched, so that a new one cannot be forgotten.
    let keys = format!("{:?}", group.keys);
    for name in keys.split("${").skip(1).filter_map(|rest| rest.split([':', '}']).next()) {
        let folders = env.paths(name);
        let is_start = |folder: &PathBuf| portable.starts_at(folder);
        if !folders.is_empty() && folders.iter().all(|it| is_start(it) && !reaches_code(it)) {
            inputs.folder_variables.insert(name.to_owned(), folders.len());
        } else {
            by_value.push(name.to_owned());
        }
    }
    inputs.variables = as_they_are(by_value.into_iter(), env);
    Ok(())
}

fn as_they_are(names: impl Iterator<Item = String>, env: &Env) -> Variables {
    let hashes = |name: &str| [shared::hash_variable(name, env.get(name).as_deref())].into();
    names.map(|name| (name.clone(), hashes(&name))).collect()
}

/// The record is current, so each version that this machine has will do.
fn system_headers(record: &Record, env: &Env) -> BTreeMap<String, BTreeSet<String>> {
    let present = record.fingerprint.system_headers.present(env);
    let versions = |name: &String| {
        let copies = present.iter().filter(|file| file.ends_with(name));
        (name.clone(), copies.filter_map(|file| hash_file(file).ok()).collect())
    };
    record.fingerprint.system_headers.names().map(versions).collect()
}

fn platforms(package: &Package<'_>, group: &Group, record: &Record) -> Option<Vec<String>> {
    let conditions = record.conditions_for(package, group);
    if conditions.platform_macros.is_empty() || package.keys.prebuilt_any_platform == Some(true) {
        return None;
    }
    let served = PLATFORMS.iter().filter(|triple| conditions.platform_conflict(triple).is_none());
    Some(served.map(|triple| triple.to_string()).collect())
}

fn hash_file(path: &Path) -> Result<String> {
    Ok(shared::hash_text(&std::fs::read(path).cannot("read", path)?))
}

/// Gives paths the names that they have in the index.
struct Names {
    portable: Portable,
    manifest: String,
}

impl Names {
    fn new(package: &Package<'_>, group: &Group) -> Self {
        let manifest = std::fs::read_to_string(package.root.join("Cargo.toml")).unwrap_or_default();
        Self { portable: Portable::new(package, group, Spelling::Current), manifest }
    }

    /// A path outside the package and the variables' folders is private, unless the manifest has it.
    fn of(&self, path: &Path) -> Result<String> {
        let is_published = |folder: &Path| {
            self.manifest.match_indices(&*folder.to_string_lossy()).any(|(at, text)| {
                let (before, after) = (&self.manifest[..at], &self.manifest[at + text.len()..]);
                let is_edge = |c: char| "\"' ,=".contains(c);
                (before.ends_with(is_edge) || before.ends_with("-I"))
                    && (after.starts_with(is_edge) || after.starts_with("/*"))
            })
        };
        let mut folders = path.ancestors().filter(|folder| folder.parent().is_some());
        let published = || folders.any(is_published).then(|| path.display().to_string());
        self.portable.name(path).or_else(published).ok_or_else(|| outside(path))
    }
}

fn outside(path: &Path) -> Error {
    Error::config(format!(
        "{} is outside the package, where gpu-build-prebuilt could not check it",
        path.display()
    ))
    .help("move it into the package, or reach it through a variable, as in `${DEP_NAME_INCLUDE}`")
}
