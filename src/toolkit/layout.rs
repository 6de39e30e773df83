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

/// The program to run for the nvcc at `path`, and the root of the links that led to it, if any.
///
/// nvcc finds its files from the path that it is called by, so a lone link to it does not work.
/// But Nix keeps each part in a folder of its own, and only its tree of links is a whole toolkit.
pub(super) fn follow(path: &Path) -> (PathBuf, Option<PathBuf>) {
    let real = resolve(path);
    if !file_name(&real).starts_with("nvcc") {
        return (path.to_owned(), None);
    }
    let is_whole = root_of(&real).is_some_and(|root| headers_under(&root).is_some());
    if is_whole {
        return (real, None);
    }
    match tree_of_links(path) {
        Some(tree) if tree.join("bin/nvcc.profile").is_file() => {
            (tree.join("bin").join(file_name(&real)), Some(tree))
        }
        tree => (real, tree),
    }
}

/// The folder above the real `bin` that holds `nvcc`.
fn root_of(nvcc: &Path) -> Option<PathBuf> {
    Some(resolve(nvcc.parent()?).parent()?.to_owned())
}

/// Of the roots that the chain of links from `nvcc` passes through, the last that has the headers.
fn tree_of_links(nvcc: &Path) -> Option<PathBuf> {
    // Linux gives up after as many.
    const MAX_LINKS: usize = 40;
    let target = |link: &PathBuf| Some(link.parent()?.join(std::fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(nvcc.to_owned()), target).take(MAX_LINKS);
    chain.filter_map(|link| root_of(&link)).filter(|root| headers_under(root).is_some()).last()
}

fn headers_under(root: &Path) -> Option<PathBuf> {
    let per_target =
        target_folders(&Platform::host()).iter().map(|name| format!("targets/{name}/include"));
    let mut folders = per_target.chain(["include".to_owned()]).map(|folder| root.join(folder));
    folders.find(|folder| folder.join("cuda_runtime.h").is_file())
}

fn target_folders(platform: &Platform) -> &'static [&'static str] {
    if platform.is_aarch64() { &["sbsa-linux", "aarch64-linux"] } else { &["x86_64-linux"] }
}

impl Toolkit {
    /// The folder above `bin`.
    pub fn root(&self) -> &Path {
        self.bin.parent().unwrap_or(&self.bin)
    }

    /// Debian's package keeps nvcc under `/usr/lib`, and most other parts directly in `/usr`.
    fn debian_prefix(&self) -> Option<&Path> {
        self.root().ancestors().nth(2).filter(|_| self.root().ends_with("lib/nvidia-cuda-toolkit"))
    }

    /// Its own root, then the others that hold parts of it: a tree of links, and the libraries
    /// that NVIDIA's HPC SDK keeps beside `cuda`.
    fn roots(&self) -> Vec<PathBuf> {
        let mut roots = vec![self.root().to_owned()];
        roots.extend(self.tree.clone());
        // The SDK's toolkit is `cuda` or `cuda/RELEASE`, and its libraries vary in the same way.
        let cuda = self.root().ancestors().take(2).find(|folder| folder.ends_with("cuda"));
        if let Some(sdk) = cuda.and_then(Path::parent) {
            let release = self.release().to_string();
            let math = sdk.join("math_libs");
            let comm = sdk.join("comm_libs");
            let math_choices = [math.join(&release), math];
            let nccl_choices = [comm.join(&release).join("nccl"), comm.join("nccl")];
            for choices in [math_choices, nccl_choices] {
                roots.extend(choices.into_iter().find(|folder| folder.is_dir()));
            }
        }
        roots
    }

    /// Folders with its headers that nvcc may not search by itself.
    pub fn extra_include_dirs(&self) -> Vec<PathBuf> {
        let others = self.roots().into_iter().skip(1);
        let folders = others.map(|root| headers_under(&root).unwrap_or(root.join("include")));
        folders
            .flat_map(|folder| [folder.join("cccl"), folder])
            .filter(|folder| folder.is_dir())
            .collect()
    }

    /// A helper program that came with this nvcc.
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        let roots = self.roots().into_iter().chain(self.debian_prefix().map(Path::to_owned));
        let folders = roots.flat_map(|root| [root.join("bin"), root.join("nvvm/bin")]);
        [self.bin.clone()]
            .into_iter()
            .chain(folders)
            .map(|folder| folder.join(format!("{name}{EXE_SUFFIX}")))
            .find(|path| path.is_file())
    }

    /// The helper programs with these names. Absent ones are left out.
    pub fn tools(&self, names: &[&str]) -> Vec<PathBuf> {
        names.iter().filter_map(|name| self.tool(name)).collect()
    }

    /// This toolkit's cuobjdump if it has one: that of another release may misread its output.
    pub fn cuobjdump(&self, env: &Env) -> Option<PathBuf> {
        self.tool("cuobjdump").or_else(|| env.program("cuobjdump"))
    }

    /// The folder with `cuda_runtime.h`.
    pub fn include_dir(&self) -> Option<PathBuf> {
        let roots = self.roots();
        roots.iter().map(PathBuf::as_path).chain(self.debian_prefix()).find_map(headers_under)
    }

    /// The folders that may hold libraries for `platform`, best first.
    pub fn lib_dirs(&self, platform: &Platform, env: &Env) -> Vec<PathBuf> {
        let processor = platform.triple.split('-').next().unwrap_or_default();
        let mut folders: Vec<String> = Vec::new();
        if platform.is_msvc() {
            let own = if platform.is_aarch64() { "lib/arm64" } else { "lib/x64" };
            folders.extend([own, "lib"].map(String::from));
        } else {
            folders
                .extend(target_folders(platform).iter().map(|name| format!("targets/{name}/lib")));
            folders.push(format!("cross/{processor}/lib"));
            if processor == std::env::consts::ARCH {
                folders.extend(["lib64", "lib"].map(String::from));
            }
            if self.debian_prefix().is_some() {
                folders.push(format!("../{processor}-linux-gnu"));
            }
        }
        let roots = self.roots();
        let own = roots.iter().flat_map(|root| folders.iter().map(|folder| root.join(folder)));
        let all = env.paths("GPU_BUILD_LIB_DIRS").into_iter().chain(own);
        let mut found = Vec::from_iter(all.filter(|dir| dir.is_dir()).map(|dir| resolve(&dir)));
        // `lib64` is often a link to its neighbour in this list.
        found.dedup();
        found
    }

    /// The compiler's packages and their releases, as pip or conda recorded them.
    fn compiler_packages(root: &Path) -> Vec<(PathBuf, String, String)> {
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
        let release = self.release();
        let parts = Self::compiler_packages(self.root());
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
                    "pin every part, as `pip install \
                     'cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={release}.*'` does, or run `cargo \
                     gpu-build toolkit install {release}`"
                )))
            }
        }
    }

    /// Files that change or vanish when the toolkit does.
    pub(crate) fn watched_files(&self) -> Vec<PathBuf> {
        let mut files = vec![self.found_as.clone(), self.bin.join("nvcc.profile")];
        files.extend(self.tools(&["nvcc", "cicc", "ptxas", "fatbinary", "cuobjdump"]));
        // A link such as /usr/local/cuda may be pointed at an older toolkit, and Cargo notices only
        // newer or missing files. So we also name files that have the version in their name.
        if let Some(root) = self.found_as.parent().and_then(Path::parent) {
            files.extend(Self::compiler_packages(root).into_iter().map(|(record, ..)| record));
            let libraries = children(&root.join("lib64")).into_iter();
            files.extend(libraries.filter(|path| file_name(path).starts_with("libcudart.so.")));
        }
        files.retain(|path| path.is_file());
        files
    }
}
