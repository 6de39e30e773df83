//! Our program as the `nvcc` of other builds.

mod drawn;
mod limits;

use std::fs;

use crate::support::*;

fn sandbox(name: &str) -> Sandbox {
    let sandbox = Sandbox::without_cuda_headers(name);
    sandbox.our_nvcc(&toolkit("13.0").nvcc);
    sandbox
}

#[test]
fn random_calls_have_the_effects_of_the_real_nvcc() {
    drawn::compare_drawn_calls("13.0", 6);
}

#[test]
fn an_error_in_the_source_is_reported_as_by_nvcc_without_a_second_compile() {
    let sandbox = sandbox("nvcc-error");
    let late = "#warning each pass\n#if __CUDA_ARCH__ == 900\nnothing;\n#endif\n";
    sandbox.write("late.cu", format!("{late}{K}"));
    for line in [
        "-c broken.cu -Iinc -MD -o out/old.o",
        "-ptx broken.cu -Iinc -MMD",
        "-c late.cu -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90",
    ] {
        let outcome = drawn::compare(&sandbox, &toolkit("13.0").nvcc, line, "an error");
        assert!(outcome.starts_with("Failed"), "{line}: {outcome}");
    }
}

/// Compiles `k.cu`, which stores `V`. Fails unless that is `value`, and the next call is a hit.
#[track_caller]
fn stores(sandbox: &Sandbox, flags: &str, value: u32) {
    for _ in 0..2 {
        let _ = fs::remove_file(sandbox.path("k.ptx"));
        sandbox.nvcc(&format!("-ptx k.cu {flags}")).ok();
        assert!(
            sandbox.text("k.ptx").contains(&format!(", {value};")),
            "{}",
            sandbox.text("k.ptx")
        );
    }
    assert!(sandbox.last_outcome().starts_with("Hit"), "{}", sandbox.last_outcome());
}

#[test]
fn no_change_to_what_a_call_reads_gives_a_stale_hit() {
    let sandbox = sandbox("nvcc-stale");
    let define = |name: &str, value: u32| _ = sandbox.write(name, format!("#define V {value}\n"));
    let flags = "-Ifirst -optf flags.rsp";
    sandbox.write("k.cu", format!("#include <lib/v.h>\n{USE}")).write("flags.rsp", "-Ilast");
    define("last/lib/v.h", 101);
    stores(&sandbox, flags, 101);
    define("last/lib/v.h", 102);
    stores(&sandbox, flags, 102);
    define("other/lib/v.h", 103);
    stores(sandbox.write("flags.rsp", "-Iother"), flags, 103);
    define("first/lib/v.h", 104);
    stores(&sandbox, flags, 104);
    stores(sandbox.set("CPATH", "last"), "", 102);
    stores(sandbox.set("CPATH", "other"), "", 103);

    // gcc lists a system header by its real path, if that is shorter.
    let link = sandbox.path("a-long-way-round/lib/v.h");
    let flags = format!("-isystem {}", sandbox.path("a-long-way-round").display());
    for (target, value) in [("a.h", 105), ("b.h", 106)] {
        define(target, value);
        let _ = fs::remove_file(&link);
        sandbox.link(sandbox.path(target), &link);
        stores(sandbox.unset("CPATH"), &flags, value);
    }

    let flags = format!("-isystem {}", sandbox.path("a-link-to-a-folder").display());
    for (target, value) in [("last", 102), ("other", 103)] {
        let _ = fs::remove_file(sandbox.path("a-link-to-a-folder"));
        sandbox.link(target, "a-link-to-a-folder");
        stores(&sandbox, &flags, value);
    }

    // A forced header is first looked for in the working folder.
    sandbox.write("k.cu", USE);
    for (option, name) in [("-imacros,", "macros.h"), ("-include", "joined.h")] {
        let flags = format!("-Ilast -Xcompiler {option}{name}");
        for (folder, value) in [("last/", 110), ("", 111)] {
            define(&format!("{folder}{name}"), value);
            stores(&sandbox, &flags, value);
        }
    }

    // A compiler appears earlier on PATH. It is a script, whose doings no stamp shows.
    stores(
        sandbox.write("k.cu", format!("#ifndef V\n#define V 107\n#endif\n{USE}")).path_first("bin"),
        "",
        107,
    );
    let gcc = program("gcc");
    sandbox.script("bin/gcc", &format!("exec {} -DV=$(cat value) \"$@\"", gcc.display()));
    stores(sandbox.write("value", "108"), "", 108);
    stores(sandbox.write("value", "109"), "", 109);
}

#[test]
fn a_source_that_uses_the_clock_is_preprocessed_each_time() {
    let sandbox = sandbox("nvcc-clock");
    sandbox.write("k.cu", "__device__ char built[] = __TIME__;\n");
    for _ in 0..2 {
        sandbox.nvcc("-ptx k.cu").ok();
        assert!(sandbox.last_outcome().contains("preprocess k.cu"), "{}", sandbox.last_outcome());
    }
}

#[test]
fn a_repeated_call_starts_no_program_and_targets_share_a_front_end() {
    let sandbox = sandbox("nvcc-warm");
    let line =
        "-fatbin k.cu -MD -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_86,code=sm_86";
    sandbox.write("k.cu", K).nvcc(line).ok();
    assert_eq!(sandbox.last_outcome().matches("\"cicc k.cu").count(), 1);
    let made = ["k.fatbin", "k.d"].map(|name| sandbox.read(name));
    fs::remove_file(sandbox.path("k.fatbin")).unwrap();
    // nvcc cannot do even a dry run without a temporary folder.
    sandbox.write("k.cu", K).write("k.d", "").set("TMPDIR", "/dev/null/none").nvcc(line).ok();
    assert_eq!(["k.fatbin", "k.d"].map(|name| sandbox.read(name)), made);
}

#[test]
fn another_locale_repeats_only_the_host_compiler() {
    let sandbox = sandbox("nvcc-locale");
    sandbox.write("k.cu", K).set("LC_ALL", "C").nvcc("-cubin k.cu").ok();
    sandbox.set("LC_ALL", "C.UTF-8").nvcc("-cubin k.cu").ok();
    let ran = sandbox.last_outcome();
    assert!(ran.contains("the locale") && !ran.contains("\"cicc k.cu"), "{ran}");
}

#[test]
fn an_output_called_dash_is_standard_output() {
    let sandbox = sandbox("nvcc-stdout");
    let call = sandbox.write("k.cu", K).nvcc("-ptx k.cu -o -").ok();
    assert!(call.stdout.contains(".entry") && !sandbox.path("-").exists());
}

#[test]
fn a_damaged_or_unusable_cache_fails_no_call() {
    let sandbox = sandbox("nvcc-damaged");
    stores(sandbox.write("k.cu", USE), "-DV=101", 101);
    for file in files(&sandbox.top.join("cache/steps-v2/files")) {
        fs::write(file, "damaged").unwrap();
    }
    stores(&sandbox, "-DV=101", 101);
    sandbox
        .set("GPU_BUILD_CACHE", "/dev/null/none")
        .nvcc("-ptx k.cu -DV=102")
        .ok()
        .never_says("cache");
    assert!(sandbox.text("k.ptx").contains(", 102;"));
    assert!(sandbox.text("../journal").contains("cannot write to the cache in /dev/null/none"));
}

#[test]
fn an_output_that_lacks_an_image_is_an_error_and_is_not_put_in_place() {
    let sandbox = Sandbox::without_cuda_headers("nvcc-lacks");
    let real = toolkit("13.0");
    // A toolkit whose fatbinary leaves out the PTX.
    for name in ["include", "nvvm", "bin/nvcc.profile", "bin/ptxas", "bin/nvcc"] {
        sandbox.link(real.root().join(name), format!("cuda/{name}"));
    }
    let script =
        "for word; do shift; case $word in *kind=ptx*) ;; *) set -- \"$@\" \"$word\";; esac; done";
    let fatbinary = real.tool("fatbinary").unwrap();
    sandbox.script("cuda/bin/fatbinary", &format!("{script}\nexec {} \"$@\"", fatbinary.display()));
    sandbox.our_nvcc(&sandbox.path("cuda/bin/nvcc"));
    let call = sandbox.write("k.cu", K).nvcc("-fatbin -arch=sm_80 k.cu");
    call.exits(1).says(&["k.fatbin failed verification: it is missing compute_80"]);
    assert!(!sandbox.path("k.fatbin").exists());
}

#[test]
fn in_parts_an_edit_to_a_kernel_compiles_no_host_code() {
    let sandbox = Sandbox::new("nvcc-parts");
    sandbox.our_nvcc(&toolkit("13.0").nvcc);
    sandbox.set("GPU_BUILD_INCREMENTAL", "1");
    // As CMake calls it for `80-virtual`.
    let line = "-forward-unknown-to-host-compiler --generate-code=arch=compute_80,code=[compute_80] \
                -Xcompiler=-fPIC -MD -MT k.o -MF k.o.d -x cu -c k.cu -o k.o";
    for value in ["101", "102"] {
        let launch = "void launch(int *p) { k<<<1, 1>>>(p); }\n";
        sandbox.write("k.cu", USE.replace('V', value) + launch).nvcc(line).ok();
        assert!(sandbox.unpacked("k.o").contains(&format!(", {value};")));
    }
    let outcome = sandbox.last_outcome();
    assert!(outcome.contains("(part 1)") && !outcome.contains("host-compile"), "{outcome}");
    assert!(sandbox.text("k.o.d").starts_with("k.o : k.cu \\\n"));
}
