//! Pieces of C++ that make it hard to tell what a kernel depends on, and files made of them.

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
    /// Statements for kernels, which change `float x`. Each kernel gets the next of them.
    pub uses: &'static [&'static str],
    pub expect: Expect,
}

pub const fn plain(
    name: &'static str,
    source: &'static str,
    uses: &'static [&'static str],
) -> Feature {
    Feature { name, library: "", source, uses, expect: Expect::SameCode }
}

/// A source, and the system header `library.h` that it includes.
pub struct File {
    pub source: String,
    pub library: String,
}

/// A file with `count` kernels, where the kernel `i` uses the features for which `uses(i, feature)`
/// holds. Every kernel takes 256 floats. Those that prepare state come first by their names.
pub fn compose(features: &[&Feature], count: usize, mut uses: impl FnMut() -> bool) -> File {
    // Empty statements weigh enough to have the file split, and cost nothing to compile.
    let ballast = format!("__device__ void ballast() {{ {} }}", ";".repeat(4000));
    let calls = "ballast(); ".repeat(4);
    let mut source = format!("#include <library.h>\n{ballast}\n");
    let mut library = String::new();
    let numbered = |text: &str, number: usize| text.replace('@', &number.to_string());
    for (number, feature) in features.iter().enumerate() {
        source += &numbered(&format!("{}\n", feature.source), number);
        library += &numbered(&format!("{}\n", feature.library), number);
    }
    for kernel in 0..count {
        source += &format!("extern \"C\" __global__ void run{kernel:02}(float *p) {{\n");
        source += &format!("{calls} float x = p[{}];\n", 8 + kernel);
        for (number, feature) in features.iter().enumerate().filter(|_| uses()) {
            let statement = feature.uses[(kernel + number) % feature.uses.len()];
            source += &format!("{{ {} }}\n", numbered(statement, number));
        }
        source += &format!("p[{}] = x;\n}}\n", 128 + kernel);
    }
    File { source, library }
}
