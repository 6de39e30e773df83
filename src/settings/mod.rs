//! The settings of one package, filled by the manifest and by the builder.

pub mod flags;
pub mod manifest;
pub mod sources;
mod values;

use std::collections::BTreeMap;

use semver::VersionReq;
pub use values::{ArchRange, Compress, Cudart, FastCompile, Output};

use crate::arch::CudaVersion;
use crate::arch::{Arch, ArchList, Gpu};
use crate::device::compat::Driver;

/// Everything that a package asks for.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) archs: Option<ArchList>,
    pub(crate) dev_archs: Option<ArchList>,
    pub(crate) require: Vec<Gpu>,
    pub(crate) min_driver: Option<Driver>,
    /// The toolkit versions that may build it.
    pub toolkit: Option<VersionReq>,
    pub(crate) max_size: Option<u64>,
    pub(crate) export_include: Vec<String>,
    pub(crate) link_section: Option<bool>,
    /// What every group starts from.
    pub(crate) shared: Group,
    pub(crate) groups: BTreeMap<String, Group>,
}

/// Sources that are built alike, and become one Rust module.
#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    pub sources: Vec<SourceSpec>,
    pub exclude: Vec<String>,
    pub output: Option<Output>,
    pub limits: Limits,
    /// Overrides for the files that match a pattern.
    pub files: Vec<FileRule>,
    pub min_toolkit: Option<CudaVersion>,
    pub include: Vec<String>,
    pub defines: Vec<String>,
    pub arch_defines: Vec<(ArchRange, String)>,
    pub flags: Vec<String>,
    pub host_flags: Vec<String>,
    pub rdc: Option<bool>,
    pub lto: Option<bool>,
    pub lineinfo: Option<bool>,
    pub device_debug: Option<bool>,
    pub check_ptx: Option<bool>,
    pub compress: Option<Compress>,
    pub fast_compile: Option<FastCompile>,
    pub split_compile: Option<u32>,
    pub cudart: Option<Cudart>,
    pub libs: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum SourceSpec {
    /// Exactly this file, whatever characters its name has.
    File(String),
    /// A file, folder or glob, with `${VARIABLE}` expanded.
    Pattern(String),
}

/// The targets that a group or file can be built for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Limits {
    pub archs: Option<ArchList>,
    pub min_arch: Option<Arch>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FileRule {
    pub pattern: String,
    pub limits: Limits,
    pub defines: Vec<String>,
    pub flags: Vec<String>,
}

impl Limits {
    /// These limits, with those that `top` sets replaced.
    pub fn with(&self, top: &Self) -> Self {
        Self {
            archs: top.archs.clone().or_else(|| self.archs.clone()),
            min_arch: top.min_arch.or(self.min_arch),
        }
    }
}

impl Group {
    /// This group with `top` laid over it: lists are joined, and single values replaced.
    pub fn with(&self, top: &Self) -> Self {
        fn both<T: Clone>(base: &[T], top: &[T]) -> Vec<T> {
            [base, top].concat()
        }
        Self {
            sources: both(&self.sources, &top.sources),
            exclude: both(&self.exclude, &top.exclude),
            output: top.output.or(self.output),
            limits: self.limits.with(&top.limits),
            files: both(&self.files, &top.files),
            min_toolkit: top.min_toolkit.or(self.min_toolkit),
            include: both(&self.include, &top.include),
            defines: both(&self.defines, &top.defines),
            arch_defines: both(&self.arch_defines, &top.arch_defines),
            flags: both(&self.flags, &top.flags),
            host_flags: both(&self.host_flags, &top.host_flags),
            rdc: top.rdc.or(self.rdc),
            lto: top.lto.or(self.lto),
            lineinfo: top.lineinfo.or(self.lineinfo),
            device_debug: top.device_debug.or(self.device_debug),
            check_ptx: top.check_ptx.or(self.check_ptx),
            compress: top.compress.or(self.compress),
            fast_compile: top.fast_compile.or(self.fast_compile),
            split_compile: top.split_compile.or(self.split_compile),
            cudart: top.cudart.or(self.cudart),
            libs: both(&self.libs, &top.libs),
        }
    }
}

impl Config {
    /// This configuration with `top` laid over it.
    pub(crate) fn with(self, top: &Self) -> Self {
        let mut groups = self.groups;
        for (name, group) in top.groups.iter() {
            let merged = groups.remove(name).unwrap_or_default().with(group);
            groups.insert(name.clone(), merged);
        }
        Self {
            archs: top.archs.clone().or(self.archs),
            dev_archs: top.dev_archs.clone().or(self.dev_archs),
            require: [self.require, top.require.clone()].concat(),
            min_driver: top.min_driver.or(self.min_driver),
            toolkit: top.toolkit.clone().or(self.toolkit),
            max_size: top.max_size.or(self.max_size),
            export_include: [self.export_include, top.export_include.clone()].concat(),
            link_section: top.link_section.or(self.link_section),
            shared: self.shared.with(&top.shared),
            groups,
        }
    }
}
