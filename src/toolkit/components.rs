//! The parts of CUDA that a toolkit may lack, and that `toolkit install --with` adds.

use std::fmt;
use std::str::FromStr;

use crate::arch::CudaVersion;
use crate::error::{Error, Result};
use crate::sys::text::{choice, join, serde_as_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Component {
    Cublas,
    CublasStatic,
    Culibos,
    Curand,
    Cufft,
    Cusparse,
    Cusolver,
    Nvrtc,
    Cudnn,
    Nccl,
    Nvtx,
    ProfilerApi,
    DriverStub,
}

/// The file whose presence shows that a component is installed.
#[derive(Clone, Copy)]
pub enum Evidence {
    /// What `-l` calls it.
    Library(&'static str),
    /// For one that is only headers.
    Header(&'static str),
}

impl Component {
    pub const ALL: [Self; 13] = [
        Self::Cublas,
        Self::CublasStatic,
        Self::Culibos,
        Self::Curand,
        Self::Cufft,
        Self::Cusparse,
        Self::Cusolver,
        Self::Nvrtc,
        Self::Cudnn,
        Self::Nccl,
        Self::Nvtx,
        Self::ProfilerApi,
        Self::DriverStub,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cublas => "cublas",
            Self::CublasStatic => "cublas-static",
            Self::Culibos => "culibos",
            Self::Curand => "curand",
            Self::Cufft => "cufft",
            Self::Cusparse => "cusparse",
            Self::Cusolver => "cusolver",
            Self::Nvrtc => "nvrtc",
            Self::Cudnn => "cudnn",
            Self::Nccl => "nccl",
            Self::Nvtx => "nvtx",
            Self::ProfilerApi => "profiler-api",
            Self::DriverStub => "driver-stub",
        }
    }

    pub fn evidence(self) -> Evidence {
        match self {
            Self::Nvtx => Evidence::Header("nvtx3/nvToolsExt.h"),
            Self::ProfilerApi => Evidence::Header("cuda_profiler_api.h"),
            Self::CublasStatic => Evidence::Library("cublas_static"),
            Self::DriverStub => Evidence::Library("cuda"),
            _ => Evidence::Library(self.name()),
        }
    }

    /// The others that it cannot be used without.
    pub fn needs(self) -> &'static [Self] {
        match self {
            Self::CublasStatic => &[Self::Cublas, Self::Culibos],
            Self::Cusolver => &[Self::Cublas, Self::Cusparse],
            Self::Cudnn => &[Self::Cublas, Self::Nvrtc],
            _ => &[],
        }
    }

    /// The one that has the library that `-l<name>` means.
    pub fn of_library(name: &str) -> Option<Self> {
        match name {
            "cublas_static" | "cublasLt_static" => Some(Self::CublasStatic),
            _ if name.ends_with("_static") => None,
            _ => Self::named_first_in(name),
        }
    }

    /// The one that has the header which `#include` calls `name`.
    pub fn of_header(name: &str) -> Option<Self> {
        match name {
            "cuda_profiler_api.h" | "cudaProfiler.h" => Some(Self::ProfilerApi),
            _ if name.starts_with("nvtx3/") => Some(Self::Nvtx),
            _ if name.contains('/') || !name.ends_with(".h") => None,
            _ => Self::named_first_in(name),
        }
    }

    /// A library's name starts those of its parts and headers, as in `cublasLt` and `curand_kernel.h`.
    fn named_first_in(name: &str) -> Option<Self> {
        // These start alike, and are products of their own.
        let others = [
            "cublasdx",
            "cublasmp",
            "cudnn_frontend",
            "cufftdx",
            "cufftmp",
            "curanddx",
            "cusolverdx",
            "cusolvermp",
            "cusparselt",
        ];
        let is_other = others.iter().any(|other| name.to_lowercase().starts_with(other));
        let is_its = |one: &Self| {
            matches!(one.evidence(), Evidence::Library(_)) && name.starts_with(one.name())
        };
        Self::ALL.into_iter().find(is_its).filter(|_| !is_other)
    }
}

/// Whether the library that `-l<name>` means is NVIDIA's.
pub fn is_part_of_cuda(name: &str) -> bool {
    const STARTS: &str = "cublas cuda cudnn cufft cufile culibos cupti curand cusolver cusparse \
                          cutensor nccl npp nvfatbin nvJitLink nvjpeg nvptxcompiler nvrtc \
                          nvToolsExt nvvm";
    STARTS.split(' ').any(|start| name.starts_with(start))
}

/// The command that adds `components` to the installed toolkit of `release`, in backticks.
pub fn install_command(components: &[Component], release: CudaVersion) -> String {
    let names = join(components, ",");
    format!("`cargo gpu-build toolkit install --with {names} {release}`")
}

serde_as_text!(Component);

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Component {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        choice(&text.replace('_', "-"), &Self::ALL.map(|one| (one.name(), one)))
    }
}

#[cfg(test)]
mod tests {
    use super::Component;

    #[test]
    fn headers_and_libraries_lead_to_their_components() {
        for (header, name) in [
            ("curand_kernel.h", Some("curand")),
            ("cublas_v2.h", Some("cublas")),
            ("cublasLt.h", Some("cublas")),
            ("cusolverDn.h", Some("cusolver")),
            ("nvtx3/nvtx3.hpp", Some("nvtx")),
            ("cuda_profiler_api.h", Some("profiler-api")),
            ("cusparseLt.h", None),
            ("cublas_helpers.cuh", None),
            ("cublas/mine.h", None),
            ("cuda_utils.h", None),
        ] {
            assert_eq!(Component::of_header(header).map(Component::name), name, "{header}");
        }
        for (library, name) in [
            ("cublasLt", Some("cublas")),
            ("cublasLt_static", Some("cublas-static")),
            ("curand_static", None),
        ] {
            assert_eq!(Component::of_library(library).map(Component::name), name, "{library}");
        }
    }

    #[test]
    fn a_name_may_be_typed_in_any_case_and_with_either_separator() {
        assert_eq!("cuRAND".parse::<Component>().unwrap(), Component::Curand);
        assert_eq!("profiler_api".parse::<Component>().unwrap(), Component::ProfilerApi);
        assert!("rand".parse::<Component>().unwrap_err().to_string().contains("`curand`"));
    }
}
