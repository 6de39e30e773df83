//! A group's settings, checked against the toolkit and turned into what nvcc is told.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::components;
use super::context::Context;
use super::flags::{Flag, classify, is_macro_name};
use crate::arch::CudaVersion;
use crate::device::compat::{Driver, ZSTD_DRIVER};
use crate::error::{Error, Result};
use crate::settings::includes::{group_include_dirs, include_path};
use crate::settings::variables::expand;
use crate::settings::{ArchRange, Compress, GroupKeys, Output};
use crate::sys::env::Env;
use crate::toolkit::grammar::Argument;

/// These are dropped. They would change the depfile that we ask for, and do nothing else.
const DEPFILE_FLAGS: [&str; 3] = ["-MD", "-MMD", "-MP"];

/// How the sources of a group are compiled. Nothing here is quoted yet.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub include: Vec<PathBuf>,
    /// The top folder of each `headers` entry, and the entry's name.
    pub pinned: Vec<(PathBuf, String)>,
    pub defines: Vec<String>,
    pub arch_defines: Vec<(ArchRange, String)>,
    pub flags: Vec<Flag>,
    pub host_flags: Vec<String>,
    pub rdc: bool,
    pub lto: bool,
    pub check_ptx: bool,
    pub incremental: bool,
}

impl Options {
    /// `headers` has the top folder of each of the group's pinned headers, by name.
    pub(super) fn new(
        group: &GroupKeys,
        output: Output,
        min_driver: Option<Driver>,
        headers: &BTreeMap<String, PathBuf>,
        context: &Context<'_>,
    ) -> Result<Self> {
        let Context { root, env, .. } = *context;
        let (rdc, lto) = (group.has_rdc(), group.lto == Some(true));
        let can_link = group.rdc != Some(false) && !matches!(output, Output::Ptx | Output::Cubin);
        if lto && !can_link {
            return Err(Error::config("`lto` needs a device link")
                .help("use it with `rdc`, for a fatbin or a static library"));
        }
        let defines = defines(group, env)?;
        let arch_defines = arch_defines(group, env)?;
        let host_flags = host_flags(group, output, context)?;

        let arguments = parse_flags(group, context)?;
        let own_flags = checked_flags(classify(&arguments, rdc, root)?, root)?;
        let from_keys = flags_from_keys(group, output, min_driver, &arguments, context)?;

        let mut include = group_include_dirs(group, root, env)?;
        let mut pinned = Vec::new();
        for (name, entry) in &group.headers {
            let top = include_path(root, &headers[name])?;
            include
                .extend(entry.include.iter().map(|folder| top.join(folder).components().collect()));
            pinned.push((top, name.clone()));
        }
        let searched = Vec::from_iter(include.iter().map(|folder| root.join(folder)));
        let Context { toolkit, platform, .. } = *context;
        components::require(&group.toolkit_components, toolkit, &searched, platform, env)?;
        Ok(Self {
            include,
            pinned,
            defines,
            arch_defines,
            // The user's own flags come last, so that they win.
            flags: from_keys.into_iter().map(Flag::Other).chain(own_flags).collect(),
            host_flags,
            rdc,
            lto,
            check_ptx: group.check_ptx != Some(false),
            incremental: group.incremental.is_some_and(|mode| mode.applies(context.debug)),
        })
    }

    /// The flags that need no quoting.
    pub fn other_flags(&self) -> impl Iterator<Item = &str> {
        self.flags
            .iter()
            .filter_map(|flag| if let Flag::Other(text) = flag { Some(&**text) } else { None })
    }

    /// The include folders, those in flags too.
    pub fn include_folders(&self) -> impl Iterator<Item = &PathBuf> {
        let in_flags = self
            .flags
            .iter()
            .filter_map(|flag| if let Flag::Include(path) = flag { Some(path) } else { None });
        self.include.iter().chain(in_flags)
    }
}

fn defines(group: &GroupKeys, env: &Env) -> Result<Vec<String>> {
    let mut defines = Vec::new();
    for text in group.defines.iter() {
        let define = expand(text, env)?;
        // `${EXTRA:-}` is a define that may be absent. One that is written empty is a fault.
        if !define.is_empty() || text.is_empty() {
            check_define(&define)?;
            defines.push(define);
        }
    }
    Ok(defines)
}

fn arch_defines(group: &GroupKeys, env: &Env) -> Result<Vec<(ArchRange, String)>> {
    let mut defines = Vec::new();
    for (range, texts) in &group.arch_defines.0 {
        for text in texts.iter() {
            let define = expand(text, env)?;
            check_define(&define)?;
            defines.push((range.clone(), define));
        }
    }
    Ok(defines)
}

fn host_flags(group: &GroupKeys, output: Output, context: &Context<'_>) -> Result<Vec<String>> {
    let mut flags = platform_flags(output, context);
    for text in group.host_flags.iter() {
        flags.push(expand(text, context.env)?);
    }
    flags.retain(|flag| !flag.is_empty() && !DEPFILE_FLAGS.contains(&flag.as_str()));
    for flag in &flags {
        printable("host flag", flag)?;
    }
    Ok(flags)
}

/// Refuses text that nvcc cannot carry, and resolves the include folders.
fn checked_flags(flags: Vec<Flag>, root: &Path) -> Result<Vec<Flag>> {
    let mut checked = Vec::new();
    for mut flag in flags {
        match &mut flag {
            Flag::Define(define) | Flag::Undefine(define) => check_define(define)?,
            Flag::Host(word) if DEPFILE_FLAGS.contains(&word.as_str()) => continue,
            Flag::Host(word) => printable("host flag", word)?,
            Flag::Include(folder) => *folder = include_path(root, folder)?,
            Flag::Other(_) => {}
        }
        checked.push(flag);
    }
    Ok(checked)
}

fn parse_flags(group: &GroupKeys, context: &Context<'_>) -> Result<Vec<Argument>> {
    let words = group.flags.iter().map(|text| expand(text, context.env));
    context.toolkit.grammar.parse(&words.collect::<Result<Vec<_>>>()?)
}

/// nvcc's flags for keys such as `lineinfo`. `arguments` are the user's own flags.
fn flags_from_keys(
    group: &GroupKeys,
    output: Output,
    min_driver: Option<Driver>,
    arguments: &[Argument],
    context: &Context<'_>,
) -> Result<Vec<String>> {
    let Context { root, env, toolkit, .. } = *context;
    let mut flags: Vec<String> = Vec::new();
    // Host code is optimised in debug builds too, so that they share the cache with releases.
    if output == Output::StaticLib {
        let effective = toolkit.grammar.effective(arguments, root, env);
        if !effective.iter().any(|argument| argument.is("--optimize")) {
            flags.push("-O3".into());
        }
    }
    if group.device_debug == Some(true) {
        flags.push("-G".into());
    } else if group.lineinfo == Some(true) || env.switch("GPU_BUILD_LINEINFO")? {
        flags.push("-lineinfo".into());
    }
    if context.debug
        && let Some(level) = group.fast_compile
    {
        let option = supported("--Ofast-compile", "fast-compile", context)?;
        flags.push(format!("{option}={level}"));
    }
    if let Some(threads) = &group.split_compile {
        let option = supported("--split-compile", "split-compile", context)?;
        flags.push(format!("{option}={}", threads.0));
    }
    if let Some(mode) = group.compress {
        flags.extend(compression(mode, min_driver, context)?.iter().map(|flag| flag.to_string()));
    }
    Ok(flags)
}

fn supported(option: &'static str, setting: &str, context: &Context<'_>) -> Result<&'static str> {
    context.toolkit.grammar.knows(option).then_some(option).ok_or_else(|| {
        Error::config(format!(
            "`{setting}` needs nvcc's {option}, which CUDA {} lacks",
            context.toolkit.release()
        ))
        .help("remove the setting, or use a newer toolkit")
    })
}

fn compression(
    mode: Compress,
    min_driver: Option<Driver>,
    context: &Context<'_>,
) -> Result<&'static [&'static str]> {
    let has_modes = context.toolkit.grammar.knows("--compress-mode");
    let too_old = min_driver.filter(|driver| driver.branch < ZSTD_DRIVER);
    Ok(match (mode, too_old) {
        (Compress::None, _) => &["--no-compress"],
        (Compress::Size, Some(driver)) => {
            let message = format!(
                "`compress = \"size\"` uses zstd, which needs driver R{ZSTD_DRIVER}, and \
                 `min-driver` is {driver}"
            );
            return Err(
                Error::config(message).help("set `compress = true` to get what suits the driver")
            );
        }
        (Compress::Size, None) => supported("--compress-mode", "compress = \"size\"", context)
            .map(|_| &["--compress-mode=size"])?,
        (Compress::Auto, None) if has_modes => &["--compress-mode=size"],
        _ if has_modes => &["--compress-mode=speed", "-Xfatbin=-compress-all"],
        _ => &["-Xfatbin=-compress-all"],
    })
}

/// What the host compiler needs so that its objects link into a Rust program.
fn platform_flags(output: Output, context: &Context<'_>) -> Vec<String> {
    let mut flags: Vec<String> = Vec::new();
    if context.platform.is_msvc() {
        flags.push(if context.platform.crt_static { "/MT" } else { "/MD" }.into());
        if context.toolkit.release() >= CudaVersion::new(13, 2) {
            flags.push("/Zc:preprocessor".into());
        }
    } else if output == Output::StaticLib {
        flags.push("-fPIC".into());
    }
    // nvcc sets the language standard itself, its generated code is not pedantic C++, and an LTO
    // object would hide the fatbin. Device code needs only the flags that locate system headers.
    let applies = |flag: &&String| match output {
        Output::StaticLib => !["-std=", "/std:", "-flto", "-pedantic", "-Wpedantic"]
            .iter()
            .any(|f| flag.starts_with(f)),
        _ => ["--sysroot=", "--target=", "--gcc-toolchain="].iter().any(|f| flag.starts_with(f)),
    };
    flags.extend(context.host.flags.iter().filter(applies).cloned());
    flags
}

fn check_define(define: &str) -> Result<()> {
    if !is_macro_name(define.split(['=', '(']).next().unwrap_or_default().trim_end()) {
        return Err(Error::config(format!(
            "the define {define:?} does not start with a macro name"
        ))
        .help("write it like \"NAME\" or \"NAME=value\", without -D"));
    }
    printable("define", define)
}

fn printable(what: &str, text: &str) -> Result<()> {
    match text.chars().find(|&c| c.is_control() && c != '\t') {
        Some(c) => Err(Error::config(format!(
            "the {what} {text:?} contains {c:?}, which nvcc cannot carry"
        ))
        .help("move it to a header")),
        None => Ok(()),
    }
}
