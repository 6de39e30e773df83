//! A group's settings, checked against the toolkit and turned into what nvcc is told.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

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
    /// Only what decides which files a group becomes.
    pub(super) fn linking(group: &GroupKeys) -> Self {
        let lto = group.lto == Some(true);
        Self { lto, rdc: lto || group.rdc == Some(true), ..Self::default() }
    }

    /// `headers` has the top folder of each of the group's pinned headers, by name.
    pub(super) fn new(
        group: &GroupKeys,
        output: Output,
        min_driver: Option<Driver>,
        headers: &BTreeMap<String, PathBuf>,
        context: &Context<'_>,
    ) -> Result<Self> {
        let Context { root, env, .. } = *context;
        let mut options = Self::linking(group);
        let can_link = group.rdc != Some(false) && !matches!(output, Output::Ptx | Output::Cubin);
        if options.lto && !can_link {
            return Err(Error::config("`lto` needs a device link")
                .help("use it with `rdc`, for a fatbin or a static library"));
        }
        options.check_ptx = group.check_ptx != Some(false);
        options.incremental = group.incremental.is_some_and(|mode| mode.applies(context.debug));

        options.add_defines(group, env)?;
        options.add_host_flags(group, output, context)?;
        let arguments = parse_flags(group, context)?;
        options.flags = classify(&arguments, options.rdc, root)?;
        options.drop_depfile_flags();
        options.prepare_for_nvcc(root)?;
        // The user's own flags come last, so that they win.
        let from_keys = flags_from_keys(group, output, min_driver, &arguments, context)?;
        options.flags.splice(0..0, from_keys.into_iter().map(Flag::Other));

        options.include = group_include_dirs(group, root, env)?;
        for (name, entry) in &group.headers {
            let top = include_path(root, &headers[name])?;
            for folder in &entry.include {
                options.include.push(top.join(folder).components().collect());
            }
            options.pinned.push((top, name.clone()));
        }
        Ok(options)
    }

    fn add_defines(&mut self, group: &GroupKeys, env: &Env) -> Result<()> {
        for text in group.defines.iter() {
            let define = expand(text, env)?;
            // `${EXTRA:-}` is a define that may be absent. One that is written empty is a fault.
            if !define.is_empty() || text.is_empty() {
                self.defines.push(define);
            }
        }
        for (range, texts) in &group.arch_defines.0 {
            for text in texts.iter() {
                self.arch_defines.push((range.clone(), expand(text, env)?));
            }
        }
        Ok(())
    }

    fn add_host_flags(
        &mut self,
        group: &GroupKeys,
        output: Output,
        context: &Context<'_>,
    ) -> Result<()> {
        self.host_flags = platform_flags(output, context);
        for text in group.host_flags.iter() {
            let flag = expand(text, context.env)?;
            if !flag.is_empty() {
                self.host_flags.push(flag);
            }
        }
        Ok(())
    }

    /// These would change the depfile that we ask for, and do nothing else.
    fn drop_depfile_flags(&mut self) {
        for flag in ["-MD", "-MMD", "-MP"] {
            self.host_flags.retain(|other| other != flag);
            self.flags.retain(|other| *other != Flag::Host(flag.into()));
        }
    }

    /// Refuses text that nvcc cannot carry, and resolves the include folders in flags.
    fn prepare_for_nvcc(&mut self, root: &Path) -> Result<()> {
        for define in &self.defines {
            check_define(define)?;
        }
        for (_, define) in &self.arch_defines {
            check_define(define)?;
        }
        for flag in &self.host_flags {
            printable("host flag", flag)?;
        }
        for flag in &mut self.flags {
            match flag {
                Flag::Define(define) | Flag::Undefine(define) => check_define(define)?,
                Flag::Host(flag) => printable("host flag", flag)?,
                Flag::Include(folder) => *folder = include_path(root, folder)?,
                Flag::Other(_) => {}
            }
        }
        Ok(())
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
