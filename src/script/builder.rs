//! The chained builder.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::cargo::fail;
use crate::arch::{Arch, ArchList, CudaVersion, Gpu};
use crate::device::compat::Driver;
use crate::error::{Error, Result};
use crate::pipeline::Controls;
use crate::pipeline::report::Report;
use crate::settings::keys::{group_keys, package_keys};
use crate::settings::layer::{Layer, List};
use crate::settings::pinned::Pinned;
use crate::settings::values::*;
use crate::settings::variables::literal;
use crate::settings::{Family, GroupKeys, Settings};
use crate::sys::files::one_line;
use crate::toolkit::components::Component;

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
    settings: Settings,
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
        if !self.settings.shared.sources.is_empty() {
            return Err(Error::config(
                "`run` builds the manifest's groups, and cannot take sources",
            )
            .help("end the chain with `compile(\"NAME\")`"));
        }
        super::run(&self.settings, &self.controls)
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
        super::standalone(&self.as_group(name)?, folder.as_ref(), &self.controls)
    }

    fn check(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)
    }

    fn as_group(&self, name: &str) -> Result<Settings> {
        self.check()?;
        let mut settings = self.settings.clone();
        settings.package.kernels.insert(name.to_owned(), std::mem::take(&mut settings.shared));
        Ok(settings)
    }

    /// Makes a change, or keeps its fault for when the build runs.
    fn set(&mut self, change: impl FnOnce(&mut Settings) -> Result<()>) -> &mut Self {
        if let Err(error) = change(&mut self.settings) {
            self.fault.get_or_insert(error);
        }
        self
    }
}

macro_rules! declare_methods {
    ($(#[$doc:meta])* $part:ident: $_name:ident { $(
        $(#[$each:meta])* $field:ident: $_type:ty, in [$($_table:ident),+]
        $(=> $method:ident($argument:ident: $type:ty) = $value:expr)?;
    )* }) => {
        $(#[$doc])*
        impl Build {
            $(declare_methods! { $part.$field $(#[$each])* $($method($argument: $type) = $value)? })*
        }
    };
    ($part:ident.$field:ident $(#[$doc:meta])*) => {};
    ($part:ident.$field:ident $(#[$doc:meta])* $method:ident($argument:ident: $type:ty) = $value:expr) => {
        $(#[$doc])*
        pub fn $method(&mut self, $argument: $type) -> &mut Self {
            self.set(|settings| Ok(settings.$part.$field.layer(&$value.into())))
        }
    };
}

package_keys!(declare_methods);
group_keys!(declare_methods);

/// Settings that take several values, or that have no key.
impl Build {
    /// Adds exactly this source file.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.set(|s| {
            path_text(path).map(|path| s.shared.sources.layer(&SourceSpec::File(path).into()))
        })
    }

    /// Adds each of these source files.
    pub fn files(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> &mut Self {
        paths.into_iter().fold(self, Self::file)
    }

    /// Adds each of these flags for nvcc.
    pub fn flags(&mut self, flags: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Self {
        flags.into_iter().fold(self, Self::flag)
    }

    /// Defines a macro, with a value or with `None`. The value arrives as it is.
    pub fn define<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Self {
        self.settings.shared.defines.layer(&definition(name, value.into()));
        self
    }

    /// Defines a macro only for the targets in `range`, such as `"<80"`. Host code counts as the
    /// highest target.
    pub fn arch_define<'a>(
        &mut self,
        range: &str,
        name: &str,
        value: impl Into<Option<&'a str>>,
    ) -> &mut Self {
        let define = definition(name, value.into());
        self.set(|s| range.parse().map(|range| s.shared.arch_defines.0.push((range, define))))
    }

    /// [`Self::incremental`] in debug builds only, so that a release has nvcc's own code. It is
    /// the manifest's `incremental = "dev"`.
    pub fn dev_incremental(&mut self) -> &mut Self {
        self.settings.shared.incremental = Some(Incremental::InDebugBuilds);
        self
    }

    /// Adds the `include` folders of the repository `git`, at the commit `rev`.
    pub fn headers(&mut self, name: &str, git: &str, rev: &str, include: &[&str]) -> &mut Self {
        self.set(|s| {
            Pinned::new(git, rev, include)
                .map(|pinned| _ = s.shared.headers.insert(name.to_owned(), pinned))
        })
    }

    /// Builds instances of the kernel template `name`, such as `"ns::pool"`, and gives the typed
    /// bindings one generic method for them.
    pub fn family(&mut self, name: &str, family: Family) -> &mut Self {
        self.set(|s| {
            family.check().map_err(|error| error.within(format!("the family `{name}`")))?;
            s.shared.families.insert(name.to_owned(), family);
            Ok(())
        })
    }

    /// Joins the `extern "C"` kernels whose names end in `_` and `suffix` into families, as the
    /// instances for the C++ type `cpp`. It is an entry of `suffixes`.
    pub fn suffix(&mut self, suffix: &str, cpp: &str) -> &mut Self {
        self.settings.shared.suffixes.insert(suffix.to_owned(), cpp.to_owned());
        self
    }

    /// Has the typed bindings use the Rust type at `path` for the C++ type `cpp`. It is an entry
    /// of `types`.
    pub fn map_type(&mut self, cpp: &str, path: &str) -> &mut Self {
        self.set(|s| {
            s.shared.types.insert(cpp.to_owned(), RustType::try_from(path.to_owned())?);
            Ok(())
        })
    }

    /// [`Self::group_archs`] for just the sources that match `pattern`.
    pub fn file_archs(&mut self, pattern: &str, list: &str) -> &mut Self {
        let archs = ArchList::parse(list, "`Build::file_archs`").map(Some);
        self.for_files(pattern, archs.map(|archs| GroupKeys { archs, ..GroupKeys::default() }))
    }

    /// [`Self::min_arch`] for just the sources that match `pattern`.
    pub fn file_min_arch(&mut self, pattern: &str, arch: &str) -> &mut Self {
        let keys =
            arch.parse().map(|arch| GroupKeys { min_arch: Some(arch), ..GroupKeys::default() });
        self.for_files(pattern, keys)
    }

    /// [`Self::flag`] for just the sources that match `pattern`; `-D` works too.
    pub fn file_flag(&mut self, pattern: &str, flag: &str) -> &mut Self {
        self.for_files(
            pattern,
            Ok(GroupKeys { flags: flag.to_owned().into(), ..GroupKeys::default() }),
        )
    }

    /// [`Self::feature`] for just the sources that match `pattern`.
    pub fn file_feature(&mut self, pattern: &str, name: &str) -> &mut Self {
        self.for_files(
            pattern,
            Ok(GroupKeys { features: name.to_owned().into(), ..GroupKeys::default() }),
        )
    }

    fn for_files(&mut self, pattern: &str, keys: Result<GroupKeys>) -> &mut Self {
        self.set(|s| keys.map(|keys| s.shared.files.0.push((pattern.to_owned(), keys))))
    }

    /// At most this many compilers at once. Cargo's own limit holds either way.
    pub fn jobs(&mut self, count: usize) -> &mut Self {
        self.controls.jobs = Some(count);
        self
    }

    pub(crate) fn archs_from(&mut self, list: &str, origin: &str) -> &mut Self {
        self.set(|s| ArchList::parse(list, origin).map(|list| s.package.archs = Some(list)))
    }

    pub(crate) fn progress(
        &mut self,
        tell: impl Fn(usize, usize, &str) + Send + Sync + 'static,
    ) -> &mut Self {
        self.controls.progress = Some(Arc::new(tell));
        self
    }
}

fn path_text(path: impl AsRef<Path>) -> Result<String> {
    one_line(path.as_ref()).map(str::to_owned)
}

fn definition(name: &str, value: Option<&str>) -> List<String> {
    literal(&value.map_or(name.to_owned(), |value| format!("{name}={value}"))).into()
}

impl fmt::Debug for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Build").field("settings", &self.settings).finish_non_exhaustive()
    }
}
