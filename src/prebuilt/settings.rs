//! The settings and variables that decide a group's bytes, as text.
//!
//! Stored records hold this text, so it must never change for settings that mean the same.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::package::Package;
use super::paths::{Portable, Spelling};
use super::private::{Published, hidden};
use crate::error::Result;
use crate::settings::includes::group_include_dirs_if;
use crate::settings::pinned::Pinned;
use crate::settings::variables::expand;
use crate::settings::{Group, GroupKeys, Output, PackageKeys, Typed};
use crate::sys::env::Env;
use crate::toolkit::grammar::split_words;

/// Each key or variable that is set, with its values.
pub(super) type SettingsText = BTreeMap<String, Vec<String>>;

/// The variables with which a user asks nvcc or its tools for other code.
pub(super) const VARIABLES: [&str; 12] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "PTXAS_FLAGS",
    "CUDAFE_FLAGS",
    "NVVM_FLAGS",
    "OCG_FLAGS",
    "NVLINK_FLAGS",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "NV_NVVM_VERSION",
    "LIBNVVM_NVVM_VERSION",
    "GPU_BUILD_LINEINFO",
];

/// The keys whose values are no secret, whoever set them.
const PUBLIC_KEYS: [&str; 9] = [
    "sources",
    "include",
    "output",
    "archs",
    "package archs",
    "min-arch",
    "min-driver",
    "compress",
    "lazy-libs",
];

/// How settings become text.
#[derive(Clone, Copy)]
pub(super) struct Style<'a> {
    pub portable: &'a Portable,
    pub spelling: Spelling,
    /// The folders that were searched when the record was made.
    pub searched: &'a BTreeSet<String>,
}

pub(super) fn describe(
    package: &Package<'_>,
    group: &Group,
    style: Style<'_>,
) -> Result<SettingsText> {
    let Package { root, env, .. } = *package;
    let portable = style.portable;
    let mut all = of_keys(&group.keys, package, style)?;
    all.extend(of_package(package.keys));
    let mut set = |key: &str, values: Vec<String>| all.insert(key.to_owned(), values);
    set(
        "sources",
        group.sources.iter().map(|source| portable.name_or_path(&source.path)).collect(),
    );
    for name in VARIABLES {
        set(name, variable(name, env)?);
    }
    for variable in group.keys.headers.keys().map(|name| Pinned::variable(name)) {
        set(&variable, texts(&env.get(&variable)));
    }
    for (source, own) in group.sources.iter().zip(group.keys_by_source(root, env)?) {
        let Some(keys) = own else { continue };
        let file = portable.name_or_path(&source.path);
        for (key, values) in of_keys(&keys, package, style)? {
            if all.get(&key) != Some(&values) {
                all.insert(format!("{key} of {file}"), values);
            }
        }
    }
    all.retain(|_, values| !values.is_empty());
    Ok(all)
}

/// `settings` with a hash for each value that a variable or the build script may have supplied.
pub(super) fn for_publication(
    mut settings: SettingsText,
    package: &Package<'_>,
    group: &Group,
) -> SettingsText {
    let published = Published::new(package, group);
    for (_, values) in settings.iter_mut().filter(|(key, _)| !PUBLIC_KEYS.contains(&key.as_str())) {
        for value in values.iter_mut().filter(|value| *value != "true" && !published.has(value)) {
            *value = hidden(value);
        }
    }
    settings
}

/// A record's values of `key` in today's spelling. Format 1 has numbers as they were written.
pub(super) fn respelled(key: &str, stored: Option<&Vec<String>>) -> Vec<String> {
    let values = stored.into_iter().flatten();
    values.map(|text| if key == "families" { by_value(text) } else { text.clone() }).collect()
}

/// A family's text with each number in one spelling, since `cargo package` turns `0xff` into `255`.
fn by_value(family: &str) -> String {
    let (lists, memory) = family.rsplit_once(" shared-memory ").unwrap_or((family, ""));
    let mut text = String::new();
    for piece in lists.split_inclusive(['[', ';', ']']) {
        let value = piece.trim_end_matches([';', ']']).trim();
        text += &number(value).map_or(piece.into(), |number| piece.replacen(value, &number, 1));
    }
    if lists.len() < family.len() {
        text += &format!(" shared-memory {}", number(memory).as_deref().unwrap_or(memory));
    }
    text
}

/// `None` unless all of `text` is one literal, in C++.
fn number(text: &str) -> Option<String> {
    let text = text.replace('_', "");
    let unsigned = text.trim_start_matches(['+', '-']);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let (digits, radix) = match unsigned.as_bytes() {
        [b'0', b'x', ..] => (&unsigned[2..], 16),
        [b'0', b'b', ..] => (&unsigned[2..], 2),
        [b'0', ..] => (unsigned, 8),
        [b'1'..=b'9', ..] => (unsigned, 10),
        _ => return None,
    };
    if text.len() - unsigned.len() > 1 || digits.starts_with(['+', '-']) {
        return None;
    }
    match i128::from_str_radix(digits, radix) {
        Ok(value) => Some((sign * value).to_string()),
        Err(_) if text.contains(['.', 'e', 'E']) => {
            Some(format!("{:?}", text.parse::<f64>().ok()?))
        }
        Err(_) => None,
    }
}

/// The macros and conditions that the settings add to the sources, as the preprocessor would have them.
pub(super) fn as_directives(package: &Package<'_>, group: &Group) -> String {
    let env = package.env;
    let mut text = String::new();
    let mut macros = Vec::from_iter(VARIABLES.iter().filter_map(|name| env.get(name)));
    for keys in group.keys.files.0.iter().map(|(_, keys)| keys).chain([&group.keys]) {
        let lists = [&keys.defines, &keys.flags, &keys.host_flags].into_iter();
        let written = lists.chain(keys.arch_defines.0.iter().map(|(_, list)| list));
        macros.extend(written.flat_map(|list| list.iter()).filter_map(|it| expand(it, env).ok()));
        for (range, _) in &keys.arch_defines.0 {
            text += &format!("#if {}\n", range.condition("__CUDA_ARCH__"));
        }
    }
    // What is no macro, such as `-O3`, does no harm as one.
    for item in &macros {
        for define in item.replace("--define-macro=", "-D").split("-D") {
            text += &format!("#define {}\n", define.replacen('=', " ", 1));
        }
    }
    text
}

#[deny(unused_variables, reason = "a key that is named must be recorded")]
fn of_package(keys: &PackageKeys) -> SettingsText {
    // Every key is named, so that a new one does not compile until someone has decided about it.
    let PackageKeys {
        archs,
        // It limits how images are compressed.
        min_driver,
        // Each group has its own record.
        kernels: _,
        // These say which of the stored files a build takes, and where they lie.
        dev_archs: _,
        toolkit: _,
        prebuilt: _,
        prebuilt_platforms: _,
        prebuilt_any_platform: _,
        prebuilt_url: _,
        // These are checked, or applied to the stored files, in every build.
        require: _,
        max_size: _,
        export_include: _,
        link_section: _,
        keep_unused: _,
    } = keys;
    [("package archs".into(), texts(archs)), ("min-driver".into(), texts(min_driver))].into()
}

#[deny(unused_variables, reason = "a key that is named must be recorded")]
fn of_keys(keys: &GroupKeys, package: &Package<'_>, style: Style<'_>) -> Result<SettingsText> {
    let portable = style.portable;
    // Every key is named, so that a new one does not compile until someone has decided about it.
    let GroupKeys {
        output,
        archs,
        min_arch,
        headers,
        defines,
        arch_defines,
        flags,
        host_flags,
        rdc,
        lto,
        lineinfo,
        device_debug,
        compress,
        split_compile,
        typed,
        constants,
        families,
        suffixes,
        types,
        bind,
        opaque,
        incremental,
        // The record has their functions.
        lazy_libs,
        // The files and folders that these give are recorded instead.
        sources: _,
        exclude: _,
        files: _,
        include: _,
        optional_include: _,
        // These decide whether it is built, checked or linked, or apply only to debug builds.
        min_toolkit: _,
        toolkit_components: _,
        features: _,
        fallback_for: _,
        check_ptx: _,
        cudart: _,
        libs: _,
        fast_compile: _,
    } = keys;
    let expanded = |text: &String| expand(text, package.env).unwrap_or_else(|_| text.clone());
    let flag = |flag: String| {
        let include = ["-I", "-isystem=", "--include-path="]
            .iter()
            .find_map(|option| Some((option, flag.strip_prefix(option)?)));
        // The first records have `-I.` for a `-I` whose folder is the next item.
        let include =
            include.filter(|(_, path)| !path.is_empty() || style.spelling == Spelling::First);
        include.map_or(flag.clone(), |(option, path)| {
            format!("{option}{}", portable.name_or_path(path.as_ref()))
        })
    };
    let on = |switch: &Option<bool>| texts(&switch.filter(|on| *on));
    let by_arch = arch_defines.0.iter().flat_map(|(range, list)| {
        list.iter().map(|define| format!("{}: {}", range.condition("arch"), expanded(define)))
    });
    let spelt = |words: Vec<String>| match style.spelling {
        Spelling::First => words,
        _ => super::flags::portable(words, portable),
    };
    // Cargo and git drop an empty folder. If it held a header, the list of files shows that.
    let exists = |folder: &Path| {
        let is_dropped = |name: String| {
            style.spelling > Spelling::First
                && !name.starts_with("${")
                && style.searched.contains(&name)
        };
        package.root.join(folder).is_dir() || portable.name(folder).is_some_and(is_dropped)
    };
    let include = group_include_dirs_if(keys, package.root, package.env, &exists)?;
    let entries = [
        ("output", texts(&output.or(Some(Output::Fatbin)))),
        ("archs", texts(archs)),
        ("min-arch", texts(min_arch)),
        ("include", include.iter().map(|folder| portable.name_or_path(folder)).collect()),
        ("headers", headers.iter().map(|(name, pinned)| format!("{name} {pinned}")).collect()),
        ("defines", defines.iter().map(expanded).collect()),
        ("arch-defines", by_arch.collect()),
        ("flags", spelt(flags.iter().map(expanded).map(flag).collect())),
        ("host-flags", spelt(host_flags.iter().map(expanded).collect())),
        ("rdc", on(rdc)),
        ("lto", on(lto)),
        ("incremental", on(&incremental.map(|mode| mode.applies(false)))),
        ("lineinfo", on(lineinfo)),
        ("device-debug", on(device_debug)),
        ("compress", texts(compress)),
        ("typed", on(&typed.map(|mode| mode != Typed::Off))),
        ("constants", constants.to_vec()),
        (
            "families",
            families
                .iter()
                .map(|(name, one)| by_value(&format!("{name} {}", one.recorded())))
                .collect(),
        ),
        ("suffixes", suffixes.iter().map(|(suffix, cpp)| format!("{suffix} {cpp}")).collect()),
        // The Rust side of each is not stored.
        ("types", types.keys().cloned().collect()),
        ("bind", bind.to_vec()),
        ("opaque", opaque.to_vec()),
        ("lazy-libs", lazy_libs.to_vec()),
        ("split-compile", texts(&split_compile.as_ref().map(|threads| threads.0))),
    ];
    Ok(entries.into_iter().map(|(key, values)| (key.to_owned(), values)).collect())
}

fn texts(value: &Option<impl ToString>) -> Vec<String> {
    value.iter().map(ToString::to_string).collect()
}

/// A variable's words, without those that only choose the host compiler, as conda's do.
fn variable(name: &str, env: &Env) -> Result<Vec<String>> {
    if name == "GPU_BUILD_LINEINFO" {
        return Ok(texts(&env.switch(name)?.then_some(1)));
    }
    let mut words = split_words(&env.get(name).unwrap_or_default()).into_iter();
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        let option = word.trim_start_matches('-').split('=').next().unwrap_or_default();
        match option {
            // Its value is the next word.
            "ccbin" | "compiler-bindir" if !word.contains('=') => {
                words.next();
            }
            "ccbin" | "compiler-bindir" | "allow-unsupported-compiler" => {}
            _ => kept.push(word),
        }
    }
    Ok(kept)
}
