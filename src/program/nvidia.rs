//! NVIDIA's libraries, known by the names of their files and symbols.

use std::fmt;
use std::sync::LazyLock;

use crate::sys::text::rows;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Elf,
    Pe,
}

impl Format {
    pub fn is_same_name(self, a: &str, b: &str) -> bool {
        match self {
            Self::Elf => a == b,
            Self::Pe => a.eq_ignore_ascii_case(b),
        }
    }

    /// The file of the driver's API.
    pub fn driver(self) -> &'static str {
        match self {
            Self::Elf => "libcuda.so.1",
            Self::Pe => "nvcuda.dll",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Elf => "ELF",
            Self::Pe => "PE",
        })
    }
}

/// A library in all its versions: a row of `data/libraries.tsv`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Family {
    linux: &'static str,
    windows: &'static str,
    prefixes: Vec<&'static str>,
    /// The Python package that has it, without any `-cu12`. `None` if it comes with the driver.
    pub package: Option<&'static str>,
    releases: &'static str,
    loads: Vec<&'static str>,
}

static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    let list = |cell: &'static str| cell.split(' ').filter(|word| *word != "-").collect();
    let family = |row: Vec<&'static str>| Family {
        linux: row[0],
        windows: row[1],
        prefixes: list(row[2]),
        package: Some(row[3]).filter(|package| *package != "driver"),
        releases: row[4],
        loads: list(row[5]),
    };
    rows(include_str!("data/libraries.tsv")).map(family).collect()
});

impl Family {
    /// By the name that `-l` takes, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        FAMILIES.iter().find(|family| family.name().eq_ignore_ascii_case(name))
    }

    /// The library whose symbols are named like this one.
    pub fn of_symbol(symbol: &str) -> Option<&'static Self> {
        // This is asked of every symbol of a file, and most fail here.
        if !["cu", "n", "Nv", "__cuda", "__nv"].iter().any(|start| symbol.starts_with(start)) {
            return None;
        }
        let fits = |prefix: &str| {
            let rest = symbol.strip_prefix(prefix);
            rest.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
        };
        let all =
            FAMILIES.iter().flat_map(|family| family.prefixes.iter().map(move |p| (p, family)));
        let (_, family) = all.filter(|(prefix, _)| fits(prefix)).max_by_key(|(p, _)| p.len())?;
        Some(family)
    }

    /// What `-l` takes.
    pub fn name(&self) -> &'static str {
        self.linux.trim_end_matches('*')
    }

    /// Its file's name, with no version.
    pub fn file(&self, format: Format) -> String {
        match format {
            _ if self.is_driver_api() => format.driver().to_owned(),
            Format::Elf => format!("lib{}.so", self.name()),
            Format::Pe => format!("{}.dll", self.windows.trim_end_matches('*')),
        }
    }

    pub fn is_driver_api(&self) -> bool {
        self.linux == "cuda"
    }

    pub fn is_runtime(&self) -> bool {
        self.linux == "cudart"
    }

    /// Whether loading it gives a program the symbols of `other`.
    pub fn provides(&self, other: &Self) -> bool {
        self == other || self.loads.contains(&other.name())
    }
}

/// The name of a file of one of NVIDIA's libraries, taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LibraryName {
    pub family: &'static Family,
    /// Such as `cudnn_ops`, in lower case.
    pub stem: String,
    /// The first number of its version.
    pub version: Option<u32>,
    /// Whether a tool such as auditwheel has put a hash in it.
    pub is_renamed: bool,
}

impl LibraryName {
    /// Reads `libcublas.so.13`, `libcudart-8774224f.so.12.4.127` or `cublas64_13.dll`.
    pub fn parse(file: &str, format: Format) -> Option<Self> {
        let file = file.rsplit(['/', '\\']).next()?;
        let lower = file.to_ascii_lowercase();
        let (named, version) = match format {
            Format::Elf => {
                let (stem, version) = lower.strip_prefix("lib")?.split_once(".so")?;
                (stem, if version.is_empty() { version } else { version.strip_prefix('.')? })
            }
            Format::Pe => (lower.strip_suffix(".dll")?, ""),
        };
        let plain = without_hashes(named);
        let (stem, version) = match format {
            Format::Elf => (plain, first_number(version)),
            Format::Pe => split_windows_version(plain),
        };
        let is_named = |family: &&Family| {
            let own = if format == Format::Elf { family.linux } else { family.windows };
            let own = own.to_ascii_lowercase();
            own.strip_suffix('*').map_or(own == stem, |start| stem.starts_with(start))
        };
        let family = FAMILIES.iter().find(is_named)?;
        Some(Self { family, stem: stem.to_owned(), version, is_renamed: plain != named })
    }

    /// The major release of CUDA that it is from, if its name tells and that decides the driver.
    pub fn cuda_major(&self) -> Option<u32> {
        let version = self.version?;
        if self.family.releases == "same" {
            return Some(version);
        }
        let mut pairs = self.family.releases.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.find(|(own, _)| own.parse() == Ok(version))?.1.parse().ok()
    }
}

/// auditwheel and delvewheel add `-HASH`, once for each repair, and PyTorch's own script `.HASH`.
fn without_hashes(mut stem: &str) -> &str {
    while let Some((before, hash)) = stem.rsplit_once(['-', '.'])
        && hash.len() >= 8
        && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    {
        stem = before;
    }
    stem
}

fn first_number(version: &str) -> Option<u32> {
    version.split(['.', '_']).next()?.parse().ok()
}

/// `cudart64_110` is version 11.0 of `cudart`, and `nvJitLink_120_0` 12.0 of `nvJitLink`.
fn split_windows_version(name: &str) -> (&str, Option<u32>) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_' || c == '.');
    let number = name[stem.len()..].split_once('_').and_then(|(_, rest)| first_number(rest));
    (stem, number.map(|number| if (100..1000).contains(&number) { number / 10 } else { number }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_known_under_every_name_that_they_ship_with() {
        for (file, expected) in [
            ("libcublas.so.13", Some(("cublas", Some(13)))),
            ("libcublasLt.so.12", Some(("cublasLt", Some(12)))),
            ("libcudart-8774224f.so.12.4.127", Some(("cudart", Some(12)))),
            ("libcudart.e8e8b82a.so.12", Some(("cudart", Some(12)))),
            ("/opt/cuda/libcudart.so.11.0", Some(("cudart", Some(11)))),
            ("libcufft.so.11", Some(("cufft", Some(12)))),
            ("libcusparse.so.12", Some(("cusparse", None))),
            ("libcudnn_ops.so.9", Some(("cudnn", None))),
            ("libcuda.so", Some(("cuda", None))),
            ("CUDART64_110.DLL", Some(("cudart", Some(11)))),
            ("cublasLt64_13-0123456789abcdef0123456789abcdef.dll", Some(("cublasLt", Some(13)))),
            ("nvJitLink_120_0.dll", Some(("nvJitLink", None))),
            ("nvEncodeAPI64.dll", Some(("nvidia-encode", None))),
            ("nvcuda.dll", Some(("cuda", None))),
            ("libcurl.so.4", None),
            ("libcuda_helpers.so", None),
            ("libcuda.sources", None),
            ("cuda.dll", None),
        ] {
            let format = if file.contains(".so") { Format::Elf } else { Format::Pe };
            let name = LibraryName::parse(file, format);
            assert_eq!(name.map(|n| (n.family.name(), n.cuda_major())), expected, "{file}");
        }
    }

    #[test]
    fn a_symbol_belongs_to_the_library_with_the_longest_prefix() {
        for (symbol, expected) in [
            ("cuInit", Some("cuda")),
            ("cuFileRead", Some("cufile")),
            ("cudaMalloc", Some("cudart")),
            ("__cudaRegisterFatBinary", Some("cudart")),
            ("cublasLtMatmul", Some("cublasLt")),
            ("cublasSgemm_v2", Some("cublas")),
            ("__nvJitLinkCreate_12_0", Some("nvJitLink")),
            ("ncclAllReduce", Some("nccl")),
            ("curl_easy_init", None),
            ("cuda_helper", None),
        ] {
            assert_eq!(Family::of_symbol(symbol).map(Family::name), expected, "{symbol}");
        }
        for family in FAMILIES.iter() {
            for prefix in &family.prefixes {
                assert_eq!(Family::of_symbol(&format!("{prefix}X")), Some(family));
            }
            assert!(family.loads.iter().all(|name| Family::named(name).is_some()));
        }
    }
}
