//! The only reader of environment variables. It remembers each name, for `rerun-if-env-changed`.

#![expect(clippy::disallowed_methods, reason = "this is the one reader")]

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Mutex;

use gpu_build_prebuilt::shared;

use crate::error::{Error, Result};
use crate::sys::sync::Locked;

/// A snapshot of the environment. An empty variable counts as unset.
#[derive(Debug)]
pub struct Env {
    values: BTreeMap<OsString, OsString>,
    read: Mutex<BTreeSet<String>>,
}

impl Env {
    /// This process's environment.
    pub fn current() -> Self {
        Self::from_pairs(std::env::vars_os())
    }

    /// An environment that holds just these variables.
    pub fn from_pairs<K: Into<OsString>, V: Into<OsString>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let values = pairs.into_iter().map(|(name, value)| (fold(&name.into()), value.into()));
        Self { values: values.collect(), read: Mutex::default() }
    }

    /// A copy with these variables replaced. An empty value unsets one.
    pub fn with<'a, V: Into<OsString>>(
        &self,
        changes: impl IntoIterator<Item = (&'a str, V)>,
    ) -> Self {
        let changes = changes.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self::from_pairs(self.values.clone().into_iter().chain(changes))
    }

    /// A variable whose change must rerun the build script.
    pub fn get(&self, name: &str) -> Option<String> {
        self.raw(name).map(|value| value.to_string_lossy().trim().to_owned())
    }

    /// The same, as a path.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.raw(name).map(PathBuf::from)
    }

    /// The same, as a list in the form of `PATH`.
    pub fn paths(&self, name: &str) -> Vec<PathBuf> {
        let paths = self.raw(name).into_iter().flat_map(std::env::split_paths);
        paths.filter(|path| !path.as_os_str().is_empty()).collect()
    }

    /// A variable that Cargo tracks itself, or that cannot change the output.
    pub fn untracked(&self, name: &str) -> Option<&OsStr> {
        let value = self.values.get(&fold(name.as_ref()))?;
        (!value.to_string_lossy().trim().is_empty()).then_some(value)
    }

    /// The same, as text.
    pub fn untracked_text(&self, name: &str) -> Option<String> {
        self.untracked(name).map(|value| value.to_string_lossy().into_owned())
    }

    /// The paths that dependencies have passed on as `DEP_…`, under names with this ending.
    pub fn of_dependencies(&self, ending: &str) -> Vec<PathBuf> {
        let is_wanted = |name: &str| name.starts_with("DEP_") && name.ends_with(ending);
        let found = self.values.iter().filter(|(name, _)| name.to_str().is_some_and(is_wanted));
        found.map(|(_, value)| value.into()).collect()
    }

    /// An on/off variable.
    pub fn switch(&self, name: &str) -> Result<bool> {
        match self.get(name).map(|value| value.to_lowercase()).as_deref() {
            None | Some("0" | "false" | "no" | "off") => Ok(false),
            Some("1" | "true" | "yes" | "on") => Ok(true),
            Some(other) => {
                Err(Error::config(format!("{name} is `{other}`")).help("set it to 1 or 0"))
            }
        }
    }

    /// Every match for `program` on `PATH`, in order. Cargo is not told to watch `PATH` for this.
    pub fn programs(&self, program: impl AsRef<OsStr>) -> Vec<PathBuf> {
        let cwd = std::env::current_dir().unwrap_or_default();
        let found = which::which_in_all(program.as_ref().to_owned(), self.untracked("PATH"), cwd);
        found.map(Iterator::collect).unwrap_or_default()
    }

    /// The first match for `program`, which may also be a path.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        self.programs(program).into_iter().next()
    }

    /// Where installed toolkits and the cache live.
    pub fn home(&self) -> Option<PathBuf> {
        self.share(|env| env.home())
    }

    /// Lets code of gpu-build-prebuilt read it.
    pub fn share<T>(&self, read: impl FnOnce(&shared::Env<'_>) -> T) -> T {
        let look_up = |name: &str| self.untracked(name).map(OsStr::to_owned);
        let env = shared::Env::new(&look_up);
        let result = read(&env);
        self.read.locked().extend(env.tracked());
        result
    }

    /// The folder for temporary files.
    pub fn temp_dir(&self) -> PathBuf {
        let default = || if cfg!(unix) { "/tmp".into() } else { std::env::temp_dir() };
        self.untracked("TMPDIR").map_or_else(default, PathBuf::from)
    }

    /// Records a variable that a tool or library reads on our behalf.
    pub fn track(&self, name: &str) {
        self.read.locked().insert(name.to_owned());
    }

    /// Every tracked name.
    pub fn tracked(&self) -> Vec<String> {
        self.read.locked().iter().cloned().collect()
    }

    /// The variables that are set but empty, which tools must not see either.
    pub fn blank(&self) -> Vec<String> {
        let is_blank = |name: &String| {
            self.values.contains_key(&fold(name.as_ref())) && self.untracked(name).is_none()
        };
        self.tracked().into_iter().filter(is_blank).collect()
    }

    fn raw(&self, name: &str) -> Option<&OsStr> {
        self.track(name);
        self.untracked(name)
    }
}

/// Windows ignores the case of names.
fn fold(name: &OsStr) -> OsString {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}
