//! Host code compiles again only for an edit that changes it.

use super::reach::{LIBRARY, answer, library};
use crate::support::*;

const HEADER: &str = "// Top.
    __attribute__((noinline)) inline int at(const char *, int line) { return line; }
    inline int checked() { return at(__FILE__, __LINE__); }
    inline int idle() { return 1; }\n";
const SOURCE: &str = "#include \"shared.cuh\"
    __global__ void k(int *p) { *p = 1; }
    int answer() { return checked(); }";

#[test]
fn moved_lines_and_unused_helpers_do_not_compile_host_code_but_errors_in_them_are_found() {
    let sandbox = Sandbox::new("host-edits");
    sandbox.write("shared.cuh", HEADER).write("k.cu", SOURCE);
    sandbox.write("other.cu", "#include \"shared.cuh\"\nint other() { return idle(); }");
    let cold = library(&sandbox, &["k.cu", "other.cu"]).never_says(", since");
    assert_eq!([cold.ran("headers-compile").len(), cold.ran("host-compile").len()], [1, 2]);

    for (added, checks, line) in [
        ("// A comment.\nstatic __device__ int on_device() { return 1; }", 0, "5"),
        ("static __host__ __device__ int both() { return 1; }", 1, "6"),
    ] {
        sandbox.replace("shared.cuh", "// Top.", &format!("// Top.\n{added}"));
        let built = library(&sandbox, &["k.cu"]).never_says(", since");
        assert_eq!([built.ran("cudafe++"), built.ran("host-compile")], [NONE, NONE]);
        assert_eq!(built.ran("headers-compile").len(), checks);
        assert_eq!(answer(&sandbox), line);
    }
    let edited = sandbox.read(LIBRARY);
    library(sandbox.set("GPU_BUILD_CACHE", "off"), &["k.cu"]).ok();
    assert!(sandbox.read(LIBRARY) == edited);

    let broken = "#ifndef __CUDA_ARCH__\ninline int broken() { return absent; }\n#endif";
    sandbox.replace("shared.cuh", "// Top.", broken);
    library(&sandbox, &["k.cu"]).exits(1).says(&["shared.cuh(2)", "\"absent\" is undefined"]);
}

#[test]
fn an_unused_function_that_instantiates_an_initialiser_stays() {
    let sandbox = Sandbox::new("host-initialiser");
    let header = "extern int count;
        template <class T> struct Entry { static int number; };
        template <class T> int Entry<T>::number = ++count;
        namespace { struct Hidden {}; }
        inline int never_called() { return Entry<Hidden>::number; }";
    let source = "#include \"shared.cuh\"\nint count;\nint answer() { return count; }";
    sandbox.write("shared.cuh", header).write("k.cu", source);
    library(&sandbox, &["k.cu"]).says(&["keeps its unused declarations, since they add to"]);
    assert_eq!(answer(&sandbox), "1");
}

#[test]
fn a_warning_moves_with_its_line_and_costs_no_compile() {
    let sandbox = Sandbox::new("host-warnings");
    let header = "// Top.\ninline int idle(int spare) { return 1; }";
    let source =
        "#include \"shared.cuh\"\n// Top.\nint answer(int extra) {\n    char c = 263;\nreturn c; }";
    sandbox.write("shared.cuh", header).write("k.cu", source);
    let build = || library(&sandbox, &["k.cu", "--", "-Xcompiler=-Wunused-parameter"]).ok();
    build().says(&["shared.cuh:2:", "k.cu:3:"]).never_says("with its device code");
    for file in ["shared.cuh", "k.cu"] {
        sandbox.replace(file, "// Top.", "\n\n");
    }
    let built = build().says(&["shared.cuh:4:", "k.cu:5:"]);
    assert_eq!(built.stderr.matches("k.cu(6)").count(), 1, "{}", built.stderr);
    assert_eq!(built.ran("host-compile"), NONE);
}
