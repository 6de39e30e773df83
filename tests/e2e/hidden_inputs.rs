//! Inputs that no depfile lists, in the cache and through Cargo.

use std::fs;

use crate::support::*;

fn holds(sandbox: &Sandbox, file: &str, value: u32) -> bool {
    sandbox.unpacked(file).contains(&format!(", {value};"))
}

#[test]
fn a_probe_is_seen_however_it_is_spelled() {
    let sandbox = Sandbox::without_cuda_headers("spelled-probes");
    for (condition, flag) in [
        ("#if HAVE", "-DHAVE=__has_include(\"opt.h\")"),
        ("#if HAS(\"opt.h\")", "-Xcompiler=-DHAS=__has_include"),
        ("#if __has_include \\\n(\"opt.h\")", "-w"),
        ("#if __has_inc\\\r\nlude(\"opt.h\")", "-w"),
        ("#if __has_include /**/ (\"opt.h\")", "-w"),
        ("#define CAT(a, b) a##b\n#if CAT(__has_, include)(\"opt.h\")", "-w"),
    ] {
        // With one line number, all spellings share the steps after the preprocessor.
        let rest = format!("#define V 1200\n#else\n#define V 1100\n#endif\n#line 100\n{USE}");
        sandbox.write("k.cu", format!("{condition}\n{rest}"));
        sandbox.compile("80", &["k.cu", "--", flag]).ok();
        sandbox.write("opt.h", "").compile("80", &["k.cu", "--", flag]).ok();
        assert!(holds(&sandbox, "out/k.fatbin", 1200), "{condition}");
        fs::remove_file(sandbox.path("opt.h")).unwrap();
    }
}

#[test]
fn the_clock_is_seen_in_what_the_macros_expand_to() {
    let sandbox = Sandbox::without_cuda_headers("clock");
    let source = "#define CAT(a, b) a##b\n__device__ char built[] = STAMP;\n";
    sandbox.package("archs = \"80\"\ndefines = \"STAMP=CAT(__TI,ME__)\"", "fn main() {}");
    sandbox.write("kernels/k.cu", source);
    for engine in ["graph", "nvcc"] {
        let texts = [(); 2].map(|()| {
            sandbox
                .set("GPU_BUILD_ENGINE", engine)
                .cargo(&["build"])
                .ok()
                .says(&["uses the clock"]);
            std::thread::sleep(std::time::Duration::from_secs(1));
            sandbox.unpacked(&sandbox.exe())
        });
        assert!(texts[0] != texts[1], "{engine}");
    }
    sandbox.unset("GPU_BUILD_ENGINE").replace("Cargo.toml", "CAT(__TI,ME__)", "__DATE__");
    assert!(!sandbox.build().is_fresh() && !sandbox.build().is_fresh());
    sandbox.set("SOURCE_DATE_EPOCH", "1").build().ok();
    assert!(sandbox.build().is_fresh());
}

#[test]
fn a_header_that_pragma_once_hides_from_the_depfile_is_an_input() {
    let sandbox = Sandbox::without_cuda_headers("pragma-once");
    sandbox.package("archs = \"80\"", "fn main() {}");
    let text = "#pragma once\n#undef V\n#define V 1100\n";
    for second in ["\"../b/v.h\"", "SECOND"] {
        let source =
            format!("#define SECOND \"../b/v.h\"\n#include \"../a/v.h\"\n#include {second}\n{USE}");
        sandbox.write("a/v.h", text).write("b/v.h", text).write("kernels/k.cu", source);
        sandbox.run("touch", &["-r", "a/v.h", "b/v.h"]).ok();
        sandbox.build().ok();
        sandbox.write("b/v.h", text.replace("1100", "1200")).build().ok();
        assert!(holds(&sandbox, &sandbox.exe(), 1200), "{second}");
    }
}

#[test]
fn files_that_flags_and_variables_name_are_inputs() {
    let sandbox = Sandbox::new("named-files");
    sandbox.write("k.cu", K).write("outer", "--options-file v@1/o.txt");
    for flag in ["-Xptxas=--options-file=v@1/o.txt", "-Xptxas=-optf,outer"] {
        let fatbins = ["-O3", "-O0"].map(|level| {
            let built = sandbox.write("v@1/o.txt", level).compile("80", &["k.cu", "--", flag]);
            assert_eq!(built.ran("ptxas"), ["k.cu sm_80"]);
            sandbox.read("out/k.fatbin")
        });
        assert!(fatbins[0] != fatbins[1], "{flag}");
    }
    sandbox.write("user.cu", "extern __device__ int f();\n__global__ void k(int *p) { *p = f(); }");
    let links: [(&str, &[&str]); 3] =
        [("-Xnvlink=out/libf.a", &[]), ("-L out -lf", &[]), ("", &["--", "-Lout", "-lf"])];
    let [first, second] = [1001, 1002].map(|value| {
        sandbox.write("f.cu", format!("__device__ int f() {{ return {value}; }}"));
        let library = ["f.cu", "--output", "static-lib", "--rdc", "--name", "f"];
        sandbox.unset("NVCC_APPEND_FLAGS").compile("80", &library).ok();
        links.map(|(variable, flags)| {
            sandbox.set("NVCC_APPEND_FLAGS", variable);
            sandbox.compile("80", &[&["user.cu", "--rdc"], flags].concat()).ok();
            sandbox.read("out/kernels.fatbin")
        })
    });
    for (index, link) in links.iter().enumerate() {
        assert!(first[index] != second[index], "{link:?}");
    }
}

#[test]
fn cargo_watches_all_that_the_flags_and_variables_lead_to() {
    let sandbox = Sandbox::new("watched-flags");
    let flags = "flags = [\"-isystem=first\", \"-isystem=second\", \"-I../absent\"]";
    sandbox.package(&format!("archs = \"80\"\n{flags}"), "fn main() {}");
    sandbox.write("kernels/k.cu", format!("#include <v.h>\n{USE}")).write("first/.keep", "");
    sandbox.write("second/v.h", "#define V (1100 + MORE)").write("../o.txt", "-DMORE=0");
    let options = format!("--options-file {}", sandbox.top.join("o.txt").display());
    sandbox.set("NVCC_APPEND_FLAGS", options).build().ok();
    for (file, text, value) in [
        ("first/v.h", "#define V (1200 + MORE)", 1200),
        ("../o.txt", "-DMORE=1", 1201),
        ("../absent/v.h", "#define V 1300", 1300),
    ] {
        assert!(sandbox.build().is_fresh());
        sandbox.write(file, text).build().ok();
        assert!(holds(&sandbox, &sandbox.exe(), value), "{file}");
    }
}

#[test]
fn cargo_watches_a_header_whose_name_leaves_the_searched_folder() {
    let sandbox = Sandbox::without_cuda_headers("watched-names");
    let absolute = sandbox.top.join("absolute.h");
    let names = ["../config.h", "./beside.h", "../../far/off.h", absolute.to_str().unwrap()];
    let mut source = String::from("#include \"../v.h\"\n__global__ void k(int *p) { *p = V\n");
    for name in names {
        source += &format!("#if __has_include(\"{name}\")\n+ 1\n#endif\n");
    }
    // The package's own folder holds the target folder, as far as the build can tell.
    sandbox.package("archs = \"80\"\ninclude = [\"lib/inc\", \".\"]", "fn main() {}");
    sandbox.write("target/CACHEDIR.TAG", "").write("lib/inc/.keep", "");
    sandbox.write("kernels/k.cu", source + "; }").write("lib/v.h", "#define V 1100").build().ok();
    for (file, text, value) in [
        ("config.h", "", 1101),
        ("beside.h", "", 1102),
        ("../far/off.h", "", 1103),
        ("../absolute.h", "", 1104),
        ("v.h", "#define V 1200", 1204),
    ] {
        assert!(sandbox.build().is_fresh());
        sandbox.write(file, text).build().ok();
        assert!(holds(&sandbox, &sandbox.exe(), value), "{file}");
    }
}
