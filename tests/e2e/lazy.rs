//! `lazy-libs`. tests/matrix runs the same calls on aarch64, and the example with cuBLAS.

use crate::support::*;

const PREBUILT: &str = "prebuilt = \"prebuilt\"\nprebuilt-platforms = \"x86_64-unknown-linux-gnu\"";

/// A driver with one function.
const DRIVER: &str = "echo 'int cuInit() { return 0; }' | gcc -shared -xc - -o libcuda.so.1";

#[test]
fn a_lazy_library_is_opened_at_the_first_call_whether_compiled_or_prebuilt() {
    let sandbox = Sandbox::new("lazy");
    // With this flag, the program exports all that a shared library could.
    sandbox.lazy_package("gcc", PREBUILT).cargo(&["rustc", "--", "-Clink-arg=-rdynamic"]).ok();
    let run = |args: &[&str]| sandbox.run(sandbox.exe(), args);
    sandbox.check_lazy_calls(run);

    sandbox.run("strip", &[&sandbox.exe(), "-o", "stripped"]).ok();
    let elf = sandbox.run("readelf", &["-Wd", "--dyn-syms", "stripped"]).ok();
    elf.never_says("libsums")
        .never_says("libcuda")
        .never_says("variadic")
        .never_says("gpu_build_l");
    let elf = sandbox.run("readelf", &["-Wl", "stripped"]).ok();
    assert!(elf.stdout.lines().any(|line| line.contains("GNU_STACK") && line.contains(" RW ")));
    sandbox.run("objcopy", &["-Obinary", "-j.gpu_build_lazy", "stripped", "names"]).ok();
    let names = sandbox.text("names").replace('\0', " ");
    assert!(
        names.contains("libsums.so.1 eight four large many release sixteen variadic  "),
        "{names}"
    );
    assert!(names.contains("libsums.so.1 release  libcuda.so.1 cuInit  "), "{names}");

    sandbox.set("CXXFLAGS", "-DUSES_DATA").cargo(&["check"]).exits(101).says(&[
        "group `calls`: libsums.so.1 cannot be lazy, since the code uses `table`",
        "`libs`",
    ]);
    sandbox.unset("CXXFLAGS").cli(&["prebuild"]).ok();
    sandbox.unset("GPU_BUILD_LIB_DIRS").without_toolkit().add_runtime("13.0").set("CXX", "/absent");
    // GNU ld is stricter than the default linker.
    sandbox.cargo(&["rustc", "--", "-Clink-arg=-fuse-ld=bfd"]).ok().never_says("warning:");
    run(&["load"]).ok().says(&["libsums.so.1 was not found"]);
    sandbox.run("sh", &["-c", DRIVER]).ok();
    sandbox.set("LD_LIBRARY_PATH", ".:release-3");
    assert_eq!(run(&["load-driver", "release", "many"]).ok().stdout, "loaded\n2\n2109\n");

    sandbox.replace("Cargo.toml", "lazy-libs = \"cuda\"", "");
    sandbox.cli(&["prebuild", "--check"]).exits(1).says(&["lazy-libs"]);
    let main = "fn main() { println!(\"{}\", calls::load_libraries().unwrap_err()); }";
    sandbox.write("src/main.rs", format!("{INCLUDE}{main}")).set("GPU_BUILD_SKIP", "1");
    sandbox.cargo(&["run"]).ok().says(&["the group `calls` was not compiled"]);
}

/// `libouter` loads `libinner` from its own folder, as cuBLAS does cuBLASLt.
const LIBRARIES: &str = "mkdir lib && cd lib &&
    echo 'int inner() { return 20; }' | gcc -shared -xc - -Wl,-soname,libinner.so.1 -o libinner.so.1 &&
    for name in outer later; do
        echo \"int inner(); int $name() { return inner() + 1; }\" | gcc -shared -fPIC -xc - -xnone \
            libinner.so.1 -Wl,-soname,lib$name.so.1 -Wl,-rpath,'$ORIGIN' -o lib$name.so.1
    done";

const DEPENDENCY: &str = "#include <cuda_runtime.h>\nextern \"C\" int outer(), later();\n\
    extern \"C\" int helper() { int n; cudaRuntimeGetVersion(&n); return n + outer() + later(); }";

#[test]
fn a_dependency_that_only_cpp_calls_is_named_and_cargo_run_finds_its_libraries() {
    let sandbox = Sandbox::new("loader-path");
    sandbox.run("sh", &["-c", LIBRARIES]).ok();
    sandbox.set("GPU_BUILD_LIB_DIRS", sandbox.path("lib"));
    let group = |keys: &str| {
        format!("archs = \"80\"\n[kernels.k]\nsources = \"k.cpp\"\noutput = \"static-lib\"\n{keys}")
    };
    let keys = "cudart = \"shared\"\nlibs = \"outer\"\nlazy-libs = \"later\"";
    sandbox.member("base", "loader-path-base", "links = \"base\"", &group(keys));
    sandbox.write("base/k.cpp", DEPENDENCY).write("base/src/lib.rs", "");
    let dependency = "[workspace]\n[dependencies]\nmy-base = { path = \"base\", package = \"loader-path-base\" }";
    sandbox.member("", &sandbox.name, dependency, &group("cudart = \"none\""));
    sandbox.write(
        "k.cpp",
        "extern \"C\" int helper();\nextern \"C\" int total() { return helper(); }",
    );
    let main =
        "extern \"C\" { fn total() -> i32; }\nfn main() { println!(\"{}\", unsafe { total() }); }";
    sandbox.write("src/main.rs", format!("// Not `use my_base`.\n{main}"));
    let hint = ["uses `helper` of the dependency `my_base`", "`extern crate my_base as _;`"];
    sandbox.cargo(&["build"]).exits(101).says(&hint);

    sandbox.write("src/main.rs", format!("extern crate my_base as _;\n{main}"));
    assert_eq!(sandbox.cargo(&["run"]).ok().never_says("warning").stdout, "13042\n");
    // The shared folder holds the compiled library, so it is the target folder that changes.
    let build_dir = std::path::Path::new(&sandbox.exe()).ancestors().nth(2).unwrap().to_owned();
    sandbox
        .set("CARGO_BUILD_BUILD_DIR", &build_dir)
        .set("CARGO_TARGET_DIR", sandbox.path("target"));
    let ran = sandbox.write("base/k.cpp", format!("{DEPENDENCY}\n")).cargo(&["run"]);
    for name in ["libcudart.so.13", "libouter.so.1", "liblater.so.1", "libinner.so.1"] {
        let _ = std::fs::remove_file(build_dir.join("debug/deps").join(name));
    }
    assert_eq!(ran.ok().stdout, "13042\n");
    sandbox.set("CARGO_TARGET_DIR", build_dir).unset("CARGO_BUILD_BUILD_DIR");

    // A stub never stands in for the library that other code links. Each crate may have its own.
    sandbox
        .write("k.cpp", "extern \"C\" int later();\nextern \"C\" int total() { return later(); }");
    sandbox.cargo(&["build"]).exits(101).says(&["undefined", "later"]);
    sandbox.settings(&group("cudart = \"none\"\nlazy-libs = \"later\""));
    assert_eq!(sandbox.cargo(&["run"]).ok().stdout, "21\n");
}
