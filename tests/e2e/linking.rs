//! Static libraries, separate compilation and the CUDA runtime.

use crate::support::*;

const CALLER: &str = "extern __device__ int f();\n__global__ void child(int *p) { *p = f(); }\n\
    extern \"C\" __global__ void parent(int *p) { child<<<1, 1>>>(p); }\n\
    extern \"C\" int NAME() { parent<<<1, 1>>>(nullptr); return 7; }\n";
const CALLEE: &str = "__device__ int f() { return 1234; }\n";
const VERSION: &str =
    "extern \"C\" int version() { return CUDART_VERSION + 0 * cudaGetLastError(); }\n";
const CALLS_VERSION: &str =
    "extern \"C\" { fn version() -> i32; }\nfn main() { println!(\"{}\", unsafe { version() }); }";

/// Makes `a.out` from what `compile` made.
fn link_with_runtime(sandbox: &Sandbox) -> Ran {
    let runtime = format!("-L{}", toolkit("13.0").lib_dir().display());
    sandbox
        .run("g++", &["out/libkernels.a", &runtime, "-lcudart_static", "-ldl", "-lrt", "-lpthread"])
}

#[test]
fn two_device_linked_crates_make_one_program() {
    let sandbox = Sandbox::new("two-rdc");
    for (name, mode) in [("one", "rdc"), ("two", "lto")] {
        let defines = format!(
            "[\"NAME={name}\", \"f=f_{name}\", \"child=child_{name}\", \"parent=parent_{name}\"]"
        );
        sandbox.member(
            name,
            &format!("rdc-{name}"),
            "",
            &format!("archs = \"80\"\noutput = \"static-lib\"\n{mode} = true\ndefines = {defines}"),
        );
        sandbox
            .write(format!("{name}/src/caller.cu"), CALLER)
            .write(format!("{name}/src/callee.cu"), CALLEE);
        sandbox.write(
            format!("{name}/src/lib.rs"),
            format!("extern \"C\" {{ pub fn {name}() -> i32; }}"),
        );
    }
    let manifest = "[package]\nname = \"two-rdc\"\nedition = \"2021\"\n[workspace]\n[dependencies]\nrdc-one = { path = \"one\" }\nrdc-two = { path = \"two\" }";
    sandbox.write("Cargo.toml", manifest).write(
        "src/main.rs",
        "fn main() { println!(\"{}\", unsafe { rdc_one::one() + rdc_two::two() }); }",
    );
    sandbox.cargo(&["run", "-q"]).ok().says(&["14"]);
    // GNU ld is stricter about order than the default linker.
    sandbox.cargo(&["rustc", "-q", "--", "-Clink-arg=-fuse-ld=bfd"]).ok();
    sandbox.set("CUDA_VISIBLE_DEVICES", "-1").run(sandbox.exe(), &[]).ok();
    let verdicts =
        sandbox.cli(&["verify", &sandbox.exe(), "--json", "--gpu", "A100", "H100"]).ok().json();
    assert_eq!([0, 1].map(|n| verdicts["verdicts"][n]["outcome"].clone()), ["cubin", "jit"]);
    sandbox.cli(&["inspect", &sandbox.exe()]).ok().says(&["dynamic parallelism", "Volta"]);
}

#[test]
fn a_device_linked_fatbin_keeps_its_kernels_and_says_that_it_has_no_ptx() {
    let sandbox = Sandbox::new("rdc-fatbin");
    sandbox
        .write(
            "src/caller.cu",
            "extern __device__ int f();\nextern \"C\" __global__ void k(int *p) { *p = f(); }",
        )
        .write("src/callee.cu", CALLEE);
    let main = "fn main() { assert!(kernels::CALLER.bytes() == kernels::CALLEE.bytes() && kernels::CALLER.kernel(\"k\").unwrap().supports(8, 6) && !kernels::CALLER.supports(10, 0)); }";
    sandbox.package("", main);
    for mode in ["rdc", "lto"] {
        sandbox
            .settings(&format!("archs = \"80 90\"\n{mode} = true"))
            .cargo(&["run"])
            .ok()
            .says(&["holds no PTX", "no later generation"]);
        assert_eq!(sandbox.images(&sandbox.exe()), ["sm_80", "sm_90"]);
        let inspected =
            sandbox.cli(&["inspect", &sandbox.exe(), "--kernels", "--json"]).ok().json();
        assert_eq!(inspected["modules"][0]["images"][1]["kernels"][0]["name"], "k");
        // Link-time optimisation inlines the call.
        assert_eq!(sandbox.unpacked(&sandbox.exe()).contains(".text._Z1fv"), mode == "rdc");
    }
}

#[test]
fn the_runtime_is_static_shared_or_left_to_the_user() {
    let sandbox = Sandbox::new("cudart");
    sandbox
        .write("src/v.cu", VERSION)
        .write("src/plain.cpp", "extern \"C\" int plain() { return 1; }");
    sandbox.package("", CALLS_VERSION);
    let needs_shared =
        || sandbox.run("readelf", &["-d", &sandbox.exe()]).ok().stdout.contains("libcudart.so.13");
    let group = |settings: &str| {
        format!(
            "archs = \"80\"\n[kernels.a]\nsources = [\"src\", \"src/*.cpp\"]\noutput = \"static-lib\"\n{settings}"
        )
    };
    for (mode, shared) in [("static", false), ("shared", true)] {
        sandbox.settings(&group(&format!("cudart = \"{mode}\""))).cargo(&["build"]).ok();
        assert_eq!(needs_shared(), shared);
        assert_eq!(sandbox.run(sandbox.exe(), &[]).ok().stdout, "13000\n");
    }
    sandbox
        .settings(&group("cudart = \"none\""))
        .cargo(&["build"])
        .exits(101)
        .says(&["cudaGetLastError"]);
    sandbox
        .settings(&group("libs = [\"cublas\"]"))
        .build()
        .exits(2)
        .says(&["no library `cublas`", "GPU_BUILD_LIB_DIRS"]);
}

#[test]
fn host_flags_and_a_static_c_runtime_build() {
    let sandbox = Sandbox::new("crt-static");
    sandbox.package("archs = \"80\"\noutput = \"static-lib\"", CALLS_VERSION).write("src/v.cu", format!("#ifndef FROM_CXXFLAGS\n#error\n#endif\nint global;\nint *get() {{ return &global; }}\n{VERSION}"));
    sandbox.set("CXXFLAGS", "-march=native -std=c++11 -flto -DFROM_CXXFLAGS");
    // Only position-independent objects go into a shared library.
    let built = sandbox.build().ok().json();
    let library = built["builds"][0]["artifacts"][0]["path"].as_str().unwrap();
    let whole = format!("-Wl,--whole-archive,{library},--no-whole-archive");
    sandbox.run("g++", &["-shared", "-o", "v.so", &whole]).ok();
    sandbox.cargo(&["rustc", "-q", "--", "-Ctarget-feature=+crt-static"]).ok();
    assert_eq!(sandbox.run(sandbox.exe(), &[]).ok().stdout, "13000\n");
}

#[test]
fn a_function_that_two_files_define_and_a_dropped_library_are_named() {
    let sandbox = Sandbox::new("two-definitions");
    let allowed = "inline int fine() { return 1; }\nint (*use)() __attribute__((weak)) = fine;\n";
    let source = format!("{allowed}extern \"C\" int f() {{ return 1; }}\n");
    sandbox.write("a.cu", format!("{source}{K}")).write("b.cpp", &source).write("c.cpp", &source);
    sandbox
        .compile("80", &["b.cpp", "c.cpp", "--output", "static-lib"])
        .exits(1)
        .says(&["b.cpp (group `kernels`) and c.cpp (group `kernels`) both define `f`\n"]);

    let metadata = "archs = \"80\"\noutput = \"static-lib\"\nkeep-unused = false\n\
        [kernels.a]\nsources = \"a.cu\"\n[kernels.b]\nsources = \"b.cpp\"";
    let build = || sandbox.cli(&["--gpu", "A100"]).exits(1);
    sandbox.package(metadata, "fn main() {}");
    build().says(&["a.cu (group `a`) and b.cpp (group `b`) both define `f`\n"]);
    sandbox.write("b.cpp", allowed);
    build().says(&[
        "error: no executable or library of this build holds device code; the linker dropped libtwo_definitions_a.a",
    ]);
}

#[test]
fn the_host_compiler_warns_as_it_does_under_nvcc() {
    let sandbox = Sandbox::new("host-warnings");
    sandbox.write("show.cpp", "#include <stdio.h>\nvoid show(long n) { printf(\"%s\", n); }");
    let compile = |flags: &[&str]| {
        sandbox.compile("80", &[&["show.cpp", "--output", "static-lib", "--"], flags].concat())
    };
    compile(&[]).ok().never_says("-Wformat");
    compile(&["-Xcompiler=-Wall,-Werror"]).exits(1).says(&["-Werror=format"]);
    sandbox.set("CXXFLAGS", "-w");
    compile(&["-Xcompiler=-Wall,-Werror"]).ok();
}

#[test]
fn a_template_kernel_that_another_file_launches_gets_the_flag_that_links_it() {
    let sandbox = Sandbox::new("template-stub");
    let template = "template <class T> __global__ void k(T *p)";
    sandbox.write("caller.cu", format!("{template};\nint main() {{ k<int><<<1, 1>>>(0); }}"));
    sandbox.write("instance.cu", format!("{template} {{}}\ntemplate __global__ void k(int *);"));
    let args = ["caller.cu", "instance.cu", "--output", "static-lib", "--"];
    let flag = "-static-global-template-stub=false";
    let link = || link_with_runtime(&sandbox);

    let hint = ["caller.cu uses a template kernel whose instance is in instance.cu", flag];
    sandbox.compile("80", &args).ok().says(&hint);
    link().exits(1);
    sandbox.compile("80", &[&args[..], &[flag]].concat()).ok().never_says("will not link");
    link().ok();
}

#[test]
fn a_cpp_file_shares_thrusts_types_with_a_cuda_file() {
    let sandbox = Sandbox::new("host-thrust");
    let head = "#include <thrust/complex.h>\n#ifndef __NVCC__\n#error\n#endif\n\
        float real(thrust::complex<float> z)";
    sandbox.write("real.cu", format!("{head} {{ return z.real(); }}"));
    sandbox.write("main.cpp", format!("{head};\nint main() {{ return real({{7, 2}}); }}"));
    sandbox.write("plain.c", "int plain(void) { return 1; }");
    sandbox.compile("80", &["real.cu", "main.cpp", "plain.c", "--output", "static-lib"]).ok();
    link_with_runtime(&sandbox).ok();
    sandbox.run(sandbox.path("a.out"), &[]).exits(7);
}

#[test]
fn the_host_compilers_link_time_optimisation_is_named() {
    let sandbox = Sandbox::new("host-lto");
    sandbox.write("k.cu", K).write("host.cpp", "int host() { return 1; }");
    let compile = |file: &str| {
        sandbox.compile("80", &[file, "--output", "static-lib", "--", "-Xcompiler=-flto"])
    };
    compile("k.cu").exits(1).says(&["k.cu holds no device code", "remove -flto from `host-flags`"]);
    compile("host.cpp").ok().says(&["host.cpp was compiled with -flto"]);
}

const KERNELS: &str = r#"
    template <class T, int N> __global__ void fill(T *p) { *p = N; }
    namespace inner { template <class T> static __global__ void own(T *p) { *p = 1; } }
    namespace { __global__ void hidden(int *p) { *p = 1; } }
    extern "C" __global__ void NAME(plain)(int *p) { *p = 1; }
    extern "C" const void *NAME(address)(int which) {
        const void *all[] = {(void *)fill<NUMBER, 2>, (void *)inner::own<int>, (void *)hidden, (void *)NAME(plain)};
        return all[which];
    }"#;

const COMPARES_ADDRESSES: &str = r#"
    macro_rules! check { ($source:ty, $number:ty, $plain:ident, $address:path) => {
        type Source = $source;
        let kernels = [Source::fill::<$number>(2).unwrap(), Source::INNER_OWN_INT, Source::HIDDEN, Source::$plain];
        for (which, kernel) in kernels.iter().enumerate() {
            assert_eq!(kernel.address(), Some(unsafe { $address(which as i32) }), "{kernel:?}");
        }
        assert_ne!(Source::fill::<$number>(1).unwrap().address().unwrap(), kernels[0].address().unwrap());
    } }
    fn main() {
        { check!(whole::K, f32, PLAIN_A, whole::ffi::address_a); }
        { check!(separate::K, f64, PLAIN_B, separate::ffi::address_b); }
        assert_eq!(whole::load_libraries(), Ok(()));
    }"#;

#[test]
fn a_kernel_of_a_static_library_has_the_address_that_cpp_takes() {
    let sandbox = Sandbox::new("kernel-address");
    // A template's host function is local to its object, unless the group has `rdc`.
    let mut metadata = "archs = \"80\"\noutput = \"static-lib\"\ntyped = true".to_owned();
    for (group, rdc, suffix, number) in
        [("whole", false, "a", "float"), ("separate", true, "b", "double")]
    {
        metadata += &format!(
            "\n[kernels.{group}]\nsources = \"k.cu\"\nrdc = {rdc}\n\
             defines = [\"NAME(x)=x##_{suffix}\", \"NUMBER={number}\"]\n\
             families.fill.with = {{ T = \"{number}\", N = [1, 2] }}"
        );
    }
    sandbox.package(&metadata, COMPARES_ADDRESSES).write("k.cu", KERNELS).cargo(&["run"]).ok();
}

#[test]
fn openmp_and_the_systems_libraries_link() {
    let sandbox = Sandbox::new("openmp");
    let source = "extern \"C\" int version() {\nint n = 0;\n\
        #pragma omp parallel num_threads(3) reduction(+ : n)\nn++;\nreturn n; }";
    let group = "archs = \"80\"\n[kernels.a]\nsources = \"k.cpp\"\noutput = \"static-lib\"\nhost-flags = \"-fopenmp\"";
    sandbox.package(group, CALLS_VERSION).write("k.cpp", source);
    assert_eq!(sandbox.cargo(&["run"]).ok().stdout, "3\n");
    sandbox.settings(&format!("{group}\nlibs = [\"gomp\", \"m\"]"));
    assert_eq!(sandbox.cargo(&["run"]).ok().stdout, "3\n");
    let absent = sandbox.settings(&format!("{group}\nlibs = \"absent\"")).cargo(&["check"]);
    absent.exits(101).says(&["no library `absent`", "development package"]).never_says("wheel");
}
