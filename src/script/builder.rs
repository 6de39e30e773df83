//! The chained builder.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::arch::ArchList;
use crate::build::report::Report;
use crate::build::{self, Controls};
use crate::error::{Error, Result};
use crate::script::cargo::fail;
use crate::settings::{
    Compress, Config, Cudart, FastCompile, FileRule, Group, Limits, Output, SourceSpec,
};
use crate::sys::files::one_line;
use crate::toolkit::discover::parse_requirement;

/// A build described in code, for generated sources and computed settings.
///
/// It starts from the manifest's `[package.metadata.gpu-build]`, and each method has the meaning
/// of the key of the same name: lists are added to, and single values replaced. A bad value is
/// reported when the build runs.
///
/// ```no_run
/// let tile = if std::env::var("CARGO_FEATURE_WIDE").is_ok() { "64" } else { "32" };
/// gpu_build::Build::new()
///     .archs("80 90")
///     .file("kernels/saxpy.cu")
///     .include("kernels/common")
///     .define("TILE", tile)
///     .compile("math");
/// ```
#[derive(Clone, Default)]
pub struct Build {
    package: Config,
    group: Group,
    controls: Controls,
    fault: Option<Error>,
}

/// Running it. The plain forms print the error and end the process, as a build script should.
impl Build {
    /// A build with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Builds one group, which becomes the module `name` in `gpu_build.rs`. If the manifest has a
    /// group of that name, these settings add to it. A script may call this once for each group.
    ///
    /// ```no_run
    /// use gpu_build::{Build, Output};
    /// Build::new().source("kernels/portable").compile("portable");
    /// Build::new().source("kernels/host").output(Output::StaticLib).rdc(true).compile("host");
    /// ```
    pub fn compile(&self, name: &str) -> Report {
        self.try_compile(name).unwrap_or_else(|error| fail(&error))
    }

    /// [`Self::compile`], returning the error.
    ///
    /// ```no_run
    /// let result = gpu_build::Build::new().source("kernels/*.cu").try_compile("kernels");
    /// if let Err(error) = result {
    ///     eprintln!("{}\n{error}", error.diagnostics());
    ///     std::process::exit(1);
    /// }
    /// ```
    pub fn try_compile(&self, name: &str) -> Result<Report> {
        super::run(&self.as_group(name)?, &self.controls)
    }

    /// Builds every group in the manifest, with these settings as defaults for each.
    ///
    /// ```no_run
    /// let mut build = gpu_build::Build::new();
    /// if std::env::var("CARGO_FEATURE_FAST").is_ok() {
    ///     build.flag("--use_fast_math");
    /// }
    /// build.run();
    /// ```
    pub fn run(&self) -> Report {
        self.try_run().unwrap_or_else(|error| fail(&error))
    }

    /// [`Self::run`], returning the error.
    ///
    /// ```no_run
    /// gpu_build::Build::new().lineinfo(true).try_run()?;
    /// # Ok::<(), gpu_build::Error>(())
    /// ```
    pub fn try_run(&self) -> Result<Report> {
        self.check()?;
        if !self.group.sources.is_empty() {
            return Err(Error::config(
                "`run` builds the manifest's groups, and cannot take sources",
            )
            .help("end the chain with `compile(\"NAME\")`"));
        }
        super::run(&Config { shared: self.group.clone(), ..self.package.clone() }, &self.controls)
    }

    /// Builds outside Cargo, into `folder`: no manifest is read, and no bindings are written.
    /// Paths start at the current folder, and [`Self::archs`] wins over the environment.
    ///
    /// ```no_run
    /// let report = gpu_build::Build::new().archs("90").file("saxpy.cu").compile_into("kernels", "out");
    /// assert!(report.artifacts()[0].path().ends_with("saxpy.fatbin"));
    /// ```
    pub fn compile_into(&self, name: &str, folder: impl AsRef<Path>) -> Report {
        self.try_compile_into(name, folder).unwrap_or_else(|error| fail(&error))
    }

    /// [`Self::compile_into`], returning the error.
    ///
    /// ```no_run
    /// gpu_build::Build::new().archs("80 90").source("kernels").try_compile_into("math", "out")?;
    /// # Ok::<(), gpu_build::Error>(())
    /// ```
    pub fn try_compile_into(&self, name: &str, folder: impl AsRef<Path>) -> Result<Report> {
        build::standalone(&self.as_group(name)?, folder.as_ref(), &self.controls)
    }

    fn check(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)
    }

    fn as_group(&self, name: &str) -> Result<Config> {
        self.check()?;
        Ok(Config {
            groups: [(name.to_owned(), self.group.clone())].into(),
            ..self.package.clone()
        })
    }

    fn set(&mut self, change: impl FnOnce(&mut Self)) -> &mut Self {
        change(self);
        self
    }

    /// Applies a value that was checked, or keeps the first fault for later.
    fn checked<T>(&mut self, value: Result<T>, change: impl FnOnce(&mut Self, T)) -> &mut Self {
        match value {
            Ok(value) => change(self, value),
            Err(error) => _ = self.fault.get_or_insert(error),
        }
        self
    }

    fn path(&mut self, path: &Path, change: impl FnOnce(&mut Self, String)) -> &mut Self {
        self.checked(one_line(path).map(str::to_owned), change)
    }
}

/// Settings of the package.
impl Build {
    /// The targets, such as `"80 86 90 120"`. `GPU_BUILD_ARCHS` wins over it.
    pub fn archs(&mut self, list: &str) -> &mut Self {
        self.archs_from(list, "`Build::archs`")
    }

    #[doc(hidden)]
    pub fn archs_from(&mut self, list: &str, origin: &str) -> &mut Self {
        self.checked(ArchList::parse(list, origin), |b, list| b.package.archs = Some(list))
    }

    /// The targets of debug builds. With no GPU, `"native"` is the lowest of [`Self::archs`].
    pub fn dev_archs(&mut self, list: &str) -> &mut Self {
        self.checked(ArchList::parse(list, "`Build::dev_archs`"), |b, list| {
            b.package.dev_archs = Some(list)
        })
    }

    /// Fails the build if this GPU could not run it.
    pub fn require(&mut self, gpu: &str) -> &mut Self {
        self.checked(gpu.parse(), |b, gpu| b.package.require.push(gpu))
    }

    /// The oldest driver that must load it, such as `"580"`.
    pub fn min_driver(&mut self, version: &str) -> &mut Self {
        self.checked(version.parse(), |b, driver| b.package.min_driver = Some(driver))
    }

    /// The toolkit versions that may build it, such as `"~13.0"`.
    pub fn toolkit(&mut self, requirement: &str) -> &mut Self {
        self.checked(parse_requirement(requirement), |b, wanted| b.package.toolkit = Some(wanted))
    }

    /// Fails the build if its device code takes more bytes than this.
    pub fn max_size(&mut self, bytes: u64) -> &mut Self {
        self.set(|b| b.package.max_size = Some(bytes))
    }

    /// A folder that dependants get in `DEP_<LINKS>_INCLUDE`.
    pub fn export_include(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.path(folder.as_ref(), |b, folder| b.package.export_include.push(folder))
    }

    /// Whether fatbins go in the section where cuobjdump finds them (the default). A crate with
    /// `#![forbid(unsafe_code)]` must turn it off.
    pub fn link_section(&mut self, on: bool) -> &mut Self {
        self.set(|b| b.package.link_section = Some(on))
    }

    /// At most this many compilers at once. Cargo's own limit holds either way.
    pub fn jobs(&mut self, count: usize) -> &mut Self {
        self.set(|b| b.controls.jobs = Some(count))
    }

    #[doc(hidden)]
    pub fn progress(
        &mut self,
        tell: impl Fn(usize, usize, &str) + Send + Sync + 'static,
    ) -> &mut Self {
        self.set(|b| b.controls.progress = Some(Arc::new(tell)))
    }
}

/// Settings of the group.
impl Build {
    /// Adds exactly this source file.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.path(path.as_ref(), |b, path| b.group.sources.push(SourceSpec::File(path)))
    }

    /// Adds each of these source files.
    pub fn files(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> &mut Self {
        paths.into_iter().fold(self, Self::file)
    }

    /// Adds a file, the `.cu` files under a folder, or those that match a glob.
    pub fn source(&mut self, pattern: impl AsRef<Path>) -> &mut Self {
        self.path(pattern.as_ref(), |b, pattern| b.group.sources.push(SourceSpec::Pattern(pattern)))
    }

    /// Leaves out the sources that match a path or glob.
    pub fn exclude(&mut self, pattern: &str) -> &mut Self {
        self.set(|b| b.group.exclude.push(pattern.to_owned()))
    }

    /// What the sources become.
    pub fn output(&mut self, output: Output) -> &mut Self {
        self.set(|b| b.group.output = Some(output))
    }

    /// The group's own targets, for code that only some GPUs run. The environment's list can
    /// narrow them, but never adds a GPU that they exclude.
    pub fn group_archs(&mut self, list: &str) -> &mut Self {
        self.checked(ArchList::parse(list, "`Build::group_archs`"), |b, list| {
            b.group.limits.archs = Some(list)
        })
    }

    /// Drops the targets below this one.
    pub fn min_arch(&mut self, arch: &str) -> &mut Self {
        self.checked(arch.parse(), |b, arch| b.group.limits.min_arch = Some(arch))
    }

    /// Leaves the group out with a toolkit older than this, such as `"12.8"`.
    pub fn min_toolkit(&mut self, release: &str) -> &mut Self {
        self.checked(release.parse(), |b, release| b.group.min_toolkit = Some(release))
    }

    /// [`Self::group_archs`] for just the sources that match `pattern`.
    pub fn file_archs(&mut self, pattern: &str, list: &str) -> &mut Self {
        self.checked(ArchList::parse(list, "`Build::file_archs`"), |b, list| {
            b.rule(pattern).limits = Limits { archs: Some(list), min_arch: None }
        })
    }

    /// [`Self::min_arch`] for just the sources that match `pattern`.
    pub fn file_min_arch(&mut self, pattern: &str, arch: &str) -> &mut Self {
        self.checked(arch.parse(), |b, arch| b.rule(pattern).limits.min_arch = Some(arch))
    }

    /// [`Self::flag`] for just the sources that match `pattern`; `-D` works too.
    pub fn file_flag(&mut self, pattern: &str, flag: &str) -> &mut Self {
        self.set(|b| b.rule(pattern).flags.push(flag.to_owned()))
    }

    fn rule(&mut self, pattern: &str) -> &mut FileRule {
        self.group.files.push(FileRule { pattern: pattern.to_owned(), ..FileRule::default() });
        let last = self.group.files.len() - 1;
        &mut self.group.files[last]
    }

    /// Adds an include folder. `${NAME}` in it is replaced by that variable.
    pub fn include(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.path(folder.as_ref(), |b, folder| b.group.include.push(folder))
    }

    /// Defines a macro, with a value or with `None`. The value arrives as it is.
    pub fn define<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Self {
        self.set(|b| b.group.defines.push(definition(name, value.into())))
    }

    /// Defines a macro only for the targets in `range`, such as `"<80"`. Host code counts as the
    /// highest target.
    pub fn arch_define<'a>(
        &mut self,
        range: &str,
        name: &str,
        value: impl Into<Option<&'a str>>,
    ) -> &mut Self {
        self.checked(range.parse(), |b, range| {
            b.group.arch_defines.push((range, definition(name, value.into())))
        })
    }

    /// Adds a flag for nvcc.
    pub fn flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.set(|b| b.group.flags.push(flag.as_ref().to_owned()))
    }

    /// Adds each of these flags for nvcc.
    pub fn flags(&mut self, flags: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Self {
        flags.into_iter().fold(self, Self::flag)
    }

    /// Adds a flag for the host compiler.
    pub fn host_flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.set(|b| b.group.host_flags.push(flag.as_ref().to_owned()))
    }

    /// Separate compilation: device calls across the group's files, and launches from the device.
    pub fn rdc(&mut self, on: bool) -> &mut Self {
        self.set(|b| b.group.rdc = Some(on))
    }

    /// Device link-time optimisation, which implies [`Self::rdc`].
    pub fn lto(&mut self, on: bool) -> &mut Self {
        self.set(|b| b.group.lto = Some(on))
    }

    /// Source lines for profilers.
    pub fn lineinfo(&mut self, on: bool) -> &mut Self {
        self.set(|b| b.group.lineinfo = Some(on))
    }

    /// Unoptimised device code for cuda-gdb: nvcc's `-G`.
    pub fn device_debug(&mut self, on: bool) -> &mut Self {
        self.set(|b| b.group.device_debug = Some(on))
    }

    /// Whether PTX with no cubin beside it is put through ptxas (the default). Turn it off for
    /// PTX that another compiler finishes, such as OptiX.
    pub fn check_ptx(&mut self, on: bool) -> &mut Self {
        self.set(|b| b.group.check_ptx = Some(on))
    }

    /// How images are compressed. Without it, nvcc compresses PTX and large cubins only.
    pub fn compress(&mut self, mode: Compress) -> &mut Self {
        self.set(|b| b.group.compress = Some(mode))
    }

    /// nvcc's `-Ofc`, in debug builds only: a shorter compile and slower kernels.
    pub fn fast_compile(&mut self, level: FastCompile) -> &mut Self {
        self.set(|b| b.group.fast_compile = Some(level))
    }

    /// nvcc's `--split-compile`, with this many threads for each step. It can change machine code.
    pub fn split_compile(&mut self, threads: u32) -> &mut Self {
        self.set(|b| b.group.split_compile = Some(threads))
    }

    /// How the CUDA runtime is linked.
    pub fn cudart(&mut self, mode: Cudart) -> &mut Self {
        self.set(|b| b.group.cudart = Some(mode))
    }

    /// Links a CUDA library, such as `"cublas"`, or `"cuda"` for the driver API.
    pub fn lib(&mut self, name: &str) -> &mut Self {
        self.set(|b| b.group.libs.push(name.to_owned()))
    }
}

fn definition(name: &str, value: Option<&str>) -> String {
    value.map_or(name.to_owned(), |value| format!("{name}={value}"))
}

impl fmt::Debug for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Build")
            .field("package", &self.package)
            .field("group", &self.group)
            .finish_non_exhaustive()
    }
}
