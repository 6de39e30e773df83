//! Every setting, declared once.
//!
//! An entry is a field, the manifest tables that take it as a key, and after `=>` the method of
//! `Build` that sets it, with the expression that converts its argument. The doc comment is that
//! method's. Each list is passed to a macro twice: `declare_keys` below makes the struct, and
//! `declare_methods` in `script/builder.rs` makes the methods. A list's first line, such as
//! `shared: GroupKeys`, says that its methods change `Settings::shared`, a `GroupKeys`.

use std::collections::BTreeMap;

use super::family::Family;
use super::layer::{Entries, Layer, List};
use super::pinned::Pinned;
use super::values::*;
use crate::arch::{Arch, ArchList, CudaVersion, Gpu};
use crate::device::compat::Driver;
use crate::toolkit::components::Component;

macro_rules! package_keys {
    ($declare:ident) => {
        $declare! {
            /// Settings of the package.
            package: PackageKeys {
                /// The targets, such as `"80 86 90 120"`. `GPU_BUILD_ARCHS` wins over it.
                archs: Option<ArchList>, in [Package]
                    => archs(list: &str) = ArchList::parse(list, "`Build::archs`")?;
                /// The targets of debug builds. With no GPU, `"native"` is the lowest of [`Self::archs`].
                dev_archs: Option<ArchList>, in [Package]
                    => dev_archs(list: &str) = ArchList::parse(list, "`Build::dev_archs`")?;
                /// Fails the build if this GPU could not run it.
                require: List<Gpu>, in [Package] => require(gpu: &str) = gpu.parse::<Gpu>()?;
                /// The oldest driver that must load it, such as `"580"`.
                min_driver: Option<Driver>, in [Package]
                    => min_driver(version: &str) = version.parse::<Driver>()?;
                /// The toolkit versions that may build it, such as `"~13.0"`.
                toolkit: Option<Requirement>, in [Package]
                    => toolkit(versions: &str) = Requirement::try_from(versions.to_owned())?;
                /// Fails the build if its device code takes more bytes than this.
                max_size: Option<ByteSize>, in [Package] => max_size(bytes: u64) = ByteSize(bytes);
                /// A folder that dependants get in `DEP_<LINKS>_INCLUDE`.
                export_include: List<String>, in [Package]
                    => export_include(folder: impl AsRef<Path>) = path_text(folder)?;
                /// Whether fatbins go in the section where cuobjdump finds them (the default). A crate
                /// with `#![forbid(unsafe_code)]` must turn it off.
                link_section: Option<bool>, in [Package] => link_section(on: bool) = on;
                /// Whether modules that the program never names are linked too (the default). Without
                /// them, no module can be in the section where cuobjdump looks.
                keep_unused: Option<bool>, in [Package] => keep_unused(on: bool) = on;
                /// The folder that `cargo gpu-build prebuild` fills, to be published with the crate.
                prebuilt: Option<String>, in [Package]
                    => prebuilt(folder: impl AsRef<Path>) = path_text(folder)?;
                /// Adds a Rust target for which the prebuilt folder holds the static libraries.
                prebuilt_platforms: List<String>, in [Package]
                    => prebuilt_platform(triple: &str) = triple.to_owned();
                /// Says that the prebuilt kernels suit every platform, though their sources use a
                /// platform's macro such as `_WIN32`.
                prebuilt_any_platform: Option<bool>, in [Package]
                    => prebuilt_any_platform(on: bool) = on;
                /// Where the prebuilt kernels are downloaded from. Only their records stay in the crate.
                prebuilt_url: Option<String>, in [Package] => prebuilt_url(url: &str) = url.to_owned();
                kernels: BTreeMap<String, GroupKeys>, in [Package];
            }
        }
    };
}

macro_rules! group_keys {
    ($declare:ident) => { $declare! {
        /// Settings of a group: sources that are built alike, and become one Rust module.
        shared: GroupKeys {
            /// Adds a file, the `.cu` files under a folder, or those that match a glob.
            sources: List<SourceSpec>, in [Group]
                => source(pattern: impl AsRef<Path>) = SourceSpec::Pattern(path_text(pattern)?);
            /// Leaves out the sources that match a path or glob.
            exclude: List<String>, in [Package, Group] => exclude(pattern: &str) = pattern.to_owned();
            /// What the sources become.
            output: Option<Output>, in [Package, Group] => output(output: Output) = output;
            /// The group's own targets, for code that only some GPUs run. The environment's list can
            /// narrow them, but never adds a GPU that they exclude.
            archs: Option<ArchList>, in [Group, File]
                => group_archs(list: &str) = ArchList::parse(list, "`Build::group_archs`")?;
            /// Drops the targets below this one.
            min_arch: Option<Arch>, in [Package, Group, File]
                => min_arch(arch: &str) = arch.parse::<Arch>()?;
            /// Leaves the group out with a toolkit older than this, such as `"12.8"`.
            min_toolkit: Option<CudaVersion>, in [Package, Group]
                => min_toolkit(release: &str) = release.parse::<CudaVersion>()?;
            /// Adds a part of CUDA that the group needs, such as `"curand"`. The build fails without
            /// it. `cargo gpu-build toolkit install` installs those that a manifest names.
            toolkit_components: List<Component>, in [Package, Group]
                => toolkit_component(name: &str) = name.parse::<Component>()?;
            /// Builds the group only with this Cargo feature, and any others that are named.
            features: List<String>, in [Package, Group, File] => feature(name: &str) = name.to_owned();
            /// Builds the group only when this other group is left out.
            fallback_for: Option<String>, in [Group] => fallback_for(group: &str) = group.to_owned();
            /// Further keys for the sources that match a pattern.
            files: Entries<String, GroupKeys>, in [Group];
            /// Adds an include folder. `${NAME}` in it is replaced by that variable.
            include: List<String>, in [Package, Group]
                => include(folder: impl AsRef<Path>) = path_text(folder)?;
            /// Adds an include folder, unless it is missing or a variable in it is unset.
            optional_include: List<String>, in [Package, Group]
                => optional_include(folder: impl AsRef<Path>) = path_text(folder)?;
            headers: BTreeMap<String, Pinned>, in [Package, Group];
            defines: List<String>, in [Package, Group, File];
            arch_defines: Entries<ArchRange, List<String>>, in [Package, Group];
            /// Adds a flag for nvcc.
            flags: List<String>, in [Package, Group, File]
                => flag(flag: impl AsRef<str>) = flag.as_ref().to_owned();
            /// Adds a flag for the host compiler.
            host_flags: List<String>, in [Package, Group]
                => host_flag(flag: impl AsRef<str>) = flag.as_ref().to_owned();
            /// Separate compilation: device calls across the group's files, and launches from the device.
            rdc: Option<bool>, in [Package, Group] => rdc(on: bool) = on;
            /// Device link-time optimisation, which implies [`Self::rdc`].
            lto: Option<bool>, in [Package, Group] => lto(on: bool) = on;
            /// Source lines for profilers.
            lineinfo: Option<bool>, in [Package, Group] => lineinfo(on: bool) = on;
            /// Unoptimised device code for cuda-gdb: nvcc's `-G`.
            device_debug: Option<bool>, in [Package, Group] => device_debug(on: bool) = on;
            /// Whether PTX with no cubin beside it is put through ptxas (the default). Turn it off
            /// for PTX that another compiler finishes, such as OptiX.
            check_ptx: Option<bool>, in [Package, Group] => check_ptx(on: bool) = on;
            /// How images are compressed. Without it, nvcc compresses PTX and large cubins only.
            compress: Option<Compress>, in [Package, Group] => compress(mode: Compress) = mode;
            /// Compiles a file in parts, so that an edit recompiles only the kernels that it reaches.
            incremental: Option<Incremental>, in [Package, Group, File]
                => incremental(on: bool) = Incremental::from(on);
            /// nvcc's `-Ofc`, in debug builds only: a shorter compile and slower kernels.
            fast_compile: Option<FastCompile>, in [Package, Group]
                => fast_compile(level: FastCompile) = level;
            /// nvcc's `--split-compile`, with this many threads for each step. It can change machine code.
            split_compile: Option<Threads>, in [Package, Group]
                => split_compile(threads: u32) = Threads(threads);
            /// Generates Rust types and signatures from the source: `true`, or [`Typed::Cudarc`].
            typed: Option<Typed>, in [Package, Group] => typed(mode: impl Into<Typed>) = Into::<Typed>::into(mode);
            /// Adds a macro or `constexpr` value to the typed bindings, by its name or a glob.
            constants: List<String>, in [Package, Group] => constant(pattern: &str) = pattern.to_owned();
            families: BTreeMap<String, Family>, in [Package, Group];
            suffixes: BTreeMap<String, String>, in [Package, Group];
            types: BTreeMap<String, RustType>, in [Package, Group];
            /// Binds only the kernels and host functions that match a name or glob given here.
            bind: List<String>, in [Package, Group] => bind(pattern: &str) = pattern.to_owned();
            /// Binds the types that match this name or glob as bytes, without their members.
            opaque: List<String>, in [Package, Group] => opaque(pattern: &str) = pattern.to_owned();
            /// How the CUDA runtime is linked.
            cudart: Option<Cudart>, in [Package, Group] => cudart(mode: Cudart) = mode;
            /// Links a library, such as `"cublas"`, or `"cuda"` for the driver API.
            libs: List<String>, in [Package, Group] => lib(name: &str) = name.to_owned();
            /// Like [`Self::lib`], but the library is opened at the first call, so the program starts
            /// without it. It is for a static library, on Linux.
            lazy_libs: List<String>, in [Package, Group] => lazy_lib(name: &str) = name.to_owned();
        }
    }};
}

/// A kind of table in the manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Table {
    /// `[package.metadata.gpu-build]`. A group's key here is the default for every group.
    Package,
    /// `kernels.NAME`.
    Group,
    /// `kernels.NAME.files."GLOB"`.
    File,
}

macro_rules! declare_keys {
    ($(#[$doc:meta])* $_part:ident: $name:ident { $(
        $(#[$_doc:meta])* $field:ident: $type:ty, in [$($table:ident),+]
        $(=> $_method:ident($_argument:ident: $_type:ty) = $_value:expr)?;
    )* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        #[serde(default, rename_all = "kebab-case")]
        pub(crate) struct $name {
            $(pub $field: $type,)*
        }

        impl $name {
            /// The keys that `table` takes.
            pub(super) fn keys(table: Table) -> impl Iterator<Item = String> {
                let all: &[(&str, &[Table])] = &[$((stringify!($field), &[$(Table::$table),+])),*];
                let taken = all.iter().filter(move |(_, tables)| tables.contains(&table));
                taken.map(|(field, _)| field.replace('_', "-"))
            }
        }

        impl Layer for $name {
            fn layer(&mut self, top: &Self) {
                $(self.$field.layer(&top.$field);)*
            }
        }
    };
}

package_keys!(declare_keys);
group_keys!(declare_keys);

pub(crate) use {group_keys, package_keys};
