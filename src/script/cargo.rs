//! The build script's side of Cargo's protocol. This is the only place in the library that prints.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::pipeline::{Goal, Request, Totals};
use crate::prebuilt::Policy;
use crate::settings::{Group, Settings, manifest};
use crate::sys::env::Env;
use crate::sys::platform::Platform;

/// The `cfg` that names each group that was built.
const GROUP_CFG: &str = "gpu_group";

/// What Cargo tells a build script.
#[derive(Debug)]
pub(crate) struct Script {
    pub root: PathBuf,
    pub out_dir: PathBuf,
    pub name: String,
    /// Its name and version.
    identity: String,
    pub target: Platform,
    pub host: Platform,
    pub debug: bool,
    pub has_links_key: bool,
    pub features: BTreeSet<String>,
}

impl Script {
    pub fn from_env(env: &Env) -> Result<Self> {
        let get = |name: &str| {
            env.untracked(name).ok_or_else(|| {
                Error::config(format!("{name} is not set, so this is not a build script")).help(
                    "call it from build.rs, or use `Build::compile_into` or `cargo gpu-build \
                     compile`",
                )
            })
        };
        let text = |name: &str| get(name).map(|value| value.to_string_lossy().into_owned());
        let features = env.untracked_text("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
        let script = Self {
            out_dir: get("OUT_DIR")?.into(),
            root: get("CARGO_MANIFEST_DIR")?.into(),
            name: text("CARGO_PKG_NAME")?,
            identity: format!("{}-{}", text("CARGO_PKG_NAME")?, text("CARGO_PKG_VERSION")?),
            target: Platform {
                triple: text("TARGET")?,
                crt_static: features.split(',').any(|f| f == "crt-static"),
            },
            host: Platform::new(text("HOST")?),
            debug: text("PROFILE")? == "debug",
            has_links_key: env.untracked("CARGO_MANIFEST_LINKS").is_some(),
            features: env
                .untracked_text("CARGO_CFG_FEATURE")
                .iter()
                .flat_map(|list| list.split(','))
                .map(String::from)
                .collect(),
        };
        crate::sys::files::one_line(&script.root)
            .and(crate::sys::files::one_line(&script.out_dir))?;
        Ok(script)
    }

    pub fn request<'a>(
        &'a self,
        settings: &'a Settings,
        groups: &'a [Group],
        env: &'a Env,
        earlier: &'a Totals,
    ) -> Result<Request<'a>> {
        Ok(Request {
            goal: Goal::Build(Policy::from_env(env)?),
            package: &settings.package,
            groups,
            env,
            root: &self.root,
            target: &self.target,
            host: &self.host,
            debug: self.debug,
            variables_win: true,
            identity: &self.identity,
            generated: Some(&self.out_dir),
            earlier,
        })
    }

    /// The manifest's settings, with the features of this build.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = manifest::read(&self.root.join("Cargo.toml"))?;
        settings.features.enabled.clone_from(&self.features);
        Ok(settings)
    }
}

/// Whether the user, or docs.rs, asks for a build without kernels.
pub(super) fn is_skipped(env: &Env) -> Result<bool> {
    // Both are read, so that Cargo watches both.
    let is_asked = env.switch("GPU_BUILD_SKIP")?;
    let is_for_docs = env.get("DOCS_RS").is_some();
    Ok(is_asked || is_for_docs)
}

/// Lines for Cargo, printed only once the build has succeeded, so that they bury no error.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Directives(String);

impl Directives {
    /// The one-colon form, which works whatever `rust-version` the user's package declares.
    /// A value can never start a new line.
    pub fn add(&mut self, key: &str, value: impl std::fmt::Display) {
        let value = value.to_string().replace(|c: char| c.is_control() && c != '\t', " ");
        self.0 += &format!("cargo:{key}={value}\n");
    }

    /// Each line's key and value.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.strip_prefix("cargo:")?.split_once('='))
    }

    pub fn warn(&mut self, warning: &str) {
        for line in warning.lines() {
            self.add("warning", line);
        }
    }

    pub fn group(&mut self, name: &str, is_built: bool) {
        self.add("rustc-check-cfg", format!("cfg({GROUP_CFG}, values({name:?}))"));
        if is_built {
            self.add("rustc-cfg", format!("{GROUP_CFG}={name:?}"));
        }
    }

    /// Links an archive that we made. If it `is_whole`, objects that nothing names are linked too.
    pub fn archive(&mut self, folder: &Path, name: &str, is_whole: bool) {
        self.search(folder);
        let kind = if is_whole { "static:+whole-archive" } else { "static" };
        self.add("rustc-link-lib", format!("{kind}={name}"));
    }

    pub fn search(&mut self, folder: &Path) {
        self.add("rustc-link-search", format!("native={}", folder.display()));
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one place that talks to Cargo")]
    pub fn print(self, env: &Env) {
        let variables: String = env
            .tracked()
            .iter()
            .map(|name| format!("cargo:rerun-if-env-changed={name}\n"))
            .collect();
        let _ = std::io::stdout().lock().write_all((self.0 + &variables).as_bytes());
    }
}

/// Ends a build script with a readable error in place of a panic.
#[expect(clippy::disallowed_methods, reason = "the functions without `try_` promise this")]
pub(crate) fn fail(error: &Error) -> ! {
    let _ = writeln!(std::io::stderr(), "\n{}\n", error.render());
    std::process::exit(1)
}
