//! A `libcuda.so` to link against, for a toolkit that has none, as NVIDIA's wheels have not.
//!
//! A linker needs only the names of the driver's functions, and the toolkit's headers have those.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::error::{Error, IoContext, Result};
use crate::sys::env::Env;
use crate::sys::process::ask;

pub const FILE: &str = "libcuda.so";

const HEADERS: [&str; 4] = ["cuda.h", "cudaEGL.h", "cudaGL.h", "cudaVDPAU.h"];
/// Their header is a component of its own, which may be installed later.
const PROFILER: &str = "cuProfilerInitialize cuProfilerStart cuProfilerStop\n";
/// What NVIDIA's own stub returns from every function.
const CUDA_ERROR_STUB_LIBRARY: u32 = 34;

/// Writes the stub for the headers in `include` to `library`, and its source beside it.
pub fn make(include: &Path, library: &Path, env: &Env) -> Result<()> {
    let compiler = ["cc", "gcc", "clang"].into_iter().find_map(|name| env.program(name));
    let compiler = compiler.ok_or_else(|| Error::toolkit("no C compiler is on PATH"))?;
    let headers = HEADERS.iter().flat_map(|name| fs::read_to_string(include.join(name)));
    let mut text = format!("static int stub(void) {{ return {CUDA_ERROR_STUB_LIBRARY}; }}\n");
    for name in functions(&String::from_iter(headers.chain([PROFILER.into()]))) {
        text += &format!("int {name}(void) __attribute__((alias(\"stub\")));\n");
    }
    let source = library.with_extension("c");
    fs::write(&source, text).cannot("write", &source)?;
    let mut command = Command::new(compiler);
    command.args(["-shared", "-fPIC", "-nostdlib", "-Wl,-soname,libcuda.so.1", "-o"]);
    ask(command.arg(library).arg(source)).map(drop).map_err(Error::compile)
}

/// The functions that `header` declares, with the other names that its macros give them.
fn functions(header: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for line in header.lines().map(str::trim_start) {
        if line.starts_with(['*', '/']) {
            continue;
        }
        let mut suffix = "";
        for word in line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
            match word {
                "__CUDA_API_PTDS" => suffix = "_ptds",
                "__CUDA_API_PTSZ" => suffix = "_ptsz",
                _ if word.strip_prefix("cu").is_some_and(|s| s.starts_with(char::is_uppercase)) => {
                    names.extend([word.to_owned(), format!("{word}{suffix}")]);
                }
                _ => {}
            }
        }
    }
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn functions_have_their_versioned_and_per_thread_names() {
        let header = "#define cuCopy   __CUDA_API_PTDS(cuCopy_v2)\n * See ::cuOther\n\
                      CUresult CUDAAPI cuCopy(cuuint64_t size);\nCUresult CUDAAPI\ncuInit(int);";
        let names = Vec::from_iter(super::functions(header));
        assert_eq!(names, ["cuCopy", "cuCopy_v2", "cuCopy_v2_ptds", "cuInit"]);
    }
}
