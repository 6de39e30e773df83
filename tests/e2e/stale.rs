//! Exactly the affected files are rebuilt, and nothing else.

use std::fs;

use crate::support::*;

const USES_HEADERS: &str = "#include \"outer.h\"\n#if __CUDA_ARCH__ == 900\n#include \"hopper.h\"\n#else\n#define EXTRA 0\n#endif\n\
    extern \"C\" __global__ void a(int *p) { *p = VALUE + EXTRA; }\n";

#[test]
fn edits_to_files_rebuild_what_they_affect() {
    let sandbox = Sandbox::without_cuda_headers("stale-files");
    sandbox
        .package("archs = \"80 90\"\ninclude = [\"first\", \"second\"]", "fn main() {}")
        .write("first/.keep", "");
    sandbox
        .write("kernels/a.cu", USES_HEADERS)
        .write("kernels/b.cu", K)
        .write("second/outer.h", "#include <deep/inner.h>");
    sandbox
        .write("second/deep/inner.h", "#define VALUE 1100")
        .write("second/hopper.h", "#define EXTRA 1");
    assert_eq!(sandbox.build().ran("cicc").len(), 4);
    assert!(sandbox.build().is_fresh());
    let both = ["kernels/a.cu compute_80", "kernels/a.cu compute_90"];
    let holds = |value: &str| {
        assert!(sandbox.unpacked(&sandbox.exe()).contains(&format!(", {value};")), "{value}")
    };

    assert_eq!(
        sandbox.write("second/deep/inner.h", "#define VALUE 1200").build().ran("cicc"),
        both
    );
    holds("1201");
    assert_eq!(sandbox.write("second/hopper.h", "#define EXTRA 2").build().ran("cicc"), both[1..]);
    holds("1202");
    assert_eq!(sandbox.write("first/deep/inner.h", "#define VALUE 1300").build().ran("cicc"), both);
    holds("1302");
    assert_eq!(sandbox.write("kernels/outer.h", "#define VALUE 1400").build().ran("cicc"), both);
    holds("1402");
    fs::remove_file(sandbox.path("kernels/outer.h")).unwrap();
    assert_eq!(sandbox.build().ran("cicc"), NONE);
    holds("1302");

    assert_eq!(
        sandbox.write("kernels/new/c.cu", K).build().ran("preprocess"),
        ["kernels/new/c.cu compute_80", "kernels/new/c.cu compute_90"]
    );
    assert_eq!(sandbox.images(&sandbox.exe()).len(), 9);
    fs::remove_file(sandbox.path("kernels/b.cu")).unwrap();
    assert_eq!(sandbox.build().steps("ran"), NONE);
    assert_eq!(sandbox.images(&sandbox.exe()).len(), 6);
    assert!(sandbox.build().is_fresh());
}

#[test]
fn edits_to_settings_rebuild_what_they_affect() {
    let sandbox = Sandbox::without_cuda_headers("stale-settings");
    sandbox
        .package("archs = \"80\"\ndefines = [\"VALUE=1\"]", "fn main() {}")
        .write("kernels/a.cu", K.replace("= 1", "= VALUE"))
        .write("kernels/b.cu", K);
    sandbox.build().ok();
    sandbox.replace("Cargo.toml", "VALUE=1", "VALUE=2");
    assert_eq!(sandbox.build().ran("cicc"), ["kernels/a.cu compute_80"]);
    sandbox.replace("Cargo.toml", "\"80\"", "\"80 90\"");
    assert_eq!(sandbox.build().ran("ptxas"), ["kernels/a.cu sm_90", "kernels/b.cu sm_90"]);
    let with_flag = sandbox.set("PTXAS_FLAGS", "-O0").build();
    assert_eq!((with_flag.ran("cicc").len(), with_flag.ran("ptxas").len()), (0, 4));
    sandbox.unset("PTXAS_FLAGS");

    // The same wrapper, in front of a compiler that changes.
    sandbox.write("tools/real", "exec g++ \"$@\"");
    let wrapper = sandbox
        .script("tools/g++", &format!("exec sh '{}' \"$@\"", sandbox.path("tools/real").display()));
    assert_eq!(sandbox.set("CXX", &wrapper).build().ran("preprocess").len(), 4);
    sandbox
        .write("tools/real", "exec g++ -UVALUE \"$@\" -UVALUE -DVALUE=8")
        .write("kernels/b.cu", K)
        .build()
        .ok();
    assert!(sandbox.unpacked(&sandbox.exe()).contains("1090519040"));

    let added = sandbox.set("NVCC_APPEND_FLAGS", "-arch=sm_86").build().exits(1);
    added.says(&["failed verification", "extra sm_86 compute_86", "NVCC_APPEND_FLAGS=-arch=sm_86"]);
}

#[test]
fn files_that_did_not_exist_are_noticed_without_endless_rebuilds() {
    let sandbox = Sandbox::without_cuda_headers("stale-absent");
    // The package's folder holds the target folder and the cache, so Cargo cannot be asked to watch it.
    sandbox.set("GPU_BUILD_CACHE", sandbox.path("cache"));
    sandbox
        .own_target_folder()
        .package("archs = \"80\"\ninclude = [\".\", \"lib\"]", "fn main() {}")
        .write("lib/value.h", "#define VALUE 1100");
    let source = "#include <value.h>\n#if __has_include(<extra.h>)\n#include <extra.h>\n#endif\nextern \"C\" __global__ void a(int *p) { *p = VALUE; }";
    sandbox.write("src/a.cu", source).build().ok();
    assert!(sandbox.build().is_fresh());
    for (file, text, expected) in [
        ("value.h", "#define VALUE 1200", ", 1200;"),
        ("extra.h", "#undef VALUE\n#define VALUE 1300", ", 1300;"),
        ("kernels/k.cu", K, "entry k("),
    ] {
        sandbox.write(file, text).build().ok();
        assert!(sandbox.unpacked(&sandbox.exe()).contains(expected), "{file}");
        assert!(sandbox.build().is_fresh(), "{file}");
    }
    sandbox.cargo(&["clean", "-p", "stale-absent"]).ok();
    assert_eq!(sandbox.build().steps("ran"), NONE);
}

#[test]
fn after_random_edits_the_cached_result_is_that_of_a_clean_build() {
    let (mut random, cases, seed) = property_test(9);
    let sandbox = Sandbox::without_cuda_headers(&format!("stale-random-{seed}"));
    let source = |n: u32| {
        format!(
            "#include \"value.h\"\n#if __has_include(\"optional.h\")\n#define MORE 64\n#else\n#define MORE 0\n#endif\n\
             extern \"C\" __global__ void k(float *p) {{ *p = p[{n}] / VALUE + MORE + OUTSIDE; }}\n"
        )
    };
    sandbox
        .write("src/k.cu", source(0))
        .write("last/value.h", "#include <nested/leaf.h>")
        .write("last/nested/leaf.h", "#define VALUE 3")
        .write("first/.keep", "");
    let (mut archs, mut define, mut flag) = ("80", "OUTSIDE=0".to_owned(), "-O3");
    let toggle = |sandbox: &Sandbox, file: &str, text: String| {
        if fs::remove_file(sandbox.path(file)).is_err() {
            sandbox.write(file, text);
        }
    };
    let mut kinds = Vec::from_iter((0..cases).map(|n| n % 9));
    random.shuffle(&mut kinds);
    for (round, kind) in kinds.into_iter().enumerate() {
        // Few values, so that earlier states come back and must be hits of the right entry.
        let n = random.u32(1..4);
        match kind {
            0 => _ = sandbox.write("src/k.cu", source(n)),
            1 => {
                // The same size and time as before.
                let file = sandbox.path("last/nested/leaf.h");
                let time = fs::metadata(&file).unwrap().modified().unwrap();
                sandbox.write(&file, format!("#define VALUE {n}"));
                fs::File::open(file).unwrap().set_modified(time).unwrap();
            }
            2 => toggle(
                &sandbox,
                ["src/value.h", "first/value.h"][n as usize % 2],
                format!("#define VALUE 1{n}"),
            ),
            3 => toggle(&sandbox, "first/nested/leaf.h", format!("#define VALUE 2{n}")),
            4 => toggle(
                &sandbox,
                ["src/optional.h", "last/optional.h"][n as usize % 2],
                String::new(),
            ),
            5 => flag = if flag == "-O3" { "--use_fast_math" } else { "-O3" },
            6 => archs = ["", "80 86", "86", "compute_80"][n as usize],
            7 => define = format!("OUTSIDE={n}"),
            _ => drop(sandbox.set(
                "NVCC_APPEND_FLAGS",
                ["", "", "-Xptxas=-O1", "--fmad=false --prec-div=false"][n as usize],
            )),
        }
        let args = [
            "compile",
            "src/k.cu",
            "--arch",
            archs,
            "-Ifirst",
            "-Ilast",
            "-D",
            &define,
            "--out-dir",
        ];
        let mut clean = sandbox.command(BIN, &[&args[..], &["clean", "--", flag]].concat());
        clean.env("GPU_BUILD_CACHE", "off");
        sandbox.cli(&[&args[..], &["cached", "--", flag]].concat()).ok();
        Ran::of(clean).ok();
        assert!(
            sandbox.read("cached/k.fatbin") == sandbox.read("clean/k.fatbin"),
            "seed {seed}, round {round}, edit {kind}"
        );
    }
}

#[test]
fn a_file_edited_while_it_is_read_is_not_cached_under_the_new_text() {
    let sandbox = Sandbox::without_cuda_headers("edit-during");
    sandbox
        .write(
            "k.cu",
            "#include \"value.h\"\nextern \"C\" __global__ void k(int *p) { *p = VALUE; }",
        )
        .write("value.h", "#define VALUE 1100")
        .write("armed", "");
    let compiler = sandbox.script("g++", "g++ \"$@\" || exit; case \"$*\" in *k.cu*) rm armed 2>/dev/null && echo '#define VALUE 1200' > value.h;; esac; true");
    sandbox.set("CXX", compiler).compile("80", &["k.cu"]).ok();
    assert!(sandbox.unpacked("out/k.fatbin").contains(", 1100;"));
    sandbox.compile("80", &["k.cu"]).ok();
    assert!(sandbox.unpacked("out/k.fatbin").contains(", 1200;"));
}

#[test]
fn a_header_in_the_compilers_own_folder_gets_no_more_trust() {
    let sandbox = Sandbox::new("system-headers");
    let sdk = sandbox.path("sdk").display().to_string();
    let compiler = sandbox.script("g++", &format!("exec g++ -idirafter {sdk} \"$@\""));
    sandbox.set("CXX", compiler).write("k.cu", format!("#include <sdk.h>\n{K}"));
    for (header, reruns) in [
        ("#include <cub/block/block_reduce.cuh>", 0),
        ("#define H \"h.h\"\n#if __has_include(H)\n#endif", 1),
        ("const char *built = __TIME__;", 1),
    ] {
        sandbox.write("sdk/sdk.h", header).compile("80", &["k.cu"]).ok();
        assert_eq!(sandbox.compile("80", &["k.cu"]).ran("preprocess").len(), reruns);
    }
}

#[test]
fn inputs_that_a_plain_depfile_misses() {
    let sandbox = Sandbox::new("hidden-inputs");
    let source = "#include <v.h>\n#if __has_include(CONFIG)\n#define V 1400\n#endif\nextern \"C\" __global__ void k(int *p) { *p = V; }";
    sandbox.write("a/v.h", "#define V 1100").write("b/v.h", "#define V 1200");
    sandbox
        .write("k.cu", "#include <v.h>\nextern \"C\" __global__ void k(int *p) { *p = V; }")
        .write("../outside/k.cu", source);
    let link = sandbox.path("a-link-with-a-long-name").display().to_string();
    let holds = |file: &str, value: &str| {
        sandbox
            .compile(
                "80",
                &[file, "-DCONFIG=\"config.h\"", "--", "-isystem", &link, "-Xcompiler=-MMD", "-w"],
            )
            .ok();
        assert!(sandbox.unpacked("out/k.fatbin").contains(&format!(", {value};")), "{value}");
    };
    for (target, value) in [("a", "1100"), ("b", "1200")] {
        let _ = fs::remove_file(&link);
        sandbox.link(target, &link);
        holds("k.cu", value);
    }
    sandbox.write("b/v.h", "#define V 1300");
    holds("k.cu", "1300");
    let outside = sandbox.top.join("outside/k.cu").display().to_string();
    holds(&outside, "1300");
    sandbox.write("../outside/config.h", "");
    holds(&outside, "1400");

    sandbox.write("blob.h", r#"asm(".pushsection .rodata; .incbin \"blob\"; .popsection");"#);
    for source in ["blob.cu", "blob.cpp"] {
        sandbox.write(source, "#include \"blob.h\"");
        for value in ["blob-1001", "blob-1002"] {
            sandbox.write("blob", value).compile("80", &[source, "--output", "static-lib"]).ok();
            assert!(sandbox.text("out/libkernels.a").contains(value), "{source}");
        }
    }
}
