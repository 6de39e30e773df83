//! Makes facades: folders that look like a toolkit from NVIDIA's installer, whose nvcc is ours.
//!
//! Tools find a toolkit from nvcc's path, and CMake stores that path. So a facade has a fixed place,
//! holds its own copy of our command, and is only ever changed one whole file at a time.
//!
//! ```text
//! <home>/exec/<version>-<hash of the real nvcc's path>/
//! ```

pub mod dispatch;
mod links;
mod stub;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::cli::render;
use crate::error::{Error, IoContext, Result};
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::files::{Scratch, children, resolve, symlink};
use crate::toolkit::{Toolkit, facade};

pub use links::shared_library_links;

pub struct Facade {
    pub root: PathBuf,
}

impl Facade {
    /// Makes the facade of `toolkit`, or brings it up to date.
    pub fn prepare(toolkit: &Toolkit, env: &Env) -> Result<Self> {
        let no_home = Error::config("there is no home folder for our nvcc");
        let mut result = Err(no_home);
        for facade in Self::places(toolkit, env) {
            result = facade.update(toolkit, env).map(|()| facade);
            if result.is_ok() {
                break;
            }
        }
        result.map_err(|error| error.help("set GPU_BUILD_HOME to a folder that you can write to"))
    }

    /// Adds what `toolkit` has gained to its facade, if it has one.
    pub fn refresh(toolkit: &Toolkit, env: &Env) -> Result<()> {
        let mut existing = Self::places(toolkit, env).filter(|facade| facade.root.is_dir());
        existing.next().map_or(Ok(()), |facade| facade.update(toolkit, env))
    }

    /// Removes the facades of the toolkit that was in `folder`.
    pub fn remove_for(folder: &Path, env: &Env) -> Result<()> {
        let is_its = |root: &PathBuf| {
            facade::real_nvcc_of(root).is_some_and(|nvcc| nvcc.starts_with(folder))
        };
        let all = env.home().map(|home| children(&home.join("exec"))).unwrap_or_default();
        let mut its = all.into_iter().filter(is_its);
        its.try_for_each(|root| fs::remove_dir_all(&root).cannot("remove", &root))
    }

    /// `GPU_BUILD_HOME` may be shared and read-only, so the user's own folder comes second.
    fn places(toolkit: &Toolkit, env: &Env) -> impl Iterator<Item = Self> {
        let hash = Digest::of(toolkit.nvcc.as_os_str().as_encoded_bytes()).to_string();
        let name = format!("{}-{}", toolkit.version, &hash[..8]);
        let homes = [env.home(), env.with([("GPU_BUILD_HOME", "")]).home()];
        homes.into_iter().flatten().map(move |home| Self { root: home.join("exec").join(&name) })
    }

    pub fn nvcc(&self) -> PathBuf {
        self.root.join("bin/nvcc")
    }

    /// The libraries, for the loader and for tools that look under the root.
    pub fn lib_dir(&self) -> PathBuf {
        self.root.join(links::LIB)
    }

    /// The folders for the linker's default search.
    ///
    /// CMake leaves these out of a program's RUNPATH. That is right for the stubs. For the libraries
    /// it is not, so this names a second folder with the same links.
    pub fn link_dirs(&self) -> [PathBuf; 2] {
        [self.root.join(links::target_lib()), self.root.join(links::STUBS)]
    }

    fn update(&self, toolkit: &Toolkit, env: &Env) -> Result<()> {
        let links = links::of_facade(toolkit);
        let driver = Path::new(links::STUBS).join(stub::FILE);
        let lacks_stub = !links.contains_key(&driver) && !self.root.join(&driver).is_file();
        for (name, target) in &links {
            let link = self.root.join(name);
            if !fs::read_link(&link).is_ok_and(|old| old == *target) {
                self.replace(&link, |new| symlink(target, new).cannot("create", &link))?;
            }
        }
        for folder in [self.lib_dir()].into_iter().chain(self.link_dirs()) {
            for dead in children(&folder).iter().filter(|link| !link.exists()) {
                // Another `exec` may remove it first.
                let _ = fs::remove_file(dead);
            }
        }
        self.copy_program()?;
        // Most builds do not link the driver, so they go on without it.
        if let Some(include) = toolkit.include_dir().filter(|_| lacks_stub)
            && let Err(error) =
                self.replace(&self.root.join(driver), |new| stub::make(&include, new, env))
        {
            render::warning(format!("there is no stub of the driver to link with: {error}"));
        }
        Ok(())
    }

    fn copy_program(&self) -> Result<()> {
        let ours = std::env::current_exe().cannot("find", Path::new("this program"))?;
        let version = |path: &Path| fs::metadata(path).and_then(|m| Ok((m.len(), m.modified()?)));
        let (size, modified) = version(&ours).cannot("read", &ours)?;
        if version(&self.nvcc()).is_ok_and(|copy| copy == (size, modified)) {
            return Ok(());
        }
        self.replace(&self.nvcc(), |new| {
            let copied = fs::copy(&ours, new).and_then(|_| File::open(new)?.set_modified(modified));
            copied.cannot("copy", &ours)
        })
    }

    /// Has `make` create a file elsewhere, and renames that to `path`.
    fn replace(&self, path: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let scratch = Scratch::new(&self.root)?;
        let new = scratch.path().join("new");
        make(&new)?;
        fs::create_dir_all(path.parent().unwrap_or(&self.root)).cannot("create", path)?;
        fs::rename(&new, path).cannot("create", path)
    }
}

/// Whether `path` is a facade or lies in one.
pub fn is_in_facade(path: &Path) -> bool {
    path.ancestors().any(|folder| facade::real_nvcc_of(folder).is_some())
}

/// Whether `path` is the root of `toolkit`, or its nvcc.
pub fn names_toolkit(path: &Path, toolkit: &Toolkit) -> bool {
    let is_nvcc = |nvcc: &Path| resolve(nvcc) == resolve(&toolkit.nvcc);
    is_nvcc(path) || is_nvcc(&path.join("bin/nvcc")) || resolve(path) == resolve(toolkit.root())
}
