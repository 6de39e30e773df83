//! A group's settings, checked against the toolkit and turned into what nvcc is told.

use std::path::{Path, PathBuf};

use super::Context;
use crate::arch::CudaVersion;
use crate::device::compat::{Driver, ZSTD_DRIVER};
use crate::error::{Error, Result};
use crate::settings::flags::Flags;
use crate::settings::sources::{expand, local};
use crate::settings::{ArchRange, Compress, GroupKeys, Output};
use crate::sys::files::one_line;

/// How the sources of a group are compiled. Nothing here is quoted yet.
#[derive(Debug, Default)]
pub(crate) struct Options {
    pub include: Vec<PathBuf>,
    pub defines: Vec<String>,
    pub arch_defines: Vec<(ArchRange, String)>,
    pub flags: Vec<String>,
    pub host_flags: Vec<String>,
    pub rdc: bool,
    pub lto: bool,
    pub check_ptx: bool,
}

impl Options {
    pub(super) fn new(
        group: &GroupKeys,
        output: Output,
        min_driver: Option<Driver>,
        context: &Context<'_>,
    ) -> Result<Self> {
        let sorted = Flags::sort(&group.flags)?;
        let lto = group.lto == Some(true);
        if lto && (group.rdc == Some(false) || matches!(output, Output::Ptx | Output::Cubin)) {
            return Err(Error::config("`lto` needs a device link")
                .help("use it with `rdc`, for a fatbin or a static library"));
        }
        let arch_defines = (group.arch_defines.0.iter()).flat_map(|(range, defines)| {
            defines.iter().map(|define| (range.clone(), define.clone()))
        });
        let mut options = Self {
            include: include_dirs(
                group.include.iter().chain(&sorted.include),
                context.root,
                context.env,
            )?,
            defines: [&group.defines, &sorted.defines[..]].concat(),
            arch_defines: arch_defines.collect(),
            flags: Vec::new(),
            host_flags: [platform_flags(output, context), group.host_flags.to_vec(), sorted.host]
                .concat(),
            rdc: lto || group.rdc == Some(true),
            lto,
            check_ptx: group.check_ptx != Some(false),
        };
        options
            .defines
            .iter()
            .chain(options.arch_defines.iter().map(|(_, define)| define))
            .try_for_each(|d| check_define(d))?;
        options.host_flags.iter().try_for_each(|flag| printable("host flag", flag))?;

        // These would change the depfile that we ask for, and do nothing else.
        options.host_flags.retain(|flag| !["-MD", "-MMD", "-MP"].contains(&flag.as_str()));

        let flags = &mut options.flags;
        // The same in every profile, so that profiles share the cache.
        if output == Output::StaticLib
            && !sorted.other.iter().any(|f| {
                f.starts_with("-O") && !f.starts_with("-Of") || f.starts_with("--optimize")
            })
        {
            flags.push("-O3".into());
        }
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
        flags.extend(sorted.other);
        Ok(options)
    }
}

fn supported(option: &'static str, setting: &str, context: &Context<'_>) -> Result<&'static str> {
    context.toolkit.knows(option).then_some(option).ok_or_else(|| {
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
    let has_modes = context.toolkit.knows("--compress-mode");
    let too_old = min_driver.filter(|driver| driver.branch < ZSTD_DRIVER);
    Ok(match (mode, too_old) {
        (Compress::None, _) => &["--no-compress"],
        (Compress::Size, Some(driver)) => {
            let message = format!(
                "`compress = \"size\"` uses zstd, which needs driver R{ZSTD_DRIVER}, and `min-driver` is {driver}"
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

/// Include folders, with variables expanded. A variable may hold a list, as `DEP_*_INCLUDE` does.
pub(crate) fn include_dirs<'a>(
    texts: impl Iterator<Item = &'a String>,
    root: &Path,
    env: &crate::sys::env::Env,
) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for text in texts {
        let expanded = expand(text, env)?;
        let is_list = expanded != *text && !root.join(&expanded).is_dir();
        let paths: Vec<PathBuf> = if is_list {
            std::env::split_paths(&expanded).collect()
        } else {
            vec![expanded.into()]
        };
        for path in paths {
            one_line(&path)?;
            if !root.join(&path).is_dir() {
                return Err(Error::config(format!(
                    "the include folder `{text}` does not exist: {}",
                    root.join(&path).display()
                ))
                .help("correct the path; a relative one starts at the package's folder"));
            }
            let path = local(root, &path);
            folders.push(if path.as_os_str().is_empty() { ".".into() } else { path });
        }
    }
    Ok(folders)
}

fn check_define(define: &str) -> Result<()> {
    let name = define.split(['=', '(']).next().unwrap_or_default();
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if !is_name {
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
