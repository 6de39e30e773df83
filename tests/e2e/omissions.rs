//! Code that nvcc leaves out with no error, and what a required GPU would lack.

use crate::support::*;

#[test]
fn a_device_variable_of_another_file_needs_rdc() {
    let sandbox = Sandbox::new("forgotten-rdc");
    let declares = "namespace ns { extern __constant__ int RC[4]; }\nextern __device__ int own;\n";
    let reads = |name: &str| format!("{declares}__global__ void k(int *p) {{ *p = {name}; }}");
    sandbox.write("defines.cu", "namespace ns { __constant__ int RC[4]; }");
    let compile =
        |args: &[&str]| sandbox.compile("80", &[&["uses.cu", "defines.cu"], args].concat());
    let fault =
        ["uses.cu uses the device variable `ns::RC`, which defines.cu defines", "rdc = true"];

    // The toolkit's own such declarations cost no trial, by whichever path they are found.
    sandbox.link(toolkit("13.0").root().join("include"), "linked");
    sandbox.write("uses.cu", "__global__ void k() {}");
    let report = compile(&["--", "-I", "linked"]).ok().stdout;
    assert!(report.contains("cicc") && !report.contains("keep-own-text"), "{report}");

    // One variable is not used, and no file defines the other.
    sandbox.write("uses.cu", reads("own"));
    compile(&[]).ok();
    sandbox.write("uses.cu", reads("ns::RC[*p]"));
    compile(&[]).exits(1).says(&fault);
    compile(&["--", "-w"]).exits(1).says(&fault);
    // The front end is silent about a system header, and a pragma silences it too.
    let uses = "__global__ void k(int *p) { *p = ns::RC[*p]; }";
    sandbox.write("library/rc.h", declares).write("uses.cu", format!("#include <rc.h>\n{uses}"));
    compile(&["--", "-isystem", "library"]).exits(1).says(&fault);
    let hidden = "#pragma nv_diag_suppress 20044\n#define SPACE __constant__\n\
        namespace ns { extern SPACE int RC[4]; }";
    sandbox.write("uses.cu", format!("{hidden}\n{uses}"));
    compile(&[]).exits(1).says(&fault);

    let library = ["--output", "static-lib"];
    let writes = "void set(int *from) { cudaMemcpyToSymbol(ns::RC, from, 16); }";
    sandbox.write("uses.cu", format!("{declares}{writes}"));
    compile(&library).exits(1).says(&fault);
    sandbox.write("uses.cu", format!("{declares}__device__ int own;"));
    compile(&library).exits(1).says(&["redefinition of", "rdc = true"]);
}

#[test]
fn a_required_gpu_has_its_own_kernels_and_enough_shared_memory() {
    let sandbox = Sandbox::new("required");
    let source = "#if __CUDA_ARCH__ >= 890\n__global__ void fp8() {}\n#endif\n\
        template <int KB> __global__ void tiled(int *p) {\n\
            __shared__ int own[256]; own[*p] = 1; __syncthreads(); *p = own[p[1]];\n}";
    sandbox.write("src/k.cu", source);
    sandbox.package("", "fn main() {}");
    let build = |settings: &str| sandbox.settings(settings).cargo(&["check"]);

    build("archs = \"86\"\nrequire = [\"RTX 3090\", \"RTX 4090\"]")
        .exits(101)
        .says(&["RTX 4090, which would lack `fp8` of src/k.cu", "add 89 to the targets"]);
    // Its own PTX does not help, since the driver prefers the cubin.
    build("archs = \"sm_86 compute_89\"\nrequire = \"RTX 4090\"").exits(101).says(&["lack `fp8`"]);

    let family = |sizes: &str| {
        build(&format!(
            "archs = \"75\"\nrequire = [\"RTX 2080 Ti\", \"A100\"]\ntyped = true\n\
             families.tiled = {{ with = {{ KB = [{sizes}] }}, shared-memory = \"KB * 1024\" }}"
        ))
    };
    family("63").ok();
    family("63, 64").exits(101).says(&[
        "RTX 2080 Ti, which could not launch `tiled<(int)64>`",
        "is 65536 bytes and it declares 1024 more, and a block there can have 65536",
    ]);
}
