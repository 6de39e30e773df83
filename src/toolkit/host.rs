//! The C++ compiler that nvcc hands host code and preprocessing to.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::grammar::Argument;
use super::{Toolkit, msvc};
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::sys::process::ask;
use crate::sys::text::number_after;

/// A host compiler that the toolkit accepts.
#[derive(Clone, Debug)]
pub struct HostCompiler {
    /// The program.
    pub path: PathBuf,
    /// Its kind.
    pub family: Family,
    /// Its major version; unknown for MSVC, which nvcc checks itself.
    pub major: Option<u32>,
    /// Set if the default compiler was too new and this one was picked in its place.
    pub note: Option<String>,
    /// Whether one of nvcc's variables names it, so that a `-ccbin` of ours would be a second one.
    pub is_named_to_nvcc: bool,
    /// Flags from `CXX` and `CXXFLAGS`.
    pub(crate) flags: Vec<String>,
    /// The variables that MSVC needs.
    pub(crate) env: Vec<(OsString, OsString)>,
}

/// The kinds of compiler that nvcc works with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// g++.
    Gcc,
    /// clang++.
    Clang,
    /// cl.exe.
    Msvc,
}

/// cc, set up to answer questions only. It reads these variables itself.
pub(crate) fn cc(platform: &Platform, env: &Env) -> cc::Build {
    for tool in ["CXX", "CXXFLAGS", "AR", "ARFLAGS"] {
        for name in variables(tool, platform).iter() {
            env.track(name);
        }
    }
    for name in ["CROSS_COMPILE", "RUSTC_LINKER", "VCINSTALLDIR"].iter() {
        env.track(name);
    }
    let host = env.untracked_text("HOST").filter(|_| env.untracked("OUT_DIR").is_some());
    let mut build = cc::Build::new();
    build.cpp(true).target(&platform.triple).host(&host.unwrap_or(Platform::host().triple));
    build.opt_level(0).debug(false).warnings(false).extra_warnings(false).no_default_flags(true);
    build
        .inherit_rustflags(false)
        .inherit_trim_paths(false)
        .cargo_metadata(false)
        .cargo_warnings(false);
    build
}

fn variables(tool: &str, platform: &Platform) -> [String; 5] {
    let triple = &platform.triple;
    let underscored = triple.replace(['-', '.'], "_");
    [
        format!("{tool}_{triple}"),
        format!("{tool}_{underscored}"),
        format!("HOST_{tool}"),
        format!("TARGET_{tool}"),
        tool.to_owned(),
    ]
}

impl HostCompiler {
    /// The compiler for `platform`. `nvcc_flags` may name one, or lift the toolkit's limit.
    pub fn find(
        toolkit: &Toolkit,
        platform: &Platform,
        env: &Env,
        nvcc_flags: &[Argument],
    ) -> Result<Self> {
        let fault = |message: String| Error::toolkit(message);
        let is_cross = platform.is_aarch64() != Platform::host().is_aarch64();
        let install = match platform {
            _ if platform.is_msvc() => "install Visual Studio's C++ build tools",
            _ if is_cross => "install a cross compiler, such as g++-aarch64-linux-gnu, or set CXX",
            _ => "install g++ or clang++, or set CXX",
        };
        let any_version = nvcc_flags.iter().any(|flag| flag.is("--allow-unsupported-compiler"));
        // conda's environments set this, for this machine's own processor.
        let ccbin = nvcc_flags.iter().rfind(|flag| flag.is("--compiler-bindir") && !is_cross);
        let ccbin =
            ccbin.and_then(|flag| Some(PathBuf::from(flag.value.as_ref()?.trim_matches('"'))));
        let ccbin = ccbin.filter(|path| path.is_dir() || env.program(path).is_some());
        let is_named_to_nvcc = ccbin.is_some();
        let by_variable = || {
            ["NVCC_CCBIN", "CUDAHOSTCXX"].into_iter().find_map(|name| Some((name, env.path(name)?)))
        };
        let named = ccbin.map(|path| ("the -ccbin in nvcc's variables", path)).or_else(by_variable);
        let mut build = cc(platform, env);
        if let Some((_, path)) = named.as_ref().filter(|_| !platform.is_msvc()) {
            // nvcc also takes the compiler's folder.
            build.compiler(if path.is_dir() { path.join("g++") } else { path.clone() });
        }
        let tool = build
            .try_get_compiler()
            .map_err(|cause| fault(format!("found no C++ compiler: {cause}")).help(install))?;
        let variable = named.as_ref().map(|(name, _)| name.to_string());
        let variable = variable.or_else(|| {
            variables("CXX", platform).into_iter().find(|name| env.get(name).is_some())
        });
        let wanted =
            named.as_ref().filter(|_| platform.is_msvc()).map_or(tool.path(), |(_, path)| path);
        let path = env.program(wanted).ok_or_else(|| match &variable {
            Some(name) => {
                fault(format!("{name} names {}, which is not a program", wanted.display()))
                    .help(format!("correct or unset {name}"))
            }
            None => fault(format!(
                "found no C++ compiler ({}); nvcc needs one even for device code",
                wanted.display()
            ))
            .help(install),
        })?;
        let flags = tool.args().iter().map(|flag| flag.to_string_lossy().into_owned()).collect();
        let vars = tool.get_envs().map(|(name, value)| (name.into(), value.into())).collect();
        if platform.is_msvc() {
            let found = Self {
                path,
                family: Family::Msvc,
                major: None,
                note: None,
                is_named_to_nvcc,
                flags,
                env: vars,
            };
            return Ok(if variable.is_some() || any_version {
                found
            } else {
                msvc::fit(found, toolkit)
            });
        }
        let family = if tool.is_like_clang() { Family::Clang } else { Family::Gcc };
        let major = major_version(&path).map_err(|why| {
            fault(format!("{} is not a working gcc or clang: {why}", path.display())).help(install)
        })?;
        // nvcc asks the bare compiler for the ABI, so clang's `--target` would come too late.
        let is_arm = || {
            ask(Command::new(&path).arg("-dumpmachine"))
                .is_ok_and(|name| name.starts_with("aarch64"))
        };
        if is_cross && is_arm() != platform.is_aarch64() {
            let message =
                format!("{} does not compile for {} by default", path.display(), platform.triple);
            return Err(fault(message).help(install));
        }
        let found = Self {
            path,
            family,
            major: Some(major),
            note: None,
            is_named_to_nvcc,
            flags,
            env: vars,
        };
        let Some(limit) = limit(toolkit, family).filter(|&limit| major > limit && !any_version)
        else {
            return Ok(found);
        };
        let too_new = format!(
            "{found} is too new for CUDA {}, which takes up to {family} {limit}",
            toolkit.release()
        );
        if variable.is_none()
            && let Some((path, family, major)) = older(toolkit, &found.path, env)
        {
            let note = Some(format!("{too_new}; using {} instead", path.display()));
            return Ok(Self { path, family, major: Some(major), note, ..found });
        }
        Err(fault(too_new).help(format!(
            "install {}-{limit} and set {} to it, or use a newer toolkit",
            if family == Family::Clang { "clang++" } else { "g++" },
            variable.as_deref().unwrap_or("NVCC_CCBIN"),
        )))
    }
}

fn major_version(compiler: &Path) -> Result<u32, String> {
    let version = ask(Command::new(compiler).arg("-dumpversion"))?;
    let major = version.trim().split('.').next().and_then(|major| major.parse().ok());
    major.ok_or_else(|| "-dumpversion prints no version".to_owned())
}

/// The newest major version that the toolkit's own header lets through; for MSVC, `_MSC_VER`.
pub fn limit(toolkit: &Toolkit, family: Family) -> Option<u32> {
    let header = std::fs::read_to_string(toolkit.include_dir()?.join("crt/host_config.h")).ok()?;
    // The header has limits for other vendors' builds too, so each is found by its own error.
    let number = |error: &str, marker: &str| {
        let condition = header.split_once(error)?.0.rsplit_once("#if")?.1;
        number_after(condition, marker)?.parse::<u32>().ok()
    };
    match family {
        Family::Gcc => number("unsupported GNU version", "__GNUC__ >"),
        Family::Clang => number("unsupported clang version", "__clang_major__ >=")?.checked_sub(1),
        Family::Msvc => {
            number("unsupported Microsoft Visual Studio", "_MSC_VER >=")?.checked_sub(1)
        }
    }
}

/// The newest installed compiler, for the same platform as `default`, that fits the toolkit.
fn older(toolkit: &Toolkit, default: &Path, env: &Env) -> Option<(PathBuf, Family, u32)> {
    let name = crate::sys::files::file_name(default);
    let cross = name.strip_suffix("g++").filter(|prefix| prefix.ends_with('-'));
    let mut kinds = vec![(format!("{}g++", cross.unwrap_or_default()), Family::Gcc)];
    kinds.extend(cross.is_none().then(|| ("clang++".to_owned(), Family::Clang)));
    kinds.into_iter().find_map(|(name, family)| {
        let newest = limit(toolkit, family)?;
        let names = (7..=newest).rev().map(|major| format!("{name}-{major}")).chain([name.clone()]);
        names.filter_map(|name| env.program(name)).find_map(|path| {
            let major = major_version(&path).ok()?;
            (major <= newest).then_some((path, family, major))
        })
    })
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gcc => "gcc",
            Self::Clang => "clang",
            Self::Msvc => "MSVC",
        })
    }
}

impl fmt::Display for HostCompiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let major = self.major.map_or(String::new(), |major| format!(" {major}"));
        write!(f, "{}{major} ({})", self.family, self.path.display())
    }
}
