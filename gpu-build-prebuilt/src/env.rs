//! The only reader of environment variables. It remembers each name, for `rerun-if-env-changed`.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::PathBuf;

/// The environment. An empty variable counts as unset.
pub struct Env<'a> {
    look_up: &'a dyn Fn(&str) -> Option<OsString>,
    read: RefCell<Vec<String>>,
}

impl<'a> Env<'a> {
    /// `look_up` gives a variable's value.
    pub fn new(look_up: &'a dyn Fn(&str) -> Option<OsString>) -> Self {
        Self { look_up, read: RefCell::default() }
    }

    /// The names of the variables whose change must rerun the build script.
    pub fn tracked(&self) -> Vec<String> {
        self.read.borrow().clone()
    }

    /// A variable whose change must rerun the build script.
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.raw(name).map(|value| value.to_string_lossy().trim().to_owned())
    }

    /// The same, as a path.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.raw(name).map(PathBuf::from)
    }

    /// The same, as a list in the form of `PATH`.
    pub(crate) fn paths(&self, name: &str) -> Vec<PathBuf> {
        let list = self.raw(name).unwrap_or_default();
        std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
    }

    /// A variable that Cargo tracks itself, or that cannot change the output.
    pub(crate) fn untracked(&self, name: &str) -> Option<OsString> {
        (self.look_up)(name).filter(|value| !value.to_string_lossy().trim().is_empty())
    }

    /// The same, as text.
    pub(crate) fn untracked_text(&self, name: &str) -> Option<String> {
        self.untracked(name).map(|value| value.to_string_lossy().trim().to_owned())
    }

    /// Where installed toolkits, the cache and downloads live.
    pub fn home(&self) -> Option<PathBuf> {
        let user_cache = || {
            if cfg!(windows) {
                self.path("LOCALAPPDATA")
            } else {
                self.path("XDG_CACHE_HOME").or_else(|| Some(self.path("HOME")?.join(".cache")))
            }
        };
        let home = self.path("GPU_BUILD_HOME").or_else(|| Some(user_cache()?.join("gpu-build")))?;
        std::path::absolute(home).ok()
    }

    fn raw(&self, name: &str) -> Option<OsString> {
        let mut read = self.read.borrow_mut();
        if !read.iter().any(|known| known == name) {
            read.push(name.to_owned());
        }
        self.untracked(name)
    }
}
