//! Whether an archive's host code suits the flags, and the C and C++ libraries, of this build.

use std::collections::BTreeSet;
use std::process::Command;

use crate::plan::link::SYSTEM_LIBRARIES;
use crate::prebuilt::private::stands_for;
use crate::prebuilt::record::StoredLibrary;
use crate::prebuilt::toolset::Toolset;
use crate::prebuilt::{Machine, Reason};
use crate::sys::env::Env;
use crate::sys::files::{Scratch, write_if_changed};
use crate::sys::platform::Platform;
use crate::sys::process::{ask, rustc};
use crate::toolkit::host;

/// The starts of flags that change only speed, diagnostics or hardening, or that we never pass on.
const NEUTRAL_FLAGS: &str = "-O -g -W -pipe -pedantic -std= -mtune= -flto -ffat-lto-objects -fPIC \
    -fpic -fPIE -fpie -fstack- -fno-stack- -ffunction-sections -fdata-sections -ffile-prefix-map= \
    -fdebug-prefix-map= -fomit-frame-pointer -fno-omit-frame-pointer -momit-leaf-frame-pointer \
    -mno-omit-leaf-frame-pointer -fcf-protection -mbranch-protection= -fno-plt -fexceptions \
    -fasynchronous-unwind-tables -funwind-tables -ftree-vectorize -fmessage-length= \
    -fdiagnostics- -frecord-gcc-switches -specs=/usr/lib/rpm/ -D_FORTIFY_SOURCE -U_FORTIFY_SOURCE \
    -D_GLIBCXX_ASSERTIONS /O /W /std: /guard: /GS /Zi /Z7";

/// Whether the code does the same with and without this flag.
fn is_neutral(flag: &str) -> bool {
    match flag.strip_prefix("-Wp,") {
        Some(for_preprocessor) => for_preprocessor.split(',').all(is_neutral),
        // `-Ofast` allows other results in floating point.
        None => flag != "-Ofast" && NEUTRAL_FLAGS.split(' ').any(|start| flag.starts_with(start)),
    }
}

/// The words of `CPPFLAGS`, `CXXFLAGS` and their variants that could change what host code does.
pub(crate) fn host_flags(target: &Platform, host: &Platform, env: &Env) -> Vec<String> {
    let triple = &target.triple;
    let kind = if *triple == host.triple { "HOST" } else { "TARGET" };
    let variables = ["CPPFLAGS", "CXXFLAGS"].map(|name| {
        [
            name.to_owned(),
            format!("{kind}_{name}"),
            format!("{name}_{}", triple.replace('-', "_")),
            format!("{name}_{triple}"),
        ]
    });
    let mut flags = Vec::new();
    for value in variables.iter().flatten().filter_map(|name| env.get(name)) {
        flags.extend(value.split_whitespace().filter(|word| !is_neutral(word)).map(String::from));
    }
    flags
}

/// `Err` says why the library does not suit.
pub(crate) fn check_fit(library: &StoredLibrary, machine: &Machine<'_>) -> Result<(), Reason> {
    let Machine { target, host, env, .. } = *machine;
    let own = host_flags(target, host, env);
    // A record of format 1 may list flags that are now known to be neutral.
    let stored =
        Vec::from_iter(library.host_flags.iter().filter(|flag| !is_neutral(flag)).cloned());
    let is_same = |(stored, own): (&String, &String)| stands_for(stored, own);
    if stored.len() != own.len() || !stored.iter().zip(&own).all(is_same) {
        return Err(Reason::HostFlags { own, stored });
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

pub(super) fn check_toolset(made: Option<Toolset>, here: Option<Toolset>) -> Result<(), Reason> {
    match made.zip(here) {
        Some((made_by, own)) if own < made_by => Err(Reason::OlderToolset { made_by, own }),
        _ => Ok(()),
    }
}

/// Links a program that refers to each of `symbols`. rustc does it, since only rustc knows the
/// linker and the flags of the real link.
fn try_link(symbols: &BTreeSet<String>, target: &Platform, env: &Env) -> Result<(), Reason> {
    let mut rustc = rustc(target, env);
    if let Some(linker) = env.get("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if let Some(flags) = env.untracked_text("CARGO_ENCODED_RUSTFLAGS") {
        rustc.args(flags.split('\x1f'));
    }
    rustc.args(SYSTEM_LIBRARIES.map(|name| format!("-l{name}")));
    link(rustc, &program(symbols), env)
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

fn link(mut rustc: Command, source: &str, env: &Env) -> Result<(), Reason> {
    let parent = env.untracked("OUT_DIR").map_or_else(|| env.temp_dir(), Into::into);
    let scratch = Scratch::new(&parent).map_err(|error| Reason::TrialLink(error.message))?;
    let file = scratch.path().join("trial.rs");
    write_if_changed(&file, source).map_err(|error| Reason::TrialLink(error.message))?;
    let Err(said) = ask(rustc.arg(&file).arg("--out-dir").arg(scratch.path())) else {
        return Ok(());
    };
    let missing = missing_symbols(&said);
    if !missing.is_empty() {
        return Err(Reason::MissingSymbols(missing.into_iter().map(String::from).collect()));
    }
    let is_cause = |line: &&str| line.contains("cannot find") || line.contains("unable to find");
    let cause = said.lines().find(is_cause).or(said.lines().next()).unwrap_or_default();
    Err(Reason::TrialLink(cause.trim().to_owned()))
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
