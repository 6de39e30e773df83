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

pub(crate) const INSTALL_MSVC: &str = "install Visual Studio's C++ build tools, for example with \
    `winget install Microsoft.VisualStudio.2022.BuildTools --override \"--passive --wait --add \
    Microsoft.VisualStudio.Workload.VCTools --includeRecommended\"`";

/// A host compiler that the toolkit accepts.
#[derive(Clone, Debug)]
pub struct HostCompiler {
    /// The program.
    pub path: PathBuf,
    /// Its kind.
    pub kind: CompilerKind,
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
pub enum CompilerKind {
    /// g++.
    Gcc,
    /// clang++.
    Clang,
    /// cl.exe.
    Msvc,
}

/// cc, set up to answer questions only. It reads these variables itself.
pub(crate) fn cc(platform: &Platform, env: &Env) -> cc::Build {
    for tool in ["CXX", "CXXFLAGS", "CPPFLAGS"] {
        for name in &variables(tool, platform) {
            env.track(name);
        }
    }
    for name in ["CROSS_COMPILE", "RUSTC_LINKER", "VCINSTALLDIR"] {
        env.track(name);
    }
    let host = env.untracked_text("HOST").filter(|_| env.untracked("OUT_DIR").is_some());
    let mut build = cc::Build::new();
    build.cpp(true).target(&platform.triple).host(&host.unwrap_or(Platform::host().triple));
    // cc adds a flag whether warnings are on or off. `users_flags` drops it again.
    build.opt_level(0).debug(false).warnings(false).extra_warnings(false).no_default_flags(true);
    build
        .inherit_rustflags(false)
        .inherit_trim_paths(false)
        .cargo_metadata(false)
        .cargo_warnings(false);
    build
}

/// The flags from `CXX`, `CXXFLAGS` and `CPPFLAGS`, without the one by which cc turns all warnings off.
fn users_flags(tool: &cc::Tool) -> Vec<String> {
    let mut flags = Vec::from_iter(tool.args().iter().map(|flag| flag.to_string_lossy().into()));
    if let Some(at) = flags.iter().position(|flag| flag == "-w" || flag == "-W0") {
        flags.remove(at);
    }
    flags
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
        let any_version = nvcc_flags.iter().any(|flag| flag.is("--allow-unsupported-compiler"));
        let (found, variable) = Self::locate(platform, env, nvcc_flags)?;
        if platform.is_msvc() {
            let is_users_choice = variable.is_some() || any_version;
            return Ok(if is_users_choice { found } else { found.fit_msvc(toolkit) });
        }
        let major =
            major_version(&found.path).map_err(|error| error.help(how_to_install(platform)))?;
        check_processor(&found.path, platform)?;
        let found = Self { major: Some(major), ..found };
        match limit(toolkit, found.kind) {
            Some(limit) if major > limit && !any_version => {
                found.replace_too_new(toolkit, limit, variable.as_deref(), env)
            }
            _ => Ok(found),
        }
    }

    /// The compiler, with no version yet, and the variable that names it, if one does.
    fn locate(
        platform: &Platform,
        env: &Env,
        nvcc_flags: &[Argument],
    ) -> Result<(Self, Option<String>)> {
        let ccbin = ccbin(nvcc_flags, platform, env);
        let is_named_to_nvcc = ccbin.is_some();
        let named = match ccbin {
            Some(path) => Some(("the -ccbin in nvcc's variables", path)),
            None => ["NVCC_CCBIN", "CUDAHOSTCXX"]
                .into_iter()
                .find_map(|name| Some((name, env.path(name)?))),
        };
        let mut build = cc(platform, env);
        if let Some((_, path)) = &named
            && !platform.is_msvc()
        {
            // nvcc also takes the compiler's folder.
            build.compiler(if path.is_dir() { path.join("g++") } else { path.clone() });
        }
        let tool = build.try_get_compiler().map_err(|cause| {
            Error::toolkit(format!("found no C++ compiler: {cause}")).help(how_to_install(platform))
        })?;
        let variable = match &named {
            Some((name, _)) => Some(name.to_string()),
            None => variables("CXX", platform).into_iter().find(|name| env.get(name).is_some()),
        };
        let wanted = match &named {
            Some((_, path)) if platform.is_msvc() => path,
            _ => tool.path(),
        };
        let path =
            env.program(wanted).ok_or_else(|| not_found(wanted, variable.as_deref(), platform))?;
        let kind = if platform.is_msvc() {
            CompilerKind::Msvc
        } else if tool.is_like_clang() {
            CompilerKind::Clang
        } else {
            CompilerKind::Gcc
        };
        let found = Self {
            path,
            kind,
            major: None,
            note: None,
            is_named_to_nvcc,
            flags: users_flags(&tool),
            env: tool.get_envs().map(|(name, value)| (name.into(), value.into())).collect(),
        };
        Ok((found, variable))
    }

    /// This one, or the newest toolset beside it that the toolkit takes. nvcc refuses the rest itself.
    fn fit_msvc(self, toolkit: &Toolkit) -> Self {
        match limit(toolkit, CompilerKind::Msvc)
            .and_then(|limit| msvc::older(&self.path, &self.env, limit))
        {
            Some(older) => {
                Self { path: older.compiler, env: older.env, note: Some(older.note), ..self }
            }
            None => self,
        }
    }

    /// An older compiler in place of this one, unless the user chose this one with `variable`.
    fn replace_too_new(
        self,
        toolkit: &Toolkit,
        limit: u32,
        variable: Option<&str>,
        env: &Env,
    ) -> Result<Self> {
        let too_new = format!(
            "{self} is too new for CUDA {}, which takes up to {} {limit}",
            toolkit.release(),
            self.kind
        );
        if variable.is_none()
            && let Some((path, kind, major)) = older(toolkit, &self.path, env)
        {
            let note = Some(format!("{too_new}; using {} instead", path.display()));
            return Ok(Self { path, kind, major: Some(major), note, ..self });
        }
        let program = if self.kind == CompilerKind::Clang { "clang++" } else { "g++" };
        let variable = variable.unwrap_or("NVCC_CCBIN");
        Err(Error::toolkit(too_new).help(format!(
            "install {program}-{limit} and set {variable} to it, or use a newer toolkit"
        )))
    }
}

fn is_cross(platform: &Platform) -> bool {
    platform.is_aarch64() != Platform::host().is_aarch64()
}

/// The compiler that a `-ccbin` in nvcc's variables names, if it exists.
fn ccbin(nvcc_flags: &[Argument], platform: &Platform, env: &Env) -> Option<PathBuf> {
    // conda's environments set this, for this machine's own processor.
    if is_cross(platform) {
        return None;
    }
    let flag = nvcc_flags.iter().rfind(|flag| flag.is("--compiler-bindir"))?;
    let path = PathBuf::from(flag.value.as_ref()?.trim_matches('"'));
    (path.is_dir() || env.program(&path).is_some()).then_some(path)
}

fn how_to_install(platform: &Platform) -> &'static str {
    if platform.is_msvc() {
        INSTALL_MSVC
    } else if is_cross(platform) {
        "install a cross compiler, such as g++-aarch64-linux-gnu, or set CXX"
    } else {
        "install g++ or clang++, or set CXX"
    }
}

fn not_found(compiler: &Path, variable: Option<&str>, platform: &Platform) -> Error {
    let compiler = compiler.display();
    match variable {
        Some(name) => Error::toolkit(format!("{name} names {compiler}, which is not a program"))
            .help(format!("correct or unset {name}")),
        None => Error::toolkit(format!(
            "found no C++ compiler ({compiler}); nvcc needs one even for device code"
        ))
        .help(how_to_install(platform)),
    }
}

/// nvcc asks the bare compiler for the ABI, so clang's `--target` would come too late.
fn check_processor(compiler: &Path, platform: &Platform) -> Result<()> {
    if !is_cross(platform) {
        return Ok(());
    }
    let machine = ask(Command::new(compiler).arg("-dumpmachine")).unwrap_or_default();
    if machine.starts_with("aarch64") == platform.is_aarch64() {
        return Ok(());
    }
    let message =
        format!("{} does not compile for {} by default", compiler.display(), platform.triple);
    Err(Error::toolkit(message).help(how_to_install(platform)))
}

fn major_version(compiler: &Path) -> Result<u32> {
    let fault = |why: &str| {
        Error::toolkit(format!("{} is not a working gcc or clang: {why}", compiler.display()))
    };
    let version = ask(Command::new(compiler).arg("-dumpversion")).map_err(|said| fault(&said))?;
    let major = version.trim().split('.').next().and_then(|major| major.parse().ok());
    major.ok_or_else(|| fault("-dumpversion prints no version"))
}

/// The newest major version that the toolkit's own header lets through; for MSVC, `_MSC_VER`.
pub fn limit(toolkit: &Toolkit, kind: CompilerKind) -> Option<u32> {
    let header = std::fs::read_to_string(toolkit.include_dir()?.join("crt/host_config.h")).ok()?;
    // The header has limits for other vendors' builds too, so each is found by its own error.
    let number = |error: &str, marker: &str| {
        let condition = header.split_once(error)?.0.rsplit_once("#if")?.1;
        number_after(condition, marker)?.parse::<u32>().ok()
    };
    match kind {
        CompilerKind::Gcc => number("unsupported GNU version", "__GNUC__ >"),
        CompilerKind::Clang => {
            number("unsupported clang version", "__clang_major__ >=")?.checked_sub(1)
        }
        CompilerKind::Msvc => {
            number("unsupported Microsoft Visual Studio", "_MSC_VER >=")?.checked_sub(1)
        }
    }
}

/// The newest installed compiler, for the same platform as `default`, that fits the toolkit.
fn older(toolkit: &Toolkit, default: &Path, env: &Env) -> Option<(PathBuf, CompilerKind, u32)> {
    let name = crate::sys::files::file_name(default);
    let cross = name.strip_suffix("g++").filter(|prefix| prefix.ends_with('-'));
    let mut kinds = vec![(format!("{}g++", cross.unwrap_or_default()), CompilerKind::Gcc)];
    if cross.is_none() {
        kinds.push(("clang++".to_owned(), CompilerKind::Clang));
    }
    for (name, kind) in kinds {
        let Some(newest) = limit(toolkit, kind) else { continue };
        let names = (7..=newest).rev().map(|major| format!("{name}-{major}")).chain([name.clone()]);
        for path in names.filter_map(|name| env.program(name)) {
            if let Ok(major) = major_version(&path)
                && major <= newest
            {
                return Some((path, kind, major));
            }
        }
    }
    None
}

impl fmt::Display for CompilerKind {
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
        write!(f, "{}{major} ({})", self.kind, self.path.display())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn visual_studio_2026_falls_back_to_an_installed_older_toolset() {
        let folder = tempfile::tempdir().unwrap();
        let toolset = |name: &str| folder.path().join("VC/Tools/MSVC").join(name);
        let cl = |name: &str| toolset(name).join("bin/Hostx64/x64/cl.exe");
        for name in ["14.29.30133", "14.44.35207", "14.50.35717"] {
            crate::sys::files::write_if_changed(&cl(name), "").unwrap();
        }
        let include = |name: &str| vec![("INCLUDE".into(), toolset(name).join("include").into())];
        let default = HostCompiler {
            path: cl("14.50.35717"),
            kind: CompilerKind::Msvc,
            major: None,
            note: None,
            is_named_to_nvcc: false,
            flags: Vec::new(),
            env: include("14.50.35717"),
        };
        assert!(msvc::older(&default.path, &default.env, 1959).is_none());
        let chosen = default.fit_msvc(&crate::testing::toolkit());
        assert_eq!((chosen.path, chosen.env), (cl("14.44.35207"), include("14.44.35207")));
    }
}
