//! Whether an archive's host code suits the flags, and the C and C++ libraries, of this build.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Mutex;

use crate::plan::link::SYSTEM_LIBRARIES;
use crate::prebuilt::Recipient;
use crate::prebuilt::record::StoredLibrary;
use crate::prebuilt::toolset::Toolset;
use crate::sys::env::Env;
use crate::sys::files::{Scratch, write_if_changed};
use crate::sys::platform::Platform;
use crate::sys::process::ask;
use crate::sys::sync::Locked;
use crate::sys::text::join;
use crate::toolkit::host;

/// The starts of flags that change only speed, diagnostics or hardening, or that we never pass on.
const NEUTRAL_FLAGS: [&str; 18] = [
    "-O",
    "-g",
    "-W",
    "-pipe",
    "-pedantic",
    "-std=",
    "-mtune=",
    "-flto",
    "-fPIC",
    "-fstack-",
    "-ffunction-sections",
    "-fdata-sections",
    "-ffile-prefix-map=",
    "-fdebug-prefix-map=",
    "-fno-omit-frame-pointer",
    "/O",
    "/W",
    "/std:",
];

/// A build asks several times, and a link takes a moment.
static TRIALS: Mutex<BTreeMap<String, Result<(), String>>> = Mutex::new(BTreeMap::new());

/// The words of `CXXFLAGS` and its variants that could change what host code does.
pub(crate) fn host_flags(target: &Platform, host: &Platform, env: &Env) -> Vec<String> {
    let triple = &target.triple;
    let kind = if *triple == host.triple { "HOST" } else { "TARGET" };
    let variables = [
        "CXXFLAGS".to_owned(),
        format!("{kind}_CXXFLAGS"),
        format!("CXXFLAGS_{}", triple.replace('-', "_")),
        format!("CXXFLAGS_{triple}"),
    ];
    let mut flags = Vec::new();
    for value in variables.iter().filter_map(|name| env.get(name)) {
        for word in value.split_whitespace() {
            // `-Wp,` carries flags for the preprocessor.
            let is_neutral = NEUTRAL_FLAGS.iter().any(|start| word.starts_with(start))
                && !word.starts_with("-Wp,");
            if !is_neutral {
                flags.push(word.to_owned());
            }
        }
    }
    flags
}

/// `Err` says why the library does not suit.
pub(super) fn check(library: &StoredLibrary, recipient: &Recipient<'_>) -> Result<(), String> {
    let Recipient { target, host, env, .. } = *recipient;
    let flags = host_flags(target, host, env);
    if flags != library.host_flags {
        return Err(format!(
            "CXXFLAGS has `{}`, and it was compiled with `{}`",
            flags.join(" "),
            library.host_flags.join(" ")
        ));
    }
    if !target.is_msvc() {
        return try_link(&library.needs, target, env);
    }
    // Microsoft promises that objects link with their own toolset and every later one. A trial
    // would prove less, since each object names its own default libraries.
    let compiler = host::cc(target, env).try_get_compiler().ok();
    let compiler = compiler.and_then(|tool| env.program(tool.path()));
    check_toolset(library.toolset, compiler.and_then(|path| Toolset::of(&path)))
}

pub(super) fn check_toolset(made: Option<Toolset>, here: Option<Toolset>) -> Result<(), String> {
    match made.zip(here) {
        Some((made, here)) if here < made => Err(format!(
            "it was compiled by MSVC {made}, and the older {here} here cannot link that"
        )),
        _ => Ok(()),
    }
}

/// Links a program that refers to each of `symbols`. rustc does it, since only rustc knows the
/// linker and the flags of the real link.
fn try_link(symbols: &BTreeSet<String>, target: &Platform, env: &Env) -> Result<(), String> {
    let mut rustc = Command::new(env.untracked("RUSTC").unwrap_or("rustc".as_ref()));
    rustc.args(["--edition=2021", "--cap-lints=allow", "--target", &target.triple]);
    if let Some(linker) = env.get("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if let Some(flags) = env.untracked_text("CARGO_ENCODED_RUSTFLAGS") {
        rustc.args(flags.split('\x1f'));
    }
    rustc.args(SYSTEM_LIBRARIES.map(|name| format!("-l{name}")));
    let source = program(symbols);
    let mut trials = TRIALS.locked();
    let trial = trials.entry(format!("{rustc:?} {source}"));
    trial.or_insert_with(|| link(rustc, &source, env)).clone()
}

fn program(symbols: &BTreeSet<String>) -> String {
    let mut declarations = String::new();
    let mut uses = String::new();
    for (index, symbol) in symbols.iter().enumerate() {
        declarations += &format!("#[link_name = {symbol:?}] fn symbol_{index}();\n");
        uses += &format!("std::hint::black_box(symbol_{index} as *const ());\n");
    }
    format!("extern \"C\" {{\n{declarations}}}\nfn main() {{\n{uses}}}\n")
}

fn link(mut rustc: Command, source: &str, env: &Env) -> Result<(), String> {
    let parent = env.untracked("OUT_DIR").map_or_else(|| env.temp_dir(), Into::into);
    let scratch = Scratch::new(&parent).map_err(|error| error.message)?;
    let file = scratch.path().join("trial.rs");
    write_if_changed(&file, source).map_err(|error| error.message)?;
    let Err(said) = ask(rustc.arg(&file).arg("--out-dir").arg(scratch.path())) else {
        return Ok(());
    };
    let missing = missing_symbols(&said);
    if !missing.is_empty() {
        return Err(format!(
            "it needs {}, which this system's C and C++ libraries lack",
            join(missing, ", ")
        ));
    }
    let is_cause = |line: &&str| line.contains("cannot find") || line.contains("unable to find");
    let cause = said.lines().find(is_cause).or(said.lines().next()).unwrap_or_default();
    Err(format!("a trial link with the C++ library failed: {}", cause.trim()))
}

/// The names in the complaints of GNU ld, gold, lld and mold.
fn missing_symbols(log: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for line in log.lines() {
        for marker in ["undefined reference to ", "undefined symbol: "] {
            if let Some((_, name)) = line.split_once(marker) {
                names.insert(name.trim_matches(['`', '\'', ' ']));
            }
        }
    }
    names
}
