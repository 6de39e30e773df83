//! A group's settings, checked against the toolkit and turned into what nvcc is told.

use std::path::PathBuf;

use super::Context;
use super::flags::{Flag, classify, is_macro_name};
use crate::arch::CudaVersion;
use crate::device::compat::{Driver, ZSTD_DRIVER};
use crate::error::{Error, Result};
use crate::settings::includes::{group_include_dirs, include_path};
use crate::settings::variables::expand;
use crate::settings::{ArchRange, Compress, GroupKeys, Output};

/// How the sources of a group are compiled. Nothing here is quoted yet.
#[derive(Debug, Default)]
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
    pub warnings: Vec<String>,
}

impl Options {
    /// Only what decides which files a group becomes.
    pub(super) fn linking(group: &GroupKeys) -> Self {
        let lto = group.lto == Some(true);
        Self { lto, rdc: lto || group.rdc == Some(true), ..Self::default() }
    }

    pub(super) fn new(
        group: &GroupKeys,
        output: Output,
        min_driver: Option<Driver>,
        context: &Context<'_>,
    ) -> Result<Self> {
        let Context { root, env, toolkit, .. } = *context;
        let Self { lto, rdc, mut warnings, .. } = Self::linking(group);
        if lto && (group.rdc == Some(false) || matches!(output, Output::Ptx | Output::Cubin)) {
            return Err(Error::config("`lto` needs a device link")
                .help("use it with `rdc`, for a fatbin or a static library"));
        }

        // In a macro's value, `${` may be meant as text.
        let mut expand_or_keep = |text: &String| {
            let mut keep = |error: Error| {
                warnings.push(format!(
                    "{}, so it stays as it is; `$${{` says that you mean that",
                    error.message
                ));
                text.clone()
            };
            expand(text, env).unwrap_or_else(&mut keep)
        };
        // `${EXTRA:-}` is a define that may be absent.
        let defines = group
            .defines
            .iter()
            .filter_map(|text| Some(expand_or_keep(text)).filter(|d| !d.is_empty() || d == text));
        let defines = Vec::from_iter(defines);
        let mut arch_defines = Vec::new();
        for (range, defines) in &group.arch_defines.0 {
            arch_defines
                .extend(defines.iter().map(|define| (range.clone(), expand_or_keep(define))));
        }
        let mut host_flags = platform_flags(output, context);
        host_flags.extend(
            group.host_flags.iter().map(&mut expand_or_keep).filter(|flag| !flag.is_empty()),
        );
        let arguments =
            toolkit.grammar.parse(&Vec::from_iter(group.flags.iter().map(expand_or_keep)))?;
        // Only macros and host flags can carry a `${` that was left.
        for argument in
            arguments.iter().filter(|a| !a.is("--define-macro") && !a.is("--compiler-options"))
        {
            expand(&argument.text, env)?;
        }
        let mut own = classify(&arguments, rdc, root)?;

        // These would change the depfile that we ask for, and do nothing else.
        for flag in ["-MD", "-MMD", "-MP"] {
            host_flags.retain(|other| other != flag);
            own.retain(|other| *other != Flag::Host(flag.into()));
        }
        defines
            .iter()
            .chain(arch_defines.iter().map(|(_, define)| define))
            .try_for_each(|d| check_define(d))?;
        host_flags.iter().try_for_each(|flag| printable("host flag", flag))?;
        for flag in &mut own {
            match flag {
                Flag::Define(define) | Flag::Undefine(define) => check_define(define)?,
                Flag::Host(flag) => printable("host flag", flag)?,
                Flag::Include(folder) => *folder = include_path(root, folder)?,
                Flag::Other(_) => {}
            }
        }

        let mut flags: Vec<String> = Vec::new();
        // Host code is optimised in debug builds too, so that they share the cache with releases.
        let is_optimised =
            || toolkit.grammar.effective(&arguments, root, env).iter().any(|a| a.is("--optimize"));
        flags.extend((output == Output::StaticLib && !is_optimised()).then(|| "-O3".into()));
        if group.device_debug == Some(true) {
            flags.push("-G".into());
        } else if group.lineinfo == Some(true) || context.env.switch("GPU_BUILD_LINEINFO")? {
            flags.push("-lineinfo".into());
        }
        if let Some(level) = group.fast_compile.filter(|_| context.debug) {
            let option = supported("--Ofast-compile", "fast-compile", context)?;
            flags.push(format!("{option}={level}"));
        }
        if let Some(threads) = &group.split_compile {
            let option = supported("--split-compile", "split-compile", context)?;
            flags.push(format!("{option}={}", threads.0));
        }
        if let Some(mode) = group.compress {
            flags.extend(compression(mode, min_driver, context)?.iter().map(|f| f.to_string()));
        }
        let (mut include, mut pinned) = (group_include_dirs(group, root, env)?, Vec::new());
        for (name, entry) in &group.headers {
            let top = include_path(root, &crate::pinned::locate(name, entry, root, env)?)?;
            include
                .extend(entry.include.iter().map(|folder| top.join(folder).components().collect()));
            pinned.push((top, name.clone()));
        }
        Ok(Self {
            include,
            pinned,
            flags: flags.into_iter().map(Flag::Other).chain(own).collect(),
            check_ptx: group.check_ptx != Some(false),
            incremental: group.incremental.is_some_and(|mode| mode.applies(context.debug)),
            defines,
            arch_defines,
            host_flags,
            rdc,
            lto,
            warnings,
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
