//! Pieces of C++ that make it hard to tell what a kernel depends on, and files made of them.

use crate::support::Sandbox;

/// What a file with a feature must come to, in parts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expect {
    /// It is split, and has nvcc's machine code.
    SameCode,
    /// It is split. cicc or ptxas fits a function to its callers, so only results can be compared.
    SameResults,
    /// It is compiled whole, with this in the reason.
    Whole(&'static str),
}

/// In each text, `@` stands for a number that keeps the names of two copies apart.
pub struct Feature {
    pub name: &'static str,
    /// Goes in a system header.
    pub library: &'static str,
    pub source: &'static str,
    /// Goes in a second source, for `rdc`.
    pub other: &'static str,
    /// Statements for kernels, which change `float x`. Each kernel gets the next of them.
    pub uses: &'static [&'static str],
    pub expect: Expect,
}

pub const fn plain(
    name: &'static str,
    source: &'static str,
    uses: &'static [&'static str],
) -> Feature {
    Feature { name, library: "", source, other: "", uses, expect: Expect::SameCode }
}

pub fn kernel_name(number: usize) -> String {
    format!("run{number:02}")
}

/// A source, the one that it is linked with, and the system header `library.h` that both include.
pub struct File {
    pub source: String,
    pub other: String,
    pub library: String,
}

impl File {
    /// As `k.cu`, `other.cu` and `library/library.h`.
    pub fn write(&self, sandbox: &Sandbox) {
        sandbox.write("k.cu", &self.source).write("other.cu", &self.other);
        sandbox.write("library/library.h", &self.library);
    }
}

/// Has nvcc read `few_headers.h` in place of CUDA's headers, also for host code.
pub fn use_few_headers(sandbox: &Sandbox) {
    let flags = "-D__CUDA_RUNTIME_H__ -Xcompiler=-D__COMMON_FUNCTIONS_H__,-D__NV_LEGACY_LAUNCH \
        -D__CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__ -isystem=library -include few_headers.h";
    sandbox.write("library/few_headers.h", include_str!("../../data/few_headers.h"));
    sandbox.set("NVCC_PREPEND_FLAGS", flags);
}

/// A file with `count` kernels, where the kernel `i` uses the features for which `uses(i, feature)`
/// holds. Every kernel takes 256 floats. Those that prepare state come first by their names.
pub fn compose(features: &[&Feature], count: usize, mut uses: impl FnMut() -> bool) -> File {
    // Empty statements weigh enough to have the file split, and cost nothing to compile.
    let ballast = format!("__device__ void ballast() {{ {} }}", ";".repeat(4000));
    let calls = "ballast(); ".repeat(4);
    let mut source = format!("#include <library.h>\n{ballast}\n");
    let mut other = "#include <library.h>\n".to_owned();
    let mut library = String::new();
    let numbered = |text: &str, number: usize| text.replace('@', &number.to_string());
    for (number, feature) in features.iter().enumerate() {
        source += &numbered(&format!("{}\n", feature.source), number);
        other += &numbered(&format!("{}\n", feature.other), number);
        library += &numbered(&format!("{}\n", feature.library), number);
    }
    for kernel in 0..count {
        source += &format!("extern \"C\" __global__ void {}(float *p) {{\n", kernel_name(kernel));
        source += &format!("{calls} float x = p[{}];\n", 8 + kernel);
        for (number, feature) in features.iter().enumerate().filter(|_| uses()) {
            let statement = feature.uses[(kernel + number) % feature.uses.len()];
            source += &format!("{{ {} }}\n", numbered(statement, number));
        }
        source += &format!("p[{}] = x;\n}}\n", 128 + kernel);
    }
    File { source, other, library }
}
