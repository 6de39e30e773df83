//! The public API, as a listing that the compiler checks.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use gpu_build::*;

macro_rules! functions {
    ($($function:expr => $signature:ty;)*) => { $(const _: $signature = $function;)* };
}

macro_rules! fields {
    ($($owner:ty { $($field:ident: $type:ty),* })*) => {
        $($(const _: fn($owner) -> $type = |owner| owner.$field;)*)*
    };
}

macro_rules! variants {
    ($($owner:ident { $($variant:ident),* })*) => { $($(const _: $owner = $owner::$variant;)*)* };
}

macro_rules! implements {
    ($($($type:ty),+ => [$($bounds:tt)+];)*) => {
        $(const _: () = {
            const fn check<T: $($bounds)+>() {}
            $(check::<$type>();)+
        };)*
    };
}

type Setter<T> = fn(&mut Build, T) -> &mut Build;
type Setter2<A, B> = fn(&mut Build, A, B) -> &mut Build;
type Text = &'static str;

functions! {
    run => fn();
    try_run => fn() -> Result<Report>;

    Build::new => fn() -> Build;
    Build::compile => fn(&Build, &str) -> Report;
    Build::try_compile => fn(&Build, &str) -> Result<Report>;
    Build::run => fn(&Build) -> Report;
    Build::try_run => fn(&Build) -> Result<Report>;
    Build::compile_into => fn(&Build, &str, PathBuf) -> Report;
    Build::try_compile_into => fn(&Build, &str, Text) -> Result<Report>;
    Build::archs => Setter<Text>;
    Build::dev_archs => Setter<Text>;
    Build::require => Setter<Text>;
    Build::min_driver => Setter<Text>;
    Build::toolkit => Setter<Text>;
    Build::max_size => Setter<u64>;
    Build::export_include => Setter<PathBuf>;
    Build::link_section => Setter<bool>;
    Build::jobs => Setter<usize>;
    Build::file => Setter<PathBuf>;
    Build::files => Setter<Vec<PathBuf>>;
    Build::source => Setter<PathBuf>;
    Build::exclude => Setter<Text>;
    Build::output => Setter<Output>;
    Build::group_archs => Setter<Text>;
    Build::min_arch => Setter<Text>;
    Build::min_toolkit => Setter<Text>;
    Build::toolkit_component => Setter<Text>;
    Build::file_archs => Setter2<Text, Text>;
    Build::file_min_arch => Setter2<Text, Text>;
    Build::file_flag => Setter2<Text, Text>;
    Build::include => Setter<PathBuf>;
    Build::define => Setter2<Text, Option<Text>>;
    Build::arch_define => fn(&mut Build, Text, Text, Text) -> &mut Build;
    Build::flag => Setter<String>;
    Build::flags => Setter<Vec<String>>;
    Build::host_flag => Setter<String>;
    Build::rdc => Setter<bool>;
    Build::lto => Setter<bool>;
    Build::lineinfo => Setter<bool>;
    Build::device_debug => Setter<bool>;
    Build::check_ptx => Setter<bool>;
    Build::compress => Setter<Compress>;
    Build::fast_compile => Setter<FastCompile>;
    Build::split_compile => Setter<u32>;
    Build::cudart => Setter<Cudart>;
    Build::lib => Setter<Text>;
    Build::lazy_lib => Setter<Text>;
    Build::keep_unused => Setter<bool>;
    Build::feature => Setter<Text>;
    Build::file_feature => Setter2<Text, Text>;
    Build::fallback_for => Setter<Text>;
    Build::optional_include => Setter<PathBuf>;
    |build, name, git, rev| build.headers(name, git, rev, &["include"]) => fn(&mut Build, Text, Text, Text) -> &mut Build;
    Build::prebuilt => Setter<Text>;
    Build::prebuilt_platform => Setter<Text>;
    Build::prebuilt_any_platform => Setter<bool>;
    Build::prebuilt_url => Setter<Text>;
    Build::typed => Setter<bool>;
    Build::typed => Setter<Typed>;
    Build::constant => Setter<Text>;
    Build::incremental => Setter<bool>;
    Build::dev_incremental => fn(&mut Build) -> &mut Build;

    Build::family => Setter2<Text, Family>;
    Build::suffix => Setter2<Text, Text>;
    Build::map_type => Setter2<Text, Text>;
    Build::bind => Setter<Text>;
    Build::opaque => Setter<Text>;
    Family::new => fn() -> Family;
    Family::source => fn(Family, PathBuf) -> Family;
    Family::with => fn(Family, Text, [u32; 2]) -> Family;
    Family::except => fn(Family, [(Text, bool); 1]) -> Family;
    Family::shared_memory => fn(Family, Text) -> Family;

    probe => fn() -> Probe;
    try_probe => fn() -> Result<Probe>;
    Probe::toolkit_version => fn(&Probe) -> Option<(u32, u32)>;
    Probe::toolkit_root => fn(&Probe) -> Option<&Path>;
    Probe::targets => fn(&Probe) -> &[Arch];

    Report::artifacts => fn(&Report) -> &[Artifact];
    Report::warnings => fn(&Report) -> &[String];
    Artifact::path => fn(&Artifact) -> &Path;
    Artifact::inventory => fn(&Artifact) -> &Inventory;

    Inventory::read => fn(PathBuf) -> Result<Inventory>;
    Inventory::from_bytes => fn(&[u8]) -> Result<Inventory>;
    Inventory::verdict => fn(&Inventory, &Gpu, Option<Driver>) -> Verdict;
    Image::name => fn(&Image) -> String;
    Arch::capability => fn(Arch) -> Capability;
    Gpu::capability => fn(&Gpu) -> Capability;
    Capability::new => fn(u32, u32) -> Capability;
    CudaVersion::new => fn(u32, u32) -> CudaVersion;
    PtxVersion::new => fn(u32, u32) -> PtxVersion;

    Error::kind => fn(&Error) -> ErrorKind;
    Error::diagnostics => fn(&Error) -> &str;
}

const _: (Capability, CudaVersion, PtxVersion, Result<(), u8>) =
    (Capability::new(8, 0), CudaVersion::new(13, 0), PtxVersion::new(9, 0), Ok(()));

fields! {
    Inventory { modules: Vec<Module>, placeholder: bool }
    Module {
        member: Option<String>, offset: u64, size: u64, relocatable: bool, in_data: bool,
        images: Vec<Image>
    }
    Image {
        kind: ImageKind, arch: Arch, ptx_version: Option<PtxVersion>, compression: Compression,
        concatenated: bool, size: u64, uncompressed_size: u64, kernels: Option<Vec<String>>
    }
    Verdict {
        outcome: Outcome, image: Option<String>, driver_error: Option<u32>, reason: String,
        fix: Option<String>, min_driver: Option<Driver>, doubts: Vec<String>,
        missing_kernels: Vec<String>
    }
    Capability { major: u32, minor: u32 }
    CudaVersion { major: u32, minor: u32 }
    PtxVersion { major: u32, minor: u32 }
}

variants! {
    Compress { None, Speed, Size, Auto }
    Compression { None, Lz4, Zstd }
    Cudart { Static, Shared, None }
    ErrorKind { Config, Input, Toolkit, Compile, Verify, Io, Interrupted }
    Typed { Off, Plain, Cudarc }
    FastCompile { Min, Mid, Max }
    ImageKind { Cubin, Ptx, Lto }
    Outcome { Cubin, Jit, Fails }
    Output { Fatbin, Ptx, Cubin, StaticLib }
}

implements! {
    Build => [Clone + Debug + Default + Send + Sync];
    Report, Artifact, Inventory, Module, Image, Verdict, Error, Gpu
        => [Clone + Debug + Send + Sync + UnwindSafe + RefUnwindSafe];
    Report, Inventory, Module => [Default];
    Error => [std::error::Error];
    ErrorKind => [Copy + Debug + Eq];
    Gpu => [Eq + Display + FromStr<Err = Error> + From<Capability>];
    Arch, Capability, CudaVersion, PtxVersion
        => [Copy + Debug + Ord + Hash + Display + FromStr<Err = Error>];
    Driver => [Copy + Debug + Ord + Display + FromStr<Err = Error>];
    ImageKind => [Copy + Debug + Ord + Hash + Display];
    Outcome => [Copy + Debug + Ord + Display];
    Compression => [Copy + Debug + Eq + Display];
    Compress, Cudart, FastCompile, Output => [Copy + Debug + Eq + Display + FromStr<Err = Error>];
}
