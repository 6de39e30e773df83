//! Where a toolkit keeps its parts in the system, wheel and conda layouts.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Toolkit;
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::files::{children, file_name, resolve};
use crate::sys::platform::Platform;
use crate::sys::process::ask;
use crate::sys::text::number_after;

/// The folder of the nvcc that `nvcc` is, or wraps.
pub(super) fn real_bin(nvcc: &Path) -> PathBuf {
    let beside = nvcc.parent().unwrap_or(Path::new("."));
    if beside.join("nvcc.profile").is_file() {
        return beside.to_owned();
    }
    let dry_run =
        ask(Command::new(nvcc).args(["--dryrun", "-E", "probe.cu"])).unwrap_or_else(|said| said);
    let here = dry_run.lines().find_map(|line| line.strip_prefix("#$ _HERE_="));
    here.map_or_else(|| beside.to_owned(), |here| resolve(Path::new(here)))
}

/// The nvcc in a toolkit's root, a conda prefix or a folder of wheels.
pub fn nvcc_under(folder: &Path) -> Option<PathBuf> {
    let wheels = children(&folder.join("nvidia")).into_iter().rev();
    let roots = [folder.to_owned(), folder.join("Library")].into_iter().chain(wheels);
    roots.map(|root| root.join(format!("bin/nvcc{EXE_SUFFIX}"))).find(|nvcc| nvcc.is_file())
}

fn target_folders(platform: &Platform) -> &'static [&'static str] {
    if platform.is_aarch64() { &["sbsa-linux", "aarch64-linux"] } else { &["x86_64-linux"] }
}

impl Toolkit {
    /// The folder above `bin`.
    pub fn root(&self) -> &Path {
        self.bin.parent().unwrap_or(&self.bin)
    }

    /// A helper program that came with this nvcc.
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        let folders = [self.bin.clone(), self.root().join("nvvm/bin")];
        folders
            .iter()
            .map(|folder| folder.join(format!("{name}{EXE_SUFFIX}")))
            .find(|path| path.is_file())
    }

    /// Those of these helper programs that it has.
    pub fn tools(&self, names: &[&str]) -> Vec<PathBuf> {
        names.iter().filter_map(|name| self.tool(name)).collect()
    }

    /// This toolkit's cuobjdump if it has one: that of another release may misread its output.
    pub fn cuobjdump(&self, env: &Env) -> Option<PathBuf> {
        self.tool("cuobjdump").or_else(|| env.program("cuobjdump"))
    }

    /// The folder with `cuda_runtime.h`.
    pub fn include_dir(&self) -> Option<PathBuf> {
        let per_target =
            target_folders(&Platform::host()).iter().map(|name| format!("targets/{name}/include"));
        let folders = per_target.chain(["include".to_owned(), "../../include".to_owned()]);
        folders
            .map(|folder| self.root().join(folder))
            .find(|folder| folder.join("cuda_runtime.h").is_file())
    }

    /// The folders that may hold libraries for `platform`, best first.
    pub fn lib_dirs(&self, platform: &Platform, env: &Env) -> Vec<PathBuf> {
        let processor = platform.triple.split('-').next().unwrap_or_default();
        let mut folders: Vec<String> = Vec::new();
        if platform.is_msvc() {
            folders.extend(["lib/x64", "lib/arm64", "lib"].map(String::from));
            folders.remove(usize::from(!platform.is_aarch64()));
        } else {
            folders
                .extend(target_folders(platform).iter().map(|name| format!("targets/{name}/lib")));
            folders.push(format!("cross/{processor}/lib"));
            if processor == std::env::consts::ARCH {
                folders.extend(["lib64", "lib"].map(String::from));
            }
            if self.root().ends_with("lib/nvidia-cuda-toolkit") {
                // Debian's package.
                folders.push(format!("../{processor}-linux-gnu"));
            }
        }
        let own = folders.iter().map(|folder| self.root().join(folder));
        env.paths("GPU_BUILD_LIB_DIRS")
            .into_iter()
            .chain(own)
            .filter(|dir| dir.is_dir())
            .map(|dir| resolve(&dir))
            .collect()
    }

    /// The compiler's packages and their releases, as pip or conda recorded them.
    fn parts(root: &Path) -> Vec<(PathBuf, String, String)> {
        const PREFIXES: [&str; 7] = [
            "nvidia_cuda_nvcc-",
            "nvidia_nvvm-",
            "nvidia_cuda_crt-",
            "cuda-nvcc-tools-",
            "cuda-nvvm-tools-",
            "cuda-nvvm-impl-",
            "cuda-crt-tools-",
        ];
        let is_wheel = resolve(root).parent().is_some_and(|parent| parent.ends_with("nvidia"));
        let records = children(&root.join(if is_wheel { "../.." } else { "conda-meta" }));
        let part = |path: PathBuf| {
            let prefix = PREFIXES.iter().find(|prefix| file_name(&path).starts_with(*prefix))?;
            let version = number_after(file_name(&path), prefix)?.to_owned();
            let record = if is_wheel { path.join("METADATA") } else { path };
            Some((record, prefix.trim_end_matches('-').replace('_', "-"), version))
        };
        records.into_iter().filter_map(part).collect()
    }

    /// Fails if nvcc and its parts come from different releases.
    pub fn check_parts(&self) -> Result<()> {
        let (release, parts) = (self.release(), Self::parts(self.root()));
        let matches = |version: &String| version.starts_with(&format!("{release}."));
        // `pip install --target --upgrade` leaves the records of older versions behind.
        let is_foreign = |name: &String| {
            !parts.iter().any(|(_, other, version)| other == name && matches(version))
        };
        match parts.iter().find(|(_, name, _)| is_foreign(name)) {
            None => Ok(()),
            Some((_, name, version)) => {
                let place = self.root().display();
                let message = format!(
                    "the toolkit in {place} mixes releases: nvcc is {}, but {name} is {version}",
                    self.version
                );
                Err(Error::toolkit(message).help(format!(
                    "pin every part, as `pip install 'cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={release}.*'` does, \
                     or run `cargo gpu-build toolkit install {release}`"
                )))
            }
        }
    }

    /// Files that change or vanish when the toolkit does.
    pub(crate) fn witnesses(&self) -> Vec<PathBuf> {
        let mut files = vec![self.found_as.clone(), self.bin.join("nvcc.profile")];
        files.extend(self.tools(&["nvcc", "cicc", "ptxas", "fatbinary", "cuobjdump"]));
        // Cargo sees only newer files, and a link such as /usr/local/cuda may turn to older ones.
        // A versioned name, reached through that link, goes missing instead.
        if let Some(root) = self.found_as.parent().and_then(Path::parent) {
            files.extend(Self::parts(root).into_iter().map(|(record, ..)| record));
            let libraries = children(&root.join("lib64")).into_iter();
            files.extend(libraries.filter(|path| file_name(path).starts_with("libcudart.so.")));
        }
        files.retain(|path| path.is_file());
        files
    }
}
